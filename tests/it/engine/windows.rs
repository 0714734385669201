//! The packet level's partitions and windows, which must not show in any result.

use crate::common::*;
use serde_json::Value;

/// Each has enough packets in a window for several threads.
const BUSY: [&str; 4] = [
    "include = ['dgx-h100', 'roce-dcqcn']\nfabric = { kind = 'fat-tree', nodes = 4, leaf_downlinks = 8 }
     workload = [{ op = 'all-gather', size = '4MiB' }, { op = 'all-to-all', size = '1MiB', background = true }]",
    "include = 'ultra-ethernet'\nnode.nic_bandwidth = '400Gbps'\nimpairment = { loss = 1e-3 }
     fabric = { kind = 'fat-tree', nodes = 64, leaf_downlinks = 8, oversubscription = 2 }
     workload = { kind = 'flows', pattern = 'permutation', size = '1MB' }",
    "node.nic_bandwidth = '400Gbps'\ntransport.recovery = 'go-back-n'\nworkload = { size = '4MiB', barrier = true }
     fabric = { kind = 'fat-tree', nodes = 32, leaf_downlinks = 4, pod_leaves = 4, latency = '1us' }
     impairment = [{ jitter = '1us' }, { on = 'leaf0--spine0', down = true, start = '20us', end = '60us' }]",
    "node.nic_bandwidth = '400Gbps'\ntransport.flow_control = 'pfc'\nworkload = { op = 'all-to-all', size = '2MiB' }
     fabric = { kind = 'fat-tree', nodes = 48, leaf_downlinks = 8, oversubscription = 4, latency = '1us', routing = 'ecmp', buffer = '400kB' }",
];

fn at_packet_level(scenario: &str, threads: &str, args: &[&str]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("busy.toml"), scenario).unwrap();
    let output = fabricsim(folder.path())
        .env("RAYON_NUM_THREADS", threads)
        .args(["run", "busy.toml", "--level", "packet", "--json"])
        .args(args)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    output.stdout
}

#[test]
fn the_number_of_threads_changes_no_byte() {
    for scenario in BUSY {
        let alone = at_packet_level(scenario, "1", &[]);
        for threads in ["2", "5"] {
            assert!(
                alone == at_packet_level(scenario, threads, &[]),
                "{threads} threads\n{scenario}"
            );
        }
    }
}

#[test]
fn sampling_the_queues_changes_nothing() {
    for scenario in BUSY {
        let read = |args| {
            let json = at_packet_level(scenario, "2", args);
            let mut result: Value = serde_json::from_slice(&json).unwrap();
            // The number of events measures the simulator's work, of which sampling is a part.
            result["counters"]["events"].take();
            result
        };
        let plain = read(&[]);
        let sampled = read(&["--out", "tables", "--sample", "730ns"]);
        for key in ["time_s", "workloads", "counters"] {
            assert_eq!(plain[key], sampled[key], "{key}\n{scenario}");
        }
    }
}

#[test]
fn a_delivery_releases_a_message_on_another_host_at_once() {
    // A window lasts 10 us. Each of the 14 steps between barriers is one packet over two links, and
    // the next starts everywhere when the last packet is in.
    let ring = "node.nic_bandwidth = '400Gbps'\nfabric = { nodes = 8, latency = '5us' }
        workload = { algorithm = 'ring', size = '32KiB', barrier = true }
        impairment = { on = 'node3/nic0', latency = '1300ns' }";
    let step_s = 2.0 * (4096.0 / 50e9 + 5e-6) + 1.3e-6;
    assert_near(seconds(ring, &["engine.level=packet"]), 14.0 * step_s, 1e-9);
}

#[test]
fn a_switch_gives_the_same_result_port_by_port_as_with_events() {
    // A fault that comes long after the end makes every switch keep its events.
    let fabric = "node.nic_bandwidth = '400Gbps'\nengine.level = 'packet'
        fabric = { kind = 'fat-tree', nodes = 24, leaf_downlinks = 6, oversubscription = 3, latency = '1us', routing = 'ecmp' }
        workload = { kind = 'flows', pattern = 'permutation', size = '3MB' }";
    let late_fault = "impairment={ bandwidth_share = 0.5, start = '9s' }";
    let transports: [&[&str]; 4] = [
        &[],
        &["fabric.buffer=500kB", "transport.flow_control=pfc"],
        &["fabric.buffer=200kB", "transport.flow_control=credit"],
        &[
            "fabric.buffer=1MB",
            "transport.flow_control=pfc",
            "transport.congestion_control=dcqcn",
        ],
    ];
    for transport in transports {
        let by_port = run(fabric, transport);
        let with_events = run(fabric, &[transport, &[late_fault]].concat());
        assert!(
            number(&by_port["counters"]["events"]) < number(&with_events["counters"]["events"])
        );
        assert!(!by_port["flows"].is_null());
        assert_eq!(by_port["flows"], with_events["flows"], "{transport:?}");
        let links = by_port["links"].as_array().unwrap();
        for (link, other) in links.iter().zip(with_events["links"].as_array().unwrap()) {
            assert_eq!(link["name"], other["name"]);
            assert_eq!(link["bytes"], other["bytes"]);
            // A packet that arrives at the very instant that another starts may or may not count.
            let gap = number(&link["peak_queue_bytes"]) - number(&other["peak_queue_bytes"]);
            assert!(gap.abs() <= 4096.0, "{link} under {transport:?}");
        }
    }
}
