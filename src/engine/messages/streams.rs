//! Runs a collective's streams: each sends its next message as soon as its inputs have arrived.

use super::connections::MessagePath;
use super::prepared::{Prepared, StreamMessage};
use super::{MessageEngine, Network, Outgoing, Purpose, Timer, Transfer};
use crate::collective::{Actor, RELAY_BYTES};
use crate::engine::{MessageRecord, Notice, OperationId, Signal, keys};
use crate::error::Result;
use crate::units::Duration;
use std::rc::Rc;

impl<N: Network> MessageEngine<'_, N> {
    /// A member's software has started, so its streams may send.
    pub(super) fn start_member(&mut self, id: OperationId, member: u32) -> Result<()> {
        let operation = &mut self.operations[id];
        let prepared = Rc::clone(&operation.prepared);
        operation.start_member(member);
        self.send_ready(id, &prepared, &prepared.streams_from[member as usize])?;
        self.complete_task(id, member);
        Ok(())
    }

    /// A message of a stream has reached `to`, so the streams that wait for it may send.
    #[inline]
    pub(super) fn continue_after(&mut self, id: OperationId, stream: u32, to: Actor) -> Result<()> {
        let operation = &mut self.operations[id];
        let prepared = Rc::clone(&operation.prepared);
        let delivered = &prepared.plan.schedule.streams[stream as usize];
        let inbox = delivered.inbox.map(|first_inbox| first_inbox + to);
        operation.count_delivery(stream, inbox);
        self.send_ready(id, &prepared, &prepared.waiters[stream as usize])?;
        if let Some(inbox) = inbox {
            self.send_ready(id, &prepared, &prepared.waiters[inbox as usize])?;
        }
        self.complete_task(id, delivered.from);
        self.complete_task(id, to);
        Ok(())
    }

    #[inline]
    fn complete_task(&mut self, id: OperationId, member: Actor) {
        let operation = &mut self.operations[id];
        if operation.complete_task(member) {
            let notice = Notice::Signal(operation.token, Signal::Finished { member });
            self.notices.push_back(notice);
            if operation.is_finished() {
                self.operations.remove(id);
            }
        }
    }

    /// Lets `streams` send what they can. Under a barrier nothing is sent until all is delivered,
    /// and then every stream sends one step.
    #[inline]
    fn send_ready(&mut self, id: OperationId, prepared: &Prepared, streams: &[u32]) -> Result<()> {
        let schedule = &prepared.plan.schedule;
        if !prepared.plan.call.barrier {
            for &stream in streams {
                self.send_up_to(u32::MAX, id, prepared, stream)?;
            }
        } else if self.operations[id].is_at_barrier() {
            for stream in 0..schedule.streams.len() as u32 {
                self.send_up_to(schedule.step_messages, id, prepared, stream)?;
            }
        }
        Ok(())
    }

    fn send_up_to(
        &mut self,
        most: u32,
        id: OperationId,
        prepared: &Prepared,
        stream: u32,
    ) -> Result<()> {
        for _ in 0..most {
            let Some(index) = self.operations[id].take_ready_message(stream) else {
                break;
            };
            let is_outer = prepared.path[stream as usize].is_some_and(|path| path.is_outer);
            let spacing = prepared.plan.choice.software.spacing.get(is_outer);
            if spacing > Duration::ZERO
                && let Some(at) = self.operations[id].hold_back(stream, self.network.now(), spacing)
            {
                let timer = Timer::Spacing {
                    operation: id,
                    stream,
                };
                self.network.set_timer(at, timer);
            } else {
                self.send_message(id, prepared, stream, index)?;
            }
        }
        Ok(())
    }

    pub(super) fn send_held_back(&mut self, id: OperationId, stream: u32) -> Result<()> {
        let operation = &mut self.operations[id];
        let prepared = Rc::clone(&operation.prepared);
        let index = operation.release(stream);
        self.send_message(id, &prepared, stream, index)
    }

    #[inline]
    fn send_message(
        &mut self,
        operation: OperationId,
        prepared: &Prepared,
        stream_id: u32,
        index: u32,
    ) -> Result<()> {
        let plan = &prepared.plan;
        let stream = &plan.schedule.streams[stream_id as usize];
        let piece = plan.schedule.piece(stream, index);
        let key = keys::message_in_stream(self.operations[operation].key, stream_id, index);
        let path = match prepared.path[stream_id as usize] {
            Some(path) => path,
            None => {
                let topology = &self.fabric.topology;
                let way = plan
                    .layout
                    .way(topology, stream.from, piece.to, stream.lane);
                let senders = prepared.senders_on(topology, stream, piece.to, way);
                self.connections.for_one_message(
                    &mut self.network,
                    plan,
                    way,
                    stream.lane,
                    senders,
                    key,
                )?
            }
        };
        let now = self.network.now();
        let record = self.records.note_sent(|| MessageRecord {
            job: plan.job,
            from: prepared.gpu_of(stream.from),
            to: prepared.gpu_of(piece.to),
            channel: plan.choice.channel_number(stream.lane),
            index,
            offset: piece.span.start,
            bytes: piece.span.len,
            merge: piece.merge,
            sent: now,
            delivered: now,
            resent_packets: 0,
        });
        let purpose = Purpose::Stream {
            operation,
            stream: stream_id,
            to: piece.to,
        };
        let transfer = Transfer {
            has_temporary_connection: path.is_temporary,
            ..Transfer::new(purpose, plan.job, path.main, record)
        };
        if path.is_outer && self.expected.is_some() {
            let ends_step =
                plan.call.barrier && (index + 1).is_multiple_of(plan.schedule.step_messages);
            // The messages that share a temporary connection have one tail among them.
            let is_last = if path.is_temporary {
                path.is_new
            } else {
                ends_step || index + 1 == stream.count
            };
            self.expect_losses(
                path.main,
                plan.choice.wire_bytes(piece.span.len, true),
                is_last,
            );
        }
        let message = StreamMessage {
            stream,
            index,
            bytes: piece.span.len,
            key,
            transfer: self.transfers.insert(transfer),
        };
        self.send_along(path, prepared, &message);
        Ok(())
    }

    #[inline]
    fn send_along(&mut self, path: MessagePath, prepared: &Prepared, message: &StreamMessage<'_>) {
        let outgoing = prepared.outgoing(message, path.is_outer);
        let Some(relay) = path.relay else {
            self.network.send(path.main, outgoing);
            return;
        };
        let transfer = &mut self.transfers[message.transfer];
        transfer.after_relay = Some(Box::new((path.main, outgoing)));
        let relayed = Outgoing {
            delay: Duration::ZERO,
            key: message.key.with(0u32),
            ..prepared.outgoing(message, false)
        };
        if message.stream.lane.channel().is_some() || relayed.bytes <= RELAY_BYTES {
            self.network.send(relay, relayed);
            return;
        }
        // A direct send is not sliced, so the relay passes it on once it has the first part. It
        // ends when both the rest and the main connection have arrived.
        transfer.awaits_second_part = true;
        for bytes in [RELAY_BYTES, relayed.bytes - RELAY_BYTES] {
            self.network.send(relay, Outgoing { bytes, ..relayed });
        }
    }
}
