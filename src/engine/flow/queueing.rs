//! The time that an activity's messages wait in switch queues which other work has filled.
//!
//! A share of a port says nothing of its queue. Yet a small ring beside a large transfer waits
//! behind that transfer's window at every step, however little bandwidth it needs.

use super::activity::Activity;
use super::ports::PortId;
use super::{ActivityId, FlowEngine};
use crate::units::Instant;

/// How often the longest chain of an activity's messages passes a port.
#[derive(Debug, Clone, Copy)]
pub(super) enum Crossings {
    /// This many times for each byte that the activity puts on the port.
    PerByte(f64),
    /// It passes the port with the longest queue this many times, and no other counts.
    Worst(f64),
}

/// How an activity suffers from queues, and how it fills them.
#[derive(Debug, Clone, Copy)]
pub(super) struct Queueing {
    pub(super) crossings: Crossings,
    /// The part of its sending time to which waits are added. They hide in the rest.
    pub(super) unqueued_s: f64,
    /// How long its senders would need if no switch held them back.
    pub(super) source_s: f64,
    pub(super) window_bytes: f64,
}

/// The queue that other work keeps at a port.
struct Queue {
    wait_s: f64,
    /// When the last of that work will have sent everything.
    until: Instant,
}

impl FlowEngine<'_> {
    /// What queues add to an activity that has just sent its last byte at its share of the ports.
    ///
    /// They are judged as they stand now, which is midway if they double its time.
    pub(super) fn queueing_s(&self, id: ActivityId) -> f64 {
        let now = self.queue.now();
        let activity = &self.activities[id];
        let queueing = activity.cost.queueing;
        if activity.cost.shares.is_some() && super::pricing::knob("QA", 1.0) == 0.0 {
            return 0.0;
        }
        let mut waits_s = 0.0f64;
        let mut until = now;
        for load in activity.cost.loads.iter() {
            let Some(queue) = self.queue_at(load.port, activity, load.bytes) else {
                continue;
            };
            until = until.max(queue.until);
            waits_s = match queueing.crossings {
                Crossings::PerByte(crossings) => waits_s + crossings * load.bytes * queue.wait_s,
                Crossings::Worst(crossings) => waits_s.max(crossings * queue.wait_s),
            };
        }
        let sent_s = (now - activity.started).seconds();
        let added_s = super::pricing::knob("QF", 1.0) * waits_s + queueing.unqueued_s - sent_s;
        if waits_s == 0.0 || added_s <= 0.0 {
            return 0.0;
        }
        // Queues that end early delay only what was sent until then.
        let lasting_s = (until - activity.started).seconds();
        added_s * (lasting_s / (sent_s + added_s)).min(1.0)
    }

    /// The queue that a waiter, which sends `own_bytes` through the port, meets there.
    fn queue_at(&self, id: PortId, waiter: &Activity, own_bytes: f64) -> Option<Queue> {
        let port = &self.pricer.routes.ports[id];
        if !port.is_switch || !self.solver.is_full(id) {
            return None;
        }
        let now = self.queue.now();
        let mut offered_rate = 0.0;
        let mut queued_bytes = 0.0;
        let mut since = now;
        let mut until = now;
        for (user, connections) in self.solver.users_of(id) {
            let other = &self.activities[user];
            if other.work.is_beside(waiter.work) {
                continue;
            }
            let cost = &other.cost;
            offered_rate += connections * cost.connection_bytes / cost.queueing.source_s;
            let left_bytes = cost.connection_bytes * other.left_at(now);
            queued_bytes += connections * left_bytes.min(cost.queueing.window_bytes);
            since = since.min(other.started);
            until = until.max(other.sent_at());
        }
        // A queue grows by what the port cannot carry, and by what the waiter displaces.
        let excess_rate = (offered_rate - port.capacity()).max(0.0);
        let grown_bytes = super::pricing::knob("QG", 1.0) * excess_rate * (now - since).seconds()
            + super::pricing::knob("QO", 0.5) * own_bytes;
        let queued_bytes = f64::min(queued_bytes, grown_bytes);
        let wait_s = queued_bytes * port.byte_s;
        (wait_s > 0.0).then_some(Queue { wait_s, until })
    }
}
