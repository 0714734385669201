//! The tables of the errors on published training steps.

use crate::case::Kind;
use crate::spread::{Outcome, both, worst};
use std::collections::{BTreeMap, BTreeSet};

const COLUMNS: &str = "Count | Unseen: median | 90th percentile | Fitted: median | 90th percentile";

pub(crate) fn summary(outcomes: &[Outcome<'_>]) -> String {
    let mut table = format!("| Models | {COLUMNS} |\n|---|--:|--:|--:|--:|--:|\n");
    for (name, wanted) in [("Dense", false), ("With experts", true)] {
        let is_wanted = |outcome: &&Outcome<'_>| matches!(outcome.case.kind, Kind::Step { has_experts } if has_experts == wanted);
        let own: Vec<_> = outcomes.iter().filter(is_wanted).collect();
        table += &format!("| {name} | {} |\n", both(&own));
    }
    table
}

pub(crate) fn by_publisher(outcomes: &[Outcome<'_>]) -> String {
    let mut publishers: BTreeMap<&str, Vec<&Outcome<'_>>> = BTreeMap::new();
    for outcome in outcomes {
        publishers
            .entry(&outcome.case.site)
            .or_default()
            .push(outcome);
    }
    let mut table = format!(
        "| Publisher | GPUs | {COLUMNS} | Worst unseen | Source |\n|---|---|--:|--:|--:|--:|--:|--:|---|\n"
    );
    for (publisher, own) in publishers {
        let starts = |text: fn(&Outcome<'_>) -> String, ends: &[char]| {
            let start = |outcome| text(outcome).split(ends).take(1).collect();
            let starts: BTreeSet<String> = own.iter().copied().map(start).collect();
            Vec::from_iter(starts).join(", ")
        };
        let gpus = starts(|outcome| outcome.case.system.clone(), &[' ']);
        let sources = starts(|outcome| outcome.case.source.clone(), &['@', ':']);
        table += &format!(
            "| {publisher} | {gpus} | {} | {} | {sources} |\n",
            both(&own),
            worst(&own)
        );
    }
    table
}
