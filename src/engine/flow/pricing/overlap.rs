//! Finds which streams of a phase's pipelines use a port at the same time.
//!
//! In a short tree the way up has ended before the way down begins, so the two do not share their
//! ports. In a long one nearly all streams overlap.

use super::phase::{LegId, Phase};
use crate::engine::flow::chain::{Interval, later};
use crate::engine::flow::ports::{LoadSum, PortId, Ports};
use typed_index_collections::TiVec;

/// On a port with more users than this, an even sample of them stands for all.
const MOST_COMPARED: usize = 48;

/// Of two ports on a leg, the later is the busier only by this factor. So like legs choose alike.
const BUSIER: f64 = 1.001;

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
    /// `crowd` is the phase's traffic. `numbers` is scratch space, which is left empty.
    pub(super) fn new(
        phase: &Phase,
        ports: &Ports<'_>,
        crowd: &LoadSum,
        numbers: &mut TiVec<PortId, Option<u32>>,
    ) -> Self {
        let uses = Uses::of(phase, ports, crowd, numbers);
        let legs = (0..)
            .zip(&phase.streams)
            .flat_map(|(stream, routed)| routed.legs().map(move |leg| (stream, leg)));

        // This is a counting sort by port.
        let mut ends = vec![0u32; uses.ports];
        for (leg, &copies) in phase.copies.iter_enumerated() {
            for usage in uses.by(leg) {
                ends[usage.port as usize] += copies;
            }
        }
        let mut total = 0;
        for end in &mut ends {
            total += std::mem::replace(end, total);
        }
        let mut visits = vec![Visit::default(); total as usize];
        for (stream, leg) in legs {
            for &Use { port, busy_s } in uses.by(leg) {
                let end = &mut ends[port as usize];
                visits[*end as usize] = Visit { stream, busy_s };
                *end += 1;
            }
        }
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

/// What one stream on a leg asks of a port.
#[derive(Clone, Copy)]
struct Use {
    port: u32,
    busy_s: f32,
}

/// Each leg's uses of the ports that matter, which are numbered from zero.
struct Uses {
    all: Vec<Use>,
    /// Where those of each leg begin, and after that where the last end.
    starts: Vec<u32>,
    ports: usize,
}

impl Uses {
    /// A port matters if it is the busiest of some leg, or a fabric port that may hold one up.
    fn of(
        phase: &Phase,
        ports: &Ports<'_>,
        crowd: &LoadSum,
        numbers: &mut TiVec<PortId, Option<u32>>,
    ) -> Self {
        numbers.resize(ports.len(), None);
        let mut numbered = Vec::new();
        let mut number = |port: PortId| {
            if numbers[port].is_none() {
                numbers[port] = Some(numbered.len() as u32);
                numbered.push(port);
            }
        };
        let crowded_s = |port: PortId| crowd.on(port) * ports[port].byte_s;
        for leg in &phase.legs {
            let alone_s = leg.messages * leg.sending_s(ports);
            let mut busiest: Option<PortId> = None;
            for hop in &leg.route.hops {
                let port_s = crowded_s(hop.port);
                if hop.place.is_fabric() && port_s > alone_s {
                    number(hop.port);
                }
                if busiest.is_none_or(|known| port_s > BUSIER * crowded_s(known)) {
                    busiest = Some(hop.port);
                }
            }
            busiest.into_iter().for_each(&mut number);
        }

        let mut all = Vec::new();
        let mut starts = vec![0];
        for leg in &phase.legs {
            for load in leg.loads().filter(|load| load.bytes > 0.0) {
                let busy_s = (load.bytes * ports[load.port].byte_s) as f32;
                all.extend(numbers[load.port].map(|port| Use { port, busy_s }));
            }
            starts.push(all.len() as u32);
        }
        for &port in &numbered {
            numbers[port] = None;
        }
        Self {
            all,
            starts,
            ports: numbered.len(),
        }
    }

    #[inline]
    fn by(&self, leg: LegId) -> &[Use] {
        let leg = usize::from(leg);
        &self.all[self.starts[leg] as usize..self.starts[leg + 1] as usize]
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
                let start_s = later(starts_s[lane], during.start_s);
                let end_s = -later(-ends_s[lane], -during.end_s);
                sums[lane] += loads[lane] * later(end_s - start_s, 0.0);
            }
        }
        sums.iter().sum()
    }
}
