//! A fabric link's finite buffer: its limits, its ECN marks, and each class's flow control.

use super::flow_control::Ingress;
use crate::engine::packet::priorities::Priority;
use crate::event::{Key, Random};
use crate::fabric::Thresholds;
use crate::scenario::{CongestionControl, FlowControl, Transport};
use rand::RngExt;
use smallvec::{SmallVec, smallvec};
use std::hint::black_box;

/// The queue of control packets holds this many times what that of a class does.
const CONTROL_QUEUE_SHARE: f64 = 2.0;

pub(crate) struct Buffer {
    pub(super) flow_control: FlowControl,
    pub(super) thresholds: Thresholds,
    /// The chance of a mark just below the upper threshold.
    most_marking: f64,
    random: Random,
    pub(super) classes: SmallVec<[Ingress; 1]>,
    /// The shared buffer that it draws on: its own switch's if the fabric is lossy, and under flow
    /// control that of the far end.
    pub(super) pool: Option<usize>,
    pub(crate) pauses: u64,
    pub(crate) drops: u64,
}

impl Buffer {
    pub(super) fn new(
        transport: &Transport,
        thresholds: Thresholds,
        classes: usize,
        key: Key,
    ) -> Self {
        Self {
            flow_control: transport.flow_control,
            thresholds,
            most_marking: match transport.congestion_control {
                CongestionControl::Dcqcn => transport.dcqcn.pmax.0,
                _ => 1.0,
            },
            random: key.random(),
            classes: smallvec![Ingress::new(transport.flow_control); classes],
            pool: None,
            pauses: 0,
            drops: 0,
        }
    }

    /// Whether a priority is a traffic class, and not that of control packets.
    #[inline]
    fn is_class(&self, priority: Priority) -> bool {
        priority.index() < self.classes.len()
    }

    /// The shared buffer that holds the queue of this priority, if one does.
    #[inline]
    pub(super) fn pool_of_queue(&self, priority: Priority) -> Option<usize> {
        self.pool
            .filter(|_| self.flow_control == FlowControl::None && self.is_class(priority))
    }

    /// Whether the port's own limit lets an egress queue grow to this size.
    #[inline]
    pub(super) fn allows(&self, priority: Priority, bytes: u64) -> bool {
        let share = if self.is_class(priority) {
            1.0
        } else {
            CONTROL_QUEUE_SHARE
        };
        self.flow_control != FlowControl::None || bytes as f64 <= share * self.thresholds.buffer
    }

    /// Whether to mark a packet that leaves this many bytes behind it.
    pub(crate) fn draw_mark(&mut self, queued_bytes: u64) -> bool {
        let queued = queued_bytes as f64;
        let Thresholds {
            mark_from,
            mark_all,
            ..
        } = self.thresholds;
        if queued <= mark_from {
            return false;
        }
        if queued > mark_all {
            return true;
        }
        let chance = self.most_marking * (queued - mark_from) / (mark_all - mark_from);
        self.random.random::<f64>() < chance
    }

    /// Loads what queueing and marking read into the processor's cache.
    #[inline]
    pub(crate) fn prefetch(&self) {
        black_box(self.thresholds.buffer);
        black_box(self.thresholds.mark_from);
        black_box(self.classes.len());
        black_box(self.pool);
    }

    pub(super) fn toss_coin(&mut self) -> bool {
        self.random.random()
    }

    /// Whether a class stays stopped for as long as this many of its bytes stay at the far end.
    pub(crate) fn is_held_by(&self, class: Priority, bytes: u64) -> bool {
        self.classes[class.index()].is_held_by(bytes, &self.thresholds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marking_rises_in_a_line_between_the_thresholds() {
        let transport = Transport {
            congestion_control: CongestionControl::Dcqcn,
            ..Transport::default()
        };
        let thresholds = Thresholds {
            mark_from: 100.0,
            mark_all: 300.0,
            ..Thresholds::default()
        };
        let mut buffer = Buffer::new(&transport, thresholds, 1, Key(1));
        let mut marks = |queued| (0..10_000).filter(|_| buffer.draw_mark(queued)).count();
        assert_eq!(marks(100), 0);
        // Half way up to 20%.
        assert!((900..1100).contains(&marks(200)));
        assert_eq!(marks(301), 10_000);
    }
}
