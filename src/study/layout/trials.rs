//! Simulates the layouts that the closed form ranks first, until no other could win.

use super::ranking::Ranked;
use super::{Search, Shortlist, keys, with_layout};
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::formula::{self, TrainingEstimate};
use crate::scenario::{Level, Scenario, Training};
use crate::study::level::{Fidelity, at_level, common_level, level_for_search};
use crate::study::repeats::simulate_together;
use crate::study::{Parts, Progress, unless_cancelled};
use crate::transformer::Timing;
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use toml::Table;

/// This many layouts are always simulated, or only the best on more GPUs than the next number.
const LEAST_SIMULATED: usize = 3;
const LARGE_JOB_GPUS: u32 = 2048;
/// The answer has at least this many layouts, if so many fit.
const LEAST_LISTED: usize = 6;
/// A layout is simulated if its closed form is faster than the best simulated step by this factor.
const LEAST_GAIN: f64 = 1.003;
/// A step counts as bound by the network if more than this share of it is not compute.
const NETWORK_BOUND_OVERHEAD: f64 = 0.3;
/// If the best step is this many times its closed form, the layouts are ranked again on slower NICs.
const MOST_TRUSTED_GAP: f64 = 1.1;
/// The shares of the NICs' rate for those rankings, in turn.
const NIC_SHARES: [f64; 4] = [0.4, 0.1, 0.02, 0.004];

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

/// The layouts that have been simulated so far.
struct Trials<'a> {
    search: &'a Search,
    level: Level,
    tried: Vec<Training>,
    candidates: Vec<Candidate>,
    errors: Vec<Error>,
}

impl Trials<'_> {
    fn best(&self) -> Option<&Candidate> {
        let candidates = self.candidates.iter();
        candidates.min_by(|a, b| a.timing.step_s.total_cmp(&b.timing.step_s))
    }

    fn best_s(&self) -> f64 {
        self.best().map_or(f64::INFINITY, |best| best.timing.step_s)
    }

    /// Simulates those of the layouts that are new.
    fn run<'r>(
        &mut self,
        ranked: impl IntoIterator<Item = &'r Ranked>,
        progress: Progress<'_>,
    ) -> Result<()> {
        let layouts = ranked.into_iter().map(|ranked| ranked.layout.clone());
        let new = Vec::from_iter(layouts.filter(|layout| !self.tried.contains(layout)));
        let parts = Parts::new(progress, new.len());
        let run = |(part, layout): (usize, &Training)| {
            let report = |share| parts.report(part, share);
            unless_cancelled(self.search.candidate(layout, self.level, &report))
        };
        let outcomes: Vec<_> = new.par_iter().enumerate().map(run).collect::<Result<_>>()?;
        for (layout, outcome) in new.into_iter().zip(outcomes) {
            self.record(layout, outcome);
        }
        Ok(())
    }

    /// A simulated step is seldom faster than its closed form, so a layout whose closed form is
    /// slower than the best simulated step is not tried. `ranked` has the fastest first.
    fn run_rivals(&mut self, ranked: &[Ranked], progress: Progress<'_>) -> Result<()> {
        let could_win = |own: &Ranked, best_s: f64| own.step_s < best_s / LEAST_GAIN;
        // The bits of positive floats are ordered as the floats are.
        let best_bits = AtomicU64::new(self.best_s().to_bits());
        let best_so_far_s = || f64::from_bits(best_bits.load(Relaxed));
        let rivals = (ranked.iter().enumerate())
            .filter(|(_, own)| !self.tried.contains(&own.layout))
            .take_while(|(_, own)| could_win(own, best_so_far_s()));
        let run = |(rank, own): (usize, &Ranked)| {
            let outcome =
                unless_cancelled(self.search.candidate(&own.layout, self.level, progress))?;
            if let Ok(candidate) = &outcome {
                best_bits.fetch_min(candidate.timing.step_s.to_bits(), Relaxed);
            }
            Ok((rank, outcome))
        };
        let outcomes: BTreeMap<_, _> = rivals.par_bridge().map(run).collect::<Result<_>>()?;
        // A thread may have begun a layout that an earlier one then ruled out. Dropping it keeps
        // the answer the same on any number of threads.
        for (rank, outcome) in outcomes {
            if could_win(&ranked[rank], self.best_s()) {
                self.record(ranked[rank].layout.clone(), outcome);
            }
        }
        Ok(())
    }

    fn record(&mut self, layout: Training, outcome: Result<Candidate>) {
        self.tried.push(layout);
        match outcome {
            Ok(candidate) => self.candidates.push(candidate),
            Err(error) => self.errors.push(error),
        }
    }

    /// The closed form knows neither loss nor thin uplinks. Where those slow the job, layouts that
    /// send less over the fabric gain, and a ranking on ever slower NICs finds them.
    fn run_frugal_layouts(&mut self, progress: Progress<'_>) -> Result<()> {
        let gap = |best: &Candidate| best.timing.step_s / best.estimate.timing.step_s;
        if self
            .best()
            .is_some_and(|best| gap(best) <= MOST_TRUSTED_GAP)
        {
            return Ok(());
        }
        for nic_share in NIC_SHARES {
            let ranked = self.search.shortlist(nic_share, progress)?.ranked;
            self.run(ranked.iter().take(LEAST_SIMULATED), progress)?;
            if ranked
                .first()
                .is_none_or(|first| first.step_s > self.best_s())
            {
                break;
            }
        }
        Ok(())
    }
}

impl Search {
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
        let first = &ranked[..ranked.len().min(least)];
        let mut trials = Trials {
            search: self,
            level: self.level(first, progress)?,
            tried: Vec::new(),
            candidates: Vec::new(),
            errors: Vec::new(),
        };
        let poll = |_| progress(1.0);
        trials.run(first, progress)?;
        trials.run_rivals(ranked, &poll)?;
        trials.run_frugal_layouts(&poll)?;

        let best_s = trials.best_s();
        let Trials {
            level,
            tried,
            mut candidates,
            mut errors,
            ..
        } = trials;
        if candidates.is_empty() && !errors.is_empty() {
            return Err(errors.swap_remove(0));
        }
        let is_runner_up = |own: &&Ranked| own.step_s >= best_s && !tried.contains(&own.layout);
        let missing = LEAST_LISTED.saturating_sub(candidates.len());
        for own in ranked.iter().filter(is_runner_up).take(missing) {
            candidates.push(self.estimated(&own.layout)?);
        }
        candidates.sort_by(|a, b| a.timing.step_s.total_cmp(&b.timing.step_s));
        let given = match with_given && !candidates.is_empty() && self.scenario.check().is_ok() {
            true => unless_cancelled(self.candidate(&self.given, level, &poll))?.ok(),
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

    /// A step that is bound by the network depends on the order of its messages, and so gets the
    /// level that `run` would choose. For others the levels agree, and a quicker one will do.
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
