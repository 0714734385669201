//! The state of connections. Between NICs, a [`Sender`] and a [`Receiver`] share nothing but packets.
//! Inside a node, where nothing is lost, an [`InnerConnection`] does the work of both.

mod coalescer;
mod fetcher;
mod inner;
mod messages;
mod pacer;
mod reassembly;
mod received;
mod receiver;
mod recovery;
mod restart;
mod sender;
mod sent;
mod timer;

pub(super) use fetcher::Fetcher;
pub(super) use inner::InnerConnection;
pub(super) use reassembly::{ArrivalRate, Delivery, Reassemblies};
pub(super) use received::Reception;
pub(super) use receiver::{Receiver, WayBack};
pub(super) use sender::{NextPacket, Sender};

use super::link::Outage;
use crate::event::id_type;
use crate::topology::LinkId;

id_type! {
    /// Like the next three ids, this one counts within a partition.
    pub(super) struct SenderId;
}
id_type! {
    pub(super) struct ReceiverId;
}
id_type! {
    pub(super) struct InnerId;
}
id_type! {
    pub(super) struct ReassemblyId;
}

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
