//! Timeouts, their back-off, and what the presets make of a flap.

use super::{LEVELS, SILENCE};
use crate::common::chunks::{run, seconds};
use crate::common::*;

#[test]
fn timeouts_double_up_to_their_ceiling() {
    for level in LEVELS {
        let time = |ceiling| seconds(SILENCE, &[level, "transport.timeout=2ms", ceiling]);
        // Resends go at 2, 6, 14 and 30 ms.
        assert_near(time("transport.max_timeout=1s"), 30e-3, 1e-3);
        // And here at 2, 6, 11, 16 and 21 ms.
        assert_near(time("transport.max_timeout=5ms"), 21e-3, 1e-3);
    }
}

#[test]
fn only_timeouts_at_the_ceiling_use_up_retries() {
    for level in LEVELS {
        let timers = "transport={ timeout = '2ms', max_timeout = '5ms' }";
        let with = |retries| try_run(SILENCE, &[level, timers, retries]);
        assert!(with("transport.retries=4").is_ok(), "{level}");
        let message = with("transport.retries=2").unwrap_err().to_string();
        assert!(message.contains("4 timeouts of 2 ms to 5 ms"), "{message}");
    }
}

#[test]
fn a_flap_costs_roce_about_its_length_and_infiniband_a_whole_timeout() {
    let flap = "node.gpus = 1\nfabric.nodes = 2\nworkload.size = '16MB'
        impairment = { on = 'node0/nic0', down = true, start = '50us', duration = '200ms' }";
    for level in LEVELS {
        let time = |presets| seconds(&format!("include = {presets}\n{flap}"), &[level]);
        // The eighth doubling of 1 ms ends at 255 ms. The cluster's own network must leave no trace.
        assert_near(time("['dgx-a100', 'roce']"), 0.255, 0.01);
        assert_near(time("'dgx-a100'"), 4.295, 0.01);
    }
}

#[test]
fn a_background_job_does_not_repeat_all_through_a_long_timeout() {
    let jobs = "node.nic_bandwidth = '200Gbps'\nfabric = { nodes = 4, latency = '1us' }
        transport.timeout = '60s'
        impairment = { on = 'node0/nic0', loss = '100%', end = '1ms' }
        workload = [
            { nodes = '0-1', size = '1MB' },
            { nodes = '2-3', size = '1MB', background = true },
        ]";
    for level in LEVELS {
        let result = run(jobs, &[level]);
        assert_near(number(&result["time_s"]), 60.0, 1e-3);
        // Its pass stays two steps of 500 kB at 25 GB/s, each over two links.
        assert_near(number(&result["workloads"][1]["time_s"]), 44e-6, 0.02);
        assert!(number(&result["counters"]["events"]) < 1e6, "{level}");
    }
}
