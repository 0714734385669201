//! What `compare` shows.

use super::sweep::{DETAILS, scalars};
use super::{in_unit_with_margin, tables, unit_of};
use crate::report::figure::{Axis, Bar, Colour, Figure, Series, Stroke, Unit, bars, lines};
use crate::report::html::{Page, Section, table};
use crate::report::words::{counted, run_headline};
use crate::scenario::{Metric, Scenario};
use crate::study::compare::{Comparison, metric_name};
use crate::study::{repeats::Summary, sweep::Scalars};
use crate::units::{Duration, Share};
use serde::Serialize;
use serde_json::Value;

/// Differences below this are within the error of simulating in chunks.
const MODEL_ERROR: f64 = 0.02;
const MOST_DIFFERENCES: usize = 20;
/// The value of a setting is cut to this many letters.
const LONGEST_SETTING: usize = 40;
const MOST_DRAWN_PAIRS: usize = 500;
const SIDES: [&str; 2] = ["A", "B"];
const HEADER: [&str; 3] = ["", "A", "B"];

#[derive(Serialize)]
pub(crate) struct CompareReport {
    /// What the sides' figures are of. A slowdown has no unit, whatever the keys say.
    metric: Metric,
    ratio: f64,
    ratio_ci95: Option<[f64; 2]>,
    significant: bool,
    pairs: usize,
    a: Side,
    b: Side,
}

#[derive(Serialize)]
struct Side {
    time_s: f64,
    ci95_s: [f64; 2],
}

pub(crate) struct ComparisonView<'a> {
    pub(crate) comparison: Comparison,
    pub(crate) summaries: &'a [Summary<'a>; 2],
    pub(crate) names: [String; 2],
}

impl ComparisonView<'_> {
    pub(crate) fn json(&self) -> CompareReport {
        let Comparison {
            ratio,
            ratio_ci95,
            sides,
            ref pairs,
            ..
        } = self.comparison;
        let [a, b] = sides.map(|side| Side {
            time_s: side.mean_s,
            ci95_s: side.ci95_s,
        });
        CompareReport {
            metric: self.scenarios()[0].metric,
            ratio,
            ratio_ci95,
            significant: self.comparison.is_significant(),
            pairs: pairs.len(),
            a,
            b,
        }
    }

    fn scenarios(&self) -> [&Scenario; 2] {
        self.summaries
            .each_ref()
            .map(|summary| summary.fabric.scenario)
    }

    fn verdict(&self) -> String {
        let Comparison {
            ratio,
            ratio_ci95,
            is_random,
            ref pairs,
            ..
        } = self.comparison;
        let is_significant = self.comparison.is_significant();
        let finding = if ratio_ci95.is_none() {
            "One random draw cannot tell a difference from noise; use --repeats 10.".to_owned()
        } else if !is_significant && is_random {
            "The difference is within the noise.".to_owned()
        } else if !is_significant {
            "They take the same time.".to_owned()
        } else if ratio >= 2.0 {
            format!("A is faster: B takes {ratio:.2} times as long.")
        } else if ratio >= 1.0 {
            format!("A is faster: B takes {} longer.", Share(ratio - 1.0))
        } else {
            format!("B is faster: it takes {} less.", Share(1.0 - ratio))
        };
        let basis = match ratio_ci95 {
            Some([low, high]) if is_random => {
                format!(
                    "95% interval {low:.4} to {high:.4}, from {}",
                    counted(pairs.len() as f64, "paired repeat")
                )
            }
            Some(_) => "nothing in either is random".to_owned(),
            None => "one draw".to_owned(),
        };
        let is_slight = is_significant && (ratio - 1.0).abs() < MODEL_ERROR;
        let caveat = if is_slight {
            "\nThat difference is beyond noise, but within the chunk level's 2% error against the \
             packet level."
        } else {
            ""
        };
        let subject = match self.scenarios()[0].metric {
            Metric::Time => String::new(),
            metric => format!("The metric is the flows' {}. ", metric.name()),
        };
        format!("{subject}{finding}\nB / A = {ratio:.4} ({basis}).{caveat}")
    }

    /// The results side by side, and then the settings that differ.
    fn rows(&self) -> Vec<Vec<String>> {
        let mut rows = self.result_rows();
        rows.extend(self.setting_rows());
        rows
    }

    fn result_rows(&self) -> Vec<Vec<String>> {
        let metric = self.scenarios()[0].metric;
        let (_, write) = unit_of(metric);
        let times = self
            .comparison
            .sides
            .each_ref()
            .map(|side| in_unit_with_margin(side, write));
        let formulas = self
            .summaries
            .each_ref()
            .map(|summary| Duration::readable(summary.analytic_pace_s()));
        let mut rows = vec![
            row("scenario", self.names.clone()),
            row(metric_name(self.scenarios()[0]), times),
        ];
        if metric == Metric::Time {
            rows.push(row("formula", formulas));
        }
        let measured = self.summaries.each_ref().map(scalars);
        for detail in DETAILS {
            let positive = |scalars: &Scalars| {
                let value = scalars.get(detail.column)?.as_f64();
                value.filter(|&value| value > 0.0)
            };
            if let [Some(a), Some(b)] = measured.each_ref().map(positive) {
                rows.push(row(detail.heading, [a, b].map(detail.write)));
            }
        }
        rows
    }

    fn setting_rows(&self) -> Vec<Vec<String>> {
        let [a, b] = self.scenarios().map(settings);
        let only_in_b = b.keys().filter(|key| !a.contains_key(*key));
        let differing: Vec<&String> = a
            .keys()
            .chain(only_in_b)
            .filter(|&key| key != "description" && a.get(key) != b.get(key))
            .collect();
        let mut rows = Vec::new();
        for &key in differing.iter().take(MOST_DIFFERENCES) {
            let values = [setting_cell(a.get(key)), setting_cell(b.get(key))];
            rows.push(row(&crate::error::short_key(key), values));
        }
        if differing.len() > MOST_DIFFERENCES {
            let left_out = differing.len() - MOST_DIFFERENCES;
            rows.push(vec![format!("and {left_out} more")]);
        }
        rows
    }

    pub(crate) fn text(&self) -> String {
        format!(
            "{}\n\n{}\n\n{}",
            run_headline(self.scenarios()[0]),
            self.verdict(),
            table::plain(&HEADER, &self.rows())
        )
    }

    pub(crate) fn page(&self) -> Page {
        let mut section = Section::new("Side by side")
            .figure(&self.means_figure())
            .table(&HEADER, self.rows());
        if self.comparison.pairs.len() > 1 && self.comparison.is_random {
            section = section.figure(&self.repeats_figure());
        }
        let title = format!("{} against {}", self.names[0], self.names[1]);
        let mut page = Page::new(title, self.verdict()).section(section);
        for (side, scenario) in SIDES.into_iter().zip(self.scenarios()) {
            let title = format!("Scenario {side}, resolved");
            page = page.section(Section::scenario(title, scenario));
        }
        page
    }

    fn label(&self, side: usize) -> String {
        format!("{}: {}", SIDES[side], self.names[side])
    }

    fn time_axis(&self) -> Axis {
        Axis::linear(
            metric_name(self.scenarios()[0]),
            unit_of(self.scenarios()[0].metric).0,
        )
    }

    fn means_figure(&self) -> Figure {
        let sides = &self.comparison.sides;
        let bar = |side: usize| Bar {
            interval: Some(sides[side].ci95_s),
            colour: Colour::nth(side),
            ..Bar::new(self.label(side), sides[side].mean_s)
        };
        bars(
            "Means, with 95% intervals",
            self.time_axis(),
            &[bar(0), bar(1)],
        )
    }

    fn repeats_figure(&self) -> Figure {
        let series = |side: usize| {
            let pairs = self.comparison.pairs.iter().take(MOST_DRAWN_PAIRS);
            let points = pairs
                .enumerate()
                .map(|(index, pair)| (index as f64, pair[side]));
            Series::new(self.label(side), points).stroke(Stroke::Points)
        };
        let x = Axis::linear("pair", Unit::Number);
        lines(
            "Repeat by repeat",
            x,
            self.time_axis(),
            &[series(0), series(1)],
        )
    }
}

fn row(name: &str, [a, b]: [String; 2]) -> Vec<String> {
    vec![name.to_owned(), a, b]
}

fn setting_cell(value: Option<&Value>) -> String {
    if value.is_none() {
        return "unset".to_owned();
    }
    tables::cell(value).chars().take(LONGEST_SETTING).collect()
}

/// Every setting by its dotted key.
fn settings(scenario: &Scenario) -> Scalars {
    let value = serde_json::to_value(scenario).unwrap_or_default();
    let mut scalars = Scalars::new();
    tables::flatten("", &without_lists(value), &mut scalars);
    scalars
}

/// Turns each list of tables into a table keyed by index, and any other list into one text.
fn without_lists(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .map(|(key, value)| (key, without_lists(value)))
            .collect(),
        Value::Array(items) if items.iter().all(Value::is_object) => items
            .into_iter()
            .enumerate()
            .map(|(index, item)| (index.to_string(), without_lists(item)))
            .collect(),
        Value::Array(items) => {
            let cells: Vec<String> = items.iter().map(|item| tables::cell(Some(item))).collect();
            cells.join(", ").into()
        }
        scalar => scalar,
    }
}
