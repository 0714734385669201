//! A fabric port's finite buffers: the egress limits, the ECN marks, and each class's flow control.

use super::flow_control::{Gate, Ingress};
use super::pool::PoolId;
use crate::engine::holdups::PauseLog;
use crate::engine::packet::priorities::Priority;
use crate::event::{Key, Random};
use crate::fabric::Thresholds;
use crate::scenario::{CongestionControl, FlowControl, Transport};
use rand::RngExt;
use smallvec::{SmallVec, smallvec};
use std::sync::Arc;

/// The queue of control packets holds this many times what that of a class does.
const CONTROL_QUEUE_SHARE: f64 = 2.0;

/// The fields that every packet touches come first.
#[repr(C)]
pub(crate) struct Buffer {
    /// The thresholds of the link that the port sends on, and of the link that it receives on. Like
    /// links share theirs, so these stay in the cache.
    pub(super) thresholds: Arc<Thresholds>,
    pub(super) ingress_thresholds: Arc<Thresholds>,
    /// The shared buffer of the port's switch. It holds the egress queues of a lossy fabric, and
    /// the ingress buffers under flow control.
    pub(super) pool: Option<PoolId>,
    pub(super) flow_control: FlowControl,
    pub(super) classes: SmallVec<[ClassState; 1]>,
    /// The probability of a mark just below the upper threshold.
    most_marking: f64,
    random: Random,
    pub(crate) egress_counts: BufferCounts,
    pub(crate) ingress_counts: BufferCounts,
    /// The pause log of each traffic class.
    pub(crate) pause_logs: Vec<PauseLog>,
}

/// One class's flow control in both directions of the cable.
#[derive(Clone, Default)]
pub(super) struct ClassState {
    pub(super) gate: Gate,
    pub(super) ingress: Ingress,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct BufferCounts {
    pub(crate) pauses: u64,
    pub(crate) drops: u64,
}

impl Buffer {
    pub(super) fn new(
        transport: &Transport,
        [thresholds, ingress_thresholds]: [Arc<Thresholds>; 2],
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
            classes: smallvec![ClassState::default(); classes],
            pool: None,
            ingress_thresholds,
            egress_counts: BufferCounts::default(),
            ingress_counts: BufferCounts::default(),
            pause_logs: vec![PauseLog::default(); classes],
        }
    }

    /// Whether a priority is a traffic class, and not that of control packets.
    #[inline]
    fn is_class(&self, priority: Priority) -> bool {
        priority.index() < self.classes.len()
    }

    /// The shared buffer that holds the queue of this priority, if one does.
    #[inline]
    pub(super) fn pool_of_queue(&self, priority: Priority) -> Option<PoolId> {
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
        self.flow_control != FlowControl::None
            || bytes as i64 as f64 <= share * self.thresholds.buffer
    }

    #[inline]
    pub(super) fn may_mark(&self, queued_bytes: u64) -> bool {
        queued_bytes as i64 as f64 > self.thresholds.mark_from
    }

    /// Whether to mark a packet that leaves this many bytes behind it.
    pub(super) fn draw_mark(&mut self, queued_bytes: u64) -> bool {
        let queued = queued_bytes as f64;
        let Thresholds {
            mark_from,
            mark_all,
            ..
        } = *self.thresholds;
        if queued <= mark_from {
            return false;
        }
        if queued > mark_all {
            return true;
        }
        let probability = self.most_marking * (queued - mark_from) / (mark_all - mark_from);
        self.random.random::<f64>() < probability
    }

    pub(super) fn toss_coin(&mut self) -> bool {
        self.random.random()
    }

    /// Whether a class stays stopped for as long as this many of its bytes stay at the far end,
    /// whose buffer is `peer`.
    pub(crate) fn is_held_by(&self, peer: &Self, class: Priority, bytes: u64) -> bool {
        match self.flow_control {
            FlowControl::None => false,
            FlowControl::Credit => bytes as f64 >= self.thresholds.buffer,
            FlowControl::Pfc => {
                let gate = &self.classes[class.index()].gate;
                let ingress = &peer.classes[class.index()].ingress;
                ingress.keeps_paused(gate, bytes, &self.thresholds)
            }
        }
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
        let mut buffer = Buffer::new(&transport, [thresholds; 2].map(Arc::new), 1, Key(1));
        let mut marks = |queued| (0..10_000).filter(|_| buffer.draw_mark(queued)).count();
        assert_eq!(marks(100), 0);
        // Half way up to 20%.
        assert!((900..1100).contains(&marks(200)));
        assert_eq!(marks(301), 10_000);
    }
}
