//! The packet level against closed forms and against htsim.

use super::flows;
use crate::common::*;
use serde_json::Value;

/// Two NICs on one cable. A full packet takes 81.92 ns.
const CABLE: &str = r#"
engine.level = "packet"
node.nic_bandwidth = "400Gbps"
fabric = { kind = "ring", nodes = 2, latency = "5us" }
"#;
/// Four leaves of eight NICs, under eight spines. A full packet takes 327.68 ns.
const CLOS: &str = r#"
engine.level = "packet"
node.nic_bandwidth = "100Gbps"
fabric = { kind = "fat-tree", nodes = 32, leaf_downlinks = 8, latency = "1us" }
"#;
/// Eight flows from one leaf to the next, which take 0.4 ms at the line rate.
const SHIFT: &str = "workload={ kind = 'flows', pattern = 'shift', stride = 8, size = '5MB' }";

fn counter(result: &Value, name: &str) -> f64 {
    number(&result["counters"][name])
}

#[test]
fn each_switch_stores_a_packet_before_it_forwards_it() {
    // 100 packets with their headers, and the last again at each of three switches.
    let result = run(CLOS, &[&flows([(0, 8, "400KiB")]), "transport.header=64"]);
    assert_near(
        number(&result["time_s"]),
        103.0 * 4160.0 / 12.5e9 + 4e-6,
        1e-9,
    );
    assert_eq!(counter(&result, "packet_hops"), 400.0);
}

#[test]
fn a_ring_takes_two_steps_for_each_other_rank() {
    let time = seconds(CABLE, &["fabric.nodes=6", "workload.size=6MiB"]);
    assert_near(time, 10.0 * (1_048_576.0 / 50e9 + 5e-6), 1e-3);
}

#[test]
fn a_window_goes_once_in_a_round_trip() {
    // Ten windows of ten packets. The last needs no acknowledgement.
    let time = seconds(
        CABLE,
        &[&flows([(0, 1, "400KiB")]), "transport.window=40KiB"],
    );
    assert_near(
        time,
        9.0 * (10e-6 + 81.92e-9) + 10.0 * 81.92e-9 + 5e-6,
        1e-9,
    );
}

#[test]
fn acknowledgements_with_a_size_take_bandwidth_from_the_other_way() {
    let both_ways = flows([(0, 1, "40MB"), (1, 0, "40MB")]);
    let time = seconds(CABLE, &[&both_ways, "transport.ack_size=1024"]);
    assert_near(time, 1.25 * 0.8e-3, 0.02);
}

#[test]
fn go_back_n_pays_a_round_trip_for_a_loss_and_a_timeout_for_two() {
    let settings = [
        &flows([(0, 1, "64MiB")]),
        "transport={ recovery = 'go-back-n', timeout = '100us' }",
        "impairment.loss=0.5%",
        "repeats=20",
    ];
    let packet_s = 81.92e-9;
    let each_s = packet_s + 0.005 * (2.0 * packet_s + 10e-6) + 0.005 * 0.005 * 100e-6 / 0.995;
    assert_near(seconds(CABLE, &settings), 16_384.0 * each_s, 0.07);
}

#[test]
fn selective_repeat_resends_each_loss_once_however_spraying_reorders() {
    let slow = "{ on = 'leaf0->spine1', latency = '20us' }";
    let result = run(
        CLOS,
        &[SHIFT, &format!("impairment=[{{ loss = '1%' }}, {slow}]")],
    );
    assert!(counter(&result, "link_losses") > 1000.0);
    assert_eq!(
        counter(&result, "resent_packets"),
        counter(&result, "link_losses")
    );
}

#[test]
fn lost_acknowledgements_are_survived() {
    for recovery in [
        "transport.recovery=selective",
        "transport.recovery=go-back-n",
    ] {
        // Only the way back loses, so the one packet goes through at once. The sender's timeouts
        // then resend it to a connection that is closed.
        let settings = [
            "workload={ kind = 'flows', flows = [{ from = 0, to = 1, size = '4KiB' }, \
             { from = 0, to = 1, size = '4KiB', start = '2500us' }] }",
            "impairment={ on = 'node1/nic0->node0/nic0', loss = '100%' }",
            "transport.ack_size=64",
            recovery,
        ];
        let result = run(CABLE, &settings);
        assert_near(number(&result["time_s"]), 2505.08192e-6, 1e-9);
        assert_eq!(counter(&result, "resent_packets"), 2.0);
    }
}

#[test]
fn spraying_gives_a_slow_link_its_share_and_adaptive_routing_spares_it() {
    let slow = "impairment={ on = 'leaf0->spine1', bandwidth_share = 0.25 }";
    assert_near(seconds(CLOS, &[SHIFT, slow]), 4.0 * 0.4e-3, 0.02);
    let adaptive = seconds(CLOS, &[SHIFT, slow, "fabric.routing=adaptive"]);
    assert_near(adaptive, 0.4e-3 * 8.0 / 7.25, 0.04);
}

#[test]
fn credits_allow_a_buffer_in_a_round_trip() {
    let settings = [
        &flows([(0, 1, "4MiB")]),
        "transport.flow_control=credit",
        "fabric.buffer=64KiB",
    ];
    let last_buffer_s = 16.0 * 81.92e-9 + 5e-6;
    assert_near(
        seconds(CABLE, &settings),
        63.0 * (10e-6 + 81.92e-9) + last_buffer_s,
        1e-9,
    );
}

#[test]
fn fetching_costs_its_latency_once_and_goes_at_the_rate_of_pcie() {
    let settings = [&flows([(0, 1, "20MB")]), "node.pcie_bandwidth=20GB/s"];
    let near = seconds(CABLE, &[settings[0], settings[1], "node.pcie_latency=1us"]);
    assert_near(near, 1e-3, 0.02);
    let far = seconds(CABLE, &[settings[0], settings[1], "node.pcie_latency=11us"]);
    // Each end has two PCIe links, by way of its switch.
    assert_near(far - near, 4.0 * 10e-6, 1e-3);
}

#[test]
fn an_outage_costs_timeouts_until_one_finds_the_link_up() {
    let flow = flows([(0, 8, "5MB")]);
    let outage = "impairment={ on = 'node0/nic0', down = true, start = '100us', end = '2500us' }";
    let result = run(CLOS, &[&flow, outage]);
    assert_eq!(counter(&result, "timeouts"), 3.0);
    assert_near(number(&result["time_s"]), 3.4e-3, 0.01);
    let cut = outage.replace(", end = '2500us'", "");
    let output = call("run", CLOS, &["--set", &flow, "--set", &cut]);
    assert_fails(&output, 3, &["gave up sending", "7 timeouts", "is down"]);
}

#[test]
fn a_stalled_nic_holds_its_flow_without_a_timeout() {
    let flow = flows([(0, 8, "5MB")]);
    let stall = "impairment={ on = 'node8/nic0', stalled = true, end = '20ms' }";
    let pfc = "transport.flow_control=pfc";
    let result = run(CLOS, &[&flow, stall, pfc, "fabric.buffer=200kB"]);
    assert_near(number(&result["time_s"]), 20.4e-3, 1e-3);
    assert_eq!(counter(&result, "timeouts"), 0.0);
    let for_good = stall.replace(", end = '20ms'", "");
    let output = call(
        "run",
        CLOS,
        &["--set", &flow, "--set", &for_good, "--set", pfc],
    );
    assert_fails(&output, 3, &["node8/nic0", "does not drain"]);
}

#[test]
fn a_pause_cycle_is_named() {
    let ring = "engine.level = 'packet'
        node.nic_bandwidth = '100Gbps'
        fabric = { kind = 'ring', nodes = 9, latency = '1us', buffer = '200kB' }
        workload = { kind = 'flows', pattern = 'shift', stride = 4, size = '25MB' }
        transport.window = '25MB'";
    for control in [
        "transport.flow_control=pfc",
        "transport.flow_control=credit",
    ] {
        let output = call("run", ring, &["--set", control]);
        assert_fails(
            &output,
            3,
            &[
                "deadlock",
                "node0/nic0->node1/nic0",
                "node8/nic0->node0/nic0",
            ],
        );
    }
}

/// The times are those of `htsim_roce` in ultraethernet/uet-htsim at commit 40ccb05, with a pause
/// threshold of 100 packets. Its flows have 489 packets, and its permutation is a mean of 30 seeds.
#[test]
fn incast_and_permutation_under_pfc_take_as_long_as_in_htsim() {
    let fat_tree = r#"
        engine.level = "packet"
        node.nic_bandwidth = "400Gbps"
        [fabric]
        kind = "fat-tree"
        nodes = 128
        leaf_downlinks = 4
        pod_leaves = 4
        latency = "1us"
        routing = "ecmp"
        buffer = "1MB"
        [transport]
        header = 64
        window = "64MB"
        flow_control = "pfc"
        pfc = { pause = 416000, resume = 407680 }
    "#;
    for (senders, htsim_s) in [(1, 47.10e-6), (8, 331.9e-6), (32, 1308.3e-6)] {
        let incast = flows((128 - senders..128).map(|rank| (rank, 0, "1956KiB")));
        let result = run(fat_tree, &[&incast]);
        assert_near(number(&result["time_s"]), htsim_s, 0.01);
        assert_eq!(counter(&result, "buffer_drops"), 0.0);
    }
    let permutation = "workload={ kind = 'flows', pattern = 'permutation', size = '1956KiB' }";
    assert_near(
        seconds(fat_tree, &[permutation, "repeats=30"]),
        190.9e-6,
        0.08,
    );
}
