//! Finds how far one number can go before a target is missed.

use super::Trial;
use crate::error::Result;

/// The answer is within this share of the true limit.
const PRECISION: f64 = 0.002;
/// Randomness moves a limit by more than this, so more trials would only follow the noise.
const RANDOM_PRECISION: f64 = 0.02;
/// Near zero no share is small enough, so a gap of this share of `Range::small` ends the search.
const PRECISION_NEAR_ZERO: f64 = 1e-7;
const MOST_REFINEMENTS: u32 = 40;
/// The factor of the first step away from the start. Later steps grow, so that far limits cost few
/// trials.
const FIRST_STRIDE: f64 = 4.0;
/// Steps shrink as they near values that the scenario refuses, and end at this factor.
const LEAST_STRIDE: f64 = 1.2;
/// How far a trial goes past the interpolated limit, as a share of the precision.
const OVERSHOOT: f64 = 0.45;
/// Bisection takes a turn after this many trials in a row that failed to halve the gap.
const MOST_SLOW_TURNS: u32 = 2;
/// Zero has no geometric mean with anything, so bisection divides the upper end by this instead.
const STRIDE_TOWARDS_ZERO: f64 = 8.0;

/// Simulates one value. It gives `None` if the scenario refuses the value, and an error if the work
/// is cancelled.
type TryValue<'a> = &'a dyn Fn(f64) -> Result<Option<Trial>>;

/// A value that was tried, and how it did.
#[derive(Debug, Clone)]
pub(crate) struct Point {
    pub(crate) value: f64,
    pub(crate) trial: Trial,
}

#[derive(Debug, Clone)]
pub(crate) enum Found {
    /// The worst value that meets the target. A little beyond it the target is missed.
    Limit(Point),
    /// The worst value that was tried still meets the target.
    Unbounded(Point),
    /// The best value that was tried misses the target.
    OutOfReach(Point),
}

impl Found {
    /// The value that the search ended on, if it meets the target.
    pub(crate) fn limit(&self) -> Option<f64> {
        let point = self.point();
        point.trial.is_met().then_some(point.value)
    }

    pub(crate) fn point(&self) -> &Point {
        match self {
            Self::Limit(point) | Self::Unbounded(point) | Self::OutOfReach(point) => point,
        }
    }
}

/// The values that a number may take. Only the lowest may be zero.
#[derive(Debug, Clone, Copy)]
pub(super) struct Range {
    pub(super) best: f64,
    pub(super) worst: f64,
    /// The first value to try after zero.
    pub(super) small: f64,
    pub(super) is_whole: bool,
}

impl Range {
    pub(super) fn reversed(self) -> Self {
        Self {
            best: self.worst,
            worst: self.best,
            ..self
        }
    }

    pub(super) fn rounded(&self, value: f64) -> f64 {
        if self.is_whole { value.round() } else { value }
    }

    /// The narrowest gap between two values that is worth another trial.
    fn resolution(&self) -> f64 {
        if self.is_whole {
            1.0
        } else {
            self.small * PRECISION_NEAR_ZERO
        }
    }

    /// Moves by a factor of `stride` towards `end`, and not past it.
    fn step(&self, from: f64, end: f64, stride: f64) -> f64 {
        let next = if end > from {
            let larger = if from == 0.0 {
                self.small
            } else {
                from * stride
            };
            larger.min(end)
        } else if from <= self.small {
            end
        } else {
            (from / stride).max(end)
        };
        self.rounded(next)
    }
}

/// Steps away from `start` until the verdict changes, and then closes in on the limit. A value that
/// the scenario refuses ends the range there.
pub(super) fn find(start: Point, range: Range, try_value: TryValue<'_>) -> Result<Found> {
    let is_met = start.trial.is_met();
    let end = if is_met { range.worst } else { range.best };
    let mut near = start;
    let mut stride = FIRST_STRIDE;
    let mut was_refused = false;
    while stride > LEAST_STRIDE {
        let value = range.step(near.value, end, stride);
        if value == near.value {
            break;
        }
        let Some(trial) = try_value(value)? else {
            stride = stride.sqrt();
            was_refused = true;
            continue;
        };
        let far = Point { value, trial };
        if far.trial.is_met() != is_met {
            return match is_met {
                true => find_between(near, far, range, try_value),
                false => find_between(far, near, range, try_value),
            };
        }
        near = far;
        if !was_refused {
            stride *= 2.0;
        }
    }
    if is_met {
        Ok(Found::Unbounded(near))
    } else {
        Ok(Found::OutOfReach(near))
    }
}

/// Closes in on a limit between a point that meets the target and one that misses it.
pub(super) fn find_between(
    met: Point,
    missed: Point,
    range: Range,
    try_value: TryValue<'_>,
) -> Result<Found> {
    let bracket = Bracket { met, missed };
    bracket.refine(range, try_value).map(Found::Limit)
}

/// Two points that have the limit between them.
struct Bracket {
    met: Point,
    missed: Point,
}

impl Bracket {
    /// Narrows the bracket, and returns the end that meets the target. Interpolation takes few
    /// trials, and where it fails to halve the gap, bisection takes over for a turn.
    fn refine(mut self, range: Range, try_value: TryValue<'_>) -> Result<Point> {
        let mut slow_turns = 0;
        let mut last_was_met = false;
        for _ in 0..MOST_REFINEMENTS {
            let width = self.width();
            if width <= (self.precision() * self.low()).max(range.resolution()) {
                break;
            }
            let may_interpolate = slow_turns < MOST_SLOW_TURNS;
            let mut candidates = Vec::new();
            if may_interpolate {
                candidates.push(self.guess(last_was_met));
            }
            candidates.extend(self.midpoints());
            let Some(point) = self.try_first(&candidates, range, try_value)? else {
                break;
            };

            last_was_met = point.trial.is_met();
            if last_was_met {
                self.met = point;
            } else {
                self.missed = point;
            }
            if may_interpolate && self.width() > width / 2.0 {
                slow_turns += 1;
            } else {
                slow_turns = 0;
            }
        }
        Ok(self.met)
    }

    fn low(&self) -> f64 {
        self.met.value.min(self.missed.value)
    }

    fn high(&self) -> f64 {
        self.met.value.max(self.missed.value)
    }

    fn width(&self) -> f64 {
        self.high() - self.low()
    }

    fn precision(&self) -> f64 {
        if self.met.trial.is_random {
            RANDOM_PRECISION
        } else {
            PRECISION
        }
    }

    /// Interpolates the limit, and goes a little past it, away from the last trial. A right guess
    /// then closes the gap from both sides.
    fn guess(&self, last_was_met: bool) -> f64 {
        let Self { met, missed } = self;
        let share = met.trial.excess_s() / (met.trial.excess_s() - missed.trial.excess_s());
        let higher_is_worse = missed.value > met.value;
        // Time is mostly linear in a latency or a ratio, and in one over a rate.
        let limit = if higher_is_worse {
            met.value + share * (missed.value - met.value)
        } else {
            1.0 / (1.0 / met.value + share * (1.0 / missed.value - 1.0 / met.value))
        };
        let overshoot = OVERSHOOT * self.precision();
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

    /// Tries the first candidate that lies inside the bracket and that the scenario accepts.
    fn try_first(
        &self,
        candidates: &[f64],
        range: Range,
        try_value: TryValue<'_>,
    ) -> Result<Option<Point>> {
        for &candidate in candidates {
            let value = range.rounded(candidate);
            let is_inside = self.low() < value && value < self.high();
            if is_inside && let Some(trial) = try_value(value)? {
                return Ok(Some(Point { value, trial }));
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::cell::Cell;

    const RISING: Range = Range {
        best: 0.0,
        worst: 1e6,
        small: 1e-6,
        is_whole: false,
    };
    const FALLING: Range = Range {
        best: 1e6,
        worst: 1e-6,
        ..RISING
    };

    /// Finds where `time_s` reaches 2, and counts the trials.
    fn search(start: f64, range: Range, time_s: impl Fn(f64) -> f64) -> (Found, u32) {
        let trials = Cell::new(0);
        let trial = |value| Trial {
            time_s: time_s(value),
            allowed_s: 2.0,
            ..Trial::default()
        };
        let counted = |value| {
            trials.set(trials.get() + 1);
            Ok(Some(trial(value)))
        };
        let start = Point {
            value: start,
            trial: trial(start),
        };
        let found = find(start, range, &counted).unwrap();
        (found, trials.get())
    }

    #[test]
    fn says_when_there_is_no_limit() {
        let (always_met, _) = search(1.0, RISING, |_| 1.0);
        assert!(matches!(
            always_met,
            Found::Unbounded(Point { value: 1e6, .. })
        ));
        let (never_met, _) = search(1.0, RISING, |_| 3.0);
        assert!(matches!(
            never_met,
            Found::OutOfReach(Point { value: 0.0, .. })
        ));
    }

    #[test]
    fn whole_numbers_are_exact() {
        let range = Range {
            is_whole: true,
            small: 1.0,
            ..RISING
        };
        let (found, _) = search(1.0, range, |value| value / 18.7);
        assert_eq!(found.point().value, 37.0);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]
        #[test]
        fn finds_the_limit_of_lines_rates_and_cliffs(
            power in -5.0..5.0f64,
            start in 0.01..100.0f64,
        ) {
            let limit = 10f64.powf(power);
            let (line, line_trials) = search(0.0, RISING, |value| 1.0 + value / limit);
            let (rate, rate_trials) = search(start, FALLING, |value| 1.0 + limit / value);
            let (cliff, _) = search(start, RISING, |value| if value > limit { 50.0 } else { 1.0 });
            for found in [line, rate, cliff] {
                prop_assert!(found.point().trial.is_met());
                prop_assert!((found.point().value / limit - 1.0).abs() <= PRECISION);
            }
            prop_assert!(line_trials <= 12, "{line_trials}");
            prop_assert!(rate_trials <= 10, "{rate_trials}");
        }
    }
}
