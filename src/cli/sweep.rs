//! `fabricsim sweep`.

use super::output::{Format, Html};
use super::scenario::ScenarioArgs;
use crate::command::sweep::Request;
use crate::command::{Verdict, runner};
use crate::error::Result;
use crate::study::sweep::slurm::Program;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  fabricsim sweep jitter-ring-size --out jitter
  fabricsim sweep dgx-h100 --set 'sweep.impairment.loss=[0, 1e-4, 1e-3]' --out loss
  fabricsim sweep study.toml --out study --slurm -- --partition cpu --time 30

If a sweep is stopped, the same command resumes it and keeps the finished points.";

/// Run every combination in the scenario's [sweep] and [[variant]] tables, and write a table, a report and figures
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The folder for the results and the finished points
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    scenario: ScenarioArgs,
    #[command(flatten, next_help_heading = "Threads, shards and Slurm")]
    runner: runner::Options,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    html: Html,
}

impl Args {
    pub(super) fn execute(self, program: Option<Program>) -> Result<Verdict> {
        let request = Request {
            scenario: self.scenario.draft()?,
            folder: Some(self.out),
            runner: runner::Options {
                program,
                ..self.runner
            },
            page: self.html.destination(),
        };
        Ok(request.execute(&self.format.terminal())?.verdict)
    }
}
