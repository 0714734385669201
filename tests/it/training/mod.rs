//! Training steps, traces and plans.

mod accuracy;
mod calibrate;
mod configs;
mod experts;
mod input;
mod launch;
mod layouts;
mod memory;
mod plan;
mod schedules;
mod search;
mod shortcuts;
mod steps;
mod stragglers;
mod traces;

use crate::common::{ask, number, run};
use serde_json::Value;

const SEVEN_B: &str = r#"
node = { nic_bandwidth = "200Gbps" }
fabric = { kind = "ring", nodes = 8 }
workload = { kind = "training", parameters = "7B", compute_time = "1s", tokens_per_gpu = 4096 }
cost = { gpu_hour = 4.6 }
"#;

/// On a network that costs next to nothing.
const GPT: &str = r#"
node = { nic_bandwidth = "100000GB/s", gpu_flops = "312 TFLOP/s" }
fabric = { nodes = 4 }
[workload]
kind = "training"
model = { family = "gpt", layers = 32, hidden = 4096, heads = 32, vocab = 128 }
sequence = 2048
global_batch = 8
"#;

/// `settings` are separated by spaces, and a key without a table is the workload's.
fn keyed(settings: &str) -> Vec<String> {
    let is_whole = |pair: &str| {
        pair.split('=')
            .next()
            .is_some_and(|key| key.contains('.') && !key.starts_with("model"))
    };
    settings
        .split_whitespace()
        .map(|pair| {
            if is_whole(pair) {
                pair.to_owned()
            } else {
                format!("workload.{pair}")
            }
        })
        .collect()
}

fn flags(settings: &str) -> Vec<String> {
    keyed(settings)
        .into_iter()
        .map(|pair| format!("--set={pair}"))
        .collect()
}

fn words(texts: &[String]) -> Vec<&str> {
    texts.iter().map(String::as_str).collect()
}

#[track_caller]
fn result(scenario: &str, settings: &str) -> Value {
    run(scenario, &words(&keyed(settings)))
}

#[track_caller]
fn step(scenario: &str, settings: &str) -> Value {
    result(scenario, settings)["training"].take()
}

#[track_caller]
fn step_s(scenario: &str, settings: &str) -> f64 {
    number(&step(scenario, settings)["step_s"])
}

#[track_caller]
fn sent(scenario: &str, settings: &str, kind: &str) -> f64 {
    number(&step(scenario, settings)["sent_bytes_per_gpu"][kind])
}

/// The bytes that all NICs send into the fabric.
#[track_caller]
fn fabric_bytes(scenario: &str, settings: &str) -> f64 {
    let mut args = flags(settings);
    args.push("--links".to_owned());
    let result = ask("run", scenario, &words(&args));
    let leaves_nic = |link: &&Value| {
        let (from, to) = link["name"].as_str().unwrap().split_once("->").unwrap();
        from.contains("nic") && to.starts_with("leaf")
    };
    let links = result["links"].as_array().unwrap().iter();
    links
        .filter(leaves_nic)
        .map(|link| number(&link["bytes"]))
        .sum()
}
