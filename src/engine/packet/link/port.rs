//! The sending end of a link: who goes next, and how long the link is busy.

use crate::engine::messages::ConnectionId;
use crate::engine::packet::header::{Leg, Packet, PacketId, Packets};
use crate::units::{Duration, Instant};
use std::collections::VecDeque;

/// A connection that begins at a port. It makes a packet only when its turn comes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Sender { connection: ConnectionId, path: u16 },
    Fetcher(ConnectionId),
}

pub(crate) enum Turn {
    Queued(PacketId),
    Source(Source),
}

/// The sources that wait at a port, in the order of their turns.
#[derive(Default)]
struct Line {
    sources: VecDeque<Source>,
    /// How many go before the port's queue. `None` until the round after the queue's turn begins.
    ahead_of_queue: Option<usize>,
}

impl Line {
    fn next(&mut self, has_queue: bool) -> Option<Source> {
        let ahead = self.ahead_of_queue.unwrap_or(self.sources.len());
        if ahead == 0 && has_queue {
            self.ahead_of_queue = None;
            return None;
        }
        self.ahead_of_queue = Some(ahead.saturating_sub(1));
        self.sources.pop_front()
    }
}

/// Serves its sources round robin by packet. The queue of passing packets takes one turn.
#[derive(Default)]
pub(crate) struct Port {
    queue: VecDeque<PacketId>,
    queued_bytes: u64,
    /// The part of `queued_bytes` that NICs are reading from their GPUs.
    fetched_bytes: u64,
    /// Most ports only forward, and never have one.
    line: Option<Box<Line>>,
    free_at: Instant,
    /// The part of a picosecond that rounding has left over, so that the rate is exact.
    remainder: f64,
    sent_bytes: u64,
}

impl Port {
    #[inline]
    pub(crate) fn enqueue(&mut self, id: PacketId, packet: &Packet) {
        self.queued_bytes += u64::from(packet.bytes);
        if let Leg::Fetch { .. } = packet.leg {
            self.fetched_bytes += u64::from(packet.bytes);
        }
        self.queue.push_back(id);
    }

    #[inline]
    pub(crate) fn line_up(&mut self, source: Source) {
        self.line.get_or_insert_default().sources.push_back(source);
    }

    #[inline]
    pub(crate) fn next_turn(&mut self, packets: &Packets) -> Option<Turn> {
        if let Some(line) = &mut self.line
            && let Some(source) = line.next(!self.queue.is_empty())
        {
            return Some(Turn::Source(source));
        }
        let id = self.queue.pop_front()?;
        let packet = &packets[id];
        self.queued_bytes -= u64::from(packet.bytes);
        if let Leg::Fetch { .. } = packet.leg {
            self.fetched_bytes -= u64::from(packet.bytes);
        }
        Some(Turn::Queued(id))
    }

    /// Puts bytes on the link from `start`, and returns when the last has left.
    #[inline]
    pub(crate) fn transmit(&mut self, start: Instant, bytes: u32, picos_per_byte: f64) -> Instant {
        debug_assert!(start >= self.free_at, "a port sends one packet at a time");
        let exact = f64::from(bytes) * picos_per_byte + self.remainder;
        let rounded = Duration::from_picos(exact);
        self.remainder = exact - rounded.picos();
        self.sent_bytes += u64::from(bytes);
        self.free_at = start + rounded;
        self.free_at
    }

    #[inline]
    pub(crate) fn has_work(&self) -> bool {
        !self.queue.is_empty() || self.waiting_sources() > 0
    }

    #[inline]
    pub(crate) fn free_at(&self) -> Instant {
        self.free_at
    }

    #[inline]
    pub(crate) fn queue(&self) -> &VecDeque<PacketId> {
        &self.queue
    }

    /// Without the packet that is leaving.
    #[inline]
    pub(crate) fn queued_bytes(&self) -> u64 {
        self.queued_bytes
    }

    /// The queued bytes that are not on their way from a GPU to its NIC.
    pub(crate) fn queued_bytes_but_fetches(&self) -> u64 {
        self.queued_bytes - self.fetched_bytes
    }

    #[inline]
    pub(crate) fn waiting_sources(&self) -> usize {
        self.line.as_ref().map_or(0, |line| line.sources.len())
    }

    #[inline]
    pub(crate) fn sent_bytes(&self) -> u64 {
        self.sent_bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::topology::LinkId;

    #[test]
    fn all_passing_traffic_takes_one_turn() {
        let mut port = Port::default();
        let mut packets = Packets::default();
        for psn in 0..3 {
            let id = packets.insert(Packet {
                connection: 9.into(),
                bytes: 100,
                link: LinkId::new(0),
                hop: 1,
                path: 0,
                leg: Leg::Fetch { psn },
            });
            port.enqueue(id, &packets[id]);
        }
        port.line_up(Source::Fetcher(0.into()));
        port.line_up(Source::Fetcher(1.into()));
        let mut order = String::new();
        for _ in 0..6 {
            match port.next_turn(&packets).unwrap() {
                Turn::Queued(_) => order.push('q'),
                Turn::Source(source) => {
                    order.push('s');
                    port.line_up(source);
                }
            }
        }
        assert_eq!(order, "ssqssq");
        assert_eq!(port.queued_bytes(), 100);
    }

    #[test]
    fn rounding_does_not_add_up() {
        let mut port = Port::default();
        for _ in 0..1000 {
            port.transmit(port.free_at(), 1, 1.4);
        }
        assert_eq!(port.free_at(), Instant(1400));
    }
}
