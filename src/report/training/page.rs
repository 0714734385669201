//! Training steps in the HTML report.

use super::Figures;
use super::text::{TRAFFIC_HEADER, facts, traffic_rows};
use crate::report::figure::{Axis, Figure, Span, Unit, strips, waterfall};
use crate::report::html::Section;
use crate::report::words::workload_name;
use crate::scenario::Parallelism;
use crate::study::repeats::Summary;
use crate::transformer::Phase;
use crate::units::{Duration, Instant};
use crate::workload::{Activity, TrainingOutcome};

// The figures show only this many steps, from the first.
const CHARTED_STEPS: usize = 40;
const TIMELINE_STEPS: usize = 3;

/// Two sections for each workload that trains.
pub(crate) fn sections(summary: &Summary<'_>) -> Vec<Section> {
    let scenario = summary.fabric.scenario;
    let mut sections = Vec::new();
    for (index, job) in summary.first.jobs.iter().enumerate() {
        let Some(training) = scenario.workloads[index].training() else {
            continue;
        };
        let Some(outcome) = &job.training else {
            continue;
        };
        let Some(figures) = Figures::simulated(summary, index) else {
            continue;
        };
        let of = if scenario.workloads.len() > 1 {
            format!(" of {}", workload_name(scenario, index))
        } else {
            String::new()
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
            .figure(&strip_chart(
                outcome,
                Instant::START + scenario.workloads[index].start,
            ))
            .figure(&timeline(outcome, training.pp > 1))
            .text(
                "Both figures show the first repeat. A pass includes its tensor-, context- and \
                 expert-parallel collectives.",
            );
        sections.extend([step, over_time]);
    }
    sections
}

fn breakdown(figures: &Figures) -> Figure {
    waterfall(
        "Where the busiest GPU's step goes",
        Axis::linear("time", Unit::Seconds),
        &figures.parts(),
        "step",
    )
}

fn strip_chart(outcome: &TrainingOutcome, mut start: Instant) -> Figure {
    let steps = &outcome.steps[..outcome.steps.len().min(CHARTED_STEPS)];
    let mut spans = Vec::new();
    for (row, step) in steps.iter().enumerate() {
        let length = step.end.saturating_since(start);
        let compute = step.compute.min(length).seconds();
        let end = length.seconds();
        spans.push(Span {
            row,
            start: 0.0,
            end: compute,
            kind: 0,
        });
        if end > compute {
            spans.push(Span {
                row,
                start: compute,
                end,
                kind: 1,
            });
        }
        start = step.end;
    }
    let rows = (1..=steps.len())
        .map(|step| format!("step {step}"))
        .collect();
    let axis = Axis::linear("time", Unit::Seconds);
    let kinds = ["compute", "communication and waiting"];
    strips(
        "Compute against communication in each step",
        axis,
        rows,
        &kinds,
        &spans,
    )
}

fn timeline(outcome: &TrainingOutcome, has_pipeline: bool) -> Figure {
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
    let mut rows = Vec::new();
    let mut spans = Vec::new();
    for (row, lane) in outcome.timeline.iter().enumerate() {
        let stage = if has_pipeline {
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
    let kinds = if has_pipeline {
        &KINDS[..]
    } else {
        &KINDS[..KINDS.len() - 1]
    };
    strips(
        "What ranks do in the first steps",
        Axis::linear("time", Unit::Seconds),
        rows,
        kinds,
        &spans,
    )
}
