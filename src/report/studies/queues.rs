//! Queue depth and pauses over time.

use crate::report::figure::{Axis, Figure, Series, Span, Stroke, Unit, lines, strips};
use crate::report::html::Section;
use crate::report::words::grouped;
use crate::simulation::Run;
use crate::topology::{LinkId, Topology};
use crate::units::{Bytes, Duration};
use std::collections::BTreeMap;

const SHOWN: usize = 4;
const MOST_PAUSED: usize = 12;
const MOST_POINTS: usize = 800;

/// Between samples, whose times are all multiples of it.
fn interval(run: &Run) -> Duration {
    let divisor = |(mut a, mut b): (u64, u64)| {
        while b > 0 {
            (a, b) = (b, a % b);
        }
        a
    };
    Duration(
        run.traffic
            .queues
            .iter()
            .fold(0, |every, sample| divisor((sample.time.0, every))),
    )
}

/// When the ports that were paused longest were paused, and how many were at all.
fn pauses(topology: &Topology, run: &Run) -> Option<Figure> {
    let mut by_link: BTreeMap<LinkId, Vec<Duration>> = BTreeMap::new();
    for sample in run.traffic.queues.iter().filter(|sample| sample.is_paused) {
        by_link
            .entry(sample.link)
            .or_default()
            .push(sample.time.elapsed());
    }
    let (mut ports, every): (Vec<_>, _) = (by_link.into_iter().collect(), interval(run));
    let title = format!(
        "The ports paused longest, of {} seen paused",
        grouped(ports.len() as f64)
    );
    ports.sort_by_key(|(_, times)| std::cmp::Reverse(times.len()));
    ports.truncate(MOST_PAUSED);
    // Gaps too short to see are closed, which bounds the figure's size.
    let (gap, mut spans) = (
        every.max(Duration(run.time.0 / MOST_POINTS as u64)),
        Vec::new(),
    );
    for (row, (_, times)) in ports.iter().enumerate() {
        let span = |times: &[Duration]| Span {
            row,
            start: (times[0] - every).seconds(),
            end: times[times.len() - 1].seconds(),
            kind: 0,
        };
        spans.extend(times.chunk_by(|&a, &b| b - a <= gap).map(span));
    }
    let rows = ports
        .iter()
        .map(|(link, _)| topology.link_name(*link))
        .collect();
    (!spans.is_empty()).then(|| {
        strips(
            &title,
            Axis::linear("time", Unit::Seconds),
            rows,
            &["paused"],
            &spans,
        )
    })
}

/// The ports with the deepest queues, each with its depth over the run. Samples leave out empty queues; this does not.
pub(super) fn deepest(run: &Run, most: usize) -> Vec<(LinkId, Vec<(Duration, f64)>)> {
    let mut by_link: BTreeMap<LinkId, Vec<(Duration, f64)>> = BTreeMap::new();
    for sample in &run.traffic.queues {
        by_link
            .entry(sample.link)
            .or_default()
            .push((sample.time.elapsed(), sample.bytes));
    }
    let peak = |depths: &[(Duration, f64)]| depths.iter().map(|depth| depth.1 as u64).max();
    let mut ports: Vec<_> = by_link.into_iter().collect();
    ports.sort_by_cached_key(|(_, depths)| std::cmp::Reverse(peak(depths)));
    ports.truncate(most);
    let every = interval(run);
    let with_zeros = |depths: Vec<(Duration, f64)>| {
        let mut filled = vec![(Duration::ZERO, 0.0)];
        for (time, bytes) in depths.into_iter().chain([(run.time, 0.0)]) {
            let last = filled[filled.len() - 1].0;
            if time > last + every {
                filled.extend(
                    [last + every, (time - every).max(last + every)].map(|time| (time, 0.0)),
                );
            }
            filled.push((time, bytes));
        }
        filled
    };
    ports
        .into_iter()
        .map(|(link, depths)| (link, with_zeros(depths)))
        .collect()
}

pub(super) fn section(topology: &Topology, run: &Run) -> Section {
    let (section, ports) = (Section::new("Queues"), deepest(run, SHOWN));
    let Some((link, depths)) = ports.first() else {
        return section.text("No port had a queue when it was sampled.");
    };
    let peak = Bytes::readable(depths.iter().map(|depth| depth.1).fold(0.0, f64::max));
    let series = ports.iter().map(|(link, depths)| {
        let highest = |run: &[(Duration, f64)]| {
            (
                run[0].0.seconds(),
                run.iter().map(|depth| depth.1).fold(0.0, f64::max),
            )
        };
        let points = depths
            .chunks(depths.len().div_ceil(MOST_POINTS))
            .map(highest);
        Series::new(topology.link_name(*link), points).stroke(Stroke::Solid)
    });
    let (x, y) = (
        Axis::linear("time", Unit::Seconds),
        Axis::linear("waiting at the port", Unit::Bytes),
    );
    let section = section
        .text(format!(
            "The deepest queue sampled was {peak}, at {}. Pooled links share a queue, shown per link.",
            topology.link_name(*link)
        ))
        .figure(&lines("The deepest queues, in one repeat", x, y, &series.collect::<Vec<_>>()));
    pauses(topology, run).iter().fold(section, Section::figure)
}
