//! A progress bar for long work, and an early warning of very long work.

use super::output::note;
use crate::study::Progress;
use indicatif::{HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::sync::{Once, OnceLock};
use std::time::Instant;

/// Quick work shows no bar.
const QUIET_FOR: std::time::Duration = std::time::Duration::from_millis(700);
const BAR_STEPS: f64 = 10_000.0;
/// The pace is judged after this long, and a warning is given if more than `LONG_S` is left.
const TRIAL: std::time::Duration = std::time::Duration::from_secs(3);
const LONG_S: f64 = 300.0;

/// The bar appears only on a terminal, and the warning anywhere.
pub(super) fn with_progress<T>(work: impl FnOnce(Progress<'_>) -> T) -> T {
    let (bar, started) = (ProgressBar::hidden(), Instant::now());
    let (reveal, warn, first_report) = (Once::new(), Once::new(), OnceLock::new());
    bar.set_length(BAR_STEPS as u64);
    bar.set_style(
        ProgressStyle::with_template("{wide_bar} {percent:>3}%, {eta} left")
            .unwrap_or(ProgressStyle::default_bar()),
    );
    let result = work(&|share| {
        if started.elapsed() > QUIET_FOR {
            reveal.call_once(|| bar.set_draw_target(ProgressDrawTarget::stderr()));
        }
        bar.set_position((share * BAR_STEPS) as u64);
        let &(since, from) = first_report.get_or_init(|| (Instant::now(), share));
        if let Some(warning) = long_wait(since.elapsed(), share - from, 1.0 - share) {
            warn.call_once(|| bar.suspend(|| note("warning", &warning)));
        }
        Ok(())
    });
    bar.finish_and_clear();
    result
}

/// `done` is the share of the work that `spent` has seen through.
fn long_wait(spent: std::time::Duration, done: f64, left: f64) -> Option<String> {
    let left_s = spent.as_secs_f64() * left / done;
    let left = std::time::Duration::try_from_secs_f64(left_s)
        .ok()
        .filter(|_| spent >= TRIAL && left_s > LONG_S)?;
    Some(format!(
        "at this pace the rest takes about {}. Fewer nodes, bytes, steps or repeats are quicker, and so are the \
         defaults of [engine], no loss and unbounded buffers; `estimate` is instant",
        HumanDuration(left)
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_wait_at_a_known_pace_is_announced() {
        let wait =
            |spent_s, done| long_wait(std::time::Duration::from_secs(spent_s), done, 1.0 - done);
        assert!(wait(4, 0.0005).unwrap().contains("about 2 hours"));
        assert_eq!(
            [wait(1, 0.0001), wait(4, 0.1), wait(4, 0.0)],
            [None, None, None]
        );
    }
}
