//! `estimate`: the closed forms alone.

use super::observer::announce;
use super::{Observer, Output, Report};
use crate::error::Result;
use crate::fabric::Fabric;
use crate::formula;
use crate::load::{Draft, Resolved};
use crate::report::estimate::{EstimateReport, ignored_oversubscription, text};

pub(crate) struct Request {
    pub(crate) scenario: Draft,
}

pub(crate) struct Response {
    pub(crate) output: Output,
    pub(crate) time_s: f64,
}

impl Request {
    pub(crate) fn execute(self, observer: &dyn Observer) -> Result<Response> {
        let draft = self.scenario;
        let Resolved {
            scenario,
            mut warnings,
        } = draft.resolve()?;
        let fabric = Fabric::new(&scenario).map_err(|error| draft.locate(error))?;
        let estimates = formula::estimate(&fabric).map_err(|error| draft.locate(error))?;
        warnings.extend(fabric.topology.warnings.iter().cloned());
        if let Some(warning) = ignored_oversubscription(&fabric) {
            warnings.push(warning);
        }
        warnings.extend(formula::training_warnings(&scenario, &estimates, &[]));

        let body = EstimateReport::new(&scenario, &estimates);
        let report = Report::new(&warnings, &body, text(&scenario, &estimates));
        announce(observer, &report)?;
        Ok(Response {
            output: Output::of(report),
            time_s: body.time_s,
        })
    }
}
