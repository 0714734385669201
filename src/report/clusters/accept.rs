//! What `accept` prints, and its page.

use super::accept_verdict::{causes_caption, conclusion, model_error, percent, to_test, verdict};
use super::hosts;
use crate::report::figure::{Axis, Figure, Series, Stroke, Unit, lines};
use crate::report::html::{Page, Section, table};
use crate::report::words::counted;
use crate::scenario::Scenario;
use crate::study::accept::trial::{Compared, Trial};
use crate::study::accept::{Acceptance, Criteria, Diagnosis, Finding};
use crate::units::Duration;

const ROW_HEADER: [&str; 8] = [
    "size",
    "measured",
    "simulated",
    "busbw GB/s",
    "simulated",
    "delivered",
    "needed",
    "",
];
const CAUSE_HEADER: [&str; 3] = ["misfit", "", "cause"];
const PLOT_WIDTH: usize = 24;
/// With logs from many sets of hosts, only this many tables are shown.
const MOST_TABLES_OF_HOSTS: usize = 3;
/// A figure's title names the hosts of a run on at most this many.
const MOST_NAMED_HOSTS: usize = 3;

/// The tables to show. Those of many sets of hosts are summed up, and a few slow ones stand for all.
fn shown<'r, 'a>(result: &'r Acceptance<'a>) -> Vec<&'r Trial<'a>> {
    let mut trials: Vec<&Trial<'_>> = result.trials.iter().collect();
    if result.hosts.is_some() && trials.len() > MOST_TABLES_OF_HOSTS {
        trials.sort_by_key(|trial| !result.criteria.is_slow(trial));
        trials.truncate(MOST_TABLES_OF_HOSTS);
    }
    trials
}

pub(crate) fn text(scenario: &Scenario, result: &Acceptance<'_>) -> String {
    let mut text = String::new();
    for trial in shown(result) {
        let mut rows = rows(trial, result.criteria);
        for (row, bar) in rows.iter_mut().zip(plot(trial)) {
            row.push(bar);
        }
        let header = [&ROW_HEADER[..], &["# measured, | simulated"]].concat();
        text += &format!("{}\n{}\n", title(trial), table::plain(&header, &rows));
    }
    if let Some(hosts) = &result.hosts {
        text += &hosts::matrix_text(hosts);
    }
    text += &format!("{}\n{}\n", verdict(result), model_error(scenario, result));
    if let Some(diagnosis) = &result.diagnosis {
        text += &format!("\n{}\n", causes_caption(diagnosis));
        if !diagnosis.findings.is_empty() {
            text += &table::plain(&CAUSE_HEADER, &cause_rows(diagnosis));
        }
        text += &format!("\n{}\n", conclusion(result, diagnosis));
        for finding in to_test(diagnosis) {
            text += &format!("  {}: {}\n", finding.name, finding.test);
        }
    }
    text
}

pub(crate) fn page(scenario: &Scenario, result: &Acceptance<'_>) -> Page {
    let criteria = result.criteria;
    let trust = Section::new("How far to trust this").text(model_error(scenario, result));
    let diagnosis = result.diagnosis.as_ref();
    let mut page = Page::new("Acceptance test", verdict(result))
        .sections(diagnosis.map(|diagnosis| causes_section(result, diagnosis)))
        .sections(result.hosts.as_ref().map(hosts::section))
        .section(trust);
    for trial in shown(result) {
        let section = Section::new(title(trial))
            .figure(&figure(trial, criteria))
            .table(&ROW_HEADER, rows(trial, criteria));
        page = page.section(section);
    }
    page.section(Section::scenario("The design", scenario))
}

fn causes_section(result: &Acceptance<'_>, diagnosis: &Diagnosis) -> Section {
    let section = Section::new("Possible causes")
        .text(causes_caption(diagnosis))
        .text(conclusion(result, diagnosis));
    if diagnosis.findings.is_empty() {
        return section;
    }
    let mut rows = cause_rows(diagnosis);
    for (row, finding) in rows.iter_mut().zip(&diagnosis.findings) {
        row.push(finding.test.to_owned());
    }
    let header = [&CAUSE_HEADER[..], &["test"]].concat();
    section.table(&header, rows)
}

fn title(trial: &Trial<'_>) -> String {
    let nodes = counted(trial.nodes().len() as u32, "node");
    let gpus = counted(trial.ranks(), "GPU");
    let mut title = format!("{} on {gpus} in {nodes} ({})", trial.op(), trial.place);
    if !trial.from_log.is_empty() {
        title += &format!(", with {} as in the log", trial.from_log.join(", "));
    }
    title
}

fn measured_busbw(trial: &Trial<'_>, compared: &Compared<'_>) -> f64 {
    trial.busbw(compared.row.size, compared.row.time_s)
}

fn simulated_busbw(trial: &Trial<'_>, compared: &Compared<'_>) -> f64 {
    trial.busbw(compared.row.size, compared.simulated_s)
}

fn rows(trial: &Trial<'_>, criteria: Criteria) -> Vec<Vec<String>> {
    let row = |compared: &Compared<'_>| {
        let mark = if compared.row.wrong > 0.0 {
            "WRONG"
        } else if criteria.is_too_slow(compared) {
            "SLOW"
        } else if criteria.covers(compared.row) {
            "ok"
        } else {
            ""
        };
        let needed = if criteria.covers(compared.row) {
            percent(1.0 - criteria.tolerance_of(compared))
        } else {
            String::new()
        };
        vec![
            compared.row.size.to_string(),
            Duration::readable(compared.row.time_s),
            Duration::readable(compared.simulated_s),
            format!("{:.2}", measured_busbw(trial, compared) / 1e9),
            format!("{:.2}", simulated_busbw(trial, compared) / 1e9),
            percent(compared.delivered()),
            needed,
            mark.to_owned(),
        ]
    };
    trial.rows.iter().map(row).collect()
}

/// For each row, a bar of the measured bandwidth with a tick at the simulated one.
fn plot(trial: &Trial<'_>) -> impl Iterator<Item = String> {
    let mut top = f64::MIN_POSITIVE;
    for compared in &trial.rows {
        top = top.max(measured_busbw(trial, compared));
        top = top.max(simulated_busbw(trial, compared));
    }
    let column_of = move |rate: f64| (rate / top * PLOT_WIDTH as f64).round() as usize;
    trial.rows.iter().map(move |compared| {
        let bar = column_of(measured_busbw(trial, compared));
        let tick = column_of(simulated_busbw(trial, compared));
        let cell = |column: usize| {
            if column == tick {
                '|'
            } else if column < bar {
                '#'
            } else {
                ' '
            }
        };
        (0..=PLOT_WIDTH).map(cell).collect()
    })
}

fn figure(trial: &Trial<'_>, criteria: Criteria) -> Figure {
    let mut rows: Vec<&Compared<'_>> = trial
        .rows
        .iter()
        .filter(|compared| compared.row.size.0 > 0)
        .collect();
    rows.sort_by_key(|compared| compared.row.size);
    let mut measured = Vec::new();
    let mut simulated = Vec::new();
    let mut limit = Vec::new();
    for compared in rows {
        let size = compared.row.size.0 as f64;
        let expected = simulated_busbw(trial, compared);
        measured.push((size, measured_busbw(trial, compared)));
        simulated.push((size, expected));
        if criteria.covers(compared.row) {
            limit.push((size, expected * (1.0 - criteria.tolerance_of(compared))));
        }
    }
    let series = [
        Series::new("measured", measured),
        Series::new("simulated", simulated).stroke(Stroke::Solid),
        Series::new("least that passes", limit).stroke(Stroke::Dashed),
    ];
    let x = Axis::log("size", Unit::Bytes);
    let y = Axis::linear("bus bandwidth", Unit::BytesPerSecond);
    let ran_on = match trial.table.hosts() {
        Some(hosts) if hosts.len() <= MOST_NAMED_HOSTS => hosts.join(" + "),
        _ => counted(trial.ranks(), "GPU"),
    };
    let title = format!(
        "Bus bandwidth of {} on {ran_on} ({})",
        trial.op(),
        trial.place
    );
    lines(&title, x, y, &series)
}

fn cause_rows(diagnosis: &Diagnosis) -> Vec<Vec<String>> {
    let row = |finding: &Finding| {
        let seen = if finding.is_in_log {
            " (the log says so)"
        } else {
            ""
        };
        vec![
            percent(finding.misfit),
            finding.name.to_owned(),
            format!("{}{seen}", finding.description),
        ]
    };
    diagnosis.findings.iter().map(row).collect()
}
