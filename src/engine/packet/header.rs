//! Packets and their headers. A packet travels by value.

use super::connection::{InnerId, Loss, ReassemblyId, SenderId};
use super::link::{Frame, PortId};
use super::priorities::Priority;
use super::routing::Cursor;
use crate::engine::messages::ConnectionId;
use crate::units::Duration;

/// A packet sequence number. It counts a connection's packets over all its messages.
pub(super) type Psn = u64;

/// One sending of a packet. A resend has the same PSN and a new serial number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Transmission {
    pub(super) psn: Psn,
    /// How many packets the connection had sent before, with resends.
    pub(super) serial: u64,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Packet {
    pub(super) connection: ConnectionId,
    /// The size on the link, with any header.
    pub(super) bytes: u32,
    /// The receiving device's port on the last fabric cable that the packet crossed. Under flow
    /// control, the packet counts against that port's ingress buffer.
    pub(super) ingress: Option<PortId>,
    pub(super) cursor: Cursor,
    /// The links crossed since the sending NIC. The links from the GPU to that NIC count up to zero.
    pub(super) hop: i16,
    /// The index of the connection's path, or the entropy that switches hash.
    pub(super) path: u16,
    /// In an inbox, the picoseconds from the start of the window to the packet's arrival.
    pub(super) arrival_offset: u32,
    pub(super) body: Body,
}

const _: () = assert!(size_of::<Packet>() == 64);

#[derive(Debug, Clone, Copy)]
pub(super) enum Body {
    /// Payload between two devices of one node.
    Inner {
        connection: InnerId,
        psn: Psn,
        /// The latency of the way back over the links crossed so far.
        return_latency: Duration,
    },
    /// Payload from the GPU to the sending NIC.
    Fetch {
        sender: SenderId,
        psn: Psn,
    },
    /// A packet from the sending NIC to the receiving NIC.
    Data(Data),
    /// Payload from the receiving NIC to the GPU.
    Store {
        reassembly: ReassemblyId,
        psn: Psn,
    },
    /// Feedback that has a size, and crosses the fabric link by link.
    Feedback(Feedback),
    /// Feedback without a size, which reaches the sender after the latency of the way back.
    DirectFeedback(Feedback),
    /// A PFC frame or a returned credit, for the port in `Packet::ingress`.
    Frame {
        class: Priority,
        frame: Frame,
    },
    Notice(Notice),
}

/// What the model's idealisations let one end of a connection know. No real packet carries it.
///
/// A notice takes the least time that the lookahead allows, so no packet overtakes it.
#[derive(Debug, Clone, Copy)]
pub(super) enum Notice {
    /// Tells the receiver that the fabric dropped a data packet.
    Dropped {
        sent: Transmission,
        loss: Loss,
    },
    /// Tells a go-back-N receiver that a packet was sent again.
    Resent(Transmission),
    /// Tells the sender that a transmission will get no acknowledgement.
    Unanswered {
        sent: Transmission,
        loss: Option<Loss>,
    },
    /// Tells the sender that the fabric dropped a credit or a request for credit.
    CreditLost(Loss),
    Selected(Selection),
}

/// Tells the sender of packets that any selective acknowledgement of so many arrivals covers.
#[derive(Debug, Clone, Copy)]
pub(super) struct Selection {
    pub(super) first: Psn,
    /// A bit for each packet from `first` on.
    pub(super) map: u64,
    pub(super) arrivals: u64,
}

impl Selection {
    #[inline]
    pub(super) fn packets(self) -> impl Iterator<Item = Psn> {
        let without_lowest = |&map: &u64| Some(map & (map - 1)).filter(|&rest| rest != 0);
        let maps = std::iter::successors(Some(self.map), without_lowest);
        maps.map(move |map| self.first + u64::from(map.trailing_zeros()))
    }
}

#[derive(Debug, Clone, Copy)]
#[repr(Rust, packed)]
pub(super) struct Data {
    pub(super) sent: Transmission,
    /// The latency of the way back over the links crossed so far.
    pub(super) return_latency: Duration,
    /// Under receiver credits, the bytes that the sender asks for, counted from the start.
    pub(super) request: u64,
    pub(super) payload: u16,
    pub(super) content: Content,
    /// Whether a port has marked the packet as congested (ECN).
    pub(super) is_marked: bool,
    /// Whether a receiver that coalesces its acknowledgements must send one for this packet.
    pub(super) wants_ack: bool,
    /// The sender's timeouts so far, modulo 256. A burst of losses ends when the count changes.
    pub(super) timeouts: u8,
}

/// What a packet to the receiver holds beside its header.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    Payload,
    /// A full queue has cut the payload off.
    Trimmed,
    TrimmedAtLastHop,
    /// A request for credit, which is no transmission of any packet.
    Request,
}

/// What a receiver tells its sender about one transmission.
#[derive(Debug, Clone, Copy)]
#[repr(Rust, packed)]
pub(super) struct Feedback {
    pub(super) about: Transmission,
    /// Every packet before this one has been received.
    pub(super) cumulative: Psn,
    /// The arrivals of a selective acknowledgement, or the bytes of a credit.
    pub(super) count: u64,
    pub(super) kind: FeedbackKind,
    pub(super) is_marked: bool,
    /// Repeats `Data::timeouts` of the latest packet to arrive.
    pub(super) timeouts: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum FeedbackKind {
    Ack,
    /// Acknowledges the first `count` packets to arrive, in whatever order they came.
    SelectiveAck,
    Nak,
    /// The packet came without its payload.
    Trim,
    TrimAtLastHop,
    /// The sender may send `count` bytes, counted from the start.
    Credit,
    /// Only returns the mark of a packet that was discarded.
    CongestionNotification,
}

impl FeedbackKind {
    pub(super) fn is_trim(self) -> bool {
        matches!(self, Self::Trim | Self::TrimAtLastHop)
    }
}

impl Packet {
    /// Fills memory that a real packet is then copied to.
    pub(super) const BLANK: Self = Self::new(
        ConnectionId::FIRST,
        0,
        Cursor::HOP_BY_HOP,
        Body::Notice(Notice::CreditLost(Loss::Random)),
    );

    /// A packet that has crossed no link yet.
    #[inline]
    pub(super) const fn new(
        connection: ConnectionId,
        bytes: u32,
        cursor: Cursor,
        body: Body,
    ) -> Self {
        Self {
            connection,
            bytes,
            ingress: None,
            cursor,
            hop: 0,
            path: 0,
            arrival_offset: 0,
            body,
        }
    }

    /// Whether the packet crosses the fabric with nothing but a header.
    #[inline]
    pub(super) fn is_control(&self) -> bool {
        match &self.body {
            Body::Data(data) => data.content != Content::Payload,
            Body::Feedback(_) => true,
            _ => false,
        }
    }

    #[inline]
    pub(super) fn is_fetch(&self) -> bool {
        matches!(self.body, Body::Fetch { .. })
    }

    /// The PSN of the payload or trimmed packet that this is.
    pub(super) fn psn(&self) -> Option<Psn> {
        match self.body {
            Body::Inner { psn, .. } | Body::Fetch { psn, .. } | Body::Store { psn, .. } => {
                Some(psn)
            }
            Body::Data(data) if data.content != Content::Request => Some(data.sent.psn),
            _ => None,
        }
    }
}
