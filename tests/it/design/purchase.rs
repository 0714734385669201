//! The choice by total cost, the bounds of a large search, and the page for the buyer.

use crate::common::{ask, assert_near, fabricsim, number, seconds};
use serde_json::Value;

/// At 1:1 it has 12 switches and 64 cables. At 3:1 it has 8 and 44, and takes 78/31 times as long.
const CLUSTER: &str = "node.nic_bandwidth = '400Gbps'
    fabric = { nodes = 32, switch_ports = 8 }
    cost = { switch = 100000, cable = 1000, gpu_hour = 2, kilowatt_hour = 0.1 }
    power = { switch = '1kW' }
    design = { oversubscription = [1, 3], routing = 'spray' }
    workload = { op = 'all-to-all', size = '8MiB' }";
const HOURS_PER_YEAR: f64 = 8766.0;

fn candidates(design: &Value) -> &[Value] {
    design["candidates"].as_array().unwrap()
}

#[test]
fn the_total_cost_is_the_network_its_power_and_the_wasted_gpu_time() {
    let design = ask("design", CLUSTER, &[]);
    assert_eq!(design["ranked_by"], "total_cost");
    let [thin, full] = [0, 1].map(|place| number(&candidates(&design)[place]["total_cost"]));
    let hours = 4.0 * HOURS_PER_YEAR;
    assert_near(full, 1_264_000.0 + 12.0 * 0.1 * hours, 1e-9);
    let wasted = 32.0 * 2.0 * hours * (1.0 - 31.0 / 78.0);
    assert_near(thin, 844_000.0 + 8.0 * 0.1 * hours + wasted, 0.03);
    assert_eq!(design["choice"]["name"], "fat-tree at 1:1, spray");
}

#[test]
fn the_thin_fabric_wins_until_its_wasted_time_outweighs_the_saving() {
    // It saves 420,000, and wastes 338,000 a year.
    let choice = |arguments: &[&str]| ask("design", CLUSTER, arguments)["choice"]["name"].clone();
    assert_eq!(choice(&["--set", "cost.years=1"]), "fat-tree at 3:1, spray");
    assert_eq!(choice(&["--set", "cost.years=2"]), "fat-tree at 1:1, spray");
    let limited = ["--set", "cost.years=1", "--max-slowdown", "5%"];
    assert_eq!(choice(&limited), "fat-tree at 1:1, spray");
}

#[test]
fn the_rival_meets_the_same_setbacks_as_the_choice() {
    let design = ask("design", CLUSTER, &[]);
    let rival = &design["rivals"][0];
    assert_eq!(rival["name"], "fat-tree at 3:1, spray");
    assert_eq!(rival["setbacks"][0]["name"], "fragmented placement");
    // One of its leaves is left with one of two uplinks.
    assert_near(number(&rival["setbacks"][1]["slowdown"]), 1.0, 0.1);
}

#[test]
fn a_larger_leaf_than_the_scenarios_is_found_if_it_saves_a_tier() {
    let cluster = "node.nic_bandwidth = '400Gbps'
        fabric = { nodes = 128, switch_ports = 16, leaf_downlinks = 4 }
        design = { oversubscription = 1, spine_oversubscription = 1, routing = 'spray' }
        workload.size = '1MiB'";
    // 16 leaves of 8 NICs and 8 spines. Leaves of 4 would need three tiers.
    let design = ask("design", cluster, &["--level", "flow"]);
    assert_eq!(design["choice"]["settings"]["fabric.leaf_downlinks"], 8);
    assert_eq!(design["inventory"]["switches"], 24);
}

#[test]
fn bounds_rule_out_only_fabrics_that_would_lose() {
    let cluster = "node.nic_bandwidth = '400Gbps'
        fabric = { nodes = 2048, switch_ports = 32 }
        cost = { switch = 20000, cable = 1000, gpu_hour = 2 }
        design.kind = 'fat-tree'
        engine.level = 'flow'
        workload = { kind = 'flows', pattern = 'shift', stride = 1024, size = '64MiB' }";
    let design = ask("design", cluster, &[]);
    let fastest_s =
        number(&design["choice"]["time_s"]) / (1.0 + number(&design["choice"]["slowdown"]));
    let mut ruled_out = 0;
    for candidate in candidates(&design).iter().filter(|one| one["repeats"] == 0) {
        let keys = candidate["settings"].as_object().unwrap().iter();
        let settings: Vec<String> = keys.map(|(key, value)| format!("{key}={value}")).collect();
        let time_s = seconds(
            cluster,
            &Vec::from_iter(settings.iter().map(String::as_str)),
        );
        assert!(
            number(&candidate["time_s"]) <= time_s * 1.001,
            "{candidate}: {time_s}"
        );
        let wasted = 2048.0 * 2.0 * 4.0 * HOURS_PER_YEAR * (1.0 - fastest_s / time_s);
        let total = number(&candidate["network_cost"]) + wasted;
        assert!(
            total >= number(&design["choice"]["total_cost"]),
            "{candidate}"
        );
        ruled_out += 1;
    }
    assert!(ruled_out > candidates(&design).len() / 2);
}

#[test]
fn networks_are_searched_at_their_own_prices_and_the_page_names_the_purchase() {
    let cluster = "include = ['h100', 'roce']
        node = { gpus = 2, nic_bandwidth = '400Gbps' }
        fabric = { nodes = 8, switch_ports = 8 }
        cost = { switch = 21000, nic = 1500, cable = 900, gpu_hour = 0.001 }
        engine.level = 'flow'
        workload = { name = 'gradients', size = '16MiB' }
        [design]
        kind = 'fat-tree'
        oversubscription = 1
        routing = 'spray'
        network = ['infiniband', 'roce']
        cost.infiniband.switch = 30000";
    let desk = tempfile::tempdir().unwrap();
    std::fs::write(desk.path().join("s.toml"), cluster).unwrap();
    let arguments = ["design", "s.toml", "--out", "out", "--json"];
    let output = fabricsim(desk.path()).args(arguments).output().unwrap();
    let design: Value = serde_json::from_slice(&output.stdout).unwrap();

    // 4 leaves and 2 spines, 16 NICs and 32 cables.
    let rest = 16.0 * 1500.0 + 32.0 * 900.0;
    let costs = candidates(&design)
        .iter()
        .map(|one| number(&one["network_cost"]));
    assert_eq!(
        Vec::from_iter(costs),
        [6.0 * 21e3 + rest, 6.0 * 30e3 + rest]
    );
    assert_eq!(design["choice"]["name"], "fat-tree at 1:1, roce, spray");
    assert!(
        design["needs"].to_string().contains("order"),
        "{}",
        design["needs"]
    );

    let read = |name: &str| std::fs::read_to_string(desk.path().join("out").join(name)).unwrap();
    let page = read("report.html");
    for word in [
        "H100",
        "gradients",
        "roce",
        "21,000",
        "1,500",
        &read("fabric.svg"),
    ] {
        assert!(page.contains(word), "{word}");
    }
}

#[test]
fn the_largest_leaf_is_tried_beside_the_one_that_fills_its_leaves_evenly() {
    // A switch of 16 ports at 3:1 takes 12 NICs. Two leaves of 12 or of 9 hold 18 hosts.
    let scenario = "node.nic_bandwidth = '400Gbps'
        fabric = { nodes = 18, switch_ports = 16 }
        design = { kind = 'fat-tree', oversubscription = 3, routing = 'spray' }
        workload = { op = 'all-to-all', size = '8MiB' }";
    let design = ask("design", scenario, &[]);
    let sizes = candidates(&design).iter();
    let mut sizes: Vec<f64> = sizes
        .map(|one| number(&one["settings"]["fabric.leaf_downlinks"]))
        .collect();
    sizes.sort_by(f64::total_cmp);
    assert_eq!(sizes, [9.0, 12.0]);
}
