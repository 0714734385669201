//! One study uses one engine level, so that no curve has a step where the level changes.

use super::Progress;
use super::repeats::Summary;
use crate::error::Result;
use crate::fabric::Fabric;
use crate::scenario::{Auto, Chooser, Level, Scenario};
use crate::simulation::Needs;
use rayon::prelude::*;

/// A search makes about forty runs, and may take five times as long as a single one may.
const SEARCH_WEIGHT: u32 = 8;

/// The level that `auto` stands for in all these scenarios. Those that name a level have no say,
/// and nor have those that cannot be built, whose runs will tell why. An error is a cancellation.
pub(crate) fn common_level(
    scenarios: impl ParallelIterator<Item = Scenario>,
    progress: Progress<'_>,
) -> Result<Level> {
    common_needs(scenarios, progress)?.level(progress)
}

/// The same for a search, which runs scenarios like these again and again.
pub(crate) fn level_for_search(
    scenarios: impl ParallelIterator<Item = Scenario>,
    progress: Progress<'_>,
) -> Result<Level> {
    common_needs(scenarios, progress)?
        .times(SEARCH_WEIGHT)
        .level(progress)
}

fn common_needs(
    scenarios: impl ParallelIterator<Item = Scenario>,
    progress: Progress<'_>,
) -> Result<Needs> {
    let needs_of = |scenario: Scenario| {
        progress(0.0)?;
        if scenario.engine.level != Auto::Auto {
            return Ok(Needs::default());
        }
        Ok(Needs::in_study(scenario).unwrap_or_default())
    };
    scenarios
        .map(needs_of)
        .try_reduce(Needs::default, |a, b| Ok(a.with(b)))
}

/// The scenario with `level` in place of `auto`.
pub(crate) fn at_level(mut scenario: Scenario, level: Level) -> Scenario {
    if scenario.engine.level == Auto::Auto {
        scenario.engine.level = Auto::Fixed(level);
        scenario.engine.chosen_by = Chooser::Study;
    }
    scenario
}

/// A variant of a scenario that has run, at the level that ran.
pub(crate) fn at_level_of(mut variant: Scenario, ran: &Fabric<'_>) -> Scenario {
    variant.engine.level = Auto::Fixed(ran.level);
    variant.engine.chosen_by = Chooser::Study;
    variant
}

/// The levels that a study's runs used, and the reasons why they may be off.
#[derive(Debug, Clone, Default)]
pub(crate) struct Fidelity {
    /// Each stands once. There are several only if the user named them.
    pub(crate) levels: Vec<Level>,
    pub(crate) caveats: Vec<String>,
}

impl Fidelity {
    pub(crate) fn of(summary: &Summary<'_>) -> Self {
        Self {
            levels: vec![summary.fabric.level],
            caveats: summary.caveats.clone(),
        }
    }

    pub(crate) fn of_all<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut whole = Self::default();
        for part in parts {
            whole.add(part);
        }
        whole
    }

    pub(crate) fn add(&mut self, other: &Self) {
        for level in &other.levels {
            if !self.levels.contains(level) {
                self.levels.push(*level);
            }
        }
        for caveat in &other.caveats {
            if !self.caveats.contains(caveat) {
                self.caveats.push(caveat.clone());
            }
        }
    }

    /// The level of all runs, if they had the same.
    pub(crate) fn level(&self) -> Option<Level> {
        match self.levels[..] {
            [level] => Some(level),
            _ => None,
        }
    }
}
