//! Narrow formats, recomputation and multi-token prediction, by hand arithmetic.

use super::{flags, words};
use crate::common::{ask, assert_near, number};
use serde_json::Value;

const LLAMA: &str = r#"
include = "dgx-h100"
fabric.nodes = 1
[workload]
kind = "training"
model = { family = "llama", layers = 4, hidden = 1024, heads = 8, mlp_width = 3072, vocab = 128 }
sequence = 1024
global_batch = 8
"#;
/// The elements of one tensor between the blocks, in all four layers.
const ELEMENTS: f64 = 4.0 * 1024.0 * 1024.0;

fn estimate(settings: &str) -> Value {
    ask("estimate", LLAMA, &words(&flags(settings)))
}

fn activations(settings: &str) -> f64 {
    number(&estimate(settings)["training"]["memory_parts_bytes"]["activations"])
}

#[test]
fn activations_are_the_tensors_that_the_backward_pass_needs() {
    // Two norms' inputs and outputs, queries, keys, values, attention's result, and 3 × 3 in the MLP.
    let logits = 4.0 * 1024.0 * 128.0;
    assert_eq!(activations(""), 2.0 * 17.0 * ELEMENTS + logits);
    // The norms' outputs and the activation function's are inputs of products.
    assert_eq!(
        activations("") - activations("precision=fp8"),
        5.0 * ELEMENTS
    );
    // One layer's recomputed tensors exist for a moment.
    let saved = |module| {
        activations("")
            - activations(&format!(
                "recompute=selective recompute_modules=['{module}']"
            ))
    };
    assert_eq!(saved("layernorm"), 0.75 * 2.0 * 2.0 * ELEMENTS);
    assert_eq!(saved("mlp"), 0.75 * 2.0 * 9.0 * ELEMENTS);
    // By operation: the norms' inputs, attention's four tensors, and one of the MLP's.
    assert_eq!(
        activations("") - activations("recompute=operations"),
        0.75 * 2.0 * 8.0 * ELEMENTS
    );
}

#[test]
fn recomputation_that_saves_nothing_earns_a_warning() {
    let warns = |settings| {
        estimate(settings)["warnings"]
            .to_string()
            .contains("saves no memory")
    };
    assert!(warns("recompute=selective"));
    assert!(warns(
        "recompute=selective recompute_modules=['mlp','core_attn']"
    ));
    assert!(!warns("recompute=selective flash_attention=false"));
    assert!(!warns("recompute=full"));
}

#[test]
fn fp8_halves_the_tensor_gathers_and_not_the_sums() {
    let sent = |settings: &str| {
        let step = estimate(&format!("tp=8 sequence_parallel=true {settings}"));
        number(&step["training"]["sent_bytes_per_gpu"]["tp"])
    };
    // A layer makes six gathers, and each of 8 passes sends 7/8 of the tensor.
    assert_near(sent("") - sent("precision=fp8"), 6.0 * 7.0 * ELEMENTS, 1e-9);
}

#[test]
fn multi_token_prediction_adds_a_layer_and_a_projection() {
    let parameters = |settings| number(&estimate(settings)["training"]["parameters"]);
    let projection = 2.0 * 1024.0 * 1024.0 + 3.0 * 1024.0;
    assert_eq!(
        parameters("mtp_layers=1"),
        parameters("model.layers=5") + projection
    );
    assert_eq!(parameters("model.blocks=2"), parameters("model.layers=8"));
}

#[test]
fn deepseek_sends_a_token_to_four_nodes() {
    let job = "include = 'dgx-h800'\nfabric.nodes = 8\nworkload = { kind = 'training', model = 'deepseek-v3', \
               sequence = 4096, global_batch = 64, ep = 64, expert_dispatch = 'deepep' }";
    let sent = |settings| {
        number(
            &ask("estimate", job, &words(&flags(settings)))["training"]["sent_bytes_per_gpu"]["ep"],
        )
    };
    assert_near(sent(""), sent("expert_nodes=4"), 1e-9);
    assert!(sent("expert_nodes=8") > 1.1 * sent(""));
}
