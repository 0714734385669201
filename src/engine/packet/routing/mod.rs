//! Which port a packet takes next.
//!
//! Under ECMP and static routing, and inside a node, a path is a list of ports, and a packet has a
//! [`Cursor`] into that list ([`listed`]). Under spraying, adaptive routing and entropies, each
//! switch picks a port itself ([`hop_by_hop`]).

mod entropy;
mod hop_by_hop;
mod listed;
mod tables;

pub(super) use entropy::Fate;
pub(super) use hop_by_hop::{Address, Choice, NextHops};
pub(super) use listed::{Cursor, ListedPath, ListedPaths};
pub(super) use tables::Tables;

use crate::event::{Key, Purpose};
use crate::scenario::{Routing, Scenario};
use crate::units::Instant;
use entropy::Entropies;
use smallvec::SmallVec;

/// The path that a sender has picked for a packet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct PathStart {
    /// The value for `Packet::path`.
    pub(super) path: u16,
    pub(super) cursor: Cursor,
}

/// How a sender shares its packets out over its paths.
pub(super) enum PathChooser {
    /// The packets take the queue pairs and planes in turn.
    RoundRobin {
        paths: SmallVec<[PathStart; 2]>,
        turn: usize,
    },
    /// The sender picks an entropy, and the switches hash that.
    Entropy(Box<Entropies>),
    /// The switches pick the path.
    Switches,
}

impl PathChooser {
    /// Starts anywhere, so that connections of one packet do not all take the first plane.
    pub(super) fn round_robin(paths: SmallVec<[PathStart; 2]>, hash: Key) -> Self {
        let turn = hash.below(paths.len());
        Self::RoundRobin { paths, turn }
    }

    /// The chooser of a connection between NICs, if the scenario's routing lists no paths.
    pub(super) fn hop_by_hop(scenario: &Scenario, hash: Key) -> Option<Self> {
        match scenario.fabric.routing {
            Routing::Ecmp | Routing::Static => None,
            Routing::Spray | Routing::Adaptive => Some(Self::Switches),
            Routing::Entropy => {
                let key = hash.purpose(Purpose::Pattern);
                let entropies = Entropies::new(&scenario.transport, scenario.fabric.planes, key);
                Some(Self::Entropy(Box::new(entropies)))
            }
        }
    }

    /// The path of the sender's next packet.
    #[inline(always)]
    pub(super) fn next(&mut self) -> PathStart {
        let path = match self {
            Self::RoundRobin { paths, turn } => {
                if *turn >= paths.len() {
                    *turn = 0;
                }
                *turn += 1;
                return paths[*turn - 1];
            }
            Self::Entropy(entropies) => entropies.next(),
            Self::Switches => 0,
        };
        PathStart {
            path,
            cursor: Cursor::HOP_BY_HOP,
        }
    }

    /// The sender has learnt what became of a packet on this path.
    #[inline]
    pub(super) fn hear(&mut self, now: Instant, path: u16, fate: Fate) {
        if let Self::Entropy(entropies) = self {
            entropies.hear(now, path, fate);
        }
    }
}
