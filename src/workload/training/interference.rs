//! Tells from the layout whether anything could disturb a collective that its measurement, made
//! alone, would not show.

use super::teams::Teams;
use crate::collective::place;
use crate::error::Result;
use crate::fabric::Fabric;
use crate::scenario::{Op, Parallelism, ScaleUp, Training};
use crate::transformer::{Direction, PerKind, Program, Stage};
use crate::workload::Setting;

/// Traffic that runs side by side may be expected to delay a step by this share, and go unseen.
const CONTENTION_TOLERANCE: f64 = 0.015;

/// The seconds for which a byte that a GPU sends occupies its links.
#[derive(Clone, Copy, Default)]
struct Cost {
    in_node: f64,
    in_fabric: f64,
}

impl Cost {
    fn max(self, other: Self) -> Self {
        Self {
            in_node: self.in_node.max(other.in_node),
            in_fabric: self.in_fabric.max(other.in_fabric),
        }
    }
}

pub(super) struct Interference<'a> {
    fabric: &'a Fabric<'a>,
    program: &'a Program,
    /// For each node, whether another workload runs there.
    is_shared: Vec<bool>,
    syncs_beside_compute: bool,
    /// The cost of each exchange in its worst group.
    exchange_costs: Vec<Cost>,
    /// The cost of a message between the worst pair of stages.
    message_cost: Cost,
}

impl<'a> Interference<'a> {
    pub(super) fn new(
        fabric: &'a Fabric<'a>,
        setting: &Setting<'_>,
        training: &Training,
        program: &'a Program,
        teams: &Teams,
    ) -> Result<Self> {
        Ok(Self {
            fabric,
            program,
            is_shared: shared_nodes(fabric, setting)?,
            syncs_beside_compute: training.overlap || training.staleness > 0,
            exchange_costs: exchange_costs(fabric, program, teams),
            message_cost: message_cost(fabric, program, &setting.ranks),
        })
    }

    /// Whether another workload runs on the node of any of these GPUs.
    pub(super) fn meets_other_workloads(&self, gpus: &[u32]) -> bool {
        let mut nodes = gpus.iter().map(|&gpu| self.fabric.topology.node_of(gpu));
        nodes.any(|node| self.is_shared[node as usize])
    }

    /// Whether the job's other traffic would meet this kind too often on the same links.
    ///
    /// Two kinds of traffic that last for shares a and b of the step meet for about a × b of it.
    /// Whole durations count even on a link that one barely fills, since small messages queue
    /// behind its bursts.
    pub(super) fn is_contended(&self, stage: &Stage, kind: Parallelism) -> bool {
        let in_node_s = self.busy_s(stage, |cost| cost.in_node);
        let in_fabric_s = self.busy_s(stage, |cost| cost.in_fabric);
        let step_s = in_node_s
            .0
            .into_iter()
            .chain(in_fabric_s.0)
            .fold(least_step_s(self.program), f64::max);
        let lasts_s = |kind: Parallelism| in_node_s[kind].max(in_fabric_s[kind]);
        let shares_links = |other: Parallelism| {
            let both_use = |busy_s: &PerKind<f64>| busy_s[kind] > 0.0 && busy_s[other] > 0.0;
            both_use(&in_node_s) || both_use(&in_fabric_s)
        };
        let others_s: f64 = Parallelism::ALL
            .iter()
            .copied()
            .filter(|&other| self.runs_beside(kind, other) && shares_links(other))
            .map(lasts_s)
            .sum();
        lasts_s(kind) * others_s > CONTENTION_TOLERANCE * step_s * step_s
    }

    /// For each kind of traffic, the seconds of a step for which it occupies one class of links.
    fn busy_s(&self, stage: &Stage, on_links: fn(Cost) -> f64) -> PerKind<f64> {
        let program = self.program;
        let exchange_s = |index: usize| {
            let exchange = &program.exchanges[index];
            let bytes = exchange.sent_bytes(program.grid.size(exchange.team));
            bytes * on_links(self.exchange_costs[index])
        };
        let message_s = program.message_bytes as f64 * on_links(self.message_cost);
        program.per_step(stage, exchange_s, message_s)
    }

    fn runs_beside(&self, kind: Parallelism, other: Parallelism) -> bool {
        if other == kind {
            return false;
        }
        let has_sync = kind == Parallelism::Dp || other == Parallelism::Dp;
        other == Parallelism::Pp || (has_sync && self.syncs_beside_compute)
    }
}

/// No step is shorter than the compute of its busiest stage.
fn least_step_s(program: &Program) -> f64 {
    program
        .stages
        .iter()
        .map(|stage| stage.compute_s)
        .fold(0.0, f64::max)
}

fn shared_nodes(fabric: &Fabric<'_>, setting: &Setting<'_>) -> Result<Vec<bool>> {
    let mut is_shared = vec![false; fabric.topology.nodes as usize];
    for (job, gpus) in place(setting.scenario, setting.run_key)?
        .into_iter()
        .enumerate()
    {
        if job == usize::from(setting.job) {
            continue;
        }
        for gpu in gpus {
            is_shared[fabric.topology.node_of(gpu) as usize] = true;
        }
    }
    Ok(is_shared)
}

fn exchange_costs(fabric: &Fabric<'_>, program: &Program, teams: &Teams) -> Vec<Cost> {
    let mut costs = Vec::new();
    for exchange in &program.exchanges {
        let is_ring = matches!(
            exchange.op,
            Op::AllReduce | Op::AllGather | Op::ReduceScatter
        );
        let worst = teams[exchange.team as usize]
            .iter()
            .map(|group| cost(fabric, &group.gpus, is_ring))
            .fold(Cost::default(), Cost::max);
        costs.push(worst);
    }
    costs
}

fn message_cost(fabric: &Fabric<'_>, program: &Program, gpus: &[u32]) -> Cost {
    if program.stages.len() <= 1 {
        return Cost::default();
    }
    let cost_from = |sender: u32| {
        let receiver = program.neighbour(sender, Direction::Onward);
        let is_ring = false;
        cost(
            fabric,
            &[gpus[sender as usize], gpus[receiver as usize]],
            is_ring,
        )
    };
    (0..program.grid.ranks)
        .map(cost_from)
        .fold(Cost::default(), Cost::max)
}

fn cost(fabric: &Fabric<'_>, gpus: &[u32], is_ring: bool) -> Cost {
    let topology = &fabric.topology;
    let per_node = topology.gpus_per_node;
    let first = gpus[0];
    let domains = gpus
        .chunk_by(|&a, &b| topology.domain_of(a) == topology.domain_of(b))
        .count();
    let mut cost = Cost::default();

    // GPUs in different places of their nodes may relay through a neighbour.
    let may_relay = gpus.iter().any(|gpu| gpu % per_node != first % per_node);
    if per_node > 1 && (domains < gpus.len() || may_relay) {
        let neighbour = first / per_node * per_node + (first + 1) % per_node;
        let rate = topology.inner_rate(topology.gpu(first), topology.gpu(neighbour));
        cost.in_node = 1.0 / rate.0.max(1.0);
    }

    if domains > 1 {
        let node = topology.node_of(first);
        let node_rate: f64 = (0..topology.nics_per_node())
            .map(|index| topology.nic_rate(topology.nic(node, index)).0)
            .sum();
        let gpu_rate = node_rate.max(1.0) / f64::from(per_node);
        let leaving_share = if is_ring {
            domains as f64 / gpus.len() as f64
        } else {
            1.0
        };
        let tiers = &fabric.scenario.fabric;
        let oversubscription = tiers.oversubscription(0) * tiers.oversubscription(1);
        cost.in_fabric = leaving_share * oversubscription.max(1.0) / gpu_rate;
    }

    // Without scale-up links both kinds of transfer cross PCIe.
    if fabric.scenario.node.scale_up() == ScaleUp::None {
        return Cost {
            in_node: cost.in_node + cost.in_fabric,
            in_fabric: 0.0,
        };
    }
    cost
}
