//! Reporting the progress of long work, and cancelling it.

use crate::error::Result;
use std::sync::{Mutex, PoisonError};

/// A callback that is told, from any thread, the share of the work that is done. It may be told the
/// same share many times.
///
/// To stop the work it returns `Error::cancelled()`, which the work then returns too. It should do
/// so on every later call as well, since each thread learns of it from a call of its own.
pub(crate) type Progress<'a> = &'a (dyn Fn(f64) -> Result<()> + Sync);

/// Separates a cancellation, the outer error, from the errors that a study may tolerate.
pub(crate) fn unless_cancelled<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(error) if error.is_cancelled() => Err(error),
        other => Ok(other),
    }
}

/// Turns the progress of equal parts, which may run at once, into that of the whole.
pub(crate) struct Parts<'a> {
    whole: Progress<'a>,
    shares: Mutex<Shares>,
}

struct Shares {
    by_part: Vec<f64>,
    sum: f64,
}

impl Shares {
    fn mean(&self) -> f64 {
        self.sum / self.by_part.len() as f64
    }
}

impl<'a> Parts<'a> {
    pub(crate) fn new(whole: Progress<'a>, count: usize) -> Self {
        let shares = Shares {
            by_part: vec![0.0; count],
            sum: 0.0,
        };
        Self {
            whole,
            shares: Mutex::new(shares),
        }
    }

    /// Reports the share of one part that is done. An error is a cancellation.
    pub(crate) fn report(&self, part: usize, share: f64) -> Result<()> {
        let mut shares = self.shares.lock().unwrap_or_else(PoisonError::into_inner);
        shares.sum += share - shares.by_part[part];
        shares.by_part[part] = share;
        (self.whole)(shares.mean())
    }

    /// Reports the same share again, so that work of unknown length can be cancelled too.
    pub(crate) fn poll(&self) -> Result<()> {
        let shares = self.shares.lock().unwrap_or_else(PoisonError::into_inner);
        (self.whole)(shares.mean())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;
    use crate::load::Draft;
    use crate::simulation::Recording;
    use crate::study::explain::explain;
    use crate::study::plan::{Evaluator, Target, least_network};
    use crate::study::repeats::simulate;
    use std::sync::atomic::{AtomicUsize, Ordering};

    /// Cancels `work` at each of its reports in turn, until it ends before it is cancelled.
    fn assert_always_cancels(work: impl Fn(Progress<'_>) -> Result<()>) {
        for allowed in 0.. {
            let reports = AtomicUsize::new(0);
            let outcome = work(&|_| {
                if reports.fetch_add(1, Ordering::Relaxed) < allowed {
                    Ok(())
                } else {
                    Err(Error::cancelled())
                }
            });
            if reports.into_inner() <= allowed {
                assert!(allowed > 0);
                assert_eq!(outcome, Ok(()));
                return;
            }
            assert_eq!(outcome, Err(Error::cancelled()), "after {allowed} reports");
        }
    }

    #[test]
    fn a_cancellation_is_never_taken_for_a_failed_job() {
        let text = "repeats = 2\n\
                    node.nic_bandwidth = '1GB/s'\n\
                    fabric.nodes = 4\n\
                    transport.header = 82\n\
                    workload = [{ size = '1MB' }, { size = '2MB' }]";
        let draft = Draft::from_text("two jobs", text).unwrap();
        let scenario = draft.resolve().unwrap().scenario;
        assert_always_cancels(|progress| {
            let whole = simulate(&scenario, Recording::default(), progress)?;
            explain(&whole, progress).map(drop)
        });
        assert_always_cancels(|progress| {
            let evaluator = Evaluator::new(&scenario, None, Target::Slowdown(0.1), progress)?;
            least_network(&scenario, &evaluator).map(drop)
        });
    }
}
