//! Finds how far one number can go before a target is missed.

use super::Trial;
use crate::error::Result;
use crate::study::root::{Bracket, Limits, Sample};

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
    let limits = Limits {
        most_trials: MOST_REFINEMENTS,
        resolution: range.resolution(),
        excess: 0.0,
        is_whole: range.is_whole,
    };
    let try_point = |value| Ok(try_value(value)?.map(|trial| Point { value, trial }));
    let bracket = Bracket { met, missed }.narrowed(&limits, try_point)?;
    Ok(Found::Limit(bracket.met))
}

impl Sample for Point {
    fn value(&self) -> f64 {
        self.value
    }

    fn excess(&self) -> f64 {
        self.trial.excess_s()
    }

    fn is_met(&self) -> bool {
        self.trial.is_met()
    }

    fn precision(&self) -> f64 {
        if self.trial.is_random {
            RANDOM_PRECISION
        } else {
            PRECISION
        }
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
