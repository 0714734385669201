//! Each engine level against the next finer one, on random scenarios.
//!
//! The long comparisons are ignored unless asked for; `docs/performance.md` has the command.

mod faults;
mod scenarios;

use crate::common::{number, try_run};
use fabricsim::ErrorKind;
use serde_json::Value;
use std::ops::Range;

/// A gap over this on one draw is looked at again, with this many repeats.
const CLOSE_ENOUGH: f64 = 0.05;
const REPEATS: u32 = 16;
/// Two means that differ by less than this many standard errors may differ by chance alone.
const STANDARD_ERRORS: f64 = 2.0;

/// How one scenario came out at two levels.
enum Comparison {
    /// The relative gap, of the whole run or of the first workload, whichever is larger.
    Gap(f64),
    /// The coarser level says that it may be off.
    Caveat,
    /// The job fails at both levels, so there is no time to compare.
    BothFail,
}

/// Returns `None` if the job fails. Bad input, or a failed self-check, is a fault of the test.
fn run_at(scenario: &str, level: &str, repeats: u32) -> Option<Value> {
    let level = format!("engine.level={level}");
    match try_run(scenario, &[&level, &format!("repeats={repeats}")]) {
        Ok(result) => Some(result),
        Err(error) => {
            let is_job = error.kind() == ErrorKind::JobFailed;
            assert!(
                is_job && !error.to_string().contains("self-check"),
                "{error}\n{scenario}"
            );
            None
        }
    }
}

fn gap_between(coarse: &Value, fine: &Value) -> f64 {
    let standard_error = |result: &Value| {
        number(&result["time_stats"]["stddev_s"]) / number(&result["repeats"]).sqrt()
    };
    let chance = STANDARD_ERRORS * standard_error(coarse).hypot(standard_error(fine));
    let gap_at = |pointer: &str| {
        let truth = number(fine.pointer(pointer).unwrap());
        let difference = (number(coarse.pointer(pointer).unwrap()) - truth).abs();
        (difference - chance).max(0.0) / truth
    };
    gap_at("/time_s").max(gap_at("/workloads/0/time_s"))
}

fn compare(scenario: &str, level: &str, finer: &str) -> Comparison {
    let mut gap = 0.0;
    for repeats in [1, REPEATS] {
        let coarse = run_at(scenario, level, repeats);
        if coarse
            .as_ref()
            .is_some_and(|result| result["engine"]["caveats"][0].is_string())
        {
            return Comparison::Caveat;
        }
        gap = match (coarse, run_at(scenario, finer, repeats)) {
            (Some(coarse), Some(fine)) => gap_between(&coarse, &fine),
            (None, None) => return Comparison::BothFail,
            _ => f64::INFINITY,
        };
        if gap <= CLOSE_ENOUGH {
            break;
        }
    }
    Comparison::Gap(gap)
}

/// The outcome of many comparisons.
struct Tally {
    /// The gaps of the scenarios without a caveat, from small to large.
    gaps: Vec<f64>,
    caveat_share: f64,
}

impl Tally {
    /// Prints the figures, and every scenario that is over `worth_showing` off.
    fn of(
        draw: fn(u64) -> String,
        seeds: Range<u64>,
        levels: [&str; 2],
        worth_showing: f64,
    ) -> Self {
        let [level, finer] = levels;
        let mut gaps = Vec::new();
        let mut caveats = 0;
        for seed in seeds.clone() {
            let scenario = draw(seed);
            match compare(&scenario, level, finer) {
                Comparison::Gap(gap) => {
                    if gap > worth_showing {
                        println!("# {:.1}% off:\n{scenario}\n", 100.0 * gap);
                    }
                    gaps.push(gap);
                }
                Comparison::Caveat => caveats += 1,
                Comparison::BothFail => {}
            }
        }
        assert!(
            2 * gaps.len() > seeds.count(),
            "too few scenarios were compared"
        );
        gaps.sort_by(f64::total_cmp);
        let caveat_share = f64::from(caveats) / (f64::from(caveats) + gaps.len() as f64);
        let tally = Self { gaps, caveat_share };
        let [median, p90, p99, worst] = [0.5, 0.9, 0.99, 1.0].map(|share| 100.0 * tally.gap(share));
        println!(
            "{level} against {finer}, {} scenarios without a caveat: median {median:.2}%, \
             p90 {p90:.2}%, p99 {p99:.2}%, worst {worst:.2}%; {:.1}% with a caveat",
            tally.gaps.len(),
            100.0 * caveat_share
        );
        tally
    }

    /// The gap that this share of the scenarios stays within.
    fn gap(&self, share: f64) -> f64 {
        self.gaps[((self.gaps.len() - 1) as f64 * share).round() as usize]
    }
}

fn chunks_against_packets(seeds: Range<u64>) -> Tally {
    Tally::of(
        scenarios::of_every_feature,
        seeds,
        ["chunk", "packet"],
        0.05,
    )
}

fn flows_against_chunks(seeds: Range<u64>) -> Tally {
    Tally::of(scenarios::of_busy_clusters, seeds, ["flow", "chunk"], 0.12)
}

#[test]
fn chunks_follow_packets() {
    let tally = chunks_against_packets(0..80);
    assert!(tally.gap(0.97) <= 0.05 && tally.gap(1.0) <= 0.2 && tally.caveat_share <= 0.2);
}

#[test]
#[ignore = "takes minutes"]
fn long_chunks_follow_packets() {
    let tally = chunks_against_packets(1000..2000);
    // These are the manual's figures, rounded up.
    assert!(tally.gap(0.99) <= 0.06 && tally.gap(1.0) <= 0.3 && tally.caveat_share <= 0.15);
}

#[test]
fn flows_follow_chunks() {
    let tally = flows_against_chunks(0..24);
    assert!(tally.gap(0.5) <= 0.04 && tally.gap(0.9) <= 0.12);
}

#[test]
#[ignore = "takes minutes"]
fn long_flows_follow_chunks() {
    let tally = flows_against_chunks(1000..1300);
    assert!(tally.gap(0.5) <= 0.04 && tally.gap(0.9) <= 0.12);
}
