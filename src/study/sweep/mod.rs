//! Runs the points of a grid, and keeps each one as soon as it is finished.

pub(crate) mod slurm;
mod store;
mod unfinished;
mod work;

pub(crate) use store::{Record, Scalars, Store};

use super::level::{at_level, common_level, level_for_search};
use super::repeats::{Summary, simulate};
use super::{Parts, Progress};
use crate::error::{Error, ErrorKind, Result};
use crate::load::{grid::Grid, text};
use crate::scenario::{Level, Scenario};
use crate::simulation::Recording;
use rayon::prelude::*;
use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Every `count`th point, from `index` on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shard {
    index: usize,
    count: usize,
}

impl Shard {
    pub(crate) const WHOLE: Self = Self { index: 0, count: 1 };
}

impl std::str::FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Some((index, count)) = text.split_once('/')
            && let Ok(index) = index.trim().parse()
            && let Ok(count) = count.trim().parse()
            && index < count
        {
            return Ok(Self { index, count });
        }
        Err("write I/N with I from 0 to N-1, such as 0/4")
    }
}

/// A grid whose points have all been checked.
pub(crate) struct CheckedGrid {
    grid: Grid,
    points: Vec<CheckedPoint>,
    warnings: Vec<String>,
}

/// What is known of a point before it runs.
struct CheckedPoint {
    /// The hash of its settings as they are written.
    key: String,
    /// Whether it leaves the choice of its level to the sweep.
    is_automatic: bool,
    warnings: Vec<String>,
}

impl CheckedPoint {
    fn new(scenario: Scenario, warnings: Vec<String>) -> Self {
        Self {
            is_automatic: scenario.engine.requested_level().is_none(),
            key: store::key(scenario),
            warnings,
        }
    }

    /// The name of its record. A point that was run at another level, as part of another grid, has
    /// another name and so runs again.
    fn key_at(&self, level: Level) -> String {
        if self.is_automatic {
            store::hash(&format!("{} {level}", self.key))
        } else {
            self.key.clone()
        }
    }
}

/// A checked grid, and the level that its points run at.
pub(crate) struct Sweep {
    pub(crate) grid: Grid,
    /// What `auto` stands for at every point.
    pub(crate) level: Level,
    /// The name of each point's record.
    keys: Vec<String>,
    /// The warnings about the settings that hold at every point.
    pub(crate) warnings: Vec<String>,
}

impl CheckedGrid {
    pub(crate) fn new(grid: Grid) -> Result<Self> {
        let check = |point| {
            let resolved = grid.draft(point)?.resolve()?;
            Ok(CheckedPoint::new(resolved.scenario, resolved.warnings))
        };
        // Collecting in two steps gives the first point's error, and not the quickest thread's.
        let results: Vec<Result<CheckedPoint>> =
            (0..grid.len()).into_par_iter().map(check).collect();
        let points: Vec<CheckedPoint> = results.into_iter().collect::<Result<_>>()?;

        let mut warnings = grid.warnings.clone();
        for warning in &points[0].warnings {
            if points.iter().all(|point| point.warnings.contains(warning)) {
                warnings.push(warning.clone());
            }
        }
        // A file's encoding is worth a warning even if only some points read that file.
        for warning in points.iter().flat_map(|point| &point.warnings) {
            if text::is_encoding_warning(warning) && !warnings.contains(warning) {
                warnings.push(warning.clone());
            }
        }
        Ok(Self {
            grid,
            points,
            warnings,
        })
    }

    /// Chooses the level by all points of the grid, so that every shard comes to the same.
    pub(crate) fn into_sweep(self, store: &Store, progress: Progress<'_>) -> Result<Sweep> {
        self.at_level(store, |grid| common_level(scenarios(grid), progress))
    }

    /// The same for one round of a search, which has less time for each point.
    pub(crate) fn into_round(self, store: &Store, progress: Progress<'_>) -> Result<Sweep> {
        self.at_level(store, |grid| level_for_search(scenarios(grid), progress))
    }

    fn at_level(self, store: &Store, choose: impl Fn(&Grid) -> Result<Level>) -> Result<Sweep> {
        let all_keys: String = self.points.iter().map(|point| &point.key[..]).collect();
        let grid_key = store::hash(&all_keys);
        let level = match store.load_level(&grid_key) {
            Some(level) => level,
            None => {
                let level = choose(&self.grid)?;
                store.save_level(&grid_key, level)?;
                level
            }
        };
        Ok(Sweep {
            keys: self
                .points
                .iter()
                .map(|point| point.key_at(level))
                .collect(),
            grid: self.grid,
            level,
            warnings: self.warnings,
        })
    }
}

fn scenarios(grid: &Grid) -> impl ParallelIterator<Item = Scenario> {
    let resolve = |point| grid.draft(point)?.resolve();
    let resolved = (0..grid.len()).into_par_iter().flat_map(resolve);
    resolved.map(|point| point.scenario)
}

impl Sweep {
    pub(crate) fn points(&self, shard: Shard) -> impl Iterator<Item = usize> + use<> {
        (shard.index..self.keys.len()).step_by(shard.count)
    }

    pub(crate) fn record(&self, store: &Store, point: usize) -> Option<Record> {
        store.load(&self.keys[point])
    }

    pub(crate) fn missing(&self, store: &Store, shard: Shard) -> Vec<usize> {
        self.points(shard)
            .filter(|&point| self.record(store, point).is_none())
            .collect()
    }

    /// Runs `points` on the threads of the current pool. `measure` says what is kept of each.
    pub(crate) fn run(
        &self,
        store: &Store,
        points: &[usize],
        measure: fn(&Summary<'_>) -> Scalars,
        progress: Progress<'_>,
    ) -> Result<()> {
        // Points with equal settings share a record, and so run once.
        let mut seen = HashSet::new();
        let mut distinct = points.to_vec();
        distinct.retain(|&point| seen.insert(&self.keys[point]));

        let parts = Parts::new(progress, distinct.len());
        let run_and_save = |turn: usize| {
            let point = distinct[turn];
            let record = self.simulate(point, measure, &|share| parts.report(turn, share))?;
            store.save(&self.keys[point], &record)?;
            parts.report(turn, 1.0)
        };
        // A thread finishes its point before it takes another. When none is left, it helps with
        // the repeats of other threads' points.
        let next_turn = AtomicUsize::new(0);
        let work = |_: rayon::BroadcastContext<'_>| loop {
            let turn = next_turn.fetch_add(1, Ordering::Relaxed);
            if turn >= distinct.len() {
                return Ok(());
            }
            if let Err(error) = run_and_save(turn) {
                // The other threads then start no further points.
                next_turn.store(distinct.len(), Ordering::Relaxed);
                return Err(error);
            }
        };
        rayon::broadcast(work).into_iter().collect()
    }

    /// Why the first point cannot be simulated, with the file and line that its record leaves out.
    pub(crate) fn first_error(&self, progress: Progress<'_>) -> Error {
        match self.try_first_point(progress) {
            Err(error) => error,
            Ok(()) => Error::input(
                "the stored points are at odds with the scenario; choose another --out",
            ),
        }
    }

    fn try_first_point(&self, progress: Progress<'_>) -> Result<()> {
        let draft = self.grid.draft(0)?;
        let scenario = at_level(draft.resolve()?.scenario, self.level);
        simulate(&scenario, Recording::default(), progress).map_err(|error| draft.locate(error))?;
        Ok(())
    }

    fn simulate(
        &self,
        point: usize,
        measure: fn(&Summary<'_>) -> Scalars,
        progress: Progress<'_>,
    ) -> Result<Record> {
        let scenario = self.grid.draft(point)?.resolve()?.scenario;
        if CheckedPoint::new(scenario.clone(), Vec::new()).key_at(self.level) != self.keys[point] {
            return Err(Error::input(
                "a file that the scenario names changed during the sweep; start it again",
            ));
        }
        let scenario = at_level(scenario, self.level);
        match simulate(&scenario, Recording::default(), progress) {
            Ok(summary) => Ok(Record {
                is_one_draw: scenario.is_random() && summary.repeats.len() == 1,
                work: store::hash(&work::describe(&scenario)),
                scalars: measure(&summary),
                level: Some(summary.fabric.level),
                caveats: summary.caveats,
                warnings: summary.warnings,
                ..Record::default()
            }),
            // A record would keep a resumed sweep from running the point.
            Err(error) if error.is_cancelled() => Err(error),
            Err(error) => Ok(Record {
                failure: Some(error.to_string()),
                is_bad_input: error.kind() == ErrorKind::Input,
                ..Record::default()
            }),
        }
    }
}
