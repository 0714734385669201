//! Which of the fabrics tried is the choice, and for which more draws might change that.

use super::{Candidate, Trial};
use crate::scenario::Routing;
use crate::study::statistics::TimeStats;

/// A random fabric's first draws are followed by this many times as many, up to the most.
const GROWTH: usize = 4;
const MOST_DRAWS: usize = 16;
/// One draw is taken to be at most this far from the mean.
const ONE_DRAW_DOUBT: f64 = 0.15;
/// The most fabrics that are cheaper than the choice and get more draws in one round.
const MOST_RIVALS: usize = 2;
/// Times this close are the same.
const SAME_TIME: f64 = 1e-9;

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub(crate) candidate: Candidate,
    pub(crate) trial: Trial,
}

pub(crate) struct Ranking {
    /// Never empty. The cheapest is first, and among equals the fastest.
    pub(crate) entries: Vec<Entry>,
    pub(crate) max_slowdown: f64,
    /// The scenario's own routing, which is kept where it costs no hardware.
    routing: Routing,
}

impl Ranking {
    pub(super) fn new(mut entries: Vec<Entry>, max_slowdown: f64, routing: Routing) -> Self {
        let key = |entry: &Entry| {
            [
                entry.candidate.outlay(),
                entry.candidate.switch_ports(),
                entry.trial.time_s,
            ]
        };
        entries.sort_by(|a, b| {
            key(a)
                .partial_cmp(&key(b))
                .expect("all figures are numbers")
        });
        Self {
            entries,
            max_slowdown,
            routing,
        }
    }

    /// Of several that are as fast, the cheapest.
    pub(crate) fn fastest(&self) -> &Entry {
        let is_faster = |a: &Entry, b: &Entry| a.trial.time_s < b.trial.time_s * (1.0 - SAME_TIME);
        let faster = |best, next| if is_faster(next, best) { next } else { best };
        self.entries.iter().fold(&self.entries[0], faster)
    }

    /// How much longer than the fastest a fabric takes, as a share of that.
    pub(crate) fn slowdown(&self, entry: &Entry) -> f64 {
        (entry.trial.time_s / self.fastest().trial.time_s - 1.0).max(0.0)
    }

    /// The cheapest that is fast enough.
    pub(crate) fn choice(&self) -> &Entry {
        let is_fast_enough = |entry: &&Entry| self.slowdown(entry) <= self.max_slowdown;
        let mut fast_enough = self.entries.iter().filter(is_fast_enough);
        let cheapest = fast_enough.next().unwrap_or(self.fastest());
        let keeps_routing = |entry: &&Entry| {
            entry.candidate.shape == cheapest.candidate.shape
                && entry.candidate.routing == self.routing
        };
        fast_enough.find(keeps_routing).unwrap_or(cheapest)
    }

    /// The fastest of those that are cheaper than the choice.
    pub(crate) fn runner_up(&self) -> Option<&Entry> {
        self.rivals().into_iter().next()
    }

    /// Whether it is the one to buy of its kind: the cheapest that is fast enough, else the fastest.
    pub(crate) fn is_best_of_kind(&self, entry: &Entry) -> bool {
        let kind = entry.candidate.shape.kind;
        let of_kind = || {
            self.entries
                .iter()
                .filter(|other| other.candidate.shape.kind == kind)
        };
        let fastest = of_kind().min_by(|a, b| a.trial.time_s.total_cmp(&b.trial.time_s));
        let best = of_kind().find(|other| self.slowdown(other) <= self.max_slowdown);
        best.or(fastest)
            .is_some_and(|best| std::ptr::eq(best, entry))
    }

    fn rivals(&self) -> Vec<&Entry> {
        let outlay = self.choice().candidate.outlay();
        let is_cheaper = |entry: &&Entry| entry.candidate.outlay() < outlay;
        let mut rivals: Vec<&Entry> = self.entries.iter().filter(is_cheaper).collect();
        rivals.sort_by(|a, b| a.trial.time_s.total_cmp(&b.trial.time_s));
        rivals
    }

    /// Whether no other is as fast for less, or faster for as much, by this figure of expense.
    pub(crate) fn is_on_frontier(
        &self,
        entry: &Entry,
        expense: impl Fn(&Candidate) -> f64,
    ) -> bool {
        let (own, own_s) = (expense(&entry.candidate), entry.trial.time_s);
        let beats = |other: &Entry| {
            let (its, its_s) = (expense(&other.candidate), other.trial.time_s);
            (its < own && its_s <= own_s * (1.0 + SAME_TIME))
                || (its <= own && its_s < own_s * (1.0 - SAME_TIME))
        };
        !self.entries.iter().any(beats)
    }

    /// Whether chance may have put a fabric on the wrong side of the limit.
    ///
    /// Its draws are paired with the fastest's, which takes out the luck that both have had.
    pub(crate) fn is_close(&self, entry: &Entry) -> bool {
        let (own, best) = (&entry.trial, &self.fastest().trial);
        if std::ptr::eq(own, best) {
            return false;
        }
        let is_one_draw = |trial: &Trial| trial.is_random && trial.draws_s.len() == 1;
        if is_one_draw(own) || is_one_draw(best) {
            return (self.slowdown(entry) - self.max_slowdown).abs() < ONE_DRAW_DOUBT;
        }
        let count = match (own.is_random, best.is_random) {
            (true, true) => own.draws_s.len().min(best.draws_s.len()),
            _ => own.draws_s.len().max(best.draws_s.len()),
        };
        let pairs = own.draws_s.iter().cycle().zip(best.draws_s.iter().cycle());
        let excess = |(own_s, best_s): (&f64, &f64)| own_s - (1.0 + self.max_slowdown) * best_s;
        let excesses_s: Vec<f64> = pairs.take(count).map(excess).collect();
        let [low_s, high_s] = TimeStats::of(&excesses_s).ci95_s;
        low_s < 0.0 && 0.0 < high_s
    }

    /// The fabrics that should run again, each with its new number of repeats.
    pub(super) fn in_need_of_draws(&self) -> Vec<(&Entry, usize)> {
        let choice = self.choice();
        let mut close: Vec<&Entry> = self.rivals();
        close.retain(|rival| self.is_close(rival));
        close.truncate(MOST_RIVALS);
        // The choice gets an interval even if it is not in doubt.
        if self.is_close(choice) || choice.trial.draws_s.len() == 1 {
            close.push(choice);
        }
        let draws = |entry: &Entry| entry.trial.draws_s.len();
        let random = close.iter().filter(|entry| entry.trial.is_random);
        let fewest = random
            .map(|entry| draws(entry))
            .min()
            .unwrap_or(draws(self.fastest()));
        if !close.is_empty()
            && !close
                .iter()
                .any(|entry| std::ptr::eq(*entry, self.fastest()))
        {
            close.push(self.fastest());
        }
        let next = (GROWTH * fewest).min(MOST_DRAWS);
        close.retain(|entry| entry.trial.is_random && draws(entry) < next);
        close.into_iter().map(|entry| (entry, next)).collect()
    }
}
