//! Which fabrics need more random draws before the choice is sure.

use super::{Entry, Ranking, Rule, Trial};
use crate::study::statistics::TimeStats;

/// A random fabric's first draws are followed by this many times as many.
const GROWTH: usize = 4;
/// One draw is taken to be at most this far from the mean.
const ONE_DRAW_ERROR: f64 = 0.15;
/// The choice gets an interval if one draw may be further than this from its mean.
const ERROR_WORTH_AN_INTERVAL: f64 = 0.01;
/// A rival that would win by less than this share of its time is within the model's own error, and
/// is not worth more draws.
pub(crate) const LEAST_LEAD: f64 = 0.005;
/// The most rivals that get more draws in one round.
const MOST_RIVALS: usize = 2;

pub(super) struct Significance<'a> {
    pub(super) ranking: &'a Ranking,
    /// The time on a fabric that never blocks, or zero if that is not known.
    pub(super) floor_s: f64,
}

impl<'a> Significance<'a> {
    /// How far a single draw may be from the mean. Significance acts through what the fabric adds to the
    /// floor, so a fabric that adds little varies little.
    fn one_draw_error(&self, trial: &Trial) -> f64 {
        match trial.is_random && trial.draws_s.len() == 1 {
            true => (1.0 - self.floor_s / trial.time_s).clamp(0.0, ONE_DRAW_ERROR),
            false => 0.0,
        }
    }

    /// The fabric that the rule holds all others against.
    fn reference(&self) -> &'a Entry {
        match self.ranking.rule {
            Rule::TotalCost => self.ranking.choice(),
            Rule::MaxSlowdown(_) => self.ranking.fastest(),
        }
    }

    /// Whether chance may have put a fabric on the wrong side of the time at which the choice changes.
    ///
    /// Its draws are paired with the reference's, which takes out the luck that both have had.
    fn is_close(&self, entry: &Entry) -> bool {
        let reference = self.reference();
        if entry.is(reference) {
            return false;
        }
        let own = &entry.trial;
        let other = &reference.trial;
        let critical_ratio = match self.ranking.rule {
            Rule::MaxSlowdown(limit) => 1.0 + limit,
            Rule::TotalCost => {
                let total = self.ranking.total_at(&reference.candidate, other.time_s);
                let tying_s = self.ranking.time_at_total_s(&entry.candidate, total);
                (1.0 - LEAST_LEAD) * tying_s / other.time_s
            }
        };
        let error = self.one_draw_error(own).max(self.one_draw_error(other));
        if error > 0.0 {
            return (own.time_s / other.time_s - critical_ratio).abs() < error;
        }
        let count = match (own.is_random, other.is_random) {
            (true, true) => own.draws_s.len().min(other.draws_s.len()),
            _ => own.draws_s.len().max(other.draws_s.len()),
        };
        let pairs = own.draws_s.iter().cycle().zip(other.draws_s.iter().cycle());
        let excess = |(own_s, other_s): (&f64, &f64)| own_s - critical_ratio * other_s;
        let excesses_s: Vec<f64> = pairs.take(count).map(excess).collect();
        let [low_s, high_s] = TimeStats::of(&excesses_s).ci95_s;
        low_s < 0.0 && 0.0 < high_s
    }

    /// The fabrics whose place chance may have decided, the likeliest first.
    pub(super) fn close_calls(&self) -> Vec<&'a Entry> {
        let mut close = match self.ranking.rule {
            Rule::TotalCost => self.ranking.rivals(),
            Rule::MaxSlowdown(_) => self.ranking.cheaper(),
        };
        close.retain(|rival| self.is_close(rival));
        close.truncate(MOST_RIVALS);
        close.extend(Some(self.ranking.choice()).filter(|choice| self.is_close(choice)));
        close
    }

    /// The fabrics that should run again, and their new number of repeats.
    pub(super) fn in_need_of_draws(&self, most_draws: usize) -> (Vec<&'a Entry>, usize) {
        let choice = self.ranking.choice();
        let mut close = self.close_calls();
        if self.one_draw_error(&choice.trial) > ERROR_WORTH_AN_INTERVAL && !self.is_close(choice) {
            close.push(choice);
        }
        let draws = |entry: &Entry| entry.trial.draws_s.len();
        let random = close.iter().filter(|entry| entry.trial.is_random);
        let fewest = random.map(|entry| draws(entry)).min();
        let reference = self.reference();
        if !close.is_empty() && !close.iter().any(|entry| entry.is(reference)) {
            close.push(reference);
        }
        let next = (GROWTH * fewest.unwrap_or(draws(reference))).min(most_draws);
        close.retain(|entry| entry.trial.is_random && draws(entry) < next);
        (close, next)
    }
}
