//! Finds the value of one setting at which simulated times meet measured ones.

use super::trial::{Compared, Trial, compare};
use crate::error::Result;
use crate::import::nccl_log::Row;
use crate::scenario::Scenario;
use crate::study::{Progress, unless_cancelled};
use rayon::prelude::*;

/// Keeps the logarithm finite for a row that is simulated to take no time.
const LEAST_RATIO: f64 = 1e-9;
/// A gap this small ends the search.
const CLOSE_ENOUGH: f64 = 0.003;
const MOST_REFINEMENTS: usize = 7;

/// A few of a trial's rows, which stand for the others because each costs a simulation.
pub(crate) struct Probe<'a> {
    pub(crate) trial: &'a Trial<'a>,
    pub(crate) rows: Vec<&'a Row>,
}

/// For each probed row, the logarithm of the simulated time over the measured one.
pub(crate) struct Gaps(Vec<f64>);

impl Gaps {
    pub(crate) fn of<'a>(rows: impl IntoIterator<Item = Compared<'a>>) -> Self {
        let gap = |compared: Compared<'a>| compared.delivered().max(LEAST_RATIO).ln();
        Self(rows.into_iter().map(gap).collect())
    }

    /// Simulates the probes with a change to their scenarios.
    pub(crate) fn after(
        probes: &[Probe<'_>],
        change: &(dyn Fn(&mut Scenario, &Trial<'_>) + Sync),
        progress: Progress<'_>,
    ) -> Result<Self> {
        let run = |probe: &Probe<'_>| {
            let mut scenario = probe.trial.scenario.clone();
            change(&mut scenario, probe.trial);
            scenario.check()?;
            Ok(Self::of(compare(&scenario, &probe.rows, progress)?.rows))
        };
        let outcomes: Result<Vec<_>> = probes.par_iter().map(run).map(unless_cancelled).collect();
        let mut all = Vec::new();
        for gaps in outcomes? {
            all.extend(gaps?.0);
        }
        Ok(Self(all))
    }

    /// The mean gap, which is below zero while the simulation is too fast.
    pub(crate) fn mean(&self) -> f64 {
        self.0.iter().sum::<f64>() / self.0.len() as f64
    }

    /// The most by which the simulation is too slow for any row, as a share of the row's time.
    pub(super) fn overshoot(&self) -> f64 {
        self.0.iter().copied().fold(0.0, f64::max).exp_m1()
    }

    /// The root mean square of the gaps, as a share of the time.
    pub(crate) fn misfit(&self) -> f64 {
        let sum_of_squares: f64 = self.0.iter().map(|gap| gap * gap).sum();
        (sum_of_squares / self.0.len() as f64).sqrt().exp_m1()
    }
}

/// The one of `levels` at which `gap` is nearest to zero. They run from fast to slow.
pub(super) fn nearest_level(levels: &[f64], gap: impl Fn(f64) -> Result<f64>) -> Result<f64> {
    let Bracket { fast, slow } = Bracket::find(levels, &gap)?;
    Ok(fast.or_nearer(slow).level)
}

/// Like `nearest_level`, but for a setting that also takes the values between the levels.
pub(crate) fn solve(levels: &[f64], gap: impl Fn(f64) -> Result<f64>) -> Result<f64> {
    let mut bracket = Bracket::find(levels, &gap)?;
    let mut best = bracket.fast.or_nearer(bracket.slow);
    for _ in 0..MOST_REFINEMENTS {
        let has_no_root = bracket.fast.gap >= 0.0 || bracket.slow.gap < 0.0;
        if has_no_root || best.gap.abs() < CLOSE_ENOUGH {
            break;
        }
        let point = Point::at(bracket.interpolate(), &gap)?;
        if point.gap < 0.0 {
            bracket.fast = point;
        } else {
            bracket.slow = point;
        }
        best = best.or_nearer(point);
    }
    Ok(best.level)
}

#[derive(Debug, Clone, Copy)]
struct Point {
    level: f64,
    gap: f64,
}

impl Point {
    fn at(level: f64, gap: &impl Fn(f64) -> Result<f64>) -> Result<Self> {
        let gap = gap(level)?;
        Ok(Self { level, gap })
    }

    fn or_nearer(self, other: Self) -> Self {
        if other.gap.abs() < self.gap.abs() {
            other
        } else {
            self
        }
    }
}

/// Two points between which the gap changes its sign, if it does so anywhere.
struct Bracket {
    fast: Point,
    slow: Point,
}

impl Bracket {
    /// Tries the levels in turn, so that the slow ones, which may be costly to simulate, are
    /// reached only if needed.
    fn find(levels: &[f64], gap: &impl Fn(f64) -> Result<f64>) -> Result<Self> {
        let mut fast = Point::at(levels[0], gap)?;
        let mut slow = fast;
        for &level in &levels[1..] {
            if slow.gap < 0.0 {
                fast = slow;
                slow = Point::at(level, gap)?;
            }
        }
        Ok(Self { fast, slow })
    }

    /// Guesses the level at which the gap is zero, on a logarithmic scale where there is one.
    fn interpolate(&self) -> f64 {
        let Self { fast, slow } = self;
        // A link that is not yet the bottleneck gives a flat stretch, along which plain
        // interpolation would crawl. So the guess keeps away from both ends.
        let part = (fast.gap / (fast.gap - slow.gap)).clamp(0.1, 0.9);
        if fast.level > 0.0 {
            fast.level * (slow.level / fast.level).powf(part)
        } else {
            slow.level * part
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{nearest_level, solve};

    const SHARES: [f64; 4] = [1.0, 0.5, 0.25, 0.1];

    #[test]
    fn a_root_is_found_past_a_flat_stretch() {
        // The link binds only below 80%, and the measurement is that of 60%.
        let found = solve(&SHARES, |share| Ok((0.6 / share.min(0.8)).ln())).unwrap();
        assert!((found - 0.6).abs() < 0.003, "{found}");
    }

    #[test]
    fn steps_and_ends_are_kept_to() {
        let gap_from = |share: f64| move |level: f64| Ok((share / level).ln());
        assert_eq!(nearest_level(&SHARES, gap_from(0.3)), Ok(0.25));
        assert_eq!(solve(&SHARES, gap_from(2.0)), Ok(1.0));
        assert_eq!(solve(&SHARES, gap_from(0.01)), Ok(0.1));
    }
}
