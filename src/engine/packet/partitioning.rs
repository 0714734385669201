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
//! no link joins two partitions of one side. So W is 700 ns and δ is 600 ns. A fabric with almost no
//! latency has no useful window, and is one partition.

use super::link::PortId;
use crate::event::id_type;
use crate::fabric::Fabric;
use crate::topology::{Device, DeviceId, DeviceKind, LinkId};
use crate::units::{Duration, Instant};
use typed_index_collections::TiVec;

/// An inbox sorts by the time within the window, and gives that time so many bits.
pub(super) const WINDOW_BITS: u32 = 26;
/// A window lasts at most so many packet times, which bounds the work between two progress reports.
const MOST_PACKET_TIMES: f64 = 64.0;
/// Shorter windows would each hold too few events to pay for themselves.
const SHORTEST_WINDOW: Duration = Duration(10_000);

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
        let domain_of = |node: u32| topology.domain_of(node * topology.gpus_per_node) as usize;
        let domains = domain_of(topology.nodes - 1) + 1;
        // A switch that sums receives messages, and only the hosts' side may report deliveries.
        let sums = fabric.scenario.may_reduce_in_fabric();
        let is_with_leaves = |device: &Device| {
            !sums && matches!(device.kind, DeviceKind::Switch { tier } if tier % 2 == 0)
        };
        let devices = || topology.graph.node_weights();
        let switches = devices().filter(|device| device.node.is_none());
        let hosts = domains + switches.filter(|device| !is_with_leaves(device)).count();
        let mut next_ids = [domains, hosts];
        let mut of_device = Vec::new();
        for device in devices() {
            let next = &mut next_ids[usize::from(is_with_leaves(device))];
            of_device.push(PartitionId::from(device.node.map_or(*next, domain_of)));
            *next += usize::from(device.node.is_none());
        }
        let [_, mut count] = next_ids;
        let mut windows = find_windows(fabric, &of_device, hosts);
        if windows.length < SHORTEST_WINDOW {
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

fn longest_window(fabric: &Fabric<'_>) -> Duration {
    let topology = &fabric.topology;
    let rates = topology
        .fabric_links()
        .map(|link| topology.graph[link].rate.0);
    let fastest = rates.fold(0.0, f64::max);
    let packet_s = fabric.scenario.transport.mtu.0 as f64 / fastest;
    let limit = Duration((1 << WINDOW_BITS) - 1);
    Duration::from_seconds(MOST_PACKET_TIMES * packet_s).clamp(SHORTEST_WINDOW, limit)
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
