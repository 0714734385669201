//! A workload as phases: like transfers that its groups may all make at the same time.

use crate::collective::{Call, list_flows};
use crate::error::Result;
use crate::event::Key;
use crate::fabric::Fabric;
use crate::scenario::{Algorithm, Flows, Op, Trace, Training, Work};
use crate::transformer::{Direction, Program};
use rustc_hash::FxHashMap;

pub(super) enum Phase {
    Calls(Calls),
    Flows(Vec<Flow>),
}

/// One call, as several groups make it.
pub(super) struct Calls {
    pub(super) call: Call,
    pub(super) groups: Vec<Group>,
}

pub(super) struct Group {
    /// The members, as GPUs of the cluster.
    pub(super) gpus: Vec<u32>,
    /// How often the group makes the call in one pass of the workload.
    pub(super) calls: f64,
}

pub(super) struct Flow {
    /// The sending and the receiving GPU, counted over the whole cluster.
    pub(super) gpus: [u32; 2],
    pub(super) bytes: u64,
}

/// The phases of a workload's first pass on these GPUs. `key` is that of the repeat.
pub(super) fn of(fabric: &Fabric<'_>, job: usize, gpus: &[u32], key: Key) -> Result<Vec<Phase>> {
    Ok(match &fabric.scenario.workloads[job].work {
        Work::Collective(collective) => vec![Phase::Calls(Calls {
            call: Call::of(collective),
            groups: vec![Group {
                gpus: gpus.to_vec(),
                calls: 1.0,
            }],
        })],
        Work::Flows(flows) => vec![of_flows(fabric, flows, gpus, key.with_pair(0, job as u32))?],
        Work::Training(training) => of_training(fabric, gpus, training)?,
        Work::Trace(replay) => of_trace(replay.loaded_trace()?, gpus),
    })
}

fn placed(ranks: &[u32], gpus: &[u32]) -> Vec<u32> {
    ranks.iter().map(|&rank| gpus[rank as usize]).collect()
}

fn call(op: Op, size: u64, algorithm: Algorithm) -> Call {
    Call {
        op,
        size,
        algorithm,
        barrier: false,
    }
}

fn of_flows(fabric: &Fabric<'_>, flows: &Flows, gpus: &[u32], key: Key) -> Result<Phase> {
    let listed = list_flows(flows, &fabric.topology, gpus, key)?.into_iter();
    let placed = listed.map(|flow| Flow {
        gpus: [gpus[flow.from as usize], gpus[flow.to as usize]],
        bytes: flow.size.unwrap_or(flows.size).0,
    });
    Ok(Phase::Flows(placed.collect()))
}

fn of_training(fabric: &Fabric<'_>, gpus: &[u32], training: &Training) -> Result<Vec<Phase>> {
    let scenario = fabric.scenario;
    let program = Program::new(scenario, training, gpus.len() as u32)?;
    let grid = &program.grid;
    let stage_of = |rank: u32| &program.stages[grid.stage(rank) as usize];
    let mut phases = Vec::new();
    for (index, exchange) in program.exchanges.iter().enumerate() {
        let mut groups = Vec::new();
        for ranks in grid.groups(exchange.team) {
            let calls = stage_of(ranks[0]).calls[index];
            if calls > 0 {
                groups.push(Group {
                    gpus: placed(&ranks, gpus),
                    calls: calls as f64,
                });
            }
        }
        phases.push(Phase::Calls(Calls {
            call: call(exchange.op, exchange.size, exchange.algorithm()),
            groups,
        }));
    }
    for direction in Direction::BOTH {
        let mut groups = Vec::new();
        for sender in 0..grid.ranks {
            let sends = stage_of(sender).sends[direction as usize];
            if sends > 0 {
                groups.push(Group {
                    gpus: placed(&[program.neighbour(sender, direction), sender], gpus),
                    calls: sends as f64,
                });
            }
        }
        // A message between stages is a direct reduce to its receiver.
        phases.push(Phase::Calls(Calls {
            call: call(Op::Reduce, program.message_bytes, Algorithm::Direct),
            groups,
        }));
    }
    Ok(phases)
}

fn of_trace(trace: &Trace, gpus: &[u32]) -> Vec<Phase> {
    let mut phases: Vec<Calls> = Vec::new();
    let mut phase_of_call = FxHashMap::default();
    let mut place_in_phase = FxHashMap::default();
    for transfer in &trace.transfers {
        let call = call(transfer.op, transfer.size, transfer.algorithm);
        let phase = *phase_of_call.entry(call).or_insert(phases.len());
        if phase == phases.len() {
            phases.push(Calls {
                call,
                groups: Vec::new(),
            });
        }
        let groups = &mut phases[phase].groups;
        let place = *place_in_phase
            .entry((phase, transfer.group))
            .or_insert(groups.len());
        if place == groups.len() {
            groups.push(Group {
                gpus: placed(&trace.groups[transfer.group as usize], gpus),
                calls: 0.0,
            });
        }
        groups[place].calls += 1.0;
    }
    phases.into_iter().map(Phase::Calls).collect()
}
