//! A workload that replays a recorded graph for each rank.
//!
//! A rank's GPU and its host each compute one node at a time.

use super::trail::{Dependency, Trail};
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
    gpu: Processor,
    host: Processor,
    finish: Instant,
}

/// A GPU or a host, which computes one node at a time.
#[derive(Default)]
struct Processor {
    /// When the processor finishes its assigned work, and the chain of inputs that leads to that
    /// time.
    free_at: Instant,
    trail: Trail,
}

impl Processor {
    /// Queues work for the rank on that GPU.
    fn compute(&mut self, runtime: &Runtime<'_>, gpu: u32, time: Duration) {
        if runtime.now() >= self.free_at {
            self.free_at = runtime.now();
            self.trail = runtime.cause.clone();
        }
        self.free_at += time;
        self.trail = self.trail.then(self.free_at, gpu, Dependency::Compute);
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
    speeds: Speeds,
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
            |rank| rank,
        );
        let mut ranks = Vec::new();
        for (rank, nodes) in trace.ranks.iter().enumerate() {
            let mut missing_inputs = vec![0; nodes.len()];
            for &dependent in nodes.iter().flat_map(|node| &node.dependents) {
                missing_inputs[dependent as usize] += 1;
            }
            ranks.push(Rank {
                missing_inputs,
                gpu: Processor::default(),
                host: Processor::default(),
                finish: setting.starts[rank],
            });
        }
        let total_nodes = trace.ranks.iter().map(Vec::len).sum();
        Ok(Self {
            setting,
            trace,
            ranks,
            speeds,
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
        match self.trace.ranks[rank as usize][node as usize].task {
            Task::Nothing => self.end_node_now(runtime, rank, node),
            Task::Compute { mut time, on_host } => {
                let state = &mut self.ranks[rank as usize];
                let processor = if on_host {
                    &mut state.host
                } else {
                    let factor = self.speeds.factor_in_pass(rank as usize, 0, node);
                    time = Duration::from_picos(time.picos() * factor);
                    &mut state.gpu
                };
                processor.compute(runtime, self.setting.ranks[rank as usize], time);
                let topic = Topic::NodeEnds { rank, node }.into();
                runtime.set_timer(
                    self.setting.job,
                    processor.free_at,
                    topic,
                    processor.trail.clone(),
                );
            }
            Task::Join { transfer, member } => self.join(runtime, transfer, member, node)?,
        }
        Ok(())
    }

    fn end_node_now(&self, runtime: &mut Runtime<'_>, rank: u32, node: u32) {
        let topic = Topic::NodeEnds { rank, node }.into();
        runtime.set_timer(
            self.setting.job,
            runtime.now(),
            topic,
            runtime.cause.clone(),
        );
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
            self.end_node_now(runtime, receiver, node);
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
            self.end_node_now(runtime, rank, node);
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
            let trail = runtime.trail_to_start(&self.setting, rank as usize);
            runtime.set_timer(job, start, Topic::RankStarts { rank }.into(), trail);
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
