//! What ranks do and wait for. Each kind of workload is a `Job`, and all run on one `Runtime`.

mod budget;
mod collective;
mod flows;
mod operation;
mod plan;
mod rehearsal;
mod runtime;
mod sampling;
mod trace;
mod training;

pub(crate) use flows::FlowOutcome;
pub(crate) use runtime::{MessageRecord, Runtime, Signal, Step};
pub(crate) use training::{Activity, TrainingOutcome};

use crate::error::Result;
use crate::event::Key;
use crate::fabric::Fabric;
use crate::scenario::{Scenario, Work, Workload};
use crate::units::Duration;

/// What a job is given to start from.
pub(crate) struct Setting<'a> {
    pub(crate) scenario: &'a Scenario,
    pub(crate) workload: &'a Workload,
    /// The job's place among the scenario's workloads. The runtime addresses its signals with it.
    pub(crate) job: u32,
    /// The cluster's GPUs that it runs on, in the job's own order of ranks.
    pub(crate) ranks: Vec<u32>,
    /// When each of those ranks starts: the workload's start, plus a straggler's delay.
    pub(crate) starts: Vec<Duration>,
    /// Addresses the job's random draws in this repeat.
    pub(crate) key: Key,
    /// That of the whole repeat, which the network has.
    pub(crate) run_key: Key,
}

impl Setting<'_> {
    /// Whether nothing else ever runs on the fabric.
    fn is_alone(&self) -> bool {
        self.scenario.workloads.len() == 1 && !self.workload.background
    }
}

/// What one job did in one run.
#[derive(Debug, Clone, Default)]
pub(crate) struct JobOutcome {
    /// From the workload's start to its end.
    pub(crate) time: Duration,
    /// The cluster's GPUs that it ran on, and when each was done, from the start of the run.
    pub(crate) ranks: Vec<u32>,
    pub(crate) rank_finishes: Vec<Duration>,
    pub(crate) flows: Vec<FlowOutcome>,
    /// Of a collective: how the library did it.
    pub(crate) choice: Option<crate::collective::Choice>,
    pub(crate) training: Option<TrainingOutcome>,
    pub(crate) reused: rehearsal::Reused,
    pub(crate) warnings: Vec<String>,
}

/// A state machine that the runtime's signals drive. An error's key is relative to the workload's table.
pub(crate) trait Job {
    fn start(&mut self, runtime: &mut Runtime<'_>) -> Result<()>;

    fn react(&mut self, runtime: &mut Runtime<'_>, signal: Signal) -> Result<()>;

    fn is_done(&self) -> bool;

    /// From 0 to 1.
    fn progress(&self, runtime: &Runtime<'_>) -> f64;

    /// Who waits for what, beyond messages under way; asked when nothing can move.
    fn waiting(&self) -> Vec<String> {
        Vec::new()
    }

    /// Called once the job is done. `time` and `ranks` are filled in by the caller.
    fn outcome(&mut self) -> JobOutcome;
}

pub(crate) fn job<'a>(setting: Setting<'a>, fabric: &Fabric<'_>) -> Result<Box<dyn Job + 'a>> {
    Ok(match &setting.workload.work {
        Work::Collective(collective) => {
            Box::new(collective::CollectiveJob::new(setting, collective))
        }
        Work::Flows(flows) => Box::new(flows::FlowsJob::new(setting, flows)),
        Work::Training(training) => {
            Box::new(training::TrainingJob::new(setting, training, fabric)?)
        }
        Work::Trace(replay) => Box::new(trace::TraceJob::new(setting, replay)?),
    })
}
