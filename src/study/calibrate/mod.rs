//! Fits a few `[tuning]` values to logs.
//!
//! Each value is fitted only to the rows that it governs. A free fit of all at once could put a
//! slow NIC down to slow NVLink. That matches the log equally well, and predicts other scales
//! wrongly.

mod parameters;
mod step;

pub(crate) use parameters::LARGE;
pub(crate) use step::{StepCalibration, calibrate_step};

use super::accept::fit::{Gaps, Probe, solve};
use super::accept::trial::{self, Ranks, Trial};
use super::level::{Fidelity, at_level};
use super::{Parts, Progress};
use crate::error::{Error, Result};
use crate::import::nccl_log::{Log, Row};
use crate::scenario::{Scenario, Tuning};
use crate::units::{Bytes, Share, significant};
use parameters::{DIGITS, PARAMETERS, Parameter, Quantity, SMALL};
use std::cmp::Reverse;

/// How many rows of a table are simulated to fit one parameter.
const ROWS_PER_TABLE: usize = 3;
/// A value stays as it is unless the misfit of its rows falls by this much.
const LEAST_GAIN: f64 = 0.005;
/// An efficiency that falls below this share of its old value is more likely a fault than a trait.
const SUSPECT_SHARE: f64 = 0.8;
/// A mean gap above this, after fitting, means that the model cannot be made as fast as the log.
const TOO_SLOW_GAP: f64 = 0.05;

/// A parameter that the fit changed.
pub(crate) struct Fitted {
    pub(crate) key: &'static str,
    pub(crate) before: String,
    pub(crate) after: String,
}

/// The median errors of the simulated times, as shares. Each is `None` if there are no such rows.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Errors {
    pub(crate) all: Option<f64>,
    pub(crate) large: Option<f64>,
}

impl Errors {
    fn of(trials: &[Trial<'_>]) -> Self {
        Self {
            all: median_error(trials, Bytes(1)),
            large: median_error(trials, LARGE),
        }
    }
}

fn median_error(trials: &[Trial<'_>], least_size: Bytes) -> Option<f64> {
    let mut errors: Vec<f64> = trials
        .iter()
        .flat_map(|trial| &trial.rows)
        .filter(|compared| compared.row.size >= least_size)
        .map(|compared| (compared.delivered() - 1.0).abs())
        .collect();
    if errors.is_empty() {
        return None;
    }
    errors.sort_by(f64::total_cmp);
    let upper = errors[errors.len() / 2];
    let lower = errors[(errors.len() - 1) / 2];
    Some((upper + lower) / 2.0)
}

pub(crate) struct Calibration {
    pub(crate) fitted: Vec<Fitted>,
    pub(crate) rows: usize,
    pub(crate) before: Errors,
    pub(crate) after: Errors,
    pub(crate) fidelity: Fidelity,
    pub(crate) warnings: Vec<String>,
}

pub(crate) fn calibrate(
    scenario: &Scenario,
    logs: &[Log],
    progress: Progress<'_>,
) -> Result<Calibration> {
    // The logs are simulated before and after the fit, and each parameter is a stage in between.
    let last_stage = PARAMETERS.len() + 1;
    let stages = Parts::new(progress, last_stage + 1);
    let mut warnings = trial::faults(logs);
    let report = |share| stages.report(0, share);
    let trials = trial::run_all(scenario, logs, Ranks::OrFewer, &mut warnings, &report)?;
    if PARAMETERS
        .iter()
        .all(|parameter| probes(parameter, &trials).is_empty())
    {
        let message = format!(
            "the logs have no row of at most {SMALL}, and none of at least {LARGE}; run the test with -b 8 -e 4G -f 2"
        );
        return Err(Error::input(message).at(&logs[0].name));
    }

    let fidelity = Fidelity::of_all(trials.iter().map(|trial| &trial.fidelity));
    let mut tuned = scenario.clone();
    if let Some(level) = fidelity.level() {
        tuned = at_level(tuned, level);
    }
    let mut fitted = Vec::new();
    let poll = |_| stages.poll();
    for (index, parameter) in PARAMETERS.iter().enumerate() {
        let before = (parameter.get)(&tuned.tuning);
        if let Some(after) = fit(parameter, &trials, &tuned.tuning, &mut warnings, &poll)? {
            (parameter.set)(&mut tuned.tuning, after);
            fitted.push(Fitted {
                key: parameter.key,
                before: parameter.quantity.format(before),
                after: parameter.quantity.format(after),
            });
        }
        stages.report(index + 1, 1.0)?;
    }

    let report = |share| stages.report(last_stage, share);
    let tuned_trials = trial::run_all(&tuned, logs, Ranks::OrFewer, &mut Vec::new(), &report)?;
    let before = Errors::of(&trials);
    let after = Errors::of(&tuned_trials);
    if after.large > before.large.map(|error| error + LEAST_GAIN) {
        let warning = "the fit suits the largest sizes, but not most of the others; do not rely on \
                       it below them";
        warnings.push(warning.to_owned());
    }
    Ok(Calibration {
        fitted,
        rows: trials.iter().map(|trial| trial.rows.len()).sum(),
        before,
        after,
        fidelity,
        warnings,
    })
}

/// Picks the rows to which a parameter is fitted, from each table that has any.
fn probes<'a>(parameter: &Parameter, trials: &'a [Trial<'a>]) -> Vec<Probe<'a>> {
    let mut probes = Vec::new();
    for trial in trials {
        let mut governed: Vec<&Row> = trial
            .rows
            .iter()
            .filter(|compared| compared.row.size.0 > 0 && (parameter.governs)(trial, compared))
            .map(|compared| compared.row)
            .collect();
        if governed.is_empty() {
            continue;
        }
        governed.sort_by_key(|row| Reverse(row.size));
        let step = match parameter.quantity {
            // Only the largest sizes show a rate free of latency and of the library's choices.
            Quantity::Share => 1,
            Quantity::Seconds => governed.len().div_ceil(ROWS_PER_TABLE),
        };
        let rows = governed
            .into_iter()
            .step_by(step)
            .take(ROWS_PER_TABLE)
            .collect();
        probes.push(Probe::new(trial, rows));
    }
    probes
}

/// Finds the value that suits the logs, or `None` if the parameter is best left as it is.
fn fit(
    parameter: &Parameter,
    trials: &[Trial<'_>],
    tuning: &Tuning,
    warnings: &mut Vec<String>,
    progress: Progress<'_>,
) -> Result<Option<f64>> {
    let probes = probes(parameter, trials);
    if probes.is_empty() {
        return Ok(None);
    }
    let gaps_at = |value: f64| {
        let change = |scenario: &mut Scenario, _: &Trial<'_>| {
            scenario.tuning = tuning.clone();
            (parameter.set)(&mut scenario.tuning, value);
        };
        Gaps::after(&probes, &change, progress)
    };
    let before = (parameter.get)(tuning);
    let exact = solve(parameter.quantity.levels(), |value| {
        Ok(gaps_at(value)?.mean())
    })?;
    let after: f64 = significant(exact, DIGITS).parse().unwrap_or(exact);
    let old_gaps = gaps_at(before)?;
    let new_gaps = gaps_at(after)?;

    if parameter.quantity == Quantity::Share {
        let key = parameter.key;
        if new_gaps.mean() > TOO_SLOW_GAP {
            warnings.push(format!(
                "the log is faster than the model with {key} at 100%; check the scenario's rates"
            ));
        }
        if after < SUSPECT_SHARE * before && new_gaps.misfit() < old_gaps.misfit() {
            warnings.push(format!(
                "{key} falls from {} to {}, which may be a fault that the fit hides; `accept` \
                 lists likely causes",
                Share(before),
                Share(after)
            ));
        }
    }
    if new_gaps.misfit() < old_gaps.misfit() - LEAST_GAIN {
        Ok(Some(after))
    } else {
        Ok(None)
    }
}
