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

const DEFAULT_MIN_SIZE: Bytes = Bytes(64 << 20);

#[derive(Default, serde::Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Options {
    /// How far below the simulated bandwidth a row may be, such as 20% [default: the model's measured error for that size and system]
    #[cfg_attr(
        feature = "cli",
        arg(long, value_name = "SHARE", allow_hyphen_values = true)
    )]
    tolerance: Option<Share>,
    /// Check only rows of at least this size; smaller rows are shown [default: 64MiB]
    #[cfg_attr(feature = "cli", arg(long, value_name = "SIZE"))]
    min_size: Option<Bytes>,
    /// Take the numbers of nodes and GPUs from each log, and ignore the scenario's other jobs
    #[cfg_attr(feature = "cli", arg(long))]
    size_from_log: bool,
}

pub(crate) struct Request {
    pub(crate) scenario: Draft,
    /// The output of nccl-tests.
    pub(crate) logs: Vec<Input>,
    pub(crate) options: Options,
    pub(crate) page: Option<Destination>,
}

impl Options {
    fn criteria(&self) -> Result<Criteria> {
        if self.tolerance == Some(Share::WHOLE) {
            let message = "100% passes any cluster; write a share such as 20%";
            return Err(Error::option("tolerance", message));
        }
        Ok(Criteria {
            tolerance: self.tolerance,
            min_size: self.min_size.unwrap_or(DEFAULT_MIN_SIZE),
        })
    }
}

impl Request {
    fn design(&self) -> Result<Resolved> {
        if !self.options.size_from_log {
            return self.scenario.resolve();
        }
        let mut warnings = Vec::new();
        let scenario = without_other_jobs(self.scenario.unchecked(&mut warnings)?);
        let checked = self.scenario.check(&scenario);
        checked.map_err(|error| self.scenario.locate(error))?;
        Ok(Resolved { scenario, warnings })
    }

    pub(crate) fn execute(self, observer: &dyn Observer) -> Result<Output> {
        let criteria = self.options.criteria()?;
        let mut documents = Documents::default();
        let page_place = documents.reserve_page(self.page.as_ref())?;
        let Resolved {
            scenario,
            mut warnings,
        } = self.design()?;
        let ranks = if self.options.size_from_log {
            Ranks::FromLog {
                most_gpus: self.scenario.most_gpus(),
            }
        } else {
            Ranks::Same
        };
        let logs = read_logs(self.logs)?;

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
