//! Curves, with confidence bands.

use super::axis::is_drawable;
use super::{Axis, Canvas, Colour, Figure};

const HEIGHT: i32 = 380;

#[derive(Debug, Clone, Copy)]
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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stroke {
    /// A line with a dot at each point.
    Dotted,
    Solid,
    /// For formulas and limits.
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
    /// By point, or empty.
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

    pub(crate) fn stroke(self, stroke: Stroke) -> Self {
        Self { stroke, ..self }
    }

    /// In place of the colour that its place in the list gives it.
    pub(crate) fn colour(self, colour: Colour) -> Self {
        Self {
            colour: Some(colour),
            ..self
        }
    }
}

pub(crate) fn lines(title: &str, x: Axis, y: Axis, all: &[Series]) -> Figure {
    let coloured = || {
        all.iter()
            .enumerate()
            .map(|(index, series)| (series, series.colour.unwrap_or(Colour::nth(index))))
    };
    let named = coloured().filter(|(series, _)| !series.name.is_empty());
    let legend: Vec<_> = named
        .map(|(series, colour)| (series.name.clone(), colour))
        .collect();
    let points = || all.iter().flat_map(|series| &series.points);
    // The low end of a wide band may be near or below zero, which would stretch the axis for nothing.
    let heights = points().flat_map(|p| {
        p.band
            .map_or([p.y; 3], |[low, high]| [p.y, low.max(p.y / 2.0), high])
    });
    let scales = [x.scale(points().map(|point| point.x)), y.scale(heights)];
    Canvas::figure(title, &legend, HEIGHT, |canvas| {
        let frame = canvas.axes([&x.label, &y.label], scales, 36);
        let place = |point: &Point| frame.at(point.x, point.y);
        for (index, (series, colour)) in coloured().enumerate() {
            let edge = |side: usize| {
                let frame = &frame;
                series
                    .points
                    .iter()
                    .filter_map(move |point| Some(frame.at(point.x, point.band?[side])))
            };
            if series.stroke == Stroke::Points || series.points.len() == 1 {
                edge(0)
                    .zip(edge(1))
                    .for_each(|(low, high)| canvas.line([low, high], colour, 1));
            } else if edge(0).ne(edge(1)) {
                canvas.area(edge(0).chain(edge(1).rev()).collect(), colour.faded(0.2));
            }
            let mut pixels: Vec<_> = series.points.iter().map(place).collect();
            pixels.dedup();
            if matches!(series.stroke, Stroke::Dotted | Stroke::Points) {
                // A labelled dot that later ones would hide shows as a ring round them.
                let later = all[index + 1..]
                    .iter()
                    .filter(|other| !other.labels.is_empty());
                let covers = |pixel| {
                    later
                        .clone()
                        .filter(|other| other.points.iter().any(|p| place(p) == pixel))
                        .count()
                };
                pixels.iter().for_each(|&pixel| {
                    canvas.dot(pixel, 3 + 3 * covers(pixel).min(3) as i32, colour)
                });
            }
            match series.stroke {
                Stroke::Dotted | Stroke::Solid => canvas.line(pixels, colour, 2),
                Stroke::Dashed => canvas.dashed_line(pixels, colour),
                Stroke::Points => {}
            }
        }
        canvas.labels(
            all.iter()
                .flat_map(|series| series.points.iter().map(place).zip(&series.labels)),
        );
    })
}
