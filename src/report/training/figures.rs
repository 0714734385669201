//! The numbers of a training step: the `training` object of the JSON.

use super::kind_name;
use crate::formula::{Estimate, TrainingEstimate};
use crate::scenario::{Parallelism, Scenario};
use crate::study::repeats::Summary;
use crate::topology::Topology;
use crate::transformer::{Memory, PerKind, Timing};
use serde::Serialize;
use serde_json::{Map, Value};

const SECONDS_PER_HOUR: f64 = 3600.0;
/// A part below this share of the step is a rounding error.
const LEAST_PART: f64 = 1e-9;

/// The optional numbers need a setting that a scenario may lack, such as the price of a GPU.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Figures {
    pub(crate) step_s: f64,
    /// The step on the software stack that was not simulated.
    pub(crate) other_stack_step_s: Option<f64>,
    pub(crate) compute_s: f64,
    /// The part of `compute_s` beyond that of the busiest healthy GPU.
    pub(crate) stragglers_s: f64,
    pub(crate) overhead: f64,
    pub(crate) exposed_s: PerKind<f64>,
    pub(crate) bubble_s: f64,
    pub(crate) communication_s: PerKind<f64>,
    pub(crate) sent_bytes_per_gpu: PerKind<f64>,
    tier_shares: PerKind<Map<String, Value>>,
    pub(crate) tokens_per_s: Option<f64>,
    pub(crate) cost_per_million_tokens: Option<f64>,
    pub(crate) compute_only_cost_per_million_tokens: Option<f64>,
    pub(crate) parameters: f64,
    pub(crate) gradient_bytes: f64,
    pub(crate) mfu: Option<f64>,
    pub(crate) memory_bytes: f64,
    pub(crate) memory_parts_bytes: Memory,
    pub(crate) time_to_train_s: Option<f64>,
    pub(crate) cost_to_train: Option<f64>,
}

impl Figures {
    /// The numbers by formula, if the workload with this index trains.
    pub(crate) fn estimated(
        scenario: &Scenario,
        estimates: &[Estimate],
        index: usize,
    ) -> Option<Self> {
        let estimate = estimates[index].training.as_ref()?;
        Self::new(scenario, index, estimate, estimate.timing)
    }

    /// The simulated numbers, if the workload with this index trains.
    pub(crate) fn simulated(summary: &Summary<'_>, index: usize) -> Option<Self> {
        let estimate = summary.estimates[index].training.as_ref()?;
        Self::new(
            summary.fabric.scenario,
            index,
            estimate,
            summary.timings[index]?,
        )
    }

    pub(crate) fn new(
        scenario: &Scenario,
        index: usize,
        estimate: &TrainingEstimate,
        timing: Timing,
    ) -> Option<Self> {
        let workload = &scenario.workloads[index];
        let tokens = estimate.tokens_per_step;
        let training = workload.training()?;
        let gpus = f64::from(workload.rank_count(scenario));
        let cost = |seconds: f64| Some(scenario.cost.gpu_hour? * gpus * seconds / SECONDS_PER_HOUR);
        let tokens_per_s = tokens.map(|tokens| tokens / timing.step_s);
        let time_to_train_s = training
            .total_tokens
            .zip(tokens_per_s)
            .map(|(total, rate)| total.0 / rate);
        let named = |&(tier, share): &(_, f64)| (Topology::tier_name(tier), share.min(1.0).into());
        let flops = tokens_per_s.map(|rate| rate * estimate.flops_per_token / gpus);
        Some(Self {
            step_s: timing.step_s,
            other_stack_step_s: estimate
                .other_stack_extra_s
                .map(|extra_s| timing.step_s + extra_s),
            compute_s: timing.compute_s,
            stragglers_s: timing.stragglers_s,
            overhead: timing.overhead(),
            exposed_s: timing.exposed_s,
            bubble_s: estimate.bubble_s(timing),
            communication_s: estimate.communication_s,
            sent_bytes_per_gpu: estimate.sent_bytes,
            tier_shares: PerKind::from_fn(|kind| {
                estimate.tier_shares[kind].iter().map(named).collect()
            }),
            tokens_per_s,
            cost_per_million_tokens: tokens.and_then(|tokens| cost(timing.step_s * 1e6 / tokens)),
            compute_only_cost_per_million_tokens: tokens
                .and_then(|tokens| cost(timing.healthy_compute_s() * 1e6 / tokens)),
            parameters: estimate.parameters,
            gradient_bytes: estimate.parameters * f64::from(training.gradient_bits) / 8.0,
            mfu: flops
                .zip(scenario.node.gpu_flops)
                .map(|(flops, peak)| flops / peak.0),
            memory_bytes: estimate.memory.total(),
            memory_parts_bytes: estimate.memory,
            time_to_train_s,
            cost_to_train: time_to_train_s.and_then(cost),
        })
    }

    /// The parts of the step that take any time, with their names. They add up to the step.
    pub(crate) fn parts(&self) -> Vec<(String, f64)> {
        let mut parts = vec![
            ("compute".to_owned(), self.compute_s - self.stragglers_s),
            ("stragglers".to_owned(), self.stragglers_s),
            ("pipeline bubble".to_owned(), self.bubble_s),
        ];
        for &kind in Parallelism::ALL {
            parts.push((
                format!("{} parallelism", kind_name(kind)),
                self.transfers_exposed_s(kind),
            ));
        }
        parts.retain(|(_, time_s)| *time_s > LEAST_PART * self.step_s);
        parts
    }

    /// The waiting for one kind of transfer, which leaves out the pipeline's bubble.
    pub(super) fn transfers_exposed_s(&self, kind: Parallelism) -> f64 {
        match kind {
            Parallelism::Pp => self.exposed_s[kind] - self.bubble_s,
            _ => self.exposed_s[kind],
        }
    }

    /// For one kind of parallelism, each kind of link with the share of the bytes that crosses it.
    pub(super) fn tiers(&self, kind: Parallelism) -> impl Iterator<Item = (&String, f64)> {
        self.tier_shares[kind]
            .iter()
            .filter_map(|(name, share)| Some((name, share.as_f64()?)))
    }
}
