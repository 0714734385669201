//! `bench`: the table that nccl-tests would print.

use super::observer::{announce, stage};
use super::{Observer, Output, Report};
use crate::error::{Error, Result};
use crate::load::{Draft, Resolved};
use crate::report::bench::{BenchReport, text};
use crate::study::bench::{bench, launch_with};
use crate::study::level::Fidelity;
use crate::units::Bytes;

const MOST_SIZES: usize = 10_000;
/// Where the table starts if only its last size is given.
const DEFAULT_FIRST_SIZE: Bytes = Bytes(8);

#[derive(Default, serde::Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Options {
    /// The smallest size [default: the scenario's size, or 8 bytes with -e]
    #[cfg_attr(
        feature = "cli",
        arg(short = 'b', long = "minbytes", value_name = "SIZE")
    )]
    pub(crate) min_bytes: Option<Bytes>,
    /// The largest size [default: the scenario's size]
    #[cfg_attr(
        feature = "cli",
        arg(short = 'e', long = "maxbytes", value_name = "SIZE")
    )]
    pub(crate) max_bytes: Option<Bytes>,
    /// Multiply the size by this factor from row to row [default: 2]
    #[cfg_attr(
        feature = "cli",
        arg(short = 'f', long = "stepfactor", value_name = "FACTOR")
    )]
    pub(crate) step_factor: Option<u64>,
    /// Add this size from row to row, in place of a factor
    #[cfg_attr(
        feature = "cli",
        arg(short = 'i', long = "stepbytes", value_name = "SIZE")
    )]
    pub(crate) step_bytes: Option<Bytes>,
    /// GPUs per thread. With 1, each GPU has its own process; with more, one thread drives that many GPUs of each node
    #[cfg_attr(
        feature = "cli",
        arg(short = 'g', long = "ngpus", value_name = "COUNT")
    )]
    pub(crate) gpus_per_thread: Option<u32>,
}

pub(crate) struct Request {
    pub(crate) scenario: Draft,
    pub(crate) options: Options,
}

impl Options {
    fn check(&self) -> Result<()> {
        let (name, message) = match (self.step_factor, self.step_bytes, self.gpus_per_thread) {
            (Some(_), Some(_), _) => ("step_bytes", "cannot be given beside a step factor"),
            (Some(0 | 1), _, _) => ("step_factor", "write a factor of 2 or more"),
            (_, _, Some(0)) => ("gpus_per_thread", "write a count of 1 or more"),
            _ => return Ok(()),
        };
        Err(Error::option(name, message))
    }

    fn size_after(&self, size: Bytes) -> Option<Bytes> {
        if let Some(step) = self.step_bytes {
            return size.0.checked_add(step.0).map(Bytes);
        }
        // A table that starts at zero goes on at one byte.
        let next = size.0.checked_mul(self.step_factor.unwrap_or(2))?;
        Some(Bytes(next.max(1)))
    }

    fn sizes(&self, scenario_size: Bytes) -> Result<Vec<Bytes>> {
        let first = match (self.min_bytes, self.max_bytes) {
            (Some(first), _) => first,
            (None, Some(last)) => last.min(DEFAULT_FIRST_SIZE),
            (None, None) => scenario_size,
        };
        let last = self.max_bytes.unwrap_or(scenario_size.max(first));
        if first > last {
            let message = format!("{first} is above the largest size, {last}; swap the two");
            return Err(Error::option("min_bytes", message));
        }
        let sizes: Vec<Bytes> = std::iter::successors(Some(first), |&size| self.size_after(size))
            .take_while(|&size| size <= last)
            .take(MOST_SIZES + 1)
            .collect();
        if sizes.len() > MOST_SIZES {
            let message =
                format!("the table would pass the limit of {MOST_SIZES} sizes; take a larger step");
            return Err(Error::option("step_bytes", message));
        }
        Ok(sizes)
    }
}

impl Request {
    pub(crate) fn execute(self, observer: &dyn Observer) -> Result<Output> {
        self.options.check()?;
        let Resolved {
            mut scenario,
            mut warnings,
        } = self.scenario.resolve()?;
        if let Some(gpus) = self.options.gpus_per_thread {
            launch_with(&mut scenario, gpus)?;
        }
        let sizes = self.options.sizes(scenario.workloads[0].size())?;
        let rows = stage(observer, |progress| bench(&scenario, &sizes, progress))
            .map_err(|error| self.scenario.locate(error))?;
        for row in &rows {
            warnings.extend(row.warnings.iter().cloned());
        }

        let fidelity = Fidelity::of_all(rows.iter().map(|row| &row.fidelity));
        let body = BenchReport::new(&rows);
        let report =
            Report::of_commented_study(&warnings, &body, text(&scenario, &rows), &fidelity);
        announce(observer, &report)?;
        Ok(Output::of(report))
    }
}
