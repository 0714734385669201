//! A surface with a title and a legend, drawn on in pixels.

use super::Figure;
use super::axis::Scale;
use plotters::coord::{Shift, cartesian::Cartesian2d};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

/// Of every figure, in pixels.
pub(crate) const WIDTH: i32 = 860;
/// About the width of a letter, since no font is at hand to measure.
pub(super) const LETTER: i32 = 7;
const TITLE_HEIGHT: i32 = 34;
const LEGEND_ROW: i32 = 19;
const LONGEST_LABEL: usize = 56;

type Pixel = (i32, i32);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Colour(RGBAColor);

impl Colour {
    pub(crate) const INK: Self = Self::hex(0x222222);
    pub(crate) const PAPER: Self = Self::hex(0xffffff);
    pub(crate) const GREY: Self = Self::hex(0x8a8f98);
    pub(crate) const FAINT: Self = Self::hex(0xe4e6ea);

    const fn hex(rgb: u32) -> Self {
        Self(RGBAColor(
            (rgb >> 16) as u8,
            (rgb >> 8) as u8,
            rgb as u8,
            1.0,
        ))
    }

    /// Blue, red, green, purple, orange and so on: Okabe and Ito's colours, which colour-blind readers tell apart.
    pub(crate) fn nth(index: usize) -> Self {
        const PALETTE: [u32; 8] = [
            0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7, 0xe69f00, 0x56b4e9, 0x000000, 0xb8ab00,
        ];
        Self::hex(PALETTE[index % PALETTE.len()])
    }

    /// From blue at 0 through yellow to red at 1.
    pub(crate) fn heat(share: f64) -> Self {
        let (cool, warm, hot) = (
            [116.0, 173.0, 209.0],
            [240.0, 190.0, 60.0],
            [190.0, 30.0, 45.0],
        );
        let position = 2.0 * share.clamp(0.0, 1.0);
        let (from, to, part) = if position < 1.0 {
            (cool, warm, position)
        } else {
            (warm, hot, position - 1.0)
        };
        let [red, green, blue] =
            [0, 1, 2].map(|index| (from[index] + (to[index] - from[index]) * part) as u8);
        Self(RGBAColor(red, green, blue, 1.0))
    }

    pub(crate) fn faded(self, opacity: f64) -> Self {
        Self(self.0.mix(opacity))
    }
}

/// Which part of a text lies at the given point.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Anchor {
    Start,
    Middle,
}

/// The part of a figure under its title and legend. Writing SVG to memory cannot fail, so results are dropped.
pub(crate) struct Canvas<'a>(DrawingArea<SVGBackend<'a>, Shift>);

/// Turns data into a canvas's pixels.
pub(super) struct Frame {
    scales: Cartesian2d<Scale, Scale>,
    origin: Pixel,
}

impl Frame {
    pub(super) fn at(&self, x: f64, y: f64) -> Pixel {
        let (x, y) = self.scales.translate(&(x, y));
        (x - self.origin.0, y - self.origin.1)
    }
}

/// Without the characters that XML cannot hold, and cut to `most` letters.
fn legible(text: &str, most: usize) -> String {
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

impl Canvas<'_> {
    /// `height` is that of the part that `draw` gets.
    pub(crate) fn figure(
        title: &str,
        legend: &[(String, Colour)],
        height: i32,
        draw: impl FnOnce(&Canvas<'_>),
    ) -> Figure {
        let (mut places, mut next) = (Vec::new(), (16, TITLE_HEIGHT + LEGEND_ROW / 2));
        for (name, _) in legend {
            if next.0 + width_of(name) + 30 > WIDTH {
                next = (16, next.1 + LEGEND_ROW);
            }
            places.push(next);
            next.0 += width_of(name) + 34;
        }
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
                .draw_text(&legible(title, 105), &font(15.0), (16, 10));
            for ((name, colour), (x, y)) in legend.iter().zip(places) {
                whole.rectangle((x, y - 5), (x + 14, y + 5), *colour);
                whole.text(&legible(name, LONGEST_LABEL), (x + 20, y), Anchor::Start);
            }
            draw(&Canvas(whole.0.split_vertically(top).1));
            let _ = whole.0.present();
        }
        Figure { svg }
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
        let across = match anchor {
            Anchor::Start => HPos::Left,
            Anchor::Middle => HPos::Center,
        };
        let _ = self.0.draw_text(
            &legible(text, 120),
            &font(12.0).pos(Pos::new(across, VPos::Center)),
            at,
        );
    }

    /// Writes each text once by its pixel, further off where it would cover another.
    pub(super) fn labels<'t>(&self, labels: impl Iterator<Item = (Pixel, &'t String)>) {
        let mut written: Vec<(Pixel, Pixel, &String)> = Vec::new();
        for (pixel, text) in labels.filter(|(_, text)| !text.is_empty()) {
            if written.iter().any(|&(of, _, same)| {
                same == text && (of.0 - pixel.0).abs() + (of.1 - pixel.1).abs() < 12
            }) {
                continue;
            }
            let mut at = (
                (pixel.0 - width_of(text) / 2).min(WIDTH - width_of(text)),
                if pixel.1 < 60 {
                    pixel.1 + 14
                } else {
                    pixel.1 - 14
                },
            );
            let covers = |at: Pixel, &(_, other, words): &(Pixel, Pixel, &String)| {
                (at.1 - other.1).abs() < 13
                    && at.0 < other.0 + width_of(words)
                    && other.0 < at.0 + width_of(text)
            };
            while written.iter().any(|label| covers(at, label)) {
                at.1 += if pixel.1 < 60 { 13 } else { -13 };
            }
            self.text(&legible(text, LONGEST_LABEL), at, Anchor::Start);
            written.push((pixel, at, text));
        }
    }

    /// Draws the axes, labelled across and up, and the grid. `room` is left free on the right.
    pub(super) fn axes(&self, labels: [&str; 2], mut scales: [Scale; 2], room: i32) -> Frame {
        for scale in &mut scales {
            scale
                .ticks
                .iter_mut()
                .for_each(|(_, text)| *text = legible(text, LONGEST_LABEL));
        }
        let [mut x, y] = scales;
        let left = y
            .ticks
            .iter()
            .map(|(_, text)| width_of(text))
            .max()
            .unwrap_or(0);
        let left = left + if labels[1].is_empty() { 12 } else { 34 };
        let fitting =
            ((WIDTH - left - room) / x.ticks.len().max(1) as i32 / LETTER).max(10) as usize;
        x.ticks
            .iter_mut()
            .for_each(|(_, text)| *text = legible(text, fitting));
        let mut builder = ChartBuilder::on(&self.0);
        builder
            .margin(8)
            .margin_right(room)
            .x_label_area_size(42)
            .y_label_area_size(left);
        let mut chart = builder
            .build_cartesian_2d(x, y)
            .expect("drawing to memory cannot fail");
        let _ = (chart
            .configure_mesh()
            .bold_line_style(Colour::FAINT.0)
            .axis_style(Colour::GREY.0))
        .label_style(font(12.0))
        .x_desc(legible(labels[0], 100))
        .y_desc(legible(labels[1], LONGEST_LABEL))
        .draw();
        Frame {
            scales: chart.as_coord_spec().clone(),
            origin: self.0.get_base_pixel(),
        }
    }
}
