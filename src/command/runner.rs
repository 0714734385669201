//! Where the points of a sweep or a search run.

use super::Observer;
use crate::error::{Error, Result};
use crate::study::Progress;
use crate::study::sweep::slurm::{Job, Submission};
use crate::study::sweep::{OnSaved, Shard, Store, Sweep};

pub(crate) enum Runner {
    Local {
        /// All cores, if none is given.
        threads: Option<usize>,
        /// The points to run, if other processes run the rest.
        shard: Option<Shard>,
    },
    Slurm(Submission),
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
                "waiting for Slurm job {}; it outlives this command, and `{}` stops it",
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
