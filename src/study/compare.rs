//! Two scenarios, repeat by repeat on the same random draws.

use super::repeats::Repeat;
use super::repeats::{Summary, simulate_at_least, simulate_together};
use super::statistics::TimeStats;
use super::{Parts, Progress};
use crate::error::{Error, Result};
use crate::scenario::{Metric, Scenario, WorkloadKind};

/// Random scenarios that do not ask for repeats get this many, since one draw says nothing about
/// noise.
const DEFAULT_REPEATS: u32 = 10;
/// A ratio this close to 1 is put down to rounding.
const ROUNDING: f64 = 1e-6;

/// The `pace_s` of each repeat, or `None` for one that failed.
pub(super) fn paces(summary: &Summary<'_>) -> Vec<Option<f64>> {
    each_repeat(summary, |repeat| repeat.pace_s)
}

fn each_repeat(summary: &Summary<'_>, value: fn(&Repeat) -> f64) -> Vec<Option<f64>> {
    let repeats = summary.repeats.iter();
    repeats
        .map(|repeat| repeat.as_ref().ok().map(value))
        .collect()
}

/// What reports call the figure that is compared.
pub(crate) fn metric_name(scenario: &Scenario) -> &'static str {
    match scenario.metric {
        Metric::Time => pace_name(scenario),
        metric => metric.name(),
    }
}

/// What reports call the time of a run, or of its steps.
pub(crate) fn pace_name(scenario: &Scenario) -> &'static str {
    if scenario.workloads[0].kind() == WorkloadKind::Training {
        "step time"
    } else {
        "time"
    }
}

/// The times of the repeats that finished on both sides.
pub(super) fn pairs(a: &[Option<f64>], b: &[Option<f64>]) -> Vec<[f64; 2]> {
    a.iter()
        .zip(b)
        .filter_map(|(a, b)| Some([(*a)?, (*b)?]))
        .collect()
}

/// How many repeats both sides run, unless the user has said.
pub(crate) fn common_repeats(scenarios: [&Scenario; 2]) -> u32 {
    let repeats = scenarios[0].repeats.max(scenarios[1].repeats);
    if repeats == 1 && scenarios.iter().any(|scenario| scenario.is_random()) {
        DEFAULT_REPEATS
    } else {
        repeats
    }
}

/// Runs both scenarios. Each has its own result, so that an error can be traced to its file.
pub(crate) fn simulate_both<'a>(
    scenarios: [&'a Scenario; 2],
    progress: Progress<'_>,
) -> [Result<Summary<'a>>; 2] {
    let parts = Parts::new(progress, 2);
    let run = |side: usize| {
        let report = |share| parts.report(side, share);
        simulate_together(scenarios[side], &report)
    };
    let mut results: [Result<Summary<'a>>; 2] = rayon::join(|| run(0), || run(1)).into();
    // Under `within` one side may have needed more repeats, and each needs a partner.
    let count_of =
        |result: &Result<Summary<'_>>| result.as_ref().map_or(0, |summary| summary.repeats.len());
    let most = results.iter().map(count_of).max().unwrap_or(0);
    for (result, scenario) in results.iter_mut().zip(scenarios) {
        if (1..most).contains(&count_of(result)) {
            *result = simulate_at_least(scenario, most as u32, &|_| parts.poll());
        }
    }
    results
}

/// Scenario B against scenario A. In each array, A comes first.
#[derive(Debug, Clone)]
pub(crate) struct Comparison {
    /// The times of the repeats that finished on both sides.
    pub(crate) pairs: Vec<[f64; 2]>,
    pub(crate) sides: [TimeStats; 2],
    /// B's mean over A's.
    pub(crate) ratio: f64,
    /// The 95% interval of the ratio, or `None` if one random draw is all there is.
    pub(crate) ratio_ci95: Option<[f64; 2]>,
    pub(crate) is_random: bool,
}

impl Comparison {
    pub(crate) fn of([a, b]: &[Summary<'_>; 2]) -> Result<Self> {
        let scenarios = [a.fabric.scenario, b.fabric.scenario];
        if scenarios[0].metric != scenarios[1].metric {
            return Err(Error::input(
                "the two scenarios differ in `metric`; give both the same value",
            ));
        }
        if metric_name(scenarios[0]) != metric_name(scenarios[1]) {
            return Err(Error::input(
                "only one of the two scenarios is a training job; compare two training jobs, or two other workloads",
            ));
        }
        let is_random = scenarios.iter().any(|scenario| scenario.is_random());
        let [of_a, of_b] = [a, b].map(|summary| each_repeat(summary, |repeat| repeat.metric));
        let mut comparison = Self::of_pairs(pairs(&of_a, &of_b), is_random)?;
        comparison.allow_for_rare_events([a.metric(), b.metric()]);
        Ok(comparison)
    }

    /// Widens the intervals by what each side's own statistics know beyond the pairs.
    fn allow_for_rare_events(&mut self, own: [TimeStats; 2]) {
        for (side, own) in self.sides.iter_mut().zip(own) {
            // The means differ only if a repeat that failed on the other side is left out.
            let shift_s = side.mean_s - own.mean_s;
            side.ci95_s = own.ci95_s.map(|end_s| (end_s + shift_s).max(0.0));
        }
        let [a, b] = self.sides;
        if let Some([low, high]) = &mut self.ratio_ci95 {
            *low *= a.mean_s / (a.mean_s + own[0].unseen_s);
            *high += own[1].unseen_s / a.mean_s;
            let lowest = b.ci95_s[0] / a.ci95_s[1];
            *low = low.max(lowest.min(self.ratio));
        }
    }

    fn of_pairs(pairs: Vec<[f64; 2]>, is_random: bool) -> Result<Self> {
        if pairs.is_empty() {
            return Err(Error::job_failed(
                "no repeat finished in both scenarios; `fabricsim run` shows why",
            ));
        }
        let stats = |value: &dyn Fn(&[f64; 2]) -> f64| {
            TimeStats::of(&pairs.iter().map(value).collect::<Vec<_>>())
        };
        let side_a = stats(&|[a, _]| *a);
        let side_b = stats(&|[_, b]| *b);
        if side_a.mean_s == 0.0 {
            return Err(Error::input(
                "A takes no time, so there is no ratio; give it more than one rank and some data",
            ));
        }
        let ratio = side_b.mean_s / side_a.mean_s;
        // The delta method: noise that both sides share cancels in these residuals.
        let residuals = stats(&|[a, b]| b - ratio * a);
        let margin = residuals.margin_s() / side_a.mean_s;
        let ratio_ci95 = if is_random && pairs.len() == 1 {
            None
        } else {
            Some([(ratio - margin).max(0.0), ratio + margin])
        };
        Ok(Self {
            pairs,
            sides: [side_a, side_b],
            ratio,
            ratio_ci95,
            is_random,
        })
    }

    /// Whether the interval leaves out 1 by more than rounding.
    pub(crate) fn is_significant(&self) -> bool {
        self.ratio_ci95
            .is_some_and(|[low, high]| low > 1.0 + ROUNDING || high < 1.0 - ROUNDING)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Key;
    use rand::RngExt;

    #[test]
    fn the_interval_covers_the_true_ratio_nineteen_times_in_twenty() {
        let covers = |trial: &u64| {
            let mut random = Key(*trial).random();
            let pairs = (0..10).map(|_| {
                let shared = 10.0 + 5.0 * random.random::<f64>();
                let a = shared + random.random::<f64>();
                let b = 1.2 * (shared + random.random::<f64>());
                [a, b]
            });
            let comparison = Comparison::of_pairs(pairs.collect(), true).unwrap();
            let [low, high] = comparison.ratio_ci95.unwrap();
            (low..=high).contains(&1.2)
        };
        let covered = (0..2000).filter(covers).count();
        assert!((1860..=1930).contains(&covered), "{covered}");
    }
}
