//! Finds the rank at the other end of each send and receive.

use super::matching::{Channel, End, GroupCalls, Messages, describe};
use super::{Group, Members, Message, Peer};
use crate::error::{Error, Result};
use crate::scenario::Trace;
use std::collections::{BTreeMap, BTreeSet};

pub(super) struct PlacedMessage {
    pub(super) message: Message,
    pub(super) end: End,
}

/// The ranks that use one process group.
#[derive(Default)]
struct Users {
    senders: BTreeSet<u32>,
    receivers: BTreeSet<u32>,
    /// The ranks that make any call in the group, in rising order.
    callers: Vec<u32>,
}

/// Sorts the sends and receives into channels, keeping each rank's order.
pub(super) fn by_channel<'a>(
    trace: &Trace,
    messages: &'a [PlacedMessage],
    collectives: &BTreeMap<Group, GroupCalls>,
) -> Result<BTreeMap<Channel<'a>, Messages>> {
    let mut users: BTreeMap<&Group, Users> = BTreeMap::new();
    for PlacedMessage { message, end } in messages {
        let users = users.entry(&message.group).or_default();
        let side = if message.is_send {
            &mut users.senders
        } else {
            &mut users.receivers
        };
        side.insert(end.rank);
    }
    for (&group, users) in &mut users {
        let mut callers = &users.senders | &users.receivers;
        callers.extend(collectives.get(group).into_iter().flat_map(BTreeMap::keys));
        users.callers = callers.into_iter().collect();
    }

    let mut channels: BTreeMap<Channel<'_>, Messages> = BTreeMap::new();
    for &PlacedMessage { ref message, end } in messages {
        let peer = peer_rank(message, end.rank, &users[&message.group])
            .ok_or_else(|| unknown_peer(trace, message, end))?;
        let (from, to) = if message.is_send {
            (end.rank, peer)
        } else {
            (peer, end.rank)
        };
        let channel = Channel {
            from,
            to,
            tag: message.tag,
            group: &message.group.name,
        };
        let ends = channels.entry(channel).or_default();
        let side = if message.is_send {
            &mut ends.sends
        } else {
            &mut ends.receives
        };
        side.push(end);
    }
    Ok(channels)
}

/// An unrecorded peer is known only if one other rank of the group makes the matching call.
fn peer_rank(message: &Message, own_rank: u32, users: &Users) -> Option<u32> {
    match (message.peer, &message.group.members) {
        (Peer::Rank(rank), _) | (Peer::Member(rank), Members::All) => Some(rank),
        (Peer::Member(index), Members::Listed(ranks)) => ranks.get(index as usize).copied(),
        (Peer::Member(index), Members::Callers) => users.callers.get(index as usize).copied(),
        (Peer::Unrecorded, _) => {
            let side = if message.is_send {
                &users.receivers
            } else {
                &users.senders
            };
            let mut others = side.iter().copied().filter(|&rank| rank != own_rank);
            others.next().filter(|_| others.next().is_none())
        }
    }
}

fn unknown_peer(trace: &Trace, message: &Message, end: End) -> Error {
    let node = describe(trace, end);
    let (call, attribute, counterpart) = if message.is_send {
        ("send", "comm_dst", "receives")
    } else {
        ("receive", "comm_src", "sends")
    };
    Error::input(match message.peer {
        Peer::Member(index) => format!(
            "{node} is a {call} whose peer is member {index} of process group `{}`, which has fewer \
             members; add the files of the missing ranks",
            message.group.name
        ),
        _ => format!(
            "{node} is a {call} that does not name its peer, and in its process group either no \
             other rank {counterpart} or several do; record the same steps on every rank with a \
             recent PyTorch, or add the attribute {attribute} to a Chakra trace"
        ),
    })
}
