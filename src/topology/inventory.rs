//! Counts a cluster's switches, NICs and cables, and adds up their prices and power.

use super::{Device, DeviceId, DeviceKind, LinkId, LinkKind, Topology};
use crate::scenario::{Cost, Power, Scenario};
use crate::units::Rate;
use serde::Serialize;

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Inventory {
    pub(crate) nodes: u32,
    pub(crate) gpus: u32,
    pub(crate) nics: u32,
    pub(crate) switches: u32,
    /// The fabric's cables, each counted once for both directions.
    pub(crate) links: u32,
    /// The cables between sites. No other figure counts them, their routers or the cables to those.
    pub(crate) site_links: u32,
    /// The number of tiers of switches.
    pub(crate) tiers: usize,
    /// The bisection bandwidth in one direction.
    pub(crate) bisection_bytes_per_s: f64,
    /// The price of the switches, NICs and cables, if the scenario prices any of them.
    pub(crate) network_cost: Option<f64>,
    /// The power of the network's parts, if the scenario gives the power of any part.
    pub(crate) network_watts: Option<f64>,
    pub(crate) gpu_watts: Option<f64>,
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
    /// The cost of the tier's switches and cables.
    pub(crate) cost: Option<f64>,
    pub(crate) watts: Option<f64>,
    /// The tier's cables, counting each plane's lane as a fraction of one cable.
    #[serde(skip)]
    pub(crate) whole_cables: f64,
}

/// What the parts cost and draw.
pub(super) struct Parts {
    cost: Cost,
    power: Power,
    planes: f64,
    lane_rate: Rate,
}

impl Parts {
    pub(super) fn of(scenario: &Scenario) -> Self {
        Self {
            cost: scenario.cost.clone(),
            power: scenario.power.clone(),
            planes: scenario.fabric.planes.into(),
            lane_rate: scenario.lane_rate(),
        }
    }

    /// The share of a whole cable that a link of this rate takes.
    fn cable_share(&self, rate: Rate) -> f64 {
        let lanes = (rate.0 / self.lane_rate.0).round();
        lanes.clamp(1.0, self.planes) / self.planes
    }

    fn watts_of(&self, index: usize, tier: &Tier) -> Option<f64> {
        let cable_watts = self.power.cable.as_ref().map(|watts| watts.at(index).0);
        total([
            (self.power.switch.map(|watts| watts.0), tier.switches.into()),
            (cable_watts, tier.whole_cables),
        ])
    }
}

impl Inventory {
    /// The same parts at these prices.
    pub(crate) fn priced(mut self, cost: &Cost) -> Self {
        for (index, tier) in self.per_tier.iter_mut().enumerate() {
            let cable_price = cost.cable.as_ref().map(|prices| prices.at(index));
            tier.cost = total([
                (cost.switch, tier.switches.into()),
                (cable_price, tier.whole_cables),
            ]);
        }
        let tiers = self.per_tier.iter().map(|tier| (tier.cost, 1.0));
        self.network_cost = total(tiers.chain([(cost.nic, self.nics.into())]));
        self
    }
}

/// The sum of figures times counts, if any figure is known.
fn total(items: impl IntoIterator<Item = (Option<f64>, f64)>) -> Option<f64> {
    let known = items
        .into_iter()
        .filter_map(|(figure, count)| Some(figure? * count));
    known.reduce(|a, b| a + b)
}

impl Topology {
    pub(crate) fn inventory(&self) -> Inventory {
        let devices = self.graph.node_indices();
        let nics = devices.filter(|&device| self.is_nic_in_use(device)).count() as u32;
        let gpus = self.nodes * self.gpus_per_node;
        let Parts { cost, power, .. } = &self.parts;
        let per_tier = self.tiers();
        let tier_watts = per_tier.iter().map(|tier| (tier.watts, 1.0));
        let network_watts =
            total(tier_watts.chain([(power.nic.map(|watts| watts.0), nics.into())]));
        let unpriced = Inventory {
            nodes: self.nodes,
            gpus,
            nics,
            switches: per_tier.iter().map(|tier| tier.switches).sum(),
            links: self.cables().filter(|&link| self.is_in_site(link)).count() as u32,
            site_links: self.cables_between_sites().count() as u32,
            tiers: self.tier_count(),
            bisection_bytes_per_s: self.bisection().0,
            network_cost: None,
            network_watts,
            gpu_watts: power.gpu.map(|watts| watts.0 * f64::from(gpus)),
            per_tier,
        };
        let mut inventory = unpriced.priced(cost);
        inventory.per_tier.truncate(inventory.tiers);
        inventory
    }

    /// The number of tiers of switches. It takes far less work than a whole inventory.
    pub(crate) fn tier_count(&self) -> usize {
        let tiers_up_to = |device: &Device| match device.kind {
            DeviceKind::BORDER => 0,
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

    /// One direction of each cable.
    pub(crate) fn cables(&self) -> impl Iterator<Item = LinkId> + use<> {
        self.fabric_links().step_by(2)
    }

    pub(crate) fn cables_between_sites(&self) -> impl Iterator<Item = LinkId> {
        self.cables()
            .filter(|&link| self.graph[link].kind == LinkKind::BETWEEN_SITES)
    }

    /// There is at least one, since cables between NICs are priced as those of the first.
    fn tiers(&self) -> Vec<Tier> {
        let mut tiers = vec![Tier::default(); self.tier_count().max(1)];
        for device in self.graph.node_indices() {
            if let DeviceKind::Switch { tier } = self.graph[device].kind
                && let Some(tier) = tiers.get_mut(usize::from(tier))
            {
                tier.switches += 1;
                tier.ports_used = tier.ports_used.max(self.links_in_site(device).count());
            }
        }
        for (tier, saved) in tiers.iter_mut().zip(self.saved_switches) {
            let wired = tier.switches;
            tier.switches -= saved;
            tier.ports_used *= wired.div_ceil(tier.switches.max(1)) as usize;
        }
        for link in self.cables().filter(|&link| self.is_in_site(link)) {
            let (a, b) = self.ends(link);
            let rate = self.graph[link].rate;
            let share = self.parts.cable_share(rate);
            if let DeviceKind::Switch { tier } = self.graph[a].kind.max(self.graph[b].kind) {
                let tier = &mut tiers[usize::from(tier)];
                tier.links += 1;
                tier.capacity_bytes_per_s += rate.0;
                tier.whole_cables += share;
            } else {
                tiers[0].whole_cables += share;
            }
        }
        for (index, tier) in tiers.iter_mut().enumerate() {
            tier.watts = self.parts.watts_of(index, tier);
        }
        tiers
    }
}
