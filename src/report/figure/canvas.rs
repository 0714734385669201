//! A surface with a title and a legend, drawn on in pixels.

use super::axis::Scale;
use super::labels::{Area, Placer};
use super::{Colour, Figure};
use plotters::coord::{Shift, cartesian::Cartesian2d};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

/// The width of every figure, in pixels.
pub(crate) const WIDTH: i32 = 860;
/// About the width of a letter, since no font is at hand to measure.
pub(super) const LETTER: i32 = 7;
const TITLE_HEIGHT: i32 = 34;
const LEGEND_ROW: i32 = 19;
/// The room left of the title, the legend and the names of rows.
pub(crate) const MARGIN: i32 = 16;

// Texts are cut to these numbers of letters.
const LONGEST_LABEL: usize = 56;
const LONGEST_X_LABEL: usize = 100;
const LONGEST_TITLE: usize = 105;
const LONGEST_TEXT: usize = 120;

/// A position from the left and from the top.
pub(crate) type Pixel = (i32, i32);

/// Which part of a text lies at the given point.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Anchor {
    Start,
    Middle,
    End,
}

/// The part of a figure under its title and legend. Writing SVG to memory cannot fail, so
/// the results of drawing are dropped.
pub(crate) struct Canvas<'a>(DrawingArea<SVGBackend<'a>, Shift>);

/// Turns data into a canvas's pixels.
pub(super) struct Frame {
    scales: Cartesian2d<Scale, Scale>,
    origin: Pixel,
}

impl Frame {
    fn area(&self) -> Area {
        let (across, down) = (
            self.scales.get_x_axis_pixel_range(),
            self.scales.get_y_axis_pixel_range(),
        );
        let [top, bottom] = [down.start.min(down.end), down.start.max(down.end)];
        [(across.start, top), (across.end, bottom)]
            .map(|(x, y)| (x - self.origin.0, y - self.origin.1))
    }

    pub(super) fn at(&self, x: f64, y: f64) -> Pixel {
        let (x, y) = self.scales.translate(&(x, y));
        (x - self.origin.0, y - self.origin.1)
    }
}

/// Blanks the characters that XML cannot hold, and cuts the text to `most` letters.
pub(super) fn legible(text: &str, most: usize) -> String {
    let clean = text.chars().map(|c| {
        if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') {
            ' '
        } else {
            c
        }
    });
    if text.chars().count() > most {
        clean.take(most - 1).chain(['…']).collect()
    } else {
        clean.collect()
    }
}

fn font(size: f64) -> TextStyle<'static> {
    // The SVG backend divides sizes by this.
    ("sans-serif", size * 1.24)
        .into_font()
        .color(&Colour::INK.0)
}

fn width_of(text: &str) -> i32 {
    LETTER * text.chars().count().min(LONGEST_LABEL) as i32
}

/// Where each entry of a legend starts. Entries fill a row and then wrap.
fn legend_places(legend: &[(String, Colour)]) -> Vec<Pixel> {
    let mut places = Vec::new();
    let mut x = MARGIN;
    let mut y = TITLE_HEIGHT + LEGEND_ROW / 2;
    for (name, _) in legend {
        if x + width_of(name) + 30 > WIDTH {
            x = MARGIN;
            y += LEGEND_ROW;
        }
        places.push((x, y));
        x += width_of(name) + 34;
    }
    places
}

fn shorten_ticks(scale: &mut Scale, most_letters: usize) {
    for (_, text) in &mut scale.ticks {
        *text = legible(text, most_letters);
    }
}

impl Canvas<'_> {
    /// Makes a figure with a title and a legend. `draw` gets the `height` pixels below them.
    pub(crate) fn figure(
        title: &str,
        legend: &[(String, Colour)],
        height: i32,
        draw: impl FnOnce(&Canvas<'_>),
    ) -> Figure {
        let places = legend_places(legend);
        let top = places
            .last()
            .map_or(TITLE_HEIGHT, |place| place.1 + LEGEND_ROW / 2);
        let mut svg = String::new();
        {
            let whole = Canvas(
                SVGBackend::with_string(&mut svg, (WIDTH as u32, (top + height) as u32)).into(),
            );
            let _ = whole.0.fill(&WHITE);
            let _ = whole
                .0
                .draw_text(&legible(title, LONGEST_TITLE), &font(15.0), (MARGIN, 10));
            for ((name, colour), (x, y)) in legend.iter().zip(places) {
                whole.rectangle((x, y - 5), (x + 14, y + 5), *colour);
                whole.text(&legible(name, LONGEST_LABEL), (x + 20, y), Anchor::Start);
            }
            draw(&Canvas(whole.0.split_vertically(top).1));
            let _ = whole.0.present();
        }
        Figure {
            title: title.to_owned(),
            svg,
        }
    }

    pub(crate) fn rectangle(&self, corner: Pixel, opposite: Pixel, colour: Colour) {
        let _ = self
            .0
            .draw(&Rectangle::new([corner, opposite], colour.0.filled()));
    }

    pub(crate) fn line(&self, points: impl Into<Vec<Pixel>>, colour: Colour, width: u32) {
        let _ = self
            .0
            .draw(&PathElement::new(points, colour.0.stroke_width(width)));
    }

    pub(super) fn dashed_line(&self, points: Vec<Pixel>, colour: Colour) {
        let _ = self.0.draw(&plotters::element::DashedPathElement::new(
            points,
            6,
            5,
            colour.0.stroke_width(1),
        ));
    }

    pub(super) fn area(&self, outline: Vec<Pixel>, colour: Colour) {
        let _ = self.0.draw(&Polygon::new(outline, colour.0.filled()));
    }

    pub(crate) fn dot(&self, centre: Pixel, radius: i32, colour: Colour) {
        let _ = self.0.draw(&Circle::new(centre, radius, colour.0.filled()));
    }

    pub(crate) fn text(&self, text: &str, at: Pixel, anchor: Anchor) {
        self.text_in(Colour::INK, text, at, anchor);
    }

    pub(super) fn text_in(&self, colour: Colour, text: &str, at: Pixel, anchor: Anchor) {
        let across = match anchor {
            Anchor::Start => HPos::Left,
            Anchor::Middle => HPos::Center,
            Anchor::End => HPos::Right,
        };
        let _ = self.0.draw_text(
            &legible(text, LONGEST_TEXT),
            &font(12.0)
                .color(&colour.0)
                .pos(Pos::new(across, VPos::Center)),
            at,
        );
    }

    /// Writes each text by its pixel, with a thin line to it. A pixel without a text is kept clear.
    pub(super) fn labels(&self, frame: &Frame, labels: &[(Pixel, &String)], lines: &[[Pixel; 2]]) {
        let mut placer = Placer::new(frame.area(), labels.iter().map(|&(point, _)| point));
        for &line in lines {
            placer.avoid_line(line);
        }
        for &(point, text) in labels.iter().filter(|(_, text)| !text.is_empty()) {
            let Some(end) = placer.place(point, width_of(text)) else {
                continue;
            };
            let anchor = if end.0 > point.0 {
                Anchor::Start
            } else {
                Anchor::End
            };
            self.line([point, end], Colour::GREY.faded(0.6), 1);
            self.text(&legible(text, LONGEST_LABEL), end, anchor);
        }
    }

    /// Draws the grid and the axes, x and then y. `room` is left free on the right.
    pub(super) fn axes(
        &self,
        [x_label, y_label]: [&str; 2],
        [mut x, mut y]: [Scale; 2],
        room: i32,
    ) -> Frame {
        shorten_ticks(&mut x, LONGEST_LABEL);
        shorten_ticks(&mut y, LONGEST_LABEL);
        let widest_tick = y.ticks.iter().map(|(_, text)| width_of(text)).max();
        let y_label_width = if y_label.is_empty() { 12 } else { 34 };
        let left = widest_tick.unwrap_or(0) + y_label_width;
        let tick_spacing = (WIDTH - left - room) / x.ticks.len().max(1) as i32;
        shorten_ticks(&mut x, (tick_spacing / LETTER).max(10) as usize);
        let mut builder = ChartBuilder::on(&self.0);
        builder
            .margin(8)
            .margin_right(room)
            .x_label_area_size(42)
            .y_label_area_size(left);
        let mut chart = builder
            .build_cartesian_2d(x, y)
            .expect("drawing to memory cannot fail");
        let _ = chart
            .configure_mesh()
            .bold_line_style(Colour::FAINT.0)
            .axis_style(Colour::GREY.0)
            .label_style(font(12.0))
            .x_desc(legible(x_label, LONGEST_X_LABEL))
            .y_desc(legible(y_label, LONGEST_LABEL))
            .draw();
        Frame {
            scales: chart.as_coord_spec().clone(),
            origin: self.0.get_base_pixel(),
        }
    }
}
