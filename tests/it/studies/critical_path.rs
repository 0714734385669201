//! The critical path and its culprits, against hand arithmetic and against runs without the fault.

use super::Desk;
use crate::common::{ask, assert_near, number, run, seconds, try_run};
use crate::levels::scenarios;
use serde_json::{Value, json};

const LEVELS: [&str; 3] = [
    "engine.level=packet",
    "engine.level=chunk",
    "engine.level=flow",
];
const RING: &str = r#"
node.nic_bandwidth = "100Gbps"
fabric = { kind = "fat-tree", nodes = 8, leaf_downlinks = 4, latency = "1us", routing = "static" }
transport.timeout = "5ms"
workload.size = "4MB"
"#;
const PIPELINE: &str = r#"
include = "dgx-h100"
fabric.nodes = 4
engine.level = "flow"
[workload]
kind = "training"
model = { family = "llama", layers = 4, hidden = 4096, heads = 32, vocab = 1024 }
sequence = 2048
global_batch = 16
tp = 8
pp = 2
compute_time = "10ms"
"#;
const STORM: &str = r#"
include = ["h100", "roce-dcqcn"]
node.gpus = 1
fabric = { kind = "fat-tree", nodes = 8, leaf_downlinks = 2, oversubscription = 2, buffer = "500kB" }
impairment = { on = "node2/nic0", stalled = true, start = "50us", duration = "4ms" }
workload = { op = "all-to-all", size = "16MiB" }
"#;

fn explain(scenario: &str, settings: &[&str]) -> Value {
    let args: Vec<&str> = settings
        .iter()
        .flat_map(|setting| ["--set", setting])
        .collect();
    ask("explain", scenario, &args)
}

fn path(scenario: &str, settings: &[&str]) -> Value {
    explain(scenario, settings)["critical_path"].take()
}

fn total_s(path: &Value, kind: &str) -> f64 {
    number(&path["totals_s"][kind])
}

/// The kind and the name of each culprit.
fn culprits(path: &Value) -> Vec<String> {
    let words = |culprit: &Value| {
        ["kind", "name"]
            .map(|key| culprit[key].as_str().unwrap())
            .join(" ")
    };
    path["culprits"]
        .as_array()
        .unwrap()
        .iter()
        .map(words)
        .collect()
}

fn worst_cost_s(path: &Value) -> f64 {
    number(&path["culprits"][0]["cost_s"])
}

#[test]
fn a_ring_is_transfer_or_latency_as_arithmetic_says() {
    let ring =
        "node.nic_bandwidth = '1GB/s'\nfabric = { kind = 'ring', nodes = 4, latency = '100us' }";
    for level in LEVELS {
        // Six steps, each of 1 MB and one hop.
        let path = path(ring, &[level, "workload.size=4MB"]);
        assert_near(total_s(&path, "transfer"), 6e-3, 0.01);
        assert_near(total_s(&path, "latency"), 6e-4, 0.05);
        assert_eq!(culprits(&path), [""; 0]);
    }
}

#[test]
fn every_level_names_a_late_gpu_and_a_slow_nic() {
    for level in LEVELS {
        let late = path(RING, &[level, "straggler={ ranks = [5], delay = '2ms' }"]);
        assert_eq!(culprits(&late), ["gpu node5/gpu0"], "{level}");
        assert_near(worst_cost_s(&late), 2e-3, 0.03);
        assert_near(total_s(&late, "compute"), 2e-3, 1e-9);

        // A NIC's 7 MB take 560 us at its full rate. The slower NIC hides the other.
        let faults = "impairment=[{ on = 'node3/nic0', bandwidth_share = 0.9 }, { on = 'node6/nic0', bandwidth_share = 0.4 }]";
        let slow = path(RING, &[level, faults]);
        assert_eq!(culprits(&slow)[0], "link node6/nic0", "{level}");
        let others = &slow["culprits"].as_array().unwrap()[1..];
        assert!(
            others
                .iter()
                .all(|other| number(&other["cost_s"]) < 0.03 * worst_cost_s(&slow))
        );
        assert_near(worst_cost_s(&slow), 560e-6 * (1.0 / 0.4 - 1.0 / 0.9), 0.08);
    }
}

#[test]
fn a_short_outage_is_reported_as_its_timeout() {
    let outage = "impairment={ on = 'node2/nic0', down = true, start = '200us', duration = '1ms' }";
    for level in LEVELS {
        let path = path(RING, &[level, outage]);
        assert_eq!(culprits(&path), ["timeout node2/nic0"], "{level}");
        assert_near(total_s(&path, "timeout"), 5e-3, 0.05);
        let sentence = path["summary"].as_str().unwrap();
        assert!(
            sentence.starts_with("node2/nic0 was down for 1 ms and caused a timeout, which cost"),
            "{sentence}"
        );
    }
}

#[test]
fn one_timeout_is_found_among_lossy_links() {
    for level in LEVELS {
        let seeds = (1..300).map(|seed| format!("seed={seed}"));
        let lossy = |seed: &str| run(RING, &[level, "impairment.loss=2e-3", seed]);
        let seed = seeds
            .into_iter()
            .find(|seed| lossy(seed)["counters"]["timeouts"] == 1.0)
            .unwrap();
        let path = path(RING, &[level, "impairment.loss=2e-3", &seed]);
        assert!(
            culprits(&path)[0].starts_with("timeout node"),
            "{level}: {path}"
        );
        assert_near(worst_cost_s(&path), 5e-3, 0.05);
    }
}

#[test]
fn a_collision_and_a_neighbour_are_culprits() {
    // Both flows leave their leaf by its one uplink, so each takes 2 ms in place of 1 ms.
    let leaves = "node.nic_bandwidth = '1GB/s'
        fabric = { kind = 'fat-tree', nodes = 4, leaf_downlinks = 2, oversubscription = 2, routing = 'ecmp' }";
    let jobs = "workload=[
        { name = 'first', kind = 'flows', flows = [{ from = 0, to = 2, size = '1MB' }] },
        { name = 'second', kind = 'flows', flows = [{ from = 1, to = 3, size = '2MB' }] }]";
    for level in LEVELS {
        let explanation = explain(leaves, &[level, jobs]);
        let path = &explanation["critical_path"];
        assert_eq!(path["workload"], "second");
        assert_eq!(culprits(path)[0], "job first", "{level}");
        assert_near(worst_cost_s(path), 1e-3, 0.03);
        assert_near(total_s(path, "queueing"), 1e-3, 0.05);
        // The formula is that of the workload whose time is explained.
        assert_near(number(&explanation["parts"][0]["time_s"]), 2e-3, 0.01);
    }
    // Two leaves send to a third through one spine, so only the link down to that leaf is overloaded.
    let funnel = "workload={ kind = 'flows', size = '1MB', flows = [{ from = 0, to = 4 }, { from = 2, to = 5 }] }";
    for level in LEVELS {
        let path = path(leaves, &[level, "fabric.nodes=6", funnel]);
        assert_eq!(culprits(&path), ["link spine0->leaf2"], "{level}");
        assert_near(worst_cost_s(&path), 1e-3, 0.03);
    }
}

#[test]
fn a_pause_storm_is_traced_to_its_nic() {
    for level in [LEVELS[0], LEVELS[2]] {
        let path = path(STORM, &[level]);
        assert_eq!(culprits(&path)[0], "pause node2/nic0", "{level}");
        assert_near(total_s(&path, "pause"), 4e-3, 0.1);

        let result = ask("run", STORM, &["--links", "--set", level]);
        assert_eq!(result["suspects"][0]["name"], "node2/nic0");
        let paused_s = |name: &str| {
            let links = result["links"].as_array().unwrap();
            number(&links.iter().find(|link| link["name"] == name).unwrap()["paused_s"])
        };
        assert_near(paused_s("leaf1->node2/nic0"), 4e-3, 1e-9);
        // The pauses reach the link above the leaf once its buffer is full.
        assert!(
            (3.5e-3..4.3e-3).contains(&paused_s("spine0->leaf1")),
            "{level}"
        );
    }
}

#[test]
fn a_nic_that_stalls_without_flow_control_is_a_suspect_at_every_level() {
    let stall =
        "impairment={ on = 'node5/nic0', stalled = true, start = '50us', duration = '2ms' }";
    for level in LEVELS {
        let suspects = &run(RING, &[stall, level])["suspects"];
        assert_eq!(suspects[0]["name"], "node5/nic0", "{level}");
    }
}

#[test]
fn a_slow_gpu_in_a_tensor_group_is_the_culprit_and_a_suspect() {
    // Its 8 micro-batches take 10 ms longer each.
    let slow = "straggler={ ranks = [19], slowdown = 2 }";
    let explanation = explain(PIPELINE, &[slow]);
    let path = &explanation["critical_path"];
    assert_eq!(culprits(path), ["gpu node2/gpu3"]);
    assert_near(worst_cost_s(path), 80e-3, 0.02);
    // The first stage adds one micro-batch, forward at the start and backward at the end.
    assert_near(total_s(path, "compute"), 170e-3, 0.02);
    assert_eq!(run(PIPELINE, &[slow])["suspects"][0]["name"], "node2/gpu3");
    assert_eq!(
        run(PIPELINE, &["straggler.noise=5%"])["suspects"],
        json!([])
    );

    let formula = &explanation["parts"][0];
    let parts = formula["parts"].as_array().unwrap();
    assert_eq!(
        [&parts[0]["cause"], &parts[1]["cause"]],
        ["compute", "pipeline bubble"]
    );
    assert_near(number(&parts[0]["time_s"]), 80e-3, 1e-6);
    let sum_s = parts.iter().map(|part| number(&part["time_s"])).sum();
    assert_near(sum_s, number(&formula["time_s"]), 1e-6);

    let whole_node = self::path(PIPELINE, &["straggler={ ranks = '16-23', slowdown = 2 }"]);
    assert_eq!(culprits(&whole_node), ["gpu node2"]);
}

#[test]
fn an_operator_finds_a_slow_a_stalled_and_a_flapping_nic_under_dcqcn() {
    let job = PIPELINE.replace("\"dgx-h100\"", "['dgx-h100', 'roce-dcqcn']");
    assert_eq!(run(&job, &[])["suspects"], json!([]));
    for fault in [
        "bandwidth_share = 0.15",
        "stalled = true, start = '20ms', duration = '30ms'",
        "down = true, start = '20ms', duration = '30ms'",
    ] {
        let result = run(
            &job,
            &[&format!("impairment={{ on = 'node1/nic3', {fault} }}")],
        );
        let first = result["suspects"][0]["name"].as_str().unwrap_or_default();
        assert!(
            first.contains("node1/nic3"),
            "{fault}: {}",
            result["suspects"]
        );
    }
}

#[test]
fn the_path_of_any_scenario_covers_its_run_and_leaves_it_as_it_is() {
    let mut explained = 0;
    for seed in 0..36 {
        let scenario = scenarios::of_every_feature(seed);
        let level = LEVELS[seed as usize % 3];
        let Ok(result) = try_run(&scenario, &[level]) else {
            continue;
        };
        let path = path(&scenario, &[level]);
        let mut end_s = 0.0;
        for segment in path["segments"].as_array().unwrap() {
            assert_eq!(number(&segment["start_s"]), end_s, "{scenario}");
            assert!(number(&segment["end_s"]) > end_s, "{scenario}");
            end_s = number(&segment["end_s"]);
        }
        assert_eq!(end_s, number(&result["time_s"]), "{scenario}");
        explained += 1;
    }
    assert!(explained >= 25, "{explained}");
}

#[test]
fn the_timeline_and_the_report_show_the_path() {
    let desk = Desk::new(&format!(
        "straggler = {{ ranks = [5], delay = '2ms' }}\n{RING}"
    ));
    desk.ask("run scenario.toml --timeline trace.json --html page.html");
    let trace: Value = serde_json::from_str(&desk.read("trace.json")).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let track = events
        .iter()
        .find(|event| event["args"]["name"] == "critical path")
        .unwrap();
    let slices: Vec<_> = events
        .iter()
        .filter(|event| event["tid"] == track["tid"] && event["ph"] == "X")
        .collect();
    assert_eq!(
        [&slices[0]["name"], &slices[0]["args"]["at"]],
        ["compute", "node5/gpu0"]
    );
    let length_us: f64 = slices.iter().map(|slice| number(&slice["dur"])).sum();
    assert_near(
        length_us * 1e-6,
        seconds(&desk.read("scenario.toml"), &[]),
        1e-5,
    );
    let page = desk.read("page.html");
    assert!(page.contains("culprit node5/gpu0") && page.contains("The critical path, over"));
}

#[test]
fn two_jobs_are_not_mixed_up() {
    let jobs = "repeats = 5\nnode.nic_bandwidth = '1GB/s'\nfabric.nodes = 4\nimpairment.jitter = '10us'
        workload = [{ name = 'short', ranks = [0, 1], size = '1MB' }, { name = 'long', ranks = [2, 3], size = '9MB' }]";
    let desk = Desk::new(jobs);
    let text = |line: &str| String::from_utf8(desk.call(line).stdout).unwrap();
    assert!(text("run scenario.toml").starts_with("2 workloads, until the last one ends"));
    // The first job takes 1 ms, so neither end of its interval is near the run's 9 ms.
    let plan = text("plan scenario.toml --max-slowdown 10%");
    assert!(plan.contains("1.0") && !plan.contains("9.0"), "{plan}");
}
