//! `design`: searches fabrics for a scenario's jobs, and says which to buy.

use super::documents::{Destination, Documents, in_folder};
use super::observer::{announce, stage, stop_if_cancelled};
use super::runner::Runner;
use super::{Observer, Output, Report, Verdict};
use crate::error::Result;
use crate::load::Draft;
use crate::load::grid::Grid;
use crate::report::design::{Answer, is_output};
use crate::study::design::{Candidates, Search, Stop, Trial};
use crate::study::sweep::{CheckedGrid, Record, Shard, Store, Sweep};
use crate::units::Share;
use std::path::{Path, PathBuf};

pub(crate) const DEFAULT_MAX_SLOWDOWN: Share = Share(0.05);

pub(crate) struct Request {
    pub(crate) scenario: Draft,
    /// How much longer than the fastest fabric the choice may take.
    pub(crate) max_slowdown: Share,
    /// The folder for the finished points and the page. Without one, nothing is kept.
    pub(crate) folder: Option<PathBuf>,
    pub(crate) runner: Runner,
    pub(crate) page: Option<Destination>,
}

impl Request {
    pub(crate) fn execute(self, observer: &dyn Observer) -> Result<Output> {
        let search = |folder: &Path| self.search_in(folder, observer);
        self.runner
            .install(|| in_folder(self.folder.as_deref(), search))
    }

    fn search_in(&self, folder: &Path, observer: &dyn Observer) -> Result<Output> {
        let resolved = self.scenario.resolve()?;
        let candidates = stage(observer, |progress| {
            Candidates::of(&resolved.scenario, progress)
        })
        .map_err(|error| self.scenario.locate(error))?;
        let store = Store::open(folder, is_output)?;
        let mut documents = Documents::default();
        let page_place = documents.reserve_page_beside(self.page.as_ref(), &store)?;
        let search = Search {
            draft: &self.scenario,
            scenario: &resolved.scenario,
            max_slowdown: self.max_slowdown.0,
            run_round: &|grid| self.run_round(grid, &store, observer),
            poll: &|| stop_if_cancelled(observer),
        };
        let design = match search.design(candidates) {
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

    /// A shard ends the search with the first round that has work left.
    fn run_round(
        &self,
        grid: Grid,
        store: &Store,
        observer: &dyn Observer,
    ) -> Result<(Sweep, Vec<Record>), Stop> {
        let grid = CheckedGrid::new(grid)?;
        let sweep = stage(observer, |progress| grid.into_round(store, progress))?;
        let own = sweep.missing(store, self.runner.shard().unwrap_or(Shard::WHOLE));
        for death in self
            .runner
            .run(&sweep, store, &own, Trial::measure, observer)?
        {
            observer.note(&death);
        }
        let points = sweep.points(Shard::WHOLE);
        let records: Vec<Record> = points
            .filter_map(|point| sweep.record(store, point))
            .collect();
        let missing = sweep.grid.len() - records.len();
        if missing > 0 || (self.runner.shard().is_some() && !own.is_empty()) {
            return Err(Stop::Unfinished(missing));
        }
        Ok((sweep, records))
    }

    fn unfinished(&self, missing: usize, observer: &dyn Observer) -> Result<Output> {
        let text = format!(
            "The search is not finished, and {missing} of this round's points are still to run.\n\
             The same command without --shard goes on from here.\n"
        );
        let report = Report::new(&[], &serde_json::json!({ "missing": missing }), text);
        announce(observer, &report)?;
        Ok(Output {
            verdict: Verdict::of_check(self.runner.shard().is_some()),
            ..Output::of(report)
        })
    }
}
