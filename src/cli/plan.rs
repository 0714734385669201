//! `fabricsim plan`.

use super::output::{Format, Html, note};
use super::scenario::ScenarioArgs;
use crate::command::Verdict;
use crate::command::plan::{Limit, Request};
use crate::error::Result;
use crate::units::{Duration, Share};

/// What is the least network that meets a target, or how much of one fault does the job bear?
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  fabricsim plan training-7b --max-overhead 30%\n  \
                        fabricsim plan dgx-h100 --nodes 4 --vary impairment.loss --max-slowdown 5% --repeats 10\n\n\
                        The target is for the first workload. If it is out of reach, the exit status is 1."
)]
pub(super) struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// Find how far this key may go, such as impairment.loss, instead of sizing the network
    #[arg(long, value_name = "KEY")]
    vary: Option<String>,
    #[command(flatten)]
    scenario: ScenarioArgs,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    html: Html,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct TargetArgs {
    /// The most of a training step that is not spent computing, such as 30%
    #[arg(long, value_name = "SHARE", allow_hyphen_values = true)]
    max_overhead: Option<Share>,
    /// The longest step, or time of a workload that does not train, such as 2s
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    step_time: Option<Duration>,
    /// How much longer than the scenario as given the job may take, such as 5%
    #[arg(long, value_name = "SHARE", allow_hyphen_values = true)]
    max_slowdown: Option<Share>,
}

impl TargetArgs {
    /// The parser has made sure that exactly one is given.
    fn limit(&self) -> Limit {
        if let Some(share) = self.max_overhead {
            Limit::Overhead(share)
        } else if let Some(time) = self.step_time {
            Limit::StepTime(time)
        } else {
            Limit::Slowdown(self.max_slowdown.unwrap_or_default())
        }
    }
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let request = Request {
            scenario: self.scenario.draft()?,
            limit: self.target.limit(),
            varied_key: self.vary,
            page: self.html.destination(),
        };
        let response = request.execute(&self.format.terminal())?;
        if let Some(obstacle) = &response.obstacle {
            note("error", obstacle);
        }
        Ok(response.output.verdict)
    }
}
