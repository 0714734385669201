//! What a file leaves unsaid, because the `transformers` class of its `model_type` knows it.

use super::config::{Config, DESCRIBE_IT};
use crate::error::{Error, Result};
use crate::scenario::Family;

#[rustfmt::skip]
const GPT_TYPES: &[&str] = &[
    "gpt2", "gpt_neo", "gpt_neox", "gptj", "opt", "bloom", "gpt_bigcode", "codegen", "falcon", "mpt",
    "persimmon", "phi", "starcoder2",
];
/// The GPT types that learn their position embeddings.
const LEARNED_POSITIONS: &[&str] = &["gpt2", "gpt_neo", "opt", "gpt_bigcode"];
/// The GPT types whose output head has its own weights, unless the file says otherwise.
const UNTIED_GPT_TYPES: &[&str] = &["gpt_neox", "gptj", "codegen", "persimmon", "phi"];
/// The starts of the other types whose head shares the embedding's weights.
const TIED_TYPES: &[&str] = &["gemma", "cohere", "ernie4_5", "smollm3", "vaultgemma"];
/// Beside the GPT types, these have an MLP of two matrices.
const UNGATED_TYPES: &[&str] = &["apertus", "arcee", "jais2", "nanochat", "nemotron"];
/// No other type's MLP has a gate beside one of these activations, but for BitNet's.
const UNGATED_ACTIVATIONS: &[&str] = &["relu2", "xielu"];
/// Any key with one of these starts is a sign of a decoder like Llama.
const LLAMA_SIGNS: &[&str] = &[
    "rope",
    "rotary",
    "num_key_value_heads",
    "num_experts",
    "moe_",
];
/// Their keys are like Llama's, but their layers are not.
const FOREIGN_TYPES: &[&str] = &["jetmoe", "moshi", "recurrent_gemma"];
/// The starts of keys that mark layers which nothing here stands for, and what those are.
const FOREIGN_LAYERS: [(&[&str], &str); 4] = [
    (
        &["mamba_", "ssm_", "state_size", "hybrid_override_pattern"],
        "state-space layers",
    ),
    (&["block_configs"], "layers of many shapes"),
    (&["cross_attention_layers"], "cross-attention"),
    (&["is_encoder_decoder"], "an encoder"),
];

const DEFAULTED_KEYS: [&str; 7] = [
    "vocab_size",
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "head_dim",
];
/// A model of several parts saves only what differs from these. Zero is a value that follows from
/// the others.
const DEFAULTS: [(&str, [u32; 7]); 5] = [
    ("gemma", [256_000, 3072, 24_576, 28, 16, 16, 256]),
    ("gemma2", [256_000, 2304, 9216, 26, 8, 4, 256]),
    ("gemma3_text", [262_208, 2304, 9216, 26, 8, 4, 256]),
    ("llama", [32_000, 4096, 11_008, 32, 32, 0, 0]),
    ("mistral", [32_000, 4096, 14_336, 32, 32, 8, 0]),
];

/// Returns the keys that it has added.
pub(super) fn add_defaults(config: &mut Config) -> Vec<&'static str> {
    let mut added = Vec::new();
    let own = DEFAULTS.iter().find(|(name, _)| *name == config.model_type);
    for (key, &value) in DEFAULTED_KEYS
        .into_iter()
        .zip(own.iter().flat_map(|own| &own.1))
    {
        if value > 0 && config.entry(&[key]).is_none() {
            config.assume(key, value);
            added.push(key);
        }
    }
    match config.model_type.as_str() {
        "gemma2" | "gpt_oss" => config.assume("sliding_window_pattern", 2),
        "gemma3_text" => config.assume("sliding_window_pattern", 6),
        "cohere2" | "llama4_text" => config.assume("sliding_window_pattern", 4),
        "qwen3" => config.assume("head_dim", 128),
        _ => {}
    }
    added
}

pub(super) fn family(config: &Config) -> Result<Family> {
    let model_type = &config.model_type;
    let refuse = |what: &str| {
        let message = format!(
            "model_type `{model_type}` is no decoder like GPT or Llama{what}; {DESCRIBE_IT}"
        );
        Err(Error::input(message))
    };
    for (starts, layers) in FOREIGN_LAYERS {
        if let Some(key) = config.key_starting_with(starts) {
            return refuse(&format!(": by `{key}` it has {layers}"));
        }
    }
    if config.is_among(FOREIGN_TYPES) {
        return refuse("");
    }
    if config.is_among(GPT_TYPES) {
        return Ok(Family::Gpt);
    }
    let is_like_llama = DEFAULTS.iter().any(|(name, _)| name == model_type)
        || config.entry(&["rms_norm_eps"]).is_some()
        || config.key_starting_with(LLAMA_SIGNS).is_some();
    if is_like_llama && !model_type.contains("bert") {
        Ok(Family::Llama)
    } else {
        refuse("")
    }
}

/// The number of learned position embeddings.
pub(super) fn positions(config: &Config, family: Family) -> Result<Option<u32>> {
    if config.is_among(LEARNED_POSITIONS) {
        return config
            .need(&["n_positions", "max_position_embeddings"])
            .map(Some);
    }
    match family {
        Family::Gpt => Ok(Some(0)),
        Family::Llama => Ok(None),
    }
}

pub(super) fn ties_embeddings(config: &Config, family: Family) -> bool {
    let by_default = match family {
        Family::Gpt => !config.is_among(UNTIED_GPT_TYPES),
        Family::Llama => TIED_TYPES
            .iter()
            .any(|start| config.model_type.starts_with(start)),
    };
    config.flag("tie_word_embeddings").unwrap_or(by_default)
}

/// Whether a model that is otherwise like Llama has an MLP of two matrices.
pub(super) fn lacks_gate(config: &Config) -> bool {
    let activation = config.text(&["hidden_act"]).unwrap_or_default();
    let by_activation = UNGATED_ACTIVATIONS.contains(&activation) && !config.is_among(&["bitnet"]);
    by_activation || config.is_among(UNGATED_TYPES)
}
