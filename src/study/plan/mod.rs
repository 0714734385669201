//! The least that a job needs in order to meet a target, found by simulating it again and again.

mod network;
mod quantity;
mod search;
mod vary;

pub(crate) use network::{NetworkPlan, least_network, poorer_network};
pub(crate) use search::Found;
pub(crate) use vary::{OtherLimit, Tolerance, tolerance, typical_variant};

use super::level::{Fidelity, at_level, level_for_search};
use super::repeats::{Summary, first_failure, simulate_together};
use super::sensitivity::{Alternative, Stakes};
use super::{Progress, unless_cancelled};
use crate::error::{Error, ErrorKind, Result};
use crate::scenario::{Level, Scenario};
use crate::transformer::Timing;
use rayon::prelude::*;
use std::sync::atomic::{AtomicU32, Ordering};

/// Rounding must not make a scenario miss a target that is its own time.
const ROUNDING: f64 = 1e-9;
/// The number of trials is not known ahead, so progress takes this many to be half of the work.
const HALFWAY_TRIALS: f64 = 8.0;

/// What the first workload has to achieve.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Target {
    /// The largest share of a step that is not spent computing.
    Overhead(f64),
    /// The longest time, in seconds.
    Duration(f64),
    /// The largest share by which the time may exceed that of the scenario as it is given.
    Slowdown(f64),
}

/// How one scenario does. Its numbers are means over the repeats.
#[derive(Debug, Clone, Default)]
pub(crate) struct Trial {
    /// The step time, or the time of a workload that does not train. It is infinite if every repeat
    /// fails.
    pub(crate) time_s: f64,
    pub(crate) timing: Option<Timing>,
    pub(crate) bubble_s: f64,
    /// Why the job failed. A job that fails in any repeat misses every target.
    pub(crate) failure: Option<String>,
    /// The longest time that meets the target.
    pub(crate) allowed_s: f64,
    /// Whether another seed would give another time.
    pub(crate) is_random: bool,
    pub(crate) draws: usize,
    /// The 95% interval of the mean time, if there were several random repeats.
    pub(crate) interval_s: Option<[f64; 2]>,
    /// The worst end-to-end loss.
    pub(crate) path_loss: f64,
    pub(crate) stakes: Stakes,
    pub(crate) fidelity: Fidelity,
}

impl Trial {
    /// `given_s` is the time of the scenario as it is given, or `None` if this is that scenario.
    fn of(summary: &Summary<'_>, target: Target, given_s: Option<f64>) -> Self {
        let timing = summary.timings[0];
        let drawn_s = timing.map_or(summary.job_times_s[0], |timing| timing.step_s);
        // A limit must not rest on the luck of having drawn no rare timeout, or one.
        let spread = summary.first_workload();
        let luck_s = spread.mean_s - spread.expected_s;
        let time_s = (drawn_s - luck_s).max(drawn_s.min(spread.least_s));
        let compute_s = timing.map_or(0.0, |timing| timing.healthy_compute_s());
        let allowed_s = match target {
            Target::Overhead(share) => compute_s / (1.0 - share),
            Target::Duration(allowed_s) => allowed_s,
            Target::Slowdown(share) => given_s.unwrap_or(time_s) * (1.0 + share),
        };
        let bubble_s = match (&summary.estimates[0].training, timing) {
            (Some(estimate), Some(timing)) => estimate.bubble_s(timing),
            _ => 0.0,
        };
        let is_random = summary.fabric.scenario.is_random();
        let interval_s = if is_random && summary.repeats.len() > 1 {
            Some(spread.ci95_s)
        } else {
            None
        };
        Self {
            time_s,
            timing,
            bubble_s,
            failure: first_failure(&summary.repeats).map(Error::to_string),
            allowed_s,
            is_random,
            draws: summary.repeats.len(),
            interval_s,
            path_loss: summary.first.traffic.worst_path_loss,
            stakes: Stakes::of(summary),
            fidelity: Fidelity::of(summary),
        }
    }

    /// The time beyond what is allowed, which is above zero if the target is missed.
    fn excess_s(&self) -> f64 {
        if self.failure.is_some() {
            f64::INFINITY
        } else {
            self.time_s - self.allowed_s * (1.0 + ROUNDING)
        }
    }

    pub(crate) fn is_met(&self) -> bool {
        self.excess_s() <= 0.0
    }
}

/// The target, and how the scenario does as it is given.
pub(crate) struct Baseline {
    pub(crate) target: Target,
    pub(crate) given: Trial,
    pub(crate) warnings: Vec<String>,
}

/// Tries scenarios against a target.
pub(crate) struct Evaluator<'a> {
    pub(crate) baseline: Baseline,
    /// The level of every trial.
    level: Level,
    /// What every trial has in place of a default.
    alternative: Option<Alternative>,
    trials_started: AtomicU32,
    progress: Progress<'a>,
}

impl<'a> Evaluator<'a> {
    /// Simulates the scenario as it is given. `variant` stands for those that the search will try,
    /// and has a say in the level.
    pub(crate) fn new(
        scenario: &Scenario,
        variant: Option<Scenario>,
        target: Target,
        progress: Progress<'a>,
    ) -> Result<Self> {
        let scenarios = rayon::iter::once(scenario.clone()).chain(variant);
        let level = level_for_search(scenarios, progress)?;
        let scenario = at_level(scenario.clone(), level);
        let summary = simulate_together(&scenario, &|_| progress(0.0))?;
        if matches!(target, Target::Overhead(_)) && summary.timings[0].is_none() {
            return Err(Error::input(
                "--max-overhead needs a training workload; use --step-time or --max-slowdown",
            ));
        }
        let mut warnings = summary.warnings.clone();
        if scenario.is_random() && summary.repeats.len() == 1 {
            let warning =
                "the search rests on one random draw; --repeats 10 gives a steadier limit";
            warnings.push(warning.to_owned());
        }
        let baseline = Baseline {
            target,
            given: Trial::of(&summary, target, None),
            warnings,
        };
        Ok(Self {
            baseline,
            level,
            alternative: None,
            trials_started: AtomicU32::new(0),
            progress,
        })
    }

    /// An evaluator for the same target, whose trials have another value of a default.
    ///
    /// `scenario` is that which is given. A slowdown counts from its time under that value.
    fn under(&self, alternative: Alternative, scenario: &Scenario) -> Result<Evaluator<'a>> {
        let mut other = Evaluator {
            baseline: Baseline {
                target: self.baseline.target,
                given: self.baseline.given.clone(),
                warnings: Vec::new(),
            },
            level: self.level,
            alternative: Some(alternative),
            trials_started: AtomicU32::new(self.trials_started.load(Ordering::Relaxed)),
            progress: self.progress,
        };
        other.set_baseline(scenario)?;
        Ok(other)
    }

    /// Runs the scenario as it is given on so many draws, if chance has a part in it. Trials on those
    /// draws are then held against a baseline that has had the same luck.
    fn redraw_baseline(&mut self, scenario: &Scenario, repeats: u32) -> Result<()> {
        if !self.baseline.given.is_random {
            return Ok(());
        }
        self.set_baseline(&Scenario {
            repeats,
            ..scenario.clone()
        })
    }

    fn set_baseline(&mut self, scenario: &Scenario) -> Result<()> {
        let mut given = self.try_out(scenario)?;
        if let Target::Slowdown(share) = self.baseline.target {
            given.allowed_s = given.time_s * (1.0 + share);
        }
        self.baseline.given = given;
        Ok(())
    }

    /// A job that fails is a trial too. An error is a scenario out of range, or a cancellation.
    fn try_out(&self, scenario: &Scenario) -> Result<Trial> {
        self.trials_started.fetch_add(1, Ordering::Relaxed);
        self.poll()?;
        let given = &self.baseline.given;
        let mut scenario = at_level(scenario.clone(), self.level);
        if let Some(alternative) = self.alternative {
            alternative.apply(&mut scenario);
        }
        match simulate_together(&scenario, &|_| self.poll()) {
            Ok(summary) => Ok(Trial::of(
                &summary,
                self.baseline.target,
                Some(given.time_s),
            )),
            Err(error) if error.kind() == ErrorKind::JobFailed => Ok(Trial {
                time_s: f64::INFINITY,
                failure: Some(error.to_string()),
                ..given.clone()
            }),
            Err(error) => Err(error),
        }
    }

    /// Like `try_out`, but gives `None` for a scenario that is out of range.
    fn try_if_valid(&self, scenario: &Scenario) -> Result<Option<Trial>> {
        Ok(unless_cancelled(self.try_out(scenario))?.ok())
    }

    /// Reports the share of the work that the trials so far stand for. An error is a cancellation.
    fn poll(&self) -> Result<()> {
        let started = self.trials_started.load(Ordering::Relaxed);
        let done = f64::from(started.saturating_sub(1));
        (self.progress)(done / (done + HALFWAY_TRIALS))
    }
}
