//! One part of a running collective, or one flow, on its way from start to delivery.

use super::chance::{Draw, Naming};
use super::cost::{Blockage, Cost};
use super::parts::PartId;
use super::solver::Demand;
use crate::engine::{Flow, OperationId, Token};
use crate::units::{Duration, Instant};
use std::cell::OnceCell;
use std::rc::Rc;

/// No activity sends for less than one tick of the clock, so that its rate is finite.
const LEAST_SENDING_S: f64 = 1e-12;

/// What an activity carries.
#[derive(Debug, Clone, Copy)]
pub(super) enum Work {
    Part {
        operation: OperationId,
        part: PartId,
    },
    Flow {
        flow: Flow,
        token: Token,
    },
}

impl Work {
    /// Whether both are the same flow, or parts of the same operation.
    pub(super) fn is_beside(self, other: Self) -> bool {
        match (self, other) {
            (
                Self::Part { operation, .. },
                Self::Part {
                    operation: other, ..
                },
            ) => operation == other,
            (Self::Flow { flow, .. }, Self::Flow { flow: other, .. }) => {
                (flow.job, flow.number) == (other.job, other.number)
            }
            _ => false,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) enum State {
    /// Its first bytes wait behind what earlier work has queued at a switch.
    Queued,
    /// It has a share of its ports, at this many whole activities per second.
    Sending { rate: f64 },
    /// One of its connections cannot send, and so none goes on.
    Blocked {
        blockage: Blockage,
        since: Instant,
        timeouts: u32,
    },
    /// All is sent, and the last of it is on its way.
    Arriving,
}

pub(super) struct Activity {
    pub(super) work: Work,
    pub(super) naming: Naming,
    pub(super) started: Instant,
    pub(super) state: State,
    /// Its cost and its luck under the present conditions.
    pub(super) cost: Rc<Cost>,
    pub(super) draw: Draw,
    /// The time of the one event for it that still counts.
    pub(super) wake_at: Option<Instant>,
    /// When it last looked at the queues on its way, and how long it would wait in them in all.
    pub(super) reviewed: Instant,
    pub(super) queue_wait_s: f64,
    /// By what factor resends into those queues lengthen its sending.
    pub(super) collision_slowdown: f64,
    /// Its bytes on ports that have a queue. It is worked out once for each of its rates.
    pub(super) bytes_through_queues: OnceCell<f64>,
    /// The share that was yet to be sent at `as_of`.
    left: f64,
    as_of: Instant,
    /// The share that is not in the books yet.
    unbooked: f64,
    /// What chance has added to its latency so far.
    delay_s: f64,
}

impl Activity {
    /// `left` is the share that is yet to be sent.
    pub(super) fn new(work: Work, naming: Naming, cost: Rc<Cost>, left: f64, now: Instant) -> Self {
        Self {
            work,
            naming,
            started: now,
            state: State::Sending { rate: 0.0 },
            cost,
            draw: Draw::default(),
            wake_at: None,
            reviewed: now,
            queue_wait_s: 0.0,
            collision_slowdown: 1.0,
            bytes_through_queues: OnceCell::new(),
            left,
            as_of: now,
            unbooked: 1.0,
            delay_s: 0.0,
        }
    }

    /// The part of the draw that slows the sending. The rest is latency.
    fn added_sending_s(&self) -> f64 {
        if self.cost.is_streaming {
            self.draw.added_s
        } else {
            self.draw.added_s.min(0.0)
        }
    }

    pub(super) fn demand(&self) -> Demand {
        let queued_s = self.cost.queueing.unqueued_s + self.queue_wait_s;
        let mut sending_s = self.cost.sending_s * self.collision_slowdown;
        if self.queue_wait_s > 0.0 {
            sending_s = sending_s.max(queued_s);
        }
        Demand {
            loads: Rc::clone(&self.cost.loads),
            weight: 1.0 / self.cost.connection_bytes.max(1.0),
            cap: 1.0 / (sending_s + self.added_sending_s()).max(LEAST_SENDING_S),
        }
    }

    /// In whole activities per second.
    pub(super) fn rate(&self) -> f64 {
        match self.state {
            State::Sending { rate } => rate,
            State::Queued | State::Blocked { .. } | State::Arriving => 0.0,
        }
    }

    pub(super) fn left_at(&self, now: Instant) -> f64 {
        match self.state {
            State::Sending { rate } => (self.left - rate * (now - self.as_of).seconds()).max(0.0),
            State::Queued | State::Blocked { .. } => self.left,
            State::Arriving => 0.0,
        }
    }

    pub(super) fn set_state(&mut self, state: State, now: Instant) {
        self.left = self.left_at(now);
        self.as_of = now;
        self.state = state;
        self.bytes_through_queues.take();
    }

    /// When its timer runs out, if it is blocked and nothing else can move it.
    pub(super) fn awaited_timeout(&self, now: Instant) -> Option<Instant> {
        match self.state {
            State::Blocked {
                blockage, since, ..
            } if (now - since).seconds() >= blockage.grace_s => self.wake_at,
            _ => None,
        }
    }

    /// When it has sent everything, if it keeps its present rate.
    pub(super) fn sent_at(&self) -> Instant {
        match self.state {
            State::Sending { rate } if rate > 0.0 => {
                self.as_of + Duration::from_seconds(self.left / rate)
            }
            _ => Instant::NEVER,
        }
    }

    /// Returns the share that it has sent since this was last asked.
    pub(super) fn take_unbooked(&mut self, now: Instant) -> f64 {
        let left = self.left_at(now);
        let share = std::mem::replace(&mut self.unbooked, left) - left;
        self.delay_s += share * (self.draw.added_s - self.added_sending_s());
        share
    }

    /// From its last byte leaving until all is delivered.
    pub(super) fn latency(&self) -> Duration {
        Duration::from_seconds(self.cost.latency_s + self.delay_s)
    }
}
