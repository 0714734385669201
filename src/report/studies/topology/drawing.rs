//! Devices laid out in rows, and the lines between them. Long rows are drawn in groups.

use crate::report::figure::{Anchor, Canvas, Colour, Figure, MARGIN, Pixel, WIDTH};
use crate::report::words::grouped;
use crate::topology::{DeviceId, LinkId, Topology};
use crate::units::Share;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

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

/// The colours of the culprits that are marked, none of which is a colour of load.
const CULPRIT_COLOURS: [usize; 3] = [6, 3, 2];
/// How far a culprit's frame lies outside its box.
const FRAME_GAP: i32 = 4;

/// Where and as what a device is drawn.
pub(super) struct Place {
    /// Rows count from the bottom.
    pub(super) row: u32,
    pub(super) row_name: String,
    /// This sorts a row from the left. Devices with the same order are drawn as one.
    pub(super) order: usize,
    pub(super) name: String,
}

/// The devices and links of one culprit.
#[derive(Default)]
pub(crate) struct Marks {
    pub(crate) name: String,
    pub(crate) devices: Vec<DeviceId>,
    pub(crate) links: Vec<LinkId>,
}

/// A culprit's marks in pixels.
#[derive(Serialize)]
pub(super) struct Highlight {
    name: String,
    colour: Colour,
    /// The highlighted links, and the frames around the highlighted boxes.
    links: Vec<Vec<Pixel>>,
    frames: Vec<[Pixel; 5]>,
}

pub(super) struct Drawing {
    pub(super) height: i32,
    pub(super) rows: Vec<Row>,
    /// The busiest come last, to lie on top.
    pub(super) lines: Vec<Line>,
    /// The worst comes first.
    pub(super) highlights: Vec<Highlight>,
}

#[derive(Serialize)]
pub(super) struct Row {
    name: String,
    /// How many devices it has, in words.
    count: String,
    y: i32,
    half_width: i32,
    boxes: Vec<DeviceBox>,
}

#[derive(Serialize)]
struct DeviceBox {
    x: i32,
    /// In a long row only some boxes have room for a name.
    name: Option<String>,
}

/// One line stands for all links between two boxes, and shows the load of the busiest.
pub(super) struct Line {
    pub(super) points: Vec<Pixel>,
    pub(super) load: f64,
    /// The busiest comes first.
    pub(super) links: Vec<LinkId>,
}

impl Drawing {
    /// There is none without links.
    pub(super) fn new(
        topology: &Topology,
        load_of: &dyn Fn(LinkId) -> f64,
        links: Vec<LinkId>,
        place_of: &dyn Fn(DeviceId) -> Place,
        culprits: &[Marks],
    ) -> Option<Self> {
        if links.is_empty() {
            return None;
        }
        let ends = |link: LinkId| <[DeviceId; 2]>::from(topology.ends(link));
        let mut places: BTreeMap<DeviceId, Place> = BTreeMap::new();
        for end in links.iter().flat_map(|&link| ends(link)) {
            places.entry(end).or_insert_with(|| place_of(end));
        }
        let layout = Layout::new(places.values());

        let mut bundles: BTreeMap<[Pixel; 2], Vec<LinkId>> = BTreeMap::new();
        for link in links {
            let mut pixels = ends(link).map(|end| layout.pixel(&places[&end]));
            pixels.sort();
            bundles.entry(pixels).or_default().push(link);
        }
        let mut lines: Vec<Line> = bundles
            .into_iter()
            .map(|([a, b], links)| Line::new(load_of, wire(a, b), links))
            .collect();
        lines.sort_by(|a, b| a.load.total_cmp(&b.load));
        let rows: Vec<Row> = layout.rows.values().map(|row| layout.row(row)).collect();
        let highlight = |(marks, colour): (&Marks, usize)| {
            let pixel = |device: DeviceId| layout.find(&place_of(device));
            let cables = marks.links.iter().filter_map(|&link| {
                let [from, to] = ends(link).map(pixel);
                Some([from?.min(to?), from?.max(to?)])
            });
            // A link inside a node has both its ends in one box.
            let (inner, lines): (BTreeSet<_>, _) = cables.partition(|[from, to]| from == to);
            let boxes = marks.devices.iter().filter_map(|&device| pixel(device));
            let boxes: BTreeSet<Pixel> = boxes.chain(inner.iter().map(|&[from, _]| from)).collect();
            Highlight {
                name: marks.name.clone(),
                colour: Colour::nth(colour),
                links: lines.into_iter().map(|[from, to]| wire(from, to)).collect(),
                frames: boxes
                    .into_iter()
                    .map(|centre| frame(&rows, centre))
                    .collect(),
            }
        };
        Some(Self {
            highlights: culprits
                .iter()
                .zip(CULPRIT_COLOURS)
                .map(highlight)
                .collect(),
            height: layout.height(),
            rows,
            lines,
        })
    }

    /// Thinner lines suit a drawing that has many.
    pub(super) fn line_width(&self) -> u32 {
        if self.lines.len() > MOST_THICK_LINES {
            1
        } else {
            2
        }
    }

    pub(super) fn figure(&self, title: &str) -> Figure {
        let mut legend = load_legend();
        let highlights = self.highlights.iter();
        legend.extend(highlights.map(|one| (format!("culprit {}", one.name), one.colour)));
        Canvas::figure(title, &legend, self.height, |canvas| {
            for line in &self.lines {
                canvas.line(
                    line.points.clone(),
                    load_colour(line.load),
                    self.line_width(),
                );
            }
            for highlight in self.highlights.iter().rev() {
                for link in &highlight.links {
                    canvas.line(link.clone(), highlight.colour, 5);
                }
                for &frame in &highlight.frames {
                    canvas.line(frame, highlight.colour, 3);
                }
            }
            for row in &self.rows {
                row.draw(canvas);
            }
        })
    }

    /// The cables alone, without their loads.
    pub(super) fn cabling(&self, title: &str) -> Figure {
        let opacity = (MOST_THICK_LINES as f64 / self.lines.len() as f64).clamp(0.15, 1.0);
        Canvas::figure(title, &[], self.height, |canvas| {
            for line in &self.lines {
                canvas.line(line.points.clone(), Colour::nth(0).faded(opacity), 1);
            }
            for row in &self.rows {
                row.draw(canvas);
            }
        })
    }
}

/// The closed path round the box at `centre`.
fn frame(rows: &[Row], (x, y): Pixel) -> [Pixel; 5] {
    let row = rows.iter().find(|row| row.y == y);
    let across = row.map_or(0, |row| row.half_width) + FRAME_GAP;
    let down = 6 + 2 * FRAME_GAP;
    let corners = [(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)];
    corners.map(|(right, below)| (x + right * across, y + below * down))
}

impl Line {
    fn new(load_of: &dyn Fn(LinkId) -> f64, points: Vec<Pixel>, mut links: Vec<LinkId>) -> Self {
        links.sort_by(|&a, &b| load_of(b).total_cmp(&load_of(a)));
        Self {
            points,
            load: load_of(links[0]),
            links,
        }
    }
}

impl Row {
    fn draw(&self, canvas: &Canvas<'_>) {
        let y = self.y;
        canvas.text(&self.name, (MARGIN, y - 8), Anchor::Start);
        canvas.text(&self.count, (MARGIN, y + 8), Anchor::Start);
        for DeviceBox { x, name } in &self.boxes {
            let corner = (x - self.half_width, y - 6);
            canvas.rectangle(corner, (x + self.half_width, y + 6), Colour::INK);
            if let Some(name) = name {
                draw_name(canvas, name, (*x, y + 16));
            }
        }
    }
}

pub(super) fn load_legend() -> Vec<(String, Colour)> {
    LEGEND_LOADS
        .map(|load| (load_name(load), load_colour(load)))
        .to_vec()
}

fn load_name(load: f64) -> String {
    if load > 0.0 {
        Share(load).to_string()
    } else {
        "idle".to_owned()
    }
}

pub(super) fn load_colour(load: f64) -> Colour {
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

    /// The centre of a place's box, if its row is drawn.
    fn find(&self, place: &Place) -> Option<Pixel> {
        self.rows
            .contains_key(&place.row)
            .then(|| self.pixel(place))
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

    fn row(&self, row: &[&Place]) -> Row {
        let mut count = grouped(row.len() as f64);
        if per_box(row) > 1 {
            count += &format!(", {} to a box", per_box(row));
        }
        let groups = row.chunks(per_box(row));
        let name_every = groups.len().div_ceil(MOST_NAMES_IN_ROW);
        let half_width = if groups.len() > MOST_WIDE_BOXES {
            7
        } else {
            12
        };
        let device_box = |(index, places): (usize, &[&Place])| DeviceBox {
            x: self.pixel(places[0]).0,
            name: (index % name_every == 0)
                .then(|| places[0].name.chars().take(LONGEST_NAME).collect()),
        };
        Row {
            name: row[0].row_name.clone(),
            count,
            y: self.pixel(row[0]).1,
            half_width,
            boxes: groups.enumerate().map(device_box).collect(),
        }
    }
}

/// Writes a name on a pale ground, so that it can be read over the lines.
fn draw_name(canvas: &Canvas<'_>, name: &str, (x, y): Pixel) {
    let half_width = 4 * name.chars().count() as i32;
    let ground = Colour::PAPER.faded(0.85);
    canvas.rectangle((x - half_width, y - 7), (x + half_width, y + 7), ground);
    canvas.text(name, (x, y), Anchor::Middle);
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
