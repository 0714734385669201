//! `design`: searches fabrics for a scenario's jobs, and says which to buy.

use super::documents::{Destination, Documents, in_folder};
use super::observer::{announce, stage};
use super::runner::{self, Assignment, Runner};
use super::{Observer, Output, Report, Verdict};
use crate::error::Result;
use crate::load::Draft;
use crate::load::grid::Grid;
use crate::report::design::{Answer, fabric_json, is_output};
use crate::scenario::Level;
use crate::study::Progress;
use crate::study::design::{Round, Rounds, Search, Space, Stop, Trial};
use crate::study::sweep::{CheckedGrid, Record, Shard, Store};
use crate::units::Share;
use std::cell::Cell;
use std::path::{Path, PathBuf};

#[derive(Default, serde::Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Options {
    /// Choose the cheapest fabric that is at most this much slower than the fastest, such as 2% [default: the least total cost if cost.gpu_hour is set, else 5%]
    #[cfg_attr(
        feature = "cli",
        arg(long, value_name = "SHARE", allow_hyphen_values = true)
    )]
    max_slowdown: Option<Share>,
}

pub(crate) struct Request {
    pub(crate) scenario: Draft,
    pub(crate) options: Options,
    /// The folder for the finished points and the page. Without one, nothing is kept.
    pub(crate) folder: Option<PathBuf>,
    pub(crate) runner: runner::Options,
    pub(crate) page: Option<Destination>,
}

impl Request {
    pub(crate) fn execute(self, observer: &dyn Observer) -> Result<Output> {
        let limit = self
            .options
            .max_slowdown
            .map(|share| ("max_slowdown".to_owned(), share.0.into()));
        let runner = self
            .runner
            .runner(self.folder.as_deref(), |folder| Assignment {
                command: "design".to_owned(),
                scenario: self.scenario.clone(),
                options: limit.into_iter().collect(),
                folder,
            })?;
        let search = |folder: &Path| self.search_in(&runner, folder, observer);
        runner.install(|| in_folder(self.folder.as_deref(), search))
    }

    fn search_in(&self, runner: &Runner, folder: &Path, observer: &dyn Observer) -> Result<Output> {
        let resolved = self.scenario.resolve()?;
        let scenario = &resolved.scenario;
        let space = stage(observer, |progress| {
            Search::check(scenario)?;
            Space::of(&self.scenario, scenario, progress)
        })
        .map_err(|error| self.scenario.locate(error))?;
        let store = Store::open(folder, is_output)?;
        let mut documents = Documents::default();
        let page_place = documents.reserve_page_beside(self.page.as_ref(), &store)?;
        let searched = stage(observer, |progress| {
            let rounds = StoredRounds {
                runner,
                store: &store,
                observer,
                progress,
                share_done: Cell::new(0.0),
            };
            let limit = self.options.max_slowdown.map(|share| share.0);
            Ok(Search::new(&self.scenario, scenario, space, limit, &rounds)?.design())
        })?;
        let design = match searched {
            Ok(design) => design,
            Err(Stop::Failed(error)) => return Err(error),
            Err(Stop::Unfinished(missing)) => return self.unfinished(missing, observer),
        };

        let answer = Answer::new(&design);
        let warnings = [resolved.warnings.clone(), answer.warnings()].concat();
        if self.folder.is_some() {
            store.publish(&answer.files(answer.page().warnings(&warnings)))?;
            store.remove_abandoned_files();
        }
        if let Some(place) = &page_place {
            documents.write_page(place, answer.page(), &warnings)?;
        }
        let text = answer.text(self.folder.as_deref());
        let report = Report::of_study(&warnings, &answer.json(), text, &answer.fidelity());
        announce(observer, &report)?;
        Ok(Output {
            report,
            documents: documents.finish(),
            verdict: Verdict::Done,
        })
    }

    fn unfinished(&self, missing: usize, observer: &dyn Observer) -> Result<Output> {
        let text = format!(
            "The search is not finished, and {missing} of this round's points are still to run.\n\
             The same command without --shard goes on from here.\n"
        );
        let report = Report::new(&[], &serde_json::json!({ "missing": missing }), text);
        announce(observer, &report)?;
        Ok(Output {
            verdict: Verdict::of_check(self.runner.shard.is_some()),
            ..Output::of(report)
        })
    }
}

/// Runs a search's rounds into a folder, and turns their progress into that of the whole search.
struct StoredRounds<'a> {
    runner: &'a Runner,
    store: &'a Store,
    observer: &'a dyn Observer,
    progress: Progress<'a>,
    /// Stored points count for nothing, so that a resumed search has a true pace.
    share_done: Cell<f64>,
}

impl Rounds for StoredRounds<'_> {
    fn level(&self, grid: Grid) -> Result<Level> {
        let share = self.share_done.get();
        let progress = self.progress;
        CheckedGrid::new(grid)?.level_for_search(self.store, &|_| progress(share))
    }

    /// A shard ends the search with the first round that has work left.
    fn run(&self, round: Round) -> Result<Vec<Record>, Stop> {
        let sweep = CheckedGrid::new(round.grid)?.into_sweep(round.level, round.measure);
        let own = sweep.missing(self.store, self.runner.shard().unwrap_or(Shard::WHOLE));
        let before = self.share_done.get();
        let part =
            (1.0 - before) * own.len() as f64 / (own.len() + round.later_points).max(1) as f64;
        let progress = self.progress;
        let report = |share: f64| progress(before + part * share);
        let observer = self.observer;
        let on_saved = |point: usize, record: Record| {
            if let Some(candidate) = round.candidates.get(point)
                && let Ok(trial) = Trial::read(record)
            {
                observer.partial_result(fabric_json(candidate, &trial));
            }
        };
        for death in self
            .runner
            .run(&sweep, self.store, &own, observer, &on_saved, &report)?
        {
            self.observer.note(&death);
        }
        self.share_done.set(before + part);
        let points = sweep.points(Shard::WHOLE);
        let records: Vec<Record> = points
            .filter_map(|point| sweep.record(self.store, point))
            .collect();
        let missing = sweep.grid.len() - records.len();
        if missing > 0 || (self.runner.shard().is_some() && !own.is_empty()) {
            return Err(Stop::Unfinished(missing));
        }
        Ok(records)
    }

    fn poll(&self) -> Result<()> {
        (self.progress)(self.share_done.get())
    }
}
