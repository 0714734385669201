//! A failure, and the advice on a slow step, name the real cause.

use super::SILENCE;
use crate::common::chunks::run;
use crate::common::*;

#[test]
fn timeouts_from_queueing_are_not_blamed_on_loss() {
    // Twelve windows of 2 MiB take 200 ms to drain at 1 Gb/s.
    let incast = "node.nic_bandwidth = '1Gbps'\nfabric.nodes = 13\ntransport.timeout = '100us'
        impairment.loss = '0.1%'\nworkload = { kind = 'flows', pattern = 'incast', size = '4MB' }";
    for level in ["packet", "chunk"] {
        let output = call("run", incast, &["--level", level]);
        assert_fails(&output, 3, &["queue", "transport.timeout"]);
    }
}

#[test]
fn timeouts_from_loss_are() {
    for level in ["packet", "chunk", "flow"] {
        let output = call("run", SILENCE, &["--level", level]);
        assert_fails(&output, 3, &["7 timeouts of 1 ms", " loses "]);
    }
}

#[test]
fn a_flap_does_not_earn_the_advice_to_buy_a_faster_network() {
    let step = "node.nic_bandwidth = '200Gbps'\nfabric.nodes = 4\ntransport.timeout = '1s'
        impairment = { on = 'node1/nic0', down = true, start = '101ms', duration = '5ms' }
        workload = { kind = 'training', parameters = '100M', compute_time = '100ms' }";
    let warnings = run(step, &[])["warnings"].to_string();
    assert!(warnings.contains("an outage"), "{warnings}");
    assert!(!warnings.contains("`fabricsim plan` sizes"), "{warnings}");
}
