//! `fabricsim sweep`.

use crate::cli::output::{Format, Html, note};
use crate::cli::progress::with_progress;
use crate::cli::{Verdict, scenario::ScenarioArgs};
use crate::error::{Error, Result};
use crate::load::grid::Grid;
use crate::report::studies::sweep::{Results, is_output, measure};
use crate::study::sweep::{Shard, Store, Sweep, slurm::Submission};
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  fabricsim sweep jitter-ring-size --out jitter
  fabricsim sweep dgx-h100 --set 'sweep.impairment.loss=[0, 1e-4, 1e-3]' --out loss
  fabricsim sweep study.toml --out study --slurm -- --partition cpu --time 30

A sweep that was stopped goes on where it was when it is started again.";

/// Run all points of [sweep] and [[variant]], and write a table, a report and figures
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(in crate::cli) struct Args {
    /// The folder for the results and the finished points
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Threads to use [default: all cores]; with --slurm, the most tasks at once
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    jobs: Option<u16>,
    /// Run only every Nth point, from point I on; I counts from 0
    #[arg(long, value_name = "I/N", conflicts_with = "slurm")]
    shard: Option<Shard>,
    /// Run the points as a Slurm job array, wait and merge; the nodes must see this program and the folders
    #[arg(long)]
    slurm: bool,
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// Passed on to sbatch
    #[arg(
        last = true,
        value_name = "SBATCH_OPTION",
        requires = "slurm",
        help_heading = "Arguments"
    )]
    sbatch: Vec<String>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    html: Html,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let threads = self.jobs.filter(|_| !self.slurm).map_or(0, usize::from);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        let pool = pool.map_err(|error| {
            Error::input(format!("cannot start the threads: {error}; lower --jobs"))
        })?;
        pool.install(|| self.sweep())
    }

    fn sweep(&self) -> Result<Verdict> {
        let sweep = Sweep::new(Grid::of(&self.scenario.draft()?)?)?;
        let store = Store::open(&self.out, is_output)?;
        let (html, shard) = (self.html.check()?, self.shard.unwrap_or(Shard::WHOLE));
        let (missing, mut warnings) = (sweep.missing(&store, shard), sweep.warnings.clone());
        if self.slurm {
            let submission = Submission {
                arguments: self.arguments()?,
                options: &self.sbatch,
                throttle: self.jobs.map(usize::from),
            };
            let on_submit = |job: &str| {
                note(
                    "note",
                    &format!(
                        "waiting for Slurm job {job}; it outlives this command, and `scancel {job}` stops it"
                    ),
                )
            };
            warnings.extend(with_progress(|progress| {
                submission.run(&sweep, &store, &missing, &on_submit, progress)
            })?);
        } else {
            with_progress(|progress| sweep.run(&store, &missing, measure, progress))?;
        }

        let records = sweep
            .points(Shard::WHOLE)
            .map(|point| sweep.record(&store, point))
            .collect();
        let results = Results::new(
            &sweep.grid,
            records,
            sweep.points(shard).count() - missing.len(),
        );
        if results
            .records
            .iter()
            .all(|record| record.as_ref().is_some_and(|record| record.is_bad_input))
        {
            return Err(sweep.refusal());
        }
        warnings.extend(results.warnings());
        let is_short = self.shard.is_none() && results.missing() > 0;
        warnings.extend(is_short.then(|| {
            format!(
                "{} of the points did not run; the same command runs those alone",
                results.missing()
            )
        }));
        let is_merged = self.shard.is_none() || results.missing() == 0;
        if is_merged {
            let first = sweep.grid.draft(0)?.resolve()?.scenario;
            let name = self
                .scenario
                .scenario
                .file_name()
                .unwrap_or_default()
                .to_string_lossy();
            let page = || results.page(first.description.as_deref().unwrap_or(&name), &first);
            store.publish(&results.files(page().warnings(&warnings)))?;
            html.write(&warnings, page)?;
        }
        self.format.print(
            &warnings,
            || results.json(),
            || results.text(&self.out, is_merged),
        )?;
        Ok(if is_short {
            Verdict::NotMet
        } else {
            Verdict::Done
        })
    }

    /// This sweep as a command line, without the flags that say where it runs.
    fn arguments(&self) -> Result<Vec<String>> {
        // A leading `./` keeps a name from being read as a flag.
        let scenario = self.scenario.scenario.display().to_string();
        let scenario = if scenario.starts_with('-') {
            format!("./{scenario}")
        } else {
            scenario
        };
        let sets = self
            .scenario
            .overrides
            .pairs()?
            .into_iter()
            .map(|(key, value)| format!("--set={key}={value}"));
        Ok([
            "sweep".to_owned(),
            scenario,
            format!("--out={}", self.out.display()),
        ]
        .into_iter()
        .chain(sets)
        .collect())
    }
}
