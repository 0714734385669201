//! How far ahead of the wire a NIC reads from its GPU, where the host's links can hold it up.

use super::Psn;
use crate::units::Instant;

/// One chunk is leaving the NIC while the next is read.
const SPARE_CHUNKS: u64 = 2;

#[derive(Debug)]
pub(crate) struct Fetcher {
    /// The packets that are on the host's links when those have no queues.
    covering: u64,
    /// The ends of the packets that have been asked for, and that have begun to reach the NIC.
    requested: Psn,
    arrived: Psn,
    /// The first packet of the latest chunk to arrive, and when its last is there.
    latest_start: Psn,
    latest_tail: Instant,
    /// Whether the fetcher is queued at the GPU's port, and the packets left in its round-robin
    /// turn there.
    pub(crate) awaits_turn: bool,
    pub(crate) deficit: i32,
}

impl Fetcher {
    /// The packets before `start` have left the NIC already.
    pub(crate) fn new(start: Psn, covering: u64) -> Self {
        Self {
            covering,
            requested: start,
            arrived: start,
            latest_start: start,
            latest_tail: Instant::START,
            awaits_turn: false,
            deficit: 0,
        }
    }

    pub(crate) fn requested(&self) -> Psn {
        self.requested
    }

    pub(crate) fn arrived(&self) -> Psn {
        self.arrived
    }

    /// Whether to read on, when the packets before `sent` have left the NIC.
    ///
    /// It keeps far enough ahead to feed the wire, even if every second packet is nearly empty.
    /// While queues starve the wire, it goes up to `longest_lead` ahead.
    pub(crate) fn wants_more(&self, sent: Psn, chunk: u64, longest_lead: u64) -> bool {
        let lead = self.requested - sent;
        let is_starving = self.arrived == sent;
        lead < 2 * self.covering + SPARE_CHUNKS * chunk || (is_starving && lead < longest_lead)
    }

    pub(crate) fn request(&mut self, packets: u64) {
        self.requested += packets;
    }

    /// The head of a chunk reaches the NIC.
    pub(crate) fn arrive(&mut self, packets: u32, tail: Instant) {
        self.latest_start = self.arrived;
        self.latest_tail = tail;
        self.arrived += u64::from(packets);
        debug_assert!(self.arrived <= self.requested);
    }

    /// The earliest time at which the packet before `end` can leave the NIC.
    pub(crate) fn ready_at(&self, end: Psn) -> Instant {
        if end > self.latest_start {
            self.latest_tail
        } else {
            Instant::START
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_further_ahead_only_while_the_wire_starves() {
        let mut fetcher = Fetcher::new(0, 3);
        fetcher.request(10);
        assert!(fetcher.wants_more(0, 2, 100), "nothing has arrived");
        fetcher.arrive(2, Instant(50));
        assert!(
            !fetcher.wants_more(0, 2, 100),
            "2 × 3 + 2 × 2 packets are enough"
        );
        assert!(fetcher.wants_more(1, 2, 100));
        assert_eq!(fetcher.ready_at(2), Instant(50));
    }
}
