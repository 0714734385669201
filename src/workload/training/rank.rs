//! Where one rank stands in its program.

use super::strand::Strand;
use crate::transformer::Message;
use crate::units::{Duration, Instant};
use std::collections::VecDeque;

/// What keeps a rank from going on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Awaited {
    /// A collective inside a layer.
    Call,
    /// A collective in its data-parallel queue.
    Queue,
    /// The arrival of the messages that it has sent.
    Delivery,
    /// A message from a neighbouring stage.
    Message(Message),
}

impl Awaited {
    pub(super) fn description(self) -> &'static str {
        match self {
            Self::Call => "a collective inside a layer",
            Self::Queue => "a data-parallel collective",
            Self::Delivery => "its message to the next stage to arrive",
            Self::Message(message) if message.is_gradient => "the gradients of its activations",
            Self::Message(_) => "activations",
        }
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Rank {
    pub(super) stage: u32,
    pub(super) step: u32,
    /// The index of the rank's next action in the step.
    pub(super) next_action: u32,
    pub(super) clock: Instant,
    pub(super) awaited: Option<Awaited>,
    /// What compute times are multiplied by at present.
    pub(super) slowdown: f64,
    /// What the compute times of experts are multiplied by as well.
    pub(super) expert_load: f64,
    /// How many collectives of its present call have yet to end, and when that call began and ends.
    pub(super) open_calls: u32,
    pub(super) call: Interval,
    /// For each kind, how many messages have arrived and wait to be used.
    pub(super) inbox: [u32; Message::KINDS],
    /// How many of its own messages have not arrived yet.
    pub(super) undelivered: u32,
    pub(super) queue: Queue,
    /// What has led to its clock's time.
    pub(super) strand: Strand,
}

impl Rank {
    /// When the rank can go on after a collective, which has slowed the compute beside it by `cost`.
    pub(super) fn free_after(&self, call: Interval, cost: f64) -> Instant {
        let side_by_side = call.end.min(self.clock).saturating_since(call.start);
        let lost = Duration::from_picos(side_by_side.picos() * cost);
        call.end.max(self.clock + lost)
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Interval {
    pub(super) start: Instant,
    pub(super) end: Instant,
}

/// A rank's data-parallel collectives, which run one at a time beside its compute.
#[derive(Debug, Clone, Default)]
pub(super) struct Queue {
    /// The first of these is under way.
    pub(super) unfinished: VecDeque<QueuedCall>,
    /// The finished calls that the rank has not awaited yet.
    pub(super) finished: VecDeque<(Interval, Strand)>,
    /// When the latest call ended, and what led to that.
    pub(super) free_at: Instant,
    pub(super) strand: Strand,
}

impl Queue {
    /// When the first unfinished call can begin, with what leads to that.
    pub(super) fn next_call(&self) -> Option<(u32, Instant, &Strand)> {
        let call = self.unfinished.front()?;
        Some(if call.queued_at >= self.free_at {
            (call.exchange, call.queued_at, &call.strand)
        } else {
            (call.exchange, self.free_at, &self.strand)
        })
    }

    /// How many calls the rank has started and not awaited.
    pub(super) fn outstanding(&self) -> usize {
        self.unfinished.len() + self.finished.len()
    }
}

#[derive(Debug, Clone)]
pub(super) struct QueuedCall {
    pub(super) exchange: u32,
    pub(super) queued_at: Instant,
    pub(super) step: u32,
    /// The rank's, when it queued the call.
    pub(super) strand: Strand,
}
