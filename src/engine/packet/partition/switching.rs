//! What fabric ports do with a packet: route it, queue it, send it, or lose it.

use super::flow_control::Held;
use super::{Context, Event, Partition};
use crate::engine::packet::connection::Loss;
use crate::engine::packet::header::{Body, Content, Packet};
use crate::engine::packet::link::{Next, PortId, Source};
use crate::engine::packet::priorities::Priority;
use crate::engine::packet::routing::{Choice, Cursor};
use crate::scenario::{FlowControl, Recovery};
use crate::units::Instant;

impl<'a> Partition<'a> {
    /// Data or feedback has reached the far end of a fabric link.
    #[inline(never)]
    pub(super) fn arrive_over_fabric(&mut self, cx: &mut Context<'_, 'a>, packet: &Packet) {
        if cx.shared.flow_control == FlowControl::Pfc && !self.admit(cx, packet) {
            return;
        }
        match (self.route(cx, packet), &packet.body) {
            (Some(port), _) => self.forward(cx, port, packet),
            (None, Body::Data(data)) => self.receive(cx, packet, data),
            (None, Body::Feedback(feedback)) => {
                self.release(cx, packet.into(), self.now);
                self.take_feedback(cx, packet, feedback);
            }
            (None, _) => unreachable!("only data and feedback cross the fabric"),
        }
    }

    /// A packet's next port, or `None` at the end of its path.
    #[inline(always)]
    pub(super) fn route(&mut self, cx: &Context<'_, 'a>, packet: &Packet) -> Option<PortId> {
        let is_feedback = matches!(packet.body, Body::Feedback(_));
        if packet.cursor == Cursor::HOP_BY_HOP {
            self.route_hop_by_hop(cx, packet, is_feedback)
        } else if is_feedback {
            cx.shared.paths.backward(packet.cursor)
        } else {
            cx.shared.paths.forward(packet.cursor)
        }
    }

    #[inline(never)]
    fn route_hop_by_hop(
        &mut self,
        cx: &Context<'_, 'a>,
        packet: &Packet,
        is_feedback: bool,
    ) -> Option<PortId> {
        let entry = &cx.shared.directory[packet.connection];
        let nics = entry.nics();
        let [from, to] = if is_feedback {
            [nics.receiver.address, nics.sender.address]
        } else {
            [nics.sender.address, nics.receiver.address]
        };
        let at = packet
            .ingress
            .map_or(from.device, |port| self.ports[port].device);
        if at == to.device {
            return None;
        }
        let choice = Choice {
            at,
            to,
            connection: packet.connection,
            hash: entry.hash,
            entropy: packet.path,
            hop: packet.hop,
            is_feedback,
        };
        Some(self.next_hops.choose(cx, &self.ports, self.now, choice))
    }

    /// Hands a packet to a fabric port.
    #[inline(always)]
    pub(super) fn forward(&mut self, cx: &mut Context<'_, 'a>, id: PortId, packet: &Packet) {
        let port = &mut self.ports[id];
        if port.is_plain_fifo {
            let start = port.reserve(self.now, packet);
            self.transmit(cx, id, packet, start);
        } else {
            self.send_or_queue(cx, id, packet);
        }
    }

    #[inline(always)]
    fn send_or_queue(&mut self, cx: &mut Context<'_, 'a>, id: PortId, packet: &Packet) {
        let priority = match cx.shared.priorities.control {
            Some(control) if packet.is_control() => control,
            _ => cx.shared.class_of(packet.connection),
        };
        if self.ports.at(id, self.now).is_idle(self.now, priority) {
            self.transmit(cx, id, packet, self.now);
        } else if self.ports.has_room(id, priority, packet.bytes) {
            self.ports.enqueue(id, priority, packet);
            self.schedule_dequeue(id);
        } else {
            self.overflow(cx, id, priority, *packet);
        }
    }

    /// A packet does not fit in its queue, so one packet is trimmed or else dropped.
    #[inline(never)]
    fn overflow(&mut self, cx: &mut Context<'_, 'a>, id: PortId, priority: Priority, new: Packet) {
        let fabric = cx.shared.fabric;
        let transport = &fabric.scenario.transport;
        let is_data = !new.is_control();
        let trims = is_data && transport.trims();
        // A private buffer drops the newcomer. So does any buffer under go-back-N, which would
        // never get a run of packets through if each were dropped at random.
        let is_fair = fabric.scenario.fabric.shared_buffer.is_some()
            && transport.recovery == Recovery::Selective;
        let mut victim = if trims || (is_data && is_fair) {
            self.ports.pick_victim(id, priority, new)
        } else {
            new
        };
        let port = &mut self.ports[id];
        let link = port.link;
        if !trims {
            if let Some(buffer) = &mut port.buffer {
                buffer.egress_counts.drops += 1;
            }
            self.lose(cx, &victim, Loss::FullBuffer(link), self.now);
            return;
        }
        if let Body::Data(data) = &mut victim.body {
            let receiver = cx.shared.directory[victim.connection].nics().receiver;
            data.content = if fabric.topology.ends(link).1 == receiver.address.device {
                Content::TrimmedAtLastHop
            } else {
                Content::Trimmed
            };
            victim.bytes = transport.header.0 as u32;
        }
        cx.outbox.counters.trimmed_packets += 1;
        self.send_or_queue(cx, id, &victim);
    }

    /// Has a source take its turns at a port from `not_before` on.
    #[inline(always)]
    pub(super) fn line_up(
        &mut self,
        id: PortId,
        priority: Priority,
        source: Source,
        not_before: Instant,
    ) {
        let port = &mut self.ports[id];
        if not_before > self.now.max(port.free_at()) {
            port.queues.pace(not_before, priority, source);
        } else {
            port.queues.line_up(priority, source);
        }
        self.schedule_dequeue(id);
    }

    /// Sees to it that a port with work starts its next packet as soon as it can.
    #[inline(always)]
    pub(super) fn schedule_dequeue(&mut self, id: PortId) {
        let port = &self.ports[id];
        if port.dequeue_at > self.now.max(port.free_at()) {
            self.advance_dequeue(id);
        }
    }

    #[inline]
    fn advance_dequeue(&mut self, id: PortId) {
        let port = &mut self.ports[id];
        let at = port.next_start(self.now);
        if at >= port.dequeue_at {
            return;
        }
        port.dequeue_at = at;
        if self.port_by_port_until.is_some() {
            self.list_as_busy(id);
        } else {
            self.agenda.push(at, Event::Dequeue(id));
        }
    }

    /// A port starts its next packet, if it can.
    #[inline(never)]
    pub(super) fn dequeue(&mut self, cx: &mut Context<'_, 'a>, id: PortId) {
        let now = self.now;
        let port = self.ports.at(id, now);
        if port.dequeue_at != now {
            return;
        }
        port.queues.line_up_paced(now);
        // While all that waited was stopped or paced, a passing packet may have taken the link.
        if port.free_at() <= now
            && !port.is_stalled()
            && let Some((priority, next)) = port.queues.next()
        {
            match next {
                Next::Packet => self.send_queued(cx, id, priority),
                Next::Source(Source::Sender(sender, path)) => self.send_data(cx, id, sender, path),
                Next::Source(Source::Fetcher(sender)) => self.fetch(cx, id, sender),
                Next::Source(Source::Inner(connection)) => self.send_in_node(cx, id, connection),
            }
        }
        let port = &mut self.ports[id];
        port.dequeue_at = port.next_start(now);
        if port.dequeue_at != Instant::NEVER {
            self.agenda.push(port.dequeue_at, Event::Dequeue(id));
        }
    }

    #[inline(never)]
    fn send_queued(&mut self, cx: &mut Context<'_, 'a>, id: PortId, priority: Priority) {
        let is_marked = self.ports[id].draw_mark(priority);
        let Some(mut packet) = self.ports.dequeue(id, priority) else {
            return;
        };
        if !self.ports[id].is_fabric {
            self.transmit_in_node(cx, id, &packet, self.now);
            return;
        }
        if is_marked && let Body::Data(data) = &mut packet.body {
            data.is_marked = true;
            cx.outbox.counters.ecn_marks += 1;
        }
        self.transmit(cx, id, &packet, self.now);
    }

    /// Sends a packet from `start` on a fabric link whose conditions are up to date. Returns when
    /// the packet has left.
    #[inline(always)]
    pub(super) fn transmit(
        &mut self,
        cx: &mut Context<'_, 'a>,
        id: PortId,
        packet: &Packet,
        start: Instant,
    ) -> Instant {
        let port = &mut self.ports[id];
        if port.conditions.is_impaired || port.peer == self.id {
            return self.transmit_unusually(cx, id, *packet, start);
        }
        cx.outbox
            .send(&cx.shared.partitioning.windows, port, packet, start);
        let left = port.free_at();
        if cx.shared.flow_control != FlowControl::None {
            self.spend_credit(cx, id, packet.into());
            self.release(cx, packet.into(), left);
        }
        left
    }

    /// Like `transmit`, on a link that is impaired or that ends in this partition.
    #[inline(never)]
    fn transmit_unusually(
        &mut self,
        cx: &mut Context<'_, 'a>,
        id: PortId,
        packet: Packet,
        start: Instant,
    ) -> Instant {
        let port = &mut self.ports[id];
        let left = port.transmit(start, packet.bytes);
        cx.outbox.counters.packet_hops += u64::from(matches!(packet.body, Body::Data(_)));
        let directory = &cx.shared.directory;
        let links = &mut self.impaired_links;
        let conditions = &port.conditions;
        let due = left + conditions.latency;
        let outcome = if let Some(outage) = conditions.outage {
            Err(Loss::Outage(port.link, outage))
        } else if conditions.is_lossy && links.draw_loss(directory, port.link, &packet, self.now) {
            Err(Loss::Random)
        } else if conditions.has_varying_delay {
            Ok(links.delay(directory, port, &packet, self.now, due))
        } else {
            Ok(due)
        };
        match outcome {
            Ok(arrival) => {
                let sent = if port.peer == self.id {
                    self.agenda.push_arrival(arrival, &packet)
                } else {
                    cx.outbox
                        .post(&cx.shared.partitioning.windows, port.peer, arrival, &packet)
                };
                port.stamp(&packet, sent);
                self.spend_credit(cx, id, Held::from(&packet));
            }
            Err(loss) => {
                cx.outbox.counters.link_losses += 1;
                self.lose(cx, &packet, loss, start);
            }
        }
        self.release(cx, Held::from(&packet), left);
        left
    }
}
