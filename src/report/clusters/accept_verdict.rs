//! The sentences in which `accept` gives its verdict and its causes.

use super::hosts;
use crate::report::words::counted;
use crate::scenario::{LibraryModel, Scenario};
use crate::study::accept::trial::Compared;
use crate::study::accept::{Acceptance, Band, Diagnosis, Finding};

/// A cluster at two thirds of its design would pass a test that is looser than this.
const LOOSE_TOLERANCE: f64 = 1.0 / 3.0;

pub(super) fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

pub(super) fn verdict(result: &Acceptance<'_>) -> String {
    let mut lines: Vec<String> = result
        .faults
        .iter()
        .map(|fault| format!("{fault}."))
        .collect();
    if let Some(sentence) = bandwidth_sentence(result) {
        lines.push(sentence);
    }
    lines.extend(result.hosts.iter().flat_map(hosts::sentences));
    if let Some(size) = result.passes_from() {
        let size = size.to_string().replace(' ', "");
        lines.push(format!(
            "Only smaller sizes fall short. Those sizes depend on software latency and NCCL's \
             choice of algorithm, where the model is least accurate; --min-size {size} leaves \
             them out."
        ));
    }
    if result.is_understated() {
        let sentence = "A table is far faster than the scenario, so a fault could hide; check that \
                        the scenario is the design.";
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
    let margin = |row: &Compared<'_>| row.delivered() / (1.0 - criteria.tolerance_of(row));
    let closest = result
        .checked()
        .min_by(|a, b| margin(a).total_cmp(&margin(b)))?;
    let from = criteria.min_size;
    let slow = result
        .checked()
        .filter(|row| criteria.is_too_slow(row))
        .count();
    let finding = if slow == 0 {
        format!("Every row from {from} up is fast enough. The closest")
    } else {
        let all = counted(result.checked().count() as u32, "row");
        format!("{slow} of {all} from {from} up fell short. The worst")
    };
    let size = closest.row.size;
    let share = percent(closest.delivered());
    let needed = percent(1.0 - criteria.tolerance_of(closest));
    Some(format!(
        "{finding}, at {size}, delivers {share} of the simulated bandwidth and needs {needed}."
    ))
}

pub(super) fn model_error(scenario: &Scenario, result: &Acceptance<'_>) -> String {
    if scenario.library.model != LibraryModel::Nccl {
        return "The scenario has no software costs, so no real cluster can reach its bandwidth; \
             include a GPU preset."
            .to_owned();
    }
    let band = result
        .largest_checked()
        .map_or(Band::overall(), |largest| largest.band);
    let caution = match result.criteria.tolerance {
        Some(share) if share.0 < band.p90 => {
            ", so a miss at this tolerance may be the model's error"
        }
        None if band.tolerance > LOOSE_TOLERANCE => {
            ", so a test with larger sizes would be more conclusive"
        }
        _ => "",
    };
    let median = percent(band.median);
    let p90 = percent(band.p90);
    format!(
        "For such systems at the largest size here, the model's own error has a median of \
         {median} and exceeds {p90} for one row in ten, measured at sites that the model was not \
         fitted to{caution}."
    )
}

pub(super) fn causes_caption(diagnosis: &Diagnosis) -> String {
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

/// The likely causes that the log does not already show.
pub(super) fn to_test(diagnosis: &Diagnosis) -> impl Iterator<Item = &Finding> {
    diagnosis
        .findings
        .iter()
        .filter(|finding| finding.is_likely && !finding.is_in_log)
}

pub(super) fn conclusion(result: &Acceptance<'_>, diagnosis: &Diagnosis) -> String {
    let seen = diagnosis.findings.iter().find(|finding| finding.is_in_log);
    let first = seen.map(|finding| {
        format!(
            "NCCL's debug lines show {}; fix that first, or update the scenario if it is \
             intended. ",
            finding.name
        )
    });
    let needs_no_fault = to_test(diagnosis).any(|finding| finding.is_software);
    let rest = match to_test(diagnosis).count() {
        0 if result.passes_from().is_some() => {
            "No usual cause slows only those sizes. Look at NCCL's version, its tuner plugin and \
             its variables, or run the test again."
                .to_owned()
        }
        0 if seen.is_some_and(|finding| finding.is_likely) => {
            "That finding explains the times.".to_owned()
        }
        0 => "No single cause explains the times. Suspect several faults, a disturbed run, or a \
              scenario that is not this cluster."
            .to_owned(),
        _ if needs_no_fault && seen.is_none() => {
            "NCCL's choice of algorithm would explain the times with healthy hardware, so test \
             that first:"
                .to_owned()
        }
        1 if seen.is_none() => "One cause fits best. This test would confirm it:".to_owned(),
        _ if seen.is_some() => "These causes also fit the times:".to_owned(),
        count => format!("The log cannot tell {count} causes apart. These tests would:"),
    };
    first.unwrap_or_default() + &rest
}
