//! The least NIC rate, the most oversubscription, and what to measure at acceptance.

use super::Examiner;
use super::search::{Found, Point, Range, find};
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::formula::{self, Transfer};
use crate::scenario::{Collective, Indices, Scenario, Work, Workload};
use crate::simulation::Recording;
use crate::study::repeats::simulate;
use crate::topology::Topology;
use crate::units::{Bytes, Rate, Ratio};
use rayon::prelude::*;

/// From 1 Mb/s to 1 Pb/s.
const RATES: Range = Range {
    best: 125e12,
    worst: 125e3,
    small: 125e3,
    is_whole: false,
};
const RATIOS: Range = Range {
    best: 1.0,
    worst: 64.0,
    small: 1.0,
    is_whole: false,
};
/// In Gb/s.
const USUAL_RATES: [f64; 10] = [
    1.0, 10.0, 25.0, 50.0, 100.0, 200.0, 400.0, 800.0, 1600.0, 3200.0,
];

pub(crate) struct NetworkPlan {
    pub(crate) given_rate: Rate,
    /// With the fabric's oversubscription as given. The rest is empty if the target is out of reach.
    pub(crate) nic: Found,
    /// The slowest NIC on sale that is fast enough.
    pub(crate) usual_rate: Option<Rate>,
    /// The NIC rate that `tiers` assume: the given one if that is enough, and else the usual one.
    pub(crate) tier_rate: Rate,
    /// Leaf tier first, each with the other tier at 1:1.
    pub(crate) tiers: Vec<Found>,
    /// Of the network as given, and with each tier at its limit, if there are prices.
    pub(crate) given_cost: Option<f64>,
    pub(crate) tier_costs: Vec<Option<f64>>,
    /// The least of the fabrics that were found to meet the target, per direction.
    pub(crate) bisection: Option<Rate>,
    pub(crate) demands: Vec<Demand>,
}

/// What one of the job's transfers achieves alone with the least NIC.
pub(crate) struct Demand {
    pub(crate) transfer: Transfer,
    pub(crate) nodes: usize,
    pub(crate) busbw: Rate,
}

pub(crate) fn least_network(scenario: &Scenario, examiner: &Examiner<'_>) -> Result<NetworkPlan> {
    let fabric = Fabric::new(scenario)?;
    let (topology, tiers) = (&fabric.topology, fabric.topology.inventory().tiers);
    let rates =
        (0..topology.nics_per_node()).map(|index| topology.nic_rate(topology.nic(0, index)).0);
    let given_rate = Rate(rates.fold(0.0, f64::max));
    if given_rate.0 == 0.0 {
        return Err(Error::setting(
            "fabric.nodes",
            "there is no fabric to plan; use more nodes, or --vary another key",
        ));
    }
    let at_rate = |rate: f64| scaled(scenario, rate / given_rate.0);
    let start = Point {
        value: given_rate.0,
        trial: examiner.baseline.given.clone(),
    };
    let nic = find(start, RATES, &|rate| examiner.try_if_valid(&at_rate(rate)))?;
    let least = nic.point().value;
    let usual_rate = USUAL_RATES
        .into_iter()
        .map(|gbps| Rate(gbps * 125e6))
        .find(|rate| rate.0 >= least);
    let tier_rate = if examiner.baseline.given.is_met() {
        given_rate
    } else {
        usual_rate.unwrap_or(Rate(least))
    };
    let mut plan = NetworkPlan {
        given_rate,
        nic,
        usual_rate,
        tier_rate,
        tiers: Vec::new(),
        given_cost: topology.inventory().network_cost,
        tier_costs: Vec::new(),
        bisection: None,
        demands: Vec::new(),
    };
    if matches!(plan.nic, Found::OutOfReach(_)) {
        return Ok(plan);
    }

    let upper_tiers = if scenario.fabric.has_tiers() {
        tiers.saturating_sub(1)
    } else {
        0
    };
    let at_ratio = |tier: usize, ratio: f64| {
        let mut scenario = at_rate(tier_rate.0);
        scenario.fabric.oversubscription.0 = (0..upper_tiers)
            .map(|t| Ratio(if t == tier { ratio } else { 1.0 }))
            .collect();
        scenario
    };
    if upper_tiers > 0 {
        let start = Point {
            value: 1.0,
            trial: examiner.try_out(&at_ratio(0, 1.0))?,
        };
        let search = |tier| {
            find(start.clone(), RATIOS, &|ratio| {
                examiner.try_if_valid(&at_ratio(tier, ratio))
            })
        };
        plan.tiers = (0..upper_tiers)
            .into_par_iter()
            .map(search)
            .collect::<Result<_>>()?;
    }
    let thinned = plan
        .tiers
        .iter()
        .enumerate()
        .filter(|(_, found)| found.point().trial.is_met());
    let enough = thinned
        .map(|(tier, found)| at_ratio(tier, found.point().value))
        .chain([at_rate(least)]);
    let inventory = |scenario| Some(Topology::build(&scenario).ok()?.inventory());
    let cost = |(tier, found): (usize, &Found)| {
        inventory(at_ratio(tier, found.point().value))?.network_cost
    };
    plan.tier_costs = plan.tiers.iter().enumerate().map(cost).collect();
    let bisection = |scenario| Some(inventory(scenario)?.bisection_bytes_per_s);
    plan.bisection = enough.filter_map(bisection).reduce(f64::min).map(Rate);
    if matches!(plan.nic, Found::Limit(_)) {
        let transfers = formula::estimate(&fabric)?
            .swap_remove(0)
            .training
            .map(|training| training.transfers);
        let demands = transfers
            .into_iter()
            .flatten()
            .map(|transfer| demand(at_rate(least), transfer, examiner));
        plan.demands = demands.collect::<Result<_>>()?;
    }
    Ok(plan)
}

/// Every cable of the fabric changes its rate with the NICs.
fn scaled(scenario: &Scenario, factor: f64) -> Scenario {
    let mut scenario = scenario.clone();
    let cables = scenario
        .fabric
        .links
        .iter_mut()
        .map(|cable| &mut cable.bandwidth);
    cables
        .chain([&mut scenario.node.nic_bandwidth])
        .flatten()
        .for_each(|rate| rate.0 *= factor);
    scenario
        .fabric
        .uplink_bandwidth
        .0
        .iter_mut()
        .for_each(|rate| rate.0 *= factor);
    scenario
}

fn demand(mut scenario: Scenario, transfer: Transfer, examiner: &Examiner<'_>) -> Result<Demand> {
    let (call, ranks) = (transfer.call, Some(Indices(transfer.gpus.clone())));
    scenario.stragglers.clear();
    let mut workload = Workload::new(Work::Collective(Collective {
        op: call.op,
        size: Bytes(call.size),
        algorithm: call.algorithm,
        ..Collective::default()
    }));
    workload.ranks = ranks;
    scenario.workloads = vec![workload];
    let busbw = Rate(
        simulate(&scenario, Recording::default(), &|_| examiner.poll())?
            .bandwidths()
            .busbw,
    );
    let nodes = transfer
        .gpus
        .chunk_by(|a, b| a / scenario.node.gpus == b / scenario.node.gpus)
        .count();
    Ok(Demand {
        transfer,
        nodes,
        busbw,
    })
}
