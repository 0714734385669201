//! What `compare` shows.

use super::sweep::{DETAILS, measure};
use super::{headline, tables, with_margin};
use crate::report::figure::{Axis, Bar, Colour, Series, Stroke, Unit, bars, lines};
use crate::report::html::{Page, Section, table};
use crate::report::words::counted;
use crate::scenario::Scenario;
use crate::study::compare::{Comparison, judged_name};
use crate::study::{repeats::Summary, sweep::Scalars};
use crate::units::{Duration, Share};
use serde::Serialize;

/// Differences below this are within the error of simulating in chunks.
const MODEL_ERROR: f64 = 0.02;
const MOST_DIFFERENCES: usize = 20;

#[derive(Serialize)]
pub(crate) struct CompareReport {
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

pub(crate) struct Compared<'a> {
    pub(crate) comparison: Comparison,
    pub(crate) summaries: &'a [Summary<'a>; 2],
    pub(crate) names: [String; 2],
}

impl Compared<'_> {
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
        let finding = match ratio {
            _ if ratio_ci95.is_none() => {
                "One random draw cannot tell a difference from noise; use --repeats 10.".to_owned()
            }
            _ if !self.comparison.is_significant() && is_random => {
                "The difference is within the noise.".to_owned()
            }
            _ if !self.comparison.is_significant() => "They take the same time.".to_owned(),
            2.0.. => format!("A is faster: B takes {ratio:.2} times as long."),
            1.0.. => format!("A is faster: B takes {} longer.", Share(ratio - 1.0)),
            _ => format!("B is faster: it takes {} less.", Share(1.0 - ratio)),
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
        let is_slight = self.comparison.is_significant() && (ratio - 1.0).abs() < MODEL_ERROR;
        let caveat = if is_slight {
            "\nThat is beyond noise, but within the 2% to which chunks stand in for packets."
        } else {
            ""
        };
        format!("{finding}\nB / A = {ratio:.4} ({basis}).{caveat}")
    }

    /// The results side by side, and then the settings that differ.
    fn rows(&self) -> Vec<Vec<String>> {
        let row = |name: &str, [a, b]: [String; 2]| vec![name.to_owned(), a, b];
        let mut rows = vec![
            row("scenario", self.names.clone()),
            row(
                judged_name(self.scenarios()[0]),
                self.comparison.sides.each_ref().map(with_margin),
            ),
        ];
        let measured = self.summaries.each_ref().map(measure);
        let formulas = self
            .summaries
            .each_ref()
            .map(|summary| Duration::readable(summary.analytic_pace_s()));
        rows.push(row("formula", formulas));
        for (name, column, write) in DETAILS {
            if let [Some(a), Some(b)] = measured
                .each_ref()
                .map(|scalars| scalars.get(column)?.as_f64().filter(|&value| value > 0.0))
            {
                rows.push(row(name, [a, b].map(write)));
            }
        }
        let settings = self.scenarios().map(settings);
        let keys = settings[0].keys().chain(
            settings[1]
                .keys()
                .filter(|key| !settings[0].contains_key(*key)),
        );
        let shown = |key: &String| {
            settings.each_ref().map(|side| {
                side.get(key).map_or("unset".to_owned(), |value| {
                    tables::cell(Some(value)).chars().take(40).collect()
                })
            })
        };
        let differing: Vec<&String> = keys
            .filter(|&key| key != "description" && settings[0].get(key) != settings[1].get(key))
            .collect();
        rows.extend(
            differing
                .iter()
                .take(MOST_DIFFERENCES)
                .map(|key| row(&crate::error::short_key(key), shown(key))),
        );
        rows.extend(
            (differing.len() > MOST_DIFFERENCES)
                .then(|| vec![format!("and {} more", differing.len() - MOST_DIFFERENCES)]),
        );
        rows
    }

    pub(crate) fn text(&self) -> String {
        format!(
            "{}\n\n{}\n\n{}",
            headline(self.scenarios()[0]),
            self.verdict(),
            table::plain(&["", "A", "B"], &self.rows())
        )
    }

    pub(crate) fn page(&self) -> Page {
        let (sides, pairs) = (&self.comparison.sides, &self.comparison.pairs);
        let axis = || Axis::linear(judged_name(self.scenarios()[0]), Unit::Seconds);
        let label = |side: usize| format!("{}: {}", ["A", "B"][side], self.names[side]);
        let bar = |side: usize| Bar {
            interval: Some(sides[side].ci95_s),
            colour: Colour::nth(side),
            ..Bar::new(label(side), sides[side].mean_s)
        };
        let mut section = Section::new("Side by side")
            .figure(&bars("Means, with 95% intervals", axis(), &[0, 1].map(bar)))
            .table(&["", "A", "B"], self.rows());
        if pairs.len() > 1 && self.comparison.is_random {
            let series = |side: usize| {
                Series::new(
                    label(side),
                    (0..500)
                        .zip(pairs)
                        .map(|(at, pair)| (f64::from(at), pair[side])),
                )
                .stroke(Stroke::Points)
            };
            section = section.figure(&lines(
                "Repeat by repeat",
                Axis::linear("pair", Unit::Number),
                axis(),
                &[0, 1].map(series),
            ));
        }
        let resolved = ["A", "B"]
            .into_iter()
            .zip(self.scenarios())
            .map(|(side, scenario)| {
                Section::scenario(format!("Scenario {side}, resolved"), scenario)
            });
        Page::new(
            format!("{} against {}", self.names[0], self.names[1]),
            self.verdict(),
        )
        .section(section)
        .sections(resolved)
    }
}

/// Every setting by its dotted key. Lists of tables are indexed, and other lists are one value.
fn settings(scenario: &Scenario) -> Scalars {
    use serde_json::Value;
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
            Value::Array(items) => items
                .iter()
                .map(|item| tables::cell(Some(item)))
                .collect::<Vec<_>>()
                .join(", ")
                .into(),
            scalar => scalar,
        }
    }
    let mut scalars = Scalars::new();
    tables::flatten(
        "",
        &without_lists(serde_json::to_value(scenario).unwrap_or_default()),
        &mut scalars,
    );
    scalars
}
