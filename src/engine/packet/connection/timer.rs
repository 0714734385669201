//! The retransmission timer.
//!
//! It restarts far more often than it expires, so a restart only moves the deadline. The one check
//! in the event queue is set again if it comes early.

use crate::fabric::Backoff;
use crate::units::{Duration, Instant};

pub(crate) struct RetransmissionTimer {
    pub(crate) backoff: Backoff,
    /// An automatic timer runs out only if a packet is really lost.
    pub(super) is_automatic: bool,
    pub(super) deadline: Instant,
    check_at: Option<Instant>,
    timeouts_in_a_row: u32,
    /// When the sender last heard anything new, or began to wait.
    feedback_at: Instant,
}

impl RetransmissionTimer {
    pub(super) fn new(backoff: Backoff, is_automatic: bool) -> Self {
        Self {
            backoff,
            is_automatic,
            deadline: Instant::START,
            check_at: None,
            timeouts_in_a_row: 0,
            feedback_at: Instant::START,
        }
    }

    /// The sender has begun to wait or has heard something new, and waits from that time on.
    #[inline]
    pub(super) fn restart(&mut self, from: Instant) {
        self.deadline = from + self.backoff.first;
        self.note_feedback(from);
    }

    /// Where each packet has its own timer, feedback about one packet leaves the deadline of the
    /// others unchanged.
    #[inline]
    pub(super) fn note_feedback(&mut self, now: Instant) {
        self.feedback_at = now;
        self.timeouts_in_a_row = 0;
    }

    /// A per-packet timer runs from the oldest packet that is still in flight, and never backs off.
    /// Each whole timeout without feedback uses up one retry.
    pub(super) fn follow(&mut self, now: Instant, oldest_departure: Instant) {
        self.deadline = oldest_departure + self.backoff.first;
        self.timeouts_in_a_row =
            (now.saturating_since(self.feedback_at).0 / self.backoff.first.0) as u32;
    }

    /// The length of the present timeout.
    pub(crate) fn length(&self) -> Duration {
        self.backoff.after(self.timeouts_in_a_row)
    }

    pub(super) fn has_heard_nothing(&self) -> bool {
        self.timeouts_in_a_row > 0
    }

    /// When to check it, unless a check is already due in time.
    #[inline]
    pub(super) fn arm_timer(&mut self, now: Instant) -> Option<Instant> {
        if self.check_at.is_some_and(|at| at <= self.deadline) {
            return None;
        }
        if self.deadline < now {
            // The deadline passed while nothing was lost.
            self.deadline = now + self.backoff.after(self.timeouts_in_a_row);
        }
        self.check_at = Some(self.deadline);
        self.check_at
    }

    /// A check is due, which may be that of an earlier connection with this id. Returns whether the
    /// deadline has come.
    pub(super) fn check(&mut self, now: Instant) -> bool {
        self.check_at.take_if(|at| *at == now).is_some() && self.deadline <= now
    }

    pub(super) fn expire(&mut self, now: Instant) {
        self.timeouts_in_a_row += 1;
        self.deadline = now + self.backoff.after(self.timeouts_in_a_row);
    }

    pub(crate) fn has_used_up_retries(&self) -> bool {
        self.timeouts_in_a_row >= self.backoff.most_in_a_row()
    }
}
