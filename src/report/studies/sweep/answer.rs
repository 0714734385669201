//! A sweep's answer in words: its best point, and what matters.

use super::{COST, Results};
use crate::report::words::{counted, grouped};
use crate::units::{Share, significant};
use std::collections::BTreeMap;

/// A point this close to the fastest counts as a match for it when costs are compared.
const NEARLY_AS_FAST: f64 = 0.05;
pub(super) const SINGLE_DRAWS: &str = "points have only one random draw each, so their order may be due to noise; --repeats 20 or \
     --within 2% gives error bars";
const MOST_GROUPS: usize = 12;
const MOST_TIES_NAMED: usize = 3;
/// A point ties with the best if their intervals overlap, or come within this share of it.
const TIE_MARGIN: f64 = 1e-3;
/// An effect below this factor is written as a percentage.
const LARGE_EFFECT: f64 = 1.5;

impl Results<'_> {
    /// Of `points`, those that fit in memory and in which no repeat failed, with their times,
    /// fastest first.
    pub(super) fn ranking(&self, points: impl Iterator<Item = usize>) -> Vec<(usize, f64)> {
        let complete = points.filter(|&point| self.number(point, "failed_repeats") == Some(0.0));
        let mut ranking: Vec<_> = complete
            .filter(|&point| self.fits_in_memory(point))
            .filter_map(|point| Some((point, self.time(point)?)))
            .collect();
        ranking.sort_by(|a, b| a.1.total_cmp(&b.1));
        ranking
    }

    /// The dimensions that vary: those that change the work, and the others.
    pub(super) fn work_and_design(&self) -> (Vec<usize>, Vec<usize>) {
        let dimensions = &self.grid.dimensions;
        let is_work = |&index: &usize| {
            let others: Vec<usize> = (0..dimensions.len())
                .filter(|&other| other != index)
                .collect();
            self.groups(&others)
                .iter()
                .any(|points| self.work_differs(points))
        };
        (0..dimensions.len())
            .filter(|&index| dimensions[index].levels.len() > 1)
            .partition(is_work)
    }

    fn work_differs(&self, points: &[usize]) -> bool {
        let records = points
            .iter()
            .filter_map(|&point| self.records[point].as_ref());
        let mut works = records
            .map(|record| &record.work)
            .filter(|work| !work.is_empty());
        let first = works.next();
        works.any(|work| Some(work) != first)
    }

    /// The points, in groups that share their levels in `dimensions`.
    pub(super) fn groups(&self, dimensions: &[usize]) -> Vec<Vec<usize>> {
        let mut groups: BTreeMap<Vec<usize>, Vec<usize>> = BTreeMap::new();
        for point in 0..self.records.len() {
            let position = self.grid.position(point);
            groups
                .entry(dimensions.iter().map(|&index| position[index]).collect())
                .or_default()
                .push(point);
        }
        groups.into_values().collect()
    }

    pub(super) fn answer(&self) -> String {
        let ranking = self.ranking(0..self.records.len());
        let too_large = (0..self.records.len()).filter(|&point| !self.fits_in_memory(point));
        let too_large = too_large.count();
        if ranking.is_empty() && too_large > 0 {
            return "No point both fits in memory and finished all its repeats.".to_owned();
        } else if ranking.is_empty() {
            return "No point finished all its repeats.".to_owned();
        }
        let (work, design) = self.work_and_design();
        let groups = self.groups(&work);
        let mut lines = if work.is_empty() {
            self.best_and_worst(&ranking)
        } else if design.is_empty() || groups.len() > MOST_GROUPS {
            vec![self.range(&ranking)]
        } else {
            // Only points that do the same work are ranked against each other.
            let best = |points: Vec<usize>| {
                let scope = format!(" for {}", self.grid.label_in(points[0], &work));
                self.best(&self.ranking(points.into_iter()), &design, &scope)
            };
            groups.into_iter().filter_map(best).collect()
        };
        if design.len() > 1 {
            lines.push(self.effects(&design));
        }
        if too_large > 0 {
            let points = counted(too_large as f64, "point");
            lines.push(format!("Not ranked, for lack of GPU memory: {points}."));
        }
        if self.ranks_single_draws() {
            lines.push(format!("But {SINGLE_DRAWS}."));
        }
        lines.join("\n")
    }

    pub(super) fn ranks_single_draws(&self) -> bool {
        self.records.len() > 1
            && self
                .records
                .iter()
                .flatten()
                .any(|record| record.is_one_draw)
    }

    /// Both ends of a ranking of unlike work, which must not be empty.
    fn range(&self, ranking: &[(usize, f64)]) -> String {
        let [least, most] = [ranking[0], ranking[ranking.len() - 1]].map(|(point, time_s)| {
            format!(
                "{} at {}",
                (self.metric.write)(time_s),
                self.grid.label(point)
            )
        });
        let name = self.metric.name;
        format!("The points do different work; their {name} runs from {least} to {most}.")
    }

    /// The first of a ranking, and those that cannot be told from it.
    pub(super) fn tied(&self, ranking: &[(usize, f64)]) -> Vec<usize> {
        let Some([_, high_s]) = ranking.first().and_then(|&(best, _)| self.interval(best)) else {
            return Vec::new();
        };
        let ties = |&point: &usize| {
            self.interval(point)
                .is_some_and(|[low_s, _]| low_s <= high_s * (1.0 + TIE_MARGIN))
        };
        ranking
            .iter()
            .map(|&(point, _)| point)
            .filter(ties)
            .collect()
    }

    /// Names both ends of a ranking, which must not be empty.
    fn best_and_worst(&self, ranking: &[(usize, f64)]) -> Vec<String> {
        let all: Vec<usize> = (0..self.grid.dimensions.len()).collect();
        let mut lines = Vec::new();
        if let Some(best) = self.best(ranking, &all, "") {
            lines.push(best);
        }
        let (_, best_s) = ranking[0];
        let (worst, worst_s) = ranking[ranking.len() - 1];
        if worst_s > best_s && !self.tied(ranking).contains(&worst) {
            let time = (self.metric.write)(worst_s);
            let label = self.grid.label(worst);
            lines.push(format!("Worst {}: {time} at {label}.", self.metric.name));
        }
        lines
    }

    /// The fastest of `ranking`, and the cheapest that is nearly as fast, each named by its levels
    /// in `dimensions`.
    fn best(&self, ranking: &[(usize, f64)], dimensions: &[usize], scope: &str) -> Option<String> {
        let &(best, best_s) = ranking.first()?;
        let label = |point: usize| self.grid.label_in(point, dimensions);
        let time = (self.metric.write)(best_s);
        let name = self.metric.name;
        let tied = self.tied(ranking);
        let mut line = if tied.len() > 1 {
            let mut labels: Vec<String> = tied
                .iter()
                .take(MOST_TIES_NAMED)
                .map(|&point| label(point))
                .collect();
            if tied.len() > MOST_TIES_NAMED {
                labels.push(counted((tied.len() - MOST_TIES_NAMED) as f64, "other"));
            }
            format!(
                "Tied for the least {name}{scope}, about {time}: {}.",
                labels.join("; ")
            )
        } else {
            format!("Best {name}{scope}: {time} at {}.", label(best))
        };

        let cheapest = ranking
            .iter()
            .take_while(|(_, time_s)| *time_s <= best_s * (1.0 + NEARLY_AS_FAST))
            .filter_map(|&(point, _)| Some((point, self.number(point, COST)?)))
            .min_by(|(_, a), (_, b)| a.total_cmp(b));
        if let Some((point, cost)) = cheapest
            && self.costs_differ()
        {
            line += &format!(
                " Cheapest within {}: {}, for {}.",
                Share(NEARLY_AS_FAST),
                label(point),
                grouped(cost)
            );
        }
        Some(line)
    }

    /// Lists the dimensions by how far each moves the result.
    fn effects(&self, dimensions: &[usize]) -> String {
        let mut effects: Vec<(f64, &str)> = dimensions
            .iter()
            .map(|&index| {
                (
                    self.effect(index),
                    self.grid.dimensions[index].name.as_str(),
                )
            })
            .collect();
        effects.sort_by(|(a, _), (b, _)| b.total_cmp(a));
        let phrase = |(factor, key): (f64, &str)| {
            if factor < LARGE_EFFECT {
                format!("{key} {:.1}%", (factor - 1.0) * 100.0)
            } else {
                format!("{key} {}×", significant(factor, 3))
            }
        };
        let phrases: Vec<String> = effects.into_iter().map(phrase).collect();
        let name = self.metric.name;
        format!(
            "Changed alone, each key moves the {name} by up to: {}.",
            phrases.join(", ")
        )
    }

    /// The largest factor by which a dimension moves the result while the others stand still.
    fn effect(&self, dimension: usize) -> f64 {
        let others: Vec<usize> = (0..self.grid.dimensions.len())
            .filter(|&other| other != dimension)
            .collect();
        let spread = |points: Vec<usize>| {
            let times = points
                .iter()
                .filter(|&&point| self.fits_in_memory(point))
                .filter_map(|&point| self.time(point))
                .filter(|&time_s| time_s > 0.0);
            let slowest_s = times.clone().reduce(f64::max)?;
            let fastest_s = times.reduce(f64::min)?;
            Some(slowest_s / fastest_s)
        };
        self.groups(&others)
            .into_iter()
            .filter_map(spread)
            .fold(1.0, f64::max)
    }
}
