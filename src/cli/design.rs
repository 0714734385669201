//! `fabricsim design`.

use super::output::{Format, Html};
use super::runner::RunnerArgs;
use super::scenario::ScenarioArgs;
use crate::command::Verdict;
use crate::command::design::{DEFAULT_MAX_SLOWDOWN, Request};
use crate::error::Result;
use crate::study::sweep::slurm::Program;
use crate::units::Share;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  fabricsim design dgx-h100 --nodes 16 --set fabric.switch_ports=16 --op all-to-all --size 64MiB
  fabricsim design cluster.toml --max-slowdown 2% --out design

[cost] and [power] give the parts' prices and watts, and [design] the lists to search.";

/// Choose the fabric to buy: the cheapest that is nearly as fast as any
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// How much longer than the fastest fabric the choice may take
    #[arg(
        long,
        value_name = "SHARE",
        default_value_t = DEFAULT_MAX_SLOWDOWN,
        allow_hyphen_values = true
    )]
    max_slowdown: Share,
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
        let limit = format!("--max-slowdown={}", self.max_slowdown.0);
        let request = Request {
            scenario: self.scenario.draft()?,
            max_slowdown: self.max_slowdown,
            runner: self.runner.runner(
                program,
                &["design", &limit],
                &self.scenario,
                self.out.as_deref(),
            )?,
            folder: self.out,
            page: self.html.destination(),
        };
        Ok(request.execute(&self.format.terminal())?.verdict)
    }
}
