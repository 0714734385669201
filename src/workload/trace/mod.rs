//! A workload that replays a recorded graph per rank. A rank's GPU and its host each compute one node at a time.

use super::{Job, JobOutcome, Runtime, Setting, Signal};
use super::{operation::OperationId, plan::GroupId};
use crate::collective::Call;
use crate::error::Result;
use crate::scenario::{Task, Trace, TraceReplay, TraceTransfer};
use crate::transformer::Speeds;
use crate::units::Duration;
use rustc_hash::FxHashMap;

/// A timer's tag is a rank and, below it, one of its nodes or this.
const START: u32 = (1 << NODE_BITS) - 1;
const NODE_BITS: u32 = 27;

struct Rank {
    /// By node: the nodes that it still waits for.
    missing: Vec<u32>,
    /// When the GPU and the host have done what they were given.
    free_at: [Duration; 2],
    factor: f64,
    finish: Duration,
}

/// A transfer that some of its members have entered.
struct UnderWay {
    operation: OperationId,
    /// By member, its node once it has entered.
    nodes: Vec<Option<u32>>,
    unfinished: usize,
}

pub(super) struct TraceJob<'a> {
    setting: Setting<'a>,
    trace: &'a Trace,
    ranks: Vec<Rank>,
    groups: Vec<GroupId>,
    under_way: FxHashMap<u32, UnderWay>,
    nodes: usize,
    unfinished: usize,
}

impl<'a> TraceJob<'a> {
    pub(super) fn new(setting: Setting<'a>, replay: &'a TraceReplay) -> Result<Self> {
        let trace = replay.loaded_trace()?;
        let speeds = Speeds::new(setting.scenario, &setting.ranks, setting.key.with(u32::MAX));
        let mut ranks = Vec::new();
        for (rank, nodes) in trace.ranks.iter().enumerate() {
            let mut missing = vec![0; nodes.len()];
            nodes
                .iter()
                .flat_map(|node| &node.dependents)
                .for_each(|&node| missing[node as usize] += 1);
            let (factor, finish) = (speeds.factor(rank, 0), setting.starts[rank]);
            ranks.push(Rank {
                missing,
                free_at: [Duration::ZERO; 2],
                factor,
                finish,
            });
        }
        let nodes = trace.ranks.iter().map(Vec::len).sum();
        Ok(Self {
            setting,
            trace,
            ranks,
            groups: Vec::new(),
            under_way: FxHashMap::default(),
            nodes,
            unfinished: nodes,
        })
    }

    fn set_timer(&self, runtime: &mut Runtime<'_>, at: Duration, rank: u32, node: u32) {
        runtime.set_timer(
            self.setting.job,
            at,
            u64::from(rank) << NODE_BITS | u64::from(node),
        );
    }

    fn begin(&mut self, runtime: &mut Runtime<'_>, rank: u32, node: u32) -> Result<()> {
        let end = match self.trace.ranks[rank as usize][node as usize].task {
            Task::Nothing => runtime.now(),
            Task::Compute { time, on_host } => {
                let Rank {
                    free_at, factor, ..
                } = &mut self.ranks[rank as usize];
                let time = if on_host {
                    time
                } else {
                    Duration::from_picos(time.picos() * *factor)
                };
                free_at[usize::from(on_host)] =
                    free_at[usize::from(on_host)].max(runtime.now()) + time;
                free_at[usize::from(on_host)]
            }
            Task::Join { transfer, member } => return self.join(runtime, transfer, member, node),
        };
        self.set_timer(runtime, end, rank, node);
        Ok(())
    }

    fn join(
        &mut self,
        runtime: &mut Runtime<'_>,
        transfer: u32,
        member: u32,
        node: u32,
    ) -> Result<()> {
        let TraceTransfer {
            group,
            op,
            size,
            algorithm,
            is_send,
        } = self.trace.transfers[transfer as usize];
        let mut under_way = match self.under_way.remove(&transfer) {
            Some(under_way) => under_way,
            None => {
                let plan = runtime.plan(
                    self.groups[group as usize],
                    Call {
                        op,
                        size,
                        algorithm,
                        barrier: false,
                    },
                )?;
                let operation =
                    runtime.launch(plan, self.setting.key.with(transfer), transfer.into());
                let members = self.trace.groups[group as usize].len();
                UnderWay {
                    operation,
                    nodes: vec![None; members],
                    unfinished: members,
                }
            }
        };
        under_way.nodes[member as usize] = Some(node);
        let (operation, has_arrived) = (under_way.operation, is_send && under_way.unfinished == 0);
        match (is_send, member) {
            (false, _) => runtime.enter(operation, member)?,
            // A send does not wait for its receive to be posted.
            (true, 1) => [0, 1]
                .into_iter()
                .try_for_each(|member| runtime.enter(operation, member))?,
            (true, _) if has_arrived => {
                self.set_timer(
                    runtime,
                    runtime.now(),
                    self.trace.groups[group as usize][0],
                    node,
                );
                return Ok(());
            }
            (true, _) => {}
        }
        self.under_way.insert(transfer, under_way);
        Ok(())
    }

    fn leave(&mut self, runtime: &mut Runtime<'_>, transfer: u32, member: u32) {
        let Some(under_way) = self.under_way.get_mut(&transfer) else {
            return;
        };
        let node = under_way.nodes[member as usize];
        under_way.unfinished -= 1;
        if under_way.unfinished == 0 && under_way.nodes.iter().all(Option::is_some) {
            self.under_way.remove(&transfer);
        }
        let rank = self.trace.groups[self.trace.transfers[transfer as usize].group as usize]
            [member as usize];
        node.into_iter()
            .for_each(|node| self.set_timer(runtime, runtime.now(), rank, node));
    }

    fn end(&mut self, runtime: &mut Runtime<'_>, rank: u32, node: u32) -> Result<()> {
        self.unfinished -= 1;
        self.ranks[rank as usize].finish = runtime.now();
        for &dependent in &self.trace.ranks[rank as usize][node as usize].dependents {
            let missing = &mut self.ranks[rank as usize].missing[dependent as usize];
            *missing -= 1;
            if *missing == 0 {
                self.begin(runtime, rank, dependent)?;
            }
        }
        Ok(())
    }
}

impl Job for TraceJob<'_> {
    fn start(&mut self, runtime: &mut Runtime<'_>) -> Result<()> {
        for members in &self.trace.groups {
            let gpus = members
                .iter()
                .map(|&rank| self.setting.ranks[rank as usize])
                .collect();
            self.groups.push(runtime.group(self.setting.job, gpus)?);
        }
        (0..)
            .zip(&self.setting.starts)
            .for_each(|(rank, &start)| self.set_timer(runtime, start, rank, START));
        Ok(())
    }

    fn react(&mut self, runtime: &mut Runtime<'_>, signal: Signal) -> Result<()> {
        match signal {
            Signal::Timer { tag } => match ((tag >> NODE_BITS) as u32, tag as u32 & START) {
                (rank, START) => {
                    let waits = (0..).zip(&self.ranks[rank as usize].missing);
                    let free: Vec<u32> = waits
                        .filter(|(_, missing)| **missing == 0)
                        .map(|(node, _)| node)
                        .collect();
                    free.into_iter()
                        .try_for_each(|node| self.begin(runtime, rank, node))?;
                }
                (rank, node) => self.end(runtime, rank, node)?,
            },
            Signal::Finished { tag, member } => self.leave(runtime, tag as u32, member),
            Signal::Arrived { .. } => {}
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.unfinished == 0
    }

    fn progress(&self, _: &Runtime<'_>) -> f64 {
        1.0 - self.unfinished as f64 / self.nodes.max(1) as f64
    }

    fn waiting(&self) -> Vec<String> {
        let wait = |(&index, under_way): (&u32, &UnderWay)| {
            let transfer = self.trace.transfers[index as usize];
            let ends = || {
                self.trace.groups[transfer.group as usize]
                    .iter()
                    .zip(&under_way.nodes)
            };
            let (rank, node) = ends().find_map(|(rank, node)| Some((*rank, (*node)?)))?;
            let absent = ends()
                .find(|(_, node)| node.is_none())
                .filter(|_| under_way.unfinished > 0)?
                .0;
            let id = self.trace.ranks[rank as usize][node as usize].id;
            let what = if transfer.is_send {
                "send".to_owned()
            } else {
                format!("join the {}", transfer.op)
            };
            Some(format!(
                "rank {rank} waits at node {id} for rank {absent} to {what}"
            ))
        };
        let mut waits: Vec<String> = self.under_way.iter().filter_map(wait).collect();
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
