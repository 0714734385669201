//! What `explain` shows.

use super::{headline, margin};
use crate::report::figure::{Axis, Unit, waterfall};
use crate::report::html::{Page, Section, table};
use crate::scenario::Scenario;
use crate::study::compare::judged_name;
use crate::study::explain::{Explanation, Part};
use crate::units::Duration;
use serde::Serialize;

const ORDER: &str = "Causes are added in this order, on the same random draws. Where two interact, the later is charged.";
const HEADER: [&str; 6] = ["cause", "time", "95%", "share", "", "what it is"];
const BAR_WIDTH: f64 = 24.0;

#[derive(Serialize)]
pub(crate) struct ExplainReport {
    time_s: f64,
    parts: Vec<Cause>,
}

#[derive(Serialize)]
struct Cause {
    cause: &'static str,
    time_s: f64,
    ci95_s: [f64; 2],
}

impl ExplainReport {
    pub(crate) fn new(explanation: &Explanation) -> Self {
        let cause = |part: &Part| Cause {
            cause: part.cause,
            time_s: part.time_s,
            ci95_s: part.ci95_s,
        };
        Self {
            time_s: explanation.time_s,
            parts: explanation.parts.iter().map(cause).collect(),
        }
    }
}

/// The causes that the scenario has, each to the clock's tick.
fn present(explanation: &Explanation) -> impl Iterator<Item = (&Part, f64)> {
    explanation
        .parts
        .iter()
        .filter(|part| part.is_present)
        .map(|part| (part, (part.time_s * 1e12).round() / 1e12))
}

pub(super) fn verdict(explanation: &Explanation) -> String {
    let (total_s, formula_s) = (explanation.time_s, explanation.parts[0].time_s);
    let (formula, gap_s) = (Duration::readable(formula_s), total_s - formula_s);
    let largest = explanation.parts[1..]
        .iter()
        .max_by(|a, b| a.time_s.total_cmp(&b.time_s));
    match largest {
        Some(part) if gap_s > 1e-3 * formula_s => format!(
            "The formula gives {formula}. The simulation takes {} more, and the largest cause is {}, with {}.",
            Duration::readable(gap_s),
            part.cause,
            Duration::readable(part.time_s)
        ),
        _ if gap_s < -1e-3 * formula_s => {
            format!(
                "The formula gives {formula}. The simulation takes {} less.",
                Duration::readable(-gap_s)
            )
        }
        _ => format!("The formula gives {formula}, and the simulation agrees."),
    }
}

fn rows(explanation: &Explanation, draws_bars: bool) -> Vec<Vec<String>> {
    let levels = present(explanation).scan(0.0, |level, (_, step)| {
        Some(*level + step).inspect(|&next| *level = next)
    });
    let highest = levels.fold(f64::MIN_POSITIVE, f64::max);
    let bar = |from: f64, to: f64| {
        let [start, end] = [from.min(to), from.max(to)]
            .map(|level| (level / highest * BAR_WIDTH).round() as usize);
        if draws_bars {
            " ".repeat(start)
                + &if end > start {
                    "#".repeat(end - start)
                } else {
                    "|".to_owned()
                }
        } else {
            String::new()
        }
    };
    let share = |time_s: f64| {
        if explanation.time_s > 0.0 {
            format!("{:.1}%", 100.0 * time_s / explanation.time_s)
        } else {
            String::new()
        }
    };
    let (mut rows, mut level) = (Vec::new(), 0.0);
    for (part, step) in present(explanation) {
        let time = format!(
            "{}{}",
            if rows.is_empty() || step < 0.0 {
                ""
            } else {
                "+"
            },
            Unit::Seconds.format(step)
        );
        rows.push(vec![
            part.cause.to_owned(),
            time,
            margin(part.ci95_s),
            share(step),
            bar(level, level + step),
            part.meaning.to_owned(),
        ]);
        level += step;
    }
    rows.push(vec![
        "simulated".to_owned(),
        Duration::readable(explanation.time_s),
        String::new(),
        share(level),
        bar(0.0, level),
        String::new(),
    ]);
    rows
}

fn caveat(scenario: &Scenario) -> &'static str {
    if scenario.is_random() && scenario.repeats == 1 {
        " This is one random draw; --repeats 20 gives error bars."
    } else {
        ""
    }
}

pub(crate) fn text(explanation: &Explanation, scenario: &Scenario) -> String {
    let table = table::plain(
        &HEADER.map(|name| {
            if name == "time" {
                judged_name(scenario)
            } else {
                name
            }
        }),
        &rows(explanation, true),
    );
    format!(
        "{}\n\n{}{}\n\n{table}\n{ORDER}\n",
        headline(scenario),
        verdict(explanation),
        caveat(scenario)
    )
}

pub(super) fn section(explanation: &Explanation, scenario: &Scenario) -> Section {
    let steps: Vec<_> = present(explanation)
        .map(|(part, step)| (part.cause.to_owned(), step))
        .collect();
    let figure = waterfall(
        "From the formula to the simulation",
        Axis::linear(judged_name(scenario), Unit::Seconds),
        &steps,
        "simulated",
    );
    Section::new("Where the time goes")
        .figure(&figure)
        .table(&HEADER, rows(explanation, false))
        .text(format!("{ORDER}{}", caveat(scenario)))
}

pub(crate) fn page(explanation: &Explanation, scenario: &Scenario) -> Page {
    Page::new(headline(scenario), verdict(explanation))
        .section(section(explanation, scenario))
        .section(Section::scenario("The resolved scenario", scenario))
}
