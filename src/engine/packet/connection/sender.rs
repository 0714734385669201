//! The sending end of a connection between NICs: what it sends next, and when.

use super::messages::Messages;
use super::pacer::Pacer;
use super::restart::Restart;
use super::sent::{Sending, SentPackets};
use super::timer::RetransmissionTimer;
use super::{Fetcher, Loss};
use crate::engine::messages::{ConnectionId, Outgoing};
use crate::engine::packet::congestion::Control;
use crate::engine::packet::header::{Content, Data, Psn, Selection, Transmission};
use crate::engine::packet::link::{ByteTime, PortId, Ports, Queues};
use crate::engine::packet::routing::{ListedPaths, PathChooser};
use crate::fabric::{Backoff, ConnectionLimits, Fabric};
use crate::topology::Ends;
use crate::units::{Bytes, Duration, Instant, Rate};
use std::collections::VecDeque;

/// The packet that a sender would send next.
#[derive(Debug, Clone, Copy)]
pub(crate) struct NextPacket {
    psn: Psn,
    payload: u16,
    pub(crate) is_resend: bool,
    ends_message: bool,
    pub(crate) not_before: Instant,
}

pub(crate) struct Sender {
    pub(crate) connection: ConnectionId,
    pub(crate) ends: Ends,
    messages: Messages,
    /// `None` if the data is at the NIC from the start.
    pub(crate) fetcher: Option<Fetcher>,
    pub(super) sent: SentPackets,
    pub(crate) timer: RetransmissionTimer,
    pub(super) controller: Control,
    pub(super) restart: Option<Box<Restart>>,
    pub(super) pacer: Pacer,
    pub(crate) paths: PathChooser,
    /// Ultra Ethernet coalesces acknowledgements, has a timer for each packet, and no NAK for a gap.
    pub(super) is_ultra_ethernet: bool,
    has_credits: bool,
    /// The packets that selective acknowledgements will cover.
    pub(super) selected: VecDeque<Selection>,
    header: u32,
    /// In a ring or torus a connection gets one cable's rate, however many it is sprayed over.
    cable_rate: Option<Rate>,
    /// The library's limit on the payload's rate.
    library_byte_time: ByteTime,
    /// Whether the sender waits for its turn at a port, or for the time to line up.
    pub(crate) is_waiting_to_send: bool,
    /// The packets and notices that this end has made, less those that have ended here.
    pub(crate) under_way: i64,
    /// The value for `Data::timeouts`.
    pub(super) timeouts: u8,
    /// The NAKs and timeouts so far.
    pub(crate) recoveries: u64,
    /// The resends that no message's record holds yet.
    pub(crate) unreported_resends: u64,
    pub(crate) last_loss: Option<Loss>,
}

impl Sender {
    pub(crate) fn new(
        fabric: &Fabric<'_>,
        connection: ConnectionId,
        ends: Ends,
        limits: ConnectionLimits,
        line_rate: Rate,
        paths: PathChooser,
    ) -> Self {
        let transport = &fabric.scenario.transport;
        let is_ultra_ethernet = transport.is_ultra_ethernet();
        let mut controller = Control::new(fabric, limits, line_rate);
        Self {
            connection,
            ends,
            messages: Messages::new(transport.mtu.0),
            fetcher: None,
            sent: SentPackets::new(transport.recovery),
            timer: RetransmissionTimer::new(
                Backoff::new(transport, limits.timeout),
                transport.timeout.fixed().is_none(),
            ),
            has_credits: controller.credit().is_some(),
            controller,
            restart: Restart::new(transport, line_rate).filter(|_| !is_ultra_ethernet),
            pacer: Pacer::default(),
            paths,
            is_ultra_ethernet,
            selected: VecDeque::new(),
            header: transport.header.0 as u32,
            cable_rate: fabric.topology.nics_forward.then_some(line_rate),
            library_byte_time: ByteTime::at(limits.rate),
            is_waiting_to_send: false,
            under_way: 0,
            timeouts: 0,
            recoveries: 0,
            unreported_resends: 0,
            last_loss: None,
        }
    }

    pub(crate) fn submit(&mut self, message: &Outgoing) {
        self.messages.push(message);
    }

    /// Whether the sender has packets to send, or waits to hear of some.
    #[inline]
    pub(crate) fn is_busy(&self) -> bool {
        self.sent.has_unacknowledged() || self.sent.next_new() < self.messages.end()
    }

    /// The packets sent so far, excluding retransmissions.
    pub(crate) fn packets_sent(&self) -> u64 {
        self.sent.next_new()
    }

    pub(crate) fn window(&self) -> Bytes {
        self.controller.window()
    }

    /// If the fetcher should line up, notes that it has, and returns the port.
    #[inline]
    pub(crate) fn line_up_fetcher(
        &mut self,
        now: Instant,
        paths: &ListedPaths,
        ports: &mut Ports<'_>,
    ) -> Option<PortId> {
        let fetcher = self.fetcher.as_mut()?;
        let unsent = [self.sent.next_new(), self.messages.end()];
        if fetcher.is_in_line || !fetcher.wants_more(now, unsent, paths, ports) {
            return None;
        }
        fetcher.is_in_line = true;
        paths.forward(fetcher.path)
    }

    /// The fetcher's turn has come. Returns the fetcher, and the packet and payload that it reads.
    #[inline]
    pub(crate) fn fetch(&mut self) -> Option<(&Fetcher, Psn, u16)> {
        let fetcher = self.fetcher.as_mut()?;
        fetcher.is_in_line = false;
        let psn = fetcher.request();
        Some((fetcher, psn, self.messages.segment(psn).payload))
    }

    /// `None` if there is nothing to send, or no room for it in the window.
    #[inline(always)]
    pub(crate) fn next_packet(&mut self, now: Instant) -> Option<NextPacket> {
        let next = match self.sent.next_resend() {
            Some((psn, payload)) => NextPacket {
                psn,
                payload,
                is_resend: true,
                ends_message: false,
                not_before: self.pacer.not_before(Duration::ZERO),
            },
            None => self.next_new_packet()?,
        };
        self.controller.run_timers(now);
        let in_flight = self.sent.bytes_in_flight();
        if in_flight > 0 && in_flight + u64::from(next.payload) > self.controller.window().0 {
            return None;
        }
        if self.has_credits && self.controller.credit()?.is_spent() {
            return None;
        }
        Some(next)
    }

    #[inline]
    fn next_new_packet(&self) -> Option<NextPacket> {
        let psn = self.sent.next_new();
        let at_hand = match &self.fetcher {
            Some(fetcher) => fetcher.arrived(),
            None => self.messages.end(),
        };
        if psn >= at_hand {
            return None;
        }
        let segment = self.messages.segment(psn);
        Some(NextPacket {
            psn,
            payload: segment.payload,
            is_resend: false,
            ends_message: segment.ends_message,
            not_before: self.pacer.not_before(segment.pause),
        })
    }

    /// The packets still to send or retransmit.
    fn backlog(&self) -> u64 {
        self.messages.end() - self.sent.next_new() + self.sent.resends_due()
    }

    /// Whether the sender lacks credit, and nothing that is under way will bring any.
    #[inline]
    pub(crate) fn must_ask_for_credit(&mut self) -> bool {
        self.has_credits
            && self.sent.bytes_in_flight() == 0
            && self.backlog() > 0
            && (self.controller.credit())
                .is_some_and(|credit| credit.is_spent() && !credit.awaits_grant())
    }

    /// Makes a request for credit, and returns it with its size on the link.
    pub(crate) fn ask_for_credit(&mut self) -> (Data, u32) {
        let backlog = self.backlog();
        let credit = self.controller.credit();
        let request = credit.map_or(0, |credit| credit.request(backlog, 0));
        let data = Data {
            request,
            ..self.make_header(Transmission::default(), Content::Request)
        };
        (data, self.header)
    }

    #[inline]
    fn make_header(&mut self, sent: Transmission, content: Content) -> Data {
        self.under_way += 1;
        Data {
            sent,
            return_latency: Duration::ZERO,
            request: 0,
            payload: 0,
            content,
            is_marked: false,
            wants_ack: false,
            timeouts: self.timeouts,
        }
    }

    /// Makes the packet, and returns it with its size on the link. `queues` are those of its port.
    #[inline]
    pub(crate) fn send(
        &mut self,
        now: Instant,
        next: NextPacket,
        path: u16,
        queues: &Queues,
    ) -> (Data, u32) {
        if !self.sent.has_unacknowledged() {
            self.timer.restart(now);
        }
        let sending = Sending {
            at: now,
            path,
            payload: next.payload,
        };
        let sent = self.sent.send(next.psn, sending);
        if next.ends_message {
            self.messages.pop();
        }
        self.unreported_resends += u64::from(next.is_resend);
        let bytes = u32::from(next.payload) + self.header;
        self.controller
            .tell(|controller| controller.on_send(now, bytes));
        if let Some(rate) = self.controller.rate().or(self.cable_rate) {
            self.pacer.pace(now, bytes, rate);
        }
        self.pacer
            .hold_until(now + self.library_byte_time.of(next.payload.into()));
        if let Some(rate) = self.restart.as_ref().and_then(|restart| restart.rate(now)) {
            self.pacer.pace(now, bytes, rate);
        }
        let mut data = Data {
            payload: next.payload,
            wants_ack: next.is_resend || next.ends_message,
            ..self.make_header(sent, Content::Payload)
        };
        if self.is_ultra_ethernet {
            self.add_requests(&mut data, queues);
        }
        (data, bytes)
    }

    /// A sender that must now wait asks for an acknowledgement, and under credits for more credit.
    fn add_requests(&mut self, data: &mut Data, queues: &Queues) {
        let with_next = self.sent.bytes_in_flight() + u64::from(data.payload);
        data.wants_ack |= with_next >= self.controller.window().0;
        let backlog = self.backlog();
        if let Some(credit) = self.controller.credit() {
            data.wants_ack |= credit.is_spent();
            data.request = credit.request(backlog, queues.waiting_sources());
        }
    }

    #[inline]
    pub(crate) fn note_departure(&mut self, at: Instant) {
        self.pacer.note_departure(at);
    }
}
