//! `calibrate`: a `[tuning]` table fitted to nccl-tests logs, or to the time of a training step.

use super::input::{Input, read_logs};
use super::observer::{announce, stage};
use super::{Observer, Output, Report};
use crate::error::{Error, Result};
use crate::load::{Draft, Resolved};
use crate::report::clusters::calibrate::{
    CalibrateReport, errors, overlay, step_overlay, step_times,
};
use crate::study::calibrate::{calibrate, calibrate_step};
use crate::units::Duration;

#[derive(Default, serde::Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Options {
    /// Fit the GPUs' speed to this measured step time of the scenario's training job, in place of logs
    #[cfg_attr(feature = "cli", arg(long, value_name = "TIME"))]
    step_time: Option<Duration>,
}

pub(crate) struct Request {
    pub(crate) scenario: Draft,
    /// The output of nccl-tests.
    pub(crate) logs: Vec<Input>,
    pub(crate) options: Options,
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
        let (body, text, fidelity, fit) = match self.options.step_time {
            Some(_) if !self.logs.is_empty() => {
                let message = "cannot be given beside logs; fit one at a time";
                return Err(Error::option("step_time", message));
            }
            None => {
                let logs = read_logs(self.logs)?;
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
            Some(time) => {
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
