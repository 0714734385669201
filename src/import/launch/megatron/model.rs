//! The model that Megatron-LM's flags describe.

use super::patterns;
use crate::error::Result;
use crate::import::launch::arguments::Arguments;
use crate::scenario::{Family, Indices, Latent, Transformer};

/// The vocabularies of tokenizers, by a part of their type's or their model's name in lower case.
const VOCABULARIES: [(&str, u32); 8] = [
    ("llama3", 128_256),
    ("llama2", 32_000),
    ("mixtral", 32_000),
    ("mistral", 32_000),
    ("deepseekv3", 129_280),
    ("qwen", 151_936),
    ("gpt2", 50_257),
    ("tiktokenizer", 131_072),
];
const MAX_LAYERS: u32 = 10_000;

pub(super) fn read(flags: &Arguments<'_>, tp: u32, notes: &mut Vec<String>) -> Result<Transformer> {
    let layers = flags.required("num-layers")?;
    if layers > MAX_LAYERS {
        return Err(flags.fault("num-layers", format!("is limited to {MAX_LAYERS}")));
    }
    let hidden = flags.required("hidden-size")?;
    let has_rms_norms = flags.text("normalization")?.as_deref() == Some("RMSNorm");
    let is_llama = flags.has("disable-bias-linear") | has_rms_norms;
    let usual_width = match flags.has("swiglu") {
        true => (u64::from(hidden) * 8 / 3 / 64 * 64) as u32,
        false => hidden.saturating_mul(4),
    };
    let groups = flags.count("num-query-groups")?.unwrap_or(1);
    let mut model = Transformer {
        family: if is_llama { Family::Llama } else { Family::Gpt },
        layers,
        hidden,
        heads: flags.required("num-attention-heads")?,
        vocab: padded_vocabulary(flags, tp, notes)?,
        kv_heads: flags.has("group-query-attention").then_some(groups),
        head_size: flags.count("kv-channels")?,
        gated: Some(flags.has_any(&["swiglu", "quick-geglu", "glu-activation"])),
        mlp_width: Some(flags.count("ffn-hidden-size")?.unwrap_or(usual_width)),
        positions: learned_positions(flags)?.or((!is_llama).then_some(0)),
        tied_embeddings: Some(!flags.has("untie-embeddings-and-output-weights")),
        ..Transformer::default()
    };
    read_attention(flags, &mut model)?;
    read_experts(flags, &mut model)?;
    Ok(model)
}

fn learned_positions(flags: &Arguments<'_>) -> Result<Option<u32>> {
    let positions = flags.count("max-position-embeddings")?;
    let kind = flags.text("position-embedding-type")?;
    let has_others = flags.has_any(&["use-rotary-position-embeddings", "no-position-embedding"]);
    let is_learned = !has_others && kind.is_none_or(|kind| kind == "learned_absolute");
    Ok(positions.filter(|_| is_learned))
}

fn padded_vocabulary(flags: &Arguments<'_>, tp: u32, notes: &mut Vec<String>) -> Result<u32> {
    let multiple = flags.count("make-vocab-size-divisible-by")?.unwrap_or(128);
    let size = flags.count("vocab-size")?;
    let padded = flags.count("padded-vocab-size")?;
    if let Some(padded) = padded.or(flags.count("pad-vocab-size-to")?) {
        return Ok(padded);
    }
    let size = size.unwrap_or_else(|| {
        let names = [
            "tokenizer-type",
            "tokenizer-model",
            "tokenizer-name-or-path",
        ];
        let words = names.iter().filter_map(|name| flags.values(name)).flatten();
        let mut name = String::from_iter(words.cloned()).to_lowercase();
        name.retain(char::is_alphanumeric);
        if name.is_empty() && flags.has("merge-file") {
            name = "gpt2".to_owned();
        }
        let known = VOCABULARIES.iter().find(|(part, _)| name.contains(part));
        let (tokenizer, size) = known.unwrap_or(&VOCABULARIES[0]);
        notes.push(format!(
            "assumed: a vocabulary of {size}, that of {tokenizer}, since there is no --vocab-size"
        ));
        *size
    });
    let padded = size.checked_next_multiple_of(multiple.saturating_mul(tp));
    Ok(padded.unwrap_or(size))
}

/// The layers that a flag marks by a list, or else by a period.
fn marked_layers(
    flags: &Arguments<'_>,
    name: &str,
    layers: u32,
    is_marked: impl Fn(u32, u32) -> bool,
) -> Result<Option<Indices>> {
    let Some(text) = flags.text(name)? else {
        return Ok(None);
    };
    let marked = match text.parse() {
        Ok(period @ 1..) => Some(
            (0..layers)
                .filter(|&layer| is_marked(layer, period))
                .collect(),
        ),
        _ => patterns::marked_layers(&text, layers),
    };
    let message = format!("needs a count from 1, or a list of 0 or 1 for each of {layers} layers");
    let marked = marked.ok_or_else(|| flags.fault(name, message))?;
    Ok((marked.len() < layers as usize).then_some(Indices(marked)))
}

fn read_attention(flags: &Arguments<'_>, model: &mut Transformer) -> Result<()> {
    if let Some(window) = flags.text("window-size")? {
        let before = window.trim_matches(['(', ')']).split(',').next();
        let before = before.and_then(|before| before.trim().parse::<u32>().ok());
        model.window = before.map(|before| before.saturating_add(1));
    }
    let is_windowed = |layer: u32, period| !(layer + 1).is_multiple_of(period);
    let windowed = marked_layers(flags, "window-attn-skip-freq", model.layers, is_windowed)?;
    model.window_layers = windowed.filter(|_| model.window.is_some());

    let latent = Latent {
        query_rank: flags.count("q-lora-rank")?,
        kv_rank: flags.count("kv-lora-rank")?.unwrap_or(32),
        rotary_size: flags.number("qk-pos-emb-head-dim")?.unwrap_or(64),
    };
    let [key_size, value_size] = [flags.count("qk-head-dim")?, flags.count("v-head-dim")?];
    if flags.has("multi-latent-attention") {
        model.latent = Some(latent);
        model.kv_heads = None;
        model.head_size = value_size.or(Some(128));
        model.key_size = key_size
            .or(Some(128))
            .filter(|&size| Some(size) != model.head_size);
    }
    Ok(())
}

fn read_experts(flags: &Arguments<'_>, model: &mut Transformer) -> Result<()> {
    let has_experts = |layer: u32, period| layer.is_multiple_of(period);
    let with_experts = Transformer {
        experts: flags.count("num-experts")?,
        top_k: flags.count("moe-router-topk")?.or(Some(2)),
        expert_width: flags.count("moe-ffn-hidden-size")?,
        shared_width: flags.number("moe-shared-expert-intermediate-size")?,
        expert_layers: marked_layers(flags, "moe-layer-freq", model.layers, has_experts)?,
        expert_groups: flags.count("moe-router-num-groups")?,
        top_groups: flags.count("moe-router-group-topk")?,
        ..model.clone()
    };
    if with_experts.experts.is_some() {
        *model = with_experts;
    }
    Ok(())
}
