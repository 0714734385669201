//! Checks all points of a grid before any runs, and chooses their level.

use super::{Measure, Store, Sweep, store};
use crate::error::Result;
use crate::load::{Resolved, grid::Grid};
use crate::scenario::{Level, Scenario};
use crate::study::Progress;
use crate::study::level::{common_level, level_for_search};
use rayon::prelude::*;
use std::collections::HashSet;

/// A grid in which at least one point can run.
pub(crate) struct CheckedGrid {
    grid: Grid,
    /// An error is a combination of settings that cannot be, and is skipped.
    points: Vec<Result<CheckedPoint>>,
    warnings: Vec<String>,
}

/// What is known of a point before it runs.
struct CheckedPoint {
    /// The hash of its settings as they are written.
    key: String,
    /// Its level, unless it leaves that to the sweep.
    level: Option<Level>,
    warnings: Vec<String>,
    file_warnings: Vec<String>,
}

impl CheckedGrid {
    pub(crate) fn new(grid: Grid) -> Result<Self> {
        let check = |point| {
            let draft = grid.draft(point)?;
            let mut file_warnings = Vec::new();
            match draft.resolve_apart(&mut file_warnings) {
                Err(error) if !draft.is_readable() => Err(error),
                resolved => Ok(
                    resolved.map(|Resolved { scenario, warnings }| CheckedPoint {
                        level: scenario.engine.requested_level(),
                        key: store::key(scenario),
                        warnings,
                        file_warnings,
                    }),
                ),
            }
        };
        // Collecting in two steps gives the first point's error, and not the quickest thread's.
        let results: Vec<Result<_>> = (0..grid.len()).into_par_iter().map(check).collect();
        let points = results.into_iter().collect::<Result<Vec<_>>>()?;
        refuse_useless_values(&grid, &points)?;

        let possible = || points.iter().flatten();
        let mut warnings = grid.warnings.clone();
        // A warning about a file counts even if only some points read that file.
        for warning in possible().flat_map(|point| &point.file_warnings) {
            if !warnings.contains(warning) {
                warnings.push(warning.clone());
            }
        }
        for warning in possible().take(1).flat_map(|point| &point.warnings) {
            if possible().all(|point| point.warnings.contains(warning)) {
                warnings.push(warning.clone());
            }
        }
        Ok(Self {
            grid,
            points,
            warnings,
        })
    }

    /// The scenario of the first point that can run.
    pub(crate) fn first_scenario(&self) -> Result<Scenario> {
        let first = self.points.iter().position(Result::is_ok).unwrap_or(0);
        Ok(self.grid.draft(first)?.resolve()?.scenario)
    }

    pub(crate) fn grid(&self) -> &Grid {
        &self.grid
    }

    /// Chooses the level by all points of the grid, so that every shard comes to the same.
    pub(crate) fn level(&self, store: &Store, progress: Progress<'_>) -> Result<Level> {
        self.stored_level(store, "sweep", || common_level(self.scenarios(), progress))
    }

    /// The same for a search of points like these, which has less time for each.
    pub(crate) fn level_for_search(&self, store: &Store, progress: Progress<'_>) -> Result<Level> {
        self.stored_level(store, "search", || {
            level_for_search(self.scenarios(), progress)
        })
    }

    fn stored_level(
        &self,
        store: &Store,
        study: &str,
        choose: impl FnOnce() -> Result<Level>,
    ) -> Result<Level> {
        let keys = self.points.iter().flatten().map(|point| &point.key[..]);
        let grid_key = store::hash(&keys.chain([study]).collect::<String>());
        if let Some(level) = store.load_level(&grid_key) {
            return Ok(level);
        }
        let level = choose()?;
        store.save_level(&grid_key, level)?;
        Ok(level)
    }

    fn scenarios(&self) -> impl ParallelIterator<Item = Scenario> {
        let resolve = |point| self.grid.draft(point)?.resolve();
        let resolved = (0..self.grid.len()).into_par_iter().flat_map(resolve);
        resolved.map(|point| point.scenario)
    }

    /// `level` is what `auto` stands for.
    pub(crate) fn into_sweep(self, level: Level, measure: Measure) -> Sweep {
        let key = |point: CheckedPoint| measure.key(&point.key, point.level.unwrap_or(level));
        Sweep {
            keys: (self.points.into_iter())
                .map(|point| point.map(key))
                .collect(),
            grid: self.grid,
            level,
            measure,
            warnings: self.warnings,
        }
    }
}

/// Refuses a grid in which no point can run, and a value that is out of range wherever it is used.
fn refuse_useless_values(grid: &Grid, points: &[Result<CheckedPoint>]) -> Result<()> {
    let values_of = |point: usize| grid.position(point).into_iter().enumerate();
    let possible = (0..points.len()).filter(|&point| points[point].is_ok());
    let useful: HashSet<(usize, usize)> = possible.flat_map(values_of).collect();
    for (point, checked) in points.iter().enumerate() {
        if let Err(error) = checked
            && (useful.is_empty() || error.is_out_of_range())
            && !values_of(point).all(|value| useful.contains(&value))
        {
            return Err(error.clone());
        }
    }
    Ok(())
}
