//! The `workload.model` key.

use super::{Indices, forms::reread, keywords, within};
use crate::error::{Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

const MAX_LAYERS: u32 = 10_000;
const MAX_BLOCKS: u32 = 8;
const MAX_GROUPS: u32 = 256;
const MAX_VOCAB: u32 = 100_000_000;
const MAX_TOKENS: u32 = 1 << 26;
/// The limit on every other size of a model.
const MAX_SIZE: u32 = 1 << 22;

keywords! {
    Family {
        /// Two MLP matrices, biases, layer norms, dropout, learned positions and a tied output head.
        Gpt = "gpt",
        /// A gated MLP of three matrices, RMS norms and rotary positions.
        Llama = "llama",
    }
}

/// Attention through low-rank projections, as in DeepSeek-V3.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Latent {
    /// The rank of the low-rank query projection. Leave it out if queries are projected directly.
    pub(crate) query_rank: Option<u32>,
    pub(crate) kv_rank: u32,
    /// The rotary dimensions that queries and keys have per head, in addition to `key_size`.
    pub(crate) rotary_size: u32,
}

/// A decoder-only transformer.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Transformer {
    pub(crate) name: Option<String>,
    #[serde(default)]
    pub(crate) family: Family,
    pub(crate) layers: u32,
    pub(crate) hidden: u32,
    pub(crate) heads: u32,
    pub(crate) vocab: u32,
    /// The number of key-value heads. Default: `heads`.
    pub(crate) kv_heads: Option<u32>,
    /// The dimension of each attention head. Default: `hidden` / `heads`.
    pub(crate) head_size: Option<u32>,
    /// The dimension of queries and keys per head. Default: `head_size`.
    pub(crate) key_size: Option<u32>,
    /// The sliding attention window, in tokens. Default: the whole sequence.
    pub(crate) window: Option<u32>,
    /// The layers that use the sliding `window`, counted from 0. Default: all layers.
    pub(crate) window_layers: Option<Indices>,
    /// Whether the MLP is gated, with three matrices instead of two. Default: true only in the llama family.
    pub(crate) gated: Option<bool>,
    /// The intermediate size of the MLP. Default: 4 × `hidden`, or 8/3 × `hidden` in the llama family.
    pub(crate) mlp_width: Option<u32>,
    /// The number of learned position embeddings. Default in the gpt family: the workload's `sequence`.
    pub(crate) positions: Option<u32>,
    /// Whether the output head shares the embedding's weights. Default: true only in the gpt family.
    pub(crate) tied_embeddings: Option<bool>,
    /// The number of routed experts in each layer.
    pub(crate) experts: Option<u32>,
    /// The number of routed experts that each token is sent to.
    pub(crate) top_k: Option<u32>,
    /// The intermediate size of each routed expert. Default: `mlp_width`.
    pub(crate) expert_width: Option<u32>,
    /// The total intermediate size of the shared experts, which process every token.
    pub(crate) shared_width: Option<u32>,
    /// The number of initial layers that have no experts.
    pub(crate) dense_layers: Option<u32>,
    /// The layers that have experts, counted from 0. Default: all layers after `dense_layers`.
    pub(crate) expert_layers: Option<Indices>,
    /// The number of groups into which the router divides the experts.
    pub(crate) expert_groups: Option<u32>,
    /// The maximum number of expert groups that one token is routed to. Default: all groups.
    pub(crate) top_groups: Option<u32>,
    /// The number of zero-computation experts that the router can also choose, as in LongCat.
    pub(crate) identity_experts: Option<u32>,
    /// The number of attention-and-MLP blocks in each layer. The blocks share one set of routed experts. Default: 1.
    pub(crate) blocks: Option<u32>,
    pub(crate) latent: Option<Latent>,
}

impl Transformer {
    pub(crate) fn kv_heads(&self) -> u32 {
        self.kv_heads.unwrap_or(self.heads)
    }

    pub(crate) fn blocks(&self) -> u32 {
        self.blocks.unwrap_or(1)
    }

    /// A layer past the last is one for multi-token prediction, and is built like the last.
    pub(crate) fn has_experts(&self, layer: u32) -> bool {
        let layer = layer.min(self.layers - 1);
        let is_listed = is_among(self.expert_layers.as_ref(), layer);
        self.experts.is_some() && layer >= self.dense_layers.unwrap_or(0) && is_listed
    }

    pub(crate) fn window_of(&self, layer: u32) -> Option<u32> {
        self.window
            .filter(|_| is_among(self.window_layers.as_ref(), layer.min(self.layers - 1)))
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.check_ranges()?;
        self.check_layer_lists()?;
        self.check_heads()?;
        self.check_experts()
    }

    pub(crate) fn check_ranges(&self) -> Result<()> {
        within("layers", self.layers, 1..=MAX_LAYERS)?;
        within("vocab", self.vocab, 1..=MAX_VOCAB)?;
        let sizes = [
            ("hidden", Some(self.hidden)),
            ("heads", Some(self.heads)),
            ("kv_heads", self.kv_heads),
            ("head_size", self.head_size),
            ("key_size", self.key_size),
            ("mlp_width", self.mlp_width),
            ("experts", self.experts),
            ("expert_width", self.expert_width),
            ("latent.kv_rank", self.latent.map(|latent| latent.kv_rank)),
            (
                "latent.query_rank",
                self.latent.and_then(|latent| latent.query_rank),
            ),
        ];
        for (key, size) in sizes {
            within(key, size.unwrap_or(1), 1..=MAX_SIZE)?;
        }
        let rotary_size = self.latent.map_or(0, |latent| latent.rotary_size);
        within("latent.rotary_size", rotary_size, 0..=MAX_SIZE)?;
        within("shared_width", self.shared_width.unwrap_or(0), 0..=MAX_SIZE)?;
        within("blocks", self.blocks(), 1..=MAX_BLOCKS)?;
        let identity_experts = self.identity_experts.unwrap_or(0);
        within("identity_experts", identity_experts, 0..=MAX_SIZE)?;
        within("positions", self.positions.unwrap_or(0), 0..=MAX_TOKENS)?;
        within("window", self.window.unwrap_or(1), 1..=MAX_TOKENS)?;
        let dense_layers = self.dense_layers.unwrap_or(0);
        within("dense_layers", dense_layers, 0..=self.layers)
    }

    fn check_layer_lists(&self) -> Result<()> {
        let lists = [
            (
                "expert_layers",
                &self.expert_layers,
                "experts",
                self.experts,
            ),
            ("window_layers", &self.window_layers, "window", self.window),
        ];
        for (key, list, needed_key, needed) in lists {
            let Some(Indices(layers)) = list else {
                continue;
            };
            if needed.is_none() {
                return Err(Error::setting(
                    key,
                    format!("needs `{needed_key}` beside it"),
                ));
            }
            for &layer in layers {
                within(key, layer, 0..=self.layers - 1)?;
            }
        }
        Ok(())
    }

    fn check_heads(&self) -> Result<()> {
        if self.head_size.is_none() && !self.hidden.is_multiple_of(self.heads) {
            let message = format!(
                "{} does not divide hidden = {}; change it, or set head_size",
                self.heads, self.hidden
            );
            return Err(Error::setting("heads", message));
        }
        if !self.heads.is_multiple_of(self.kv_heads()) {
            return Err(Error::setting(
                "kv_heads",
                format!("must divide the {} heads", self.heads),
            ));
        }
        Ok(())
    }

    fn check_experts(&self) -> Result<()> {
        let expert_keys = [
            self.top_k,
            self.expert_width,
            self.shared_width,
            self.dense_layers,
            self.expert_groups,
            self.top_groups,
            self.identity_experts,
        ];
        match (self.experts, self.top_k) {
            (Some(experts), Some(top_k)) => {
                within("top_k", top_k, 1..=experts)?;
                let groups = self.expert_groups.unwrap_or(1);
                within("expert_groups", groups, 1..=experts.min(MAX_GROUPS))?;
                within("top_groups", self.top_groups.unwrap_or(1), 1..=groups)
            }
            (Some(_), None) => Err(Error::setting(
                "experts",
                "needs `top_k`, the experts per token",
            )),
            (None, _) if expert_keys.iter().all(Option::is_none) => Ok(()),
            (None, _) => Err(Error::setting(
                "experts",
                "is missing, but other keys describe experts; set the number of experts",
            )),
        }
    }
}

/// A list that is not set has every layer.
fn is_among(list: Option<&Indices>, layer: u32) -> bool {
    list.is_none_or(|list| list.0.contains(&layer))
}

/// A built-in model name, the path of a Hugging Face `config.json`, or a table. A name or path is replaced by its table when the scenario is loaded.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum Model {
    Named(String),
    Described(Box<Transformer>),
}

impl<'de> Deserialize<'de> for Model {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(deserializer)? {
            toml::Value::String(name) => Ok(Self::Named(name)),
            table => reread(table).map(Self::Described),
        }
    }
}
