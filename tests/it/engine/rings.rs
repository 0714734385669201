//! Rings and single flows against hand arithmetic.

use super::*;
use crate::common::chunks::{run, seconds};
use crate::common::*;

#[test]
fn a_ring_equals_its_formula() {
    // 2 x 7/8 x 14 GB / 25 GB/s.
    let result = run(RING, &[]);
    assert_near(number(&result["time_s"]), 0.98, 1e-6);
    assert_near(number(&result["analytic"]["time_s"]), 0.98, 1e-9);
    assert_near(number(&result["busbw_bytes_per_s"]), 25e9, 1e-6);
    assert_near(number(&result["links"][0]["bytes"]), 24.5e9, 1e-9);
}

#[test]
fn latency_sets_the_floor() {
    let small = [
        "fabric.nodes=24",
        "workload.size=24000",
        "node.nic_bandwidth=300GB/s",
        "fabric.latency=20us",
    ];
    let result = run(RING, &small);
    let want = 46.0 * (20e-6 + 1000.0 / 300e9);
    assert_near(number(&result["time_s"]), want, 1e-6);
    assert_near(number(&result["analytic"]["time_s"]), want, 1e-9);
}

#[test]
fn a_lone_flow_takes_its_ideal_time_in_every_mode() {
    // 1,024 packets, the last of which is stored at three switches, and four links of 1 us.
    for mode in [
        "engine.shortcuts=true",
        "engine.shortcuts=false",
        "engine.chunk=4096",
        "engine.chunk=1MiB",
    ] {
        for routing in [
            "fabric.routing=ecmp",
            "fabric.routing=spray",
            "fabric.routing=static",
        ] {
            let time = seconds(
                LEAVES,
                &[
                    &flows([(0, 63, "4MiB")]),
                    "fabric.latency=1us",
                    routing,
                    mode,
                ],
            );
            assert_near(time, 1027.0 * 4096.0 / 50e9 + 4e-6, 1e-9);
        }
    }
}

#[test]
fn a_latecomer_shares_the_link_from_when_it_starts() {
    // The first flow has 1 ms alone and then half the link, so its other 50 MB take 2 ms; all 200 MB take 4 ms.
    let both = "workload={ kind = 'flows', size = '100MB', flows = [{ from = 0, to = 2 }, { from = 1, to = 2, start = '1ms' }] }";
    let result = run(SWITCH, &[both, "fabric.latency=1us"]);
    assert_near(number(&result["flows"][0]["finish_s"]), 3e-3, 0.015);
    assert_near(number(&result["flows"][1]["finish_s"]), 4e-3, 0.002);
}

#[test]
fn a_small_window_sends_once_per_round_trip() {
    // 256 KiB per 40 us of latency and two packet times.
    let settings = [
        &flows([(0, 1, "64MiB")]),
        "fabric.latency=10us",
        "transport.window=256KiB",
    ];
    assert_near(
        seconds(SWITCH, &settings),
        256.0 * (40e-6 + 2.0 * 4096.0 / 50e9),
        0.005,
    );
}

#[test]
fn headers_pcie_and_slow_links_cost_what_they_should() {
    assert_near(
        seconds(RING, &["transport.header=82"]),
        0.98 * 4178.0 / 4096.0,
        1e-5,
    );
    assert_near(busbw(RING, &["node.pcie_bandwidth=16GB/s"]), 16.0, 1e-3);
    assert_near(
        busbw(
            RING,
            &["impairment.on=node3/nic0", "impairment.bandwidth_share=50%"],
        ),
        12.5,
        1e-3,
    );
    assert_near(
        busbw(SERVERS, &["node.nics=1", "node.nic_bandwidth=200Gbps"]),
        25.0,
        0.02,
    );
}

#[test]
fn one_late_rank_delays_everyone() {
    // Its own first block still has all 14 steps to go.
    let late = seconds(
        RING,
        &[
            "straggler={ ranks = [3], delay = '10ms' }",
            "workload.size=1MB",
        ],
    );
    assert_near(late, 10e-3 + 14.0 * 125e3 / 25e9, 1e-4);
}

#[test]
fn odd_sizes_finish() {
    for size in [
        "workload.size=0",
        "workload.size=4",
        "workload.size=1000003",
    ] {
        assert!((60e-6..2e-4).contains(&seconds(
            RING,
            &[size, "fabric.nodes=31", "fabric.latency=1us"]
        )));
    }
    assert_eq!(seconds(RING, &["fabric.nodes=1"]), 0.0);
}
