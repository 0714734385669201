//! Whole paths, as runs of ports in one flat array.

use crate::engine::packet::link::PortId;
use crate::engine::packet::partitioning::Partitioning;
use crate::topology::{LinkId, Topology};
use rustc_hash::FxHashMap;

/// A packet's place in `ListedPaths`: the index of the link that it takes next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Cursor(u32);

impl Cursor {
    /// The cursor of a packet whose path is not listed.
    pub(crate) const HOP_BY_HOP: Self = Self(0);

    /// The cursor after one more link towards the receiver.
    #[inline]
    pub(crate) fn next(self) -> Self {
        Self(self.0 + u32::from(self != Self::HOP_BY_HOP))
    }

    /// The cursor after one more link towards the sender.
    #[inline]
    pub(crate) fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

/// The ports at the two ends of one link. Both are `None` before and after each path.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
struct Hop {
    forward: Option<PortId>,
    backward: Option<PortId>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct ListedPath {
    pub(crate) start: Cursor,
    links: u32,
}

pub(crate) struct ListedPaths {
    hops: Vec<Hop>,
    /// The runs that removed paths have left, by their number of links.
    free: FxHashMap<u32, Vec<Cursor>>,
}

impl ListedPaths {
    pub(crate) fn new() -> Self {
        Self {
            hops: vec![Hop::default()],
            free: FxHashMap::default(),
        }
    }

    pub(crate) fn add(&mut self, partitioning: &Partitioning, links: &[LinkId]) -> ListedPath {
        let count = links.len() as u32;
        let reused = self.free.get_mut(&count).and_then(Vec::pop);
        let start = reused.unwrap_or_else(|| {
            let start = self.hops.len();
            self.hops.resize(start + links.len() + 1, Hop::default());
            Cursor(start as u32)
        });
        for (hop, &link) in self.hops[start.0 as usize..].iter_mut().zip(links) {
            *hop = Hop {
                forward: Some(partitioning.port_of(link)),
                backward: Some(partitioning.port_of(Topology::reverse(link))),
            };
        }
        ListedPath {
            start,
            links: count,
        }
    }

    /// Frees a path that no packet is on.
    pub(crate) fn remove(&mut self, path: ListedPath) {
        self.free.entry(path.links).or_default().push(path.start);
    }

    /// The port that leads on, or `None` at the path's end.
    #[inline]
    pub(crate) fn forward(&self, cursor: Cursor) -> Option<PortId> {
        self.hops[cursor.0 as usize].forward
    }

    /// The port that leads back towards the sender, or `None` at the path's start.
    #[inline]
    pub(crate) fn backward(&self, cursor: Cursor) -> Option<PortId> {
        self.hops[cursor.0 as usize - 1].backward
    }

    /// The ports from a cursor to the end of its path.
    #[inline]
    pub(crate) fn ports(&self, cursor: Cursor) -> impl Iterator<Item = PortId> {
        self.hops[cursor.0 as usize..]
            .iter()
            .map_while(|hop| hop.forward)
    }
}
