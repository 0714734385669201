//! How many repeats to run, when `within` asks for an interval of some width.

use crate::scenario::Scenario;
use crate::study::statistics::TimeStats;
use crate::units::Share;

/// `within` stops here, unless `repeats` asks for more.
const MOST: u32 = 10_000;
/// The interval of a small sample is a poor guide, so a round multiplies the count by no more than
/// the second of these.
const GROWTH: [f64; 2] = [1.2, 4.0];

/// How many repeats there should be after the next round, if another is needed.
pub(super) fn next_count(scenario: &Scenario, done: u32, pace: &TimeStats) -> Option<u32> {
    let excess = pace.reach() / scenario.interval_target()?;
    if excess <= 1.0 || done >= MOST {
        return None;
    }
    // An interval narrows with the root of the count.
    let [least, most] = GROWTH;
    let count = f64::from(done) * (excess * excess).clamp(least, most);
    Some((count.ceil() as u32).min(MOST))
}

pub(super) fn warning(scenario: &Scenario, done: usize, pace: &TimeStats) -> Option<String> {
    let wanted = Share(scenario.interval_target()?);
    (pace.reach() > wanted.0).then(|| {
        format!(
            "after {done} repeats the 95% interval is within {} of the mean, not {wanted}; \
             set more --repeats to go past that limit",
            Share(pace.reach())
        )
    })
}
