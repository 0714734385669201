//! A sweep's figures. The quantity with the most values runs across; the other dimensions tell curves and figures apart.

use super::{BUSBW, COST, Results};
use crate::load::grid::Dimension;
use crate::load::quantity::Measure;
use crate::report::figure::{Axis, Bar, Colour, Figure, Point, Series, Stroke, Unit, bars, lines};
use crate::units::Duration;
use std::collections::BTreeMap;

const STEMS: [&str; 4] = ["time", "slowdown", "busbw", "cost"];
const MOST_CURVES: usize = 8;
const MOST_PANELS: usize = 12;
const MOST_BARS: usize = 40;
const MOST_LABELS: usize = 24;

/// Such as `time.svg` and `time-2.svg`.
pub(super) fn is_figure(name: &str) -> bool {
    let stem = name.strip_suffix(".svg").unwrap_or_default();
    STEMS.contains(
        &stem
            .rsplit_once('-')
            .filter(|(_, panel)| panel.parse::<u8>().is_ok())
            .map_or(stem, |(stem, _)| stem),
    )
}

/// A point's value and interval.
type Reading = (f64, Option<[f64; 2]>);
/// Points by their place across.
type Curve = Vec<(f64, usize)>;

/// What runs up a figure.
struct Height<'a> {
    stem: &'static str,
    label: &'static str,
    axis: fn(&'static str, Unit) -> Axis,
    unit: Unit,

    value: Box<dyn Fn(usize) -> Option<Reading> + 'a>,
}

fn heights<'a>(results: &'a Results<'_>) -> Vec<Height<'a>> {
    let time = |point| results.time(point);
    let over_formula = move |point| {
        let formula_s = results
            .formula(point)
            .filter(|&formula_s| formula_s > 0.0)?;
        Some((
            time(point)? / formula_s,
            results
                .interval(point)
                .map(|ends| ends.map(|end| end / formula_s)),
        ))
    };
    let busbw = move |point| {
        let (rate, time_s) = (
            results.number(point, BUSBW).filter(|&rate| rate > 0.0)?,
            time(point)?,
        );
        // The interval is of the whole run's time, which is the first workload's only if there is no other.
        let interval = results
            .interval(point)
            .filter(|[low, _]| *low > 0.0 && results.number(point, "workloads.0.time_s").is_none());
        Some((
            rate,
            interval.map(|[low, high]| [high, low].map(|end| rate * time_s / end)),
        ))
    };
    vec![
        Height {
            stem: STEMS[0],
            label: results.judged.name,
            axis: Axis::fitting,
            unit: Unit::Seconds,
            value: Box::new(move |point| Some((time(point)?, results.interval(point)))),
        },
        Height {
            stem: STEMS[1],
            label: "time over the formula's",
            axis: Axis::fitting,
            unit: Unit::Times,
            value: Box::new(over_formula),
        },
        Height {
            stem: STEMS[2],
            label: "busbw",
            axis: Axis::linear,
            unit: Unit::BytesPerSecond,
            value: Box::new(busbw),
        },
    ]
}

/// Each with its file name.
pub(super) fn figures(results: &Results<'_>) -> Vec<(String, Figure)> {
    let dimensions = &results.grid.dimensions;
    let is_quantity = |dimension: &Dimension| {
        dimension.levels.len() > 1
            && dimension
                .levels
                .iter()
                .all(|level| level.quantity.is_some())
    };
    let across = (0..dimensions.len())
        .max_by_key(|&index| {
            (
                is_quantity(&dimensions[index]),
                dimensions[index].levels.len(),
            )
        })
        .unwrap_or(0);
    let mut figures = Vec::new();
    for height in heights(results)
        .iter()
        .filter(|height| (0..results.records.len()).any(|point| (height.value)(point).is_some()))
    {
        let drawn = match is_quantity(&dimensions[across]) {
            false if results.records.len() <= MOST_BARS => vec![bar_chart(results, height)],
            is_quantity => curves(results, height, across, is_quantity),
        };
        figures.extend(named(height.stem, drawn));
    }
    figures.extend(named(STEMS[3], costs(results)));
    figures
}

fn named(stem: &str, panels: Vec<Figure>) -> impl Iterator<Item = (String, Figure)> {
    let name = move |panel: usize| {
        if panel == 1 {
            format!("{stem}.svg")
        } else {
            format!("{stem}-{panel}.svg")
        }
    };
    (1..).map(name).zip(panels)
}

fn capitalised(text: &str) -> String {
    if text == "busbw" {
        "Bus bandwidth".to_owned()
    } else {
        text[..1].to_uppercase() + &text[1..]
    }
}

/// The point's levels in those of the `dimensions` that vary. Words speak for themselves; numbers need their key.
fn label(
    results: &Results<'_>,
    point: usize,
    dimensions: impl IntoIterator<Item = usize>,
) -> String {
    let position = results.grid.position(point);
    let phrase = |index: usize| {
        let (dimension, level) = (
            &results.grid.dimensions[index],
            &results.grid.dimensions[index].levels[position[index]],
        );
        let is_plain = level.quantity.is_none()
            && !["true", "false", "auto", "none"].contains(&level.text.as_str());
        let key = dimension
            .name
            .rsplit('.')
            .next()
            .filter(|_| !is_plain)
            .map(|key| format!("{key} "))
            .unwrap_or_default();
        (dimension.levels.len() > 1 || results.records.len() == 1)
            .then(|| format!("{key}{}", level.text))
    };
    dimensions
        .into_iter()
        .filter_map(phrase)
        .collect::<Vec<_>>()
        .join(", ")
}

fn bar_chart(results: &Results<'_>, height: &Height<'_>) -> Figure {
    let bar = |point: usize| {
        let ((value, interval), name) = (
            (height.value)(point)?,
            label(results, point, 0..results.grid.dimensions.len()),
        );
        Some(Bar {
            interval,
            colour: Colour::nth(results.grid.position(point)[0]),
            ..Bar::new(name, value)
        })
    };
    let all: Vec<Bar> = (0..results.records.len()).filter_map(bar).collect();
    bars(
        &capitalised(height.label),
        Axis::linear(height.label, height.unit),
        &all,
    )
}

fn curves(
    results: &Results<'_>,
    height: &Height<'_>,
    across: usize,
    is_quantity: bool,
) -> Vec<Figure> {
    let (grid, dimension) = (results.grid, &results.grid.dimensions[across]);
    let others: Vec<usize> = (0..grid.dimensions.len())
        .filter(|&index| index != across)
        .collect();
    let count = |indices: &[usize]| {
        indices
            .iter()
            .map(|&index| grid.dimensions[index].levels.len())
            .product::<usize>()
    };
    let (outer, inner) = others.split_at(
        (0..others.len())
            .find(|&split| count(&others[split..]) <= MOST_CURVES)
            .unwrap_or(others.len().saturating_sub(1)),
    );
    let mut groups: BTreeMap<Vec<usize>, BTreeMap<Vec<usize>, Curve>> = BTreeMap::new();
    for point in 0..results.records.len() {
        let position = grid.position(point);
        let [panel, curve] =
            [outer, inner].map(|indices| indices.iter().map(|&index| position[index]).collect());
        let x = dimension.levels[position[across]]
            .quantity
            .filter(|_| is_quantity)
            .map_or(position[across] as f64, |(x, _)| x);
        groups
            .entry(panel)
            .or_default()
            .entry(curve)
            .or_default()
            .push((x, point));
    }
    let x_axis = || match dimension.levels[0].quantity.filter(|_| is_quantity) {
        Some((_, measure)) => Axis::fitting(&dimension.name, unit(measure, &dimension.name)),
        None => Axis::categories(
            &dimension.name,
            dimension
                .levels
                .iter()
                .map(|level| level.text.clone())
                .collect(),
        ),
    };
    let panels = groups.into_values().flat_map(|curves| {
        curves
            .into_values()
            .collect::<Vec<_>>()
            .chunks(MOST_CURVES)
            .map(<[_]>::to_vec)
            .collect::<Vec<_>>()
    });
    let draw = |mut curves: Vec<Curve>| {
        curves
            .iter_mut()
            .for_each(|curve| curve.sort_by(|a, b| a.0.total_cmp(&b.0)));
        let simulated = curves.iter().map(|curve| {
            let points = curve.iter().filter_map(|&(x, point)| {
                (height.value)(point).map(|(y, band)| Point { x, y, band })
            });
            let name = label(results, curve[0].1, inner.iter().copied());
            Series::new(
                if name.is_empty() {
                    "simulated".to_owned()
                } else {
                    name
                },
                points,
            )
        });
        let mut series: Vec<Series> = simulated.collect();
        if height.stem == STEMS[0] {
            series.extend(formulas(results, &curves));
        }
        let title = title(
            results,
            &format!("{} by {}", capitalised(height.label), dimension.name),
            curves[0][0].1,
            outer,
        );
        lines(
            &title,
            x_axis(),
            (height.axis)(height.label, height.unit),
            &series,
        )
    };
    panels.take(MOST_PANELS).map(draw).collect()
}

/// One dashed line if all curves share their formula, else one in each curve's colour.
fn formulas(results: &Results<'_>, curves: &[Curve]) -> Vec<Series> {
    let formula = |curve: &Curve| {
        curve
            .iter()
            .filter_map(|&(x, point)| Some((x, results.formula(point)?)))
            .collect()
    };
    let all: Vec<Vec<(f64, f64)>> = curves.iter().map(formula).collect();
    let longest = all
        .iter()
        .max_by_key(|points| points.len())
        .cloned()
        .unwrap_or_default();
    let is_shared = all.iter().flatten().all(|point| longest.contains(point));
    let own = all
        .into_iter()
        .enumerate()
        .filter(|_| !is_shared)
        .map(|(index, points)| Series::new("", points).colour(Colour::nth(index)));
    let shared = Series::new(
        "formula (dashed)",
        longest.into_iter().filter(|_| is_shared),
    )
    .colour(Colour::INK);
    own.chain([shared])
        .map(|series| series.stroke(Stroke::Dashed))
        .collect()
}

fn unit(measure: Measure, key: &str) -> Unit {
    match measure {
        Measure::Number => Unit::Number,
        Measure::Time => Unit::Seconds,
        Measure::Size => Unit::Bytes,
        Measure::Share => Unit::Share,
        Measure::Rate if key.contains("nic") || key.starts_with("fabric") => Unit::LinkRate,
        Measure::Rate => Unit::BytesPerSecond,
    }
}

/// Time against price: a figure for each kind of work, coloured by the first of the other dimensions.
fn costs(results: &Results<'_>) -> Vec<Figure> {
    let ((work, design), name) = (results.work_and_design(), results.judged.name);
    let Some(&first) = design
        .first()
        .filter(|_| results.extent(COST).is_some_and(|[low, high]| low < high))
    else {
        return Vec::new();
    };
    let draw = |groups: &[Vec<usize>]| {
        let fastest_s = groups
            .iter()
            .flatten()
            .filter_map(|&point| results.time(point))
            .fold(f64::INFINITY, f64::min);
        let beyond = |time_s: f64| time_s / fastest_s - 1.0;
        let dot = |&point: &usize| {
            let (x, y) = (results.number(point, COST)?, beyond(results.time(point)?));
            let band = results.interval(point).map(|ends| ends.map(beyond));
            Some((
                Point { x, y, band },
                label(results, point, design[1..].iter().copied()),
            ))
        };
        let series = |points: &Vec<usize>| {
            let is_legible = groups.iter().map(Vec::len).sum::<usize>() <= MOST_LABELS;
            let dots = points
                .iter()
                .filter_map(dot)
                .map(|(dot, text)| (dot, if is_legible { text } else { String::new() }));
            Series::labelled(label(results, points[0], [first]), dots)
        };
        let title = title(
            results,
            &format!("{} against the network's cost", capitalised(name)),
            groups[0][0],
            &work,
        );
        let up = Axis::linear(
            format!("{name} beyond the best, {}", Duration::readable(fastest_s)),
            Unit::Share,
        );
        let series: Vec<Series> = groups.iter().take(3 * MOST_CURVES).map(series).collect();
        lines(
            &title,
            Axis::linear("network cost", Unit::Count),
            up,
            &series,
        )
    };
    let groups = results.groups(&[&work[..], &[first]].concat());
    groups
        .chunks(results.grid.dimensions[first].levels.len())
        .take(MOST_PANELS)
        .map(draw)
        .collect()
}

/// With the levels of `point` in the `dimensions` that tell figures apart.
fn title(results: &Results<'_>, subject: &str, point: usize, dimensions: &[usize]) -> String {
    let which = label(results, point, dimensions.iter().copied());
    if which.is_empty() {
        subject.to_owned()
    } else {
        format!("{subject}: {which}")
    }
}
