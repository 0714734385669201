//! A topology under construction, to which the fabric builders add switches and cables.

use super::inventory::Parts;
use super::{Device, DeviceId, DeviceKind, Link, LinkKind, NodePlan, Topology};
use crate::error::{Error, Result};
use crate::scenario::Scenario;
use crate::units::{Duration, Rate};
use petgraph::graph::DiGraph;
use std::ops::Range;

const MAX_CABLES: u64 = 1 << 24;

// The tiers of a tree, from the NICs up.
pub(super) const LEAF: u8 = 0;
pub(super) const SPINE: u8 = 1;
pub(super) const CORE: u8 = 2;
pub(super) const TIER_NAMES: [&str; 3] = ["leaf", "spine", "core"];

pub(super) struct Wiring<'a> {
    pub(super) scenario: &'a Scenario,
    pub(super) topology: Topology,
    /// The nodes whose fabric is being built, which are those of one site.
    pub(super) nodes: Range<u32>,
    /// The border routers so far.
    pub(super) borders: u32,
    /// How many switches each tier has so far.
    tier_counts: [u32; 3],
}

impl<'a> Wiring<'a> {
    /// Starts with all the nodes, and no fabric yet.
    pub(super) fn with_nodes(scenario: &'a Scenario) -> Result<Self> {
        let plan = NodePlan::new(&scenario.node)?;
        let nodes = scenario.fabric.nodes;
        let parts = (plan.cables.len() + plan.devices.len()) as u64;
        refuse_too_many_cables("fabric.nodes", u64::from(nodes) * parts)?;
        let node_domains = scenario.fabric.node_domains();
        if scenario.fabric.scale_up_nodes.largest() > 1 && plan.scale_up_switch().is_none() {
            return Err(Error::setting(
                "fabric.scale_up_nodes",
                "needs a scale-up switch; set node.scale_up_bandwidth",
            ));
        }
        let hosts = scenario.fabric.hosts.iter().take(nodes as usize);
        let topology = Topology {
            graph: copy_nodes(&plan, &node_domains),
            nodes,
            gpus_per_node: scenario.node.gpus,
            nics_forward: false,
            diameter: 0,
            warnings: Vec::new(),
            node_domains,
            saved_switches: [0; 3],
            known_bisection: None,
            parts: Parts::of(scenario),
            nic_rates: Vec::new(),
            plan,
            hosts: hosts.cloned().collect(),
            switch_names: Vec::new(),
        };
        Ok(Self {
            scenario,
            topology,
            nodes: 0..nodes,
            borders: 0,
            tier_counts: [0; 3],
        })
    }

    /// Whether there is a fabric to build. A lone scale-up domain may do without NICs or their
    /// rate, and then has none.
    pub(super) fn has_fabric(&self) -> Result<bool> {
        let has_nics = !self.rails().is_empty();
        if has_nics && self.scenario.node.nic_bandwidth.is_some() {
            return Ok(true);
        }
        let is_one_domain = self.topology.domain_of(self.scenario.gpus() - 1) == 0;
        if is_one_domain {
            return Ok(false);
        }
        if !has_nics {
            return Err(Error::setting(
                "node.nics",
                "no route between nodes without a NIC; give each node one",
            ));
        }
        Err(missing_nic_rate())
    }

    /// Checks that no switch has more cables than ports, and hands the topology over.
    pub(super) fn finish(self) -> Result<Topology> {
        let mut topology = self.topology;
        topology.add_up_nic_rates();
        let fabric = &self.scenario.fabric;
        let graph = &topology.graph;
        let switches = graph
            .node_indices()
            .filter(|&device| graph[device].node.is_none());
        for switch in switches {
            let used = topology.links_in_site(switch).count();
            let total = Rate(topology.links_in_site(switch).map(|link| link.rate.0).sum());
            if fabric.switch_holds(used as f64, total) {
                continue;
            }
            let (key, need) = match fabric.switch_ports {
                Some(ports) if used > ports as usize => {
                    ("fabric.switch_ports", format!("{used} ports of {ports}"))
                }
                _ => ("fabric.switch_capacity", total.in_bits()),
            };
            let message = format!(
                "{} would need {need}; use larger switches, fewer nodes, or a fat-tree without \
                 leaf_downlinks and pod_leaves",
                topology.name(switch)
            );
            return Err(Error::setting(key, message));
        }
        Ok(topology)
    }

    /// Gives a warning once, however many planes and rails it is true of.
    pub(super) fn warn(&mut self, warning: String) {
        if !self.topology.warnings.contains(&warning) {
            self.topology.warnings.push(warning);
        }
    }

    /// A NIC's rate in one plane.
    pub(super) fn nic_rate(&self) -> Rate {
        self.scenario.lane_rate()
    }

    /// Adds the next switch of a tree's tier, such as `spine3`.
    pub(super) fn add_tier_switch(&mut self, tier: u8) -> DeviceId {
        let count = &mut self.tier_counts[usize::from(tier)];
        let name = format!("{}{count}", TIER_NAMES[usize::from(tier)]);
        *count += 1;
        let links_up_and_down = 2 * (u32::from(tier) + 1);
        self.topology.diameter = self.topology.diameter.max(links_up_and_down);
        self.add_switch(name, tier)
    }

    pub(super) fn add_leaf(&mut self, nics: &[DeviceId]) -> DeviceId {
        let leaf = self.add_tier_switch(LEAF);
        let rate = self.nic_rate();
        for &nic in nics {
            self.connect(nic, leaf, rate);
        }
        leaf
    }

    /// The indices of the NICs that a node has.
    pub(super) fn rails(&self) -> Vec<u32> {
        (0..self.topology.nics_per_node())
            .filter(|&index| self.topology.plan.has_nic(index))
            .collect()
    }

    /// Every NIC of the site, node by node.
    pub(super) fn nics(&self) -> Vec<DeviceId> {
        let rails = self.rails();
        let mut nics = Vec::with_capacity(self.nodes.len() * rails.len());
        for node in self.nodes.clone() {
            nics.extend(rails.iter().map(|&rail| self.topology.nic(node, rail)));
        }
        nics
    }

    pub(super) fn add_switch(&mut self, name: String, tier: u8) -> DeviceId {
        let place = self.topology.switch_names.len() as u32;
        self.topology.switch_names.push(name);
        self.topology.graph.add_node(Device {
            kind: DeviceKind::Switch { tier },
            node: None,
            place,
        })
    }

    pub(super) fn connect(&mut self, a: DeviceId, b: DeviceId, rate: Rate) {
        self.connect_with_latency(a, b, rate, self.scenario.fabric.latency);
    }

    pub(super) fn connect_with_latency(
        &mut self,
        a: DeviceId,
        b: DeviceId,
        rate: Rate,
        latency: Duration,
    ) {
        let graph = &mut self.topology.graph;
        let kind = match (graph[a].kind, graph[b].kind) {
            (DeviceKind::Switch { tier: a }, DeviceKind::Switch { tier: b }) => {
                LinkKind::Uplink { tier: a.min(b) }
            }
            _ => LinkKind::Access,
        };
        for (from, to) in [(a, b), (b, a)] {
            let switch_latency = if graph[to].node.is_none() {
                self.scenario.fabric.switch_latency
            } else {
                Duration::ZERO
            };
            let link = Link {
                kind,
                rate,
                latency: latency + switch_latency,
            };
            graph.add_edge(from, to, link);
        }
    }
}

/// A graph with a copy of the plan for each node. The nodes of a domain share a scale-up switch.
fn copy_nodes(plan: &NodePlan, node_domains: &[u32]) -> DiGraph<Device, Link> {
    let mut graph = DiGraph::with_capacity(
        node_domains.len() * plan.devices.len(),
        node_domains.len() * plan.link_count(),
    );
    let scale_up_switch = plan.scale_up_switch();
    for (node, &domain) in (0..).zip(node_domains) {
        for (place, device) in (0..).zip(&plan.devices) {
            graph.add_node(Device {
                kind: device.kind,
                node: Some(node),
                place,
            });
        }
        // All GPUs of a domain are cabled to the scale-up switch of its first node.
        let first_in_domain = node_domains.partition_point(|&other| other < domain) as u32;
        let device_at = |place: u32| {
            let owner = if Some(place) == scale_up_switch {
                first_in_domain
            } else {
                node
            };
            DeviceId::new(owner as usize * plan.devices.len() + place as usize)
        };
        for cable in &plan.cables {
            let a = device_at(cable.ends[0]);
            let b = device_at(cable.ends[1]);
            graph.add_edge(a, b, cable.link);
            graph.add_edge(b, a, cable.link);
        }
    }
    graph
}

pub(super) fn missing_nic_rate() -> Error {
    Error::setting(
        "node.nic_bandwidth",
        "is not set; give a rate such as \"400Gbps\", or include a preset such as h100",
    )
}

pub(super) fn refuse_too_many_cables(key: &str, cables: u64) -> Result<()> {
    if cables > MAX_CABLES {
        let message = format!(
            "this takes {cables} cables, past the limit of {MAX_CABLES}; make the cluster smaller"
        );
        return Err(Error::setting(key, message));
    }
    Ok(())
}
