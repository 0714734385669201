//! The one root finder of the studies. Each trial costs a simulation, so it needs few.
//!
//! It interpolates between a value that meets a target and one that misses it, and bisects when
//! interpolation fails to halve the gap.

use crate::error::Result;

/// How far a trial goes past the interpolated limit, as a share of the precision.
const OVERSHOOT: f64 = 0.45;
/// Bisection takes over after this many trials in a row that failed to halve the gap.
const MOST_SLOW_TRIALS: u32 = 2;
/// Zero has no geometric mean with anything, so bisection divides the upper end by this instead.
const STRIDE_TOWARDS_ZERO: f64 = 8.0;

/// A value that has been tried.
pub(super) trait Sample {
    /// It is zero or more.
    fn value(&self) -> f64;
    /// How far the time is above the target, in any unit that all samples share.
    fn excess(&self) -> f64;
    fn is_met(&self) -> bool;
    /// The search ends when the two ends are within this share of each other.
    fn precision(&self) -> f64;
}

/// When a search ends, if it has not reached its precision.
pub(super) struct Limits {
    pub(super) most_trials: u32,
    /// The narrowest gap between two values that is worth another trial.
    pub(super) resolution: f64,
    /// An end whose excess is smaller than this in size is close enough.
    pub(super) excess: f64,
    /// Whether only whole numbers may be tried.
    pub(super) is_whole: bool,
}

/// Two samples that have the limit between them.
pub(super) struct Bracket<S> {
    pub(super) met: S,
    pub(super) missed: S,
}

impl<S: Sample> Bracket<S> {
    /// Narrows the bracket. `try_value` gives `None` for a value that cannot be simulated.
    pub(super) fn narrowed(
        mut self,
        limits: &Limits,
        try_value: impl Fn(f64) -> Result<Option<S>>,
    ) -> Result<Self> {
        let mut slow_trials = 0;
        let mut last_was_met = false;
        for _ in 0..limits.most_trials {
            let width = self.width();
            let is_narrow = width <= (self.met.precision() * self.low()).max(limits.resolution);
            if is_narrow || self.nearer().excess().abs() < limits.excess {
                break;
            }
            let may_interpolate = slow_trials < MOST_SLOW_TRIALS;
            let guess = may_interpolate.then(|| self.guess(last_was_met));
            let mut tried = (guess.into_iter().chain(self.midpoints()))
                .map(|value| {
                    if limits.is_whole {
                        value.round()
                    } else {
                        value
                    }
                })
                .filter(|&value| self.low() < value && value < self.high())
                .filter_map(|value| try_value(value).transpose());
            let Some(sample) = tried.next().transpose()? else {
                break;
            };

            last_was_met = sample.is_met();
            if last_was_met {
                self.met = sample;
            } else {
                self.missed = sample;
            }
            if may_interpolate && self.width() > width / 2.0 {
                slow_trials += 1;
            } else {
                slow_trials = 0;
            }
        }
        Ok(self)
    }

    /// The end whose time is nearer to the target.
    pub(super) fn nearer(&self) -> &S {
        if self.missed.excess().abs() < self.met.excess().abs() {
            &self.missed
        } else {
            &self.met
        }
    }

    fn low(&self) -> f64 {
        self.met.value().min(self.missed.value())
    }

    fn high(&self) -> f64 {
        self.met.value().max(self.missed.value())
    }

    fn width(&self) -> f64 {
        self.high() - self.low()
    }

    /// Interpolates the limit, and goes a little past it, away from the last trial. A right guess
    /// then closes the gap from both sides.
    fn guess(&self, last_was_met: bool) -> f64 {
        let Self { met, missed } = self;
        let share = met.excess() / (met.excess() - missed.excess());
        let higher_is_worse = missed.value() > met.value();
        // Time is mostly linear in a latency or a ratio, and in one over a rate.
        let limit = if higher_is_worse {
            met.value() + share * (missed.value() - met.value())
        } else {
            1.0 / (1.0 / met.value() + share * (1.0 / missed.value() - 1.0 / met.value()))
        };
        let overshoot = OVERSHOOT * met.precision();
        let last_was_below = last_was_met == higher_is_worse;
        if last_was_below {
            limit * (1.0 + overshoot)
        } else {
            limit * (1.0 - overshoot)
        }
    }

    /// The middle on a logarithmic scale, and then on a linear one.
    fn midpoints(&self) -> [f64; 2] {
        let geometric = if self.low() > 0.0 {
            (self.low() * self.high()).sqrt()
        } else {
            self.high() / STRIDE_TOWARDS_ZERO
        };
        [geometric, (self.low() + self.high()) / 2.0]
    }
}
