//! The latency of a collective's hops, on the paths that its ranks really take.

use super::latency;
use crate::collective::{Call, Lane, Layout, Load, tree_parent};
use crate::error::Result;
use crate::fabric::{Fabric, Router};
use crate::scenario::{Algorithm, Op};
use rustc_hash::FxHashMap;

/// With more hops than about this many, only an even sample is examined.
const MOST_SAMPLED: usize = 2048;
/// A walk up a tree, or through the rounds of halving, has about this many hops.
const HOPS_PER_WALK: usize = 16;

pub(super) struct Hops<'a> {
    fabric: &'a Fabric<'a>,
    layout: &'a Layout,
    router: Router<'a>,
}

/// The step between those of `count` items that are looked at, if each costs so many routes. It is
/// odd, so that it does not fall in step with leaves and rails.
pub(super) fn sampling_stride(fabric: &Fabric<'_>, count: usize, routes_each: usize) -> usize {
    (count * routes_each / fabric.affordable_routes(MOST_SAMPLED)) | 1
}

impl<'a> Hops<'a> {
    pub(super) fn new(fabric: &'a Fabric<'a>, layout: &'a Layout) -> Self {
        Self {
            fabric,
            layout,
            router: Router::new(fabric),
        }
    }

    /// The latency of a hop within an island, or zero if no island has two members.
    pub(super) fn inner_s(&mut self) -> Result<f64> {
        for island in &self.layout.islands {
            if let [from, to, ..] = island.members[..] {
                return self.between_members_s(from, to, Lane::DIRECT);
            }
        }
        Ok(0.0)
    }

    /// The mean latency of the hops between islands on the algorithm's longest chain of messages.
    pub(super) fn outer_s(&mut self, call: Call, algorithm: Algorithm, load: &Load) -> Result<f64> {
        let islands = self.layout.islands.len();
        if islands == 1 {
            return Ok(0.0);
        }
        match (algorithm, call.op) {
            // A chain is a ring without one hop: the last into the root's island, or the first out.
            (Algorithm::Ring, Op::Broadcast) => self.mean_in_ring_s(0..islands - 1),
            (Algorithm::Ring, Op::Reduce) => self.mean_in_ring_s(1..islands),
            (Algorithm::Auto | Algorithm::Ring | Algorithm::Hierarchical, _) => {
                self.mean_in_ring_s(0..islands)
            }
            (Algorithm::Tree | Algorithm::NvlsTree, _) => {
                Ok(2.0 * self.longest_climb_s()? / load.outer_hops)
            }
            (Algorithm::HalvingDoubling | Algorithm::Pat, _) => self.mean_in_rounds_s(),
            (Algorithm::Direct | Algorithm::Nvls | Algorithm::Sharp | Algorithm::Schedule, _) => {
                self.farthest_s()
            }
        }
    }

    /// The mean over the hops from these islands to the next.
    fn mean_in_ring_s(&mut self, senders: std::ops::Range<usize>) -> Result<f64> {
        let islands = self.layout.islands.len();
        let stride = sampling_stride(self.fabric, senders.len(), 1);
        let sampled = senders.step_by(stride);
        let count = sampled.len() as f64;
        let mut mean_s = 0.0;
        for island in sampled {
            mean_s += self.between_islands_s(island, (island + 1) % islands)? / count;
        }
        Ok(mean_s)
    }

    /// The longest way from an island to the root of one of the two trees.
    fn longest_climb_s(&mut self) -> Result<f64> {
        let islands = self.layout.islands.len();
        let stride = sampling_stride(self.fabric, islands, HOPS_PER_WALK);
        let mut known = FxHashMap::default();
        let mut longest_s = 0.0f64;
        for tree in 0..2 {
            for start in (1..islands as u32).step_by(stride).chain([0]) {
                let mut climb_s = 0.0;
                let mut child = start;
                while let Some(parent) = tree_parent(tree, child, islands as u32) {
                    let hop_s = match known.get(&(child, parent)) {
                        Some(&hop_s) => hop_s,
                        None => self.between_islands_s(child as usize, parent as usize)?,
                    };
                    known.insert((child, parent), hop_s);
                    climb_s += hop_s;
                    child = parent;
                }
                longest_s = longest_s.max(climb_s);
            }
        }
        Ok(longest_s)
    }

    /// The mean over the rounds of halving, each as slow as its farthest partners.
    fn mean_in_rounds_s(&mut self) -> Result<f64> {
        let islands = self.layout.islands.len();
        let rounds = islands.ilog2();
        let stride = sampling_stride(self.fabric, islands, HOPS_PER_WALK);
        let mut mean_s = 0.0;
        for round in 0..rounds {
            let mut slowest_s = 0.0f64;
            for island in (0..islands).step_by(stride) {
                let partner = island ^ (1 << round);
                if partner < islands {
                    slowest_s = slowest_s.max(self.between_islands_s(island, partner)?);
                }
            }
            mean_s += slowest_s / f64::from(rounds);
        }
        Ok(mean_s)
    }

    /// The longest hop to the first island. All these routes share one search.
    fn farthest_s(&mut self) -> Result<f64> {
        let islands = self.layout.islands.len();
        let stride = sampling_stride(self.fabric, islands, 1);
        let mut longest_s = 0.0f64;
        for island in (1..islands).rev().step_by(stride) {
            longest_s = longest_s.max(self.between_islands_s(island, 0)?);
        }
        Ok(longest_s)
    }

    fn between_islands_s(&mut self, from: usize, to: usize) -> Result<f64> {
        let from = self.layout.islands[from].entry(0);
        let to = self.layout.islands[to].entry(0);
        self.between_members_s(from, to, Lane::of_channel(0))
    }

    /// The latency from one member to another, through a relaying GPU if there is one.
    pub(super) fn between_members_s(&mut self, from: u32, to: u32, lane: Lane) -> Result<f64> {
        let way = self.layout.way(&self.fabric.topology, from, to, lane);
        let relay_s = match way.relay {
            Some(relay) => latency(self.fabric, &mut self.router, relay)?,
            None => 0.0,
        };
        Ok(relay_s + latency(self.fabric, &mut self.router, way.main)?)
    }
}
