//! A progress bar for long work, and an early warning of very long work.

use super::output::note;
use indicatif::{HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::io::IsTerminal;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Once, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// Work that is quicker than this shows no bar.
const QUIET_FOR: Duration = Duration::from_millis(700);
const REDRAW_EVERY: Duration = Duration::from_millis(500);
/// A log has its first line of progress after this long. The waits then double, up to the longest.
const FIRST_LINE_AFTER: Duration = Duration::from_secs(2);
const LONGEST_BETWEEN_LINES: Duration = Duration::from_secs(60);
const BAR_STEPS: f64 = 10_000.0;
/// The pace is trusted once it has been measured for this long.
const PACE_KNOWN_AFTER: Duration = Duration::from_secs(3);
/// A warning is given if more than this many seconds are left.
const LONG_WAIT_S: f64 = 300.0;
const QUICKER: &str = "For a quicker answer, use fewer nodes, bytes, steps or repeats, or a coarser \
                       --level; `estimate` is instant";

/// The bar of one stage of work, which is cleared when dropped.
/// The bar appears only on a terminal, and the warning anywhere. A log may get lines in its place.
pub(super) struct StageBar {
    bar: ProgressBar,
    /// There is none if nobody would see the bar, or if no thread could be started.
    painter: Option<Painter>,
    /// The pace is measured from here, so that the time of setting up does not count.
    first_reading: OnceLock<Reading>,
    leave_set_up: Once,
    warn: Once,
}

/// The share of the work that was done at some time.
struct Reading {
    time: Instant,
    share: f64,
}

/// A thread that shows the bar and keeps it fresh, also while the work reports nothing.
struct Painter {
    /// Dropping this ends the thread.
    running: Sender<()>,
    thread: JoinHandle<()>,
}

impl Painter {
    fn start(bar: ProgressBar, logs_lines: bool) -> Option<Self> {
        let is_terminal = std::io::stderr().is_terminal();
        if !is_terminal && !logs_lines {
            return None;
        }
        let (running, stopped) = mpsc::channel();
        let paint = move || {
            let lasts = |time| stopped.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
            if !is_terminal {
                let mut wait = FIRST_LINE_AFTER;
                while lasts(wait) {
                    note(
                        "progress",
                        &progress_line(bar.elapsed(), bar.position() as f64 / BAR_STEPS),
                    );
                    wait = (2 * wait).min(LONGEST_BETWEEN_LINES);
                }
            } else if lasts(QUIET_FOR) {
                bar.set_draw_target(ProgressDrawTarget::stderr());
                bar.tick();
                while lasts(REDRAW_EVERY) {
                    bar.tick();
                }
            }
        };
        let thread = thread::Builder::new().spawn(paint).ok()?;
        Some(Self { running, thread })
    }

    fn stop(self) {
        drop(self.running);
        // A painter that has panicked has only failed to draw.
        let _ = self.thread.join();
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_bar())
}

impl StageBar {
    pub(super) fn new(logs_lines: bool) -> Self {
        let bar = ProgressBar::hidden();
        bar.set_length(BAR_STEPS as u64);
        bar.set_style(style("setting up, {elapsed}"));
        Self {
            painter: Painter::start(bar.clone(), logs_lines),
            bar,
            first_reading: OnceLock::new(),
            leave_set_up: Once::new(),
            warn: Once::new(),
        }
    }

    pub(super) fn advance_to(&self, share: f64) {
        if share <= 0.0 {
            return;
        }
        self.leave_set_up.call_once(|| {
            self.bar.reset_eta();
            self.bar
                .set_style(style("{wide_bar} {percent:>3}%, {eta} left"));
        });
        self.bar.set_position((share * BAR_STEPS) as u64);
        let first = self.first_reading.get_or_init(|| Reading {
            time: Instant::now(),
            share,
        });
        if let Some(warning) = long_wait(first.time.elapsed(), share - first.share, 1.0 - share) {
            self.warn
                .call_once(|| self.bar.suspend(|| note("warning", &warning)));
        }
    }
}

impl Drop for StageBar {
    fn drop(&mut self) {
        if let Some(painter) = self.painter.take() {
            painter.stop();
        }
        self.bar.finish_and_clear();
    }
}

fn progress_line(spent: Duration, share_done: f64) -> String {
    let left_s = spent.as_secs_f64() * (1.0 - share_done) / share_done;
    match Duration::try_from_secs_f64(left_s) {
        Ok(left) => format!(
            "{:.0}% done, about {} left",
            100.0 * share_done,
            HumanDuration(left)
        ),
        Err(_) => "setting up".to_owned(),
    }
}

/// The warning to give if `share_done` of the work took `spent`, and `share_left` is still to do.
fn long_wait(spent: Duration, share_done: f64, share_left: f64) -> Option<String> {
    let left_s = spent.as_secs_f64() * share_left / share_done;
    if spent < PACE_KNOWN_AFTER || left_s <= LONG_WAIT_S {
        return None;
    }
    // Without any progress the time left is not finite, and nothing can be said.
    let left = Duration::try_from_secs_f64(left_s).ok()?;
    Some(format!(
        "at this pace the rest takes about {}. {QUICKER}",
        HumanDuration(left)
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_of_progress_has_a_forecast_once_anything_is_done() {
        let line = |done| progress_line(Duration::from_secs(2), done);
        assert_eq!(line(0.1), "10% done, about 18 seconds left");
        assert_eq!(line(0.0), "setting up");
    }

    #[test]
    fn only_a_long_wait_at_a_known_pace_is_announced() {
        let wait = |spent_s, done| long_wait(Duration::from_secs(spent_s), done, 1.0 - done);
        assert!(wait(4, 0.0005).unwrap().contains("about 2 hours"));
        assert_eq!(wait(1, 0.0001), None);
        assert_eq!(wait(4, 0.1), None);
        assert_eq!(wait(4, 0.0), None);
    }
}
