//! What `calibrate` prints: a file to include after the presets.

use crate::report::words::counted;
use crate::study::calibrate::{Calibration, Errors, Fitted, LARGE, StepCalibration};
use crate::units::Duration;
use serde::Serialize;

#[derive(Serialize)]
pub(crate) struct CalibrateReport {
    /// The fitted values, written as in a scenario.
    tuning: serde_json::Map<String, serde_json::Value>,
    error_before: ErrorReport,
    error_after: ErrorReport,
}

#[derive(Serialize)]
struct ErrorReport {
    median: Option<f64>,
    median_large: Option<f64>,
}

impl CalibrateReport {
    pub(crate) fn new(result: &Calibration) -> Self {
        let report = |errors: Errors| ErrorReport {
            median: errors.all,
            median_large: errors.large,
        };
        Self {
            tuning: table(&result.fitted),
            error_before: report(result.before),
            error_after: report(result.after),
        }
    }

    pub(crate) fn of_step(result: &StepCalibration) -> Self {
        let report = |step_s: f64| ErrorReport {
            median: Some((step_s / result.measured_s - 1.0).abs()),
            median_large: None,
        };
        let compute = ("compute".to_owned(), table(&result.fitted).into());
        Self {
            tuning: [compute].into_iter().collect(),
            error_before: report(result.before_s),
            error_after: report(result.after_s),
        }
    }
}

fn table(fitted: &[Fitted]) -> serde_json::Map<String, serde_json::Value> {
    let entry = |value: &Fitted| (value.key.to_owned(), value.after.as_str().into());
    fitted.iter().map(entry).collect()
}

fn assignments(fitted: &[Fitted]) -> String {
    let line = |value: &Fitted| {
        format!(
            "{} = \"{}\" # was {}\n",
            value.key, value.after, value.before
        )
    };
    fitted.iter().map(line).collect()
}

/// The simulated step, such as `11.2 s before, 12.3 s after`.
pub(crate) fn step_times(result: &StepCalibration) -> String {
    let before = Duration::readable(result.before_s);
    let after = Duration::readable(result.after_s);
    format!("{before} before, {after} after")
}

pub(crate) fn step_overlay(result: &StepCalibration) -> String {
    format!(
        "# Fitted by `fabricsim calibrate` to a step of {}. List this file last in `include`.\n\
         # The simulated step: {}. The fit holds for the same workload.stack.\n\
         [tuning.compute]\n{}",
        Duration::readable(result.measured_s),
        step_times(result),
        assignments(&result.fitted)
    )
}

/// The median errors, such as `31.0% before, 0.4% after over all sizes`.
pub(crate) fn errors(result: &Calibration) -> String {
    let change = |before: Option<f64>, after: Option<f64>| {
        Some(format!(
            "{:.1}% before, {:.1}% after",
            before? * 100.0,
            after? * 100.0
        ))
    };
    let mut phrases = Vec::new();
    if let Some(change) = change(result.before.all, result.after.all) {
        phrases.push(format!("{change} over all sizes"));
    }
    if let Some(change) = change(result.before.large, result.after.large) {
        phrases.push(format!("{change} from {LARGE} up"));
    }
    phrases.join("; ")
}

/// The fitted values as a scenario file.
pub(crate) fn overlay(result: &Calibration) -> String {
    let rows = counted(result.rows as u32, "measured row");
    let mut text =
        format!("# Fitted by `fabricsim calibrate` to {rows}. List this file last in `include`.\n");
    text += &format!(
        "# Median error on those rows: {}.\n[tuning]\n",
        errors(result)
    );
    text += &assignments(&result.fitted);
    if result.fitted.is_empty() {
        text += "# No other value fits the logs better.\n";
    }
    text
}
