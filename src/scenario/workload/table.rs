//! A workload as files spell it: one flat table with the keys of every kind.

use super::{AllKinds, Placement, Workload, WorkloadKind};
use crate::scenario::{
    Algorithm, Collective, Flow, Flows, Indices, Model, OneOrMany, Op, Parallelism, Pattern,
    Recompute, TraceReplay, Training,
};
use crate::scenario::{ContextExchange, Dispatch, Module, Pipeline, Precision, Sizes, Stack};
use crate::units::{Bytes, Count, Duration, Ratio, Share};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One job.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename = "Workload", default, deny_unknown_fields)]
pub(in crate::scenario) struct WorkloadTable {
    kind: WorkloadKind,
    name: Option<String>,
    /// The earliest time at which the workload starts.
    start: Duration,
    /// Names of workloads. This one starts when they have ended, and may take their GPUs.
    #[serde(skip_serializing_if = "OneOrMany::is_empty")]
    after: OneOrMany<String>,
    /// Run on these GPUs, counted node by node over the whole cluster.
    ranks: Option<Indices>,
    /// Run on all GPUs of these nodes.
    nodes: Option<Indices>,
    /// Run on this many GPUs of those still free.
    gpus: Option<u32>,
    placement: Placement,
    /// The neighbouring nodes in a run of `fragmented` placement.
    fragment: u32,
    /// Repeat until the other workloads end.
    background: bool,
    /// Its queue at each port of the fabric, from 0 to 7. A higher one goes first.
    class: u32,
    op: Op,
    /// As nccl-tests means it; for flows, of each flow.
    size: Bytes,
    algorithm: Algorithm,
    /// Whether every step waits for the whole of the step before.
    barrier: bool,
    /// An MSCCL XML file, which gives the algorithm.
    schedule: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    flows: Vec<Flow>,
    /// Makes the flows when none are listed.
    pattern: Option<Pattern>,
    /// How many ranks ahead the `shift` pattern sends; 1 unless set.
    stride: Option<u32>,
    /// The share of each NIC's rate that the `poisson` pattern offers.
    load: Option<Share>,
    /// For how long its flows arrive.
    duration: Option<Duration>,
    /// What it draws their sizes from, in place of `size`.
    sizes: Option<Sizes>,

    /// Of a model that every GPU holds whole, such as `7B`.
    parameters: Option<Count>,
    /// In one pass.
    tokens_per_gpu: Option<Count>,
    /// One forward and backward pass on the busiest GPU, as measured. It overrides the compute model.
    compute_time: Option<Duration>,
    /// Passes per step, beside `parameters`.
    accumulation: u32,
    model: Option<Model>,
    /// Tokens per sequence.
    sequence: Option<u32>,
    /// Sequences per step, over all GPUs.
    global_batch: Option<u32>,
    /// Sequences per pass.
    micro_batch: u32,
    /// GPUs that split each layer's matrices.
    tp: u32,
    /// Pipeline stages.
    pp: u32,
    /// GPUs that split each sequence.
    cp: u32,
    /// GPUs that split each layer's experts, out of those of a stage.
    ep: u32,
    /// How ranks are numbered, fastest first.
    order: Vec<Parallelism>,
    /// How many more tokens the busiest GPU of an expert group gets than the mean: 0.5 is half as many again.
    expert_skew: f64,
    /// Runs of layers per pipeline stage; more than one interleaves them.
    virtual_stages: u32,
    /// The layers of each of the `pp` × `virtual_stages` runs, in the model's order; as even as possible unless set.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stage_layers: Vec<u32>,
    sequence_parallel: bool,
    recompute: Recompute,
    /// What `selective` recomputation computes again.
    recompute_modules: Vec<Module>,
    /// Modules for multi-token prediction. Each adds a layer and a second pass through the output head.
    mtp_layers: u32,
    /// Whether attention scores stay out of memory; unless set, in all but the gpt family.
    flash_attention: Option<bool>,
    /// The share of the layers that `recompute` applies to.
    recompute_share: Share,
    /// Whether all tensor collectives run beside the products next to them.
    tp_overlap: bool,
    /// Whether a stage goes on while its messages travel; as `overlap` unless set.
    pp_overlap: Option<bool>,
    /// Whether the experts' exchanges run beside another micro-batch's compute.
    ep_overlap: bool,
    cp_exchange: ContextExchange,
    /// GPUs that split each expert's matrices; as many as `tp` unless set.
    expert_tp: Option<u32>,
    expert_dispatch: Dispatch,
    /// The most nodes that a token's experts are on.
    expert_nodes: Option<u32>,
    pipeline: Pipeline,
    stack: Stack,
    precision: Precision,
    /// `zero` shards within groups of this many replicas, and replicates across them (HSDP).
    shard_group: Option<u32>,
    gradient_bits: u32,
    /// What data-parallel GPUs shard: 1 the optimizer's state, 2 also gradients, 3 also weights.
    zero: u32,
    /// Whether transfers run beside the compute that does not need them.
    overlap: bool,
    /// The gradients that go in one overlapped collective.
    bucket: Option<Bytes>,
    /// The gradients' size over their size on the wire.
    compression: Ratio,
    /// Steps between two synchronizations (local SGD).
    sync_every: u32,
    /// How many synchronizations may still be under way when a step ends.
    staleness: u32,
    /// Steps to simulate; unless set, 1, or 20 with noisy GPUs, rounded up to a multiple of `sync_every`.
    steps: Option<u32>,
    /// Of the whole training run, for its duration and cost.
    total_tokens: Option<Count>,

    /// The prefix of Chakra's `PREFIX.RANK.et` files.
    path: Option<String>,
}

impl Default for WorkloadTable {
    fn default() -> Self {
        Workload::default().into()
    }
}

impl From<WorkloadTable> for Workload {
    fn from(table: WorkloadTable) -> Self {
        let mut kinds = AllKinds {
            collective: Collective {
                op: table.op,
                size: table.size,
                algorithm: table.algorithm,
                barrier: table.barrier,
                schedule: table.schedule,
                program: None,
            },
            flows: Flows {
                size: table.size,
                flows: table.flows,
                pattern: table.pattern,
                stride: table.stride,
                load: table.load,
                duration: table.duration,
                sizes: table.sizes,
            },
            training: Training {
                parameters: table.parameters,
                tokens_per_gpu: table.tokens_per_gpu,
                compute_time: table.compute_time,
                accumulation: table.accumulation,
                model: table.model,
                sequence: table.sequence,
                global_batch: table.global_batch,
                micro_batch: table.micro_batch,
                tp: table.tp,
                pp: table.pp,
                cp: table.cp,
                ep: table.ep,
                order: table.order,
                expert_skew: table.expert_skew,
                virtual_stages: table.virtual_stages,
                stage_layers: table.stage_layers,
                sequence_parallel: table.sequence_parallel,
                recompute: table.recompute,
                recompute_modules: table.recompute_modules,
                mtp_layers: table.mtp_layers,
                flash_attention: table.flash_attention,
                recompute_share: table.recompute_share,
                tp_overlap: table.tp_overlap,
                pp_overlap: table.pp_overlap,
                ep_overlap: table.ep_overlap,
                cp_exchange: table.cp_exchange,
                expert_tp: table.expert_tp,
                expert_dispatch: table.expert_dispatch,
                expert_nodes: table.expert_nodes,
                pipeline: table.pipeline,
                stack: table.stack,
                precision: table.precision,
                shard_group: table.shard_group,
                gradient_bits: table.gradient_bits,
                zero: table.zero,
                overlap: table.overlap,
                bucket: table.bucket,
                compression: table.compression,
                sync_every: table.sync_every,
                staleness: table.staleness,
                steps: table.steps,
                total_tokens: table.total_tokens,
            },
            replay: TraceReplay {
                path: table.path,
                trace: None,
            },
        };
        let work = kinds.take(table.kind);
        Self {
            name: table.name,
            start: table.start,
            after: table.after,
            ranks: table.ranks,
            nodes: table.nodes,
            gpus: table.gpus,
            placement: table.placement,
            fragment: table.fragment,
            background: table.background,
            class: table.class,
            work,
            idle: Box::new(kinds),
        }
    }
}

impl From<Workload> for WorkloadTable {
    fn from(workload: Workload) -> Self {
        let kind = workload.kind();
        let size = workload.size();
        let mut kinds = *workload.idle;
        kinds.put(workload.work);
        let AllKinds {
            collective,
            flows,
            training,
            replay,
        } = kinds;
        Self {
            kind,
            name: workload.name,
            start: workload.start,
            after: workload.after,
            ranks: workload.ranks,
            nodes: workload.nodes,
            gpus: workload.gpus,
            placement: workload.placement,
            fragment: workload.fragment,
            background: workload.background,
            class: workload.class,
            op: collective.op,
            size,
            algorithm: collective.algorithm,
            barrier: collective.barrier,
            schedule: collective.schedule,
            flows: flows.flows,
            pattern: flows.pattern,
            stride: flows.stride,
            load: flows.load,
            duration: flows.duration,
            sizes: flows.sizes,
            parameters: training.parameters,
            tokens_per_gpu: training.tokens_per_gpu,
            compute_time: training.compute_time,
            accumulation: training.accumulation,
            model: training.model,
            sequence: training.sequence,
            global_batch: training.global_batch,
            micro_batch: training.micro_batch,
            tp: training.tp,
            pp: training.pp,
            cp: training.cp,
            ep: training.ep,
            order: training.order,
            expert_skew: training.expert_skew,
            virtual_stages: training.virtual_stages,
            stage_layers: training.stage_layers,
            sequence_parallel: training.sequence_parallel,
            recompute: training.recompute,
            recompute_modules: training.recompute_modules,
            mtp_layers: training.mtp_layers,
            flash_attention: training.flash_attention,
            recompute_share: training.recompute_share,
            tp_overlap: training.tp_overlap,
            pp_overlap: training.pp_overlap,
            ep_overlap: training.ep_overlap,
            cp_exchange: training.cp_exchange,
            expert_tp: training.expert_tp,
            expert_dispatch: training.expert_dispatch,
            expert_nodes: training.expert_nodes,
            pipeline: training.pipeline,
            stack: training.stack,
            precision: training.precision,
            shard_group: training.shard_group,
            gradient_bits: training.gradient_bits,
            zero: training.zero,
            overlap: training.overlap,
            bucket: training.bucket,
            compression: training.compression,
            sync_every: training.sync_every,
            staleness: training.staleness,
            steps: training.steps,
            total_tokens: training.total_tokens,
            path: replay.path,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_writes_back_the_keys_of_the_other_kinds() {
        for kind in WorkloadKind::ALL {
            let text = format!(
                "kind = '{kind}'\nop = 'all-gather'\nsize = 5\nstride = 3\ntp = 4\npath = 'trace'"
            );
            let table: WorkloadTable = toml::from_str(&text).unwrap();
            let workload: Workload = toml::from_str(&text).unwrap();
            assert_eq!(workload.kind(), *kind);
            assert_eq!(workload.op(), Op::AllGather);
            assert_eq!(toml::to_string(&workload), toml::to_string(&table));
        }
    }
}
