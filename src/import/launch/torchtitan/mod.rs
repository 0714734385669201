//! A torchtitan job's TOML file.
//!
//! The keys and their defaults are those of pytorch/torchtitan@238fa99, in
//! `torchtitan/config/job_config.py`. That is its last release that has such files.

mod config;

use super::{Job, Size, spread};
use crate::error::Result;
use crate::import::Source;
use crate::import::cluster::Options;
use crate::import::source::pattern;
use crate::scenario::{
    ContextExchange, Dispatch, Model, Pipeline, Precision, Recompute, Stack, Training, Transformer,
};
use crate::units::{Count, Share};
use config::Config;
use std::num::NonZeroU16;
use toml::{Table, Value};
use wildmatch::WildMatch;

const MODELS: &str = include_str!("models.toml");
/// Keys that change neither a step's time nor its memory by much.
const HARMLESS: &str = "\
    job.* profiling.* metrics.* checkpoint.* lr_scheduler.* comm.* debug.* validation.* compile.* \
    memory_estimation.* optimizer.lr optimizer.eps optimizer.beta? optimizer.weight_decay \
    optimizer.name optimizer.implementation optimizer.fused *_path model.norm_type model.print_* \
    training.data* training.max_norm training.warmup_steps training.compile training.gc_* \
    training.seed *.filter_fqns *.fqns *.recipe_name *.precompute_* *_load_balancer";

pub(super) fn is_config(source: &Source) -> bool {
    pattern!(r"(?m)^\s*\[model\]").is_match(&source.text)
        && pattern!(r"(?m)^\s*(flavor\s*=|\[training\]|\[parallelism\])").is_match(&source.text)
}

fn degree(config: &Config<'_>, name: &str) -> Result<u32> {
    let degree: Option<NonZeroU16> = config.parallelism(name)?;
    Ok(degree.map_or(1, |degree| degree.get().into()))
}

pub(super) fn read(source: &Source, options: &Options) -> Result<Job> {
    let config = Config::parse(source)?;
    let mut notes = Vec::new();
    let model = model(&config)?;
    let tp = degree(&config, "tensor_parallel_degree")?;
    let mut training = Training {
        sequence: config.get(&["training.seq_len"])?.or(Some(2048)),
        tp,
        pp: degree(&config, "pipeline_parallel_degree")?,
        cp: degree(&config, "context_parallel_degree")?,
        sequence_parallel: tp > 1,
        tp_overlap: config.parallelism("enable_async_tensor_parallel")? == Some(true) && tp > 1,
        overlap: true,
        gradient_bits: 32,
        stack: Stack::Typical,
        ..Training::default()
    };
    let rotation = config.parallelism::<String>("context_parallel_rotate_method")?;
    // Its `alltoall` passes the keys and values from neighbour to neighbour.
    if rotation.as_deref() == Some("alltoall") && training.cp > 1 {
        training.cp_exchange = ContextExchange::Ring;
    }
    read_experts(&config, &mut training, &model)?;
    read_pipeline(&config, &mut training, model.layers, &mut notes)?;
    read_recomputation(&config, &mut training, &mut notes)?;
    read_precision(&config, &mut training, &mut notes)?;
    training.model = Some(Model::Described(Box::new(model)));
    let [nodes, gpus_per_node] = read_replicas(&config, &mut training, options, &mut notes)?;

    let is_harmless = |key: &str| {
        HARMLESS
            .split_whitespace()
            .any(|pattern| WildMatch::new(pattern).matches(key))
    };
    let mut unknown = config.unread();
    unknown.retain(|key| !is_harmless(key));
    if !unknown.is_empty() {
        let keys = unknown.join(", ");
        notes.push(format!(
            "these keys are not modelled, and may change the result: {keys}"
        ));
    }
    Ok(Job {
        framework: "torchtitan",
        training,
        nodes,
        gpus_per_node,
        notes,
    })
}

fn model(config: &Config<'_>) -> Result<Transformer> {
    let name: String = config.get(&["model.name"])?.unwrap_or("llama3".to_owned());
    let flavor: String = config
        .get(&["model.flavor"])?
        .unwrap_or("debugmodel".to_owned());
    let models: Table = MODELS.parse().expect("the table of models is valid");
    let unknown = |key: &str, value: &str, known: &Table| {
        let known = Vec::from_iter(known.keys().filter(|key| *key != "all").cloned()).join(", ");
        config.fault(
            key,
            format!("is `{value}`, whose sizes are not known; write one of {known}"),
        )
    };
    let flavors = models.get(&name).and_then(Value::as_table);
    let flavors = flavors.ok_or_else(|| unknown("model.name", &name, &models))?;
    // A suffix such as `_flex` picks a kernel for attention.
    let size = flavor.trim_end_matches("_flex").trim_end_matches("_varlen");
    let own = flavors.get(size).filter(|_| size != "all");
    let own = own.ok_or_else(|| unknown("model.flavor", &flavor, flavors))?;
    let mut keys = toml::toml! { family = "llama" };
    keys.insert("name".to_owned(), format!("{name} {size}").into());
    for table in [&flavors["all"], own] {
        keys.extend(table.as_table().cloned().unwrap_or_default());
    }
    Ok(keys.try_into().expect("the table of models is valid"))
}

fn read_experts(config: &Config<'_>, training: &mut Training, model: &Transformer) -> Result<()> {
    let ep = degree(config, "expert_parallel_degree")?;
    let expert_tp = degree(config, "expert_tensor_parallel_degree")?;
    let backend = config.parallelism::<String>("expert_parallel_comm_backend")?;
    // Without expert parallelism, the tensor ranks split the experts.
    if model.experts.is_some() && ep > 1 {
        training.ep = ep;
        training.expert_tp = Some(expert_tp).filter(|&degree| degree != training.tp);
        if backend.as_deref() == Some("deepep") {
            training.expert_dispatch = Dispatch::DeepEp;
        }
    }
    Ok(())
}

fn read_pipeline(
    config: &Config<'_>,
    training: &mut Training,
    layers: u32,
    notes: &mut Vec<String>,
) -> Result<()> {
    let number = |name: &str| config.parallelism::<u16>(&format!("pipeline_parallel_{name}"));
    let schedule = config.parallelism::<String>("pipeline_parallel_schedule")?;
    let schedule = schedule.unwrap_or("1F1B".to_owned());
    let first = u32::from(number("first_stage_less_layers")?.unwrap_or(1));
    let last = u32::from(number("last_stage_less_layers")?.unwrap_or(1));
    let chunk_slots = number("layers_per_stage")?.map(|slots| u32::from(slots.max(1)));
    training.micro_batch = degree(config, "pipeline_parallel_microbatch_size")?;
    let pp = training.pp;
    if pp == 1 {
        return Ok(());
    }
    let (pipeline, least_rounds, is_exact) = match schedule.to_lowercase().as_str() {
        "1f1b" => (Pipeline::OneForwardOneBackward, 1, true),
        "gpipe" => (Pipeline::OneForwardOneBackward, 1, false),
        "interleaved1f1b" => (Pipeline::OneForwardOneBackward, 2, true),
        "interleavedzerobubble" => (Pipeline::ZeroBubble, 2, true),
        "zbvzerobubble" | "dualpipev" => (Pipeline::ZeroBubble, 2, false),
        _ => (Pipeline::OneForwardOneBackward, 2, false),
    };
    if !is_exact {
        notes.push(format!(
            "the {schedule} schedule is not modelled, and {pipeline} stands for it"
        ));
    }
    let slots = layers + first + last;
    let rounds = chunk_slots.map_or(least_rounds, |size| slots.div_ceil(size).div_ceil(pp));
    if slots / (pp * rounds) < first.max(last).max(1) {
        let message = format!("makes more stages than {layers} layers can fill");
        return Err(config.fault("parallelism.pipeline_parallel_degree", message));
    }
    let mut counts = spread(slots, pp * rounds);
    counts[0] -= first;
    counts[(pp * rounds - 1) as usize] -= last;
    training.pipeline = pipeline;
    training.virtual_stages = rounds;
    training.stage_layers = counts;
    Ok(())
}

fn read_recomputation(
    config: &Config<'_>,
    training: &mut Training,
    notes: &mut Vec<String>,
) -> Result<()> {
    const OPTION: &str = "activation_checkpoint.selective_ac_option";
    const MODE: &str = "activation_checkpoint.mode";
    let mode: String = config.get(&[MODE])?.unwrap_or("selective".to_owned());
    let option: Value = config.get(&[OPTION])?.unwrap_or("2".into());
    let option = option.as_str().map_or(option.to_string(), str::to_owned);
    training.recompute = match mode.as_str() {
        "none" => Recompute::None,
        "full" => Recompute::Full,
        "selective" if option == "op" => Recompute::Operations,
        "selective" => {
            let period = option.parse::<u16>();
            let period =
                period.map_err(|_| config.fault(OPTION, "must be `op` or a count of layers"))?;
            training.recompute_share = Share(1.0 / f64::from(period.max(1)));
            Recompute::Full
        }
        "memory_budget" => {
            notes.push("recomputation by a memory budget is taken as that by operation".to_owned());
            Recompute::Operations
        }
        _ => return Err(config.fault(MODE, "must be none, selective, full or memory_budget")),
    };
    Ok(())
}

fn read_precision(
    config: &Config<'_>,
    training: &mut Training,
    notes: &mut Vec<String>,
) -> Result<()> {
    let converters = match config.get::<Value>(&["model.converters"])? {
        Some(Value::String(names)) => names
            .split(',')
            .map(|name| name.trim().to_owned())
            .collect(),
        _ => config
            .get::<Vec<String>>(&["model.converters"])?
            .unwrap_or_default(),
    };
    let mut is_narrow = config.get(&["float8.enable_float8_linear"])? == Some(true);
    for name in converters.iter().filter(|name| !name.is_empty()) {
        match name.ends_with("float8") || name.ends_with("mx") {
            true => is_narrow = true,
            false => notes.push(format!("the converter `{name}` is not modelled")),
        }
    }
    if is_narrow {
        training.precision = Precision::Fp8;
    }
    if config
        .get::<String>(&["training.mixed_precision_reduce"])?
        .as_deref()
        == Some("bfloat16")
    {
        training.gradient_bits = 16;
    }
    if config
        .get::<String>(&["training.mixed_precision_param"])?
        .as_deref()
        == Some("float32")
    {
        notes.push("products in 32 bits are not modelled, and 16 bits stand for them".to_owned());
    }
    Ok(())
}

/// Returns the counts of nodes and of GPUs in each.
fn read_replicas(
    config: &Config<'_>,
    training: &mut Training,
    options: &Options,
    notes: &mut Vec<String>,
) -> Result<[u32; 2]> {
    let groups = degree(config, "data_parallel_replicate_degree")?;
    let shards = config.parallelism::<i32>("data_parallel_shard_degree")?;
    let shards = shards.or(config.parallelism("data_parallel_degree")?);
    let shards = shards.and_then(|shards| u64::try_from(shards).ok().filter(|&count| count > 0));
    let [tp, pp, cp] = [training.tp, training.pp, training.cp].map(u64::from);
    let with_one_shard = tp * pp * cp * u64::from(groups);
    let in_experts = (u64::from(training.ep * training.expert_tp()) / (tp * cp)).max(1);
    let least_gpus = with_one_shard.saturating_mul(shards.unwrap_or(in_experts));
    let gpus_per_node = options.gpus.map_or(8, |gpus| gpus as u64);
    let is_known = shards.is_some() && options.nodes.is_none();
    let size = Size {
        nodes: is_known.then(|| least_gpus.div_ceil(gpus_per_node) as u32),
        gpus_per_node: (is_known && least_gpus < gpus_per_node).then_some(least_gpus as u32),
    };
    let [nodes, gpus_per_node] = size.settle(options, least_gpus, notes);
    let gpus = u64::from(nodes) * u64::from(gpus_per_node);
    if shards.is_some() && gpus != least_gpus {
        let message = format!(
            "and the other degrees need {least_gpus} GPUs, not {gpus}; write -1, or change --nodes"
        );
        return Err(config.fault("parallelism.data_parallel_shard_degree", message));
    }

    let replicas = (gpus / (tp * pp * cp)) as u32;
    let sharing = (replicas / groups).saturating_mul(training.cp);
    let policy = config.parallelism::<String>("fsdp_reshard_after_forward")?;
    // In a pipeline the weights stay whole, and the gradients are summed once, after the last pass.
    training.zero = match policy.as_deref() {
        _ if sharing <= 1 => 0,
        Some("always") => 3,
        _ if pp > 1 => 1,
        Some("never") => 2,
        _ => 3,
    };
    training.shard_group = (groups > 1 && sharing > 1).then_some(sharing);
    let local: u32 = config
        .get(&["training.local_batch_size", "training.batch_size"])?
        .unwrap_or(8);
    if pp == 1 {
        training.micro_batch = local;
    }
    let global = config.get::<i64>(&["training.global_batch_size"])?;
    let global = global.and_then(|batch| u32::try_from(batch).ok());
    let global = global.unwrap_or(local.saturating_mul(replicas));
    if pp > 1 && global > local.saturating_mul(replicas) {
        let note =
            "torchtitan drains the pipeline after each local batch, and this scenario once a step";
        notes.push(note.to_owned());
    }
    training.global_batch = Some(global);
    let steps: Option<u32> = config.get(&["training.steps"])?;
    let step_tokens = f64::from(global) * f64::from(training.sequence.unwrap_or(1));
    training.total_tokens = steps.map(|steps| Count(f64::from(steps) * step_tokens));
    Ok([nodes, gpus_per_node])
}
