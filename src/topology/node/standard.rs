//! The usual wiring of a node, from counts and rates.

use super::{NodePlan, Place};
use crate::scenario::{Node, ScaleUp};
use crate::topology::{DeviceKind, Link, LinkKind};
use crate::units::Rate;

/// The DGX-1 with V100s: pairs of GPUs, and how many of each GPU's six NVLinks join them.
#[rustfmt::skip]
const CUBE_MESH: [(Place, Place, u8); 16] = [
    (0, 1, 1), (0, 2, 1), (0, 3, 2), (1, 2, 2), (1, 3, 1), (2, 3, 2),
    (4, 5, 1), (4, 6, 1), (4, 7, 2), (5, 6, 2), (5, 7, 1), (6, 7, 2),
    (0, 4, 2), (1, 5, 2), (2, 6, 1), (3, 7, 1),
];

pub(super) fn link(node: &Node, kind: LinkKind) -> Link {
    let (rate, latency) = match kind {
        LinkKind::ScaleUp => (node.scale_up_bandwidth, node.scale_up_latency),
        LinkKind::Socket => (node.cpu_bandwidth, node.pcie_latency),
        _ => (node.pcie_bandwidth, node.pcie_latency),
    };
    Link {
        kind,
        rate: rate.unwrap_or(Rate::UNLIMITED),
        latency,
    }
}

pub(super) fn wire_pcie(plan: &mut NodePlan, node: &Node) {
    let (first_cpu, switches) = (plan.gpus + plan.nics, node.pcie_switches());
    let first_switch = plan.add_devices(DeviceKind::PcieSwitch, "pcie", switches);
    let mut spread = |first: Place, count: u32, first_parent: Place, parents: u32| {
        let cables = (0..count).map(|i| {
            (
                [first + i, first_parent + i * parents / count],
                link(node, LinkKind::Pcie),
            )
        });
        plan.cables.extend(cables);
    };
    let (first_parent, parents) = if switches == 0 {
        (first_cpu, node.cpus)
    } else {
        (first_switch, switches)
    };
    spread(0, node.gpus, first_parent, parents);
    spread(node.gpus, node.nics(), first_parent, parents);
    spread(first_switch, switches, first_cpu, node.cpus);
}

pub(super) fn wire_sockets(plan: &mut NodePlan, node: &Node) {
    let first = plan.gpus + plan.nics;
    plan.cables.extend(
        pairs(node.cpus).map(|[a, b]| ([first + a, first + b], link(node, LinkKind::Socket))),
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
            let switch = plan.add_devices(DeviceKind::ScaleUpSwitch, "scale-up", 1);
            plan.cables
                .extend((0..node.gpus).map(|gpu| ([gpu, switch], whole)));
        }
        ScaleUp::Mesh => plan.cables.extend(pairs(node.gpus).map(|ends| {
            (
                ends,
                part(1.0 / f64::from(node.mesh_peers.unwrap_or(0).max(node.gpus - 1))),
            )
        })),
        ScaleUp::CubeMesh => {
            let present = CUBE_MESH.iter().filter(|(_, b, _)| *b < node.gpus);
            plan.cables
                .extend(present.map(|&(a, b, links)| ([a, b], part(f64::from(links) / 6.0))));
        }
    }
}

fn pairs(count: u32) -> impl Iterator<Item = [Place; 2]> {
    (0..count).flat_map(move |a| (a + 1..count).map(move |b| [a, b]))
}
