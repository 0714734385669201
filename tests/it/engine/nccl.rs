//! The NCCL model against public measurements, whose sources `docs/accuracy.md` lists.

use super::busbw;
use crate::common::chunks::{run, seconds};
use crate::common::*;

const H100: &str = "include = 'dgx-h100'\nfabric.nodes = 1\nworkload.size = '8GiB'";

#[test]
fn large_all_reduces_reach_the_measured_busbw() {
    assert_near(busbw(H100, &["workload.algorithm=ring"]), 367.0, 0.03);
    assert_near(busbw(H100, &[]), 480.0, 0.03);
    assert_near(busbw(H100, &["library.nvls=false"]), 367.0, 0.03);
    assert_near(busbw(&H100.replace("h100", "a100"), &[]), 235.0, 0.03);
    assert_near(
        busbw(
            &H100.replace("h100", "a100"),
            &["fabric.nodes=2", "workload.algorithm=ring"],
        ),
        190.0,
        0.03,
    );
    assert_near(busbw(&H100.replace("h100", "b200"), &[]), 838.0, 0.03);
}

#[test]
fn the_choice_moves_from_ll_trees_to_simple_rings() {
    let rows = ask(
        "bench",
        "include = 'dgx-a100'",
        &["--nodes", "16", "-b", "1K", "-e", "1G", "-f", "1048576"],
    )["rows"]
        .clone();
    assert_eq!(
        (&rows[0]["algorithm"], &rows[0]["protocol"]),
        (&"tree".into(), &"LL".into())
    );
    assert_eq!(rows[1]["algorithm"], "ring");
    // NCCL's own estimate is 6.8 + 2 (7 x 0.6 + 4 x 5) us, and real runs are slower.
    assert!((55.2e-6..110e-6).contains(&number(&rows[0]["time_s"])));
}

#[test]
fn merging_slices_changes_the_time_by_under_two_percent() {
    for impairment in [
        "impairment.latency=0",
        "impairment.jitter=200ns",
        "impairment={ on = 'node1/nic2', bandwidth_share = 0.5 }",
    ] {
        let settings = [
            "node.gpus=4",
            "fabric.nodes=3",
            "workload={ size = '1GiB', algorithm = 'ring' }",
            impairment,
        ];
        let (merged, exact) = (
            run(H100, &settings),
            run(H100, &[&settings[..], &["engine.shortcuts=false"]].concat()),
        );
        assert_near(number(&merged["time_s"]), number(&exact["time_s"]), 0.02);
        assert_near(
            number(&merged["links"][0]["bytes"]),
            number(&exact["links"][0]["bytes"]),
            1e-3,
        );
    }
}

fn choice(scenario: &str, args: &[&str]) -> String {
    let rows = &ask("bench", scenario, args)["rows"];
    rows[0]["algorithm"].as_str().unwrap().to_owned()
}

#[test]
fn the_version_decides_which_algorithms_there_are() {
    let lone_gpus = "include = ['h100', 'infiniband']\nnode.gpus = 1\nfabric.nodes = 64
        workload = { op = 'all-gather', size = '1MiB' }";
    assert_eq!(choice(lone_gpus, &[]), "pat");
    assert_eq!(
        choice(lone_gpus, &["--set", "library.version=2.22.3"]),
        "ring"
    );
    assert_eq!(choice(H100, &[]), "nvls");
    assert_eq!(choice(H100, &["--set", "library.version=2.16.5"]), "ring");
}

#[test]
fn pat_takes_a_hop_for_each_doubling_and_moves_a_rings_bytes() {
    let hosts = "node.nic_bandwidth = '100Gbps'\nfabric = { nodes = 16, latency = '50us' }
        workload = { op = 'all-gather', algorithm = 'pat' }";
    // Four rounds, each over two links.
    assert_near(seconds(hosts, &["workload.size=16"]), 400e-6, 0.01);
    let large = seconds(hosts, &["workload.size=16GB", "fabric.latency=0"]);
    assert_near(large, 15e9 / 12.5e9, 0.01);
}

#[test]
fn one_thread_for_all_gpus_is_slower_only_at_small_sizes() {
    let time = |size: &str, gpus: &str| {
        let rows = &ask("bench", H100, &["-b", size, "-e", size, "-g", gpus])["rows"];
        number(&rows[0]["time_s"])
    };
    assert!(time("8", "8") > 1.5 * time("8", "1"));
    assert_near(time("1G", "8"), time("1G", "1"), 0.02);
}

#[test]
fn a_peer_gets_fewer_channels_in_a_larger_job() {
    let sends = "include = 'dgx-b200'\nworkload = { op = 'send-recv', size = '1GiB' }";
    for (nodes, measured) in [(2, 43.0), (8, 25.0), (16, 15.0)] {
        let nodes = format!("fabric.nodes={nodes}");
        assert_near(busbw(sends, &[&nodes]), measured, 0.1);
    }
}

#[test]
fn trees_stop_at_their_channels_ceiling() {
    let trees = "include = 'dgx-b200'\nworkload = { algorithm = 'tree', size = '8GiB' }";
    assert_near(busbw(trees, &["fabric.nodes=2"]), 335.0, 0.1);
    assert_near(busbw(trees, &["fabric.nodes=8"]), 193.0, 0.1);
}

#[test]
fn rings_spread_evenly_over_a_mesh() {
    let mesh = "include = ['mi300x', 'roce']\nnode.gpus = 8\nfabric = { kind = 'rail', nodes = 2 }
        workload.size = '8GiB'";
    assert!(busbw(mesh, &[]) > 300.0);
}

#[test]
fn every_level_keeps_the_least_time_of_a_rings_step() {
    let ring = "include = 'dgx-h100'\nfabric.nodes = 4\ntuning.step_latency = '50us'
        library.protocol = 'LL128'\nworkload = { op = 'all-gather', size = '1MiB' }";
    let by_packets = seconds(ring, &["engine.level=packet"]);
    // Each of 31 steps shows three quarters of that latency, since four nodes hide the rest.
    assert_near(by_packets, 31.0 * 0.75 * 50e-6, 0.05);
    for level in ["engine.level=chunk", "engine.level=flow"] {
        assert_near(seconds(ring, &[level]), by_packets, 0.05);
    }
}
