//! The records of what a connection has under way. Each kind forms a linked list in the order of sending.

use crate::event::{Key, NONE};
use crate::units::Duration;
use std::ops::Range;

/// Packets are numbered through all messages of a connection. An empty message has one empty packet.
///
/// What each chunk needs comes first, and fills one cache line.
#[derive(Debug, Clone)]
#[repr(C, align(64))]
pub(in crate::engine::chunk) struct Message {
    pub(in crate::engine::chunk) connection: u32,
    pub(in crate::engine::chunk) next: u32,
    pub(in crate::engine::chunk) packets: Range<u64>,
    /// Packets per train on a contended connection.
    pub(in crate::engine::chunk) chunk: u32,
    /// The payload of its last packet.
    pub(in crate::engine::chunk) last: u16,
    /// Whether its connection still has to wait for `pause` before it.
    pub(in crate::engine::chunk) awaits_pause: bool,
    /// What has not reached the GPU.
    pub(in crate::engine::chunk) missing_packets: u64,
    pub(in crate::engine::chunk) missing_bytes: u64,
    /// When the latest part reaches the GPU.
    pub(in crate::engine::chunk) stored: Duration,
    pub(in crate::engine::chunk) key: Key,
    pub(in crate::engine::chunk) delay: Duration,
    pub(in crate::engine::chunk) pause: Duration,
    pub(in crate::engine::chunk) tag: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::engine::chunk) enum Stage {
    /// Crossing ports event by event.
    Flying,
    /// Sent whole, with its times worked out.
    Express,
    /// At the receiver or lost, as a chunk or sent whole, but perhaps behind an earlier flight.
    Arrived,
    Landed,
    /// The receiver has dealt with it.
    Received,
}

/// One transmission of a run of packets, from leaving until the sender has heard of it.
#[derive(Debug, Clone)]
pub(in crate::engine::chunk) struct Flight {
    pub(in crate::engine::chunk) connection: u32,
    pub(in crate::engine::chunk) next: u32,
    /// Gone by now, if the flight only repeats packets that had arrived.
    pub(in crate::engine::chunk) message: u32,
    pub(in crate::engine::chunk) key: Key,
    pub(in crate::engine::chunk) sequence: u64,
    pub(in crate::engine::chunk) packets: u32,
    /// How many of the first packets reached the receiver.
    pub(in crate::engine::chunk) arrived: u32,
    pub(in crate::engine::chunk) last: u16,
    pub(in crate::engine::chunk) route: u16,
    pub(in crate::engine::chunk) stage: Stage,
    /// Whether it is the first that can show the receiver a gap.
    pub(in crate::engine::chunk) follows_loss: bool,
    /// Whether the receiver has no use for it, so that it is no sign of progress.
    pub(in crate::engine::chunk) is_futile: bool,
    /// The hop that loses its last packet, or `NONE`.
    pub(in crate::engine::chunk) lost_hop: u32,
    pub(in crate::engine::chunk) start: Duration,
    /// At the receiver.
    pub(in crate::engine::chunk) head: Duration,
    pub(in crate::engine::chunk) tail: Duration,
    pub(in crate::engine::chunk) acked_at: Duration,
    /// Of a flight sent whole: its one event, and when its tail reaches the GPU.
    pub(in crate::engine::chunk) lands_at: Duration,
    pub(in crate::engine::chunk) stored: Duration,
}

impl Flight {
    pub(in crate::engine::chunk) fn payload_of(&self, packets: Range<u32>, mtu: u64) -> u64 {
        let has_last = packets.end == self.packets && !packets.is_empty();
        packets.len() as u64 * mtu
            - if has_last {
                mtu - u64::from(self.last)
            } else {
                0
            }
    }

    pub(in crate::engine::chunk) fn part(&self, packets: Range<u32>, mtu: u64) -> Self {
        let has_last = packets.end == self.packets;
        Self {
            sequence: self.sequence + u64::from(packets.start),
            packets: packets.len() as u32,
            last: if has_last { self.last } else { mtu as u16 },
            follows_loss: self.follows_loss && packets.start == 0,
            lost_hop: if has_last { self.lost_hop } else { NONE },
            next: NONE,
            ..self.clone()
        }
    }
}
