//! The device graph of a cluster, and a builder for each kind of fabric.

mod bisection;
mod clos;
mod dragonfly;
mod graph;
mod inventory;
mod names;
mod node;
mod paths;
mod selector;
mod sites;
mod tiers;
mod torus;
mod wiring;

pub(crate) use clos::{has_whole_uplinks, leaf_size};
pub(crate) use inventory::{Inventory, Tier};
pub(crate) use paths::OwnNics;

use crate::error::Result;
use crate::scenario::{FabricKind, Scenario};
use crate::units::{Duration, Rate};
use node::NodePlan;
use petgraph::graph::{DiGraph, EdgeIndex, NodeIndex};
use wiring::Wiring;

pub(crate) type DeviceId = NodeIndex;
/// One direction of a cable. The other direction's index differs in the last bit.
pub(crate) type LinkId = EdgeIndex;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum DeviceKind {
    Gpu,
    Nic,
    Cpu,
    PcieSwitch,
    ScaleUpSwitch,
    /// A fabric switch. Tier 0 has the NICs.
    Switch {
        tier: u8,
    },
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Device {
    pub(crate) kind: DeviceKind,
    /// The node that holds the device. A fabric switch has none.
    pub(crate) node: Option<u32>,
    /// The device's index among its node's devices, or among the fabric's switches.
    place: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum LinkKind {
    ScaleUp,
    Pcie,
    /// A link between two CPU sockets.
    Socket,
    /// A fabric link with a NIC at one end or both.
    Access,
    /// A link between two switches, the lower of which is in `tier`.
    Uplink {
        tier: u8,
    },
}

/// The tier of the routers that join sites. It lies above every tier of a site's own fabric.
const BORDER: u8 = 200;

impl DeviceKind {
    /// A router that joins its site to the others.
    pub(crate) const BORDER: Self = Self::Switch { tier: BORDER };
}

impl LinkKind {
    pub(crate) const BETWEEN_SITES: Self = Self::Uplink { tier: BORDER };

    pub(crate) fn is_fabric(self) -> bool {
        matches!(self, Self::Access | Self::Uplink { .. })
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Link {
    pub(crate) kind: LinkKind,
    /// The rate on the data sheet, before any efficiency or impairment.
    pub(crate) rate: Rate,
    /// The latency of the cable, plus that of the fabric switch that it leads to.
    pub(crate) latency: Duration,
}

/// The ends of a connection, and the NICs by which it leaves and enters nodes, if it does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Ends {
    pub(crate) from: DeviceId,
    pub(crate) to: DeviceId,
    pub(crate) nics: Option<(DeviceId, DeviceId)>,
}

/// A cluster as built.
///
/// Devices and links are numbered node by node, every node alike, and the fabric's come last.
pub(crate) struct Topology {
    pub(crate) graph: DiGraph<Device, Link>,
    pub(crate) nodes: u32,
    pub(crate) gpus_per_node: u32,
    /// Whether NICs pass on other NICs' traffic.
    pub(crate) nics_forward: bool,
    /// The most fabric links on a shortest path.
    pub(crate) diameter: u32,
    /// What the builders had to decide for the user.
    pub(crate) warnings: Vec<String>,
    /// Each node's scale-up domain.
    node_domains: Vec<u32>,
    /// For each tier, how many fewer switches are ordered than are wired. See `tiers`.
    saved_switches: [u32; 3],
    /// Set by a builder that knows a narrower cut than that between the halves of the node numbers.
    known_bisection: Option<Rate>,
    parts: inventory::Parts,
    /// What each NIC can send, node by node.
    nic_rates: Vec<Rate>,
    plan: NodePlan,
    hosts: Vec<String>,
    switch_names: Vec<String>,
}

impl Topology {
    pub(crate) fn build(scenario: &Scenario) -> Result<Self> {
        let mut wiring = Wiring::with_nodes(scenario)?;
        let kind = scenario.fabric.kind;
        // A graph's cables may have their own rates, so it needs no NIC rate.
        if kind != FabricKind::Graph && !wiring.has_fabric()? {
            return wiring.finish();
        }
        for _ in 0..scenario.fabric.planes {
            match kind {
                FabricKind::Graph => graph::build(&mut wiring)?,
                FabricKind::Ring => torus::ring(&mut wiring),
                FabricKind::Torus => torus::torus(&mut wiring)?,
                FabricKind::Dragonfly => dragonfly::build(&mut wiring)?,
                FabricKind::Switch => sites::build(&mut wiring, clos::single_switch)?,
                FabricKind::FatTree => sites::build(&mut wiring, clos::fat_tree)?,
                FabricKind::Rail => sites::build(&mut wiring, clos::rail)?,
                FabricKind::RailOnly => sites::build(&mut wiring, clos::rail_only)?,
            }
        }
        wiring.finish()
    }

    fn device(&self, node: u32, place: u32) -> DeviceId {
        DeviceId::new(node as usize * self.plan.devices.len() + place as usize)
    }

    /// Ranks count GPUs node by node.
    pub(crate) fn gpu(&self, rank: u32) -> DeviceId {
        self.device(self.node_of(rank), rank % self.gpus_per_node)
    }

    pub(crate) fn node_of(&self, rank: u32) -> u32 {
        rank / self.gpus_per_node
    }

    /// GPUs in one domain reach each other without the fabric.
    pub(crate) fn domain_of(&self, rank: u32) -> u32 {
        self.node_domains[self.node_of(rank) as usize]
    }

    pub(crate) fn nic(&self, node: u32, index: u32) -> DeviceId {
        self.device(node, self.gpus_per_node + index)
    }

    pub(crate) fn nics_per_node(&self) -> u32 {
        self.plan.nics
    }

    /// A NIC's index in its node.
    pub(crate) fn rail_of(&self, nic: DeviceId) -> u32 {
        self.graph[nic].place - self.gpus_per_node
    }

    /// A number for a device that stays the same when other parts of the cluster change. It keys
    /// the device's random draws.
    pub(crate) fn identity(&self, device: DeviceId) -> u64 {
        let Device { node, place, .. } = self.graph[device];
        u64::from(node.unwrap_or(u32::MAX)) << 32 | u64::from(place)
    }

    /// The devices that a link leads from and to.
    pub(crate) fn ends(&self, link: LinkId) -> (DeviceId, DeviceId) {
        let edge = &self.graph.raw_edges()[link.index()];
        (edge.source(), edge.target())
    }

    /// The other direction of the same cable.
    pub(crate) fn reverse(link: LinkId) -> LinkId {
        LinkId::new(link.index() ^ 1)
    }

    pub(crate) fn fabric_links(&self) -> impl Iterator<Item = LinkId> + use<> {
        let first = self.nodes as usize * self.plan.link_count();
        (first..self.graph.edge_count()).map(LinkId::new)
    }

    /// The most that a NIC sends into the fabric; zero if it has no cable.
    pub(crate) fn nic_rate(&self, nic: DeviceId) -> Rate {
        match self.graph[nic].node {
            Some(node) => self.nic_rates_of(node)[self.rail_of(nic) as usize],
            // A switch that sums takes a NIC's place at its end of a connection.
            None => Rate(self.graph.edges(nic).map(|edge| edge.weight().rate.0).sum()),
        }
    }

    fn nic_rates_of(&self, node: u32) -> &[Rate] {
        let nics = self.plan.nics as usize;
        &self.nic_rates[node as usize * nics..][..nics]
    }

    /// Works out `nic_rates`, once all cables are laid.
    fn add_up_nic_rates(&mut self) {
        let nics = self.plan.nics as usize;
        self.nic_rates = vec![Rate(0.0); self.nodes as usize * nics];
        for link in self.fabric_links() {
            let (source, _) = self.ends(link);
            let Some(node) = self.graph[source].node else {
                continue;
            };
            let index = node as usize * nics + self.rail_of(source) as usize;
            let total = &mut self.nic_rates[index].0;
            let rate = self.graph[link].rate.0;
            if self.nics_forward {
                // The cables of a ring or torus lead to different neighbours.
                *total = total.max(rate);
            } else {
                *total += rate;
            }
        }
    }
}
