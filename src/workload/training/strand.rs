//! The trail of a rank whose clock runs ahead of the engine's.
//!
//! A step has millions of stretches of compute and of reused collectives between them. So all those
//! since the last simulated transfer are only summed, and become two stretches at the next one.

use crate::units::{Duration, Instant};
use crate::workload::trail::{Dependency, GroupCall, Trail};
use std::sync::Arc;

/// A reused collective, by its exchange and the group of that exchange's team.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct ReusedCall {
    pub(super) exchange: u32,
    pub(super) group: u32,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Strand {
    trail: Trail,
    /// The GPU whose compute has been waited for since the trail's end.
    gpu: u32,
    /// The reused collectives since the trail's end, and the latest of them.
    reused: Duration,
    latest_call: ReusedCall,
}

impl Strand {
    pub(super) fn new(trail: Trail, gpu: u32) -> Self {
        Self {
            trail,
            gpu,
            ..Self::default()
        }
    }

    #[inline]
    pub(super) fn is_recording(&self) -> bool {
        self.trail.is_recording()
    }

    /// Goes on from where another strand stands.
    #[inline]
    pub(super) fn follow(&mut self, other: &Self) {
        if other.is_recording() {
            self.clone_from(other);
        }
    }

    /// Adds a reused collective, which `gpu` was the last to enter.
    #[inline]
    pub(super) fn add_reused(&mut self, gpu: u32, call: ReusedCall, time: Duration) {
        self.gpu = gpu;
        self.reused += time;
        self.latest_call = call;
    }

    /// The trail up to a time. All of that time which is not reused collectives is compute.
    pub(super) fn until(
        &self,
        end: Instant,
        describe: impl FnOnce(ReusedCall) -> Arc<GroupCall>,
    ) -> Trail {
        let compute_end = end.saturating_sub(self.reused);
        let trail = self.trail.then(compute_end, self.gpu, Dependency::Compute);
        if self.reused == Duration::ZERO || !trail.is_recording() {
            return trail;
        }
        trail.then(
            end,
            self.gpu,
            Dependency::Reused(describe(self.latest_call)),
        )
    }
}
