//! Who sends to whom in a workload of plain flows.

use crate::error::{Error, Result};
use crate::event::{Key, Purpose};
use crate::scenario::{Flow, Flows, Pattern};
use crate::topology::Topology;
use crate::units::Duration;
use rand::RngExt;
use rand::seq::SliceRandom;
use rand_distr::Exp1;

const MOST_ARRIVALS: f64 = 5e6;

/// The listed flows, or those of the pattern. `gpus` and `key` are the job's. An error names a key
/// of the workload's table.
pub(crate) fn list_flows(
    workload: &Flows,
    topology: &Topology,
    gpus: &[u32],
    key: Key,
) -> Result<Vec<Flow>> {
    if !workload.flows.is_empty() {
        return Ok(workload.flows.clone());
    }
    let ranks = gpus.len() as u32;
    let key = key.purpose(Purpose::Pattern);
    Ok(match workload.pattern.unwrap_or_default() {
        Pattern::Incast => (1..ranks).map(|from| Flow::between(from, 0)).collect(),
        Pattern::Shift => (0..ranks)
            .map(|from| Flow::between(from, (from + workload.stride.unwrap_or(1) % ranks) % ranks))
            .collect(),
        Pattern::Permutation => {
            let mut peers: Vec<u32> = (0..ranks).collect();
            let mut random = key.random();
            // Shuffle until no rank sends to itself.
            while (0..).zip(&peers).any(|(from, &to)| from == to) {
                peers.shuffle(&mut random);
            }
            (0..)
                .zip(peers)
                .map(|(from, to)| Flow::between(from, to))
                .collect()
        }
        Pattern::Poisson => poisson(workload, topology, gpus, key)?,
    })
}

/// Flows arrive at random, each between two random ranks that need the fabric to reach each other.
fn poisson(workload: &Flows, topology: &Topology, gpus: &[u32], key: Key) -> Result<Vec<Flow>> {
    let domain = |rank: u32| topology.domain_of(gpus[rank as usize]);
    let ranks = gpus.len() as u32;
    if (0..ranks).all(|rank| domain(rank) == domain(0)) {
        let message = "the poisson pattern sets the load on the NICs, but these ranks share one scale-up \
             domain and use no NIC; raise fabric.nodes";
        return Err(Error::setting("pattern", message));
    }
    let node = topology.node_of(gpus[0]);
    let nic_rates =
        (0..topology.nics_per_node()).map(|index| topology.nic_rate(topology.nic(node, index)).0);
    let rank_rate = nic_rates.sum::<f64>() / f64::from(topology.gpus_per_node);
    let load = workload.load.map_or(0.0, |load| load.0);
    let arrivals_per_s = load * rank_rate * f64::from(ranks) / workload.mean_bytes();
    let duration_s = workload.duration.unwrap_or_default().seconds();
    if arrivals_per_s * duration_s > MOST_ARRIVALS {
        let message = "the flows would pass the limit of 5 million; use less time or larger sizes";
        return Err(Error::setting("duration", message));
    }
    if arrivals_per_s * duration_s < 1.0 {
        let message =
            "less than one flow would arrive on average; use a longer `duration` or smaller sizes";
        return Err(Error::setting("duration", message));
    }

    let mut random = key.random();
    let mut flows = Vec::new();
    let mut now_s = 0.0;
    // The first arrives at the start, so that no draw is empty.
    while now_s < duration_s {
        let from = random.random_range(0..ranks);
        let mut to = from;
        while domain(to) == domain(from) {
            to = random.random_range(0..ranks);
        }
        let share = random.random();
        flows.push(Flow {
            size: workload.drawn_sizes().map(|sizes| sizes.quantile(share)),
            start: Duration::from_seconds(now_s),
            ..Flow::between(from, to)
        });
        now_s += random.sample::<f64, _>(Exp1) / arrivals_per_s;
    }
    Ok(flows)
}
