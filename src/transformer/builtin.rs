//! The models that have a name.

use crate::scenario::{Family, Latent, Transformer};

pub(crate) const NAMES: [&str; 6] = [
    "gpt3-175b",
    "llama3-8b",
    "llama3-70b",
    "llama3-405b",
    "mixtral-8x7b",
    "deepseek-v3",
];

/// Finds a model by its name, or by its family if that has only one. Letter case and separators
/// do not matter.
pub(crate) fn find(name: &str) -> Option<Transformer> {
    let wanted = normalize(name);
    let is_wanted = |name: &&str| {
        let family = name.split('-').next();
        normalize(name) == wanted || family == Some(wanted.as_str())
    };
    let matches: Vec<&str> = NAMES.into_iter().filter(is_wanted).collect();
    match matches[..] {
        [name] => Some(describe(name)),
        _ => None,
    }
}

fn normalize(name: &str) -> String {
    name.to_lowercase()
        .replace(['-', '_', ' '], "")
        .replace("llama3.1", "llama3")
}

/// The sizes are those of each model's `config.json`, and of GPT-3's paper.
fn describe(name: &str) -> Transformer {
    let llama = |layers, hidden, heads, mlp_width| Transformer {
        family: Family::Llama,
        layers,
        hidden,
        heads,
        vocab: 128_256,
        kv_heads: Some(8),
        mlp_width: Some(mlp_width),
        ..Transformer::default()
    };
    let model = match name {
        "gpt3-175b" => Transformer {
            layers: 96,
            hidden: 12_288,
            heads: 96,
            vocab: 50_257,
            positions: Some(2048),
            ..Transformer::default()
        },
        "llama3-8b" => llama(32, 4096, 32, 14_336),
        "llama3-70b" => llama(80, 8192, 64, 28_672),
        "llama3-405b" => llama(126, 16_384, 128, 53_248),
        "mixtral-8x7b" => Transformer {
            vocab: 32_000,
            experts: Some(8),
            top_k: Some(2),
            ..llama(32, 4096, 32, 14_336)
        },
        "deepseek-v3" => Transformer {
            vocab: 129_280,
            kv_heads: None,
            head_size: Some(128),
            experts: Some(256),
            top_k: Some(8),
            expert_width: Some(2048),
            shared_width: Some(2048),
            dense_layers: Some(3),
            expert_groups: Some(8),
            top_groups: Some(4),
            latent: Some(Latent {
                query_rank: Some(1536),
                kv_rank: 512,
                rotary_size: 64,
            }),
            ..llama(61, 7168, 128, 18_432)
        },
        _ => unreachable!("`{name}` is in NAMES but has no sizes"),
    };
    Transformer {
        name: Some(name.to_owned()),
        ..model
    }
}
