//! Finds the value of one setting at which simulated times meet measured ones.

use super::trial::{Compared, Trial, compare};
use crate::error::Result;
use crate::import::nccl_log::Row;
use crate::scenario::Scenario;
use crate::study::Progress;
use rayon::prelude::*;

/// A few of a trial's rows, which stand for the others because each costs a simulation.
pub(crate) struct Probe<'a> {
    pub(crate) trial: &'a Trial<'a>,
    pub(crate) rows: Vec<&'a Row>,
}

/// For each probed row, the logarithm of the simulated time over the measured one.
pub(crate) struct Gaps(Vec<f64>);

impl Gaps {
    pub(crate) fn of<'a>(rows: impl IntoIterator<Item = Compared<'a>>) -> Self {
        Self(
            rows.into_iter()
                .map(|compared| compared.delivered().max(1e-9).ln())
                .collect(),
        )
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
            Ok(Self::of(compare(&scenario, &probe.rows, progress)?.0).0)
        };
        let gaps: Vec<Result<Vec<f64>>> = probes.par_iter().map(run).collect();
        Ok(Self(gaps.into_iter().collect::<Result<Vec<_>>>()?.concat()))
    }

    /// Below zero while the simulation is too fast.
    pub(crate) fn mean(&self) -> f64 {
        self.0.iter().sum::<f64>() / self.0.len() as f64
    }

    /// By how much of its time the simulation is too slow for a row, at most.
    pub(super) fn overshoot(&self) -> f64 {
        self.0.iter().copied().fold(0.0, f64::max).exp_m1()
    }

    /// The root mean square, as a share of the time.
    pub(crate) fn misfit(&self) -> f64 {
        (self.0.iter().map(|gap| gap * gap).sum::<f64>() / self.0.len() as f64)
            .sqrt()
            .exp_m1()
    }
}

/// The value at which `gap` is nearest to zero. `levels` run from the fastest setting to the slowest, and are tried in
/// turn, so that the slow ones, which may be costly to simulate, are reached only if needed.
pub(crate) fn solve(
    levels: &[f64],
    is_continuous: bool,
    gap: impl Fn(f64) -> Result<f64>,
) -> Result<f64> {
    const CLOSE_ENOUGH: f64 = 0.003;
    const MOST_REFINEMENTS: usize = 7;
    let mut fast = (levels[0], gap(levels[0])?);
    let mut slow = fast;
    for &level in &levels[1..] {
        if slow.1 < 0.0 {
            (fast, slow) = (slow, (level, gap(level)?));
        }
    }
    let nearer = |a: (f64, f64), b: (f64, f64)| if b.1.abs() < a.1.abs() { b } else { a };
    let mut best = nearer(fast, slow);
    for _ in 0..MOST_REFINEMENTS {
        if !is_continuous || best.1.abs() < CLOSE_ENOUGH || fast.1 >= 0.0 || slow.1 < 0.0 {
            break;
        }
        // A link that is not yet the bottleneck gives a flat stretch, along which plain interpolation would crawl.
        let part = (fast.1 / (fast.1 - slow.1)).clamp(0.1, 0.9);
        let level = if fast.0 > 0.0 {
            fast.0 * (slow.0 / fast.0).powf(part)
        } else {
            slow.0 * part
        };
        let point = (level, gap(level)?);
        *(if point.1 < 0.0 { &mut fast } else { &mut slow }) = point;
        best = nearer(best, point);
    }
    Ok(best.0)
}

#[cfg(test)]
mod tests {
    use super::solve;

    const SHARES: [f64; 4] = [1.0, 0.5, 0.25, 0.1];

    #[test]
    fn a_root_is_found_past_a_flat_stretch() {
        // The link binds only below 80%, and the measurement is that of 60%.
        let found = solve(&SHARES, true, |share| Ok((0.6 / share.min(0.8)).ln())).unwrap();
        assert!((found - 0.6).abs() < 0.003, "{found}");
    }

    #[test]
    fn steps_and_ends_are_kept_to() {
        let towards = |share: f64, is_continuous| {
            solve(&SHARES, is_continuous, |level| Ok((share / level).ln())).unwrap()
        };
        assert_eq!(
            [towards(0.3, false), towards(2.0, true), towards(0.01, true)],
            [0.25, 1.0, 0.1]
        );
    }
}
