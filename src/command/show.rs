//! `show`: a scenario's resolved settings and inventory.

use super::observer::announce;
use super::{Observer, Output, Report};
use crate::error::Result;
use crate::fabric::Fabric;
use crate::load::{Draft, Resolved};
use crate::report::show::{ShowReport, text};

pub(crate) struct Request {
    pub(crate) scenario: Draft,
}

impl Request {
    pub(crate) fn execute(self, observer: &dyn Observer) -> Result<Output> {
        let draft = self.scenario;
        let Resolved {
            scenario,
            mut warnings,
        } = draft.resolve()?;
        let fabric = Fabric::new(&scenario).map_err(|error| draft.locate(error))?;
        warnings.extend(fabric.topology.warnings.iter().cloned());

        let report = Report::new(&warnings, &ShowReport::new(&fabric), text(&fabric));
        announce(observer, &report)?;
        Ok(Output::of(report))
    }
}
