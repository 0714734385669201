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
    /// The workload's name, for reports and for `after`.
    name: Option<String>,
    /// The earliest time at which the workload starts.
    start: Duration,
    /// The names of workloads that must finish before this workload starts. This workload may reuse their GPUs.
    #[serde(skip_serializing_if = "OneOrMany::is_empty")]
    after: OneOrMany<String>,
    /// The GPUs to run on, numbered node by node over the whole cluster.
    ranks: Option<Indices>,
    /// The nodes to run on. The workload uses all of their GPUs.
    nodes: Option<Indices>,
    /// The number of GPUs to run on, taken from the GPUs that are still free.
    gpus: Option<u32>,
    placement: Placement,
    /// The number of neighbouring nodes in each block of `fragmented` placement.
    fragment: u32,
    /// Whether the workload is background traffic, which repeats until the other workloads finish.
    background: bool,
    /// The traffic class, from 0 to 7, which selects the workload's queue at each fabric port. A higher class has strict priority.
    class: u32,
    op: Op,
    /// The size of the collective, as nccl-tests defines it; in a `flows` workload, the size of each flow.
    size: Bytes,
    algorithm: Algorithm,
    /// Whether each step of the algorithm waits until all ranks have finished the previous step.
    barrier: bool,
    /// The path of an MSCCL XML file that defines the algorithm.
    schedule: Option<String>,
    /// An explicit list of flows. An alternative to `pattern`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    flows: Vec<Flow>,
    /// The traffic pattern that generates the flows when `flows` lists none.
    pattern: Option<Pattern>,
    /// The distance, in ranks, from each sender to its receiver in the `shift` pattern. Default: 1.
    stride: Option<u32>,
    /// The offered load of the `poisson` pattern, as a fraction of each NIC's rate.
    load: Option<Share>,
    /// How long the `poisson` pattern keeps starting new flows.
    duration: Option<Duration>,
    /// The distribution of flow sizes in the `poisson` pattern. It replaces `size`.
    sizes: Option<Sizes>,

    /// The parameter count, such as `7B`, of a model that is replicated whole on every GPU. An alternative to `model`.
    parameters: Option<Count>,
    /// The number of tokens that each GPU processes in one forward and backward pass.
    tokens_per_gpu: Option<Count>,
    /// The measured time of one forward and backward pass on the busiest GPU. This time overrides the compute model.
    compute_time: Option<Duration>,
    /// Gradient accumulation: the number of passes per step. Used with `parameters`.
    accumulation: u32,
    model: Option<Model>,
    /// The sequence length, in tokens.
    sequence: Option<u32>,
    /// The global batch size: sequences per step, over all GPUs.
    global_batch: Option<u32>,
    /// The micro-batch size: sequences per pass.
    micro_batch: u32,
    /// The tensor-parallel size: the number of GPUs that split each layer's matrices.
    tp: u32,
    /// The pipeline-parallel size: the number of pipeline stages.
    pp: u32,
    /// The context-parallel size: the number of GPUs that split each sequence.
    cp: u32,
    /// The expert-parallel size: the number of a pipeline stage's GPUs that split each layer's experts.
    ep: u32,
    /// The order of the parallel dimensions in the rank numbering, with the fastest-varying dimension first.
    order: Vec<Parallelism>,
    /// The expert load imbalance: the extra tokens on the busiest GPU of an expert group, relative to the mean. 0.5 means 50% more.
    expert_skew: f64,
    /// The number of virtual stages (groups of layers) per pipeline stage. More than one gives an interleaved schedule.
    virtual_stages: u32,
    /// The number of layers in each of the `pp` × `virtual_stages` virtual stages, in model order. Default: as even as possible.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stage_layers: Vec<u32>,
    sequence_parallel: bool,
    recompute: Recompute,
    /// The modules that `selective` recomputation recomputes.
    recompute_modules: Vec<Module>,
    /// The number of multi-token prediction modules. Each module adds a layer and another pass through the output head.
    mtp_layers: u32,
    /// Whether flash attention is used, so that attention scores are not stored. Default: true except in the gpt family.
    flash_attention: Option<bool>,
    /// The fraction of the layers that `recompute` applies to.
    recompute_share: Share,
    /// Whether all tensor-parallel collectives overlap the adjacent matrix multiplications.
    tp_overlap: bool,
    /// Whether a pipeline stage keeps computing while its sends are in flight. Default: the value of `overlap`.
    pp_overlap: Option<bool>,
    /// Whether expert-parallel communication overlaps another micro-batch's compute.
    ep_overlap: bool,
    cp_exchange: ContextExchange,
    /// The number of GPUs that split each expert's matrices. Default: `tp`.
    expert_tp: Option<u32>,
    expert_dispatch: Dispatch,
    /// The maximum number of nodes that one token is routed to.
    expert_nodes: Option<u32>,
    pipeline: Pipeline,
    stack: Stack,
    precision: Precision,
    /// The number of replicas in each group that `zero` shards over. The state is replicated across the groups (HSDP).
    shard_group: Option<u32>,
    /// The number of bits per gradient element in the reduction.
    gradient_bits: u32,
    /// The ZeRO stage: 1 shards the optimizer state over the data-parallel GPUs, 2 also shards the gradients, and 3 also shards the weights.
    zero: u32,
    /// Whether communication overlaps compute that does not depend on it.
    overlap: bool,
    /// The gradient bucket size: the bytes of gradients in one overlapped collective.
    bucket: Option<Bytes>,
    /// The gradient compression ratio: the original size divided by the size on the wire.
    compression: Ratio,
    /// The number of steps between two gradient synchronizations (local SGD).
    sync_every: u32,
    /// The number of synchronizations that may still be in progress when a step ends.
    staleness: u32,
    /// The number of steps to simulate. Default: 1, or 20 with straggler noise, rounded up to a multiple of `sync_every`.
    steps: Option<u32>,
    /// The number of tokens in the whole training run, which gives the run's duration and cost.
    total_tokens: Option<Count>,

    /// The folder, the common prefix or any one file of a trace with a file for each rank: PyTorch
    /// profiler traces (`.json`) or Chakra traces (`PREFIX.RANK.et`), plain or `.gz`.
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
