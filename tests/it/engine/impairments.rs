//! Jitter and loss against probability theory.

use super::*;
use crate::common::chunks::{run, seconds};
use crate::common::*;

const JITTERY_RING: &str = r#"
repeats = 100
node = { nic_bandwidth = "400Gbps" }
fabric = { kind = "ring", nodes = 32, latency = "5us" }
impairment = { jitter = "10us" }
workload = { size = 128 }
"#;
const LOSSY_LINK: &str = r#"
repeats = 20
node = { nic_bandwidth = "400Gbps" }
fabric = { kind = "ring", nodes = 2, latency = "5us" }
transport = { recovery = "go-back-n", timeout = "1ms" }
impairment = { loss = "0.1%" }
workload = { kind = "flows", flows = [{ from = 0, to = 1, size = "1GiB" }] }
"#;

#[test]
fn a_barrier_pays_the_expected_maximum_and_a_pipeline_less() {
    let harmonic: f64 = (1..=32).map(|i| 1.0 / f64::from(i)).sum();
    assert_near(
        seconds(JITTERY_RING, &["workload.barrier=true"]),
        62.0 * (5e-6 + 10e-6 * harmonic),
        0.02,
    );
    // The mean of got[r] = max(got[r], got[r - 1] + latency + draw) over 62 steps.
    assert_near(seconds(JITTERY_RING, &[]), 1255e-6, 0.02);
}

#[test]
fn jitter_adds_up_per_hop_and_draws_the_same_delays_for_any_chunk() {
    let flow = flows([(0, 63, "1MiB")]);
    let jittery = [&flow, "impairment.jitter=10us", "repeats=1000"];
    assert_near(
        seconds(LEAVES, &jittery) - seconds(LEAVES, &[&flow]),
        40e-6,
        0.05,
    );
    assert_near(
        seconds(LEAVES, &jittery[..2]),
        seconds(LEAVES, &[jittery[0], jittery[1], "engine.chunk=4096"]),
        1e-9,
    );
}

#[test]
fn go_back_n_matches_its_closed_form() {
    let packets = 262_144.0;
    let packet_s = 4096.0 / 50e9;
    let form =
        |p: f64| packets * (packet_s + p * (2.0 * packet_s + 10e-6) + p * p * 1e-3 / (1.0 - p));
    assert_near(seconds(LOSSY_LINK, &[]), form(1e-3), 0.03);
    assert_near(
        seconds(LOSSY_LINK, &["impairment.loss=1%"]),
        form(1e-2),
        0.06,
    );
    assert_near(
        seconds(
            LOSSY_LINK,
            &["node.pcie_bandwidth=63GB/s", "node.pcie_latency=1us"],
        ),
        form(1e-3),
        0.03,
    );
    assert_near(
        seconds(LOSSY_LINK, &["engine.shortcuts=false"]),
        form(1e-3),
        0.03,
    );
}

#[test]
fn selective_repeat_resends_only_the_lost() {
    let result = run(
        LOSSY_LINK,
        &[
            "impairment.loss=1%",
            "transport.recovery=selective",
            "transport.timeout=100us",
        ],
    );
    assert_near(
        number(&result["time_s"]),
        262_144.0 / 0.99 * 4096.0 / 50e9,
        0.005,
    );
    assert_near(
        number(&result["counters"]["link_losses"]),
        262_144.0 / 99.0,
        0.02,
    );
    assert_eq!(
        result["counters"]["resent_packets"],
        result["counters"]["link_losses"]
    );
}

#[test]
fn bursts_keep_the_loss_rate_and_cause_fewer_rewinds() {
    let selective = run(
        LOSSY_LINK,
        &[
            "impairment={ loss = '1%', burst = 10 }",
            "transport.recovery=selective",
        ],
    );
    assert_near(
        number(&selective["counters"]["link_losses"]),
        262_144.0 / 99.0,
        0.06,
    );
    assert!(
        seconds(LOSSY_LINK, &["impairment={ loss = '1%', burst = 10 }"])
            < 0.5 * seconds(LOSSY_LINK, &["impairment.loss=1%"])
    );
}

#[test]
fn a_lost_last_packet_waits_for_the_timeout() {
    // One packet: the timeouts before it gets through are geometric, with mean p / (1 - p).
    for recovery in [
        "transport.recovery=selective",
        "transport.recovery=go-back-n",
    ] {
        let settings = [
            &flows([(0, 1, "1KiB")]),
            "impairment.loss=20%",
            "repeats=4000",
            "transport.retries=99",
            recovery,
        ];
        assert_near(seconds(LOSSY_LINK, &settings), 5.02e-6 + 0.25e-3, 0.1);
    }
}

#[test]
fn a_dead_path_fails_and_says_where() {
    assert_fails(
        &call("run", LOSSY_LINK, &["--loss", "100%"]),
        3,
        &["node0/nic0", "node1/nic0", "7 timeouts"],
    );
}

#[test]
fn some_failed_repeats_are_counted() {
    let result = run(
        LOSSY_LINK,
        &[
            &flows([(0, 1, "1KiB")]),
            "impairment.loss=50%",
            "transport.retries=2",
            "repeats=400",
        ],
    );
    assert_near(number(&result["failed_repeats"]), 100.0, 0.25);
    assert!(
        result["warnings"]
            .to_string()
            .contains("of 400 repeats failed")
    );
}

#[test]
fn spraying_gives_a_slow_link_its_full_share() {
    // An eighth of 8 x 50 MB must cross a link of 25 GB/s.
    let settings = [
        "fabric.oversubscription=1",
        "impairment={ on = 'leaf0->spine1', bandwidth_share = 0.5 }",
    ];
    let across = flows((0..8).map(|rank| (rank, rank + 8, "50MB")));
    assert_near(
        seconds(LEAVES, &[settings[0], settings[1], &across]),
        2e-3,
        0.02,
    );
}
