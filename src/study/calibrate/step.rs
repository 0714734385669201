//! Fits the GPUs' speed to one measured step time.
//!
//! One time settles only one number, so all compute is scaled alike. The network stays as it is.

use super::Fitted;
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::formula;
use crate::scenario::{ComputeTuning, Scenario};
use crate::simulation::Recording;
use crate::study::accept::fit::solve;
use crate::study::level::Fidelity;
use crate::study::{Parts, Progress, repeats};
use crate::units::{Duration, Share, significant};

const SLOWEST: f64 = 0.05;
/// The closed form finds the speed, and so many simulations correct it.
const CORRECTIONS: usize = 2;
/// A fit that ends further than this from the measurement has met a bound.
const GREATEST_MISS: f64 = 0.02;
/// The presets' two stacks are never this far apart.
const SUSPECT_SPEED: f64 = 0.6;
const DIGITS: i32 = 4;

pub(crate) struct StepCalibration {
    /// The keys are those of `tuning.compute`.
    pub(crate) fitted: Vec<Fitted>,
    pub(crate) measured_s: f64,
    pub(crate) before_s: f64,
    pub(crate) after_s: f64,
    pub(crate) fidelity: Fidelity,
    pub(crate) warnings: Vec<String>,
}

pub(crate) fn calibrate_step(
    scenario: &Scenario,
    measured: Duration,
    progress: Progress<'_>,
) -> Result<StepCalibration> {
    let Some(training) = scenario.workloads[0].training() else {
        let message = "--step-time needs a scenario whose first workload is of kind `training`";
        return Err(Error::input(message));
    };
    if training.compute_time.is_some() {
        let message = "fixes the compute time, so no GPU speed is left to fit; remove this key";
        return Err(Error::setting("workload.0.compute_time", message));
    }
    let measured_s = measured.seconds();
    let stages = Parts::new(progress, 1 + CORRECTIONS);
    let simulate = |stage: usize, speed: f64| -> Result<(f64, Fidelity)> {
        let scenario = at_speed(scenario, speed);
        let report = |share| stages.report(stage, share);
        let summary = repeats::simulate(&scenario, Recording::default(), &report)?;
        let step_s = summary.timings[0].map_or(0.0, |timing| timing.step_s);
        Ok((step_s, Fidelity::of(&summary)))
    };

    let (before_s, fidelity) = simulate(0, 1.0)?;
    let mut speed = 1.0;
    let mut after_s = before_s;
    for stage in 1..=CORRECTIONS {
        let beyond_formula_s = after_s - estimate_s(scenario, speed)?;
        speed = speed_for(scenario, measured_s - beyond_formula_s)?;
        after_s = simulate(stage, speed)?.0;
    }
    if (after_s / measured_s - 1.0).abs() > GREATEST_MISS {
        return Err(Error::input(format!(
            "no speed of the GPUs gives a step of {measured}, and the nearest is {}; check the \
             scenario's layout, precision and network",
            Duration::readable(after_s)
        )));
    }
    let mut warnings = Vec::new();
    if speed < SUSPECT_SPEED {
        warnings.push(format!(
            "the GPUs reach only {} of the expected speed, so the fit may hide a slow network, a \
             straggler or a wrong layout",
            Share(speed)
        ));
    }
    let before = values(&scenario.tuning.compute);
    let after = values(&at_speed(scenario, speed).tuning.compute);
    let fitted = before.into_iter().zip(after);
    let fitted = fitted.map(|((key, before), (_, after))| Fitted { key, before, after });
    Ok(StepCalibration {
        fitted: fitted.filter(|value| value.before != value.after).collect(),
        measured_s,
        before_s,
        after_s,
        fidelity,
        warnings,
    })
}

/// The scenario with GPUs that are `speed` times as fast, but never above their peak.
fn at_speed(scenario: &Scenario, speed: f64) -> Scenario {
    let mut scenario = scenario.clone();
    let tuning = &mut scenario.tuning.compute;
    for share in [
        &mut tuning.matrix_efficiency,
        &mut tuning.attention_efficiency,
        &mut tuning.memory_efficiency,
    ] {
        share.0 = (share.0 * speed).min(1.0);
    }
    for latency in [&mut tuning.layer_latency, &mut tuning.expert_latency] {
        *latency = Duration::from_seconds(latency.seconds() / speed);
    }
    scenario
}

fn values(tuning: &ComputeTuning) -> [(&'static str, String); 5] {
    let percent = |share: Share| format!("{}%", significant(100.0 * share.0, DIGITS));
    let micros = |time: Duration| format!("{}us", significant(1e6 * time.seconds(), DIGITS));
    [
        ("matrix_efficiency", percent(tuning.matrix_efficiency)),
        ("attention_efficiency", percent(tuning.attention_efficiency)),
        ("memory_efficiency", percent(tuning.memory_efficiency)),
        ("layer_latency", micros(tuning.layer_latency)),
        ("expert_latency", micros(tuning.expert_latency)),
    ]
}

fn estimate_s(scenario: &Scenario, speed: f64) -> Result<f64> {
    let scenario = at_speed(scenario, speed);
    let estimates = formula::estimate(&Fabric::new(&scenario)?)?;
    let estimate = estimates[0].training.as_ref();
    Ok(estimate.map_or(0.0, |training| training.timing.step_s))
}

/// The speed at which the closed form gives `step_s`, or the bound that is nearest to it.
fn speed_for(scenario: &Scenario, step_s: f64) -> Result<f64> {
    let at_peak = 1.0 / scenario.tuning.compute.matrix_efficiency.0;
    let gap = |speed| Ok((estimate_s(scenario, speed)? / step_s.max(f64::MIN_POSITIVE)).ln());
    solve(&[at_peak, SLOWEST], gap)
}
