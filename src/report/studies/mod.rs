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

use crate::study::statistics::TimeStats;
use crate::units::Duration;

/// The tick of the simulation's clock. A narrower interval is a rounding error.
const TICK_S: f64 = 1e-12;

/// Half an interval's width, such as `± 2 us`. It is empty for an interval without width.
fn margin([low, high]: [f64; 2]) -> String {
    if high - low > TICK_S {
        format!("± {}", Duration::readable(two_digits((high - low) / 2.0)))
    } else {
        String::new()
    }
}

fn two_digits(value: f64) -> f64 {
    format!("{value:.1e}").parse().unwrap_or(value)
}

fn with_margin(time: &TimeStats) -> String {
    let mean = Duration::readable(time.mean_s);
    let text = format!("{mean} {}", margin(time.ci95_s));
    text.trim_end().to_owned()
}
