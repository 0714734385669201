//! The window and timeout, where the scenario leaves them to the simulator.

use super::Delays;
use crate::scenario::{Scenario, find_keyword};
use crate::topology::Topology;
use crate::units::{Bytes, Duration};

const LEAST_WINDOW: u64 = 2 << 20;
const LEAST_TIMEOUT: Duration = Duration::from_micros(1000);

#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) window: Bytes,
    /// Whether the window is so small that the round trip may set a connection's rate.
    pub(crate) is_window_tight: bool,
    pub(crate) timeout: Duration,
    /// Of the longest path without queues, with rare jitter.
    pub(crate) round_trip: Duration,
}

impl Limits {
    pub(crate) fn new(scenario: &Scenario, topology: &Topology, delays: &[Option<Delays>]) -> Self {
        let (transport, hops) = (&scenario.transport, u64::from(topology.diameter));
        let (mut slowest, mut fastest) = (Duration::ZERO, 0.0f64);
        for link in topology.fabric_links().map(|link| &topology.graph[link]) {
            let packet = Duration::from_picos(
                (transport.mtu.0 + transport.header.0) as f64 * link.rate.picos_per_byte(),
            );
            slowest = slowest.max(link.latency * 2 + packet);
        }
        for index in 0..topology.nics_per_node() {
            fastest = (0..topology.nodes).fold(fastest, |rate, node| {
                rate.max(topology.nic_rate(topology.nic(node, index)).0)
            });
        }
        let (mut round_trip, mut inside) = (slowest * hops, scenario.node.scale_up_latency * 4);
        for (impairment, delays) in scenario.impairments.iter().zip(delays) {
            let class = find_keyword(
                &impairment.on,
                &["fabric", "uplinks", "ingress", "scale-up"],
            );
            let crossings = class
                .as_ref()
                .map_or(2, |&class| [hops, hops.saturating_sub(2), 1, 2][class]);
            let usual = impairment.latency * 2
                + impairment
                    .jitter()
                    .map_or(Duration::ZERO, |jitter| jitter.mean());
            let added = usual * crossings + delays.as_ref().map_or(Duration::ZERO, Delays::rare);
            *(if class == Ok(3) {
                &mut inside
            } else {
                &mut round_trip
            }) += added;
        }
        let inside_bytes =
            inside.seconds() * scenario.node.scale_up_bandwidth.map_or(0.0, |rate| rate.0);
        let covering = (3.0 * round_trip.seconds() * fastest).max(1.5 * inside_bytes) as u64;
        let automatic = Bytes(covering.clamp(LEAST_WINDOW, Bytes::LIMIT.0));
        let window = transport.window.fixed().unwrap_or(automatic);
        Self {
            window,
            is_window_tight: window < automatic,
            timeout: transport
                .timeout
                .fixed()
                .unwrap_or(LEAST_TIMEOUT.max(round_trip * 4)),
            round_trip,
        }
    }
}
