//! `fabricsim bench`.

use super::output::Format;
use super::scenario::ScenarioArgs;
use crate::command::{Verdict, bench};
use crate::error::Result;
use crate::units::Bytes;

/// What would nccl-tests print? The same table, and its main flags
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
    /// GPUs per thread: 1 is a process for each GPU, and more is one thread for that many GPUs of each node
    #[arg(short = 'g', long, value_name = "COUNT")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    ngpus: Option<u32>,
    /// Average over this many runs, as --repeats does
    #[arg(short = 'n', long, value_name = "COUNT", conflicts_with = "repeats")]
    iters: Option<u32>,
    /// Taken so that a line of nccl-tests can be pasted; a simulation needs no warm-up
    #[arg(short = 'w', long = "warmup_iters", value_name = "COUNT")]
    _warmup_iters: Option<u32>,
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
        let mut scenario = self.scenario.draft()?;
        if let Some(iterations) = self.iters {
            scenario.set("repeats", &iterations.to_string())?;
        }
        let request = bench::Request {
            scenario,
            gpus_per_thread: self.ngpus,
            first_size: self.minbytes,
            last_size: self.maxbytes,
            step,
        };
        Ok(request.execute(&self.format.terminal())?.verdict)
    }
}
