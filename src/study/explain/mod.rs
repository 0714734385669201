//! Explains where the time beyond the formula goes. A scenario's features are added back one at a
//! time, on the same random draws, and each is charged with the time that it adds.

mod features;

use super::compare::{paces, pairs};
use super::critical_path::{CriticalPath, Culprit, MOST_TRIALS, culprits};
use super::level::{Fidelity, at_level_of};
use super::repeats::{Summary, simulate_together};
use super::statistics::TimeStats;
use super::{Parts, Progress, unless_cancelled};
use crate::error::Result;
use crate::formula;
use crate::scenario::{Chooser, Metric, Scenario, Work};
use features::{FEATURES, Feature};
use rayon::prelude::*;

/// Taking a feature away can make chunks far smaller, as the textbook library's thin slices do. Under
/// `auto`, such a stage gets at most this many times the events of the whole scenario.
const MOST_EVENTS_PER_WHOLE: f64 = 4.0;

/// On average, these causes cannot save time.
const ONLY_DELAY: [&str; 2] = ["jitter", "loss"];

/// The times of a scenario, with or without some of its features.
struct Sample {
    /// The time of each repeat, or `None` for one that failed.
    times: Vec<Option<f64>>,
    /// What rare events that were not drawn may add to their mean.
    unseen_s: f64,
}

impl Sample {
    fn exact(time_s: f64, repeats: usize) -> Self {
        Self {
            times: vec![Some(time_s); repeats],
            unseen_s: 0.0,
        }
    }

    /// A time that nothing random went into stands for every repeat.
    fn of(summary: &Summary<'_>, repeats: usize) -> Self {
        let times: Vec<_> = paces(summary).into_iter().cycle().take(repeats).collect();
        let unseen_s = if repeats > 1 {
            summary.pace.unseen_s
        } else {
            0.0
        };
        Self { times, unseen_s }
    }
}

/// What the scenario gives without some of its features.
struct Outcome {
    sample: Sample,
    fidelity: Fidelity,
}

/// The time that one cause adds.
#[derive(Debug, Clone)]
pub(crate) struct Part {
    pub(crate) cause: &'static str,
    pub(crate) meaning: &'static str,
    /// Whether the scenario has the feature at all.
    pub(crate) is_present: bool,
    pub(crate) time_s: f64,
    pub(crate) ci95_s: [f64; 2],
}

impl Part {
    /// The part of a cause that takes the repeats' times from `before` to `after`.
    fn between(
        cause: &'static str,
        meaning: &'static str,
        before: &Sample,
        after: &Sample,
    ) -> Self {
        let time_s = mean(&after.times) - mean(&before.times);
        let pairs = pairs(&before.times, &after.times);
        let differences: Vec<f64> = pairs.iter().map(|[a, b]| b - a).collect();
        let margin_s = if differences.is_empty() {
            0.0
        } else {
            TimeStats::of(&differences).margin_s()
        };
        // Rare events that both have cancel.
        let unseen_s = after.unseen_s - before.unseen_s;
        let mut low_s = time_s - margin_s + unseen_s.min(0.0);
        if ONLY_DELAY.contains(&cause) {
            low_s = low_s.max(time_s.min(0.0));
        }
        Self {
            cause,
            meaning,
            is_present: true,
            time_s,
            ci95_s: [low_s, time_s + margin_s + unseen_s.max(0.0)],
        }
    }

    /// The part of a feature that the scenario lacks, or whose effect cannot be measured.
    fn absent(feature: &Feature) -> Self {
        Self {
            cause: feature.cause,
            meaning: feature.meaning,
            is_present: false,
            time_s: 0.0,
            ci95_s: [0.0, 0.0],
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Explanation {
    pub(crate) time_s: f64,
    /// Every cause, in order. Their times add up to `time_s`.
    pub(crate) parts: Vec<Part>,
    /// The index of the workload whose formula the parts start from.
    pub(crate) subject: usize,
    /// These two are of the first repeat that finished.
    pub(crate) path: CriticalPath,
    pub(crate) culprits: Vec<Culprit>,
    pub(crate) fidelity: Fidelity,
    pub(crate) warnings: Vec<String>,
}

/// Explains `whole`, the result of the scenario as it is, with its trail. An error is a
/// cancellation.
pub(crate) fn explain(whole: &Summary<'_>, progress: Progress<'_>) -> Result<Explanation> {
    let mut scenario = at_level_of(with_chosen_algorithms(whole), &whole.fabric);
    if whole.fabric.scenario.engine.requested_level().is_none() {
        let most_chunk_events = MOST_EVENTS_PER_WHOLE * whole.counters.events;
        scenario.engine.chosen_by = Chooser::Explanation { most_chunk_events };
    }
    let repeats = whole.repeats.len();
    scenario.repeats = repeats as u32;
    scenario.within = None;
    scenario.metric = Metric::Time;
    let subject = subject(whole);
    let path = CriticalPath::of(whole, &|| progress(0.0))?;
    let halves = Parts::new(progress, 2);
    let (outcomes, culprits) = rayon::join(
        || run_stages(stages(&scenario, subject), &|share| halves.report(0, share)),
        || culprits(whole, &path, &|share| halves.report(1, share)),
    );
    let outcomes = outcomes?;

    // The parts are found last to first, from the whole scenario down to the formula.
    let mut after = Sample::of(whole, repeats);
    let time_s = mean(&after.times);
    let mut parts = Vec::new();
    let mut warnings = Vec::new();
    let mut fidelity = Fidelity::of(whole);
    for (feature, outcome) in FEATURES.iter().zip(outcomes).rev() {
        match outcome {
            Some(Ok(stage)) => {
                let before = stage.sample;
                fidelity.add(&stage.fidelity);
                parts.push(Part::between(
                    feature.cause,
                    feature.meaning,
                    &before,
                    &after,
                ));
                after = before;
            }
            Some(Err(error)) => {
                warnings.push(format!(
                    "`{}` is counted with the cause before it, because the run without it fails: \
                     {error}",
                    feature.cause
                ));
                parts.push(Part::absent(feature));
            }
            None => parts.push(Part::absent(feature)),
        }
    }
    let formula = Sample::exact(formula_s(whole, subject), repeats);
    let meaning = if whole.estimates[subject].training.is_some() {
        "simulated messages, minus what the formula already counts of the causes below"
    } else {
        "simulated messages on the actual placement, with no overhead or fault"
    };
    parts.push(Part::between("schedule", meaning, &formula, &after));
    parts.push(Part::between(
        "formula",
        "the closed form",
        &Sample::exact(0.0, 1),
        &formula,
    ));
    parts.reverse();
    warnings.extend_from_slice(&fidelity.caveats);
    Ok(Explanation {
        time_s,
        parts,
        subject,
        path,
        culprits: culprits?,
        fidelity,
        warnings,
    })
}

/// About how many simulations `explain` makes.
pub(crate) fn simulations(scenario: &Scenario) -> usize {
    let suspected =
        scenario.impairments.len() + scenario.stragglers.len() + scenario.workloads.len();
    stages(scenario, 0).iter().flatten().count() + suspected.min(MOST_TRIALS)
}

/// The workload that the explained time is of: the first if it trains, and else the last to end.
fn subject(whole: &Summary<'_>) -> usize {
    if whole.timings[0].is_some() {
        0
    } else {
        whole.first.last_job.into()
    }
}

/// Fixes the algorithms that the library chose. Every stage keeps them, since the formula is for
/// those algorithms.
fn with_chosen_algorithms(whole: &Summary<'_>) -> Scenario {
    let mut scenario = whole.fabric.scenario.clone();
    for (workload, job) in scenario.workloads.iter_mut().zip(&whole.first.jobs) {
        if let Work::Collective(collective) = &mut workload.work
            && let Some(choice) = job.choice
        {
            collective.algorithm = choice.algorithm;
        }
    }
    scenario
}

/// For each feature, the scenario without it and without all later features. A stage is `None` if
/// the scenario does not have its feature.
fn stages(scenario: &Scenario, subject: usize) -> Vec<Option<Scenario>> {
    let mut stages = vec![None; FEATURES.len()];
    let mut with = scenario.clone();
    for (stage, feature) in stages.iter_mut().zip(FEATURES).rev() {
        let mut without = with.clone();
        (feature.remove)(&mut without, subject);
        if without != with {
            *stage = Some(without.clone());
        }
        with = without;
    }
    stages
}

/// Runs the stages at once, and keeps each outcome in its stage's place. The outer error is a
/// cancellation.
fn run_stages(
    stages: Vec<Option<Scenario>>,
    progress: Progress<'_>,
) -> Result<Vec<Option<Result<Outcome>>>> {
    let present_before = |index: usize| stages[..index].iter().flatten().count();
    let parts = Parts::new(progress, present_before(stages.len()));
    let run = |(index, stage): (usize, &Option<Scenario>)| {
        let Some(scenario) = stage else {
            return Ok(None);
        };
        let part = present_before(index);
        let outcome = run_stage(scenario.clone(), &|share| parts.report(part, share));
        unless_cancelled(outcome).map(Some)
    };
    stages.par_iter().enumerate().map(run).collect()
}

/// A stage with nothing random is simulated once.
fn run_stage(mut scenario: Scenario, progress: Progress<'_>) -> Result<Outcome> {
    let repeats = scenario.repeats as usize;
    if !scenario.is_random() {
        scenario.repeats = 1;
    }
    let summary = simulate_together(&scenario, progress)?;
    Ok(Outcome {
        sample: Sample::of(&summary, repeats),
        fidelity: Fidelity::of(&summary),
    })
}

/// The mean over the repeats that finished.
fn mean(times: &[Option<f64>]) -> f64 {
    let finished: Vec<f64> = times.iter().copied().flatten().collect();
    TimeStats::of(&finished).mean_s
}

/// What the closed form gives for one workload, after those that it waits for. Only
/// the first is measured by its steps.
fn formula_s(whole: &Summary<'_>, subject: usize) -> f64 {
    let start_s = formula::starts_s(whole.fabric.scenario, &whole.estimates)[subject];
    let estimate = &whole.estimates[subject];
    let step_s = estimate.step_s().filter(|_| subject == 0);
    step_s.unwrap_or(start_s + estimate.time_s())
}
