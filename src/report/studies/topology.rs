//! The cluster drawn in rows, with links coloured by load. Long rows are drawn in groups.

use crate::report::figure::{Anchor, Canvas, Colour, Figure, WIDTH};
use crate::report::words::grouped;
use crate::study::repeats::Summary;
use crate::topology::{DeviceId, DeviceKind, LinkId};
use crate::units::Share;
use std::collections::BTreeMap;

const MOST_IN_ROW: usize = 32;
const ROW_HEIGHT: i32 = 120;
const LEFT: i32 = 150;

/// Where a device is drawn: its row from the bottom, the row's name, and what it is drawn as in that row.
struct Seat {
    row: u32,
    row_name: String,
    order: usize,
    name: String,
}

/// The nodes and the switches between them; none without a fabric.
pub(super) fn fabric(summary: &Summary<'_>) -> Option<Figure> {
    let topology = &summary.fabric.topology;
    let seat = |device: DeviceId| match (topology.graph[device].node, topology.graph[device].kind) {
        (None, DeviceKind::Switch { tier }) => Seat {
            row: u32::from(tier) + 1,
            row_name: format!("tier {} switches", tier + 1),
            order: device.index(),
            name: topology.name(device),
        },
        (node, _) => {
            let node = node.unwrap_or_default();
            Seat {
                row: 0,
                row_name: "nodes".to_owned(),
                order: node as usize,
                name: topology.host_name(node),
            }
        }
    };
    draw(
        "The fabric: the share of the run for which links were busy",
        summary,
        topology.fabric_links().collect(),
        &seat,
    )
}

/// The inside of the node that has the busiest link; none if nothing in it has a rate.
pub(super) fn node(summary: &Summary<'_>) -> Option<Figure> {
    let (topology, graph) = (&summary.fabric.topology, &summary.fabric.topology.graph);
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
    let seat = |device: DeviceId| {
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
        Seat {
            row,
            row_name: row_name.to_owned(),
            order: device.index(),
            name,
        }
    };
    let links = inner()
        .filter(|&link| nodes_of(link).contains(&Some(node)))
        .collect();
    draw(
        &format!("Inside {}", topology.host_name(node)),
        summary,
        links,
        &seat,
    )
}

fn draw(
    title: &str,
    summary: &Summary<'_>,
    links: Vec<LinkId>,
    seat: &dyn Fn(DeviceId) -> Seat,
) -> Option<Figure> {
    let ends = |link: LinkId| <[DeviceId; 2]>::from(summary.fabric.topology.ends(link));
    let mut seats: BTreeMap<DeviceId, Seat> = BTreeMap::new();
    links
        .iter()
        .flat_map(|&link| ends(link))
        .for_each(|end| _ = seats.entry(end).or_insert_with(|| seat(end)));
    let mut rows: BTreeMap<u32, Vec<&Seat>> = BTreeMap::new();
    seats
        .values()
        .for_each(|seat| rows.entry(seat.row).or_default().push(seat));
    for row in rows.values_mut() {
        row.sort_by_key(|seat| seat.order);
        row.dedup_by_key(|seat| seat.order);
    }
    let height = ROW_HEIGHT * rows.len().checked_sub(1)? as i32 + 110;
    let per_box = |row: &[&Seat]| row.len().div_ceil(MOST_IN_ROW);
    let pixel = |seat: &Seat| {
        let row = &rows[&seat.row];
        let (place, boxes) = (
            row.partition_point(|other| other.order < seat.order) / per_box(row),
            row.len().div_ceil(per_box(row)),
        );
        let x = LEFT + (WIDTH - LEFT - 16) * (2 * place as i32 + 1) / (2 * boxes as i32);
        (
            x,
            height - 30 - ROW_HEIGHT * rows.range(..seat.row).count() as i32,
        )
    };
    let mut loads: BTreeMap<[(i32, i32); 2], f64> = BTreeMap::new();
    for &link in &links {
        let mut pixels = ends(link).map(|end| pixel(&seats[&end]));
        pixels.sort();
        let load = loads.entry(pixels).or_default();
        *load = load.max(summary.utilization(link));
    }
    let mut loads: Vec<_> = loads.into_iter().collect();
    loads.sort_by(|a, b| a.1.total_cmp(&b.1));
    let colour = |load: f64| {
        if load > 0.0 {
            Colour::heat(load)
        } else {
            Colour::FAINT
        }
    };
    let legend = [0.0, 0.01, 0.25, 0.5, 0.75, 1.0].map(|load| {
        (
            if load > 0.0 {
                Share(load).to_string()
            } else {
                "idle".to_owned()
            },
            colour(load),
        )
    });
    Some(Canvas::figure(title, &legend, height, |canvas| {
        let width = if loads.len() > 150 { 1 } else { 2 };
        loads
            .iter()
            .for_each(|&([a, b], load)| canvas.line(wire(a, b), colour(load), width));
        for row in rows.values() {
            let (y, boxes) = (pixel(row[0]).1, row.chunks(per_box(row)));
            canvas.text(&row[0].row_name, (16, y - 8), Anchor::Start);
            let grouping = if per_box(row) > 1 {
                format!(", {} to a box", per_box(row))
            } else {
                String::new()
            };
            canvas.text(
                &format!("{}{grouping}", grouped(row.len() as f64)),
                (16, y + 8),
                Anchor::Start,
            );
            let (every, half) = (
                boxes.len().div_ceil(10),
                if boxes.len() > 16 { 7 } else { 12 },
            );
            for (index, seat) in boxes.map(|seats| seats[0]).enumerate() {
                let x = pixel(seat).0;
                canvas.rectangle((x - half, y - 6), (x + half, y + 6), Colour::INK);
                if index % every == 0 {
                    let name: String = seat.name.chars().take(11).collect();
                    let reach = 4 * name.chars().count() as i32;
                    canvas.rectangle(
                        (x - reach, y + 9),
                        (x + reach, y + 23),
                        Colour::PAPER.faded(0.85),
                    );
                    canvas.text(&name, (x, y + 16), Anchor::Middle);
                }
            }
        }
    }))
}

/// Straight between rows, and an arch within one.
fn wire(a: (i32, i32), b: (i32, i32)) -> Vec<(i32, i32)> {
    if a.1 != b.1 {
        return vec![a, b];
    }
    let (span, steps) = (f64::from(b.0 - a.0), 16);
    let point = |step: i32| {
        let share = f64::from(step) / f64::from(steps);
        (
            a.0 + (span * share) as i32,
            a.1 - ((14.0 + span / 12.0) * 4.0 * share * (1.0 - share)) as i32,
        )
    };
    (0..=steps).map(point).collect()
}
