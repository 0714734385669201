//! `sweep`: runs all points of a grid into a folder, and merges them into a table and a page.

use super::documents::{Destination, Documents, Reserved, written_twice};
use super::observer::{announce, stage};
use super::{Observer, Output, Report, Verdict};
use crate::error::{Error, Result};
use crate::load::Draft;
use crate::load::grid::Grid;
use crate::report::fidelity::section;
use crate::report::html::Page;
use crate::report::studies::sweep::{Results, is_output, measure};
use crate::study::sweep::slurm::{Job, Submission};
use crate::study::sweep::{CheckedGrid, Shard, Store, Sweep};
use std::path::{Path, PathBuf};

pub(crate) struct Request {
    pub(crate) scenario: Draft,
    /// The folder for the finished points and the merged files.
    pub(crate) folder: PathBuf,
    pub(crate) runner: Runner,
    /// A second copy of the page that the folder gets.
    pub(crate) page: Option<Destination>,
}

/// Where the points run.
pub(crate) enum Runner {
    Local {
        /// All cores, if none is given.
        threads: Option<usize>,
        /// The points to run, if other processes run the rest.
        shard: Option<Shard>,
    },
    Slurm(Submission),
}

impl Request {
    /// A cancelled sweep keeps its finished points, and goes on from them when it is run again.
    pub(crate) fn execute(self, observer: &dyn Observer) -> Result<Output> {
        let mut pool = rayon::ThreadPoolBuilder::new();
        if let Runner::Local {
            threads: Some(threads),
            ..
        } = self.runner
        {
            pool = pool.num_threads(threads);
        }
        let pool = pool.build().map_err(|error| {
            Error::input(format!("cannot start the threads: {error}; lower --jobs"))
        })?;
        pool.install(|| self.run_and_merge(observer))
    }

    fn run_and_merge(&self, observer: &dyn Observer) -> Result<Output> {
        let grid = CheckedGrid::new(Grid::of(&self.scenario)?)?;
        let store = Store::open(&self.folder, is_output)?;
        let mut documents = Documents::default();
        let page_place = self.reserve_page(&store, &mut documents)?;
        let is_shard = self.shard().is_some();
        // A shard starts while others write, so it leaves this until all points are there.
        if !is_shard {
            store.remove_abandoned_files();
        }

        let sweep = stage(observer, |progress| grid.into_sweep(&store, progress))?;
        let shard = self.shard().unwrap_or(Shard::WHOLE);
        let missing = sweep.missing(&store, shard);
        let mut warnings = sweep.warnings.clone();
        warnings.extend(self.run_points(&sweep, &store, &missing, observer)?);

        let reused = sweep.points(shard).count() - missing.len();
        let results = load_results(&sweep, &store, reused, observer)?;
        warnings.extend(results.warnings());
        let is_complete = results.missing() == 0;
        // Only a shard may leave points to others.
        let is_final = is_complete || !is_shard;
        let lacks_points = is_final && !is_complete;
        if lacks_points {
            warnings.push(format!(
                "{} of the points did not run; the same command runs those alone",
                results.missing()
            ));
        }

        if is_final {
            let page = self.page(&sweep, &results)?.warnings(&warnings);
            store.publish(&results.files(page))?;
            store.remove_abandoned_files();
            if let Some(place) = &page_place {
                documents.write_page(place, self.page(&sweep, &results)?, &warnings)?;
            }
        }
        let text = results.text(&self.folder, is_final);
        let report = Report::of_study(&warnings, &results.json(), text, &results.fidelity());
        announce(observer, &report)?;
        Ok(Output {
            report,
            documents: documents.finish(),
            verdict: Verdict::of_check(!lacks_points),
        })
    }

    fn shard(&self) -> Option<Shard> {
        match self.runner {
            Runner::Local { shard, .. } => shard,
            Runner::Slurm(_) => None,
        }
    }

    /// The page may lie in the sweep's folder, but not in place of one of the sweep's own files.
    fn reserve_page(&self, store: &Store, documents: &mut Documents) -> Result<Option<Reserved>> {
        let place = documents.reserve_page(self.page.as_ref())?;
        if let Some(Destination::Path(path)) = &self.page
            && let Some(Reserved::File(file)) = &place
            && store.may_write(file)
        {
            return Err(written_twice(path, "--out", "--html"));
        }
        Ok(place)
    }

    /// Returns a warning for each Slurm task that died.
    fn run_points(
        &self,
        sweep: &Sweep,
        store: &Store,
        points: &[usize],
        observer: &dyn Observer,
    ) -> Result<Vec<String>> {
        let on_submit = |job: &Job| {
            observer.note(&format!(
                "waiting for Slurm job {}; it outlives this command, and `{}` stops it",
                job.id,
                job.cancel_command()
            ));
        };
        stage(observer, |progress| match &self.runner {
            Runner::Slurm(submission) => submission.run(sweep, store, points, &on_submit, progress),
            Runner::Local { .. } => {
                sweep.run(store, points, measure, progress)?;
                Ok(Vec::new())
            }
        })
    }

    fn page(&self, sweep: &Sweep, results: &Results<'_>) -> Result<Page> {
        let first = sweep.grid.draft(0)?.resolve()?.scenario;
        let path = Path::new(self.scenario.name());
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let title = first.description.as_deref().unwrap_or(&file_name);
        Ok(results
            .page(title, &first)
            .section(section(&results.fidelity())))
    }
}

/// Reads all points back from the folder. If none can be built, the input itself is at fault.
fn load_results<'a>(
    sweep: &'a Sweep,
    store: &Store,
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
    Ok(Results::new(&sweep.grid, records, reused))
}
