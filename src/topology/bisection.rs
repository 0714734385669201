//! The most that one half of the nodes can send to the other.

use super::{DeviceId, Topology};
use crate::units::Rate;
use petgraph::{algo::dinics, graph::DiGraph, graphmap::DiGraphMap};

impl Topology {
    /// One way, between the first and the second half of the nodes, as a maximum flow.
    pub(crate) fn bisection(&self) -> Rate {
        const FIRST_HALF: u32 = u32::MAX - 1;
        const SECOND_HALF: u32 = u32::MAX;
        if let Some(rate) = self.known_bisection {
            return rate;
        }
        let vertex = |device: DeviceId| match self.graph[device].node {
            Some(node) if node < self.nodes / 2 => FIRST_HALF,
            Some(_) => SECOND_HALF,
            None => self.graph[device].place,
        };
        // In bytes per millisecond, so that sums are exact and cannot overflow.
        let mut merged = DiGraphMap::<u32, u64>::new();
        merged.add_node(FIRST_HALF);
        merged.add_node(SECOND_HALF);
        for link in self.fabric_links() {
            let (from, to) = self.ends(link);
            let (from, to, rate) = (
                vertex(from),
                vertex(to),
                (self.graph[link].rate.0 / 1e3).min(1e12).round() as u64,
            );
            if from != to && from != SECOND_HALF && to != FIRST_HALF {
                merged.add_edge(from, to, rate + merged.edge_weight(from, to).unwrap_or(&0));
            }
        }
        let network: DiGraph<u32, u64> = merged.into_graph();
        Rate(dinics(&network, 0.into(), 1.into()).0 as f64 * 1e3)
    }
}
