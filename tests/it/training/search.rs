//! `layout`, against an exhaustive search and against the commands that its answer is for.

use super::launch::imported;
use super::{flags, keyed, words};
use crate::common::{ask, assert_fails, assert_near, call, number};
use fabricsim::Scenario;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

const JOB: &str = r#"
include = "dgx-h100"
fabric.nodes = 2
engine.level = "flow"
[workload]
kind = "training"
model = { family = "llama", layers = 8, hidden = 4096, heads = 32, kv_heads = 8, vocab = 32000 }
sequence = 2048
global_batch = 32
"#;
const EXPERTS: &str = "model.experts=8 model.top_k=2";

#[track_caller]
fn search(settings: &str, more: &[&str]) -> Value {
    ask("layout", JOB, &[&words(&flags(settings)), more].concat())
}

fn as_flags(candidate: &Value) -> Vec<String> {
    let settings = candidate["settings"].as_object().unwrap().iter();
    settings
        .map(|(key, value)| format!("--set={key}={value}"))
        .collect()
}

fn estimate(settings: &str) -> Option<Value> {
    let mut scenario = Scenario::from_toml(JOB).unwrap();
    for setting in keyed(settings) {
        let (key, value) = setting.split_once('=').unwrap();
        scenario.set(key, value).unwrap();
    }
    let mut result: Value = serde_json::from_str(&scenario.estimate().ok()?.to_json()).unwrap();
    Some(result["training"].take())
}

#[test]
fn no_layout_of_an_exhaustive_grid_is_faster() {
    let mut grid = vec!["overlap=true sequence_parallel=true".to_owned()];
    let axes: [&[&str]; 5] = [
        &["tp=1", "tp=2", "tp=4 tp_overlap=true", "tp=8"],
        &[
            "zero=1",
            "zero=3",
            "zero=1 pp=2",
            "zero=1 pp=2 virtual_stages=4",
            "zero=1 pp=4",
            "zero=1 pp=8",
        ],
        &["cp=1", "cp=2"],
        &["micro_batch=1", "micro_batch=2"],
        &["recompute=none", "recompute=full"],
    ];
    for axis in axes {
        let extended =
            |start: &String| Vec::from_iter(axis.iter().map(|more| format!("{start} {more}")));
        grid = grid.iter().flat_map(extended).collect();
    }
    let cases = [
        ("node.gpu_memory=80GB", 72e9),
        ("node.gpu_memory=5GB", 4.5e9),
        ("node.gpu_memory=80GB node.nic_bandwidth=10Gbps", 72e9),
    ];
    for (cluster, limit) in cases {
        let steps = grid
            .iter()
            .filter_map(|layout| estimate(&format!("{cluster} {layout}")));
        let fitting = steps.filter(|step| number(&step["memory_bytes"]) <= limit);
        let best_s = fitting
            .map(|step| number(&step["step_s"]))
            .reduce(f64::min)
            .unwrap();
        let found = search(cluster, &[]);
        let candidates = found["candidates"].as_array().unwrap();
        let estimates_s = candidates
            .iter()
            .map(|own| number(&own["estimated_step_s"]));
        assert!(
            estimates_s.fold(f64::MAX, f64::min) <= 1.005 * best_s,
            "{cluster}"
        );
        assert!(
            candidates
                .iter()
                .all(|own| number(&own["memory_bytes"]) <= limit)
        );
        assert!(candidates.len() >= 5 && candidates.is_sorted_by_key(|own| number(&own["step_s"])));
        assert_eq!(found["choice"]["simulated"], true);
    }
}

#[test]
fn the_keys_and_the_flags_of_every_candidate_give_its_step() {
    let model = "--num-layers 7 --hidden-size 4096 --num-attention-heads 32 --group-query-attention \
                 --num-query-groups 8 --padded-vocab-size 32000 --swiglu --ffn-hidden-size 11008 --bf16 \
                 --untie-embeddings-and-output-weights --disable-bias-linear --seq-length 2048 \
                 --position-embedding-type rope";
    let cases = [
        ("node.gpu_memory=5GB".to_owned(), ""),
        ("pp=2 virtual_stages=3 gradient_bits=32".to_owned(), ""),
        (format!("{EXPERTS} node.gpu_memory=12GB"), "--num-experts 8"),
    ];
    for (settings, more) in cases {
        let settings = format!("model.layers=7 {settings}");
        for candidate in search(&settings, &[])["candidates"].as_array().unwrap() {
            let command = if candidate["simulated"] == true {
                "run"
            } else {
                "estimate"
            };
            let own = [flags(&settings), as_flags(candidate)].concat();
            let step = ask(command, JOB, &words(&own))["training"].take();
            assert_eq!(step["step_s"], candidate["step_s"]);
            assert_eq!(step["memory_bytes"], candidate["memory_bytes"]);
            if candidate["not_in_megatron"] == serde_json::json!([]) {
                let own = candidate["megatron_flags"].as_str().unwrap();
                let (scenario, _) = imported(&format!("{model} {more} {own}"), &["--nodes=2"]);
                let again = &ask("estimate", &scenario, &[])["training"]["step_s"];
                assert_near(number(again), number(&candidate["estimated_step_s"]), 1e-9);
            }
        }
    }
}

#[test]
fn a_given_key_stays_until_it_is_freed() {
    let given = "tp=8 pp=2 stage_layers=[5,3] overlap=false recompute=full";
    let kept = search(given, &[]);
    for candidate in kept["candidates"].as_array().unwrap() {
        let settings = &candidate["settings"];
        assert!(settings["workload.tp"] == 8 && settings["workload.recompute"] == "full");
        assert!(
            settings["workload.overlap"].is_null() && settings["workload.tp_overlap"].is_null()
        );
    }
    let freed = search(given, &["--free=all"]);
    assert_eq!(
        freed["choice"]["step_s"],
        search("", &[])["choice"]["step_s"]
    );
    assert!(number(&freed["given"]["step_s"]) > 1.3 * number(&freed["choice"]["step_s"]));
    let own = [flags(given), as_flags(&freed["choice"])].concat();
    assert_eq!(
        ask("run", JOB, &words(&own))["training"]["step_s"],
        freed["choice"]["step_s"]
    );
}

#[test]
fn a_slow_network_gets_a_pipeline() {
    let stages = |settings| number(&search(settings, &[])["choice"]["settings"]["workload.pp"]);
    assert_eq!([stages(""), stages("node.nic_bandwidth=1Gbps")], [1.0, 2.0]);
}

#[test]
fn a_fault_that_the_closed_form_lacks_changes_the_layout() {
    let slow = "impairment.on=fabric impairment.bandwidth_share=0.5%";
    let step_s = |settings: &str| number(&search(settings, &[])["choice"]["step_s"]);
    // Two stages send least between the nodes.
    assert!(step_s(slow) <= 1.05 * step_s(&format!("{slow} pp=2 virtual_stages=1")));
}

#[test]
fn the_job_need_not_be_first_or_have_a_valid_layout() {
    // Three sequences cannot be divided among 12 replicas, which is the default layout.
    let jobs = JOB.replace(
        "[workload]",
        "[[workload]]\ngpus = 4\nsize = '1MB'\n[[workload]]\ngpus = 12",
    );
    let found = ask("layout", &jobs.replace("batch = 32", "batch = 3"), &[]);
    assert!(number(&found["choice"]["settings"]["workload.1.tp"]) >= 1.0);
}

#[test]
fn a_search_without_an_answer_says_why() {
    let output = call("layout", JOB, &["--set=node.gpu_memory=1GB"]);
    let text = String::from_utf8_lossy(&output.stdout);
    // 1.68e9 parameters of 16 bytes, over 0.9 GB on each GPU.
    assert!(
        text.contains("No layout fits in memory") && text.contains("at least 3"),
        "{text}"
    );
    assert_eq!(output.status.code(), Some(1));
    let refusals = [
        ("--set=workload.tp=3", "does not divide"),
        ("--set=workload.pp=0", "pp"),
        ("--set=workload.micro_batch=5", "global_batch"),
        ("--set=workload.model.heads=0", "heads"),
        ("--set=workload.compute_time=1s", "one layout only"),
        ("--set=workload.kind=collective", "training"),
        ("--free=tensor", "cannot free"),
        ("--memory-margin=100%", "leaves no memory"),
    ];
    for (flag, words) in refusals {
        assert_fails(&call("layout", JOB, &[flag]), 2, &[words]);
    }
}

#[test]
fn sharded_groups_on_pcie_share_the_link_between_the_sockets() {
    let pcie = JOB.replace("dgx-h100", "l40s-pcie");
    let ask = |command, settings| ask(command, &pcie, &words(&flags(settings)))["training"].take();
    // A ring of 16 sends 2 × 15/16 of the gradients over that link, which delivers 22 GB/s.
    let step = ask("estimate", "");
    let want_s = 2.0 * 15.0 / 16.0 * number(&step["gradient_bytes"]) / 22e9;
    assert_near(number(&step["exposed_s"]["dp"]), want_s, 0.01);
    for hybrid in [
        "zero=1 shard_group=2",
        "zero=3 shard_group=4",
        "zero=3 shard_group=8 tp=2",
    ] {
        let [estimated_s, run_s] =
            ["estimate", "run"].map(|command| number(&ask(command, hybrid)["step_s"]));
        assert_near(estimated_s, run_s, 0.03);
    }
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0, ..Config::default() })]
    /// The closed form leaves out that transfers of unlike kinds meet on a link. That costs most on
    /// PCIe, where tensor and data parallelism share every link.
    #[test]
    fn the_estimate_is_near_the_run_on_any_layout(
        (preset, bar) in select(vec![("dgx-h100", 0.05), ("dgx-a100", 0.05), ("mi300x-roce", 0.1), ("l40s-pcie", 0.15)]),
        degrees in select(vec!["", "tp=2", "tp=8", "tp=2 cp=2", "pp=2", "tp=4 pp=4", "pp=2 virtual_stages=2 tp=2", "cp=4 cp_exchange=ring"]),
        sharding in select(vec!["", "zero=1", "zero=2", "zero=3", "zero=1 shard_group=1", "zero=3 shard_group=1"]),
        is_hybrid: bool,
        experts in select(vec!["", "", "ep=2", "ep=4 expert_tp=1", "ep=4 expert_tp=1 expert_dispatch=deepep"]),
        more in select(vec!["", "overlap=true", "overlap=true tp_overlap=true recompute=full"]),
    ) {
        let sharding = if is_hybrid { sharding.replace("group=1", "group=2") } else { sharding.to_owned() };
        let model = if experts.is_empty() { "" } else { EXPERTS };
        let flags = flags(&format!("fabric.nodes=4 sequence_parallel=true {degrees} {sharding} {model} {experts} {more}"));
        let scenario = JOB.replace("dgx-h100", preset);
        let [estimated_s, run_s] = ["estimate", "run"].map(|command| number(&ask(command, &scenario, &words(&flags))["training"]["step_s"]));
        prop_assert!((estimated_s / run_s - 1.0).abs() <= bar, "{estimated_s} and {run_s}");
    }
}
