//! What waits at a port, and who goes next.

use crate::engine::packet::connection::{InnerId, SenderId};
use crate::engine::packet::header::Packet;
use crate::engine::packet::priorities::Priority;
use crate::engine::packet::routing::PathStart;
use crate::event::insert_in_time_order;
use crate::units::Instant;
use std::collections::VecDeque;

/// A connection that begins at a port. A source makes a packet only when its turn comes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Sender(SenderId, PathStart),
    Fetcher(SenderId),
    Inner(InnerId),
}

/// Who goes next at a port.
pub(crate) enum Next {
    /// The oldest packet of the queue.
    Packet,
    Source(Source),
}

/// The sources that wait at one priority, in the order of their turns.
#[derive(Default)]
struct RoundRobin {
    sources: VecDeque<Source>,
    /// How many sources go before the passing packets. `None` until the next round begins.
    ahead_of_packets: Option<usize>,
}

impl RoundRobin {
    #[inline(always)]
    fn next(&mut self, has_packets: bool) -> Option<Source> {
        let ahead = self.ahead_of_packets.unwrap_or(self.sources.len());
        if ahead == 0 && has_packets {
            self.ahead_of_packets = None;
            return None;
        }
        self.ahead_of_packets = Some(ahead.saturating_sub(1));
        self.sources.pop_front()
    }
}

/// What waits at one priority. Sources are served round robin by packet, and the passing packets
/// together take one turn.
#[derive(Default)]
struct Queue {
    packets: VecDeque<Packet>,
    bytes: u64,
    round_robin: RoundRobin,
}

impl Queue {
    #[inline(always)]
    fn is_empty(&self) -> bool {
        self.packets.is_empty() && self.round_robin.sources.is_empty()
    }
}

/// Serves the highest priority that has work and that flow control has not stopped.
#[repr(C)]
pub(crate) struct Queues {
    /// This mask and the next have a bit for each priority.
    waiting: u16,
    stopped: u16,
    bytes: u64,
    peak_bytes: u64,
    by_priority: Box<[Queue]>,
    /// The part of `bytes` that NICs are reading from their GPUs.
    fetched_bytes: u64,
    /// The sources that may not send yet, by the time from which they may.
    paced: VecDeque<(Instant, (Priority, Source))>,
}

impl Queues {
    pub(super) fn new(priorities: usize) -> Self {
        Self {
            waiting: 0,
            stopped: 0,
            bytes: 0,
            peak_bytes: 0,
            fetched_bytes: 0,
            paced: VecDeque::new(),
            by_priority: (0..priorities).map(|_| Queue::default()).collect(),
        }
    }

    #[inline(always)]
    pub(super) fn enqueue(&mut self, priority: Priority, packet: &Packet) {
        let bytes = u64::from(packet.bytes);
        self.bytes += bytes;
        self.peak_bytes = self.peak_bytes.max(self.bytes);
        if packet.is_fetch() {
            self.fetched_bytes += bytes;
        }
        self.waiting |= 1 << priority.0;
        let queue = &mut self.by_priority[priority.index()];
        queue.bytes += bytes;
        queue.packets.push_back(*packet);
    }

    #[inline(always)]
    pub(crate) fn line_up(&mut self, priority: Priority, source: Source) {
        self.waiting |= 1 << priority.0;
        self.by_priority[priority.index()]
            .round_robin
            .sources
            .push_back(source);
    }

    /// A source will line up at a later time.
    #[inline]
    pub(crate) fn pace(&mut self, until: Instant, priority: Priority, source: Source) {
        insert_in_time_order(&mut self.paced, until, (priority, source));
    }

    #[inline]
    pub(super) fn next_paced(&self) -> Instant {
        self.paced.front().map_or(Instant::NEVER, |(at, _)| *at)
    }

    /// Lines up the paced sources whose time has come.
    #[inline(always)]
    pub(crate) fn line_up_paced(&mut self, now: Instant) {
        while let Some(&(at, (priority, source))) = self.paced.front()
            && at <= now
        {
            self.paced.pop_front();
            self.line_up(priority, source);
        }
    }

    #[inline(always)]
    pub(crate) fn highest_ready(&self) -> Option<Priority> {
        Some(Priority(
            (self.waiting & !self.stopped).checked_ilog2()? as u8
        ))
    }

    /// Says who goes next. A source leaves the line with that.
    #[inline(always)]
    pub(crate) fn next(&mut self) -> Option<(Priority, Next)> {
        let priority = self.highest_ready()?;
        let queue = &mut self.by_priority[priority.index()];
        let Some(source) = queue.round_robin.next(!queue.packets.is_empty()) else {
            return Some((priority, Next::Packet));
        };
        if queue.is_empty() {
            self.waiting &= !(1 << priority.0);
        }
        Some((priority, Next::Source(source)))
    }

    /// The oldest packet of a queue that has one.
    #[inline(always)]
    pub(crate) fn oldest(&self, priority: Priority) -> &Packet {
        &self.by_priority[priority.index()].packets[0]
    }

    #[inline(always)]
    pub(crate) fn pop_oldest(&mut self, priority: Priority) -> Option<Packet> {
        self.take(priority, VecDeque::pop_front)
    }

    /// Takes back the packet that joined a queue last.
    pub(super) fn take_newest(&mut self, priority: Priority) -> Option<Packet> {
        self.take(priority, VecDeque::pop_back)
    }

    #[inline(always)]
    fn take(
        &mut self,
        priority: Priority,
        pop: impl FnOnce(&mut VecDeque<Packet>) -> Option<Packet>,
    ) -> Option<Packet> {
        let queue = &mut self.by_priority[priority.index()];
        let packet = pop(&mut queue.packets)?;
        let bytes = u64::from(packet.bytes);
        queue.bytes -= bytes;
        if queue.is_empty() {
            self.waiting &= !(1 << priority.0);
            // This moves the ring buffer back to its start, which is still in the cache.
            queue.packets.clear();
        }
        self.bytes -= bytes;
        if packet.is_fetch() {
            self.fetched_bytes -= bytes;
        }
        Some(packet)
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

    pub(crate) fn has_work(&self) -> bool {
        self.waiting != 0 || !self.paced.is_empty()
    }

    /// Whether the port has work that flow control lets it do.
    #[inline]
    pub(crate) fn can_send(&self) -> bool {
        self.waiting & !self.stopped != 0
    }

    /// The packets of one queue, from the oldest.
    pub(crate) fn packets(&self, priority: Priority) -> impl Iterator<Item = &Packet> {
        self.by_priority[priority.index()].packets.iter()
    }

    #[inline]
    pub(crate) fn bytes_at(&self, priority: Priority) -> u64 {
        self.by_priority[priority.index()].bytes
    }

    pub(super) fn peak_bytes(&self) -> u64 {
        self.peak_bytes
    }

    /// The bytes of all queues, without the packet that is leaving.
    #[inline]
    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The queued bytes that are on their way from a GPU to its NIC.
    #[inline]
    pub(super) fn fetched_bytes(&self) -> u64 {
        self.fetched_bytes
    }

    #[inline]
    pub(crate) fn waiting_sources(&self) -> usize {
        let queues = self.by_priority.iter();
        queues.map(|queue| queue.round_robin.sources.len()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::packet::header::Body;
    use crate::engine::packet::routing::Cursor;

    fn packet(bytes: u32) -> Packet {
        let body = Body::Fetch {
            sender: 0.into(),
            psn: 0,
        };
        Packet::new(9.into(), bytes, Cursor::HOP_BY_HOP, body)
    }

    #[test]
    fn all_passing_traffic_takes_one_turn() {
        let mut queues = Queues::new(1);
        for _ in 0..3 {
            queues.enqueue(Priority::LOWEST, &packet(100));
        }
        queues.line_up(Priority::LOWEST, Source::Fetcher(0.into()));
        queues.line_up(Priority::LOWEST, Source::Fetcher(1.into()));
        let mut order = String::new();
        for _ in 0..6 {
            match queues.next().unwrap().1 {
                Next::Packet => {
                    order.push('p');
                    queues.pop_oldest(Priority::LOWEST);
                }
                Next::Source(source) => {
                    order.push('s');
                    queues.line_up(Priority::LOWEST, source);
                }
            }
        }
        assert_eq!(order, "sspssp");
        assert_eq!(queues.bytes(), 100);
    }
}
