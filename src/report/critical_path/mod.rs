//! The critical path and its culprits as JSON, text and a section of a page.

mod figure;
mod words;

pub(crate) use words::{segment_name, sentence};

use super::html::{Section, table};
use super::studies::topology::{self, Marks};
use crate::fabric::Fabric;
use crate::study::critical_path::{CulpritKind, SegmentKind, Trouble, longest_first};
use crate::study::explain::Explanation;
use crate::study::repeats::Summary;
use crate::units::{Duration, Share};
use serde::Serialize;
use serde_json::{Map, Value};
use words::{culprit_name, subject, trouble_phrase};

const CULPRIT_HEADER: [&str; 5] = ["culprit", "kind", "cost", "share", "what happened"];
const KIND_HEADER: [&str; 4] = ["critical path", "time", "share", "largest contributor"];
/// The table leaves out a kind of time that is less than this share of the run.
const LEAST_SHOWN: f64 = 1e-4;
const COSTS: &str = "A culprit's cost is the time saved when only that culprit is healthy, with the same random \
     draws.";

#[derive(Serialize)]
pub(crate) struct PathReport {
    summary: String,
    /// The workload that ends last.
    workload: String,
    totals_s: Map<String, Value>,
    culprits: Vec<CulpritRow>,
    segments: Vec<SegmentRow>,
}

#[derive(Serialize)]
struct CulpritRow {
    kind: CulpritKind,
    name: String,
    cost_s: f64,
    description: String,
}

#[derive(Serialize)]
struct SegmentRow {
    kind: SegmentKind,
    name: String,
    start_s: f64,
    end_s: f64,
    /// The GPU that waits for it.
    rank: u32,
}

impl PathReport {
    pub(crate) fn new(summary: &Summary<'_>, explanation: &Explanation) -> Self {
        let fabric = &summary.fabric;
        let path = &explanation.path;
        let total = |&kind: &SegmentKind| (kind.to_string(), path.total(kind).seconds().into());
        let culprits = explanation.culprits.iter().map(|culprit| CulpritRow {
            kind: culprit.kind,
            name: culprit_name(fabric, &culprit.trouble),
            cost_s: culprit.cost.seconds(),
            description: trouble_phrase(summary, culprit),
        });
        let segments = path.segments.iter().map(|segment| SegmentRow {
            kind: segment.kind,
            name: segment_name(fabric, segment),
            start_s: segment.time.start.seconds(),
            end_s: segment.time.end.seconds(),
            rank: segment.gpu,
        });
        Self {
            summary: sentence(summary, explanation),
            workload: super::words::workload_name(fabric.scenario, summary.first.last_job.into()),
            totals_s: SegmentKind::ALL.iter().map(total).collect(),
            culprits: culprits.collect(),
            segments: segments.collect(),
        }
    }
}

fn share_of_run(summary: &Summary<'_>, time: Duration) -> String {
    Share(time.seconds() / summary.first.time.seconds()).to_string()
}

fn culprit_rows(summary: &Summary<'_>, explanation: &Explanation) -> Vec<Vec<String>> {
    let rows = explanation.culprits.iter().map(|culprit| {
        vec![
            culprit_name(&summary.fabric, &culprit.trouble),
            culprit.kind.to_string(),
            Duration::readable(culprit.cost.seconds()),
            share_of_run(summary, culprit.cost),
            trouble_phrase(summary, culprit),
        ]
    });
    rows.collect()
}

fn kind_rows(summary: &Summary<'_>, explanation: &Explanation) -> Vec<Vec<String>> {
    let path = &explanation.path;
    let least_s = LEAST_SHOWN * summary.first.time.seconds();
    let row = |&kind: &SegmentKind| {
        let names = path.of_kind(kind).map(|segment| {
            (
                segment_name(&summary.fabric, segment),
                segment.length().seconds(),
            )
        });
        let (name, time_s) = longest_first(names).into_iter().next()?;
        let total = Some(path.total(kind)).filter(|total| total.seconds() >= least_s)?;
        let most_at = if time_s < 0.995 * total.seconds() {
            format!("{name} ({})", Duration::readable(time_s))
        } else {
            name
        };
        let time = Duration::readable(total.seconds());
        Some(vec![
            kind.to_string(),
            time,
            share_of_run(summary, total),
            most_at,
        ])
    };
    SegmentKind::ALL.iter().filter_map(row).collect()
}

/// The tables of the culprits and of the kinds of time.
pub(crate) fn text(summary: &Summary<'_>, explanation: &Explanation) -> String {
    let mut text = String::new();
    if summary.repeats.len() > 1 {
        text += "The culprits and the critical path are of the first repeat. The causes are means of all repeats.\n";
    }
    if !explanation.culprits.is_empty() {
        text += &table::plain(&CULPRIT_HEADER, &culprit_rows(summary, explanation));
        text.push('\n');
    }
    if !explanation.path.segments.is_empty() {
        text += &table::plain(&KIND_HEADER, &kind_rows(summary, explanation));
        text.push('\n');
    }
    text
}

pub(crate) fn section(summary: &Summary<'_>, explanation: &Explanation) -> Section {
    let mut section = Section::new("The critical path");
    if !explanation.culprits.is_empty() {
        section = section
            .table(&CULPRIT_HEADER, culprit_rows(summary, explanation))
            .text(COSTS);
    }
    section
        .figure(&figure::timeline(summary, &explanation.path))
        .table(&KIND_HEADER, kind_rows(summary, explanation))
        .text(format!(
            "The path is the chain of compute and transfers that ends {}. Within one transfer, only \
             timeouts are drawn at their real times.",
            subject(summary)
        ))
}

/// The fabric with the culprits marked, if there are any.
pub(crate) fn map_section(summary: &Summary<'_>, explanation: &Explanation) -> Option<Section> {
    let marks = marks(summary, explanation);
    let figure = topology::fabric(summary, &marks).filter(|_| !marks.is_empty())?;
    Some(Section::new("Where the culprits are").figure(&figure))
}

/// The culprits' devices and links, numbered as in the table.
pub(crate) fn marks(summary: &Summary<'_>, explanation: &Explanation) -> Vec<Marks> {
    let fabric: &Fabric<'_> = &summary.fabric;
    let gpus = |gpus: &[u32]| gpus.iter().map(|&gpu| fabric.topology.gpu(gpu)).collect();
    let marks = explanation.culprits.iter().map(|culprit| {
        let mut marks = Marks {
            name: culprit_name(fabric, &culprit.trouble),
            ..Marks::default()
        };
        match &culprit.trouble {
            Trouble::Stragglers(stragglers) => marks.devices = gpus(stragglers),
            Trouble::Fault { links, .. } => marks.links.clone_from(links),
            Trouble::Overload(link) => marks.links.push(*link),
            Trouble::Timeouts { nics, .. } => marks.devices = nics.to_vec(),
            Trouble::Job(job) => marks.devices = gpus(&summary.first.jobs[*job].ranks),
        }
        marks
    });
    marks.collect()
}
