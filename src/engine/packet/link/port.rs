//! The sending end of a link: who goes next, and how long the link is busy.

use crate::engine::messages::ConnectionId;
use crate::engine::packet::header::{Leg, Packet, PacketId, Packets};
use crate::engine::packet::priorities::Priority;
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

/// What waits at one priority. Sources are served round robin by packet, and the passing packets
/// together take one turn.
#[derive(Default)]
struct Queue {
    packets: VecDeque<PacketId>,
    bytes: u64,
    /// Most ports only forward, and never have one.
    line: Option<Box<Line>>,
}

impl Queue {
    #[inline]
    fn sources(&self) -> usize {
        self.line.as_ref().map_or(0, |line| line.sources.len())
    }
}

/// Serves the highest priority that has work and that flow control has not stopped.
///
/// Its fields keep their order, so that loading the first and the last loads them all.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Port {
    lowest: Queue,
    /// These are added when they are first used.
    higher: Vec<Queue>,
    /// These have a bit for each priority.
    waiting: u16,
    stopped: u16,
    queued_bytes: u64,
    /// The part of `queued_bytes` that NICs are reading from their GPUs.
    fetched_bytes: u64,
    peak_bytes: u64,
    free_at: Instant,
    /// The part of a picosecond that rounding has left over, so that the rate is exact.
    remainder: f64,
    sent_bytes: u64,
}

impl Port {
    #[inline]
    fn queue(&self, priority: Priority) -> Option<&Queue> {
        match priority.index().checked_sub(1) {
            None => Some(&self.lowest),
            Some(index) => self.higher.get(index),
        }
    }

    #[inline(always)]
    fn queue_mut(&mut self, priority: Priority) -> &mut Queue {
        let Some(index) = priority.index().checked_sub(1) else {
            return &mut self.lowest;
        };
        if index >= self.higher.len() {
            self.add_queues(index + 1);
        }
        &mut self.higher[index]
    }

    #[cold]
    fn add_queues(&mut self, count: usize) {
        self.higher.resize_with(count, Queue::default);
    }

    #[inline]
    pub(super) fn enqueue(&mut self, priority: Priority, id: PacketId, packet: &Packet) {
        let bytes = u64::from(packet.bytes);
        self.queued_bytes += bytes;
        self.peak_bytes = self.peak_bytes.max(self.queued_bytes);
        if let Leg::Fetch { .. } = packet.leg {
            self.fetched_bytes += bytes;
        }
        let queue = self.queue_mut(priority);
        queue.bytes += bytes;
        queue.packets.push_back(id);
        self.waiting |= 1 << priority.0;
    }

    #[inline]
    pub(crate) fn line_up(&mut self, priority: Priority, source: Source) {
        let line = self.queue_mut(priority).line.get_or_insert_default();
        line.sources.push_back(source);
        self.waiting |= 1 << priority.0;
    }

    #[inline]
    pub(super) fn next_turn(&mut self, packets: &Packets) -> Option<(Priority, Turn)> {
        let priority = Priority((self.waiting & !self.stopped).checked_ilog2()? as u8);
        let queue = self.queue_mut(priority);
        let has_packets = !queue.packets.is_empty();
        let turn = match queue.line.as_mut().and_then(|line| line.next(has_packets)) {
            Some(source) => Turn::Source(source),
            None => Turn::Queued(queue.packets.pop_front()?),
        };
        let packet = match turn {
            Turn::Queued(id) => Some(&packets[id]),
            Turn::Source(_) => None,
        };
        self.note_taken(priority, packet);
        Some((priority, turn))
    }

    /// Takes back the packet that joined a queue last.
    pub(super) fn take_newest(
        &mut self,
        priority: Priority,
        packets: &Packets,
    ) -> Option<PacketId> {
        let id = self.queue_mut(priority).packets.pop_back()?;
        self.note_taken(priority, Some(&packets[id]));
        Some(id)
    }

    /// A packet, or else a source, has left a queue.
    #[inline]
    fn note_taken(&mut self, priority: Priority, packet: Option<&Packet>) {
        let bytes = packet.map_or(0, |packet| u64::from(packet.bytes));
        self.queued_bytes -= bytes;
        if packet.is_some_and(|packet| matches!(packet.leg, Leg::Fetch { .. })) {
            self.fetched_bytes -= bytes;
        }
        let queue = self.queue_mut(priority);
        queue.bytes -= bytes;
        if queue.packets.is_empty() && queue.sources() == 0 {
            self.waiting &= !(1 << priority.0);
        }
    }

    #[inline]
    pub(super) fn set_stopped(&mut self, priority: Priority, is_stopped: bool) {
        self.stopped &= !(1 << priority.0);
        self.stopped |= u16::from(is_stopped) << priority.0;
    }

    #[inline]
    pub(crate) fn is_stopped(&self, priority: Priority) -> bool {
        self.stopped & (1 << priority.0) != 0
    }

    #[inline]
    pub(super) fn has_stopped_queue(&self) -> bool {
        self.stopped != 0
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
        self.waiting != 0
    }

    /// Whether it has work that flow control lets it do.
    #[inline]
    pub(crate) fn can_send(&self) -> bool {
        self.waiting & !self.stopped != 0
    }

    #[inline]
    pub(crate) fn free_at(&self) -> Instant {
        self.free_at
    }

    /// The oldest packet of the highest queue that has work.
    #[inline]
    pub(crate) fn front(&self) -> Option<PacketId> {
        let priority = Priority(self.waiting.checked_ilog2()? as u8);
        self.queue(priority)?.packets.front().copied()
    }

    /// The packets of one queue, from the oldest.
    #[inline]
    pub(crate) fn packets(&self, priority: Priority) -> impl Iterator<Item = PacketId> {
        self.queue(priority)
            .into_iter()
            .flat_map(|queue| queue.packets.iter().copied())
    }

    #[inline]
    pub(crate) fn bytes_at(&self, priority: Priority) -> u64 {
        self.queue(priority).map_or(0, |queue| queue.bytes)
    }

    pub(crate) fn peak_bytes(&self) -> u64 {
        self.peak_bytes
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
        self.lowest.sources() + self.higher.iter().map(Queue::sources).sum::<usize>()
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
            port.enqueue(Priority::LOWEST, id, &packets[id]);
        }
        port.line_up(Priority::LOWEST, Source::Fetcher(0.into()));
        port.line_up(Priority::LOWEST, Source::Fetcher(1.into()));
        let mut order = String::new();
        for _ in 0..6 {
            match port.next_turn(&packets).unwrap().1 {
                Turn::Queued(_) => order.push('q'),
                Turn::Source(source) => {
                    order.push('s');
                    port.line_up(Priority::LOWEST, source);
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
