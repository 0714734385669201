//! `accept`: whether a measured cluster delivers its design.

use super::documents::{Destination, Documents};
use super::input::{Input, read_logs};
use super::observer::{announce, stage};
use super::{Observer, Output, Report, Verdict};
use crate::error::{Error, Result};
use crate::load::{Draft, Resolved};
use crate::report::clusters::accept::{page, text};
use crate::report::clusters::accept_json::AcceptReport;
use crate::report::fidelity::section;
use crate::study::accept::trial::Ranks;
use crate::study::accept::{Criteria, accept, without_other_jobs};
use crate::units::{Bytes, Share};

pub(crate) const DEFAULT_MIN_SIZE: Bytes = Bytes(64 << 20);

pub(crate) struct Request {
    pub(crate) scenario: Draft,
    /// The output of nccl-tests.
    pub(crate) logs: Vec<Input>,
    /// Unless it is given, each row is held to the model's error for such rows.
    pub(crate) tolerance: Option<Tolerance>,
    /// Smaller rows are shown but not checked.
    pub(crate) min_size: Bytes,
    /// Whether the logs say how many nodes and GPUs ran. Otherwise they must match the scenario.
    pub(crate) size_from_log: bool,
    pub(crate) page: Option<Destination>,
}

/// How far below the simulated bandwidth a row may be. It is less than 100%.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Tolerance(Share);

impl Tolerance {
    pub(crate) fn new(share: Share) -> Result<Self> {
        if share == Share::WHOLE {
            return Err(Error::input(
                "a --tolerance of 100% passes any cluster; write one such as 20%",
            ));
        }
        Ok(Self(share))
    }
}

impl Request {
    fn design(&self) -> Result<Resolved> {
        if !self.size_from_log {
            return self.scenario.resolve();
        }
        let mut warnings = Vec::new();
        let scenario = without_other_jobs(self.scenario.unchecked(&mut warnings)?);
        let checked = self.scenario.check(&scenario);
        checked.map_err(|error| self.scenario.locate(error))?;
        Ok(Resolved { scenario, warnings })
    }

    pub(crate) fn execute(self, observer: &dyn Observer) -> Result<Output> {
        let mut documents = Documents::default();
        let page_place = documents.reserve_page(self.page.as_ref())?;
        let Resolved {
            scenario,
            mut warnings,
        } = self.design()?;
        let ranks = if self.size_from_log {
            Ranks::FromLog {
                most_gpus: self.scenario.most_gpus(),
            }
        } else {
            Ranks::Same
        };
        let logs = read_logs(self.logs)?;
        let criteria = Criteria {
            tolerance: self.tolerance.map(|tolerance| tolerance.0),
            min_size: self.min_size,
        };

        let acceptance = stage(observer, |progress| {
            accept(&scenario, &logs, ranks, criteria, progress)
        })
        .map_err(|error| self.scenario.locate(error))?;
        warnings.extend(acceptance.warnings.iter().cloned());

        let fidelity = acceptance.fidelity();
        if let Some(place) = &page_place {
            let page = page(&scenario, &acceptance).section(section(&fidelity));
            documents.write_page(place, page, &warnings)?;
        }
        let body = AcceptReport::new(&acceptance);
        let report = Report::of_study(&warnings, &body, text(&scenario, &acceptance), &fidelity);
        announce(observer, &report)?;
        Ok(Output {
            report,
            documents: documents.finish(),
            verdict: Verdict::of_check(acceptance.passed()),
        })
    }
}
