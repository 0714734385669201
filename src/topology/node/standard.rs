//! The standard wiring of a node, from counts and rates.

use super::{NodePlan, Place};
use crate::scenario::{Node, ScaleUp};
use crate::topology::{DeviceKind, Link, LinkKind};
use crate::units::Rate;
use std::ops::Range;

const CUBE_MESH_LINKS_PER_GPU: f64 = 6.0;

/// The DGX-1 with V100s: pairs of GPUs, and how many of each GPU's six NVLinks join them.
#[rustfmt::skip]
const CUBE_MESH: [(Place, Place, u8); 16] = [
    (0, 1, 1), (0, 2, 1), (0, 3, 2), (1, 2, 2), (1, 3, 1), (2, 3, 2),
    (4, 5, 1), (4, 6, 1), (4, 7, 2), (5, 6, 2), (5, 7, 1), (6, 7, 2),
    (0, 4, 2), (1, 5, 2), (2, 6, 1), (3, 7, 1),
];

/// A link of one kind, at the node's rate and latency for that kind.
pub(super) fn link(node: &Node, kind: LinkKind) -> Link {
    let rate = match kind {
        LinkKind::ScaleUp => node.scale_up_bandwidth,
        LinkKind::Socket => node.cpu_bandwidth,
        _ => node.pcie_bandwidth,
    };
    let latency = match kind {
        LinkKind::ScaleUp => node.scale_up_latency,
        _ => node.pcie_latency,
    };
    Link {
        kind,
        rate: rate.unwrap_or(Rate::UNLIMITED),
        latency,
    }
}

/// GPUs and NICs sit below the PCIe switches or, if there are none, on the CPUs' root ports.
pub(super) fn wire_pcie(plan: &mut NodePlan, node: &Node) {
    let gpus = 0..plan.gpus;
    let nics = gpus.end..gpus.end + plan.nics;
    let cpus = nics.end..nics.end + node.cpus;
    let switches = plan.add_devices(DeviceKind::PcieSwitch, "pcie", node.pcie_switches());
    let parents = if switches.is_empty() {
        &cpus
    } else {
        &switches
    };
    let pcie = link(node, LinkKind::Pcie);
    spread(plan, &gpus, parents, pcie);
    spread(plan, &nics, parents, pcie);
    spread(plan, &switches, &cpus, pcie);
}

/// Cables each child to a parent, so that the parents get even runs of neighbouring children.
fn spread(plan: &mut NodePlan, children: &Range<Place>, parents: &Range<Place>, link: Link) {
    for (index, child) in children.clone().enumerate() {
        let parent = parents.start + (index * parents.len() / children.len()) as Place;
        plan.connect(child, parent, link);
    }
}

pub(super) fn wire_sockets(plan: &mut NodePlan, node: &Node) {
    let first_cpu = plan.gpus + plan.nics;
    connect_all_pairs(
        plan,
        first_cpu..first_cpu + node.cpus,
        link(node, LinkKind::Socket),
    );
}

pub(super) fn wire_scale_up(plan: &mut NodePlan, node: &Node) {
    let whole = link(node, LinkKind::ScaleUp);
    let part = |share: f64| Link {
        rate: Rate(whole.rate.0 * share),
        ..whole
    };
    match node.scale_up() {
        ScaleUp::None => {}
        ScaleUp::Switch => {
            let switch = plan.add_device(DeviceKind::ScaleUpSwitch, "scale-up0".to_owned());
            for gpu in 0..node.gpus {
                plan.connect(gpu, switch, whole);
            }
        }
        ScaleUp::Mesh => {
            let peers = node.mesh_peers.unwrap_or(0).max(node.gpus - 1);
            connect_all_pairs(plan, 0..node.gpus, part(1.0 / f64::from(peers)));
        }
        ScaleUp::CubeMesh => {
            for (a, b, links) in CUBE_MESH {
                if b < node.gpus {
                    plan.connect(a, b, part(f64::from(links) / CUBE_MESH_LINKS_PER_GPU));
                }
            }
        }
    }
}

fn connect_all_pairs(plan: &mut NodePlan, places: Range<Place>, link: Link) {
    for a in places.clone() {
        for b in a + 1..places.end {
            plan.connect(a, b, link);
        }
    }
}
