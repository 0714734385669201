//! Chakra execution traces, which have a graph of computations and transfers for each rank.

mod groups;
mod order;
mod peers;
mod wire;

use super::trace_builder::{
    Action, BARRIER_BYTES, Group, Members, Message, Peer, Step, TraceBuilder,
};
use crate::error::{Error, Result};
use crate::import::Kind;
use crate::scenario::{Task, Trace};
use crate::transformer::Gpu;
use crate::units::{Bytes, Duration};
use groups::ProcessGroup;
use order::SortedNode;
use peers::RecordedPeer;
use std::collections::BTreeMap;
use wire::Node;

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

/// Takes the files rank by rank, and makes one trace of them.
#[derive(Default)]
pub(crate) struct Reader {
    builder: TraceBuilder,
    /// The groups that the metadata of the present rank lists.
    own_groups: BTreeMap<String, Members>,
    /// The GPU whose speed times the computations that have only a count of operations.
    gpu: Option<Gpu>,
    /// The number of nodes of each unknown type.
    unknown_kinds: BTreeMap<i32, usize>,
    /// The number of computations with neither a duration nor a GPU to time them.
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
        let nodes = wire::decode(bytes, self.builder.room()).map_err(|error| {
            let text = std::str::from_utf8(bytes).ok();
            let kind = text.and_then(|text| Kind::instead_of(None, text));
            kind.map_or(error, Kind::misplaced)
        })?;
        self.own_groups.clear();
        for group in nodes.iter().flat_map(ProcessGroup::all_in) {
            self.builder.require_ranks(group.ranks_needed());
            self.own_groups
                .insert(group.pg_name.clone(), group.members());
        }
        let peers = peers::recorded(&nodes, |node| {
            matches!(node.kind, SEND | RECEIVE) && node.number(peer_attribute(node)).is_none()
        });
        let mut steps = Vec::new();
        for SortedNode { node, dependents } in order::sort(nodes)? {
            let action = self.action(&node, peers.get(&node.id))?;
            steps.push(Step {
                id: node.id,
                action,
                dependents,
            });
        }
        self.builder.add_rank(steps);
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<Trace> {
        let warnings = self.warnings();
        self.builder.finish(warnings)
    }

    fn action(&mut self, node: &Node, peer: Option<&RecordedPeer>) -> Result<Action> {
        // A captured trace marks the host's launches of transfers as transfers too.
        let is_launch = node.is_on_host()
            && ["comm_type", "comm_src", "comm_dst"]
                .iter()
                .all(|name| node.number(name).is_none());
        Ok(match node.kind {
            SEND | RECEIVE if !is_launch => self.message(node, peer)?,
            COLLECTIVE if !is_launch => self.collective(node)?,
            METADATA => Action::Local(Task::Nothing),
            MEMORY_LOAD | MEMORY_STORE | COMPUTE | SEND | RECEIVE | COLLECTIVE => {
                Action::Local(self.computation(node))
            }
            kind => {
                *self.unknown_kinds.entry(kind).or_default() += 1;
                Action::Local(Task::Nothing)
            }
        })
    }

    fn computation(&mut self, node: &Node) -> Task {
        let on_host = node.is_on_host();
        if node.duration_micros > 0 {
            let time = Duration::from_micros(1) * node.duration_micros;
            return Task::Compute { time, on_host };
        }
        let Some(flops) = node.number("num_ops").filter(|&count| count > 0) else {
            return Task::Nothing;
        };
        let Some(gpu) = self.gpu else {
            self.untimed += 1;
            return Task::Nothing;
        };
        let bytes = node.number("tensor_size").unwrap_or(0).max(0);
        let time = Duration::from_seconds(gpu.kernel_s(flops as f64, bytes as f64));
        Task::Compute { time, on_host }
    }

    fn message(&self, node: &Node, recorded: Option<&RecordedPeer>) -> Result<Action> {
        let attribute = peer_attribute(node);
        let peer = if node.number(attribute).is_some() {
            Peer::Rank(required(node, attribute, u32::MAX.into())? as u32)
        } else {
            recorded.map_or(Peer::Unrecorded, |peer| Peer::Member(peer.member))
        };
        let group_name = node
            .text("pg_name")
            .or_else(|| recorded?.group_name.clone());
        Ok(Action::Message(Message {
            is_send: node.kind == SEND,
            peer,
            size: size(node)?,
            tag: node.number("comm_tag").unwrap_or(0),
            group: self.group(group_name),
        }))
    }

    fn collective(&self, node: &Node) -> Result<Action> {
        let kind = required(node, "comm_type", COLLECTIVES.len() as u64 - 1)?;
        let name = COLLECTIVES[kind as usize];
        let size = if name == "barrier" {
            BARRIER_BYTES
        } else {
            size(node)?
        };
        let group = self.group(node.text("pg_name"));
        Ok(Action::Collective { name, size, group })
    }

    fn group(&self, name: Option<String>) -> Group {
        let name = name.unwrap_or_default();
        let members = match self.own_groups.get(&name) {
            Some(members) => members.clone(),
            None if name.is_empty() => Members::All,
            None => Members::Callers,
        };
        Group { name, members }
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

fn peer_attribute(node: &Node) -> &'static str {
    if node.kind == SEND {
        "comm_dst"
    } else {
        "comm_src"
    }
}

fn size(node: &Node) -> Result<u64> {
    required(node, "comm_size", Bytes::LIMIT.0)
}
