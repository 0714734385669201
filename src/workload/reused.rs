//! The traffic that the two shortcuts, reused collectives and sampled nodes, did not simulate.

use super::measurement::Measurement;
use crate::engine::Traffic;
use crate::fabric::Fabric;

#[derive(Debug, Clone, Default)]
pub(crate) struct Reused {
    /// The calls that took a measured time, counted once for each group.
    pub(crate) calls: u64,
    /// If a tree was sampled, the number of islands in the sample and the number in all.
    pub(crate) islands: Option<[u32; 2]>,
    pub(super) packet_hops: f64,
    /// The bytes on each link. It is empty if everything was simulated.
    pub(super) link_bytes: Vec<f64>,
}

impl Reused {
    /// Counts `calls` calls by each of the groups that were measured.
    pub(super) fn add_calls(&mut self, fabric: &Fabric<'_>, measurement: &Measurement, calls: u64) {
        self.link_bytes
            .resize(fabric.topology.graph.edge_count(), 0.0);
        for &(link, bytes) in &measurement.link_bytes {
            self.link_bytes[link] += bytes * calls as f64;
        }
        self.packet_hops += measurement.packet_hops * calls as f64;
        self.calls += calls * measurement.times.len() as u64;
    }

    /// Moves the bytes and packets into a run's totals.
    pub(crate) fn add_to(&mut self, traffic: &mut Traffic) {
        let link_bytes = std::mem::take(&mut self.link_bytes);
        for (total, bytes) in traffic.link_bytes.iter_mut().zip(link_bytes) {
            *total += bytes;
        }
        traffic.counters.packet_hops += std::mem::take(&mut self.packet_hops).round() as u64;
    }
}
