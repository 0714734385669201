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
        rows.iter_mut()
            .zip(plot(trial))
            .for_each(|(row, bar)| row.push(bar));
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
        text.extend(
            to_test(diagnosis).map(|finding| format!("  {}: {}\n", finding.name, finding.test)),
        );
    }
    text
}

pub(crate) fn page(scenario: &Scenario, result: &Acceptance<'_>) -> Page {
    let causes = result.diagnosis.iter().map(|diagnosis| {
        let section = Section::new("Possible causes")
            .text(causes_caption(diagnosis))
            .text(conclusion(diagnosis));
        let rows = cause_rows(diagnosis).into_iter().zip(&diagnosis.findings);
        let rows = rows.map(|(row, finding)| [row, vec![finding.test.to_owned()]].concat());
        let header = [&CAUSE_HEADER[..], &["test"]].concat();
        if diagnosis.findings.is_empty() {
            section
        } else {
            section.table(&header, rows)
        }
    });
    let tables = result.trials.iter().map(|trial| {
        let section = Section::new(title(trial)).figure(&figure(trial, result.criteria));
        section.table(&ROW_HEADER, rows(trial, result.criteria))
    });
    Page::new("Acceptance test", verdict(result))
        .section(Section::new("How far to trust this").text(model_error(scenario, result.criteria)))
        .sections(causes)
        .sections(tables)
        .section(Section::scenario("The design", scenario))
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

/// Measured, then simulated.
fn bandwidths(trial: &Trial<'_>, compared: &Compared<'_>) -> [f64; 2] {
    [compared.row.time_s, compared.simulated_s].map(|time_s| trial.busbw(compared.row.size, time_s))
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

fn rows(trial: &Trial<'_>, criteria: Criteria) -> Vec<Vec<String>> {
    let row = |compared: &Compared<'_>| {
        let mark = match () {
            () if compared.row.wrong > 0.0 => "WRONG",
            () if criteria.is_too_slow(compared) => "SLOW",
            () if criteria.judges(compared.row) => "ok",
            () => "",
        };
        let mut cells = vec![compared.row.size.to_string()];
        cells.extend([compared.row.time_s, compared.simulated_s].map(Duration::readable));
        cells.extend(bandwidths(trial, compared).map(|rate| format!("{:.2}", rate / 1e9)));
        cells.extend([percent(compared.delivered()), mark.to_owned()]);
        cells
    };
    trial.rows.iter().map(row).collect()
}

/// For each row, a bar of the measured bandwidth with a tick at the simulated one.
fn plot(trial: &Trial<'_>) -> impl Iterator<Item = String> {
    let top = trial
        .rows
        .iter()
        .flat_map(|compared| bandwidths(trial, compared))
        .fold(f64::MIN_POSITIVE, f64::max);
    trial.rows.iter().map(move |compared| {
        let [bar, tick] = bandwidths(trial, compared)
            .map(|rate| (rate / top * PLOT_WIDTH as f64).round() as usize);
        let cell = |column: usize| match column {
            _ if column == tick => '|',
            _ if column < bar => '#',
            _ => ' ',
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
    let point = |compared: &Compared<'_>, side: usize| {
        (
            compared.row.size.0 as f64,
            bandwidths(trial, compared)[side],
        )
    };
    let judged = rows.iter().filter(|compared| criteria.judges(compared.row));
    let limit = judged
        .map(|compared| point(compared, 1))
        .map(|(x, y)| (x, y * (1.0 - criteria.tolerance.0)));
    let series = [
        Series::new("measured", rows.iter().map(|compared| point(compared, 0))),
        Series::new("simulated", rows.iter().map(|compared| point(compared, 1)))
            .stroke(Stroke::Solid),
        Series::new("least that passes", limit).stroke(Stroke::Dashed),
    ];
    let (x, y) = (
        Axis::log("size", Unit::Bytes),
        Axis::linear("bus bandwidth", Unit::BytesPerSecond),
    );
    lines(&format!("Bus bandwidth of {}", trial.op()), x, y, &series)
}

fn verdict(result: &Acceptance<'_>) -> String {
    let criteria = result.criteria;
    let mut lines: Vec<String> = result
        .faults
        .iter()
        .map(|fault| format!("{fault}."))
        .collect();
    if let Some(worst) = result
        .judged()
        .min_by(|a, b| a.delivered().total_cmp(&b.delivered()))
    {
        let (from, least) = (criteria.min_size, Share(1.0 - criteria.tolerance.0));
        let (all, slow) = (
            result.judged().count(),
            result
                .judged()
                .filter(|row| criteria.is_too_slow(row))
                .count(),
        );
        let finding = match slow {
            0 => format!("Every row from {from} up delivers at least {least}"),
            _ => format!(
                "{slow} of {} from {from} up fell below {least}",
                counted(all as u32, "row")
            ),
        };
        let (share, size) = (percent(worst.delivered()), worst.row.size);
        lines.push(format!(
            "{finding} of the simulated bandwidth; the lowest is {share}, at {size}."
        ));
    }
    lines.extend(result.passes_from().map(|size| {
        format!(
            "The largest sizes pass, so the links deliver their rate. Below them, software latency and NCCL's choice \
             of algorithm count, which the model knows least well; --min-size {} leaves them out.",
            size.to_string().replace(' ', "")
        )
    }));
    if result.is_understated() {
        lines.push(
            "The cluster is far faster than the scenario, so this says little; check that it is the design.".to_owned(),
        );
    }
    if result.unreadable_rows > 0 {
        lines.push(format!(
            "This leaves out {} that could not be read.",
            counted(result.unreadable_rows as u32, "row")
        ));
    }
    format!(
        "{}: {}",
        if result.passed() { "PASS" } else { "FAIL" },
        lines.join("\n")
    )
}

fn model_error(scenario: &Scenario, criteria: Criteria) -> String {
    if scenario.library.model != LibraryModel::Nccl {
        return "The scenario has no software costs, so no real cluster reaches it; include a GPU preset.".to_owned();
    }
    let caution = if criteria.tolerance < P90_MODEL_ERROR {
        ", so a miss at this tolerance may be the model's"
    } else {
        ""
    };
    format!(
        "The model's own error from 64 MiB up is {MEDIAN_MODEL_ERROR} in the median, and over {P90_MODEL_ERROR} for \
         one row in ten, on the runs that it was fitted to{caution}."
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
            "NCCL's debug lines show {}; mend that first, or the scenario if it is by design. ",
            finding.name
        )
    });
    let rest = match to_test(diagnosis).count() {
        0 if seen.is_some_and(|finding| finding.is_likely) => "It explains the times.".to_owned(),
        0 => "No single cause explains the times. Suspect several faults, a disturbed run, or a scenario that is not \
              this cluster."
            .to_owned(),
        1 if seen.is_none() => "One cause fits best. This would confirm it:".to_owned(),
        _ if seen.is_some() => "These fit the times too:".to_owned(),
        count => format!("The log cannot tell {count} causes apart. These tests would:"),
    };
    first.unwrap_or_default() + &rest
}
