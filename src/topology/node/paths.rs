//! Ways through a node. Only switches and CPUs forward, and scale-up links come before PCIe.

use super::{NodePlan, PathsFrom, Place};
use crate::topology::{DeviceKind, LinkKind};
use std::collections::VecDeque;

pub(super) fn from(plan: &NodePlan, start: Place) -> PathsFrom {
    let mut paths = search(plan, start, |kind| kind == LinkKind::ScaleUp);
    let pcie_paths = search(plan, start, |kind| kind != LinkKind::ScaleUp);
    for (end, pcie_path) in (0..).zip(pcie_paths) {
        let path = &mut paths[end as usize];
        if path.is_none() && needs_host_memory(plan, start, end) {
            *path = through_host_memory(plan, start, end);
        }
        if path.is_none() {
            *path = pcie_path;
        }
    }
    paths
}

/// Whether PCIe traffic between two devices is copied through a CPU's memory.
fn needs_host_memory(plan: &NodePlan, start: Place, end: Place) -> bool {
    match (plan.kind(start), plan.kind(end)) {
        (DeviceKind::Gpu, DeviceKind::Gpu) => !plan.peer_to_peer,
        (DeviceKind::Gpu, DeviceKind::Nic) | (DeviceKind::Nic, DeviceKind::Gpu) => !plan.gpudirect,
        _ => false,
    }
}

/// The shortest way that passes a CPU.
fn through_host_memory(plan: &NodePlan, start: Place, end: Place) -> Option<Vec<u32>> {
    let through = |cpu: Place| -> Option<Vec<u32>> {
        // The way up is the CPU's way down, reversed. Asking for the paths from `start` would
        // recurse, since they are being found.
        let up = plan.path(cpu, start)?.iter().rev().map(|link| link ^ 1);
        let down = plan.path(cpu, end)?.iter().copied();
        Some(up.chain(down).collect())
    };
    plan.places_of(DeviceKind::Cpu)
        .filter_map(through)
        .min_by_key(Vec::len)
}

/// A breadth-first search over the kinds of link that `may_take` allows.
fn search(plan: &NodePlan, start: Place, may_take: impl Fn(LinkKind) -> bool) -> PathsFrom {
    let mut exits = vec![Vec::new(); plan.devices.len()];
    for (index, cable) in (0..).zip(&plan.cables) {
        if may_take(cable.link.kind) {
            let [a, b] = cable.ends;
            exits[a as usize].push((2 * index, b));
            exits[b as usize].push((2 * index + 1, a));
        }
    }
    let mut paths: PathsFrom = vec![None; plan.devices.len()];
    paths[start as usize] = Some(Vec::new());
    let mut frontier = VecDeque::from([start]);
    while let Some(place) = frontier.pop_front() {
        for &(link, next) in &exits[place as usize] {
            if paths[next as usize].is_some() {
                continue;
            }
            let so_far = paths[place as usize].as_deref().unwrap_or_default();
            paths[next as usize] = Some([so_far, &[link]].concat());
            let forwards = !matches!(plan.kind(next), DeviceKind::Gpu | DeviceKind::Nic);
            if forwards {
                frontier.push_back(next);
            }
        }
    }
    paths
}
