//! Finds the value of one setting at which simulated times meet measured ones.

use super::trial::{Simulated, Trial};
use crate::error::{ErrorKind, Result};
use crate::import::nccl_log::Row;
use crate::scenario::{Auto, Level, Scenario};
use crate::study::root::{Bracket, Limits, Sample};
use crate::study::{Progress, unless_cancelled};
use rayon::prelude::*;

/// Keeps the logarithm finite for a row that is simulated to take no time.
const LEAST_RATIO: f64 = 1e-9;
const LIMITS: Limits = Limits {
    most_trials: 8,
    resolution: 0.0,
    excess: 0.001,
    is_whole: false,
};

/// A few of a trial's rows, which stand for the others because each costs a simulation.
pub(crate) struct Probe<'a> {
    pub(crate) trial: &'a Trial<'a>,
    pub(crate) rows: Vec<&'a Row>,
    /// If the flow level stands in for the trial's own: what makes up for that, in each row's gap.
    corrections: Option<Vec<f64>>,
}

fn gap(simulated_s: f64, measured_s: f64) -> f64 {
    (simulated_s / measured_s).max(LEAST_RATIO).ln()
}

impl<'a> Probe<'a> {
    pub(crate) fn new(trial: &'a Trial<'a>, rows: Vec<&'a Row>) -> Self {
        Self {
            trial,
            rows,
            corrections: None,
        }
    }

    /// The same probe at the flow level if that can run it, where any fault is quick to simulate.
    pub(super) fn quickened(mut self, progress: Progress<'_>) -> Result<Self> {
        let exact = self.gaps_as_designed();
        self.corrections = Some(vec![0.0; self.rows.len()]);
        self.corrections = match self.gaps_after(&|_, _| (), progress) {
            Ok(coarse) => Some(exact.iter().zip(coarse).map(|(a, b)| a - b).collect()),
            Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
            Err(_) => None,
        };
        Ok(self)
    }

    /// The same rows at the trial's own level.
    pub(super) fn exact(&self) -> Self {
        Self::new(self.trial, self.rows.clone())
    }

    fn gaps_as_designed(&self) -> Vec<f64> {
        let gap_of = |row: &&Row| {
            let mut all = self.trial.rows.iter();
            let compared = all.find(|compared| compared.row.size == row.size)?;
            Some(gap(compared.simulated_s, row.time_s))
        };
        self.rows.iter().filter_map(gap_of).collect()
    }

    fn gaps_after(&self, change: &Change<'_>, progress: Progress<'_>) -> Result<Vec<f64>> {
        let mut scenario = self.trial.scenario.clone();
        if self.corrections.is_some() {
            scenario.engine.level = Auto::Fixed(Level::Flow);
        }
        change(&mut scenario, self.trial);
        scenario.check()?;
        let simulated = Simulated::of(&scenario, self.trial.table, &self.rows, progress)?;
        let corrected = |(index, row): (usize, &&Row)| {
            let correction = self.corrections.as_ref().map_or(0.0, |all| all[index]);
            gap(simulated.time_s(row), row.time_s) + correction
        };
        Ok(self.rows.iter().enumerate().map(corrected).collect())
    }
}

type Change<'a> = dyn Fn(&mut Scenario, &Trial<'_>) + Sync + 'a;

/// For each probed row, the logarithm of the simulated time over the measured one.
pub(crate) struct Gaps(Vec<f64>);

impl Gaps {
    pub(super) fn as_designed(probes: &[Probe<'_>]) -> Self {
        Self(probes.iter().flat_map(Probe::gaps_as_designed).collect())
    }

    /// Simulates the probes with a change to their scenarios.
    pub(crate) fn after(
        probes: &[Probe<'_>],
        change: &Change<'_>,
        progress: Progress<'_>,
    ) -> Result<Self> {
        let run = |probe: &Probe<'_>| probe.gaps_after(change, progress);
        let outcomes: Result<Vec<_>> = probes.par_iter().map(run).map(unless_cancelled).collect();
        let mut all = Vec::new();
        for gaps in outcomes? {
            all.extend(gaps?);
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
    Ok(bracket_of(levels, &gap)?.nearer().level)
}

/// Like `nearest_level`, but for a setting that also takes the values between the levels.
pub(crate) fn solve(levels: &[f64], gap: impl Fn(f64) -> Result<f64>) -> Result<f64> {
    let mut bracket = bracket_of(levels, &gap)?;
    if bracket.met.is_met() && !bracket.missed.is_met() {
        bracket = bracket.narrowed(&LIMITS, |level| Point::at(level, &gap).map(Some))?;
    }
    Ok(bracket.nearer().level)
}

/// Two neighbouring levels between which the gap changes its sign, if it does so anywhere. The slow
/// levels may be costly to simulate, so they are reached only if needed.
fn bracket_of(levels: &[f64], gap: &impl Fn(f64) -> Result<f64>) -> Result<Bracket<Point>> {
    let mut met = Point::at(levels[0], gap)?;
    let mut missed = met;
    for &level in &levels[1..] {
        if missed.is_met() {
            met = missed;
            missed = Point::at(level, gap)?;
        }
    }
    Ok(Bracket { met, missed })
}

#[derive(Clone, Copy)]
struct Point {
    level: f64,
    gap: f64,
}

impl Point {
    fn at(level: f64, gap: &impl Fn(f64) -> Result<f64>) -> Result<Self> {
        let gap = gap(level)?;
        Ok(Self { level, gap })
    }
}

impl Sample for Point {
    fn value(&self) -> f64 {
        self.level
    }

    /// The gap is a logarithm, and the root finder interpolates times.
    fn excess(&self) -> f64 {
        self.gap.exp_m1()
    }

    fn is_met(&self) -> bool {
        self.gap < 0.0
    }

    fn precision(&self) -> f64 {
        LIMITS.excess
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
