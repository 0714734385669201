//! The settings of a `training` workload, and what follows from them.

mod check;
mod layout;

use super::{Family, IdleKeys, Model, Scenario, Transformer, Work, Workload, keywords};
use crate::units::{Bytes, Count, Duration, Ratio, Share};

keywords! {
    /// A kind of parallelism: data, tensor, pipeline, context or expert.
    Parallelism { Dp = "dp", Tp = "tp", Pp = "pp", Cp = "cp", Ep = "ep" }
}

keywords! {
    /// Activation recomputation: which activations the backward pass recomputes instead of storing.
    Recompute {
        None = "none",
        /// Recompute the modules in `recompute_modules`.
        Selective = "selective",
        /// Recompute everything except attention, communication and every second matrix multiplication, as in torchtitan.
        Operations = "operations",
        /// Recompute whole layers.
        Full = "full",
    }
}

keywords! {
    /// A part of a layer that can be recomputed. The names are Megatron-LM's.
    Module {
        /// The attention scores, which flash attention never stores.
        CoreAttention = "core_attn",
        Norms = "layernorm",
        /// The up-projections of multi-head latent attention, from the low rank to the heads.
        LatentProjections = "mla_up_proj",
        /// The MLP of a layer without experts.
        Mlp = "mlp",
        /// The activation function of the routed experts.
        ExpertActivation = "moe_act",
        SharedExperts = "shared_experts",
        /// All experts, including their dispatch and combine communication.
        Experts = "moe",
    }
}

keywords! {
    /// The efficiency of the software stack: `tuned` as in a GPU vendor's own benchmark, or `typical` of most teams.
    Stack { Tuned = "tuned", Typical = "typical" }
}

keywords! {
    /// The number format of matrix multiplications.
    Precision { Bf16 = "bf16", Fp8 = "fp8", Fp4 = "fp4" }
}

keywords! {
    ContextExchange {
        /// Every GPU gathers all keys and values.
        AllGather = "all-gather",
        /// Ring attention: keys and values pass from neighbour to neighbour, overlapped with the attention compute.
        Ring = "ring",
        /// An all-to-all reshards from tokens to heads before attention, and another reshards back afterwards.
        AllToAll = "all-to-all",
    }
}

keywords! {
    Dispatch {
        /// A copy of a token goes to each of its experts.
        AllToAll = "all-to-all",
        /// A token is sent once to each destination node, and within that node once to each destination GPU.
        DeepEp = "deepep",
    }
}

keywords! {
    Pipeline {
        /// Each stage alternates one forward pass and one backward pass.
        OneForwardOneBackward = "1f1b",
        /// The weight gradients are deferred to fill the pipeline bubble.
        ZeroBubble = "zero-bubble",
        /// Micro-batches enter at both ends of the pipeline, and each stage holds two groups of layers.
        Dual = "dualpipe",
    }
}

impl Stack {
    pub(crate) fn other(self) -> Self {
        match self {
            Self::Tuned => Self::Typical,
            Self::Typical => Self::Tuned,
        }
    }
}

/// This many steps are enough for the mean of noisy ones to settle.
const NOISY_STEPS: u32 = 20;

/// The keys of the plain data-parallel form, which gives `parameters` in place of a `model`.
const PLAIN_KEYS: &[&str] = &["parameters", "tokens_per_gpu", "accumulation"];
#[rustfmt::skip]
const TRANSFORMER_KEYS: &[&str] = &[
    "model", "sequence", "global_batch", "micro_batch", "tp", "pp", "cp", "ep", "order",
    "expert_skew", "virtual_stages", "stage_layers", "sequence_parallel", "recompute",
    "recompute_share", "flash_attention", "tp_overlap", "pp_overlap", "ep_overlap", "cp_exchange",
    "expert_tp", "expert_dispatch", "expert_nodes", "pipeline", "recompute_modules", "mtp_layers",
];
#[rustfmt::skip]
const COMMON_KEYS: &[&str] = &[
    "compute_time", "gradient_bits", "zero", "overlap", "bucket", "compression", "sync_every",
    "staleness", "steps", "total_tokens", "stack", "precision", "shard_group",
];

/// Training steps, of either a `model` or a plain count of `parameters`. The fields are the keys
/// of the same names, which `WorkloadTable` describes.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Training {
    pub(crate) parameters: Option<Count>,
    pub(crate) tokens_per_gpu: Option<Count>,
    pub(crate) compute_time: Option<Duration>,
    pub(crate) accumulation: u32,

    pub(crate) model: Option<Model>,
    pub(crate) sequence: Option<u32>,
    pub(crate) global_batch: Option<u32>,
    pub(crate) micro_batch: u32,
    pub(crate) tp: u32,
    pub(crate) pp: u32,
    pub(crate) cp: u32,
    pub(crate) ep: u32,
    pub(crate) order: Vec<Parallelism>,
    pub(crate) expert_skew: f64,
    pub(crate) virtual_stages: u32,
    pub(crate) stage_layers: Vec<u32>,
    pub(crate) sequence_parallel: bool,
    pub(crate) recompute: Recompute,
    pub(crate) recompute_modules: Vec<Module>,
    pub(crate) mtp_layers: u32,
    pub(crate) flash_attention: Option<bool>,
    pub(crate) recompute_share: Share,
    pub(crate) tp_overlap: bool,
    pub(crate) pp_overlap: Option<bool>,
    pub(crate) ep_overlap: bool,
    pub(crate) cp_exchange: ContextExchange,
    pub(crate) expert_tp: Option<u32>,
    pub(crate) expert_dispatch: Dispatch,
    pub(crate) expert_nodes: Option<u32>,
    pub(crate) pipeline: Pipeline,

    pub(crate) stack: Stack,
    pub(crate) precision: Precision,
    pub(crate) shard_group: Option<u32>,
    pub(crate) gradient_bits: u32,
    pub(crate) zero: u32,
    pub(crate) overlap: bool,
    pub(crate) bucket: Option<Bytes>,
    pub(crate) compression: Ratio,
    pub(crate) sync_every: u32,
    pub(crate) staleness: u32,
    pub(crate) steps: Option<u32>,
    pub(crate) total_tokens: Option<Count>,
}

impl Default for Training {
    fn default() -> Self {
        Self {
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
            recompute_modules: vec![Module::CoreAttention],
            mtp_layers: 0,
            flash_attention: None,
            recompute_share: Share::WHOLE,
            tp_overlap: false,
            pp_overlap: None,
            ep_overlap: false,
            cp_exchange: ContextExchange::AllGather,
            expert_tp: None,
            expert_dispatch: Dispatch::AllToAll,
            expert_nodes: None,
            pipeline: Pipeline::OneForwardOneBackward,
            stack: Stack::Tuned,
            precision: Precision::Bf16,
            shard_group: None,
            gradient_bits: 16,
            zero: 0,
            overlap: false,
            bucket: None,
            compression: Ratio(1.0),
            sync_every: 1,
            staleness: 0,
            steps: None,
            total_tokens: None,
        }
    }
}

impl Training {
    /// The model's sizes. The plain data-parallel form has none.
    pub(crate) fn transformer(&self) -> Option<&Transformer> {
        match &self.model {
            Some(Model::Described(model)) => Some(model),
            _ => None,
        }
    }

    /// How many GPUs one kind of parallelism spans, of a job's `gpus`.
    pub(crate) fn degree(&self, kind: Parallelism, gpus: u32) -> u32 {
        match kind {
            Parallelism::Dp => gpus / (self.tp * self.pp * self.cp),
            Parallelism::Tp => self.tp,
            Parallelism::Pp => self.pp,
            Parallelism::Cp => self.cp,
            Parallelism::Ep => self.ep,
        }
    }

    pub(crate) fn expert_tp(&self) -> u32 {
        self.expert_tp.unwrap_or(self.tp)
    }

    pub(crate) fn has_flash_attention(&self, model: &Transformer) -> bool {
        self.flash_attention.unwrap_or(model.family != Family::Gpt)
    }

    /// All keys of a workload that trains so.
    pub(crate) fn to_table(&self) -> toml::Table {
        let workload = Workload::new(Work::Training(Box::new(self.clone())));
        toml::Table::try_from(workload).expect("a workload is a table")
    }

    pub(crate) fn overlaps_sends(&self) -> bool {
        self.pp_overlap.unwrap_or(self.overlap)
    }

    /// The recomputed layers are spread evenly over the model.
    pub(crate) fn recompute_in(&self, layer: u32) -> Recompute {
        let among_first = |layers: u32| (f64::from(layers) * self.recompute_share.0).round();
        if among_first(layer + 1) > among_first(layer) {
            self.recompute
        } else {
            Recompute::None
        }
    }

    /// The passes that a GPU makes in one step.
    pub(crate) fn micro_batches(&self, gpus: u32) -> u32 {
        match self.global_batch {
            Some(batch) if self.model.is_some() => {
                batch / self.micro_batch / self.degree(Parallelism::Dp, gpus)
            }
            _ => self.accumulation,
        }
    }

    /// The tokens that the busiest GPU of an expert group gets, and that each other one gets, over
    /// the mean.
    pub(crate) fn expert_loads(&self) -> [f64; 2] {
        let others = f64::from(self.ep - 1);
        if others == 0.0 {
            [1.0; 2]
        } else {
            [1.0 + self.expert_skew, 1.0 - self.expert_skew / others]
        }
    }

    /// The steps that the step time is the mean of.
    pub(crate) fn measured_steps(&self, scenario: &Scenario) -> u32 {
        let wanted = if scenario.has_noisy_gpus() {
            NOISY_STEPS
        } else {
            1
        };
        self.steps
            .unwrap_or(wanted.next_multiple_of(self.sync_every))
    }

    /// The steps that come before the measured ones, until stale gradients are as late as they may
    /// be.
    pub(crate) fn warm_up_steps(&self) -> u32 {
        if self.staleness == 0 {
            0
        } else {
            (self.staleness + 1) * self.sync_every
        }
    }

    /// Every key that only training reads.
    pub(super) fn keys() -> Vec<&'static str> {
        [PLAIN_KEYS, TRANSFORMER_KEYS, COMMON_KEYS].concat()
    }

    pub(super) fn idle_keys(&self, table: &str, idle: &mut IdleKeys) {
        if !self.overlap && self.zero < 3 {
            idle.add(
                table,
                &["bucket"],
                "overlap is off, so all gradients are reduced at once",
            );
        }
        if self.zero == 0 {
            idle.add(table, &["shard_group"], "zero is 0, so nothing is sharded");
        }
        if self.compute_time.is_some() {
            idle.add(table, &["stack"], "compute_time is given");
        }
        if self.model.is_none() {
            if self.tokens_per_gpu.is_none() {
                idle.add(table, &["total_tokens"], "tokens_per_gpu is not set");
            }
            idle.add(table, TRANSFORMER_KEYS, "the workload has no `model`");
            return;
        }
        let reason = "with a model, global_batch and micro_batch set the tokens and passes";
        idle.add(table, PLAIN_KEYS, reason);
        if self.tp == 1 && self.sequence_parallel {
            idle.add(table, &["sequence_parallel"], "tp is 1");
        }
        if self.tp == 1 && self.tp_overlap {
            idle.add(table, &["tp_overlap"], "tp is 1");
        }
        if self.pp == 1 {
            idle.add(table, &["pp_overlap", "pipeline"], "pp is 1");
        }
        if self.cp == 1 {
            idle.add(table, &["cp_exchange"], "cp is 1");
        }
        if self.recompute != Recompute::Selective {
            idle.add(table, &["recompute_modules"], "recompute is not selective");
        }
        if self.recompute == Recompute::None {
            idle.add(table, &["recompute_share"], "recompute is none");
        }
        if self
            .transformer()
            .is_some_and(|model| model.experts.is_none())
        {
            idle.add(table, &["expert_tp"], "the model has no experts");
        }
        if self.ep == 1 {
            let keys = [
                "expert_skew",
                "ep_overlap",
                "expert_dispatch",
                "expert_nodes",
            ];
            idle.add(table, &keys, "ep is 1");
        } else if self.expert_dispatch == Dispatch::AllToAll {
            let reason = "all-to-all dispatch sends a copy of a token to every expert; only deepep \
                 benefits from a limit on nodes";
            idle.add(table, &["expert_nodes"], reason);
        }
    }
}
