//! `formulas`: where the closed forms hold, and where they break.

use super::documents::{Destination, Documents};
use super::observer::{announce, stage};
use super::{Observer, Output, Report, Verdict};
use crate::error::Result;
use crate::report::fidelity::section;
use crate::report::studies::formulas::Checked;
use crate::study::formulas::check;
use crate::study::level::Fidelity;

pub(crate) struct Request {
    pub(crate) page: Option<Destination>,
}

impl Request {
    pub(crate) fn execute(self, observer: &dyn Observer) -> Result<Output> {
        let mut documents = Documents::default();
        let page_place = documents.reserve_page(self.page.as_ref())?;
        let checked = Checked(stage(observer, check)?);

        let trials = checked.0.iter().flat_map(|(_, trials)| trials);
        let fidelity = Fidelity::of_all(trials.map(|trial| &trial.fidelity));
        let warnings = &fidelity.caveats;
        let report = Report::of_study(warnings, &checked.json(), checked.text(), &fidelity);
        announce(observer, &report)?;
        if let Some(place) = &page_place {
            documents.write_page(place, checked.page().section(section(&fidelity)), warnings)?;
        }
        Ok(Output {
            report,
            documents: documents.finish(),
            verdict: Verdict::of_check(checked.passed()),
        })
    }
}
