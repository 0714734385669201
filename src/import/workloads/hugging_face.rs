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
/// Of those, the ones that learn their positions, and the ones whose head is their own unless the file says otherwise.
const LEARNED_POSITIONS: [&str; 4] = ["gpt2", "gpt_neo", "opt", "gpt_bigcode"];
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

struct Config<'a>(&'a Map<String, Value>);

impl Config<'_> {
    /// The first of `keys` that is there and not null.
    fn find(&self, keys: &[&str]) -> Result<Option<u32>> {
        let Some((key, value)) = keys
            .iter()
            .find_map(|key| Some((key, self.0.get(*key).filter(|v| !v.is_null())?)))
        else {
            return Ok(None);
        };
        match value
            .as_f64()
            .filter(|number| number.fract() == 0.0 && (0.0..=f64::from(u32::MAX)).contains(number))
        {
            Some(number) => Ok(Some(number as u32)),
            None => Err(Error::input(format!(
                "`{key}` is {value}; write a whole number"
            ))),
        }
    }

    fn need(&self, keys: &[&str]) -> Result<u32> {
        self.find(keys)?.ok_or_else(|| {
            Error::input(format!(
                "`{}` is missing; add it, or {DESCRIBE_IT}",
                keys[0]
            ))
        })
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

    fn add_experts(&self, model: &mut Transformer) -> Result<()> {
        model.experts = self
            .find(&["num_local_experts", "n_routed_experts", "num_experts"])?
            .filter(|&count| count > 0);
        if model.experts.is_none() {
            return Ok(());
        }
        let stride = self.find(&[
            "moe_layer_freq",
            "decoder_sparse_step",
            "interleave_moe_layer_step",
        ])?;
        let lists_dense = self
            .0
            .get("mlp_only_layers")
            .and_then(Value::as_array)
            .is_some_and(|list| !list.is_empty());
        if stride.is_some_and(|stride| stride != 1) || lists_dense {
            return Err(Error::input(format!(
                "dense layers stand between those with experts; {DESCRIBE_IT}"
            )));
        }
        model.top_k = Some(self.need(&["num_experts_per_tok", "experts_per_token"])?);
        model.expert_width = self.find(&["moe_intermediate_size"])?;
        model.dense_layers = self.find(&["first_k_dense_replace"])?;
        let shared = self
            .find(&["n_shared_experts"])?
            .zip(model.expert_width.or(model.mlp_width));
        let shared = shared.map(|(count, width)| count.saturating_mul(width));
        model.shared_width = self
            .find(&[
                "shared_expert_intermediate_size",
                "shared_intermediate_size",
            ])?
            .or(shared);
        // Llama 4 gives the experts' width under the usual name, and has one shared expert of that width.
        if let Some(dense_width) = self.find(&["intermediate_size_mlp"])? {
            (model.expert_width, model.shared_width) = (model.mlp_width, model.mlp_width);
            model.mlp_width = Some(dense_width);
        }
        Ok(())
    }
}

/// Of a model with several parts, the language model is read. Small extras, such as Qwen's biases, are left out.
pub(crate) fn parse(text: &str, name: &str) -> Result<Transformer> {
    // A title above the object is passed over, and its lines still count in messages.
    let title_lines = text
        .lines()
        .position(|line| line.contains(['{', '[']))
        .unwrap_or(0);
    let json: String = text
        .split_inclusive('\n')
        .enumerate()
        .map(|(index, line)| if index < title_lines { "\n" } else { line })
        .collect();
    let document: Value = serde_json::from_str(&json).map_err(|error| {
        Error::input(format!(
            "is not JSON: {error}; give the model's config.json, with no comments or NaN"
        ))
    })?;
    let keys = document.get("text_config").unwrap_or(&document).as_object();
    let config = Config(
        keys.ok_or_else(|| Error::input("holds no JSON object; give the model's config.json"))?,
    );
    let kind = config
        .0
        .get("model_type")
        .and_then(Value::as_str)
        .map(str::to_lowercase);
    let kind =
        kind.ok_or_else(|| Error::input("has no `model_type`; give the model's config.json"))?;
    let (kind, family) = (kind.as_str(), config.family(&kind)?);
    let ties_by_default =
        kind.starts_with("gemma") || (family == Family::Gpt && !UNTIED_GPT_TYPES.contains(&kind));
    let positions = match (family, LEARNED_POSITIONS.contains(&kind)) {
        (_, true) => Some(config.need(&["n_positions", "max_position_embeddings"])?),
        (Family::Gpt, false) => Some(0),
        (Family::Llama, false) => None,
    };
    let mut model = Transformer {
        name: Some(name.to_owned()),
        family,
        layers: config.need(&["num_hidden_layers", "n_layer", "num_layers"])?,
        hidden: config.need(&["hidden_size", "n_embd", "n_embed"])?,
        heads: config.need(&["num_attention_heads", "n_head", "num_heads"])?,
        vocab: config.need(&["vocab_size"])?,
        kv_heads: config
            .find(&["num_key_value_heads"])?
            .or(config.flag("multi_query").and_then(|one| one.then_some(1))),
        head_size: config.find(&["v_head_dim", "head_dim"])?,
        mlp_width: match family {
            Family::Gpt => config.find(&["intermediate_size", "n_inner", "ffn_dim"])?,
            Family::Llama => Some(config.need(&["intermediate_size"])?),
        },
        positions,
        tied_embeddings: Some(
            config
                .flag("tie_word_embeddings")
                .unwrap_or(ties_by_default),
        ),
        ..Transformer::default()
    };
    if let Some(kv_rank) = config.find(&["kv_lora_rank"])? {
        let (query_rank, rotary_size) = (
            config.find(&["q_lora_rank"])?,
            config.need(&["qk_rope_head_dim"])?,
        );
        model.latent = Some(Latent {
            query_rank,
            kv_rank,
            rotary_size,
        });
    }
    config.add_experts(&mut model)?;
    Ok(model)
}
