//! Matches the ranks' sends, receives and collectives with each other, and makes them transfers.

use crate::error::{Error, Result};
use crate::scenario::{Algorithm, Op, Task, Trace, TraceNode, TraceTransfer};
use crate::units::Bytes;
use std::collections::BTreeMap;

const SAME_STEPS: &str = "record the same steps on every rank";

/// One rank's part in a transfer.
#[derive(Debug, Clone, Copy)]
pub(super) struct End {
    pub(super) rank: u32,
    /// The index among the rank's nodes.
    pub(super) node: u32,
    pub(super) size: u64,
}

/// Sends and receives match in order within one channel.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Channel<'a> {
    pub(super) from: u32,
    pub(super) to: u32,
    pub(super) tag: i128,
    /// The name of the process group.
    pub(super) group: &'a str,
}

#[derive(Default)]
pub(super) struct Messages {
    pub(super) sends: Vec<End>,
    pub(super) receives: Vec<End>,
}

/// One rank's call of a collective.
#[derive(Debug, Clone, Copy)]
pub(super) struct Call {
    pub(super) collective: &'static str,
    pub(super) end: End,
}

/// The calls in one process group, by rank and in order.
pub(super) type GroupCalls = BTreeMap<u32, Vec<Call>>;

/// Adds a transfer for each send of a channel and its receive.
pub(super) fn match_messages(
    trace: &mut Trace,
    channel: Channel<'_>,
    messages: Messages,
) -> Result<()> {
    refuse_unmatched(trace, channel, &messages)?;
    if channel.from == channel.to {
        return Ok(());
    }
    // A send is replayed as a direct reduce to the first member of a pair.
    let members = [channel.to, channel.from];
    if trace.groups.last().is_none_or(|last| *last != members) {
        trace.groups.push(members.to_vec());
    }
    let group = trace.groups.len() as u32 - 1;
    for (send, receive) in messages.sends.into_iter().zip(messages.receives) {
        if send.size > receive.size {
            return Err(Error::input(format!(
                "{} sends {} bytes, and {} receives {}",
                describe(trace, send),
                send.size,
                describe(trace, receive),
                receive.size
            )));
        }
        let transfer = TraceTransfer {
            group,
            op: Op::Reduce,
            size: send.size,
            algorithm: Algorithm::Direct,
            is_send: true,
        };
        add_transfer(trace, transfer, &[receive, send]);
    }
    Ok(())
}

fn refuse_unmatched(trace: &Trace, channel: Channel<'_>, messages: &Messages) -> Result<()> {
    let refuse = |end: End, what: &str, peer: u32, counterpart: &str| {
        let reason = if (peer as usize) < trace.ranks.len() {
            format!("which has no {counterpart} for it")
        } else {
            "whose file is missing".to_owned()
        };
        let node = describe(trace, end);
        let tag = channel.tag;
        Err(Error::input(format!(
            "{node} is an unmatched {what} rank {peer}, with tag {tag}, {reason}; {SAME_STEPS}"
        )))
    };
    if let Some(&send) = messages.sends.get(messages.receives.len()) {
        return refuse(send, "send to", channel.to, "receive");
    }
    if let Some(&receive) = messages.receives.get(messages.sends.len()) {
        return refuse(receive, "receive from", channel.from, "send");
    }
    Ok(())
}

/// Adds a group and its collectives. As in NCCL, they match in order and run one at a time.
pub(super) fn match_collectives(trace: &mut Trace, by_rank: &GroupCalls) -> Result<()> {
    let group = trace.groups.len() as u32;
    trace.groups.push(by_rank.keys().copied().collect());
    let longest = by_rank.values().max_by_key(|calls| calls.len());
    for (index, &call) in longest.into_iter().flatten().enumerate() {
        let ends = matching_ends(trace, by_rank, index, call)?;
        let transfer = collective_transfer(call.collective, group, &ends);
        add_transfer(trace, transfer, &ends);
    }
    for pair in by_rank.values().flat_map(|calls| calls.windows(2)) {
        let earlier = node_mut(trace, pair[0].end);
        earlier.dependents.push(pair[1].end.node);
    }
    Ok(())
}

/// Each rank's call number `index`, which must be of the same collective as `wanted`.
fn matching_ends(
    trace: &Trace,
    by_rank: &GroupCalls,
    index: usize,
    wanted: Call,
) -> Result<Vec<End>> {
    let mut ends = Vec::new();
    for (rank, calls) in by_rank {
        let instead = match calls.get(index) {
            Some(call) if call.collective == wanted.collective => {
                ends.push(call.end);
                continue;
            }
            Some(call) => format!("{} there", call.collective),
            None => "no more collectives".to_owned(),
        };
        return Err(Error::input(format!(
            "{} is an unmatched {}: rank {rank} has {instead}; {SAME_STEPS}",
            describe(trace, wanted.end),
            wanted.collective
        )));
    }
    Ok(ends)
}

fn collective_transfer(collective: &str, group: u32, ends: &[End]) -> TraceTransfer {
    let members = ends.len() as u64;
    // Each end's size is that rank's input.
    let input = ends.iter().map(|end| end.size).max().unwrap_or(0);
    let transfer = |op, size, algorithm| TraceTransfer {
        group,
        op,
        size,
        algorithm,
        is_send: false,
    };
    match collective {
        "all-gather" => {
            let output = input.saturating_mul(members).min(Bytes::LIMIT.0);
            transfer(Op::AllGather, output, Algorithm::Auto)
        }
        "gather" => transfer(Op::Reduce, input, Algorithm::Direct),
        "scatter" => transfer(Op::Broadcast, input / members, Algorithm::Direct),
        // A barrier has no operation of its own, and is replayed as an all-reduce.
        name => transfer(
            name.parse().unwrap_or(Op::AllReduce),
            input,
            Algorithm::Auto,
        ),
    }
}

/// `ends` are in the order of the group's members.
fn add_transfer(trace: &mut Trace, transfer: TraceTransfer, ends: &[End]) {
    let index = trace.transfers.len() as u32;
    trace.transfers.push(transfer);
    for (member, &end) in (0..).zip(ends) {
        node_mut(trace, end).task = Task::Join {
            transfer: index,
            member,
        };
    }
}

fn node_mut(trace: &mut Trace, end: End) -> &mut TraceNode {
    &mut trace.ranks[end.rank as usize][end.node as usize]
}

/// Names an end's node for a message, by the id that it has in its file.
pub(super) fn describe(trace: &Trace, end: End) -> String {
    let id = trace.ranks[end.rank as usize][end.node as usize].id;
    format!("node {id} of rank {}", end.rank)
}
