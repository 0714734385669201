//! `formulas`: where the closed forms hold, and where they break.

use super::documents::{Destination, Documents};
use super::observer::{announce, stage};
use super::{Observer, Output, Report, Verdict};
use crate::error::Result;
use crate::report::studies::formulas::Checked;
use crate::study::formulas::check;

pub(crate) struct Request {
    pub(crate) page: Option<Destination>,
}

impl Request {
    pub(crate) fn execute(self, observer: &dyn Observer) -> Result<Output> {
        let mut documents = Documents::default();
        let page_place = documents.reserve_page(self.page.as_ref())?;
        let checked = Checked(stage(observer, check)?);

        let report = Report::new(&[], &checked.json(), checked.text());
        announce(observer, &report)?;
        if let Some(place) = &page_place {
            documents.write_page(place, checked.page(), &[])?;
        }
        Ok(Output {
            report,
            documents: documents.finish(),
            verdict: Verdict::of_check(checked.passed()),
        })
    }
}
