//! `fabricsim design`.

use super::output::{Format, Html};
use super::runner::RunnerArgs;
use super::scenario::ScenarioArgs;
use crate::command::Verdict;
use crate::command::design::Request;
use crate::error::Result;
use crate::study::sweep::slurm::Program;
use crate::units::Share;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  fabricsim design dgx-h100 --nodes 16 --set fabric.switch_ports=16 --op all-to-all --size 64MiB
  fabricsim design cluster.toml --max-slowdown 2% --out design

[cost] and [power] give the parts' prices and watts, and [design] the lists to search.";

/// Choose the fabric to buy: the one with the least total cost, or the cheapest that is fast enough
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Choose the cheapest fabric that takes at most this much longer than the fastest. Without this
    /// flag, the total cost decides if cost.gpu_hour is set, and else the limit is 5%
    #[arg(long, value_name = "SHARE", allow_hyphen_values = true)]
    max_slowdown: Option<Share>,
    /// The folder for the page, its figures and the finished points, from which a search goes on
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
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
        let limit = (self.max_slowdown).map(|share| format!("--max-slowdown={}", share.0));
        let command = Vec::from_iter(["design"].into_iter().chain(limit.as_deref()));
        let request = Request {
            scenario: self.scenario.draft()?,
            max_slowdown: self.max_slowdown,
            runner: self
                .runner
                .runner(program, &command, &self.scenario, self.out.as_deref())?,
            folder: self.out,
            page: self.html.destination(),
        };
        Ok(request
            .execute(&self.format.terminal().logging_progress())?
            .verdict)
    }
}
