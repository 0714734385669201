//! What `sweep`, `compare`, `explain` and `formulas` show, and the files that `run` writes.

pub(crate) mod compare;
pub(crate) mod explain;
pub(crate) mod formulas;
mod queues;
pub(crate) mod replay;
pub(crate) mod run_page;
pub(crate) mod sweep;

pub(crate) mod tables;
pub(crate) mod timeline;
mod topology;

use super::words::{cluster_phrase, workload_phrase};
use crate::scenario::Scenario;
use crate::study::statistics::TimeStats;
use crate::units::Duration;

fn headline(scenario: &Scenario) -> String {
    format!(
        "{} ({})",
        workload_phrase(scenario, 0),
        cluster_phrase(scenario)
    )
}

/// Such as `± 2 us`; nothing for an interval without width.
fn margin([low, high]: [f64; 2]) -> String {
    // Narrower than the clock's tick is rounding.
    if high - low > 1e-12 {
        format!("± {}", Duration::readable(two_digits((high - low) / 2.0)))
    } else {
        String::new()
    }
}

fn two_digits(value: f64) -> f64 {
    format!("{value:.1e}").parse().unwrap_or(value)
}

fn with_margin(time: &TimeStats) -> String {
    format!(
        "{} {}",
        Duration::readable(time.mean_s),
        margin(time.ci95_s)
    )
    .trim_end()
    .to_owned()
}
