//! The constants that Ultra Ethernet derives from the fabric, as ultraethernet/uet-htsim@40ccb05
//! does.

use super::Fabric;
use crate::scenario::{CongestionControl, Level, PathChoice, Routing};
use crate::topology::LinkId;
use crate::units::{Duration, Rate};

/// A window, or a sender's credit, is at most this many bandwidth-delay products.
const WINDOW_PRODUCTS: f64 = 1.5;
/// Without trimming a queue holds this many products, and with it one.
const UNTRIMMED_QUEUE_PRODUCTS: f64 = 5.0;
/// Marking starts at the first of these shares of a product, and is certain from the second.
const MARKING_SHARES: [f64; 2] = [0.2, 0.8];
/// The timeout is this, and the time of a full queue on each of six hops.
const LEAST_TIMEOUT: Duration = Duration::from_micros(15);
const TIMEOUT_QUEUES: f64 = 6.0;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct UltraEthernet {
    /// The round-trip time of the longest path without queues. Every flow uses this value, whatever
    /// its own path.
    pub(crate) round_trip: Duration,
    /// A full packet on the wire.
    pub(crate) packet_bytes: f64,
    pub(crate) trims: bool,
}

impl UltraEthernet {
    pub(super) fn new(fabric: &Fabric<'_>) -> Self {
        let transport = &fabric.scenario.transport;
        let access_links = fabric.topology.fabric_links().take(1);
        let byte_picos: f64 = access_links
            .map(|link| fabric.topology.graph[link].rate.picos_per_byte())
            .sum();
        let ack_bytes = transport.ack_size.0 * u64::from(fabric.topology.diameter);
        Self {
            round_trip: fabric.limits.round_trip
                + Duration::from_picos(ack_bytes as f64 * byte_picos),
            packet_bytes: (transport.mtu.0 + transport.header.0) as f64,
            trims: transport.trims(),
        }
    }

    /// The bandwidth-delay product at this rate, in bytes.
    pub(crate) fn product(&self, rate: Rate) -> f64 {
        self.round_trip.seconds() * rate.0
    }

    pub(crate) fn largest_window(&self, rate: Rate) -> f64 {
        WINDOW_PRODUCTS * self.product(rate).max(self.packet_bytes)
    }

    fn product_packets(&self, rate: Rate) -> f64 {
        (self.product(rate) / self.packet_bytes).ceil().max(1.0)
    }

    fn queue_products(&self) -> f64 {
        if self.trims {
            1.0
        } else {
            UNTRIMMED_QUEUE_PRODUCTS
        }
    }

    pub(super) fn queue_bytes(&self, rate: Rate) -> f64 {
        self.queue_products() * self.product_packets(rate) * self.packet_bytes
    }

    /// The queue lengths at which marking starts, and is certain.
    pub(super) fn marking_bytes(&self, rate: Rate) -> [f64; 2] {
        MARKING_SHARES.map(|share| (share * self.product_packets(rate)).ceil() * self.packet_bytes)
    }
}

impl Fabric<'_> {
    pub(super) fn ultra_ethernet_timeout(&self) -> Duration {
        let queue_s = |link: LinkId| {
            let rate = self.topology.graph[link].rate;
            let queue = self.scenario.fabric.buffer.map(|buffer| buffer.0 as f64);
            queue.unwrap_or(self.ultra_ethernet.queue_bytes(rate)) / rate.0
        };
        let queue_s = self.topology.fabric_links().next().map_or(0.0, queue_s);
        // The round trip shows only on fabrics that are far longer than a data centre's.
        let timeout = LEAST_TIMEOUT + Duration::from_seconds(TIMEOUT_QUEUES * queue_s);
        timeout.max(self.ultra_ethernet.round_trip * 2)
    }

    /// Whether the coarser levels put an even spray in place of what the scenario asks for.
    pub(crate) fn stands_in_for_packets(&self) -> bool {
        let scenario = self.scenario;
        scenario.transport.is_ultra_ethernet() || scenario.fabric.routing == Routing::Entropy
    }

    /// The share of its rate that a level lets an uplink deliver. Packets that are hashed one by
    /// one do not spread evenly, and their senders slow down for that.
    ///
    /// The figures are the packet level's, on the permutation of the experiment
    /// `ultra-ethernet-efficiency` at 2:1. They are up to 0.06 lower at 1:1, and 0.07 higher at 4:1.
    pub(crate) fn uplink_efficiency(&self) -> f64 {
        let scenario = self.scenario;
        if self.level == Level::Packet || scenario.fabric.routing != Routing::Entropy {
            return 1.0;
        }
        let transport = &scenario.transport;
        match (transport.congestion_control, transport.path_choice) {
            (CongestionControl::Rccc, PathChoice::Oblivious) => 0.89,
            (CongestionControl::Rccc, PathChoice::Reps) => 0.94,
            (CongestionControl::Rccc, PathChoice::Bitmap) => 0.91,
            (_, PathChoice::Oblivious) => 0.83,
            (_, PathChoice::Reps) => 0.89,
            (_, PathChoice::Bitmap) => 0.88,
        }
    }
}
