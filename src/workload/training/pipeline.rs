//! Messages between pipeline stages.
//!
//! The receiver has buffers ready, and takes from one neighbour at a time.

use super::Topic;
use crate::collective::Call;
use crate::engine::{JobId, PlanId};
use crate::error::Result;
use crate::scenario::{Algorithm, Op};
use crate::transformer::{Direction, Message, Program};
use crate::units::{Duration, Instant};
use crate::workload::trail::Dependency;
use crate::workload::{Runtime, Setting};
use std::collections::VecDeque;

/// A message holds back those of the other neighbour until it has arrived, but for no more than
/// this many times what its bytes need. So latency and resends hold up nobody else.
const LONGEST_HOLD: f64 = 1.5;

/// A message is a direct reduce in a group of these two members, which is one plain send to the
/// root on a lasting connection.
const RECEIVER: u32 = 0;
pub(super) const SENDER: u32 = 1;

/// How the messages between two ranks are sent.
#[derive(Debug, Clone, Copy)]
struct Transfer {
    plan: PlanId,
    longest_hold: Duration,
}

/// The messages that travel to one rank in one direction.
#[derive(Debug, Clone, Default)]
struct Pipe {
    /// The transfer, which is planned when the first message is sent.
    transfer: Option<Transfer>,
    sent: u64,
    in_flight: u32,
    holds_until: Instant,
}

#[derive(Debug, Clone, Default)]
struct Receiver {
    /// There is one for each direction.
    pipes: [Pipe; 2],
    /// The messages that are ready and not yet sent, oldest first.
    held: VecDeque<Message>,
}

pub(super) struct Pipeline {
    /// There is one for each rank, unless the job has a single stage.
    receivers: Vec<Receiver>,
}

impl Pipeline {
    pub(super) fn new(program: &Program) -> Self {
        let ranks = if program.stages.len() > 1 {
            program.grid.ranks
        } else {
            0
        };
        Self {
            receivers: vec![Receiver::default(); ranks as usize],
        }
    }

    /// Notes that a neighbour has a message ready for `receiver`.
    pub(super) fn offer(&mut self, receiver: u32, message: Message) {
        self.receivers[receiver as usize].held.push_back(message);
    }

    pub(super) fn note_arrival(&mut self, receiver: u32, direction: Direction) {
        self.receivers[receiver as usize].pipes[direction as usize].in_flight -= 1;
    }

    /// Sends the messages that may go to `receiver` now.
    pub(super) fn send(
        &mut self,
        runtime: &mut Runtime<'_>,
        setting: &Setting<'_>,
        program: &Program,
        receiver: u32,
    ) -> Result<()> {
        let job = setting.job;
        let Receiver { pipes, held } = &mut self.receivers[receiver as usize];
        while let Some(&message) = held.front() {
            let direction = message.direction;
            let other = &pipes[direction.opposite() as usize];
            if other.in_flight > 0 && other.holds_until > runtime.now() {
                let gpu = setting.ranks[receiver as usize];
                let trail = runtime
                    .cause
                    .then(other.holds_until, gpu, Dependency::BusyReceiver);
                runtime.set_timer(
                    job,
                    other.holds_until,
                    Topic::HoldEnds { receiver }.into(),
                    trail,
                );
                break;
            }
            held.pop_front();

            let pipe = &mut pipes[direction as usize];
            let sender = program.neighbour(receiver, direction.opposite());
            let transfer = match pipe.transfer {
                Some(transfer) => transfer,
                None => {
                    let from = setting.ranks[sender as usize];
                    let to = setting.ranks[receiver as usize];
                    let transfer = plan_transfer(runtime, job, from, to, program.message_bytes)?;
                    *pipe.transfer.insert(transfer)
                }
            };
            let key = setting
                .key
                .with(direction as u32)
                .with(sender)
                .with(pipe.sent);
            pipe.sent += 1;
            pipe.in_flight += 1;
            pipe.holds_until = runtime.now() + transfer.longest_hold;

            let topic = Topic::Message { sender, message };
            let operation = runtime.launch(job, transfer.plan, key, topic.into())?;
            runtime.enter(operation, RECEIVER)?;
            runtime.enter(operation, SENDER)?;
        }
        Ok(())
    }
}

/// Plans a message between two of the cluster's GPUs.
fn plan_transfer(
    runtime: &mut Runtime<'_>,
    job: JobId,
    from: u32,
    to: u32,
    bytes: u64,
) -> Result<Transfer> {
    let group = runtime.group(job, vec![to, from])?;
    let call = Call {
        op: Op::Reduce,
        size: bytes,
        algorithm: Algorithm::Direct,
        barrier: false,
    };
    let plan = runtime.plan(group, call)?;

    let topology = &runtime.fabric.topology;
    let ends = topology.flow_ends([from, to], 0)?;
    let rate = match ends.nics {
        Some((_, nic)) => f64::min(
            topology.nic_rate(nic).0,
            topology.inner_rate(nic, ends.to).0,
        ),
        None => topology.inner_rate(ends.from, ends.to).0,
    };
    let hold = Duration::from_seconds(LONGEST_HOLD * bytes as f64 / rate.max(1.0));
    Ok(Transfer {
        plan,
        longest_hold: runtime.choice(plan).software.lead + hold,
    })
}
