//! Charts with a labelled row for each thing: bars, waterfalls and strips of intervals.

use super::axis::is_drawable;
use super::canvas::{Frame, LETTER};
use super::{Anchor, Axis, Canvas, Colour, Figure};

const ROW_HEIGHT: i32 = 26;
const MOST_HEIGHT: i32 = 760;
const AXIS_HEIGHT: i32 = 58;
/// How far a block reaches above and below the middle of its row, in rows.
const HALF_BLOCK: f64 = 0.36;
/// The room on the right for the value of the longest bar.
const NOTE_WIDTH: i32 = 10 * LETTER;
/// A span that is wider than this many pixels has room for a seam.
const SEAMLESS_WIDTH: i32 = 5;

#[derive(Debug, Clone)]
pub(crate) struct Bar {
    pub(crate) label: String,
    pub(crate) value: f64,
    /// The ends of an error bar.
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
    /// Fills a row between two values. The block is at least a pixel wide and high.
    fn block(&self, row: usize, [start, end]: [f64; 2], colour: Colour) {
        let (left, top) = self.frame.at(start.min(end), row as f64 - HALF_BLOCK);
        let (right, bottom) = self.frame.at(start.max(end), row as f64 + HALF_BLOCK);
        let opposite = (right.max(left + 1), bottom.max(top + 1));
        self.canvas.rectangle((left, top), opposite, colour);
    }

    /// Writes a text in a row, to the right of the value `after`.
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
        let frame = canvas.axes([&axis.label, ""], scales, NOTE_WIDTH);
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
    let values = bars.iter().flat_map(|bar| [bar.value, reach(bar)]);
    chart(title, &[], &axis, labels, values, |rows| {
        for (row, bar) in bars.iter().enumerate() {
            if !is_drawable(bar.value) {
                continue;
            }
            rows.block(row, [0.0, bar.value], bar.colour);
            if let Some([low, high]) = bar.interval
                && low < high
            {
                let left = rows.frame.at(low, row as f64);
                let right = rows.frame.at(high, row as f64);
                rows.canvas.line([left, right], Colour::INK, 2);
            }
            rows.note(row, reach(bar).max(0.0), &axis.unit.format(bar.value));
        }
    })
}

/// One row of [`stacks`]: its label, and a value for each part.
#[cfg(feature = "cli")]
#[derive(serde::Deserialize)]
pub(crate) struct Stack(String, Vec<f64>);

/// Bars made of parts, each with its sum. A part has its value on it if there is room, and is in the
/// legend if any row has it.
#[cfg(feature = "cli")]
pub(crate) fn stacks(title: &str, axis: Axis, parts: &[String], stacks: &[Stack]) -> Figure {
    let lengths = |Stack(_, values): &Stack| -> Vec<(usize, f64)> {
        let values = values.iter().copied().take(parts.len()).enumerate();
        values
            .filter(|&(_, value)| value > 0.0 && is_drawable(value))
            .collect()
    };
    let all: Vec<Vec<(usize, f64)>> = stacks.iter().map(lengths).collect();
    let legend: Vec<_> = (0..parts.len())
        .filter(|&part| all.iter().flatten().any(|&(other, _)| other == part))
        .map(|part| (parts[part].clone(), Colour::nth(part)))
        .collect();
    let labels = stacks.iter().map(|stack| stack.0.clone()).collect();
    let sums = all
        .iter()
        .map(|own| own.iter().map(|&(_, value)| value).sum());
    chart(title, &legend, &axis, labels, sums, |rows| {
        for (row, own) in all.iter().enumerate() {
            let mut start = 0.0;
            for &(part, value) in own {
                let end = start + value;
                rows.block(row, [start, end], Colour::nth(part));
                let [(left, y), (right, _)] = [start, end].map(|x| rows.frame.at(x, row as f64));
                let text = axis.unit.format(value);
                if own.len() > 1 && right - left > LETTER * text.len() as i32 {
                    let middle = ((left + right) / 2, y);
                    rows.canvas
                        .text_in(Colour::ON_COLOUR, &text, middle, Anchor::Middle);
                }
                start = end;
            }
            rows.note(row, start, &axis.unit.format(start));
        }
    })
}

/// The first step is the start, and each later one adds to it or takes away. A last bar, named
/// `total`, is the sum.
pub(crate) fn waterfall(title: &str, axis: Axis, steps: &[(String, f64)], total: &str) -> Figure {
    let mut sum = 0.0;
    let mut levels = vec![sum];
    for (_, step) in steps {
        sum += step;
        levels.push(sum);
    }
    let labels = steps
        .iter()
        .map(|(label, _)| label.clone())
        .chain([total.to_owned()])
        .collect();
    chart(title, &[], &axis, labels, levels.iter().copied(), |rows| {
        for (row, &(_, step)) in steps.iter().enumerate() {
            let before = levels[row];
            let after = levels[row + 1];
            let (colour, sign) = if row == 0 {
                (Colour::GREY, "")
            } else if step < 0.0 {
                (Colour::nth(2), "")
            } else {
                (Colour::nth(1), "+")
            };
            let this_end = rows.frame.at(after, row as f64);
            let next_start = rows.frame.at(after, (row + 1) as f64);
            rows.canvas.line([this_end, next_start], Colour::GREY, 1);
            rows.block(row, [before, after], colour);
            let note = format!("{sign}{}", axis.unit.format(step));
            rows.note(row, before.max(after), &note);
        }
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
    let values = spans.iter().flat_map(|span| [span.start, span.end]);
    chart(title, &legend, &axis, rows, values, |rows| {
        for span in spans {
            rows.block(span.row, [span.start, span.end], Colour::nth(span.kind));
            // A seam lets neighbours of one kind be told apart.
            let (left, _) = rows.frame.at(span.start, 0.0);
            let (right, _) = rows.frame.at(span.end, 0.0);
            if right - left > SEAMLESS_WIDTH {
                rows.block(span.row, [span.start; 2], Colour::FAINT);
            }
        }
    })
}

/// The same over a grey background of other intervals. Only the kinds that occur are in the legend.
pub(crate) fn strips_over(
    title: &str,
    axis: Axis,
    rows: Vec<String>,
    kinds: &[&str],
    spans: &[Span],
    background: &[Span],
) -> Figure {
    let occurring = kinds
        .iter()
        .enumerate()
        .filter(|&(kind, _)| spans.iter().any(|span| span.kind == kind));
    let legend: Vec<_> = occurring
        .map(|(kind, name)| (name.to_string(), Colour::nth(kind)))
        .collect();
    let values = spans.iter().flat_map(|span| [span.start, span.end]);
    chart(title, &legend, &axis, rows, values, |rows| {
        for span in background {
            rows.block(span.row, [span.start, span.end], Colour::GREY.faded(0.3));
        }
        for span in spans {
            rows.block(span.row, [span.start, span.end], Colour::nth(span.kind));
        }
    })
}
