//! Where a step's time goes, by formula or by simulation.

use crate::scenario::Parallelism;
use serde::ser::{Serialize, Serializer};
use std::ops::{Index, IndexMut};

/// A remainder below this share of the step is rounding error.
const ROUNDING_SHARE: f64 = 1e-9;

/// One value for each kind of parallelism.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct PerKind<T>(pub(crate) [T; 5]);

impl<T> PerKind<T> {
    pub(crate) fn from_fn(mut value: impl FnMut(Parallelism) -> T) -> Self {
        Self(std::array::from_fn(|kind| value(Parallelism::ALL[kind])))
    }
}

impl PerKind<f64> {
    /// The largest of each kind.
    pub(crate) fn most(all: impl Iterator<Item = Self>) -> Self {
        all.fold(Self::default(), |most, next| {
            Self::from_fn(|kind| most[kind].max(next[kind]))
        })
    }
}

impl<T> Index<Parallelism> for PerKind<T> {
    type Output = T;

    fn index(&self, kind: Parallelism) -> &T {
        &self.0[kind as usize]
    }
}

impl<T> IndexMut<Parallelism> for PerKind<T> {
    fn index_mut(&mut self, kind: Parallelism) -> &mut T {
        &mut self.0[kind as usize]
    }
}

impl<T: Serialize> Serialize for PerKind<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(Parallelism::WORDS.iter().zip(&self.0))
    }
}

/// A mean step, as the GPU that computes longest spends it. The parts add up to the step.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Timing {
    pub(crate) step_s: f64,
    pub(crate) compute_s: f64,
    /// The part of `compute_s` beyond that of the busiest healthy GPU.
    pub(crate) stragglers_s: f64,
    /// The time spent waiting for transfers, and for the GPUs at their other ends. The pipeline's
    /// includes its bubble.
    pub(crate) exposed_s: PerKind<f64>,
}

impl Timing {
    /// What is left of the step, while other GPUs finish, counts as waiting for the pipeline, or
    /// else for the replicas.
    ///
    /// `for_replicas_s` is the wait for replicas along the step's critical path. A stage waits for
    /// the pipeline while an earlier stage waits for its weights, but the replicas are the cause.
    pub(crate) fn new(
        step_s: f64,
        compute_s: f64,
        mut exposed_s: PerKind<f64>,
        for_replicas_s: f64,
        stages: usize,
    ) -> Self {
        let rest = step_s - compute_s - exposed_s.0.iter().sum::<f64>();
        if rest > ROUNDING_SHARE * step_s {
            let kind = if stages > 1 {
                Parallelism::Pp
            } else {
                Parallelism::Dp
            };
            exposed_s[kind] += rest;
        }
        let in_other_stages_s = (for_replicas_s - exposed_s[Parallelism::Dp]).max(0.0);
        let passed_on_s = in_other_stages_s.min(exposed_s[Parallelism::Pp]);
        exposed_s[Parallelism::Pp] -= passed_on_s;
        exposed_s[Parallelism::Dp] += passed_on_s;
        Self {
            step_s,
            compute_s,
            stragglers_s: 0.0,
            exposed_s,
        }
    }

    /// The time spent computing, or waiting for the collectives inside layers.
    pub(crate) fn in_passes_s(&self) -> f64 {
        let inside_layers = [Parallelism::Tp, Parallelism::Cp, Parallelism::Ep];
        let waiting_s: f64 = inside_layers.iter().map(|&kind| self.exposed_s[kind]).sum();
        self.compute_s + waiting_s
    }

    pub(crate) fn healthy_compute_s(&self) -> f64 {
        self.compute_s - self.stragglers_s
    }

    /// The share of the step that is not the compute of the busiest healthy GPU.
    pub(crate) fn overhead(&self) -> f64 {
        if self.step_s > 0.0 {
            (1.0 - self.healthy_compute_s() / self.step_s).max(0.0)
        } else {
            0.0
        }
    }

    /// Applies `with` to each part of two timings.
    pub(crate) fn combine(self, other: Self, with: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            step_s: with(self.step_s, other.step_s),
            compute_s: with(self.compute_s, other.compute_s),
            stragglers_s: with(self.stragglers_s, other.stragglers_s),
            exposed_s: PerKind::from_fn(|kind| with(self.exposed_s[kind], other.exposed_s[kind])),
        }
    }
}
