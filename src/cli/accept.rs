//! `fabricsim accept`.

use super::input::inputs;
use super::output::{Format, Html};
use super::scenario::ScenarioArgs;
use crate::command::{Verdict, accept};
use crate::error::Result;
use std::path::PathBuf;

/// Check nccl-tests logs against a cluster's design, and rank the possible causes of a shortfall
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  fabricsim accept dgx-h100 all_reduce.log --nodes 16 --html verdict.html"
)]
pub(super) struct Args {
    #[command(flatten)]
    options: accept::Options,
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// The output of nccl-tests, as text or as its JSON; `-` is standard input
    #[arg(required = true, value_name = "LOG", help_heading = None)]
    logs: Vec<PathBuf>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    html: Html,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let request = accept::Request {
            logs: inputs(self.logs, Some(&self.scenario.scenario))?,
            scenario: self.scenario.draft()?,
            options: self.options,
            page: self.html.destination(),
        };
        Ok(request.execute(&self.format.terminal())?.verdict)
    }
}
