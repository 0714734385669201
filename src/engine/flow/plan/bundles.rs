//! Finds the routes of sends to everyone, without going through every pair of members.

use crate::collective::{Lane, Layout};
use crate::topology::{DeviceId, Ends, Topology};
use rustc_hash::FxHashMap;

/// The messages that take one route.
#[derive(Clone, Copy)]
pub(super) struct Bundle {
    pub(super) ends: Ends,
    pub(super) messages: u32,
    pub(super) kind: Kind,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// To a member of the same island.
    Inner,
    /// To a GPU of the same island, which sends the messages on.
    Relay,
    /// To a member of another island.
    Outer(Crossing),
}

#[derive(Clone, Copy)]
pub(super) struct Crossing {
    pub(super) receiver: u32,
    /// There is none if several members send on the connection.
    pub(super) sender: Option<u32>,
    pub(super) has_relay: bool,
}

/// How some of an island's senders leave it for a kind of receiver.
struct Exit {
    gpu: DeviceId,
    nic: DeviceId,
    entry_rail: u32,
    senders: u32,
    first_sender: u32,
    has_relay: bool,
}

/// The routes from some members of one island to everyone. `kinds` is by member.
///
/// Senders that relay through the same GPU share a route, and receivers of one kind are all
/// reached by the same exits, so most pairs of members cost nothing here.
pub(super) fn bundles(
    topology: &Topology,
    layout: &Layout,
    kinds: &[u32],
    senders: &[u32],
    lane: Lane,
) -> Vec<Bundle> {
    let mut bundles = Vec::new();
    let mut receivers_by_kind: Vec<Vec<u32>> = Vec::new();
    for (to, &kind) in (0..).zip(kinds) {
        if !layout.are_neighbours(senders[0], to) {
            receivers_by_kind.resize(receivers_by_kind.len().max(kind as usize + 1), Vec::new());
            receivers_by_kind[kind as usize].push(to);
            continue;
        }
        bundles.extend(
            senders
                .iter()
                .filter(|&&from| from != to)
                .map(|&from| Bundle {
                    ends: layout.way(topology, from, to, lane).main,
                    messages: 1,
                    kind: Kind::Inner,
                }),
        );
    }
    let mut relays: FxHashMap<Ends, u32> = FxHashMap::default();
    for receivers in receivers_by_kind
        .iter()
        .filter(|receivers| !receivers.is_empty())
    {
        let mut exits: Vec<Exit> = Vec::new();
        for &from in senders {
            let way = layout.way(topology, from, receivers[0], lane);
            if let Some(relay) = way.relay {
                *relays.entry(relay).or_default() += receivers.len() as u32;
            }
            let Some((nic, entry)) = way.main.nics else {
                continue;
            };
            let entry_rail = topology.rail_of(entry);
            let is_same = |exit: &&mut Exit| {
                (exit.gpu, exit.nic, exit.entry_rail) == (way.main.from, nic, entry_rail)
            };
            match exits.iter_mut().find(is_same) {
                Some(exit) => {
                    exit.senders += 1;
                    exit.has_relay |= way.relay.is_some();
                }
                None => exits.push(Exit {
                    gpu: way.main.from,
                    nic,
                    entry_rail,
                    senders: 1,
                    first_sender: from,
                    has_relay: way.relay.is_some(),
                }),
            }
        }
        for exit in &exits {
            bundles.extend(receivers.iter().map(|&to| {
                let node = topology.node_of(layout.ranks[to as usize]);
                Bundle {
                    ends: Ends {
                        from: exit.gpu,
                        to: layout.gpu(topology, to),
                        nics: Some((exit.nic, topology.nic(node, exit.entry_rail))),
                    },
                    messages: exit.senders,
                    kind: Kind::Outer(Crossing {
                        receiver: to,
                        sender: (exit.senders == 1).then_some(exit.first_sender),
                        has_relay: exit.has_relay,
                    }),
                }
            }));
        }
    }
    bundles.extend(relays.into_iter().map(|(ends, messages)| Bundle {
        ends,
        messages,
        kind: Kind::Relay,
    }));
    bundles
}
