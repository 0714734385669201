//! A model's heads and windows, and the kinds of attention that are not modelled.

use super::config::Config;
use crate::error::Result;
use crate::scenario::{Indices, Latent, Transformer};

#[rustfmt::skip]
const KV_HEADS: &[&str] = &[
    "num_key_value_heads", "multi_query_group_num", "num_attention_groups", "kv_n_heads", "n_kv_heads",
];
/// Linear attention works on chunks of about this many tokens, so it costs what such a window does.
const LINEAR_WINDOW: u32 = 128;

pub(super) fn add(
    config: &Config,
    model: &mut Transformer,
    warnings: &mut Vec<String>,
) -> Result<()> {
    model.kv_heads = kv_heads(config)?;
    let head_dim = config.find(&["head_dim", "kv_channels", "attention_head_dim"])?;
    model.head_size = config.find(&["v_head_dim"])?.or(head_dim);
    model.key_size = head_dim;
    if let Some(kv_rank) = config.find(&["kv_lora_rank"])? {
        model.latent = Some(Latent {
            query_rank: config.find(&["q_lora_rank"])?.filter(|&rank| rank > 0),
            kv_rank,
            rotary_size: config.need(&["qk_rope_head_dim"])?,
        });
        model.key_size = config.find(&["qk_nope_head_dim"])?;
        // Every head has its own keys, whose whole size follows from the two parts.
        model.kv_heads = None;
        config.entry(&["qk_head_dim"]);
    }
    model.key_size = model.key_size.filter(|&size| Some(size) != model.head_size);
    add_window(config, model, warnings)?;
    if config.key_starting_with(&["index_", "indexer_"]).is_some() {
        warnings.push(
            "sparse attention is not modelled, so all keys count and its indexer does not"
                .to_owned(),
        );
    }
    Ok(())
}

fn kv_heads(config: &Config) -> Result<Option<u32>> {
    // Falcon's files have this key whether or not it counts.
    let falcon_heads = config.find(&["num_kv_heads"])?;
    let has_one = config.flag("multi_query") == Some(true)
        && config.flag("new_decoder_architecture") != Some(true);
    Ok(match config.find(KV_HEADS)? {
        None if has_one => Some(1),
        heads => heads.or(falcon_heads),
    })
}

fn add_window(config: &Config, model: &mut Transformer, warnings: &mut Vec<String>) -> Result<()> {
    let kinds = config.words(&["layer_types"]);
    let all = 0..model.layers;
    let is_local = |layer: &u32| {
        let kind = kinds.get(*layer as usize).copied().unwrap_or_default();
        ["sliding", "chunked", "linear", "conv"]
            .iter()
            .any(|start| kind.starts_with(start))
    };
    let is_linear = kinds
        .iter()
        .any(|kind| kind.starts_with("linear") || *kind == "conv")
        || config
            .key_starting_with(&["linear_", "attn_type_list"])
            .is_some();
    let mut window = config.find(&["sliding_window", "attention_chunk_size"])?;
    if config.flag("use_sliding_window") == Some(false) {
        window = None;
    }
    if is_linear {
        window = window.or(Some(LINEAR_WINDOW));
        warnings.push(
            "linear attention is not modelled; such layers are taken for plain attention, so the \
             size and the time are rough"
                .to_owned(),
        );
    }
    let period = config.entry(&[
        "sliding_window_pattern",
        "full_attention_interval",
        "global_attn_every_n_layers",
    ]);
    let period = period
        .and_then(|(_, value)| value.as_u64())
        .filter(|&period| period > 0);
    let first = config.find(&["max_window_layers"])?.unwrap_or(0);
    let layers: Vec<u32> = match period {
        _ if !kinds.is_empty() => all.filter(is_local).collect(),
        Some(period) => all
            .filter(|&layer| u64::from(layer + 1) % period != 0)
            .collect(),
        None if is_linear => Vec::new(),
        None => all.filter(|&layer| layer >= first).collect(),
    };
    model.window = window.filter(|&window| window > 0 && !layers.is_empty());
    if model.window.is_some() && layers.len() < model.layers as usize {
        model.window_layers = Some(Indices(layers));
    }
    Ok(())
}
