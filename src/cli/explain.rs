//! `fabricsim explain`.

use super::output::{Format, Html};
use super::scenario::ScenarioArgs;
use crate::command::{Verdict, explain};
use crate::error::Result;

/// Find the GPUs, links, timeouts or pauses that made a run slow, and split its time by cause
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  fabricsim explain dgx-h100 --nodes 8 --size 256MiB --loss 0.1% --jitter 2us --repeats 5"
)]
pub(super) struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    html: Html,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let request = explain::Request {
            scenario: self.scenario.draft()?,
            page: self.html.destination(),
            options: explain::Options::default(),
        };
        Ok(request.execute(&self.format.terminal())?.verdict)
    }
}
