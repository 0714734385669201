//! Groups of fully meshed switches, with cables between every two groups.
//!
//! A switch with `p` NICs has the balanced shape: about `2p` cables within its group and `p` to other groups, each
//! divided by its tier's oversubscription.

use super::wiring::refuse_too_many_cables;
use super::{DeviceId, Wiring};
use crate::error::{Error, Result};

pub(super) fn build(wiring: &mut Wiring<'_>) -> Result<()> {
    let fabric = &wiring.scenario.fabric;
    let downlinks = fabric
        .leaf_downlinks
        .or(fabric.switch_ports.map(|ports| (ports / 4).max(1)))
        .unwrap_or(16);
    let nics: Vec<DeviceId> = wiring.nics().collect();
    let switches: Vec<DeviceId> = nics
        .chunks(downlinks as usize)
        .map(|nics| wiring.add_leaf(nics))
        .collect();
    let groups: Vec<&[DeviceId]> = switches
        .chunks(fabric.pod_leaves.unwrap_or(2 * downlinks) as usize)
        .collect();
    let [local_rate, global_rate] = [0, 1].map(|tier| wiring.uplink_rate(tier));
    let capacity = f64::from(downlinks) * wiring.nic_rate().0;
    let local_ports = (2.0 * capacity / fabric.oversubscription(0) / local_rate.0) as usize;
    let global_ports = (capacity / fabric.oversubscription(1) / global_rate.0).max(1.0) as usize;
    let size = groups[0].len();
    refuse_too_many_cables(
        "fabric.pod_leaves",
        switches.len() as u64 * (size.max(local_ports) + global_ports) as u64,
    )?;

    let per_neighbour = (local_ports / size).max(1);
    for group in &groups {
        for (a, b) in pairs(group.len()) {
            (0..per_neighbour).for_each(|_| wiring.connect(group[a], group[b], local_rate));
        }
    }
    if groups.len() > 1 + size * global_ports {
        let message = format!(
            "a group has {} cables for {} other groups; make the groups larger",
            size * global_ports,
            groups.len() - 1
        );
        return Err(Error::setting("fabric.pod_leaves", message));
    }
    let mut used = vec![0; groups.len()];
    for (a, b) in pairs(groups.len()) {
        for _ in 0..(groups[b].len() * global_ports / (groups.len() - 1)).max(1) {
            let [from, to] = [a, b].map(|group| {
                used[group] += 1;
                groups[group][(used[group] - 1) % groups[group].len()]
            });
            wiring.connect(from, to, global_rate);
        }
    }
    wiring.topology.diameter = if groups.len() > 1 {
        5
    } else {
        2 + u32::from(size > 1)
    };
    Ok(())
}

fn pairs(count: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..count).flat_map(move |a| (a + 1..count).map(move |b| (a, b)))
}
