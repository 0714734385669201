//! The 95% interval, where timeouts are rare and where nothing is.

use super::LEVELS;
use crate::common::chunks::{run, seconds};
use crate::common::*;
use serde_json::Value;

/// One packet, which is lost in one run of fifty and then waits 10 ms.
const RARELY_LOST: &str = r#"
node.nic_bandwidth = "100Gbps"
fabric = { kind = "ring", nodes = 2, latency = "5us" }
transport.timeout = "10ms"
impairment.loss = 0.02
workload = { kind = "flows", flows = [{ from = 0, to = 1, size = 1250 }] }
"#;
const LOSSLESS_S: f64 = 5.1e-6;
const TRUE_MEAN_S: f64 = LOSSLESS_S + 10e-3 * 0.02 / 0.98;

const JITTERY: &str = r#"
node.nic_bandwidth = "100Gbps"
fabric.nodes = 4
impairment.jitter = "30us"
workload.size = "1MB"
"#;

fn interval(ends: &Value) -> [f64; 2] {
    [number(&ends[0]), number(&ends[1])]
}

#[test]
fn intervals_hold_a_mean_that_most_samples_miss() {
    for level in LEVELS {
        let mut held = 0;
        for seed in 1..=100 {
            let result = run(RARELY_LOST, &[level, "repeats=10", &format!("seed={seed}")]);
            let [low_s, high_s] = interval(&result["time_stats"]["ci95_s"]);
            assert!(low_s >= 0.999 * LOSSLESS_S, "{level}: {low_s}");
            held += u32::from(low_s <= TRUE_MEAN_S && TRUE_MEAN_S <= high_s);
        }
        assert!(held >= 90, "{level}: {held} of 100");
    }
}

#[test]
fn intervals_hold_for_a_collective_under_either_recovery() {
    let ring = "node.nic_bandwidth = '100Gbps'\nfabric = { nodes = 3, latency = '2us' }
        transport.timeout = '50ms'\nimpairment.loss = 5e-4\nworkload.size = '300kB'";
    for recovery in [
        "transport.recovery=selective",
        "transport.recovery=go-back-n",
    ] {
        let mean_s = seconds(ring, &[recovery, "repeats=20000", "seed=0"]);
        let holds = |seed: &u32| {
            let result = run(ring, &[recovery, "repeats=15", &format!("seed={seed}")]);
            let [low_s, high_s] = interval(&result["time_stats"]["ci95_s"]);
            low_s <= mean_s && mean_s <= high_s
        };
        let held = (1..=60).filter(holds).count();
        assert!(held >= 53, "{recovery}: {held} of 60");
    }
}

#[test]
fn an_interval_stays_tight_where_nothing_is_rare() {
    let result = run(JITTERY, &["repeats=100"]);
    let stats = &result["time_stats"];
    let [low_s, high_s] = interval(&stats["ci95_s"]);
    let student_s = 2.0 * 1.984 * number(&stats["stddev_s"]) / 10.0;
    assert_near(high_s - low_s, student_s, 0.1);
}

#[test]
fn the_last_thousandth_shows_a_timeout_that_the_last_hundredth_hides() {
    let result = run(RARELY_LOST, &["impairment.loss=0.004", "repeats=5000"]);
    assert_near(number(&result["time_stats"]["p99_s"]), LOSSLESS_S, 0.01);
    assert_near(number(&result["time_stats"]["p999_s"]), 10e-3, 0.01);
}

#[test]
fn within_repeats_until_the_interval_is_that_tight() {
    let repeats = ["4%", "1%"].map(|within| {
        let result = ask("run", JITTERY, &["--within", within]);
        let [_, high_s] = interval(&result["time_stats"]["ci95_s"]);
        let share: f64 = within.trim_end_matches('%').parse().unwrap();
        assert!(high_s <= number(&result["time_s"]) * (1.0 + share / 100.0));
        number(&result["repeats"])
    });
    assert!(repeats[1] > 8.0 * repeats[0], "{repeats:?}");
}

#[test]
fn within_says_so_where_it_stops_short() {
    let result = ask("run", RARELY_LOST, &["--within", "0.1%"]);
    assert_eq!(result["repeats"], 10_000);
    assert!(result["warnings"].to_string().contains("not 0.1%"));
}

#[test]
fn compare_does_not_call_two_sides_equal_that_drew_no_timeout() {
    let arguments = ["--with", "transport.timeout=100ms", "--repeats", "3"];
    let result = ask("compare", RARELY_LOST, &arguments);
    assert_eq!(result["ratio"], 1.0, "a timeout was drawn");
    let true_ratio = (LOSSLESS_S + 10.0 * (TRUE_MEAN_S - LOSSLESS_S)) / TRUE_MEAN_S;
    let [low, high] = interval(&result["ratio_ci95"]);
    assert!(0.0 <= low && true_ratio <= high, "{low} to {high}");
}

#[test]
fn a_sweep_says_when_it_ranks_single_draws() {
    let study = format!("{JITTERY}sweep.'transport.header' = [0, 8]");
    let warns = |repeats| {
        let result = ask("sweep", &study, &["--out", "out", "--repeats", repeats]);
        result["warnings"].to_string().contains("one random draw")
    };
    assert!(warns("1") && !warns("5"));
}
