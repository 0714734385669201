//! The chain of dependencies behind a moment of a run, from which the critical path is read.
//!
//! Whatever waits for several inputs keeps the trail of the one that came last. Trails share their
//! past, and a branch is freed as soon as nothing continues it.

use crate::collective::Call;
use crate::engine::{Flow, JobId};
use crate::units::Instant;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

/// A collective call, or a send, by some of the cluster's GPUs.
#[derive(Debug)]
pub(crate) struct GroupCall {
    pub(crate) job: JobId,
    pub(crate) gpus: Vec<u32>,
    pub(crate) call: Call,
}

/// What a stretch of a trail waits for.
#[derive(Debug, Clone, Default)]
pub(crate) enum Dependency {
    /// The time at which a workload or a flow is set to start.
    #[default]
    Start,
    /// A GPU's compute, or its delay as a straggler.
    Compute,
    /// A pipeline's receiver, which takes from one neighbour at a time.
    BusyReceiver,
    /// An operation, from the entry of its latest member.
    Operation(Arc<GroupCall>),
    /// All the reused collectives within some compute. The latest of them stands for the others.
    Reused(Arc<GroupCall>),
    Flow(Arc<Flow>),
}

/// A stretch of a trail, which ends on a GPU of the cluster.
#[derive(Debug, Clone)]
pub(crate) struct Stretch {
    pub(crate) time: Range<Instant>,
    pub(crate) gpu: u32,
    pub(crate) dependency: Dependency,
}

#[derive(Debug)]
struct Node {
    before: Trail,
    stretch: Stretch,
}

/// The default trail records nothing, and nor does any that continues it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Trail(Option<Rc<Node>>);

impl Trail {
    /// An empty trail that records.
    pub(super) fn recording() -> Self {
        let stretch = Stretch {
            time: Instant::START..Instant::START,
            gpu: 0,
            dependency: Dependency::Start,
        };
        let before = Self::default();
        Self(Some(Rc::new(Node { before, stretch })))
    }

    #[inline]
    pub(super) fn is_recording(&self) -> bool {
        self.0.is_some()
    }

    /// This trail with one more stretch, unless that would take no time.
    #[inline]
    pub(super) fn then(&self, end: Instant, gpu: u32, dependency: Dependency) -> Self {
        match &self.0 {
            Some(last) if end > last.stretch.time.end => Self(Some(Rc::new(Node {
                before: self.clone(),
                stretch: Stretch {
                    time: last.stretch.time.end..end,
                    gpu,
                    dependency,
                },
            }))),
            _ => self.clone(),
        }
    }

    /// The stretches from the start of the run on, each beginning where the one before ends.
    pub(crate) fn stretches(&self) -> Vec<Stretch> {
        let nodes = std::iter::successors(self.0.as_ref(), |node| node.before.0.as_ref());
        let stretches = nodes.map(|node| &node.stretch);
        let mut stretches: Vec<_> = stretches
            .filter(|one| !one.time.is_empty())
            .cloned()
            .collect();
        stretches.reverse();
        stretches
    }
}

/// Frees a long chain in a loop, where the derived code would overflow the stack.
impl Drop for Node {
    fn drop(&mut self) {
        let mut before = self.before.0.take();
        while let Some(mut node) = before.and_then(Rc::into_inner) {
            before = node.before.0.take();
        }
    }
}
