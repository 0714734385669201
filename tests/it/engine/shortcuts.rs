//! Each shortcut of the engine against the long way.

use super::properties::seeded;
use crate::common::chunks::{run, seconds};
use crate::common::*;
use proptest::prelude::*;
use proptest::sample::select;

#[test]
fn a_short_last_packet_waits_for_the_one_before_it_on_faster_links() {
    let scenario =
        "node = { nic_bandwidth = '50GB/s', pcie_bandwidth = '100GB/s' }\nfabric.nodes = 2";
    let flows = super::flows([(0, 1, "41060")]);
    // Ten full packets and 100 bytes over one wire; a full packet more on the other wire and on four PCIe links; and
    // the short one behind it on the last link, in place of its time on the wire.
    let by_hand = (40_960.0 + 4096.0) / 50e9 + (4.0 * 4096.0 + 100.0) / 100e9;
    let whole = run(scenario, &[&flows]);
    let packets = run(scenario, &[&flows, "engine.level=packet"]);
    assert!(uses(&whole, "whole-messages"));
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
    let packets = run(scenario, &[&flows, "engine.level=packet"]);
    assert!(uses(&whole, "whole-messages"));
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
        assert_near(number(&long["time_s"]), seconds(&scenario, &["engine.level=packet"]), 0.02);
    }
}
