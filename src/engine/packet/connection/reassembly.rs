//! Counts each message's packets into the receiving GPU, and bounds when the next message can end.
//!
//! The workload may answer a delivery at once, and on any host. So no host may run past the earliest
//! time at which another can deliver. A message that lacks n packets cannot end before they have
//! crossed the last link, and is delivered its software delay later.

use super::ReassemblyId;
use crate::engine::messages::{ConnectionId, Outgoing, TransferId};
use crate::engine::packet::header::Psn;
use crate::engine::traffic::Tally;
use crate::event::Arena;
use crate::units::{Duration, Instant};
use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;

/// One attempt raises at most so many bounds.
const MOST_BOUNDS_RAISED: u32 = 16;
/// After an attempt that fails, so many calls pass for each bound that it raised. The cost for each
/// event then stays small, however many messages are about to end.
const CALLS_SKIPPED_PER_BOUND: u32 = 16;

/// The fastest that a connection's packets can be counted.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ArrivalRate {
    /// The least mean time between full packets. Zero is always safe.
    pub(crate) packet_time: Duration,
    /// The number of packets that can arrive at once, over parallel cables or because they are
    /// short.
    pub(crate) burst: u64,
}

struct Message {
    /// One past the last packet.
    end: Psn,
    missing_packets: u64,
    /// The bytes still to arrive. The count wraps around if too many bytes arrive.
    missing_bytes: u64,
    submitted_at: Instant,
    delay: Duration,
    transfer: TransferId,
}

/// A message that has wholly reached its GPU.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Delivery {
    pub(crate) at: Instant,
    pub(crate) connection: ConnectionId,
    pub(crate) transfer: TransferId,
    /// A self-check: whether the packets held exactly the message's bytes.
    pub(crate) is_whole: bool,
}

struct Reassembly {
    connection: ConnectionId,
    open: VecDeque<Message>,
    end: Psn,
    /// Messages are delivered in order, so the next is no earlier than this.
    last_delivery: Instant,
    rate: ArrivalRate,
    has_bound: bool,
    tally: Tally,
}

impl Reassembly {
    /// The earliest delivery of a message, if no packet is counted before `from`.
    fn earliest_delivery(&self, message: &Message, from: Instant) -> Instant {
        let packets = message.missing_packets.saturating_sub(self.rate.burst);
        from + self.rate.packet_time * packets + message.delay
    }
}

#[inline(never)]
fn find(open: &mut VecDeque<Message>, psn: Psn) -> &mut Message {
    let position = open.partition_point(|message| message.end <= psn);
    &mut open[position]
}

/// The receiving ends of one partition's connections.
#[derive(Default)]
pub(crate) struct Reassemblies {
    all: Arena<ReassemblyId, Reassembly>,
    /// A time before which each connection delivers nothing, for those that may deliver within a
    /// window of their last packet.
    bounds: BinaryHeap<Reverse<(Instant, ReassemblyId)>>,
    calls_to_skip: u32,
}

impl Reassemblies {
    pub(crate) fn open(&mut self, connection: ConnectionId, rate: ArrivalRate) -> ReassemblyId {
        self.all.insert(Reassembly {
            connection,
            open: VecDeque::new(),
            end: 0,
            last_delivery: Instant::START,
            rate,
            has_bound: false,
            tally: Tally::default(),
        })
    }

    /// Returns the connection's busy periods.
    pub(crate) fn close(&mut self, id: ReassemblyId) -> Tally {
        self.all.remove(id).tally
    }

    /// Expects a message, and returns the numbers of its packets. A message needs a bound if its
    /// software delay is shorter than `window`.
    pub(crate) fn expect(
        &mut self,
        id: ReassemblyId,
        now: Instant,
        outgoing: &Outgoing,
        packets: u64,
        window: Duration,
    ) -> Range<Psn> {
        let reassembly = &mut self.all[id];
        let first = reassembly.end;
        reassembly.end += packets;
        let message = Message {
            end: reassembly.end,
            missing_packets: packets,
            missing_bytes: outgoing.bytes,
            submitted_at: now,
            delay: outgoing.delay,
            transfer: outgoing.transfer,
        };
        if outgoing.delay < window && !std::mem::replace(&mut reassembly.has_bound, true) {
            let bound = reassembly.earliest_delivery(&message, now);
            self.bounds.push(Reverse((bound, id)));
        }
        reassembly.open.push_back(message);
        first..reassembly.end
    }

    /// Counts a packet whose time of arrival at the GPU is known. Returns whether its message is complete.
    #[inline(always)]
    pub(crate) fn store(&mut self, id: ReassemblyId, psn: Psn, payload: u32) -> bool {
        let open = &mut self.all[id].open;
        let message = match open.front_mut() {
            Some(oldest) if psn < oldest.end => oldest,
            _ => find(open, psn),
        };
        message.missing_packets -= 1;
        message.missing_bytes = message.missing_bytes.wrapping_sub(payload.into());
        message.missing_packets == 0
    }

    /// Takes the oldest message if it is complete. The latest packet reaches the GPU at `at`.
    pub(crate) fn pop_complete(&mut self, id: ReassemblyId, at: Instant) -> Option<Delivery> {
        let reassembly = &mut self.all[id];
        if reassembly.open.front()?.missing_packets > 0 {
            return None;
        }
        let message = reassembly.open.pop_front()?;
        reassembly.tally.begin_busy_period(message.submitted_at);
        reassembly.tally.end_busy_period(at);
        reassembly.last_delivery = reassembly.last_delivery.max(at + message.delay);
        Some(Delivery {
            at: reassembly.last_delivery,
            connection: reassembly.connection,
            transfer: message.transfer,
            is_whole: message.missing_bytes == 0,
        })
    }

    /// A time before which no message with a bound is delivered.
    pub(crate) fn bound(&self) -> Instant {
        let first = self.bounds.peek();
        first.map_or(Instant::NEVER, |&Reverse((bound, _))| bound)
    }

    /// Tries to raise `bound` past `from`, before which the partition does nothing.
    pub(crate) fn raise_bound(&mut self, from: Instant) {
        if self.calls_to_skip > 0 {
            self.calls_to_skip -= 1;
            return;
        }
        let mut raised = 0;
        while raised < MOST_BOUNDS_RAISED {
            raised += 1;
            let Some(mut first) = self.bounds.peek_mut() else {
                break;
            };
            let Reverse((bound, id)) = *first;
            if bound > from {
                break;
            }
            let Some(reassembly) = self.all.get_mut(id) else {
                PeekMut::pop(first);
                continue;
            };
            match reassembly.open.front() {
                None => {
                    reassembly.has_bound = false;
                    PeekMut::pop(first);
                }
                Some(oldest) if oldest.missing_packets <= reassembly.rate.burst => break,
                Some(oldest) => *first = Reverse((reassembly.earliest_delivery(oldest, from), id)),
            }
        }
        if self.bound() <= from {
            self.calls_to_skip = CALLS_SKIPPED_PER_BOUND * (raised - 1);
        }
    }
}
