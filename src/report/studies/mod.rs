//! What `sweep`, `compare`, `explain` and `formulas` show, and the files that `run` writes.

pub(crate) mod compare;
pub(crate) mod explain;
pub(crate) mod formulas;
pub(crate) mod outline;
mod queues;
pub(crate) mod replay;
pub(crate) mod ring;
pub(crate) mod run_page;
pub(crate) mod sweep;
pub(crate) mod tables;
pub(crate) mod timeline;
pub(crate) mod topology;

use crate::report::figure::Unit;
use crate::scenario::Metric;
use crate::study::statistics::TimeStats;
use crate::units::{Duration, significant};

/// The tick of the simulation's clock. A narrower interval is a rounding error.
const TICK_S: f64 = 1e-12;
/// Nor is one of this share of its value worth printing.
const UNPRINTED: f64 = 1e-6;
/// If one side of an interval is this many times the other, both are shown.
const LOPSIDED: f64 = 1.5;

/// An interval as it lies around a value, such as `± 2 us` or `+30 us −2 us`. It is empty for an
/// interval without width.
pub(super) fn margin(value_s: f64, [low_s, high_s]: [f64; 2]) -> String {
    let shown = |margin_s: f64| Duration::readable(two_digits(margin_s));
    let above_s = high_s - value_s;
    let below_s = value_s - low_s;
    if high_s - low_s <= TICK_S.max(UNPRINTED * value_s) {
        String::new()
    } else if above_s.max(below_s) > LOPSIDED * above_s.min(below_s) {
        format!("+{} −{}", shown(above_s), shown(below_s))
    } else {
        format!("± {}", shown(above_s.max(below_s)))
    }
}

fn two_digits(value: f64) -> f64 {
    format!("{value:.1e}").parse().unwrap_or(value)
}

fn with_margin(time: &TimeStats) -> String {
    in_unit_with_margin(time, Duration::readable)
}

/// The unit of a metric, and how to write a value of it.
fn unit_of(metric: Metric) -> (Unit, fn(f64) -> String) {
    if metric.is_slowdown() {
        (Unit::Times, |times| significant(times, 4).to_string())
    } else {
        (Unit::Seconds, Duration::readable)
    }
}

fn in_unit_with_margin(time: &TimeStats, write: fn(f64) -> String) -> String {
    let mean = write(time.mean_s);
    let text = format!("{mean} {}", margin(time.mean_s, time.ci95_s));
    text.trim_end().to_owned()
}
