//! Charts with a labelled row for each thing: bars, waterfalls and strips of intervals.

use super::axis::is_drawable;
use super::canvas::{Frame, LETTER};
use super::{Anchor, Axis, Canvas, Colour, Figure};

const ROW_HEIGHT: i32 = 26;
const MOST_HEIGHT: i32 = 760;
const AXIS_HEIGHT: i32 = 58;

#[derive(Debug, Clone)]
pub(crate) struct Bar {
    pub(crate) label: String,
    pub(crate) value: f64,
    /// Drawn as an error bar.
    pub(crate) interval: Option<[f64; 2]>,
    pub(crate) colour: Colour,
}

impl Bar {
    pub(crate) fn new(label: impl Into<String>, value: f64) -> Self {
        Self {
            label: label.into(),
            value,
            interval: None,
            colour: Colour::nth(0),
        }
    }
}

/// An interval in one row of [`strips`].
#[derive(Debug, Clone, Copy)]
pub(crate) struct Span {
    pub(crate) row: usize,
    pub(crate) start: f64,
    pub(crate) end: f64,
    /// An index into the kinds, which gives the colour.
    pub(crate) kind: usize,
}

struct Rows<'a, 'b> {
    canvas: &'a Canvas<'b>,
    frame: Frame,
}

impl Rows<'_, '_> {
    fn block(&self, row: usize, [start, end]: [f64; 2], colour: Colour) {
        let (top, bottom) = (
            self.frame.at(start.min(end), row as f64 - 0.36),
            self.frame.at(start.max(end), row as f64 + 0.36),
        );
        self.canvas.rectangle(
            top,
            (bottom.0.max(top.0 + 1), bottom.1.max(top.1 + 1)),
            colour,
        );
    }

    fn note(&self, row: usize, after: f64, text: &str) {
        let (x, y) = self.frame.at(after, row as f64);
        self.canvas.text(text, (x + 6, y), Anchor::Start);
    }
}

fn chart(
    title: &str,
    legend: &[(String, Colour)],
    axis: &Axis,
    labels: Vec<String>,
    values: impl Iterator<Item = f64>,
    draw: impl FnOnce(&Rows<'_, '_>),
) -> Figure {
    let height = (ROW_HEIGHT * labels.len().clamp(1, 1000) as i32).min(MOST_HEIGHT) + AXIS_HEIGHT;
    let scales = [
        axis.scale(values),
        Axis::categories("", labels)
            .scale(std::iter::empty())
            .reversed(),
    ];
    Canvas::figure(title, legend, height, |canvas| {
        let frame = canvas.axes([&axis.label, ""], scales, 10 * LETTER);
        draw(&Rows { canvas, frame });
    })
}

/// Horizontal bars from zero, each with its value.
pub(crate) fn bars(title: &str, axis: Axis, bars: &[Bar]) -> Figure {
    let reach = |bar: &Bar| {
        bar.interval
            .map_or(bar.value, |[_, high]| high.max(bar.value))
    };
    let labels = bars.iter().map(|bar| bar.label.clone()).collect();
    chart(
        title,
        &[],
        &axis,
        labels,
        bars.iter().flat_map(|bar| [bar.value, reach(bar)]),
        |rows| {
            for (row, bar) in bars
                .iter()
                .enumerate()
                .filter(|(_, bar)| is_drawable(bar.value))
            {
                rows.block(row, [0.0, bar.value], bar.colour);
                if let Some(ends) = bar.interval.filter(|[low, high]| low < high) {
                    rows.canvas.line(
                        ends.map(|end| rows.frame.at(end, row as f64)),
                        Colour::INK,
                        2,
                    );
                }
                rows.note(row, reach(bar).max(0.0), &axis.unit.format(bar.value));
            }
        },
    )
}

/// The first step is the start, and each later one adds to it or takes away. A last bar, named `total`, is the sum.
pub(crate) fn waterfall(title: &str, axis: Axis, steps: &[(String, f64)], total: &str) -> Figure {
    let mut levels = vec![0.0];
    steps
        .iter()
        .for_each(|(_, step)| levels.push(levels[levels.len() - 1] + step));
    let labels = steps
        .iter()
        .map(|(label, _)| label.clone())
        .chain([total.to_owned()])
        .collect();
    chart(title, &[], &axis, labels, levels.iter().copied(), |rows| {
        for (row, (&(_, step), level)) in steps.iter().zip(levels.windows(2)).enumerate() {
            let (colour, sign) = match step {
                _ if row == 0 => (Colour::GREY, ""),
                ..0.0 => (Colour::nth(2), ""),
                _ => (Colour::nth(1), "+"),
            };
            rows.canvas.line(
                [row, row + 1].map(|row| rows.frame.at(level[1], row as f64)),
                Colour::GREY,
                1,
            );
            rows.block(row, [level[0], level[1]], colour);
            rows.note(
                row,
                level[0].max(level[1]),
                &format!("{sign}{}", axis.unit.format(step)),
            );
        }
        let sum = levels[steps.len()];
        rows.block(steps.len(), [0.0, sum], Colour::nth(0));
        rows.note(steps.len(), sum, &axis.unit.format(sum));
    })
}

/// Intervals in rows, coloured by kind: a Gantt chart, or stacked bars.
pub(crate) fn strips(
    title: &str,
    axis: Axis,
    rows: Vec<String>,
    kinds: &[&str],
    spans: &[Span],
) -> Figure {
    let legend: Vec<_> = kinds
        .iter()
        .enumerate()
        .map(|(kind, name)| (name.to_string(), Colour::nth(kind)))
        .collect();
    chart(
        title,
        &legend,
        &axis,
        rows,
        spans.iter().flat_map(|span| [span.start, span.end]),
        |rows| {
            for span in spans {
                rows.block(span.row, [span.start, span.end], Colour::nth(span.kind));
                // A seam, so that neighbours of one kind can be told apart where there is room.
                let [start, end] = [span.start, span.end].map(|x| rows.frame.at(x, 0.0).0);
                if end - start > 5 {
                    rows.block(span.row, [span.start; 2], Colour::FAINT);
                }
            }
        },
    )
}
