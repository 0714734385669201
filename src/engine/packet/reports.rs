//! The priority queue of what the workload will hear: deliveries and its own timers.

use super::partitioning::PartitionId;
use crate::engine::messages::{ConnectionId, Report};
use crate::units::Instant;
use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

#[derive(Debug, Clone, Copy)]
pub(super) struct Pending {
    pub(super) report: Report,
    /// The connection, if the report is of a message that crossed links.
    pub(super) connection: Option<ConnectionId>,
}

#[derive(Default)]
pub(super) struct Reports {
    /// The time, the reporting partition and a sequence number, in one integer that is quick to
    /// compare. Ties go by the partition, so that their order does not depend on the windows.
    order: BinaryHeap<Reverse<Entry>>,
    sequence: u32,
}

struct Entry(u128, Pending);

impl Ord for Entry {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl PartialOrd for Entry {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Entry {}

impl Reports {
    pub(super) fn push(&mut self, at: Instant, partition: Option<PartitionId>, pending: Pending) {
        self.sequence = self.sequence.wrapping_add(1);
        let rank = partition.map_or(0, |id| usize::from(id) + 1) as u64;
        let key = u128::from(at.0) << 64 | u128::from(rank << 32 | u64::from(self.sequence));
        self.order.push(Reverse(Entry(key, pending)));
    }

    pub(super) fn next_time(&self) -> Instant {
        let first = self.order.peek();
        first.map_or(Instant::NEVER, |Reverse(entry)| {
            Instant((entry.0 >> 64) as u64)
        })
    }

    pub(super) fn pop(&mut self) -> Option<Pending> {
        self.order.pop().map(|Reverse(entry)| entry.1)
    }
}

/// The hosts that may yet report a delivery in the current window, by the earliest time of that.
pub(super) struct Watches {
    order: BinaryHeap<Reverse<(Instant, PartitionId)>>,
    /// For each partition, the time of its one valid entry in `order`.
    times: Vec<Instant>,
}

impl Watches {
    pub(super) fn new(partitions: usize) -> Self {
        Self {
            order: BinaryHeap::new(),
            times: vec![Instant::NEVER; partitions],
        }
    }

    pub(super) fn add(&mut self, at: Instant, host: PartitionId) {
        let time = &mut self.times[usize::from(host)];
        if at < *time {
            *time = at;
            self.order.push(Reverse((at, host)));
        }
    }

    pub(super) fn next_time(&mut self) -> Instant {
        while let Some(&Reverse((at, host))) = self.order.peek() {
            if self.times[usize::from(host)] == at {
                return at;
            }
            self.order.pop();
        }
        Instant::NEVER
    }

    /// Takes the host whose time `next_time` has just returned.
    pub(super) fn pop(&mut self) -> Option<PartitionId> {
        let Reverse((_, host)) = self.order.pop()?;
        self.times[usize::from(host)] = Instant::NEVER;
        Some(host)
    }
}
