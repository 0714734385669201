//! The simulation beside closed forms, where they should hold and where they are known to depart.

mod topics;

use super::level::{Fidelity, at_level, common_level};
use super::repeats::simulate;
use super::statistics::TimeStats;
use super::{Parts, Progress};
use crate::error::Result;
use crate::load::Draft;
use crate::scenario::{Level, Scenario};
use crate::simulation::Recording;
use rayon::prelude::*;

/// One closed form, and the cases on which it is tried.
pub(crate) struct Topic {
    pub(crate) name: &'static str,
    pub(crate) formula: &'static str,
    /// What the cases have in common, in words.
    pub(crate) setting: &'static str,
    /// The same, as the text of a scenario file.
    scenario: &'static str,
    /// How far the simulation may be from a formula that should hold, beyond its own 95%
    /// interval.
    pub(crate) tolerance: f64,
    pub(crate) cases: Vec<Case>,
}

pub(crate) struct Case {
    pub(crate) name: String,
    /// Changes to the topic's scenario, each `key=value`, with spaces between them.
    changes: String,
    /// What the formula gives, or `None` to use the formula of `estimate`.
    formula_s: Option<f64>,
    /// Why the formula should not hold here.
    pub(crate) departure: Option<&'static str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Finding {
    Holds,
    /// The formula is off, for a known reason.
    Departs,
    /// The formula is off, though it should hold.
    Fails,
}

/// The result of one case.
#[derive(Debug, Clone)]
pub(crate) struct Trial {
    pub(crate) formula_s: f64,
    pub(crate) simulated: TimeStats,
    pub(crate) finding: Finding,
    pub(crate) fidelity: Fidelity,
}

impl Trial {
    /// The share by which the simulation is slower than the formula.
    pub(crate) fn gap(&self) -> f64 {
        self.simulated.mean_s / self.formula_s - 1.0
    }
}

impl Topic {
    fn scenario_of(&self, case: &Case) -> Result<Scenario> {
        let mut draft = Draft::from_text(self.name, self.scenario)?;
        for change in case.changes.split(' ') {
            if let Some((key, value)) = change.split_once('=') {
                draft.set(key, value)?;
            }
        }
        Ok(draft.resolve()?.scenario)
    }

    fn try_case(&self, case: &Case, level: Level, progress: Progress<'_>) -> Result<Trial> {
        let scenario = at_level(self.scenario_of(case)?, level);
        let summary = simulate(&scenario, Recording::default(), progress)
            .map_err(|error| error.at(self.name))?;
        let formula_s = case.formula_s.unwrap_or(summary.analytic_time_s());
        let simulated = summary.time;
        let [low_s, high_s] = simulated.ci95_s;
        let agrees = low_s <= formula_s * (1.0 + self.tolerance)
            && high_s >= formula_s * (1.0 - self.tolerance);
        let finding = if agrees {
            Finding::Holds
        } else if case.departure.is_some() {
            Finding::Departs
        } else {
            Finding::Fails
        };
        Ok(Trial {
            formula_s,
            simulated,
            finding,
            fidelity: Fidelity::of(&summary),
        })
    }
}

/// Runs every case, and returns each topic with the trials of its cases.
pub(crate) fn check(progress: Progress<'_>) -> Result<Vec<(Topic, Vec<Trial>)>> {
    let topics = topics::all();
    let cases: Vec<(&Topic, &Case)> = topics
        .iter()
        .flat_map(|topic| topic.cases.iter().map(move |case| (topic, case)))
        .collect();
    let scenarios = cases
        .par_iter()
        .flat_map(|(topic, case)| topic.scenario_of(case));
    let level = common_level(scenarios, progress)?;
    let parts = Parts::new(progress, cases.len());
    let trials: Result<Vec<Trial>> = cases
        .par_iter()
        .enumerate()
        .map(|(index, (topic, case))| {
            topic.try_case(case, level, &|share| parts.report(index, share))
        })
        .collect();

    let mut trials = trials?.into_iter();
    let mut checked = Vec::new();
    for topic in topics {
        let own_trials = trials.by_ref().take(topic.cases.len()).collect();
        checked.push((topic, own_trials));
    }
    Ok(checked)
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
            topic
                .try_case(&case, Level::Chunk, &|_| Ok(()))
                .unwrap()
                .finding
        };
        assert_eq!(finding(0.98, None), Finding::Holds);
        assert_eq!(finding(0.97, None), Finding::Fails);
        assert_eq!(finding(0.99, Some("known")), Finding::Departs);
    }
}
