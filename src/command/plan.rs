//! `plan`: the least network that meets a target, or how much of one fault the job bears.

use super::documents::{Destination, Documents};
use super::observer::{announce, stage};
use super::{Observer, Output, Report, Verdict};
use crate::error::{Error, Result};
use crate::load::{Draft, Resolved};
use crate::report::fidelity::section;
use crate::report::training::plan::{Answer, Planned};
use crate::scenario::Scenario;
use crate::study::Progress;
use crate::study::plan::{
    Evaluator, Target, least_network, poorer_network, tolerance, typical_variant,
};
use crate::units::{Duration, Share};

pub(crate) struct Request {
    pub(crate) scenario: Draft,
    pub(crate) limit: Limit,
    /// The key whose furthest value is sought. Without one, the network is sized.
    pub(crate) varied_key: Option<String>,
    pub(crate) page: Option<Destination>,
}

/// The most that the first workload may take.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Limit {
    /// The share of a training step that is not spent computing.
    Overhead(Share),
    /// The time of a step, or of a workload that does not train.
    StepTime(Duration),
    /// The time beyond that of the scenario as given.
    Slowdown(Share),
}

pub(crate) struct Response {
    pub(crate) output: Output,
    /// Why the target is out of reach, if it is.
    pub(crate) obstacle: Option<String>,
}

impl Limit {
    fn target(self) -> Result<Target> {
        match self {
            Self::Overhead(Share::WHOLE) => Err(Error::input(
                "--max-overhead 100% allows any network; use less, such as 30%",
            )),
            Self::Overhead(share) => Ok(Target::Overhead(share.0)),
            Self::StepTime(time) => Ok(Target::Duration(time.seconds())),
            Self::Slowdown(share) => Ok(Target::Slowdown(share.0)),
        }
    }
}

impl Request {
    pub(crate) fn execute(self, observer: &dyn Observer) -> Result<Response> {
        let target = self.limit.target()?;
        let mut documents = Documents::default();
        let page_place = documents.reserve_page(self.page.as_ref())?;
        let Resolved {
            scenario,
            mut warnings,
        } = self.scenario.resolve()?;

        let planned = stage(observer, |progress| {
            self.search(&scenario, target, progress)
        })
        .map_err(|error| self.scenario.locate(error))?;
        if let Answer::Tolerance(tolerance) = &planned.answer {
            // A timeout that has no effect without loss may well have one at the limit.
            warnings.clone_from(&tolerance.at_limit.warnings);
        }
        warnings.extend(planned.baseline.warnings.iter().cloned());
        let fidelity = planned.fidelity();
        warnings.extend_from_slice(&fidelity.caveats);

        let report = Report::of_study(&warnings, &planned.json(), planned.text(), &fidelity);
        announce(observer, &report)?;
        if let Some(place) = &page_place {
            documents.write_page(place, planned.page().section(section(&fidelity)), &warnings)?;
        }
        let obstacle = planned.obstacle();
        let output = Output {
            report,
            documents: documents.finish(),
            verdict: Verdict::of_check(obstacle.is_none()),
        };
        Ok(Response { output, obstacle })
    }

    fn search<'a>(
        &self,
        scenario: &'a Scenario,
        target: Target,
        progress: Progress<'_>,
    ) -> Result<Planned<'a>> {
        let variant = match &self.varied_key {
            Some(key) => typical_variant(&self.scenario, scenario, key),
            None => poorer_network(scenario),
        };
        let mut evaluator = Evaluator::new(scenario, variant, target, progress)?;
        let answer = match &self.varied_key {
            Some(key) => {
                let found = tolerance(&self.scenario, scenario, key, &mut evaluator)?;
                Answer::Tolerance(Box::new(found))
            }
            None => Answer::Network(Box::new(least_network(scenario, &evaluator)?)),
        };
        Ok(Planned {
            scenario,
            baseline: evaluator.baseline,
            answer,
        })
    }
}
