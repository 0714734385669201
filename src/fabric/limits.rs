//! A connection's window, timeout and rate, from its route, the NIC and the library.

use super::{Delays, Fabric, Path};
use crate::scenario::{Impairment, Scenario, find_keyword};
use crate::topology::{Ends, LinkId, LinkKind, Topology};
use crate::units::{Bytes, Duration, Instant, Rate};

const LEAST_WINDOW: u64 = 2 << 20;
const LEAST_TIMEOUT: Duration = Duration::from_micros(1000);
/// The automatic window covers this many round trips through the fabric, and within a node.
const WINDOW_FABRIC_ROUND_TRIPS: f64 = 3.0;
const WINDOW_SCALE_UP_ROUND_TRIPS: f64 = 1.5;
const TIMEOUT_ROUND_TRIPS: u64 = 4;

/// What the library allows one simulated connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Allowance {
    /// The number of real connections in this bundle. All of them would take the same route.
    pub(crate) bundled: u32,
    /// The library's buffer for each real connection, which limits its bytes in flight.
    pub(crate) buffer_bytes: Option<u64>,
    /// The most that the library sends on all the real connections together.
    pub(crate) bytes_per_s: Option<u64>,
    /// Within a node, this many like connections divide the rate of the path evenly.
    pub(crate) path_sharers: u32,
}

impl Allowance {
    /// One connection, with no library in the way.
    pub(crate) const PLAIN: Self = Self {
        bundled: 1,
        buffer_bytes: None,
        bytes_per_s: None,
        path_sharers: 1,
    };
}

/// The limits of one simulated connection.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ConnectionLimits {
    /// The number of real connections in this bundle. Each has its own round-robin share of the
    /// NIC.
    pub(crate) bundled: u32,
    /// The windows of all the real connections together.
    pub(crate) window: Bytes,
    /// Whether the scenario or the library sets the window, so that no controller may exceed it.
    pub(crate) is_window_fixed: bool,
    /// Whether the queue pairs' windows are too small to fill the path.
    pub(crate) is_limited_by_queue_pairs: bool,
    pub(crate) timeout: Duration,
    /// The most payload that the sender releases in a second.
    pub(crate) rate: Rate,
}

impl Fabric<'_> {
    /// The limits of a connection over these paths between its NICs. Within a node it has none.
    ///
    /// Only the links that it crosses count, with the impairments that they have from the start.
    /// So an impairment that it never meets changes nothing.
    pub(crate) fn connection_limits(
        &self,
        ends: Ends,
        paths: &[Path],
        allowance: Allowance,
    ) -> ConnectionLimits {
        let transport = &self.scenario.transport;
        let bundled = u64::from(allowance.bundled);
        let mut rate = allowance
            .bytes_per_s
            .map_or(f64::INFINITY, |rate| rate as f64);
        let round_trip;
        let needed_bytes;
        let fixed_window;
        let mut is_limited_by_queue_pairs = false;
        if let Some((exit, _)) = ends.nics {
            let round_trips = paths.iter().map(|path| self.round_trip_over(&path.links));
            round_trip = round_trips.max().unwrap_or_default();
            let nic_rate = self.topology.nic_rate(exit).0;
            needed_bytes = WINDOW_FABRIC_ROUND_TRIPS * round_trip.seconds() * nic_rate;
            let buffer = allowance
                .buffer_bytes
                .map(|bytes| Bytes(bytes).max(transport.mtu));
            fixed_window = transport.fixed_window().into_iter().chain(buffer).min();
            is_limited_by_queue_pairs = transport.queue_pairs_window().is_some_and(|window| {
                let fills_path =
                    window.0 as f64 * bundled as f64 >= round_trip.seconds() * nic_rate;
                fixed_window == Some(window) && !fills_path
            });
        } else {
            let links = self.inner_links(ends.from, ends.to).unwrap_or_default();
            round_trip = self.round_trip_over(&links);
            let path_rate = self.topology.inner_rate(ends.from, ends.to).0;
            needed_bytes = WINDOW_SCALE_UP_ROUND_TRIPS * round_trip.seconds() * path_rate;
            // Within a node there are no queue pairs.
            fixed_window = transport.window.fixed();
            if allowance.path_sharers > 1 {
                let sharers = f64::from(allowance.path_sharers);
                let shares = links
                    .iter()
                    .map(|&link| self.healthy_rate(link).0 / sharers);
                rate = shares.fold(rate, f64::min);
            }
        }
        let window = match fixed_window {
            Some(window) if bundled == 1 => window.0,
            // No real connection can use the rest of another's window.
            Some(window) => (window.0 - window.0 % transport.mtu.0).saturating_mul(bundled),
            None => (needed_bytes as u64).max(LEAST_WINDOW),
        };
        let timeout = if transport.is_ultra_ethernet() {
            self.limits.timeout
        } else {
            transport.timeout_or(LEAST_TIMEOUT.max(round_trip * TIMEOUT_ROUND_TRIPS))
        };
        ConnectionLimits {
            bundled: allowance.bundled,
            window: Bytes(window).min(Bytes::LIMIT),
            is_window_fixed: fixed_window.is_some(),
            is_limited_by_queue_pairs,
            timeout,
            rate: Rate(rate),
        }
    }

    /// The round trip without queues, with the mean jitter on every link and one rare delay.
    fn round_trip_over(&self, links: &[LinkId]) -> Duration {
        let transport = &self.scenario.transport;
        let packet_bytes = (transport.mtu.0 + transport.header.0) as f64;
        let mut usual = Duration::ZERO;
        let mut rare = Duration::ZERO;
        for &link in links {
            let rate = self.topology.graph[link].rate;
            usual += Duration::from_picos(packet_bytes * rate.picos_per_byte());
            usual += self.latency(link, Instant::START);
            usual += self.latency(Topology::reverse(link), Instant::START);
            for (index, impairment) in self.impairments(link) {
                if let Some(jitter) = impairment.jitter()
                    && impairment.is_active(Instant::START)
                {
                    usual += jitter.mean();
                    rare = rare.max(self.rare_delays[index as usize]);
                }
            }
        }
        usual + rare
    }
}

/// What the longest path of the fabric would get, if it met every impairment.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) window: Bytes,
    pub(crate) timeout: Duration,
    /// The round trip of the longest path, without queues but with rare jitter.
    pub(crate) round_trip: Duration,
}

impl Limits {
    pub(crate) fn new(scenario: &Scenario, topology: &Topology, delays: &[Option<Delays>]) -> Self {
        let hops = u64::from(topology.diameter);
        let mut round_trip = slowest_hop(scenario, topology) * hops;
        if let Some(link) = topology.cables_between_sites().next() {
            round_trip += topology.graph[link].latency * 2;
        }
        // There are two links each way, to the scale-up switch and from it.
        let mut scale_up_round_trip = scenario.node.scale_up_latency * 4;
        for (impairment, delays) in scenario.impairments.iter().zip(delays) {
            let added = added_round_trip(impairment, delays.as_ref(), hops);
            if is_on(impairment, "scale-up") {
                scale_up_round_trip += added;
            } else {
                round_trip += added;
            }
        }

        let scale_up_rate = scenario.node.scale_up_bandwidth.map_or(0.0, |rate| rate.0);
        let scale_up_bytes =
            WINDOW_SCALE_UP_ROUND_TRIPS * (scale_up_round_trip.seconds() * scale_up_rate);
        let fabric_bytes =
            WINDOW_FABRIC_ROUND_TRIPS * round_trip.seconds() * fastest_nic_rate(topology);
        let needed_bytes = fabric_bytes.max(scale_up_bytes) as u64;
        let automatic_window = Bytes(needed_bytes.clamp(LEAST_WINDOW, Bytes::LIMIT.0));
        let automatic_timeout = LEAST_TIMEOUT.max(round_trip * TIMEOUT_ROUND_TRIPS);

        let transport = &scenario.transport;
        Self {
            window: transport.fixed_window().unwrap_or(automatic_window),
            timeout: transport.timeout_or(automatic_timeout),
            round_trip,
        }
    }
}

/// The longest time for a packet to cross one fabric link and its acknowledgement to return, without
/// the distance between sites.
fn slowest_hop(scenario: &Scenario, topology: &Topology) -> Duration {
    let packet_bytes = (scenario.transport.mtu.0 + scenario.transport.header.0) as f64;
    let mut slowest = Duration::ZERO;
    for id in topology.fabric_links() {
        let link = &topology.graph[id];
        let transmission = Duration::from_picos(packet_bytes * link.rate.picos_per_byte());
        let latency = match link.kind {
            LinkKind::BETWEEN_SITES => Duration::ZERO,
            _ => link.latency,
        };
        slowest = slowest.max(latency * 2 + transmission);
    }
    slowest
}

fn fastest_nic_rate(topology: &Topology) -> f64 {
    let mut fastest = 0.0f64;
    for index in 0..topology.nics_per_node() {
        for node in 0..topology.nodes {
            fastest = fastest.max(topology.nic_rate(topology.nic(node, index)).0);
        }
    }
    fastest
}

/// What an impairment adds to the round trip of a path of `hops` links: its usual delay on each
/// link that it may lie on, and one rare delay.
fn added_round_trip(impairment: &Impairment, delays: Option<&Delays>, hops: u64) -> Duration {
    let crossings = if is_on(impairment, "fabric") {
        hops
    } else if is_on(impairment, "uplinks") {
        hops.saturating_sub(2)
    } else if is_on(impairment, "ingress") || is_on(impairment, "sites") {
        1
    } else {
        2
    };
    let mean_jitter = impairment
        .jitter()
        .map_or(Duration::ZERO, |jitter| jitter.mean());
    let usual = impairment.latency * 2 + mean_jitter;
    usual * crossings + delays.map_or(Duration::ZERO, Delays::rare)
}

/// Whether an impairment names its links by this keyword.
fn is_on(impairment: &Impairment, keyword: &str) -> bool {
    find_keyword(&impairment.on, &[keyword]).is_ok()
}
