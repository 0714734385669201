//! What ranks do and wait for. Each kind of workload is a `Job`, and all run on one `Runtime`.

mod collective;
mod flows;
mod ideal;
mod measurement;
mod reused;
mod runtime;
mod trace;
mod trail;
mod training;

pub(crate) use flows::FlowOutcome;
pub(crate) use runtime::{Runtime, Step, Topic};
pub(crate) use trail::{Dependency, Stretch};
pub(crate) use training::{Activity, TrainingOutcome};

use crate::collective::Choice;
use crate::engine::{JobId, Signal};
use crate::error::Result;
use crate::event::Key;
use crate::fabric::Fabric;
use crate::scenario::{Scenario, Work, Workload};
use crate::units::{Duration, Instant};

/// What a job is given to start from.
pub(crate) struct Setting<'a> {
    pub(crate) scenario: &'a Scenario,
    pub(crate) workload: &'a Workload,
    pub(crate) job: JobId,
    /// The cluster's GPUs that it runs on, in the job's own order of ranks.
    pub(crate) ranks: Vec<u32>,
    /// When the workload starts, or first started if it runs in the background.
    pub(crate) start: Instant,
    /// When each of those ranks starts: the workload's start, plus a straggler's delay.
    pub(crate) starts: Vec<Instant>,
    /// Addresses the job's random draws in this repeat.
    pub(crate) key: Key,
    /// Addresses the draws of the whole repeat, such as the ECMP hashes.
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
    pub(crate) start: Instant,
    /// The time from the workload's start to its end.
    pub(crate) time: Duration,
    /// The cluster's GPUs that it ran on.
    pub(crate) ranks: Vec<u32>,
    /// When each of those was done.
    pub(crate) rank_finishes: Vec<Instant>,
    pub(crate) flows: Vec<FlowOutcome>,
    /// If the job is one collective, how the library carried it out.
    pub(crate) choice: Option<Choice>,
    pub(crate) training: Option<TrainingOutcome>,
    pub(crate) reused: reused::Reused,
    pub(crate) warnings: Vec<String>,
}

/// A state machine that the runtime's signals drive.
///
/// The key of an error is relative to the workload's table.
pub(crate) trait Job {
    fn start(&mut self, runtime: &mut Runtime<'_>) -> Result<()>;

    /// Handles the event of a timer, operation or flow that the job started with this topic.
    fn react(&mut self, runtime: &mut Runtime<'_>, topic: Topic, signal: Signal) -> Result<()>;

    fn is_done(&self) -> bool;

    /// The share of the work that is done, from 0 to 1.
    fn progress(&self, runtime: &Runtime<'_>) -> f64;

    /// Who waits for what, beyond messages under way. It is asked when nothing can move.
    fn waiting(&self) -> Vec<String> {
        Vec::new()
    }

    /// Called once the job is done. The caller fills in `start`, `time` and `ranks`.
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
