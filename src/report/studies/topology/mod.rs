//! The fabric and the inside of a node, with links coloured by load.

mod drawing;
mod interactive;

use crate::report::figure::Figure;
use crate::study::repeats::Summary;
use crate::topology::{DeviceId, DeviceKind, LinkId, Topology};
pub(crate) use drawing::Marks;
use drawing::{Drawing, Place};
use serde_json::Value;

/// There is none without a fabric.
pub(crate) fn fabric(summary: &Summary<'_>, culprits: &[Marks]) -> Option<Figure> {
    let title = "The fabric: the share of the run for which links were busy";
    Some(nodes_and_switches(summary, culprits)?.figure(title))
}

/// The same drawing for the web page, or null.
pub(crate) fn json(summary: &Summary<'_>, culprits: &[Marks]) -> Value {
    let drawing = nodes_and_switches(summary, culprits);
    drawing.map_or(Value::Null, |drawing| interactive::json(&drawing, summary))
}

/// How a fabric is cabled, with no run on it.
pub(crate) fn cabling(topology: &Topology, title: &str) -> Option<Figure> {
    Some(with_loads(topology, &|_| 0.0, &[])?.cabling(title))
}

fn nodes_and_switches(summary: &Summary<'_>, culprits: &[Marks]) -> Option<Drawing> {
    with_loads(
        &summary.fabric.topology,
        &|link| summary.utilization(link),
        culprits,
    )
}

fn with_loads(
    topology: &Topology,
    load_of: &dyn Fn(LinkId) -> f64,
    culprits: &[Marks],
) -> Option<Drawing> {
    let place = |id: DeviceId| {
        let device = &topology.graph[id];
        if device.node.is_none()
            && let DeviceKind::Switch { tier } = device.kind
        {
            return Place {
                row: u32::from(tier) + 1,
                row_name: match device.kind {
                    DeviceKind::BORDER => "border routers".to_owned(),
                    _ => format!("tier {} switches", tier + 1),
                },
                order: id.index(),
                name: topology.name(id),
            };
        }
        let node = device.node.unwrap_or_default();
        Place {
            row: 0,
            row_name: "nodes".to_owned(),
            order: node as usize,
            name: topology.host_name(node),
        }
    };
    Drawing::new(
        topology,
        load_of,
        topology.fabric_links().collect(),
        &place,
        culprits,
    )
}

/// The inside of the node that has the busiest link; none if nothing in it has a rate.
pub(super) fn node(summary: &Summary<'_>) -> Option<Figure> {
    let topology = &summary.fabric.topology;
    let graph = &topology.graph;
    let inner = || {
        graph
            .edge_indices()
            .filter(|&link| !graph[link].kind.is_fabric())
    };
    let nodes_of =
        |link: LinkId| <[DeviceId; 2]>::from(topology.ends(link)).map(|end| graph[end].node);
    let used = inner().filter(|&link| summary.utilization(link) > 0.0);
    let busiest =
        used.min_by(|&a, &b| summary.utilization(b).total_cmp(&summary.utilization(a)))?;
    let node = nodes_of(busiest).into_iter().flatten().next()?;
    let place = |device: DeviceId| {
        let (row, row_name) = match graph[device].kind {
            DeviceKind::Gpu => (1, "GPUs"),
            DeviceKind::PcieSwitch => (2, "PCIe switches"),
            DeviceKind::Nic => (3, "NICs"),
            DeviceKind::Cpu => (4, "CPUs"),
            _ => (0, "scale-up switches"),
        };
        let name = topology
            .name(device)
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .to_owned();
        Place {
            row,
            row_name: row_name.to_owned(),
            order: device.index(),
            name,
        }
    };
    let links = inner()
        .filter(|&link| nodes_of(link).contains(&Some(node)))
        .collect();
    let title = format!("Inside {}", topology.host_name(node));
    Some(
        Drawing::new(
            topology,
            &|link| summary.utilization(link),
            links,
            &place,
            &[],
        )?
        .figure(&title),
    )
}
