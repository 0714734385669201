//! Curves, with confidence bands.

use super::axis::is_drawable;
use super::canvas::Frame;
use super::{Axis, Canvas, Colour, Figure, Pixel};

const HEIGHT: i32 = 380;
const RIGHT_MARGIN: i32 = 36;
const DOT_RADIUS: i32 = 3;
const LINE_WIDTH: u32 = 2;
/// The most rings that show round a dot or a line which hides others.
const MOST_RINGS: usize = 3;
/// How much wider a line is than one that lies on top of it.
const RING_WIDTH: u32 = 4;
/// Marks that are at most this many pixels apart hide each other.
const NEAR: i32 = 1;

#[derive(Debug, Clone, Copy, serde::Deserialize)]
pub(crate) struct Point {
    pub(crate) x: f64,
    pub(crate) y: f64,
    /// The low and high end of a band round `y`.
    pub(crate) band: Option<[f64; 2]>,
}

impl From<(f64, f64)> for Point {
    fn from((x, y): (f64, f64)) -> Self {
        Self { x, y, band: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stroke {
    /// A line with a dot at each point.
    Dotted,
    Solid,
    /// A thin dashed line, for formulas and limits.
    Dashed,
    /// Dots alone; a band is drawn as an error bar.
    Points,
}

#[derive(Debug, Clone)]
pub(crate) struct Series {
    name: String,
    points: Vec<Point>,
    stroke: Stroke,
    colour: Option<Colour>,
    /// A text for each point, or none at all.
    labels: Vec<String>,
}

impl Series {
    /// Points are `(x, y)` or [`Point`]. A series without a name is left out of the legend.
    pub(crate) fn new(
        name: impl Into<String>,
        points: impl IntoIterator<Item = impl Into<Point>>,
    ) -> Self {
        let points = points
            .into_iter()
            .map(Into::into)
            .filter(|p: &Point| is_drawable(p.x) && is_drawable(p.y));
        Self {
            name: name.into(),
            points: points.collect(),
            stroke: Stroke::Dotted,
            colour: None,
            labels: Vec::new(),
        }
    }

    /// Dots alone, each with a text beside it.
    pub(crate) fn labelled(
        name: impl Into<String>,
        dots: impl IntoIterator<Item = (Point, String)>,
    ) -> Self {
        let (points, labels) = dots
            .into_iter()
            .filter(|(p, _)| is_drawable(p.x) && is_drawable(p.y))
            .unzip();
        Self {
            name: name.into(),
            points,
            stroke: Stroke::Points,
            colour: None,
            labels,
        }
    }

    fn has_dots(&self) -> bool {
        matches!(self.stroke, Stroke::Dotted | Stroke::Points)
    }

    pub(crate) fn stroke(self, stroke: Stroke) -> Self {
        Self { stroke, ..self }
    }

    /// Overrides the colour that the series has from its place in the list.
    pub(crate) fn colour(self, colour: Colour) -> Self {
        Self {
            colour: Some(colour),
            ..self
        }
    }
}

/// Draws a series' bands: as a shaded area along a line, or as error bars on lone points.
fn draw_bands(canvas: &Canvas<'_>, frame: &Frame, series: &Series, colour: Colour) {
    let mut lows = Vec::new();
    let mut highs = Vec::new();
    for point in &series.points {
        if let Some([low, high]) = point.band {
            lows.push(frame.at(point.x, low));
            highs.push(frame.at(point.x, high));
        }
    }
    if series.stroke == Stroke::Points || series.points.len() == 1 {
        for (low, high) in lows.into_iter().zip(highs) {
            canvas.line([low, high], colour, 1);
        }
    } else if lows != highs {
        let outline = lows.into_iter().chain(highs.into_iter().rev()).collect();
        canvas.area(outline, colour.faded(0.2));
    }
}

fn is_near(one: Pixel, other: Pixel) -> bool {
    (one.0 - other.0).abs().max((one.1 - other.1).abs()) <= NEAR
}

/// A dot that dots of `later` series would hide is larger, and shows as a ring round them.
fn dot_radius(frame: &Frame, pixel: Pixel, later: &[Series]) -> i32 {
    let hides = |series: &&Series| {
        series.has_dots() && pixels(frame, series).any(|other| is_near(other, pixel))
    };
    DOT_RADIUS * (1 + later.iter().filter(hides).take(MOST_RINGS).count() as i32)
}

/// Draws a curve, with wider pieces where `later` curves run the same way.
fn draw_curve(
    canvas: &Canvas<'_>,
    frame: &Frame,
    path: Vec<Pixel>,
    later: &[Series],
    colour: Colour,
) {
    let curves = later
        .iter()
        .filter(|series| series.stroke == Stroke::Dotted);
    let covers: Vec<_> = curves.map(|series| strokes(frame, series)).collect();
    for piece in path.windows(2) {
        let hides = |other: &[Pixel; 2]| is_near(other[0], piece[0]) && is_near(other[1], piece[1]);
        let rings = covers.iter().filter(|cover| cover.iter().any(hides));
        let rings = rings.take(MOST_RINGS).count() as u32;
        if rings > 0 {
            canvas.line(piece.to_vec(), colour, LINE_WIDTH + RING_WIDTH * rings);
        }
    }
    canvas.line(path, colour, LINE_WIDTH);
}

fn pixels(frame: &Frame, series: &Series) -> impl Iterator<Item = Pixel> {
    series.points.iter().map(|point| frame.at(point.x, point.y))
}

/// The straight lines that a series is drawn with: its error bars, or else its curve.
fn strokes(frame: &Frame, series: &Series) -> Vec<[Pixel; 2]> {
    if series.stroke == Stroke::Points {
        let bar = |point: &Point| Some(point.band?.map(|y| frame.at(point.x, y)));
        return series.points.iter().filter_map(bar).collect();
    }
    let corners = pixels(frame, series).zip(pixels(frame, series).skip(1));
    corners.map(Into::into).collect()
}

/// The values of a point that the y axis must show.
fn heights(point: &Point) -> [f64; 3] {
    match point.band {
        // The low end of a wide band may be near or below zero, which would stretch the axis for
        // nothing.
        Some([low, high]) => [point.y, low.max(point.y / 2.0), high],
        None => [point.y; 3],
    }
}

pub(crate) fn lines(title: &str, x: Axis, y: Axis, all: &[Series]) -> Figure {
    let colour_of = |index: usize| all[index].colour.unwrap_or(Colour::nth(index));
    let mut legend = Vec::new();
    for (index, series) in all.iter().enumerate() {
        if !series.name.is_empty() {
            legend.push((series.name.clone(), colour_of(index)));
        }
    }
    let points = || all.iter().flat_map(|series| &series.points);
    let x_scale = x.scale(points().map(|point| point.x));
    let y_scale = y.scale(points().flat_map(heights));
    Canvas::figure(title, &legend, HEIGHT, |canvas| {
        let frame = canvas.axes([&x.label, &y.label], [x_scale, y_scale], RIGHT_MARGIN);
        for (index, series) in all.iter().enumerate() {
            let colour = colour_of(index);
            draw_bands(canvas, &frame, series, colour);
            let mut path: Vec<Pixel> = pixels(&frame, series).collect();
            path.dedup();
            if series.has_dots() {
                for &pixel in &path {
                    canvas.dot(pixel, dot_radius(&frame, pixel, &all[index + 1..]), colour);
                }
            }
            match series.stroke {
                Stroke::Dotted => draw_curve(canvas, &frame, path, &all[index + 1..], colour),
                Stroke::Solid => canvas.line(path, colour, LINE_WIDTH),
                Stroke::Dashed => canvas.dashed_line(path, colour),
                Stroke::Points => {}
            }
        }
        let labels = all
            .iter()
            .flat_map(|series| pixels(&frame, series).zip(&series.labels));
        let labels: Vec<_> = labels.collect();
        if !labels.is_empty() {
            let strokes: Vec<_> = all
                .iter()
                .flat_map(|series| strokes(&frame, series))
                .collect();
            canvas.labels(&frame, &labels, &strokes);
        }
    })
}
