//! Where the points of a sweep or a search run.

use super::Observer;
use crate::error::{Error, Result};
use crate::load::Draft;
use crate::study::Progress;
use crate::study::sweep::slurm::{Job, Program, Submission};
use crate::study::sweep::{OnSaved, Shard, Store, Sweep};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

const MOST_JOBS: u32 = 4096;

#[derive(Default, serde::Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "cli", group(id = "runner"))]
pub(crate) struct Options {
    /// The number of threads [default: all cores]; with --slurm, the most tasks that run at once
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub(crate) jobs: Option<u32>,
    /// Run only every Nth point, starting at point I; I counts from 0
    #[cfg_attr(feature = "cli", arg(long, value_name = "I/N"))]
    pub(crate) shard: Option<Shard>,
    /// Run the points as a Slurm job array, wait for it, and merge the results. The compute nodes must see this program and the folders
    #[cfg_attr(feature = "cli", arg(long))]
    pub(crate) slurm: bool,
    /// With --slurm, the most tasks in the array; Slurm counts each as a submitted job [default: one per point]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub(crate) tasks: Option<u32>,
    /// Options that are passed on to sbatch
    #[cfg_attr(
        feature = "cli",
        arg(last = true, value_name = "SBATCH_OPTION", help_heading = "Arguments")
    )]
    pub(crate) sbatch: Vec<String>,
    /// The words that start this program on a compute node, if it is no binary of its own.
    #[cfg_attr(feature = "cli", arg(skip))]
    #[serde(skip)]
    pub(crate) program: Option<Program>,
}

/// What each task of a Slurm array runs a shard of. It is kept in a file, so the scenario may have
/// come from standard input or from Python.
#[derive(Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub(crate) command: String,
    pub(crate) scenario: Draft,
    /// The command's own options.
    pub(crate) options: toml::Table,
    pub(crate) folder: PathBuf,
}

pub(super) enum Runner {
    Local {
        /// All cores, if none is given.
        threads: Option<usize>,
        /// The points to run, if other processes run the rest.
        shard: Option<Shard>,
    },
    Slurm(Submission),
}

impl Options {
    /// The keys of these options, which stand beside those of the command.
    #[cfg(feature = "cli")]
    pub(crate) const KEYS: [&str; 5] = ["jobs", "shard", "slurm", "tasks", "sbatch"];

    fn check(&self, has_folder: bool) -> Result<()> {
        let needs_folder = "needs an output folder (`out`), which all its processes share";
        let needs_slurm = "has a meaning only with Slurm (`slurm`)";
        let (name, message) = match self {
            Self {
                jobs: Some(jobs), ..
            } if !(1..=MOST_JOBS).contains(jobs) => {
                let message = format!("write a count from 1 to {MOST_JOBS}");
                return Err(Error::option("jobs", message));
            }
            Self { tasks: Some(0), .. } => ("tasks", "write a count of 1 or more"),
            Self {
                slurm: true,
                shard: Some(_),
                ..
            } => ("shard", "Slurm's tasks are the shards; leave this out"),
            Self { slurm: true, .. } if !has_folder => ("slurm", needs_folder),
            Self { shard: Some(_), .. } if !has_folder => ("shard", needs_folder),
            Self {
                slurm: false,
                tasks: Some(_),
                ..
            } => ("tasks", needs_slurm),
            Self {
                slurm: false,
                sbatch,
                ..
            } if !sbatch.is_empty() => ("sbatch", needs_slurm),
            _ => return Ok(()),
        };
        Err(Error::option(name, message))
    }

    /// `assignment` is asked only if Slurm runs the points.
    pub(super) fn runner(
        &self,
        folder: Option<&Path>,
        assignment: impl FnOnce(PathBuf) -> Assignment,
    ) -> Result<Runner> {
        self.check(folder.is_some())?;
        let jobs = self.jobs.map(|jobs| jobs as usize);
        let Some(folder) = folder.filter(|_| self.slurm) else {
            return Ok(Runner::Local {
                threads: jobs,
                shard: self.shard,
            });
        };
        let assignment =
            serde_json::to_string(&assignment(folder.to_owned())).map_err(|error| {
                Error::input(format!(
                    "cannot write the scenario for Slurm's tasks: {error}"
                ))
            })?;
        Ok(Runner::Slurm(Submission {
            program: self.program.clone(),
            assignment,
            options: self.sbatch.clone(),
            throttle: jobs,
            tasks: self.tasks.map(|tasks| tasks as usize),
        }))
    }
}

impl Runner {
    /// Does `work` on as many threads as were asked for.
    pub(super) fn install<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let mut pool = rayon::ThreadPoolBuilder::new();
        if let Self::Local {
            threads: Some(threads),
            ..
        } = *self
        {
            pool = pool.num_threads(threads);
        }
        let pool = pool.build().map_err(|error| {
            Error::input(format!("cannot start the threads: {error}; lower --jobs"))
        })?;
        pool.install(work)
    }

    pub(super) fn shard(&self) -> Option<Shard> {
        match *self {
            Self::Local { shard, .. } => shard,
            Self::Slurm(_) => None,
        }
    }

    /// Returns a warning for each Slurm task that died. `on_saved` hears only of local points.
    pub(super) fn run(
        &self,
        sweep: &Sweep,
        store: &Store,
        points: &[usize],
        observer: &dyn Observer,
        on_saved: OnSaved<'_>,
        progress: Progress<'_>,
    ) -> Result<Vec<String>> {
        let on_submit = |job: &Job| {
            observer.note(&format!(
                "waiting for Slurm job {}; the job goes on if this command is stopped, and `{}` cancels it",
                job.id,
                job.cancel_command()
            ));
        };
        match self {
            Self::Slurm(submission) => submission.run(sweep, store, points, &on_submit, progress),
            Self::Local { .. } => {
                sweep.run(store, points, on_saved, progress)?;
                Ok(Vec::new())
            }
        }
    }
}
