//! Groups of fully meshed switches, with cables between every two groups.
//!
//! A switch with `p` NICs has the balanced shape: about `2p` cables within its group and `p` to
//! other groups, each divided by its tier's oversubscription.

use super::wiring::refuse_too_many_cables;
use super::{DeviceId, Wiring};
use crate::error::{Error, Result};

const DEFAULT_DOWNLINKS: u32 = 16;
/// The scenario's first ratio and rate are those within a group, and its second those between two.
const LOCAL: u8 = 0;
const GLOBAL: u8 = 1;

pub(super) fn build(wiring: &mut Wiring<'_>) -> Result<()> {
    let fabric = &wiring.scenario.fabric;
    let downlinks = match (fabric.leaf_downlinks, fabric.ports_at(wiring.nic_rate())) {
        (Some(downlinks), _) => downlinks,
        // The balanced shape gives NICs a quarter of the ports.
        (None, Some(ports)) => (ports / 4).max(1),
        (None, None) => DEFAULT_DOWNLINKS,
    };
    let mut switches = Vec::new();
    for nics in wiring.nics().chunks(downlinks as usize) {
        switches.push(wiring.add_leaf(nics));
    }
    let full_group = fabric.pod_leaves.unwrap_or(2 * downlinks);
    let groups: Vec<&[DeviceId]> = switches.chunks(full_group as usize).collect();
    let group_size = groups[0].len();

    let down_capacity = f64::from(downlinks) * wiring.nic_rate().0;
    let local_capacity = 2.0 * down_capacity / fabric.oversubscription(LOCAL.into());
    let global_capacity = down_capacity / fabric.oversubscription(GLOBAL.into());
    let local_ports = (local_capacity / wiring.scenario.uplink_rate(LOCAL).0) as usize;
    let global_ports = (global_capacity / wiring.scenario.uplink_rate(GLOBAL).0).max(1.0) as usize;
    let ports = group_size.max(local_ports) + global_ports;
    refuse_too_many_cables("fabric.pod_leaves", switches.len() as u64 * ports as u64)?;

    let cables_per_pair = (local_ports / group_size).max(1);
    for group in &groups {
        connect_within_group(wiring, group, cables_per_pair);
    }
    connect_groups(wiring, &groups, global_ports)?;

    // A path has a NIC link at each end. Between them it has a local, a global and a local link
    // at most.
    wiring.topology.diameter = if groups.len() > 1 {
        5
    } else if group_size > 1 {
        3
    } else {
        2
    };
    Ok(())
}

fn connect_within_group(wiring: &mut Wiring<'_>, group: &[DeviceId], cables_per_pair: usize) {
    let rate = wiring.scenario.uplink_rate(LOCAL);
    for (a, b) in pairs(group.len()) {
        for _ in 0..cables_per_pair {
            wiring.connect(group[a], group[b], rate);
        }
    }
}

/// Each switch has `global_ports` for other groups. A group's switches take its cables in turn.
fn connect_groups(
    wiring: &mut Wiring<'_>,
    groups: &[&[DeviceId]],
    global_ports: usize,
) -> Result<()> {
    let other_groups = groups.len() - 1;
    let group_cables = groups[0].len() * global_ports;
    if other_groups > group_cables {
        let message = format!(
            "a dragonfly group has only {group_cables} global cables for {other_groups} other \
             groups; make the groups larger"
        );
        return Err(Error::setting("fabric.pod_leaves", message));
    }
    let rate = wiring.scenario.uplink_rate(GLOBAL);
    let mut cables_used = vec![0; groups.len()];
    let mut next_switch = |group: usize| {
        let switch = groups[group][cables_used[group] % groups[group].len()];
        cables_used[group] += 1;
        switch
    };
    for (a, b) in pairs(groups.len()) {
        // Only the last group can be short of switches, so `b` is never the larger one.
        let cables = (groups[b].len() * global_ports / other_groups).max(1);
        for _ in 0..cables {
            wiring.connect(next_switch(a), next_switch(b), rate);
        }
    }
    Ok(())
}

/// Every two indices below `count`, the lower first.
fn pairs(count: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..count).flat_map(move |a| (a + 1..count).map(move |b| (a, b)))
}
