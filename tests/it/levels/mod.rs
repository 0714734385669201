//! Each engine level against the next finer one, on random scenarios. Every job is compared, and a
//! run with a caveat counts like any other.
//!
//! The long comparisons are ignored unless asked for; `docs/performance.md` has the command.

mod faults;
pub(crate) mod scenarios;

use crate::common::{number, try_run};
use fabricsim::ErrorKind;
use serde_json::Value;
use std::ops::Range;

/// A gap over this on one draw is looked at again, with this many draws.
const CLOSE_ENOUGH: f64 = 0.05;
const DRAWS: u64 = 12;
/// A mean difference of less than this many standard errors may be chance alone.
const STANDARD_ERRORS: f64 = 2.2;

/// The time of each job. That of a job in the background is the time of its mean pass.
fn job_times(result: &Value) -> Vec<f64> {
    let jobs = result["workloads"].as_array().unwrap().iter();
    jobs.map(|job| number(&job["time_s"])).collect()
}

/// Returns `None` if the job fails. Bad input, or a failed self-check, is a fault of the test.
fn run_at(scenario: &str, level: &str, draw: u64) -> Option<Value> {
    let level = format!("engine.level={level}");
    let seed = format!("seed={draw}");
    let settings = [level.as_str(), &seed];
    match try_run(scenario, &settings[..if draw == 0 { 1 } else { 2 }]) {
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

/// The relative gap of the job that is furthest off, less what chance explains. Each pair holds
/// the jobs' times of one draw, at the coarse level and at the fine one.
fn worst_gap(pairs: &[[Vec<f64>; 2]]) -> f64 {
    let draws = pairs.len() as f64;
    let gap_of = |job: usize| {
        let differences = pairs.iter().map(|[coarse, fine]| coarse[job] - fine[job]);
        let mean = differences.clone().sum::<f64>() / draws;
        let squares: f64 = differences
            .map(|difference| (difference - mean).powi(2))
            .sum();
        let chance = STANDARD_ERRORS * (squares / (draws - 1.0).max(1.0) / draws).sqrt();
        let truth = pairs.iter().map(|[_, fine]| fine[job]).sum::<f64>() / draws;
        (mean.abs() - chance).max(0.0) / truth
    };
    (0..pairs[0][0].len()).map(gap_of).fold(0.0, f64::max)
}

/// How one scenario came out at two levels.
enum Comparison {
    Gap(f64),
    /// The finer level ran in place of the coarser one.
    HandedOver,
    /// The job fails at both levels, so there is no time to compare.
    BothFail,
}

fn compare(scenario: &str, [level, finer]: [&str; 2]) -> Comparison {
    let mut pairs = Vec::new();
    let mut failures = [0, 0];
    for draw in 0..DRAWS {
        let coarse = run_at(scenario, level, draw);
        if draw == 0
            && coarse
                .as_ref()
                .is_some_and(|result| result["engine"]["level"] == finer)
        {
            return Comparison::HandedOver;
        }
        match (coarse, run_at(scenario, finer, draw)) {
            (Some(coarse), Some(fine)) => pairs.push([job_times(&coarse), job_times(&fine)]),
            (None, None) if draw == 0 => return Comparison::BothFail,
            (coarse, fine) => {
                failures[0] += u64::from(coarse.is_none());
                failures[1] += u64::from(fine.is_none());
            }
        }
        if draw == 0 && !pairs.is_empty() && worst_gap(&pairs) <= CLOSE_ENOUGH {
            break;
        }
    }
    // One level fails where the other mostly finishes.
    if pairs.is_empty() || failures[0].abs_diff(failures[1]) > DRAWS / 2 {
        return Comparison::Gap(f64::INFINITY);
    }
    Comparison::Gap(worst_gap(&pairs))
}

/// The gaps of many scenarios, from small to large. A run that was handed over has none.
struct Gaps(Vec<f64>);

impl Gaps {
    /// Prints the figures, and every scenario that is over 5% off. At least
    /// `least_compared` of the scenarios must really run at the coarser level.
    fn of(
        draw: fn(u64) -> String,
        seeds: Range<u64>,
        levels: [&str; 2],
        least_compared: f64,
    ) -> Self {
        let mut gaps = Vec::new();
        let mut handed_over = 0;
        for seed in seeds.clone() {
            let scenario = draw(seed);
            match compare(&scenario, levels) {
                Comparison::Gap(gap) => {
                    if gap > CLOSE_ENOUGH {
                        println!("# {:.1}% off:\n{scenario}\n", 100.0 * gap);
                    }
                    gaps.push(gap);
                }
                Comparison::HandedOver => handed_over += 1,
                Comparison::BothFail => {}
            }
        }
        let compared = gaps.len();
        assert!(
            compared as f64 >= least_compared * seeds.count() as f64,
            "only {compared} were compared"
        );
        gaps.extend(vec![0.0; handed_over]);
        gaps.sort_by(f64::total_cmp);
        let gaps = Self(gaps);
        let [median, p90, p99, worst] =
            [0.5, 0.9, 0.99, 1.0].map(|share| 100.0 * gaps.within(share));
        let [level, finer] = levels;
        println!(
            "{level} against {finer}, {} scenarios, of which {handed_over} ran at the {finer} level: \
             median {median:.2}%, p90 {p90:.2}%, p99 {p99:.2}%, worst {worst:.2}%",
            gaps.0.len()
        );
        gaps
    }

    /// The gap that this share of the scenarios stays within.
    fn within(&self, share: f64) -> f64 {
        self.0[((self.0.len() - 1) as f64 * share).round() as usize]
    }
}

fn check_chunks(seeds: Range<u64>) {
    let gaps = Gaps::of(scenarios::of_every_feature, seeds, ["chunk", "packet"], 0.2);
    assert!(gaps.within(0.99) <= 0.05 && gaps.within(1.0) <= 0.2);
}

fn check_the_default(seeds: Range<u64>) {
    let gaps = Gaps::of(scenarios::of_one_large_job, seeds, ["auto", "packet"], 0.1);
    assert!(gaps.within(0.99) <= 0.05 && gaps.within(1.0) <= 0.15);
}

fn check_flows(seeds: Range<u64>) {
    let gaps = Gaps::of(scenarios::of_busy_clusters, seeds, ["flow", "chunk"], 0.5);
    assert!(gaps.within(0.5) <= 0.02 && gaps.within(0.9) <= 0.09);
}

#[test]
fn chunks_follow_packets() {
    check_chunks(1000..1200);
}

#[test]
#[ignore = "takes minutes"]
fn long_chunks_follow_packets() {
    check_chunks(1000..2000);
}

#[test]
fn the_default_follows_packets() {
    check_the_default(1000..1020);
}

#[test]
#[ignore = "takes minutes"]
fn long_default_follows_packets() {
    check_the_default(1000..1300);
}

#[test]
fn flows_follow_chunks() {
    check_flows(1000..1050);
}

#[test]
fn flows_follow_chunks_under_short_timeouts() {
    // Three of these jobs collapse under their timeouts with chunks, and one of them with flows.
    check_flows(0..24);
}

#[test]
#[ignore = "takes minutes"]
fn long_flows_follow_chunks() {
    check_flows(1000..1300);
}
