//! How a connection acknowledges packets, and what its sender makes of feedback and of silence.

use super::coalescer::Arrival;
use super::{Connection, Reception};
use crate::engine::packet::congestion::News;
use crate::engine::packet::entropy::Fate;
use crate::engine::packet::header::{Data, Feedback, FeedbackKind, Transmission};
use crate::units::Instant;

impl Connection {
    /// Ultra Ethernet gathers its acknowledgements, has a timer for each packet, and no NAK for a gap.
    #[inline]
    fn is_ultra_ethernet(&self) -> bool {
        self.coalescer.is_some()
    }

    /// The acknowledgement that a packet earns, if it earns one.
    #[inline]
    pub(crate) fn acknowledgement(
        &mut self,
        data: &Data,
        bytes: u32,
        reception: Reception,
    ) -> Option<FeedbackKind> {
        let Some(coalescer) = &mut self.coalescer else {
            return Some(FeedbackKind::Ack);
        };
        let arrival = Arrival {
            bytes,
            is_duplicate: reception == Reception::Duplicate,
            leaves_gaps: self.receiver.has_gaps(),
        };
        let arrivals = coalescer.note(data, arrival)?;
        Some(FeedbackKind::SelectiveAck { arrivals })
    }

    /// Feedback has come back along `path`.
    #[inline]
    pub(crate) fn take_feedback(&mut self, now: Instant, feedback: &Feedback, path: u16) {
        let sending = self.sender.awaited(feedback.about);
        let acknowledged_before = self.sender.acknowledged_bytes();
        self.controller.run_timers(now);
        let mut is_news = self.acknowledge(feedback);
        let mut bytes = self.sender.acknowledged_bytes() - acknowledged_before;
        let reports_loss = matches!(feedback.kind, FeedbackKind::Nak | FeedbackKind::Trim { .. });
        if reports_loss && self.sender.take_nak(feedback.about) {
            bytes = sending.map_or(0, |sending| sending.payload.into());
            is_news = true;
            self.controller.on_loss(now);
            self.tally.recoveries += u64::from(feedback.kind == FeedbackKind::Nak);
            if let Some(setback) = &mut self.setback {
                self.paced_until = self.paced_until.max(setback.take_nak(now));
            }
        }
        let news = News {
            kind: feedback.kind,
            is_marked: feedback.is_marked,
            bytes,
            round_trip: sending.map(|sending| now - sending.at),
            in_flight: self.sender.bytes_in_flight(),
        };
        self.controller.on_feedback(now, &news);
        if let Some(fate) = fate_of(feedback) {
            self.route.hear(now, path, fate);
        }
        if self.is_ultra_ethernet() {
            self.timer.note_news(now);
        } else if is_news {
            // A sender that stands still is not waiting for an answer.
            let resumes_at = self.setback.as_ref().map(|setback| setback.resumes_at());
            self.timer.restart(now.max(resumes_at.unwrap_or(now)));
        }
    }

    /// Returns whether any packet was acknowledged for the first time.
    #[inline]
    fn acknowledge(&mut self, feedback: &Feedback) -> bool {
        let cumulative = feedback.cumulative;
        match (feedback.kind, &mut self.coalescer) {
            (FeedbackKind::SelectiveAck { arrivals }, Some(coalescer)) => self
                .sender
                .acknowledge(cumulative, coalescer.hear(arrivals)),
            (_, Some(_)) => false,
            (FeedbackKind::Ack, None) => self
                .sender
                .acknowledge(cumulative, Some(feedback.about.psn)),
            (_, None) => self.sender.acknowledge(cumulative, None),
        }
    }

    /// A data packet was dropped on its way.
    pub(crate) fn note_dropped(&mut self, sent: Transmission) {
        if self.sender.note_lost(sent) && !self.is_ultra_ethernet() {
            self.receiver.note_dropped(sent);
        }
    }

    /// A data packet reached the receiver, but was discarded or its acknowledgement was lost.
    pub(crate) fn note_unanswered(&mut self, sent: Transmission) {
        self.sender.note_lost(sent);
    }

    /// An idle connection has been given a message. It may have to wait for credit from now on.
    pub(crate) fn wake(&mut self, now: Instant) {
        if self.is_ultra_ethernet() {
            self.timer.restart(now);
        }
    }

    #[inline]
    fn can_time_out(&self) -> bool {
        if self.is_ultra_ethernet() {
            self.is_busy()
        } else if self.timer.is_automatic {
            self.sender.has_lost()
        } else {
            self.sender.has_unacknowledged()
        }
    }

    /// When to check the timer, if it needs a check and none is due.
    #[inline]
    pub(crate) fn arm_timer(&mut self, now: Instant) -> Option<Instant> {
        if !self.can_time_out() {
            return None;
        }
        self.timer.arm_timer(now)
    }

    /// When its timer runs out, if nothing else can move it.
    pub(crate) fn awaited_timeout(&self) -> Option<Instant> {
        let is_silent = self.packets_under_way == 0 && !self.is_waiting_to_send;
        (is_silent && self.sender.has_lost()).then_some(self.timer.deadline)
    }

    /// Returns whether the timer has run out.
    pub(crate) fn check_timer(&mut self, now: Instant) -> bool {
        self.timer.check(now) && self.can_time_out()
    }

    /// Returns whether any packet has timed out.
    pub(crate) fn time_out(&mut self, now: Instant) -> bool {
        self.controller.run_timers(now);
        if !self.is_ultra_ethernet() {
            self.timer.expire(now);
            self.sender.time_out(self.timer.is_automatic);
        } else if !self.expire_overdue(now) {
            return false;
        }
        self.wires.end_bursts();
        if let Some(setback) = &mut self.setback {
            setback.time_out(now);
        }
        self.controller.on_loss(now);
        self.tally.recoveries += 1;
        true
    }

    /// Returns whether any packet was overdue.
    fn expire_overdue(&mut self, now: Instant) -> bool {
        let expired = self
            .sender
            .expire(now.saturating_sub(self.timer.backoff.first));
        for sending in &expired {
            self.controller.on_expiry(sending.payload.into());
            self.route.hear(now, sending.path, Fate::TimedOut);
        }
        let oldest = self.sender.oldest_departure();
        let lacks_credit = self
            .controller
            .credit()
            .is_some_and(|credit| credit.is_spent());
        let waits_for_receiver = oldest.is_some() || !expired.is_empty() || lacks_credit;
        if !waits_for_receiver {
            self.timer.note_news(now);
        }
        self.timer.follow(now, oldest.unwrap_or(now));
        if lacks_credit && self.timer.has_heard_nothing() {
            self.controller.on_expiry(0);
        }
        !expired.is_empty()
    }
}

/// A trim at the last hop is no fault of the path, since all paths end there.
fn fate_of(feedback: &Feedback) -> Option<Fate> {
    match feedback.kind {
        FeedbackKind::Credit { .. } | FeedbackKind::Nak => None,
        FeedbackKind::Trim { at_last_hop: false } => Some(Fate::Trimmed),
        _ if feedback.is_marked => Some(Fate::Marked),
        _ => Some(Fate::Clear),
    }
}
