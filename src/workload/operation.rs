//! Runs a collective's schedule: each stream sends its next message as soon as its inputs have arrived.

use super::plan::{Plan, PlanId};
use super::runtime::{OWN_TIMER, Transfer};
use super::{MessageRecord, Runtime, Signal};
use crate::collective::Lane;
use crate::engine::Outgoing;
use crate::error::Result;
use crate::event::{Key, NONE};
use crate::scenario::Op;
use crate::units::Duration;
use std::rc::Rc;

const MEMBER_BITS: u32 = 21;
/// NCCL's chunk for sends between nodes.
const RELAY_BYTES: u64 = 128 << 10;

pub(crate) type OperationId = u32;

pub(super) struct Operation {
    plan: Rc<Plan>,
    key: Key,
    tag: u64,
    counters: Vec<u32>,
    /// By stream.
    sent: Vec<u32>,
    has_entered: Vec<bool>,
    duties: Vec<u64>,
    /// Members that have called, and when the latest did.
    callers: u32,
    last_call: Duration,
    absent_members: u32,
    unfinished_members: u32,
    under_way: u64,
    delivered: u64,
}

impl Runtime<'_> {
    /// Starts one run of a plan, which no member has entered yet. `key` addresses its jitter.
    pub(crate) fn launch(&mut self, plan: PlanId, key: Key, tag: u64) -> OperationId {
        let plan = Rc::clone(&self.plans[plan as usize]);
        let members = plan.layout.members();
        self.operations.insert(Operation {
            key,
            tag,
            counters: vec![0; plan.schedule.counters()],
            sent: vec![0; plan.schedule.streams.len()],
            has_entered: (0..plan.schedule.actors())
                .map(|actor| actor >= members)
                .collect(),
            duties: plan.duties.clone(),
            callers: 0,
            last_call: Duration::ZERO,
            absent_members: members,
            unfinished_members: members,
            under_way: 0,
            delivered: 0,
            plan,
        })
    }

    /// A member joins in, once. The operation's id is free again when the last member has finished.
    pub(crate) fn enter(&mut self, id: OperationId, member: u32) -> Result<()> {
        let (now, operation) = (self.now(), &mut self.operations[id]);
        let (plan, waited) = (
            &operation.plan,
            now - std::mem::replace(&mut operation.last_call, now),
        );
        operation.callers += 1;
        // A send between two ranks is meant to be waited for.
        let is_together = plan.layout.members() > if plan.call.op == Op::Broadcast { 2 } else { 1 };
        if operation.callers == plan.layout.members() && is_together && waited > Duration::ZERO {
            *self
                .lateness
                .entry(plan.layout.ranks[member as usize])
                .or_default() += waited;
        }
        let lead = plan.choice.software.lead;
        if lead == Duration::ZERO {
            return self.start_member(id, member);
        }
        self.set_timer(
            OWN_TIMER as u32,
            self.now() + lead,
            u64::from(id) << MEMBER_BITS | u64::from(member),
        );
        Ok(())
    }

    /// A member's lead time has passed.
    pub(super) fn resume(&mut self, tag: u64) -> Result<()> {
        self.start_member((tag >> MEMBER_BITS) as u32, tag as u32 % (1 << MEMBER_BITS))
    }

    fn start_member(&mut self, id: OperationId, member: u32) -> Result<()> {
        let operation = &mut self.operations[id];
        let plan = Rc::clone(&operation.plan);
        operation.has_entered[member as usize] = true;
        operation.absent_members -= 1;
        self.send_ready(id, &plan, &plan.senders[member as usize])?;
        self.discharge(id, member);
        Ok(())
    }

    pub(crate) fn progress_of(&self, id: OperationId) -> f64 {
        let operation = &self.operations[id];
        let share = |messages: u64| messages as f64 / operation.plan.messages.max(1) as f64;
        // Messages that share a port all end late, so their bytes tell more. Those include relays and other jobs.
        let by_bytes = self.network.delivered_bytes() as f64 / operation.plan.bytes.max(1.0);
        by_bytes.clamp(
            share(operation.delivered),
            share(operation.delivered + operation.under_way),
        )
    }

    pub(super) fn count_delivery(&mut self, transfer: &Transfer) -> Result<()> {
        let (id, operation) = (transfer.operation, &mut self.operations[transfer.operation]);
        let plan = Rc::clone(&operation.plan);
        let stream = &plan.schedule.streams[transfer.stream as usize];
        operation.under_way -= 1;
        operation.delivered += 1;
        for counter in [
            Some(transfer.stream),
            stream.inbox.map(|inbox| inbox + transfer.to),
        ]
        .into_iter()
        .flatten()
        {
            self.operations[id].counters[counter as usize] += 1;
        }
        self.send_ready(id, &plan, &plan.waiters[transfer.stream as usize])?;
        if let Some(inbox) = stream.inbox {
            self.send_ready(id, &plan, &plan.waiters[(inbox + transfer.to) as usize])?;
        }
        self.discharge(id, stream.from);
        self.discharge(id, transfer.to);
        Ok(())
    }

    #[inline]
    fn discharge(&mut self, id: OperationId, member: u32) {
        let operation = &mut self.operations[id];
        operation.duties[member as usize] -= 1;
        if operation.duties[member as usize] == 0 {
            self.signals.push_back((
                operation.plan.job,
                Signal::Finished {
                    tag: operation.tag,
                    member,
                },
            ));
            operation.unfinished_members -= 1;
            if operation.unfinished_members == 0 {
                self.operations.remove(id);
            }
        }
    }

    /// Lets `streams` send what they can. Under a barrier nothing is sent until all is delivered, and then one step.
    #[inline]
    fn send_ready(&mut self, id: OperationId, plan: &Plan, streams: &[u32]) -> Result<()> {
        if !plan.call.barrier {
            return streams
                .iter()
                .try_for_each(|&stream| self.send_stream(id, plan, stream, u32::MAX));
        }
        let operation = &self.operations[id];
        let streams = if operation.under_way == 0 && operation.absent_members == 0 {
            operation.sent.len()
        } else {
            0
        };
        (0..streams as u32)
            .try_for_each(|stream| self.send_stream(id, plan, stream, plan.schedule.step_messages))
    }

    fn send_stream(
        &mut self,
        id: OperationId,
        plan: &Plan,
        stream_id: u32,
        most: u32,
    ) -> Result<()> {
        let stream = &plan.schedule.streams[stream_id as usize];
        for _ in 0..most {
            let operation = &mut self.operations[id];
            let index = operation.sent[stream_id as usize];
            let has_inputs = || {
                stream
                    .needs
                    .iter()
                    .all(|need| need.is_met(index, &operation.counters))
            };
            if index == stream.count
                || !operation.has_entered[stream.from as usize]
                || !has_inputs()
            {
                break;
            }
            operation.sent[stream_id as usize] += 1;
            operation.under_way += 1;
            let key = operation
                .key
                .with(u64::from(plan.number_of(stream_id)) << 32 | u64::from(index));
            self.send_message(id, plan, stream_id, index, key)?;
        }
        Ok(())
    }

    #[inline]
    fn send_message(
        &mut self,
        operation: OperationId,
        plan: &Plan,
        stream_id: u32,
        index: u32,
        key: Key,
    ) -> Result<()> {
        let stream = &plan.schedule.streams[stream_id as usize];
        let piece = plan.schedule.piece(stream, index);
        let (connections, own_connection) = match plan.connections[stream_id as usize] {
            Some(connections) => (connections, NONE),
            None => self.passing_connections(plan, stream.from, piece.to, key)?,
        };
        let sent = self.now();
        let record = self.record(|| MessageRecord {
            job: plan.job,
            from: plan.rank_of(stream.from),
            to: plan.rank_of(piece.to),
            channel: stream.lane.channel().unwrap_or(0),
            index,
            offset: piece.span.start,
            bytes: piece.span.len,
            merge: piece.merge,
            sent,
            delivered: sent,
        });
        let transfer = Transfer {
            operation,
            stream: stream_id,
            index,
            to: piece.to,
            after_relay: None,
            is_split: false,
            own_connection,
            record,
        };
        let (id, bytes) = (self.transfers.insert(transfer), piece.span.len);
        let outgoing = Outgoing {
            key,
            tag: id.into(),
            ..plan.outgoing(stream_id, index, bytes, connections.is_outer)
        };
        if connections.relay == NONE {
            self.network.send(connections.main, outgoing);
        } else {
            self.transfers[id].after_relay = Some(Box::new((connections.main, outgoing)));
            let relayed = Outgoing {
                delay: Duration::ZERO,
                key: key.with(0u32),
                tag: id.into(),
                ..plan.outgoing(stream_id, index, bytes, false)
            };
            // A direct send is not sliced, so its relay passes it on from the first part, and it ends when both legs have.
            let first = if stream.lane == Lane::Direct {
                relayed.bytes.min(RELAY_BYTES)
            } else {
                relayed.bytes
            };
            self.transfers[id].is_split = first < relayed.bytes;
            self.network.send(
                connections.relay,
                Outgoing {
                    bytes: first,
                    ..relayed
                },
            );
            if first < relayed.bytes {
                self.network.send(
                    connections.relay,
                    Outgoing {
                        bytes: relayed.bytes - first,
                        ..relayed
                    },
                );
            }
        }
        Ok(())
    }
}
