//! What ports and links do with a packet: queue it, send it, lose it, and hand it on.

use super::connection::{Crossing, Loss};
use super::header::{Cargo, Leg, Packet, PacketId};
use super::link::{Admission, Frame, Source, Turn};
use super::priorities::Priority;
use super::routing::{Direction, Place};
use super::{Event, PacketNetwork, Task};
use crate::engine::{keys, messages::ConnectionId};
use crate::error::Result;
use crate::scenario::Recovery;
use crate::topology::LinkId;
use crate::units::Instant;

impl PacketNetwork<'_> {
    /// A packet has reached the far end of its link.
    #[inline]
    pub(super) fn arrive(&mut self, id: PacketId) -> Result<()> {
        if self.has_flow_control && !self.admit(id) {
            return Ok(());
        }
        let packet = &mut self.packets[id];
        packet.hop = packet.hop.saturating_add(1);
        match self.next_link(id) {
            Some(link) => self.forward(link, id),
            None => self.end_leg(id)?,
        }
        Ok(())
    }

    /// Counts a packet against the buffer of the link that it came in by. Returns whether it fits.
    fn admit(&mut self, id: PacketId) -> bool {
        let Packet {
            link,
            bytes,
            connection,
            ..
        } = self.packets[id];
        let class = self.class_of(connection);
        let admission = self.links.admit(link, class, bytes);
        match admission {
            Admission::Kept => {}
            Admission::Pause => self.send_frame(link, class, Frame::Pause),
            Admission::Dropped => self.lose(id, Loss::FullBuffer(link)),
        }
        admission != Admission::Dropped
    }

    #[inline]
    fn next_link(&mut self, id: PacketId) -> Option<LinkId> {
        let packet = &self.packets[id];
        let connection = &mut self.connections[packet.connection];
        let hop = usize::from(packet.hop);
        let direction = match packet.leg {
            Leg::Fetch { .. } => return connection.fetcher.as_ref()?.links.get(hop).copied(),
            Leg::Store { .. } => return connection.store_links.get(hop).copied(),
            Leg::Data(_) => Direction::ToReceiver,
            Leg::Feedback(_) => Direction::ToSender,
        };
        let place = Place {
            direction,
            path: packet.path,
            hop: packet.hop,
            came_by: Some(packet.link),
        };
        connection
            .route
            .next_link(&mut self.tables, &self.links, self.events.now(), place)
    }

    #[inline]
    fn priority_of(&self, packet: &Packet) -> Priority {
        match (&packet.leg, self.priorities.control) {
            (Leg::Fetch { .. } | Leg::Store { .. }, _) => Priority::LOWEST,
            (_, Some(control)) if packet.is_control() => control,
            _ => self.class_of(packet.connection),
        }
    }

    /// With one class this need not load the connection, which is seldom in the cache.
    #[inline]
    fn class_of(&self, connection: ConnectionId) -> Priority {
        if self.priorities.classes == 1 {
            return Priority::LOWEST;
        }
        self.connections[connection].class
    }

    /// Hands a packet to a port.
    #[inline]
    pub(super) fn forward(&mut self, id: LinkId, packet: PacketId) {
        let now = self.events.now();
        let priority = self.priority_of(&self.packets[packet]);
        if self.links.at(id, now).is_idle(now, priority) {
            self.transmit(id, packet, now);
        } else if self
            .links
            .has_room(id, priority, self.packets[packet].bytes)
        {
            self.links
                .enqueue(id, priority, packet, &self.packets[packet]);
            self.schedule_turn(id);
        } else {
            self.overflow(id, priority, packet);
        }
    }

    /// A packet does not fit in its queue, so one is trimmed or else dropped.
    fn overflow(&mut self, id: LinkId, priority: Priority, newcomer: PacketId) {
        let transport = &self.fabric.scenario.transport;
        let is_data = !self.packets[newcomer].is_control();
        let trims = is_data && transport.trims();
        // A private buffer drops the newcomer, as at the chunk level. So does any under go-back-N,
        // which would never get a run of packets through if each were dropped at random.
        let is_fair = self.fabric.scenario.fabric.shared_buffer.is_some()
            && transport.recovery == Recovery::Selective;
        let victim = if trims || (is_data && is_fair) {
            self.links
                .pick_victim(id, priority, newcomer, &self.packets)
        } else {
            newcomer
        };
        if !trims {
            if let Some(buffer) = &mut self.links[id].buffer {
                buffer.drops += 1;
            }
            self.lose(victim, Loss::FullBuffer(id));
            return;
        }
        let packet = &mut self.packets[victim];
        let receiver = self.connections[packet.connection].route.receiver;
        if let Leg::Data(data) = &mut packet.leg {
            let at_last_hop = self.fabric.topology.ends(id).1 == receiver;
            data.cargo = Cargo::Trimmed { at_last_hop };
            packet.bytes = transport.header.0 as u32;
        }
        self.books.traffic.counters.trimmed_packets += 1;
        self.forward(id, victim);
    }

    /// Sees to it that a port with work gets its next turn, as soon as it is free.
    #[inline]
    pub(super) fn schedule_turn(&mut self, id: LinkId) {
        let link = &mut self.links[id];
        if link.has_turn_scheduled || !link.port.can_send() {
            return;
        }
        link.has_turn_scheduled = true;
        self.events
            .push(link.port.free_at().max(self.events.now()), Event::Turn(id));
    }

    /// A free port starts its next packet.
    #[inline]
    pub(super) fn take_turn(&mut self, id: LinkId) {
        let now = self.events.now();
        let link = self.links.at(id, now);
        if link.is_stalled() && link.port.can_send() {
            let next_change = link.conditions.valid_until;
            if !self.links.is_stalled_for_good(id, now) {
                self.events.push(next_change, Event::Turn(id));
            }
            return;
        }
        // While all that waited was stopped, a packet of another class may have taken the link.
        if link.port.free_at() <= now {
            match self.links.next_turn(id, &self.packets) {
                Some((priority, Turn::Queued(packet))) => self.send_queued(id, priority, packet),
                Some((_, Turn::Source(Source::Sender { connection, path }))) => {
                    self.send_data(id, connection, path);
                }
                Some((_, Turn::Source(Source::Fetcher(connection)))) => self.fetch(id, connection),
                None => {}
            }
        }
        self.links[id].has_turn_scheduled = false;
        self.schedule_turn(id);
    }

    #[inline]
    fn send_queued(&mut self, id: LinkId, priority: Priority, packet: PacketId) {
        let link = &mut self.links[id];
        if let Some(buffer) = &mut link.buffer
            && let Leg::Data(data) = &mut self.packets[packet].leg
            && data.cargo == Cargo::Payload
            && !data.is_marked
            && buffer.draw_mark(link.port.bytes_at(priority))
        {
            data.is_marked = true;
            self.books.traffic.counters.ecn_marks += 1;
        }
        self.transmit(id, packet, self.events.now());
    }

    /// Sends a packet from `start`, on a link whose conditions are up to date. Returns when it has left.
    #[inline]
    pub(super) fn transmit(&mut self, id: LinkId, packet_id: PacketId, start: Instant) -> Instant {
        let packet = &mut self.packets[packet_id];
        let link = &mut self.links[id];
        let conditions = link.conditions;
        let left = link
            .port
            .transmit(start, packet.bytes, conditions.picos_per_byte);
        let bytes = packet.bytes;
        let ingress = packet.ingress();
        let connection = packet.connection;
        packet.link = id;
        if let Leg::Data(data) = &mut packet.leg {
            data.return_latency += conditions.return_latency;
        }
        if !matches!(packet.leg, Leg::Feedback(_)) {
            self.books.traffic.counters.packet_hops += 1;
        }

        if self.has_flow_control
            && let Some(ingress) = ingress
        {
            self.schedule_release(ingress, packet_id, left);
        }

        let due = left + conditions.latency;
        let outcome = match conditions.outage {
            Some(outage) => Err(Loss::Outage(id, outage)),
            None if conditions.is_erratic => self.cross_erratic_link(packet_id, due),
            None => Ok(due),
        };
        match outcome {
            Ok(arrival) => {
                if self.has_flow_control {
                    let class = self.class_of(connection);
                    self.links.spend_credit(id, class, bytes);
                }
                self.events.push(arrival, Event::Arrival(packet_id));
            }
            Err(loss) => {
                self.books.traffic.counters.link_losses += 1;
                self.lose(packet_id, loss);
            }
        }
        left
    }

    /// Draws a packet's loss and jitter, and returns when it arrives.
    fn cross_erratic_link(&mut self, id: PacketId, mut due: Instant) -> Result<Instant, Loss> {
        let packet = &self.packets[id];
        let now = self.events.now();
        let connection = &mut self.connections[packet.connection];
        let mut hop = u32::from(packet.hop);
        let psn = match packet.leg {
            Leg::Fetch { psn } => {
                let links = connection
                    .fetcher
                    .as_ref()
                    .map_or(0, |fetcher| fetcher.links.len());
                hop = hop.wrapping_sub(links as u32);
                Some(psn)
            }
            Leg::Data(data) if data.cargo == Cargo::Request => None,
            Leg::Data(data) => Some(data.sent.psn),
            Leg::Store { psn, wire_hops, .. } => {
                hop += u32::from(wire_hops);
                Some(psn)
            }
            Leg::Feedback(_) => None,
        };
        let crossing = Crossing {
            path: packet.path,
            hop,
            is_feedback: matches!(packet.leg, Leg::Feedback(_)),
        };
        if connection
            .wires
            .draw_loss(self.fabric, packet.link, crossing, now)
        {
            return Err(Loss::Random);
        }
        // Jitter belongs to messages, so feedback has none, nor has a copy of one that has arrived.
        if let Some(message) = psn.and_then(|psn| connection.messages.find(psn)) {
            let key = keys::jitter_key(self.key, message.outgoing.key);
            for (index, impairment) in self.fabric.impairments(packet.link) {
                if impairment.is_active(now) {
                    due += self.fabric.draw_delay(index, hop, key);
                }
            }
        }
        Ok(connection.wires.keep_order(packet.link, due))
    }

    /// A packet that leaves a switch frees its place in the buffer of the link that it came in by.
    fn schedule_release(&mut self, link: LinkId, id: PacketId, left: Instant) {
        let packet = &self.packets[id];
        let mut bytes = packet.bytes;
        if let Leg::Store { .. } = packet.leg {
            // It fills the NIC's buffer wherever it waits on the way to the GPU.
            if usize::from(packet.hop) + 1 < self.connections[packet.connection].store_links.len() {
                return;
            }
            bytes += self.fabric.scenario.transport.header.0 as u32;
        }
        if self.links[link].buffer.is_some() {
            let class = self.class_of(packet.connection);
            self.schedule(left, Task::Release { link, class, bytes });
        }
    }

    #[inline]
    pub(super) fn release(&mut self, id: LinkId, class: Priority, bytes: u32) {
        if self.has_flow_control
            && let Some(frame) = self.links.release(id, class, bytes)
        {
            self.send_frame(id, class, frame);
        }
    }

    /// Frames take the latency of the way back, and no bandwidth.
    fn send_frame(&mut self, link: LinkId, class: Priority, frame: Frame) {
        let now = self.events.now();
        let latency = self.links.at(link, now).conditions.return_latency;
        self.schedule(now + latency, Task::Frame { link, class, frame });
    }

    pub(super) fn take_frame(&mut self, id: LinkId, class: Priority, frame: Frame) {
        self.links.take_frame(id, class, frame);
        self.schedule_turn(id);
    }
}
