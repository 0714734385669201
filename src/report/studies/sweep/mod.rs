//! What `sweep` shows and writes.

mod answer;
mod figures;
mod view;
mod warnings;

pub(crate) use view::View;

use super::margin;
use super::tables::{self, cell, flatten, text_cell};
use crate::load::grid::Grid;
use crate::report::figure::Unit;
use crate::report::html::{Page, Section, table};
use crate::report::run::RunReport;
use crate::report::words::{counted, grouped};
use crate::scenario::{self, Scenario};
use crate::simulation::Recording;
use crate::study::repeats::{Summary, simulate};
use crate::study::sweep::{Measure, Record, Scalars};
use crate::units::{Duration, Share};
use serde::Serialize;
use serde_json::Value;
use std::collections::HashSet;

pub(crate) const TABLE: &str = "results.csv";
const PAGE: &str = "report.html";
/// Every sweep's results start with these columns.
const FIRST_COLUMNS: [&str; 4] = [TIME.mean, TIME.low, TIME.high, TIME.formula];
const COST: &str = "network_cost";
const BUSBW: &str = "busbw_bytes_per_s";
const FITS: &str = "fits_in_memory";
const OVER_BASELINE: &str = "time_over_baseline";
const MOST_TEXT_ROWS: usize = 60;
const MOST_PAGE_ROWS: usize = 1000;
/// Whole numbers below this, which is just under 2^53, are exact as floats.
const EXACT_INTEGERS: f64 = 9e15;

/// A result that tables show beside the time.
#[derive(Clone, Copy)]
pub(super) struct Detail {
    pub(super) heading: &'static str,
    pub(super) column: &'static str,
    pub(super) write: fn(f64) -> String,
}

/// Each of these is shown only where it is above zero.
pub(super) const DETAILS: [Detail; 4] = [
    Detail {
        heading: "overhead",
        column: "training.overhead",
        write: |share| Share(share).to_string(),
    },
    Detail {
        heading: "busbw",
        column: BUSBW,
        write: |rate| Unit::BytesPerSecond.format(rate),
    },
    Detail {
        heading: "network cost",
        column: COST,
        write: grouped,
    },
    Detail {
        heading: "failed repeats",
        column: "failed_repeats",
        write: grouped,
    },
];

/// The time by which points are ranked and drawn. It names the columns of the mean, of the ends of
/// the mean's 95% interval, and of the formula's value.
#[derive(Clone, Copy)]
struct Metric {
    name: &'static str,
    mean: &'static str,
    low: &'static str,
    high: &'static str,
    formula: &'static str,
    unit: Unit,
    write: fn(f64) -> String,
}

const TIME: Metric = Metric {
    name: "time",
    mean: "time_s",
    low: "ci95_low_s",
    high: "ci95_high_s",
    formula: "analytic_time_s",
    unit: Unit::Seconds,
    write: Duration::readable,
};

const STEP: Metric = Metric {
    name: "step time",
    mean: "training.step_s",
    low: "step_ci95_low_s",
    high: "step_ci95_high_s",
    formula: "analytic.step_s",
    ..TIME
};

/// The column that says which figure of the flows the next one holds.
const FLOW_METRIC: &str = "metric";
const FLOWS: Metric = Metric {
    mean: "metric_value",
    low: "metric_ci95_low",
    high: "metric_ci95_high",
    // No formula gives such a figure, so no record has this column.
    formula: "metric_formula",
    ..TIME
};

impl Metric {
    /// The one that all finished points have.
    fn common<'r>(mut finished: impl Iterator<Item = &'r Record> + Clone) -> Self {
        let of_flows = |record: &Record| record.text(FLOW_METRIC)?.parse::<scenario::Metric>().ok();
        let first = finished.clone().next().and_then(of_flows);
        if let Some(metric) = first
            && finished.clone().all(|record| of_flows(record) == first)
        {
            let (unit, write) = super::unit_of(metric);
            return Self {
                name: metric.name(),
                unit,
                write,
                ..FLOWS
            };
        }
        let all_train = finished.all(|record| record.number(STEP.mean).is_some());
        if all_train { STEP } else { TIME }
    }
}

pub(crate) const MEASURE: Measure = Measure {
    name: "sweep",
    run: |scenario, progress| {
        let summary = simulate(scenario, Recording::default(), progress)?;
        let scalars = scalars(&summary);
        Ok(Record::of(summary, scalars))
    },
};

/// The scalars of `run`'s JSON and of the inventory.
pub(super) fn scalars(summary: &Summary<'_>) -> Scalars {
    let mut scalars = Scalars::new();
    scalars.insert(TIME.mean.to_owned(), summary.time.mean_s.into());
    scalars.insert(TIME.low.to_owned(), summary.time.ci95_s[0].into());
    scalars.insert(TIME.high.to_owned(), summary.time.ci95_s[1].into());
    scalars.insert(TIME.formula.to_owned(), summary.analytic_time_s().into());
    let report = serde_json::to_value(RunReport::new(summary, 0)).unwrap_or_default();
    flatten("", &report, &mut scalars);
    // This value is already among the first columns, under another name.
    scalars.shift_remove("analytic.time_s");
    if summary.timings[0].is_some() {
        scalars.insert(STEP.low.to_owned(), summary.pace.ci95_s[0].into());
        scalars.insert(STEP.high.to_owned(), summary.pace.ci95_s[1].into());
    }
    let mut trainings = summary
        .estimates
        .iter()
        .flat_map(|one| &one.training)
        .peekable();
    if trainings.peek().is_some() {
        let fits = trainings.all(|training| training.fits_in_memory(summary.fabric.scenario));
        scalars.insert(FITS.to_owned(), fits.into());
    }
    let metric = summary.fabric.scenario.metric;
    if metric != scenario::Metric::Time {
        let stats = summary.metric();
        scalars.insert(FLOW_METRIC.to_owned(), metric.to_string().into());
        scalars.insert(FLOWS.mean.to_owned(), stats.mean_s.into());
        scalars.insert(FLOWS.low.to_owned(), stats.ci95_s[0].into());
        scalars.insert(FLOWS.high.to_owned(), stats.ci95_s[1].into());
    }
    let workloads = &report["workloads"];
    flatten("algorithm", &workloads[0]["algorithm"], &mut scalars);
    if let Some(workloads) = workloads.as_array()
        && workloads.len() > 1
    {
        for (index, workload) in workloads.iter().enumerate() {
            flatten(&format!("workloads.{index}"), workload, &mut scalars);
        }
    }
    flatten("", &summary.fabric.topology.inventory(), &mut scalars);
    scalars
}

/// Whether merging may write a file of this name.
pub(crate) fn is_output(name: &str) -> bool {
    name == TABLE || name == PAGE || figures::is_figure(name)
}

#[derive(Serialize)]
pub(crate) struct SweepReport {
    points: usize,
    reused: usize,
    failed: usize,
    /// Points that are still to be run.
    missing: usize,
    best: Option<Scalars>,
    /// Whether that point differs from the next only by noise, or not at all.
    best_is_tied: bool,
}

pub(crate) struct Results<'a> {
    grid: &'a Grid,
    metric: Metric,
    view: View,
    /// The record of each point, or none if it has not been run.
    pub(crate) records: Vec<Option<Record>>,
    reused: usize,
}

impl<'a> Results<'a> {
    pub(crate) fn new(
        grid: &'a Grid,
        records: Vec<Option<Record>>,
        view: View,
        reused: usize,
    ) -> Self {
        let finished = records
            .iter()
            .flatten()
            .filter(|record| record.failure.is_none());
        let mut results = Self {
            grid,
            metric: Metric::common(finished),
            view,
            records,
            reused,
        };
        if results.view.has_baseline() {
            results.add_baseline_column();
        }
        results
    }

    fn add_baseline_column(&mut self) {
        for point in 0..self.records.len() {
            let times_s = self.time(point).zip(self.reference(point));
            if let (Some(record), Some((time_s, baseline_s))) = (&mut self.records[point], times_s)
            {
                (record.scalars).insert(OVER_BASELINE.to_owned(), (time_s / baseline_s).into());
            }
        }
    }

    pub(crate) fn missing(&self) -> usize {
        self.records
            .iter()
            .filter(|record| record.is_none())
            .count()
    }

    fn failed(&self) -> usize {
        self.records
            .iter()
            .flatten()
            .filter(|record| record.failure.is_some())
            .count()
    }

    fn number(&self, point: usize, column: &str) -> Option<f64> {
        self.records[point].as_ref()?.number(column)
    }

    /// The least and greatest value of a column.
    fn extent(&self, column: &str) -> Option<[f64; 2]> {
        let values = || (0..self.records.len()).filter_map(|point| self.number(point, column));
        Some([values().reduce(f64::min)?, values().reduce(f64::max)?])
    }

    fn costs_differ(&self) -> bool {
        self.extent(COST).is_some_and(|[low, high]| low < high)
    }

    fn time(&self, point: usize) -> Option<f64> {
        self.number(point, self.metric.mean)
    }

    fn interval(&self, point: usize) -> Option<[f64; 2]> {
        let low = self.number(point, self.metric.low)?;
        let high = self.number(point, self.metric.high)?;
        Some([low, high])
    }

    /// The first workload's bus bandwidth. It matches the point's time only if there is no other
    /// workload.
    fn busbw(&self, point: usize) -> Option<f64> {
        let is_alone = self.number(point, "workloads.0.time_s").is_none();
        let is_collective = self.number(point, "flow_stats.count").is_none();
        self.number(point, BUSBW)
            .filter(|&rate| rate > 0.0 && is_alone && is_collective)
    }

    /// A figure for the table that people read.
    fn detail(&self, point: usize, column: &str) -> Option<f64> {
        if column == BUSBW {
            self.busbw(point)
        } else {
            self.number(point, column)
        }
    }

    fn formula(&self, point: usize) -> Option<f64> {
        self.number(point, self.metric.formula)
    }

    /// The time that a point is set against: its baseline's, or else the formula's.
    fn reference(&self, point: usize) -> Option<f64> {
        let time_s = match self.view.has_baseline() {
            true => self.time(self.view.baseline_of(self.grid, point)),
            false => self.formula(point),
        };
        time_s.filter(|&time_s| time_s > 0.0)
    }

    fn fits_in_memory(&self, point: usize) -> bool {
        let record = self.records[point].as_ref();
        record.and_then(|record| record.scalars.get(FITS)) != Some(&Value::Bool(false))
    }

    fn swept_keys(&self) -> impl Iterator<Item = &str> {
        self.grid
            .dimensions
            .iter()
            .map(|dimension| dimension.name.as_str())
    }

    /// The point's value for each swept key. Quantities are plain numbers in base units.
    fn swept_values(&self, point: usize) -> impl Iterator<Item = Value> {
        self.grid.levels(point).map(|level| match level.quantity {
            Some((number, _)) if number.fract() == 0.0 && number.abs() < EXACT_INTEGERS => {
                Value::from(number as i64)
            }
            Some((number, _)) => number.into(),
            None => level.text.clone().into(),
        })
    }

    /// The settings and the time of the fastest point, once all have been run.
    fn best_scalars(&self) -> Option<Scalars> {
        if self.missing() > 0 {
            return None;
        }
        let &(point, time_s) = self.ranking(0..self.records.len()).first()?;
        let keys = self.swept_keys().map(str::to_owned);
        let mut scalars: Scalars = keys.zip(self.swept_values(point)).collect();
        scalars.insert(self.metric.mean.to_owned(), time_s.into());
        Some(scalars)
    }

    pub(crate) fn json(&self) -> SweepReport {
        SweepReport {
            points: self.records.len(),
            reused: self.reused,
            failed: self.failed(),
            missing: self.missing(),
            best: self.best_scalars(),
            best_is_tied: self.missing() == 0
                && self.tied(&self.ranking(0..self.records.len())).len() > 1,
        }
    }

    fn status(&self, point: usize) -> &str {
        match &self.records[point] {
            Some(record) => record.failure.as_deref().unwrap_or("ok"),
            None => "not run",
        }
    }

    /// The header and rows of the table for people.
    fn overview(&self, most_rows: usize) -> (Vec<String>, Vec<Vec<String>>) {
        let mut details = vec![match self.view.has_baseline() {
            true => Detail {
                heading: "against the baseline",
                column: OVER_BASELINE,
                write: |ratio| format!("{ratio:.3}×"),
            },
            false => Detail {
                heading: "formula",
                column: self.metric.formula,
                write: Duration::readable,
            },
        }];
        details.extend(DETAILS);
        details.retain(|detail| {
            self.extent(detail.column)
                .is_some_and(|[_, most]| most > 0.0)
        });
        let header = self
            .swept_keys()
            .chain([self.metric.name, "95%"])
            .chain(details.iter().map(|detail| detail.heading))
            .chain([""])
            .map(str::to_owned)
            .collect();
        let mut rows: Vec<Vec<String>> = (0..self.records.len().min(most_rows))
            .map(|point| self.overview_row(point, &details))
            .collect();
        if self.records.len() > most_rows {
            rows.push(vec!["...".to_owned()]);
        }
        (header, rows)
    }

    fn overview_row(&self, point: usize, details: &[Detail]) -> Vec<String> {
        let levels = self.grid.levels(point);
        let mut row: Vec<String> = levels.map(|level| level.text.clone()).collect();
        row.push(self.time(point).map(self.metric.write).unwrap_or_default());
        let spread = self.time(point).zip(self.interval(point));
        row.push(
            spread
                .map(|(time_s, ends_s)| margin(time_s, ends_s))
                .unwrap_or_default(),
        );
        for detail in details {
            let value = self.detail(point, detail.column);
            row.push(value.map(detail.write).unwrap_or_default());
        }
        let remark = match self.status(point) {
            "ok" if self.fits_in_memory(point) => "",
            "ok" => "does not fit in memory",
            status => status.lines().next().unwrap_or_default(),
        };
        row.push(remark.to_owned());
        row
    }

    pub(crate) fn text(&self, folder: Option<&std::path::Path>, is_merged: bool) -> String {
        let points = counted(self.records.len() as f64, "point");
        let counts = format!("{points}: {} reused, {} failed", self.reused, self.failed());
        if !is_merged {
            return format!(
                "{counts}, {} still to run.\nThe last shard to finish merges the results; a call \
                 without --shard finishes what is missing.\n",
                self.missing()
            );
        }
        let (header, rows) = self.overview(MOST_TEXT_ROWS);
        let written = folder.map_or(String::new(), |folder| {
            let [table, page] = [TABLE, PAGE].map(|name| folder.join(name));
            format!(
                " Wrote {}, {} and its figures.",
                table.display(),
                page.display()
            )
        });
        let table = table::plain(&header, &rows);
        format!("{}\n\n{table}\n{counts}.{written}\n", self.answer())
    }

    /// Every column that some point has, in the order of first mention, except the swept keys.
    fn result_columns(&self) -> Vec<&str> {
        let mut seen: HashSet<&str> = self.swept_keys().collect();
        let records = self.records.iter().flatten();
        let stored = records.flat_map(|record| record.scalars.keys().map(String::as_str));
        let mut columns = Vec::new();
        for column in FIRST_COLUMNS.into_iter().chain(stored) {
            if seen.insert(column) {
                columns.push(column);
            }
        }
        columns
    }

    pub(crate) fn csv(&self) -> String {
        let columns = self.result_columns();
        let mut header: Vec<&str> = self.swept_keys().collect();
        header.push("status");
        header.extend(&columns);
        let row = |point: usize| {
            let record = self.records[point].as_ref();
            let swept = self.swept_values(point);
            let mut row: Vec<String> = swept.map(|value| cell(Some(&value))).collect();
            row.push(text_cell(self.status(point)));
            for &column in &columns {
                row.push(cell(record.and_then(|record| record.scalars.get(column))));
            }
            row
        };
        let rows = (0..self.records.len()).map(row);
        let mut bytes = Vec::new();
        tables::write(&mut bytes, &header, rows).expect("rows are as long as the header");
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// `first` is the first point's scenario.
    pub(crate) fn page(&self, title: &str, first: &Scenario) -> Page {
        let mut page = Page::new(title, self.answer());
        let mut figures = figures::figures(self);
        figures.retain(|(name, _)| !figures::repeats_time(self, name));
        if !figures.is_empty() {
            let mut section = Section::new("Figures").text(
                "Bands and error bars are 95% intervals of the mean. Failed points are left out.",
            );
            for (_, figure) in &figures {
                section = section.figure(figure);
            }
            page = page.section(section);
        }
        let (header, rows) = self.overview(MOST_PAGE_ROWS);
        let points = Section::new("Points")
            .table(&header, rows)
            .text(format!("{TABLE} has every point and column."));
        let scenario = Section::scenario("The first point's resolved scenario", first);
        page.section(points).section(scenario)
    }

    /// Each file's name and contents.
    pub(crate) fn files(&self, page: Page) -> Vec<(String, String)> {
        let mut files = vec![
            (TABLE.to_owned(), self.csv()),
            (PAGE.to_owned(), page.render()),
        ];
        for (name, figure) in figures::figures(self) {
            files.push((name, figure.svg().to_owned()));
        }
        files
    }
}
