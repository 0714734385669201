//! What waits in the queue.

use super::Notice;
use crate::units::Duration;

/// Packets of one message that travel together. Its head, the arrival of the first packet, is the event's time.
#[derive(Debug, Clone, Copy)]
pub(super) struct Train {
    /// When the last packet arrives.
    pub(super) tail: Duration,
    /// The hop that it takes next.
    pub(super) hop: u32,
    /// A message or a flight, as `record` says.
    pub(super) owner: u32,
    pub(super) packets: u32,
    /// The payload of the last packet; the others are full.
    pub(super) last: u16,
    pub(super) record: Record,
    /// Whether a queue has marked any of its packets.
    pub(super) is_marked: bool,
}

/// What keeps track of a train.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Record {
    /// Nothing can lose it any more, so its message only has to count it in.
    Message,
    Flight,
    /// A flight whose last packet some link ahead will lose.
    LosingFlight,
}

impl Train {
    #[inline]
    pub(super) fn payload(&self, mtu: u64) -> u64 {
        u64::from(self.packets - 1) * mtu + u64::from(self.last)
    }
}

/// Events that name a connection or flight may be stale; their handlers check the time that it expects.
#[derive(Debug, Clone, Copy)]
pub(super) enum Event {
    Train(Train),
    Serve {
        arbiter: u32,
    },
    Wake {
        connection: u32,
    },
    Idle {
        connection: u32,
    },
    Express {
        flight: u32,
    },
    Nak {
        connection: u32,
    },
    Timeout {
        connection: u32,
    },
    Congestion {
        connection: u32,
    },
    Pause {
        port: u32,
        is_paused: bool,
    },
    /// Room comes free at the far end of the port's link.
    Release {
        port: u32,
        bytes: u64,
    },
    /// An impairment starts or ends.
    Change,
    Reroute {
        as_of: Duration,
    },
    Sample {
        every: Duration,
    },
    Notice(Notice),
}

// Speed depends on an event and its time filling half a cache line.
const _: () = assert!(size_of::<Event>() == 24);
