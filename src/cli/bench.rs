//! `fabricsim bench`.

use super::output::Format;
use super::scenario::ScenarioArgs;
use crate::command::{Verdict, bench};
use crate::error::Result;
use crate::units::Bytes;

/// What would nccl-tests print? The same table and size flags
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fabricsim bench dgx-h100 --nodes 4 -b 8 -e 1G -f 4")]
pub(super) struct Args {
    /// The first size [default: the scenario's, or 8 with -e]
    #[arg(short = 'b', long, value_name = "SIZE")]
    minbytes: Option<Bytes>,
    /// The last size [default: the scenario's]
    #[arg(short = 'e', long, value_name = "SIZE")]
    maxbytes: Option<Bytes>,
    /// Multiply the size by this from row to row
    #[arg(short = 'f', long, value_name = "FACTOR", default_value_t = 2)]
    #[arg(value_parser = clap::value_parser!(u64).range(2..))]
    stepfactor: u64,
    /// Add this to the size from row to row instead
    #[arg(short = 'i', long, value_name = "SIZE", conflicts_with = "stepfactor")]
    stepbytes: Option<Bytes>,
    #[command(flatten)]
    scenario: ScenarioArgs,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let step = match self.stepbytes {
            Some(bytes) => bench::Step::Add(bytes),
            None => bench::Step::Multiply(self.stepfactor),
        };
        let request = bench::Request {
            scenario: self.scenario.draft()?,
            first_size: self.minbytes,
            last_size: self.maxbytes,
            step,
        };
        Ok(request.execute(&self.format.terminal())?.verdict)
    }
}
