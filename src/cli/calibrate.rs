//! `fabricsim calibrate`.

use super::input::inputs;
use super::output::{Format, note};
use super::scenario::ScenarioArgs;
use crate::command::{Verdict, calibrate};
use crate::error::Result;
use crate::units::Duration;
use std::io::IsTerminal;
use std::path::PathBuf;

/// Print a [tuning] table fitted to nccl-tests logs or to a step time, to include when you predict other scales
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  fabricsim calibrate dgx-h100 one-node.log four-nodes.log --nodes 4 > fitted.toml"
)]
pub(super) struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// The output of nccl-tests, on all of the scenario's GPUs or fewer; `-` is standard input
    #[arg(required_unless_present = "step_time", value_name = "LOG", help_heading = None)]
    logs: Vec<PathBuf>,
    /// Fit the GPUs' speed to this measured step of the scenario's training job instead
    #[arg(long, value_name = "TIME", conflicts_with = "logs")]
    step_time: Option<Duration>,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let request = calibrate::Request {
            measured: match self.step_time {
                Some(time) => calibrate::Measured::Step(time),
                None => {
                    calibrate::Measured::Logs(inputs(self.logs, Some(&self.scenario.scenario))?)
                }
            },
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
