//! `show` without a scenario: the built-in names.

use super::observer::announce;
use super::{Observer, Output, Report};
use crate::error::Result;
use crate::report::show::Catalogue;

pub(crate) struct Request;

impl Request {
    pub(crate) fn execute(self, observer: &dyn Observer) -> Result<Output> {
        let catalogue = Catalogue::new();
        let report = Report::new(&[], &catalogue, catalogue.text());
        announce(observer, &report)?;
        Ok(Output::of(report))
    }
}
