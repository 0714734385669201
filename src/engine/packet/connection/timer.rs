//! The retransmission timer.
//!
//! It restarts far more often than it expires, so a restart only moves the deadline. The one alarm
//! in the event queue is set again if it rings early.

use crate::fabric::Backoff;
use crate::units::Instant;

pub(crate) struct RetransmitTimer {
    pub(crate) backoff: Backoff,
    /// An automatic timer runs out only if a packet is really lost.
    pub(super) is_automatic: bool,
    pub(super) deadline: Instant,
    alarm: Option<Instant>,
    timeouts_in_a_row: u32,
}

impl RetransmitTimer {
    pub(super) fn new(backoff: Backoff, is_automatic: bool) -> Self {
        Self {
            backoff,
            is_automatic,
            deadline: Instant::START,
            alarm: None,
            timeouts_in_a_row: 0,
        }
    }

    /// The sender has begun to wait or has heard something new, and waits from that time on.
    #[inline]
    pub(super) fn restart(&mut self, from: Instant) {
        self.deadline = from + self.backoff.first;
        self.timeouts_in_a_row = 0;
    }

    /// The time of the alarm to schedule, unless there is one that rings in time.
    #[inline]
    pub(super) fn set_alarm(&mut self, now: Instant) -> Option<Instant> {
        if self.alarm.is_some_and(|alarm| alarm <= self.deadline) {
            return None;
        }
        if self.deadline < now {
            // It passed while nothing was lost.
            self.deadline = now + self.backoff.after(self.timeouts_in_a_row);
        }
        self.alarm = Some(self.deadline);
        self.alarm
    }

    /// An alarm rings, which may be that of an earlier connection with this id. Returns whether the
    /// deadline has come.
    pub(super) fn ring(&mut self, now: Instant) -> bool {
        self.alarm.take_if(|alarm| *alarm == now).is_some() && self.deadline <= now
    }

    pub(super) fn expire(&mut self, now: Instant) {
        self.timeouts_in_a_row += 1;
        self.deadline = now + self.backoff.after(self.timeouts_in_a_row);
    }

    pub(crate) fn has_used_up_retries(&self) -> bool {
        self.timeouts_in_a_row >= self.backoff.most_in_a_row()
    }
}
