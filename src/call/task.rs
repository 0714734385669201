//! Work on other threads, which can be watched and cancelled.

use crate::command::{Observer, Output};
use crate::error::{Error, Result};
use rayon::{ThreadPool, ThreadPoolBuilder};
use serde_json::Value;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

/// That of a main thread, on which the command line does the same work.
const STACK_BYTES: usize = 8 << 20;

pub(crate) type Outcome = Result<Output, Failure>;

#[derive(Debug)]
pub(crate) enum Failure {
    Refused(Error),
    /// A fault of this program, with the words to show.
    Panic(String),
}

/// Dropping it cancels the work.
pub(crate) struct Task(Arc<Status>);

#[derive(Default)]
struct Status {
    is_cancelled: AtomicBool,
    /// The bits of the share of the current stage that is done.
    share: AtomicU64,
    partial_results: Mutex<Vec<Value>>,
    notes: Mutex<Vec<String>>,
}

impl Observer for Status {
    fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Relaxed)
    }

    fn stage_started(&self) {
        self.progress(0.0);
    }

    fn progress(&self, share: f64) {
        self.share.store(share.to_bits(), Relaxed);
    }

    fn partial_result(&self, result: Value) {
        locked(&self.partial_results).push(result);
    }

    fn note(&self, message: &str) {
        locked(&self.notes).push(message.to_owned());
    }
}

fn locked<T>(list: &Mutex<Vec<T>>) -> MutexGuard<'_, Vec<T>> {
    list.lock().expect("no holder of this lock panics")
}

/// A thread for each core.
pub(crate) fn pool() -> Result<ThreadPool> {
    let pool = ThreadPoolBuilder::new().stack_size(STACK_BYTES).build();
    pool.map_err(|error| Error::input(format!("cannot start the threads: {error}")))
}

impl Task {
    /// `deliver` is called once, however the work ends.
    pub(crate) fn start(
        pool: &ThreadPool,
        work: impl FnOnce(&dyn Observer) -> Result<Output> + Send + 'static,
        deliver: impl FnOnce(Outcome) + Send + 'static,
    ) -> Self {
        let status = Arc::new(Status::default());
        let observer = Arc::clone(&status);
        pool.spawn(move || {
            // The work owns all that it changes, so nothing broken outlives a panic.
            let outcome = match catch_unwind(AssertUnwindSafe(|| work(&*observer))) {
                Ok(result) => result.map_err(Failure::Refused),
                Err(panic) => {
                    let formatted = panic.downcast_ref::<String>().map(String::as_str);
                    let cause = formatted.or(panic.downcast_ref::<&str>().copied());
                    Err(Failure::Panic(format!(
                        "fabricsim has a bug: {}; please report it with the scenario",
                        cause.unwrap_or("a panic")
                    )))
                }
            };
            deliver(outcome);
        });
        Self(status)
    }

    /// The share of the current stage that is done. Long work has several stages.
    pub(crate) fn share(&self) -> f64 {
        f64::from_bits(self.0.share.load(Relaxed))
    }

    /// The partial results that have come since the last call.
    pub(crate) fn take_partial_results(&self) -> Vec<Value> {
        std::mem::take(&mut locked(&self.0.partial_results))
    }

    /// The notes that have come since the last call.
    #[cfg(feature = "python")]
    pub(crate) fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut locked(&self.0.notes))
    }

    pub(crate) fn cancel(&self) {
        self.0.is_cancelled.store(true, Relaxed);
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.cancel();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::mpsc::{Receiver, channel};

    fn start(
        pool: &ThreadPool,
        work: fn(&dyn Observer) -> Result<Output>,
    ) -> (Task, Receiver<Outcome>) {
        let (sender, receiver) = channel();
        let task = Task::start(pool, work, move |outcome| sender.send(outcome).unwrap());
        (task, receiver)
    }

    #[test]
    fn a_panic_on_any_thread_is_an_outcome_and_the_pool_lives_on() {
        let pool = pool().unwrap();
        for _ in 0..2 {
            let (_task, outcome) = start(&pool, |_| rayon::join(|| (), || panic!("row {}", 7)).1);
            let failure = outcome.recv().unwrap().unwrap_err();
            assert!(matches!(failure, Failure::Panic(words) if words.contains("row 7")));
        }
    }

    #[test]
    fn dropping_a_task_cancels_its_work() {
        let (task, outcome) = start(&pool().unwrap(), |observer| {
            while !observer.is_cancelled() {
                std::thread::yield_now();
            }
            Err(Error::cancelled())
        });
        drop(task);
        let failure = outcome.recv().unwrap().unwrap_err();
        assert!(matches!(failure, Failure::Refused(error) if error.is_cancelled()));
    }
}
