//! The critical path of one run, and its culprits: the GPUs, links, timeouts, pauses and other jobs
//! that made the run as long as it was.
//!
//! 1. The run records which input each completion waited for last (`workload::trail`). Followed back
//!    from the end, those records give stretches of compute and of single operations.
//! 2. `split` divides each operation's stretch by kind of time, and finds the place of each part.
//! 3. `candidates` ranks the things that the path has met.
//! 4. `culprits` runs the same draw again with one candidate mended. The gain is its cost, so a
//!    fault that hides behind another costs nothing.

mod candidates;
mod culprits;
mod split;

pub(crate) use culprits::{Culprit, CulpritKind, MOST_TRIALS, Trouble, culprits};

use super::repeats::Summary;
use crate::error::Result;
use crate::scenario::keywords;
use crate::topology::{DeviceId, LinkId};
use crate::units::{Duration, Instant};
use crate::workload::Dependency;
use split::Splitter;
use std::ops::Range;

keywords! {
    /// What a segment's time is spent on. `idle` is the time before a workload or a flow starts.
    SegmentKind {
        Compute = "compute",
        Transfer = "transfer",
        Queueing = "queueing",
        Latency = "latency",
        Software = "software",
        Pause = "pause",
        Timeout = "timeout",
        Idle = "idle",
    }
}

/// Where a segment's time is spent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Place {
    /// A GPU, counted over the whole cluster.
    Gpu(u32),
    Link(LinkId),
    /// The NIC at which pauses start.
    Nic(DeviceId),
    /// A connection, by its sending and its receiving NIC.
    Connection(DeviceId, DeviceId),
    /// The operation or the flow as a whole.
    Everywhere,
}

#[derive(Debug, Clone)]
pub(crate) struct Segment {
    pub(crate) kind: SegmentKind,
    pub(crate) place: Place,
    pub(crate) time: Range<Instant>,
    /// The GPU that waits for it, and what that waits for.
    pub(crate) gpu: u32,
    pub(crate) dependency: Dependency,
}

impl Segment {
    pub(crate) fn length(&self) -> Duration {
        self.time.end - self.time.start
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct CriticalPath {
    /// They follow each other without a gap, from the start of the run to its end.
    pub(crate) segments: Vec<Segment>,
    /// For each of the scenario's impairments, how long the path's operations crossed it.
    crossing_s: Vec<f64>,
    /// The longest single wait for a timeout.
    longest_timeout: Duration,
}

impl CriticalPath {
    /// The path of the first repeat that finished, whose trail was recorded.
    pub(crate) fn of(summary: &Summary<'_>, poll: &dyn Fn() -> Result<()>) -> Result<Self> {
        let mut splitter = Splitter::new(summary, poll);
        for stretch in &summary.first.trail {
            splitter.add(stretch)?;
        }
        Ok(splitter.finish())
    }

    pub(crate) fn length(&self) -> Duration {
        self.segments.iter().map(Segment::length).sum()
    }

    pub(crate) fn total(&self, kind: SegmentKind) -> Duration {
        self.of_kind(kind).map(Segment::length).sum()
    }

    pub(crate) fn of_kind(&self, kind: SegmentKind) -> impl Iterator<Item = &Segment> {
        self.segments
            .iter()
            .filter(move |segment| segment.kind == kind)
    }

    /// The places of some kinds of segment with their seconds, longest first.
    fn places(&self, kinds: &[SegmentKind]) -> Vec<(Place, f64)> {
        let segments = kinds.iter().flat_map(|&kind| self.of_kind(kind));
        longest_first(segments.map(|segment| (segment.place, segment.length().seconds())))
    }

    /// Appends a segment, or lengthens the last one if that is like it.
    fn push(&mut self, segment: Segment) {
        match self.segments.last_mut() {
            _ if segment.time.is_empty() => {}
            Some(last)
                if (last.kind, last.place, last.gpu)
                    == (segment.kind, segment.place, segment.gpu)
                    && segment.place != Place::Everywhere =>
            {
                last.time.end = segment.time.end;
            }
            _ => self.segments.push(segment),
        }
    }
}

/// Sums the seconds of each key. The longest sum comes first, and of equal ones the least key.
pub(crate) fn longest_first<K: Ord>(times_s: impl Iterator<Item = (K, f64)>) -> Vec<(K, f64)> {
    let mut sums_s = std::collections::BTreeMap::new();
    for (key, time_s) in times_s {
        *sums_s.entry(key).or_insert(0.0) += time_s;
    }
    let mut sums_s: Vec<(K, f64)> = sums_s.into_iter().collect();
    sums_s.sort_by(|one, other| other.1.total_cmp(&one.1));
    sums_s
}
