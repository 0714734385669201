//! `fabricsim run`.

use super::output::{Format, Html};
use super::scenario::ScenarioArgs;
use crate::command::documents::Destination;
use crate::command::{Verdict, run};
use crate::error::Result;
use std::path::PathBuf;

/// Simulate a scenario, and report its time, the closed-form time and the bottleneck
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  fabricsim run dgx-h100 --nodes 16 --size 1GiB --loss 0.1% --repeats 10"
)]
#[command(group = clap::ArgGroup::new("files").multiple(true).args(["out", "timeline", "html"]))]
pub(super) struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    options: run::Options,
    #[command(flatten)]
    html: Html,
    /// Write the first repeat's messages as a trace for Perfetto
    #[arg(long, value_name = "FILE")]
    timeline: Option<PathBuf>,
    /// Write CSV tables of repeats, messages, links and queue depth
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let request = run::Request {
            scenario: self.scenario.draft()?,
            options: self.options,
            page: self.html.destination(),
            timeline: self.timeline.map(Destination::Path),
            tables: self.out.map(Destination::Path),
        };
        Ok(request.execute(&self.format.terminal())?.output.verdict)
    }
}
