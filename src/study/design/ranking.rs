//! Which fabric is the choice, and what each costs in all.

use super::{Candidate, Trial};
use crate::scenario::Scenario;

const HOURS_PER_YEAR: f64 = 365.25 * 24.0;
/// How much longer than the fastest fabric the choice may take, if GPU time has no price.
const DEFAULT_MAX_SLOWDOWN: f64 = 0.05;
/// Times or costs this close are the same.
const SAME: f64 = 1e-9;

/// How the choice is made.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Rule {
    /// The least sum of the network, its power and the GPU time that it wastes.
    TotalCost,
    /// The cheapest that takes at most this share longer than the fastest.
    MaxSlowdown(f64),
}

/// What the cluster costs to run.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Tariff {
    pub(crate) years: f64,
    gpus_per_year: Option<f64>,
    watt_per_year: Option<f64>,
}

impl Tariff {
    fn of(scenario: &Scenario) -> Self {
        let cost = &scenario.cost;
        let gpu_hours = f64::from(scenario.gpus()) * HOURS_PER_YEAR;
        Self {
            years: cost.years(),
            gpus_per_year: cost.gpu_hour.map(|price| price * gpu_hours),
            watt_per_year: cost.kilowatt_hour.map(|price| price * HOURS_PER_YEAR / 1e3),
        }
    }

    pub(crate) fn power_per_year(&self, candidate: &Candidate) -> Option<f64> {
        Some(self.watt_per_year? * candidate.inventory.network_watts?)
    }

    /// The network and its power over the years.
    fn fixed_cost(&self, candidate: &Candidate) -> f64 {
        candidate.outlay() + self.years * self.power_per_year(candidate).unwrap_or(0.0)
    }

    /// All the GPUs' time over the years.
    fn gpu_cost(&self) -> f64 {
        self.years * self.gpus_per_year.unwrap_or(0.0)
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub(crate) candidate: Candidate,
    /// Without any draw, its time is only a lower bound.
    pub(crate) trial: Trial,
}

impl Entry {
    pub(crate) fn is_simulated(&self) -> bool {
        !self.trial.draws_s.is_empty()
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        self.candidate.name == other.candidate.name
    }
}

pub(crate) struct Ranking {
    /// The cheapest is first, and among equals the fastest. Once the search has begun, at least one
    /// is simulated.
    pub(crate) entries: Vec<Entry>,
    pub(crate) rule: Rule,
    pub(crate) tariff: Tariff,
    /// The place of the fastest simulated entry. Of several that are as fast, it is the cheapest.
    fastest: usize,
}

impl Ranking {
    pub(super) fn new(
        candidates: Vec<Candidate>,
        scenario: &Scenario,
        max_slowdown: Option<f64>,
    ) -> Self {
        let tariff = Tariff::of(scenario);
        let is_priced = |candidate: &Candidate| candidate.inventory.network_cost.is_some();
        let rule = match max_slowdown {
            None if tariff.gpus_per_year.is_some() && candidates.iter().all(is_priced) => {
                Rule::TotalCost
            }
            _ => Rule::MaxSlowdown(max_slowdown.unwrap_or(DEFAULT_MAX_SLOWDOWN)),
        };
        let entry = |candidate| Entry {
            candidate,
            trial: Trial::of_bound(0.0),
        };
        let mut ranking = Self {
            entries: candidates.into_iter().map(entry).collect(),
            rule,
            tariff,
            fastest: 0,
        };
        ranking.sort();
        ranking
    }

    /// Puts the entries in order, after their trials have changed.
    pub(super) fn sort(&mut self) {
        let key = |entry: &Entry| {
            let candidate = &entry.candidate;
            [
                candidate.outlay(),
                candidate.switch_ports(),
                entry.trial.time_s,
            ]
        };
        let order = |a: &Entry, b: &Entry| key(a).partial_cmp(&key(b));
        self.entries
            .sort_by(|a, b| order(a, b).expect("all figures are numbers"));
        let time_s = |place: usize| self.entries[place].trial.time_s;
        let faster = |best, next| match time_s(next) < time_s(best) * (1.0 - SAME) {
            true => next,
            false => best,
        };
        let places = (0..self.entries.len()).filter(|&place| self.entries[place].is_simulated());
        self.fastest = places.reduce(faster).unwrap_or(0);
    }

    pub(crate) fn simulated(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.entries.iter().filter(|entry| entry.is_simulated())
    }

    pub(crate) fn fastest(&self) -> &Entry {
        &self.entries[self.fastest]
    }

    /// How much longer than the fastest a fabric takes, as a share of that.
    pub(crate) fn slowdown(&self, entry: &Entry) -> f64 {
        (entry.trial.time_s / self.fastest().trial.time_s - 1.0).max(0.0)
    }

    /// The price of the GPU time in a year that a fabric takes longer than the fastest for, if the
    /// whole cluster runs this work all the time.
    pub(crate) fn wasted_per_year(&self, entry: &Entry) -> Option<f64> {
        let slowdown = self.slowdown(entry);
        Some(self.tariff.gpus_per_year? * slowdown / (1.0 + slowdown))
    }

    /// The network, and its power and wasted GPU time over the years, as far as those have prices.
    pub(crate) fn total_cost(&self, entry: &Entry) -> Option<f64> {
        entry.candidate.inventory.network_cost?;
        let time_s = entry.trial.time_s.max(self.fastest().trial.time_s);
        Some(self.total_at(&entry.candidate, time_s))
    }

    /// The total cost if the jobs took this time. A time below the fastest's earns a credit.
    pub(crate) fn total_at(&self, candidate: &Candidate, time_s: f64) -> f64 {
        let fastest_s = self.fastest().trial.time_s;
        let wasted_share = if time_s == fastest_s {
            0.0
        } else {
            1.0 - fastest_s / time_s
        };
        self.tariff.fixed_cost(candidate) + self.tariff.gpu_cost() * wasted_share
    }

    /// The time at which a fabric's total cost would be `total`.
    pub(super) fn time_at_total_s(&self, candidate: &Candidate, total: f64) -> f64 {
        let wasted_share = (total - self.tariff.fixed_cost(candidate)) / self.tariff.gpu_cost();
        self.fastest().trial.time_s / (1.0 - wasted_share).max(0.0)
    }

    /// The rule prefers the entry with the lower score.
    pub(super) fn score(&self, entry: &Entry) -> [f64; 3] {
        let Entry { candidate, trial } = entry;
        let has_other_routing = f64::from(!candidate.has_own_routing);
        match self.rule {
            Rule::TotalCost => [
                0.0,
                self.total_at(candidate, trial.time_s),
                has_other_routing,
            ],
            Rule::MaxSlowdown(limit) if self.slowdown(entry) <= limit => {
                [0.0, candidate.outlay(), 0.0]
            }
            Rule::MaxSlowdown(_) => [1.0, trial.time_s, candidate.outlay()],
        }
    }

    /// Some entries in the rule's order, the best first.
    pub(crate) fn best_first<'a>(
        &self,
        entries: impl Iterator<Item = &'a Entry>,
    ) -> Vec<&'a Entry> {
        let mut entries: Vec<&Entry> = entries.collect();
        let order = |a: &Entry, b: &Entry| self.score(a).partial_cmp(&self.score(b));
        entries.sort_by(|a, b| order(a, b).unwrap_or(std::cmp::Ordering::Equal));
        entries
    }

    /// The best of some simulated entries. Under a limit, hardware keeps its own routing if that is
    /// fast enough.
    pub(crate) fn best_of<'a>(
        &self,
        entries: impl Iterator<Item = &'a Entry>,
    ) -> Option<&'a Entry> {
        let entries = self.best_first(entries);
        let best = *entries.first()?;
        let Rule::MaxSlowdown(limit) = self.rule else {
            return Some(best);
        };
        let keeps_routing = |entry: &&Entry| {
            entry.candidate.hardware == best.candidate.hardware
                && entry.candidate.has_own_routing
                && self.slowdown(entry) <= limit
        };
        entries.into_iter().find(keeps_routing).or(Some(best))
    }

    pub(crate) fn choice(&self) -> &Entry {
        self.best_of(self.simulated()).unwrap_or(self.fastest())
    }

    /// The entries that run the same hardware, this one among them.
    pub(crate) fn routings_of<'a>(
        &'a self,
        entry: &'a Entry,
    ) -> impl Iterator<Item = &'a Entry> + Clone {
        let entries = self.entries.iter();
        entries.filter(|other| other.candidate.hardware == entry.candidate.hardware)
    }

    /// For each piece of hardware, the cheapest first, the entry that stands for it: its best
    /// simulated routing, or else its lowest bound.
    pub(crate) fn hardware(&self) -> Vec<&Entry> {
        let stands_for_it = |entry: &&Entry| {
            let mut routings = self.routings_of(entry);
            let best = self.best_of(routings.clone().filter(|one| one.is_simulated()));
            best.or(routings.next()).is_some_and(|best| best.is(entry))
        };
        self.entries.iter().filter(stands_for_it).collect()
    }

    /// The simulated fabrics with other hardware than the choice, the next best first.
    pub(crate) fn rivals(&self) -> Vec<&Entry> {
        let choice = self.choice();
        let others = self
            .hardware()
            .into_iter()
            .filter(|entry| !entry.is(choice));
        self.best_first(others.filter(|entry| entry.is_simulated()))
    }

    /// The simulated fabrics that are cheaper than the choice, the fastest first.
    pub(crate) fn cheaper(&self) -> Vec<&Entry> {
        let outlay = self.choice().candidate.outlay();
        let is_cheaper = |entry: &&Entry| entry.candidate.outlay() < outlay;
        let mut cheaper: Vec<&Entry> = self.simulated().filter(is_cheaper).collect();
        cheaper.sort_by(|a, b| a.trial.time_s.total_cmp(&b.trial.time_s));
        cheaper
    }

    /// Whether it is the one to buy of its kind of fabric and its network.
    pub(crate) fn is_best_of_kind(&self, entry: &Entry) -> bool {
        let family = |one: &Entry| (one.candidate.shape.kind, one.candidate.network);
        let best = self.best_of(
            self.simulated()
                .filter(|other| family(other) == family(entry)),
        );
        best.is_some_and(|best| best.is(entry))
    }

    /// Whether it is simulated, and no other is as fast for less, or faster for as much, by this
    /// figure of expense.
    pub(crate) fn is_on_frontier(
        &self,
        entry: &Entry,
        expense: impl Fn(&Candidate) -> f64,
    ) -> bool {
        let own = expense(&entry.candidate);
        let own_s = entry.trial.time_s;
        let beats = |other: &Entry| {
            let its = expense(&other.candidate);
            let its_s = other.trial.time_s;
            (its < own && its_s <= own_s * (1.0 + SAME))
                || (its <= own && its_s < own_s * (1.0 - SAME))
        };
        entry.is_simulated() && !self.simulated().any(beats)
    }
}
