//! The search for the fabric to buy.
//!
//! It goes in rounds, each a sweep into one folder. A round follows from the stored results of
//! those before it, so a search that is started again, or a shard of it, comes to the same point.
//!
//! 1. A small search simulates every fabric. A large one first simulates the floor, the cheapest
//!    fabric and the likely fastest, and then only fabrics that `bounds` cannot rule out.
//! 2. Fabrics whose rank may be due to random draws (`significance`) get more draws.
//! 3. `checks` tries the choice at a finer level, and the choice and its rivals when things go wrong.

mod bounds;
mod checks;
mod ranking;
mod search;
mod shape;
mod significance;
mod space;
mod trial;

pub(crate) use checks::{ACCEPTANCE_SIZE, Acceptance, Confirmation, Setback, Stressed};
pub(crate) use ranking::{Entry, Ranking, Rule};
pub(crate) use search::Search;
pub(crate) use significance::LEAST_LEAD;
pub(crate) use space::{Candidate, Skipped, Space};
pub(crate) use trial::{Trial, goes_by_steps};

use super::sweep::{Measure, Record};
use crate::error::Error;
use crate::load::grid::Grid;
use crate::scenario::{Level, Network, Scenario};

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

/// The points that a search needs next.
pub(crate) struct Round {
    pub(crate) grid: Grid,
    /// The fabrics whose own times the first points give.
    pub(crate) candidates: Vec<Candidate>,
    /// What `auto` stands for.
    pub(crate) level: Level,
    pub(crate) measure: Measure,
    /// About how many points the later rounds will have.
    pub(crate) later_points: usize,
}

/// Runs and stores the points of a search.
pub(crate) trait Rounds {
    /// The level that `auto` stands for in a search of points like these.
    fn level(&self, grid: Grid) -> Result<Level, Error>;

    /// Runs the points that have no record yet, and returns the records of all.
    fn run(&self, round: Round) -> Result<Vec<Record>, Stop>;

    /// Fails once the search is cancelled.
    fn poll(&self) -> Result<(), Error>;
}

pub(crate) struct Design {
    pub(crate) ranking: Ranking,
    pub(crate) skipped: Vec<Skipped>,
    /// The scenario on the fabric that was chosen.
    pub(crate) chosen: Scenario,
    /// The presets that the choice's GPUs and network come from.
    pub(crate) gpu_preset: Option<&'static str>,
    pub(crate) network: Option<Network>,
    /// A fabric whose place chance may still have decided, and its number of draws.
    pub(crate) close_call: Option<(String, usize)>,
    pub(crate) confirmation: Option<Confirmation>,
    /// The choice, and then its closest rivals.
    pub(crate) stressed: Vec<Stressed>,
    /// Each job's time with the chosen fabric to itself.
    pub(crate) alone_times_s: Vec<Option<f64>>,
    pub(crate) acceptance: Vec<Acceptance>,
    /// What the search had to assume.
    pub(crate) warnings: Vec<String>,
}
