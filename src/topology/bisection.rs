//! The most that one half of the nodes can send to the other.

use super::{DeviceId, Topology};
use crate::units::Rate;
use petgraph::{Directed, algo::dinics, graph::DiGraph, graphmap::GraphMap};
use rustc_hash::FxBuildHasher;

/// Capacities are whole bytes per millisecond, so that their sums are exact.
const MILLIS_PER_SECOND: f64 = 1e3;
/// The cap on one link's capacity, which keeps those sums from overflowing.
const MAX_BYTES_PER_MILLI: f64 = 1e12;

/// A vertex of the flow network, in which each half of the nodes is merged into one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Vertex {
    FirstHalf,
    SecondHalf,
    Switch(u32),
}

impl Topology {
    /// The maximum flow from the first half of the nodes to the second.
    pub(crate) fn bisection(&self) -> Rate {
        if let Some(rate) = self.known_bisection {
            return rate;
        }
        let mut merged = GraphMap::<Vertex, u64, Directed, FxBuildHasher>::default();
        merged.add_node(Vertex::FirstHalf);
        merged.add_node(Vertex::SecondHalf);
        for link in self.fabric_links() {
            let (from, to) = self.ends(link);
            let from = self.vertex(from);
            let to = self.vertex(to);
            if from == to || from == Vertex::SecondHalf || to == Vertex::FirstHalf {
                continue;
            }
            let bytes_per_milli = self.graph[link].rate.0 / MILLIS_PER_SECOND;
            let capacity = bytes_per_milli.min(MAX_BYTES_PER_MILLI).round() as u64;
            let parallel = merged.edge_weight(from, to).copied().unwrap_or(0);
            merged.add_edge(from, to, capacity + parallel);
        }
        // The two halves were added first, so they have the indices 0 and 1.
        let network: DiGraph<Vertex, u64> = merged.into_graph();
        let (max_flow, _) = dinics(&network, 0.into(), 1.into());
        Rate(max_flow as f64 * MILLIS_PER_SECOND)
    }

    fn vertex(&self, device: DeviceId) -> Vertex {
        match self.graph[device].node {
            Some(node) if node < self.nodes / 2 => Vertex::FirstHalf,
            Some(_) => Vertex::SecondHalf,
            None => Vertex::Switch(self.graph[device].place),
        }
    }
}
