//! Joins the recorded graphs of the ranks into one trace. Every trace format is read through it.

mod matching;
mod peers;

use crate::error::{Error, Result};
use crate::import::source::pattern;
use crate::scenario::{Task, Trace, TraceNode};
use matching::{Call, End, GroupCalls};
use peers::PlacedMessage;
use std::collections::BTreeMap;

pub(super) const MAX_NODES: usize = 20_000_000;
/// A barrier has no size in a trace, and is replayed with this size.
pub(super) const BARRIER_BYTES: u64 = 4;

/// One node of a rank's graph.
pub(super) struct Step {
    /// The number by which messages name the node.
    pub(super) id: u64,
    pub(super) action: Action,
    /// The indices of the later steps that wait for this step.
    pub(super) dependents: Vec<u32>,
}

pub(super) enum Action {
    /// Work that involves no other rank.
    Local(Task),
    /// `size` is this rank's input, in bytes.
    Collective {
        name: &'static str,
        size: u64,
        group: Group,
    },
    Message(Message),
}

/// A send or a receive.
pub(super) struct Message {
    pub(super) is_send: bool,
    pub(super) peer: Peer,
    pub(super) size: u64,
    pub(super) tag: i128,
    pub(super) group: Group,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Peer {
    /// A rank of the job.
    Rank(u32),
    /// An index into the members of the process group.
    Member(u32),
    Unrecorded,
}

/// The peer in PyTorch's label `nccl:send 0->1` or `nccl:recv 1<-0`, counted within the group.
pub(super) fn member_in_label(label: &str) -> Option<u32> {
    let parts = pattern!(r"^nccl:(?:send|recv) \d+(?:->|<-)(\d+)").captures(label)?;
    parts[1].parse().ok()
}

/// A process group. Several groups may share a name, so the members are part of its identity.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Group {
    pub(super) name: String,
    pub(super) members: Members,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Members {
    All,
    /// In rising order.
    Listed(std::sync::Arc<[u32]>),
    /// The ranks that make calls under the group's name.
    Callers,
}

impl Members {
    /// PyTorch writes an empty list for the group of all ranks.
    pub(super) fn of_list(mut ranks: Vec<u32>) -> Self {
        ranks.sort_unstable();
        ranks.dedup();
        if ranks.is_empty() {
            Self::All
        } else {
            Self::Listed(ranks.into())
        }
    }
}

/// Takes the ranks in order, from rank 0.
#[derive(Default)]
pub(super) struct TraceBuilder {
    trace: Trace,
    nodes: usize,
    messages: Vec<PlacedMessage>,
    collectives: BTreeMap<Group, GroupCalls>,
    /// The number of ranks that the files' metadata implies.
    ranks_needed: u32,
}

impl TraceBuilder {
    /// How many more nodes are within the limit.
    pub(super) fn room(&self) -> usize {
        MAX_NODES.saturating_sub(self.nodes)
    }

    pub(super) fn require_ranks(&mut self, count: u32) {
        self.ranks_needed = self.ranks_needed.max(count);
    }

    /// A transfer's task is `Nothing` until `finish` has found all the ends of the transfer.
    pub(super) fn add_rank(&mut self, steps: Vec<Step>) {
        let rank = self.trace.ranks.len() as u32;
        self.nodes += steps.len();
        let mut graph = Vec::with_capacity(steps.len());
        for (node, step) in (0..).zip(steps) {
            let mut task = Task::Nothing;
            match step.action {
                Action::Local(local) => task = local,
                Action::Collective { name, size, group } => {
                    let by_rank = self.collectives.entry(group).or_default();
                    by_rank.entry(rank).or_default().push(Call {
                        collective: name,
                        end: End { rank, node, size },
                    });
                }
                Action::Message(message) => {
                    let end = End {
                        rank,
                        node,
                        size: message.size,
                    };
                    self.messages.push(PlacedMessage { message, end });
                }
            }
            graph.push(TraceNode {
                id: step.id,
                task,
                dependents: step.dependents,
            });
        }
        self.trace.ranks.push(graph);
    }

    pub(super) fn finish(mut self, warnings: Vec<String>) -> Result<Trace> {
        if self.nodes == 0 {
            return Err(Error::input("the trace has no nodes; export it again"));
        }
        let ranks = self.trace.ranks.len() as u32;
        for group in self.collectives.keys() {
            if let Members::Listed(members) = &group.members
                && let Some(last) = members.last()
            {
                self.ranks_needed = self.ranks_needed.max(last.saturating_add(1));
            }
        }
        if ranks < self.ranks_needed {
            return Err(Error::input(format!(
                "by its metadata the trace has {} ranks, but the files end with rank {}; add a file for each other rank",
                self.ranks_needed,
                ranks - 1
            )));
        }
        self.trace.warnings = warnings;
        for (channel, messages) in
            peers::by_channel(&self.trace, &self.messages, &self.collectives)?
        {
            matching::match_messages(&mut self.trace, channel, messages)?;
        }
        for (group, mut by_rank) in self.collectives {
            let members = match group.members {
                Members::All => (0..ranks).collect(),
                Members::Listed(ranks) => ranks.to_vec(),
                Members::Callers => Vec::new(),
            };
            for rank in members {
                by_rank.entry(rank).or_default();
            }
            matching::match_collectives(&mut self.trace, &by_rank)?;
        }
        if self.trace.ignores_collectives() {
            let warning = "no computation of the trace waits for any collective, so the network \
                           affects the time only if the collectives outlast all computation; the \
                           capture may lack the dependencies between streams";
            self.trace.warnings.push(warning.to_owned());
        }
        Ok(self.trace)
    }
}
