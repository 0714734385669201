//! The rounds of a search, and what they have found so far.

use super::significance::Significance;
use super::space::scenario_with;
use super::trial::TOGETHER;
use super::{
    Candidate, Design, Entry, Outcome, Ranking, Round, Rounds, Skipped, Space, Stop, Trial, bounds,
};
use crate::error::{Error, Result};
use crate::import::cluster::GPUS;
use crate::load::{Draft, grid::Grid};
use crate::scenario::{Level, Metric, Network, Routing, Scenario};
use crate::study::sweep::{Measure, Record};
use rayon::prelude::*;
use std::collections::{BTreeMap, HashSet};
use toml::Table;

/// Every fabric is simulated if the fabrics times the GPUs are at most this many.
const SMALL_SEARCH: usize = 16_384;
/// The most draws of one fabric, in a small search and in a large one.
const MOST_DRAWS: [usize; 2] = [16, 4];
/// Each round may bring up another close rival, so there must be an end.
const MOST_REFINEMENTS: usize = 3;
/// A round of contenders has at least this many, or else half as many as have been simulated.
const LEAST_BATCH: usize = 2;
/// For the forecast, about this many points follow the first round, and the rounds of contenders.
const USUAL_CONTENDERS: usize = 6;
/// The checks count double, since they have worse placements and larger collectives.
const USUAL_CHECKS: usize = 16;

pub(crate) struct Search<'a> {
    pub(super) draft: &'a Draft,
    pub(super) scenario: &'a Scenario,
    pub(super) rounds: &'a dyn Rounds,
    pub(super) level: Level,
    pub(super) ranking: Ranking,
    skipped: Vec<Skipped>,
    warnings: Vec<String>,
    pub(super) is_small: bool,
    /// For each network, the time on a fabric that never blocks.
    floors_s: BTreeMap<Option<Network>, f64>,
    /// The hardware whose bound by capacity is known.
    bounded: HashSet<String>,
}

fn point(candidate: &Candidate) -> (String, Table) {
    (candidate.name.clone(), candidate.settings.clone())
}

fn candidates_of(entries: Vec<&Entry>) -> Vec<Candidate> {
    entries
        .into_iter()
        .map(|entry| entry.candidate.clone())
        .collect()
}

impl<'a> Search<'a> {
    pub(crate) fn check(scenario: &Scenario) -> Result<()> {
        if scenario.metric != Metric::Time {
            let message = "`design` ranks fabrics by time only; leave this key out, or use `sweep`";
            return Err(Error::setting("metric", message));
        }
        Ok(())
    }

    /// `scenario` is what `draft` resolves to.
    pub(crate) fn new(
        draft: &'a Draft,
        scenario: &'a Scenario,
        space: Space,
        max_slowdown: Option<f64>,
        rounds: &'a dyn Rounds,
    ) -> Result<Self> {
        let mut search = Self {
            draft,
            scenario,
            rounds,
            level: Level::Flow,
            is_small: space.candidates.len() * scenario.gpus() as usize <= SMALL_SEARCH,
            ranking: Ranking::new(space.candidates, scenario, max_slowdown),
            skipped: space.skipped,
            warnings: space.warnings,
            floors_s: BTreeMap::new(),
            bounded: HashSet::new(),
        };
        search.level = match scenario.engine.requested_level() {
            Some(level) => level,
            None => rounds.level(Grid::of_points(
                draft,
                search.first_round().iter().map(point).collect(),
            ))?,
        };
        Ok(search)
    }

    pub(crate) fn design(mut self) -> Result<Design, Stop> {
        self.run_first_round()?;
        self.run_contenders()?;
        for _ in 0..MOST_REFINEMENTS {
            let (close, repeats) = self
                .significance()
                .in_need_of_draws(MOST_DRAWS[usize::from(!self.is_small)]);
            self.simulate(candidates_of(close), Some(repeats), USUAL_CHECKS)?;
            self.run_contenders()?;
        }
        let choice = &self.ranking.choice().candidate;
        let close_calls = self.significance().close_calls();
        Ok(Design {
            chosen: scenario_with(self.draft, &choice.settings)?,
            gpu_preset: GPUS
                .iter()
                .map(|gpu| gpu.preset)
                .rfind(|name| self.draft.includes(name)),
            network: choice.network.or(self.draft.network()),
            close_call: (close_calls.first())
                .map(|entry| (entry.candidate.name.clone(), entry.trial.draws_s.len())),
            confirmation: self.confirm()?,
            stressed: self.stress()?,
            alone_times_s: self.alone_times_s()?,
            acceptance: self.acceptance()?,
            ranking: self.ranking,
            skipped: self.skipped,
            warnings: self.warnings,
        })
    }

    fn significance(&self) -> Significance<'_> {
        Significance {
            ranking: &self.ranking,
            floor_s: self
                .floors_s
                .values()
                .copied()
                .reduce(f64::min)
                .unwrap_or(0.0),
        }
    }

    /// All fabrics of a small search. Otherwise, for each network, the cheapest and the likely fastest.
    fn first_round(&self) -> Vec<Candidate> {
        let entries = &self.ranking.entries;
        if self.is_small {
            return candidates_of(entries.iter().collect());
        }
        let mut first: Vec<&Entry> = Vec::new();
        let unhashed = || {
            entries
                .iter()
                .filter(|entry| self.ranking.sprayed_twin(entry).is_none())
        };
        let mut networks = HashSet::new();
        for cheapest in unhashed().filter(|entry| networks.insert(entry.candidate.network)) {
            let network = cheapest.candidate.network;
            let hindrance = |entry: &&Entry| {
                let Candidate {
                    shape,
                    routing,
                    inventory,
                    ..
                } = &entry.candidate;
                let ratio = shape.ratios[0].0 * shape.ratios[1].0;
                (*routing == Routing::Ecmp, ratio.to_bits(), inventory.tiers)
            };
            let of_network = unhashed().filter(|entry| entry.candidate.network == network);
            first.push(cheapest);
            first.extend(
                of_network
                    .min_by_key(hindrance)
                    .filter(|entry| !entry.is(cheapest)),
            );
        }
        candidates_of(first)
    }

    fn run_first_round(&mut self) -> Result<(), Stop> {
        let candidates = self.first_round();
        let mut floors = BTreeMap::new();
        for candidate in candidates.iter().filter(|_| !self.is_small) {
            let settings = bounds::floor_settings(candidate, self.scenario);
            floors.extend(settings.map(|settings| (candidate.network, settings)));
        }
        let floor_points = floors
            .values()
            .map(|settings| ("the floor".to_owned(), settings.clone()));
        let points = candidates.iter().map(point).chain(floor_points).collect();
        let mut outcomes =
            self.run_candidates(&candidates, points, USUAL_CONTENDERS + USUAL_CHECKS)?;
        let floors = floors.into_keys().zip(outcomes.split_off(candidates.len()));
        self.floors_s = floors
            .filter_map(|(network, trial)| Some((network, trial.ok()?.time_s)))
            .collect();
        self.record(candidates, outcomes)
    }

    /// Simulates fabrics until none is left that could change the answer.
    fn run_contenders(&mut self) -> Result<(), Stop> {
        loop {
            let simulated = self.ranking.simulated().count();
            let batch = LEAST_BATCH.max(simulated / 2);
            let mut next = match simulated {
                // The jobs have failed on every fabric so far.
                0 => self.ranking.entries.iter().collect(),
                _ => self.ranking.contenders(),
            };
            if next
                .iter()
                .any(|entry| !self.bounded.contains(&entry.candidate.hardware))
            {
                self.bound_by_capacity(candidates_of(next))?;
                continue;
            }
            let later = next.len().saturating_sub(batch).min(USUAL_CONTENDERS) + USUAL_CHECKS;
            next.truncate(batch);
            if next.is_empty() {
                next = self.ranking.comparisons();
            }
            if next.is_empty() {
                return Ok(());
            }
            self.simulate(candidates_of(next), None, later)?;
        }
    }

    /// A fabric whose bound cannot be worked out keeps the one that it has, and its run tells why.
    fn bound_by_capacity(&mut self, mut candidates: Vec<Candidate>) -> Result<()> {
        candidates.retain(|candidate| self.bounded.insert(candidate.hardware.clone()));
        let draft = self.draft;
        for batch in candidates.chunks(rayon::current_num_threads()) {
            self.rounds.poll()?;
            let bound_s = |candidate| bounds::by_capacity_s(draft, candidate).unwrap_or(0.0);
            let bounds_s: Vec<f64> = batch.par_iter().map(bound_s).collect();
            for (candidate, bound_s) in batch.iter().zip(bounds_s) {
                self.raise_bounds(bound_s, |other| other.hardware == candidate.hardware);
            }
        }
        self.ranking.sort();
        Ok(())
    }

    fn raise_bounds(&mut self, bound_s: f64, applies: impl Fn(&Candidate) -> bool) {
        for entry in &mut self.ranking.entries {
            if !entry.is_simulated() && applies(&entry.candidate) {
                entry.trial = Trial::of_bound(entry.trial.time_s.max(bound_s));
            }
        }
    }

    /// `repeats` replaces the scenario's own.
    fn simulate(
        &mut self,
        candidates: Vec<Candidate>,
        repeats: Option<usize>,
        later: usize,
    ) -> Result<(), Stop> {
        let with_repeats = |candidate: &Candidate| {
            let (name, mut settings) = point(candidate);
            settings.extend(repeats.map(|repeats| ("repeats".to_owned(), (repeats as i64).into())));
            (name, settings)
        };
        let points = candidates.iter().map(with_repeats).collect();
        let outcomes = self.run_candidates(&candidates, points, later)?;
        self.record(candidates, outcomes)
    }

    /// Enters the fabrics' results, or else moves the fabrics to those that are skipped.
    fn record(&mut self, candidates: Vec<Candidate>, outcomes: Vec<Outcome>) -> Result<(), Stop> {
        for (candidate, outcome) in candidates.into_iter().zip(outcomes) {
            let entries = &mut self.ranking.entries;
            entries.retain(|entry| entry.candidate.name != candidate.name);
            match outcome {
                Ok(trial) => self.add(Entry { candidate, trial }),
                Err(reason) => self.skipped.push(Skipped {
                    name: candidate.name,
                    reason,
                }),
            }
        }
        for (network, floor_s) in self.floors_s.clone() {
            self.raise_bounds(floor_s, |candidate| candidate.network == network);
        }
        self.ranking.sort();
        match self.skipped.last() {
            Some(Skipped { name, reason }) if self.ranking.entries.is_empty() => {
                let message = format!("the jobs finish on no fabric; on {name}: {reason}");
                Err(Error::job_failed(message).into())
            }
            _ => Ok(()),
        }
    }

    fn add(&mut self, entry: Entry) {
        let Entry { candidate, trial } = &entry;
        if let Some(floor_s) = self.floors_s.get_mut(&candidate.network) {
            *floor_s = floor_s.min(trial.time_s);
        }
        if candidate.routing == Routing::Spray {
            let hashes = |other: &Candidate| {
                other.hardware == candidate.hardware && other.routing == Routing::Ecmp
            };
            self.raise_bounds(trial.time_s, hashes);
        }
        self.ranking.entries.push(entry);
    }

    /// `later_points` is about how many points will follow these.
    pub(super) fn run(
        &self,
        points: Vec<(String, Table)>,
        later_points: usize,
    ) -> Result<Vec<Outcome>, Stop> {
        self.run_candidates(&[], points, later_points)
    }

    /// The first points give the own times of `candidates`, which can be shown as they end.
    fn run_candidates(
        &self,
        candidates: &[Candidate],
        points: Vec<(String, Table)>,
        later_points: usize,
    ) -> Result<Vec<Outcome>, Stop> {
        let records = self.run_round(candidates, points, TOGETHER, later_points)?;
        Ok(records.into_iter().map(Trial::read).collect())
    }

    pub(super) fn measure(
        &self,
        points: Vec<(String, Table)>,
        measure: Measure,
        later_points: usize,
    ) -> Result<Vec<Record>, Stop> {
        self.run_round(&[], points, measure, later_points)
    }

    fn run_round(
        &self,
        candidates: &[Candidate],
        points: Vec<(String, Table)>,
        measure: Measure,
        later_points: usize,
    ) -> Result<Vec<Record>, Stop> {
        if points.is_empty() {
            return Ok(Vec::new());
        }
        self.rounds.run(Round {
            grid: Grid::of_points(self.draft, points),
            candidates: candidates.to_vec(),
            level: self.level,
            measure,
            later_points,
        })
    }
}
