//! Chakra execution traces, which have a graph of computations and transfers for each rank.

mod groups;
mod matching;
mod order;
mod wire;

use crate::error::{Error, Result};
use crate::scenario::{Task, Trace, TraceNode};
use crate::transformer::Gpu;
use crate::units::{Bytes, Duration};
use groups::{Members, ProcessGroup};
use matching::{Call, Channel, End, GroupCalls, Messages};
use order::SortedNode;
use std::collections::BTreeMap;
use wire::Node;

const MAX_NODES: usize = 20_000_000;

// These are the values of Chakra's `NodeType`.
const METADATA: i32 = 1;
const MEMORY_LOAD: i32 = 2;
const MEMORY_STORE: i32 = 3;
const COMPUTE: i32 = 4;
const SEND: i32 = 5;
const RECEIVE: i32 = 6;
const COLLECTIVE: i32 = 7;

/// The collectives, indexed by the attribute `comm_type`.
const COLLECTIVES: [&str; 10] = [
    "all-reduce",
    "reduce",
    "all-gather",
    "gather",
    "scatter",
    "broadcast",
    "all-to-all",
    "reduce-scatter",
    "reduce-scatter",
    "barrier",
];
/// A barrier has no size in the trace, and is replayed with this one.
const BARRIER_BYTES: u64 = 4;

/// Takes the files rank by rank, and makes one trace of them.
#[derive(Default)]
pub(crate) struct Reader {
    trace: Trace,
    nodes: usize,
    messages: BTreeMap<Channel, Messages>,
    /// The key is the process group's name and members, since several groups may share a name.
    collectives: BTreeMap<(String, Members), GroupCalls>,
    /// The groups that the metadata of the present rank lists.
    own_groups: BTreeMap<String, Members>,
    /// How many ranks the metadata has named so far.
    ranks_needed: u32,
    /// What times the computations that have only a count of operations.
    gpu: Option<Gpu>,
    /// The number of nodes of each unknown type.
    unknown_kinds: BTreeMap<i32, usize>,
    /// The number of computations that nothing can time.
    untimed: usize,
}

impl Reader {
    pub(crate) fn new(gpu: Option<Gpu>) -> Self {
        Self {
            gpu,
            ..Self::default()
        }
    }

    pub(crate) fn add_rank(&mut self, bytes: &[u8]) -> Result<()> {
        let nodes = wire::decode(bytes, MAX_NODES - self.nodes)?;
        self.nodes += nodes.len();
        self.own_groups.clear();
        for group in nodes.iter().flat_map(ProcessGroup::all_in) {
            self.ranks_needed = self.ranks_needed.max(group.ranks_needed());
            self.own_groups
                .insert(group.pg_name.clone(), group.members());
        }
        let mut graph = Vec::new();
        for (place, SortedNode { node, dependents }) in (0..).zip(order::sort(nodes)?) {
            graph.push(TraceNode {
                id: node.id,
                task: self.task(&node, place)?,
                dependents,
            });
        }
        self.trace.ranks.push(graph);
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<Trace> {
        if self.nodes == 0 {
            return Err(Error::input("the trace has no nodes; export it again"));
        }
        let ranks = self.rank();
        if ranks < self.ranks_needed {
            return Err(Error::input(format!(
                "by its metadata the trace has {} ranks, but the files end with rank {}; add the others",
                self.ranks_needed,
                ranks - 1
            )));
        }
        self.trace.warnings = self.warnings();
        for (channel, messages) in self.messages {
            matching::match_messages(&mut self.trace, channel, messages)?;
        }
        for ((_, members), mut by_rank) in self.collectives {
            let members = match members {
                Members::All => (0..ranks).collect(),
                Members::Listed(ranks) => ranks,
                Members::Callers => Vec::new(),
            };
            for rank in members {
                by_rank.entry(rank).or_default();
            }
            matching::match_collectives(&mut self.trace, &by_rank)?;
        }
        if self.trace.ignores_collectives() {
            let warning = "no computation of the trace waits for any collective, so the network \
                           shows only where it outlasts them all; the capture may lack the \
                           dependencies between streams";
            self.trace.warnings.push(warning.to_owned());
        }
        Ok(self.trace)
    }

    /// A transfer's task is `Nothing` for now, and is filled in once all its ends are known.
    fn task(&mut self, node: &Node, place: u32) -> Result<Task> {
        let on_host = node.is_on_host();
        // A captured trace marks the host's launches of transfers as transfers too.
        let is_launch = on_host
            && ["comm_type", "comm_src", "comm_dst"]
                .iter()
                .all(|name| node.number(name).is_none());
        match node.kind {
            SEND if !is_launch => self.add_send(node, place)?,
            RECEIVE if !is_launch => self.add_receive(node, place)?,
            COLLECTIVE if !is_launch => self.add_collective(node, place)?,
            METADATA => {}
            MEMORY_LOAD | MEMORY_STORE | COMPUTE | SEND | RECEIVE | COLLECTIVE => {
                if node.duration_micros > 0 {
                    let time = Duration::from_micros(1) * node.duration_micros;
                    return Ok(Task::Compute { time, on_host });
                }
                if let Some(flops) = node.number("num_ops").filter(|&count| count > 0) {
                    let Some(gpu) = self.gpu else {
                        self.untimed += 1;
                        return Ok(Task::Nothing);
                    };
                    let bytes = node.number("tensor_size").unwrap_or(0).max(0);
                    let time = Duration::from_seconds(gpu.kernel_s(flops as f64, bytes as f64));
                    return Ok(Task::Compute { time, on_host });
                }
            }
            kind => *self.unknown_kinds.entry(kind).or_default() += 1,
        }
        Ok(Task::Nothing)
    }

    /// The rank whose file is being read.
    fn rank(&self) -> u32 {
        self.trace.ranks.len() as u32
    }

    fn end(&self, place: u32, size: u64) -> End {
        End {
            rank: self.rank(),
            node: place,
            size,
        }
    }

    fn add_send(&mut self, node: &Node, place: u32) -> Result<()> {
        let channel = Channel {
            from: self.rank(),
            to: peer(node, "comm_dst")?,
            tag: tag(node),
        };
        let end = self.end(place, size(node)?);
        self.messages.entry(channel).or_default().sends.push(end);
        Ok(())
    }

    fn add_receive(&mut self, node: &Node, place: u32) -> Result<()> {
        let channel = Channel {
            from: peer(node, "comm_src")?,
            to: self.rank(),
            tag: tag(node),
        };
        let end = self.end(place, size(node)?);
        self.messages.entry(channel).or_default().receives.push(end);
        Ok(())
    }

    fn add_collective(&mut self, node: &Node, place: u32) -> Result<()> {
        let kind = required(node, "comm_type", COLLECTIVES.len() as u64 - 1)?;
        let collective = COLLECTIVES[kind as usize];
        let size = if collective == "barrier" {
            BARRIER_BYTES
        } else {
            size(node)?
        };
        let end = self.end(place, size);
        let name = node.text("pg_name").unwrap_or_default();
        let members = match self.own_groups.get(&name) {
            Some(members) => members.clone(),
            None if name.is_empty() => Members::All,
            None => Members::Callers,
        };
        let by_rank = self.collectives.entry((name, members)).or_default();
        by_rank
            .entry(end.rank)
            .or_default()
            .push(Call { collective, end });
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        const START: &str = "some of the trace's nodes take no time in the replay";
        let mut warnings = Vec::new();
        for (kind, count) in &self.unknown_kinds {
            warnings.push(format!("{START}: {count} of the unknown type {kind}"));
        }
        if self.untimed > 0 {
            let count = self.untimed;
            warnings.push(format!(
                "{START}: {count} with a count of operations but no duration; set node.gpu_flops"
            ));
        }
        warnings
    }
}

/// An attribute that the node must have, from 0 to `max`.
fn required(node: &Node, name: &str, max: u64) -> Result<u64> {
    let id = node.id;
    match node.number(name) {
        Some(number) if (0..=i128::from(max)).contains(&number) => Ok(number as u64),
        Some(number) => Err(Error::input(format!(
            "node {id} has {name} = {number}; use 0 to {max}"
        ))),
        None => Err(Error::input(format!(
            "node {id} lacks the attribute {name}; add it"
        ))),
    }
}

fn peer(node: &Node, name: &str) -> Result<u32> {
    required(node, name, u32::MAX.into()).map(|rank| rank as u32)
}

fn size(node: &Node) -> Result<u64> {
    required(node, "comm_size", Bytes::LIMIT.0)
}

fn tag(node: &Node) -> i128 {
    node.number("comm_tag").unwrap_or(0)
}
