//! `fabricsim bench`.

use super::output::Format;
use super::scenario::ScenarioArgs;
use crate::command::{Verdict, bench};
use crate::error::Result;

/// Predict the table that nccl-tests would print; takes its main flags
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fabricsim bench dgx-h100 --nodes 4 -b 8 -e 1G -f 4")]
pub(super) struct Args {
    #[command(flatten)]
    options: bench::Options,
    /// Average over this many runs, as --repeats does
    #[arg(short = 'n', long, value_name = "COUNT", conflicts_with = "repeats")]
    iters: Option<u32>,
    /// Ignored, since a simulation needs no warm-up; accepted so that an nccl-tests command line can be pasted
    #[arg(short = 'w', long = "warmup_iters", value_name = "COUNT")]
    _warmup_iters: Option<u32>,
    #[command(flatten)]
    scenario: ScenarioArgs,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let mut scenario = self.scenario.draft()?;
        if let Some(iterations) = self.iters {
            scenario.set("repeats", &iterations.to_string())?;
        }
        let request = bench::Request {
            scenario,
            options: self.options,
        };
        Ok(request.execute(&self.format.terminal())?.verdict)
    }
}
