//! `fabricsim task`, which each task of a Slurm array runs. Users have no need of it.

use super::output::Format;
use crate::call::Call;
use crate::command::Verdict;
use crate::command::runner::Assignment;
use crate::error::{Error, Result};
use std::path::PathBuf;

#[derive(clap::Args)]
pub(super) struct Args {
    assignment: PathBuf,
    #[arg(long)]
    shard: String,
    #[arg(long)]
    jobs: u32,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let read =
            || std::io::Result::Ok(serde_json::from_slice(&std::fs::read(&self.assignment)?)?);
        let Assignment {
            command,
            scenario,
            mut options,
            folder,
        } = read().map_err(|error| {
            Error::input(format!("cannot be read: {error}")).at(self.assignment.display())
        })?;
        options.insert("shard".to_owned(), self.shard.into());
        options.insert("jobs".to_owned(), self.jobs.into());
        let call = Call {
            command,
            scenarios: vec![scenario],
            files: Vec::new(),
            folder: Some(folder),
            program: None,
            options,
        };
        Ok(call.execute(&self.format.terminal())?.verdict)
    }
}
