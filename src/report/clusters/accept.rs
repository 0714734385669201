//! What `accept` prints, and its page.

use crate::report::figure::{Axis, Figure, Series, Stroke, Unit, lines};
use crate::report::html::{Page, Section, table};
use crate::report::words::counted;
use crate::scenario::{LibraryModel, Scenario};
use crate::study::accept::trial::{Compared, Trial};
use crate::study::accept::{
    Acceptance, Criteria, Diagnosis, Finding, MEDIAN_MODEL_ERROR, P90_MODEL_ERROR,
};
use crate::units::{Duration, Share};

const ROW_HEADER: [&str; 7] = [
    "size",
    "measured",
    "simulated",
    "busbw GB/s",
    "simulated",
    "delivered",
    "",
];
const CAUSE_HEADER: [&str; 3] = ["misfit", "", "cause"];
const PLOT_WIDTH: usize = 24;

pub(crate) fn text(scenario: &Scenario, result: &Acceptance<'_>) -> String {
    let mut text = String::new();
    for trial in &result.trials {
        let mut rows = rows(trial, result.criteria);
        for (row, bar) in rows.iter_mut().zip(plot(trial)) {
            row.push(bar);
        }
        let header = [&ROW_HEADER[..], &["# measured, | simulated"]].concat();
        text += &format!("{}\n{}\n", title(trial), table::plain(&header, &rows));
    }
    text += &format!(
        "{}\n{}\n",
        verdict(result),
        model_error(scenario, result.criteria)
    );
    if let Some(diagnosis) = &result.diagnosis {
        text += &format!("\n{}\n", causes_caption(diagnosis));
        if !diagnosis.findings.is_empty() {
            text += &table::plain(&CAUSE_HEADER, &cause_rows(diagnosis));
        }
        text += &format!("\n{}\n", conclusion(diagnosis));
        for finding in to_test(diagnosis) {
            text += &format!("  {}: {}\n", finding.name, finding.test);
        }
    }
    text
}

pub(crate) fn page(scenario: &Scenario, result: &Acceptance<'_>) -> Page {
    let criteria = result.criteria;
    let trust = Section::new("How far to trust this").text(model_error(scenario, criteria));
    let mut page = Page::new("Acceptance test", verdict(result)).section(trust);
    if let Some(diagnosis) = &result.diagnosis {
        page = page.section(causes_section(diagnosis));
    }
    for trial in &result.trials {
        let section = Section::new(title(trial))
            .figure(&figure(trial, criteria))
            .table(&ROW_HEADER, rows(trial, criteria));
        page = page.section(section);
    }
    page.section(Section::scenario("The design", scenario))
}

fn causes_section(diagnosis: &Diagnosis) -> Section {
    let section = Section::new("Possible causes")
        .text(causes_caption(diagnosis))
        .text(conclusion(diagnosis));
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
    format!(
        "{} on {} in {nodes} ({})",
        trial.op(),
        counted(trial.ranks(), "GPU"),
        trial.place
    )
}

fn measured_busbw(trial: &Trial<'_>, compared: &Compared<'_>) -> f64 {
    trial.busbw(compared.row.size, compared.row.time_s)
}

fn simulated_busbw(trial: &Trial<'_>, compared: &Compared<'_>) -> f64 {
    trial.busbw(compared.row.size, compared.simulated_s)
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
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
        vec![
            compared.row.size.to_string(),
            Duration::readable(compared.row.time_s),
            Duration::readable(compared.simulated_s),
            format!("{:.2}", measured_busbw(trial, compared) / 1e9),
            format!("{:.2}", simulated_busbw(trial, compared) / 1e9),
            percent(compared.delivered()),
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
            limit.push((size, expected * (1.0 - criteria.tolerance.0)));
        }
    }
    let series = [
        Series::new("measured", measured),
        Series::new("simulated", simulated).stroke(Stroke::Solid),
        Series::new("least that passes", limit).stroke(Stroke::Dashed),
    ];
    let x = Axis::log("size", Unit::Bytes);
    let y = Axis::linear("bus bandwidth", Unit::BytesPerSecond);
    lines(&format!("Bus bandwidth of {}", trial.op()), x, y, &series)
}

fn verdict(result: &Acceptance<'_>) -> String {
    let mut lines: Vec<String> = result
        .faults
        .iter()
        .map(|fault| format!("{fault}."))
        .collect();
    if let Some(sentence) = bandwidth_sentence(result) {
        lines.push(sentence);
    }
    if let Some(size) = result.passes_from() {
        let size = size.to_string().replace(' ', "");
        lines.push(format!(
            "The largest sizes pass, so the links deliver their rate. Below them, software \
             latency and NCCL's choice of algorithm count, which the model knows least well; \
             --min-size {size} leaves them out."
        ));
    }
    if result.is_understated() {
        let sentence = "The cluster is far faster than the scenario, so this says little; check \
                        that it is the design.";
        lines.push(sentence.to_owned());
    }
    if result.unreadable_rows > 0 {
        let rows = counted(result.unreadable_rows as u32, "row");
        lines.push(format!("This leaves out {rows} that could not be read."));
    }
    let outcome = if result.passed() { "PASS" } else { "FAIL" };
    format!("{outcome}: {}", lines.join("\n"))
}

/// How many of the rows that count are too slow, and which is slowest. There may be no such rows.
fn bandwidth_sentence(result: &Acceptance<'_>) -> Option<String> {
    let criteria = result.criteria;
    let worst = result
        .checked()
        .min_by(|a, b| a.delivered().total_cmp(&b.delivered()))?;
    let from = criteria.min_size;
    let least = Share(1.0 - criteria.tolerance.0);
    let slow = result
        .checked()
        .filter(|row| criteria.is_too_slow(row))
        .count();
    let finding = if slow == 0 {
        format!("Every row from {from} up delivers at least {least}")
    } else {
        let all = counted(result.checked().count() as u32, "row");
        format!("{slow} of {all} from {from} up fell below {least}")
    };
    let share = percent(worst.delivered());
    let size = worst.row.size;
    Some(format!(
        "{finding} of the simulated bandwidth; the lowest is {share}, at {size}."
    ))
}

fn model_error(scenario: &Scenario, criteria: Criteria) -> String {
    if scenario.library.model != LibraryModel::Nccl {
        return "The scenario has no software costs, so no real cluster reaches it; include a GPU \
                preset."
            .to_owned();
    }
    let caution = if criteria.tolerance < P90_MODEL_ERROR {
        ", so a miss at this tolerance may be the model's"
    } else {
        ""
    };
    format!(
        "The model's own error from 64 MiB up is {MEDIAN_MODEL_ERROR} in the median, and over \
         {P90_MODEL_ERROR} for one row in ten, on the runs that it was fitted to{caution}."
    )
}

fn causes_caption(diagnosis: &Diagnosis) -> String {
    let misfit = percent(diagnosis.misfit);
    let mut caption = format!(
        "The usual causes were simulated. With no fault, the times are {misfit} off the log's."
    );
    if !diagnosis.ruled_out.is_empty() {
        caption += &format!(
            " NCCL's debug lines rule out {}.",
            diagnosis.ruled_out.join(" and ")
        );
    }
    caption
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

/// The likely causes that the log does not already show.
fn to_test(diagnosis: &Diagnosis) -> impl Iterator<Item = &Finding> {
    diagnosis
        .findings
        .iter()
        .filter(|finding| finding.is_likely && !finding.is_in_log)
}

fn conclusion(diagnosis: &Diagnosis) -> String {
    let seen = diagnosis.findings.iter().find(|finding| finding.is_in_log);
    let first = seen.map(|finding| {
        format!(
            "NCCL's debug lines show {}; fix that first, or the scenario if it is by design. ",
            finding.name
        )
    });
    let rest = match to_test(diagnosis).count() {
        0 if seen.is_some_and(|finding| finding.is_likely) => "It explains the times.".to_owned(),
        0 => "No single cause explains the times. Suspect several faults, a disturbed run, or a \
              scenario that is not this cluster."
            .to_owned(),
        1 if seen.is_none() => "One cause fits best. This would confirm it:".to_owned(),
        _ if seen.is_some() => "These fit the times too:".to_owned(),
        count => format!("The log cannot tell {count} causes apart. These tests would:"),
    };
    first.unwrap_or_default() + &rest
}
