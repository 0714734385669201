//! `fabricsim run`.

use super::output::{Format, Html};
use super::scenario::ScenarioArgs;
use crate::command::documents::Destination;
use crate::command::{Verdict, run};
use crate::error::Result;
use crate::units::Duration;
use std::path::PathBuf;

/// How long does it take, beside the formula, and what is the bottleneck?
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
    /// List every link, not only the busiest
    #[arg(long)]
    links: bool,
    #[command(flatten)]
    html: Html,
    /// Write the first repeat's messages as a trace for Perfetto
    #[arg(long, value_name = "FILE")]
    timeline: Option<PathBuf>,
    /// Write CSV tables of repeats, messages, links and queue depth
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Sample queue depth at this interval, such as 10us [default: 200 times in the run]
    #[arg(long, value_name = "TIME", requires = "files")]
    sample: Option<Duration>,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let request = run::Request {
            scenario: self.scenario.draft()?,
            lists_all_links: self.links,
            page: self.html.destination(),
            timeline: self.timeline.map(Destination::Path),
            tables: self.out.map(Destination::Path),
            sample_interval: self.sample,
            views: Vec::new(),
        };
        Ok(request.execute(&self.format.terminal())?.output.verdict)
    }
}
