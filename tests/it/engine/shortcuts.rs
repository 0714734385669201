//! Each shortcut of the engine against the long way.

use super::properties::seeded;
use crate::common::*;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::Value;

const TREE: &str =
    "include = 'dgx-h100'\nnode.gpus = 2\nworkload = { algorithm = 'tree', size = '64MiB' }";

fn with_all_links(scenario: &str, settings: &[&str]) -> Value {
    let flags: Vec<&str> = settings
        .iter()
        .flat_map(|setting| ["--set", setting])
        .chain(["--links"])
        .collect();
    ask("run", scenario, &flags)
}

fn link_bytes(result: &Value) -> std::collections::BTreeMap<&str, f64> {
    let links = result["links"].as_array().unwrap().iter();
    links
        .map(|link| {
            (
                link["name"].as_str().unwrap(),
                number(&link["bytes"]).round(),
            )
        })
        .collect()
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn a_sample_of_a_tree_has_the_time_and_link_counters_of_the_whole(
        nodes in 160..220u32,
        algorithm in select(vec!["tree", "tree", "nvls-tree", "sharp"]),
        routing in select(vec!["spray", "static"]),
        fault in select(vec![
            "seed=2",
            "impairment.jitter=500ns",
            "impairment={ on = 'node77/nic1', bandwidth_share = 0.5 }",
            "straggler={ ranks = [101], delay = '300us' }",
        ]),
    ) {
        let [nodes, algorithm] = [format!("fabric.nodes={nodes}"), format!("workload.algorithm={algorithm}")];
        let settings = [&nodes, &algorithm, &format!("fabric.routing={routing}"), fault, "fabric.leaf_downlinks=64"];
        let sample = with_all_links(TREE, &settings);
        let whole = with_all_links(TREE, &[&settings[..], &["engine.shortcuts=false"]].concat());
        prop_assert!(!uses(&whole, "sampled-nodes") && (uses(&sample, "sampled-nodes") || !algorithm.ends_with("=tree")));
        assert_near(number(&sample["time_s"]), number(&whole["time_s"]), 0.02);
        prop_assert_eq!(link_bytes(&sample), link_bytes(&whole));
        prop_assert_eq!(&sample["counters"]["packet_hops"], &whole["counters"]["packet_hops"]);
    }
}

#[test]
fn one_slow_link_or_late_rank_shows_among_16384_gpus() {
    let large =
        "include = 'dgx-h100'\nfabric = { nodes = 2048, leaf_downlinks = 64, pod_leaves = 64 }
        workload = { algorithm = 'tree', size = '32MiB' }";
    let sound = seconds(large, &[]);
    let late = run(large, &["straggler={ ranks = [9001], delay = '10ms' }"]);
    assert!(
        uses(&late, "sampled-nodes") && (0.01..0.01 + sound).contains(&number(&late["time_s"]))
    );
    assert_eq!(late["suspects"][0]["name"], "node1125/gpu1");
    // The NIC carries an eighth of the buffer twice, at 1% of 50 GB/s.
    let slow = seconds(
        large,
        &["impairment={ on = 'node1234/nic5', bandwidth_share = 0.01 }"],
    );
    assert!(
        slow > 2.0 * (4 << 20) as f64 / 0.5e9 && slow > 10.0 * sound,
        "{slow} against {sound}"
    );
}

#[test]
fn no_sample_is_taken_where_luck_or_distance_could_matter() {
    let is_sampled = |setting: &str| {
        uses(
            &run(
                TREE,
                &["fabric.nodes=160", "fabric.leaf_downlinks=64", setting],
            ),
            "sampled-nodes",
        )
    };
    assert!(is_sampled("impairment.jitter=200ns"));
    assert!(!is_sampled("impairment.jitter=50us") && !is_sampled("impairment.loss=1e-5"));
    // With a small window, a longer way is also a slower one.
    assert!(!is_sampled("transport.window=256KiB"));
}

#[test]
fn a_short_last_packet_waits_for_the_one_before_it_on_faster_links() {
    let scenario =
        "node = { nic_bandwidth = '50GB/s', pcie_bandwidth = '100GB/s' }\nfabric.nodes = 2";
    let flows = super::flows([(0, 1, "41060")]);
    // Ten full packets and 100 bytes over one wire; a full packet more on the other wire and on four PCIe links; and
    // the short one behind it on the last link, in place of its time on the wire.
    let by_hand = (40_960.0 + 4096.0) / 50e9 + (4.0 * 4096.0 + 100.0) / 100e9;
    let whole = run(scenario, &[&flows]);
    let packets = run(scenario, &[&flows, "engine.chunk=4096"]);
    assert!(uses(&whole, "whole-messages"));
    assert!(!uses(&packets, "whole-messages"));
    assert_near(number(&whole["time_s"]), by_hand, 1e-4);
    assert_near(number(&packets["time_s"]), by_hand, 1e-4);
}

#[test]
fn whole_messages_that_break_on_a_shared_port_keep_their_order() {
    let scenario = "node.nic_bandwidth = '400Gbps'\nstraggler = { ranks = [4], delay = '250us' }
        fabric = { kind = 'fat-tree', nodes = 16, leaf_downlinks = 8, oversubscription = 2, latency = '1us' }
        impairment = { on = 'uplinks', latency = '100us' }";
    let flows = super::flows((0..5).map(|from| (from, from + 8, "16MiB")));
    let whole = run(scenario, &[&flows]);
    let packets = run(scenario, &[&flows, "engine.chunk=4096"]);
    assert!(uses(&whole, "whole-messages"));
    assert!(!uses(&packets, "whole-messages"));
    // Only a message that was broken up has chunks.
    assert!(number(&whole["engine"]["chunk_bytes"]) > 0.0);
    for flow in 0..5 {
        assert_near(
            number(&whole["flows"][flow]["finish_s"]),
            number(&packets["flows"][flow]["finish_s"]),
            0.02,
        );
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    /// A fault that is due on a spare node, long after the end, makes the engine keep every event and record.
    #[test]
    fn skipping_events_on_an_unchanging_network_changes_nothing(
        kind in select(vec!["switch", "fat-tree", "rail"]),
        work in select(vec!["algorithm = 'ring'", "op = 'all-gather'", "kind = 'flows', pattern = 'permutation'"]),
        (nodes, gpus, seed) in (3..12u32, 1..3u32, 0..1000u32),
        (library, jitter) in (select(vec!["textbook", "nccl"]), select(vec!["100ns", "2us", "40us"])),
        chunk in select(vec!["'auto'", "4096"]),
    ) {
        let scenario = format!(
            "seed = {seed}\nlibrary.model = '{library}'\nengine.chunk = {chunk}
            node = {{ gpus = {gpus}, nic_bandwidth = '400Gbps', pcie_bandwidth = 'gen5', scale_up_bandwidth = '300GB/s' }}
            fabric = {{ kind = '{kind}', nodes = 12, leaf_downlinks = 4, routing = 'ecmp', latency = '1us' }}
            workload = {{ {work}, size = '6MB', ranks = '0-{}' }}", nodes * gpus - 1
        );
        let jitter = format!("{{ jitter = '{jitter}' }}");
        let skipping = run(&scenario, &[&format!("impairment=[{jitter}]")]);
        let keeping = run(&scenario, &[&format!("impairment=[{jitter}, {{ on = 'node11/nic0', bandwidth_share = 0.5, start = '9s' }}]")]);
        let skipped = number(&keeping["counters"]["events"]) - number(&skipping["counters"]["events"]);
        // A whole message is one event either way, but packets always have events to skip.
        let fewest_skipped = if chunk == "4096" { 1.0 } else { 0.0 };
        prop_assert!(skipped >= fewest_skipped, "{skipped} events were skipped");
        prop_assert_eq!(&skipping["counters"]["packet_hops"], &keeping["counters"]["packet_hops"]);
        // Events of the same picosecond may run in another order.
        assert_near(number(&skipping["time_s"]), number(&keeping["time_s"]), 1e-3);
    }
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn the_long_chunks_of_an_all_to_all_match_packets(
        (nodes, ratio, seed) in (33..50u32, 1..4u32, 0..1000u32),
        routing in select(vec!["spray", "ecmp", "static"]),
        impairment in select(vec!["latency = 0", "jitter = '2us'", "on = 'node1/nic0', bandwidth_share = 0.4"]),
    ) {
        let scenario = format!(
            "seed = {seed}\nnode.nic_bandwidth = '400Gbps'\nimpairment = {{ {impairment} }}
            fabric = {{ kind = 'fat-tree', nodes = {nodes}, leaf_downlinks = 6, oversubscription = {ratio}, routing = '{routing}' }}
            workload = {{ op = 'all-to-all', size = '64MiB' }}"
        );
        let long = run(&scenario, &[]);
        prop_assert!(number(&long["engine"]["chunk_bytes"]) > f64::from(64 << 20) / f64::from(64 * nodes));
        assert_near(number(&long["time_s"]), seconds(&scenario, &["engine.chunk=4096"]), 0.02);
    }
}
