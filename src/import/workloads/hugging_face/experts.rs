//! A model's experts, whose keys every maker spells in its own way.

use super::config::{Config, DESCRIBE_IT};
use crate::error::{Error, Result};
use crate::scenario::{Indices, Transformer};

#[rustfmt::skip]
const COUNT: &[&str] = &[
    "num_local_experts", "n_routed_experts", "num_experts", "moe_num_experts", "num_routed_experts",
];
#[rustfmt::skip]
const TOP_K: &[&str] = &[
    "num_experts_per_tok", "experts_per_token", "num_experts_per_token", "moe_k", "moe_topk",
    "moe_top_k", "top_k_experts",
];
#[rustfmt::skip]
const WIDTH: &[&str] = &[
    "moe_intermediate_size", "expert_intermediate_size", "expert_ffn_hidden_size",
    "moe_ffn_hidden_size", "expert_hidden_dim",
];
#[rustfmt::skip]
const SHARED_COUNT: &[&str] = &[
    "n_shared_experts", "num_shared_experts", "moe_num_shared_experts", "num_shared_expert",
];
#[rustfmt::skip]
const SHARED_WIDTH: &[&str] = &[
    "shared_expert_intermediate_size", "shared_intermediate_size",
    "moe_shared_expert_intermediate_size", "shared_experts_intermediate_size", "share_expert_dim",
];
#[rustfmt::skip]
const DENSE_WIDTH: &[&str] = &[
    "dense_intermediate_size", "first_dense_intermediate_size", "mlp_only_intermediate_size",
];
const FIRST_LAYER: &[&str] = &[
    "first_k_dense_replace",
    "num_dense_layers",
    "moe_layer_start_index",
];
/// With these, the last layer of every so many has experts.
const PERIOD: &[&str] = &[
    "decoder_sparse_step",
    "interleave_moe_layer_step",
    "moe_layer_interval",
];

pub(super) fn add(config: &Config, model: &mut Transformer) -> Result<()> {
    let experts = config.find(COUNT)?.unwrap_or(0);
    let is_off = |key| config.flag(key) == Some(false);
    if experts <= 1 || is_off("enable_moe_block") || is_off("is_moe") {
        return Ok(());
    }
    model.experts = Some(experts);
    model.top_k = Some(config.need(TOP_K)?);
    model.expert_width = config.find(WIDTH)?;
    let shared = config.find(SHARED_COUNT)?;
    let width = model.expert_width.or(model.mlp_width);
    let by_count = shared
        .zip(width)
        .map(|(count, width)| count.saturating_mul(width));
    model.shared_width = config.find(SHARED_WIDTH)?.or(by_count);
    // Llama 4 gives the experts' width under the usual name, and has one shared expert of it.
    if let Some(dense_width) = config.find(&["intermediate_size_mlp"])? {
        model.expert_width = model.mlp_width;
        model.shared_width = model.mlp_width;
        model.mlp_width = Some(dense_width);
    }
    if let Some(dense_width) = config.find(DENSE_WIDTH)? {
        model.expert_width = width;
        model.mlp_width = Some(dense_width);
    }

    let groups = config.find(&["n_group", "num_expert_groups"])?;
    if let (Some(groups), Some(top_groups)) = (groups, config.find(&["topk_group"])?)
        && (1..groups).contains(&top_groups)
        && config.text(&["topk_method"]) != Some("greedy")
    {
        model.expert_groups = Some(groups);
        model.top_groups = Some(top_groups);
    }
    model.identity_experts = config.find(&["zero_expert_num"])?;
    // A LongCat layer has two blocks, each with a dense MLP, and the experts beside them.
    if config.model_type.starts_with("longcat_flash") {
        config.entry(&["zero_expert_type"]);
        model.blocks = Some(2);
        model.shared_width = model.mlp_width;
        model.layers = config.find(&["num_layers"])?.unwrap_or(model.layers / 2);
        model.check_ranges()?;
    }

    let layers = expert_layers(config, model.layers)?;
    let first = layers.first().copied().unwrap_or(model.layers);
    if layers.iter().copied().eq(first..model.layers) {
        model.dense_layers = Some(first).filter(|&count| count > 0);
    } else {
        model.expert_layers = Some(Indices(layers));
    }
    Ok(())
}

/// A list that the file gives overrules its rules.
fn expert_layers(config: &Config, layers: u32) -> Result<Vec<u32>> {
    let first = config.find(FIRST_LAYER)?.unwrap_or(0);
    let last = match config.entry(&["moe_layer_end_index"]) {
        Some((_, last)) if *last != -1 => config.need(&["moe_layer_end_index"])?,
        _ => layers,
    };
    let period = config.find(PERIOD)?.unwrap_or(1).max(1);
    let dense = config.numbers(&["mlp_only_layers"])?.unwrap_or_default();
    let kinds = config.words(&["mlp_layer_types"]);
    let marks = config.numbers(&["moe_layer_freq"])?;
    let listed = config.numbers(&["moe_layers", "moe_layers_enum"])?;

    let all = 0..layers;
    let marked = |key: &str, marks: Vec<bool>| {
        if marks.len() < layers as usize {
            let message =
                format!("`{key}` is shorter than the {layers} layers; mend it, or {DESCRIBE_IT}");
            return Err(Error::input(message));
        }
        Ok(all.clone().filter(|&layer| marks[layer as usize]).collect())
    };
    if !kinds.is_empty() {
        return marked(
            "mlp_layer_types",
            kinds.iter().map(|&kind| kind != "dense").collect(),
        );
    }
    if let Some(marks) = marks {
        return marked(
            "moe_layer_freq",
            marks.iter().map(|&mark| mark > 0).collect(),
        );
    }
    if let Some(listed) = listed {
        return Ok(all.filter(|layer| listed.contains(layer)).collect());
    }
    // As a number, this counts from the first layer of each period.
    let frequency = config.find(&["moe_layer_freq"])?.unwrap_or(1).max(1);
    Ok(all
        .filter(|layer| (first..=last).contains(layer) && !dense.contains(layer))
        .filter(|layer| (layer + 1) % period == 0 && layer % frequency == 0)
        .collect())
}
