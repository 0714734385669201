//! Messages between pipeline stages. The receiver has buffers ready, and takes from one neighbour at a time.

use super::topic::Topic;
use crate::collective::Call;
use crate::error::Result;
use crate::scenario::{Algorithm, Op};
use crate::transformer::{Direction, Program};
use crate::units::Duration;
use crate::workload::plan::PlanId;
use crate::workload::{Runtime, Setting};
use std::collections::VecDeque;

/// A message keeps the other neighbour's waiting until it has arrived, but for no more than this many times what its
/// bytes need. So latency and resends hold up nobody else.
const PATIENCE: f64 = 1.5;

/// A message is a direct reduce in a group of two, which is one plain send to the root on a lasting connection.
const RECEIVER: u32 = 0;
pub(super) const SENDER: u32 = 1;

/// The messages that travel to one rank in one direction.
#[derive(Debug, Clone, Default)]
struct Pipe {
    /// Once made, with the patience for one message.
    plan: Option<(PlanId, Duration)>,
    sent: u64,
    under_way: u32,
    has_priority_until: Duration,
}

#[derive(Debug, Clone, Default)]
struct Inlet {
    pipes: [Pipe; 2],
    held: VecDeque<Direction>,
}

pub(super) struct Pipes {
    /// By receiver.
    inlets: Vec<Inlet>,
}

impl Pipes {
    pub(super) fn new(program: &Program) -> Self {
        let ranks = if program.stages.len() > 1 {
            program.grid.ranks
        } else {
            0
        };
        Self {
            inlets: vec![Inlet::default(); ranks as usize],
        }
    }

    /// The sender has a message ready.
    pub(super) fn offer(&mut self, receiver: u32, direction: Direction) {
        self.inlets[receiver as usize].held.push_back(direction);
    }

    pub(super) fn arrive(&mut self, receiver: u32, direction: Direction) {
        self.inlets[receiver as usize].pipes[direction as usize].under_way -= 1;
    }

    /// Sends what may go to `receiver` now.
    pub(super) fn send(
        &mut self,
        runtime: &mut Runtime<'_>,
        setting: &Setting<'_>,
        program: &Program,
        receiver: u32,
    ) -> Result<()> {
        let inlet = &mut self.inlets[receiver as usize];
        while let Some(&direction) = inlet.held.front() {
            let other = &inlet.pipes[direction.opposite() as usize];
            if other.under_way > 0 && other.has_priority_until > runtime.now() {
                runtime.set_timer(
                    setting.job,
                    other.has_priority_until,
                    Topic::Turn { receiver }.tag(),
                );
                break;
            }
            inlet.held.pop_front();
            let (pipe, sender) = (
                &mut inlet.pipes[direction as usize],
                program.neighbour(receiver, direction.opposite()),
            );
            let gpus = [sender, receiver].map(|rank| setting.ranks[rank as usize]);
            let (plan, patience) = *pipe.plan.insert(
                pipe.plan
                    .map_or_else(|| open(runtime, setting.job, program, gpus), Ok)?,
            );
            let key = setting
                .key
                .with(direction as u32)
                .with(sender)
                .with(pipe.sent);
            (pipe.sent, pipe.under_way) = (pipe.sent + 1, pipe.under_way + 1);
            pipe.has_priority_until = runtime.now() + patience;
            let operation = runtime.launch(plan, key, Topic::Message { sender, direction }.tag());
            runtime.enter(operation, RECEIVER)?;
            runtime.enter(operation, SENDER)?;
        }
        Ok(())
    }
}

fn open(
    runtime: &mut Runtime<'_>,
    job: u32,
    program: &Program,
    gpus: [u32; 2],
) -> Result<(PlanId, Duration)> {
    let group = runtime.group(job, vec![gpus[1], gpus[0]])?;
    let plan = runtime.plan(
        group,
        Call {
            op: Op::Reduce,
            size: program.message_bytes,
            algorithm: Algorithm::Direct,
            barrier: false,
        },
    )?;
    let topology = &runtime.network.fabric.topology;
    let ends = topology.flow_ends(gpus, 0)?;
    let rate = match ends.nics {
        Some((_, nic)) => topology
            .nic_rate(nic)
            .0
            .min(topology.inner_rate(nic, ends.to).0),
        None => topology.inner_rate(ends.from, ends.to).0,
    };
    let lead = runtime.choice(plan).software.lead;
    Ok((
        plan,
        lead + Duration::from_seconds(PATIENCE * program.message_bytes as f64 / rate.max(1.0)),
    ))
}
