//! The `workload` table.

use super::{
    Algorithm, IdleKeys, Indices, Model, Op, Parallelism, Recompute, Scenario, Trace, keywords,
    within,
};
use crate::error::{Error, Result};
use crate::units::{Bytes, Count, Duration, Ratio};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

keywords! { WorkloadKind { Collective = "collective", Flows = "flows", Training = "training", Trace = "trace" } }

keywords! {
    /// Whether a job gets neighbouring nodes in order, or random ones in random order.
    Placement { Packed = "packed", Random = "random" }
}

keywords! { Pattern { Permutation = "permutation", Incast = "incast", Shift = "shift" } }

/// One transfer between two of the workload's ranks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Flow {
    pub(crate) from: u32,
    pub(crate) to: u32,
    /// The workload's `size` unless set.
    pub(crate) size: Option<Bytes>,
    /// After the workload's start.
    #[serde(default)]
    pub(crate) start: Duration,
}

/// One job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Workload {
    pub(crate) kind: WorkloadKind,
    pub(crate) name: Option<String>,
    pub(crate) start: Duration,
    /// Run on these GPUs, counted node by node over the whole cluster.
    pub(crate) ranks: Option<Indices>,
    /// Run on all GPUs of these nodes.
    pub(crate) nodes: Option<Indices>,
    /// Run on this many GPUs of those still free.
    pub(crate) gpus: Option<u32>,
    pub(crate) placement: Placement,
    /// Repeat until the other workloads end.
    pub(crate) background: bool,
    pub(crate) op: Op,
    /// As nccl-tests means it; for flows, of each flow.
    pub(crate) size: Bytes,
    pub(crate) algorithm: Algorithm,
    /// Whether every step waits for the whole of the step before.
    pub(crate) barrier: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) flows: Vec<Flow>,
    /// Makes the flows when none are listed.
    pub(crate) pattern: Option<Pattern>,
    /// How many ranks ahead the `shift` pattern sends; 1 unless set.
    pub(crate) stride: Option<u32>,

    /// Of a model that every GPU holds whole, such as `7B`.
    pub(crate) parameters: Option<Count>,
    /// In one pass.
    pub(crate) tokens_per_gpu: Option<Count>,
    /// One forward and backward pass on the busiest GPU, as measured. It overrides the compute model.
    pub(crate) compute_time: Option<Duration>,
    /// Passes per step, beside `parameters`.
    pub(crate) accumulation: u32,
    pub(crate) model: Option<Model>,
    /// Tokens per sequence.
    pub(crate) sequence: Option<u32>,
    /// Sequences per step, over all GPUs.
    pub(crate) global_batch: Option<u32>,
    /// Sequences per pass.
    pub(crate) micro_batch: u32,
    /// GPUs that split each layer's matrices.
    pub(crate) tp: u32,
    /// Pipeline stages.
    pub(crate) pp: u32,
    /// GPUs that split each sequence.
    pub(crate) cp: u32,
    /// GPUs that split each layer's experts, out of those of `cp` and data parallelism.
    pub(crate) ep: u32,
    /// How ranks are numbered, fastest first.
    pub(crate) order: Vec<Parallelism>,
    /// How many more tokens the busiest GPU of an expert group gets than the mean: 0.5 is half as many again.
    pub(crate) expert_skew: f64,
    /// Runs of layers per pipeline stage; more than one interleaves them.
    pub(crate) virtual_stages: u32,
    /// The layers of each of the `pp` × `virtual_stages` runs, in the model's order; as even as possible unless set.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) stage_layers: Vec<u32>,
    pub(crate) sequence_parallel: bool,
    pub(crate) recompute: Recompute,
    /// Whether attention scores stay out of memory; unless set, in all but the gpt family.
    pub(crate) flash_attention: Option<bool>,
    pub(crate) gradient_bits: u32,
    /// What data-parallel GPUs shard: 1 the optimizer's state, 2 also gradients, 3 also weights.
    pub(crate) zero: u32,
    /// Whether transfers run beside the compute that does not need them.
    pub(crate) overlap: bool,
    /// The gradients that go in one overlapped collective.
    pub(crate) bucket: Option<Bytes>,
    /// The gradients' size over their size on the wire.
    pub(crate) compression: Ratio,
    /// Steps between two synchronizations (local SGD).
    pub(crate) sync_every: u32,
    /// How many synchronizations may still be under way when a step ends.
    pub(crate) staleness: u32,
    /// Steps to simulate; unless set, 1, or 20 with noisy GPUs, rounded up to a multiple of `sync_every`.
    pub(crate) steps: Option<u32>,
    /// Of the whole training run, for its duration and cost.
    pub(crate) total_tokens: Option<Count>,

    /// The prefix of Chakra's `PREFIX.RANK.et` files.
    pub(crate) path: Option<String>,
    /// What those files hold.
    #[serde(skip)]
    pub(crate) trace: Option<Arc<Trace>>,
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            kind: WorkloadKind::Collective,
            name: None,
            start: Duration::ZERO,
            ranks: None,
            nodes: None,
            gpus: None,
            placement: Placement::Packed,
            background: false,
            op: Op::AllReduce,
            size: Bytes(1 << 30),
            algorithm: Algorithm::Auto,
            barrier: false,
            flows: Vec::new(),
            pattern: None,
            stride: None,
            parameters: None,
            tokens_per_gpu: None,
            compute_time: None,
            accumulation: 1,
            model: None,
            sequence: None,
            global_batch: None,
            micro_batch: 1,
            tp: 1,
            pp: 1,
            cp: 1,
            ep: 1,
            order: vec![
                Parallelism::Tp,
                Parallelism::Cp,
                Parallelism::Dp,
                Parallelism::Pp,
            ],
            expert_skew: 0.0,
            virtual_stages: 1,
            stage_layers: Vec::new(),
            sequence_parallel: false,
            recompute: Recompute::None,
            flash_attention: None,
            gradient_bits: 16,
            zero: 0,
            overlap: false,
            bucket: None,
            compression: Ratio(1.0),
            sync_every: 1,
            staleness: 0,
            steps: None,
            total_tokens: None,
            path: None,
            trace: None,
        }
    }
}

impl Workload {
    /// How many GPUs the job runs on.
    pub(crate) fn rank_count(&self, scenario: &Scenario) -> u32 {
        match (&self.ranks, &self.nodes) {
            (Some(ranks), _) => ranks.0.len() as u32,
            (_, Some(nodes)) => nodes.0.len() as u32 * scenario.node.gpus,
            _ => self.gpus.unwrap_or(scenario.gpus()),
        }
    }

    pub(super) fn check(&self, scenario: &Scenario) -> Result<()> {
        match (&self.ranks, &self.nodes, self.gpus) {
            (None, None, None) => {}
            (Some(ranks), None, None) => ranks.check("ranks", scenario.gpus())?,
            (None, Some(nodes), None) => nodes.check("nodes", scenario.fabric.nodes)?,
            (None, None, Some(gpus)) => within("gpus", gpus, 1..=scenario.gpus())?,
            (ranks, ..) => {
                let key = if ranks.is_some() { "ranks" } else { "nodes" };
                return Err(Error::setting(
                    key,
                    "give only one of `ranks`, `nodes` and `gpus`",
                ));
            }
        }
        match self.kind {
            WorkloadKind::Flows => self.check_flows(self.rank_count(scenario)),
            WorkloadKind::Training => self.check_training(scenario),
            WorkloadKind::Trace => self.check_trace(self.rank_count(scenario)),
            WorkloadKind::Collective => Ok(()),
        }
    }

    fn check_flows(&self, ranks: u32) -> Result<()> {
        if self.pattern.is_some() && !self.flows.is_empty() {
            return Err(Error::setting(
                "pattern",
                "give `flows` or `pattern`, not both",
            ));
        }
        if self.flows.is_empty() && ranks < 2 {
            return Err(Error::setting(
                "kind",
                "a pattern of flows needs two ranks or more; raise fabric.nodes",
            ));
        }
        if self.pattern == Some(Pattern::Shift) && self.stride.unwrap_or(1).is_multiple_of(ranks) {
            return Err(Error::setting(
                "stride",
                format!("every rank would send to itself; use 1 to {}", ranks - 1),
            ));
        }
        for (index, flow) in self.flows.iter().enumerate() {
            within(&format!("flows.{index}.from"), flow.from, 0..=ranks - 1)?;
            within(&format!("flows.{index}.to"), flow.to, 0..=ranks - 1)?;
            if flow.from == flow.to {
                return Err(Error::setting(
                    format!("flows.{index}.to"),
                    "is the sender; name another rank",
                ));
            }
        }
        Ok(())
    }

    pub(super) fn idle_keys(&self, table: &str, idle: &mut IdleKeys) {
        self.idle_training_keys(table, idle);
        let reason = format!("workload.kind is {}", self.kind);
        if self.kind != WorkloadKind::Collective {
            idle.add(table, &["op", "algorithm", "barrier"], &reason);
        }
        if self.kind != WorkloadKind::Flows {
            idle.add(table, &["flows", "pattern", "stride"], &reason);
        } else if self.pattern != Some(Pattern::Shift) {
            idle.add(table, &["stride"], "the pattern is not shift");
        }
        if self.kind == WorkloadKind::Flows
            && !self.flows.is_empty()
            && self.flows.iter().all(|f| f.size.is_some())
        {
            idle.add(table, &["size"], "every flow has its own size");
        }
    }
}
