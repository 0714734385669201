//! Finite buffers: tail drop, ECN marks, PFC pauses and credits.
//!
//! With any of these on, fabric ports hold real queues. Flow control counts a train against the link by which it came
//! in until it leaves the switch, so head-of-line blocking, pause storms and deadlocks follow by themselves.

use super::Network;
use super::event::{Event, Record, Train};
use super::route::{Hop, Then};
use crate::event::{Key, Purpose};
use crate::fabric::Thresholds;
use crate::scenario::FlowControl;
use crate::units::Duration;

/// Of one port: its own queue's limits, and the buffer at the far end of its link.
#[derive(Debug, Clone)]
pub(super) struct Buffer {
    pub(super) limits: Thresholds,
    /// Bytes at the far end; under credits, also those on the wire and those not yet credited back.
    pub(super) held: f64,
    /// Whether the far end has asked for a pause, which may not have arrived yet.
    pub(super) is_pausing: bool,
    pub(super) pauses: u64,
    pub(super) drops: u64,
    /// Addresses its ECN marks.
    pub(super) luck: Key,
}

impl Network<'_> {
    fn flow_control(&self) -> FlowControl {
        self.fabric.scenario.transport.flow_control
    }

    pub(super) fn ingress_of(&self, train: &Train) -> usize {
        self.hops.hot[train.hop as usize - 1].port as usize
    }

    /// Takes a train into a switch, less what does not fit. Returns whether any of it is left.
    pub(super) fn admit(&mut self, egress: usize, train: &mut Train) -> bool {
        let ingress = self.ingress_of(train);
        let port = &self.ports.hot[egress];
        let (full, offered) = (f64::from(port.packet), port.wire_bytes(train) as f64);
        if self.fabric.buffers_drop {
            let (counted_at, room) = if self.flow_control() == FlowControl::Pfc {
                // A chunk counts whole from when its head is in, and is not stopped midway, unlike its packets.
                let slack = 2.0 * (self.limits.buffered_chunk_packets - 1) as f64 * full;
                (
                    ingress,
                    self.ports.buffers[ingress].limits.buffer + slack
                        - self.ports.buffers[ingress].held,
                )
            } else {
                let drained = (train.tail - self.now()).picos() / port.per_byte;
                (
                    egress,
                    self.ports.buffers[egress].limits.buffer + drained
                        - self.ports.queued_bytes(egress),
                )
            };
            if offered > room && !self.drop_tail(counted_at, (room / full) as u32, train) {
                return false;
            }
        }
        if self.flow_control() == FlowControl::Pfc {
            self.hold(ingress, self.ports.hot[egress].wire_bytes(train) as f64);
        }
        true
    }

    #[cold]
    fn drop_tail(&mut self, port: usize, kept: u32, train: &mut Train) -> bool {
        let dropped = u64::from(train.packets - kept.min(train.packets - 1));
        self.traffic.counters.buffer_drops += dropped;
        self.ports.buffers[port].drops += dropped;
        self.cut_short(self.now(), kept.min(train.packets - 1), train)
    }

    /// Loses all but the first packets of a train. Returns whether any are left.
    pub(super) fn cut_short(&mut self, head: Duration, kept: u32, train: &mut Train) -> bool {
        let connection = self.flights[train.owner].connection;
        let length = (train.tail - head).picos() * f64::from(kept.saturating_sub(1))
            / f64::from(train.packets.max(2) - 1);
        *train = Train {
            tail: head + Duration::from_picos(length),
            packets: kept,
            last: self.limits.mtu as u16,
            record: Record::Flight,
            ..*train
        };
        if kept == 0 {
            self.mark_arrived(head, train);
            self.receive_in_order(connection);
        }
        kept > 0
    }

    /// A train starts to leave a switch: its room is free again, and the queue behind it may earn it a mark.
    pub(super) fn leave_queue(&mut self, egress: usize, train: &mut Train) {
        let (ingress, bytes) = (
            self.ingress_of(train),
            self.ports.hot[egress].wire_bytes(train),
        );
        match self.flow_control() {
            FlowControl::None => {}
            FlowControl::Pfc => self.release(ingress, bytes as f64),
            FlowControl::Credit => {
                let packet_time = Duration::from_picos(self.ports.hot[egress].packet_time());
                let at = self.now() + packet_time + self.ports.hot[ingress].latency;
                self.queue.push(
                    at,
                    Event::Release {
                        port: ingress as u32,
                        bytes,
                    },
                );
            }
        }
        let (queued, buffer) = (
            self.ports.queued_bytes(egress),
            &mut self.ports.buffers[egress],
        );
        let Thresholds {
            mark_from,
            mark_all,
            ..
        } = buffer.limits;
        if queued > mark_from {
            let rising = self.fabric.scenario.transport.dcqcn.pmax.0 * (queued - mark_from)
                / (mark_all - mark_from);
            let chance = if queued >= mark_all { 1.0 } else { rising };
            buffer.luck = buffer.luck.purpose(Purpose::Marking);
            let marks = (0..train.packets)
                .filter(|&packet| self.key.with(buffer.luck.with(packet).0).fraction() < chance)
                .count();
            self.traffic.counters.ecn_marks += marks as u64;
            train.is_marked |= marks > 0;
        }
    }

    /// Under credits, the sender pays for the room at the next switch as it sends.
    pub(super) fn spend_credits(&mut self, hop: Hop, train: &Train) {
        let is_to_switch =
            hop.then == Then::NextHop && self.ports.hot[hop.port as usize].holds_queue;
        if self.flow_control() == FlowControl::Credit
            && is_to_switch
            && !self.ports.hot[hop.port as usize].is_down
        {
            self.hold(
                hop.port as usize,
                self.ports.hot[hop.port as usize].wire_bytes(train) as f64,
            );
        }
    }

    /// Gives back the credits of a packet that the wire has lost.
    pub(super) fn refund_credits(&mut self, hop: u32, payload: u16) {
        let Hop { port, then, .. } = self.hops.hot[hop as usize];
        if self.fabric.has_buffers
            && self.flow_control() == FlowControl::Credit
            && then == Then::NextHop
        {
            let bytes = u64::from(payload) + u64::from(self.ports.hot[port as usize].header);
            self.queue.push(self.now(), Event::Release { port, bytes });
        }
    }

    /// Data that waits for a NIC's PCIe link stays in the NIC's buffer.
    pub(super) fn wait_in_nic(&mut self, hop: Hop, train: &Train) {
        let (ingress, port) = (self.ingress_of(train), &self.ports.hot[hop.port as usize]);
        if port.free > self.now() + Duration::from_picos(port.packet_time()) {
            let bytes = port.wire_bytes(train);
            self.queue.push(
                port.free,
                Event::Release {
                    port: ingress as u32,
                    bytes,
                },
            );
            self.hold(ingress, bytes as f64);
        }
    }

    fn hold(&mut self, port: usize, bytes: f64) {
        let (is_credit, buffer) = (
            self.flow_control() == FlowControl::Credit,
            &mut self.ports.buffers[port],
        );
        buffer.held += bytes;
        let is_full = if is_credit {
            buffer.held >= buffer.limits.buffer
        } else {
            buffer.held > buffer.limits.pause
        };
        if is_full && !buffer.is_pausing {
            self.signal_pause(port, true);
        }
    }

    pub(super) fn release(&mut self, port: usize, bytes: f64) {
        self.ports.buffers[port].held -= bytes;
        if self.ports.buffers[port].is_pausing
            && self.may_resume(port, self.ports.buffers[port].held)
        {
            self.signal_pause(port, false);
        }
    }

    pub(super) fn may_resume(&self, port: usize, held: f64) -> bool {
        let limits = &self.ports.buffers[port].limits;
        if self.flow_control() == FlowControl::Credit {
            held < limits.buffer
        } else {
            held <= limits.resume
        }
    }

    /// A pause frame takes the link's latency. A sender that is out of credits knows so at once.
    fn signal_pause(&mut self, port: usize, is_paused: bool) {
        let buffer = &mut self.ports.buffers[port];
        buffer.is_pausing = is_paused;
        buffer.pauses += u64::from(is_paused);
        self.traffic.counters.pauses += u64::from(is_paused);
        let mut at = self.now() + self.ports.hot[port].latency;
        if self.flow_control() == FlowControl::Credit {
            let arbiter = self.ports.arbiter(port as u32);
            self.ports.arbiters[arbiter as usize].is_paused |= is_paused;
            at = self.now();
        }
        self.queue.push(
            at,
            Event::Pause {
                port: port as u32,
                is_paused,
            },
        );
    }

    pub(super) fn take_pause(&mut self, port: u32, is_paused: bool) {
        let is_credit = self.flow_control() == FlowControl::Credit;
        let arbiter = self.ports.arbiter(port);
        self.ports.arbiters[arbiter as usize].is_paused = if is_credit {
            self.ports.buffers[port as usize].is_pausing
        } else {
            is_paused
        };
        self.review_hindrance(port);
    }
}
