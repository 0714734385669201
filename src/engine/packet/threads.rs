//! Shares one window's work among the threads of rayon's pool.
//!
//! A window takes well under a millisecond, and waking a sleeping thread takes a tenth of that. So
//! helpers stay awake from one window to the next, and the run's own thread waits without sleeping.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

/// A helper goes back to sleep after looking for work so many times in a row, which takes about a
/// millisecond.
const MOST_IDLE_POLLS: u32 = 2000;

/// The packet-level runs under way in this process. Once repeats or the points of a sweep fill all
/// threads, each run keeps to its own.
static RUNS_UNDER_WAY: AtomicUsize = AtomicUsize::new(0);

/// One run's claim on the threads.
pub(super) struct Threads {
    awake_helpers: Arc<AtomicUsize>,
}

impl Threads {
    pub(super) fn claim() -> Self {
        RUNS_UNDER_WAY.fetch_add(1, Ordering::Relaxed);
        Self {
            awake_helpers: Arc::default(),
        }
    }

    /// The run's share of the pool, with its own thread.
    pub(super) fn available(&self) -> usize {
        (rayon::current_num_threads() / RUNS_UNDER_WAY.load(Ordering::Relaxed)).max(1)
    }

    /// Does `work` for every item, on up to so many threads.
    pub(super) fn for_each<T: Send>(
        &self,
        threads: usize,
        items: impl DoubleEndedIterator<Item = T> + Send,
        work: impl Fn(T) + Sync,
    ) {
        self.keep_awake(threads - 1);
        let items = Mutex::new(items);
        let working = AtomicUsize::new(0);
        // With two threads, starting from opposite ends keeps most items in one core's cache.
        let work_through = |from_back: bool| {
            let _counted = Counted::new(&working);
            let next = || {
                let mut items = items.lock().unwrap_or_else(PoisonError::into_inner);
                if from_back {
                    items.next_back()
                } else {
                    items.next()
                }
            };
            std::iter::from_fn(next).for_each(&work);
        };
        rayon::in_place_scope(|scope| {
            for helper in 1..threads {
                scope.spawn(move |_| work_through(helper % 2 == 1));
            }
            work_through(false);
            while working.load(Ordering::Acquire) > 0 {
                std::thread::yield_now();
            }
        });
    }

    fn keep_awake(&self, helpers: usize) {
        if self.awake_helpers.load(Ordering::Relaxed) > 0 {
            return;
        }
        let own_thread = rayon::current_thread_index();
        let awake = Arc::clone(&self.awake_helpers);
        rayon::spawn_broadcast(move |thread| {
            let is_helper =
                Some(thread.index()) != own_thread && awake.load(Ordering::Relaxed) < helpers;
            if !is_helper {
                return;
            }
            let _counted = Counted::new(&awake);
            let mut idle_polls = 0;
            while idle_polls < MOST_IDLE_POLLS {
                idle_polls += 1;
                if rayon::yield_now() == Some(rayon::Yield::Executed) {
                    idle_polls = 0;
                } else {
                    std::thread::yield_now();
                }
            }
        });
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        RUNS_UNDER_WAY.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Counts a thread for as long as it lives, also through a panic.
struct Counted<'c>(&'c AtomicUsize);

impl<'c> Counted<'c> {
    fn new(count: &'c AtomicUsize) -> Self {
        count.fetch_add(1, Ordering::AcqRel);
        Self(count)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::AcqRel);
    }
}
