//! How a front end follows a command, and stops it.

use super::Report;
use crate::error::{Error, Result};
use crate::study::Progress;

/// Hears, from any thread, how a command is getting on.
///
/// Long work comes in stages, one after the other, and each goes from a share of 0 to 1.
pub(crate) trait Observer: Sync {
    /// Asked all through the work. Once this is true it must stay so, and the command then ends
    /// with a cancellation error. Files that were complete by then stay, and no others.
    fn is_cancelled(&self) -> bool {
        false
    }

    fn stage_started(&self) {}

    /// `share` of the current stage is done.
    fn progress(&self, _share: f64) {}

    /// Follows every `stage_started`, also if the stage failed.
    fn stage_ended(&self) {}

    /// Something to tell the user at once, which is no reason to doubt the result.
    fn note(&self, _message: &str) {}

    /// A part of the result that can be shown before the rest, such as one fabric of a design.
    fn partial_result(&self, _result: serde_json::Value) {}

    /// The report is final. Pages and tables may take much longer, and may still fail.
    /// An error ends the command.
    fn report_ready(&self, _report: &Report) -> Result<()> {
        Ok(())
    }
}

/// For a caller that only wants the result.
pub(crate) struct Unobserved;

impl Observer for Unobserved {}

pub(super) fn stop_if_cancelled(observer: &dyn Observer) -> Result<()> {
    if observer.is_cancelled() {
        return Err(Error::cancelled());
    }
    Ok(())
}

/// Runs one stage of long work. What cancelled work returns may be partial, and is dropped.
pub(super) fn stage<T>(
    observer: &dyn Observer,
    work: impl FnOnce(Progress<'_>) -> Result<T>,
) -> Result<T> {
    stop_if_cancelled(observer)?;
    observer.stage_started();
    let result = work(&|share| {
        observer.progress(share);
        stop_if_cancelled(observer)
    });
    observer.stage_ended();
    stop_if_cancelled(observer)?;
    result
}

/// Hands the report to the observer, unless the command has been cancelled.
pub(super) fn announce(observer: &dyn Observer, report: &Report) -> Result<()> {
    stop_if_cancelled(observer)?;
    observer.report_ready(report)
}
