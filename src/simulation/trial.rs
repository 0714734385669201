//! Learns what the chunk level costs by running it, under a budget of events.

use super::work::Work;
use super::{MOST_WORKLOADS_RUN_ALONE, Recording, Run, run};
use crate::engine::CHUNK_EVENTS_PER_TICK;
use crate::error::{Error, ErrorKind, Result};
use crate::fabric::Fabric;
use std::cell::Cell;

/// After this many seconds' worth of events, the progress so far is taken as the run's pace.
const FORECAST_AFTER_S: f64 = 0.3;
/// Progress is uneven, so a run is only given up early if it heads for this many budgets.
const FORECAST_MARGIN: f64 = 1.25;

/// How the first repeat went at the chunk level.
pub(super) enum Trial {
    /// The trial run finished within the budget, or failed.
    Ended(Box<Result<Run>>),
    OverBudget,
    /// The work is past one of the engine's own limits, or the input is bad.
    Refused(Error),
}

impl Trial {
    /// `fabric` is at the chunk level. An error is a cancellation.
    pub(super) fn run(
        fabric: &Fabric<'_>,
        work: &Work,
        budget_s: f64,
        progress: &dyn Fn(f64) -> Result<()>,
    ) -> Result<Self> {
        if work.least_chunk_seconds() > budget_s {
            return Ok(Self::OverBudget);
        }
        // Running each workload alone takes about as long again.
        let runs_alone = (2..=MOST_WORKLOADS_RUN_ALONE).contains(&fabric.scenario.workloads.len());
        let events_per_tick = CHUNK_EVENTS_PER_TICK as f64 * (1.0 + f64::from(runs_alone));
        let set_up_s = work.chunk_seconds(0.0);
        let events = Cell::new(0.0);
        let is_over_budget = Cell::new(false);
        let on_tick = |share: f64| {
            events.set(events.get() + events_per_tick);
            let spent_s = work.chunk_seconds(events.get());
            let has_pace = spent_s - set_up_s >= FORECAST_AFTER_S;
            let forecast_s = work.chunk_seconds(events.get() / share);
            if spent_s > budget_s || (has_pace && forecast_s > FORECAST_MARGIN * budget_s) {
                is_over_budget.set(true);
                return Err(Error::cancelled());
            }
            progress(share)
        };
        match run(fabric, 0, Recording::default(), &on_tick) {
            _ if is_over_budget.get() => Ok(Self::OverBudget),
            Err(error) if error.is_cancelled() => Err(error),
            Err(error) if error.kind() == ErrorKind::Input => Ok(Self::Refused(error)),
            outcome => Ok(Self::Ended(Box::new(outcome))),
        }
    }

    /// Whether the run failed or has a caveat, so that packets should check it.
    pub(super) fn has_caveat_or_failed(outcome: &Result<Run>) -> bool {
        !outcome
            .as_ref()
            .is_ok_and(|run| run.traffic.caveats.is_empty())
    }
}
