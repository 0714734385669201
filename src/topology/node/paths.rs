//! Ways through a node. Only switches and CPUs forward, and scale-up links come before PCIe.

use super::{NodePlan, PathsFrom, Place};
use crate::topology::{DeviceKind, LinkKind};
use std::collections::VecDeque;

pub(super) fn from(plan: &NodePlan, start: Place) -> PathsFrom {
    let scale_up = search(plan, start, |kind| kind == LinkKind::ScaleUp);
    let pcie = search(plan, start, |kind| kind != LinkKind::ScaleUp);
    let choose = |(end, (scale_up, pcie)): (Place, (Option<_>, Option<_>))| {
        let is_staged = match (plan.kind(start), plan.kind(end)) {
            (DeviceKind::Gpu, DeviceKind::Gpu) => !plan.peer_to_peer,
            (DeviceKind::Gpu, DeviceKind::Nic) | (DeviceKind::Nic, DeviceKind::Gpu) => {
                !plan.gpudirect
            }
            _ => false,
        };
        scale_up
            .or_else(|| {
                is_staged
                    .then(|| through_host_memory(plan, start, end))
                    .flatten()
            })
            .or(pcie)
    };
    (0..)
        .zip(scale_up.into_iter().zip(pcie))
        .map(choose)
        .collect()
}

fn through_host_memory(plan: &NodePlan, start: Place, end: Place) -> Option<Vec<u32>> {
    let cpus =
        (0..plan.devices.len() as Place).filter(|&place| plan.kind(place) == DeviceKind::Cpu);
    let ways = cpus.filter_map(|cpu| {
        let up = plan.path(cpu, start)?.iter().rev().map(|link| link ^ 1);
        Some(
            up.chain(plan.path(cpu, end)?.iter().copied())
                .collect::<Vec<u32>>(),
        )
    });
    ways.min_by_key(Vec::len)
}

fn search(plan: &NodePlan, start: Place, may_take: impl Fn(LinkKind) -> bool) -> PathsFrom {
    let mut exits = vec![Vec::new(); plan.devices.len()];
    for (index, &([a, b], link)) in (0..).zip(&plan.cables) {
        if may_take(link.kind) {
            exits[a as usize].push((2 * index, b));
            exits[b as usize].push((2 * index + 1, a));
        }
    }
    let mut paths: PathsFrom = vec![None; plan.devices.len()];
    paths[start as usize] = Some(Vec::new());
    let mut frontier = VecDeque::from([start]);
    while let Some(place) = frontier.pop_front() {
        for &(link, next) in &exits[place as usize] {
            if paths[next as usize].is_none() {
                paths[next as usize] = Some(
                    paths[place as usize]
                        .iter()
                        .flatten()
                        .copied()
                        .chain([link])
                        .collect(),
                );
                frontier.extend(
                    (!matches!(plan.kind(next), DeviceKind::Gpu | DeviceKind::Nic)).then_some(next),
                );
            }
        }
    }
    paths
}
