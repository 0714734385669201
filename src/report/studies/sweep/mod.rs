//! What `sweep` shows and writes.

mod answer;
mod figures;

use super::margin;
use super::tables::{self, cell, flatten, text_cell};
use crate::load::grid::Grid;
use crate::report::figure::Unit;
use crate::report::html::{Page, Section, table};
use crate::report::run::RunReport;
use crate::report::words::{counted, grouped};
use crate::scenario::Scenario;
use crate::study::repeats::Summary;
use crate::study::sweep::{Record, Scalars};
use crate::units::{Duration, Share};
use serde::Serialize;
use serde_json::Value;
use std::collections::HashSet;

const TABLE: &str = "results.csv";
const PAGE: &str = "report.html";
const FIRST_COLUMNS: [&str; 4] = ["time_s", "ci95_low_s", "ci95_high_s", "analytic_time_s"];
const STEP: Judged = Judged {
    name: "step time",
    columns: [
        "training.step_s",
        "step_ci95_low_s",
        "step_ci95_high_s",
        "analytic.step_s",
    ],
};
const TIME: Judged = Judged {
    name: "time",
    columns: FIRST_COLUMNS,
};
const COST: &str = "network_cost";
const BUSBW: &str = "busbw_bytes_per_s";
const MOST_TEXT_ROWS: usize = 60;
const MOST_PAGE_ROWS: usize = 1000;
const MOST_WARNINGS: usize = 10;

/// A result's heading, its column, and how it is written.
type Detail = (&'static str, &'static str, fn(f64) -> String);

/// What is shown beside the time, where there is any of it.
pub(super) const DETAILS: [Detail; 4] = [
    ("overhead", "training.overhead", |share| {
        Share(share).to_string()
    }),
    ("busbw", BUSBW, |rate| Unit::BytesPerSecond.format(rate)),
    ("network cost", COST, grouped),
    ("failed repeats", "failed_repeats", grouped),
];

/// What points are ranked and drawn by.
#[derive(Clone, Copy)]
struct Judged {
    name: &'static str,
    /// Of its mean, the ends of its interval, and its formula.
    columns: [&'static str; 4],
}

/// The scalars of `run`'s JSON and of the inventory.
pub(crate) fn measure(summary: &Summary<'_>) -> Scalars {
    let first = [
        summary.time.mean_s,
        summary.time.ci95_s[0],
        summary.time.ci95_s[1],
        summary.analytic_time_s(),
    ];
    let mut scalars: Scalars = FIRST_COLUMNS
        .iter()
        .zip(first)
        .map(|(name, value)| (name.to_string(), value.into()))
        .collect();
    let report = serde_json::to_value(RunReport::new(summary, 0)).unwrap_or_default();
    flatten("", &report, &mut scalars);
    scalars.shift_remove("analytic.time_s");
    if summary.timings[0].is_some() {
        scalars.extend([1, 2].map(|end| {
            (
                STEP.columns[end].to_owned(),
                summary.pace.ci95_s[end - 1].into(),
            )
        }));
    }
    flatten(
        "algorithm",
        &report["workloads"][0]["algorithm"],
        &mut scalars,
    );
    for (index, workload) in report["workloads"]
        .as_array()
        .into_iter()
        .filter(|all| all.len() > 1)
        .flatten()
        .enumerate()
    {
        flatten(&format!("workloads.{index}"), workload, &mut scalars);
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
}

pub(crate) struct Results<'a> {
    grid: &'a Grid,
    judged: Judged,
    /// By point; none for one that has not been run.
    pub(crate) records: Vec<Option<Record>>,
    reused: usize,
}

impl<'a> Results<'a> {
    pub(crate) fn new(grid: &'a Grid, records: Vec<Option<Record>>, reused: usize) -> Self {
        let mut finished = records
            .iter()
            .flatten()
            .filter(|record| record.failure.is_none());
        let judged = if finished.all(|record| record.number(STEP.columns[0]).is_some()) {
            STEP
        } else {
            TIME
        };
        Self {
            grid,
            judged,
            records,
            reused,
        }
    }

    pub(crate) fn missing(&self) -> usize {
        self.records
            .iter()
            .filter(|record| record.is_none())
            .count()
    }

    fn failures(&self) -> impl Iterator<Item = (usize, &Record)> {
        self.records
            .iter()
            .enumerate()
            .filter_map(|(point, record)| {
                Some((point, record.as_ref().filter(|r| r.failure.is_some())?))
            })
    }

    fn number(&self, point: usize, column: &str) -> Option<f64> {
        self.records[point].as_ref()?.number(column)
    }

    /// The least and greatest value of a column.
    fn extent(&self, column: &str) -> Option<[f64; 2]> {
        let values = || (0..self.records.len()).filter_map(|point| self.number(point, column));
        Some([values().reduce(f64::min)?, values().reduce(f64::max)?])
    }

    fn time(&self, point: usize) -> Option<f64> {
        self.number(point, self.judged.columns[0])
    }

    fn interval(&self, point: usize) -> Option<[f64; 2]> {
        Some([
            self.number(point, self.judged.columns[1])?,
            self.number(point, self.judged.columns[2])?,
        ])
    }

    fn formula(&self, point: usize) -> Option<f64> {
        self.number(point, self.judged.columns[3])
    }

    fn swept(&self, point: usize) -> impl Iterator<Item = (String, Value)> {
        let values = self.grid.levels(point).map(|level| match level.quantity {
            Some((number, _)) if number.fract() == 0.0 && number.abs() < 9e15 => {
                Value::from(number as i64)
            }
            Some((number, _)) => number.into(),
            None => level.text.clone().into(),
        });
        self.grid
            .dimensions
            .iter()
            .map(|dimension| dimension.name.clone())
            .zip(values)
    }

    pub(crate) fn json(&self) -> SweepReport {
        let (column, missing) = (self.judged.columns[0], self.missing());
        let best = self
            .ranking(0..self.records.len())
            .first()
            .filter(|_| missing == 0)
            .map(|&(point, time_s)| {
                self.swept(point)
                    .chain([(column.to_owned(), time_s.into())])
                    .collect()
            });
        SweepReport {
            points: self.records.len(),
            reused: self.reused,
            failed: self.failures().count(),
            missing,
            best,
        }
    }

    /// What the runs warned of, each said once whatever its figures, and points whose settings cannot be simulated.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let words =
            |text: &str| text.replace(|letter: char| letter.is_ascii_digit() || letter == '.', "");
        let mut points_by_text: Vec<(&String, Vec<usize>, bool)> = Vec::new();
        for (point, record) in self
            .records
            .iter()
            .enumerate()
            .filter_map(|(point, record)| Some((point, record.as_ref()?)))
        {
            for text in record
                .warnings
                .iter()
                .chain(record.failure.iter().filter(|_| record.is_bad_input))
            {
                match points_by_text
                    .iter()
                    .position(|(known, ..)| words(known) == words(text))
                {
                    Some(index) => {
                        let (known, points, varies) = &mut points_by_text[index];
                        points.extend((points.last() != Some(&point)).then_some(point));
                        *varies |= *known != text;
                    }
                    None if points_by_text.len() <= MOST_WARNINGS => {
                        points_by_text.push((text, vec![point], false))
                    }
                    None => {}
                }
            }
        }
        let phrase =
            |(index, (text, points, varies)): (usize, (&String, Vec<usize>, bool))| match points
                .len()
            {
                _ if index == MOST_WARNINGS => {
                    "more points have warnings; `fabricsim run` shows those of one".to_owned()
                }
                several @ 2.. if varies => {
                    format!(
                        "at {}, and alike at {} more: {text}",
                        self.grid.label(points[0]),
                        several - 1
                    )
                }
                all if all == self.records.len() => text.clone(),
                1 => format!("at {}: {text}", self.grid.label(points[0])),
                several => format!(
                    "at {} and {} more: {text}",
                    self.grid.label(points[0]),
                    several - 1
                ),
            };
        points_by_text.into_iter().enumerate().map(phrase).collect()
    }

    fn status(&self, point: usize) -> &str {
        self.records[point].as_ref().map_or("not run", |record| {
            record.failure.as_deref().unwrap_or("ok")
        })
    }

    /// The header and rows of the table for people.
    fn overview(&self, most_rows: usize) -> (Vec<String>, Vec<Vec<String>>) {
        let mut columns = vec![(
            "formula",
            self.judged.columns[3],
            Duration::readable as fn(f64) -> String,
        )];
        columns.extend(DETAILS);
        columns.retain(|(_, column, _)| self.extent(column).is_some_and(|[_, most]| most > 0.0));
        let swept = self
            .grid
            .dimensions
            .iter()
            .map(|dimension| dimension.name.as_str());
        let header = swept
            .chain([self.judged.name, "95%"])
            .chain(columns.iter().map(|column| column.0))
            .chain([""]);
        let row = |point: usize| {
            let time = [
                self.time(point).map(Duration::readable),
                self.interval(point).map(margin),
            ];
            let results = time.into_iter().chain(
                columns
                    .iter()
                    .map(|(_, column, write)| self.number(point, column).map(write)),
            );
            let status = Some(self.status(point))
                .filter(|&status| status != "ok")
                .and_then(|status| status.lines().next());
            let swept = self.grid.levels(point).map(|level| level.text.clone());
            swept
                .chain(
                    results
                        .chain([status.map(str::to_owned)])
                        .map(Option::unwrap_or_default),
                )
                .collect()
        };
        let left_out = (self.records.len() > most_rows).then(|| vec!["...".to_owned()]);
        (
            header.map(str::to_owned).collect(),
            (0..self.records.len().min(most_rows))
                .map(row)
                .chain(left_out)
                .collect(),
        )
    }

    pub(crate) fn text(&self, folder: &std::path::Path, is_merged: bool) -> String {
        let SweepReport {
            points,
            reused,
            failed,
            missing,
            ..
        } = self.json();
        let counts = format!(
            "{}: {reused} reused, {failed} failed",
            counted(points as f64, "point")
        );
        if !is_merged {
            return format!(
                "{counts}, {missing} still to run.\nThe last shard merges; a call without --shard finishes what is missing.\n"
            );
        }
        let ((header, rows), [table, page]) = (
            self.overview(MOST_TEXT_ROWS),
            [TABLE, PAGE].map(|name| folder.join(name)),
        );
        let (table, page) = (table.display(), page.display());
        format!(
            "{}\n\n{}\n{counts}. Wrote {table}, {page} and its figures.\n",
            self.answer(),
            table::plain(&header, &rows)
        )
    }

    fn csv(&self) -> String {
        let swept: Vec<&str> = self
            .grid
            .dimensions
            .iter()
            .map(|dimension| dimension.name.as_str())
            .collect();
        let mut seen: HashSet<&str> = swept.iter().copied().collect();
        let stored = self
            .records
            .iter()
            .flatten()
            .flat_map(|record| record.scalars.keys().map(String::as_str));
        let columns: Vec<&str> = FIRST_COLUMNS
            .into_iter()
            .chain(stored)
            .filter(|column| seen.insert(column))
            .collect();
        let row = |(point, record): (usize, &Option<Record>)| -> Vec<String> {
            let results = columns.iter().map(|column| {
                cell(
                    record
                        .as_ref()
                        .and_then(|record| record.scalars.get(*column)),
                )
            });
            self.swept(point)
                .map(|(_, value)| cell(Some(&value)))
                .chain([text_cell(self.status(point))])
                .chain(results)
                .collect()
        };
        let (header, mut bytes) = ([&swept[..], &["status"], &columns].concat(), Vec::new());
        tables::write(
            &mut bytes,
            &header,
            self.records.iter().enumerate().map(row),
        )
        .expect("rows are as long as the header");
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// `first` is the first point's scenario.
    pub(crate) fn page(&self, title: &str, first: &Scenario) -> Page {
        let figures = figures::figures(self);
        let curves = Section::new("Figures").text(
            "Bands and error bars are 95% intervals of the mean. Failed points are left out.",
        );
        let (header, rows) = self.overview(MOST_PAGE_ROWS);
        Page::new(title, self.answer())
            .sections((!figures.is_empty()).then(|| {
                figures
                    .iter()
                    .map(|(_, figure)| figure)
                    .fold(curves, Section::figure)
            }))
            .section(
                Section::new("Points")
                    .table(&header, rows)
                    .text(format!("{TABLE} has every point and column.")),
            )
            .section(Section::scenario(
                "The first point's resolved scenario",
                first,
            ))
    }

    /// Each file's name and contents.
    pub(crate) fn files(&self, page: Page) -> Vec<(String, String)> {
        let figures = figures::figures(self)
            .into_iter()
            .map(|(name, figure)| (name, figure.svg().to_owned()));
        [
            (TABLE.to_owned(), self.csv()),
            (PAGE.to_owned(), page.render()),
        ]
        .into_iter()
        .chain(figures)
        .collect()
    }
}
