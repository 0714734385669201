//! The flow level against hand arithmetic, and what it says where it may be off.

use super::{LEAVES, RING, SWITCH, flows};
use crate::common::*;
use serde_json::Value;

const FLOW: &str = "engine.level=flow";
/// Two NICs on one cable of 50 GB/s.
const CABLE: &str = r#"
engine.level = "flow"
node.nic_bandwidth = "400Gbps"
fabric = { kind = "ring", nodes = 2, latency = "5us" }
"#;

fn link_bytes(scenario: &str, level: &str) -> Vec<(String, f64)> {
    let result = ask("run", scenario, &["--links", "--level", level]);
    let links = result["links"].as_array().unwrap().iter();
    let mut bytes: Vec<_> = links
        .map(|link| (link["name"].to_string(), number(&link["bytes"])))
        .collect();
    bytes.sort_by(|a, b| a.0.cmp(&b.0));
    bytes
}

#[track_caller]
fn assert_caveat(result: &Value, words: &str) {
    let caveats = result["engine"]["caveats"].to_string();
    assert!(caveats.contains(words), "{caveats}");
    assert!(result["warnings"].to_string().contains(words));
}

#[test]
fn a_ring_takes_its_closed_form() {
    // 14 steps, each of an eighth of 14 GB at 25 GB/s and one hop.
    assert_near(
        seconds(RING, &[FLOW, "fabric.latency=2us"]),
        14.0 * (0.07 + 2e-6),
        1e-6,
    );
}

#[test]
fn flows_share_a_port_until_the_shorter_ends() {
    // Both get 25 GB/s for 40 ms. Then the longer has 2 GB left, at 50 GB/s.
    let result = run(SWITCH, &[FLOW, &flows([(0, 2, "1GB"), (1, 2, "3GB")])]);
    assert_near(number(&result["flows"][0]["finish_s"]), 0.04, 1e-3);
    assert_near(number(&result["flows"][1]["finish_s"]), 0.08, 1e-3);
    assert_eq!(result["engine"]["caveats"], serde_json::json!([]));
}

#[test]
fn oversubscribed_uplinks_are_shared_by_a_leaf() {
    let shift = "workload={ kind = 'flows', pattern = 'shift', stride = 8, size = '1GB' }";
    assert_near(seconds(LEAVES, &[FLOW, shift]), 4.0 * 0.02, 1e-3);
    // Of the 63 shares that a rank sends, 56 leave its leaf, at a quarter of 50 GB/s.
    let all_to_all = "workload={ op = 'all-to-all', size = '640MB' }";
    assert_near(seconds(LEAVES, &[FLOW, all_to_all]), 560e6 / 12.5e9, 1e-3);
}

#[test]
fn a_window_caps_a_distant_flow() {
    // One window of 1 MiB arrives in each round trip of 1 ms, and the last after half of one.
    let settings = [
        &flows([(0, 1, "100MiB")]),
        "fabric.latency=500us",
        "transport.window=1MiB",
    ];
    assert_near(seconds(CABLE, &settings), 99.5e-3, 1e-3);
}

#[test]
fn a_link_that_slows_for_a_while_costs_what_it_withheld() {
    // For 10 ms it carries a quarter, which loses 7.5 ms.
    let slow = "impairment={ bandwidth_share = 0.25, start = '5ms', end = '15ms' }";
    assert_near(
        seconds(CABLE, &[&flows([(0, 1, "1GB")]), slow]),
        27.505e-3,
        1e-4,
    );
}

#[test]
fn go_back_n_loses_a_round_trip_for_each_loss() {
    // 262,144 packets of 81.92 ns meet 262 losses. Each costs 10 us and three packets.
    let settings = [
        &flows([(0, 1, "1GiB")]),
        "impairment.loss=1e-3",
        "transport.recovery=go-back-n",
        "transport.timeout=20us",
        "repeats=40",
    ];
    assert_near(
        seconds(CABLE, &settings),
        21.475e-3 + 262.4 * 10.25e-6,
        0.005,
    );
}

#[test]
fn an_outage_ends_in_a_timeout_or_ends_the_job() {
    let flow = flows([(0, 1, "100MB")]);
    // Half is sent when the link goes down, and the rest after a timeout of 3 ms.
    let outage = "impairment={ down = true, start = '1ms', end = '2ms' }";
    let result = run(CABLE, &[&flow, outage, "transport.timeout=3ms"]);
    assert_near(number(&result["time_s"]), 5.005e-3, 1e-3);
    assert_caveat(&result, "outage");
    let for_good = [
        "--set",
        &flow,
        "--set",
        "impairment={ down = true, start = '1ms' }",
    ];
    assert_fails(&call("run", CABLE, &for_good), 3, &["gave up", "is down"]);
}

#[test]
fn links_carry_the_bytes_that_they_do_at_the_chunk_level() {
    let cluster = "include = ['h100', 'roce']\nnode.gpus = 4
        fabric = { kind = 'rail', nodes = 8, leaf_downlinks = 2, routing = 'ecmp' }\n";
    for call in [
        "algorithm = 'ring'",
        "algorithm = 'tree'",
        "op = 'all-to-all'",
    ] {
        let scenario =
            format!("{cluster}workload = {{ {call}, size = '32MiB', placement = 'random' }}");
        let flow = link_bytes(&scenario, "flow");
        let chunk = link_bytes(&scenario, "chunk");
        assert_eq!(flow.len(), chunk.len(), "{call}");
        for (flow, chunk) in flow.iter().zip(&chunk) {
            assert_eq!(flow.0, chunk.0);
            assert_near(flow.1, chunk.1, 1e-3);
        }
    }
}

#[test]
fn a_small_ring_waits_in_the_queues_of_a_large_transfer() {
    let scenario = "node.nic_bandwidth = '400Gbps'
        fabric = { kind = 'fat-tree', nodes = 16, leaf_downlinks = 8, oversubscription = 8, latency = '1us' }
        [[workload]]
        size = '64KiB'
        ranks = [0, 8]
        start = '1ms'
        [[workload]]
        kind = 'flows'
        flows = [{ from = 0, to = 2, size = '1GB' }, { from = 1, to = 3, size = '1GB' }]
        ranks = [1, 2, 9, 10]";
    // Two windows of 2 MiB wait at the one uplink, which is 84 us, and the ring passes it once.
    for level in ["engine.level=packet", FLOW] {
        let result = run(scenario, &[level]);
        let ring_s = number(&result["workloads"][0]["time_s"]);
        assert_near(ring_s, 84e-6 + 2.0 * 4.9e-6, 0.1);
    }
}

#[test]
fn one_slow_link_or_late_rank_shows_among_16384_gpus() {
    let large =
        "include = 'dgx-h100'\nfabric = { nodes = 2048, leaf_downlinks = 64, pod_leaves = 64 }
        workload = { algorithm = 'tree', size = '32MiB' }\nengine.level = 'flow'";
    let sound = run(large, &[]);
    assert_eq!(sound["suspects"], serde_json::json!([]));
    let sound_s = number(&sound["time_s"]);
    let late = run(large, &["straggler={ ranks = [9001], delay = '10ms' }"]);
    assert!((0.01..0.0101 + sound_s).contains(&number(&late["time_s"])));
    assert_eq!(late["suspects"][0]["name"], "node1125/gpu1");
    // The NIC carries an eighth of the buffer twice, at 1% of 50 GB/s.
    let slow_s = seconds(
        large,
        &["impairment={ on = 'node1234/nic5', bandwidth_share = 0.01 }"],
    );
    assert!(
        slow_s > 2.0 * f64::from(4 << 20) / 0.5e9,
        "{slow_s} against {sound_s}"
    );
}

#[test]
fn what_it_lacks_is_refused_with_the_level_that_has_it() {
    for (setting, level) in [
        ("transport.ack_size=64", "packet level"),
        ("transport.queue_pair_cache=4", "packet level"),
        ("fabric.buffer=1MB", "packet level"),
    ] {
        let output = call(
            "run",
            SWITCH,
            &[
                "--level",
                "flow",
                "--set",
                setting,
                "--set",
                "transport.queue_pair_miss=1us",
            ],
        );
        assert_fails(&output, 2, &["engine.level", level]);
    }
}

#[test]
fn what_it_idealises_has_a_caveat() {
    let twice = run(
        SWITCH,
        &[FLOW, "workload=[{ size = '1MB' }, { size = '1GB' }]"],
    );
    assert_caveat(&twice, "share the links of a node");
    let permutation = "workload={ kind = 'flows', pattern = 'permutation', size = '1GB' }";
    let hidden = [
        "fabric.routing=adaptive",
        "impairment={ on = 'spine0->leaf1', bandwidth_share = 0.1 }",
        permutation,
        FLOW,
    ];
    assert_caveat(&run(LEAVES, &hidden), "could not detect");
}

#[test]
fn a_later_flow_waits_behind_the_queue_of_an_earlier_one() {
    // Each leaf has one uplink of 12.5 GB/s, on which a flow of 1 MB takes 80 us. By 10 us the
    // first has queued 375 kB, which takes 30 us. Its other half then shares the link for 80 us.
    let scenario = "node.nic_bandwidth = '400Gbps'
        fabric = { kind = 'fat-tree', nodes = 4, leaf_downlinks = 2, oversubscription = 8 }
        workload = { kind = 'flows', flows = [
            { from = 0, to = 2, size = '1MB' },
            { from = 1, to = 3, size = '1MB', start = '10us' },
        ] }";
    for level in [FLOW, "engine.level=packet"] {
        let result = run(scenario, &[level]);
        assert_near(number(&result["flows"][0]["finish_s"]), 120e-6, 0.02);
        assert_near(number(&result["flows"][1]["finish_s"]), 160e-6, 0.02);
    }
}

/// Two leaves of two NICs, with one uplink of 50 GB/s each.
const UPLINK: &str = r#"
engine.level = "flow"
node.nic_bandwidth = "400Gbps"
fabric = { kind = "fat-tree", nodes = 4, leaf_downlinks = 2, oversubscription = 2, latency = "1us" }
"#;

fn peak_queue_bytes(scenario: &str, settings: &[&str]) -> f64 {
    let mut arguments = vec!["--links"];
    arguments.extend(settings.iter().flat_map(|setting| ["--set", setting]));
    let result = ask("run", scenario, &arguments);
    let links = result["links"].as_array().unwrap().iter();
    let peaks = links.map(|link| number(&link["peak_queue_bytes"]));
    peaks.fold(0.0, f64::max)
}

#[test]
fn full_windows_wait_in_the_queue_less_what_is_on_the_wire() {
    // The round trip is 8 us and four packets, in which the uplink carries 416 kB.
    let two = flows([(0, 2, "1GB"), (1, 3, "1GB")]);
    assert_near(
        peak_queue_bytes(UPLINK, &[&two]),
        2.0 * 2_097_152.0 - 416e3,
        0.05,
    );
    // One flow fills its window too, where the uplink is slower than its NIC.
    let slow = [&flows([(0, 2, "1GB")]), "fabric.oversubscription=4"];
    assert_near(peak_queue_bytes(UPLINK, &slow), 2_097_152.0 - 212e3, 0.05);
}

#[test]
fn a_buffer_bounds_the_queue_under_pfc() {
    // Each of the two links into the leaf is paused at 300 kB. The pause takes a round trip of 2 us,
    // in which 50 GB/s more arrive than leave.
    let settings = [
        &flows([(0, 2, "10MB"), (1, 3, "10MB")]),
        "fabric.buffer=1MB",
        "transport={ flow_control = 'pfc', pfc.pause = '300kB' }",
    ];
    assert_near(
        peak_queue_bytes(UPLINK, &settings),
        600e3 + 2e-6 * 50e9,
        0.1,
    );
    let result = run(UPLINK, &settings);
    assert_near(number(&result["time_s"]), 404e-6, 0.02);
    assert!(number(&result["counters"]["pauses"]) >= 2.0);
}

#[test]
fn a_stalled_nic_stalls_whoever_shares_its_path() {
    // The second flow has nothing to do with node 2, and alone would end after 0.2 ms. The first
    // fills the buffers up to their uplink, so the second waits until the NIC drains again.
    // By then one buffer has passed the uplink, and the other 19.5 MB take 0.39 ms.
    let settings = [
        &flows([(0, 2, "10MB"), (1, 3, "10MB")]),
        "fabric.buffer=500kB",
        "transport.flow_control=pfc",
        "impairment={ on = 'node2/nic0', stalled = true, duration = '5ms' }",
    ];
    for level in [FLOW, "engine.level=packet"] {
        let result = run(UPLINK, &[&settings[..], &[level]].concat());
        assert_near(number(&result["flows"][1]["finish_s"]), 5.39e-3, 0.02);
    }
}

#[test]
fn dcqcn_costs_what_it_does_with_packets() {
    let settings = [
        &flows([(0, 2, "20MB"), (1, 3, "20MB")]),
        "fabric.buffer=2MB",
        "transport={ flow_control = 'pfc', congestion_control = 'dcqcn' }",
        "repeats=8",
    ];
    let packets_s = seconds(UPLINK, &[&settings[..], &["engine.level=packet"]].concat());
    // Sharing alone would take 0.8 ms.
    assert!(packets_s > 1.1 * 0.8e-3, "{packets_s}");
    assert_near(seconds(UPLINK, &settings), packets_s, 0.15);
}

#[test]
fn a_ring_that_waits_for_latency_takes_its_closed_form() {
    // 14 steps, each of 10 kB at 25 GB/s and a hop of 50 us. No time step fits those stairs.
    let settings = [FLOW, "fabric.latency=50us", "workload.size=80kB"];
    assert_near(seconds(RING, &settings), 14.0 * (0.4e-6 + 50e-6), 1e-4);
}

#[test]
fn long_pipelines_take_what_they_do_with_chunks() {
    // These wait for their slots, for the library's spacing, and in a node's shared connections.
    for (preset, nodes, call) in [
        ("mi300x-roce", 4, "algorithm = 'tree', size = '256MiB'"),
        ("mi300x-roce", 8, "algorithm = 'tree', size = '1GiB'"),
        ("dgx-h100", 4, "algorithm = 'nvls-tree', size = '256MiB'"),
        ("dgx-a100", 4, "op = 'broadcast', size = '256MiB'"),
    ] {
        let scenario =
            format!("include = '{preset}'\nfabric.nodes = {nodes}\nworkload = {{ {call} }}");
        let chunks_s = seconds(&scenario, &["engine.level=chunk"]);
        assert_near(seconds(&scenario, &[FLOW]), chunks_s, 0.06);
    }
}

#[test]
fn a_chain_stays_pipelined_where_its_channels_collide() {
    // A stage whose first message meets a full port must not hold the next back for good.
    let chain = "seed = 1095\ninclude = ['a100', 'infiniband']\nnode.gpus = 4
        fabric = { kind = 'rail', nodes = 12, leaf_downlinks = 4, routing = 'ecmp' }
        workload = { op = 'broadcast', size = '96MiB', placement = 'random' }";
    let chunks_s = seconds(chain, &["engine.level=chunk"]);
    assert_near(seconds(chain, &[FLOW]), chunks_s, 0.05);
}

#[test]
fn a_queue_that_grows_past_the_timeout_silences_no_sender() {
    // 15 windows wait 0.6 ms, but each sender's acknowledgements come evenly from the start.
    let incast = "engine.level = 'flow'\nnode.nic_bandwidth = '400Gbps'
        fabric = { kind = 'switch', nodes = 16 }
        transport = { window = '2MB', timeout = '400us' }
        workload = { kind = 'flows', pattern = 'incast', size = '8MB' }";
    let result = run(incast, &[]);
    assert_near(number(&result["time_s"]), 15.0 * 8e6 / 50e9, 0.01);
    assert!(number(&result["counters"]["timeouts"]) < 0.5);
}

#[test]
fn a_ring_waits_only_for_its_longest_chain_of_timeouts() {
    // Of n points spread over a ring's square of hops and steps, a chain holds about 2 √n.
    let ring = "engine.level = 'flow'\nnode.nic_bandwidth = '400Gbps'
        fabric = { kind = 'switch', nodes = 4096, latency = '1us' }
        transport = { recovery = 'go-back-n', timeout = '10ms' }
        workload = { op = 'all-gather', algorithm = 'ring', size = '256MiB' }";
    let result = run(
        ring,
        &["impairment={ on = 'ingress', loss = 6e-4 }", "repeats=4"],
    );
    // 4,096 × 4,095 messages of 16 packets lose one twice in a row about 97 times.
    let timeouts = number(&result["counters"]["timeouts"]);
    assert_near(timeouts, 97.0 + 4096.0 * 6e-4, 0.2);
    let chain = (number(&result["time_s"]) - seconds(ring, &[])) / 10e-3;
    assert!((0.5..2.5).contains(&(chain / timeouts.sqrt())), "{chain}");
}

#[test]
fn a_timeout_shorter_than_the_queues_ends_the_job_at_every_level() {
    let incast = "node.nic_bandwidth = '400Gbps'\nfabric = { kind = 'switch', nodes = 17 }
        transport = { recovery = 'go-back-n', timeout = '100us' }\nimpairment.loss = 1e-3
        workload = { kind = 'flows', pattern = 'incast', size = '20MB' }";
    for level in ["flow", "packet"] {
        assert_fails(
            &call("run", incast, &["--level", level]),
            3,
            &["transport.timeout"],
        );
    }
}

#[test]
fn a_sender_goes_on_after_a_long_pause() {
    let job = r#"
        include = ["h100", "roce-dcqcn"]
        node.gpus = 1
        fabric = { kind = "fat-tree", nodes = 8, leaf_downlinks = 4 }
        impairment = { on = "node4/nic0", stalled = true, start = "50us", duration = "100ms" }
        [workload]
        kind = "training"
        model = { family = "llama", layers = 4, hidden = 2048, heads = 16, vocab = 16 }
        sequence = 4096
        global_batch = 8
        pp = 2
        compute_time = "3ms"
        overlap = true
    "#;
    let [flows_s, packets_s] = ["engine.level=flow", "engine.level=packet"]
        .map(|level| crate::common::seconds(job, &[level]));
    assert_near(flows_s, packets_s, 0.03);
}

#[test]
fn a_ring_ends_whose_last_bytes_wait_while_all_else_is_still() {
    let jobs = r#"
        seed = 306
        include = ["h100", "roce-dcqcn"]
        node.gpus = 8
        fabric = { kind = "rail", nodes = 8, leaf_downlinks = 4, routing = "spray" }
        impairment.loss = 0.01
        engine.level = "flow"
        workload = [
            { op = "all-to-all", size = "64MiB", gpus = 32, placement = "random" },
            { op = "all-gather", size = "32MiB", gpus = 32, placement = "random" },
        ]
    "#;
    // Several timeouts of 1 ms follow each other. One draw of packets takes 14 ms.
    let time_s =
        crate::common::seconds(jobs, &["transport.timeout=1ms", "transport.max_timeout=4s"]);
    assert!((5e-3..20e-3).contains(&time_s), "{time_s}");
}

#[test]
fn a_ring_ends_whose_streams_reach_their_last_message_before_a_late_rank_enters() {
    let job = r#"
        include = ["h100", "roce"]
        node.gpus = 4
        fabric = { kind = "rail", nodes = 16, leaf_downlinks = 4, oversubscription = 2 }
        impairment = { on = "node3/nic2", bandwidth_share = "30%" }
        seed = 473
        [workload]
        kind = "training"
        model = { family = "llama", layers = 4, hidden = 2048, heads = 16, vocab = 16 }
        sequence = 4096
        global_batch = 128
        pp = 2
        tp = 2
        zero = 1
        compute_time = "3ms"
    "#;
    let [flows_s, chunks_s] = ["engine.level=flow", "engine.level=chunk"]
        .map(|level| crate::common::seconds(job, &[level]));
    assert_near(flows_s, chunks_s, 0.03);
}
