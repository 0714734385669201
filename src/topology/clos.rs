//! Switched trees of one to three tiers.

use super::wiring::{TIER_NAMES, refuse_too_many_cables};
use super::{DeviceId, Wiring};
use crate::error::{Error, Result};
use crate::units::Rate;

const DEFAULT_LEAF_DOWNLINKS: u32 = 32;

pub(super) fn single_switch(wiring: &mut Wiring<'_>) {
    let nics: Vec<DeviceId> = wiring.nics().collect();
    wiring.add_leaf(&nics);
}

/// Fills the leaves node by node.
pub(super) fn fat_tree(wiring: &mut Wiring<'_>) -> Result<()> {
    let nics: Vec<DeviceId> = wiring.nics().collect();
    let mut tree = Tree::new(wiring, nics.len());
    let leaves: Vec<DeviceId> = nics
        .chunks(tree.downlinks as usize)
        .map(|nics| tree.wiring.add_leaf(nics))
        .collect();
    tree.join(&leaves, 1)
}

/// Gives each NIC index of a group of nodes a leaf of its own.
pub(super) fn rail(wiring: &mut Wiring<'_>) -> Result<()> {
    let rails = wiring.rails();
    let lone_leaf_nics = if rails.len() == 1 {
        wiring.topology.nodes as usize
    } else {
        usize::MAX
    };
    let mut tree = Tree::new(wiring, lone_leaf_nics);
    let leaves = tree.add_rail_leaves(&rails);
    tree.join(&leaves, rails.len() as u32)
}

/// The leaves of `rail`, with nothing between the rails.
pub(super) fn rail_only(wiring: &mut Wiring<'_>) -> Result<()> {
    let (rails, nodes) = (wiring.rails(), wiring.topology.nodes);
    let mut tree = Tree::new(wiring, nodes as usize);
    let leaves = tree.add_rail_leaves(&rails);
    (0..rails.len()).try_for_each(|rail| {
        tree.join(
            &leaves[rail..]
                .iter()
                .copied()
                .step_by(rails.len())
                .collect::<Vec<_>>(),
            1,
        )
    })
}

/// The cables that go up from one switch.
#[derive(Clone, Copy)]
struct Uplinks {
    count: u32,
    rate: Rate,
}

struct Tree<'a, 'b> {
    wiring: &'a mut Wiring<'b>,
    downlinks: u32,
    ports: Option<u32>,
}

impl<'a, 'b> Tree<'a, 'b> {
    /// A switch that can hold `lone_leaf_nics` is the whole tree, and keeps no ports for uplinks.
    fn new(wiring: &'a mut Wiring<'b>, lone_leaf_nics: usize) -> Self {
        let fabric = &wiring.scenario.fabric;
        let (ports, nic_rate) = (fabric.switch_ports, wiring.nic_rate());
        let mut tree = Self {
            wiring,
            downlinks: 0,
            ports,
        };
        let derived = ports.map(|ports| {
            if lone_leaf_nics <= ports as usize {
                ports
            } else {
                tree.most_downlinks(0, ports, nic_rate)
            }
        });
        tree.downlinks = fabric
            .leaf_downlinks
            .or(derived)
            .unwrap_or(DEFAULT_LEAF_DOWNLINKS);
        tree
    }

    /// How many uplinks it takes, as a fraction, to serve `downlinks` at the tier's oversubscription.
    fn uplinks_needed(&self, tier: usize, downlinks: u32, down_rate: Rate) -> f64 {
        let capacity =
            f64::from(downlinks) * down_rate.0 / self.wiring.scenario.fabric.oversubscription(tier);
        let exact = capacity / self.wiring.uplink_rate(tier).0;
        if (exact - exact.round()).abs() < 1e-9 * exact {
            exact.round()
        } else {
            exact
        }
    }

    fn most_downlinks(&self, tier: usize, ports: u32, down_rate: Rate) -> u32 {
        (1..ports)
            .rfind(|&down| {
                f64::from(down) + self.uplinks_needed(tier, down, down_rate) <= f64::from(ports)
            })
            .unwrap_or(1)
    }

    /// Group by group, and within a group rail by rail.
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

    /// Builds the tiers above `leaves`, keeping each run of `together` leaves in one pod.
    fn join(&mut self, leaves: &[DeviceId], together: u32) -> Result<()> {
        if leaves.len() == 1 {
            self.warn_of_missing_tier(0);
            return Ok(());
        }
        let leaf_uplinks = self.uplinks(0, self.downlinks, self.wiring.nic_rate());
        refuse_too_many_cables(
            "fabric.leaf_downlinks",
            leaves.len() as u64 * u64::from(leaf_uplinks.count),
        )?;
        let derived = self.ports.filter(|&ports| leaves.len() > ports as usize);
        let derived = derived.map(|ports| {
            (self.most_downlinks(1, ports, leaf_uplinks.rate) / together).max(1) * together
        });
        let pod_leaves = self.wiring.scenario.fabric.pod_leaves.or(derived);
        let Some(pod_leaves) = pod_leaves.filter(|&count| (count as usize) < leaves.len()) else {
            self.warn_of_missing_tier(1);
            self.add_top_tier(1, leaves, leaf_uplinks);
            return Ok(());
        };
        if !pod_leaves.is_multiple_of(together) {
            let message = format!(
                "{pod_leaves} would part a node's {together} rails; use a multiple of {together}"
            );
            return Err(Error::setting("fabric.pod_leaves", message));
        }

        let pods = leaves.chunks(pod_leaves as usize);
        let spines: Vec<Vec<DeviceId>> = pods
            .map(|pod| self.add_tier(1, pod, leaf_uplinks, leaf_uplinks.count))
            .collect();
        let spine_uplinks = self.uplinks(1, pod_leaves, leaf_uplinks.rate);
        let spine_count = spines.len() as u64 * u64::from(leaf_uplinks.count);
        refuse_too_many_cables(
            "fabric.pod_leaves",
            spine_count * u64::from(spine_uplinks.count),
        )?;
        for position in 0..spines[0].len() {
            let counterparts: Vec<DeviceId> = spines.iter().map(|pod| pod[position]).collect();
            self.add_top_tier(2, &counterparts, spine_uplinks);
        }
        Ok(())
    }

    /// One switch for each uplink or, if their size is known, the fewest that share the uplinks evenly.
    fn add_top_tier(&mut self, tier: u8, below: &[DeviceId], uplinks: Uplinks) {
        let fits = |ports: u32, switches: u32| {
            below.len() * (uplinks.count / switches) as usize <= ports as usize
        };
        let fewest = |ports| {
            (1..=uplinks.count).find(|&n| uplinks.count.is_multiple_of(n) && fits(ports, n))
        };
        self.add_tier(
            tier,
            below,
            uplinks,
            self.ports.and_then(fewest).unwrap_or(uplinks.count),
        );
    }

    fn add_tier(
        &mut self,
        tier: u8,
        below: &[DeviceId],
        uplinks: Uplinks,
        switches: u32,
    ) -> Vec<DeviceId> {
        let above: Vec<DeviceId> = (0..switches)
            .map(|_| self.wiring.add_tier_switch(tier))
            .collect();
        for &lower in below {
            for uplink in 0..uplinks.count {
                self.wiring.connect(
                    lower,
                    above[(uplink / (uplinks.count / switches)) as usize],
                    uplinks.rate,
                );
            }
        }
        above
    }

    fn uplinks(&mut self, tier: usize, downlinks: u32, down_rate: Rate) -> Uplinks {
        let (exact, nominal) = (
            self.uplinks_needed(tier, downlinks, down_rate),
            self.wiring.uplink_rate(tier),
        );
        let uplinks = Uplinks {
            count: exact.ceil() as u32,
            rate: Rate(nominal.0 * (exact / exact.ceil())),
        };
        if exact.fract() != 0.0 {
            let (switch, [nominal, scaled]) =
                (TIER_NAMES[tier], [nominal, uplinks.rate].map(Rate::in_bits));
            self.wiring.warn(format!(
                "each {switch} needs {exact:.2} uplinks of {nominal}, so it has {} scaled to {scaled}",
                uplinks.count
            ));
        }
        uplinks
    }

    fn warn_of_missing_tier(&mut self, tiers_above: usize) {
        if (tiers_above..2).any(|tier| self.wiring.scenario.fabric.oversubscription(tier) != 1.0) {
            let (what, why) = [
                ("", "no leaf needs uplinks"),
                ("'s second ratio", "there is one pod"),
            ][tiers_above];
            self.wiring.warn(format!(
                "fabric.oversubscription{what} has no effect: {why}"
            ));
        }
    }
}
