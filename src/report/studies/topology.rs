//! The cluster drawn in rows, with links coloured by load. Long rows are drawn in groups.

use crate::report::figure::{Anchor, Canvas, Colour, Figure, MARGIN, Pixel, WIDTH};
use crate::report::words::grouped;
use crate::study::repeats::Summary;
use crate::topology::{DeviceId, DeviceKind, LinkId};
use crate::units::Share;
use std::collections::BTreeMap;

const MOST_IN_ROW: usize = 32;
const ROW_HEIGHT: i32 = 120;
/// Where the boxes start, after the rows' names.
const LEFT: i32 = 150;
/// The room above the top row, where links within that row arch, and below the bottom row.
const TOP: i32 = 80;
const BOTTOM: i32 = 30;
/// With more lines than this, they are drawn thin.
const MOST_THICK_LINES: usize = 150;
/// With more boxes than this in a row, they are drawn narrow.
const MOST_WIDE_BOXES: usize = 16;
const MOST_NAMES_IN_ROW: usize = 10;
const LONGEST_NAME: usize = 11;
const LEGEND_LOADS: [f64; 6] = [0.0, 0.01, 0.25, 0.5, 0.75, 1.0];
/// The number of straight pieces in an arch.
const ARCH_STEPS: i32 = 16;

/// Where and as what a device is drawn.
struct Place {
    /// Rows count from the bottom.
    row: u32,
    row_name: String,
    /// This sorts a row from the left. Devices with the same order are drawn as one.
    order: usize,
    name: String,
}

/// The nodes and the switches between them; none without a fabric.
pub(super) fn fabric(summary: &Summary<'_>) -> Option<Figure> {
    let topology = &summary.fabric.topology;
    let place = |id: DeviceId| {
        let device = &topology.graph[id];
        if device.node.is_none()
            && let DeviceKind::Switch { tier } = device.kind
        {
            return Place {
                row: u32::from(tier) + 1,
                row_name: format!("tier {} switches", tier + 1),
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
    let title = "The fabric: the share of the run for which links were busy";
    draw(title, summary, topology.fabric_links().collect(), &place)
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
    draw(
        &format!("Inside {}", topology.host_name(node)),
        summary,
        links,
        &place,
    )
}

fn draw(
    title: &str,
    summary: &Summary<'_>,
    links: Vec<LinkId>,
    place_of: &dyn Fn(DeviceId) -> Place,
) -> Option<Figure> {
    if links.is_empty() {
        return None;
    }
    let ends = |link: LinkId| <[DeviceId; 2]>::from(summary.fabric.topology.ends(link));
    let mut places: BTreeMap<DeviceId, Place> = BTreeMap::new();
    for end in links.iter().flat_map(|&link| ends(link)) {
        places.entry(end).or_insert_with(|| place_of(end));
    }
    let layout = Layout::new(places.values());

    // One line stands for all links between two boxes, and shows the load of the busiest.
    let mut loads: BTreeMap<[Pixel; 2], f64> = BTreeMap::new();
    for &link in &links {
        let mut pixels = ends(link).map(|end| layout.pixel(&places[&end]));
        pixels.sort();
        let load = loads.entry(pixels).or_default();
        *load = load.max(summary.utilization(link));
    }
    // The busiest lines are drawn last, to lie on top.
    let mut loads: Vec<_> = loads.into_iter().collect();
    loads.sort_by(|(_, a), (_, b)| a.total_cmp(b));

    let legend = LEGEND_LOADS.map(|load| (load_name(load), load_colour(load)));
    let width = if loads.len() > MOST_THICK_LINES { 1 } else { 2 };
    Some(Canvas::figure(title, &legend, layout.height(), |canvas| {
        for &([a, b], load) in &loads {
            canvas.line(wire(a, b), load_colour(load), width);
        }
        for row in layout.rows.values() {
            layout.draw_row(canvas, row);
        }
    }))
}

fn load_name(load: f64) -> String {
    if load > 0.0 {
        Share(load).to_string()
    } else {
        "idle".to_owned()
    }
}

fn load_colour(load: f64) -> Colour {
    if load > 0.0 {
        Colour::heat(load)
    } else {
        Colour::FAINT
    }
}

/// How many neighbours in a row share a box.
fn per_box(row: &[&Place]) -> usize {
    row.len().div_ceil(MOST_IN_ROW)
}

/// The rows that have anything in them, each sorted from the left.
struct Layout<'a> {
    rows: BTreeMap<u32, Vec<&'a Place>>,
}

impl<'a> Layout<'a> {
    fn new(places: impl Iterator<Item = &'a Place>) -> Self {
        let mut rows: BTreeMap<u32, Vec<&Place>> = BTreeMap::new();
        for place in places {
            rows.entry(place.row).or_default().push(place);
        }
        for row in rows.values_mut() {
            row.sort_by_key(|place| place.order);
            row.dedup_by_key(|place| place.order);
        }
        Self { rows }
    }

    fn height(&self) -> i32 {
        TOP + ROW_HEIGHT * (self.rows.len() as i32 - 1) + BOTTOM
    }

    /// The centre of a place's box.
    fn pixel(&self, place: &Place) -> Pixel {
        let row = &self.rows[&place.row];
        let column = row.partition_point(|other| other.order < place.order) / per_box(row);
        let columns = row.len().div_ceil(per_box(row));
        let x = LEFT + (WIDTH - LEFT - MARGIN) * (2 * column as i32 + 1) / (2 * columns as i32);
        let rows_below = self.rows.range(..place.row).count();
        let y = self.height() - BOTTOM - ROW_HEIGHT * rows_below as i32;
        (x, y)
    }

    fn draw_row(&self, canvas: &Canvas<'_>, row: &[&Place]) {
        let (_, y) = self.pixel(row[0]);
        canvas.text(&row[0].row_name, (MARGIN, y - 8), Anchor::Start);
        let mut count = grouped(row.len() as f64);
        if per_box(row) > 1 {
            count += &format!(", {} to a box", per_box(row));
        }
        canvas.text(&count, (MARGIN, y + 8), Anchor::Start);

        let boxes = row.chunks(per_box(row));
        let name_every = boxes.len().div_ceil(MOST_NAMES_IN_ROW);
        let half_width = if boxes.len() > MOST_WIDE_BOXES { 7 } else { 12 };
        for (index, places) in boxes.enumerate() {
            let (x, _) = self.pixel(places[0]);
            canvas.rectangle(
                (x - half_width, y - 6),
                (x + half_width, y + 6),
                Colour::INK,
            );
            if index % name_every == 0 {
                draw_name(canvas, &places[0].name, (x, y + 16));
            }
        }
    }
}

/// Writes a name on a pale ground, so that it can be read over the lines.
fn draw_name(canvas: &Canvas<'_>, name: &str, (x, y): Pixel) {
    let name: String = name.chars().take(LONGEST_NAME).collect();
    let half_width = 4 * name.chars().count() as i32;
    let ground = Colour::PAPER.faded(0.85);
    canvas.rectangle((x - half_width, y - 7), (x + half_width, y + 7), ground);
    canvas.text(&name, (x, y), Anchor::Middle);
}

/// The path of a link, which is straight between rows and an arch within one.
fn wire(a: Pixel, b: Pixel) -> Vec<Pixel> {
    if a.1 != b.1 {
        return vec![a, b];
    }
    let span = f64::from(b.0 - a.0);
    let height = 14.0 + span / 12.0;
    let point = |step: i32| {
        let share = f64::from(step) / f64::from(ARCH_STEPS);
        let x = a.0 + (span * share) as i32;
        let y = a.1 - (height * 4.0 * share * (1.0 - share)) as i32;
        (x, y)
    };
    (0..=ARCH_STEPS).map(point).collect()
}
