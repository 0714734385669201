//! One partition's own events: earliest first, and first in, first out on ties.

use crate::engine::packet::congestion::GranterId;
use crate::engine::packet::connection::SenderId;
use crate::engine::packet::header::Packet;
use crate::engine::packet::link::PortId;
use crate::event::id_type;
use crate::units::Instant;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use typed_index_collections::TiVec;

/// An event is packed into 32 bits, of which its id has so many.
const ID_BITS: u32 = 29;
/// A heap of fewer events than this is quick enough.
const FEW_EVENTS: usize = 128;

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
    heap: BinaryHeap<Reverse<u128>>,
    /// In a large partition most events come in time order, and those need no heap.
    in_order: VecDeque<u128>,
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
        let entry = u128::from(at.0) << 64 | u128::from(low);
        let is_large = self.heap.len() + self.in_order.len() >= FEW_EVENTS;
        // A timer is so far ahead that no later event could follow it.
        let is_near = !matches!(event, Event::TimerCheck(_));
        if is_large && is_near && self.in_order.back().is_none_or(|&last| last <= entry) {
            self.in_order.push_back(entry);
        } else {
            self.heap.push(Reverse(entry));
        }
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

    #[inline(always)]
    fn first_of_heap(&self) -> u128 {
        self.heap.peek().map_or(u128::MAX, |entry| entry.0)
    }

    #[inline(always)]
    pub(super) fn next_time(&self) -> Instant {
        let time_of = |entry: u128| Instant((entry >> 64) as u64);
        let first = time_of(self.first_of_heap());
        self.in_order
            .front()
            .map_or(first, |&entry| first.min(time_of(entry)))
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<Event> {
        let entry = match self.in_order.front() {
            Some(&entry) if entry < self.first_of_heap() => self.in_order.pop_front()?,
            _ => self.heap.pop()?.0,
        };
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

    #[test]
    fn a_large_agenda_keeps_time_order() {
        let times: Vec<u64> = (0..1000u64)
            .map(|index| index / 2 + index * index % 7 * 9)
            .collect();
        let mut agenda = Agenda::default();
        for (port, &at) in times.iter().enumerate() {
            agenda.push(Instant(at), Event::Dequeue(port.into()));
        }
        assert!(!agenda.in_order.is_empty());
        let mut ports: Vec<usize> = (0..times.len()).collect();
        ports.sort_by_key(|&port| times[port]);
        for port in ports {
            assert_eq!(agenda.next_time(), Instant(times[port]));
            assert_eq!(agenda.pop(), Some(Event::Dequeue(port.into())));
        }
    }
}
