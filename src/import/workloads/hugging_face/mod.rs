//! A Hugging Face `config.json`.

mod attention;
mod config;
mod experts;
mod model_types;

use crate::error::{Error, Result};
use crate::scenario::{Family, Transformer};
use config::Config;
use serde_json::Value;

#[rustfmt::skip]
const MLP_WIDTH: &[&str] = &["intermediate_size", "ffn_hidden_size", "n_inner", "ffn_dim"];
const EXTRA_LAYERS: &[&str] = &[
    "num_nextn_predict_layers",
    "mtp_num_hidden_layers",
    "num_mtp_modules",
];

/// Reads a model's sizes, and adds to `warnings` what it leaves out. Of a model with several parts,
/// the language model is read. Small extras, such as Qwen's biases, are left out in silence.
/// `mtp_layers` is what the workload trains.
pub(crate) fn parse(
    text: &str,
    name: &str,
    mtp_layers: u32,
    warnings: &mut Vec<String>,
) -> Result<Transformer> {
    let document: Value = serde_json::from_str(&without_title(text)).map_err(|error| {
        Error::input(format!(
            "is not JSON: {error}; give the model's config.json, with no comments or NaN"
        ))
    })?;
    let mut config = Config::new(&document)?;
    let family = model_types::family(&config)?;
    let defaulted = model_types::add_defaults(&mut config);
    let mut model = Transformer {
        name: Some(name.to_owned()),
        family,
        positions: model_types::positions(&config, family)?,
        layers: config.need(&["num_hidden_layers", "n_layer", "num_layers", "n_layers"])?,
        hidden: config.need(&["hidden_size", "n_embd", "n_embed", "d_model"])?,
        heads: config.need(&["num_attention_heads", "n_head", "num_heads", "n_heads"])?,
        vocab: config.need(&["vocab_size", "padded_vocab_size"])?,
        mlp_width: config.find(MLP_WIDTH)?,
        gated: Some(false).filter(|_| family == Family::Llama && model_types::lacks_gate(&config)),
        tied_embeddings: Some(model_types::ties_embeddings(&config, family)),
        ..Transformer::default()
    };
    // Lists are made of the layers, so their number must be sane first.
    model.check_ranges()?;
    attention::add(&config, &mut model, warnings)?;
    experts::add(&config, &mut model)?;
    let has_only_experts =
        model.expert_width.is_some() && (0..model.layers).all(|layer| model.has_experts(layer));
    if family == Family::Llama && model.mlp_width.is_none() && !has_only_experts {
        config.need(MLP_WIDTH)?;
    }

    if defaulted.iter().any(|key| !key.contains("head")) {
        let keys = defaulted.join(", ");
        warnings.push(format!(
            "the defaults of {} stand in for {keys}",
            config.model_type
        ));
    }
    if let Some(layers @ 1..) = config.find(EXTRA_LAYERS)?.filter(|_| mtp_layers == 0) {
        warnings.push(format!(
            "its multi-token prediction is left out; set mtp_layers = {layers} to train that too"
        ));
    }
    let unread = config.unread_sizes();
    if !unread.is_empty() {
        warnings.push(format!(
            "these keys are not read, and may bear on the size: {}; check the count of parameters",
            unread.join(", ")
        ));
    }
    Ok(model)
}

/// Empties the lines above the JSON, so that those below keep their numbers in messages.
fn without_title(text: &str) -> String {
    let title_lines = text
        .lines()
        .position(|line| line.contains(['{', '[']))
        .unwrap_or(0);
    let json: String = text.split_inclusive('\n').skip(title_lines).collect();
    "\n".repeat(title_lines) + &json
}
