//! Ultra Ethernet's selective acknowledgements, of which one stands for several packets.
//!
//! A real one holds a map of 64 packets and the count of all bytes received. Here it holds the count
//! of packets, and the sender looks up which those were. That is a map without a limit.

use crate::engine::packet::header::{Data, Psn};
use std::collections::VecDeque;

/// It acknowledges at least once in so many bytes on the wire.
const BYTES_PER_ACK: u64 = 16_384;

#[derive(Default)]
pub(super) struct Coalescer {
    /// The packets that have arrived and that the sender has not heard of, in their order.
    unheard: VecDeque<Psn>,
    /// How many came before those.
    heard: u64,
    unacknowledged_bytes: u64,
    /// A packet asked for an acknowledgement while some before it were missing.
    awaits_gaps: bool,
}

/// What a receiver has found of a packet.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub(super) bytes: u32,
    pub(super) is_duplicate: bool,
    pub(super) leaves_gaps: bool,
}

impl Coalescer {
    /// Returns the count of packets to acknowledge, if an acknowledgement is due.
    #[inline]
    pub(super) fn note(&mut self, data: &Data, arrival: Arrival) -> Option<u64> {
        if !arrival.is_duplicate {
            self.unheard.push_back(data.sent.psn);
            self.unacknowledged_bytes += u64::from(arrival.bytes);
        }
        let arrivals = self.heard + self.unheard.len() as u64;
        let closes_gaps = self.awaits_gaps && !arrival.leaves_gaps;
        self.awaits_gaps = (self.awaits_gaps || data.wants_ack) && arrival.leaves_gaps;
        let is_urgent = data.wants_ack || data.is_marked || arrival.is_duplicate || closes_gaps;
        if !is_urgent && arrivals > 1 && self.unacknowledged_bytes < BYTES_PER_ACK {
            return None;
        }
        self.unacknowledged_bytes = 0;
        Some(arrivals)
    }

    /// The packets that an acknowledgement of so many is the first to tell of.
    #[inline]
    pub(super) fn hear(&mut self, arrivals: u64) -> impl Iterator<Item = Psn> {
        let news = arrivals.saturating_sub(self.heard);
        self.heard += news;
        self.unheard.drain(..news as usize)
    }
}
