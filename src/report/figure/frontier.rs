//! Time against expense, with a line through the points that no other beats in both.

use super::{Axis, Colour, Figure, Point, Series, Stroke, Unit, lines};

/// Points that are this many times as far behind as the frontier's slowest are left off.
const FURTHEST: f64 = 3.0;
/// But the figure always reaches this far behind the fastest.
const LEAST_REACH: f64 = 0.1;
/// A step on the frontier that gains less than this share of the figure's height gets no label.
const LEAST_LABELLED_GAIN: f64 = 0.02;

#[derive(serde::Deserialize)]
pub(crate) struct Dot {
    pub(crate) expense: f64,
    pub(crate) time: f64,
    pub(crate) interval: Option<[f64; 2]>,
    /// An index into the names of the groups, which gives the colour.
    pub(crate) group: usize,
    pub(crate) label: String,
    pub(crate) is_chosen: bool,
}

/// From the cheapest on, each dot that is faster than all before it.
fn unbeaten(dots: &[Dot]) -> Vec<&Dot> {
    let mut by_expense: Vec<&Dot> = dots.iter().collect();
    by_expense.sort_by(|a, b| {
        a.expense
            .total_cmp(&b.expense)
            .then(a.time.total_cmp(&b.time))
    });
    by_expense.dedup_by(|next, last| next.time >= last.time);
    by_expense
}

/// The y axis, called `slower`, has the share by which each time is beyond the least.
pub(crate) fn frontier(
    title: &str,
    expense: Axis,
    slower: &str,
    groups: &[String],
    dots: &[Dot],
) -> Figure {
    let line = unbeaten(dots);
    let least = line.last().map_or(1.0, |dot| dot.time);
    let beyond = |time: f64| time / least - 1.0;
    let reach = line
        .first()
        .map_or(0.0, |dot| FURTHEST * beyond(dot.time))
        .max(LEAST_REACH);
    let shown: Vec<&Dot> = dots
        .iter()
        .filter(|dot| beyond(dot.time) <= reach)
        .collect();
    let height = shown.iter().map(|dot| beyond(dot.time)).fold(0.0, f64::max);
    let mut labelled = line.clone();
    labelled.dedup_by(|next, last| {
        beyond(last.time) - beyond(next.time) < LEAST_LABELLED_GAIN * height
    });
    let place = |dot: &Dot| Point {
        x: dot.expense,
        y: beyond(dot.time),
        band: dot
            .interval
            .map(|ends| ends.map(|end| beyond(end).max(0.0))),
    };
    let with_label = |dot: &&Dot| {
        let text = if dot.is_chosen {
            format!("choice: {}", dot.label)
        } else if labelled.iter().any(|other| std::ptr::eq(*other, *dot)) {
            dot.label.clone()
        } else {
            String::new()
        };
        (place(dot), text)
    };

    let corners = line.iter().map(|dot| (dot.expense, beyond(dot.time)));
    let mut series = vec![
        Series::new("frontier", corners)
            .stroke(Stroke::Solid)
            .colour(Colour::GREY),
    ];
    for (group, name) in groups.iter().enumerate() {
        let own: Vec<_> = shown
            .iter()
            .filter(|dot| dot.group == group)
            .map(with_label)
            .collect();
        if !own.is_empty() {
            series.push(Series::labelled(name, own).colour(Colour::nth(group)));
        }
    }
    let title = match dots.len() - shown.len() {
        0 => title.to_owned(),
        off => format!("{title} ({off} far slower left off)"),
    };
    lines(&title, expense, Axis::linear(slower, Unit::Share), &series)
}
