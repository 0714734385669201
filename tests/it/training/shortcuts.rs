//! Reused collectives against simulating every one.

use super::{flags, result, step_s, words};
use crate::common::{ask, assert_near, number, uses};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

const SMALL: &str = r#"
include = "dgx-a100"
node = { gpus = 4, pcie_switches = 4 }
fabric = { nodes = 4, leaf_downlinks = 2 }
[workload]
kind = "training"
model = { family = "llama", layers = 4, hidden = 1024, heads = 8, vocab = 2048, experts = 4, top_k = 1 }
sequence = 512
global_batch = 32
"#;

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0, ..Config::default() })]
    #[test]
    fn steps_and_link_bytes_agree_both_ways(
        layout in select(vec!["tp=4", "tp=4 pp=2 sequence_parallel=true", "tp=2 pp=2 virtual_stages=2", "tp=8", "tp=2 cp=2", "tp=2 ep=4", "pp=4 ep=2 expert_skew=0.5"]),
        sync in select(vec!["", "overlap=true", "zero=1 overlap=true", "zero=2", "zero=3", "staleness=1"]),
        fault in select(vec!["", "impairment.jitter=1us", "fabric.oversubscription=2", "straggler.ranks=5 straggler.slowdown=1.5", "library.model=textbook"]),
    ) {
        let both = ["true", "false"].map(|on| {
            let flags = flags(&format!("{layout} {sync} {fault} engine.shortcuts={on}"));
            ask("run", SMALL, &[words(&flags), vec!["--links"]].concat())
        });
        // Only calls that stay within a node are reused, and `tp=8` has none.
        if layout.starts_with("tp=4") || layout == "tp=8" {
            prop_assert_eq!(uses(&both[0], "reused-collectives"), layout != "tp=8");
        }
        prop_assert!(!uses(&both[1], "reused-collectives"));
        let bytes = both.each_ref().map(|run| run["links"].as_array().unwrap().iter().map(|link| number(&link["bytes"])).sum::<f64>());
        let [quick, slow] = both.each_ref().map(|run| number(&run["training"]["step_s"]));
        prop_assert!((quick / slow - 1.0).abs() <= 0.02 && (bytes[0] / bytes[1] - 1.0).abs() <= 1e-3, "{quick} {slow} {bytes:?}");
        let step = &both[0]["training"];
        let parts = number(&step["compute_s"]) + step["exposed_s"].as_object().unwrap().values().map(number).sum::<f64>();
        // With stale gradients one GPU's steps and the job's end at different times.
        prop_assert!(sync == "staleness=1" || (parts / quick - 1.0).abs() <= 0.01, "{parts} {quick}");
    }
}

#[test]
fn reuse_saves_events_and_one_slow_link_still_shows() {
    let events = |settings: &str| number(&result(SMALL, settings)["counters"]["events"]);
    assert!(events("tp=4") * 10.0 < events("tp=4 engine.shortcuts=false"));
    let slow = "tp=4 impairment.on=node2/gpu1--node2/scale-up0 impairment.bandwidth_share=3%";
    assert!(uses(&result(SMALL, slow), "reused-collectives"));
    assert!(step_s(SMALL, slow) > 1.2 * step_s(SMALL, "tp=4"));
    assert_near(
        step_s(SMALL, slow),
        step_s(SMALL, &format!("{slow} engine.shortcuts=false")),
        0.02,
    );
}

#[test]
fn a_fault_that_starts_late_is_not_missed() {
    let late = "tp=4 impairment.on=node2/gpu1--node2/scale-up0 impairment.bandwidth_share=3% \
                impairment.start=2ms";
    // Without the fault, the calls after its start would be copies of those before.
    assert!(uses(&result(SMALL, "tp=4"), "reused-collectives"));
    assert!(step_s(SMALL, late) > 1.2 * step_s(SMALL, "tp=4"));
}
