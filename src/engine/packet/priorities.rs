//! Which of a port's queues a packet joins.

use crate::engine::JobId;
use crate::scenario::{FlowControl, Scenario};

/// One of a port's queues. A higher one is served first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Priority(pub(super) u8);

impl Priority {
    pub(super) const LOWEST: Self = Self(0);

    pub(super) fn index(self) -> usize {
        self.0.into()
    }
}

/// Only the traffic classes that are in use get a queue.
pub(super) struct Priorities {
    by_job: Vec<Priority>,
    pub(super) classes: usize,
    /// The queue above all classes for feedback and trimmed packets, if there is one.
    pub(super) control: Option<Priority>,
}

impl Priorities {
    pub(super) fn new(scenario: &Scenario) -> Self {
        let by_job = || scenario.workloads.iter().map(|workload| workload.class);
        let mut classes: Vec<u32> = by_job().collect();
        classes.sort_unstable();
        classes.dedup();
        let priority = |class: u32| Priority(classes.partition_point(|&lower| lower < class) as u8);
        let transport = &scenario.transport;
        let has_control = transport.flow_control == FlowControl::None
            && (transport.trimming || transport.is_ultra_ethernet());
        Self {
            by_job: by_job().map(priority).collect(),
            classes: classes.len(),
            control: has_control.then_some(Priority(classes.len() as u8)),
        }
    }

    /// How many queues a port of the fabric has.
    pub(super) fn count(&self) -> usize {
        self.classes + usize::from(self.control.is_some())
    }

    pub(super) fn of_job(&self, job: JobId) -> Priority {
        self.by_job[usize::from(job)]
    }
}
