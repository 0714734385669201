//! The inside of a node as `node.links` lists it.

use super::{NodePlan, Place, standard};
use crate::error::{Error, Result};
use crate::scenario::Node;
use crate::topology::{DeviceKind, Link, LinkKind};
use crate::units::Rate;
use petgraph::unionfind::UnionFind;
use std::collections::{BTreeMap, BTreeSet};

/// The families of links that the list has. Each replaces the usual wiring of that family.
pub(super) struct Listed {
    pub(super) pcie: bool,
    pub(super) sockets: bool,
    pub(super) scale_up: bool,
}

pub(super) fn wire(plan: &mut NodePlan, node: &Node) -> Result<Listed> {
    crate::scenario::within("node.links", node.links.len(), 0..=10_000)?;
    let mut cables = Vec::new();
    for (index, cable) in node.links.iter().enumerate() {
        let mut end = |side: usize| {
            find(plan, &cable.between[side])
                .map_err(|fault| Error::setting(format!("node.links.{index}.between"), fault))
        };
        cables.push([end(0)?, end(1)?]);
    }
    mark_scale_up_switches(plan, &cables);
    merge_scale_up_switches(plan, &mut cables);

    for (index, (cable, ends)) in node.links.iter().zip(cables).enumerate() {
        let kind = match ends.map(|place| plan.kind(place)) {
            [DeviceKind::Cpu, DeviceKind::Cpu] => LinkKind::Socket,
            [DeviceKind::Gpu, DeviceKind::Gpu]
            | [DeviceKind::ScaleUpSwitch, _]
            | [_, DeviceKind::ScaleUpSwitch] => LinkKind::ScaleUp,
            _ => LinkKind::Pcie,
        };
        if kind == LinkKind::ScaleUp && cable.bandwidth.is_none() {
            return Err(Error::setting(
                format!("node.links.{index}"),
                "a link between GPUs needs its `bandwidth`",
            ));
        }
        let usual = standard::link(node, kind);
        let rate =
            Rate(cable.bandwidth.unwrap_or(usual.rate).0 * f64::from(cable.count.unwrap_or(1)));
        // Traffic is striped over parallel cables in a node, so they act as one.
        match plan
            .cables
            .iter_mut()
            .find(|([a, b], _)| ends == [*a, *b] || ends == [*b, *a])
        {
            Some((_, link)) => link.rate.0 += rate.0,
            None => plan.cables.push((
                ends,
                Link {
                    kind,
                    rate,
                    latency: cable.latency.unwrap_or(usual.latency),
                },
            )),
        }
    }
    let has = |kind: LinkKind| plan.cables.iter().any(|(_, link)| link.kind == kind);
    Ok(Listed {
        pcie: has(LinkKind::Pcie),
        sockets: has(LinkKind::Socket),
        scale_up: has(LinkKind::ScaleUp),
    })
}

fn find(plan: &mut NodePlan, name: &str) -> Result<Place, String> {
    if let Some(place) = plan.devices.iter().position(|(_, known)| known == name) {
        return Ok(place as Place);
    }
    let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
    if ["gpu", "nic", "cpu"].contains(&prefix) {
        return Err(format!(
            "the node has no `{name}`; count from {prefix}0, or raise node.{prefix}s"
        ));
    }
    plan.devices.push((DeviceKind::PcieSwitch, name.to_owned()));
    Ok(plan.devices.len() as Place - 1)
}

/// Switches that lead to no NIC or CPU serve only GPUs.
fn mark_scale_up_switches(plan: &mut NodePlan, cables: &[[Place; 2]]) {
    let mut families = UnionFind::<Place>::new(plan.devices.len());
    for &[a, b] in cables.iter().filter(|ends| {
        ends.iter()
            .all(|&place| plan.kind(place) != DeviceKind::Gpu)
    }) {
        families.union(a, b);
    }
    let places = 0..plan.devices.len() as Place;
    let hosts = places
        .clone()
        .filter(|&place| matches!(plan.kind(place), DeviceKind::Nic | DeviceKind::Cpu));
    let host_families: Vec<Place> = hosts.map(|place| families.find(place)).collect();
    for place in places {
        if plan.kind(place) == DeviceKind::PcieSwitch
            && !host_families.contains(&families.find(place))
        {
            plan.devices[place as usize].0 = DeviceKind::ScaleUpSwitch;
        }
    }
}

/// Traffic is striped over scale-up switches that reach the same devices, so they act as one.
fn merge_scale_up_switches(plan: &NodePlan, cables: &mut [[Place; 2]]) {
    let mut first_with_peers = BTreeMap::new();
    for switch in (0..plan.devices.len() as Place)
        .filter(|&place| plan.kind(place) == DeviceKind::ScaleUpSwitch)
    {
        let own_cables = cables.iter().filter(|ends| ends.contains(&switch));
        let peers: BTreeSet<Place> = own_cables
            .flatten()
            .copied()
            .filter(|&place| place != switch)
            .collect();
        let first = *first_with_peers.entry(peers).or_insert(switch);
        cables
            .iter_mut()
            .flatten()
            .filter(|place| **place == switch)
            .for_each(|place| *place = first);
    }
}
