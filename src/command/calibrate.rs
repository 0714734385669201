//! `calibrate`: a `[tuning]` table fitted to nccl-tests logs, or to the time of a training step.

use super::input::{Input, read_logs};
use super::observer::{announce, stage};
use super::{Observer, Output, Report};
use crate::error::Result;
use crate::load::{Draft, Resolved};
use crate::report::clusters::calibrate::{
    CalibrateReport, errors, overlay, step_overlay, step_times,
};
use crate::study::calibrate::{calibrate, calibrate_step};
use crate::units::Duration;

pub(crate) struct Request {
    pub(crate) scenario: Draft,
    pub(crate) measured: Measured,
}

pub(crate) enum Measured {
    /// The output of nccl-tests.
    Logs(Vec<Input>),
    /// The time of one of the scenario's training steps.
    Step(Duration),
}

pub(crate) struct Response {
    /// The report's text is the fitted table, as TOML.
    pub(crate) output: Output,
    /// How well the table fits: what was compared, and the figures.
    pub(crate) fit: (&'static str, String),
}

impl Request {
    pub(crate) fn execute(self, observer: &dyn Observer) -> Result<Response> {
        let Resolved {
            scenario,
            mut warnings,
        } = self.scenario.resolve()?;
        let locate = |error| self.scenario.locate(error);
        let (body, text, fidelity, fit) = match self.measured {
            Measured::Logs(logs) => {
                let logs = read_logs(logs)?;
                let result = stage(observer, |progress| calibrate(&scenario, &logs, progress))
                    .map_err(locate)?;
                warnings.extend(result.warnings.iter().cloned());
                let fit = ("median error", errors(&result));
                (
                    CalibrateReport::new(&result),
                    overlay(&result),
                    result.fidelity,
                    fit,
                )
            }
            Measured::Step(time) => {
                let result = stage(observer, |progress| {
                    calibrate_step(&scenario, time, progress)
                })
                .map_err(locate)?;
                warnings.extend(result.warnings.iter().cloned());
                let fit = ("simulated step", step_times(&result));
                (
                    CalibrateReport::of_step(&result),
                    step_overlay(&result),
                    result.fidelity,
                    fit,
                )
            }
        };
        let report = Report::of_commented_study(&warnings, &body, text, &fidelity);
        announce(observer, &report)?;
        Ok(Response {
            output: Output::of(report),
            fit,
        })
    }
}
