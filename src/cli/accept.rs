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
    /// The output of nccl-tests, as text or as its JSON; `-` is standard input
    #[arg(required = true, value_name = "LOG", help_heading = None)]
    logs: Vec<PathBuf>,
    /// How far below the simulated bandwidth a row may be [default: the model's measured error for such a row]
    #[arg(long, value_name = "SHARE", help_heading = None)]
    tolerance: Option<Share>,
    /// Check rows of this size and more
    #[arg(long, value_name = "SIZE", default_value_t = accept::DEFAULT_MIN_SIZE, help_heading = None)]
    min_size: Bytes,
    /// Take the numbers of nodes and GPUs from each log, and ignore the scenario's other jobs
    #[arg(long, help_heading = None)]
    size_from_log: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    html: Html,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let request = accept::Request {
            tolerance: self.tolerance.map(accept::Tolerance::new).transpose()?,
            logs: inputs(self.logs, Some(&self.scenario.scenario))?,
            scenario: self.scenario.draft()?,
            min_size: self.min_size,
            size_from_log: self.size_from_log,
            page: self.html.destination(),
        };
        Ok(request.execute(&self.format.terminal())?.verdict)
    }
}
