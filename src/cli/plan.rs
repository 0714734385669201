//! `fabricsim plan`.

use super::output::{Format, Html, note};
use super::scenario::ScenarioArgs;
use crate::command::Verdict;
use crate::command::plan::{Options, Request};
use crate::error::Result;

/// Find the smallest network that meets a target, or how much loss, latency or other fault the job tolerates
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  fabricsim plan training-7b --max-overhead 30%\n  \
                        fabricsim plan dgx-h100 --nodes 4 --vary impairment.loss --max-slowdown 5% --repeats 10\n\n\
                        The target applies to the first workload. If the target is out of reach, the exit status is 1."
)]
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
        let response = request.execute(&self.format.terminal())?;
        if let Some(obstacle) = &response.obstacle {
            note("error", obstacle);
        }
        Ok(response.output.verdict)
    }
}
