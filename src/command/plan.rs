//! `plan`: the least network that meets a target, or the worst value of one key that does.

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

#[derive(Default, serde::Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "cli", command(group = clap::ArgGroup::new("target").required(true).args(["max_overhead", "step_time", "max_slowdown"])))]
pub(crate) struct Options {
    /// Target: the largest share of a training step that may be spent not computing, such as 30%
    #[cfg_attr(
        feature = "cli",
        arg(long, value_name = "SHARE", allow_hyphen_values = true)
    )]
    pub(crate) max_overhead: Option<Share>,
    /// Target: the longest step time, or the longest time of a workload that does not train, such as 2s
    #[cfg_attr(
        feature = "cli",
        arg(long, value_name = "TIME", allow_hyphen_values = true)
    )]
    pub(crate) step_time: Option<Duration>,
    /// Target: how much longer the job may take than in the scenario as given, such as 5%
    #[cfg_attr(
        feature = "cli",
        arg(long, value_name = "SHARE", allow_hyphen_values = true)
    )]
    pub(crate) max_slowdown: Option<Share>,
    /// Find the worst value of this key that meets the target, such as impairment.loss, in place of sizing the network
    #[cfg_attr(feature = "cli", arg(long, value_name = "KEY"))]
    pub(crate) vary: Option<String>,
}

pub(crate) struct Request {
    pub(crate) scenario: Draft,
    pub(crate) options: Options,
    pub(crate) page: Option<Destination>,
}

pub(crate) struct Response {
    pub(crate) output: Output,
    /// Why the target is out of reach, if it is.
    pub(crate) obstacle: Option<String>,
}

impl Options {
    fn target(&self) -> Result<Target> {
        match (self.max_overhead, self.step_time, self.max_slowdown) {
            (Some(Share::WHOLE), None, None) => {
                let message = "100% allows any network; use less, such as 30%";
                Err(Error::option("max_overhead", message))
            }
            (Some(share), None, None) => Ok(Target::Overhead(share.0)),
            (None, Some(time), None) => Ok(Target::Duration(time.seconds())),
            (None, None, Some(share)) => Ok(Target::Slowdown(share.0)),
            _ => Err(Error::input(
                "give exactly one of max_overhead, step_time and max_slowdown",
            )),
        }
    }
}

impl Request {
    pub(crate) fn execute(self, observer: &dyn Observer) -> Result<Response> {
        let target = self.options.target()?;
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
        let variant = match &self.options.vary {
            Some(key) => typical_variant(&self.scenario, scenario, key),
            None => poorer_network(scenario),
        };
        let mut evaluator = Evaluator::new(scenario, variant, target, progress)?;
        let answer = match &self.options.vary {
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
