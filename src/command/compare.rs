//! `compare`: which of two scenarios is faster, and whether that is beyond noise.

use super::documents::{Destination, Documents};
use super::observer::{announce, stage};
use super::{Observer, Output, Report, Verdict};
use crate::error::{Error, Result};
use crate::load::Draft;
use crate::report::fidelity::section;
use crate::report::studies::compare::ComparisonView;
use crate::study::compare::{Comparison, common_repeats, simulate_both};
use crate::study::level::{Fidelity, at_level, common_level};
use rayon::prelude::*;

pub(crate) struct Request {
    pub(crate) a: Side,
    pub(crate) b: Side,
    pub(crate) page: Option<Destination>,
}

/// One of the two scenarios, and what the report calls it.
pub(crate) struct Side {
    scenario: Draft,
    name: String,
}

impl Side {
    pub(crate) fn new(scenario: Draft) -> Self {
        let name = scenario.name().to_owned();
        Self { scenario, name }
    }

    pub(crate) fn named(scenario: Draft, name: String) -> Self {
        Self { scenario, name }
    }

    /// Sets a key on this side alone, and adds that to its name.
    pub(crate) fn set(&mut self, key: &str, value: &str) -> Result<()> {
        self.scenario.set(key, value)?;
        self.name += &format!(", {key}={value}");
        Ok(())
    }

    fn locate(&self, error: Error) -> Error {
        self.scenario.locate(error).at(&self.name)
    }
}

impl Request {
    pub(crate) fn execute(self, observer: &dyn Observer) -> Result<Output> {
        let mut documents = Documents::default();
        let page_place = documents.reserve_page(self.page.as_ref())?;
        let mut a = self.a.scenario.resolve()?;
        let mut b = self.b.scenario.resolve()?;
        // Unless the user has chosen the number of repeats, both get one that suits them.
        if !self.a.scenario.is_changed("repeats") {
            let repeats = common_repeats([&a.scenario, &b.scenario]);
            a.scenario.repeats = repeats;
            b.scenario.repeats = repeats;
        }

        let level = stage(observer, |progress| {
            let scenarios = [&a.scenario, &b.scenario].into_par_iter().cloned();
            common_level(scenarios, progress)
        })?;
        a.scenario = at_level(a.scenario, level);
        b.scenario = at_level(b.scenario, level);

        let summaries = stage(observer, |progress| {
            let [result_a, result_b] = simulate_both([&a.scenario, &b.scenario], progress);
            let summary_a = result_a.map_err(|error| self.a.locate(error))?;
            let summary_b = result_b.map_err(|error| self.b.locate(error))?;
            Ok([summary_a, summary_b])
        })?;
        let comparison = Comparison::of(&summaries)?;

        let mut warnings = Vec::new();
        for warning in a.warnings.iter().chain(&summaries[0].warnings) {
            warnings.push(format!("A: {warning}"));
        }
        for warning in b.warnings.iter().chain(&summaries[1].warnings) {
            warnings.push(format!("B: {warning}"));
        }
        if comparison.is_random && a.scenario.seed != b.scenario.seed {
            let warning = "the seeds differ, so the two do not share their random draws; \
                           --seed gives a narrower interval";
            warnings.push(warning.to_owned());
        }

        let fidelity = Fidelity::of_all(&summaries.each_ref().map(Fidelity::of));
        let view = ComparisonView {
            comparison,
            summaries: &summaries,
            names: [self.a.name, self.b.name],
        };
        let report = Report::of_study(&warnings, &view.json(), view.text(), &fidelity);
        announce(observer, &report)?;
        if let Some(place) = &page_place {
            documents.write_page(place, view.page().section(section(&fidelity)), &warnings)?;
        }
        Ok(Output {
            report,
            documents: documents.finish(),
            verdict: Verdict::Done,
        })
    }
}
