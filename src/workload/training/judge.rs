//! Whether, by the layout, anything could disturb a collective that a rehearsal would not show.

use super::teams::Teams;
use crate::collective::place;
use crate::error::Result;
use crate::fabric::Fabric;
use crate::scenario::{Impairment, Jitter, Op, Parallelism, ScaleUp, Training};
use crate::transformer::{Direction, PerKind, Program, Stage};
use crate::workload::Setting;

/// Of the step: the delay that traffic running side by side may be expected to cause, and so goes unseen.
const CROWDING_TOLERANCE: f64 = 0.015;

/// Seconds for which a byte that a GPU sends occupies its links inside the node, and its links in the fabric.
type Cost = [f64; 2];

pub(super) struct Judge<'a> {
    fabric: &'a Fabric<'a>,
    program: &'a Program,
    /// By node: whether another workload runs there.
    is_shared: Vec<bool>,
    has_unsteady_nodes: bool,
    has_unsteady_fabric: bool,
    syncs_beside_compute: bool,
    /// By exchange, and of a message between stages.
    costs: Vec<Cost>,
    message_cost: Cost,
    pub(super) least_step_s: f64,
}

impl<'a> Judge<'a> {
    pub(super) fn new(
        fabric: &'a Fabric<'a>,
        setting: &Setting<'_>,
        workload: &Training,
        program: &'a Program,
        teams: &Teams,
    ) -> Result<Self> {
        let topology = &fabric.topology;
        let mut is_shared = vec![false; topology.nodes as usize];
        let others = (0..)
            .zip(place(setting.scenario, setting.run_key)?)
            .filter(|(job, _)| *job != setting.job);
        others
            .flat_map(|(_, gpus)| gpus)
            .for_each(|gpu| is_shared[topology.node_of(gpu) as usize] = true);
        let unsteady: Vec<bool> = setting
            .scenario
            .impairments
            .iter()
            .map(|i| !is_steady(i))
            .collect();
        let has_unsteady = |in_fabric: bool| {
            let mut links = topology
                .graph
                .edge_indices()
                .filter(|&l| topology.graph[l].kind.is_fabric() == in_fabric);
            unsteady.contains(&true)
                && links.any(|link| fabric.impairments(link).any(|(i, _)| unsteady[i as usize]))
        };
        let worst = |a: Cost, b: Cost| [a[0].max(b[0]), a[1].max(b[1])];
        let costs = program.exchanges.iter().map(|exchange| {
            let is_ring = matches!(
                exchange.op,
                Op::AllReduce | Op::AllGather | Op::ReduceScatter
            );
            teams[exchange.team as usize]
                .iter()
                .map(|group| cost(fabric, &group.gpus, is_ring))
                .fold([0.0; 2], worst)
        });
        let pair = |rank| {
            [rank, program.neighbour(rank, Direction::Onward)]
                .map(|rank| setting.ranks[rank as usize])
        };
        let pairs = (0..program.grid.ranks)
            .filter(|_| program.stages.len() > 1)
            .map(pair);
        Ok(Self {
            fabric,
            program,
            is_shared,
            has_unsteady_nodes: has_unsteady(false),
            has_unsteady_fabric: has_unsteady(true),
            syncs_beside_compute: workload.overlap || workload.staleness > 0,
            costs: costs.collect(),
            message_cost: pairs
                .map(|pair| cost(fabric, &pair, false))
                .fold([0.0; 2], worst),
            least_step_s: program
                .stages
                .iter()
                .map(|stage| stage.compute_s)
                .fold(0.0, f64::max),
        })
    }

    /// Whether neither another workload nor anything but a steady impairment can touch the groups' links.
    pub(super) fn is_undisturbed(&self, groups: &[&[u32]]) -> bool {
        let node_of = |gpu: &u32| self.fabric.topology.node_of(*gpu);
        let in_nodes = groups
            .iter()
            .all(|gpus| gpus.iter().all(|gpu| node_of(gpu) == node_of(&gpus[0])));
        let is_shared = |group: &&[u32]| self.is_shared[node_of(&group[0]) as usize];
        !self.has_unsteady_nodes
            && match in_nodes {
                true => !groups.iter().any(is_shared),
                false => !self.has_unsteady_fabric && self.fabric.scenario.workloads.len() == 1,
            }
    }

    /// Two kinds of traffic that last for shares a and b of the step meet for about a × b of it. Whole durations count
    /// even on a link that one barely fills, since small messages queue behind its bursts.
    pub(super) fn is_crowded(&self, stage: &Stage, kind: Parallelism) -> bool {
        let (program, exchanges) = (self.program, &self.program.exchanges);
        let busy_s = |links: usize| -> PerKind<f64> {
            let bytes = |index: usize| {
                exchanges[index].sent_bytes(program.grid.size(exchanges[index].team))
            };
            let message_s = program.message_bytes as f64 * self.message_cost[links];
            program.per_step(
                stage,
                |index| bytes(index) * self.costs[index][links],
                message_s,
            )
        };
        let runs_beside = |other: &Parallelism| {
            let has_sync = kind == Parallelism::Dp || *other == Parallelism::Dp;
            *other != kind && (*other == Parallelism::Pp || (has_sync && self.syncs_beside_compute))
        };
        let busy_s = [busy_s(0), busy_s(1)];
        let step_s = busy_s
            .iter()
            .flat_map(|busy| busy.0)
            .fold(self.least_step_s, f64::max);
        let lasts_s = |kind: Parallelism| busy_s[0][kind].max(busy_s[1][kind]);
        let shares_links = |other: &Parallelism| {
            busy_s
                .iter()
                .any(|busy| busy[kind] > 0.0 && busy[*other] > 0.0)
        };
        let others = Parallelism::ALL
            .iter()
            .copied()
            .filter(runs_beside)
            .filter(shares_links);
        lasts_s(kind) * others.map(lasts_s).sum::<f64>() > CROWDING_TOLERANCE * step_s * step_s
    }
}

/// Whether it is always there, loses nothing, and has no tail that a few takes would miss.
fn is_steady(impairment: &Impairment) -> bool {
    let Impairment {
        on,
        jitter,
        latency,
        bandwidth_share,
        ..
    } = impairment.clone();
    let has_light_tail = matches!(
        jitter,
        None | Some(Jitter::Exponential { .. } | Jitter::Uniform { .. } | Jitter::Normal { .. })
    );
    has_light_tail
        && *impairment
            == Impairment {
                on,
                jitter,
                latency,
                bandwidth_share,
                ..Impairment::default()
            }
}

fn cost(fabric: &Fabric<'_>, gpus: &[u32], is_ring: bool) -> Cost {
    let (scenario, topology) = (fabric.scenario, &fabric.topology);
    let (first, per_node) = (gpus[0], topology.gpus_per_node);
    let domains = gpus
        .chunk_by(|&a, &b| topology.domain_of(a) == topology.domain_of(b))
        .count();
    // GPUs in different places of their nodes may relay through a neighbour.
    let uses_inner = per_node > 1
        && (domains < gpus.len() || gpus.iter().any(|gpu| gpu % per_node != first % per_node));
    let neighbour = first / per_node * per_node + (first + 1) % per_node;
    let inner = match uses_inner {
        true => {
            1.0 / topology
                .inner_rate(topology.gpu(first), topology.gpu(neighbour))
                .0
                .max(1.0)
        }
        false => 0.0,
    };
    let outer = match domains {
        1 => 0.0,
        _ => {
            let nics = (0..topology.nics_per_node())
                .map(|index| topology.nic(topology.node_of(first), index));
            let rate = nics
                .map(|nic| topology.nic_rate(nic).0)
                .sum::<f64>()
                .max(1.0)
                / f64::from(per_node);
            let leaving = if is_ring {
                domains as f64 / gpus.len() as f64
            } else {
                1.0
            };
            leaving
                * (scenario.fabric.oversubscription(0) * scenario.fabric.oversubscription(1))
                    .max(1.0)
                / rate
        }
    };
    // Without scale-up links both kinds of transfer cross PCIe.
    if scenario.node.scale_up() == ScaleUp::None {
        [inner + outer, 0.0]
    } else {
        [inner, outer]
    }
}
