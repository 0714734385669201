//! What users type and read.

use super::*;
use crate::common::*;

pub(super) fn text(command: &str, scenario: &str, args: &[&str]) -> String {
    String::from_utf8(call(command, scenario, args).stdout).unwrap()
}

#[test]
fn the_summary_fits_one_screen_and_has_every_part() {
    let args = [
        "--nodes",
        "4",
        "--size",
        "64MiB",
        "--oversubscription",
        "2",
        "--loss",
        "0.1%",
        "--jitter",
        "2us",
    ];
    let summary = text("run", "include = 'dgx-h100'", &args);
    for part in [
        "time",
        "algbw",
        "busbw",
        "formula",
        "bottleneck",
        "leaf uplinks",
        "resent",
        "end to end",
        "go-back-n",
        "assumed",
    ] {
        assert!(summary.contains(part), "{summary} lacks {part}");
    }
    assert!(
        summary.lines().count() <= 25 && summary.lines().all(|line| line.chars().count() <= 110),
        "{summary}"
    );
}

#[test]
fn mistakes_are_named_with_their_place() {
    assert_fails(
        &call("run", &RING.replace("nic_bandwidth", "nic_bandwith"), &[]),
        2,
        &["scenario.toml:2", "`nic_bandwidth`"],
    );
    for (setting, word) in [
        ("node.nic_bandwidth=200", "unit"),
        ("impairment.loss=150%", "over 100%"),
        ("impairment={ on = 'node99/nic0', loss = 0.1 }", "node99"),
        ("impairment={ on = 'pcie', loss = 0.1 }", "lossless"),
        ("fabric.nodes=10000000000", "nodes"),
        ("fabric.latency=-1us", "negative"),
        ("transport.mtu=0", "mtu"),
        ("workload.size=1e30", "limit"),
        ("node.nic_bandwidth=1kbps", "100 days"),
    ] {
        assert_fails(&call("run", RING, &["--set", setting]), 2, &[word]);
    }
}

#[test]
fn bench_prints_the_table_of_nccl_tests() {
    let table = text("bench", RING, &["-b", "1M", "-e", "4M"]);
    let rows: Vec<&str> = table
        .lines()
        .filter(|line| !line.starts_with('#'))
        .collect();
    // 1.75 MiB at 25 GB/s.
    let first = "     1048576        262144     float     sum      -1    73.40   14.29   25.00     N/A    73.40   14.29   25.00     N/A";
    assert_eq!((rows.len(), rows[0]), (3, first));
}

#[test]
fn what_show_prints_is_a_scenario_with_the_same_result() {
    let shown = text(
        "show",
        "include = 'dgx-a100'",
        &["--jitter", "1us", "--size", "8MiB"],
    );
    assert_eq!(
        seconds(&shown, &[]),
        seconds(
            "include = 'dgx-a100'",
            &["impairment.jitter=1us", "workload.size=8MiB"]
        )
    );
}

#[test]
fn every_preset_runs() {
    let folder = tempfile::tempdir().unwrap();
    let listed = fabricsim(folder.path())
        .args(["show", "--json"])
        .output()
        .unwrap()
        .stdout;
    let listed: serde_json::Value = serde_json::from_slice(&listed).unwrap();
    for preset in listed["builtins"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|entry| entry["kind"] == "preset")
    {
        let scenario = format!(
            "include = ['h100', {}]\nworkload.size = '16MiB'",
            preset["name"]
        );
        for shape in [
            ["node.gpus=8", "fabric.nodes=1"],
            ["node={ gpus = 3, nics = 2 }", "fabric.nodes=20"],
        ] {
            assert!((1.0..900.0).contains(&busbw(&scenario, &shape)), "{preset}");
        }
    }
}

#[test]
fn an_estimate_says_that_it_ignores_oversubscription() {
    let warnings = |nodes: &str| {
        let flags = [
            "--nodes",
            nodes,
            "--op",
            "all-to-all",
            "--oversubscription",
            "7",
        ];
        ask("estimate", "include = 'dgx-h100'", &flags)["warnings"].to_string()
    };
    assert!(
        warnings("64").contains("ignores the 7:1 oversubscription")
            && !warnings("1").contains("ignores")
    );
}

#[test]
fn the_summary_says_when_it_leaves_out_impairments_or_suspects() {
    let with_slow_nics = |count: u32| {
        let mut scenario = "node.nic_bandwidth = '400Gbps'\nfabric.nodes = 32
            workload = { kind = 'flows', pattern = 'shift', stride = 1, size = '64MiB' }\n"
            .to_owned();
        for node in 0..count {
            let link = format!("node{}/nic0->leaf0", 2 * node);
            scenario += &format!("[[impairment]]\non = '{link}'\nbandwidth_share = 0.1\n");
        }
        text("run", &scenario, &[])
    };
    let long = with_slow_nics(6);
    assert!(long.contains("and 2 more impairments"), "{long}");
    assert!(long.contains("these are the first 4"), "{long}");
    assert!(!with_slow_nics(4).contains("more impairment"));
    assert!(!with_slow_nics(1).contains("these are the first"));
}
