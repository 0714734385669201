//! Switched trees of one to three tiers: leaves, spines and cores.

use super::sites::Tops;
use super::tiers::{Uplinks, UpperTiers};
use super::wiring::{LEAF, SPINE, TIER_NAMES, refuse_too_many_cables};
use super::{DeviceId, Wiring};
use crate::error::{Error, Result};
use crate::scenario::{FabricKind, Scenario};
use crate::units::Rate;

const DEFAULT_LEAF_DOWNLINKS: u32 = 32;
/// A count of uplinks within this relative distance of a whole number is that number.
const ROUNDING_TOLERANCE: f64 = 1e-9;

pub(super) fn single_switch(wiring: &mut Wiring<'_>) -> Result<Tops> {
    let nics = wiring.nics();
    Ok(vec![vec![wiring.add_leaf(&nics)]])
}

/// Fills the leaves node by node.
pub(super) fn fat_tree(wiring: &mut Wiring<'_>) -> Result<Tops> {
    let nics = wiring.nics();
    let mut tree = Tree::new(wiring);
    let mut leaves = Vec::new();
    for leaf_nics in nics.chunks(tree.downlinks as usize) {
        leaves.push(tree.wiring.add_leaf(leaf_nics));
    }
    Ok(vec![tree.join(&leaves, 1)?])
}

/// Gives each NIC index of a group of nodes a leaf of its own.
pub(super) fn rail(wiring: &mut Wiring<'_>) -> Result<Tops> {
    let rails = wiring.rails();
    let mut tree = Tree::new(wiring);
    let leaves = tree.add_rail_leaves(&rails);
    Ok(vec![tree.join(&leaves, rails.len() as u32)?])
}

/// Builds the leaves of `rail`, with nothing between the rails.
pub(super) fn rail_only(wiring: &mut Wiring<'_>) -> Result<Tops> {
    let rails = wiring.rails();
    let mut tree = Tree::new(wiring);
    let leaves = tree.add_rail_leaves(&rails);
    let join_rail = |rail: usize| {
        let of_rail = leaves[rail..].iter().copied().step_by(rails.len());
        tree.join(&of_rail.collect::<Vec<_>>(), 1)
    };
    (0..rails.len()).map(join_rail).collect()
}

/// How a site's NICs are divided among leaves.
#[derive(Debug, Clone, Copy)]
pub(crate) struct LeafSize {
    /// The NICs that fill leaves one after another: all in a fat-tree, and else those of one rail.
    pub(crate) nics: u32,
    /// The most NICs that a leaf takes.
    pub(crate) downlinks: u32,
}

/// The size of a leaf in a site of `nodes` nodes, each of which has `rails` NICs.
pub(crate) fn leaf_size(scenario: &Scenario, nodes: u32, rails: u32) -> LeafSize {
    let fabric = &scenario.fabric;
    let nics = match fabric.kind {
        FabricKind::FatTree => nodes * rails,
        _ => nodes,
    };
    // A leaf that is a whole tree keeps no ports for uplinks. Several rails take several leaves.
    let may_be_alone = fabric.kind != FabricKind::Rail || rails == 1;
    let rate = scenario.lane_rate();
    let downlinks = match (fabric.leaf_downlinks, fabric.ports_at(rate)) {
        (Some(downlinks), _) => downlinks,
        (None, Some(ports)) if may_be_alone && nics <= ports => nics,
        (None, Some(ports)) => most_downlinks(scenario, LEAF, ports, rate).min(nics),
        (None, None) => DEFAULT_LEAF_DOWNLINKS,
    };
    LeafSize { nics, downlinks }
}

/// Whether a leaf with so many NICs needs a whole number of uplinks, so that none is scaled.
pub(crate) fn has_whole_uplinks(scenario: &Scenario, downlinks: u32) -> bool {
    uplinks_needed(scenario, LEAF, downlinks, scenario.lane_rate()).fract() == 0.0
}

/// A tree under construction.
struct Tree<'a, 'b> {
    wiring: &'a mut Wiring<'b>,
    /// The NIC ports of a leaf.
    downlinks: u32,
}

impl<'a, 'b> Tree<'a, 'b> {
    fn new(wiring: &'a mut Wiring<'b>) -> Self {
        let nodes = wiring.nodes.len() as u32;
        let downlinks = leaf_size(wiring.scenario, nodes, wiring.rails().len() as u32).downlinks;
        Self { wiring, downlinks }
    }

    /// Adds the leaves group of nodes by group, and within a group rail by rail.
    fn add_rail_leaves(&mut self, rails: &[u32]) -> Vec<DeviceId> {
        let nodes: Vec<u32> = self.wiring.nodes.clone().collect();
        let mut leaves = Vec::new();
        for group in nodes.chunks(self.downlinks as usize) {
            for &rail in rails {
                let nics: Vec<DeviceId> = group
                    .iter()
                    .map(|&node| self.wiring.topology.nic(node, rail))
                    .collect();
                leaves.push(self.wiring.add_leaf(&nics));
            }
        }
        leaves
    }

    /// Builds the tiers above `leaves`, and returns the top tier. Each run of `rails` leaves serves
    /// the same nodes, and stays in one pod if the switches allow it.
    fn join(&mut self, leaves: &[DeviceId], rails: u32) -> Result<Vec<DeviceId>> {
        let fabric = &self.wiring.scenario.fabric;
        let spines_are_oversubscribed = fabric.oversubscription(SPINE.into()) != 1.0;
        if leaves.len() == 1 {
            if fabric.oversubscription(LEAF.into()) != 1.0 || spines_are_oversubscribed {
                let warning = "fabric.oversubscription has no effect: no leaf needs uplinks";
                self.wiring.warn(warning.to_owned());
            }
            return Ok(leaves.to_vec());
        }
        let leaf_uplinks = self.uplinks(LEAF, self.downlinks, self.wiring.nic_rate());
        let cables = leaves.len() as u64 * u64::from(leaf_uplinks.count);
        refuse_too_many_cables("fabric.leaf_downlinks", cables)?;

        let pod_leaves = self.pod_leaves(leaves.len(), rails, leaf_uplinks.port_rate);
        if pod_leaves as usize >= leaves.len() {
            if spines_are_oversubscribed {
                let warning =
                    "fabric.oversubscription's second ratio has no effect: there is one pod";
                self.wiring.warn(warning.to_owned());
            }
            return Ok(self.upper_tiers(leaf_uplinks).add_spines(leaves));
        }
        if pod_leaves.is_multiple_of(rails) {
            return self.add_pods(leaves, pod_leaves, leaf_uplinks);
        }
        if self.wiring.scenario.fabric.pod_leaves.is_some() {
            let message = format!(
                "{pod_leaves} leaves per pod would split a node's {rails} rails between pods; use \
                 a multiple of {rails}"
            );
            return Err(Error::setting("fabric.pod_leaves", message));
        }
        // A pod cannot hold all of a node's rails, so it holds as much as it can of a few rails.
        let of_rail = |rail: usize| leaves[rail..].iter().step_by(rails as usize).copied();
        let by_rail: Vec<DeviceId> = (0..rails as usize).flat_map(of_rail).collect();
        self.add_pods(&by_rail, pod_leaves, leaf_uplinks)
    }

    /// How many leaves a pod holds: as the scenario says, or else as many as a spine has ports for.
    fn pod_leaves(&self, leaves: usize, rails: u32, uplink_rate: Rate) -> u32 {
        let fabric = &self.wiring.scenario.fabric;
        match (fabric.pod_leaves, fabric.ports_at(uplink_rate)) {
            (Some(pod_leaves), _) => pod_leaves,
            (None, Some(ports)) if leaves > ports as usize => {
                let most = most_downlinks(self.wiring.scenario, SPINE, ports, uplink_rate);
                let whole_nodes = most / rails * rails;
                let cores_reach_all = leaves <= whole_nodes as usize * ports as usize;
                if cores_reach_all { whole_nodes } else { most }
            }
            (None, _) => leaves as u32,
        }
    }

    fn add_pods(
        &mut self,
        leaves: &[DeviceId],
        pod_leaves: u32,
        leaf_uplinks: Uplinks,
    ) -> Result<Vec<DeviceId>> {
        let pods: Vec<&[DeviceId]> = leaves.chunks(pod_leaves as usize).collect();
        let spine_uplinks = self.uplinks(SPINE, pod_leaves, leaf_uplinks.rate);
        let spine_count = pods.len() as u64 * u64::from(leaf_uplinks.count);
        let cables = spine_count * u64::from(spine_uplinks.count);
        refuse_too_many_cables("fabric.pod_leaves", cables)?;
        Ok(self
            .upper_tiers(leaf_uplinks)
            .add_pods(&pods, spine_uplinks))
    }

    fn upper_tiers(&mut self, leaf_uplinks: Uplinks) -> UpperTiers<'_, 'b> {
        UpperTiers {
            wiring: self.wiring,
            leaf_uplinks,
            assumed_ports: 2 * self.downlinks,
        }
    }

    /// A fractional need is met by rounding the count up and slowing the cables to match.
    fn uplinks(&mut self, tier: u8, downlinks: u32, down_rate: Rate) -> Uplinks {
        let exact = uplinks_needed(self.wiring.scenario, tier, downlinks, down_rate);
        let nominal = self.wiring.scenario.uplink_rate(tier);
        let count = exact.ceil() as u32;
        let rate = Rate(nominal.0 * (exact / exact.ceil()));
        if exact.fract() != 0.0 {
            let switch = TIER_NAMES[usize::from(tier)];
            self.wiring.warn(format!(
                "each {switch} needs {exact:.2} uplinks of {}, which is not a whole number, so it \
                 has {count} scaled to {}",
                nominal.in_bits(),
                rate.in_bits()
            ));
        }
        Uplinks {
            count,
            rate,
            port_rate: nominal,
        }
    }
}

/// How many uplinks it takes, as a fraction, to serve `downlinks` at the tier's oversubscription.
fn uplinks_needed(scenario: &Scenario, tier: u8, downlinks: u32, down_rate: Rate) -> f64 {
    let oversubscription = scenario.fabric.oversubscription(tier.into());
    let capacity = f64::from(downlinks) * down_rate.0 / oversubscription;
    let exact = capacity / scenario.uplink_rate(tier).0;
    if (exact - exact.round()).abs() < ROUNDING_TOLERANCE * exact {
        exact.round()
    } else {
        exact
    }
}

/// The most downlinks that leave a switch enough of its `ports` for their uplinks.
fn most_downlinks(scenario: &Scenario, tier: u8, ports: u32, down_rate: Rate) -> u32 {
    let fits = |&downlinks: &u32| {
        let uplinks = uplinks_needed(scenario, tier, downlinks, down_rate);
        let total =
            f64::from(downlinks) * down_rate.0 + uplinks.ceil() * scenario.uplink_rate(tier).0;
        let cables = f64::from(downlinks) + uplinks.ceil();
        scenario.fabric.switch_holds(cables, Rate(total))
    };
    (1..ports).rfind(fits).unwrap_or(1)
}
