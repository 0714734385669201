//! The device graph of a cluster, and a builder for each kind of fabric.

mod bisection;
mod clos;
mod dragonfly;
mod graph;
mod inventory;
mod node;
mod selector;
mod torus;
mod wiring;

pub(crate) use inventory::Inventory;

use crate::error::{Error, Result};
use crate::scenario::{Cost, FabricKind, Scenario};
use crate::units::{Duration, Rate};
use node::NodePlan;
use petgraph::graph::{DiGraph, EdgeIndex, NodeIndex};
use smallvec::SmallVec;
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
    /// None for a fabric switch.
    pub(crate) node: Option<u32>,
    /// Its place among its node's devices, or among the fabric's switches.
    place: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum LinkKind {
    ScaleUp,
    Pcie,
    /// Between CPU sockets.
    Socket,
    /// A fabric link with a NIC at one end or both.
    Access,
    /// Between switches, from `tier` up or within it.
    Uplink {
        tier: u8,
    },
}

impl LinkKind {
    pub(crate) fn is_fabric(self) -> bool {
        matches!(self, Self::Access | Self::Uplink { .. })
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Link {
    pub(crate) kind: LinkKind,
    /// As on the data sheet.
    pub(crate) rate: Rate,
    /// With that of the switch that it leads to.
    pub(crate) latency: Duration,
}

/// The ends of a connection, and the NICs by which it leaves and enters nodes, if it does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Ends {
    pub(crate) from: DeviceId,
    pub(crate) to: DeviceId,
    pub(crate) nics: Option<(DeviceId, DeviceId)>,
}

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
    /// Nodes in one scale-up domain.
    domain_nodes: u32,
    /// Where the builder knows a narrower cut than that between the halves of the node numbers.
    known_bisection: Option<Rate>,
    cost: Cost,
    plan: NodePlan,
    hosts: Vec<String>,
    switch_names: Vec<String>,
}

impl Topology {
    pub(crate) fn build(scenario: &Scenario) -> Result<Self> {
        let mut wiring = Wiring::with_nodes(scenario)?;
        for _ in 0..scenario.fabric.planes {
            match scenario.fabric.kind {
                FabricKind::Graph => graph::build(&mut wiring)?,
                _ if !wiring.has_fabric()? => {}
                FabricKind::Switch => clos::single_switch(&mut wiring),
                FabricKind::Ring => torus::ring(&mut wiring),
                FabricKind::FatTree => clos::fat_tree(&mut wiring)?,
                FabricKind::Rail => clos::rail(&mut wiring)?,
                FabricKind::RailOnly => clos::rail_only(&mut wiring)?,
                FabricKind::Torus => torus::torus(&mut wiring)?,
                FabricKind::Dragonfly => dragonfly::build(&mut wiring)?,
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
        self.node_of(rank) / self.domain_nodes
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

    /// A number for a device that stays the same when other parts of the cluster change, to key its luck.
    pub(crate) fn identity(&self, device: DeviceId) -> u64 {
        let Device { node, place, .. } = self.graph[device];
        u64::from(node.unwrap_or(u32::MAX)) << 32 | u64::from(place)
    }

    pub(crate) fn ends(&self, link: LinkId) -> (DeviceId, DeviceId) {
        let edge = &self.graph.raw_edges()[link.index()];
        (edge.source(), edge.target())
    }

    pub(crate) fn reverse(link: LinkId) -> LinkId {
        LinkId::new(link.index() ^ 1)
    }

    pub(crate) fn fabric_links(&self) -> impl Iterator<Item = LinkId> + use<> {
        (self.nodes as usize * self.plan.link_count()..self.graph.edge_count()).map(LinkId::new)
    }

    /// The most that a NIC sends into the fabric; zero if it has no cable.
    pub(crate) fn nic_rate(&self, nic: DeviceId) -> Rate {
        let rates = self
            .graph
            .edges(nic)
            .map(|edge| edge.weight())
            .filter(|link| link.kind.is_fabric());
        let rates = rates.map(|link| link.rate.0);
        Rate(if self.nics_forward {
            rates.fold(0.0, f64::max)
        } else {
            rates.sum()
        })
    }

    /// The cabled NICs that this GPU sends through: of its nearest ones, its even share.
    pub(crate) fn own_nics(&self, rank: u32) -> Result<Vec<DeviceId>> {
        let node = self.node_of(rank);
        let own = self.plan.own_nics(rank % self.gpus_per_node, |index| {
            self.nic_rate(self.nic(node, index)).0 > 0.0
        });
        if own.is_empty() {
            let gpu = self.name(self.gpu(rank));
            return Err(Error::input(format!(
                "no route from {gpu}: it reaches no NIC with a cable; add one, or leave it out"
            )));
        }
        Ok(own.into_iter().map(|index| self.nic(node, index)).collect())
    }

    /// The way between two GPUs through their own NICs. A GPU with several gives them to its flows in turn.
    pub(crate) fn flow_ends(&self, [from, to]: [u32; 2], flow: u32) -> Result<Ends> {
        let nic = |rank: u32| {
            self.own_nics(rank)
                .map(|nics| nics[flow as usize % nics.len()])
        };
        let nics = if self.domain_of(from) == self.domain_of(to) {
            None
        } else {
            Some((nic(from)?, nic(to)?))
        };
        // A ring or torus joins only NICs of one index.
        let on_rail = |(exit, entry)| {
            if self.nics_forward {
                (self.nic(self.node_of(from), self.rail_of(entry)), entry)
            } else {
                (exit, entry)
            }
        };
        Ok(Ends {
            from: self.gpu(from),
            to: self.gpu(to),
            nics: nics.map(on_rail),
        })
    }

    /// The links from one device to another without the fabric, if there is a way.
    pub(crate) fn inner_path(
        &self,
        from: DeviceId,
        to: DeviceId,
    ) -> Option<smallvec::IntoIter<[LinkId; 6]>> {
        let in_node = |node: u32, from: u32, to: u32| {
            let first = node as usize * self.plan.link_count();
            Some(
                self.plan
                    .path(from, to)?
                    .iter()
                    .map(move |&link| LinkId::new(first + link as usize)),
            )
        };
        let (source, target) = (&self.graph[from], &self.graph[to]);
        let is_scale_up =
            |device: &Device| matches!(device.kind, DeviceKind::Gpu | DeviceKind::ScaleUpSwitch);
        let links: SmallVec<_> = match (source.node, target.node) {
            _ if from == to => SmallVec::new(),
            (Some(a), Some(b)) if a == b => in_node(a, source.place, target.place)?.collect(),
            (Some(a), Some(b))
                if a / self.domain_nodes == b / self.domain_nodes
                    && is_scale_up(source)
                    && is_scale_up(target) =>
            {
                let switch = self.plan.scale_up_switch()?;
                in_node(a, source.place, switch)?
                    .chain(in_node(b, switch, target.place)?)
                    .collect()
            }
            _ => return None,
        };
        Some(links.into_iter())
    }

    /// The scale-up switch that a GPU is cabled to, if it has one.
    pub(crate) fn scale_up_switch(&self, rank: u32) -> Option<DeviceId> {
        self.graph
            .neighbors(self.gpu(rank))
            .find(|&device| self.graph[device].kind == DeviceKind::ScaleUpSwitch)
    }

    /// The rate of the slowest link on `inner_path`; zero if there is no way.
    pub(crate) fn inner_rate(&self, from: DeviceId, to: DeviceId) -> Rate {
        let rates = self
            .inner_path(from, to)
            .map(|links| links.map(|link| self.graph[link].rate.0));
        Rate(rates.map_or(0.0, |rates| rates.fold(f64::INFINITY, f64::min)))
    }

    pub(crate) fn has_scale_up_path(&self, from: DeviceId, to: DeviceId) -> bool {
        let first = self.inner_path(from, to).and_then(|mut links| links.next());
        first.is_some_and(|link| self.graph[link].kind == LinkKind::ScaleUp)
    }

    pub(crate) fn no_route(&self, ends: Ends) -> Error {
        let name = |device| self.name(device);
        let way = ends
            .nics
            .map(|(from, to)| format!(" by way of {} and {}", name(from), name(to)));
        let advice = if ends.nics.is_some() {
            "the fabric does not join them; add links, or move the ranks"
        } else {
            "check node.links"
        };
        Error::input(format!(
            "no route from {} to {}{}: {advice}",
            name(ends.from),
            name(ends.to),
            way.unwrap_or_default()
        ))
    }

    /// Such as `node3/nic0` or `leaf0`, with the host's own name if it has one.
    pub(crate) fn name(&self, device: DeviceId) -> String {
        let Device { node, place, .. } = self.graph[device];
        match node {
            Some(node) => format!(
                "{}/{}",
                self.host_name(node),
                self.plan.devices[place as usize].1
            ),
            None => self.switch_names[place as usize].clone(),
        }
    }

    pub(crate) fn host_name(&self, node: u32) -> String {
        self.hosts
            .get(node as usize)
            .cloned()
            .unwrap_or_else(|| format!("node{node}"))
    }

    /// Such as `leaf0->spine1`.
    pub(crate) fn link_name(&self, link: LinkId) -> String {
        let (from, to) = self.ends(link);
        format!("{}->{}", self.name(from), self.name(to))
    }

    /// What users call the links of one kind.
    pub(crate) fn tier_name(kind: LinkKind) -> String {
        match kind {
            LinkKind::ScaleUp => "scale-up".to_owned(),
            LinkKind::Pcie => "PCIe".to_owned(),
            LinkKind::Socket => "CPU sockets".to_owned(),
            LinkKind::Access => "NIC links".to_owned(),
            LinkKind::Uplink { tier: 0 } => "leaf uplinks".to_owned(),
            LinkKind::Uplink { tier: 1 } => "spine uplinks".to_owned(),
            LinkKind::Uplink { tier } => format!("tier {} uplinks", tier + 1),
        }
    }
}
