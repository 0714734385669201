//! What `calibrate` prints: a file to include after the presets.

use crate::report::words::counted;
use crate::study::calibrate::{Calibration, Errors, LARGE};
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
            tuning: result
                .fitted
                .iter()
                .map(|value| (value.key.to_owned(), value.after.as_str().into()))
                .collect(),
            error_before: report(result.before),
            error_after: report(result.after),
        }
    }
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
    for value in &result.fitted {
        text += &format!(
            "{} = \"{}\" # was {}\n",
            value.key, value.after, value.before
        );
    }
    if result.fitted.is_empty() {
        text += "# No other value fits the logs better.\n";
    }
    text
}
