//! Flows' completion times and slowdowns, as JSON, as text and as a section of a page.

use super::figure::{Axis, Series, Stroke, Unit, lines};
use super::html::{Section, table};
use super::words::{Sheet, grouped, workload_name};
use crate::study::repeats::{FlowFigures, FlowStats, Summary};
use crate::units::{Bytes, Duration, significant};
use crate::workload::FlowOutcome;
use serde::Serialize;

const HEADER: [&str; 7] = [
    "flows up to",
    "count",
    "mean",
    "p50",
    "p99",
    "slowdown p50",
    "slowdown p99",
];
const MOST_POINTS: usize = 256;
/// There is a colour for each of this many.
const MOST_WORKLOADS: usize = 8;

#[derive(Debug, Clone, Serialize)]
pub(super) struct FlowReport {
    #[serde(flatten)]
    all: FlowStats,
    by_size: Vec<SizeClass>,
}

#[derive(Debug, Clone, Serialize)]
struct SizeClass {
    up_to_bytes: u64,
    #[serde(flatten)]
    stats: FlowStats,
}

impl FlowReport {
    pub(super) fn of(summary: &Summary<'_>, workload: usize) -> Option<Self> {
        let figures = summary.flow_figures[workload].as_ref()?;
        let class = |(up_to_bytes, stats)| SizeClass { up_to_bytes, stats };
        Some(Self {
            all: figures.all(),
            by_size: figures.by_size().map(class).collect(),
        })
    }
}

/// The figures that the scenario's `metric` could be of, unless there is only one flow.
fn measured<'a>(summary: &'a Summary<'_>) -> Option<&'a FlowFigures> {
    let figures = summary.flow_figures[summary.fabric.scenario.measured_flows()?].as_ref();
    figures.filter(|figures| figures.all().count > 1.0)
}

pub(super) fn details(sheet: &mut Sheet, summary: &Summary<'_>) {
    let Some(figures) = measured(summary) else {
        return;
    };
    let all = figures.all();
    let [mean, p50, p99, p999] =
        [all.mean_s, all.p50_s, all.p99_s, all.p999_s].map(Duration::readable);
    let count = grouped(all.count);
    sheet.line(
        "flows",
        format!("{count} complete in a mean of {mean}; p50 {p50}, p99 {p99}, p99.9 {p999}"),
    );
    let [p50, p99] = [all.slowdown_p50, all.slowdown_p99].map(|times| significant(times, 3));
    sheet.line(
        "slowdown",
        format!("p50 {p50}, p99 {p99} times a flow's time alone"),
    );
    if figures.by_size().len() > 1 {
        sheet.plain(format!(
            "\n{}",
            table::plain(&HEADER, &rows(figures)).trim_end()
        ));
    }
}

fn rows(figures: &FlowFigures) -> Vec<Vec<String>> {
    let row = |(limit, stats): (u64, FlowStats)| {
        let mut row = vec![Bytes::readable(limit as f64), grouped(stats.count)];
        row.extend([stats.mean_s, stats.p50_s, stats.p99_s].map(Duration::readable));
        row.extend([stats.slowdown_p50, stats.slowdown_p99].map(|times| significant(times, 3)));
        row
    };
    figures.by_size().map(row).collect()
}

pub(super) fn section(summary: &Summary<'_>) -> Option<Section> {
    let figures = measured(summary)?;
    let distribution = |title: &str, x: Axis, value: fn(&FlowOutcome) -> f64| {
        let measured =
            (0..summary.flow_figures.len()).filter(|&job| summary.flow_figures[job].is_some());
        let curve = |job: usize| {
            let values = summary.first.jobs[job].flows.iter().map(value);
            Series::new(
                workload_name(summary.fabric.scenario, job),
                cumulative(values.collect()),
            )
            .stroke(Stroke::Solid)
        };
        let series: Vec<Series> = measured.take(MOST_WORKLOADS).map(curve).collect();
        lines(
            title,
            x,
            Axis::linear("share of flows", Unit::Share),
            &series,
        )
    };
    let times = distribution(
        "Completion times, in one repeat",
        Axis::log("completion time", Unit::Seconds),
        FlowOutcome::completion_s,
    );
    let slowdowns = distribution(
        "Slowdowns, in one repeat",
        Axis::log("completion time over the time alone", Unit::Times),
        FlowOutcome::slowdown,
    );
    Some(
        Section::new("The flows")
            .figure(&times)
            .figure(&slowdowns)
            .table(&HEADER, rows(figures)),
    )
}

/// Some of the values, each with the share of all that are no larger. The largest is among them.
fn cumulative(mut values: Vec<f64>) -> Vec<(f64, f64)> {
    values.sort_by(f64::total_cmp);
    let count = values.len();
    let point = |index: usize| (values[index], (index + 1) as f64 / count as f64);
    (0..count)
        .rev()
        .step_by(count.div_ceil(MOST_POINTS))
        .map(point)
        .collect()
}
