//! The page of `run --html`.

use super::{explain, queues, replay, topology, with_margin};
use crate::report::figure::{Axis, Colour, Figure, Point, Series, Stroke, Unit, lines};
use crate::report::flows;
use crate::report::html::{Page, Section};
use crate::report::words::{run_headline, workload_name};
use crate::report::{critical_path, links, run::BUSIEST_LINKS, training};
use crate::simulation::Run;
use crate::study::{compare::pace_name, explain::Explanation, repeats::Summary};
use crate::topology::LinkId;
use crate::units::{Bytes, Duration, Rate, Share};
use crate::workload::JobOutcome;

const MOST_POINTS: usize = 256;
/// The most workloads whose finish times are drawn, which is one for each colour.
const MOST_WORKLOADS: usize = 8;

/// `rows` are those of the summary. `recorded` is the first repeat that finished, with its
/// queues and, for a small ring, its messages.
pub(crate) fn page(
    summary: &Summary<'_>,
    rows: Vec<Vec<String>>,
    recorded: &Run,
    explanation: &Explanation,
) -> Page {
    let scenario = summary.fabric.scenario;
    let answer = format!(
        "{}\n{}",
        answer(summary),
        explain::answer(summary, explanation)
    );
    Page::new(run_headline(scenario), answer)
        .section(Section::new("Summary").table(&["", ""], rows))
        .section(critical_path::section(summary, explanation))
        .sections(training::sections(summary))
        .sections(flows::section(summary))
        .section(explain::section(summary, explanation))
        .sections(repeats(summary))
        .section(load(summary, explanation))
        .section(Section::new("When each rank finished").figure(&finishes(summary)))
        .section(queues::section(&summary.fabric.topology, recorded))
        .sections(replay::section(summary, recorded))
        .section(Section::scenario("The resolved scenario", scenario))
}

fn answer(summary: &Summary<'_>) -> String {
    let time = with_margin(&summary.pace);
    let busbw = summary.bandwidths().busbw;
    if summary.timings[0].is_some() {
        return format!("A training step takes {time}.");
    }
    match summary.fabric.scenario.workloads.len() {
        1 if busbw > 0.0 && summary.flow_figures[0].is_none() => {
            format!("It takes {time}, at a busbw of {}.", Rate(busbw))
        }
        1 => format!("It takes {time}."),
        all => format!("The last of {all} workloads ends after {time}."),
    }
}

/// The distribution of the repeats' times, unless they are all the same.
fn repeats(summary: &Summary<'_>) -> Option<Section> {
    let mut times: Vec<f64> = summary
        .repeats
        .iter()
        .flatten()
        .map(|repeat| repeat.pace_s)
        .collect();
    times.sort_by(f64::total_cmp);
    if times.first() == times.last() {
        return None;
    }
    let count = times.len() as f64;
    let shares = times
        .iter()
        .enumerate()
        .map(|(index, &time)| ((index + 1) as f64 / count, time));
    let level = |name: &str, y: f64, band| {
        Series::new(name, [0.0, 1.0].map(|x| Point { x, y, band })).stroke(Stroke::Dashed)
    };
    let series = [
        Series::new(
            "repeats, fastest first",
            shares.rev().step_by(times.len().div_ceil(MOST_POINTS)),
        ),
        level(
            "mean, with its 95% interval",
            summary.pace.mean_s,
            Some(summary.pace.ci95_s),
        ),
        level("formula", summary.analytic_pace_s(), None).colour(Colour::GREY),
    ];
    let x = Axis::linear("share of repeats", Unit::Share);
    let y = Axis::linear(pace_name(summary.fabric.scenario), Unit::Seconds);
    let figure = lines("The time of each repeat", x, y, &series);
    Some(Section::new("From repeat to repeat").figure(&figure))
}

fn load(summary: &Summary<'_>, explanation: &Explanation) -> Section {
    let mut section = Section::new("Load on the links").text(
        "Each line represents all links between two boxes, in both directions, and has the colour \
         of the busiest link.",
    );
    if let Some(figure) = topology::fabric(summary, &critical_path::marks(summary, explanation)) {
        section = section.figure(&figure);
    }
    if let Some(figure) = topology::node(summary) {
        section = section.figure(&figure);
    }
    let row = |link: LinkId| {
        vec![
            summary.fabric.topology.link_name(link),
            Bytes::readable(summary.link_bytes[link.index()]),
            Share(summary.utilization(link)).to_string(),
        ]
    };
    let rows = links::busiest(summary, BUSIEST_LINKS).into_iter().map(row);
    section.table(&["busiest links", "carried", "busy"], rows)
}

fn finishes(summary: &Summary<'_>) -> Figure {
    let mut series = Vec::new();
    for (index, job) in summary.first.jobs.iter().take(MOST_WORKLOADS).enumerate() {
        let name = workload_name(summary.fabric.scenario, index);
        series.push(Series::new(name, finish_points(job)).stroke(Stroke::Points));
    }
    let x = Axis::linear("rank", Unit::Number);
    let y = Axis::linear("finished at", Unit::Seconds);
    lines("Finish times, in one repeat", x, y, &series)
}

/// When each rank finished. With many ranks, a point stands for several neighbours: it is at the
/// last of their times, and its bar reaches down to the first.
fn finish_points(job: &JobOutcome) -> Vec<Point> {
    let ranks = job.ranks.iter().copied();
    let mut finishes: Vec<(u32, Duration)> = ranks
        .zip(job.rank_finishes.iter().map(|finish| finish.elapsed()))
        .collect();
    finishes.sort();
    let ranks_per_point = finishes.len().div_ceil(MOST_POINTS).max(1);
    let mut points = Vec::new();
    for group in finishes.chunks(ranks_per_point) {
        let (lowest_rank, _) = group[0];
        let times = group.iter().map(|(_, time)| time.seconds());
        let first = times.clone().fold(f64::MAX, f64::min);
        let last = times.fold(0.0, f64::max);
        points.push(Point {
            x: lowest_rank.into(),
            y: last,
            band: Some([first, last]),
        });
    }
    points
}
