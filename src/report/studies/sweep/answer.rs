//! A sweep's answer in words: its best point, and what matters.

use super::{COST, Results};
use crate::error::short_key;
use crate::report::words::{counted, grouped};
use crate::units::{Duration, Share, significant};
use std::collections::BTreeMap;

/// A point this close to the fastest counts as a match for it when costs are compared.
const NEARLY_AS_FAST: f64 = 0.05;
/// Keys of `workload` that change what is done, rather than how. Less work is no better design.
const WORK: [&str; 6] = ["kind", "op", "size", "pattern", "model", "parameters"];
const MOST_GROUPS: usize = 12;

impl Results<'_> {
    /// Of `points`, those in which no repeat failed, with their times, fastest first.
    pub(super) fn ranking(&self, points: impl Iterator<Item = usize>) -> Vec<(usize, f64)> {
        let sound = points.filter(|&point| self.number(point, "failed_repeats") == Some(0.0));
        let mut ranking: Vec<_> = sound
            .filter_map(|point| Some((point, self.time(point)?)))
            .collect();
        ranking.sort_by(|a, b| a.1.total_cmp(&b.1));
        ranking
    }

    /// The dimensions that vary: those that change the work, and the others.
    pub(super) fn work_and_design(&self) -> (Vec<usize>, Vec<usize>) {
        let dimensions = &self.grid.dimensions;
        let is_work = |&index: &usize| {
            short_key(&dimensions[index].name)
                .strip_prefix("workload.")
                .is_some_and(|key| WORK.contains(&key))
        };
        (0..dimensions.len())
            .filter(|&index| dimensions[index].levels.len() > 1)
            .partition(is_work)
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
        let Some(&(worst, most)) = ranking.last() else {
            return "No point finished all its repeats.".to_owned();
        };
        let (work, design) = self.work_and_design();
        let groups = self.groups(&work);
        let mut lines: Vec<String> =
            if work.is_empty() || design.is_empty() || groups.len() > MOST_GROUPS {
                let all: Vec<usize> = (0..self.grid.dimensions.len()).collect();
                let worst = format!(
                    "Worst {}: {} at {}.",
                    self.judged.name,
                    Duration::readable(most),
                    self.grid.label(worst)
                );
                let best = self.best(&ranking, &all, "");
                best.into_iter()
                    .chain((most > ranking[0].1).then_some(worst))
                    .collect()
            } else {
                let best = |points: Vec<usize>| {
                    let scope = format!(" for {}", self.grid.label_in(points[0], &work));
                    self.best(&self.ranking(points.into_iter()), &design, &scope)
                };
                groups.into_iter().filter_map(best).collect()
            };
        lines.extend(self.levers(&design));
        lines.join("\n")
    }

    /// The fastest of `ranking`, and the cheapest that is nearly as fast, each named by its levels in `dimensions`.
    fn best(&self, ranking: &[(usize, f64)], dimensions: &[usize], scope: &str) -> Option<String> {
        let (&(best, least), others) = ranking.split_first()?;
        let reach = self.interval(best)?[1] * (1.0 + 1e-3);
        let ties = others
            .iter()
            .filter(|(point, _)| self.interval(*point).is_some_and(|[low, _]| low <= reach))
            .count();
        let ties = if ties > 0 {
            format!(", tied with {}", counted(ties as f64, "other"))
        } else {
            String::new()
        };
        let label = |point: usize| self.grid.label_in(point, dimensions);
        let mut line = format!(
            "Best {}{scope}: {} at {}{ties}.",
            self.judged.name,
            Duration::readable(least),
            label(best)
        );
        let nearly = ranking
            .iter()
            .take_while(|(_, time_s)| *time_s <= least * (1.0 + NEARLY_AS_FAST));
        let cheapest = nearly
            .filter_map(|&(point, _)| Some((point, self.number(point, COST)?)))
            .min_by(|a, b| a.1.total_cmp(&b.1));
        if let Some((point, cost)) =
            cheapest.filter(|_| self.extent(COST).is_some_and(|[low, high]| low < high))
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

    /// How far each dimension moves the result while the others stand still, at most.
    fn levers(&self, dimensions: &[usize]) -> Option<String> {
        let name = self.judged.name;
        let reach = |index: usize| {
            let others: Vec<usize> = (0..self.grid.dimensions.len())
                .filter(|&other| other != index)
                .collect();
            let spread = |points: Vec<usize>| {
                let times = || {
                    points
                        .iter()
                        .filter_map(|&point| self.time(point))
                        .filter(|&time_s| time_s > 0.0)
                };
                Some(times().reduce(f64::max)? / times().reduce(f64::min)?)
            };
            self.groups(&others)
                .into_iter()
                .filter_map(spread)
                .fold(1.0, f64::max)
        };
        let mut reaches: Vec<(f64, &str)> = dimensions
            .iter()
            .map(|&index| (reach(index), self.grid.dimensions[index].name.as_str()))
            .collect();
        reaches.sort_by(|a, b| b.0.total_cmp(&a.0));
        let phrase = |&(reach, key): &(f64, &str)| match reach {
            ..1.5 => format!("{key} {:.1}%", (reach - 1.0) * 100.0),
            _ => format!("{key} {}×", significant(reach, 3)),
        };
        let phrases: Vec<String> = reaches.iter().map(phrase).collect();
        (phrases.len() > 1).then(|| {
            format!(
                "Changed alone, each moves the {name} by up to: {}.",
                phrases.join(", ")
            )
        })
    }
}
