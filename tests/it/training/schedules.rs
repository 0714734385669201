//! Pipeline schedules and overlaps, against their closed forms.

use super::{GPT, flags, sent, step, step_s, words};
use crate::common::{ask, assert_fails, assert_near, call, number};

/// With so short a sequence, a forward pass and each half of a backward pass take the same time.
const EVEN: &str = "pp=4 sequence=16 global_batch=16";

/// The step's idle time, in forward passes.
fn bubble(settings: &str) -> f64 {
    let step = step(GPT, &format!("{EVEN} {settings}"));
    let forward_s = number(&step["compute_s"]) / 16.0 / 3.0;
    (number(&step["step_s"]) - number(&step["compute_s"])) / forward_s
}

#[test]
fn each_schedule_has_its_published_bubble() {
    // These are (p - 1)(F + B), (p - 1)(F + B - 2W) and (p/2 - 1)(F + 2B - 3W), with B = 2F = 2W.
    assert_near(bubble(""), 9.0, 0.03);
    assert_near(bubble("pipeline=zero-bubble"), 3.0, 0.05);
    assert_near(bubble("pipeline=dualpipe compression=1000"), 2.0, 0.05);
    assert!(bubble("pipeline=zero-bubble virtual_stages=2") < bubble("virtual_stages=2"));
}

#[test]
fn dualpipe_holds_two_copies_and_sums_their_gradients() {
    let weights = |settings: &str| number(&step(GPT, settings)["memory_parts_bytes"]["weights"]);
    let dual = format!("{EVEN} pipeline=dualpipe");
    assert_near(weights(&dual), 2.0 * weights(EVEN), 0.01);
    // Each of two ranks sends all its gradients once.
    assert_near(sent(GPT, &dual, "dp"), weights(&dual), 0.01);
    let few = flags("pp=4 global_batch=4 pipeline=dualpipe");
    assert_fails(
        &call("run", GPT, &words(&few)),
        2,
        &["global_batch", "at least 8"],
    );
}

#[test]
fn the_estimate_follows_every_schedule() {
    for pipeline in ["1f1b", "zero-bubble", "dualpipe"] {
        for more in ["", "overlap=true zero=1", "zero=3 overlap=true", "zero=2"] {
            let settings = format!(
                "fabric.nodes=8 node.nic_bandwidth=100GB/s pp=4 global_batch=32 pipeline={pipeline} {more}"
            );
            let estimate = ask("estimate", GPT, &words(&flags(&settings)));
            assert_near(number(&estimate["time_s"]), step_s(GPT, &settings), 0.03);
        }
    }
}

#[test]
fn sends_may_block_while_gradients_overlap() {
    let slow = "pp=4 node.nic_bandwidth=2GB/s";
    let with = |more: &str| step_s(GPT, &format!("{slow} {more}"));
    assert_eq!(with("overlap=true pp_overlap=false"), with(""));
    assert_eq!(with("pp_overlap=true"), with("overlap=true"));
    assert!(with("pp_overlap=true") < 0.98 * with(""));
}

#[test]
fn overlap_hides_tensor_collectives_at_a_cost() {
    let tensor = "tp=4 sequence_parallel=true node.nic_bandwidth=400GB/s";
    let exposed_s = |more: &str| number(&step(GPT, &format!("{tensor} {more}"))["exposed_s"]["tp"]);
    let all_s = exposed_s("");
    // Plain overlap hides four of a layer's ten collectives.
    assert_near(exposed_s("overlap=true"), 0.6 * all_s, 0.03);
    assert!(exposed_s("tp_overlap=true") < 0.03 * all_s);
    let costly_s = exposed_s("tp_overlap=true tuning.compute.overlap_cost=20%");
    assert_near(costly_s, 0.2 * all_s, 0.1);
}
