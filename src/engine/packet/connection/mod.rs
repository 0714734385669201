//! A reliable connection: its two ends, and the rules that join their parts.

mod coalescer;
mod fetcher;
mod messages;
mod opening;
mod receiver;
mod recovery;
mod sender;
mod setback;
mod timer;
mod wires;

pub(super) use receiver::Reception;
pub(super) use wires::Crossing;

use super::congestion::{Account, Controller};
use super::header::{Cargo, Data, Psn, Transmission};
use super::link::{Links, Outage, Port};
use super::priorities::Priority;
use super::routing::Route;
use crate::engine::messages::UnderWay;
use crate::engine::traffic::{Observation, Tally};
use crate::fabric::ConnectionLimits;
use crate::topology::{Ends, LinkId};
use crate::units::{Bytes, Duration, Instant, Rate};
use sender::Sending;
use smallvec::SmallVec;
use std::hint::black_box;

/// Where and why a packet was lost.
#[derive(Debug, Clone, Copy)]
pub(super) enum Loss {
    Random,
    Outage(LinkId, Outage),
    FullBuffer(LinkId),
}

impl Loss {
    pub(super) fn is_outage(&self) -> bool {
        matches!(self, Self::Outage(..))
    }
}

/// The way that feedback takes: back along that of the latest packet to arrive.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct WayBack {
    pub(super) path: u16,
    pub(super) came_by: LinkId,
    pub(super) latency: Duration,
}

/// The packet that a sender would send next.
#[derive(Debug, Clone, Copy)]
pub(super) struct NextPacket {
    psn: Psn,
    payload: u16,
    pub(super) is_resend: bool,
    ends_message: bool,
    pub(super) not_before: Instant,
}

pub(super) struct Connection {
    pub(super) ends: Ends,
    pub(super) limits: ConnectionLimits,
    pub(super) messages: messages::Messages,
    /// `None` if the data is at the sender from the start.
    pub(super) fetcher: Option<fetcher::Fetcher>,
    pub(super) sender: sender::Sender,
    pub(super) timer: timer::RetransmissionTimer,
    controller: Box<dyn Controller>,
    setback: Option<Box<setback::Setback>>,
    pub(super) route: Route,
    pub(super) wires: wires::Wires,
    pub(super) receiver: receiver::Receiver,
    /// Only Ultra Ethernet has one.
    coalescer: Option<Box<coalescer::Coalescer>>,
    /// The receiver's side of its credits, if it has those.
    pub(super) account: Option<Account>,
    /// The queue that its data takes at each port of the fabric.
    pub(super) class: Priority,
    pub(super) way_back: WayBack,
    /// From the receiving NIC to its GPU.
    pub(super) store_links: SmallVec<[LinkId; 4]>,

    /// Whether no link lies between its ends.
    pub(super) is_direct: bool,
    header: u32,
    /// In a ring or torus a connection gets one cable's rate, however many it is sprayed over.
    rate_limit: Option<Rate>,
    paced_until: Instant,
    /// When its latest packet had left the sender.
    last_departure: Option<Instant>,
    /// Messages are delivered in order, so the next is no earlier than this.
    pub(super) last_delivery: Instant,

    /// Whether the sender waits for its turn at a port, or for the time to line up.
    pub(super) is_waiting_to_send: bool,
    /// The data and feedback between its sender and its receiver.
    pub(super) packets_under_way: u64,
    pub(super) is_closed: bool,

    pub(super) tally: Tally,
    /// `None` inside a node.
    pub(super) observation: Option<Box<Observation>>,
    /// The share of packets that its worst path loses.
    pub(super) path_loss: f64,
    pub(super) last_loss: Option<Loss>,
}

impl Connection {
    /// Whether it has packets to send, or waits to hear of some.
    #[inline]
    pub(super) fn is_busy(&self) -> bool {
        self.sender.has_unacknowledged() || self.sender.next_new() < self.messages.end()
    }

    /// Whether nothing will ever refer to it again, but for a check of its timer.
    #[inline]
    pub(super) fn is_over(&self) -> bool {
        self.is_closed && self.packets_under_way == 0 && !self.is_waiting_to_send && !self.is_busy()
    }

    /// The port at which the fetcher should line up, if it should.
    #[inline]
    pub(super) fn wants_to_fetch(&self, links: &Links<'_>) -> Option<LinkId> {
        let fetcher = self.fetcher.as_ref()?;
        if fetcher.is_in_line
            || !fetcher.wants_more(self.sender.next_new(), self.messages.end(), links)
        {
            return None;
        }
        fetcher.links.first().copied()
    }

    /// The fetcher's turn has come. Returns the packet that it reads, with its payload.
    pub(super) fn fetch(&mut self) -> Option<(Psn, u16)> {
        let fetcher = self.fetcher.as_mut()?;
        fetcher.is_in_line = false;
        let psn = fetcher.request();
        let (_, payload) = self.messages.packet(psn);
        Some((psn, payload))
    }

    pub(super) fn under_way(&self, mtu: Bytes) -> UnderWay {
        UnderWay {
            ends: self.ends,
            packets: self.packets_under_way,
            window_packets: self.controller.window().0 / mtu.0,
        }
    }

    /// `None` if there is nothing to send, or no room for it in the window.
    #[inline]
    pub(super) fn next_packet(&mut self, now: Instant) -> Option<NextPacket> {
        let next = match self.sender.next_resend() {
            Some((psn, payload)) => NextPacket {
                psn,
                payload,
                is_resend: true,
                ends_message: false,
                not_before: self.paced_until,
            },
            None => self.next_new_packet()?,
        };
        self.controller.run_timers(now);
        let in_flight = self.sender.bytes_in_flight();
        if in_flight > 0 && in_flight + u64::from(next.payload) > self.controller.window().0 {
            return None;
        }
        if self.account.is_some() && self.controller.credit()?.is_spent() {
            return None;
        }
        Some(next)
    }

    /// The packets that it has yet to send, or to send again.
    fn backlog(&self) -> u64 {
        self.messages.end() - self.sender.next_new() + self.sender.resends_due()
    }

    /// Whether it lacks credit, and nothing that is under way will bring any.
    #[inline]
    pub(super) fn must_ask_for_credit(&mut self) -> bool {
        self.account.is_some()
            && self.sender.bytes_in_flight() == 0
            && self.backlog() > 0
            && (self.controller.credit())
                .is_some_and(|credit| credit.is_spent() && !credit.awaits_grant())
    }

    pub(super) fn ask_for_credit(&mut self) -> Data {
        let backlog = self.backlog();
        self.packets_under_way += 1;
        Data {
            sent: Transmission::default(),
            payload: 0,
            return_latency: Duration::ZERO,
            is_marked: false,
            cargo: Cargo::Request,
            wants_ack: false,
            request: self
                .controller
                .credit()
                .map_or(0, |credit| credit.request(backlog, 0)),
        }
    }

    #[inline]
    fn next_new_packet(&self) -> Option<NextPacket> {
        let psn = self.sender.next_new();
        let at_hand = match &self.fetcher {
            Some(fetcher) => fetcher.arrived(),
            None => self.messages.end(),
        };
        if psn >= at_hand {
            return None;
        }
        let (message, payload) = self.messages.packet(psn);
        let mut not_before = self.paced_until;
        if psn == message.first
            && message.outgoing.pause > Duration::ZERO
            && let Some(departure) = self.last_departure
        {
            not_before = not_before.max(departure + message.outgoing.pause);
        }
        Some(NextPacket {
            psn,
            payload,
            is_resend: false,
            ends_message: psn + 1 == message.end,
            not_before,
        })
    }

    /// Makes the packet, and returns it with its size on the link.
    #[inline]
    pub(super) fn send(
        &mut self,
        now: Instant,
        next: NextPacket,
        path: u16,
        port: &Port,
    ) -> (Data, u32) {
        if !self.sender.has_unacknowledged() {
            self.timer.restart(now);
        }
        let sent = self.sender.send(
            next.psn,
            Sending {
                at: now,
                path,
                payload: next.payload,
            },
        );
        if next.is_resend {
            self.receiver.note_resent(sent);
        } else {
            self.tally.packets += 1;
        }
        let bytes = u32::from(next.payload) + self.header;
        self.controller.on_send(now, bytes);
        if let Some(rate) = self.controller.rate().or(self.rate_limit) {
            self.pace(now, bytes, rate);
        }
        if self.limits.rate.is_limited() {
            self.pace(now, next.payload.into(), self.limits.rate);
        }
        if let Some(rate) = self.setback.as_ref().and_then(|setback| setback.rate(now)) {
            self.pace(now, bytes, rate);
        }
        self.packets_under_way += 1;
        let mut data = Data {
            sent,
            payload: next.payload,
            return_latency: Duration::ZERO,
            is_marked: false,
            cargo: Cargo::Payload,
            wants_ack: next.is_resend || next.ends_message,
            request: 0,
        };
        if self.coalescer.is_some() {
            self.add_requests(&mut data, port);
        }
        (data, bytes)
    }

    /// A sender that must now wait asks for an acknowledgement, and under credits for more of those.
    fn add_requests(&mut self, data: &mut Data, port: &Port) {
        let with_next = self.sender.bytes_in_flight() + u64::from(data.payload);
        data.wants_ack |= with_next >= self.controller.window().0;
        let backlog = self.backlog();
        if let Some(credit) = self.controller.credit() {
            data.wants_ack |= credit.is_spent();
            data.request = credit.request(backlog, port.waiting_sources());
        }
    }

    fn pace(&mut self, now: Instant, bytes: u32, rate: Rate) {
        let gap = Duration::from_picos(f64::from(bytes) * rate.picos_per_byte());
        self.paced_until = self.paced_until.max(now + gap);
    }

    #[inline]
    pub(super) fn note_departure(&mut self, at: Instant) {
        self.last_departure = self.last_departure.max(Some(at));
    }

    /// Loads what sending and receiving read into the processor's cache.
    #[inline]
    pub(super) fn prefetch(&self) {
        self.messages.prefetch();
        self.sender.prefetch();
        black_box(self.controller.window());
        black_box(self.receiver.cumulative());
        black_box(self.timer.deadline);
        black_box(self.store_links.len());
        black_box(self.packets_under_way);
        black_box(self.is_closed);
    }
}
