//! The least that a job needs in order to meet a target, found by simulating it again and again.

mod network;
mod search;
mod vary;

pub(crate) use network::{NetworkPlan, least_network};
pub(crate) use search::Found;
pub(crate) use vary::{Tolerance, tolerance};

use super::Progress;
use super::repeats::{Summary, simulate};
use crate::error::{Error, ErrorKind, Result};
use crate::scenario::Scenario;
use crate::simulation::Recording;
use crate::transformer::Timing;
use crate::units::Duration;
use std::sync::atomic::{AtomicU32, Ordering};

/// Rounding must not make a scenario miss a target that is its own time.
const ROUNDING: f64 = 1e-9;

/// What the first workload has to achieve.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Target {
    /// The share of a step that is not spent computing.
    Overhead(f64),
    Duration(f64),
    /// Beyond the time of the scenario as it is given.
    Slowdown(f64),
}

/// How one scenario does. Numbers are means over its repeats.
#[derive(Debug, Clone, Default)]
pub(crate) struct Trial {
    /// The step time, or the time of a workload that does not train; infinite if the job fails.
    pub(crate) time_s: f64,
    pub(crate) timing: Option<Timing>,
    pub(crate) bubble_s: f64,
    pub(crate) failure: Option<String>,
    /// The longest time that meets the target.
    pub(crate) allowed_s: f64,
    /// Whether another seed would give another time.
    pub(crate) is_random: bool,
    /// The 95% interval of the mean time, if there were several repeats.
    pub(crate) interval_s: Option<[f64; 2]>,
    /// The worst end-to-end loss, and the timeout that deals with it.
    pub(crate) path_loss: f64,
    pub(crate) timeout: Duration,
}

impl Trial {
    /// Above zero if the target is missed.
    fn excess(&self) -> f64 {
        if self.failure.is_some() {
            f64::INFINITY
        } else {
            self.time_s - self.allowed_s * (1.0 + ROUNDING)
        }
    }

    pub(crate) fn is_met(&self) -> bool {
        self.excess() <= 0.0
    }
}

/// The target, and how the scenario does as it is given.
pub(crate) struct Baseline {
    pub(crate) target: Target,
    pub(crate) given: Trial,
    pub(crate) warnings: Vec<String>,
}

/// Tries scenarios against a target.
pub(crate) struct Examiner<'a> {
    pub(crate) baseline: Baseline,
    trials: AtomicU32,
    progress: Progress<'a>,
}

impl<'a> Examiner<'a> {
    pub(crate) fn new(scenario: &Scenario, target: Target, progress: Progress<'a>) -> Result<Self> {
        let summary = simulate(scenario, Recording::default(), &|_| progress(0.0))?;
        if matches!(target, Target::Overhead(_)) && summary.timings[0].is_none() {
            return Err(Error::input(
                "--max-overhead needs a training workload; use --step-time or --max-slowdown",
            ));
        }
        let mut warnings = summary.warnings.clone();
        if scenario.is_random() && scenario.repeats == 1 {
            warnings.push(
                "the plan rests on one random draw; --repeats 10 gives a steadier one".to_owned(),
            );
        }
        let given = judge(&summary, target, None);
        Ok(Self {
            baseline: Baseline {
                target,
                given,
                warnings,
            },
            trials: AtomicU32::new(0),
            progress,
        })
    }

    /// Reports the share of the work that the trials so far stand for. An error is a cancellation.
    fn poll(&self) -> Result<()> {
        // How many trials it takes is not known ahead; about this many do half of the work.
        let done = f64::from(self.trials.load(Ordering::Relaxed).saturating_sub(1));
        (self.progress)(done / (done + 8.0))
    }

    /// Like `try_out`, but gives `None` for a scenario that is out of range.
    fn try_if_valid(&self, scenario: &Scenario) -> Result<Option<Trial>> {
        Ok(super::unless_cancelled(self.try_out(scenario))?.ok())
    }

    /// An error is a scenario that is out of range, or a cancellation.
    fn try_out(&self, scenario: &Scenario) -> Result<Trial> {
        self.trials.fetch_add(1, Ordering::Relaxed);
        self.poll()?;
        match simulate(scenario, Recording::default(), &|_| self.poll()) {
            Ok(summary) => Ok(judge(
                &summary,
                self.baseline.target,
                Some(self.baseline.given.time_s),
            )),
            Err(error) if error.kind() != ErrorKind::JobFailed => Err(error),
            Err(error) => Ok(Trial {
                time_s: f64::INFINITY,
                failure: Some(error.to_string()),
                ..self.baseline.given.clone()
            }),
        }
    }
}

/// A job that fails in any repeat misses every target.
fn judge(summary: &Summary<'_>, target: Target, given_s: Option<f64>) -> Trial {
    let timing = summary.timings[0];
    let time_s = timing.map_or(summary.job_times_s[0], |timing| timing.step_s);
    let allowed_s = match target {
        Target::Overhead(share) => timing.map_or(0.0, |timing| timing.compute_s) / (1.0 - share),
        Target::Duration(time_s) => time_s,
        Target::Slowdown(share) => given_s.unwrap_or(time_s) * (1.0 + share),
    };
    let failure = summary
        .repeats
        .iter()
        .find_map(|repeat| Some(repeat.as_ref().err()?.to_string()));
    let bubble_s = summary.estimates[0]
        .training
        .as_ref()
        .zip(timing)
        .map_or(0.0, |(known, timing)| known.bubble_s(timing));
    let (is_random, timeout) = (
        summary.fabric.scenario.is_random(),
        summary.fabric.limits.timeout,
    );
    let interval_s = (is_random && summary.repeats.len() > 1).then_some(summary.pace.ci95_s);
    let path_loss = summary.first.traffic.worst_path_loss;
    Trial {
        time_s,
        timing,
        bubble_s,
        failure,
        allowed_s,
        is_random,
        interval_s,
        path_loss,
        timeout,
    }
}
