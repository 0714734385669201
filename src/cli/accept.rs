//! `fabricsim accept`.

use super::input::inputs;
use super::output::{Format, Html};
use super::scenario::ScenarioArgs;
use crate::command::{Verdict, accept};
use crate::error::Result;
use crate::units::{Bytes, Share};
use std::path::PathBuf;

/// Does the measured cluster deliver its design? Checks nccl-tests logs, and ranks the causes of a miss
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  fabricsim accept dgx-h100 all_reduce.log --nodes 16 --html verdict.html"
)]
pub(super) struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// The output of nccl-tests; `-` is standard input
    #[arg(required = true, value_name = "LOG", help_heading = None)]
    logs: Vec<PathBuf>,
    /// How far below the simulated bandwidth a row may be
    #[arg(long, value_name = "SHARE", default_value = "20%", help_heading = None)]
    tolerance: Share,
    /// Check rows of this size and more
    #[arg(long, value_name = "SIZE", default_value = "64MiB", help_heading = None)]
    min_size: Bytes,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    html: Html,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let request = accept::Request {
            tolerance: accept::Tolerance::new(self.tolerance)?,
            scenario: self.scenario.draft()?,
            logs: inputs(self.logs)?,
            min_size: self.min_size,
            page: self.html.destination(),
        };
        Ok(request.execute(&self.format.terminal())?.verdict)
    }
}
