//! Counts the work of one repeat from the scenario alone: packet hops, messages and connections.
//!
//! Nothing here reads a clock, so one input always gets one level. The seconds are those of a typical
//! core, by the speeds in `docs/performance.md`.

mod cuts;
mod message_count;
mod outline;
mod phases;

pub(crate) use cuts::least_time_s;

use crate::collective::place;
use crate::error::Result;
use crate::event::Key;
use crate::fabric::{Fabric, Router};
use crate::formula;

const PACKET_HOPS_PER_SECOND: f64 = 12e6;
const CHUNK_EVENTS_PER_SECOND: f64 = 8e6;
/// With more connections than this, events miss the processor's cache and take longer, by up to the
/// next factor.
const CONNECTIONS_IN_CACHE: f64 = 2048.0;
const MOST_CACHE_SLOWDOWN: f64 = 3.0;
/// The time to route, open and close a connection.
const SECONDS_PER_CONNECTION: f64 = 2e-6;
/// The memory of a connection with its stream and its messages under way, as measured on trees and
/// all-to-alls.
const BYTES_PER_CONNECTION: f64 = 2000.0;
/// With more workloads than this, none is simulated alone.
pub(crate) const MOST_WORKLOADS_RUN_ALONE: usize = 64;

/// The work of one repeat.
#[derive(Debug, Clone, Copy)]
pub(super) struct Work {
    /// How often all of it is done.
    runs: f64,
    /// The packet hops of one repeat, including its runs of each workload alone.
    packet_hops: f64,
    /// The messages, if each of a group's equal calls is made only once. Each costs an event at least.
    distinct_messages: f64,
    /// The connections that are opened, one after another or at once.
    connections: f64,
    /// The most that are open at once.
    open_connections: f64,
}

impl Default for Work {
    fn default() -> Self {
        Self {
            runs: 1.0,
            packet_hops: 0.0,
            distinct_messages: 0.0,
            connections: 0.0,
            open_connections: 0.0,
        }
    }
}

impl Work {
    /// A scenario that cannot run counts as no work, and its run says what is wrong with it.
    pub(super) fn count(fabric: &Fabric<'_>) -> Self {
        count(fabric).unwrap_or_default()
    }

    pub(super) fn packet_seconds(&self) -> f64 {
        self.seconds(self.packet_hops / PACKET_HOPS_PER_SECOND)
    }

    /// The chunk level's time if it made so many events.
    pub(super) fn chunk_seconds(&self, events: f64) -> f64 {
        self.seconds(events / CHUNK_EVENTS_PER_SECOND)
    }

    pub(super) fn least_chunk_seconds(&self) -> f64 {
        self.chunk_seconds(self.distinct_messages)
    }

    fn seconds(&self, in_cache_s: f64) -> f64 {
        let slowdown =
            (self.open_connections / CONNECTIONS_IN_CACHE).clamp(1.0, MOST_CACHE_SLOWDOWN);
        self.runs * (slowdown * in_cache_s + SECONDS_PER_CONNECTION * self.connections)
    }

    /// The memory that the packet and chunk levels need for their connections.
    pub(super) fn memory_bytes(&self) -> f64 {
        self.open_connections * BYTES_PER_CONNECTION
    }

    /// This work for so many runs. `chunk_seconds` still takes the events of one.
    pub(super) fn times(self, runs: f64) -> Self {
        Self {
            runs: self.runs * runs,
            ..self
        }
    }

    fn scaled(self, factor: f64) -> Self {
        Self {
            packet_hops: self.packet_hops * factor,
            distinct_messages: self.distinct_messages * factor,
            connections: self.connections * factor,
            open_connections: self.open_connections * factor,
            ..self
        }
    }

    /// Adds other work that is done so many times, before or after this work.
    fn add(&mut self, other: Self, times: f64) {
        self.packet_hops += other.packet_hops * times;
        self.distinct_messages += other.distinct_messages * times;
        self.connections += other.connections * times;
        self.open_connections = self.open_connections.max(other.open_connections);
    }
}

/// Counts the work with the first repeat's placement.
fn count(fabric: &Fabric<'_>) -> Result<Work> {
    let scenario = fabric.scenario;
    let key = Key::of_repeat(scenario.seed, 0);
    let runs_alone = (2..=MOST_WORKLOADS_RUN_ALONE).contains(&scenario.workloads.len());
    let mut router = Router::new(fabric);
    let mut all = Work::default();
    let mut open_connections = 0.0;
    let placed = scenario.workloads.iter().zip(place(scenario, key)?);
    for ((job, (workload, gpus)), passes) in placed.enumerate().zip(passes(fabric)?) {
        let mut pass = Work::default();
        for phase in phases::of(fabric, job, &gpus, key)? {
            pass.add(
                message_count::count(fabric, &mut router, workload, &phase)?,
                1.0,
            );
        }
        all.add(pass, passes + f64::from(runs_alone));
        open_connections += pass.open_connections;
    }
    all.open_connections = open_connections;
    Ok(all)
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
    let starts_s = formula::starts_s(fabric.scenario, &estimates);
    for (job, estimate) in estimates.iter().enumerate() {
        if workloads[job].background && estimate.time_s() > 0.0 {
            passes[job] = (end_s - starts_s[job]).max(0.0) / estimate.time_s();
        }
    }
    Ok(passes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Counters;
    use crate::load::Draft;
    use crate::simulation::{Recording, run};

    const HOSTS: &str = "node.nic_bandwidth = '400Gbps'\n\
                         fabric = { kind = 'fat-tree', nodes = 32, leaf_downlinks = 4, \
                         routing = 'ecmp' }\n";
    const SERVERS: &str = "include = 'dgx-h100'\nfabric.nodes = 4\n";

    /// The count of packet hops, and that of a run at the chunk level.
    fn counted_and_simulated(text: &str) -> (Work, Counters) {
        let draft = Draft::from_text("work", text).unwrap();
        let scenario = draft.resolve().unwrap().scenario;
        let fabric = Fabric::new(&scenario).unwrap();
        let outcome = run(&fabric, 0, Recording::default(), &|_| Ok(())).unwrap();
        (Work::count(&fabric), outcome.traffic.counters)
    }

    #[test]
    fn the_counts_match_a_run() {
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
            let (counted, run) = counted_and_simulated(&format!("{cluster}{work}"));
            let hops = counted.packet_hops / run.packet_hops as f64;
            assert!((0.9..1.1).contains(&hops), "{hops} for {work}");
            assert!(counted.distinct_messages <= run.events as f64, "{work}");
        }
    }
}
