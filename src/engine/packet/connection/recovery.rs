//! What a sender makes of feedback, and of silence.

use super::{Loss, Sender};
use crate::engine::packet::congestion::Acknowledgement;
use crate::engine::packet::header::{Feedback, FeedbackKind, Selection, Transmission};
use crate::engine::packet::routing::Fate;
use crate::units::Instant;

impl Sender {
    /// Feedback has come back along `path`.
    #[inline(always)]
    pub(crate) fn take_feedback(&mut self, now: Instant, feedback: &Feedback, path: u16) {
        let sending = self.sent.awaited(feedback.about);
        let acknowledged_before = self.sent.acknowledged_bytes();
        self.controller.run_timers(now);
        let mut is_progress = self.acknowledge(feedback);
        let mut bytes = self.sent.acknowledged_bytes() - acknowledged_before;
        let reports_loss = feedback.kind == FeedbackKind::Nak || feedback.kind.is_trim();
        if reports_loss && self.sent.take_nak(feedback.about) {
            bytes = sending.map_or(0, |sending| sending.payload.into());
            is_progress = true;
            self.controller.tell(|controller| controller.on_loss(now));
            self.recoveries += u64::from(feedback.kind == FeedbackKind::Nak);
            if let Some(restart) = &mut self.restart {
                self.pacer.hold_until(restart.take_nak(now));
            }
        }
        let acknowledgement = Acknowledgement {
            is_trim: feedback.kind.is_trim(),
            granted: (feedback.kind == FeedbackKind::Credit).then_some(feedback.count),
            is_marked: feedback.is_marked,
            bytes,
            round_trip: sending.map(|sending| now - sending.at),
            in_flight: self.sent.bytes_in_flight(),
        };
        self.controller
            .tell(|controller| controller.on_feedback(now, &acknowledgement));
        if let Some(fate) = fate_of(feedback) {
            self.paths.hear(now, path, fate);
        }
        if self.is_ultra_ethernet {
            self.timer.note_feedback(now);
        } else if is_progress {
            // A sender that stands still is not waiting for an answer.
            let resumes_at = self.restart.as_ref().map(|restart| restart.resumes_at());
            self.timer.restart(now.max(resumes_at.unwrap_or(now)));
        }
    }

    /// Returns whether any packet was acknowledged for the first time.
    #[inline(always)]
    fn acknowledge(&mut self, feedback: &Feedback) -> bool {
        let cumulative = feedback.cumulative;
        match feedback.kind {
            FeedbackKind::SelectiveAck => {
                let count = feedback.count;
                let covering = self
                    .selected
                    .iter()
                    .take_while(|selection| selection.arrivals <= count);
                let selected = self
                    .selected
                    .drain(..covering.count())
                    .flat_map(Selection::packets);
                self.sent.acknowledge(cumulative, selected)
            }
            _ if self.is_ultra_ethernet => false,
            FeedbackKind::Ack => {
                let psn = feedback.about.psn;
                self.sent
                    .acknowledge(cumulative, (psn >= cumulative).then_some(psn))
            }
            _ => self.sent.acknowledge(cumulative, None),
        }
    }

    #[inline]
    pub(crate) fn note_selected(&mut self, selection: Selection) {
        self.selected.push_back(selection);
    }

    /// A data packet was dropped or discarded, or its acknowledgement was lost.
    pub(crate) fn note_unanswered(&mut self, sent: Transmission, loss: Option<Loss>) {
        self.sent.note_lost(sent);
        self.last_loss = loss.or(self.last_loss);
    }

    pub(crate) fn has_lost(&self) -> bool {
        self.sent.has_lost()
    }

    /// An idle connection has been given a message. It may have to wait for credit from now on.
    pub(crate) fn wake(&mut self, now: Instant) {
        if self.is_ultra_ethernet {
            self.timer.restart(now);
        }
    }

    #[inline]
    fn can_time_out(&self) -> bool {
        if self.is_ultra_ethernet {
            self.is_busy()
        } else if self.timer.is_automatic {
            self.sent.has_lost()
        } else {
            self.sent.has_unacknowledged()
        }
    }

    /// When to check the timer, if it needs a check and none is due.
    #[inline(always)]
    pub(crate) fn arm_timer(&mut self, now: Instant) -> Option<Instant> {
        if !self.can_time_out() {
            return None;
        }
        self.timer.arm_timer(now)
    }

    /// When the timer runs out, if only a packet under way could move the sender before that.
    pub(crate) fn awaited_timeout(&self) -> Option<Instant> {
        (!self.is_waiting_to_send && self.sent.has_lost()).then_some(self.timer.deadline)
    }

    /// Returns whether the timer has run out.
    pub(crate) fn check_timer(&mut self, now: Instant) -> bool {
        self.timer.check(now) && self.can_time_out()
    }

    /// Returns whether any packet has timed out.
    pub(crate) fn time_out(&mut self, now: Instant) -> bool {
        self.controller.run_timers(now);
        if !self.is_ultra_ethernet {
            self.timer.expire(now);
            self.sent.time_out();
        } else if !self.expire_overdue(now) {
            return false;
        }
        self.timeouts = self.timeouts.wrapping_add(1);
        if let Some(restart) = &mut self.restart {
            restart.time_out(now);
        }
        self.controller.tell(|controller| controller.on_loss(now));
        self.recoveries += 1;
        true
    }

    /// Returns whether any packet was overdue.
    fn expire_overdue(&mut self, now: Instant) -> bool {
        let expired = self
            .sent
            .expire(now.saturating_sub(self.timer.backoff.first));
        for sending in &expired {
            self.controller
                .tell(|controller| controller.on_expiry(sending.payload.into()));
            self.paths.hear(now, sending.path, Fate::TimedOut);
        }
        let oldest = self.sent.oldest_departure();
        let lacks_credit = self
            .controller
            .credit()
            .is_some_and(|credit| credit.is_spent());
        let waits_for_receiver = oldest.is_some() || !expired.is_empty() || lacks_credit;
        if !waits_for_receiver {
            self.timer.note_feedback(now);
        }
        self.timer.follow(now, oldest.unwrap_or(now));
        if lacks_credit && self.timer.has_heard_nothing() {
            self.controller.tell(|controller| controller.on_expiry(0));
        }
        !expired.is_empty()
    }
}

/// A trim at the last hop is no fault of the path, since all paths end there.
fn fate_of(feedback: &Feedback) -> Option<Fate> {
    match feedback.kind {
        FeedbackKind::Credit | FeedbackKind::Nak => None,
        FeedbackKind::Trim => Some(Fate::Trimmed),
        _ if feedback.is_marked => Some(Fate::Marked),
        _ => Some(Fate::Clear),
    }
}
