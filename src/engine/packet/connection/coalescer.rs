//! Ultra Ethernet's selective acknowledgements, of which one stands for several packets.
//!
//! A real one holds a map of 64 packets and the count of all bytes received. Here it holds the count
//! of packets, and notices tell the sender which those were. That is a map without a limit.

use crate::engine::packet::header::{Data, Psn, Selection};
use smallvec::SmallVec;

/// The receiver sends an ACK at least once per this many bytes on the wire.
const BYTES_PER_ACK: u64 = 16_384;

#[derive(Default)]
pub(super) struct Coalescer {
    /// How many packets have arrived, without duplicates.
    arrivals: u64,
    /// The packets that have arrived since the last acknowledgement.
    unacknowledged: SmallVec<[Psn; 4]>,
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
            self.arrivals += 1;
            self.unacknowledged.push(data.sent.psn);
            self.unacknowledged_bytes += u64::from(arrival.bytes);
        }
        let arrivals = self.arrivals;
        let closes_gaps = self.awaits_gaps && !arrival.leaves_gaps;
        self.awaits_gaps = (self.awaits_gaps || data.wants_ack) && arrival.leaves_gaps;
        let is_urgent = data.wants_ack || data.is_marked || arrival.is_duplicate || closes_gaps;
        if !is_urgent && arrivals > 1 && self.unacknowledged_bytes < BYTES_PER_ACK {
            return None;
        }
        self.unacknowledged_bytes = 0;
        Some(arrivals)
    }

    /// Takes some of the packets that the latest acknowledgement covers, and `cumulative` does not.
    pub(super) fn next_selection(&mut self, cumulative: Psn) -> Option<Selection> {
        let beyond_gap = self.unacknowledged.iter().filter(|&&psn| psn >= cumulative);
        let Some(&first) = beyond_gap.min() else {
            self.unacknowledged.clear();
            return None;
        };
        let mut map = 0;
        self.unacknowledged.retain(|&mut psn| {
            if (first..first + u64::from(u64::BITS)).contains(&psn) {
                map |= 1 << (psn - first);
            }
            psn >= first + u64::from(u64::BITS)
        });
        Some(Selection {
            first,
            map,
            arrivals: self.arrivals,
        })
    }
}
