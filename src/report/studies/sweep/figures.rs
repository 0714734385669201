//! A sweep's figures. Unless the user chooses, the quantity with the most values is on the x axis.
//! The other dimensions tell curves and panels apart.

use super::{COST, Results};
use crate::load::grid::Dimension;
use crate::load::quantity::Measure;
use crate::report::figure::{
    Axis, Bar, Colour, Dot, Figure, Point, Series, Stroke, Unit, bars, frontier, lines,
};
use crate::report::words::key_in_words;
use std::collections::BTreeMap;

const COST_STEM: &str = "cost";
const MOST_CURVES: usize = 8;
const MOST_PANELS: usize = 12;
const MOST_BARS: usize = 40;
/// Figures whose values keep their ratio to within this factor have the same shape.
const SAME_SHAPE: f64 = 1.02;

/// Whether a file has the name of a figure, such as `time.svg` or `time-2.svg`.
pub(super) fn is_figure(name: &str) -> bool {
    let Some(mut stem) = name.strip_suffix(".svg") else {
        return false;
    };
    if let Some((start, panel)) = stem.rsplit_once('-')
        && panel.parse::<u8>().is_ok()
    {
        stem = start;
    }
    stem == COST_STEM || Plot::ALL.iter().any(|plot| plot.stem() == stem)
}

/// What a figure shows of one point.
struct Reading {
    value: f64,
    interval: Option<[f64; 2]>,
}

/// The points of one curve, each as its x and its index in the sweep.
type Curve = Vec<(f64, usize)>;

/// The result that a figure shows.
#[derive(Clone, Copy, PartialEq)]
enum Plot {
    Time,
    Slowdown,
    Busbw,
}

impl Plot {
    const ALL: [Self; 3] = [Self::Time, Self::Slowdown, Self::Busbw];

    /// The prefix of the plot's file names.
    fn stem(self) -> &'static str {
        match self {
            Self::Time => "time",
            Self::Slowdown => "slowdown",
            Self::Busbw => "busbw",
        }
    }

    fn label(self, results: &Results<'_>) -> &'static str {
        match self {
            Self::Time => results.metric.name,
            Self::Slowdown if results.view.has_baseline() => "time over the baseline's",
            Self::Slowdown => "time over the formula's",
            Self::Busbw => "busbw",
        }
    }

    fn title(self, results: &Results<'_>) -> String {
        match self {
            Self::Slowdown if results.view.has_baseline() => {
                format!("Time against {}", results.view.baseline_label(results.grid))
            }
            Self::Time | Self::Slowdown => capitalised(self.label(results)),
            Self::Busbw => "Bus bandwidth".to_owned(),
        }
    }

    fn unit(self, results: &Results<'_>) -> Unit {
        match self {
            Self::Time => results.metric.unit,
            Self::Slowdown => Unit::Times,
            Self::Busbw => Unit::BytesPerSecond,
        }
    }

    fn y_axis(self, results: &Results<'_>) -> Axis {
        match self {
            Self::Time | Self::Slowdown => Axis::fitting(self.label(results), self.unit(results)),
            Self::Busbw => Axis::linear(self.label(results), self.unit(results)),
        }
    }

    fn reading(self, results: &Results<'_>, point: usize) -> Option<Reading> {
        let time_s = results.time(point)?;
        let interval_s = results.interval(point);
        match self {
            Self::Time => Some(Reading {
                value: time_s,
                interval: interval_s,
            }),
            Self::Slowdown => {
                let reference_s = results.reference(point)?;
                Some(Reading {
                    value: time_s / reference_s,
                    interval: interval_s.map(|ends| ends.map(|end| end / reference_s)),
                })
            }
            Self::Busbw => {
                let rate = results.busbw(point)?;
                let interval = match interval_s {
                    Some([low_s, high_s]) if low_s > 0.0 => {
                        Some([rate * time_s / high_s, rate * time_s / low_s])
                    }
                    _ => None,
                };
                Some(Reading {
                    value: rate,
                    interval,
                })
            }
        }
    }
}

/// Whether a figure's file says nothing that the figure of the time does not.
pub(super) fn repeats_time(results: &Results<'_>, name: &str) -> bool {
    let is_flat = |of: &dyn Fn(usize) -> Option<f64>| {
        let values = || (0..results.records.len()).filter_map(of);
        values().fold(0.0, f64::max) <= SAME_SHAPE * values().fold(f64::INFINITY, f64::min)
    };
    if name.starts_with(Plot::Slowdown.stem()) {
        !results.view.has_baseline()
            && (is_flat(&|point| results.formula(point))
                || is_flat(&|point| Some(results.time(point)? / results.formula(point)?)))
    } else {
        name.starts_with(Plot::Busbw.stem())
            && is_flat(&|point| Some(results.time(point)? * results.busbw(point)?))
    }
}

/// Whether a dimension varies over numbers, which can be placed on an axis.
fn is_quantity(dimension: &Dimension) -> bool {
    let levels = &dimension.levels;
    levels.len() > 1 && levels.iter().all(|level| level.quantity.is_some())
}

/// All figures of a sweep, each with its file name.
pub(super) fn figures(results: &Results<'_>) -> Vec<(String, Figure)> {
    let dimensions = &results.grid.dimensions;
    let widest = (0..dimensions.len()).max_by_key(|&index| {
        (
            is_quantity(&dimensions[index]),
            dimensions[index].levels.len(),
        )
    });
    let across = results.view.across.or(widest).unwrap_or(0);
    let points = results.records.len();
    let mut figures = Vec::new();
    for plot in Plot::ALL {
        if (0..points).all(|point| plot.reading(results, point).is_none()) {
            continue;
        }
        let is_numeric = results.view.counts_gpus || is_quantity(&dimensions[across]);
        let panels = if !is_numeric && points <= MOST_BARS {
            vec![bar_chart(results, plot)]
        } else {
            Curves::new(results, plot, across).figures()
        };
        figures.extend(named(plot.stem(), panels));
    }
    figures.extend(named(COST_STEM, costs(results)));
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
    text[..1].to_uppercase() + &text[1..]
}

/// The point's levels in those of the `dimensions` that vary. Words speak for themselves, but
/// numbers and switches need their key.
fn label(results: &Results<'_>, point: usize, dimensions: &[usize]) -> String {
    let position = results.grid.position(point);
    let mut phrases = Vec::new();
    for &index in dimensions {
        let dimension = &results.grid.dimensions[index];
        let is_shown = dimension.levels.len() > 1 || results.records.len() == 1;
        if !is_shown {
            continue;
        }
        let level = &dimension.levels[position[index]];
        let is_switch = matches!(level.text.as_str(), "true" | "false" | "auto" | "none");
        if level.quantity.is_some() || is_switch {
            let key = key_in_words(&dimension.name);
            phrases.push(format!("{key} {}", level.text));
        } else {
            phrases.push(level.text.clone());
        }
    }
    phrases.join(", ")
}

fn bar_chart(results: &Results<'_>, plot: Plot) -> Figure {
    let dimensions: Vec<usize> = (0..results.grid.dimensions.len()).collect();
    let bar = |point: usize| {
        let reading = plot.reading(results, point)?;
        Some(Bar {
            label: label(results, point, &dimensions),
            value: reading.value,
            interval: reading.interval,
            colour: Colour::nth(results.grid.position(point)[0]),
        })
    };
    let all: Vec<Bar> = (0..results.records.len()).filter_map(bar).collect();
    let axis = Axis::linear(plot.label(results), plot.unit(results));
    bars(&plot.title(results), axis, &all)
}

/// One result drawn as curves, with the role that each dimension has in the figures.
struct Curves<'a> {
    results: &'a Results<'a>,
    plot: Plot,
    /// The dimension on the x axis.
    across: usize,
    /// The dimensions that tell panels apart.
    by_panel: Vec<usize>,
    /// The dimensions that tell the curves of one panel apart.
    by_curve: Vec<usize>,
}

impl<'a> Curves<'a> {
    /// Gives the curves as many of the last dimensions as fit in one panel, and at least one.
    fn new(results: &'a Results<'a>, plot: Plot, across: usize) -> Self {
        let dimensions = &results.grid.dimensions;
        let others: Vec<usize> = (0..dimensions.len())
            .filter(|&index| index != across)
            .collect();
        let combinations = |indices: &[usize]| -> usize {
            indices
                .iter()
                .map(|&index| dimensions[index].levels.len())
                .product()
        };
        let split = (0..others.len())
            .find(|&split| combinations(&others[split..]) <= MOST_CURVES)
            .unwrap_or(others.len().saturating_sub(1));
        Self {
            results,
            plot,
            across,
            by_panel: others[..split].to_vec(),
            by_curve: others[split..].to_vec(),
        }
    }

    fn x_dimension(&self) -> &Dimension {
        &self.results.grid.dimensions[self.across]
    }

    fn x_name(&self) -> String {
        match self.results.view.counts_gpus {
            true => "GPUs".to_owned(),
            false => key_in_words(&self.x_dimension().name),
        }
    }

    fn x_axis(&self) -> Axis {
        let dimension = self.x_dimension();
        match dimension.levels[0].quantity {
            _ if self.results.view.counts_gpus => Axis::fitting(self.x_name(), Unit::Number),
            Some((_, measure)) if is_quantity(dimension) => Axis::fitting(
                key_in_words(&dimension.name),
                unit(measure, &dimension.name),
            ),
            _ => {
                let names = dimension.levels.iter().map(|level| level.text.clone());
                Axis::categories(key_in_words(&dimension.name), names.collect())
            }
        }
    }

    /// The curves of each panel, each sorted by x.
    fn panels(&self) -> Vec<Vec<Curve>> {
        let dimension = self.x_dimension();
        let is_numeric = is_quantity(dimension);
        let mut groups: BTreeMap<Vec<usize>, BTreeMap<Vec<usize>, Curve>> = BTreeMap::new();
        for point in 0..self.results.records.len() {
            let position = self.results.grid.position(point);
            let levels = |indices: &[usize]| indices.iter().map(|&index| position[index]).collect();
            let level = position[self.across];
            let x = match dimension.levels[level].quantity {
                // A failed point has no count, and is not drawn.
                _ if self.results.view.counts_gpus => {
                    self.results.number(point, "gpus").unwrap_or(0.0)
                }
                Some((value, _)) if is_numeric => value,
                _ => level as f64,
            };
            let group = groups.entry(levels(&self.by_panel)).or_default();
            let curve = group.entry(levels(&self.by_curve)).or_default();
            curve.push((x, point));
        }
        let mut panels = Vec::new();
        for group in groups.into_values() {
            let mut curves: Vec<Curve> = group.into_values().collect();
            for curve in &mut curves {
                curve.sort_by(|(a, _), (b, _)| a.total_cmp(b));
            }
            panels.extend(curves.chunks(MOST_CURVES).map(<[Curve]>::to_vec));
        }
        panels
    }

    fn series(&self, curve: &Curve) -> Series {
        let points = curve.iter().filter_map(|&(x, point)| {
            let reading = self.plot.reading(self.results, point)?;
            Some(Point {
                x,
                y: reading.value,
                band: reading.interval,
            })
        });
        let (_, first_point) = curve[0];
        let mut name = label(self.results, first_point, &self.by_curve);
        if name.is_empty() {
            name = "simulated".to_owned();
        }
        Series::new(name, points)
    }

    fn figure(&self, curves: &[Curve]) -> Figure {
        let results = self.results;
        let mut series: Vec<Series> = curves.iter().map(|curve| self.series(curve)).collect();
        if self.plot == Plot::Time && !results.view.has_baseline() {
            series.extend(formulas(results, curves));
        }
        let subject = format!("{} by {}", self.plot.title(results), self.x_name());
        let (_, first_point) = curves[0][0];
        let title = title(results, &subject, first_point, &self.by_panel);
        lines(&title, self.x_axis(), self.plot.y_axis(results), &series)
    }

    fn figures(&self) -> Vec<Figure> {
        self.panels()
            .iter()
            .take(MOST_PANELS)
            .map(|curves| self.figure(curves))
            .collect()
    }
}

/// One dashed line if all curves share their formula, else one in each curve's colour.
fn formulas(results: &Results<'_>, curves: &[Curve]) -> Vec<Series> {
    let formula = |curve: &Curve| {
        curve
            .iter()
            .filter_map(|&(x, point)| Some((x, results.formula(point)?)))
            .collect()
    };
    let dashed = |name: &str, points: Vec<(f64, f64)>, colour: Colour| {
        Series::new(name, points)
            .colour(colour)
            .stroke(Stroke::Dashed)
    };
    let all: Vec<Vec<(f64, f64)>> = curves.iter().map(formula).collect();
    let longest = all
        .iter()
        .max_by_key(|points| points.len())
        .cloned()
        .unwrap_or_default();
    let name = "formula (dashed)";
    let is_shared = all.iter().flatten().all(|point| longest.contains(point));
    if is_shared {
        return vec![dashed(name, longest, Colour::INK)];
    }
    let mut series = Vec::new();
    for (index, points) in all.into_iter().enumerate() {
        series.push(dashed("", points, Colour::nth(index)));
    }
    // A series without points gives them all one entry in the legend.
    series.push(dashed(name, Vec::new(), Colour::INK));
    series
}

fn unit(measure: Measure, key: &str) -> Unit {
    match measure {
        Measure::Number => Unit::Number,
        Measure::Time => Unit::Seconds,
        Measure::Size => Unit::Bytes,
        Measure::Share => Unit::Share,
        Measure::Distance => Unit::Metres,
        Measure::Rate if key.contains("nic") || key.starts_with("fabric") => Unit::LinkRate,
        Measure::Rate => Unit::BytesPerSecond,
    }
}

/// Time against price: a figure for each kind of work, coloured by the first other dimension.
fn costs(results: &Results<'_>) -> Vec<Figure> {
    let (work, design) = results.work_and_design();
    if design.is_empty() || !results.costs_differ() {
        return Vec::new();
    }
    let by_colour = design[0];
    let colours = results.grid.dimensions[by_colour].levels.len();
    let groups = results.groups(&[&work[..], &[by_colour]].concat());
    groups
        .chunks(colours)
        .take(MOST_PANELS)
        .map(|groups| cost_figure(results, groups, &work, &design))
        .collect()
}

/// Draws points that do the same work, in a colour for each of the `groups`.
fn cost_figure(
    results: &Results<'_>,
    groups: &[Vec<usize>],
    work: &[usize],
    design: &[usize],
) -> Figure {
    let mut dots = Vec::new();
    for (group, points) in groups.iter().enumerate() {
        let fitting = points
            .iter()
            .filter(|&&point| results.fits_in_memory(point));
        dots.extend(fitting.filter_map(|&point| {
            Some(Dot {
                expense: results.number(point, COST)?,
                time: results.time(point)?,
                interval: results.interval(point),
                group,
                label: label(results, point, design),
                is_chosen: false,
            })
        }));
    }
    let name_of = |points: &Vec<usize>| label(results, points[0], &design[..1]);
    let names: Vec<String> = groups.iter().take(3 * MOST_CURVES).map(name_of).collect();
    let name = results.metric.name;
    let subject = format!("{} against the network's cost", capitalised(name));
    let least = dots
        .iter()
        .map(|dot| dot.time)
        .reduce(f64::min)
        .unwrap_or(0.0);
    let slower = format!("{name} beyond the least, {}", (results.metric.write)(least));
    let cost = Axis::fitting("network cost", Unit::Count);
    frontier(
        &title(results, &subject, groups[0][0], work),
        cost,
        &slower,
        &names,
        &dots,
    )
}

/// The subject, with the levels of `point` in the `dimensions` that tell figures apart.
fn title(results: &Results<'_>, subject: &str, point: usize, dimensions: &[usize]) -> String {
    let which = label(results, point, dimensions);
    if which.is_empty() {
        subject.to_owned()
    } else {
        format!("{subject}: {which}")
    }
}
