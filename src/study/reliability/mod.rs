//! The goodput of a long run. Failures are drawn over weeks, and the job's speed between them comes
//! from simulations with more and more of its nodes replaced by spares.

mod history;

use crate::error::{Error, Result};
use crate::event::{Key, Purpose};
use crate::fabric::{Backoff, Fabric};
use crate::scenario::{Indices, LongTime, Placement, Reliability, Scenario};
use crate::topology::{DeviceId, LinkKind};
use crate::units::Duration;
use history::{FailureRates, Process};
use rand::seq::SliceRandom;
use serde::Serialize;

/// Histories are drawn until they hold about this many failures, which leaves well under 1% of
/// noise.
const FAILURES_DRAWN: f64 = 200_000.0;
const MOST_HISTORIES: f64 = 20_000.0;
/// A run that expects more failures than this is refused.
const MOST_FAILURES: f64 = 1e7;
/// Keeps the interval between checkpoints above zero when checkpoints and steps take no time.
const SHORTEST_INTERVAL_S: f64 = 1e-6;

/// Where the time of a long run goes. The shares are of its whole duration, and add up to 1.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub(crate) struct LongRun {
    /// The share of work that was kept, at the pace of the healthy cluster.
    pub(crate) goodput: f64,
    pub(crate) checkpoint_share: f64,
    pub(crate) lost_work_share: f64,
    /// The share spent restarting, or waiting for a repair.
    pub(crate) restart_share: f64,
    /// The share lost by running on replacement nodes.
    pub(crate) placement_share: f64,
    pub(crate) failures: f64,
    pub(crate) checkpoint_every_s: f64,
}

/// The first workload on the healthy cluster.
pub(super) struct Healthy<'a> {
    pub(super) fabric: &'a Fabric<'a>,
    pub(super) ranks: &'a [u32],
    pub(super) pace_s: f64,
    /// The longest retransmission timeout of any connection.
    pub(super) timeout: Duration,
    /// Simulates the pace of another scenario.
    pub(super) pace_of: &'a dyn Fn(&Scenario) -> Result<f64>,
}

pub(super) fn long_run(healthy: &Healthy<'_>, settings: &Reliability) -> Result<LongRun> {
    let nodes = healthy.nodes();
    let rates = failure_rates(healthy, settings, &nodes);
    let expected = rates.total() * settings.duration.0;
    if expected > MOST_FAILURES {
        let message = format!(
            "the run would see {expected:.0} failures, past the limit of {MOST_FAILURES}; \
             shorten it"
        );
        return Err(Error::setting("reliability.duration", message));
    }
    let process = Process {
        settings,
        rates,
        interval_s: checkpoint_interval_s(settings, rates, healthy.pace_s),
        speeds: speeds(healthy, settings, nodes)?,
    };

    let histories = (FAILURES_DRAWN / expected.max(1.0)).clamp(1.0, MOST_HISTORIES) as u32;
    let weight = 1.0 / f64::from(histories);
    let mut mean = LongRun {
        checkpoint_every_s: process.interval_s,
        ..LongRun::default()
    };
    for history in 0..histories {
        let key = Key::of_repeat(healthy.fabric.scenario.seed, history).purpose(Purpose::Failure);
        process.add_history(key, weight, &mut mean);
    }
    Ok(mean)
}

/// How often a job on these nodes, which are sorted, is stopped.
fn failure_rates(healthy: &Healthy<'_>, settings: &Reliability, nodes: &[u32]) -> FailureRates {
    let fabric = healthy.fabric;
    let scenario = fabric.scenario;
    let topology = &fabric.topology;
    let is_in_job = |device: DeviceId| {
        let node = topology.graph[device].node;
        node.is_some_and(|node| nodes.binary_search(&node).is_ok())
    };
    let mut own_cables = 0;
    let mut uplinks = 0;
    // A cable is two links in a row, one for each direction.
    for link in topology.fabric_links().step_by(2) {
        let (from, to) = topology.ends(link);
        if is_in_job(from) || is_in_job(to) {
            own_cables += 1;
        }
        if matches!(topology.graph[link].kind, LinkKind::Uplink { .. }) {
            uplinks += 1;
        }
    }

    let rate =
        |count: usize, mtbf: Option<LongTime>| mtbf.map_or(0.0, |mtbf| count as f64 / mtbf.0);
    // A NIC's cable takes its node with it.
    let node = rate(nodes.len(), settings.node_mtbf) + rate(own_cables, settings.link_mtbf);
    // An uplink stops the job only if rerouting takes longer than the retries last.
    let backoff = Backoff::new(&scenario.transport, healthy.timeout);
    let retries_last = backoff.total(backoff.most_in_a_row());
    let uplink = if scenario.fabric.reroute_after > retries_last {
        rate(uplinks, settings.link_mtbf)
    } else {
        0.0
    };
    FailureRates { node, uplink }
}

/// The work between two checkpoints: as set, or else Young's optimum, but at least one step.
fn checkpoint_interval_s(settings: &Reliability, rates: FailureRates, pace_s: f64) -> f64 {
    if let Some(every) = settings.checkpoint_every {
        return every.0;
    }
    let young_s = (2.0 * settings.checkpoint_time.0 / rates.total()).sqrt();
    young_s
        .max(pace_s)
        .max(SHORTEST_INTERVAL_S)
        .min(settings.duration.0)
}

/// The job's relative speed for each number of nodes that spares replace. It is simulated for 0, 1,
/// 2, 4 and so on, and interpolated in between.
fn speeds(healthy: &Healthy<'_>, settings: &Reliability, mut nodes: Vec<u32>) -> Result<Vec<f64>> {
    let mut speeds = vec![1.0];
    let spares = settings.spare_nodes.min(nodes.len() as u32);
    if spares == 0 {
        return Ok(speeds);
    }
    let key = Key::of_repeat(healthy.fabric.scenario.seed, 0).purpose(Purpose::Failure);
    nodes.shuffle(&mut key.random());

    let healthy_s = healthy.pace_with_spares(spares, &[])?;
    let mut known = 0;
    while known < spares {
        let next = (2 * known).clamp(1, spares);
        let ratio = healthy_s / healthy.pace_with_spares(spares, &nodes[..next as usize])?;
        let next_speed = if ratio.is_finite() { ratio } else { 1.0 };
        let known_speed = speeds[known as usize];
        let steps = next - known;
        for step in 1..=steps {
            let change = (next_speed - known_speed) * f64::from(step) / f64::from(steps);
            speeds.push(known_speed + change);
        }
        known = next;
    }
    Ok(speeds)
}

impl Healthy<'_> {
    /// The job's nodes, sorted.
    fn nodes(&self) -> Vec<u32> {
        let topology = &self.fabric.topology;
        let mut nodes: Vec<u32> = self
            .ranks
            .iter()
            .map(|&rank| topology.node_of(rank))
            .collect();
        nodes.sort_unstable();
        nodes.dedup();
        nodes
    }

    /// Simulates the job on a cluster with `spares` more nodes, which stand in for `replaced`.
    fn pace_with_spares(&self, spares: u32, replaced: &[u32]) -> Result<f64> {
        let scenario = self.fabric.scenario;
        let per_node = scenario.node.gpus;
        let first_spare = scenario.fabric.nodes;
        let moved = |&rank: &u32| match replaced.iter().position(|&node| node == rank / per_node) {
            Some(spare) => (first_spare + spare as u32) * per_node + rank % per_node,
            None => rank,
        };
        let mut workload = scenario.workloads[0].clone();
        workload.nodes = None;
        workload.gpus = None;
        workload.placement = Placement::Packed;
        workload.ranks = Some(Indices(self.ranks.iter().map(moved).collect()));
        let mut larger = Scenario {
            reliability: None,
            workloads: vec![workload],
            ..scenario.clone()
        };
        larger.fabric.nodes += spares;

        let pace_s = larger.check().and_then(|()| (self.pace_of)(&larger));
        super::unless_cancelled(pace_s)?.map_err(|error| {
            let message = format!("the cluster cannot take {spares} more nodes: {error}");
            Error::setting("reliability.spare_nodes", message)
        })
    }
}
