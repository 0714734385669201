//! The window, timeout and chunk size where the scenario leaves them to the simulator.

use super::{Delays, Thresholds};
use crate::scenario::{CongestionControl, Scenario, find_keyword};
use crate::topology::Topology;
use crate::units::{Bytes, Duration};

const LEAST_WINDOW: u64 = 2 << 20;
const LEAST_TIMEOUT: Duration = Duration::from_micros(1000);
/// A chunk's error is about its share of the message or the window.
const CHUNKS_PER_MESSAGE: u64 = 64;
const CHUNKS_PER_WINDOW: u64 = 16;
const CHUNKS_PER_THRESHOLD: f64 = 32.0;
/// Keeps a train's packet count within 32 bits and its bytes exact as a float.
pub(crate) const MOST_PACKETS: u64 = 1 << 30;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) window: Bytes,
    /// Whether the window is so small that the round trip may set a connection's rate.
    pub(crate) is_window_tight: bool,
    pub(crate) timeout: Duration,
    /// Of the longest path without queues, with rare jitter.
    pub(crate) round_trip: Duration,
    pub(crate) mtu: u64,
    pub(crate) window_packets: u64,
    fixed_chunk_packets: Option<u64>,
    /// The longest chunk that does not blur the buffers' thresholds.
    pub(crate) buffered_chunk_packets: u64,
    /// Whether a connection that has its links to itself sends whole messages.
    pub(crate) whole_messages: bool,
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
        let (mtu, chunk) = (transport.mtu.0, scenario.engine.chunk.fixed());
        let window_packets = window.0 / mtu;
        Self {
            window,
            is_window_tight: window < automatic,
            timeout: transport
                .timeout
                .fixed()
                .unwrap_or(LEAST_TIMEOUT.max(round_trip * 4)),
            round_trip,
            mtu,
            window_packets,
            buffered_chunk_packets: MOST_PACKETS,
            fixed_chunk_packets: chunk
                .map(|chunk| (chunk.0 / mtu).min(window_packets).min(MOST_PACKETS)),
            whole_messages: chunk.is_none()
                && scenario.engine.shortcuts
                && transport
                    .queue_pair_cache
                    .is_none_or(|cached| cached >= transport.queue_pairs),
        }
    }

    /// Near a threshold, a chunk must be small beside the threshold; and a controller must hear from it often.
    pub(crate) fn fit_chunks_to(
        &mut self,
        thresholds: &[Thresholds],
        scenario: &Scenario,
        buffers_drop: bool,
    ) {
        let least = thresholds
            .iter()
            .map(|limits| limits.buffer.min(limits.pause).min(limits.mark_from))
            .fold(f64::INFINITY, f64::min);
        let mut bytes = least / CHUNKS_PER_THRESHOLD;
        if scenario.transport.congestion_control != CongestionControl::None {
            let period = scenario.transport.dcqcn.alpha_period.seconds();
            bytes = bytes.min(period * scenario.node.nic_bandwidth.map_or(0.0, |rate| rate.0));
        }
        // Which packets a full buffer drops decides what is resent, and no train gets that right.
        let automatic = if buffers_drop {
            1
        } else {
            (bytes / self.mtu as f64) as u64
        };
        self.buffered_chunk_packets = self
            .fixed_chunk_packets
            .unwrap_or(automatic)
            .clamp(1, MOST_PACKETS);
    }

    /// The longest round trip at which the window does not slow a connection with this time per packet.
    #[inline]
    pub(crate) fn window_time(&self, packet_time: f64) -> Duration {
        Duration::from_picos((self.window_packets - 1) as i64 as f64 * packet_time)
    }

    pub(crate) fn longest_train(&self, is_contended: bool, crowd: u32) -> Bytes {
        Bytes(
            self.mtu
                * if self.whole_messages && !is_contended {
                    MOST_PACKETS
                } else {
                    self.chunk_packets(u64::MAX, crowd)
                },
        )
    }

    /// The packets in a chunk of a message whose timing matters on the scale of `grain` bytes.
    pub(crate) fn chunk_packets(&self, grain: u64, crowd: u32) -> u64 {
        // Where a sender feeds many connections, their windows together keep its links busy.
        let per_window = (CHUNKS_PER_WINDOW * 4 / u64::from(crowd)).clamp(2, CHUNKS_PER_WINDOW);
        let automatic = || {
            (grain / CHUNKS_PER_MESSAGE / self.mtu)
                .min(self.window_packets / per_window)
                .min(self.buffered_chunk_packets)
        };
        self.fixed_chunk_packets
            .unwrap_or_else(automatic)
            .clamp(1, MOST_PACKETS)
    }
}
