//! `calibrate`: a `[tuning]` table fitted to nccl-tests logs.

use super::input::{Input, read_logs};
use super::observer::{announce, stage};
use super::{Observer, Output, Report};
use crate::error::Result;
use crate::load::{Draft, Resolved};
use crate::report::clusters::calibrate::{CalibrateReport, errors, overlay};
use crate::study::calibrate::calibrate;

pub(crate) struct Request {
    pub(crate) scenario: Draft,
    /// The output of nccl-tests.
    pub(crate) logs: Vec<Input>,
}

pub(crate) struct Response {
    /// The report's text is the fitted table, as TOML.
    pub(crate) output: Output,
    /// How well the table fits, in words.
    pub(crate) median_errors: String,
}

impl Request {
    pub(crate) fn execute(self, observer: &dyn Observer) -> Result<Response> {
        let Resolved {
            scenario,
            mut warnings,
        } = self.scenario.resolve()?;
        let logs = read_logs(self.logs)?;
        let calibration = stage(observer, |progress| calibrate(&scenario, &logs, progress))
            .map_err(|error| self.scenario.locate(error))?;
        warnings.extend(calibration.warnings.iter().cloned());

        let body = CalibrateReport::new(&calibration);
        let text = overlay(&calibration);
        let report = Report::of_commented_study(&warnings, &body, text, &calibration.fidelity);
        announce(observer, &report)?;
        Ok(Response {
            output: Output::of(report),
            median_errors: errors(&calibration),
        })
    }
}
