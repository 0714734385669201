//! The page of `run --html`.

use super::{explain, headline, queues, replay, topology, with_margin};
use crate::report::figure::{Axis, Colour, Figure, Point, Series, Stroke, Unit, lines};
use crate::report::html::{Page, Section};
use crate::report::words::workload_name;
use crate::report::{links, run::BUSIEST_LINKS, run_text, training};
use crate::simulation::Run;
use crate::study::{compare::judged_name, explain::Explanation, repeats::Summary};
use crate::units::{Bytes, Duration, Rate, Share};

const MOST_POINTS: usize = 256;

/// `recorded` is the first repeat that finished, with its queues and, for a small ring, its messages.
pub(crate) fn page(summary: &Summary<'_>, recorded: &Run, explanation: &Explanation) -> Page {
    let scenario = summary.fabric.scenario;
    let answer = format!("{}\n{}", answer(summary), explain::verdict(explanation));
    Page::new(headline(scenario), answer)
        .section(Section::new("Summary").code(run_text::text(summary, false)))
        .sections(training::sections(summary))
        .section(explain::section(explanation, scenario))
        .sections(repeats(summary))
        .section(load(summary))
        .section(Section::new("When each rank finished").figure(&finishes(summary)))
        .section(queues::section(&summary.fabric.topology, recorded))
        .sections(replay::section(summary, recorded))
        .section(Section::scenario("The resolved scenario", scenario))
}

fn answer(summary: &Summary<'_>) -> String {
    let (time, busbw) = (with_margin(&summary.pace), summary.bandwidths().busbw);
    match summary.fabric.scenario.workloads.len() {
        _ if summary.timings[0].is_some() => format!("A training step takes {time}."),
        1 if busbw > 0.0 => format!("It takes {time}, at a busbw of {}.", Rate(busbw)),
        1 => format!("It takes {time}."),
        all => format!("The last of {all} workloads ends after {time}."),
    }
}

fn repeats(summary: &Summary<'_>) -> Option<Section> {
    let mut times: Vec<f64> = summary
        .repeats
        .iter()
        .flatten()
        .map(|repeat| repeat.pace_s)
        .collect();
    times.sort_by(f64::total_cmp);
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
    let (x, y) = (
        Axis::linear("share of repeats", Unit::Share),
        Axis::linear(judged_name(summary.fabric.scenario), Unit::Seconds),
    );
    (times.first() != times.last()).then(|| {
        Section::new("From repeat to repeat").figure(&lines(
            "The time of each repeat",
            x,
            y,
            &series,
        ))
    })
}

fn load(summary: &Summary<'_>) -> Section {
    let figures = [topology::fabric(summary), topology::node(summary)];
    let section = Section::new("Load on the links")
        .text("A line stands for all links between two boxes, both ways, and has the colour of the busiest.");
    let row = |link: crate::topology::LinkId| {
        let (name, bytes) = (
            summary.fabric.topology.link_name(link),
            summary.link_bytes[link.index()],
        );
        vec![
            name,
            Bytes::readable(bytes),
            Share(summary.utilization(link)).to_string(),
        ]
    };
    let rows = links::busiest(summary, BUSIEST_LINKS).into_iter().map(row);
    figures
        .iter()
        .flatten()
        .fold(section, Section::figure)
        .table(&["busiest links", "carried", "busy"], rows)
}

/// With many ranks, a point is the last of a run of them, and its bar reaches down to the first.
fn finishes(summary: &Summary<'_>) -> Figure {
    let series = summary
        .first
        .jobs
        .iter()
        .enumerate()
        .take(8)
        .map(|(index, job)| {
            let mut finishes: Vec<(u32, Duration)> = job
                .ranks
                .iter()
                .copied()
                .zip(job.rank_finishes.iter().map(|finish| finish.elapsed()))
                .collect();
            finishes.sort();
            let point = |run: &[(u32, Duration)]| {
                let (first, last) = run
                    .iter()
                    .fold((f64::MAX, 0.0f64), |(first, last), (_, at)| {
                        (first.min(at.seconds()), last.max(at.seconds()))
                    });
                Point {
                    x: run[0].0.into(),
                    y: last,
                    band: Some([first, last]),
                }
            };
            let points = finishes
                .chunks(finishes.len().div_ceil(MOST_POINTS).max(1))
                .map(point);
            Series::new(workload_name(summary.fabric.scenario, index), points)
                .stroke(Stroke::Points)
        });
    let (x, y) = (
        Axis::linear("rank", Unit::Number),
        Axis::linear("finished at", Unit::Seconds),
    );
    lines(
        "Finish times, in one repeat",
        x,
        y,
        &series.collect::<Vec<_>>(),
    )
}
