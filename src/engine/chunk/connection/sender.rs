//! The sending NIC's side of a connection: what goes next, what is in flight, and what goes again.

use super::forecast::LossForecast;
use super::short_packets::ShortPackets;
use super::timer::RetransmissionTimer;
use super::{Flight, Message, MessageId, Messages, Nak, Pacer, Psn, Run};
use crate::fabric::Backoff;
use crate::scenario::{Recovery, SlowRestart, Transport};
use crate::units::{Bytes, Duration, Instant};
use std::collections::VecDeque;
use std::ops::Range;

/// The acknowledgement of a train that nothing could lose, on its way back.
#[derive(Debug, Clone, Copy)]
struct Ack {
    at: Instant,
    packets: u32,
}

/// What only a sender that can lose packets needs.
#[derive(Debug)]
pub(crate) struct LossRecovery {
    pub(crate) kind: Recovery,
    pub(crate) timer: RetransmissionTimer,
    pub(crate) forecast: LossForecast,
    /// Under go-back-N, all packets below this are acknowledged.
    acknowledged: Psn,
    /// Under selective repeat, these go before any new packet.
    resends: VecDeque<Run>,
    /// No packet from here on has been chosen to go again.
    resent_until: Psn,
    recovery_delay: Duration,
    slow_restart: Option<SlowRestart>,
    /// When the sender resumes after its latest loss.
    resumes_at: Option<Instant>,
}

impl LossRecovery {
    /// The share of the line rate that a slow restart allows, if one has ever begun.
    #[inline]
    fn restart_share(&self, now: Instant) -> Option<f64> {
        Some(
            self.slow_restart?
                .share_after(now.saturating_since(self.resumes_at?)),
        )
    }

    /// Counts a timeout. Returns whether the retries are used up.
    pub(crate) fn time_out(&mut self, now: Instant) -> bool {
        self.resumes_at = Some(now);
        self.timer.time_out(now) >= self.timer.backoff.most_in_a_row()
    }
}

/// The fields that every chunk needs come first.
#[repr(C)]
pub(crate) struct Sender {
    acks: VecDeque<Ack>,
    pub(crate) pacer: Pacer,
    /// When a `Wake` event is due, or `NEVER`.
    pub(crate) wakes_at: Instant,
    /// The packets that count against the window.
    in_flight: u64,
    window_packets: u64,
    next_psn: Psn,
    /// The packets below this have been sent at least once.
    fresh_psn: Psn,
    /// The message that holds packet `next_psn`.
    message: Option<MessageId>,
    /// The packets left in the sender's round-robin turn at the port.
    pub(crate) deficit: i32,
    /// Whether the sender waits for an ACK whose arrival time is not known yet.
    pub(crate) awaits_ack: bool,
    /// Whether the sender is queued at an arbiter.
    pub(crate) awaits_turn: bool,
    pub(crate) recovery: Option<Box<LossRecovery>>,
    /// The end of all messages that it has been given.
    end_psn: Psn,
    short_packets: ShortPackets,
    /// What is left of the window beside its full packets.
    spare_window_bytes: u64,
    /// When the sender sent a train into an empty window. Cleared once the time of that train's ACK
    /// is known.
    waits_since: Option<Instant>,
}

impl Sender {
    /// A sender with a window of one packet.
    pub(crate) fn new(pacer: Pacer) -> Self {
        Self {
            acks: VecDeque::new(),
            pacer,
            wakes_at: Instant::NEVER,
            in_flight: 0,
            window_packets: 1,
            next_psn: 0,
            fresh_psn: 0,
            message: None,
            deficit: 0,
            awaits_ack: false,
            awaits_turn: false,
            recovery: None,
            end_psn: 0,
            short_packets: ShortPackets::default(),
            spare_window_bytes: 0,
            waits_since: None,
        }
    }

    pub(crate) fn set_window(&mut self, window: Bytes) {
        self.window_packets = window.0 / self.pacer.mtu();
        self.spare_window_bytes = window.0 % self.pacer.mtu();
        debug_assert!(self.window_packets > 0);
    }

    pub(crate) fn prepare_for_loss(&mut self, transport: &Transport, timeout: Duration) {
        self.recovery = Some(Box::new(LossRecovery {
            kind: transport.recovery,
            timer: RetransmissionTimer::new(Backoff::new(transport, timeout)),
            forecast: LossForecast::default(),
            acknowledged: 0,
            resends: VecDeque::new(),
            resent_until: 0,
            recovery_delay: transport.recovery_delay,
            slow_restart: transport.slow_restart(),
            resumes_at: None,
        }));
    }

    #[inline]
    pub(crate) fn in_flight(&self) -> u64 {
        self.in_flight
    }

    #[inline]
    pub(crate) fn is_window_full(&self) -> bool {
        self.in_flight >= self.window_packets
    }

    #[inline]
    pub(crate) fn window_packets(&self) -> u64 {
        self.window_packets
    }

    /// The longest round trip at which the window does not slow it down.
    #[inline]
    pub(crate) fn window_time(&self) -> Duration {
        // The signed conversion is one instruction.
        self.pacer.time_for((self.window_packets - 1) as i64 as f64)
    }

    /// The packets sent so far, excluding retransmissions.
    pub(crate) fn packets_sent(&self) -> u64 {
        self.fresh_psn
    }

    /// The message being sent, ignoring retransmissions under selective repeat.
    pub(crate) fn message(&self) -> Option<MessageId> {
        self.message
    }

    /// Takes on a new message of that many packets, and returns their numbers.
    #[inline]
    pub(crate) fn accept(&mut self, message: MessageId, packets: u64) -> Range<Psn> {
        self.message.get_or_insert(message);
        self.end_psn += packets;
        self.end_psn - packets..self.end_psn
    }

    /// Counts packets that were sent and acknowledged without any record.
    #[inline]
    pub(crate) fn skip(&mut self, packets: u64) {
        self.end_psn += packets;
        self.next_psn = self.end_psn;
        self.fresh_psn = self.end_psn;
    }

    /// The packets that are next in line. Resends go first.
    #[inline]
    pub(crate) fn next_run(&self, messages: &Messages) -> Option<Run> {
        if let Some(recovery) = &self.recovery
            && let Some(resend) = recovery.resends.front()
        {
            return Some(resend.clone());
        }
        let message = self.message?;
        Some(Run {
            message,
            psns: self.next_psn..messages.get(message)?.psns.end,
        })
    }

    /// Sends the first packets of the next run, which is of `message`. Returns how many of them
    /// have been sent before.
    #[inline]
    pub(crate) fn send(&mut self, psns: Range<Psn>, message: &Message) -> u64 {
        if let Some(recovery) = &mut self.recovery
            && let Some(resend) = recovery.resends.front_mut()
        {
            resend.psns.start = psns.end;
            if resend.psns.is_empty() {
                recovery.resends.pop_front();
            }
        } else {
            self.next_psn = psns.end;
            if psns.end == message.psns.end {
                self.message = message.next;
                self.note_last_packet(psns.clone(), message.last_payload);
            }
        }
        self.in_flight += psns.end - psns.start;
        let resent = psns.end.min(self.fresh_psn).saturating_sub(psns.start);
        self.fresh_psn = self.fresh_psn.max(psns.end);
        resent
    }

    /// `psns` end a message, and are about to count as in flight.
    #[inline]
    fn note_last_packet(&mut self, psns: Range<Psn>, payload: u16) {
        let unused = self.pacer.mtu() - u64::from(payload);
        if unused > 0 {
            self.short_packets
                .unused_bytes_from(psns.start.saturating_sub(self.in_flight));
            self.short_packets.add(psns.end - 1, unused);
        }
    }

    /// How many more packets fit in the window because some are short, among the latest
    /// `in_flight` and the `next` that are to go.
    pub(crate) fn unused_packets(&mut self, in_flight: u64, next: u64, messages: &Messages) -> u64 {
        let mtu = self.pacer.mtu();
        self.short_packets.forget_from(self.next_psn);
        let oldest = self.next_psn.saturating_sub(in_flight);
        let mut unused = self.spare_window_bytes + self.short_packets.unused_bytes_from(oldest);
        if let Some(run) = self.next_run(messages)
            && let Some(message) = messages.get(run.message)
            && run.psns.start + next == message.psns.end
        {
            unused += mtu - u64::from(message.last_payload);
        }
        unused / mtu
    }

    /// Sets the pace to what a slow restart allows now.
    #[inline]
    pub(crate) fn follow_restart(&mut self, now: Instant) {
        let recovery = self.recovery.as_ref();
        if let Some(share) = recovery.and_then(|recovery| recovery.restart_share(now)) {
            self.pacer.slow_to(share.min(1.0));
        }
    }

    /// Until when it stands still after a NAK, if it does now.
    #[inline]
    pub(crate) fn stands_still_until(&self, now: Instant) -> Option<Instant> {
        self.recovery.as_ref()?.resumes_at.filter(|&at| at > now)
    }

    /// Notes that a train which has no flight is about to leave.
    #[inline]
    pub(crate) fn note_departure(&mut self, now: Instant) {
        if self.in_flight == 0 {
            self.waits_since = Some(now);
        }
    }

    /// Notes when the acknowledgement of such a train will be back. Returns how long the sender
    /// has heard nothing by then, if it had sent that train into an empty window.
    #[inline]
    pub(crate) fn expect_ack(&mut self, at: Instant, packets: u32) -> Option<Duration> {
        let ack = Ack { at, packets };
        if self.acks.back().is_none_or(|last| last.at <= at) {
            self.acks.push_back(ack);
        } else {
            // This ACK returns by a shorter route than the earlier ACKs.
            let place = self.acks.partition_point(|earlier| earlier.at <= at);
            self.acks.insert(place, ack);
        }
        Some(at.saturating_since(self.waits_since.take()?))
    }

    /// When the next of those is back.
    #[inline]
    pub(crate) fn next_ack(&self) -> Option<Instant> {
        self.acks.front().map(|ack| ack.at)
    }

    /// Reads those that are back by now.
    #[inline]
    pub(crate) fn take_acks(&mut self, now: Instant) {
        while let Some(&ack) = self.acks.front()
            && ack.at <= now
        {
            self.in_flight -= u64::from(ack.packets);
            self.acks.pop_front();
        }
    }

    /// Takes the acknowledgement of a flight, if it earned one.
    #[inline]
    pub(crate) fn acknowledge(&mut self, flight: &Flight) {
        let Some(recovery) = &mut self.recovery else {
            self.in_flight -= u64::from(flight.arrived);
            return;
        };
        if flight.is_discarded || flight.arrived == 0 {
            return;
        }
        recovery.timer.hear_receiver(flight.acked_at);
        recovery.acknowledged = recovery.acknowledged.max(flight.arrived_end());
        self.in_flight = match recovery.kind {
            Recovery::GoBackN => self.next_psn.saturating_sub(recovery.acknowledged),
            Recovery::Selective => self.in_flight.saturating_sub(flight.arrived.into()),
        };
    }

    /// Acts on a NAK. `oldest` is the connection's oldest undelivered message.
    pub(crate) fn take_nak(
        &mut self,
        nak: Nak,
        now: Instant,
        oldest: Option<MessageId>,
        messages: &Messages,
    ) {
        let Some(recovery) = &mut self.recovery else {
            return;
        };
        let resumes_at = *recovery.resumes_at.insert(now + recovery.recovery_delay);
        recovery.timer.hear_receiver(resumes_at);
        match nak {
            Nak::Resend(run) => self.queue_resend(run),
            Nak::GoBackTo(psn) => {
                recovery.acknowledged = recovery.acknowledged.max(psn);
                self.go_back(oldest, messages);
            }
        }
    }

    /// Under selective repeat, sends these lost packets again before any new ones.
    pub(crate) fn queue_resend(&mut self, run: Run) {
        let Some(recovery) = &mut self.recovery else {
            return;
        };
        self.in_flight = self.in_flight.saturating_sub(run.packets());
        recovery.forecast.note_reported(run.packets());
        recovery.resent_until = recovery.resent_until.max(run.psns.end);
        recovery.resends.push_back(run);
    }

    /// Under selective repeat, sends again what a timeout shows to be lost.
    pub(crate) fn resend_after_timeout(&mut self, lost: Vec<Run>) {
        for run in lost {
            self.queue_resend(run);
        }
        if let Some(recovery) = &mut self.recovery {
            recovery.forecast.note_timeout();
        }
    }

    /// Goes back to the first packet that is neither acknowledged nor part of a delivered message.
    pub(crate) fn go_back(&mut self, oldest: Option<MessageId>, messages: &Messages) {
        let Some(recovery) = &mut self.recovery else {
            return;
        };
        self.message = oldest;
        self.next_psn = self.end_psn;
        while let Some(id) = self.message {
            let message = &messages[id];
            if recovery.acknowledged < message.psns.end {
                self.next_psn = recovery.acknowledged.max(message.psns.start);
                break;
            }
            self.message = message.next;
        }
        self.in_flight = 0;
        recovery.acknowledged = self.next_psn;
        recovery.resent_until = self.fresh_psn;
        recovery.forecast.clear();
    }

    /// A message has been delivered. After a needless timeout the sender may be repeating it.
    #[inline]
    pub(crate) fn stop_sending(&mut self, id: MessageId, message: &Message) {
        if self.message == Some(id) {
            self.message = message.next;
            self.next_psn = message.psns.end;
        }
    }

    /// Undoes the sending of a flight's packets from place `kept` on, which are the latest sent.
    ///
    /// Returns how many of them had been counted as resent.
    pub(crate) fn take_back(&mut self, flight: &Flight, kept: u32, messages: &Messages) -> u64 {
        let run = flight.run_from(kept);
        let psns = run.psns.clone();
        self.in_flight = self.in_flight.saturating_sub(run.packets());
        let is_latest = psns.end == self.next_psn;
        let resent_until = self
            .recovery
            .as_ref()
            .map_or(0, |recovery| recovery.resent_until);
        let mut first_fresh = psns.end;
        if is_latest && psns.end == self.fresh_psn {
            first_fresh = resent_until.clamp(psns.start, psns.end);
            self.fresh_psn = first_fresh;
        }
        let resent = first_fresh - psns.start;
        if let Some(recovery) = &mut self.recovery {
            if flight.lost_at.is_some() {
                recovery.forecast.take_back_loss();
            }
            if recovery.kind == Recovery::Selective && psns.start < resent_until {
                recovery.resends.push_front(run);
                return resent;
            }
        }
        if is_latest && messages.get(flight.message).is_some() {
            self.next_psn = psns.start;
            self.message = Some(flight.message);
        }
        resent
    }

    /// Reads what it points to, to bring that into the cache.
    #[inline]
    pub(crate) fn prefetch_targets(&self, messages: &Messages) -> u64 {
        let time_of = |ack: Option<&Ack>| ack.map_or(0, |ack| ack.at.0);
        let message = self.message.and_then(|id| messages.get(id));
        let message_end = message.map_or(0, |message| message.psns.end);
        time_of(self.acks.front()) ^ time_of(self.acks.back()) ^ message_end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A sender that has sent packets 0 to 7 of a message of ten.
    fn sender(kind: Recovery) -> (Sender, Messages, MessageId) {
        let mut sender = Sender::new(Pacer::new(1000, 0));
        let transport = Transport {
            recovery: kind,
            ..Transport::default()
        };
        sender.prepare_for_loss(&transport, Duration(1000));
        let mut messages = Messages::default();
        let id = messages.next_id();
        messages.insert(Message::of(sender.accept(id, 10)));
        assert_eq!(sender.send(0..8, &messages[id]), 0);
        (sender, messages, id)
    }

    #[test]
    fn go_back_n_sends_everything_from_the_gap_again() {
        let (mut sender, messages, id) = sender(Recovery::GoBackN);
        sender.take_nak(Nak::GoBackTo(3), Instant(50), Some(id), &messages);
        assert_eq!(sender.in_flight(), 0);
        assert_eq!(sender.next_run(&messages).map(|run| run.psns), Some(3..10));
        assert_eq!(
            sender.send(3..10, &messages[id]),
            5,
            "packets 3 to 7 go again"
        );
        assert_eq!(sender.next_run(&messages), None);
    }

    #[test]
    fn selective_repeat_sends_only_the_gap_again_and_then_goes_on() {
        let (mut sender, messages, id) = sender(Recovery::Selective);
        sender.acknowledge(&Flight::of(0..4, 3));
        let gap = Run {
            message: id,
            psns: 3..4,
        };
        sender.take_nak(Nak::Resend(gap.clone()), Instant(50), Some(id), &messages);
        assert_eq!(sender.in_flight(), 4, "packets 4 to 7 are still in flight");
        assert_eq!(sender.next_run(&messages), Some(gap));
        assert_eq!(sender.send(3..4, &messages[id]), 1);
        assert_eq!(sender.next_run(&messages).map(|run| run.psns), Some(8..10));
    }

    #[test]
    fn short_packets_leave_room_in_the_window() {
        let mut sender = Sender::new(Pacer::new(1000, 0));
        let mut messages = Messages::default();
        for _ in 0..5 {
            let id = messages.next_id();
            let psns = sender.accept(id, 1);
            messages.insert(Message {
                last_payload: 300,
                ..Message::of(psns.clone())
            });
            sender.send(psns, &messages[id]);
        }
        // Five packets leave 3,500 bytes unused, and the last two 1,400.
        assert_eq!(sender.unused_packets(5, 1, &messages), 3);
        assert_eq!(sender.unused_packets(2, 1, &messages), 1);
    }

    #[test]
    fn packets_that_are_taken_back_are_fresh_again() {
        let (mut sender, messages, id) = sender(Recovery::GoBackN);
        assert_eq!(sender.take_back(&Flight::of(0..8, 0), 5, &messages), 0);
        assert_eq!(sender.in_flight(), 5);
        assert_eq!(sender.send(5..10, &messages[id]), 0);
    }
}
