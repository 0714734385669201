//! The layout, batch and precision that Megatron-LM's flags describe.

use super::{model, patterns};
use crate::error::Result;
use crate::import::launch::arguments::Arguments;
use crate::import::launch::spread;
use crate::scenario::{
    ContextExchange, Dispatch, Model, Module, Parallelism, Precision, Recompute, Training,
};
use crate::units::{Bytes, Count, Share};

/// A workload that lacks only what follows from the number of GPUs.
pub(super) struct Unplaced {
    training: Training,
    /// The groups of replicas that each hold all of the optimizer's state.
    optimizer_instances: u32,
}

impl Unplaced {
    /// The fewest GPUs that hold whole replicas of the dense layers and of the experts.
    pub(super) fn replica_gpus(&self) -> u64 {
        let Training { tp, pp, cp, ep, .. } = self.training;
        let dense = u64::from(tp) * u64::from(cp);
        let experts = u64::from(self.training.expert_tp()) * u64::from(ep);
        let multiples = (1..=experts.min(1 << 20)).map(|count| dense.saturating_mul(count));
        let mut common = multiples.filter(|gpus| gpus.is_multiple_of(experts));
        common.next().unwrap_or(dense).saturating_mul(pp.into())
    }

    pub(super) fn on_gpus(self, gpus: u32) -> Training {
        let mut training = self.training;
        let replicas = gpus / training.tp / training.pp;
        let batch = (replicas / training.cp).saturating_mul(training.micro_batch);
        training.global_batch.get_or_insert(batch);
        if self.optimizer_instances > 1 {
            training.shard_group = Some(replicas / self.optimizer_instances);
        }
        training
    }
}

pub(super) fn read(flags: &Arguments<'_>, notes: &mut Vec<String>) -> Result<Unplaced> {
    let degree = |name| -> Result<u32> { Ok(flags.count(name)?.unwrap_or(1)) };
    let tp = degree("tensor-model-parallel-size")?;
    let model = model::read(flags, tp, notes)?;
    let backend = flags.text("attention-backend")?;
    let is_unfused = matches!(backend.as_deref(), Some("unfused" | "local"))
        | (flags.text("transformer-impl")?.as_deref() == Some("local"));
    let is_flash = flags.has("use-flash-attn") || !is_unfused;
    let mut training = Training {
        sequence: Some(flags.required("seq-length")?),
        micro_batch: flags.required("micro-batch-size")?,
        global_batch: flags.count("global-batch-size")?,
        tp,
        pp: degree("pipeline-model-parallel-size")?,
        cp: degree("context-parallel-size")?,
        sequence_parallel: flags.has("sequence-parallel") && tp > 1,
        tp_overlap: flags.has("tp-comm-overlap") && tp > 1,
        mtp_layers: flags.number("mtp-num-layers")?.unwrap_or(0),
        ..Training::default()
    };
    if training.has_flash_attention(&model) != is_flash {
        training.flash_attention = Some(is_flash);
    }
    if flags.has("use-tp-pp-dp-mapping") {
        use Parallelism::{Cp, Dp, Pp, Tp};
        training.order = vec![Tp, Cp, Pp, Dp];
    }
    read_precision(flags, &mut training, notes)?;
    read_context(flags, &mut training)?;
    read_replicas(flags, &mut training, notes)?;
    read_pipeline(flags, &mut training, model.layers)?;
    read_recomputation(flags, &mut training, model.layers)?;
    read_experts(flags, &mut training, model.experts.is_some(), notes)?;
    training.total_tokens = total_tokens(flags, &training);
    training.model = Some(Model::Described(Box::new(model)));
    Ok(Unplaced {
        training,
        optimizer_instances: degree("num-distributed-optimizer-instances")?,
    })
}

/// The length of the run changes no step, so a flag that cannot be read is no error.
fn total_tokens(flags: &Arguments<'_>, training: &Training) -> Option<Count> {
    let count = |name| flags.number::<f64>(name).ok().flatten();
    let of_steps = || Some(count("train-iters")? * f64::from(training.global_batch?));
    let tokens = count("train-samples").or_else(of_steps)? * f64::from(training.sequence?);
    (1.0..1e18).contains(&tokens).then_some(Count(tokens))
}

fn read_precision(
    flags: &Arguments<'_>,
    training: &mut Training,
    notes: &mut Vec<String>,
) -> Result<()> {
    let [is_bf16, is_fp16] = ["bf16", "fp16"].map(|name| flags.has(name));
    if !is_bf16 && !is_fp16 {
        let note = "assumed: --bf16, although Megatron-LM computes in 32 bits without that flag";
        notes.push(note.to_owned());
    }
    if flags.has_any(&["fp8-format", "fp8-hybrid", "fp8-e4m3"]) {
        training.precision = Precision::Fp8;
    }
    if flags.has("fp4-format") {
        training.precision = Precision::Fp4;
    }
    let mut is_narrow = flags.has("grad-reduce-in-bf16") || is_fp16;
    for name in ["main-grads-dtype", "megatron-fsdp-grad-comm-dtype"] {
        is_narrow |= flags.text(name)?.as_deref() == Some("bf16");
    }
    let is_wide = flags.has("accumulate-allreduce-grads-in-fp32") || !is_narrow;
    training.gradient_bits = if is_wide { 32 } else { 16 };
    Ok(())
}

fn read_context(flags: &Arguments<'_>, training: &mut Training) -> Result<()> {
    let forms = [
        ("p2p", ContextExchange::Ring),
        ("all_gather", ContextExchange::AllGather),
        ("allgather", ContextExchange::AllGather),
        ("a2a", ContextExchange::AllToAll),
        // The sizes of its two levels are a flag that is named as not modelled.
        ("a2a+p2p", ContextExchange::Ring),
    ];
    let form = flags.choice("cp-comm-type", &forms)?;
    if training.cp > 1 {
        training.cp_exchange = form.unwrap_or(ContextExchange::Ring);
    }
    Ok(())
}

fn read_replicas(
    flags: &Arguments<'_>,
    training: &mut Training,
    notes: &mut Vec<String>,
) -> Result<()> {
    let strategies = [
        ("no_shard", 0),
        ("optim", 1),
        ("optim_grads", 2),
        ("optim_grads_params", 3),
    ];
    let strategy = flags.choice("data-parallel-sharding-strategy", &strategies)?;
    let is_distributed = flags.has("use-distributed-optimizer");
    training.zero = if flags.has_any(&["use-megatron-fsdp", "use-custom-fsdp"]) {
        strategy.unwrap_or(3)
    } else if flags.has("use-torch-fsdp2") {
        3 - u32::from(flags.has("torch-fsdp2-no-reshard-after-forward"))
    } else {
        flags.number("zero-stage")?.unwrap_or(is_distributed.into())
    };
    training.overlap = flags.has("overlap-grad-reduce") || training.zero > 1;
    if !flags.has("overlap-param-gather") && training.overlap && training.zero == 1 {
        let note = "assumed: --overlap-param-gather, since one key overlaps gradients and weights";
        notes.push(note.to_owned());
    }
    let bucket = flags.count("ddp-bucket-size")?.filter(|_| training.overlap);
    let gradient_bytes = u64::from(training.gradient_bits / 8);
    training.bucket = bucket.map(|parameters| Bytes(u64::from(parameters) * gradient_bytes));
    Ok(())
}

fn read_pipeline(flags: &Arguments<'_>, training: &mut Training, layers: u32) -> Result<()> {
    let pp = training.pp;
    let is_blocking = flags.has("no-overlap-p2p-communication");
    let counts = chunk_layers(flags, pp, layers)?;
    if pp == 1 {
        return Ok(());
    }
    training.virtual_stages = counts.len() as u32 / pp;
    if counts.iter().any(|&count| count != counts[0]) {
        training.stage_layers = counts;
    }
    // Only the interleaved schedule overlaps its sends.
    let overlaps = training.virtual_stages > 1 && !is_blocking;
    training.pp_overlap = (overlaps != training.overlap).then_some(overlaps);
    Ok(())
}

/// The layers of each chunk, in the model's order.
fn chunk_layers(flags: &Arguments<'_>, pp: u32, layers: u32) -> Result<Vec<u32>> {
    const LAYOUT: &str = "pipeline-model-parallel-layout";
    if let Some(layout) = flags.text(LAYOUT)? {
        let is_whole = |counts: &Vec<u32>| {
            counts.len().is_multiple_of(pp as usize) && counts.iter().sum::<u32>() == layers
        };
        let message =
            format!("must list {layers} layers in a multiple of {pp} stages, as in `Et*4|t*4L`");
        let counts = patterns::chunk_layers(&layout).filter(is_whole);
        return counts.ok_or_else(|| flags.fault(LAYOUT, message));
    }
    let [embedding, loss] = ["embedding", "loss"]
        .map(|part| u32::from(flags.has(&format!("account-for-{part}-in-pipeline-split"))));
    let slots = layers + embedding + loss;
    let by_size = flags.count("num-layers-per-virtual-pipeline-stage")?;
    let by_count = flags.count("num-virtual-stages-per-pipeline-rank")?;
    let rounds = by_count
        .or(by_size.map(|size| slots / pp / size))
        .unwrap_or(1);
    let first = flags.number::<u32>("decoder-first-pipeline-num-layers")?;
    let last = flags.number::<u32>("decoder-last-pipeline-num-layers")?;
    let in_ends = first.unwrap_or(0).saturating_add(last.unwrap_or(0));
    let middle = pp.saturating_sub(u32::from(first.is_some()) + u32::from(last.is_some()));
    if !(1..=slots).contains(&pp.saturating_mul(rounds)) || in_ends > slots {
        let message = format!("and the flags of its stages do not divide the {layers} layers");
        return Err(flags.fault("pipeline-model-parallel-size", message));
    }
    let between = spread(slots - in_ends, middle);
    let stages = first.into_iter().chain(between).chain(last);
    let stages = Vec::from_iter(stages.map(|count| spread(count, rounds)));
    let in_round = |round: usize| stages.iter().map(move |chunks| chunks[round]);
    let mut counts = Vec::from_iter((0..rounds as usize).flat_map(in_round));
    let end = counts.len() - 1;
    counts[0] = counts[0].saturating_sub(embedding);
    counts[end] = counts[end].saturating_sub(loss);
    Ok(counts)
}

fn read_recomputation(flags: &Arguments<'_>, training: &mut Training, layers: u32) -> Result<()> {
    let kinds = [
        ("selective", Recompute::Selective),
        ("full", Recompute::Full),
    ];
    training.recompute = flags
        .choice("recompute-granularity", &kinds)?
        .unwrap_or_default();
    if flags.has("recompute-activations") {
        training.recompute = Recompute::Selective;
    }
    if flags.has("checkpoint-activations") {
        training.recompute = Recompute::Full;
    }
    let is_block = flags.choice("recompute-method", &[("uniform", false), ("block", true)])?;
    let in_chunk = flags.number::<u32>("recompute-num-layers")?.unwrap_or(1);
    if training.recompute == Recompute::Full && is_block == Some(true) {
        let chunk_layers = layers.div_ceil(training.pp * training.virtual_stages);
        training.recompute_share = Share((f64::from(in_chunk) / f64::from(chunk_layers)).min(1.0));
    }
    let names = flags.text("recompute-modules")?;
    if let Some(names) = names.filter(|_| training.recompute == Recompute::Selective) {
        let module = |name: &str| {
            let place = Module::WORDS.iter().position(|word| *word == name);
            let known = Module::WORDS.join(", ");
            let message = format!("has `{name}`, which is not modelled; use {known}");
            let module = place.map(|place| Module::ALL[place]);
            module.ok_or_else(|| flags.fault("recompute-modules", message))
        };
        training.recompute_modules = names.split(' ').map(module).collect::<Result<_>>()?;
    }
    if flags.has("moe-layer-recompute") && training.recompute != Recompute::Full {
        training.recompute = Recompute::Selective;
        training.recompute_modules.push(Module::Experts);
    }
    Ok(())
}

fn read_experts(
    flags: &Arguments<'_>,
    training: &mut Training,
    has_experts: bool,
    notes: &mut Vec<String>,
) -> Result<()> {
    let dispatchers = [
        ("allgather", None),
        ("alltoall", Some(Dispatch::AllToAll)),
        ("alltoall_seq", Some(Dispatch::AllToAll)),
        ("flex", Some(Dispatch::DeepEp)),
    ];
    let dispatch = flags
        .choice("moe-token-dispatcher-type", &dispatchers)?
        .flatten();
    flags.has_any(&["moe-enable-deepep", "moe-flex-dispatcher-backend"]);
    let overlaps = flags.has("overlap-moe-expert-parallel-comm");
    let ep = flags.count("expert-model-parallel-size")?.unwrap_or(1);
    let expert_tp = flags.count("expert-tensor-parallel-size")?;
    if has_experts {
        training.ep = ep;
        training.expert_tp = expert_tp.filter(|&degree| degree != training.tp);
    }
    if training.ep > 1 {
        training.ep_overlap = overlaps;
        training.expert_dispatch = dispatch.unwrap_or_else(|| {
            let note =
                "assumed: all-to-all dispatch; Megatron-LM's default, allgather, is not modelled";
            notes.push(note.to_owned());
            Dispatch::AllToAll
        });
    }
    Ok(())
}
