//! What `formulas` shows.

use super::margin;
use crate::report::figure::{Axis, Bar, Colour, Unit, bars};
use crate::report::html::{Page, Section, table};
use crate::study::formulas::{Case, Finding, Topic, Trial};
use crate::units::{Duration, Share, significant};
use serde::Serialize;

const HEADER: [&str; 6] = ["case", "formula", "simulated", "95%", "gap", ""];

pub(crate) struct Checked(pub(crate) Vec<(Topic, Vec<Trial>)>);

#[derive(Serialize)]
pub(crate) struct FormulasReport<'a> {
    passed: bool,
    rows: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    topic: &'static str,
    case: &'a str,
    analytic_time_s: f64,
    time_s: f64,
    ci95_s: [f64; 2],
    finding: Finding,
    reason: Option<&'static str>,
}

/// Writes a time, keeping tenths of a second in seconds.
fn seconds(time_s: f64) -> String {
    if (0.1..1.0).contains(&time_s) {
        format!("{} s", significant(time_s, 4))
    } else {
        Duration::readable(time_s)
    }
}

fn rows(topic: &Topic, trials: &[Trial]) -> Vec<Vec<String>> {
    let row = |(case, trial): (&Case, &Trial)| {
        let finding = match trial.finding {
            Finding::Holds => "holds".to_owned(),
            Finding::Departs => format!("differs: {}", case.departure.unwrap_or_default()),
            Finding::Fails => format!("FAILS: it should hold within {}", Share(topic.tolerance)),
        };
        // Adding zero turns -0.0 into 0.0.
        let gap = format!("{:+.1}%", (trial.gap() * 1000.0).round() / 10.0 + 0.0);
        vec![
            case.name.clone(),
            seconds(trial.formula_s),
            seconds(trial.simulated.mean_s),
            margin(trial.simulated.mean_s, trial.simulated.ci95_s),
            gap,
            finding,
        ]
    };
    topic.cases.iter().zip(trials).map(row).collect()
}

impl Checked {
    fn count(&self, finding: Finding) -> usize {
        self.0
            .iter()
            .flat_map(|(_, trials)| trials)
            .filter(|trial| trial.finding == finding)
            .count()
    }

    pub(crate) fn passed(&self) -> bool {
        self.count(Finding::Fails) == 0
    }

    fn verdict(&self) -> String {
        let holds = self.count(Finding::Holds);
        let departs = self.count(Finding::Departs);
        let fails = self.count(Finding::Fails);
        format!(
            "The closed forms hold in {holds} cases, differ for a known reason in {departs}, and \
             fail in {fails}."
        )
    }

    pub(crate) fn json(&self) -> FormulasReport<'_> {
        let mut rows = Vec::new();
        for (topic, trials) in &self.0 {
            for (case, trial) in topic.cases.iter().zip(trials) {
                let departs = trial.finding == Finding::Departs;
                rows.push(Row {
                    topic: topic.name,
                    case: &case.name,
                    analytic_time_s: trial.formula_s,
                    time_s: trial.simulated.mean_s,
                    ci95_s: trial.simulated.ci95_s,
                    finding: trial.finding,
                    reason: if departs { case.departure } else { None },
                });
            }
        }
        FormulasReport {
            passed: self.passed(),
            rows,
        }
    }

    pub(crate) fn text(&self) -> String {
        let mut text = String::new();
        for (topic, trials) in &self.0 {
            let table = table::plain(&HEADER, &rows(topic, trials));
            text += &format!("{}: {}\n", topic.name, topic.formula);
            text += &format!("  {}\n{table}\n", topic.setting);
        }
        text + &self.verdict() + "\n"
    }

    pub(crate) fn page(&self) -> Page {
        let sections = self.0.iter().map(|(topic, trials)| section(topic, trials));
        Page::new("Where the closed forms hold", self.verdict()).sections(sections)
    }
}

fn section(topic: &Topic, trials: &[Trial]) -> Section {
    let bar = |(case, trial): (&Case, &Trial)| Bar {
        interval: Some(trial.simulated.ci95_s.map(|end| end / trial.formula_s)),
        colour: match trial.finding {
            Finding::Holds => Colour::nth(0),
            Finding::Fails => Colour::nth(1),
            Finding::Departs => Colour::nth(4),
        },
        ..Bar::new(&case.name, 1.0 + trial.gap())
    };
    let ratios: Vec<Bar> = topic.cases.iter().zip(trials).map(bar).collect();
    let axis = Axis::linear("simulated time over the formula's", Unit::Times);
    Section::new(topic.name)
        .text(format!("Tried on {}.", topic.setting))
        .figure(&bars(topic.formula, axis, &ratios))
        .table(&HEADER, rows(topic, trials))
}
