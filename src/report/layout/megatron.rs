//! A layout as Megatron-LM's flags (NVIDIA/Megatron-LM@d98e8a6, `megatron/training/arguments.py`).

use crate::scenario::{
    ContextExchange, Dispatch, Parallelism, Pipeline, Precision, Recompute, Training,
};
use crate::transformer::stage_layers;

#[derive(Default)]
pub(super) struct Flags {
    /// Each with its values, quoted for a shell.
    pub(super) flags: Vec<String>,
    /// What the layout has, and no flag gives.
    pub(super) missing: Vec<String>,
}

impl Flags {
    pub(super) fn of(layout: &Training, gpus: u32) -> Self {
        let mut flags = Self::default();
        flags.add_degrees(layout);
        flags.add_pipeline(layout);
        flags.add_experts(layout);
        flags.add_replicas(layout, gpus);
        flags.add_recomputation(layout);
        flags.switch("fp8-format hybrid", layout.precision == Precision::Fp8);
        flags.switch("fp4-format e2m1", layout.precision == Precision::Fp4);
        flags
    }

    fn add(&mut self, name: &str, value: impl std::fmt::Display) {
        self.flags.push(format!("--{name} {value}"));
    }

    fn switch(&mut self, name: &str, is_on: bool) {
        self.flags.extend(is_on.then(|| format!("--{name}")));
    }

    fn add_degrees(&mut self, layout: &Training) {
        use Parallelism::{Cp, Dp, Pp, Tp};
        self.add("micro-batch-size", layout.micro_batch);
        self.add("global-batch-size", layout.global_batch.unwrap_or(1));
        self.add("tensor-model-parallel-size", layout.tp);
        self.switch(
            "sequence-parallel",
            layout.tp > 1 && layout.sequence_parallel,
        );
        self.switch("tp-comm-overlap", layout.tp > 1 && layout.tp_overlap);
        if layout.cp > 1 {
            self.add("context-parallel-size", layout.cp);
            match layout.cp_exchange {
                ContextExchange::Ring => {}
                ContextExchange::AllGather => self.add("cp-comm-type", "all_gather"),
                ContextExchange::AllToAll => self.add("cp-comm-type", "a2a"),
            }
        }
        match layout.order[..] {
            [Tp, Cp, Dp, Pp] => {}
            [Tp, Cp, Pp, Dp] => self.switch("use-tp-pp-dp-mapping", true),
            _ => self.missing.push("this order of ranks".to_owned()),
        }
    }

    fn add_pipeline(&mut self, layout: &Training) {
        self.add("pipeline-model-parallel-size", layout.pp);
        if layout.mtp_layers > 0 {
            self.add("mtp-num-layers", layout.mtp_layers);
        }
        let Some(model) = layout.transformer().filter(|_| layout.pp > 1) else {
            return;
        };
        let counts = stage_layers(layout, model);
        if counts.iter().any(|&count| count != counts[0]) {
            let chunks = counts.iter().map(|&count| match count {
                0 | 1 => "t".repeat(count as usize),
                _ => format!("t*{count}"),
            });
            let chunks = Vec::from_iter(chunks).join("|");
            let mtp = "m".repeat(layout.mtp_layers as usize);
            self.add(
                "pipeline-model-parallel-layout",
                format!("'E{chunks},{mtp}L'"),
            );
        } else if layout.virtual_stages > 1 {
            self.add(
                "num-virtual-stages-per-pipeline-rank",
                layout.virtual_stages,
            );
        }
        let is_interleaved = layout.virtual_stages > 1;
        let blocks = is_interleaved && !layout.overlaps_sends();
        self.switch("no-overlap-p2p-communication", blocks);
        if layout.pipeline != Pipeline::OneForwardOneBackward {
            self.missing
                .push(format!("the {} schedule", layout.pipeline));
        } else if !is_interleaved && layout.overlaps_sends() {
            let what = "overlapped sends without virtual stages (pp_overlap)";
            self.missing.push(what.to_owned());
        }
    }

    fn add_experts(&mut self, layout: &Training) {
        if layout
            .transformer()
            .is_none_or(|model| model.experts.is_none())
        {
            return;
        }
        self.add("expert-model-parallel-size", layout.ep);
        self.add("expert-tensor-parallel-size", layout.expert_tp());
        let dispatcher = match layout.expert_dispatch {
            Dispatch::AllToAll => "alltoall",
            Dispatch::DeepEp => "flex",
        };
        self.add("moe-token-dispatcher-type", dispatcher);
        self.switch("moe-grouped-gemm", true);
        let overlaps = layout.ep > 1 && layout.ep_overlap;
        if overlaps && layout.pp > 1 && layout.virtual_stages == 1 {
            self.missing
                .push("ep_overlap in a pipeline without virtual stages".to_owned());
        }
        self.switch("overlap-moe-expert-parallel-comm", overlaps);
    }

    fn add_replicas(&mut self, layout: &Training, gpus: u32) {
        self.switch("use-distributed-optimizer", layout.zero > 0);
        if layout.zero > 1 {
            self.switch("use-megatron-fsdp", true);
            self.add("ckpt-format", "fsdp_dtensor");
            let strategy = ["optim_grads", "optim_grads_params"][layout.zero as usize - 2];
            self.add("data-parallel-sharding-strategy", strategy);
        }
        let replicas = layout.degree(Parallelism::Dp, gpus) * layout.cp;
        let groups = replicas / layout.shard_group.unwrap_or(replicas);
        if layout.zero > 0 && groups > 1 {
            self.add("num-distributed-optimizer-instances", groups);
        }
        self.switch("overlap-grad-reduce", layout.overlap);
        self.switch("overlap-param-gather", layout.overlap && layout.zero > 0);
        self.switch("grad-reduce-in-bf16", layout.gradient_bits == 16);
        if ![16, 32].contains(&layout.gradient_bits) {
            let bits = layout.gradient_bits;
            self.missing.push(format!("{bits}-bit gradients"));
        }
    }

    fn add_recomputation(&mut self, layout: &Training) {
        let share = layout.recompute_share.0;
        match layout.recompute {
            Recompute::None => {}
            Recompute::Selective if share == 1.0 => {
                self.add("recompute-granularity", "selective");
                let modules = layout.recompute_modules.iter().map(ToString::to_string);
                self.add("recompute-modules", Vec::from_iter(modules).join(" "));
            }
            Recompute::Full => {
                let layers = layout.transformer().map_or(0, |model| model.layers);
                let chunk_layers = layers.div_ceil(layout.pp * layout.virtual_stages);
                let (method, count) = match share {
                    1.0 => ("uniform", 1.0),
                    _ => ("block", (share * f64::from(chunk_layers)).round()),
                };
                self.add("recompute-granularity", "full");
                self.add("recompute-method", method);
                self.add("recompute-num-layers", count);
            }
            _ => self.missing.push("this kind of recomputation".to_owned()),
        }
    }
}
