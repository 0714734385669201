//! Switched trees of one to three tiers: leaves, spines and cores.

use super::wiring::{CORE, LEAF, SPINE, TIER_NAMES, refuse_too_many_cables};
use super::{DeviceId, Wiring};
use crate::error::{Error, Result};
use crate::units::Rate;

const DEFAULT_LEAF_DOWNLINKS: u32 = 32;
/// A count of uplinks within this relative distance of a whole number is that number.
const ROUNDING_TOLERANCE: f64 = 1e-9;

pub(super) fn single_switch(wiring: &mut Wiring<'_>) {
    let nics = wiring.nics();
    wiring.add_leaf(&nics);
}

/// Fills the leaves node by node.
pub(super) fn fat_tree(wiring: &mut Wiring<'_>) -> Result<()> {
    let nics = wiring.nics();
    let mut tree = Tree::new(wiring, Some(nics.len()));
    let mut leaves = Vec::new();
    for leaf_nics in nics.chunks(tree.downlinks as usize) {
        leaves.push(tree.wiring.add_leaf(leaf_nics));
    }
    tree.join(&leaves, 1)
}

/// Gives each NIC index of a group of nodes a leaf of its own.
pub(super) fn rail(wiring: &mut Wiring<'_>) -> Result<()> {
    let rails = wiring.rails();
    // Several rails always take several leaves.
    let lone_leaf_nics = if rails.len() == 1 {
        Some(wiring.topology.nodes as usize)
    } else {
        None
    };
    let mut tree = Tree::new(wiring, lone_leaf_nics);
    let leaves = tree.add_rail_leaves(&rails);
    tree.join(&leaves, rails.len() as u32)
}

/// Builds the leaves of `rail`, with nothing between the rails.
pub(super) fn rail_only(wiring: &mut Wiring<'_>) -> Result<()> {
    let rails = wiring.rails();
    let nodes = wiring.topology.nodes as usize;
    let mut tree = Tree::new(wiring, Some(nodes));
    let leaves = tree.add_rail_leaves(&rails);
    for rail in 0..rails.len() {
        let rail_leaves: Vec<DeviceId> = leaves[rail..]
            .iter()
            .copied()
            .step_by(rails.len())
            .collect();
        tree.join(&rail_leaves, 1)?;
    }
    Ok(())
}

/// The cables that go up from one switch.
#[derive(Clone, Copy)]
struct Uplinks {
    count: u32,
    rate: Rate,
}

/// A tree under construction.
struct Tree<'a, 'b> {
    wiring: &'a mut Wiring<'b>,
    /// The NIC ports of a leaf.
    downlinks: u32,
}

impl<'a, 'b> Tree<'a, 'b> {
    /// A switch that can hold `lone_leaf_nics` is the whole tree, and keeps no ports for uplinks.
    fn new(wiring: &'a mut Wiring<'b>, lone_leaf_nics: Option<usize>) -> Self {
        let fabric = &wiring.scenario.fabric;
        let fits_one_leaf = |ports: u32| lone_leaf_nics.is_some_and(|nics| nics <= ports as usize);
        let downlinks = match (fabric.leaf_downlinks, fabric.ports_at(wiring.nic_rate())) {
            (Some(downlinks), _) => downlinks,
            (None, Some(ports)) if fits_one_leaf(ports) => ports,
            (None, Some(ports)) => most_downlinks(wiring, LEAF, ports, wiring.nic_rate()),
            (None, None) => DEFAULT_LEAF_DOWNLINKS,
        };
        Self { wiring, downlinks }
    }

    /// Adds the leaves group of nodes by group, and within a group rail by rail.
    fn add_rail_leaves(&mut self, rails: &[u32]) -> Vec<DeviceId> {
        let nodes: Vec<u32> = (0..self.wiring.topology.nodes).collect();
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

    /// Builds the tiers above `leaves`. Each run of `rails` leaves serves the same nodes, and
    /// stays in one pod if the switches allow it.
    fn join(&mut self, leaves: &[DeviceId], rails: u32) -> Result<()> {
        let fabric = &self.wiring.scenario.fabric;
        let spines_are_oversubscribed = fabric.oversubscription(SPINE.into()) != 1.0;
        if leaves.len() == 1 {
            if fabric.oversubscription(LEAF.into()) != 1.0 || spines_are_oversubscribed {
                let warning = "fabric.oversubscription has no effect: no leaf needs uplinks";
                self.wiring.warn(warning.to_owned());
            }
            return Ok(());
        }
        let leaf_uplinks = self.uplinks(LEAF, self.downlinks, self.wiring.nic_rate());
        let cables = leaves.len() as u64 * u64::from(leaf_uplinks.count);
        refuse_too_many_cables("fabric.leaf_downlinks", cables)?;

        let pod_leaves = self.pod_leaves(leaves.len(), rails, leaf_uplinks.rate);
        if pod_leaves as usize >= leaves.len() {
            if spines_are_oversubscribed {
                let warning =
                    "fabric.oversubscription's second ratio has no effect: there is one pod";
                self.wiring.warn(warning.to_owned());
            }
            self.add_top_tier(SPINE, leaves, leaf_uplinks);
            return Ok(());
        }
        if pod_leaves.is_multiple_of(rails) {
            return self.add_pods(leaves, pod_leaves, leaf_uplinks);
        }
        if self.wiring.scenario.fabric.pod_leaves.is_some() {
            let message = format!(
                "{pod_leaves} would part a node's {rails} rails; use a multiple of {rails}"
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
                let most = most_downlinks(self.wiring, SPINE, ports, uplink_rate);
                let whole_nodes = most / rails * rails;
                let cores_reach_all = leaves <= whole_nodes as usize * ports as usize;
                if cores_reach_all { whole_nodes } else { most }
            }
            (None, _) => leaves as u32,
        }
    }

    /// Gives each pod its spines, and joins the spines at the same position in every pod by cores.
    fn add_pods(
        &mut self,
        leaves: &[DeviceId],
        pod_leaves: u32,
        leaf_uplinks: Uplinks,
    ) -> Result<()> {
        let mut spines_by_pod = Vec::new();
        for pod in leaves.chunks(pod_leaves as usize) {
            spines_by_pod.push(self.add_tier(SPINE, pod, leaf_uplinks, leaf_uplinks.count));
        }
        let spine_uplinks = self.uplinks(SPINE, pod_leaves, leaf_uplinks.rate);
        let spine_count = spines_by_pod.len() as u64 * u64::from(leaf_uplinks.count);
        let cables = spine_count * u64::from(spine_uplinks.count);
        refuse_too_many_cables("fabric.pod_leaves", cables)?;
        for position in 0..spines_by_pod[0].len() {
            let spines: Vec<DeviceId> = spines_by_pod.iter().map(|pod| pod[position]).collect();
            self.add_top_tier(CORE, &spines, spine_uplinks);
        }
        Ok(())
    }

    /// Adds one switch for each uplink or, if their size is known, the fewest that share the
    /// uplinks evenly.
    fn add_top_tier(&mut self, tier: u8, below: &[DeviceId], uplinks: Uplinks) {
        let ports = self.wiring.scenario.fabric.ports_at(uplinks.rate);
        let fewest = ports.and_then(|ports| {
            (1..=uplinks.count).find(|&switches| {
                let ports_used = below.len() * (uplinks.count / switches) as usize;
                uplinks.count.is_multiple_of(switches) && ports_used <= ports as usize
            })
        });
        self.add_tier(tier, below, uplinks, fewest.unwrap_or(uplinks.count));
    }

    /// Adds `switches` switches, and spreads the uplinks of each one `below` evenly over them.
    fn add_tier(
        &mut self,
        tier: u8,
        below: &[DeviceId],
        uplinks: Uplinks,
        switches: u32,
    ) -> Vec<DeviceId> {
        debug_assert!(uplinks.count.is_multiple_of(switches));
        let above: Vec<DeviceId> = (0..switches)
            .map(|_| self.wiring.add_tier_switch(tier))
            .collect();
        for &lower in below {
            for &upper in &above {
                for _ in 0..uplinks.count / switches {
                    self.wiring.connect(lower, upper, uplinks.rate);
                }
            }
        }
        above
    }

    /// A fractional need is met by rounding the count up and slowing the cables to match.
    fn uplinks(&mut self, tier: u8, downlinks: u32, down_rate: Rate) -> Uplinks {
        let exact = uplinks_needed(self.wiring, tier, downlinks, down_rate);
        let nominal = self.wiring.uplink_rate(tier);
        let count = exact.ceil() as u32;
        let rate = Rate(nominal.0 * (exact / exact.ceil()));
        if exact.fract() != 0.0 {
            let switch = TIER_NAMES[usize::from(tier)];
            self.wiring.warn(format!(
                "each {switch} needs {exact:.2} uplinks of {}, so it has {count} scaled to {}",
                nominal.in_bits(),
                rate.in_bits()
            ));
        }
        Uplinks { count, rate }
    }
}

/// How many uplinks it takes, as a fraction, to serve `downlinks` at the tier's oversubscription.
fn uplinks_needed(wiring: &Wiring<'_>, tier: u8, downlinks: u32, down_rate: Rate) -> f64 {
    let oversubscription = wiring.scenario.fabric.oversubscription(tier.into());
    let capacity = f64::from(downlinks) * down_rate.0 / oversubscription;
    let exact = capacity / wiring.uplink_rate(tier).0;
    if (exact - exact.round()).abs() < ROUNDING_TOLERANCE * exact {
        exact.round()
    } else {
        exact
    }
}

/// The most downlinks that leave a switch enough of its `ports` for their uplinks.
fn most_downlinks(wiring: &Wiring<'_>, tier: u8, ports: u32, down_rate: Rate) -> u32 {
    let fits = |&downlinks: &u32| {
        let uplinks = uplinks_needed(wiring, tier, downlinks, down_rate);
        let total =
            f64::from(downlinks) * down_rate.0 + uplinks.ceil() * wiring.uplink_rate(tier).0;
        let cables = f64::from(downlinks) + uplinks;
        wiring.scenario.fabric.switch_holds(cables, Rate(total))
    };
    (1..ports).rfind(fits).unwrap_or(1)
}
