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

pub(crate) struct Request {
    pub(crate) scenario: Draft,
    pub(crate) first_size: Option<Bytes>,
    pub(crate) last_size: Option<Bytes>,
    pub(crate) step: Step,
    /// What nccl-tests takes as `-g`.
    pub(crate) gpus_per_thread: Option<u32>,
}

/// How the size grows from row to row.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Step {
    Multiply(u64),
    Add(Bytes),
}

impl Step {
    fn after(self, size: Bytes) -> Option<Bytes> {
        match self {
            Self::Add(step) => size.0.checked_add(step.0).map(Bytes),
            // A table that starts at zero goes on at one byte.
            Self::Multiply(factor) => size.0.checked_mul(factor).map(|next| Bytes(next.max(1))),
        }
    }
}

impl Request {
    pub(crate) fn execute(self, observer: &dyn Observer) -> Result<Output> {
        let Resolved {
            mut scenario,
            mut warnings,
        } = self.scenario.resolve()?;
        if let Some(gpus) = self.gpus_per_thread {
            launch_with(&mut scenario, gpus)?;
        }
        let sizes = self.sizes(scenario.workloads[0].size())?;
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

    fn sizes(&self, scenario_size: Bytes) -> Result<Vec<Bytes>> {
        let first = match (self.first_size, self.last_size) {
            (Some(first), _) => first,
            (None, Some(last)) => last.min(DEFAULT_FIRST_SIZE),
            (None, None) => scenario_size,
        };
        let last = self.last_size.unwrap_or(scenario_size.max(first));
        if first > last {
            return Err(Error::input(format!(
                "-b {first} is above -e {last}; swap them"
            )));
        }
        let sizes: Vec<Bytes> = std::iter::successors(Some(first), |&size| self.step.after(size))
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
