//! What the fabric builders draw with.

use super::{Device, DeviceId, DeviceKind, Link, LinkKind, NodePlan, Topology};
use crate::error::{Error, Result};
use crate::scenario::Scenario;
use crate::units::{Duration, Rate};
use petgraph::graph::DiGraph;

const MAX_CABLES: u64 = 1 << 24;
pub(super) const TIER_NAMES: [&str; 3] = ["leaf", "spine", "core"];

pub(super) struct Wiring<'a> {
    pub(super) scenario: &'a Scenario,
    pub(super) topology: Topology,
    /// How many switches each tier has so far.
    tier_counts: [u32; 3],
}

impl<'a> Wiring<'a> {
    /// All the nodes, and no fabric yet.
    pub(super) fn with_nodes(scenario: &'a Scenario) -> Result<Self> {
        let (plan, nodes) = (NodePlan::new(&scenario.node)?, scenario.fabric.nodes);
        let parts = (plan.cables.len() + plan.devices.len()) as u64;
        refuse_too_many_cables("fabric.nodes", u64::from(nodes) * parts)?;
        let mut graph = DiGraph::with_capacity(
            nodes as usize * plan.devices.len(),
            nodes as usize * plan.link_count(),
        );
        let (domain_nodes, switch) = (scenario.fabric.scale_up_nodes, plan.scale_up_switch());
        if domain_nodes > 1 && switch.is_none() {
            return Err(Error::setting(
                "fabric.scale_up_nodes",
                "needs a scale-up switch; set node.scale_up_bandwidth",
            ));
        }
        for node in 0..nodes {
            let first = graph.node_count();
            for (place, (kind, _)) in (0..).zip(&plan.devices) {
                graph.add_node(Device {
                    kind: *kind,
                    node: Some(node),
                    place,
                });
            }
            for &(ends, link) in &plan.cables {
                // All GPUs of a domain are cabled to the scale-up switch of its first node.
                let domain_first = (node - node % domain_nodes) as usize * plan.devices.len();
                let [a, b] = ends.map(|place| {
                    DeviceId::new(
                        if Some(place) == switch {
                            domain_first
                        } else {
                            first
                        } + place as usize,
                    )
                });
                graph.add_edge(a, b, link);
                graph.add_edge(b, a, link);
            }
        }
        let topology = Topology {
            graph,
            nodes,
            gpus_per_node: scenario.node.gpus,
            nics_forward: false,
            diameter: 0,
            warnings: Vec::new(),
            domain_nodes,
            known_bisection: None,
            cost: scenario.cost.clone(),
            plan,
            hosts: scenario
                .fabric
                .hosts
                .iter()
                .take(nodes as usize)
                .cloned()
                .collect(),
            switch_names: Vec::new(),
        };
        Ok(Self {
            scenario,
            topology,
            tier_counts: [0; 3],
        })
    }

    /// A lone node needs no NIC rate, and then has no fabric.
    pub(super) fn has_fabric(&self) -> Result<bool> {
        let is_alone = self.topology.domain_of(self.scenario.gpus() - 1) == 0;
        match (self.scenario.node.nic_bandwidth, self.nics().next()) {
            (Some(_), Some(_)) => Ok(true),
            _ if is_alone => Ok(false),
            (_, None) => Err(Error::setting(
                "node.nics",
                "no route between nodes without a NIC; give each node one",
            )),
            (None, _) => Err(missing_nic_rate()),
        }
    }

    /// Checks that switches of the given size can build what was drawn.
    pub(super) fn finish(self) -> Result<Topology> {
        let (topology, ports) = (
            self.topology,
            self.scenario.fabric.switch_ports.unwrap_or(u32::MAX),
        );
        let switches = topology
            .graph
            .node_indices()
            .filter(|&device| topology.graph[device].node.is_none());
        match switches
            .map(|switch| (switch, topology.graph.edges(switch).count()))
            .find(|(_, used)| *used > ports as usize)
        {
            None => Ok(topology),
            Some((switch, used)) => {
                let fix = "use larger switches, fewer nodes, or a fat-tree without leaf_downlinks and pod_leaves";
                Err(Error::setting(
                    "fabric.switch_ports",
                    format!(
                        "{} would need {used} ports of {ports}; {fix}",
                        topology.name(switch)
                    ),
                ))
            }
        }
    }

    /// Says it once, however many planes and rails it is true of.
    pub(super) fn warn(&mut self, warning: String) {
        if !self.topology.warnings.contains(&warning) {
            self.topology.warnings.push(warning);
        }
    }

    /// In one plane.
    pub(super) fn nic_rate(&self) -> Rate {
        Rate(
            self.scenario
                .node
                .nic_bandwidth
                .unwrap_or(Rate::UNLIMITED)
                .0
                / f64::from(self.scenario.fabric.planes),
        )
    }

    /// Of the cables that go up from a tier.
    pub(super) fn uplink_rate(&self, tier: usize) -> Rate {
        self.scenario
            .fabric
            .uplink_bandwidth
            .0
            .get(tier)
            .copied()
            .unwrap_or(self.nic_rate())
    }

    pub(super) fn add_tier_switch(&mut self, tier: u8) -> DeviceId {
        let count = &mut self.tier_counts[usize::from(tier)];
        let name = format!("{}{count}", TIER_NAMES[usize::from(tier)]);
        *count += 1;
        self.topology.diameter = self.topology.diameter.max(2 * (u32::from(tier) + 1));
        self.add_switch(name, tier)
    }

    pub(super) fn add_leaf(&mut self, nics: &[DeviceId]) -> DeviceId {
        let leaf = self.add_tier_switch(0);
        nics.iter()
            .for_each(|&nic| self.connect(nic, leaf, self.nic_rate()));
        leaf
    }

    /// The indices of the NICs that a node has.
    pub(super) fn rails(&self) -> Vec<u32> {
        (0..self.topology.nics_per_node())
            .filter(|&index| self.topology.plan.has_nic(index))
            .collect()
    }

    /// Every NIC, node by node.
    pub(super) fn nics(&self) -> impl Iterator<Item = DeviceId> {
        let rails = self.rails();
        (0..self.topology.nodes).flat_map(move |node| {
            rails
                .clone()
                .into_iter()
                .map(move |i| self.topology.nic(node, i))
        })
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
            let crossing = if graph[to].node.is_none() {
                self.scenario.fabric.switch_latency
            } else {
                Duration::ZERO
            };
            graph.add_edge(
                from,
                to,
                Link {
                    kind,
                    rate,
                    latency: latency + crossing,
                },
            );
        }
    }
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
