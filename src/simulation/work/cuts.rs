//! A time that no algorithm, routing or transport can beat, from what must cross the fabric's tiers.
//!
//! Take away all links above some tier. What is left falls into parts, such as pods. A group of `n`
//! ranks, `m` of which lie in one part, must send at least these bytes out of that part for a call of
//! size `S`:
//!
//! ```text
//! all-to-all       S · m · (n − m) / n
//! reduce-scatter   S · (n − m) / n        all-gather must receive as much
//! all-reduce       S
//! ```
//!
//! The job takes at least the bytes of all its calls over the capacity of the part's uplinks.

use super::phases::{self, Phase};
use crate::collective::{Call, place};
use crate::error::Result;
use crate::event::Key;
use crate::fabric::Fabric;
use crate::scenario::{Algorithm, Op};
use crate::topology::{DeviceKind, LinkKind, Topology};
use petgraph::unionfind::UnionFind;

/// The least time of one pass of a workload, on the placement of one repeat.
pub(crate) fn least_time_s(fabric: &Fabric<'_>, job: usize, repeat: u32) -> Result<f64> {
    let key = Key::of_repeat(fabric.scenario.seed, repeat);
    let ranks = place(fabric.scenario, key)?.swap_remove(job);
    let phases = phases::of(fabric, job, &ranks, key)?;
    let time_above = |tier: usize| {
        let mut cut = Cut::above(&fabric.topology, tier as u8);
        phases.iter().for_each(|phase| cut.add(phase));
        cut.least_time_s()
    };
    Ok((0..fabric.topology.tier_count())
        .map(time_above)
        .fold(0.0, f64::max))
}

/// The uplinks of one tier, and the bytes that must cross them. A part goes by one of its devices.
struct Cut<'a> {
    topology: &'a Topology,
    part_of_device: Vec<usize>,
    /// The capacity of each part, per direction.
    capacity: Vec<f64>,
    sent_bytes: Vec<f64>,
    received_bytes: Vec<f64>,
}

impl<'a> Cut<'a> {
    fn above(topology: &'a Topology, tier: u8) -> Self {
        let graph = &topology.graph;
        let mut parts = UnionFind::new(graph.node_count());
        let is_above = |kind| matches!(kind, LinkKind::Uplink { tier: lower } if lower >= tier);
        for edge in graph
            .raw_edges()
            .iter()
            .filter(|edge| !is_above(edge.weight.kind))
        {
            parts.union(edge.source().index(), edge.target().index());
        }
        let part_of_device = parts.into_labeling();
        let mut capacity = vec![0.0; part_of_device.len()];
        for edge in graph
            .raw_edges()
            .iter()
            .filter(|edge| is_above(edge.weight.kind))
        {
            if graph[edge.source()].kind <= (DeviceKind::Switch { tier }) {
                capacity[part_of_device[edge.source().index()]] += edge.weight.rate.0;
            }
        }
        Self {
            topology,
            sent_bytes: vec![0.0; capacity.len()],
            received_bytes: vec![0.0; capacity.len()],
            part_of_device,
            capacity,
        }
    }

    fn part_of(&self, gpu: u32) -> usize {
        self.part_of_device[self.topology.gpu(gpu).index()]
    }

    fn add(&mut self, phase: &Phase) {
        match phase {
            Phase::Calls(calls) => {
                for group in &calls.groups {
                    self.add_calls(&group.gpus, calls.call, group.calls);
                }
            }
            Phase::Flows(flows) => {
                for flow in flows {
                    let [from, to] = flow.gpus.map(|gpu| self.part_of(gpu));
                    if from != to {
                        self.sent_bytes[from] += flow.bytes as f64;
                        self.received_bytes[to] += flow.bytes as f64;
                    }
                }
            }
        }
    }

    fn add_calls(&mut self, gpus: &[u32], call: Call, count: f64) {
        let mut parts: Vec<usize> = gpus.iter().map(|&gpu| self.part_of(gpu)).collect();
        let root = parts[0];
        parts.sort_unstable();
        // A user's own schedule may send anything.
        if parts.first() == parts.last() || call.algorithm == Algorithm::Schedule {
            return;
        }
        for members in parts.chunk_by(|a, b| a == b) {
            let part = members[0];
            let inside = members.len() as f64;
            let outside_share = 1.0 - inside / gpus.len() as f64;
            let lacks_root = f64::from(part != root);
            let [sent, received] = match call.op {
                Op::AllToAll => [inside * outside_share; 2],
                Op::ReduceScatter => [outside_share, 0.0],
                Op::AllGather => [0.0, outside_share],
                Op::AllReduce | Op::SendRecv => [1.0; 2],
                Op::Reduce => [lacks_root, 0.0],
                Op::Broadcast => [0.0, lacks_root],
            };
            self.sent_bytes[part] += sent * count * call.size as f64;
            self.received_bytes[part] += received * count * call.size as f64;
        }
    }

    fn least_time_s(&self) -> f64 {
        let parts = (0..self.capacity.len()).filter(|&part| self.capacity[part] > 0.0);
        let time_s = |part: usize| {
            self.sent_bytes[part].max(self.received_bytes[part]) / self.capacity[part]
        };
        parts.map(time_s).fold(0.0, f64::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::Draft;

    fn bound_s(workload: &str) -> f64 {
        // Each leaf has 8 hosts, and 2 uplinks of 50 GB/s.
        let text = format!(
            "node.nic_bandwidth = '400Gbps'\n\
             fabric = {{ kind = 'fat-tree', nodes = 32, leaf_downlinks = 8, oversubscription = 4 }}\n\
             workload = {{ size = '1GB', {workload} }}"
        );
        let scenario = Draft::from_text("cut", &text)
            .unwrap()
            .resolve()
            .unwrap()
            .scenario;
        least_time_s(&Fabric::new(&scenario).unwrap(), 0, 0).unwrap()
    }

    #[test]
    fn the_bytes_that_leave_a_leaf_bound_the_time() {
        for (workload, gigabytes) in [
            ("op = 'all-to-all'", 8.0 * 24.0 / 32.0),
            ("op = 'all-gather'", 24.0 / 32.0),
            ("op = 'all-reduce'", 1.0),
            ("op = 'all-reduce', gpus = 8", 0.0),
            ("kind = 'flows', pattern = 'shift', stride = 3", 3.0),
        ] {
            let bound_s = bound_s(workload);
            assert!(
                (bound_s - gigabytes / 100.0).abs() < 1e-12,
                "{workload}: {bound_s}"
            );
        }
    }
}
