//! `fabricsim sweep`.

use super::output::{Format, Html};
use super::runner::RunnerArgs;
use super::scenario::ScenarioArgs;
use crate::command::Verdict;
use crate::command::sweep::Request;
use crate::error::Result;
use crate::study::sweep::slurm::Program;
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
pub(super) struct Args {
    /// The folder for the results and the finished points
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    scenario: ScenarioArgs,
    #[command(flatten, next_help_heading = "Where it runs")]
    runner: RunnerArgs,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    html: Html,
}

impl Args {
    pub(super) fn execute(self, program: Option<Program>) -> Result<Verdict> {
        let scenario = self.scenario.draft()?;
        let runner = self
            .runner
            .runner(program, &["sweep"], &self.scenario, Some(&self.out))?;
        let request = Request {
            scenario,
            folder: Some(self.out),
            runner,
            page: self.html.destination(),
        };
        Ok(request.execute(&self.format.terminal())?.verdict)
    }
}
