//! The kinds of scenario in which chunks are most easily wrong, each held against packets.

use crate::common::*;

const HOSTS: &str = "node.nic_bandwidth = '200Gbps'\nfabric = { nodes = 6, latency = '800ns' }";

/// A run that chunks really make. They hand quick work over to packets, so the work is repeated
/// until it is not quick.
#[track_caller]
fn run_chunks(scenario: &str, settings: &[&str]) -> serde_json::Value {
    let runs = [1, 8, 64, 512].into_iter().map(|repeats| {
        let repeats = format!("repeats={repeats}");
        run(
            scenario,
            &[settings, &["engine.level=chunk", &repeats]].concat(),
        )
    });
    let mut by_chunks = runs.filter(|result| result["engine"]["level"] == "chunk");
    by_chunks.next().expect("chunks never run this scenario")
}

/// Every workload's time at the chunk level must be that of packets.
#[track_caller]
fn assert_chunks_agree(scenario: &str, settings: &[&str]) {
    let chunks = run_chunks(scenario, settings);
    let repeats = format!("repeats={}", chunks["repeats"]);
    let packets = run(
        scenario,
        &[settings, &["engine.level=packet", &repeats]].concat(),
    );
    assert_eq!(chunks["engine"]["caveats"], serde_json::json!([]));
    for (got, want) in super::job_times(&chunks)
        .into_iter()
        .zip(super::job_times(&packets))
    {
        assert_near(got, want, 0.05);
    }
}

#[test]
fn a_small_job_does_not_wait_behind_the_chunks_of_a_large_one() {
    for start in ["0", "300us"] {
        let jobs = format!(
            "workload=[{{ size = '96KiB', start = '{start}' }}, \
             {{ size = '2GiB', background = true }}]"
        );
        assert_chunks_agree(HOSTS, &[&jobs]);
    }
}

#[test]
fn a_distant_link_that_nothing_crosses_changes_nothing() {
    let job = ["workload={ nodes = '0-2', size = '40MB' }", "repeats=4"];
    let near = "impairment=[{ loss = 0.002 }]";
    let far = "impairment=[{ loss = 0.002 }, { on = 'node5/nic0', latency = '10ms' }]";
    for level in ["engine.level=chunk", "engine.level=packet"] {
        let time = |impairments| seconds(HOSTS, &[job[0], job[1], level, impairments]);
        assert_eq!(time(near), time(far));
    }
}

#[test]
fn a_loss_that_never_strikes_changes_nothing() {
    let servers = "include = ['l40s', 'roce']\nnode.gpus = 4\nfabric.nodes = 3";
    for work in [
        "size = '6MB'",
        "op = 'broadcast', size = '5MB'",
        "op = 'all-to-all', size = '8MB'",
    ] {
        let job = format!("workload={{ {work} }}");
        let lossy = run(
            servers,
            &[&job, "engine.level=chunk", "impairment.loss=1e-13"],
        );
        assert_eq!(lossy["counters"]["link_losses"], 0.0);
        let lossless = seconds(servers, &[&job, "engine.level=chunk"]);
        assert_near(number(&lossy["time_s"]), lossless, 0.01);
    }
}

#[test]
fn groups_that_share_uplinks_are_not_reused() {
    let scenario = "include = ['a100', 'roce']\nnode.gpus = 2\nstraggler = { ranks = [1], slowdown = 2 }
        fabric = { kind = 'fat-tree', nodes = 8, leaf_downlinks = 4, oversubscription = 4 }
        [workload]
        kind = 'training'
        model = { family = 'llama', layers = 4, hidden = 512, heads = 8, vocab = 512, experts = 8, top_k = 2 }
        sequence = 1024
        global_batch = 32
        ep = 8
        placement = 'random'";
    assert_chunks_agree(scenario, &[]);
    let shortcuts = &run(scenario, &["engine.level=chunk"])["engine"]["shortcuts"];
    assert!(!shortcuts.to_string().contains("reused"), "{shortcuts}");
}

#[test]
fn misses_of_the_queue_pair_cache_cost_a_lone_connection_too() {
    let cache = "transport={ queue_pairs = 4, queue_pair_cache = 1, queue_pair_miss = '400ns' }";
    let flow = "workload={ kind = 'flows', flows = [{ from = 0, to = 1, size = '4MiB' }] }";
    // Three in four of 1,024 packets miss, beside 163.84 ns each on the wire.
    let by_hand = 1024.0 * (163.84e-9 + 0.75 * 400e-9);
    assert_near(seconds(HOSTS, &[cache, flow]), by_hand, 0.02);
}

#[test]
fn one_more_rank_does_not_change_how_an_all_to_all_is_sent() {
    let far = "node.nic_bandwidth = '400Gbps'\nfabric.latency = '100us'\nengine.level = 'chunk'
        workload = { op = 'all-to-all', size = '256KiB' }";
    // All messages are under way at once: two links of latency, and the buffer at 50 GB/s.
    assert_near(
        seconds(far, &["fabric.nodes=530"]),
        200e-6 + 262_144.0 / 50e9,
        0.02,
    );
}

#[test]
fn whole_messages_do_not_overtake_the_queue_that_an_incast_leaves() {
    let rack = "include = 'nvl72'\nworkload = [{ size = '200kB' }, { kind = 'flows', pattern = 'incast', size = '1.5MB' }]";
    assert_chunks_agree(rack, &[]);
}

#[test]
fn adaptive_routes_part_beyond_the_first_hop_of_a_torus() {
    let torus = "node.nic_bandwidth = '100Gbps'
        fabric = { kind = 'torus', dimensions = [4, 4], nodes = 16, routing = 'adaptive' }";
    let incast = "workload={ kind = 'flows', pattern = 'incast', size = '2MB' }";
    assert_chunks_agree(torus, &[incast]);
}

#[test]
fn a_window_of_a_few_packets_holds_a_short_one_too() {
    let ring = "workload={ algorithm = 'ring', size = '3MB' }";
    for window in ["transport.window=10kB", "transport.window=40kB"] {
        assert_chunks_agree(HOSTS, &[ring, window]);
    }
}

#[test]
fn queue_pairs_take_their_planes_in_turn() {
    let planes =
        "fabric={ kind = 'fat-tree', nodes = 8, leaf_downlinks = 4, planes = 2, routing = 'ecmp' }";
    let shift = "workload={ kind = 'flows', pattern = 'shift', stride = 4, size = '4MB' }";
    assert_chunks_agree(HOSTS, &[planes, shift, "transport.queue_pairs=4"]);
}

#[test]
fn queues_that_outlast_a_fixed_timeout_earn_a_caveat() {
    // Five windows of 2 MiB take 420 us to drain, and the late flow waits behind them.
    let incast = "workload=[{ kind = 'flows', pattern = 'incast', size = '20MB' }, \
        { kind = 'flows', start = '1ms', flows = [{ from = 1, to = 0, size = '1MB' }] }]";
    let caveats = |timeout| {
        let result = run_chunks(HOSTS, &[incast, timeout, "transport.recovery=go-back-n"]);
        result["engine"]["caveats"].to_string()
    };
    assert!(caveats("transport.timeout=200us").contains("timeout"));
    assert_eq!(caveats("transport.timeout=100ms"), "[]");
    // Selective repeat only probes, at both levels.
    assert_chunks_agree(
        HOSTS,
        &[incast, "transport.timeout=200us", "impairment.loss=1e-12"],
    );
}

#[test]
fn the_default_takes_packets_on_a_torus() {
    // Packets are not quick here, and chunks are 17% too slow.
    let torus =
        "include = ['a100', 'roce']\nnode = { gpus = 1, nics = 1, nic_bandwidth = '50Gbps' }
        fabric = { kind = 'torus', nodes = 8, latency = '1us', routing = 'spray' }
        workload = { op = 'all-gather', size = '400MB' }";
    assert_eq!(run(torus, &[])["engine"]["level"], "packet");
}
