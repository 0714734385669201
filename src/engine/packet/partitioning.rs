//! Divides the cluster into partitions, and simulated time into lookahead windows.
//!
//! A partition is a fabric switch, or a scale-up domain with its NICs, which is called a host. The
//! partitions form two sides that take turns. The hosts' side has the hosts and every second tier of
//! switches, and the leaves' side has the other tiers. In window k the hosts' side runs from kW to
//! (k + 1)W, and then the leaves' side from kW + δ to (k + 1)W + δ. With L(a, b) the least latency
//! of a link from side a to side b, nothing arrives in a window that has already begun if
//!
//! ```text
//! W = min(L(hosts, hosts), L(leaves, leaves), L(hosts, leaves) + L(leaves, hosts))
//! δ = max(0, W − L(leaves, hosts))
//! ```
//!
//! For example, the `roce` preset has 600 ns into a switch and 100 ns into a NIC, and in a fat-tree
//! no link joins two partitions of one side. So W is 700 ns and δ is 600 ns. A fabric whose
//! windows would hold only a few packets, such as one without latency, is one partition.

use super::link::PortId;
use crate::event::id_type;
use crate::fabric::Fabric;
use crate::topology::{DeviceId, DeviceKind, LinkId, Topology};
use crate::units::{Duration, Instant};
use typed_index_collections::TiVec;

/// An inbox sorts by the time within the window, and gives that time so many bits.
pub(super) const WINDOW_BITS: u32 = 26;
/// A window lasts at most so many packet times, which bounds the work between two progress reports.
const MOST_PACKET_TIMES: f64 = 64.0;
/// Windows pay for themselves only if all links together can carry so many packets in one.
const FEWEST_PACKETS_PER_WINDOW: f64 = 64.0;

id_type! {
    /// The hosts' side is numbered first.
    pub(super) struct PartitionId;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Hosts,
    Leaves,
}

/// The grid of windows.
#[derive(Debug, Clone, Copy)]
pub(super) struct Windows {
    length: Duration,
    /// 2⁶⁴ over the length in picoseconds.
    reciprocal: u64,
    /// How much later than the hosts' window the leaves' window begins.
    leaves_lead: Duration,
    hosts: usize,
}

impl Windows {
    #[inline]
    pub(super) fn length(&self) -> Duration {
        self.length
    }

    #[inline]
    pub(super) fn side_of(&self, partition: PartitionId) -> Side {
        if usize::from(partition) < self.hosts {
            Side::Hosts
        } else {
            Side::Leaves
        }
    }

    #[inline]
    fn lead(&self, side: Side) -> Duration {
        match side {
            Side::Hosts => Duration::ZERO,
            Side::Leaves => self.leaves_lead,
        }
    }

    /// The window that holds an instant, and the picoseconds from that window's start.
    #[inline(always)]
    pub(super) fn locate(&self, side: Side, at: Instant) -> (u64, u64) {
        let picos = at.0 - self.lead(side).0;
        // Multiplying is several times faster than dividing, and gives the quotient or one less.
        let estimate = ((u128::from(picos) * u128::from(self.reciprocal)) >> 64) as u64;
        let window = estimate + u64::from(picos - estimate * self.length.0 >= self.length.0);
        (window, picos - window * self.length.0)
    }

    pub(super) fn start(&self, side: Side, window: u64) -> Instant {
        Instant::START + self.length * window + self.lead(side)
    }

    /// The least time in which anything that this side sends may reach a host.
    pub(super) fn least_delay_to_hosts(&self, from: Side) -> Duration {
        self.length - self.lead(from)
    }
}

pub(super) struct Partitioning {
    pub(super) windows: Windows,
    /// Whether connections may begin and end at fabric switches.
    pub(super) switches_sum: bool,
    of_device: Vec<PartitionId>,
    /// For each link, the port that sends on it, within the partition of the link's source.
    port_of_link: Vec<PortId>,
    /// The links that each partition sends on, in the order of their ports.
    pub(super) links: TiVec<PartitionId, Vec<LinkId>>,
}

impl Partitioning {
    pub(super) fn new(fabric: &Fabric<'_>) -> Self {
        let topology = &fabric.topology;
        // A switch that sums receives messages, and only the hosts' side may report deliveries.
        let sums = fabric.scenario.may_reduce_in_fabric();
        let (mut of_device, [hosts, mut count]) = number_partitions(topology, sums);
        let mut windows = find_windows(fabric, &of_device, hosts);
        if packets_per_window(fabric, windows.length) < FEWEST_PACKETS_PER_WINDOW {
            of_device.fill(PartitionId::from(0));
            count = 1;
            windows = find_windows(fabric, &of_device, count);
        }

        let mut links: TiVec<PartitionId, Vec<LinkId>> = vec![Vec::new(); count].into();
        let mut port_of_link = Vec::new();
        for link in topology.graph.edge_indices() {
            let own = &mut links[of_device[topology.ends(link).0.index()]];
            port_of_link.push(PortId::from(own.len()));
            own.push(link);
        }
        Self {
            windows,
            switches_sum: sums,
            of_device,
            port_of_link,
            links,
        }
    }

    #[inline]
    pub(super) fn of_device(&self, device: DeviceId) -> PartitionId {
        self.of_device[device.index()]
    }

    #[inline]
    pub(super) fn port_of(&self, link: LinkId) -> PortId {
        self.port_of_link[link.index()]
    }
}

/// Returns each device's partition, the size of the hosts' side, and the number of partitions.
///
/// Within a side, partitions go by their relative place in their tier. A run of numbers then holds
/// hosts with the switches above them, so most packets stay with one thread.
fn number_partitions(topology: &Topology, has_one_side: bool) -> (Vec<PartitionId>, [usize; 2]) {
    // The hosts are tier 0 here. A device is named by its tier and its partition's place in that.
    let mut tier_sizes: Vec<usize> = Vec::new();
    let mut names = Vec::new();
    for device in topology.graph.node_weights() {
        let tier = match device.kind {
            DeviceKind::Switch { tier } => usize::from(tier) + 1,
            _ => 0,
        };
        tier_sizes.resize(tier_sizes.len().max(tier + 1), 0);
        let domain = device
            .node
            .map(|node| topology.domain_of(node * topology.gpus_per_node));
        let place = domain.map_or(tier_sizes[tier], |domain| domain as usize);
        tier_sizes[tier] = tier_sizes[tier].max(place + 1);
        names.push((tier, place));
    }
    let is_with_leaves = |tier: usize| !has_one_side && tier % 2 == 1;
    let order_of = |&(tier, place): &(usize, usize)| {
        (
            is_with_leaves(tier),
            ((place as u64) << 32) / tier_sizes[tier] as u64,
            tier,
        )
    };
    let mut order: Vec<_> = names.iter().map(order_of).collect();
    order.dedup();
    order.sort_unstable();
    let number_of =
        |name| PartitionId::from(order.partition_point(|other| *other < order_of(name)));
    let hosts = order.partition_point(|&(is_with_leaves, ..)| !is_with_leaves);
    (names.iter().map(number_of).collect(), [hosts, order.len()])
}

/// Impairments only add latency, so the latencies as built are the least.
fn find_windows(fabric: &Fabric<'_>, of_device: &[PartitionId], hosts: usize) -> Windows {
    let topology = &fabric.topology;
    let longest = longest_window(fabric);
    let mut least = [[longest; 2]; 2];
    for link in topology.fabric_links() {
        let (from, to) = topology.ends(link);
        let ends = [from, to].map(|device| of_device[device.index()]);
        if ends[0] != ends[1] {
            let [from, to] = ends.map(|partition| usize::from(usize::from(partition) >= hosts));
            least[from][to] = least[from][to].min(topology.graph[link].latency);
        }
    }
    let [[within_hosts, to_leaves], [to_hosts, within_leaves]] = least;
    let length = within_leaves.min(within_hosts).min(to_leaves + to_hosts);
    Windows {
        length,
        reciprocal: u64::MAX / length.0.max(1),
        leaves_lead: length.saturating_sub(to_hosts),
        hosts,
    }
}

fn packets_per_window(fabric: &Fabric<'_>, window: Duration) -> f64 {
    let rates = fabric.topology.graph.edge_weights().map(|link| link.rate);
    let bytes_per_s: f64 = rates
        .filter(|rate| rate.is_limited())
        .map(|rate| rate.0)
        .sum();
    bytes_per_s * window.seconds() / fabric.scenario.transport.mtu.0 as f64
}

fn longest_window(fabric: &Fabric<'_>) -> Duration {
    let topology = &fabric.topology;
    let rates = topology
        .fabric_links()
        .map(|link| topology.graph[link].rate.0);
    let fastest = rates.fold(0.0, f64::max);
    let packet_s = fabric.scenario.transport.mtu.0 as f64 / fastest;
    let limit = Duration((1 << WINDOW_BITS) - 1);
    Duration::from_seconds(MOST_PACKET_TIMES * packet_s).clamp(Duration(1), limit)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::Draft;

    /// The number of partitions, the window's length and the leaves' lead in nanoseconds.
    fn divide(latencies: &str) -> [u64; 3] {
        let text = format!(
            "node.nic_bandwidth = '400Gbps'\n\
             fabric = {{ kind = 'fat-tree', nodes = 4, leaf_downlinks = 2, {latencies} }}"
        );
        let draft = Draft::from_text("windows", &text).unwrap();
        let scenario = draft.resolve().unwrap().scenario;
        let fabric = Fabric::new(&scenario).unwrap();
        let Partitioning { windows, links, .. } = Partitioning::new(&fabric);
        [
            links.len() as u64,
            windows.length.0 / 1000,
            windows.leaves_lead.0 / 1000,
        ]
    }

    #[test]
    fn the_window_follows_the_latencies() {
        // Four hosts, two leaves and two spines.
        assert_eq!(divide("latency = '1us'"), [8, 2000, 1000]);
        assert_eq!(
            divide("latency = '100ns', switch_latency = '500ns'"),
            [8, 700, 600]
        );
        assert_eq!(divide("switch_latency = '500ns'"), [8, 500, 500]);
        // 64 packets of 4,096 bytes take 5,242 ns.
        assert_eq!(divide("latency = '50us'"), [8, 5242, 0]);
        assert_eq!(divide("latency = '0'"), [1, 5242, 0]);
    }
}
