//! Layouts and exchanges of routed experts.

use super::{fabric_bytes, flags, sent, step, words};
use crate::common::{ask, assert_fails, assert_near, call, number};

const EXPERTS: &str = "node = { gpus = 4, nic_bandwidth = '400Gbps', scale_up_bandwidth = '450GB/s', gpu_flops = '100 TFLOP/s' }
fabric = { kind = 'rail', nodes = 4 }
[workload]
kind = 'training'
model = { family = 'llama', layers = 2, hidden = 1024, heads = 8, vocab = 128, experts = 16, top_k = 4, expert_width = 512 }
sequence = 1024
global_batch = 64
sequence_parallel = true";
/// The bytes of one sequence's tokens.
const TOKENS: f64 = 1024.0 * 1024.0 * 2.0;

#[test]
fn whole_experts_span_tensor_ranks_and_need_no_gathering() {
    let whole = "tp=4 ep=16 expert_tp=1";
    // In each of two layers a GPU has one expert of 3 x 1,024 x 512 weights, a quarter of
    // attention's 4 x 1,024^2, and the router. It has a quarter of two embeddings too.
    let weights = 2.0 * (1_572_864.0 + 1_048_576.0 + 16_384.0) + 65_536.0;
    assert_near(
        number(&step(EXPERTS, whole)["memory_parts_bytes"]["weights"]),
        2.0 * weights,
        0.002,
    );
    // In each of 16 passes, attention makes five calls a layer, and the two ends five more.
    assert_near(
        sent(EXPERTS, whole, "tp"),
        16.0 * 15.0 * 0.75 * TOKENS,
        1e-9,
    );
}

#[test]
fn split_experts_gather_every_routed_copy() {
    for top_k in [1, 4] {
        let settings = format!("tp=4 ep=4 model.top_k={top_k}");
        let calls = 15.0 + 2.0 * 4.0 * f64::from(top_k);
        assert_near(
            sent(EXPERTS, &settings, "tp"),
            16.0 * calls * 0.75 * TOKENS,
            1e-9,
        );
    }
}

#[test]
fn deepep_sends_a_token_to_each_node_once() {
    let routed = |settings: &str| {
        let settings = format!("ep=16 compression=1000000 {settings}");
        // 16 GPUs make four exchanges in each of two layers and four passes. A quarter stays.
        fabric_bytes(EXPERTS, &settings) / (16.0 * 4.0 * 2.0 * 4.0 * 0.75 * TOKENS)
    };
    assert_near(routed(""), 4.0, 1e-3);
    // A node is missed by C(12, 4) of the C(16, 4) choices, or by 1 of the C(8, 4) on two nodes.
    assert_near(
        routed("expert_dispatch=deepep"),
        4.0 * (1.0 - 495.0 / 1820.0),
        1e-3,
    );
    let limited = routed("expert_dispatch=deepep expert_nodes=2");
    assert_near(limited, 2.0 * (1.0 - 1.0 / 70.0), 1e-3);
    let narrow = routed("expert_dispatch=deepep expert_nodes=2 precision=fp8");
    assert_near(narrow / limited, (1072.0 + 2048.0) / 4096.0, 1e-3);
}

#[test]
fn overlap_hides_all_exchanges_but_those_of_the_first_and_last_pass() {
    let exposed_s = |settings: &str| number(&step(EXPERTS, settings)["exposed_s"]["ep"]);
    let plain = "ep=16 node.gpu_flops=20TFLOP/s";
    assert_near(
        exposed_s(&format!("{plain} ep_overlap=true")),
        exposed_s(plain) / 4.0,
        0.02,
    );
}

#[test]
fn layouts_of_experts_agree_between_levels_and_with_the_estimate() {
    for layout in [
        "tp=2 ep=8 expert_tp=1 expert_dispatch=deepep expert_skew=0.3",
        "tp=1 ep=4 expert_tp=2 zero=3 shard_group=8",
        "tp=2 pp=2 ep=8 expert_tp=1 pipeline=dualpipe ep_overlap=true expert_dispatch=deepep",
        "cp=2 cp_exchange=ring pp=2 ep=8 pipeline=zero-bubble ep_overlap=true zero=1",
    ] {
        let at = |level: &str| {
            number(&step(EXPERTS, &format!("{layout} engine.level={level}"))["step_s"])
        };
        let estimate = ask("estimate", EXPERTS, &words(&flags(layout)));
        assert_near(at("flow"), at("chunk"), 0.03);
        assert_near(number(&estimate["time_s"]), at("chunk"), 0.05);
    }
}

#[test]
fn an_impossible_layout_names_the_way_out() {
    let refused = |settings: &str, words_wanted: &[&str]| {
        assert_fails(
            &call("run", EXPERTS, &words(&flags(settings))),
            2,
            words_wanted,
        );
    };
    refused("tp=4 ep=16", &["workload.ep", "expert_tp"]);
    refused(
        "tp=4 expert_tp=1 sequence_parallel=false",
        &["sequence_parallel = true"],
    );
}
