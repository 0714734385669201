//! Searches the parallel layouts of a training workload for the fastest that fits in memory.
//!
//! The closed form ranks the layouts, and the best few are simulated on the scenario's fabric.

mod keys;
mod ranking;
mod space;

pub(crate) use keys::FixedKeys;

use super::level::{Fidelity, at_level, common_level, level_for_search};
use super::repeats::simulate_together;
use super::{Parts, Progress, unless_cancelled};
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::formula::{self, TrainingEstimate};
use crate::load::Draft;
use crate::scenario::{Collective, Level, Scenario, Training, Work};
use crate::transformer::{Memory, Timing};
use crate::units::Share;
use ranking::{Ranked, Ranker};
use rayon::prelude::*;
use space::Space;
use toml::Table;

/// The closed form keeps the best layouts of this many sets of degrees.
const MOST_RANKED: usize = 16;
/// This many layouts are always simulated, or only the best on more GPUs than the next number.
const LEAST_SIMULATED: usize = 3;
const LARGE_JOB_GPUS: u32 = 2048;
/// The answer has at least this many layouts, if so many fit.
const LEAST_LISTED: usize = 6;
/// A layout is simulated if its closed form is faster than the best simulated step by this factor.
const LEAST_GAIN: f64 = 1.003;
/// A step counts as bound by the network if more than this share of it is not compute.
const NETWORK_BOUND_OVERHEAD: f64 = 0.3;

/// A checked scenario whose layout is to be chosen.
pub(crate) struct Search {
    /// Its layout need not be valid.
    pub(crate) scenario: Scenario,
    /// The index of the first workload that trains.
    pub(crate) job: usize,
    pub(crate) given: Training,
    pub(crate) fixed: FixedKeys,
    /// The share of a GPU's memory that is left free.
    pub(crate) margin: Share,
    pub(crate) gpu_bytes: f64,
    pub(crate) warnings: Vec<String>,
}

/// What the closed form found.
pub(crate) struct Shortlist {
    ranked: Vec<Ranked>,
    /// The layout that needs least memory.
    pub(crate) leanest: (Training, Memory),
    pub(crate) searched: usize,
}

pub(crate) struct Candidate {
    pub(crate) layout: Training,
    /// The workload's keys that give this layout.
    pub(crate) settings: Table,
    pub(crate) scenario: Scenario,
    pub(crate) estimate: TrainingEstimate,
    /// The closed form's, unless the layout was simulated.
    pub(crate) timing: Timing,
    pub(crate) is_simulated: bool,
    pub(crate) fidelity: Fidelity,
    pub(crate) warnings: Vec<String>,
}

pub(crate) struct Found {
    /// The fastest first. There are none if no layout fits.
    pub(crate) candidates: Vec<Candidate>,
    /// The scenario's own layout, if the search was free to change its keys.
    pub(crate) given: Option<Candidate>,
    /// Why some layouts have no simulated step.
    pub(crate) failures: Vec<String>,
}

fn with_layout(scenario: &Scenario, job: usize, layout: &Training) -> Scenario {
    let mut changed = scenario.clone();
    changed.workloads[job].work = Work::Training(Box::new(layout.clone()));
    changed
}

impl Search {
    /// `freed` are the keys to search although the scenario sets them.
    pub(crate) fn new(draft: &Draft, freed: &[String], margin: Share) -> Result<Self> {
        let mut warnings = Vec::new();
        let mut scenario = draft.unchecked(&mut warnings)?;
        let mut workloads = scenario.workloads.iter().enumerate();
        let first = workloads.find_map(|(job, own)| Some((job, own.training()?.clone())));
        let Some((job, given)) = first else {
            let message = "`layout` needs a workload with kind = \"training\" and a `model`";
            return Err(Error::input(message).at(draft.name()));
        };
        let refuse = |key: &str, message: &str| Err(Error::setting(key, message));
        if given.transformer().is_none() {
            let message =
                "`layout` divides a model's layers; give a `model`, such as \"llama3-70b\"";
            return refuse(&format!("workload.{job}.parameters"), message);
        }
        if given.compute_time.is_some() {
            let message = "holds for one layout only; remove it, and use `calibrate --step-time`";
            return refuse(&format!("workload.{job}.compute_time"), message);
        }
        let Some(gpu_memory) = scenario.node.gpu_memory else {
            let message = "is not set, and `layout` needs it; write a size such as \"80GB\"";
            return refuse("node.gpu_memory", message);
        };
        // The layout is checked later, so a collective on the same GPUs stands in for it here.
        scenario.workloads[job].work = Work::Collective(Collective::default());
        draft.check(&scenario)?;
        Ok(Self {
            scenario: with_layout(&scenario, job, &given),
            fixed: FixedKeys::of(draft, job, freed)?,
            job,
            given,
            margin,
            gpu_bytes: gpu_memory.0 as f64,
            warnings,
        })
    }

    pub(crate) fn gpus(&self) -> u32 {
        self.scenario.workloads[self.job].rank_count(&self.scenario)
    }

    pub(crate) fn usable_bytes(&self) -> f64 {
        self.gpu_bytes * (1.0 - self.margin.0)
    }

    pub(crate) fn shortlist(&self, progress: Progress<'_>) -> Result<Shortlist> {
        let in_workload = |error: Error| error.under(&format!("workload.{}", self.job));
        let model = self.given.transformer().expect("`new` has found a model");
        model
            .check()
            .map_err(|error| in_workload(error.under("model")))?;
        let space = Space {
            scenario: &self.scenario,
            given: &self.given,
            model,
            gpus: self.gpus(),
            fixed: &self.fixed,
        };
        let degrees = space.degrees().map_err(in_workload)?;
        let valid = with_layout(
            &self.scenario,
            self.job,
            degrees.first().unwrap_or(&self.given),
        );
        valid.check()?;
        let ranker = Ranker {
            space: &space,
            fabric: &Fabric::new(&valid)?,
            job: self.job,
            usable_bytes: self.usable_bytes(),
        };
        let ranking = ranker.rank(&degrees, MOST_RANKED, progress);
        let ranking = ranking.map_err(in_workload)?;
        Ok(Shortlist {
            ranked: ranking.best,
            leanest: ranking.leanest,
            searched: ranking.bounded,
        })
    }

    /// A simulated step is seldom faster than its closed form, so a layout whose closed form is
    /// slower than the best simulated step is not tried.
    pub(crate) fn simulate(
        &self,
        shortlist: &Shortlist,
        with_given: bool,
        progress: Progress<'_>,
    ) -> Result<Found> {
        let ranked = &shortlist.ranked;
        let least = if self.gpus() > LARGE_JOB_GPUS {
            1
        } else {
            LEAST_SIMULATED
        };
        let (first, later) = ranked.split_at(ranked.len().min(least));
        let level = self.level(first, progress)?;
        let parts = Parts::new(progress, first.len().max(1));
        let run = |(part, ranked): (usize, &Ranked)| {
            let report = |share| parts.report(part, share);
            unless_cancelled(self.candidate(&ranked.layout, level, &report))
        };
        let mut outcomes: Vec<Result<Candidate>> = first
            .par_iter()
            .enumerate()
            .map(run)
            .collect::<Result<_>>()?;
        let best_s = |outcomes: &[Result<Candidate>]| {
            let steps_s = outcomes.iter().flatten().map(|done| done.timing.step_s);
            steps_s.fold(f64::INFINITY, f64::min)
        };
        let mut untried = Vec::new();
        for pair in later.chunks(2) {
            let limit_s = best_s(&outcomes) / LEAST_GAIN;
            let (rivals, others): (Vec<_>, Vec<_>) =
                pair.iter().partition(|own| own.step_s < limit_s);
            let run = |ranked: &Ranked| {
                unless_cancelled(self.candidate(&ranked.layout, level, &|_| parts.poll()))
            };
            outcomes.extend(
                rivals
                    .into_par_iter()
                    .map(run)
                    .collect::<Result<Vec<_>>>()?,
            );
            untried.extend(others);
        }
        let best_s = best_s(&outcomes);
        let runners_up = untried.into_iter().filter(|own| own.step_s >= best_s);
        let runners_up = runners_up.take(LEAST_LISTED.saturating_sub(outcomes.len()));
        outcomes.extend(runners_up.map(|own| self.estimated(&own.layout)));

        let mut errors = Vec::new();
        let mut candidates = Vec::new();
        for outcome in outcomes {
            match outcome {
                Ok(candidate) => candidates.push(candidate),
                Err(error) => errors.push(error),
            }
        }
        if candidates.is_empty() && !errors.is_empty() {
            return Err(errors.swap_remove(0));
        }
        candidates.sort_by(|a, b| a.timing.step_s.total_cmp(&b.timing.step_s));
        let given = match with_given && !candidates.is_empty() && self.scenario.check().is_ok() {
            true => unless_cancelled(self.candidate(&self.given, level, &|_| parts.poll()))?.ok(),
            false => None,
        };
        let failure =
            |error: &Error| format!("a layout is left out, since its run failed: {error}");
        Ok(Found {
            candidates,
            given,
            failures: errors.iter().map(failure).collect(),
        })
    }

    /// A step that is bound by the network depends on the order of its messages, so such steps get the level
    /// that `run` would choose. For others the levels agree, and a search may take a quicker one.
    fn level(&self, best: &[Ranked], progress: Progress<'_>) -> Result<Level> {
        let scenario_of = |ranked: &Ranked| with_layout(&self.scenario, self.job, &ranked.layout);
        let scenarios = best.par_iter().map(scenario_of);
        let first = best
            .first()
            .map(|ranked| self.estimated(&ranked.layout))
            .transpose()?;
        match first.is_some_and(|first| first.timing.overhead() > NETWORK_BOUND_OVERHEAD) {
            true => common_level(scenarios, &|_| progress(0.0)),
            false => level_for_search(scenarios, &|_| progress(0.0)),
        }
    }

    fn estimated(&self, layout: &Training) -> Result<Candidate> {
        let scenario = with_layout(&self.scenario, self.job, layout);
        let mut estimates = formula::estimate(&Fabric::new(&scenario)?)?;
        let estimate = estimates[self.job]
            .training
            .take()
            .expect("the workload trains");
        Ok(Candidate {
            layout: layout.clone(),
            settings: keys::settings(&self.given, layout),
            timing: estimate.timing,
            is_simulated: false,
            estimate: *estimate,
            fidelity: Fidelity::default(),
            warnings: Vec::new(),
            scenario,
        })
    }

    fn candidate(
        &self,
        layout: &Training,
        level: Level,
        progress: Progress<'_>,
    ) -> Result<Candidate> {
        let scenario = with_layout(&self.scenario, self.job, layout);
        let at_common_level = at_level(scenario.clone(), level);
        let mut summary = simulate_together(&at_common_level, progress)?;
        let estimate = summary.estimates[self.job].training.take();
        let Some((estimate, timing)) = estimate.zip(summary.timings[self.job]) else {
            let message = "the training workload ended no step; set background = false";
            return Err(Error::input(message));
        };
        Ok(Candidate {
            layout: layout.clone(),
            settings: keys::settings(&self.given, layout),
            estimate: *estimate,
            timing,
            is_simulated: true,
            fidelity: Fidelity::of(&summary),
            warnings: summary.warnings,
            scenario,
        })
    }
}
