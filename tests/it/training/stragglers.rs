//! What slow and noisy GPUs do to a step, and where waiting is charged.

use crate::common::{ask, assert_near, number, run};

const DATA_PARALLEL: &str = r#"
node.nic_bandwidth = "200Gbps"
fabric = { kind = "ring", nodes = 8 }
workload = { kind = "training", parameters = "7B", compute_time = "1s", tokens_per_gpu = 4096 }
"#;
const PIPELINE: &str = r#"
node.nic_bandwidth = "400Gbps"
fabric.nodes = 4
engine.level = "flow"
[workload]
kind = "training"
model = { family = "llama", layers = 4, hidden = 2048, heads = 16, vocab = 16 }
sequence = 128
global_batch = 8
pp = 2
compute_time = "10ms"
"#;

#[test]
fn a_worse_straggler_raises_the_overhead() {
    // The all-reduce takes 0.98 s, and a healthy GPU computes for 1 s.
    for (slowdown, step_s) in [(1, 1.98), (2, 2.98), (5, 5.98)] {
        let straggler = format!("straggler={{ ranks = [1], slowdown = {slowdown} }}");
        let training = &run(DATA_PARALLEL, &[&straggler])["training"];
        assert_near(number(&training["overhead"]), 1.0 - 1.0 / step_s, 1e-3);
    }
}

#[test]
fn noise_for_each_pass_averages_out_within_a_step() {
    // The longer of two normal times exceeds their mean by σ / √π, and 16 passes have σ / 4.
    let two = [
        "fabric.nodes=2",
        "workload.parameters=8",
        "workload.accumulation=16",
        "workload.steps=2000",
    ];
    let excess = |per: &str| {
        let noise = format!("straggler={{ noise = '10%', noise_per = '{per}' }}");
        let result = run(DATA_PARALLEL, &[&two[..], &[&noise]].concat());
        number(&result["training"]["step_s"]) / 16.0 - 1.0
    };
    let of_one_draw = 0.1 / std::f64::consts::PI.sqrt();
    assert_near(excess("step"), of_one_draw, 0.1);
    assert_near(excess("pass"), of_one_draw / 4.0, 0.1);
}

#[test]
fn a_replica_shares_its_draws() {
    // One replica of four tensor ranks waits for the slowest of four draws, or for one shared draw.
    let settings = [
        "workload.pp=1",
        "workload.tp=4",
        "workload.global_batch=1",
        "workload.compute_time=1s",
        "workload.steps=1500",
    ];
    let step_s = |scope: &str| {
        let noise = format!("straggler={{ noise = '10%', noise_scope = '{scope}' }}");
        number(&run(PIPELINE, &[&settings[..], &[&noise]].concat())["training"]["step_s"])
    };
    assert_near(step_s("replica"), 1.0, 0.01);
    // The largest of four normal draws has a mean of 1.029 σ.
    assert_near(step_s("gpu"), 1.103, 0.01);
}

#[test]
fn a_wait_for_another_stages_replicas_is_not_charged_to_the_pipeline() {
    for command in ["estimate", "run"] {
        for overlap in ["workload.overlap=true", "workload.overlap=false"] {
            let settings = [
                "--set",
                "workload.zero=1",
                "--set",
                overlap,
                "--set",
                "workload.stage_layers=[3, 1]",
            ];
            let args = [&settings[..], &["--set", "workload.model.vocab=65536"]].concat();
            let step = &ask(command, PIPELINE, &args)["training"];
            let beyond_bubble_s = number(&step["exposed_s"]["pp"]) - number(&step["bubble_s"]);
            let sending_s = number(&step["communication_s"]["pp"]);
            assert!(
                beyond_bubble_s <= 2.0 * sending_s,
                "{command} {overlap}: {step}"
            );
        }
    }
}

#[test]
fn measured_jobs_with_stragglers_are_reproduced() {
    let slow_worker = include_str!("../../../experiments/hardware-slow-worker.toml");
    let uneven = include_str!("../../../experiments/hardware-uneven-sequences.toml");
    for (experiment, measured_s, share) in [(slow_worker, 46.65, 0.03), (uneven, 9.11, 0.1)] {
        let (job, _) = experiment.split_once("[[variant]]").unwrap();
        let (_, stragglers) = experiment.split_once("name = \"as measured\"").unwrap();
        let result = run(
            &format!("{stragglers}\n{job}"),
            &["engine.level=flow", "repeats=1"],
        );
        assert_near(number(&result["training"]["step_s"]), measured_s, share);
    }
}
