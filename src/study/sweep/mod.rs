//! Runs the points of a grid, and keeps each one as soon as it is finished.

mod checked;
pub(crate) mod slurm;
mod store;
mod unfinished;
mod work;

pub(crate) use checked::CheckedGrid;
pub(crate) use store::{Record, Scalars, Store};

use super::level::at_level;
use super::repeats::{Summary, simulate};
use super::{Parts, Progress};
use crate::error::{Error, ErrorKind, Result};
use crate::load::grid::Grid;
use crate::scenario::{Level, Scenario};
use crate::simulation::Recording;
use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Every `count`th point, from `index` on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Shard {
    index: usize,
    count: usize,
}

impl Shard {
    pub(crate) const WHOLE: Self = Self { index: 0, count: 1 };
}

impl TryFrom<String> for Shard {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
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

/// What a study runs for each point, and keeps of that.
#[derive(Clone, Copy)]
pub(crate) struct Measure {
    /// Records of different measures have different keys.
    pub(crate) name: &'static str,
    pub(crate) run: fn(&Scenario, Progress<'_>) -> Result<Record>,
}

impl Measure {
    /// The name of a point's record. A point that was run at another level, as part of another
    /// grid, has another name and so runs again.
    fn key(self, settings_key: &str, level: Level) -> String {
        store::hash(&format!("{} {settings_key} {level}", self.name))
    }
}

impl Record {
    /// The record of a finished point, of which `scalars` are kept.
    pub(crate) fn of(summary: Summary<'_>, scalars: Scalars) -> Self {
        let scenario = summary.fabric.scenario;
        Self {
            is_one_draw: scenario.is_random() && summary.repeats.len() == 1,
            work: store::hash(&work::describe(scenario)),
            scalars,
            level: Some(summary.fabric.level),
            caveats: summary.caveats,
            warnings: summary.warnings,
            ..Self::default()
        }
    }

    fn of_failure(error: &Error) -> Self {
        Self {
            failure: Some(error.to_string()),
            is_bad_input: error.kind() == ErrorKind::Input,
            ..Self::default()
        }
    }
}

/// Is given a point's index and its record.
pub(crate) type OnSaved<'a> = &'a (dyn Fn(usize, Record) + Sync);

/// A checked grid, and the level that its points run at.
pub(crate) struct Sweep {
    pub(crate) grid: Grid,
    /// What `auto` stands for at every point.
    pub(crate) level: Level,
    measure: Measure,
    /// The name of each point's record, or why its settings contradict each other.
    keys: Vec<Result<String>>,
    /// The warnings about the settings that hold at every point.
    pub(crate) warnings: Vec<String>,
}

impl Sweep {
    pub(crate) fn points(&self, shard: Shard) -> impl Iterator<Item = usize> + use<> {
        (shard.index..self.keys.len()).step_by(shard.count)
    }

    /// The points whose settings do not contradict each other. The whole grid has at least one.
    pub(crate) fn possible_points(&self, shard: Shard) -> impl Iterator<Item = usize> {
        self.points(shard).filter(|&point| self.keys[point].is_ok())
    }

    pub(crate) fn record(&self, store: &Store, point: usize) -> Option<Record> {
        match &self.keys[point] {
            Ok(key) => store.load(key),
            Err(conflict) => Some(Record {
                failure: Some(format!("skipped: {}", conflict.clone().without_place())),
                ..Record::of_failure(conflict)
            }),
        }
    }

    pub(crate) fn missing(&self, store: &Store, shard: Shard) -> Vec<usize> {
        self.points(shard)
            .filter(|&point| self.record(store, point).is_none())
            .collect()
    }

    /// Runs `points` on the threads of the current pool. `on_saved` hears of each as it ends.
    pub(crate) fn run(
        &self,
        store: &Store,
        points: &[usize],
        on_saved: OnSaved<'_>,
        progress: Progress<'_>,
    ) -> Result<()> {
        // Points with equal settings share a record, and so run once.
        let mut seen = HashSet::new();
        let distinct: Vec<(usize, &String)> = points
            .iter()
            .filter_map(|&point| Some((point, self.keys[point].as_ref().ok()?)))
            .filter(|&(_, key)| seen.insert(key))
            .collect();

        let parts = Parts::new(progress, distinct.len());
        let run_and_save = |turn: usize| {
            let (point, key) = distinct[turn];
            let record = self.simulate(point, key, &|share| parts.report(turn, share))?;
            store.save(key, &record)?;
            on_saved(point, record);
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
            Ok(()) => {
                Error::input("the stored points do not match the scenario; choose another --out")
            }
        }
    }

    fn try_first_point(&self, progress: Progress<'_>) -> Result<()> {
        let draft = self.grid.draft(0)?;
        let scenario = at_level(draft.resolve()?.scenario, self.level);
        simulate(&scenario, Recording::default(), progress).map_err(|error| draft.locate(error))?;
        Ok(())
    }

    fn simulate(&self, point: usize, key: &str, progress: Progress<'_>) -> Result<Record> {
        let scenario = self.grid.draft(point)?.resolve()?.scenario;
        let level = scenario.engine.requested_level().unwrap_or(self.level);
        if self.measure.key(&store::key(scenario.clone()), level) != key {
            return Err(Error::input(
                "a file that the scenario names changed during the sweep; start it again",
            ));
        }
        match (self.measure.run)(&at_level(scenario, self.level), progress) {
            // A record would keep a resumed sweep from running the point.
            Err(error) if !error.is_cancelled() => Ok(Record::of_failure(&error)),
            result => result,
        }
    }
}
