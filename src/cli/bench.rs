//! `fabricsim bench`.

use super::output::Format;
use super::progress::with_progress;
use super::{Verdict, scenario::ScenarioArgs};
use crate::error::{Error, Result};
use crate::load::Resolved;
use crate::report::bench::{BenchReport, text};
use crate::study::bench::bench;
use crate::units::Bytes;

const MOST_SIZES: usize = 10_000;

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
    #[arg(short = 'f', long, value_name = "FACTOR", default_value_t = 2, value_parser = clap::value_parser!(u64).range(2..))]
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
        let draft = self.scenario.draft()?;
        let Resolved {
            scenario,
            mut warnings,
        } = draft.resolve()?;
        let sizes = self.sizes(scenario.workloads[0].size())?;
        let rows = with_progress(|progress| bench(&scenario, &sizes, progress))
            .map_err(|error| draft.locate(error))?;
        warnings.extend(rows.iter().flat_map(|row| row.warnings.iter().cloned()));
        self.format.print(
            &warnings,
            || BenchReport::new(&rows),
            || text(&scenario, &rows),
        )?;
        Ok(Verdict::Done)
    }

    fn sizes(&self, own: Bytes) -> Result<Vec<Bytes>> {
        let first = self
            .minbytes
            .unwrap_or(self.maxbytes.map_or(own, |last| last.min(Bytes(8))));
        let last = self.maxbytes.unwrap_or(own.max(first));
        if first > last {
            return Err(Error::input(format!(
                "-b {first} is above -e {last}; swap them"
            )));
        }
        let next = |size: &Bytes| match self.stepbytes {
            Some(step) => Some(Bytes(size.0 + step.0)),
            None => size
                .0
                .checked_mul(self.stepfactor)
                .map(|size| Bytes(size.max(1))),
        };
        let sizes: Vec<Bytes> = std::iter::successors(Some(first), next)
            .take_while(|&size| size <= last)
            .take(MOST_SIZES + 1)
            .collect();
        if sizes.len() > MOST_SIZES {
            return Err(Error::input(format!(
                "that is past the limit of {MOST_SIZES} sizes; raise -i"
            )));
        }
        Ok(sizes)
    }
}
