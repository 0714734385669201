//! What a loss costs a NIC, and its window for each queue pair.

use super::{CABLE, LEVELS};
use crate::common::chunks::{run, seconds};
use crate::common::*;

const PACKETS: f64 = 200e6 / 4096.0;

#[test]
fn a_sender_stands_still_after_each_nak() {
    for level in LEVELS {
        let lossy = [level, "impairment.loss=0.002", "repeats=12"];
        let delayed = [&lossy[..], &["transport.recovery_delay=50us"]].concat();
        let added_s = seconds(CABLE, &delayed) - seconds(CABLE, &lossy);
        // Losses within one round trip of 25 packets share most of a delay.
        assert_near(added_s, PACKETS * 0.002 * 50e-6, 0.1);
    }
}

#[test]
fn a_lone_slow_restart_costs_the_area_above_its_ramp() {
    let restart = "transport={ slow_restart = true, slow_restart_share = 0.5, \
                   slow_restart_time = '100us' }";
    for level in LEVELS {
        let lossy = [level, "impairment.loss=1e-4", "repeats=40"];
        let plain_s = seconds(CABLE, &lossy);
        let result = run(CABLE, &[&lossy[..], &[restart]].concat());
        let losses = number(&result["counters"]["link_losses"]);
        // The rate rises from a half to all in 100 us, which loses a quarter of that.
        assert_near(number(&result["time_s"]) - plain_s, losses * 25e-6, 0.15);
    }
}

#[test]
fn frequent_losses_hold_a_slow_restart_at_its_lowest_rate() {
    for level in LEVELS {
        let settings = [level, "impairment.loss=0.01", "transport.slow_restart=true"];
        assert_near(seconds(CABLE, &settings), 4.0 * 8e-3 * 1.01, 0.06);
    }
}

#[test]
fn each_queue_pair_brings_a_window_until_the_link_is_full() {
    let far = ["fabric.latency=100us", "transport.queue_pair_window=1MB"];
    for level in LEVELS {
        // A round trip of 200 us holds 5 MB.
        for (pairs, want_s) in [(1, 40e-3), (2, 20e-3), (8, 8.1e-3)] {
            let pairs = format!("transport.queue_pairs={pairs}");
            let settings = [&far[..], &[level, &pairs]].concat();
            assert_near(seconds(CABLE, &settings), want_s, 0.03);
        }
    }
}

#[test]
fn levels_agree_on_a_ring_whatever_a_loss_costs() {
    let ring = "node.nic_bandwidth = '100Gbps'\nfabric = { nodes = 4, latency = '1us' }
        impairment = { on = 'ingress', loss = 0.001 }\nworkload.size = '32MB'\nrepeats = 12";
    for recovery in ["selective", "go-back-n"] {
        for cost in ["recovery_delay = '80us'", "slow_restart = true"] {
            let transport =
                format!("transport={{ recovery = '{recovery}', timeout = '200us', {cost} }}");
            let [packets, chunks, flows] = LEVELS.map(|level| run(ring, &[level, &transport]));
            let want_s = number(&packets["time_s"]);
            assert_near(number(&chunks["time_s"]), want_s, 0.05);
            if flows["engine"]["caveats"] == serde_json::json!([]) {
                assert_near(number(&flows["time_s"]), want_s, 0.12);
            }
        }
    }
}
