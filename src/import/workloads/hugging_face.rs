//! A Hugging Face `config.json`.

use crate::error::{Error, Result};
use crate::scenario::{Family, Latent, Transformer};
use serde_json::{Map, Value};

const GPT_TYPES: [&str; 7] = [
    "gpt2",
    "gpt_neo",
    "gpt_neox",
    "gptj",
    "opt",
    "bloom",
    "gpt_bigcode",
];
/// The GPT types that learn their position embeddings.
const LEARNED_POSITIONS: [&str; 4] = ["gpt2", "gpt_neo", "opt", "gpt_bigcode"];
/// The GPT types whose output head has its own weights, unless the file says otherwise.
const UNTIED_GPT_TYPES: [&str; 2] = ["gpt_neox", "gptj"];
/// Any of these marks layers that are not attention and an MLP.
const FOREIGN_KEYS: [&str; 6] = [
    "mamba_d_state",
    "state_size",
    "linear_num_key_heads",
    "hybrid_override_pattern",
    "block_configs",
    "cross_attention_layers",
];
const DESCRIBE_IT: &str =
    "describe the nearest model as a table: { family, layers, hidden, heads, vocab }";

/// The keys of one model.
struct Config<'a>(&'a Map<String, Value>);

impl Config<'_> {
    /// The value of the first of `keys` that is there and not null.
    fn find(&self, keys: &[&str]) -> Result<Option<u32>> {
        for key in keys {
            let Some(value) = self.0.get(*key).filter(|value| !value.is_null()) else {
                continue;
            };
            let is_u32 = |number: f64| {
                number.fract() == 0.0 && (0.0..=f64::from(u32::MAX)).contains(&number)
            };
            return match value.as_f64() {
                Some(number) if is_u32(number) => Ok(Some(number as u32)),
                _ => Err(Error::input(format!(
                    "`{key}` is {value}; write a whole number"
                ))),
            };
        }
        Ok(None)
    }

    /// Like `find`, for a value that the file must have.
    fn need(&self, keys: &[&str]) -> Result<u32> {
        let key = keys[0];
        self.find(keys)?
            .ok_or_else(|| Error::input(format!("`{key}` is missing; add it, or {DESCRIBE_IT}")))
    }

    fn model_type(&self) -> Result<String> {
        match self.0.get("model_type").and_then(Value::as_str) {
            Some(kind) => Ok(kind.to_lowercase()),
            None => Err(Error::input(
                "has no `model_type`; give the model's config.json",
            )),
        }
    }

    fn flag(&self, key: &str) -> Option<bool> {
        self.0.get(key).and_then(Value::as_bool)
    }

    fn family(&self, kind: &str) -> Result<Family> {
        let is_foreign = FOREIGN_KEYS.iter().any(|key| self.0.contains_key(*key));
        if GPT_TYPES.contains(&kind) {
            Ok(Family::Gpt)
        } else if (kind == "llama" || self.0.contains_key("rms_norm_eps")) && !is_foreign {
            Ok(Family::Llama)
        } else {
            Err(Error::input(format!(
                "model_type `{kind}` is no decoder like GPT or Llama; {DESCRIBE_IT}"
            )))
        }
    }

    /// The number of learned position embeddings.
    fn positions(&self, kind: &str, family: Family) -> Result<Option<u32>> {
        if LEARNED_POSITIONS.contains(&kind) {
            return self
                .need(&["n_positions", "max_position_embeddings"])
                .map(Some);
        }
        match family {
            Family::Gpt => Ok(Some(0)),
            Family::Llama => Ok(None),
        }
    }

    fn kv_heads(&self) -> Result<Option<u32>> {
        match self.find(&["num_key_value_heads"])? {
            None if self.flag("multi_query") == Some(true) => Ok(Some(1)),
            heads => Ok(heads),
        }
    }

    fn mlp_width(&self, family: Family) -> Result<Option<u32>> {
        match family {
            Family::Gpt => self.find(&["intermediate_size", "n_inner", "ffn_dim"]),
            Family::Llama => self.need(&["intermediate_size"]).map(Some),
        }
    }

    fn ties_embeddings(&self, kind: &str, family: Family) -> bool {
        let is_tied_gpt = family == Family::Gpt && !UNTIED_GPT_TYPES.contains(&kind);
        let by_default = is_tied_gpt || kind.starts_with("gemma");
        self.flag("tie_word_embeddings").unwrap_or(by_default)
    }

    /// The sizes of multi-head latent attention, if the model has it.
    fn latent(&self) -> Result<Option<Latent>> {
        let Some(kv_rank) = self.find(&["kv_lora_rank"])? else {
            return Ok(None);
        };
        Ok(Some(Latent {
            query_rank: self.find(&["q_lora_rank"])?,
            kv_rank,
            rotary_size: self.need(&["qk_rope_head_dim"])?,
        }))
    }

    fn add_experts(&self, model: &mut Transformer) -> Result<()> {
        let experts = self.find(&["num_local_experts", "n_routed_experts", "num_experts"])?;
        if matches!(experts, None | Some(0)) {
            return Ok(());
        }
        self.refuse_interleaved_dense_layers()?;
        model.experts = experts;
        model.top_k = Some(self.need(&["num_experts_per_tok", "experts_per_token"])?);
        model.expert_width = self.find(&["moe_intermediate_size"])?;
        model.dense_layers = self.find(&["first_k_dense_replace"])?;
        model.shared_width = self.shared_width(model.expert_width.or(model.mlp_width))?;
        // Llama 4 gives the experts' width under the usual name, and has one shared expert of that
        // width.
        if let Some(dense_width) = self.find(&["intermediate_size_mlp"])? {
            model.expert_width = model.mlp_width;
            model.shared_width = model.mlp_width;
            model.mlp_width = Some(dense_width);
        }
        Ok(())
    }

    fn refuse_interleaved_dense_layers(&self) -> Result<()> {
        let stride = self.find(&[
            "moe_layer_freq",
            "decoder_sparse_step",
            "interleave_moe_layer_step",
        ])?;
        let dense_layers = self.0.get("mlp_only_layers").and_then(Value::as_array);
        let lists_dense_layers = dense_layers.is_some_and(|list| !list.is_empty());
        if stride.is_some_and(|stride| stride != 1) || lists_dense_layers {
            return Err(Error::input(format!(
                "dense layers stand between those with experts; {DESCRIBE_IT}"
            )));
        }
        Ok(())
    }

    /// The width of all shared experts together. The file gives either that or their count.
    fn shared_width(&self, expert_width: Option<u32>) -> Result<Option<u32>> {
        let count = self.find(&["n_shared_experts"])?;
        let by_count = count
            .zip(expert_width)
            .map(|(count, width)| count.saturating_mul(width));
        let stated = self.find(&[
            "shared_expert_intermediate_size",
            "shared_intermediate_size",
        ])?;
        Ok(stated.or(by_count))
    }
}

/// Reads a model's sizes. Of a model with several parts, the language model is read. Small extras,
/// such as Qwen's biases, are left out.
pub(crate) fn parse(text: &str, name: &str) -> Result<Transformer> {
    let document: Value = serde_json::from_str(&without_title(text)).map_err(|error| {
        Error::input(format!(
            "is not JSON: {error}; give the model's config.json, with no comments or NaN"
        ))
    })?;
    let Some(keys) = document.get("text_config").unwrap_or(&document).as_object() else {
        return Err(Error::input(
            "holds no JSON object; give the model's config.json",
        ));
    };
    let config = Config(keys);
    let kind = config.model_type()?;
    let family = config.family(&kind)?;
    let mut model = Transformer {
        name: Some(name.to_owned()),
        family,
        positions: config.positions(&kind, family)?,
        layers: config.need(&["num_hidden_layers", "n_layer", "num_layers"])?,
        hidden: config.need(&["hidden_size", "n_embd", "n_embed"])?,
        heads: config.need(&["num_attention_heads", "n_head", "num_heads"])?,
        vocab: config.need(&["vocab_size"])?,
        kv_heads: config.kv_heads()?,
        head_size: config.find(&["v_head_dim", "head_dim"])?,
        mlp_width: config.mlp_width(family)?,
        tied_embeddings: Some(config.ties_embeddings(&kind, family)),
        latent: config.latent()?,
        ..Transformer::default()
    };
    config.add_experts(&mut model)?;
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
