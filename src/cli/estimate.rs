//! `fabricsim estimate`.

use super::output::Format;
use super::scenario::ScenarioArgs;
use crate::command::{Verdict, estimate};
use crate::error::Result;

/// The closed forms alone, at once
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fabricsim estimate dgx-a100 --nodes 128 --size 14GB")]
pub(super) struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let request = estimate::Request {
            scenario: self.scenario.draft()?,
        };
        Ok(request.execute(&self.format.terminal())?.output.verdict)
    }
}
