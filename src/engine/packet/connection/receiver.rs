//! The receiving end of a connection between NICs: what it keeps, and what it answers.

use super::coalescer::{Arrival, Coalescer};
use super::received::ReceivedPackets;
use super::{ReassemblyId, Reception};
use crate::engine::messages::ConnectionId;
use crate::engine::packet::congestion::Account;
use crate::engine::packet::header::{Data, Feedback, FeedbackKind, Selection, Transmission};
use crate::engine::packet::routing::Cursor;
use crate::scenario::Transport;
use crate::units::{Duration, Instant};

/// What feedback takes from the latest packet to arrive.
#[derive(Debug, Clone, Copy)]
pub(crate) struct WayBack {
    pub(crate) path: u16,
    pub(crate) cursor: Cursor,
    pub(crate) latency: Duration,
    pub(crate) timeouts: u8,
}

pub(crate) struct Receiver {
    pub(crate) connection: ConnectionId,
    pub(crate) reassembly: ReassemblyId,
    /// The path from the NIC to the GPU, unless it has no links.
    pub(crate) store_path: Option<Cursor>,
    received: ReceivedPackets,
    /// Only Ultra Ethernet has one.
    coalescer: Option<Box<Coalescer>>,
    /// The receiver's side of its credits, if it has those.
    pub(crate) account: Option<Account>,
    pub(crate) way_back: WayBack,
    /// The packets and notices that this end has made, less those that have ended here.
    pub(crate) under_way: i64,
    /// When the workload closed the connection, unless the sender has been heard from since.
    pub(crate) closed_at: Instant,
}

impl Receiver {
    pub(crate) fn new(
        transport: &Transport,
        connection: ConnectionId,
        reassembly: ReassemblyId,
        store_path: Option<Cursor>,
        account: Option<Account>,
    ) -> Self {
        Self {
            connection,
            reassembly,
            store_path,
            received: ReceivedPackets::new(transport.recovery),
            coalescer: transport.is_ultra_ethernet().then(Box::default),
            account,
            way_back: WayBack {
                path: 0,
                cursor: Cursor::HOP_BY_HOP,
                latency: Duration::ZERO,
                timeouts: 0,
            },
            under_way: 0,
            closed_at: Instant::NEVER,
        }
    }

    /// Takes a packet with payload. Returns what became of it, and the feedback that it earns.
    #[inline(always)]
    pub(crate) fn receive(&mut self, data: &Data, bytes: u32) -> (Reception, Option<Feedback>) {
        let reception = self.received.receive(data.sent);
        let answer = if reception == Reception::Discarded {
            (data.is_marked).then_some((FeedbackKind::CongestionNotification, 0))
        } else if let Some(coalescer) = &mut self.coalescer {
            let arrival = Arrival {
                bytes,
                is_duplicate: reception == Reception::Duplicate,
                leaves_gaps: self.received.has_gaps(),
            };
            let arrivals = coalescer.note(data, arrival);
            arrivals.map(|arrivals| (FeedbackKind::SelectiveAck, arrivals))
        } else {
            Some((FeedbackKind::Ack, 0))
        };
        let feedback = answer.map(|(kind, count)| Feedback {
            count,
            is_marked: data.is_marked,
            ..self.feedback(kind, data.sent)
        });
        (reception, feedback)
    }

    #[inline]
    pub(crate) fn feedback(&self, kind: FeedbackKind, about: Transmission) -> Feedback {
        Feedback {
            about,
            cumulative: self.received.cumulative(),
            count: 0,
            kind,
            is_marked: false,
            timeouts: self.way_back.timeouts,
        }
    }

    /// The feedback that tells the sender of all the credit that it has been granted.
    pub(crate) fn credit(&self, about: Transmission) -> Feedback {
        Feedback {
            count: self.account.as_ref().map_or(0, Account::granted),
            ..self.feedback(FeedbackKind::Credit, about)
        }
    }

    /// Takes some of the packets beyond a gap that the latest selective acknowledgement covers.
    #[inline]
    pub(crate) fn next_selection(&mut self) -> Option<Selection> {
        let coalescer = self.coalescer.as_mut()?;
        coalescer.next_selection(self.received.cumulative())
    }

    #[inline]
    pub(crate) fn has_unseen_drops(&self) -> bool {
        self.received.has_unseen_drops()
    }

    /// Takes the NAK for a drop that a later packet has shown.
    #[inline]
    pub(crate) fn next_nak(&mut self) -> Option<Feedback> {
        let dropped = self.received.next_nak()?;
        Some(self.feedback(FeedbackKind::Nak, dropped))
    }

    /// Ultra Ethernet has no NAK for a gap.
    pub(crate) fn note_dropped(&mut self, sent: Transmission) {
        if self.coalescer.is_none() {
            self.received.note_dropped(sent);
        }
    }

    pub(crate) fn note_resent(&mut self, sent: Transmission) {
        self.received.note_resent(sent);
    }
}
