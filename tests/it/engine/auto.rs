//! The choice of a level, the limit on work, and closed forms that follow the ranks' own paths.

use super::SWITCH;
use crate::common::{ask, assert_fails, assert_near, call, fabricsim, number, seconds};
use serde_json::Value;
use std::collections::BTreeSet;

/// Scattered ranks collide on hashed uplinks, so the work grows with the size and the nodes.
const SCATTERED: &str = r#"
node = { nic_bandwidth = "400Gbps" }
fabric = { kind = "fat-tree", nodes = 16, leaf_downlinks = 4, routing = "ecmp" }
workload = { size = "1MiB", placement = "random" }
"#;

#[track_caller]
fn level(command: &str, scenario: &str, args: &[&str]) -> Value {
    ask(command, scenario, args)["engine"]["level"].take()
}

#[test]
fn the_level_follows_the_work() {
    assert_eq!(level("run", SCATTERED, &[]), "packet");
    assert_eq!(level("run", SCATTERED, &["--size", "1GiB"]), "chunk");
    assert_eq!(level("run", SCATTERED, &["--size", "1TiB"]), "flow");
    // One of these repeats is quick with packets, but all of them are not. They are also well past
    // the chunk level's budget, which is for one repeat.
    let size = ["--size", "64MiB"];
    assert_eq!(level("run", SCATTERED, &size), "packet");
    assert_eq!(
        level("run", SCATTERED, &[size, ["--repeats", "200"]].concat()),
        "chunk"
    );
}

#[test]
fn the_run_that_chooses_the_level_gives_the_same_answer_as_asking_for_it() {
    let args = ["--size", "256MiB", "--repeats", "3"];
    let mut chosen = ask("run", SCATTERED, &args);
    let mut forced = ask(
        "run",
        SCATTERED,
        &[&args[..], &["--level", "chunk"]].concat(),
    );
    for key in ["time_stats", "counters", "links", "engine"] {
        assert!(!chosen[key].is_null(), "{key}");
        assert_eq!(chosen[key].take(), forced[key].take());
    }
}

#[test]
fn unreliable_chunks_give_way_to_packets_that_are_affordable() {
    let outage = [
        "--set",
        "impairment={ on = 'leaf0--spine0', down = true, start = '1ms', end = '2ms' }",
    ];
    assert_eq!(
        level("run", SCATTERED, &[outage, ["--size", "256MiB"]].concat()),
        "packet"
    );
    let many = ["--size", "256MiB", "--repeats", "400"];
    assert_eq!(
        level("run", SCATTERED, &[&outage[..], &many].concat()),
        "chunk"
    );
}

#[test]
fn the_chunk_level_hands_over_to_packets_and_says_why() {
    let jobs = "workload=[{ size = '1MiB' }, { size = '2MiB' }]";
    let cases: [(&[&str], &str); 7] = [
        (&["transport.congestion_control=dcqcn"], "DCQCN"),
        (&["fabric.buffer=1MB"], "can drop"),
        (
            &[
                "transport.queue_pair_cache=1",
                "transport.queue_pair_miss=1us",
            ],
            "queue-pair cache",
        ),
        (
            &["fabric.latency=1ms", "transport.timeout=1500us"],
            "shorter than the longest round trip",
        ),
        (
            &["fabric.kind=ring", jobs, "engine.shortcuts=false"],
            "share a ring",
        ),
        (
            &[
                "fabric.kind=ring",
                "fabric.buffer=1MB",
                "transport.flow_control=pfc",
            ],
            "flow control is used",
        ),
        (&[jobs], "the packet level is fast"),
    ];
    for (settings, reason) in cases {
        let mut args = vec!["--level", "chunk"];
        args.extend(settings.iter().flat_map(|&setting| ["--set", setting]));
        let result = ask(
            "run",
            "node.nic_bandwidth = '400Gbps'\nfabric.nodes = 4\nworkload.size = '1MiB'",
            &args,
        );
        assert_eq!(result["engine"]["level"], "packet", "{settings:?}");
        assert!(
            result["warnings"].to_string().contains(reason),
            "{}",
            result["warnings"]
        );
    }
    assert_eq!(level("run", SCATTERED, &["--level", "chunk"]), "chunk");
    let steered = ["--set", jobs, "--set", "engine.chunk=16KiB"];
    assert_eq!(level("run", SCATTERED, &steered), "chunk");
}

#[test]
fn large_messages_that_meet_nothing_stay_with_chunks() {
    assert_eq!(level("run", SWITCH, &["--size", "1TiB"]), "chunk");
}

#[test]
fn a_background_job_counts_for_as_long_as_it_runs() {
    let scenario = |start: &str| {
        format!(
            "node.nic_bandwidth = '400Gbps'\nfabric.nodes = 8
            workload = [{{ size = '1MiB', start = '{start}' }},
                        {{ kind = 'flows', pattern = 'incast', size = '1GiB', background = true }}]"
        )
    };
    assert_eq!(level("run", &scenario("1ms"), &[]), "packet");
    assert_eq!(level("run", &scenario("1000s"), &[]), "flow");
}

#[test]
fn a_feature_that_only_packets_have_selects_them() {
    let acks = ["--set", "transport.ack_size=64"];
    assert_eq!(level("run", SCATTERED, &acks), "packet");
}

#[test]
fn the_largest_run_sets_the_level_of_a_study() {
    assert_eq!(
        level("bench", SCATTERED, &["-b", "1M", "-e", "2M"]),
        "packet"
    );
    assert_eq!(
        level("bench", SCATTERED, &["-b", "1M", "-e", "1G", "-f", "1024"]),
        "chunk"
    );
    let sizes = ["-b", "1M", "-e", "1024G", "-f", "1024"];
    assert_eq!(level("bench", SCATTERED, &sizes), "flow");
    let sides = ["--with", "workload.size=1TiB"];
    assert_eq!(level("compare", SCATTERED, &sides), "flow");
    assert_eq!(level("explain", SCATTERED, &["--size", "1TiB"]), "flow");
}

#[test]
fn a_plan_takes_the_level_that_its_varied_key_needs() {
    let vary = |key| ["--size", "128MiB", "--vary", key, "--max-slowdown", "5%"];
    assert_eq!(level("plan", SWITCH, &vary("fabric.latency")), "chunk");
    assert_eq!(level("plan", SWITCH, &vary("transport.ack_size")), "packet");
}

/// Runs a sweep in `folder`, and returns its JSON.
fn sweep(folder: &std::path::Path, swept: &str, args: &[&str]) -> Value {
    std::fs::write(folder.join("study.toml"), format!("{SCATTERED}{swept}")).unwrap();
    let output = fabricsim(folder)
        .args(["sweep", "study.toml", "--out", "out", "--json"])
        .args(args)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

fn levels_in_table(folder: &std::path::Path) -> BTreeSet<String> {
    let table = std::fs::read_to_string(folder.join("out/results.csv")).unwrap();
    let mut rows = table.lines().map(|line| line.split(','));
    let column = rows.next().unwrap().position(|name| name == "engine.level");
    rows.map(|mut row| row.nth(column.unwrap()).unwrap().to_owned())
        .collect()
}

#[test]
fn a_sweep_that_outgrows_its_level_runs_every_point_again() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let small = sweep(folder, "sweep.workload.size = ['1MiB', '2MiB']", &[]);
    assert_eq!(small["engine"]["level"], "packet");

    // The first shard has only a small point, and must still take the whole grid's level.
    let grown = "sweep.workload.size = ['1MiB', '2MiB', '1TiB']";
    let shard = sweep(folder, grown, &["--shard", "0/3"]);
    assert_eq!(shard["reused"], 0);
    assert_eq!(shard["engine"]["level"], "flow");
    assert_eq!(sweep(folder, grown, &[])["reused"], 1);
    assert_eq!(levels_in_table(folder), ["flow".to_owned()].into());
}

#[test]
fn a_sweep_over_the_level_keeps_its_values() {
    let folder = tempfile::tempdir().unwrap();
    let swept = "sweep.engine.level = ['packet', 'chunk', 'flow']";
    let result = sweep(folder.path(), swept, &[]);
    assert_eq!(result["engine"]["level"], Value::Null);
    assert_eq!(levels_in_table(folder.path()).len(), 3);
}

#[test]
fn hours_of_work_and_too_much_memory_are_refused_at_once() {
    for forced in ["chunk", "packet"] {
        let huge = call("run", SCATTERED, &["--size", "1PiB", "--level", forced]);
        assert_fails(&huge, 2, &["past the limit", "--level flow"]);
    }
    let whole = call("run", SWITCH, &["--size", "1PiB", "--level", "packet"]);
    assert_fails(&whole, 2, &["past the limit", "--level chunk"]);
    let wide = ["--op", "all-to-all", "--nodes", "8192", "--level", "chunk"];
    assert_fails(
        &call("run", SCATTERED, &wide),
        2,
        &["GiB of memory", "--level flow"],
    );
}

#[test]
fn a_summary_gives_the_timeout_of_the_connections_that_ran() {
    let job = "node.nic_bandwidth = '400Gbps'\nfabric.nodes = 8
        workload = { nodes = '0-3', size = '1MiB' }
        impairment = [{ loss = 1e-6 }, { on = 'node7/nic0', latency = '50ms' }]";
    let text = String::from_utf8(call("run", job, &[]).stdout).unwrap();
    assert!(text.contains("window 2 MiB"), "{text}");
    assert!(text.contains("1 ms"), "{text}");
}

#[test]
fn an_estimate_follows_the_ranks_own_paths() {
    let ring =
        "node.nic_bandwidth = '400Gbps'\nfabric = { kind = 'ring', nodes = 16, latency = '5us' }\n";
    let leaves = "node.nic_bandwidth = '400Gbps'
        fabric = { kind = 'fat-tree', nodes = 32, leaf_downlinks = 8, latency = '5us' }\n";
    let servers = "node = { gpus = 4, nic_bandwidth = '25Gbps', scale_up_bandwidth = '900GB/s' }
        fabric.nodes = 4\n";
    let cases = [
        (ring, "workload = { op = 'send-recv', size = '128KiB' }"),
        (
            ring,
            "workload = { op = 'broadcast', size = 8, nodes = '0-7' }",
        ),
        (ring, "workload = { algorithm = 'tree', size = 64 }"),
        (
            ring,
            "workload = { algorithm = 'halving-doubling', size = 64 }",
        ),
        (leaves, "workload = { algorithm = 'tree', size = 64 }"),
        (
            leaves,
            "workload = { algorithm = 'halving-doubling', size = 64 }",
        ),
        (
            servers,
            "library.channels = 8\nworkload = { op = 'send-recv', size = '8MiB' }",
        ),
        (
            servers,
            "library.channels = 1\nworkload = { op = 'all-to-all', size = '64MiB' }",
        ),
        (
            servers,
            "workload = { op = 'reduce', algorithm = 'direct', size = '8MiB' }",
        ),
    ];
    for (cluster, work) in cases {
        let scenario = format!("{cluster}{work}");
        let estimate_s = number(&ask("estimate", &scenario, &[])["time_s"]);
        println!("{scenario}");
        assert_near(estimate_s, seconds(&scenario, &[]), 0.05);
    }
}
