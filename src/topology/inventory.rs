//! What there is to buy.

use super::{DeviceKind, Topology};
use serde::Serialize;

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Inventory {
    pub(crate) nodes: u32,
    pub(crate) gpus: u32,
    pub(crate) nics: u32,
    pub(crate) switches: u32,
    /// Fabric cables.
    pub(crate) links: u32,
    /// Of switches.
    pub(crate) tiers: usize,
    /// One way.
    pub(crate) bisection_bytes_per_s: f64,
    /// Of the switches, NICs and cables; none if the scenario prices none of them.
    pub(crate) network_cost: Option<f64>,
    pub(crate) per_tier: Vec<Tier>,
}

/// One tier of switches, with the cables that lead down from it or stay within it.
#[derive(Debug, Clone, Default, Serialize)]
pub(crate) struct Tier {
    pub(crate) switches: u32,
    pub(crate) links: u32,
    /// The most cables on one switch.
    pub(crate) ports_used: usize,
    /// Of all those cables, in one direction.
    pub(crate) capacity_bytes_per_s: f64,
}

impl Topology {
    pub(crate) fn inventory(&self) -> Inventory {
        let mut per_tier: Vec<Tier> = Vec::new();
        let mut nics = 0;
        for device in self.graph.node_indices() {
            match self.graph[device].kind {
                DeviceKind::Nic => {
                    let is_attached = self.graph.edges(device).next().is_some();
                    nics += u32::from(if self.diameter == 0 {
                        is_attached
                    } else {
                        self.nic_rate(device).0 > 0.0
                    });
                }
                DeviceKind::Switch { tier } => {
                    per_tier.resize(per_tier.len().max(usize::from(tier) + 1), Tier::default());
                    let tier = &mut per_tier[usize::from(tier)];
                    tier.switches += 1;
                    tier.ports_used = tier.ports_used.max(self.graph.edges(device).count());
                }
                _ => {}
            }
        }
        let mut links = 0;
        for link in self.fabric_links().step_by(2) {
            links += 1;
            let (a, b) = self.ends(link);
            if let DeviceKind::Switch { tier } = self.graph[a].kind.max(self.graph[b].kind) {
                per_tier[usize::from(tier)].links += 1;
                per_tier[usize::from(tier)].capacity_bytes_per_s += self.graph[link].rate.0;
            }
        }
        let (gpus, switches) = (
            self.nodes * self.gpus_per_node,
            self.switch_names.len() as u32,
        );
        let cost = &self.cost;
        let priced = [
            (cost.switch, switches),
            (cost.nic, nics),
            (cost.cable, links),
        ];
        let network_cost = priced
            .into_iter()
            .filter_map(|(price, count)| Some(price? * f64::from(count)))
            .reduce(|a, b| a + b);
        let (tiers, bisection_bytes_per_s) = (per_tier.len(), self.bisection().0);
        Inventory {
            nodes: self.nodes,
            gpus,
            nics,
            switches,
            links,
            tiers,
            bisection_bytes_per_s,
            network_cost,
            per_tier,
        }
    }
}
