//! What `explain` shows.

use super::margin;
use crate::report::figure::{Axis, Unit, waterfall};
use crate::report::html::{Page, Section, table};
use crate::report::words::headline;
use crate::scenario::Scenario;
use crate::study::compare::pace_name;
use crate::study::explain::{Explanation, Part};
use crate::units::Duration;
use serde::Serialize;

const ORDER: &str = "Causes are added in this order, on the same random draws. Where two interact, \
                     the later is charged.";
const HEADER: [&str; 6] = ["cause", "time", "95%", "share", "", "what it is"];
const BAR_WIDTH: f64 = 24.0;
/// Within this share of the formula's time, the simulation is said to agree with it.
const AGREEMENT: f64 = 1e-3;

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

/// The causes that the scenario has, each with its time rounded to the clock's picosecond.
fn present(explanation: &Explanation) -> impl Iterator<Item = (&Part, f64)> {
    explanation
        .parts
        .iter()
        .filter(|part| part.is_present)
        .map(|part| (part, (part.time_s * 1e12).round() / 1e12))
}

pub(super) fn verdict(explanation: &Explanation) -> String {
    let formula_s = explanation.parts[0].time_s;
    let formula = Duration::readable(formula_s);
    let gap_s = explanation.time_s - formula_s;
    let largest = explanation.parts[1..]
        .iter()
        .max_by(|a, b| a.time_s.total_cmp(&b.time_s));
    match largest {
        Some(part) if gap_s > AGREEMENT * formula_s => format!(
            "The formula gives {formula}. The simulation takes {} more, and the largest cause \
             is {}, with {}.",
            Duration::readable(gap_s),
            part.cause,
            Duration::readable(part.time_s)
        ),
        _ if gap_s < -AGREEMENT * formula_s => {
            format!(
                "The formula gives {formula}. The simulation takes {} less.",
                Duration::readable(-gap_s)
            )
        }
        _ => format!("The formula gives {formula}, and the simulation agrees."),
    }
}

/// A waterfall's bar in text, between two shares of the full width.
fn text_bar(from: f64, to: f64) -> String {
    let start = (from.min(to) * BAR_WIDTH).round() as usize;
    let end = (from.max(to) * BAR_WIDTH).round() as usize;
    let indent = " ".repeat(start);
    if end > start {
        indent + &"#".repeat(end - start)
    } else {
        indent + "|"
    }
}

/// The highest sum that the causes reach as they are added. It is positive, to be a divisor.
fn highest_level(explanation: &Explanation) -> f64 {
    let mut highest = f64::MIN_POSITIVE;
    let mut level = 0.0;
    for (_, step) in present(explanation) {
        level += step;
        highest = highest.max(level);
    }
    highest
}

fn rows(explanation: &Explanation, draws_bars: bool) -> Vec<Vec<String>> {
    let highest = highest_level(explanation);
    let bar = |from: f64, to: f64| {
        if draws_bars {
            text_bar(from / highest, to / highest)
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
    let mut rows = Vec::new();
    let mut level = 0.0;
    for (part, step) in present(explanation) {
        let sign = if rows.is_empty() || step < 0.0 {
            ""
        } else {
            "+"
        };
        let time = format!("{sign}{}", Unit::Seconds.format(step));
        rows.push(vec![
            part.cause.to_owned(),
            time,
            margin(part.time_s, part.ci95_s),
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
    if scenario.is_random() && scenario.repeats == 1 && scenario.within.is_none() {
        " This is one random draw; --repeats 20 gives error bars."
    } else {
        ""
    }
}

pub(crate) fn text(explanation: &Explanation, scenario: &Scenario) -> String {
    let mut header = HEADER;
    header[1] = pace_name(scenario);
    let table = table::plain(&header, &rows(explanation, true));
    format!(
        "{}\n\n{}{}\n\n{table}\n{ORDER}\n",
        headline(scenario, 0),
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
        Axis::linear(pace_name(scenario), Unit::Seconds),
        &steps,
        "simulated",
    );
    Section::new("Where the time goes")
        .figure(&figure)
        .table(&HEADER, rows(explanation, false))
        .text(format!("{ORDER}{}", caveat(scenario)))
}

pub(crate) fn page(explanation: &Explanation, scenario: &Scenario) -> Page {
    Page::new(headline(scenario, 0), verdict(explanation))
        .section(section(explanation, scenario))
        .section(Section::scenario("The resolved scenario", scenario))
}
