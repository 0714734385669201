//! How far one run of a collective has come: what each stream has sent, and who is done.

use super::prepared::Prepared;
use crate::collective::Actor;
use crate::engine::Token;
use crate::event::Key;
use crate::units::{Duration, Instant};
use std::rc::Rc;

/// Keeps a stream's messages as far apart as the library's software does.
#[derive(Debug, Clone, Copy, Default)]
struct Spacer {
    /// When the next may leave.
    free_at: Instant,
    /// How many of the latest that count as sent have not left yet.
    held: u32,
}

pub(super) struct Operation {
    pub(super) prepared: Rc<Prepared>,
    pub(super) key: Key,
    pub(super) token: Token,
    /// The timers that run for members whose software has yet to start, and for spaced messages.
    pub(super) timers: u32,
    /// For each stream, unless the library spaces no messages.
    spacers: Vec<Spacer>,
    /// The deliveries so far on each counter of the schedule.
    counters: Vec<u32>,
    /// The messages that each stream has sent.
    sent: Vec<u32>,
    /// Whether each actor has started. Switches have from the beginning.
    has_started: Vec<bool>,
    /// For each actor, its tasks that are not done yet.
    tasks_left: Vec<u64>,
    absent_members: u32,
    unfinished_members: u32,
    messages_under_way: u64,
    messages_delivered: u64,
}

impl Operation {
    pub(super) fn new(prepared: Rc<Prepared>, key: Key, token: Token) -> Self {
        let schedule = &prepared.plan.schedule;
        let members = schedule.members;
        let spacing = prepared.plan.choice.software.spacing;
        let spaced_streams = if spacing.inner.max(spacing.outer) > Duration::ZERO {
            schedule.streams.len()
        } else {
            0
        };
        Self {
            key,
            token,
            timers: 0,
            spacers: vec![Spacer::default(); spaced_streams],
            counters: vec![0; schedule.counters()],
            sent: vec![0; schedule.streams.len()],
            has_started: (0..schedule.actors())
                .map(|actor| actor >= members)
                .collect(),
            tasks_left: prepared.tasks.clone(),
            absent_members: members,
            unfinished_members: members,
            messages_under_way: 0,
            messages_delivered: 0,
            prepared,
        }
    }

    pub(super) fn start_member(&mut self, member: u32) {
        debug_assert!(!self.has_started[member as usize], "a member enters once");
        self.has_started[member as usize] = true;
        self.absent_members -= 1;
    }

    /// If the stream's next message has all its inputs, counts it as sent and returns its index.
    #[inline]
    pub(super) fn take_ready_message(&mut self, stream_id: u32) -> Option<u32> {
        let stream = &self.prepared.plan.schedule.streams[stream_id as usize];
        let index = self.sent[stream_id as usize];
        if index == stream.count || !self.has_started[stream.from as usize] {
            return None;
        }
        if !stream
            .needs
            .iter()
            .all(|need| need.is_met(index, &self.counters))
        {
            return None;
        }
        self.sent[stream_id as usize] += 1;
        self.messages_under_way += 1;
        Some(index)
    }

    /// Gives a spaced stream's latest message its time to leave. Returns that, unless it may now.
    #[inline]
    pub(super) fn hold_back(
        &mut self,
        stream_id: u32,
        now: Instant,
        spacing: Duration,
    ) -> Option<Instant> {
        let spacer = &mut self.spacers[stream_id as usize];
        let at = spacer.free_at.max(now);
        spacer.free_at = at + spacing;
        if at == now && spacer.held == 0 {
            return None;
        }
        spacer.held += 1;
        self.timers += 1;
        Some(at)
    }

    /// Returns the index of the first message that a stream has held back, which now leaves.
    pub(super) fn release(&mut self, stream_id: u32) -> u32 {
        let spacer = &mut self.spacers[stream_id as usize];
        let index = self.sent[stream_id as usize] - spacer.held;
        spacer.held -= 1;
        self.timers -= 1;
        index
    }

    /// Counts a delivery on the stream's own counter, and on the receiver's inbox if it has one.
    #[inline]
    pub(super) fn count_delivery(&mut self, stream_id: u32, inbox: Option<u32>) {
        self.messages_under_way -= 1;
        self.messages_delivered += 1;
        self.counters[stream_id as usize] += 1;
        if let Some(inbox) = inbox {
            self.counters[inbox as usize] += 1;
        }
    }

    /// Counts one of an actor's tasks as done. Returns whether that was its last.
    #[inline]
    pub(super) fn complete_task(&mut self, actor: Actor) -> bool {
        self.tasks_left[actor as usize] -= 1;
        let is_finished = self.tasks_left[actor as usize] == 0;
        if is_finished {
            self.unfinished_members -= 1;
        }
        is_finished
    }

    pub(super) fn is_finished(&self) -> bool {
        self.unfinished_members == 0
    }

    /// Whether everyone is there and all is delivered, so that a barrier opens.
    pub(super) fn is_at_barrier(&self) -> bool {
        self.messages_under_way == 0 && self.absent_members == 0
    }

    /// The share that is done, given the payload that the whole network has delivered.
    pub(super) fn progress(&self, delivered_bytes: u64) -> f64 {
        let share = |messages: u64| messages as f64 / self.prepared.messages.max(1) as f64;
        let least = share(self.messages_delivered);
        let most = share(self.messages_delivered + self.messages_under_way);
        // Messages that share a port all end late, so their bytes tell more. Those include the
        // bytes of relays and of other jobs, hence the bounds.
        (delivered_bytes as f64 / self.prepared.bytes.max(1.0)).clamp(least, most)
    }
}
