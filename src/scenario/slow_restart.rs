//! A sender's slow restart after a loss.

use crate::units::Duration;

/// The quantiles of the work between two losses over which the mean cost is taken.
const QUANTILES: u32 = 32;

/// After a loss the rate falls to a share of the line rate, and rises evenly back to all of it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct SlowRestart {
    pub(super) lowest_share: f64,
    pub(super) ramp: Duration,
}

impl SlowRestart {
    /// The share of the line rate, this long after the latest loss.
    #[inline]
    pub(crate) fn share_after(self, time: Duration) -> f64 {
        if time >= self.ramp {
            return 1.0;
        }
        self.lowest_share + (1.0 - self.lowest_share) * time.picos() / self.ramp.picos()
    }

    /// The time that a slow restart adds to work that follows a loss and takes `work_s` at the line
    /// rate.
    pub(crate) fn cost_s(self, work_s: f64) -> f64 {
        let low = self.lowest_share;
        let ramp_s = self.ramp.seconds();
        if work_s >= ramp_s * low.midpoint(1.0) {
            return ramp_s * (1.0 - low) / 2.0;
        }
        // The work done in time t is low·t + slope·t²/2.
        let slope = (1.0 - low) / ramp_s;
        2.0 * work_s / (low + (low * low + 2.0 * slope * work_s).sqrt()) - work_s
    }

    /// The mean cost of a loss, if the work until the next one is exponential with that mean.
    pub(crate) fn mean_cost_s(self, mean_work_s: f64) -> f64 {
        let shares = (0..QUANTILES).map(|index| (f64::from(index) + 0.5) / f64::from(QUANTILES));
        let costs_s = shares.map(|share| self.cost_s(-mean_work_s * share.ln()));
        costs_s.sum::<f64>() / f64::from(QUANTILES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cost_is_the_area_above_the_ramp() {
        let restart = SlowRestart {
            lowest_share: 0.5,
            ramp: Duration::from_seconds(4.0),
        };
        assert_eq!(restart.share_after(Duration::from_seconds(2.0)), 0.75);
        // In 2 s it sends at a mean share of 0.625, which is 1.25 s of work.
        assert!((restart.cost_s(1.25) - 0.75).abs() < 1e-12);
        assert_eq!(restart.cost_s(100.0), 1.0);
    }
}
