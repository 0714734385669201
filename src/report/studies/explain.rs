//! What `explain` shows.

use super::margin;
use crate::report::critical_path::{self, PathReport};
use crate::report::figure::{Axis, Unit, waterfall};
use crate::report::html::{Page, Section, table};
use crate::report::training::Figures;
use crate::report::words::{run_headline, workload_name};
use crate::scenario::Scenario;
use crate::study::compare::pace_name;
use crate::study::explain::{Explanation, Part};
use crate::study::repeats::Summary;
use crate::units::Duration;
use serde::Serialize;

const ORDER: &str = "Causes are added in this order, with the same random draws. Where two causes interact, the \
     extra time is attributed to the later one.";
const HEADER: [&str; 6] = ["cause", "time", "95%", "share", "", "what it is"];
const BAR_WIDTH: f64 = 24.0;
/// Within this share of the formula's time, the simulation is said to agree with it.
const AGREEMENT: f64 = 1e-3;

#[derive(Serialize)]
pub(crate) struct ExplainReport {
    time_s: f64,
    parts: Vec<Cause>,
    critical_path: PathReport,
}

#[derive(Serialize)]
struct Cause {
    cause: &'static str,
    time_s: f64,
    ci95_s: [f64; 2],
    /// What the formula of a training step consists of.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    parts: Vec<FormulaPart>,
}

#[derive(Serialize)]
struct FormulaPart {
    cause: String,
    time_s: f64,
}

impl ExplainReport {
    pub(crate) fn new(summary: &Summary<'_>, explanation: &Explanation) -> Self {
        let cause = |part: &Part| Cause {
            cause: part.cause,
            time_s: part.time_s,
            ci95_s: part.ci95_s,
            parts: Vec::new(),
        };
        let mut parts: Vec<Cause> = explanation.parts.iter().map(cause).collect();
        let of_formula = formula_parts(summary).into_iter();
        parts[0].parts = of_formula
            .map(|(cause, time_s)| FormulaPart { cause, time_s })
            .collect();
        Self {
            time_s: explanation.time_s,
            parts,
            critical_path: PathReport::new(summary, explanation),
        }
    }
}

/// The parts of the formula, if a training step is explained.
fn formula_parts(summary: &Summary<'_>) -> Vec<(String, f64)> {
    let figures = Figures::estimated(summary.fabric.scenario, &summary.estimates, 0);
    figures.map(|figures| figures.parts()).unwrap_or_default()
}

/// A row of the waterfall.
struct Step {
    cause: String,
    /// The step's time, rounded to the clock's picosecond.
    time_s: f64,
    margin: String,
    meaning: String,
}

/// The causes that the scenario has, with the formula of a training step in its parts.
fn steps(summary: &Summary<'_>, explanation: &Explanation) -> Vec<Step> {
    let rounded = |time_s: f64| (time_s * 1e12).round() / 1e12;
    let of_formula = formula_parts(summary)
        .into_iter()
        .map(|(cause, time_s)| Step {
            meaning: if cause.ends_with("parallelism") {
                "exposed traffic, by the closed form"
            } else {
                "by the closed form"
            }
            .to_owned(),
            cause,
            time_s: rounded(time_s),
            margin: String::new(),
        });
    let mut steps: Vec<Step> = of_formula.collect();
    let parts = explanation
        .parts
        .iter()
        .skip(usize::from(!steps.is_empty()));
    steps.extend(parts.filter(|part| part.is_present).map(|part| Step {
        cause: part.cause.to_owned(),
        time_s: rounded(part.time_s),
        margin: margin(part.time_s, part.ci95_s),
        meaning: part.meaning.to_owned(),
    }));
    let scenario = summary.fabric.scenario;
    if scenario.workloads.len() > 1 {
        steps[0].meaning += &format!(" of {}", workload_name(scenario, explanation.subject));
    }
    steps
}

/// The worst culprit, and then how far the formula is off.
pub(super) fn answer(summary: &Summary<'_>, explanation: &Explanation) -> String {
    format!(
        "{}\n{}",
        critical_path::sentence(summary, explanation),
        verdict(explanation)
    )
}

fn verdict(explanation: &Explanation) -> String {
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
fn highest_level(steps: &[Step]) -> f64 {
    let mut highest = f64::MIN_POSITIVE;
    let mut level = 0.0;
    for step in steps {
        level += step.time_s;
        highest = highest.max(level);
    }
    highest
}

fn rows(explanation: &Explanation, steps: &[Step], draws_bars: bool) -> Vec<Vec<String>> {
    let highest = highest_level(steps);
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
    for part in steps {
        let step = part.time_s;
        let sign = if rows.is_empty() || step < 0.0 {
            ""
        } else {
            "+"
        };
        let time = format!("{sign}{}", Unit::Seconds.format(step));
        rows.push(vec![
            part.cause.clone(),
            time,
            part.margin.clone(),
            share(step),
            bar(level, level + step),
            part.meaning.clone(),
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

pub(crate) fn text(summary: &Summary<'_>, explanation: &Explanation) -> String {
    let scenario = summary.fabric.scenario;
    let mut header = HEADER;
    header[1] = pace_name(scenario);
    let table = table::plain(
        &header,
        &rows(explanation, &steps(summary, explanation), true),
    );
    format!(
        "{}\n\n{}{}\n\n{}{table}\n{ORDER}\n",
        run_headline(scenario),
        answer(summary, explanation),
        caveat(scenario),
        critical_path::text(summary, explanation),
    )
}

pub(super) fn section(summary: &Summary<'_>, explanation: &Explanation) -> Section {
    let scenario = summary.fabric.scenario;
    let steps = steps(summary, explanation);
    let bars: Vec<_> = steps
        .iter()
        .map(|step| (step.cause.clone(), step.time_s))
        .collect();
    let figure = waterfall(
        "From the formula to the simulation",
        Axis::linear(pace_name(scenario), Unit::Seconds),
        &bars,
        "simulated",
    );
    Section::new("Where the time goes")
        .figure(&figure)
        .table(&HEADER, rows(explanation, &steps, false))
        .text(format!("{ORDER}{}", caveat(scenario)))
}

pub(crate) fn page(summary: &Summary<'_>, explanation: &Explanation) -> Page {
    let scenario = summary.fabric.scenario;
    Page::new(run_headline(scenario), answer(summary, explanation))
        .section(section(summary, explanation))
        .section(critical_path::section(summary, explanation))
        .sections(critical_path::map_section(summary, explanation))
        .section(Section::scenario("The resolved scenario", scenario))
}
