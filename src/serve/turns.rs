//! Which requests may run. A view of the page has one turn at most, whatever it has abandoned.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(super) struct Turns {
    free: Arc<Semaphore>,
    /// By the name that each view gives itself. A view is forgotten when its last request ends.
    views: Mutex<HashMap<Vec<u8>, Weak<View>>>,
}

struct View {
    turn: Arc<Semaphore>,
    /// The number of the view's newest request.
    newest: AtomicU64,
}

/// A request's place in the queue.
#[derive(Clone)]
pub(super) struct Ticket {
    free: Arc<Semaphore>,
    view: Arc<View>,
    number: u64,
}

/// The right to run. The work holds it until the work has really stopped.
pub(super) struct Turn {
    _permits: [OwnedSemaphorePermit; 2],
    _view: Arc<View>,
}

impl Turns {
    pub(super) fn new(count: usize) -> Self {
        Self {
            free: Arc::new(Semaphore::new(count)),
            views: Mutex::default(),
        }
    }

    /// The ticket replaces every earlier one of the same view. A script names no view.
    pub(super) fn ticket(&self, view_name: Option<&[u8]>) -> Ticket {
        let mut views = self.views.lock().expect("no holder of this lock panics");
        views.retain(|_, view| view.strong_count() > 0);
        let known = view_name.and_then(|name| views.get(name)?.upgrade());
        let view = known.unwrap_or_else(|| {
            Arc::new(View {
                turn: Arc::new(Semaphore::new(1)),
                newest: AtomicU64::new(0),
            })
        });
        views.extend(view_name.map(|name| (name.to_vec(), Arc::downgrade(&view))));
        Ticket {
            free: Arc::clone(&self.free),
            number: view.newest.fetch_add(1, Relaxed) + 1,
            view,
        }
    }
}

impl Ticket {
    pub(super) fn is_replaced(&self) -> bool {
        self.view.newest.load(Relaxed) != self.number
    }

    /// Waits until the view's earlier work has stopped, and then for a free turn.
    pub(super) async fn turn(self) -> Turn {
        let acquire = async |semaphore: Arc<Semaphore>| {
            let permit = semaphore.acquire_owned().await;
            permit.expect("the semaphores are never closed")
        };
        let of_view = acquire(Arc::clone(&self.view.turn)).await;
        Turn {
            _permits: [of_view, acquire(self.free).await],
            _view: self.view,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::FutureExt;

    #[test]
    fn work_that_is_slow_to_stop_holds_up_only_its_own_view() {
        let turns = Turns::new(2);
        let first = turns.ticket(Some(b"cluster"));
        let abandoned = first.clone().turn().now_or_never().unwrap();
        let second = turns.ticket(Some(b"cluster"));
        assert!(first.is_replaced() && !second.is_replaced());
        assert!(second.clone().turn().now_or_never().is_none());

        let of_ring = turns.ticket(Some(b"ring")).turn().now_or_never();
        assert!(of_ring.is_some());
        assert!(turns.ticket(None).turn().now_or_never().is_none());
        drop(abandoned);
        assert!(second.turn().now_or_never().is_some());
    }
}
