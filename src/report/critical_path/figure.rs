//! The critical path, drawn over the timeline of the ranks that it passes.

use crate::report::figure::{Axis, Figure, Span, Unit, strips_over};
use crate::study::critical_path::{CriticalPath, SegmentKind, longest_first};
use crate::study::repeats::Summary;
use crate::workload::{Activity, JobOutcome, TrainingOutcome};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

const MOST_RANKS: usize = 16;
/// A path of more segments than this is cut into columns, each of which shows only its sums.
const MOST_SPANS: usize = 600;
const COLUMNS: f64 = 120.0;

/// The rows of the figure, with what their ranks did.
#[derive(Default)]
struct Rows {
    names: Vec<String>,
    by_gpu: FxHashMap<u32, usize>,
    background: Vec<Span>,
}

impl Rows {
    fn add(&mut self, name: String, busy_s: impl IntoIterator<Item = [f64; 2]>) -> usize {
        let row = self.names.len();
        self.names.push(name);
        let span = |[start, end]: [f64; 2]| Span {
            row,
            start,
            end,
            kind: 0,
        };
        self.background.extend(busy_s.into_iter().map(span));
        row
    }

    /// A row for each stage of a pipeline that the timeline has, with the passes of one rank.
    fn of_stages(job: &JobOutcome, training: &TrainingOutcome) -> Self {
        let mut rows = Self::default();
        let mut by_stage = BTreeMap::new();
        for lane in &training.timeline {
            let passes = lane
                .spans
                .iter()
                .filter(|span| matches!(span.activity, Activity::Work(_)));
            let busy_s = passes.map(|span| [span.start.seconds(), span.end.seconds()]);
            by_stage
                .entry(lane.stage)
                .or_insert_with(|| rows.add(format!("stage {}", lane.stage), busy_s));
        }
        for (&gpu, rank) in job.ranks.iter().zip(&training.compute) {
            let nearest = by_stage.range(..=rank.role.stage).next_back();
            rows.by_gpu.extend(nearest.map(|(_, &row)| (gpu, row)));
        }
        rows
    }

    /// A row for each of the ranks on which the path spends most time, and one for all others.
    fn of_ranks(job: &JobOutcome, path: &CriticalPath, start_s: f64) -> Self {
        let segments = path.segments.iter();
        let mut gpus =
            longest_first(segments.map(|segment| (segment.gpu, segment.length().seconds())));
        let has_others = job.ranks.len() > gpus.len().min(MOST_RANKS);
        gpus.truncate(MOST_RANKS);
        gpus.sort_by_key(|&(gpu, _)| gpu);
        let mut finishes_s: FxHashMap<u32, f64> = job
            .ranks
            .iter()
            .copied()
            .zip(job.rank_finishes.iter().map(|at| at.seconds()))
            .collect();
        let mut rows = Self::default();
        for (gpu, _) in gpus {
            let busy_s = finishes_s.remove(&gpu).map(|end_s| [start_s, end_s]);
            let row = rows.add(format!("rank {gpu}"), busy_s);
            rows.by_gpu.insert(gpu, row);
        }
        if has_others {
            let end_s = finishes_s.into_values().fold(start_s, f64::max);
            rows.add("other ranks".to_owned(), [[start_s, end_s]]);
        }
        rows
    }

    fn of_gpu(&self, gpu: u32) -> usize {
        self.by_gpu
            .get(&gpu)
            .copied()
            .unwrap_or(self.names.len() - 1)
    }
}

pub(super) fn timeline(summary: &Summary<'_>, path: &CriticalPath) -> Figure {
    let index = usize::from(summary.first.last_job);
    let job = &summary.first.jobs[index];
    let has_stages =
        |training: &&TrainingOutcome| training.timeline.iter().any(|lane| lane.stage > 0);
    let (rows, title) = match job.training.as_ref().filter(has_stages) {
        Some(training) => (
            Rows::of_stages(job, training),
            "The critical path, over each stage's passes in grey",
        ),
        None => {
            let start_s = job.start.seconds();
            (
                Rows::of_ranks(job, path, start_s),
                "The critical path, over each rank's time in grey",
            )
        }
    };
    let spans = path.segments.iter().map(|segment| Span {
        row: rows.of_gpu(segment.gpu),
        start: segment.time.start.seconds(),
        end: segment.time.end.seconds(),
        kind: segment.kind as usize,
    });
    let mut spans: Vec<Span> = spans.collect();
    if spans.len() > MOST_SPANS {
        spans = in_columns(&spans, path.length().seconds() / COLUMNS);
    }
    let axis = Axis::linear("time", Unit::Seconds);
    strips_over(
        title,
        axis,
        rows.names,
        SegmentKind::WORDS,
        &spans,
        &rows.background,
    )
}

/// Sums the spans that start in one column, by row and kind.
fn in_columns(spans: &[Span], column_s: f64) -> Vec<Span> {
    let mut summed = Vec::new();
    for column in spans
        .chunk_by(|one, next| (one.start / column_s).floor() == (next.start / column_s).floor())
    {
        let mut lengths_s: BTreeMap<(usize, usize), f64> = BTreeMap::new();
        for span in column {
            *lengths_s.entry((span.row, span.kind)).or_default() += span.end - span.start;
        }
        let mut start = column[0].start;
        for ((row, kind), length_s) in lengths_s {
            summed.push(Span {
                row,
                start,
                end: start + length_s,
                kind,
            });
            start += length_s;
        }
    }
    summed
}
