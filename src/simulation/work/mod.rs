//! Predicts the work of one repeat at the chunk and packet levels.
//!
//! It counts events from the scenario and never reads a clock, so one input always gets one level.
//! A workload is cut into phases, a sample of each phase's connections is routed to see which links
//! can be contended, and each stream is charged for its messages or its chunks.

mod census;
mod connection;
mod cost;
mod loads;
mod outline;
mod phases;

use crate::collective::place;
use crate::engine::JobId;
use crate::error::Result;
use crate::event::Key;
use crate::fabric::{Fabric, Router};
use crate::formula;
use crate::scenario::Level;
use crate::units::Instant;
use crate::workload::Setting;
use census::Census;
use cost::Costs;
use loads::Loads;

/// What a core simulates in a second, of the chunk level's events and the packet level's hops.
const STEPS_PER_SECOND: f64 = 8e6;
/// With more connections than this, events miss the processor's cache and take longer, by up to the
/// next factor.
const CONNECTIONS_IN_CACHE: f64 = 2048.0;
const MOST_CACHE_SLOWDOWN: f64 = 3.0;
/// Routing, opening and closing a connection takes about as long as this many events.
const STEPS_PER_CONNECTION: f64 = 16.0;
/// The memory of a connection with its stream and its messages under way, as measured on trees and
/// all-to-alls.
const BYTES_PER_CONNECTION: f64 = 2000.0;
/// With more workloads than this, none is simulated alone.
pub(crate) const MOST_WORKLOADS_RUN_ALONE: usize = 64;

/// The work of one repeat, with the runs of each workload alone that go with it.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Work {
    pub(crate) chunk_events: f64,
    pub(crate) packet_hops: f64,
    /// The connections that are opened, one after another or at once.
    connections: f64,
    /// The most that are open at once.
    open_connections: f64,
}

impl Work {
    /// A scenario that cannot run counts as no work, and its run says what is wrong with it.
    pub(crate) fn predict(fabric: &Fabric<'_>) -> Self {
        predict(fabric).unwrap_or_default()
    }

    /// The seconds' worth of work at a level. The flow level's is not predicted.
    pub(crate) fn seconds(&self, level: Level) -> Option<f64> {
        let steps = match level {
            Level::Packet => self.packet_hops,
            Level::Chunk => self.chunk_events,
            Level::Flow => return None,
        };
        let slowdown =
            (self.open_connections / CONNECTIONS_IN_CACHE).clamp(1.0, MOST_CACHE_SLOWDOWN);
        Some((slowdown * steps + STEPS_PER_CONNECTION * self.connections) / STEPS_PER_SECOND)
    }

    /// The memory that the packet and chunk levels need for their connections.
    pub(super) fn memory_bytes(&self) -> f64 {
        self.open_connections * BYTES_PER_CONNECTION
    }

    /// The greater of each count.
    pub(super) fn max(self, other: Self) -> Self {
        Self {
            chunk_events: self.chunk_events.max(other.chunk_events),
            packet_hops: self.packet_hops.max(other.packet_hops),
            connections: self.connections.max(other.connections),
            open_connections: self.open_connections.max(other.open_connections),
        }
    }

    /// Adds other work, done `times` times.
    pub(super) fn add(&mut self, other: Self, times: f64) {
        self.chunk_events += other.chunk_events * times;
        self.packet_hops += other.packet_hops * times;
        self.connections += other.connections * times;
        self.open_connections = self.open_connections.max(other.open_connections);
    }
}

fn predict(fabric: &Fabric<'_>) -> Result<Work> {
    let jobs = censuses(fabric)?;
    let costs = Costs::new(fabric);
    let work_of = |phases: &[Census], others: &Loads| {
        let mut work = Work::default();
        for phase in phases {
            work.add(costs.of_phase(phase, others), 1.0);
        }
        work
    };
    // A job that overlaps its transfers meets its own traffic.
    let workloads = &fabric.scenario.workloads;
    let overlaps = |job: usize| {
        let training = workloads[job].training();
        training.is_some_and(|training| training.overlap || training.overlaps_sends())
    };
    let alone = |job: usize| {
        if overlaps(job) {
            work_of(&jobs[job], &Loads::peak(&jobs[job]))
        } else {
            work_of(&jobs[job], &Loads::default())
        }
    };
    if jobs.len() == 1 {
        return Ok(alone(0));
    }

    let peaks: Vec<Loads> = jobs.iter().map(|phases| Loads::peak(phases)).collect();
    let mut all = Loads::default();
    for peak in &peaks {
        all.add(peak, 1.0);
    }
    let mut work = Work::default();
    let mut open_connections = 0.0;
    for (job, passes) in passes(fabric)?.into_iter().enumerate() {
        let left_out = if overlaps(job) { 0.0 } else { 1.0 };
        all.add(&peaks[job], -left_out);
        let beside_others = work_of(&jobs[job], &all);
        all.add(&peaks[job], left_out);
        work.add(beside_others, passes);
        open_connections += beside_others.open_connections;
        if jobs.len() <= MOST_WORKLOADS_RUN_ALONE {
            work.add(alone(job), 1.0);
        }
    }
    work.open_connections = open_connections;
    Ok(work)
}

/// For each workload, the traffic of each of its phases, on the first repeat's placement.
fn censuses(fabric: &Fabric<'_>) -> Result<Vec<Vec<Census>>> {
    let scenario = fabric.scenario;
    let key = Key::of_repeat(scenario.seed, 0);
    let placements = place(scenario, key)?;
    let mut router = Router::new(fabric);
    let mut jobs = Vec::new();
    for ((job, workload), gpus) in (0u32..).zip(&scenario.workloads).zip(placements) {
        let setting = Setting {
            scenario,
            workload,
            job: JobId::from(job as usize),
            starts: vec![Instant::START; gpus.len()],
            ranks: gpus,
            key: key.with_pair(0, job),
            run_key: key,
        };
        let phases = phases::of(fabric, &setting)?;
        let census = |phase| Census::take(fabric, &mut router, workload, phase);
        jobs.push(phases.iter().map(census).collect::<Result<_>>()?);
    }
    Ok(jobs)
}

/// How often each workload runs: once, or in the background for as long as the others last.
fn passes(fabric: &Fabric<'_>) -> Result<Vec<f64>> {
    let workloads = &fabric.scenario.workloads;
    let mut passes = vec![1.0; workloads.len()];
    if workloads.iter().all(|workload| !workload.background) {
        return Ok(passes);
    }
    let estimates = formula::estimate(fabric)?;
    let end_s = formula::end_s(fabric.scenario, &estimates);
    for ((passes, workload), estimate) in passes.iter_mut().zip(workloads).zip(&estimates) {
        if workload.background && estimate.time_s() > 0.0 {
            *passes = (end_s - workload.start.seconds()).max(0.0) / estimate.time_s();
        }
    }
    Ok(passes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::Draft;
    use crate::simulation::{Recording, run};

    const HOSTS: &str = "node.nic_bandwidth = '400Gbps'\n\
                         fabric = { kind = 'fat-tree', nodes = 32, leaf_downlinks = 4, \
                         routing = 'ecmp' }\n";
    const SERVERS: &str = "include = 'dgx-h100'\nfabric.nodes = 4\n";

    /// The predicted counts over those of a run at the chunk level: events, and packet hops.
    fn predicted_over_counted(text: &str) -> [f64; 2] {
        let draft = Draft::from_text("work", text).unwrap();
        let scenario = draft.resolve().unwrap().scenario;
        let fabric = Fabric::new(&scenario).unwrap();
        let work = Work::predict(&fabric);
        let outcome = run(&fabric, 0, Recording::default(), &|_| Ok(())).unwrap();
        let counters = outcome.traffic.counters;
        [
            work.chunk_events / counters.events as f64,
            work.packet_hops / counters.packet_hops as f64,
        ]
    }

    #[test]
    fn the_prediction_is_near_the_chunk_levels_own_counters() {
        let cases = [
            (HOSTS, "workload.size = '64MiB'"),
            (HOSTS, "workload = { size = '64MiB', placement = 'random' }"),
            (HOSTS, "workload = { size = '64MiB', op = 'all-to-all' }"),
            (HOSTS, "workload = { size = '16MiB', algorithm = 'tree' }"),
            (
                HOSTS,
                "workload = { size = '64MiB', kind = 'flows', pattern = 'permutation' }",
            ),
            (HOSTS, "workload.size = '256MiB'\nimpairment.loss = 1e-3"),
            (SERVERS, "workload.size = '256MiB'"),
            (SERVERS, "workload = { size = '1GiB', algorithm = 'ring' }"),
            (
                SERVERS,
                "workload = { kind = 'training', model = 'llama3-8b', sequence = 2048, \
                 global_batch = 16, tp = 4, pp = 2 }",
            ),
        ];
        for (cluster, work) in cases {
            let [events, hops] = predicted_over_counted(&format!("{cluster}{work}"));
            assert!((0.33..3.0).contains(&events), "{events} for {work}");
            assert!((0.9..1.1).contains(&hops), "{hops} for {work}");
        }
    }
}
