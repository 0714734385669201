//! Counts a cluster's switches, NICs and cables, and prices them.

use super::{Device, DeviceId, DeviceKind, Topology};
use serde::Serialize;

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Inventory {
    pub(crate) nodes: u32,
    pub(crate) gpus: u32,
    pub(crate) nics: u32,
    pub(crate) switches: u32,
    /// The fabric's cables, each counted once for both directions.
    pub(crate) links: u32,
    /// The number of tiers of switches.
    pub(crate) tiers: usize,
    /// The bisection bandwidth in one direction.
    pub(crate) bisection_bytes_per_s: f64,
    /// The price of the switches, NICs and cables, if the scenario prices any of them.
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
    /// The rates of all the tier's cables together, in one direction.
    pub(crate) capacity_bytes_per_s: f64,
}

impl Topology {
    pub(crate) fn inventory(&self) -> Inventory {
        let devices = self.graph.node_indices();
        let nics = devices.filter(|&device| self.is_nic_in_use(device)).count() as u32;
        let switches = self.switch_names.len() as u32;
        let cables = self.fabric_links().count() as u32 / 2;
        let prices_and_counts = [
            (self.cost.switch, switches),
            (self.cost.nic, nics),
            (self.cost.cable, cables),
        ];
        let network_cost = prices_and_counts
            .into_iter()
            .filter_map(|(price, count)| Some(price? * f64::from(count)))
            .reduce(|a, b| a + b);
        let per_tier = self.tiers();
        Inventory {
            nodes: self.nodes,
            gpus: self.nodes * self.gpus_per_node,
            nics,
            switches,
            links: cables,
            tiers: per_tier.len(),
            bisection_bytes_per_s: self.bisection().0,
            network_cost,
            per_tier,
        }
    }

    /// The number of tiers of switches. It takes far less work than a whole inventory.
    pub(crate) fn tier_count(&self) -> usize {
        let tiers_up_to = |device: &Device| match device.kind {
            DeviceKind::Switch { tier } => usize::from(tier) + 1,
            _ => 0,
        };
        let devices = self.graph.node_weights();
        devices.map(tiers_up_to).max().unwrap_or(0)
    }

    /// A NIC counts if it is cabled to the fabric or, where there is no fabric, to its node.
    fn is_nic_in_use(&self, device: DeviceId) -> bool {
        if self.graph[device].kind != DeviceKind::Nic {
            return false;
        }
        if self.diameter == 0 {
            self.graph.edges(device).next().is_some()
        } else {
            self.nic_rate(device).0 > 0.0
        }
    }

    fn tiers(&self) -> Vec<Tier> {
        let mut tiers: Vec<Tier> = Vec::new();
        for device in self.graph.node_indices() {
            let DeviceKind::Switch { tier } = self.graph[device].kind else {
                continue;
            };
            let index = usize::from(tier);
            if tiers.len() <= index {
                tiers.resize(index + 1, Tier::default());
            }
            let tier = &mut tiers[index];
            tier.switches += 1;
            tier.ports_used = tier.ports_used.max(self.graph.edges(device).count());
        }
        // Every other link is the way back over the same cable.
        for link in self.fabric_links().step_by(2) {
            let (a, b) = self.ends(link);
            let upper_end = self.graph[a].kind.max(self.graph[b].kind);
            if let DeviceKind::Switch { tier } = upper_end {
                let tier = &mut tiers[usize::from(tier)];
                tier.links += 1;
                tier.capacity_bytes_per_s += self.graph[link].rate.0;
            }
        }
        tiers
    }
}
