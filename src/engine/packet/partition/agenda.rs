//! One partition's own events: earliest first, and first in, first out on ties.

use crate::engine::packet::congestion::GranterId;
use crate::engine::packet::connection::SenderId;
use crate::engine::packet::header::Packet;
use crate::engine::packet::link::PortId;
use crate::event::id_type;
use crate::units::Instant;
use std::{cmp::Reverse, collections::BinaryHeap};
use typed_index_collections::TiVec;

/// An event is packed into 32 bits, of which its id has so many.
const ID_BITS: u32 = 29;

id_type! {
    /// A packet on a link whose two ends are in one partition.
    pub(super) struct PacketId;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Event {
    Arrival(PacketId),
    /// A port may start its next packet.
    Dequeue(PortId),
    /// A packet has left the ingress buffer of this port.
    Release(PortId),
    /// A retransmission timer may have run out.
    TimerCheck(SenderId),
    /// A receiver may deal out its next credit.
    Grant(GranterId),
    /// The workload has handed over messages. This comes after all other events of its instant.
    Submission,
}

impl Event {
    #[inline]
    fn pack(self) -> u32 {
        let (kind, id): (u32, usize) = match self {
            Self::Arrival(packet) => (0, packet.into()),
            Self::Dequeue(port) => (1, port.into()),
            Self::Release(port) => (2, port.into()),
            Self::TimerCheck(sender) => (3, sender.into()),
            Self::Grant(granter) => (4, granter.into()),
            Self::Submission => (5, 0),
        };
        kind << ID_BITS | id as u32
    }

    #[inline]
    fn unpack(bits: u32) -> Self {
        let id = (bits % (1 << ID_BITS)) as usize;
        match bits >> ID_BITS {
            0 => Self::Arrival(id.into()),
            1 => Self::Dequeue(id.into()),
            2 => Self::Release(id.into()),
            3 => Self::TimerCheck(id.into()),
            4 => Self::Grant(id.into()),
            _ => Self::Submission,
        }
    }
}

/// An entry is one integer of time, sequence number and event, so comparing takes no branch.
#[derive(Default)]
pub(super) struct Agenda {
    entries: BinaryHeap<Reverse<u128>>,
    sequence: u32,
    /// The packets that `Event::Arrival` names, and the places among them that are free.
    packets: TiVec<PacketId, Packet>,
    free: Vec<PacketId>,
}

impl Agenda {
    #[inline]
    pub(super) fn push(&mut self, at: Instant, event: Event) {
        self.sequence = self.sequence.wrapping_add(1);
        let sequence = match event {
            Event::Submission => u32::MAX,
            _ => self.sequence,
        };
        let low = u64::from(sequence) << 32 | u64::from(event.pack());
        self.entries
            .push(Reverse(u128::from(at.0) << 64 | u128::from(low)));
    }

    /// Returns the copy of the packet that will arrive.
    #[inline(always)]
    pub(super) fn push_arrival(&mut self, at: Instant, packet: &Packet) -> &mut Packet {
        let id = self
            .free
            .pop()
            .unwrap_or_else(|| self.packets.push_and_get_key(*packet));
        self.push(at, Event::Arrival(id));
        let copy = &mut self.packets[id];
        *copy = *packet;
        copy
    }

    #[inline(always)]
    pub(super) fn take_packet(&mut self, id: PacketId) -> Packet {
        self.free.push(id);
        self.packets[id]
    }

    #[inline]
    pub(super) fn next_time(&self) -> Instant {
        let first = self.entries.peek();
        first.map_or(Instant::NEVER, |entry| Instant((entry.0 >> 64) as u64))
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<Event> {
        let Reverse(entry) = self.entries.pop()?;
        Some(Event::unpack(entry as u32))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_keep_their_order_and_a_submission_comes_last() {
        let events = [
            Event::Grant(7.into()),
            Event::Arrival(3.into()),
            Event::Dequeue(0.into()),
        ];
        let mut agenda = Agenda::default();
        agenda.push(Instant(9), Event::Release(1.into()));
        agenda.push(Instant(5), Event::Submission);
        for event in events {
            agenda.push(Instant(5), event);
        }
        let popped: Vec<Event> = std::iter::from_fn(|| agenda.pop()).collect();
        assert_eq!(popped[..3], events);
        assert_eq!(popped[3..], [Event::Submission, Event::Release(1.into())]);
    }
}
