//! The goodput of a long run: failures drawn over weeks, on paces simulated with more and more nodes replaced.

use crate::error::{Error, Result};
use crate::event::{Key, Purpose};
use crate::fabric::Fabric;
use crate::scenario::{Indices, Placement, Reliability, Scenario};
use crate::topology::LinkKind;
use rand::{RngExt, seq::SliceRandom};
use rand_distr::Exp1;
use serde::Serialize;
use std::collections::VecDeque;

/// Histories are drawn until they hold about this many failures, which leaves well under 1% of noise.
const FAILURES_DRAWN: f64 = 200_000.0;
const MOST_FAILURES: f64 = 1e7;

/// Shares are of the whole duration, and add up to 1.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub(crate) struct LongRun {
    /// Work that was kept, at the pace of the healthy cluster.
    pub(crate) goodput: f64,
    pub(crate) checkpoint_share: f64,
    pub(crate) lost_work_share: f64,
    /// Restarting, and waiting for a repair.
    pub(crate) restart_share: f64,
    /// Lost to running on replacement nodes.
    pub(crate) placement_share: f64,
    pub(crate) failures: f64,
    pub(crate) checkpoint_every_s: f64,
}

struct Process<'a> {
    settings: &'a Reliability,
    /// Per second: failures that take a node, and those that only stop the job.
    node_rate: f64,
    other_rate: f64,
    interval_s: f64,
    /// By the number of nodes replaced, the speed against none.
    speeds: Vec<f64>,
}

/// The first workload on the healthy cluster.
pub(super) struct Healthy<'a> {
    pub(super) fabric: &'a Fabric<'a>,
    pub(super) ranks: &'a [u32],
    pub(super) pace_s: f64,
    /// Simulates the pace of another scenario.
    pub(super) pace_of: &'a dyn Fn(&Scenario) -> Result<f64>,
}

pub(super) fn long_run(healthy: &Healthy<'_>, settings: &Reliability) -> Result<LongRun> {
    let (scenario, topology) = (healthy.fabric.scenario, &healthy.fabric.topology);
    let mut nodes: Vec<u32> = healthy
        .ranks
        .iter()
        .map(|&rank| topology.node_of(rank))
        .collect();
    nodes.sort_unstable();
    nodes.dedup();
    let (mut own_cables, mut uplinks) = (0.0, 0.0);
    for link in topology.fabric_links().step_by(2) {
        let is_own = <[_; 2]>::from(topology.ends(link))
            .iter()
            .filter_map(|&end| topology.graph[end].node)
            .any(|node| nodes.binary_search(&node).is_ok());
        own_cables += f64::from(is_own);
        uplinks += f64::from(matches!(topology.graph[link].kind, LinkKind::Uplink { .. }));
    }
    // A NIC's cable takes its node with it. An uplink stops the job only if routing is slower than the retries.
    let outlasts_retries = scenario.fabric.reroute_after
        > healthy.fabric.limits.timeout * scenario.transport.retries.into();
    let rate = |count: f64, mtbf: Option<_>| {
        mtbf.map_or(0.0, |crate::scenario::LongTime(seconds)| count / seconds)
    };
    let node_rate =
        rate(nodes.len() as f64, settings.node_mtbf) + rate(own_cables, settings.link_mtbf);
    let other_rate = if outlasts_retries {
        rate(uplinks, settings.link_mtbf)
    } else {
        0.0
    };
    let expected = (node_rate + other_rate) * settings.duration.0;
    if expected > MOST_FAILURES {
        let message = format!(
            "the run would see {expected:.0} failures, past the limit of {MOST_FAILURES}; shorten it"
        );
        return Err(Error::setting("reliability.duration", message));
    }
    let young_s = (2.0 * settings.checkpoint_time.0 / (node_rate + other_rate))
        .sqrt()
        .max(healthy.pace_s)
        .max(1e-6);
    let interval_s = settings
        .checkpoint_every
        .map_or(young_s.min(settings.duration.0), |every| every.0);
    let process = Process {
        settings,
        node_rate,
        other_rate,
        interval_s,
        speeds: speeds(healthy, settings, nodes)?,
    };

    let histories = (FAILURES_DRAWN / expected.max(1.0)).clamp(1.0, 20_000.0) as u32;
    let mut sum = LongRun {
        checkpoint_every_s: interval_s,
        ..LongRun::default()
    };
    for history in 0..histories {
        process.live_through(
            Key::of_repeat(scenario.seed, history).purpose(Purpose::Failure),
            1.0 / f64::from(histories),
            &mut sum,
        );
    }
    Ok(sum)
}

/// Simulates with 0, 1, 2, 4 and so on nodes replaced by spares, and interpolates between those.
fn speeds(healthy: &Healthy<'_>, settings: &Reliability, mut nodes: Vec<u32>) -> Result<Vec<f64>> {
    let scenario = healthy.fabric.scenario;
    let spares = settings.spare_nodes.min(nodes.len() as u32);
    if spares == 0 {
        return Ok(vec![1.0]);
    }
    let (per_node, first_spare) = (scenario.node.gpus, scenario.fabric.nodes);
    nodes.shuffle(
        &mut Key::of_repeat(scenario.seed, 0)
            .purpose(Purpose::Failure)
            .random(),
    );
    let pace = |replaced: u32| {
        let moved = |&rank: &u32| match nodes[..replaced as usize]
            .iter()
            .position(|&node| node == rank / per_node)
        {
            Some(spare) => (first_spare + spare as u32) * per_node + rank % per_node,
            None => rank,
        };
        let mut workload = scenario.workloads[0].clone();
        (workload.nodes, workload.gpus, workload.placement) = (None, None, Placement::Packed);
        workload.ranks = Some(Indices(healthy.ranks.iter().map(moved).collect()));
        let mut larger = Scenario {
            reliability: None,
            workloads: vec![workload],
            ..scenario.clone()
        };
        larger.fabric.nodes += spares;
        let refuse = |error: Error| {
            if error.is_cancelled() {
                return error;
            }
            Error::setting(
                "reliability.spare_nodes",
                format!("the cluster cannot take {spares} more nodes: {error}"),
            )
        };
        larger
            .check()
            .and_then(|()| (healthy.pace_of)(&larger))
            .map_err(refuse)
    };
    let (healthy_s, mut speeds) = (pace(0)?, vec![1.0]);
    while speeds.len() <= spares as usize {
        let (known, last) = (speeds.len() as u32 - 1, speeds[speeds.len() - 1]);
        let next = (2 * known).clamp(1, spares);
        let speed = Some(healthy_s / pace(next)?)
            .filter(|speed| speed.is_finite())
            .unwrap_or(1.0);
        speeds.extend(
            (1..=next - known)
                .map(|step| last + (speed - last) * f64::from(step) / f64::from(next - known)),
        );
    }
    Ok(speeds)
}

impl Process<'_> {
    /// Adds one history, with `weight`, to `sum`.
    fn live_through(&self, key: Key, weight: f64, sum: &mut LongRun) {
        let Reliability {
            checkpoint_time,
            restart_time,
            repair_time,
            duration,
            ..
        } = *self.settings;
        let (mut random, rate, share) = (
            key.random(),
            self.node_rate + self.other_rate,
            weight / duration.0,
        );
        // When each node that is out will be fit again.
        let (mut now, mut repairs) = (0.0, VecDeque::<f64>::new());
        while now < duration.0 {
            let until_failure = random.sample::<f64, _>(Exp1) / rate;
            let (running, speed) = (
                until_failure.min(duration.0 - now),
                self.speeds[repairs.len()],
            );
            let cycle = self.interval_s + checkpoint_time.0;
            let (cycles, rest) = ((running / cycle).floor(), running % cycle);
            let lost = if running < until_failure {
                0.0
            } else {
                rest.min(self.interval_s)
            };
            let kept = cycles * self.interval_s + rest.min(self.interval_s) - lost;
            sum.goodput += kept * speed * share;
            sum.placement_share += kept * (1.0 - speed) * share;
            sum.lost_work_share += lost * share;
            sum.checkpoint_share += (running - kept - lost) * share;
            now += running;
            if running < until_failure {
                break;
            }
            sum.failures += weight;
            let mut ready = now;
            repairs.retain(|&fit| fit > now);
            if random.random::<f64>() * rate < self.node_rate {
                repairs.push_back(repair_time.map_or(f64::INFINITY, |repair| now + repair.0));
            }
            if repairs.len() >= self.speeds.len() {
                ready = repairs
                    .pop_front()
                    .filter(|fit| fit.is_finite())
                    .unwrap_or(now);
            }
            let resumed = (ready + restart_time.0).min(duration.0);
            sum.restart_share += (resumed - now) * share;
            now = resumed;
        }
    }
}
