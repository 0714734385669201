//! Workloads that follow one another.

use crate::common::{ask, assert_fails, assert_near, call, number, run};

/// Each job's ring takes 1.5 × 10 MB at 50 GB/s, and each needs all four GPUs.
const CHAIN: &str = "node.nic_bandwidth = '400Gbps'
    fabric.nodes = 4
    [[workload]]
    name = 'second'
    after = 'first'
    gpus = 4
    size = '10MB'
    [[workload]]
    name = 'first'
    gpus = 4
    size = '10MB'";
const RING_S: f64 = 300e-6;

#[test]
fn a_job_takes_the_gpus_of_the_one_before_it() {
    for level in ["packet", "chunk", "flow"] {
        let result = run(CHAIN, &[&format!("engine.level={level}")]);
        assert_near(number(&result["time_s"]), 2.0 * RING_S, 0.01);
        let second = &result["workloads"][0];
        assert_near(number(&second["start_s"]), RING_S, 0.01);
        assert_near(number(&second["time_s"]), RING_S, 0.01);
    }
}

#[test]
fn a_job_starts_at_the_later_of_its_start_and_its_predecessors_end() {
    let time_s = |start: &str| number(&run(CHAIN, &[start])["time_s"]);
    assert_near(time_s("workload.0.start=100us"), 2.0 * RING_S, 0.01);
    assert_near(time_s("workload.0.start=1ms"), 1e-3 + RING_S, 0.01);
}

#[test]
fn the_critical_path_leads_through_the_earlier_job() {
    let path = &ask("explain", CHAIN, &[])["critical_path"];
    assert_near(number(&path["totals_s"]["transfer"]), 2.0 * RING_S, 0.02);
}

#[test]
fn an_order_that_cannot_be_is_refused() {
    for (setting, word) in [
        ("workload.0.after=frist", "did you mean `first`"),
        ("workload.1.after=second", "waits for itself"),
        ("workload.1.background=true", "never ends"),
        ("workload.0.after=[]", "GPUs"),
    ] {
        assert_fails(&call("run", CHAIN, &["--set", setting]), 2, &[word]);
    }
}
