//! The record of a train that could be lost or broken up, from when it leaves until the sender
//! has heard of it.

use super::{MessageId, Psn, Run};
use crate::engine::chunk::route::{HopId, RouteIndex};
use crate::engine::messages::ConnectionId;
use crate::event::{Arena, Key, id_type};
use crate::units::Instant;
use std::ops::Range;

id_type! {
    // Packing lets a train's owner, with its kind, fit in five bytes.
    #[repr(Rust, packed)]
    pub(crate) struct FlightId;
}

pub(crate) type Flights = Arena<FlightId, Flight>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    UnderWay,
    /// The train has reached the receiver or is lost, but an earlier flight may still be under way.
    Arrived,
    /// The receiver has dealt with it.
    Received,
}

/// The times of a flight that was sent whole, which are known when it leaves.
#[derive(Debug, Clone, Copy)]
pub(crate) struct WholePassage {
    /// The time of the passage's only event.
    pub(crate) event_at: Instant,
    /// When the message's tail reaches the GPU.
    pub(crate) stored_at: Instant,
}

/// One transmission of a run of packets.
#[derive(Debug, Clone)]
pub(crate) struct Flight {
    pub(crate) connection: ConnectionId,
    /// The flight that left after it.
    pub(crate) next: Option<FlightId>,
    /// The message may be gone, if the flight only repeats packets that had arrived.
    pub(crate) message: MessageId,
    /// Addresses the message's jitter.
    pub(crate) key: Key,
    pub(crate) first_psn: Psn,
    pub(crate) packets: u32,
    /// How many of the first packets reached the receiver.
    pub(crate) arrived: u32,
    pub(crate) last_payload: u16,
    pub(crate) route: RouteIndex,
    pub(crate) stage: Stage,
    /// Whether this is the first flight that can show the receiver a gap.
    pub(crate) follows_loss: bool,
    /// Whether the receiver throws it away, so that it earns no acknowledgement. Until it arrives,
    /// this is a forecast.
    pub(crate) is_discarded: bool,
    /// The hop that loses its last packet.
    pub(crate) lost_at: Option<HopId>,
    pub(crate) left_at: Instant,
    /// When the first and last packets reach the receiver, and when the ACK reaches the sender. For
    /// a chunk, these times are known once it has arrived.
    pub(crate) head: Instant,
    pub(crate) tail: Instant,
    pub(crate) acked_at: Instant,
    /// A chunk has none, since it crosses ports event by event.
    pub(crate) whole: Option<WholePassage>,
}

impl Flight {
    /// The flight's packets from index `place` onwards.
    pub(crate) fn run_from(&self, place: u32) -> Run {
        Run {
            message: self.message,
            psns: self.first_psn + u64::from(place)..self.end_psn(),
        }
    }

    pub(crate) fn end_psn(&self) -> Psn {
        self.first_psn + u64::from(self.packets)
    }

    /// The end of the packets that reached the receiver.
    pub(crate) fn arrived_end(&self) -> Psn {
        self.first_psn + u64::from(self.arrived)
    }

    /// The packets that no link was drawn to lose.
    pub(crate) fn good_packets(&self) -> u32 {
        self.packets - u32::from(self.lost_at.is_some())
    }

    pub(crate) fn is_whole_and_under_way(&self) -> bool {
        self.whole.is_some() && self.stage == Stage::UnderWay
    }

    /// The payload of the packets with these places.
    pub(crate) fn payload_of(&self, places: Range<u32>, mtu: u64) -> u64 {
        let if_all_full = places.len() as u64 * mtu;
        if places.end == self.packets && !places.is_empty() {
            if_all_full - (mtu - u64::from(self.last_payload))
        } else {
            if_all_full
        }
    }

    /// A flight of only the packets with these places.
    pub(crate) fn part(&self, places: Range<u32>, mtu: u64) -> Self {
        let mut part = Self {
            next: None,
            first_psn: self.first_psn + u64::from(places.start),
            packets: places.len() as u32,
            follows_loss: self.follows_loss && places.start == 0,
            ..self.clone()
        };
        if places.end < self.packets {
            part.last_payload = mtu as u16;
            part.lost_at = None;
        }
        part
    }
}

/// A connection's flights, linked in the order sent.
#[derive(Default)]
pub(crate) struct FlightList {
    oldest: Option<FlightId>,
    newest: Option<FlightId>,
    /// The oldest that the receiver has not dealt with.
    next_to_receive: Option<FlightId>,
}

impl FlightList {
    #[inline]
    pub(crate) fn oldest(&self) -> Option<FlightId> {
        self.oldest
    }

    pub(crate) fn is_all_received(&self) -> bool {
        self.next_to_receive.is_none()
    }

    pub(crate) fn iter<'a>(&self, flights: &'a Flights) -> impl Iterator<Item = &'a Flight> {
        let ids = std::iter::successors(self.oldest, |&id| flights[id].next);
        ids.map(|id| &flights[id])
    }

    #[inline]
    pub(crate) fn push(&mut self, id: FlightId, flights: &mut Flights) {
        debug_assert!(flights[id].next.is_none());
        match self.newest.replace(id) {
            Some(newest) => flights[newest].next = Some(id),
            None => self.oldest = Some(id),
        }
        if self.next_to_receive.is_none() && flights[id].stage != Stage::Received {
            self.next_to_receive = Some(id);
        }
    }

    /// Takes the oldest flight out of the list, and leaves its record.
    #[inline]
    pub(crate) fn unlink_oldest(&mut self, flights: &mut Flights) -> Option<FlightId> {
        let id = self.oldest?;
        self.oldest = flights[id].next.take();
        if self.oldest.is_none() {
            self.newest = None;
        }
        Some(id)
    }

    /// Removes the oldest flight, if the receiver has dealt with it and `is_due` agrees.
    #[inline]
    pub(crate) fn pop_received(
        &mut self,
        flights: &mut Flights,
        is_due: impl FnOnce(&Flight) -> bool,
    ) -> Option<Flight> {
        let flight = &flights[self.oldest?];
        if flight.stage != Stage::Received || !is_due(flight) {
            return None;
        }
        let id = self.unlink_oldest(flights)?;
        Some(flights.remove(id))
    }

    /// Marks the next flight in order as received and returns it, if it has arrived.
    #[inline]
    pub(crate) fn receive_next(&mut self, flights: &mut Flights) -> Option<FlightId> {
        let id = self.next_to_receive?;
        let flight = &mut flights[id];
        if flight.stage != Stage::Arrived {
            return None;
        }
        flight.stage = Stage::Received;
        self.next_to_receive = flight.next;
        Some(id)
    }
}

#[cfg(test)]
impl Flight {
    /// A chunk whose first `arrived` packets have reached the receiver, for tests.
    pub(crate) fn of(psns: Range<Psn>, arrived: u32) -> Self {
        Self {
            connection: 0.into(),
            next: None,
            message: 0.into(),
            key: Key(0),
            first_psn: psns.start,
            packets: (psns.end - psns.start) as u32,
            arrived,
            last_payload: 1000,
            route: RouteIndex::default(),
            stage: Stage::Received,
            follows_loss: false,
            is_discarded: false,
            lost_at: None,
            left_at: Instant::START,
            head: Instant::START,
            tail: Instant::START,
            acked_at: Instant::START,
            whole: None,
        }
    }
}
