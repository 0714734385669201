//! The many spellings of a `config.json`, with parameters counted by hand.

use super::input::estimate;
use crate::common::{assert_fails, number};
use serde_json::{Value, json};

/// Attention and two norms.
const LAYER: f64 = 4.0 * 64.0 * 64.0 + 2.0 * 64.0;
const MLP: f64 = 3.0 * 64.0 * 256.0;
/// Eight experts of width 32, and their router.
const EXPERTS: f64 = 8.0 * (3.0 * 64.0 * 32.0 + 64.0);
/// Two embeddings and the last norm.
const ENDS: f64 = 2.0 * 100.0 * 64.0 + 64.0;

fn config(more: Value) -> Vec<u8> {
    let mut config = json!({
        "model_type": "some_model", "rms_norm_eps": 1e-5, "num_hidden_layers": 4, "hidden_size": 64,
        "num_attention_heads": 4, "vocab_size": 100, "intermediate_size": 256
    });
    config
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    config.to_string().into_bytes()
}

#[track_caller]
fn read(more: Value) -> (f64, String) {
    let output = estimate(&config(more));
    let result: Value = serde_json::from_slice(&output.stdout).unwrap();
    (
        number(&result["training"]["parameters"]),
        result["warnings"].to_string(),
    )
}

#[test]
fn every_way_to_name_the_layers_with_experts_is_read() {
    let ways = [
        (
            json!({ "moe_layer_start_index": 1, "moe_layer_end_index": 2 }),
            2.0,
        ),
        (
            json!({ "moe_layer_start_index": 1, "moe_layer_end_index": -1 }),
            3.0,
        ),
        (json!({ "moe_layer_freq": [0, 1, 0, 0] }), 1.0),
        (
            json!({ "mlp_layer_types": ["dense", "sparse", "sparse", "sparse"] }),
            3.0,
        ),
        (
            json!({ "decoder_sparse_step": 2, "mlp_only_layers": [3] }),
            1.0,
        ),
        (json!({ "moe_layers_enum": "1,3" }), 2.0),
    ];
    for (mut keys, sparse) in ways {
        keys["moe_num_experts"] = 8.into();
        keys["moe_k"] = json!([2, 2, 2, 2]);
        keys["moe_intermediate_size"] = 32.into();
        let by_hand = 4.0 * LAYER + (4.0 - sparse) * MLP + sparse * EXPERTS + ENDS;
        assert_eq!(read(keys), (by_hand, "[]".to_owned()));
    }
}

#[test]
fn an_ungated_mlp_has_two_matrices() {
    let (parameters, _) = read(json!({ "hidden_act": "relu2" }));
    assert_eq!(parameters, 4.0 * (LAYER + MLP * 2.0 / 3.0) + ENDS);
}

#[test]
fn omitted_defaults_come_from_the_model_type() {
    // This is how Gemma 3 4B describes its language model, which has 3.88 billion parameters.
    let text = json!({
        "model_type": "gemma3_text", "hidden_size": 2560, "intermediate_size": 10240,
        "num_hidden_layers": 34, "sliding_window": 1024
    });
    let (parameters, warnings) = read(json!({ "text_config": text }));
    assert_eq!((parameters / 1e7).round(), 388.0);
    assert!(warnings.contains("defaults of gemma3_text"));
}

#[test]
fn what_is_left_out_is_named() {
    let warnings = |keys: Value| read(keys).1;
    assert!(warnings(json!({ "n_mega_experts": 64 })).contains("n_mega_experts"));
    assert!(warnings(json!({ "layer_types": ["linear_attention"] })).contains("linear attention"));
    assert!(warnings(json!({ "num_nextn_predict_layers": 1 })).contains("multi-token"));
    assert_fails(
        &estimate(&config(json!({ "mamba_d_state": 16 }))),
        2,
        &["state-space"],
    );
    let uneven = json!({ "intermediate_size": [256, 256, 128, 128] });
    assert_fails(&estimate(&config(uneven)), 2, &["from layer to layer"]);
}

#[test]
fn a_longcat_layer_has_two_blocks_and_one_set_of_experts() {
    let (parameters, _) = read(json!({
        "model_type": "longcat_flash", "num_layers": 2, "n_routed_experts": 8, "moe_topk": 2,
        "expert_ffn_hidden_size": 32, "zero_expert_num": 4, "zero_expert_type": "identity"
    }));
    // The router also has an output for each identity expert.
    assert_eq!(
        parameters,
        2.0 * (2.0 * (LAYER + MLP) + EXPERTS + 4.0 * 64.0) + ENDS
    );
}
