//! `explain`: what made a run slow, and where the time beyond the formula goes.

use super::documents::{Destination, Documents};
use super::observer::{announce, stage};
use super::{Observer, Output, Report, Verdict};
use crate::error::Result;
use crate::load::{Draft, Resolved};
use crate::report::critical_path::marks;
use crate::report::fidelity::section;
use crate::report::studies::explain::{ExplainReport, page, text};
use crate::report::studies::topology;
use crate::simulation::Recording;
use crate::study::explain::{explain, simulations};
use crate::study::repeats::simulate_recorded;

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Options {
    /// Whether the web page wants the fabric with the culprits marked. It comes in memory, as JSON.
    map: bool,
}

pub(crate) struct Request {
    pub(crate) scenario: Draft,
    pub(crate) options: Options,
    pub(crate) page: Option<Destination>,
}

impl Request {
    pub(crate) fn execute(self, observer: &dyn Observer) -> Result<Output> {
        let mut documents = Documents::default();
        let page_place = documents.reserve_page(self.page.as_ref())?;
        let Resolved {
            scenario,
            mut warnings,
        } = self.scenario.resolve()?;

        // The scenario as given is simulated first, and is this share of the work.
        let first_share = 1.0 / (simulations(&scenario) + 1) as f64;
        let recording = Recording {
            trail: true,
            ..Recording::default()
        };
        let (summary, explanation) = stage(observer, |progress| {
            let summary =
                simulate_recorded(&scenario, recording, &|share| progress(share * first_share))?;
            warnings.extend(summary.warnings.iter().cloned());
            let explanation = explain(&summary, &|share| {
                progress(first_share + share * (1.0 - first_share))
            })?;
            Ok((summary, explanation))
        })
        .map_err(|error| self.scenario.locate(error))?;
        warnings.extend(explanation.warnings.iter().cloned());

        let body = ExplainReport::new(&summary, &explanation);
        let fidelity = &explanation.fidelity;
        let report = Report::of_study(&warnings, &body, text(&summary, &explanation), fidelity);
        announce(observer, &report)?;
        if let Some(place) = &page_place {
            let page = page(&summary, &explanation).section(section(fidelity));
            documents.write_page(place, page, &warnings)?;
        }
        if self.options.map {
            let map = topology::json(&summary, &marks(&summary, &explanation));
            documents.keep("map.json", map.to_string().into_bytes());
        }
        Ok(Output {
            report,
            documents: documents.finish(),
            verdict: Verdict::Done,
        })
    }
}
