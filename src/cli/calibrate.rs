//! `fabricsim calibrate`.

use super::input::inputs;
use super::output::{Format, note};
use super::scenario::ScenarioArgs;
use crate::command::{Verdict, calibrate};
use crate::error::Result;
use std::io::IsTerminal;
use std::path::PathBuf;

/// Fit the model to nccl-tests logs or a measured step time, and print a [tuning] table for scenarios to include
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  fabricsim calibrate dgx-h100 one-node.log four-nodes.log --nodes 4 > fitted.toml"
)]
pub(super) struct Args {
    #[command(flatten)]
    options: calibrate::Options,
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// The output of nccl-tests, from a run on all or some of the scenario's GPUs; `-` is standard input
    #[arg(required_unless_present = "step_time", value_name = "LOG", help_heading = None)]
    logs: Vec<PathBuf>,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let request = calibrate::Request {
            logs: inputs(self.logs, Some(&self.scenario.scenario))?,
            options: self.options,
            scenario: self.scenario.draft()?,
        };
        let response = request.execute(&self.format.terminal())?;
        // The overlay usually goes to a file, where nobody would see how well it fits.
        if !self.format.json && !std::io::stdout().is_terminal() {
            let (label, figures) = &response.fit;
            note(label, figures);
        }
        Ok(response.output.verdict)
    }
}
