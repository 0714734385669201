//! Finds which streams of a phase's pipelines use a port at the same time.
//!
//! In a short tree the way up has ended before the way down begins, so the two do not share their
//! ports. In a long one nearly all streams overlap.

use super::phase::Phase;
use crate::engine::flow::chain::Interval;
use crate::engine::flow::ports::{LoadSum, PortId, Ports};
use typed_index_collections::TiVec;

/// On a port with more users than this, an even sample of them stands for all.
const MOST_COMPARED: usize = 48;

/// One stream's use of a port.
#[derive(Clone, Copy, Default)]
struct Visit {
    stream: u32,
    /// How long all its messages keep the port busy.
    busy_s: f32,
}

/// The streams on each port that can slow any of them.
pub(super) struct Overlaps {
    /// Those of one port stand together.
    visits: Vec<Visit>,
    /// For each port, where its visits end.
    ends: Vec<u32>,
}

impl Overlaps {
    /// `crowd` is the phase's traffic. `numbers` is scratch space, and what it holds is ignored.
    pub(super) fn new(
        phase: &Phase,
        ports: &Ports<'_>,
        crowd: &LoadSum,
        numbers: &mut TiVec<PortId, u32>,
    ) -> Self {
        numbers.resize(ports.len(), 0);
        for (number, &port) in (0..).zip(crowd.ports()) {
            numbers[port] = number;
        }
        let each_visit = |see: &mut dyn FnMut(usize, Visit)| {
            for (stream, routed) in (0..).zip(&phase.streams) {
                for leg in routed.legs().map(|leg| &phase.legs[leg]) {
                    for load in leg.loads().filter(|load| load.bytes > 0.0) {
                        let busy_s = (load.bytes * ports[load.port].byte_s) as f32;
                        see(numbers[load.port] as usize, Visit { stream, busy_s });
                    }
                }
            }
        };

        // This is a counting sort by port.
        let mut ends = vec![0u32; crowd.ports().len()];
        each_visit(&mut |port, _| ends[port] += 1);
        let mut total = 0;
        for end in &mut ends {
            total += std::mem::replace(end, total);
        }
        let mut visits = vec![Visit::default(); total as usize];
        each_visit(&mut |port, visit| {
            visits[ends[port] as usize] = visit;
            ends[port] += 1;
        });
        Self { visits, ends }
    }

    /// For each stream, how long its busiest port needs for all that is sent during its interval.
    pub(super) fn crowded_s(&self, intervals: &[Interval]) -> Vec<f32> {
        let mut crowded_s = vec![0.0f32; intervals.len()];
        let mut sample = Sample::default();
        let mut start = 0;
        for &end in &self.ends {
            let visits = &self.visits[start..end as usize];
            start = end as usize;
            if visits.len() == 1 {
                continue;
            }
            sample.take(visits, intervals);
            for visit in visits {
                let longest_s = &mut crowded_s[visit.stream as usize];
                if sample.total_s > *longest_s {
                    *longest_s = longest_s.max(sample.busy_s(intervals[visit.stream as usize]));
                }
            }
        }
        crowded_s
    }
}

/// The users of one port, laid out so that the compiler can compare several at a time.
#[derive(Default)]
struct Sample {
    starts_s: Vec<f32>,
    ends_s: Vec<f32>,
    /// The share of its interval for which each keeps the port busy.
    loads: Vec<f32>,
    total_s: f32,
}

impl Sample {
    const LANES: usize = 4;

    fn take(&mut self, visits: &[Visit], intervals: &[Interval]) {
        // An odd stride does not fall into step with the pairs of streams up and down.
        let stride = visits.len().div_ceil(MOST_COMPARED) | 1;
        let chosen = visits.iter().step_by(stride);
        self.total_s = visits.iter().map(|visit| visit.busy_s).sum();
        let scale = self.total_s / chosen.clone().map(|visit| visit.busy_s).sum::<f32>();
        self.starts_s.clear();
        self.ends_s.clear();
        self.loads.clear();
        for visit in chosen {
            let Interval { start_s, end_s } = intervals[visit.stream as usize];
            self.starts_s.push(start_s);
            self.ends_s.push(end_s);
            self.loads
                .push(scale * visit.busy_s / (end_s - start_s).max(f32::MIN_POSITIVE));
        }
        let padded = self.loads.len().next_multiple_of(Self::LANES);
        self.starts_s.resize(padded, 0.0);
        self.ends_s.resize(padded, 0.0);
        self.loads.resize(padded, 0.0);
    }

    /// How long the port needs for what its users send during an interval.
    fn busy_s(&self, during: Interval) -> f32 {
        let (starts_s, _) = self.starts_s.as_chunks::<{ Self::LANES }>();
        let (ends_s, _) = self.ends_s.as_chunks::<{ Self::LANES }>();
        let (loads, _) = self.loads.as_chunks::<{ Self::LANES }>();
        let mut sums = [0.0f32; Self::LANES];
        for ((starts_s, ends_s), loads) in starts_s.iter().zip(ends_s).zip(loads) {
            for lane in 0..Self::LANES {
                let overlap_s = ends_s[lane].min(during.end_s) - starts_s[lane].max(during.start_s);
                sums[lane] += loads[lane] * overlap_s.max(0.0);
            }
        }
        sums.iter().sum()
    }
}
