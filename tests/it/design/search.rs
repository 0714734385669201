use crate::common::{ask, assert_fails, assert_near, call, fabricsim, number, seconds};
use serde_json::Value;
use std::path::Path;

/// Two tiers of switches with 8 ports hold its 32 hosts.
const CLUSTER: &str = "node.nic_bandwidth = '400Gbps'
    fabric = { nodes = 32, switch_ports = 8 }
    cost = { switch = 100, cable = 1, gpu_hour = 2 }
    power = { switch = '1kW' }
    design = { oversubscription = [1, 3], routing = 'spray' }
    workload = { size = '8MiB' }";

fn names(list: &Value) -> Vec<&str> {
    let items = list.as_array().unwrap().iter();
    items.map(|item| item["name"].as_str().unwrap()).collect()
}

#[test]
fn a_packed_ring_gets_the_thin_fabric_and_an_all_to_all_the_full_one() {
    let ring = ask("design", CLUSTER, &[]);
    // With one NIC in a node, rails are the same as the fat-tree.
    assert_eq!(
        names(&ring["candidates"]),
        ["fat-tree at 3:1, spray", "fat-tree at 1:1, spray"]
    );
    // 6 leaves with 2 uplinks each, and 2 spines.
    assert_eq!(ring["choice"]["network_cost"], 800.0 + 32.0 + 12.0);
    assert_eq!(ring["choice"]["network_watts"], 8000.0);

    let all_to_all = ask("design", CLUSTER, &["--op", "all-to-all"]);
    assert_eq!(all_to_all["choice"]["name"], "fat-tree at 1:1, spray");
    // A leaf sends 6 × 26/32 of the size through 2 uplinks, against a NIC's 31/32.
    let thin = &all_to_all["candidates"][0];
    assert_near(1.0 + number(&thin["slowdown"]), 78.0 / 31.0, 0.05);
    let wasted = 2.0 * 32.0 * 8766.0 * (1.0 - 31.0 / 78.0);
    assert_near(number(&thin["wasted_gpu_cost_per_year"]), wasted, 0.05);
}

#[test]
fn the_text_shows_each_kind_also_if_it_is_off_the_frontier() {
    let rails = format!(
        "{}\nnode.gpus = 2\nnode.scale_up_bandwidth = '1TB/s'",
        CLUSTER.replace("32", "8")
    );
    let text = String::from_utf8(call("design", &rails, &[]).stdout).unwrap();
    for kind in ["fat-tree", "rail-only"] {
        assert!(text.contains(&format!("\n  {kind}")), "{text}");
    }
}

#[test]
fn the_choice_is_tried_with_a_worse_placement_and_a_dead_uplink() {
    let design = ask("design", CLUSTER, &[]);
    let [fragmented, random, uplink] =
        [0, 1, 2].map(|row| number(&design["setbacks"][row]["slowdown"]));
    assert!(
        fragmented < random && random > 1.0,
        "{}",
        design["setbacks"]
    );
    // A ring needs only one of a leaf's two uplinks.
    assert!(uplink.abs() < 0.05);
    assert_eq!(design["confirmation"]["level"], "packet");
    assert_near(
        number(&design["acceptance"][0]["busbw_bytes_per_s"]),
        50e9,
        0.02,
    );
}

#[test]
fn a_candidates_settings_give_its_time_and_the_choice_follows_the_rule() {
    let arguments = [
        "--set",
        "design.routing=['spray', 'ecmp']",
        "--set",
        "workload.placement=random",
        "--max-slowdown",
        "90%",
    ];
    let design = ask("design", CLUSTER, &arguments);
    let candidates = design["candidates"].as_array().unwrap();
    let least = |all: &mut dyn Iterator<Item = &Value>, key: &str| {
        all.map(|one| number(&one[key]))
            .fold(f64::INFINITY, f64::min)
    };
    let limit_s = 1.9 * least(&mut candidates.iter(), "time_s");
    let mut fast_enough = candidates
        .iter()
        .filter(|one| number(&one["time_s"]) <= limit_s);
    assert_eq!(
        design["choice"]["network_cost"],
        least(&mut fast_enough, "network_cost")
    );
    assert!(number(&design["choice"]["repeats"]) > 1.0);

    for candidate in candidates {
        let keys = candidate["settings"].as_object().unwrap().iter();
        let mut settings: Vec<String> = keys.map(|(key, value)| format!("{key}={value}")).collect();
        settings.push(format!("repeats={}", candidate["repeats"]));
        settings.push(format!("engine.level={}", design["engine"]["level"]));
        settings.push("workload.placement=random".to_owned());
        let settings: Vec<&str> = settings.iter().map(String::as_str).collect();
        assert_near(
            seconds(CLUSTER, &settings),
            number(&candidate["time_s"]),
            1e-9,
        );
    }
}

#[test]
fn without_prices_it_goes_by_ports_and_says_so() {
    let unpriced = CLUSTER.replace("switch = 100, cable = 1, ", "");
    let design = ask("design", &unpriced, &[]);
    assert_eq!(design["choice"]["switch_ports"], 32.0 + 2.0 * 12.0);
    assert!(
        design["warnings"]
            .to_string()
            .contains("ranked by their switch ports")
    );
}

#[test]
fn what_cannot_be_built_is_skipped_or_refused() {
    // Three tiers of 8 ports hold 128 hosts at 1:1.
    let design = ask(
        "design",
        CLUSTER,
        &[
            "--nodes",
            "160",
            "--set",
            "design.kind=fat-tree",
            "--level",
            "flow",
        ],
    );
    assert!(names(&design["skipped"]).contains(&"fat-tree at 1:1"));
    assert_fails(
        &call("design", CLUSTER, &["--nodes", "5000"]),
        2,
        &["switch_ports"],
    );
    assert_fails(
        &call("design", CLUSTER, &["--nodes", "1"]),
        2,
        &["no fabric"],
    );
}

fn design_in(folder: &Path, out: &str, more: &[&str]) {
    let arguments = [
        "design",
        "s.toml",
        "--set",
        "workload.placement=random",
        "--out",
        out,
    ];
    fabricsim(folder)
        .args(arguments)
        .args(more)
        .assert()
        .success();
}

#[test]
fn shards_and_a_second_start_write_the_same_files() {
    let desk = tempfile::tempdir().unwrap();
    let folder = desk.path();
    let named = CLUSTER.replace("size =", "name = '<b>', size =");
    std::fs::write(folder.join("s.toml"), named).unwrap();
    design_in(folder, "whole", &[]);
    for shard in ["0/2", "1/2", "0/2"] {
        design_in(folder, "parts", &["--shard", shard]);
    }
    assert!(!folder.join("parts/report.html").exists());
    design_in(folder, "parts", &[]);
    for name in ["report.html", "candidates.csv", "cost.svg", "power.svg"] {
        let [whole, parts] = ["whole", "parts"]
            .map(|out| std::fs::read_to_string(folder.join(out).join(name)).unwrap());
        assert_eq!(whole, parts, "{name}");
        assert!(!whole.contains("<b>"));
    }
}
