//! A training step, with each collective at its closed form and one GPU standing for each stage.

mod schedule;
mod sharing;
mod tiers;
mod warnings;

pub(crate) use warnings::training_warnings;

use super::{Estimate, collective::at_outer_rate};
use crate::collective::{Call, Layout};
use crate::error::Result;
use crate::fabric::Fabric;
use crate::scenario::{Algorithm, Op, Parallelism, Training};
use crate::topology::LinkKind;
use crate::transformer::{Direction, Exchange, Memory, PerKind, Program, Team, Timing};
use rustc_hash::FxHashMap;
use schedule::StageTimes;
use std::collections::hash_map::Entry;

/// What is known of a training workload without simulating it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct TrainingEstimate {
    pub(crate) timing: Timing,
    /// The time that a stage idles when messages between stages cost nothing, over the time that it spends in passes.
    bubble_ratio: f64,
    /// Per step, hidden or not, in the stage that has most of each kind.
    pub(crate) communication_s: PerKind<f64>,
    pub(crate) sent_bytes: PerKind<f64>,
    /// The share of each kind's bytes that crosses each kind of link.
    pub(crate) tier_shares: PerKind<Vec<(LinkKind, f64)>>,
    /// Of the stage that needs most.
    pub(crate) memory: Memory,
    pub(crate) parameters: f64,
    pub(crate) tokens_per_step: Option<f64>,
    pub(crate) flops_per_token: f64,
    /// For each kind of parallelism and collective, the size that carries most of its bytes.
    pub(crate) transfers: Vec<Transfer>,
}

impl TrainingEstimate {
    /// The part of the pipeline's exposed time that its schedule causes, and not its messages.
    pub(crate) fn bubble_s(&self, timing: Timing) -> f64 {
        (self.bubble_ratio * timing.in_passes_s()).min(timing.exposed_s[Parallelism::Pp])
    }
}

/// A call as one group makes it. A message between stages is a direct reduce between two GPUs.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Transfer {
    pub(crate) kind: Parallelism,
    pub(crate) call: Call,
    pub(crate) gpus: Vec<u32>,
    pub(crate) calls_per_step: f64,
}

/// `gpus` are the cluster's, in the job's order.
pub(super) fn training(fabric: &Fabric<'_>, workload: &Training, gpus: &[u32]) -> Result<Estimate> {
    let program = Program::new(fabric.scenario, workload, gpus.len() as u32)?;
    let groups = StageGroups::new(&program, gpus);
    let (times, transfers) = time_transfers(fabric, &program, &groups)?;
    let hottest = workload.expert_loads()[0];
    let (timing, time_s) = schedule::follow(&program, &times, hottest, workload.sync_every);
    let in_passes = |times: &StageTimes| {
        let time_s = |(exchange, time_s): (&Exchange, &f64)| {
            if exchange.team.kind() == Parallelism::Dp {
                0.0
            } else {
                *time_s
            }
        };
        StageTimes {
            exchanges_s: program
                .exchanges
                .iter()
                .zip(&times.exchanges_s)
                .map(time_s)
                .collect(),
            messages_s: [0.0; 2],
        }
    };
    let free: Vec<StageTimes> = times.iter().map(in_passes).collect();
    let unhindered = schedule::follow(&program, &free, hottest, workload.sync_every).0;
    let communication_s = program.stages.iter().zip(&times).map(|(stage, times)| {
        program.per_step(
            stage,
            |index| times.exchanges_s[index],
            times.messages_s[0].max(times.messages_s[1]),
        )
    });
    let memories = program.stages.iter().map(|stage| stage.memory);
    let training = TrainingEstimate {
        timing,
        bubble_ratio: unhindered.exposed_s[Parallelism::Pp]
            / unhindered.in_passes_s().max(f64::MIN_POSITIVE),
        communication_s: PerKind::most(communication_s),
        sent_bytes: program.sent_bytes(),
        tier_shares: tiers::shares(fabric, &program, &groups)?,
        memory: memories
            .max_by(|a, b| a.total().total_cmp(&b.total()))
            .unwrap_or_default(),
        parameters: program.parameters,
        tokens_per_step: program.tokens_per_step,
        flops_per_token: program.flops_per_token,
        transfers,
    };
    let formula = "the same passes, with each transfer by its closed form".to_owned();
    Ok(Estimate {
        bandwidth_s: time_s,
        formula,
        training: Some(Box::new(training)),
        ..Estimate::default()
    })
}

/// The cluster's GPUs that work together, by stage.
struct StageGroups {
    teams: FxHashMap<(usize, Team), Vec<Vec<u32>>>,
    /// Each receiver with its sender.
    pipes: FxHashMap<(usize, Direction), Vec<Vec<u32>>>,
}

impl StageGroups {
    fn new(program: &Program, gpus: &[u32]) -> Self {
        let grid = &program.grid;
        let placed = |ranks: &[u32]| ranks.iter().map(|&rank| gpus[rank as usize]).collect();
        let mut this = Self {
            teams: FxHashMap::default(),
            pipes: FxHashMap::default(),
        };
        for team in Team::ALL.into_iter().filter(|&team| grid.size(team) > 1) {
            for ranks in grid.groups(team) {
                this.teams
                    .entry((grid.stage(ranks[0]) as usize, team))
                    .or_default()
                    .push(placed(&ranks));
            }
        }
        for (rank, direction) in
            (0..grid.ranks).flat_map(|rank| Direction::BOTH.map(|direction| (rank, direction)))
        {
            let stage = grid.stage(rank);
            if program.stages[stage as usize].sends[direction as usize] > 0 {
                let pair = [program.neighbour(rank, direction), rank];
                this.pipes
                    .entry((stage as usize, direction))
                    .or_default()
                    .push(placed(&pair));
            }
        }
        this
    }
}

/// Of a stage's groups, the one that is spread over most nodes sets the pace.
fn time_transfers(
    fabric: &Fabric<'_>,
    program: &Program,
    groups: &StageGroups,
) -> Result<(Vec<StageTimes>, Vec<Transfer>)> {
    let (topology, mut all_times, mut transfers) =
        (&fabric.topology, Vec::new(), FxHashMap::default());
    let spread = |gpus: &[u32]| {
        gpus.chunk_by(|&a, &b| topology.domain_of(a) == topology.domain_of(b))
            .count()
    };
    let mut time =
        |groups: &[Vec<u32>], kind: Parallelism, call: Call, calls: u64| -> Result<f64> {
            let gpus = groups
                .iter()
                .rev()
                .max_by_key(|gpus| spread(gpus))
                .cloned()
                .unwrap_or_default();
            let layout = Layout::new(fabric.scenario, topology, gpus.clone())?;
            let time_s = at_outer_rate(
                fabric,
                &layout,
                call,
                sharing::outer_rate(topology, &layout, groups, kind)?,
            )?
            .time_s();
            let transfer = Transfer {
                kind,
                call,
                gpus,
                calls_per_step: calls as f64 / f64::from(program.steps),
            };
            let weight = |transfer: &Transfer| {
                (
                    spread(&transfer.gpus),
                    transfer.calls_per_step * transfer.call.size as f64,
                )
            };
            match transfers.entry((kind, call.op, transfer.gpus.len())) {
                Entry::Occupied(known) if weight(known.get()) >= weight(&transfer) => {}
                entry => _ = entry.insert_entry(transfer),
            }
            Ok(time_s)
        };
    for (number, stage) in program.stages.iter().enumerate() {
        let mut times = StageTimes {
            exchanges_s: vec![0.0; program.exchanges.len()],
            messages_s: [0.0; 2],
        };
        for (index, &calls) in stage
            .calls
            .iter()
            .enumerate()
            .filter(|(_, calls)| **calls > 0)
        {
            let exchange @ Exchange { team, op, size } = program.exchanges[index];
            let call = Call {
                op,
                size,
                algorithm: exchange.algorithm(),
                barrier: false,
            };
            times.exchanges_s[index] =
                time(&groups.teams[&(number, team)], team.kind(), call, calls)?;
        }
        let call = Call {
            op: Op::Reduce,
            size: program.message_bytes,
            algorithm: Algorithm::Direct,
            barrier: false,
        };
        for direction in Direction::BOTH {
            if let Some(pairs) = groups.pipes.get(&(number, direction)) {
                times.messages_s[direction as usize] =
                    time(pairs, Parallelism::Pp, call, stage.sends.iter().sum())?;
            }
        }
        all_times.push(times);
    }
    let mut transfers: Vec<Transfer> = transfers.into_values().collect();
    transfers.sort_by_key(|transfer| (transfer.kind, transfer.call.op, transfer.gpus.len()));
    Ok((all_times, transfers))
}
