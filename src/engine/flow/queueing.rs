//! The time that an activity's messages wait in switch queues which other work has filled.
//!
//! A share of a port says nothing of its queue. Yet a small ring beside a large transfer waits
//! behind that transfer's window at every step, however little bandwidth it needs.

use super::activity::Activity;
use super::ports::PortId;
use super::support::Doubt;
use super::{ActivityId, FlowEngine};
use crate::units::{Duration, Instant};

/// Work that queues can slow looks at them this many times. The copies of a channel share these
/// reviews, down to the least number.
const REVIEWS: u32 = 12;
const LEAST_REVIEWS: u32 = 4;
/// A review that changes its time by less than this share leaves the solver alone.
const LEAST_CHANGE: f64 = 0.01;
/// Resends into shared queues earn a caveat once they slow some work by this factor.
const DOUBTFUL_SLOWDOWN: f64 = 1.25;
/// Work must be this much slower than its senders before its data piles up at a switch.
pub(super) const HELD_BACK: f64 = 1.02;

/// A ring's steps wait this much longer than the mean queue, since the slowest holds up the rest.
/// This and the next were fitted to the chunk level, on three jobs that share their uplinks.
const RING_WAITS: f64 = 1.25;
/// Of what a waiter has sent through a full port, this share is in the queue as others' bytes.
const DISPLACED_SHARE: f64 = 0.5;

/// Its multiples spread evenly between whole numbers.
const GOLDEN_SECTION: f64 = 0.618_033_988_749_895;

/// Where an activity's longest chain of messages passes the ports.
#[derive(Debug, Clone, Copy)]
pub(super) enum Crossings {
    /// Each step waits anew, so queues slow its pace. It passes a port this many times for each
    /// byte that it puts there.
    Ring(f64),
    /// It passes a port this many times for each byte, and queues only add to its latency.
    Pipeline(f64),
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
    /// The copies of its channel, each of which is an activity of its own.
    pub(super) copies: u32,
}

impl Queueing {
    /// Whether work that takes this long to send piles up at a switch.
    pub(super) fn is_held_back(&self, sending_s: f64) -> bool {
        sending_s > HELD_BACK * self.source_s
    }
}

/// A wait in the queues of other work.
#[derive(Clone, Copy)]
struct Wait {
    seconds: f64,
    /// When the last of that work will have sent everything.
    until: Instant,
}

impl FlowEngine<'_> {
    /// When an activity that has just been given a rate next looks at the queues.
    pub(super) fn next_review(&self, id: ActivityId) -> Instant {
        let activity = &self.activities[id];
        let totals = &activity.cost.totals;
        let is_ring = matches!(activity.cost.queueing.crossings, Crossings::Ring(_));
        if totals.outer_bytes == 0.0 || !(is_ring || totals.suffers_in_queues()) {
            return Instant::NEVER;
        }
        let reviews = (REVIEWS / activity.cost.queueing.copies).max(LEAST_REVIEWS);
        let interval = Duration::from_seconds(1.0 / (activity.rate() * f64::from(reviews)));
        activity.reviewed + interval.max(Duration(1))
    }

    /// Slows an activity by the queues that it meets at present.
    pub(super) fn review(&mut self, id: ActivityId) {
        let now = self.queue.now();
        let activity = &self.activities[id];
        let mut wait_s = 0.0;
        if let crossings @ Crossings::Ring(_) = activity.cost.queueing.crossings {
            wait_s = RING_WAITS * self.wait_of(activity, crossings, now).seconds;
        }
        let slowdown = self.collision_slowdown(activity);
        if slowdown > DOUBTFUL_SLOWDOWN {
            self.books.doubts.raise(Doubt::ResendsInSharedQueues);
        }
        let activity = &mut self.activities[id];
        activity.reviewed = now;
        activity.queue_wait_s = wait_s;
        activity.collision_slowdown = slowdown;
        let demand = activity.demand();
        if (demand.cap / self.solver.cap_of(id) - 1.0).abs() >= LEAST_CHANGE {
            self.solver.remove(id);
            self.solver.add(id, demand);
        }
    }

    /// How long a new activity waits before it gets its share.
    ///
    /// A switch serves in order of arrival, so whoever started earlier keeps the port until its
    /// backlog has left. That lead grows with each collision, and moves like groups out of step.
    pub(super) fn first_wait(&self, id: ActivityId) -> Duration {
        let activity = &self.activities[id];
        // The others take their waits step by step, or have ports that they can use meanwhile.
        if !matches!(activity.cost.queueing.crossings, Crossings::Pipeline(_)) {
            return Duration::ZERO;
        }
        let wait = self.wait_of(activity, Crossings::Worst(1.0), self.queue.now());
        Duration::from_seconds(wait.seconds)
    }

    /// What queues add to the latency of an activity that is about to send its last byte.
    pub(super) fn queueing_latency(&self, id: ActivityId) -> Duration {
        let activity = &self.activities[id];
        let queueing = activity.cost.queueing;
        if matches!(queueing.crossings, Crossings::Ring(_)) {
            // The ring's first messages wait in the longest queue before any pile up behind them.
            let wait = self.wait_of(activity, Crossings::Worst(1.0), self.queue.now());
            return Duration::from_seconds(wait.seconds);
        }
        // Its last message joined the queues as soon as its sender could send it.
        let joined = activity.started + Duration::from_seconds(queueing.unqueued_s);
        let wait = self.wait_of(activity, queueing.crossings, joined);
        let sent_s = (self.queue.now() - activity.started).seconds();
        let added_s = wait.seconds + queueing.unqueued_s - sent_s;
        if wait.seconds == 0.0 || added_s <= 0.0 {
            return Duration::ZERO;
        }
        // Queues that end early delay only what was sent until then.
        let lasting_s = (wait.until - activity.started).seconds();
        Duration::from_seconds(added_s * (lasting_s / (sent_s + added_s)).min(1.0))
    }

    /// How long before the others an activity that shares a port sends its last packet.
    ///
    /// They take turns, so no two end at once. That is only a packet's time, but groups that
    /// collide at every step drift apart from it, where exact ties would keep them colliding.
    pub(super) fn lead_in_last_round(&self, id: ActivityId) -> Duration {
        let activity = &self.activities[id];
        let cost = &activity.cost;
        let shared_s = 1.0 / activity.rate() - cost.sending_s;
        let Some(first) = cost.loads.first().filter(|_| shared_s > 0.0) else {
            return Duration::ZERO;
        };
        let packets = cost.connection_bytes / self.fabric.scenario.transport.mtu.0 as f64;
        let place_in_round = (usize::from(first.port) as f64 * GOLDEN_SECTION).fract();
        Duration::from_seconds(place_in_round * shared_s / packets.max(1.0))
    }

    /// All that an activity would wait if the queues stayed as they were at some time.
    fn wait_of(&self, activity: &Activity, crossings: Crossings, at: Instant) -> Wait {
        let mut total = Wait {
            seconds: 0.0,
            until: self.queue.now(),
        };
        if activity.cost.totals.outer_bytes == 0.0 {
            return total;
        }
        let loads = activity.cost.loads.iter();
        for load in loads.filter(|load| self.has_queue(load.port)) {
            let wait = self.wait_at(load.port, activity, load.bytes, at);
            total.until = total.until.max(wait.until);
            total.seconds = match crossings {
                Crossings::Ring(per_byte) | Crossings::Pipeline(per_byte) => {
                    total.seconds + per_byte * load.bytes * wait.seconds
                }
                Crossings::Worst(times) => total.seconds.max(times * wait.seconds),
            };
        }
        total
    }

    #[inline]
    pub(super) fn has_queue(&self, port: PortId) -> bool {
        self.solver.is_full(port) && self.pricer.routes.ports[port].is_switch
    }

    /// One wait at a port, for an activity that puts `own_bytes` there.
    fn wait_at(&self, id: PortId, waiter: &Activity, own_bytes: f64, at: Instant) -> Wait {
        let port = &self.pricer.routes.ports[id];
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
            let bytes = connections * other.cost.connection_bytes;
            offered_rate += bytes / other.cost.queueing.source_s;
            queued_bytes += connections * self.queued_by_connection(other, bytes);
            since = since.min(other.started);
            until = until.max(other.sent_at());
        }
        // A queue grows by what the port cannot carry, and by what the waiter has displaced.
        let excess_rate = (offered_rate - port.capacity()).max(0.0);
        let displaced_bytes = DISPLACED_SHARE * own_bytes * (1.0 - waiter.left_at(now));
        let grown_bytes = excess_rate * at.saturating_since(since).seconds() + displaced_bytes;
        Wait {
            seconds: f64::min(queued_bytes, grown_bytes) * port.byte_s,
            until,
        }
    }

    /// What each connection of an activity keeps queued at a full port, on which it has `bytes`.
    fn queued_by_connection(&self, activity: &Activity, bytes: f64) -> f64 {
        let cost = &activity.cost;
        let queueing = cost.queueing;
        let rate = activity.rate();
        if rate == 0.0 || !queueing.is_held_back(1.0 / rate) {
            return 0.0;
        }
        let queued_loads = || cost.loads.iter().filter(|load| self.has_queue(load.port));
        let through_queues = activity
            .bytes_through_queues
            .get_or_init(|| queued_loads().map(|load| load.bytes).sum())
            .max(bytes);
        // A window is spread over all the queues on its route.
        let queues = (through_queues / cost.totals.outer_bytes).max(1.0);
        let left_bytes = cost.connection_bytes * activity.left_at(self.queue.now());
        let in_window = left_bytes.min(queueing.window_bytes) / queues;
        let Crossings::Ring(per_byte) = queueing.crossings else {
            return in_window;
        };
        // By Little's law, a ring keeps queued what it sends during the wait that slows it.
        let wait_s = (1.0 / rate - queueing.unqueued_s).max(0.0) / (per_byte * through_queues);
        in_window.min(wait_s * rate * cost.connection_bytes)
    }
}
