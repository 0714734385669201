//! The inside of a node as `node.links` lists it.

use super::{NodePlan, Place, standard};
use crate::error::{Error, Result};
use crate::scenario::{Node, within};
use crate::topology::{DeviceKind, Link, LinkKind};
use crate::units::Rate;
use petgraph::unionfind::UnionFind;
use std::collections::{BTreeMap, BTreeSet};

const MAX_LISTED_CABLES: usize = 10_000;

/// The kinds of link that the list has. Each replaces the standard wiring of that kind.
pub(super) struct Listed {
    pub(super) pcie: bool,
    pub(super) sockets: bool,
    pub(super) scale_up: bool,
}

pub(super) fn wire(plan: &mut NodePlan, node: &Node) -> Result<Listed> {
    within("node.links", node.links.len(), 0..=MAX_LISTED_CABLES)?;
    let mut cable_ends = Vec::new();
    for (index, cable) in node.links.iter().enumerate() {
        let at_key = |message| Error::setting(format!("node.links.{index}.between"), message);
        let a = find_or_add(plan, &cable.between[0]).map_err(at_key)?;
        let b = find_or_add(plan, &cable.between[1]).map_err(at_key)?;
        cable_ends.push([a, b]);
    }
    mark_scale_up_switches(plan, &cable_ends);
    merge_scale_up_switches(plan, &mut cable_ends);

    for (index, (cable, ends)) in node.links.iter().zip(cable_ends).enumerate() {
        let kind = link_kind(plan, ends);
        if kind == LinkKind::ScaleUp && cable.bandwidth.is_none() {
            return Err(Error::setting(
                format!("node.links.{index}"),
                "a link between GPUs needs its `bandwidth`",
            ));
        }
        let standard = standard::link(node, kind);
        let cable_rate = cable.bandwidth.unwrap_or(standard.rate);
        let link = Link {
            kind,
            rate: Rate(cable_rate.0 * f64::from(cable.count.unwrap_or(1))),
            latency: cable.latency.unwrap_or(standard.latency),
        };
        connect_or_widen(plan, ends, link);
    }
    let has = |kind: LinkKind| plan.cables.iter().any(|cable| cable.link.kind == kind);
    Ok(Listed {
        pcie: has(LinkKind::Pcie),
        sockets: has(LinkKind::Socket),
        scale_up: has(LinkKind::ScaleUp),
    })
}

fn link_kind(plan: &NodePlan, [a, b]: [Place; 2]) -> LinkKind {
    match (plan.kind(a), plan.kind(b)) {
        (DeviceKind::Cpu, DeviceKind::Cpu) => LinkKind::Socket,
        (DeviceKind::Gpu, DeviceKind::Gpu)
        | (DeviceKind::ScaleUpSwitch, _)
        | (_, DeviceKind::ScaleUpSwitch) => LinkKind::ScaleUp,
        _ => LinkKind::Pcie,
    }
}

/// Traffic is striped over parallel cables in a node, so they act as one.
fn connect_or_widen(plan: &mut NodePlan, [a, b]: [Place; 2], link: Link) {
    let mut cables = plan.cables.iter_mut();
    match cables.find(|cable| cable.ends == [a, b] || cable.ends == [b, a]) {
        Some(parallel) => parallel.link.rate.0 += link.rate.0,
        None => plan.connect(a, b, link),
    }
}

/// A new name that is no GPU's, NIC's or CPU's makes a switch.
fn find_or_add(plan: &mut NodePlan, name: &str) -> Result<Place, String> {
    if let Some(place) = plan.devices.iter().position(|device| device.name == name) {
        return Ok(place as Place);
    }
    let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
    if ["gpu", "nic", "cpu"].contains(&prefix) {
        return Err(format!(
            "the node has no `{name}`; count from {prefix}0, or raise node.{prefix}s"
        ));
    }
    Ok(plan.add_device(DeviceKind::PcieSwitch, name.to_owned()))
}

/// A switch that leads to no NIC or CPU serves only GPUs, so it is a scale-up switch.
fn mark_scale_up_switches(plan: &mut NodePlan, cable_ends: &[[Place; 2]]) {
    // GPUs do not forward, so their cables join nothing.
    let mut components = UnionFind::<Place>::new(plan.devices.len());
    for &[a, b] in cable_ends {
        if plan.kind(a) != DeviceKind::Gpu && plan.kind(b) != DeviceKind::Gpu {
            components.union(a, b);
        }
    }
    let pcie_components: Vec<Place> = plan
        .places_of(DeviceKind::Nic)
        .chain(plan.places_of(DeviceKind::Cpu))
        .map(|place| components.find(place))
        .collect();
    for (place, device) in (0..).zip(&mut plan.devices) {
        if device.kind == DeviceKind::PcieSwitch
            && !pcie_components.contains(&components.find(place))
        {
            device.kind = DeviceKind::ScaleUpSwitch;
        }
    }
}

/// Traffic is striped over scale-up switches that reach the same devices, so they act as one.
fn merge_scale_up_switches(plan: &NodePlan, cable_ends: &mut [[Place; 2]]) {
    let mut first_with_peers = BTreeMap::new();
    for switch in plan.places_of(DeviceKind::ScaleUpSwitch) {
        let own_cables = cable_ends.iter().filter(|ends| ends.contains(&switch));
        let peers: BTreeSet<Place> = own_cables
            .flatten()
            .copied()
            .filter(|&place| place != switch)
            .collect();
        let first = *first_with_peers.entry(peers).or_insert(switch);
        for end in cable_ends.iter_mut().flatten() {
            if *end == switch {
                *end = first;
            }
        }
    }
}
