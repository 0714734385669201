//! Buffers, flow control, congestion control, faults and shared fabrics.

use super::flows;
use crate::common::*;

const INCAST: &str = r#"
node = { nic_bandwidth = "100Gbps" }
fabric = { nodes = 17, latency = "1us", buffer = "2MB" }
workload = { kind = "flows", pattern = "incast", size = "5MB" }
"#;
const LEAVES: &str = r#"
node = { nic_bandwidth = "100Gbps" }
fabric = { kind = "fat-tree", nodes = 32, leaf_downlinks = 8, latency = "1us" }
workload = { kind = "flows", pattern = "shift", stride = 8, size = "25MB" }
"#;

fn counter(result: &serde_json::Value, name: &str) -> f64 {
    number(&result["counters"][name])
}

/// Ranks 0 to 3 flood rank 8 through their leaf's one uplink, as do six ranks beside it. Rank 4 only shares the uplink.
fn bystander(size: &'static str) -> String {
    let list = flows(
        [(4, 15, size)]
            .into_iter()
            .chain([0, 1, 2, 3, 9, 10, 11, 12, 13, 14].map(|rank| (rank, 8, size))),
    );
    let cluster = LEAVES
        .split("workload")
        .next()
        .unwrap()
        .replace("\"1us\"", "\"1us\", oversubscription = 8, buffer = '2MB'");
    format!("{cluster}{list}\ntransport = {{ flow_control = 'pfc', window = '8MB' }}")
}

#[test]
fn flow_control_drops_nothing_and_keeps_the_link_full() {
    for control in [
        "transport.flow_control=pfc",
        "transport.flow_control=credit",
    ] {
        let result = run(INCAST, &[control, "transport.window=8MB"]);
        assert!(counter(&result, "buffer_drops") == 0.0 && counter(&result, "pauses") > 0.0);
        assert_near(number(&result["time_s"]), 16.0 * 0.4e-3, 0.002);
    }
}

#[test]
fn too_little_headroom_drops_and_warns() {
    let result = run(
        INCAST,
        &["transport={ flow_control = 'pfc', window = '8MB', pfc = { headroom = '4kB' } }"],
    );
    assert!(
        counter(&result, "buffer_drops") > 0.0
            && result["warnings"].to_string().contains("headroom")
    );
}

#[test]
fn too_few_credits_cap_the_rate_at_a_buffer_per_round_trip() {
    let settings = [
        &flows([(0, 1, "10MB")]),
        "transport.flow_control=credit",
        "fabric={ buffer = '64KiB', latency = '10us' }",
    ];
    assert_near(
        seconds(&INCAST.replace("pattern = \"incast\", ", ""), &settings),
        10e6 / 65_536.0 * (20e-6 + 2.0 * 4096.0 / 12.5e9),
        0.02,
    );
}

#[test]
fn full_buffers_drop_and_every_drop_is_resent() {
    let result = run(INCAST, &["transport={ window = '1MB', retries = 1000 }"]);
    assert!(counter(&result, "buffer_drops") > 0.0 && number(&result["time_s"]) >= 6.4e-3);
    assert_eq!(
        counter(&result, "resent_packets"),
        counter(&result, "buffer_drops")
    );
    assert_eq!(result["suspects"], serde_json::json!([]));
}

#[test]
fn pfc_blocks_a_bystander_and_dcqcn_cuts_the_pauses() {
    let paused = run(&bystander("25MB"), &[]);
    assert!(number(&paused["flows"][0]["finish_s"]) > 1.3 * 5.0 * 2e-3);
    let marked = run(&bystander("25MB"), &["transport.congestion_control=dcqcn"]);
    assert!(
        counter(&marked, "ecn_marks") > 0.0
            && counter(&marked, "pauses") < counter(&paused, "pauses") / 2.0
    );
    assert!(number(&marked["time_s"]) < 1.5 * number(&paused["time_s"]));
}

#[test]
fn chunks_under_flow_control_are_within_five_percent_of_packets() {
    for scenario in [INCAST, &bystander("10MB")] {
        for control in [
            "transport.flow_control=pfc",
            "transport.flow_control=credit",
        ] {
            let chunks = run(scenario, &[control, "engine.level=chunk"]);
            let packets = seconds(scenario, &[control, "engine.level=packet"]);
            assert!(
                number(&chunks["engine"]["chunk_bytes"]) > 4096.0,
                "{control}"
            );
            assert_near(number(&chunks["time_s"]), packets, 0.05);
        }
    }
}

#[test]
fn dcqcn_takes_packets_even_if_chunks_are_asked_for() {
    let control = "transport={ flow_control = 'pfc', congestion_control = 'dcqcn' }";
    assert_eq!(run(INCAST, &[control])["engine"]["level"], "packet");
    let chunks = run(INCAST, &[control, "engine.level=chunk"]);
    assert_eq!(chunks["time_s"], run(INCAST, &[control])["time_s"]);
}

#[test]
fn a_pause_cycle_is_a_deadlock_with_its_links() {
    let ring =
        "node.nic_bandwidth = '100Gbps'\nfabric = { kind = 'ring', nodes = 9, latency = '1us', buffer = '200kB' }
        workload = { kind = 'flows', pattern = 'shift', stride = 4, size = '25MB' }\ntransport.window = '25MB'";
    for control in [
        "transport.flow_control=pfc",
        "transport.flow_control=credit",
    ] {
        assert_fails(
            &call("run", ring, &["--set", control]),
            3,
            &[
                "deadlock",
                "node0/nic0->node1/nic0",
                "node8/nic0->node0/nic0",
            ],
        );
    }
}

#[test]
fn a_nic_that_stops_draining_pauses_a_bystander() {
    let scenario = bystander("10MB").replace("{ from = 9,", "{ from = 5,");
    let stall = "impairment={ on = 'node8/nic0', stalled = true, end = '30ms' }";
    assert!(number(&run(&scenario, &[stall])["flows"][0]["finish_s"]) > 30e-3);
    assert_fails(
        &call(
            "run",
            &scenario,
            &["--set", &stall.replace(", end = '30ms'", "")],
        ),
        3,
        &["node8/nic0", "does not drain"],
    );
}

#[test]
fn traffic_routes_round_a_dead_link() {
    let dead = [
        "impairment={ on = 'leaf0--spine0', down = true, start = '0.5ms' }",
        "fabric.reroute_after=100us",
    ];
    assert_near(seconds(LEAVES, &dead), 0.5e-3 + 1.5e-3 * 8.0 / 7.0, 0.02);
    assert_near(
        seconds(LEAVES, &["impairment={ on = 'spine0', down = true }"]),
        2e-3 * 8.0 / 7.0,
        0.01,
    );
}

#[test]
fn a_flap_is_survived_and_a_cut_is_not() {
    // Timeouts come every millisecond from the last acknowledgement, and the third finds the link up.
    let flap = "impairment={ on = 'node0/nic0', down = true, start = '1ms', end = '3.5ms' }";
    assert_near(seconds(LEAVES, &[flap]), 2e-3 + 3e-3, 0.01);
    assert_fails(
        &call(
            "run",
            LEAVES,
            &["--set", &flap.replace(", end = '3.5ms'", "")],
        ),
        3,
        &["node0/nic0", "is down"],
    );
}

#[test]
fn a_link_degrades_for_a_while_and_again() {
    let slow =
        "impairment={ on = 'node0/nic0', bandwidth_share = 0.5, start = '0.25ms', end = '0.75ms' }";
    assert_near(seconds(LEAVES, &[slow]), 2.25e-3, 0.01);
    assert_near(
        seconds(LEAVES, &[slow, "impairment.every=1ms"]),
        2.75e-3,
        0.01,
    );
}

#[test]
fn adaptive_routing_and_queue_pairs_spread_the_load() {
    let slow = [
        "impairment={ on = 'leaf0->spine1', bandwidth_share = 0.25 }",
        "fabric.routing=adaptive",
    ];
    assert_near(seconds(LEAVES, &slow), 2e-3 * 8.0 / 7.25, 0.05);
    let ecmp = |count: u32| {
        seconds(
            LEAVES,
            &[
                "fabric.routing=ecmp",
                "repeats=4",
                &format!("transport.queue_pairs={count}"),
            ],
        )
    };
    assert!(ecmp(16) < 0.6 * ecmp(1));
}

#[test]
fn a_small_cache_of_queue_pairs_costs_each_packet_its_misses() {
    // Half of the packets miss, and each miss is as long as a packet.
    let result = run(
        LEAVES,
        &["transport={ queue_pairs = 8, queue_pair_cache = 4, queue_pair_miss = '327.68ns' }"],
    );
    assert_near(number(&result["time_s"]), 3e-3, 0.02);
    assert_eq!(result["queue_pairs_per_nic"], 16);
}

#[test]
fn suspects_are_found_from_counters_and_a_healthy_run_has_none() {
    let scenario = LEAVES.split("workload").next().unwrap().to_owned()
        + "workload = { op = 'all-to-all', size = '128MiB' }";
    let first = |settings: &[&str]| run(&scenario, settings)["suspects"][0]["name"].clone();
    let lossy = "impairment={ on = 'leaf2->spine5', loss = '1%' }";
    let ecmp = "fabric.routing=ecmp";
    assert_eq!(first(&[lossy, ecmp]), "leaf2->spine5");
    assert_eq!(first(&[lossy]), "leaf2->spine*");
    assert_eq!(
        first(&["impairment={ on = 'leaf1->node9/nic0', bandwidth_share = 0.3 }"]),
        "leaf1->node9/nic0"
    );
    assert_eq!(
        first(&["straggler={ ranks = 5, delay = '5ms' }"]),
        "node5/gpu0"
    );
    for healthy in [
        &[ecmp, "fabric.oversubscription=4"][..],
        &["impairment.loss=0.1%", ecmp],
        &["impairment.jitter=5us"],
    ] {
        assert!(first(healthy).is_null(), "{healthy:?}");
    }
}

#[test]
fn jobs_share_the_fabric_and_a_background_job_repeats() {
    let jobs = "workload=[{ ranks = [0, 8], size = '25MB' }, { ranks = [1, 9], size = '25MB' }]";
    let result = run(LEAVES, &[jobs, "fabric.oversubscription=8"]);
    assert_near(number(&result["workloads"][1]["time_s"]), 4e-3, 0.02);
    assert_near(number(&result["workloads"][1]["alone_s"]), 2e-3, 0.01);
    let noisy = [jobs, "fabric.oversubscription=8", "workload.1.size=10MB"];
    assert_near(seconds(LEAVES, &noisy), 2.8e-3, 0.02);
    // It would be 4 ms if the background job did not have to refill the queue at every step.
    assert!((3.4e-3..4.05e-3).contains(&seconds(
        LEAVES,
        &[noisy[0], noisy[1], noisy[2], "workload.1.background=true"]
    )));
}

#[test]
fn goodput_matches_the_renewal_formula() {
    // A failure every 10 hours: each hour of work and its checkpoint take (M + R)(e^((T + C) / M) - 1).
    let failures = "reliability={ node_mtbf = '320h', checkpoint_every = '1h', checkpoint_time = '6min', restart_time = '30min', duration = '300d' }";
    let result = run(LEAVES, &[failures]);
    assert_near(
        number(&result["reliability"]["goodput"]),
        1.0 / (10.5 * (0.11f64.exp() - 1.0)),
        0.005,
    );
    // Spares sit on a leaf of their own, which the others reach over oversubscribed uplinks.
    let local = "workload=[{ kind = 'flows', pattern = 'shift', size = '5MB' }]";
    let replaced = run(
        LEAVES,
        &[
            failures,
            local,
            "fabric.oversubscription=8",
            "reliability.spare_nodes=4",
        ],
    );
    assert!(number(&replaced["reliability"]["placement_share"]) > 0.3);
}

#[test]
fn settings_that_cannot_work_well_earn_warnings() {
    for (settings, words) in [
        (
            "transport={ flow_control = 'pfc', congestion_control = 'dcqcn', dcqcn = { kmax = '3MB' } }",
            "ECN marks",
        ),
        (
            "transport={ timeout = '1us' }",
            "below the longest round trip",
        ),
        ("node.pcie_bandwidth=8GB/s", "PCIe"),
    ] {
        assert!(
            ask("show", INCAST, &["--set", settings])["warnings"]
                .to_string()
                .contains(words),
            "{settings}"
        );
    }
    assert!(
        ask("show", super::LEAVES, &[])["warnings"]
            .to_string()
            .contains("oversubscribed")
    );
}
