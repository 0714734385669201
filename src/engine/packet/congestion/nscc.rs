//! NSCC, Ultra Ethernet's sender window, as ultraethernet/uet-htsim@40ccb05 implements it.
//!
//! A mark says that some queue is long, and the delay says how long. Bytes here are those on the
//! wire, and times are seconds.

use super::{Acknowledgement, Controller};
use crate::fabric::UltraEthernet;
use crate::units::{Bytes, Duration, Instant, Rate};

/// The gains were tuned on a fabric with this bandwidth-delay product and this round trip.
const REFERENCE_BYTES: f64 = 150_000.0;
const REFERENCE_S: f64 = 12e-6;
/// With trimming, the delay to aim at is this share of the round trip, and without it the whole.
const TARGET_SHARE: f64 = 0.75;
/// This gain and the next two constants are in packets of payload, in the reference network.
const FAIR_GAIN: f64 = 5.0;
const PROPORTIONAL_GAIN: f64 = 4.0;
const BONUS: f64 = 0.15;
const FAST_GAIN: f64 = 0.25;
/// Under this delay, the path counts as empty.
const EMPTY_S: f64 = 1e-6;
const DECREASE_GAIN: f64 = 0.8;
const DEEPEST_CUT: f64 = 0.5;
const AVERAGE_WEIGHT: f64 = 0.0125;
/// The gathered increase is applied after so many packets.
const PACKETS_PER_STEP: f64 = 8.0;
/// Quick adapt acts on a delay of this many targets, if under this share of a window got through.
const ALARMING_TARGETS: f64 = 4.0;
const STARVED_SHARE: f64 = 1.0 / 8.0;

pub(super) struct Nscc {
    constants: UltraEthernet,
    payload_bytes: f64,
    cap: Bytes,
    /// The bandwidth-delay product over the reference's.
    scale: f64,
    target_s: f64,
    /// The shortest round trip that it has seen.
    base_s: f64,
    largest_window: f64,
    window: f64,
    average_delay_s: f64,
    /// The increase that has been earned and not applied, times the window.
    earned: f64,
    acked_since_step: f64,
    bonus_at: Instant,
    cut_at: Instant,
    /// The bytes in a row that found the path empty.
    fast_bytes: f64,
    is_fast: bool,
    quick: QuickAdapt,
}

/// After heavy congestion the window drops at once to what really got through.
#[derive(Default)]
struct QuickAdapt {
    period_end: Option<Instant>,
    acked: f64,
    is_armed: bool,
    /// What was in flight when it fired tells nothing of the new window.
    to_ignore: f64,
}

impl Nscc {
    pub(super) fn new(
        constants: &UltraEthernet,
        payload: Bytes,
        line_rate: Rate,
        cap: Bytes,
    ) -> Self {
        let round_trip_s = constants.round_trip.seconds();
        let largest_window = constants.largest_window(line_rate);
        Self {
            constants: *constants,
            payload_bytes: payload.0 as f64,
            cap,
            scale: constants.product(line_rate) / REFERENCE_BYTES,
            target_s: round_trip_s * if constants.trims { TARGET_SHARE } else { 1.0 },
            base_s: round_trip_s,
            largest_window,
            window: largest_window,
            average_delay_s: 0.0,
            earned: 0.0,
            acked_since_step: 0.0,
            bonus_at: Instant::START,
            cut_at: Instant::START,
            fast_bytes: 0.0,
            is_fast: false,
            quick: QuickAdapt::default(),
        }
    }

    fn on_wire(&self, payload: u64) -> f64 {
        payload as f64 * self.constants.packet_bytes / self.payload_bytes
    }

    fn set_window(&mut self, window: f64) {
        self.window = window
            .min(self.largest_window)
            .max(self.constants.packet_bytes);
    }

    /// Returns the time that the packet spent in queues.
    fn note_round_trip(&mut self, round_trip: Duration) -> f64 {
        let round_trip_s = round_trip.seconds();
        if round_trip_s < self.base_s {
            self.largest_window *= round_trip_s / self.base_s;
            self.base_s = round_trip_s;
        }
        round_trip_s - self.base_s
    }

    fn average(&mut self, delay_s: f64) {
        self.average_delay_s += AVERAGE_WEIGHT * (delay_s - self.average_delay_s);
    }

    fn on_ack(&mut self, now: Instant, ack: &Acknowledgement, sample_s: Option<f64>) {
        let acked = self.on_wire(ack.bytes);
        if let Some(delay_s) = sample_s {
            // A long delay without a mark is that of a queue which has already drained.
            let is_stale = !ack.is_marked && delay_s > self.target_s;
            self.average(if is_stale { self.base_s / 4.0 } else { delay_s });
        }
        let delay_s = sample_s.unwrap_or(self.average_delay_s);
        self.acked_since_step += acked;
        self.quick.acked += acked;
        self.quick.to_ignore -= acked;
        if self.adapts_quickly(now, ack.is_marked, delay_s, ack.in_flight) {
            return;
        }
        match (ack.is_marked, delay_s >= self.target_s) {
            (false, true) => self.earned += FAIR_GAIN * self.payload_bytes * self.scale * acked,
            (false, false) => self.increase(acked, delay_s),
            (true, true) => self.decrease(now),
            // Another path may be clear, so the choice of path answers this.
            (true, false) => {}
        }
        self.apply_earned(now);
    }

    fn increase(&mut self, acked: f64, delay_s: f64) {
        if delay_s < EMPTY_S {
            self.fast_bytes += acked;
            self.is_fast |= self.fast_bytes > self.window;
        } else {
            self.leave_fast_mode();
        }
        if self.is_fast {
            self.set_window(self.window + FAST_GAIN * self.scale * acked);
        } else {
            let gain = PROPORTIONAL_GAIN * self.payload_bytes * self.scale / REFERENCE_S;
            self.earned += gain * acked * (self.target_s - delay_s);
        }
    }

    fn leave_fast_mode(&mut self) {
        self.fast_bytes = 0.0;
        self.is_fast = false;
    }

    fn decrease(&mut self, now: Instant) {
        self.leave_fast_mode();
        let excess_s = self.average_delay_s - self.target_s;
        if excess_s > 0.0 && (now - self.cut_at).seconds() > self.base_s {
            let share = 1.0 - DECREASE_GAIN * excess_s / self.average_delay_s;
            self.set_window(self.window * share.max(DEEPEST_CUT));
            self.cut_at = now;
        }
    }

    fn apply_earned(&mut self, now: Instant) {
        let is_bonus_due = now - self.bonus_at > self.constants.round_trip;
        let mut window = self.window;
        if is_bonus_due || self.acked_since_step > PACKETS_PER_STEP * self.constants.packet_bytes {
            window += self.earned / self.window;
            self.earned = 0.0;
            self.acked_since_step = 0.0;
        }
        if is_bonus_due {
            window += BONUS * self.payload_bytes * self.scale;
            self.bonus_at = now;
        }
        self.set_window(window);
    }

    fn on_trim(&mut self, now: Instant, ack: &Acknowledgement) {
        let trimmed = self.on_wire(ack.bytes);
        self.average(self.constants.round_trip.seconds());
        self.quick.to_ignore -= trimmed;
        self.quick.is_armed = true;
        if !self.adapts_quickly(now, true, 0.0, ack.in_flight) {
            self.set_window(self.window - trimmed);
        }
    }

    /// Returns whether quick adapt has fired, or is still ignoring what it answered.
    fn adapts_quickly(
        &mut self,
        now: Instant,
        is_marked: bool,
        delay_s: f64,
        in_flight: u64,
    ) -> bool {
        let mut has_acted = is_marked && self.quick.to_ignore > 0.0;
        if !has_acted && self.quick.period_end.is_none_or(|end| now > end) {
            let is_alarmed = self.quick.is_armed || delay_s > ALARMING_TARGETS * self.target_s;
            let is_starved = self.quick.acked < STARVED_SHARE * self.largest_window;
            has_acted = self.quick.period_end.is_some() && is_alarmed && is_starved;
            if has_acted {
                self.set_window(self.quick.acked);
                self.quick.to_ignore = self.on_wire(in_flight);
                self.quick.is_armed = false;
            }
            self.quick.acked = 0.0;
            self.quick.period_end = Some(now + Duration::from_seconds(self.base_s + self.target_s));
        }
        if has_acted {
            self.earned = 0.0;
            self.acked_since_step = 0.0;
        }
        has_acted
    }
}

impl Controller for Nscc {
    fn on_feedback(&mut self, now: Instant, ack: &Acknowledgement) {
        let sample_s = ack.round_trip.map(|time| self.note_round_trip(time));
        if ack.is_trim {
            self.on_trim(now, ack);
        } else {
            self.on_ack(now, ack, sample_s);
        }
    }

    fn on_expiry(&mut self, bytes: u64) {
        self.set_window(self.window - self.on_wire(bytes));
    }

    fn window(&self) -> Bytes {
        let payload = self.window * self.payload_bytes / self.constants.packet_bytes;
        self.cap.min(Bytes(payload as u64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ACK: bool = false;
    const TRIM: bool = true;

    /// A round trip of 12 us at 100 Gb/s is the reference: a window of 225 kB, and a target of 9 us.
    fn nscc() -> Nscc {
        let constants = UltraEthernet {
            round_trip: Duration::from_micros(12),
            packet_bytes: 4000.0,
            trims: true,
        };
        Nscc::new(&constants, Bytes(4000), Rate(12.5e9), Bytes::LIMIT)
    }

    fn hear(nscc: &mut Nscc, micros: u64, is_trim: bool, bytes: u64, round_trip_micros: u64) {
        let ack = Acknowledgement {
            is_trim,
            granted: None,
            is_marked: false,
            bytes,
            round_trip: Some(Duration::from_micros(round_trip_micros)),
            in_flight: 100_000,
        };
        nscc.on_feedback(Instant::START + Duration::from_micros(micros), &ack);
    }

    #[test]
    fn a_near_receiver_shrinks_the_window_to_its_own_round_trip() {
        let mut nscc = nscc();
        assert_eq!(nscc.window.round(), 225_000.0);
        hear(&mut nscc, 4, ACK, 4000, 4);
        assert_eq!(nscc.window.round(), 75_000.0);
    }

    #[test]
    fn trims_take_a_packet_each_until_quick_adapt_keeps_what_got_through() {
        let mut nscc = nscc();
        hear(&mut nscc, 12, TRIM, 4000, 12);
        assert_eq!(nscc.window.round(), 221_000.0);
        hear(&mut nscc, 20, ACK, 16_000, 20);
        // The period of 12 + 9 us has ended.
        hear(&mut nscc, 34, TRIM, 4000, 12);
        assert_eq!(nscc.window, 16_000.0);
        hear(&mut nscc, 35, TRIM, 4000, 12);
        assert_eq!(nscc.window, 16_000.0);
    }
}
