//! Precision, stacks, windows, context parallelism, shards and recomputation, by hand arithmetic.

use super::{GPT, SEVEN_B, fabric_bytes, flags, sent, step, step_s, words};
use crate::common::{assert_fails, assert_near, call, number};

const H100: &str = "include = 'dgx-h100'\nfabric.nodes = 1
workload = { kind = 'training', model = 'llama3-8b', sequence = 4096, global_batch = 16, zero = 1 }";

fn compute_s(settings: &str) -> f64 {
    number(&step(GPT, settings)["compute_s"])
}

#[test]
fn narrow_arithmetic_speeds_up_products_and_not_attention() {
    // A token has 72 h^2 FLOPs in a layer's products, and 12 s h in unfused attention.
    let attention = 12.0 * 2048.0 / (72.0 * 4096.0 + 12.0 * 2048.0);
    for (precision, speedup) in [("fp8", 2.0), ("fp4", 4.0)] {
        let share = attention + (1.0 - attention) / speedup;
        assert_near(
            compute_s(&format!("precision={precision}")),
            share * compute_s(""),
            0.005,
        );
    }
    let output = call("run", H100, &["--set", "workload.precision=fp4"]);
    assert_fails(&output, 2, &["no fp4 arithmetic"]);
}

#[test]
fn each_stack_gives_the_others_step() {
    let tuned = step(H100, "");
    let typical = step(H100, "stack=typical");
    assert!(number(&typical["step_s"]) > 1.1 * number(&tuned["step_s"]));
    assert_near(
        number(&tuned["other_stack_step_s"]),
        number(&typical["step_s"]),
        0.01,
    );
    assert_near(
        number(&typical["other_stack_step_s"]),
        number(&tuned["step_s"]),
        0.01,
    );
}

#[test]
fn a_window_cuts_attention_to_the_keys_that_it_sees() {
    let long = "flash_attention=true sequence=65536";
    let with = |more: &str| compute_s(&format!("{long} {more}"));
    let products_s = with("model.window=1");
    // A quarter of the sequence leaves out (3/4)^2 of the causal triangle.
    let share = (with("model.window=16384") - products_s) / (with("") - products_s);
    assert_near(share, 7.0 / 16.0, 0.001);
    let half = with("model.window=1 model.window_layers=0-15");
    assert_near(half, (products_s + with("")) / 2.0, 0.001);
}

#[test]
fn each_context_exchange_sends_what_its_formula_says() {
    // In each of 32 layers and 8 passes, a rank has 512 tokens of 4,096 elements of 2 bytes.
    let tokens_bytes = 32.0 * 8.0 * 512.0 * 4096.0 * 2.0;
    let sent = |exchange: &str| sent(GPT, &format!("cp=4 cp_exchange={exchange}"), "cp");
    // Keys and values pass three neighbours forward, and again with their gradients.
    assert_near(sent("ring"), 3.0 * 3.0 * 2.0 * tokens_bytes, 1e-9);
    assert_near(sent("all-gather"), sent("ring"), 1e-9);
    // Three quarters of the queries, keys, values and outputs leave, in both passes.
    assert_near(sent("all-to-all"), 2.0 * 4.0 * 0.75 * tokens_bytes, 1e-9);
}

#[test]
fn hybrid_sharding_sends_only_a_shard_between_nodes() {
    let servers = "node = { gpus = 4, nic_bandwidth = '100Gbps', scale_up_bandwidth = '300GB/s' }
        fabric.nodes = 2\nworkload = { kind = 'training', parameters = '1B', compute_time = '1s' }";
    let hybrid = "zero=3 shard_group=4 accumulation=3";
    // Eight ranks each send their quarter of the 2 GB once.
    assert_near(fabric_bytes(servers, hybrid), 8.0 * 0.5e9, 1e-3);
    assert_near(
        number(&step(servers, hybrid)["memory_parts_bytes"]["optimizer"]),
        3e9,
        1e-9,
    );
    assert_eq!(
        step_s(SEVEN_B, "zero=3 shard_group=8"),
        step_s(SEVEN_B, "zero=3")
    );
    let odd = flags("zero=3 shard_group=3");
    assert_fails(
        &call("run", SEVEN_B, &words(&odd)),
        2,
        &["shard_group", "2 and 4"],
    );
}

#[test]
fn a_share_of_the_layers_costs_that_share_of_recomputation() {
    let none_s = compute_s("");
    let extra_s = compute_s("recompute=full") - none_s;
    assert_near(
        compute_s("recompute=full recompute_share=25%") - none_s,
        extra_s / 4.0,
        1e-6,
    );
}
