//! What happens on the links inside a node, which lose nothing and have unbounded queues.
//!
//! A packet is counted into its GPU as soon as it starts on the last link, since its time of arrival
//! is known then. That saves an event.

use super::flow_control::Held;
use super::{Context, Partition};
use crate::engine::messages::Outgoing;
use crate::engine::packet::connection::{InnerId, ReassemblyId};
use crate::engine::packet::header::{Body, Packet, Psn};
use crate::engine::packet::link::{PortId, Source};
use crate::engine::packet::priorities::Priority;
use crate::units::{Duration, Instant};

impl<'a> Partition<'a> {
    pub(super) fn submit_in_node(&mut self, cx: &Context<'_, 'a>, id: InnerId, message: &Outgoing) {
        self.inner_connections[id].submit(message);
        self.line_up_in_node(cx, id);
    }

    #[inline]
    fn line_up_in_node(&mut self, cx: &Context<'_, 'a>, id: InnerId) {
        let connection = &mut self.inner_connections[id];
        if !connection.is_waiting_to_send
            && let Some(start) = connection.next_start()
            && let Some(port) = cx.shared.paths.forward(connection.path)
        {
            connection.is_waiting_to_send = true;
            self.line_up(port, Priority::LOWEST, Source::Inner(id), start);
        }
    }

    /// Sends for an intra-node connection when its port's arbiter selects it.
    #[inline(never)]
    pub(super) fn send_in_node(&mut self, cx: &mut Context<'_, 'a>, port: PortId, id: InnerId) {
        let connection = &mut self.inner_connections[id];
        let (psn, payload) = connection.send(self.now);
        let body = Body::Inner {
            connection: id,
            psn,
            return_latency: Duration::ZERO,
        };
        let packet = Packet::new(connection.id, payload, connection.path, body);
        let left = self.transmit_in_node(cx, port, &packet, self.now);
        let connection = &mut self.inner_connections[id];
        connection.note_departure(left);
        connection.is_waiting_to_send = false;
        self.line_up_in_node(cx, id);
    }

    #[inline(never)]
    pub(super) fn arrive_in_node(&mut self, cx: &mut Context<'_, 'a>, packet: &Packet) {
        match (cx.shared.paths.forward(packet.cursor), &packet.body) {
            (Some(port), _) => self.forward_in_node(cx, port, packet),
            (None, &Body::Fetch { sender, psn }) => self.take_fetched(cx, sender, psn),
            (None, _) => {
                unreachable!("a packet for a GPU is counted when it starts on its last link")
            }
        }
    }

    #[inline(always)]
    pub(super) fn forward_in_node(
        &mut self,
        cx: &mut Context<'_, 'a>,
        id: PortId,
        packet: &Packet,
    ) {
        let now = self.now;
        let port = self.ports.at(id, now);
        let start = if port.is_plain_fifo {
            port.reserve(now, packet)
        } else if port.is_idle(now, Priority::LOWEST) {
            now
        } else {
            self.ports.enqueue(id, Priority::LOWEST, packet);
            self.schedule_dequeue(id);
            return;
        };
        self.transmit_in_node(cx, id, packet, start);
    }

    /// Sends a packet from `start` on a link whose conditions are up to date. Returns when the
    /// packet has left.
    #[inline(always)]
    pub(super) fn transmit_in_node(
        &mut self,
        cx: &mut Context<'_, 'a>,
        id: PortId,
        packet: &Packet,
        start: Instant,
    ) -> Instant {
        let port = &mut self.ports[id];
        let left = port.transmit(start, packet.bytes);
        cx.outbox.counters.packet_hops += 1;
        let mut arrival = left + port.conditions.latency;
        if port.conditions.has_varying_delay {
            let directory = &cx.shared.directory;
            arrival = (self.impaired_links).delay(directory, port, packet, self.now, arrival);
        }
        let link_return_latency = port.conditions.return_latency;
        let is_last_link = cx.shared.paths.forward(packet.cursor.next()).is_none();
        match packet.body {
            Body::Inner {
                connection: id,
                psn,
                return_latency,
            } if is_last_link => {
                let connection = &mut self.inner_connections[id];
                let acknowledged_at = arrival + return_latency + link_return_latency;
                connection.expect_acknowledgement(self.now, acknowledged_at, packet.bytes);
                let reassembly = connection.reassembly;
                if !connection.is_waiting_to_send {
                    self.line_up_in_node(cx, id);
                }
                self.store(cx, reassembly, arrival, psn, packet.bytes);
            }
            Body::Store { reassembly, psn } if is_last_link => {
                // The packet fills the NIC's buffer wherever it waits on the way to the GPU.
                let mut held = Held::from(packet);
                held.bytes += cx.shared.fabric.scenario.transport.header.0 as u32;
                self.release(cx, held, left);
                self.store(cx, reassembly, arrival, psn, packet.bytes);
            }
            _ => {
                let sent = self.agenda.push_arrival(arrival, packet);
                sent.cursor = packet.cursor.next();
                sent.hop = packet.hop.saturating_add(1);
                if let Body::Inner { return_latency, .. } = &mut sent.body {
                    *return_latency += link_return_latency;
                }
            }
        }
        left
    }

    /// A packet's payload reaches its GPU at `at`.
    #[inline(always)]
    pub(super) fn store(
        &mut self,
        cx: &mut Context<'_, 'a>,
        id: ReassemblyId,
        at: Instant,
        psn: Psn,
        payload: u32,
    ) {
        cx.outbox.delivered_bytes += u64::from(payload);
        if self.reassemblies.store(id, psn, payload) {
            self.deliver(cx, id, at);
        }
    }

    #[inline(never)]
    fn deliver(&mut self, cx: &mut Context<'_, 'a>, id: ReassemblyId, at: Instant) {
        while let Some(delivery) = self.reassemblies.pop_complete(id, at) {
            cx.until = cx.until.min(delivery.at + Duration(1));
            cx.outbox.deliveries.push((self.id, delivery));
        }
    }
}
