//! Training steps in the HTML report.

use super::text::{TRAFFIC_HEADER, facts, traffic_rows};
use super::{Figures, kind_name};
use crate::report::figure::{Axis, Figure, Span, Unit, strips, waterfall};
use crate::report::html::Section;
use crate::report::words::workload_name;
use crate::scenario::Parallelism;
use crate::study::repeats::Summary;
use crate::transformer::Phase;
use crate::units::{Duration, Instant};
use crate::workload::{Activity, TrainingOutcome};

/// Of a longer run, the first ones are drawn.
const CHARTED_STEPS: usize = 40;
const TIMELINE_STEPS: usize = 3;

/// Two sections for each workload that trains.
pub(crate) fn sections(summary: &Summary<'_>) -> Vec<Section> {
    let (scenario, mut sections) = (summary.fabric.scenario, Vec::new());
    for (index, job) in summary.first.jobs.iter().enumerate() {
        let (Some(figures), Some(outcome), Some(training)) = (
            Figures::simulated(summary, index),
            &job.training,
            scenario.workloads[index].training(),
        ) else {
            continue;
        };
        let of = if scenario.workloads.len() > 1 {
            format!(" of {}", workload_name(scenario, index))
        } else {
            "".into()
        };
        let facts = facts(scenario, index, &figures)
            .into_iter()
            .map(|(label, text)| vec![label.to_owned(), text]);
        let mut step = Section::new(format!("The training step{of}")).figure(&breakdown(&figures));
        step = step.table(&["step", &Duration::readable(figures.step_s)], facts);
        if figures.overhead > 0.0 {
            step = step.table(&TRAFFIC_HEADER, traffic_rows(&figures));
        }
        let over_time = Section::new(format!("Steps and ranks{of}"))
            .figure(&strip_chart(outcome, Instant::START + scenario.workloads[index].start))
            .figure(&timeline(outcome, training.pp > 1))
            .text("Both show the first repeat. A pass includes the tensor, context and expert collectives inside it.");
        sections.extend([step, over_time]);
    }
    sections
}

fn breakdown(figures: &Figures) -> Figure {
    let exposed = |&kind: &Parallelism| {
        let bubble_s = if kind == Parallelism::Pp {
            figures.bubble_s
        } else {
            0.0
        };
        (
            format!("{} parallelism", kind_name(kind)),
            figures.exposed_s[kind] - bubble_s,
        )
    };
    let parts = [
        ("compute".to_owned(), figures.compute_s),
        ("pipeline bubble".to_owned(), figures.bubble_s),
    ];
    let mut parts: Vec<(String, f64)> = parts
        .into_iter()
        .chain(Parallelism::ALL.iter().map(exposed))
        .collect();
    parts.retain(|(_, time_s)| *time_s > 1e-9 * figures.step_s);
    waterfall(
        "Where the busiest GPU's step goes",
        Axis::linear("time", Unit::Seconds),
        &parts,
        "step",
    )
}

fn strip_chart(outcome: &TrainingOutcome, mut start: Instant) -> Figure {
    let (steps, mut spans) = (
        &outcome.steps[..outcome.steps.len().min(CHARTED_STEPS)],
        Vec::new(),
    );
    for (row, step) in steps.iter().enumerate() {
        let (compute, end) = (
            step.compute.min(step.end.saturating_since(start)).seconds(),
            step.end.saturating_since(start).seconds(),
        );
        spans.push(Span {
            row,
            start: 0.0,
            end: compute,
            kind: 0,
        });
        spans.extend((end > compute).then_some(Span {
            row,
            start: compute,
            end,
            kind: 1,
        }));
        start = step.end;
    }
    let rows = (1..=steps.len())
        .map(|step| format!("step {step}"))
        .collect();
    let (axis, kinds) = (
        Axis::linear("time", Unit::Seconds),
        ["compute", "communication and waiting"],
    );
    strips(
        "Compute against communication in each step",
        axis,
        rows,
        &kinds,
        &spans,
    )
}

fn timeline(outcome: &TrainingOutcome, names_stages: bool) -> Figure {
    const KINDS: [&str; 5] = [
        "forward",
        "waits for replicas",
        "backward",
        "update",
        "waits for the pipeline",
    ];
    let until = outcome
        .steps
        .iter()
        .take(TIMELINE_STEPS)
        .next_back()
        .map_or(Instant::START, |step| step.end);
    let (mut rows, mut spans) = (Vec::new(), Vec::new());
    for (row, lane) in outcome.timeline.iter().enumerate() {
        let stage = if names_stages {
            format!(", stage {}", lane.stage)
        } else {
            String::new()
        };
        rows.push(format!("rank {}{stage}", lane.gpu));
        for span in lane.spans.iter().filter(|span| span.start < until) {
            let kind = match span.activity {
                Activity::Work(Phase::Forward) => 0,
                Activity::Wait(Parallelism::Dp) => 1,
                Activity::Work(Phase::Backward) => 2,
                Activity::Work(Phase::Update) => 3,
                Activity::Wait(_) => 4,
            };
            spans.push(Span {
                row,
                start: span.start.seconds(),
                end: span.end.min(until).seconds(),
                kind,
            });
        }
    }
    let kinds = &KINDS[..if names_stages { 5 } else { 4 }];
    strips(
        "What ranks do in the first steps",
        Axis::linear("time", Unit::Seconds),
        rows,
        kinds,
        &spans,
    )
}
