//! Finds how far one number can go before a target is missed.

use super::Trial;
use crate::error::Result;

/// The answer is within this share of the true limit.
const PRECISION: f64 = 0.002;
/// Luck moves a limit by more than this, so more trials would only follow the noise.
const RANDOM_PRECISION: f64 = 0.02;
const MOST_REFINEMENTS: u32 = 40;
/// Of the first step away from the start. Later steps grow, so that far limits cost few trials.
const FIRST_STRIDE: f64 = 4.0;

#[derive(Debug, Clone)]
pub(crate) struct Point {
    pub(crate) value: f64,
    pub(crate) trial: Trial,
}

#[derive(Debug, Clone)]
pub(crate) enum Found {
    /// The worst value that meets the target; a little beyond it the target is missed.
    Limit(Point),
    /// The worst value that was tried still meets the target.
    Unbounded(Point),
    /// The best value that was tried misses it.
    OutOfReach(Point),
}

impl Found {
    pub(crate) fn point(&self) -> &Point {
        let (Self::Limit(point) | Self::Unbounded(point) | Self::OutOfReach(point)) = self;
        point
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

    fn rounded(&self, value: f64) -> f64 {
        if self.is_whole { value.round() } else { value }
    }

    fn step(&self, from: f64, end: f64, stride: f64) -> f64 {
        let next = match end > from {
            true => if from == 0.0 {
                self.small
            } else {
                from * stride
            }
            .min(end),
            false => if from <= self.small {
                end
            } else {
                from / stride
            }
            .max(end),
        };
        self.rounded(next)
    }
}

/// `try_out` gives none for a value that the scenario refuses, which ends the range there.
pub(super) fn find(
    start: Point,
    range: Range,
    try_out: &dyn Fn(f64) -> Result<Option<Trial>>,
) -> Result<Found> {
    let is_met = start.trial.is_met();
    let (end, mut near, mut stride) = (
        if is_met { range.worst } else { range.best },
        start,
        FIRST_STRIDE,
    );
    let mut is_near_refusal = false;
    while stride > 1.2 {
        let value = range.step(near.value, end, stride);
        if value == near.value {
            break;
        }
        let Some(trial) = try_out(value)? else {
            (stride, is_near_refusal) = (stride.sqrt(), true);
            continue;
        };
        let far = Point { value, trial };
        if far.trial.is_met() != is_met {
            let [good, bad] = if is_met { [near, far] } else { [far, near] };
            return Ok(Found::Limit(refine(good, bad, range, try_out)?));
        }
        (near, stride) = (
            far,
            if is_near_refusal {
                stride
            } else {
                stride * 2.0
            },
        );
    }
    if is_met {
        Ok(Found::Unbounded(near))
    } else {
        Ok(Found::OutOfReach(near))
    }
}

/// Time is mostly linear in a latency or a ratio, and in one over a rate, so interpolation takes few trials. Where it
/// fails to halve the gap, bisection takes over for a turn.
fn refine(
    mut good: Point,
    mut bad: Point,
    range: Range,
    try_out: &dyn Fn(f64) -> Result<Option<Trial>>,
) -> Result<Point> {
    let (mut slow_turns, mut was_met) = (0, false);
    for _ in 0..MOST_REFINEMENTS {
        let (low, high) = (good.value.min(bad.value), good.value.max(bad.value));
        let precision = if good.trial.is_random {
            RANDOM_PRECISION
        } else {
            PRECISION
        };
        if high - low
            <= (precision * low).max(if range.is_whole {
                1.0
            } else {
                range.small * 1e-7
            })
        {
            break;
        }
        let share = good.trial.excess() / (good.trial.excess() - bad.trial.excess());
        let guess = match bad.value > good.value {
            true => good.value + share * (bad.value - good.value),
            false => 1.0 / (1.0 / good.value + share * (1.0 / bad.value - 1.0 / good.value)),
        };
        // A little past the guess, away from the last trial, so that a right guess closes the gap from both sides.
        let guess = guess
            * (1.0
                + 0.45
                    * precision
                    * if was_met == (bad.value > good.value) {
                        1.0
                    } else {
                        -1.0
                    });
        let is_inside = |value: &f64| low < *value && *value < high;
        let middle = if low > 0.0 {
            (low * high).sqrt()
        } else {
            high / 8.0
        };
        let guess = Some(range.rounded(guess)).filter(|_| slow_turns < 2);
        let choices = guess
            .into_iter()
            .chain([middle, (low + high) / 2.0].map(|value| range.rounded(value)));
        let Some((value, trial)) = choices
            .filter(is_inside)
            .find_map(|value| Some((value, try_out(value).transpose()?)))
        else {
            break;
        };
        let trial = trial?;
        was_met = trial.is_met();
        *(if was_met { &mut good } else { &mut bad }) = Point { value, trial };
        let is_slow = (good.value - bad.value).abs() > (high - low) / 2.0;
        slow_turns = if is_slow && slow_turns < 2 {
            slow_turns + 1
        } else {
            0
        };
    }
    Ok(good)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::cell::Cell;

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
        (
            find(
                Point {
                    value: start,
                    trial: trial(start),
                },
                range,
                &counted,
            )
            .unwrap(),
            trials.get(),
        )
    }

    const RISING: Range = Range {
        best: 0.0,
        worst: 1e6,
        small: 1e-6,
        is_whole: false,
    };

    #[test]
    fn says_when_there_is_no_limit() {
        assert!(matches!(
            search(1.0, RISING, |_| 1.0).0,
            Found::Unbounded(Point { value: 1e6, .. })
        ));
        assert!(matches!(
            search(1.0, RISING, |_| 3.0).0,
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
        assert_eq!(
            search(1.0, range, |value| value / 18.7).0.point().value,
            37.0
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]
        #[test]
        fn finds_the_limit_of_lines_rates_and_cliffs(power in -5.0..5.0f64, start in 0.01..100.0f64) {
            let limit = 10f64.powf(power);
            let falling = Range { best: 1e6, worst: 1e-6, ..RISING };
            let (line, line_trials) = search(0.0, RISING, |value| 1.0 + value / limit);
            let (rate, rate_trials) = search(start, falling, |value| 1.0 + limit / value);
            let cliff = search(start, RISING, |value| if value > limit { 50.0 } else { 1.0 }).0;
            for found in [line, rate, cliff] {
                prop_assert!(found.point().trial.is_met() && (found.point().value / limit - 1.0).abs() <= PRECISION);
            }
            prop_assert!(line_trials <= 12 && rate_trials <= 10, "{line_trials} {rate_trials}");
        }
    }
}
