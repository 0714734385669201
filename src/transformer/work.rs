//! An amount of compute, kept in the parts that are treated differently later.

use std::iter::Sum;
use std::ops::{Add, Mul};

/// Seconds of compute, of which those in experts grow with the GPU's share of the routed tokens.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Seconds {
    all: f64,
    in_experts: f64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Work {
    /// What the next layer waits for.
    urgent: Seconds,
    /// The gradients of the weights, which some pipeline schedules put off.
    weights: Seconds,
}

impl Work {
    pub(super) fn of(seconds: f64) -> Self {
        let mut work = Self::default();
        work.urgent.all = seconds;
        work
    }

    pub(super) fn on_weights(seconds: f64) -> Self {
        let mut work = Self::default();
        work.weights.all = seconds;
        work
    }

    /// The same work, done by experts.
    pub(super) fn in_experts(mut self) -> Self {
        self.urgent.in_experts = self.urgent.all;
        self.weights.in_experts = self.weights.all;
        self
    }

    pub(super) fn without_weights(mut self) -> Self {
        self.weights = Seconds::default();
        self
    }

    pub(super) fn only_weights(mut self) -> Self {
        self.urgent = Seconds::default();
        self
    }

    pub(super) fn seconds(self) -> f64 {
        self.urgent.all + self.weights.all
    }

    pub(super) fn expert_share(self) -> f32 {
        let in_experts = self.urgent.in_experts + self.weights.in_experts;
        (in_experts / self.seconds().max(f64::MIN_POSITIVE)) as f32
    }

    fn combine(self, other: Self, with: impl Fn(f64, f64) -> f64) -> Self {
        let seconds = |one: Seconds, other: Seconds| Seconds {
            all: with(one.all, other.all),
            in_experts: with(one.in_experts, other.in_experts),
        };
        Self {
            urgent: seconds(self.urgent, other.urgent),
            weights: seconds(self.weights, other.weights),
        }
    }
}

impl Add for Work {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, f64::add)
    }
}

impl Mul<f64> for Work {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        self.combine(self, |seconds, _| seconds * factor)
    }
}

impl Sum for Work {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Self::add)
    }
}
