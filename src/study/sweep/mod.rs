//! Runs the points of a grid, and keeps each one as soon as it is finished.

pub(crate) mod slurm;
mod store;

pub(crate) use store::{Record, Scalars, Store};

use super::repeats::{Summary, simulate};
use super::{Parts, Progress};
use crate::error::{Error, ErrorKind, Result};
use crate::load::{Resolved, grid::Grid};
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
        match text
            .split_once('/')
            .map(|(index, count)| (index.trim().parse(), count.trim().parse()))
        {
            Some((Ok(index), Ok(count))) if index < count => Ok(Self { index, count }),
            _ => Err("write I/N with I from 0 to N-1, such as 0/4"),
        }
    }
}

/// A grid whose points have all been checked.
pub(crate) struct Sweep {
    pub(crate) grid: Grid,
    /// By point: the name of its record.
    keys: Vec<String>,
    /// About the settings. A key that matters at any point earns none.
    pub(crate) warnings: Vec<String>,
}

impl Sweep {
    pub(crate) fn new(grid: Grid) -> Result<Self> {
        let check = |point| {
            grid.draft(point)?
                .resolve()
                .map(|found| (store::key(found.scenario), found.warnings))
        };
        let checked: Vec<Result<_>> = (0..grid.len()).into_par_iter().map(check).collect();
        let (keys, warnings): (Vec<String>, Vec<Vec<String>>) =
            checked.into_iter().collect::<Result<_>>()?;
        let everywhere = warnings[0]
            .iter()
            .filter(|warning| warnings.iter().all(|own| own.contains(warning)));
        let warnings = grid.warnings.iter().chain(everywhere).cloned().collect();
        Ok(Self {
            grid,
            keys,
            warnings,
        })
    }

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
        let mut seen = HashSet::new();
        let distinct: Vec<usize> = points
            .iter()
            .copied()
            .filter(|&point| seen.insert(&self.keys[point]))
            .collect();
        let (parts, next) = (Parts::new(progress, distinct.len()), AtomicUsize::new(0));
        // A thread finishes its point before it takes another, and helps with others' repeats when none is left.
        let work = |_: rayon::BroadcastContext<'_>| loop {
            let turn = next.fetch_add(1, Ordering::Relaxed);
            let Some(&point) = distinct.get(turn) else {
                return Ok(());
            };
            let record = self.simulate(point, measure, &|share| parts.report(turn, share));
            let saved = record.and_then(|record| store.save(&self.keys[point], &record));
            saved.inspect_err(|_| next.store(distinct.len(), Ordering::Relaxed))?;
            parts.report(turn, 1.0)?;
        };
        rayon::broadcast(work).into_iter().collect()
    }

    /// Why the first point's settings cannot be simulated, with the file and line, which records leave out.
    pub(crate) fn refusal(&self) -> Error {
        let outcome = self.grid.draft(0).and_then(|draft| {
            let scenario = draft.resolve()?.scenario;
            simulate(&scenario, Recording::default(), &|_| Ok(()))
                .map(drop)
                .map_err(|error| draft.locate(error))
        });
        outcome.err().unwrap_or_else(|| {
            Error::input("the stored points are at odds with the scenario; choose another --out")
        })
    }

    fn simulate(
        &self,
        point: usize,
        measure: fn(&Summary<'_>) -> Scalars,
        progress: Progress<'_>,
    ) -> Result<Record> {
        let Resolved { scenario, .. } = self.grid.draft(point)?.resolve()?;
        if store::key(scenario.clone()) != self.keys[point] {
            return Err(Error::input(
                "a file that the scenario names changed during the sweep; start it again",
            ));
        }
        Ok(match simulate(&scenario, Recording::default(), progress) {
            Ok(summary) => Record {
                scalars: measure(&summary),
                warnings: summary.warnings,
                ..Record::default()
            },
            Err(error) if error.is_cancelled() => return Err(error),
            Err(error) => Record {
                failure: Some(error.to_string()),
                is_bad_input: error.kind() == ErrorKind::Input,
                ..Record::default()
            },
        })
    }
}
