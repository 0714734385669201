//! The simulation beside closed forms, where they should hold and where they are known to depart.

mod topics;

use super::repeats::simulate;
use super::statistics::TimeStats;
use super::{Parts, Progress};
use crate::error::Result;
use crate::load::Draft;
use crate::simulation::Recording;
use rayon::prelude::*;

/// One closed form, and the cases on which it is tried.
pub(crate) struct Topic {
    pub(crate) name: &'static str,
    pub(crate) formula: &'static str,
    /// What the cases have in common, in words and as a scenario.
    pub(crate) setting: &'static str,
    scenario: &'static str,
    /// How far the simulation may be from a formula that should hold, beyond its own 95% interval.
    pub(crate) tolerance: f64,
    pub(crate) cases: Vec<Case>,
}

pub(crate) struct Case {
    pub(crate) name: String,
    /// `key=value`, apart by spaces.
    changes: String,
    /// None for the formula of `estimate`.
    formula_s: Option<f64>,
    /// Why the formula should not hold here.
    pub(crate) departure: Option<&'static str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Finding {
    Holds,
    /// Off, for a known reason.
    Departs,
    /// Off, though it should hold.
    Fails,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Trial {
    pub(crate) formula_s: f64,
    pub(crate) simulated: TimeStats,
    pub(crate) finding: Finding,
}

impl Trial {
    pub(crate) fn gap(&self) -> f64 {
        self.simulated.mean_s / self.formula_s - 1.0
    }
}

impl Topic {
    fn try_case(&self, case: &Case, progress: Progress<'_>) -> Result<Trial> {
        let mut draft = Draft::from_text(self.name, self.scenario)?;
        case.changes
            .split(' ')
            .filter_map(|pair| pair.split_once('='))
            .try_for_each(|(key, value)| draft.set(key, value))?;
        let scenario = draft.resolve()?.scenario;
        let summary = simulate(&scenario, Recording::default(), progress)
            .map_err(|error| error.at(self.name))?;
        let (formula_s, simulated) = (
            case.formula_s.unwrap_or(summary.analytic_time_s()),
            summary.time,
        );
        let [low, high] = simulated.ci95_s;
        let finding = match case.departure {
            _ if low <= formula_s * (1.0 + self.tolerance)
                && high >= formula_s * (1.0 - self.tolerance) =>
            {
                Finding::Holds
            }
            Some(_) => Finding::Departs,
            None => Finding::Fails,
        };
        Ok(Trial {
            formula_s,
            simulated,
            finding,
        })
    }
}

/// Every topic, with a trial for each of its cases.
pub(crate) fn check(progress: Progress<'_>) -> Result<Vec<(Topic, Vec<Trial>)>> {
    let topics = topics::all();
    let cases: Vec<(&Topic, &Case)> = topics
        .iter()
        .flat_map(|topic| topic.cases.iter().map(move |case| (topic, case)))
        .collect();
    let parts = Parts::new(progress, cases.len());
    let trials = cases
        .par_iter()
        .enumerate()
        .map(|(turn, (topic, case))| topic.try_case(case, &|share| parts.report(turn, share)));
    let mut trials = trials.collect::<Result<Vec<Trial>>>()?.into_iter();
    let with_trials = |topic: Topic| {
        let own = trials.by_ref().take(topic.cases.len()).collect();
        (topic, own)
    };
    Ok(topics.into_iter().map(with_trials).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_formula_fails_unless_it_is_known_to_depart() {
        let topic = topics::all().swap_remove(0);
        let finding = |formula_s, departure| {
            let case = Case {
                name: String::new(),
                changes: String::new(),
                formula_s: Some(formula_s),
                departure,
            };
            topic.try_case(&case, &|_| Ok(())).unwrap().finding
        };
        assert_eq!(
            [
                finding(0.98, None),
                finding(0.97, None),
                finding(0.99, Some("known"))
            ],
            [Finding::Holds, Finding::Fails, Finding::Departs]
        );
    }
}
