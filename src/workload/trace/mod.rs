//! A workload that replays a recorded graph for each rank.
//!
//! A rank's GPU and its host each compute one node at a time.

use super::{Job, JobOutcome, Runtime, Setting};
use crate::collective::Call;
use crate::engine::{GroupId, OperationId, Signal};
use crate::error::Result;
use crate::scenario::{Task, Trace, TraceReplay};
use crate::transformer::Speeds;
use crate::units::{Duration, Instant};
use rustc_hash::FxHashMap;

/// A send is a transfer in a group of these two members.
const RECEIVER: u32 = 0;
const SENDER: u32 = 1;
/// Keeps the draws of compute noise apart from those of the transfers, which go by their numbers.
const NOISE_KEY: u32 = u32::MAX;

/// What a timer or an operation of a trace is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Topic {
    RankStarts {
        rank: u32,
    },
    NodeEnds {
        rank: u32,
        node: u32,
    },
    /// The operation that carries out the transfer with that number.
    Transfer(u32),
}

impl From<Topic> for super::Topic {
    fn from(topic: Topic) -> Self {
        Self::Trace(topic)
    }
}

struct Rank {
    /// For each node, how many nodes it still waits for.
    missing_inputs: Vec<u32>,
    /// When the GPU and the host have done what they were given.
    gpu_free_at: Instant,
    host_free_at: Instant,
    /// What the GPU's compute times are multiplied by.
    slowdown: f64,
    finish: Instant,
}

impl Rank {
    /// Queues work on the GPU or the host, and returns when it ends.
    fn compute(&mut self, now: Instant, time: Duration, on_host: bool) -> Instant {
        if on_host {
            self.host_free_at = self.host_free_at.max(now) + time;
            self.host_free_at
        } else {
            let time = Duration::from_picos(time.picos() * self.slowdown);
            self.gpu_free_at = self.gpu_free_at.max(now) + time;
            self.gpu_free_at
        }
    }
}

/// A transfer that some of its members have joined.
struct OpenTransfer {
    operation: OperationId,
    /// The node of each member that has joined.
    nodes: Vec<Option<u32>>,
    unfinished_members: usize,
}

pub(super) struct TraceJob<'a> {
    setting: Setting<'a>,
    trace: &'a Trace,
    ranks: Vec<Rank>,
    groups: Vec<GroupId>,
    open_transfers: FxHashMap<u32, OpenTransfer>,
    total_nodes: usize,
    unfinished_nodes: usize,
}

impl<'a> TraceJob<'a> {
    pub(super) fn new(setting: Setting<'a>, replay: &'a TraceReplay) -> Result<Self> {
        let trace = replay.loaded_trace()?;
        let speeds = Speeds::new(
            setting.scenario,
            &setting.ranks,
            setting.key.with(NOISE_KEY),
        );
        let mut ranks = Vec::new();
        for (rank, nodes) in trace.ranks.iter().enumerate() {
            let mut missing_inputs = vec![0; nodes.len()];
            for &dependent in nodes.iter().flat_map(|node| &node.dependents) {
                missing_inputs[dependent as usize] += 1;
            }
            ranks.push(Rank {
                missing_inputs,
                gpu_free_at: Instant::START,
                host_free_at: Instant::START,
                slowdown: speeds.factor(rank, 0),
                finish: setting.starts[rank],
            });
        }
        let total_nodes = trace.ranks.iter().map(Vec::len).sum();
        Ok(Self {
            setting,
            trace,
            ranks,
            groups: Vec::new(),
            open_transfers: FxHashMap::default(),
            total_nodes,
            unfinished_nodes: total_nodes,
        })
    }

    /// The ranks that take part in a transfer, in the order of its members.
    fn ranks_of(&self, transfer: u32) -> &'a [u32] {
        let group = self.trace.transfers[transfer as usize].group;
        &self.trace.groups[group as usize]
    }

    fn start_rank(&mut self, runtime: &mut Runtime<'_>, rank: u32) -> Result<()> {
        for node in 0..self.ranks[rank as usize].missing_inputs.len() {
            if self.ranks[rank as usize].missing_inputs[node] == 0 {
                self.begin_node(runtime, rank, node as u32)?;
            }
        }
        Ok(())
    }

    fn begin_node(&mut self, runtime: &mut Runtime<'_>, rank: u32, node: u32) -> Result<()> {
        let now = runtime.now();
        let end = match self.trace.ranks[rank as usize][node as usize].task {
            Task::Nothing => now,
            Task::Compute { time, on_host } => {
                self.ranks[rank as usize].compute(now, time, on_host)
            }
            Task::Join { transfer, member } => return self.join(runtime, transfer, member, node),
        };
        self.end_node_at(runtime, end, rank, node);
        Ok(())
    }

    fn end_node_at(&self, runtime: &mut Runtime<'_>, at: Instant, rank: u32, node: u32) {
        runtime.set_timer(self.setting.job, at, Topic::NodeEnds { rank, node }.into());
    }

    fn end_node(&mut self, runtime: &mut Runtime<'_>, rank: u32, node: u32) -> Result<()> {
        self.unfinished_nodes -= 1;
        self.ranks[rank as usize].finish = runtime.now();
        for &dependent in &self.trace.ranks[rank as usize][node as usize].dependents {
            let missing = &mut self.ranks[rank as usize].missing_inputs[dependent as usize];
            *missing -= 1;
            if *missing == 0 {
                self.begin_node(runtime, rank, dependent)?;
            }
        }
        Ok(())
    }

    fn launch(&self, runtime: &mut Runtime<'_>, transfer: u32) -> Result<OpenTransfer> {
        let recorded = self.trace.transfers[transfer as usize];
        let call = Call {
            op: recorded.op,
            size: recorded.size,
            algorithm: recorded.algorithm,
            barrier: false,
        };
        let plan = runtime.plan(self.groups[recorded.group as usize], call)?;
        let key = self.setting.key.with(transfer);
        let topic = Topic::Transfer(transfer);
        let members = self.ranks_of(transfer).len();
        Ok(OpenTransfer {
            operation: runtime.launch(self.setting.job, plan, key, topic.into())?,
            nodes: vec![None; members],
            unfinished_members: members,
        })
    }

    fn join(
        &mut self,
        runtime: &mut Runtime<'_>,
        transfer: u32,
        member: u32,
        node: u32,
    ) -> Result<()> {
        let mut open = match self.open_transfers.remove(&transfer) {
            Some(open) => open,
            None => self.launch(runtime, transfer)?,
        };
        open.nodes[member as usize] = Some(node);
        if !self.trace.transfers[transfer as usize].is_send {
            runtime.enter(open.operation, member)?;
        } else if member == SENDER {
            // A send does not wait for its receive to be posted.
            runtime.enter(open.operation, RECEIVER)?;
            runtime.enter(open.operation, SENDER)?;
        } else if open.unfinished_members == 0 {
            // The data was there before the receive.
            let receiver = self.ranks_of(transfer)[RECEIVER as usize];
            self.end_node_at(runtime, runtime.now(), receiver, node);
            return Ok(());
        }
        self.open_transfers.insert(transfer, open);
        Ok(())
    }

    fn leave(&mut self, runtime: &mut Runtime<'_>, transfer: u32, member: u32) {
        let Some(open) = self.open_transfers.get_mut(&transfer) else {
            return;
        };
        let node = open.nodes[member as usize];
        open.unfinished_members -= 1;
        if open.unfinished_members == 0 && open.nodes.iter().all(Option::is_some) {
            self.open_transfers.remove(&transfer);
        }
        if let Some(node) = node {
            let rank = self.ranks_of(transfer)[member as usize];
            self.end_node_at(runtime, runtime.now(), rank, node);
        }
    }

    /// Names one rank that waits in a transfer, and one that it waits for.
    fn describe_wait(&self, transfer: u32, open: &OpenTransfer) -> Option<String> {
        if open.unfinished_members == 0 {
            return None;
        }
        let members = || self.ranks_of(transfer).iter().zip(&open.nodes);
        let (rank, node) = members().find_map(|(&rank, &node)| Some((rank, node?)))?;
        let (absent, _) = members().find(|(_, node)| node.is_none())?;
        let id = self.trace.ranks[rank as usize][node as usize].id;
        let recorded = self.trace.transfers[transfer as usize];
        let what = if recorded.is_send {
            "send".to_owned()
        } else {
            format!("join the {}", recorded.op)
        };
        Some(format!(
            "rank {rank} waits at node {id} for rank {absent} to {what}"
        ))
    }
}

impl Job for TraceJob<'_> {
    fn start(&mut self, runtime: &mut Runtime<'_>) -> Result<()> {
        let job = self.setting.job;
        for members in &self.trace.groups {
            let gpus = members
                .iter()
                .map(|&rank| self.setting.ranks[rank as usize])
                .collect();
            self.groups.push(runtime.group(job, gpus)?);
        }
        for (rank, &start) in (0..).zip(&self.setting.starts) {
            runtime.set_timer(job, start, Topic::RankStarts { rank }.into());
        }
        Ok(())
    }

    fn react(
        &mut self,
        runtime: &mut Runtime<'_>,
        topic: super::Topic,
        signal: Signal,
    ) -> Result<()> {
        let super::Topic::Trace(topic) = topic else {
            unreachable!("a trace does not wait for {topic:?}");
        };
        match (topic, signal) {
            (Topic::RankStarts { rank }, Signal::Timer) => self.start_rank(runtime, rank)?,
            (Topic::NodeEnds { rank, node }, Signal::Timer) => {
                self.end_node(runtime, rank, node)?
            }
            (Topic::Transfer(transfer), Signal::Finished { member }) => {
                self.leave(runtime, transfer, member)
            }
            _ => unreachable!("a trace does not wait for {signal:?} about {topic:?}"),
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.unfinished_nodes == 0
    }

    fn progress(&self, _: &Runtime<'_>) -> f64 {
        1.0 - self.unfinished_nodes as f64 / self.total_nodes.max(1) as f64
    }

    fn waiting(&self) -> Vec<String> {
        let mut waits: Vec<String> = self
            .open_transfers
            .iter()
            .filter_map(|(&transfer, open)| self.describe_wait(transfer, open))
            .collect();
        waits.sort();
        waits
    }

    fn outcome(&mut self) -> JobOutcome {
        JobOutcome {
            rank_finishes: self.ranks.iter().map(|rank| rank.finish).collect(),
            warnings: self.trace.warnings.clone(),
            ..JobOutcome::default()
        }
    }
}
