//! One job across several sites, against hand arithmetic.

use crate::common::{ask, assert_fails, assert_near, call, number, run, seconds};

const LEVELS: [&str; 3] = [
    "engine.level=packet",
    "engine.level=chunk",
    "engine.level=flow",
];
/// Nodes 0 to 3 are in one site, and 4 to 7 in the other.
const TWO_SITES: &str = "node.nic_bandwidth = '400Gbps'
    fabric = { kind = 'fat-tree', nodes = 8, leaf_downlinks = 2, sites = 2, site_distance = '100km' }
    workload.kind = 'flows'";

#[test]
fn only_a_flow_between_sites_pays_for_the_distance() {
    for level in LEVELS {
        let to = |rank| {
            let flow = format!("workload.flows=[{{ from = 0, to = {rank}, size = '4kB' }}]");
            seconds(TWO_SITES, &[level, &flow])
        };
        assert!(to(3) < 1e-6, "{level}");
        assert_near(to(4), 500e-6, 0.002);
    }
}

#[test]
fn flows_share_the_bandwidth_between_sites_in_each_direction() {
    let shift = [
        "workload.pattern=shift",
        "workload.stride=4",
        "workload.size=20MB",
        "fabric.site_distance=0m",
    ];
    for level in LEVELS {
        let unblocked_s = seconds(TWO_SITES, &[&shift[..], &[level]].concat());
        assert_near(unblocked_s, 20e6 / 50e9, 0.02);
        let thin = [level, "fabric.site_bandwidth=100Gbps"];
        let thin_s = seconds(TWO_SITES, &[&shift[..], &thin].concat());
        assert_near(thin_s, 4.0 * 20e6 / 12.5e9, 0.02);
    }
}

#[test]
fn a_window_sends_once_in_each_round_trip() {
    let settings = [
        "workload.flows=[{ from = 0, to = 4, size = '100MB' }]",
        "transport.window=1MB",
    ];
    for level in LEVELS {
        let time_s = seconds(TWO_SITES, &[&settings[..], &[level]].concat());
        assert_near(time_s, 100.0 * 1e-3, 0.02);
    }
}

#[test]
fn the_order_decides_which_parallelism_crosses() {
    let job = "include = 'dgx-h100'
        fabric = { nodes = 4, sites = 2, site_distance = '1km', site_bandwidth = '25Gbps' }
        workload = { kind = 'training', model = 'llama3-8b', sequence = 2048, global_batch = 8, tp = 8, pp = 2 }";
    let step_s = |order: &str| {
        let result = run(job, &[&format!("workload.order={order}")]);
        number(&result["training"]["step_s"])
    };
    // Two replicas exchange all 16 GB of gradients in each direction.
    let gradients_s = 16.06e9 / (25e9 / 8.0);
    assert!(step_s("['tp', 'cp', 'pp', 'dp']") > gradients_s);
    assert!(step_s("['tp', 'cp', 'dp', 'pp']") < gradients_s / 4.0);
}

#[test]
fn plan_finds_the_greatest_distance_and_the_least_bandwidth() {
    // The flow takes 20 ms, and 5 µs for each kilometre.
    let flow = format!("{TWO_SITES}\nworkload.flows = [{{ from = 0, to = 4, size = '1GB' }}]");
    let limit = |key: &str| {
        let plan = ask("plan", &flow, &["--vary", key, "--step-time", "25.5ms"]);
        number(&plan["limit"])
    };
    assert_near(limit("fabric.site_distance"), 1100e3, 0.01);
    assert_near(limit("fabric.site_bandwidth"), 1e9 / 25e-3, 0.01);
}

#[test]
fn sites_that_cannot_be_built_are_refused() {
    let cluster = TWO_SITES.replace("workload.kind = 'flows'", "");
    let racks = "fabric.scale_up_nodes=3";
    for (setting, word) in [
        ("fabric.sites=9", "fabric.sites"),
        ("fabric.site_distance=100", "km"),
        ("fabric.kind=ring", "one site"),
        (racks, "whole domains"),
    ] {
        assert_fails(&call("show", &cluster, &["--set", setting]), 2, &[word]);
    }
}
