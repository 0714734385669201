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
            Finding::Departs => format!("departs: {}", case.departure.unwrap_or_default()),
            Finding::Fails => format!("FAILS: it should hold within {}", Share(topic.tolerance)),
        };
        let gap = format!("{:+.1}%", (trial.gap() * 1000.0).round() / 10.0 + 0.0);
        vec![
            case.name.clone(),
            seconds(trial.formula_s),
            seconds(trial.simulated.mean_s),
            margin(trial.simulated.ci95_s),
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
        let [holds, departs, fails] =
            [Finding::Holds, Finding::Departs, Finding::Fails].map(|finding| self.count(finding));
        format!(
            "The closed forms hold in {holds} cases, depart for a known reason in {departs}, and fail in {fails}."
        )
    }

    pub(crate) fn json(&self) -> FormulasReport<'_> {
        let rows = self.0.iter().flat_map(|(topic, trials)| {
            topic.cases.iter().zip(trials).map(|(case, trial)| Row {
                topic: topic.name,
                case: &case.name,
                analytic_time_s: trial.formula_s,
                time_s: trial.simulated.mean_s,
                ci95_s: trial.simulated.ci95_s,
                finding: trial.finding,
                reason: case.departure.filter(|_| trial.finding == Finding::Departs),
            })
        });
        FormulasReport {
            passed: self.passed(),
            rows: rows.collect(),
        }
    }

    pub(crate) fn text(&self) -> String {
        let topic = |(topic, trials): &(Topic, Vec<Trial>)| {
            format!(
                "{}: {}\n  {}\n{}\n",
                topic.name,
                topic.formula,
                topic.setting,
                table::plain(&HEADER, &rows(topic, trials))
            )
        };
        self.0.iter().map(topic).collect::<String>() + &self.verdict() + "\n"
    }

    pub(crate) fn page(&self) -> Page {
        let section = |(topic, trials): &(Topic, Vec<Trial>)| {
            let bar = |(case, trial): (&Case, &Trial)| Bar {
                interval: Some(trial.simulated.ci95_s.map(|end| end / trial.formula_s)),
                colour: Colour::nth(match trial.finding {
                    Finding::Holds => 0,
                    Finding::Fails => 1,
                    Finding::Departs => 4,
                }),
                ..Bar::new(&case.name, 1.0 + trial.gap())
            };
            let ratios: Vec<Bar> = topic.cases.iter().zip(trials).map(bar).collect();
            Section::new(topic.name)
                .text(format!("Tried on {}.", topic.setting))
                .figure(&bars(
                    topic.formula,
                    Axis::linear("simulated time over the formula's", Unit::Times),
                    &ratios,
                ))
                .table(&HEADER, rows(topic, trials))
        };
        Page::new("Where the closed forms hold", self.verdict())
            .sections(self.0.iter().map(section))
    }
}
