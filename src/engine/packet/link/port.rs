//! The sending end of a link: who goes next, and how long the link is busy.

use crate::engine::messages::ConnectionId;
use crate::engine::packet::header::Packet;
use crate::units::{Duration, Instant};
use std::collections::VecDeque;

/// A connection that begins at a port. It makes a packet only when its turn comes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Sender { connection: ConnectionId, path: u16 },
    Fetcher(ConnectionId),
}

pub(crate) enum Turn {
    Queued(Packet),
    Source(Source),
}

/// Serves its sources round robin by packet. The queue of passing packets takes one turn.
#[derive(Default)]
pub(crate) struct Port {
    queue: VecDeque<Packet>,
    queued_bytes: u64,
    sources: VecDeque<Source>,
    /// How many sources go before the queue. `None` until the round after the queue's turn begins.
    sources_ahead: Option<u32>,
    free_at: Instant,
    /// The part of a picosecond that rounding has left over, so that the rate is exact.
    remainder: f64,
    sent_bytes: u64,
}

impl Port {
    pub(crate) fn enqueue(&mut self, packet: Packet) {
        self.queued_bytes += u64::from(packet.bytes);
        self.queue.push_back(packet);
    }

    pub(crate) fn line_up(&mut self, source: Source) {
        self.sources.push_back(source);
    }

    pub(crate) fn next_turn(&mut self) -> Option<Turn> {
        let sources_ahead = self.sources_ahead.unwrap_or(self.sources.len() as u32);
        if sources_ahead == 0
            && let Some(packet) = self.queue.pop_front()
        {
            self.queued_bytes -= u64::from(packet.bytes);
            self.sources_ahead = None;
            return Some(Turn::Queued(packet));
        }
        let source = self.sources.pop_front()?;
        self.sources_ahead = Some(sources_ahead.saturating_sub(1));
        Some(Turn::Source(source))
    }

    /// Puts bytes on the link from `start`, and returns when the last has left.
    pub(crate) fn transmit(&mut self, start: Instant, bytes: u32, picos_per_byte: f64) -> Instant {
        debug_assert!(start >= self.free_at, "a port sends one packet at a time");
        let exact = f64::from(bytes) * picos_per_byte + self.remainder;
        let rounded = Duration::from_picos(exact);
        self.remainder = exact - rounded.picos();
        self.sent_bytes += u64::from(bytes);
        self.free_at = start + rounded;
        self.free_at
    }

    pub(crate) fn has_work(&self) -> bool {
        !self.queue.is_empty() || !self.sources.is_empty()
    }

    pub(crate) fn free_at(&self) -> Instant {
        self.free_at
    }

    pub(crate) fn queue(&self) -> impl Iterator<Item = &Packet> {
        self.queue.iter()
    }

    /// Without the packet that is leaving.
    pub(crate) fn queued_bytes(&self) -> u64 {
        self.queued_bytes
    }

    pub(crate) fn waiting_sources(&self) -> usize {
        self.sources.len()
    }

    pub(crate) fn sent_bytes(&self) -> u64 {
        self.sent_bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::packet::header::Leg;
    use crate::topology::LinkId;

    #[test]
    fn all_passing_traffic_takes_one_turn() {
        let mut port = Port::default();
        for psn in 0..3 {
            port.enqueue(Packet {
                connection: 9.into(),
                bytes: 100,
                link: LinkId::new(0),
                hop: 1,
                path: 0,
                leg: Leg::Fetch { psn },
            });
        }
        port.line_up(Source::Fetcher(0.into()));
        port.line_up(Source::Fetcher(1.into()));
        let mut order = String::new();
        for _ in 0..6 {
            match port.next_turn().unwrap() {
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
