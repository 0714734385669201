//! `fabricsim layout`.

use super::output::{Format, Html};
use super::scenario::ScenarioArgs;
use crate::command::Verdict;
use crate::command::layout::{Options, Request};
use crate::error::Result;

const EXAMPLES: &str = "\
Examples:
  fabricsim layout dgx-h100 --nodes 8 --set workload.kind=training --set workload.model=llama3-70b \\
    --set workload.sequence=8192 --set workload.global_batch=128
  fabricsim layout job.toml --free all --html layouts.html

A layout key that the scenario sets is not searched, unless --free names it. If no layout fits in memory, the exit status is 1.";

/// Find the fastest parallel layout of a training job that fits in the GPUs' memory
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    scenario: ScenarioArgs,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    html: Html,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let request = Request {
            scenario: self.scenario.draft()?,
            options: self.options,
            page: self.html.destination(),
        };
        Ok(request.execute(&self.format.terminal())?.verdict)
    }
}
