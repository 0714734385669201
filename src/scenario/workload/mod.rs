//! A workload: where and when a job runs, and what it does there.

mod order;
mod table;

pub(crate) use order::JobOrder;
pub(super) use table::WorkloadTable;

use super::cluster::MAX_GPUS;
use super::{
    Collective, Flows, IdleKeys, Indices, OneOrMany, Op, Scenario, TraceReplay, Training, keywords,
    within,
};
use crate::error::{Error, Result};
use crate::units::{Bytes, Duration};
use serde::{Deserialize, Serialize};
use std::mem;

keywords! {
    WorkloadKind {
        Collective = "collective",
        Flows = "flows",
        Training = "training",
        Trace = "trace",
    }
}

keywords! {
    /// Which of the free GPUs a job gets, and in what rank order.
    Placement {
        /// Neighbouring nodes, in order.
        Packed = "packed",
        /// Random nodes, in random order.
        Random = "random",
        /// Randomly chosen blocks of `fragment` neighbouring nodes.
        Fragmented = "fragmented",
        /// In order, but skipping GPUs so that no parallelism group spans two scale-up domains.
        Aligned = "aligned",
    }
}

impl Placement {
    pub(crate) fn is_scattered(self) -> bool {
        matches!(self, Self::Random | Self::Fragmented)
    }
}

/// A rack holds about this many servers.
const DEFAULT_FRAGMENT: u32 = 4;
/// Ethernet has eight priorities.
const HIGHEST_CLASS: u32 = 7;
/// The `size` of a collective, or of each flow, unless it is set.
pub(super) const DEFAULT_SIZE: Bytes = Bytes(1 << 30);

/// One job. Scenario files and the schema use `WorkloadTable` instead.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "WorkloadTable", into = "WorkloadTable")]
pub(crate) struct Workload {
    pub(crate) name: Option<String>,
    pub(crate) start: Duration,
    /// The names of the workloads that must end first.
    pub(crate) after: OneOrMany<String>,
    /// Run on these GPUs, counted node by node over the whole cluster.
    pub(crate) ranks: Option<Indices>,
    /// Run on all GPUs of these nodes.
    pub(crate) nodes: Option<Indices>,
    /// Run on this many GPUs of those still free.
    pub(crate) gpus: Option<u32>,
    pub(crate) placement: Placement,
    /// The number of neighbouring nodes in each block of `fragmented` placement.
    pub(crate) fragment: u32,
    /// Repeat until the other workloads end.
    pub(crate) background: bool,
    /// The traffic class, which selects the workload's queue at each fabric port.
    pub(crate) class: u32,
    pub(crate) work: Work,
    /// The keys that belong to other kinds of workload. No simulation reads these keys, but `show` and `compare` print them, and they distinguish a sweep's points.
    idle: Box<AllKinds>,
}

/// What a job does.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Work {
    Collective(Collective),
    Flows(Flows),
    Training(Box<Training>),
    Trace(TraceReplay),
}

/// The settings of every kind side by side, since one table may hold keys of them all.
#[derive(Debug, Clone, Default, PartialEq)]
struct AllKinds {
    collective: Collective,
    flows: Flows,
    training: Training,
    replay: TraceReplay,
}

impl AllKinds {
    /// Takes one kind's settings out, and leaves its defaults in their place.
    fn take(&mut self, kind: WorkloadKind) -> Work {
        match kind {
            WorkloadKind::Collective => Work::Collective(mem::take(&mut self.collective)),
            WorkloadKind::Flows => Work::Flows(mem::take(&mut self.flows)),
            WorkloadKind::Training => Work::Training(Box::new(mem::take(&mut self.training))),
            WorkloadKind::Trace => Work::Trace(mem::take(&mut self.replay)),
        }
    }

    fn put(&mut self, work: Work) {
        match work {
            Work::Collective(collective) => self.collective = collective,
            Work::Flows(flows) => self.flows = flows,
            Work::Training(training) => self.training = *training,
            Work::Trace(replay) => self.replay = replay,
        }
    }
}

impl Default for Workload {
    fn default() -> Self {
        Self::new(Work::Collective(Collective::default()))
    }
}

impl Workload {
    /// A foreground job that starts at once, on every GPU.
    pub(crate) fn new(work: Work) -> Self {
        Self {
            name: None,
            start: Duration::ZERO,
            after: OneOrMany::default(),
            ranks: None,
            nodes: None,
            gpus: None,
            placement: Placement::Packed,
            fragment: DEFAULT_FRAGMENT,
            background: false,
            class: 0,
            work,
            idle: Box::default(),
        }
    }

    pub(crate) fn kind(&self) -> WorkloadKind {
        match self.work {
            Work::Collective(_) => WorkloadKind::Collective,
            Work::Flows(_) => WorkloadKind::Flows,
            Work::Training(_) => WorkloadKind::Training,
            Work::Trace(_) => WorkloadKind::Trace,
        }
    }

    pub(crate) fn collective(&self) -> Option<&Collective> {
        match &self.work {
            Work::Collective(collective) => Some(collective),
            _ => None,
        }
    }

    pub(crate) fn training(&self) -> Option<&Training> {
        match &self.work {
            Work::Training(training) => Some(training),
            _ => None,
        }
    }

    /// The `op` key, whatever the kind. `--op` also names the test of a log that does not say,
    /// even when the scenario trains.
    pub(crate) fn op(&self) -> Op {
        self.collective().unwrap_or(&self.idle.collective).op
    }

    /// The `size` key, whatever the kind.
    pub(crate) fn size(&self) -> Bytes {
        match &self.work {
            Work::Collective(collective) => collective.size,
            Work::Flows(flows) => flows.size,
            Work::Training(_) | Work::Trace(_) => self.idle.collective.size,
        }
    }

    /// How many GPUs the job runs on.
    pub(crate) fn rank_count(&self, scenario: &Scenario) -> u32 {
        match (&self.ranks, &self.nodes) {
            (Some(ranks), _) => ranks.0.len() as u32,
            (_, Some(nodes)) => nodes.0.len() as u32 * scenario.node.gpus,
            _ => self.gpus.unwrap_or(scenario.gpus()),
        }
    }

    /// Whether the seed decides where the job runs, or who sends to whom.
    pub(super) fn is_random(&self) -> bool {
        let has_random_flows = matches!(&self.work, Work::Flows(flows) if flows.is_random());
        self.placement.is_scattered() || has_random_flows
    }

    pub(super) fn check(&self, scenario: &Scenario) -> Result<()> {
        self.check_gpus(scenario)?;
        within("fragment", self.fragment, 1..=MAX_GPUS)?;
        within("class", self.class, 0..=HIGHEST_CLASS)?;
        let ranks = self.rank_count(scenario);
        match &self.work {
            Work::Collective(collective) => collective.check(ranks),
            Work::Flows(flows) => flows.check(ranks),
            Work::Training(training) => training.check(&scenario.node, ranks),
            Work::Trace(replay) => replay.check(ranks),
        }
    }

    fn check_gpus(&self, scenario: &Scenario) -> Result<()> {
        match (&self.ranks, &self.nodes, self.gpus) {
            (None, None, None) => Ok(()),
            (Some(ranks), None, None) => ranks.check("ranks", scenario.gpus()),
            (None, Some(nodes), None) => nodes.check("nodes", scenario.fabric.nodes),
            (None, None, Some(gpus)) => within("gpus", gpus, 1..=scenario.gpus()),
            (ranks, ..) => {
                let key = if ranks.is_some() { "ranks" } else { "nodes" };
                Err(Error::setting(
                    key,
                    "give only one of `ranks`, `nodes` and `gpus`",
                ))
            }
        }
    }

    /// The keys are added in the order in which users are warned of them.
    pub(super) fn idle_keys(&self, table: &str, idle: &mut IdleKeys) {
        let kind = self.kind();
        let wrong_kind = format!("workload.kind is {kind}");
        if self.placement != Placement::Fragmented {
            idle.add(table, &["fragment"], "the placement is not fragmented");
        }
        if kind != WorkloadKind::Trace {
            idle.add(table, &["path"], &wrong_kind);
        }
        if matches!(kind, WorkloadKind::Training | WorkloadKind::Trace) {
            idle.add(table, &["size"], &wrong_kind);
        }
        match &self.work {
            Work::Training(training) => training.idle_keys(table, idle),
            _ => idle.add(table, &Training::keys(), &wrong_kind),
        }
        if kind != WorkloadKind::Collective {
            idle.add(
                table,
                &["op", "algorithm", "barrier", "schedule"],
                &wrong_kind,
            );
        }
        match &self.work {
            Work::Flows(flows) => flows.idle_keys(table, idle),
            _ => idle.add(
                table,
                &["flows", "pattern", "stride", "load", "duration", "sizes"],
                &wrong_kind,
            ),
        }
    }
}
