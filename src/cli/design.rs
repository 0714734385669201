//! `fabricsim design`.

use super::output::{Format, Html};
use super::scenario::ScenarioArgs;
use crate::command::design::{Options, Request};
use crate::command::{Verdict, runner};
use crate::error::Result;
use crate::study::sweep::slurm::Program;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  fabricsim design dgx-h100 --nodes 16 --set fabric.switch_ports=16 --op all-to-all --size 64MiB
  fabricsim design cluster.toml --max-slowdown 2% --out design

The scenario's [cost] and [power] tables give the price and power of each part. Its [design] table lists the
values to search.";

/// Choose the fabric to buy: the one with the least total cost, or the cheapest that is fast enough
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    #[command(flatten)]
    options: Options,
    /// The folder for the report, its figures and the finished points; a stopped search resumes from it
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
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
            options: self.options,
            runner: runner::Options {
                program,
                ..self.runner
            },
            folder: self.out,
            page: self.html.destination(),
        };
        Ok(request
            .execute(&self.format.terminal().logging_progress())?
            .verdict)
    }
}
