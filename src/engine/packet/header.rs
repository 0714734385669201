//! Packets, and what their headers say.

use crate::engine::messages::ConnectionId;
use crate::event::{Arena, id_type};
use crate::topology::LinkId;
use crate::units::Duration;

id_type! {
    /// A packet that is under way. Events and queues hold only this, so that they are small.
    pub(super) struct PacketId;
}

pub(super) type Packets = Arena<PacketId, Packet>;

/// A packet sequence number. It counts a connection's packets over all its messages.
pub(super) type Psn = u64;

/// One sending of a packet. A resend has the same PSN and a new serial number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Transmission {
    pub(super) psn: Psn,
    /// How many packets the connection had sent before, with resends.
    pub(super) serial: u64,
}

/// It is aligned to lie in one cache line.
#[derive(Debug, Clone, Copy)]
#[repr(align(64))]
pub(super) struct Packet {
    pub(super) connection: ConnectionId,
    /// Its size on the link, with any header.
    pub(super) bytes: u32,
    /// The link that it entered last. It means nothing until the leg's first link is entered.
    pub(super) link: LinkId,
    /// How many links it has crossed on this leg.
    pub(super) hop: u16,
    /// Which of its connection's distinct paths it takes.
    pub(super) path: u16,
    pub(super) leg: Leg,
}

/// The part of its journey that a packet is on.
#[derive(Debug, Clone, Copy)]
pub(super) enum Leg {
    /// From the GPU to the sending NIC.
    Fetch { psn: Psn },
    /// From the sender to the receiver, which are NICs, or GPUs if they share a node.
    Data(Data),
    /// From the receiving NIC to the GPU.
    Store {
        psn: Psn,
        wire_hops: u16,
        entered_by: LinkId,
    },
    /// From the receiver back to the sender.
    Feedback(Feedback),
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Data {
    pub(super) sent: Transmission,
    pub(super) payload: u16,
    /// The latency of the way back over the links that it has crossed.
    pub(super) return_latency: Duration,
    /// Whether a port has marked it as congested (ECN).
    pub(super) is_marked: bool,
    pub(super) cargo: Cargo,
    /// Whether a receiver that gathers its acknowledgements must send one for this packet.
    pub(super) wants_ack: bool,
    /// Under receiver credits, the bytes that the sender asks for, counted from the start.
    pub(super) request: u64,
}

/// What a packet to the receiver holds beside its header.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Cargo {
    Payload,
    /// A full queue has cut the payload off.
    Trimmed {
        at_last_hop: bool,
    },
    /// It only asks for credit, and is no transmission of any packet.
    Request,
}

/// What a receiver tells its sender about one transmission.
#[derive(Debug, Clone, Copy)]
pub(super) struct Feedback {
    pub(super) kind: FeedbackKind,
    pub(super) about: Transmission,
    /// Every packet before this one has been received.
    pub(super) cumulative: Psn,
    pub(super) is_marked: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum FeedbackKind {
    Ack,
    /// Acknowledges the first so many packets to arrive, in whatever order they came.
    SelectiveAck {
        arrivals: u64,
    },
    Nak,
    /// The packet came without its payload.
    Trim {
        at_last_hop: bool,
    },
    /// The bytes that the sender may send, counted from the start.
    Credit {
        granted: u64,
    },
    /// Only returns the mark of a packet that was discarded.
    CongestionNotice,
}

const _: () = assert!(size_of::<Packet>() == 64);

impl Packet {
    /// Whether it crosses the fabric with nothing but a header.
    #[inline]
    pub(super) fn is_control(&self) -> bool {
        match &self.leg {
            Leg::Data(data) => data.cargo != Cargo::Payload,
            Leg::Feedback(_) => true,
            Leg::Fetch { .. } | Leg::Store { .. } => false,
        }
    }

    /// The link against whose buffer a waiting packet counts, under flow control.
    pub(super) fn ingress(&self) -> Option<LinkId> {
        match self.leg {
            Leg::Store { entered_by, .. } => Some(entered_by),
            Leg::Data(_) | Leg::Feedback(_) if self.hop > 0 => Some(self.link),
            _ => None,
        }
    }
}
