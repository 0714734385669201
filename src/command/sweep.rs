//! `sweep`: runs all points of a grid into a folder, and merges them into a table and a page.

use super::documents::{Destination, Documents, in_folder};
use super::observer::{announce, stage};
use super::runner::{self, Assignment, Runner};
use super::{Observer, Output, Report, Verdict};
use crate::error::Result;
use crate::load::Draft;
use crate::load::grid::Grid;
use crate::report::fidelity::section;
use crate::report::html::Page;
use crate::report::studies::sweep::{MEASURE, Results, TABLE, View, is_output};
use crate::scenario::Scenario;
use crate::study::sweep::{CheckedGrid, Shard, Store, Sweep};
use std::path::{Path, PathBuf};

pub(crate) struct Request {
    pub(crate) scenario: Draft,
    /// The folder for the finished points and the merged files. Without one, nothing is kept.
    pub(crate) folder: Option<PathBuf>,
    pub(crate) runner: runner::Options,
    /// A second copy of the page that the folder gets. In memory, the table comes with it.
    pub(crate) page: Option<Destination>,
}

impl Request {
    /// A cancelled sweep keeps its finished points, and goes on from them when it is run again.
    pub(crate) fn execute(self, observer: &dyn Observer) -> Result<Output> {
        let runner = self
            .runner
            .runner(self.folder.as_deref(), |folder| Assignment {
                command: "sweep".to_owned(),
                scenario: self.scenario.clone(),
                options: toml::Table::new(),
                folder,
            })?;
        let sweep = |folder: &Path| self.run_and_merge(&runner, folder, observer);
        runner.install(|| in_folder(self.folder.as_deref(), sweep))
    }

    fn run_and_merge(
        &self,
        runner: &Runner,
        folder: &Path,
        observer: &dyn Observer,
    ) -> Result<Output> {
        let grid = CheckedGrid::new(Grid::of(&self.scenario)?)?;
        let first = grid.first_scenario()?;
        let view = View::of(grid.grid(), &first).map_err(|error| self.scenario.locate(error))?;
        let store = Store::open(folder, is_output)?;
        let mut documents = Documents::default();
        let page_place = documents.reserve_page_beside(self.page.as_ref(), &store)?;
        let is_shard = runner.shard().is_some();
        // A shard starts while others write, so it leaves this until all points are there.
        if !is_shard {
            store.remove_abandoned_files();
        }

        let level = stage(observer, |progress| grid.level(&store, progress))?;
        let sweep = grid.into_sweep(level, MEASURE);
        let shard = runner.shard().unwrap_or(Shard::WHOLE);
        let missing = sweep.missing(&store, shard);
        let mut warnings = sweep.warnings.clone();
        warnings.extend(stage(observer, |progress| {
            runner.run(&sweep, &store, &missing, observer, &|_, _| (), progress)
        })?);

        let reused = sweep.possible_points(shard).count() - missing.len();
        let results = load_results(&sweep, &store, view, reused, observer)?;
        warnings.extend(results.warnings());
        let is_complete = results.missing() == 0;
        // Only a shard may leave points to others.
        let is_final = is_complete || !is_shard;
        let lacks_points = is_final && !is_complete;
        if lacks_points {
            warnings.push(format!(
                "{} of the points did not run; run the same command again to simulate only the missing points",
                results.missing()
            ));
        }

        if is_final {
            if self.folder.is_some() {
                let page = self.page(&first, &results).warnings(&warnings);
                store.publish(&results.files(page))?;
                store.remove_abandoned_files();
            }
            if let Some(Destination::Memory) = self.page {
                documents.keep(TABLE, results.csv().into_bytes());
            }
            if let Some(place) = &page_place {
                documents.write_page(place, self.page(&first, &results), &warnings)?;
            }
        }
        let text = results.text(self.folder.as_deref(), is_final);
        let report = Report::of_study(&warnings, &results.json(), text, &results.fidelity());
        announce(observer, &report)?;
        Ok(Output {
            report,
            documents: documents.finish(),
            verdict: Verdict::of_check(!lacks_points),
        })
    }

    fn page(&self, first: &Scenario, results: &Results<'_>) -> Page {
        let path = Path::new(self.scenario.name());
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let title = first.description.as_deref().unwrap_or(&file_name);
        (results.page(title, first)).section(section(&results.fidelity()))
    }
}

/// Reads all points back from the folder. If none can be built, the input itself is at fault.
fn load_results<'a>(
    sweep: &'a Sweep,
    store: &Store,
    view: View,
    reused: usize,
    observer: &dyn Observer,
) -> Result<Results<'a>> {
    let records: Vec<_> = sweep
        .points(Shard::WHOLE)
        .map(|point| sweep.record(store, point))
        .collect();
    let is_all_bad_input = records
        .iter()
        .all(|record| record.as_ref().is_some_and(|record| record.is_bad_input));
    if is_all_bad_input {
        return stage(observer, |progress| Err(sweep.first_error(progress)));
    }
    Ok(Results::new(&sweep.grid, records, view, reused))
}
