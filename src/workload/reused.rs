//! The traffic of reused collectives, which was not simulated.

use super::measurement::Measurement;
use crate::engine::Traffic;
use crate::fabric::Fabric;

#[derive(Debug, Clone, Default)]
pub(crate) struct Reused {
    /// The calls that took a measured time, counted once for each group.
    pub(crate) calls: u64,
    packet_hops: u64,
    /// The bytes on each link. It is empty if everything was simulated.
    link_bytes: Vec<f64>,
}

impl Reused {
    /// Counts `calls` calls by the group that was measured.
    pub(super) fn add_calls(&mut self, fabric: &Fabric<'_>, measurement: &Measurement, calls: u64) {
        self.link_bytes
            .resize(fabric.topology.graph.edge_count(), 0.0);
        for (link, bytes) in measurement.link_bytes() {
            self.link_bytes[link.index()] += bytes * calls as f64;
        }
        let packet_hops = measurement.packet_hops().saturating_mul(calls);
        self.packet_hops = self.packet_hops.saturating_add(packet_hops);
        self.calls += calls;
    }

    /// Moves the bytes and packets into a run's totals.
    pub(crate) fn add_to(&mut self, traffic: &mut Traffic) {
        let link_bytes = std::mem::take(&mut self.link_bytes);
        for (total, bytes) in traffic.link_bytes.iter_mut().zip(link_bytes) {
            *total += bytes;
        }
        let packet_hops = &mut traffic.counters.packet_hops;
        *packet_hops = packet_hops.saturating_add(std::mem::take(&mut self.packet_hops));
    }
}
