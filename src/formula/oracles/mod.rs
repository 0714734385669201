//! Textbook closed forms on plain numbers, in bytes and seconds. They share nothing with the
//! simulator.

/// A ring all-reduce: 2(N-1) steps, each moving S/N bytes and then waiting `latency_s`.
pub(crate) fn ring_s(ranks: u32, size: f64, rate: f64, latency_s: f64) -> f64 {
    2.0 * f64::from(ranks - 1) * (size / f64::from(ranks) / rate + latency_s)
}

/// The expected largest of `draws` exponential delays of mean 1.
pub(crate) fn harmonic(draws: u32) -> f64 {
    (1..=draws).map(|draw| 1.0 / f64::from(draw)).sum()
}

/// The expected number of balls in the fullest bin, when each falls into any bin alike.
pub(crate) fn fullest_bin(balls: usize, bins: usize) -> f64 {
    let factorial = |n: usize| (1..=n).map(|factor| factor as f64).product::<f64>();
    // The probability that no bin holds over `most` is balls! / bins^balls times a coefficient of
    // (Σ x^k / k!)^bins.
    let probability_within = |most: usize| {
        let mut coefficients = vec![0.0; balls + 1];
        coefficients[0] = 1.0;
        for _ in 0..bins {
            let product = |power: usize| {
                (0..=most.min(power))
                    .map(|k| coefficients[power - k] / factorial(k))
                    .sum()
            };
            coefficients = (0..=balls).map(product).collect();
        }
        coefficients[balls] * factorial(balls) / (bins as f64).powi(balls as i32)
    };
    (0..balls).map(|most| 1.0 - probability_within(most)).sum()
}

/// A long transfer over one link that loses each packet with probability `loss`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct LossyTransfer {
    pub(crate) packets: f64,
    pub(crate) packet_s: f64,
    pub(crate) latency_s: f64,
    pub(crate) timeout_s: f64,
    pub(crate) loss: f64,
}

impl LossyTransfer {
    /// A loss costs a round trip, and a lost first resend costs the timeout.
    pub(crate) fn go_back_n_s(self) -> f64 {
        let Self {
            packets,
            packet_s,
            latency_s,
            timeout_s,
            loss,
        } = self;
        let round_trips_s = loss * 2.0 * (packet_s + latency_s);
        let timeouts_s = loss * loss * timeout_s / (1.0 - loss);
        packets * (packet_s + round_trips_s + timeouts_s)
    }

    /// Each packet is sent until it arrives, and nothing else is sent again.
    pub(crate) fn selective_s(self) -> f64 {
        self.packets * self.packet_s / (1.0 - self.loss) + self.latency_s
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn match_hand_arithmetic() {
        assert!((ring_s(8, 14e9, 25e9, 0.0) - 0.98).abs() < 1e-12);
        assert!((harmonic(4) - 25.0 / 12.0).abs() < 1e-12);
        // Of 27 ways to drop three balls into three bins, 6 have one in each, 18 a pair, and 3 all
        // together.
        assert!((fullest_bin(3, 3) - (6.0 + 36.0 + 9.0) / 27.0).abs() < 1e-12);
        let transfer = LossyTransfer {
            packets: 262_144.0,
            packet_s: 81.92e-9,
            latency_s: 5e-6,
            timeout_s: 1e-3,
            loss: 1e-3,
        };
        assert!((transfer.go_back_n_s() - 24.40e-3).abs() < 1e-5);
    }
}
