//! The search for the cheapest fabric that is nearly as fast as any.
//!
//! It goes in rounds, each a sweep into one folder. A round follows from the stored results of
//! those before it, so a search that is started again, or a shard of it, comes to the same point.

mod checks;
mod ranking;
mod space;
mod trial;

pub(crate) use checks::{ACCEPTANCE_SIZE, Acceptance, Confirmation, Setback};
pub(crate) use ranking::{Entry, Ranking};
pub(crate) use space::{Candidate, Skipped};
pub(crate) use trial::{Trial, goes_by_steps};

use super::Progress;
use super::sweep::{Record, Sweep};
use crate::error::{Error, Result};
use crate::load::{Draft, grid::Grid};
use crate::scenario::{Level, Metric, Scenario};
use space::Space;
use toml::Table;

/// Each round may bring up another close rival, so there must be an end.
const MOST_REFINEMENTS: usize = 3;

/// A fabric's result, or why its jobs do not finish.
type Outcome = Result<Trial, String>;

/// Why a search has no answer.
pub(crate) enum Stop {
    Failed(Error),
    /// So many points of a round are left to other processes.
    Unfinished(usize),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// Runs the points of a grid that have no record yet, and returns the records of all.
pub(crate) type RunRound<'a> = &'a dyn Fn(Grid) -> Result<(Sweep, Vec<Record>), Stop>;

pub(crate) struct Search<'a> {
    pub(crate) draft: &'a Draft,
    pub(crate) scenario: &'a Scenario,
    pub(crate) max_slowdown: f64,
    pub(crate) run_round: RunRound<'a>,
    /// Fails once the search is cancelled.
    pub(crate) poll: &'a dyn Fn() -> Result<()>,
}

/// The fabrics to try.
pub(crate) struct Candidates(Space);

pub(crate) struct Design {
    pub(crate) ranking: Ranking,
    pub(crate) skipped: Vec<Skipped>,
    /// The scenario on the fabric that was chosen.
    pub(crate) chosen: Scenario,
    pub(crate) confirmation: Option<Confirmation>,
    pub(crate) setbacks: Vec<Setback>,
    pub(crate) acceptance: Vec<Acceptance>,
    /// What the search had to assume.
    pub(crate) warnings: Vec<String>,
}

impl Candidates {
    pub(crate) fn of(scenario: &Scenario, progress: Progress<'_>) -> Result<Self> {
        if scenario.metric != Metric::Time {
            let message = "a design goes by time; leave the key out, or use `sweep`";
            return Err(Error::setting("metric", message));
        }
        Space::of(scenario, progress).map(Self)
    }
}

impl Search<'_> {
    pub(crate) fn design(&self, Candidates(space): Candidates) -> Result<Design, Stop> {
        let mut skipped = space.skipped;
        let point = |candidate: &Candidate| (candidate.name.clone(), candidate.settings.clone());
        let (outcomes, automatic) = self.run(space.candidates.iter().map(point).collect())?;
        let level = self.scenario.engine.requested_level().unwrap_or(automatic);
        let tried = space.candidates.into_iter().zip(outcomes).collect();
        let mut ranking = self.rank(Vec::new(), tried, &mut skipped)?;

        for _ in 0..MOST_REFINEMENTS {
            let (close, points): (Vec<Candidate>, Vec<_>) =
                (ranking.in_need_of_draws().into_iter())
                    .map(|(Entry { candidate, .. }, repeats)| {
                        let settings = self.at(&candidate.settings, level, repeats);
                        (candidate.clone(), (candidate.name.clone(), settings))
                    })
                    .unzip();
            let (outcomes, _) = self.run(points)?;
            let mut settled = ranking.entries;
            settled.retain(|entry| close.iter().all(|other| other.name != entry.candidate.name));
            ranking = self.rank(
                settled,
                close.into_iter().zip(outcomes).collect(),
                &mut skipped,
            )?;
        }

        Ok(Design {
            chosen: self.scenario_with(&ranking.choice().candidate.settings)?,
            confirmation: self.confirm(&ranking, level)?,
            setbacks: self.setbacks(&ranking, level)?,
            acceptance: self.acceptance(&ranking)?,
            ranking,
            skipped,
            warnings: space.warnings,
        })
    }

    /// Adds the fabrics that were `tried` to the `entries`, or else to those that are skipped.
    fn rank(
        &self,
        mut entries: Vec<Entry>,
        tried: Vec<(Candidate, Outcome)>,
        skipped: &mut Vec<Skipped>,
    ) -> Result<Ranking> {
        let first_failure = skipped.len();
        for (candidate, outcome) in tried {
            match outcome {
                Ok(trial) => entries.push(Entry { candidate, trial }),
                Err(reason) => skipped.push(Skipped {
                    name: candidate.name,
                    reason,
                }),
            }
        }
        if entries.is_empty() {
            let Skipped { name, reason } = &skipped[first_failure];
            return Err(Error::job_failed(format!(
                "the jobs finish on no fabric; on {name}: {reason}"
            )));
        }
        Ok(Ranking::new(
            entries,
            self.max_slowdown,
            self.scenario.fabric.routing,
        ))
    }

    /// Returns each point's outcome, and the level that `auto` stood for.
    fn run(&self, points: Vec<(String, Table)>) -> Result<(Vec<Outcome>, Level), Stop> {
        if points.is_empty() {
            return Ok((Vec::new(), Level::Chunk));
        }
        let (sweep, records) = (self.run_round)(Grid::of_points(self.draft, points))?;
        Ok((records.into_iter().map(Trial::read).collect(), sweep.level))
    }

    fn at(&self, settings: &Table, level: Level, repeats: usize) -> Table {
        let mut settings = settings.clone();
        settings.insert("engine.level".to_owned(), level.to_string().into());
        settings.insert("repeats".to_owned(), (repeats as i64).into());
        settings
    }

    fn scenario_with(&self, settings: &Table) -> Result<Scenario> {
        let grid = Grid::of_points(self.draft, vec![(String::new(), settings.clone())]);
        Ok(grid.draft(0)?.resolve()?.scenario)
    }
}
