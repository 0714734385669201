//! The least NIC rate, the most oversubscription, and what to measure at acceptance.

use super::search::{Found, Point, Range, find};
use super::{Evaluator, Trial};
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::formula::{self, Transfer};
use crate::scenario::{Collective, Indices, Scenario, Work, Workload};
use crate::simulation::Recording;
use crate::study::level::at_level;
use crate::study::repeats::simulate;
use crate::topology::Topology;
use crate::units::{Bytes, Rate, Ratio};
use rayon::prelude::*;

/// NIC rates in bytes per second, from 1 Pb/s down to 1 Mb/s.
const RATES: Range = Range {
    best: 125e12,
    worst: 125e3,
    small: 125e3,
    is_whole: false,
};
/// Oversubscription from 1:1 to 64:1.
const RATIOS: Range = Range {
    best: 1.0,
    worst: 64.0,
    small: 1.0,
    is_whole: false,
};
/// The oversubscription that stands for those which a search tries.
const TYPICAL_RATIO: f64 = 4.0;
/// The rates of the NICs on sale.
const USUAL_GBPS: [f64; 10] = [
    1.0, 10.0, 25.0, 50.0, 100.0, 200.0, 400.0, 800.0, 1600.0, 3200.0,
];
/// NICs on sale that are up to this many times slower than a limit are tried too.
const SLOWER_NICS_TRIED: f64 = 4.0;
const BYTES_PER_GIGABIT: f64 = 125e6;

pub(crate) struct NetworkPlan {
    /// The rate of the scenario's fastest NIC.
    pub(crate) given_rate: Rate,
    /// The least NIC rate, with the fabric's oversubscription as given. If the target is out of
    /// reach, there are no tiers, bisection or demands.
    pub(crate) nic: Found,
    /// The slowest NIC on sale that meets the target.
    pub(crate) usual_rate: Option<Rate>,
    /// The NICs on sale that miss the target, although they are faster than the least.
    pub(crate) missing_rates: Vec<Rate>,
    /// The NIC rate that `tiers` assume: the given one if that is enough, and else the usual one.
    pub(crate) tier_rate: Rate,
    /// The most oversubscription of each tier, with the other at 1:1. The leaf tier is first.
    pub(crate) tiers: Vec<Found>,
    /// The cost of the network as given, if there are prices.
    pub(crate) given_cost: Option<f64>,
    /// The cost of the network with each tier at its limit, if there are prices.
    pub(crate) tier_costs: Vec<Option<f64>>,
    /// The least bisection bandwidth, per direction, of the fabrics found to meet the target.
    pub(crate) bisection: Option<Rate>,
    pub(crate) demands: Vec<Demand>,
}

/// What one of the job's transfers achieves alone with the least NIC.
pub(crate) struct Demand {
    pub(crate) transfer: Transfer,
    pub(crate) nodes: usize,
    pub(crate) busbw: Rate,
}

/// A scenario like those that `least_network` tries, if they can have more contention than this.
pub(crate) fn poorer_network(scenario: &Scenario) -> Option<Scenario> {
    let fabric = Fabric::new(scenario).ok()?;
    let variants = Variants::of(&fabric).ok()?;
    if variants.uplink_tiers == 0 {
        return None;
    }
    Some(variants.at_ratio(variants.given_rate, 0, TYPICAL_RATIO))
}

pub(crate) fn least_network(scenario: &Scenario, evaluator: &Evaluator<'_>) -> Result<NetworkPlan> {
    let fabric = Fabric::new(scenario)?;
    let variants = Variants::of(&fabric)?;
    let given_rate = variants.given_rate;
    let given = Point {
        value: given_rate.0,
        trial: evaluator.baseline.given.clone(),
    };
    let try_rate = |rate: f64| evaluator.try_if_valid(&variants.at_rate(Rate(rate)));
    let mut nic = find(given, RATES, &try_rate)?;
    let (meeting, missing): (Vec<Point>, Vec<Point>) = try_usual_rates(&nic, &try_rate)?
        .into_iter()
        .partition(|point| point.trial.is_met());
    if let Some(slowest) = meeting.first()
        && nic.limit().is_none_or(|least| slowest.value < least)
    {
        nic = find(slowest.clone(), RATES, &try_rate)?;
    }
    let least_rate = Rate(nic.point().value);
    let usual_rate = meeting.first().map(|point| Rate(point.value));
    let missing_rates = missing.iter().map(|point| Rate(point.value));
    let missing_rates = missing_rates.filter(|rate| rate.0 > least_rate.0).collect();
    let tier_rate = if evaluator.baseline.given.is_met() {
        given_rate
    } else {
        usual_rate.unwrap_or(least_rate)
    };
    let mut plan = NetworkPlan {
        given_rate,
        nic,
        usual_rate,
        missing_rates,
        tier_rate,
        tiers: Vec::new(),
        given_cost: fabric.topology.inventory().network_cost,
        tier_costs: Vec::new(),
        bisection: None,
        demands: Vec::new(),
    };
    if matches!(plan.nic, Found::OutOfReach(_)) {
        return Ok(plan);
    }

    plan.tiers = most_oversubscription(&variants, tier_rate, evaluator)?;
    let with_least_nic = variants.at_rate(least_rate);
    plan.add_costs_and_bisection(&variants, &with_least_nic);
    if matches!(plan.nic, Found::Limit(_))
        && let Some(training) = formula::estimate(&fabric)?.swap_remove(0).training
    {
        for transfer in training.transfers {
            plan.demands
                .push(demand(&with_least_nic, transfer, evaluator)?);
        }
    }
    Ok(plan)
}

/// Tries the NICs on sale that bear on what a search has found, the slowest first. A faster NIC can be
/// slower, because NCCL's tuner then picks another algorithm or protocol.
fn try_usual_rates(
    found: &Found,
    try_rate: &(dyn Fn(f64) -> Result<Option<Trial>> + Sync),
) -> Result<Vec<Point>> {
    let least = match found {
        Found::Limit(limit) => limit.value / SLOWER_NICS_TRIED,
        Found::OutOfReach(_) => 0.0,
        Found::Unbounded(_) => return Ok(Vec::new()),
    };
    let rates = USUAL_GBPS.map(|gbps| gbps * BYTES_PER_GIGABIT);
    let point = |value| Ok(try_rate(value)?.map(|trial| Point { value, trial }));
    let rates = rates.into_par_iter().filter(|&rate| rate >= least);
    rates.map(point).filter_map(Result::transpose).collect()
}

impl NetworkPlan {
    /// Builds the fabrics that were found, and takes their inventories.
    fn add_costs_and_bisection(&mut self, variants: &Variants<'_>, with_least_nic: &Scenario) {
        let mut bisections = Vec::new();
        for (tier, found) in self.tiers.iter().enumerate() {
            let limit = found.point();
            let scenario = variants.at_ratio(self.tier_rate, tier, limit.value);
            let Ok(topology) = Topology::build(&scenario) else {
                self.tier_costs.push(None);
                continue;
            };
            let inventory = topology.inventory();
            self.tier_costs.push(inventory.network_cost);
            if limit.trial.is_met() {
                bisections.push(inventory.bisection_bytes_per_s);
            }
        }
        if let Ok(topology) = Topology::build(with_least_nic) {
            bisections.push(topology.inventory().bisection_bytes_per_s);
        }
        self.bisection = bisections.into_iter().reduce(f64::min).map(Rate);
    }
}

/// Makes copies of a scenario with a faster or slower network.
struct Variants<'a> {
    scenario: &'a Scenario,
    given_rate: Rate,
    /// How many tiers of switches have uplinks, and so can be oversubscribed.
    uplink_tiers: usize,
}

impl<'a> Variants<'a> {
    fn of(fabric: &Fabric<'a>) -> Result<Self> {
        let scenario = fabric.scenario;
        let topology = &fabric.topology;
        let fastest_nic = (0..topology.nics_per_node())
            .map(|index| topology.nic_rate(topology.nic(0, index)).0)
            .fold(0.0, f64::max);
        if fastest_nic == 0.0 {
            return Err(Error::setting(
                "fabric.nodes",
                "there is no fabric to plan; use more nodes, or --vary another key",
            ));
        }
        let uplink_tiers = if scenario.fabric.has_tiers() {
            topology.tier_count().saturating_sub(1)
        } else {
            0
        };
        Ok(Self {
            scenario,
            given_rate: Rate(fastest_nic),
            uplink_tiers,
        })
    }

    /// Gives the NICs this rate. Every cable of the fabric changes its rate with them.
    fn at_rate(&self, nic_rate: Rate) -> Scenario {
        let factor = nic_rate.0 / self.given_rate.0;
        let mut scenario = self.scenario.clone();
        if let Some(rate) = &mut scenario.node.nic_bandwidth {
            rate.0 *= factor;
        }
        for cable in &mut scenario.fabric.links {
            if let Some(rate) = &mut cable.bandwidth {
                rate.0 *= factor;
            }
        }
        for rate in &mut scenario.fabric.uplink_bandwidth.0 {
            rate.0 *= factor;
        }
        scenario
    }

    /// The given oversubscription of a tier, if every other tier is at 1:1.
    fn sole_ratio(&self, tier: usize) -> Option<f64> {
        let fabric = &self.scenario.fabric;
        let mut others = (0..self.uplink_tiers).filter(|&other| other != tier);
        let is_sole = others.all(|other| fabric.oversubscription(other) == 1.0);
        is_sole.then(|| fabric.oversubscription(tier))
    }

    /// Like `at_rate`, with one tier oversubscribed by `ratio` and the others at 1:1.
    fn at_ratio(&self, nic_rate: Rate, tier: usize, ratio: f64) -> Scenario {
        let mut ratios = vec![Ratio(1.0); self.uplink_tiers];
        ratios[tier] = Ratio(ratio);
        let mut scenario = self.at_rate(nic_rate);
        scenario.fabric.oversubscription.0 = ratios;
        scenario
    }
}

/// Searches each tier on its own, starting from a fabric with no oversubscription.
fn most_oversubscription(
    variants: &Variants<'_>,
    nic_rate: Rate,
    evaluator: &Evaluator<'_>,
) -> Result<Vec<Found>> {
    if variants.uplink_tiers == 0 {
        return Ok(Vec::new());
    }
    let start = Point {
        value: 1.0,
        trial: evaluator.try_out(&variants.at_ratio(nic_rate, 0, 1.0))?,
    };
    let search = |tier: usize| {
        let try_ratio = |ratio| evaluator.try_if_valid(&variants.at_ratio(nic_rate, tier, ratio));
        // Under ECMP the fabric as given may have been luckier than one at 1:1.
        let given = &evaluator.baseline.given;
        match variants.sole_ratio(tier) {
            Some(value) if given.is_met() && !start.trial.is_met() => {
                let trial = given.clone();
                find(Point { value, trial }, RATIOS, &try_ratio)
            }
            _ => find(start.clone(), RATIOS, &try_ratio),
        }
    };
    (0..variants.uplink_tiers)
        .into_par_iter()
        .map(search)
        .collect()
}

/// Simulates one transfer alone, as a benchmark would run it.
fn demand(scenario: &Scenario, transfer: Transfer, evaluator: &Evaluator<'_>) -> Result<Demand> {
    let call = transfer.call;
    let mut workload = Workload::new(Work::Collective(Collective {
        op: call.op,
        size: Bytes(call.size),
        algorithm: call.algorithm,
        ..Collective::default()
    }));
    workload.ranks = Some(Indices(transfer.gpus.clone()));
    let mut scenario = at_level(scenario.clone(), evaluator.level);
    scenario.workloads = vec![workload];
    scenario.stragglers.clear();
    let summary = simulate(&scenario, Recording::default(), &|_| evaluator.poll())?;

    let per_node = scenario.node.gpus;
    let nodes = transfer
        .gpus
        .chunk_by(|a, b| a / per_node == b / per_node)
        .count();
    Ok(Demand {
        transfer,
        nodes,
        busbw: Rate(summary.bandwidths().busbw),
    })
}
