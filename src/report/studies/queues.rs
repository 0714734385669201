//! Queue depth and pauses over time.

use crate::report::figure::{Axis, Figure, Series, Span, Stroke, Unit, lines, strips};
use crate::report::html::Section;
use crate::report::words::grouped;
use crate::simulation::Run;
use crate::topology::{LinkId, Topology};
use crate::units::{Bytes, Duration};
use std::cmp::Reverse;
use std::collections::BTreeMap;

const MOST_QUEUES: usize = 4;
const MOST_PAUSED: usize = 12;
const MOST_POINTS: usize = 800;

/// The depth of a queue at one time.
#[derive(Clone, Copy)]
pub(super) struct Depth {
    pub(super) time: Duration,
    pub(super) bytes: f64,
}

impl Depth {
    fn empty(time: Duration) -> Self {
        Self { time, bytes: 0.0 }
    }
}

fn peak(depths: &[Depth]) -> f64 {
    depths.iter().map(|depth| depth.bytes).fold(0.0, f64::max)
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 {
        a
    } else {
        greatest_common_divisor(b, a % b)
    }
}

/// The time between samples, found from the fact that their times are all multiples of it.
fn interval(run: &Run) -> Duration {
    let times = run.traffic.queues.iter().map(|sample| sample.time.0);
    Duration(times.fold(0, greatest_common_divisor))
}

/// A figure of the ports that were paused longest, if any was paused.
fn pauses(topology: &Topology, run: &Run) -> Option<Figure> {
    let mut by_link: BTreeMap<LinkId, Vec<Duration>> = BTreeMap::new();
    for sample in run.traffic.queues.iter().filter(|sample| sample.is_paused) {
        by_link
            .entry(sample.link)
            .or_default()
            .push(sample.time.elapsed());
    }
    if by_link.is_empty() {
        return None;
    }
    let paused = grouped(by_link.len() as f64);
    let title = format!("The ports paused longest, of {paused} seen paused");
    let mut ports: Vec<_> = by_link.into_iter().collect();
    ports.sort_by_key(|(_, times)| Reverse(times.len()));
    ports.truncate(MOST_PAUSED);

    let every = interval(run);
    // Gaps too short to see are closed, which bounds the figure's size.
    let gap = every.max(Duration(run.time.0 / MOST_POINTS as u64));
    let mut rows = Vec::new();
    let mut spans = Vec::new();
    for (row, (link, times)) in ports.iter().enumerate() {
        rows.push(topology.link_name(*link));
        for pause in times.chunk_by(|&a, &b| b - a <= gap) {
            spans.push(Span {
                row,
                start: (pause[0] - every).seconds(),
                end: pause[pause.len() - 1].seconds(),
                kind: 0,
            });
        }
    }
    let axis = Axis::linear("time", Unit::Seconds);
    Some(strips(&title, axis, rows, &["paused"], &spans))
}

/// The ports with the deepest queues, each with its depth over the whole run.
pub(super) fn deepest(run: &Run, most: usize) -> Vec<(LinkId, Vec<Depth>)> {
    let mut by_link: BTreeMap<LinkId, Vec<Depth>> = BTreeMap::new();
    for sample in &run.traffic.queues {
        let depth = Depth {
            time: sample.time.elapsed(),
            bytes: sample.bytes,
        };
        by_link.entry(sample.link).or_default().push(depth);
    }
    let mut ports: Vec<_> = by_link.into_iter().collect();
    ports.sort_by_cached_key(|(_, depths)| Reverse(peak(depths) as u64));
    ports.truncate(most);
    let every = interval(run);
    ports
        .into_iter()
        .map(|(link, depths)| (link, with_zeros(depths, every, run.time)))
        .collect()
}

/// An empty queue is not sampled, so this puts a zero at each end of every gap in the samples.
fn with_zeros(sampled: Vec<Depth>, every: Duration, end: Duration) -> Vec<Depth> {
    let mut filled = vec![Depth::empty(Duration::ZERO)];
    for depth in sampled.into_iter().chain([Depth::empty(end)]) {
        let due = filled[filled.len() - 1].time + every;
        if depth.time > due {
            filled.push(Depth::empty(due));
            filled.push(Depth::empty((depth.time - every).max(due)));
        }
        filled.push(depth);
    }
    filled
}

/// A queue's depth as a curve. Where samples are many, a point is the peak of several.
fn curve(name: String, depths: &[Depth]) -> Series {
    let points = depths
        .chunks(depths.len().div_ceil(MOST_POINTS))
        .map(|group| (group[0].time.seconds(), peak(group)));
    Series::new(name, points).stroke(Stroke::Solid)
}

pub(super) fn section(topology: &Topology, run: &Run) -> Section {
    let mut section = Section::new("Queues");
    let ports = deepest(run, MOST_QUEUES);
    let Some((link, depths)) = ports.first() else {
        return section.text("No port had a queue when it was sampled.");
    };
    section = section.text(format!(
        "The deepest queue sampled was {}, at {}. Links that are simulated as one pool share a \
         queue, whose depth is shown per link.",
        Bytes::readable(peak(depths)),
        topology.link_name(*link)
    ));
    let series: Vec<Series> = ports
        .iter()
        .map(|(link, depths)| curve(topology.link_name(*link), depths))
        .collect();
    let x = Axis::linear("time", Unit::Seconds);
    let y = Axis::linear("waiting at the port", Unit::Bytes);
    section = section.figure(&lines("The deepest queues, in one repeat", x, y, &series));
    if let Some(figure) = pauses(topology, run) {
        section = section.figure(&figure);
    }
    section
}
