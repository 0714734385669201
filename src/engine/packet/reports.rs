//! The priority queue of what the workload will hear: deliveries and its own timers.

use super::partitioning::PartitionId;
use crate::engine::messages::{ConnectionId, Report};
use crate::event::{Arena, id_type};
use crate::units::Instant;
use std::{cmp::Reverse, collections::BinaryHeap};

id_type! {
    struct ReportId;
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Pending {
    pub(super) report: Report,
    /// The connection, if the report is of a message that crossed links.
    pub(super) connection: Option<ConnectionId>,
}

/// Ties go by the reporting partition, so that their order does not depend on the windows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Order {
    at: Instant,
    partition: Option<PartitionId>,
    sequence: u64,
    id: ReportId,
}

#[derive(Default)]
pub(super) struct Reports {
    order: BinaryHeap<Reverse<Order>>,
    pending: Arena<ReportId, Pending>,
    sequence: u64,
}

impl Reports {
    pub(super) fn push(&mut self, at: Instant, partition: Option<PartitionId>, pending: Pending) {
        self.sequence += 1;
        self.order.push(Reverse(Order {
            at,
            partition,
            sequence: self.sequence,
            id: self.pending.insert(pending),
        }));
    }

    pub(super) fn next_time(&self) -> Instant {
        self.order.peek().map_or(Instant::NEVER, |first| first.0.at)
    }

    pub(super) fn pop(&mut self) -> Option<Pending> {
        let Reverse(first) = self.order.pop()?;
        Some(self.pending.remove(first.id))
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
