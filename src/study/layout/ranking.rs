//! Finds the fastest layouts by the closed form, with branch and bound.
//!
//! A family is the layouts that have the same degrees of parallelism. Only the best of each family
//! is ranked, so that the runners-up are real alternatives to the choice.

use super::space::Space;
use crate::collective::place;
use crate::error::{Error, Result};
use crate::event::Key;
use crate::fabric::Fabric;
use crate::formula::{self, StepBound};
use crate::scenario::Training;
use crate::study::Progress;
use crate::transformer::{Grid, Memory, Outline};
use rayon::prelude::*;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Families are searched in batches of this size, so that no result depends on the threads.
const BATCH_SIZE: usize = 8;
/// The share of the search that the families' bounds take.
const BOUNDS_SHARE: f64 = 0.7;

/// A layout that fits in memory, with its step by the closed form.
pub(super) struct Ranked {
    pub(super) layout: Training,
    pub(super) step_s: f64,
}

pub(super) struct Ranking {
    /// The fastest first.
    pub(super) best: Vec<Ranked>,
    /// The layout that needs least memory.
    pub(super) leanest: (Training, Memory),
    /// The number of layouts that were bounded, which leaves out the kinds of recomputation.
    pub(super) bounded: usize,
}

pub(super) struct Ranker<'a> {
    pub(super) space: &'a Space<'a>,
    pub(super) fabric: &'a Fabric<'a>,
    /// The workload's index.
    pub(super) job: usize,
    pub(super) usable_bytes: f64,
}

struct Family {
    /// Layouts without recomputation and their bounds, the lowest first.
    leads: Vec<(Training, f64)>,
    leanest: (Training, Memory),
}

impl Family {
    fn bound_s(&self) -> f64 {
        self.leads.first().map_or(f64::INFINITY, |lead| lead.1)
    }
}

fn leaner(a: (Training, Memory), b: (Training, Memory)) -> (Training, Memory) {
    if b.1.total() < a.1.total() { b } else { a }
}

impl Ranker<'_> {
    /// The best layouts of the `count` fastest families, each of which `degrees` has one layout of.
    pub(super) fn rank(
        &self,
        degrees: &[Training],
        count: usize,
        progress: Progress<'_>,
    ) -> Result<Ranking> {
        let done = AtomicUsize::new(0);
        let bound = |layout: &Training| {
            progress(BOUNDS_SHARE * done.fetch_add(1, Relaxed) as f64 / degrees.len() as f64)?;
            Ok(self.family(layout))
        };
        let families: Vec<Option<Family>> = degrees.par_iter().map(bound).collect::<Result<_>>()?;
        let mut families: Vec<Family> = families.into_iter().flatten().collect();
        families.sort_by(|a, b| a.bound_s().total_cmp(&b.bound_s()));

        let mut best: Vec<Ranked> = Vec::new();
        let mut refusal = None;
        for (index, batch) in families.chunks(BATCH_SIZE).enumerate() {
            let limit_s = best.get(count - 1).map_or(f64::MAX, |last| last.step_s);
            let searched = (index * BATCH_SIZE) as f64 / families.len() as f64;
            let poll = || progress(BOUNDS_SHARE + (1.0 - BOUNDS_SHARE) * searched);
            let search = |family| self.best_of(family, limit_s, &poll);
            for found in batch.par_iter().map(search).collect::<Vec<_>>() {
                match crate::study::unless_cancelled(found)? {
                    Ok(ranked) => best.extend(ranked),
                    Err(error) => refusal = refusal.or(Some(error)),
                }
            }
            best.sort_by(|a, b| a.step_s.total_cmp(&b.step_s));
            best.truncate(count);
        }
        if let Some(error) = refusal.filter(|_| best.is_empty()) {
            return Err(error);
        }
        let bounded = families.iter().map(|family| family.leads.len()).sum();
        let leanest = families
            .into_iter()
            .map(|family| family.leanest)
            .reduce(leaner);
        let message = "no parallel layout suits these GPUs with the layout keys that the scenario fixes; search some of those keys with --free";
        Ok(Ranking {
            best,
            leanest: leanest.ok_or_else(|| Error::input(message))?,
            bounded,
        })
    }

    /// The cluster's GPUs in the job's order, which `aligned` placement takes from the layout.
    fn gpus_of(&self, layout: &Training) -> Result<Vec<u32>> {
        let scenario = super::with_layout(self.space.scenario, self.job, layout);
        let mut placements = place(&scenario, Key::of_repeat(scenario.seed, 0))?;
        Ok(placements.swap_remove(self.job))
    }

    fn grid_of(&self, layout: &Training) -> Grid {
        Grid::new(layout, self.space.gpus, self.space.scenario.domain_gpus())
    }

    fn outline<'b>(&self, layout: &'b Training, grid: &'b Grid) -> Outline<'b> {
        Outline::new(self.space.scenario, layout, self.space.model, grid)
    }

    /// The layout with all the recomputation that the search may use.
    fn leanest_form(&self, layout: &Training, grid: &Grid) -> (Training, Memory) {
        let series = self.space.recomputations(layout);
        let leanest = series.into_iter().flatten().next_back();
        let leanest = leanest.unwrap_or_else(|| layout.clone());
        let memory = self.outline(&leanest, grid).memory();
        (leanest, memory)
    }

    /// There is none if the layout's groups cannot be placed.
    fn family(&self, degrees: &Training) -> Option<Family> {
        let space = self.space;
        let gpus = self.gpus_of(degrees).ok()?;
        let mut leads = Vec::new();
        let mut leanest = Vec::new();
        for sharded in space.shardings(degrees) {
            let grid = self.grid_of(&sharded);
            let mut bound = StepBound::new(self.fabric, &grid, &gpus);
            for sized in space.micro_batches(&sharded) {
                let lean = self.leanest_form(&sized, &grid);
                let fits = lean.1.total() <= self.usable_bytes;
                leanest.push(lean);
                if !fits {
                    break;
                }
                let timed = |layout: Training| {
                    let passes_s = bound.passes_s(&self.outline(&layout, &grid));
                    (layout, passes_s)
                };
                let forms = space.exchanges(&sized).into_iter().map(timed);
                let (fastest, _) = forms.min_by(|a, b| a.1.total_cmp(&b.1))?;
                for layout in space.interleavings(&fastest) {
                    let bound_s = bound.step_s(&self.outline(&layout, &grid));
                    leads.push((layout, bound_s));
                }
            }
        }
        leads.sort_by(|a, b| a.1.total_cmp(&b.1));
        let leanest = leanest.into_iter().reduce(leaner)?;
        Some(Family { leads, leanest })
    }

    /// The layout itself if it fits, and else the least recomputation of each series that does.
    fn fitting_forms(&self, layout: &Training, grid: &Grid) -> Vec<Training> {
        let is_too_large =
            |layout: &Training| self.outline(layout, grid).memory().total() > self.usable_bytes;
        if !is_too_large(layout) {
            return vec![layout.clone()];
        }
        let first_fit = |series: Vec<Training>| {
            let first = series.partition_point(is_too_large);
            series.into_iter().nth(first)
        };
        let series = self.space.recomputations(layout);
        series.into_iter().filter_map(first_fit).collect()
    }

    /// The family's fastest layout, if that is faster than `limit_s`. An error says why the closed
    /// form refuses all of its layouts.
    fn best_of(
        &self,
        family: &Family,
        mut limit_s: f64,
        poll: &(impl Fn() -> Result<()> + Sync),
    ) -> Result<Option<Ranked>> {
        if family.bound_s() >= limit_s {
            return Ok(None);
        }
        let gpus = self.gpus_of(&family.leanest.0)?;
        let mut best = Ok(None);
        for (lead, bound_s) in &family.leads {
            if *bound_s >= limit_s {
                break;
            }
            poll()?;
            let grid = self.grid_of(lead);
            let mut bound = StepBound::new(self.fabric, &grid, &gpus);
            for layout in self.fitting_forms(lead, &grid) {
                if layout != *lead && bound.step_s(&self.outline(&layout, &grid)) >= limit_s {
                    continue;
                }
                match formula::step_s(self.fabric, &layout, &gpus) {
                    Ok(step_s) if step_s < limit_s => {
                        limit_s = step_s;
                        best = Ok(Some(Ranked { layout, step_s }));
                    }
                    Err(error) if !matches!(best, Ok(Some(_))) => best = Err(error),
                    _ => {}
                }
            }
        }
        best
    }
}
