use crate::common::{ask, assert_fails, call, number};
use serde_json::Value;

/// Switches of 16 ports at the NICs' rate.
const HOSTS: &str = "node.nic_bandwidth = '800Gbps'
    fabric = { kind = 'fat-tree', nodes = 512, switch_capacity = '12.8Tbps' }
    cost = { switch = 1000, nic = 100, cable = [10, 20] }
    power = { switch = '1.5kW', nic = '25W', cable = '16W', gpu = '700W' }";

fn inventory(scenario: &str, settings: &[&str]) -> Value {
    let arguments: Vec<&str> = settings
        .iter()
        .flat_map(|setting| ["--set", setting])
        .collect();
    ask("show", scenario, &arguments)["inventory"].clone()
}

#[test]
fn prices_and_power_add_up_by_tier() {
    // 64 leaves, 64 spines and 32 cores, with 512 cables into each tier.
    let three_tiers = inventory(HOSTS, &[]);
    assert_eq!(three_tiers["switches"], 160);
    assert_eq!(
        three_tiers["network_cost"],
        160e3 + 512.0 * (100.0 + 10.0 + 20.0 + 20.0)
    );
    assert_eq!(
        three_tiers["network_watts"],
        240e3 + 512.0 * (25.0 + 3.0 * 16.0)
    );
    assert_eq!(three_tiers["gpu_watts"], 512.0 * 700.0);
    assert_eq!(three_tiers["per_tier"][2]["cost"], 32e3 + 512.0 * 20.0);
}

#[test]
fn two_planes_save_a_tier_and_their_lanes_share_cables() {
    // With 32 ports of half the rate, each plane has 32 leaves and 16 spines.
    let two_tiers = inventory(HOSTS, &["fabric.planes=2"]);
    assert_eq!([&two_tiers["switches"], &two_tiers["tiers"]], [96, 2]);
    assert_eq!(
        two_tiers["network_cost"],
        96e3 + 512.0 * (100.0 + 10.0 + 20.0)
    );
}

#[test]
fn faster_uplinks_take_more_of_a_switch() {
    let leaves = &inventory(
        HOSTS,
        &["fabric.nodes=32", "fabric.uplink_bandwidth=1600Gbps"],
    )["per_tier"][0];
    // Eight NICs and four uplinks of twice their rate fill a leaf.
    assert_eq!([&leaves["switches"], &leaves["ports_used"]], [4, 12]);
}

#[test]
fn rails_build_wherever_a_fat_tree_does() {
    for (gpus, nodes) in [(8, 16), (16, 8), (3, 40), (6, 20)] {
        let scenario = format!(
            "node = {{ gpus = {gpus}, nic_bandwidth = '400Gbps', scale_up_bandwidth = '450GB/s' }}
             fabric = {{ kind = 'rail', nodes = {nodes}, switch_ports = 8 }}
             workload = {{ op = 'all-to-all', size = '1MiB' }}"
        );
        let tiers = inventory(&scenario, &[])["per_tier"]
            .as_array()
            .unwrap()
            .clone();
        assert!(tiers.iter().all(|tier| number(&tier["ports_used"]) <= 8.0));
        assert!(number(&ask("run", &scenario, &[])["time_s"]) > 0.0);
    }
}

#[test]
fn one_cable_price_is_shown_as_it_was_written() {
    let shown = ask("show", HOSTS, &["--set", "cost.cable=7"]);
    assert_eq!(shown["settings"]["cost"]["cable"], 7.0);
}

#[test]
fn bad_parts_are_refused() {
    for (setting, word) in [
        ("power.nic=25", "25W"),
        ("cost.cable=[]", "empty"),
        ("cost.cable=[1, -1]", "range"),
        ("fabric.switch_capacity=400Gbps", "larger switches"),
        ("design.kind=torus", "sweep"),
    ] {
        assert_fails(&call("show", HOSTS, &["--set", setting]), 2, &[word]);
    }
}

/// The switches of each tier, leaves first.
fn switches(nodes: u32, ports: u32, oversubscription: u32) -> Vec<u64> {
    let scenario = format!(
        "node.nic_bandwidth = '400Gbps'
         fabric = {{ kind = 'fat-tree', nodes = {nodes}, switch_ports = {ports} }}"
    );
    let ratio = format!("fabric.oversubscription={oversubscription}");
    let inventory = inventory(&scenario, &[&ratio]);
    let tiers = inventory["per_tier"].as_array().unwrap().iter();
    tiers
        .map(|tier| tier["switches"].as_u64().unwrap())
        .collect()
}

#[test]
fn spines_are_as_few_as_hold_the_uplinks() {
    // 4 leaves of 85 NICs have 172 uplinks.
    assert_eq!(switches(340, 128, 2), [4, 2]);
    // 8 leaves of 32 NICs have 256 uplinks.
    assert_eq!(switches(256, 64, 1), [8, 4]);
    // 6 leaves of 48 NICs have 96 uplinks.
    assert_eq!(switches(288, 64, 3), [6, 2]);
}

#[test]
fn a_short_pod_has_fewer_spines() {
    // Two full pods have 8 leaves and 8 spines each. The third has 4 leaves, whose 32 uplinks and
    // as many cables to the cores fill 4 spines. The 160 cables fill 10 cores, but each of the 8
    // uplink numbers has 20, which take 2 cores.
    assert_eq!(switches(160, 16, 1), [20, 20, 16]);
}

#[test]
fn the_default_cluster_lists_switches_that_could_be_ordered() {
    // 8 rails have a leaf each, and their 256 uplinks fill 4 spines of 64 ports.
    assert_eq!(inventory("include = 'dgx-h100'", &[])["switches"], 12);
}

#[test]
fn a_thinner_fabric_never_has_more_switches() {
    for (nodes, ports) in [(100, 32), (340, 128), (500, 64), (700, 32), (2100, 64)] {
        let totals = [1, 2, 3, 7].map(|ratio| switches(nodes, ports, ratio).iter().sum::<u64>());
        assert!(
            totals.is_sorted_by(|wider, thinner| wider >= thinner),
            "{nodes} nodes, {ports} ports: {totals:?}"
        );
    }
}

#[test]
fn one_network_takes_the_place_of_another_and_leaves_none_of_its_keys() {
    let settings = |scenario: &str| {
        let mut settings = ask("show", scenario, &[])["settings"].clone();
        settings["fabric"]["network"] = Value::Null;
        settings["description"] = Value::Null;
        settings
    };
    let own_key = "transport.queue_pairs = 3";
    assert_eq!(
        settings(&format!(
            "include = ['h100', 'roce-dcqcn']\nfabric.network = 'infiniband'\n{own_key}"
        )),
        settings(&format!("include = ['h100', 'infiniband']\n{own_key}"))
    );
}
