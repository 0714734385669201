//! What happens at a connection's sender: fetching, sending, feedback and timeouts.

use super::header::{Leg, Packet, PacketId};
use super::link::Source;
use super::priorities::Priority;
use super::routing::{Direction, Place};
use super::{Event, PacketNetwork, Task, diagnosis};
use crate::engine::messages::{ConnectionId, Outgoing};
use crate::error::Result;
use crate::topology::LinkId;

impl PacketNetwork<'_> {
    pub(super) fn submit(&mut self, id: ConnectionId, message: Outgoing) {
        let connection = &mut self.connections[id];
        self.books.traffic.submit(message.bytes);
        if connection.is_direct {
            self.books.traffic.deliver(message.bytes);
            self.deliver(id, &message);
            return;
        }
        if connection.messages.is_empty() {
            connection.tally.begin_busy_period(self.events.now());
        }
        if !connection.is_busy() {
            self.cache.add_busy(connection.ends);
            connection.wake(self.events.now());
        }
        connection.messages.push(message);
        self.line_up_fetcher(id);
        self.line_up_sender(id);
    }

    pub(super) fn line_up_fetcher(&mut self, id: ConnectionId) {
        let connection = &mut self.connections[id];
        if let Some(link) = connection.wants_to_fetch(&self.links)
            && let Some(fetcher) = &mut connection.fetcher
        {
            fetcher.is_in_line = true;
            self.links[link]
                .port
                .line_up(Priority::LOWEST, Source::Fetcher(id));
            self.schedule_turn(link);
        }
    }

    /// It is the fetcher's turn at the GPU's port.
    pub(super) fn fetch(&mut self, link: LinkId, id: ConnectionId) {
        let Some((psn, payload)) = self.connections[id].fetch() else {
            return;
        };
        let packet = self.packets.insert(Packet {
            connection: id,
            bytes: payload.into(),
            link,
            hop: 0,
            path: 0,
            leg: Leg::Fetch { psn },
        });
        self.transmit(link, packet, self.events.now());
        self.line_up_fetcher(id);
    }

    /// Puts a sender that has a packet to send in line at the port for it.
    pub(super) fn line_up_sender(&mut self, id: ConnectionId) {
        let now = self.events.now();
        let connection = &mut self.connections[id];
        if connection.is_waiting_to_send {
            return;
        }
        let Some(next) = connection.next_packet(now) else {
            if connection.must_ask_for_credit() {
                self.ask_for_credit(id);
            }
            return;
        };
        let path = connection.route.next_path(&mut self.tables);
        let start = Place::start(Direction::ToReceiver, path);
        let Some(link) = connection
            .route
            .next_link(&mut self.tables, &self.links, now, start)
        else {
            return;
        };
        connection.is_waiting_to_send = true;
        let source = Source::Sender {
            connection: id,
            path,
        };
        if next.not_before > now.max(self.links[link].port.free_at()) {
            self.schedule(next.not_before, Task::LineUp { link, source });
        } else {
            self.line_up(link, source);
        }
    }

    pub(super) fn line_up(&mut self, link: LinkId, source: Source) {
        let priority = match source {
            Source::Sender { connection, .. } => self.connections[connection].class,
            Source::Fetcher(_) => Priority::LOWEST,
        };
        self.links[link].port.line_up(priority, source);
        self.schedule_turn(link);
    }

    /// It is a sender's turn at its port.
    pub(super) fn send_data(&mut self, link: LinkId, id: ConnectionId, path: u16) {
        let now = self.events.now();
        let connection = &mut self.connections[id];
        connection.is_waiting_to_send = false;
        // While it waited, an acknowledgement may have made its resend needless.
        if let Some(next) = connection.next_packet(now)
            && next.not_before <= now
        {
            let (data, bytes) = connection.send(now, next, path, &self.links[link].port);
            let start = now + self.cache.delay_per_packet(connection.ends);
            self.books.traffic.counters.resent_packets += u64::from(next.is_resend);
            self.books.resends.add(id, next.is_resend.into());
            let packet = self.packets.insert(Packet {
                connection: id,
                bytes,
                link,
                hop: 0,
                path,
                leg: Leg::Data(data),
            });
            let left = self.transmit(link, packet, start);
            self.connections[id].note_departure(left);
            self.arm_timer(id);
            self.line_up_fetcher(id);
        }
        self.line_up_sender(id);
        self.free_if_over(id);
    }

    /// Feedback has reached the sender.
    pub(super) fn take_feedback(&mut self, packet_id: PacketId) {
        let packet = &self.packets[packet_id];
        let id = packet.connection;
        let connection = &mut self.connections[id];
        connection.packets_under_way -= 1;
        let was_busy = connection.is_busy();
        if let Leg::Feedback(feedback) = &packet.leg {
            connection.take_feedback(self.events.now(), feedback, packet.path);
        }
        self.packets.remove(packet_id);
        if was_busy && !connection.is_busy() {
            self.cache.remove_busy(connection.ends);
        }
        // News ends a back-off, so the timer may now be due earlier.
        self.arm_timer(id);
        self.line_up_sender(id);
        self.free_if_over(id);
    }

    #[inline]
    pub(super) fn arm_timer(&mut self, id: ConnectionId) {
        if let Some(at) = self.connections[id].arm_timer(self.events.now()) {
            self.events.push(at, Event::TimerCheck(id));
        }
    }

    pub(super) fn check_timer(&mut self, id: ConnectionId) -> Result<()> {
        let now = self.events.now();
        let Some(connection) = self.connections.get_mut(id) else {
            return Ok(());
        };
        if connection.check_timer(now) {
            let has_lost = connection.sender.has_lost();
            self.books.traffic.counters.timeouts += u64::from(connection.time_out(now));
            if connection.timer.has_used_up_retries() {
                // What is still under way has only been held up, whatever else was lost.
                let is_held_up = connection.packets_under_way > 0;
                let loss = connection
                    .last_loss
                    .filter(|loss| has_lost && (loss.is_outage() || !is_held_up));
                return Err(diagnosis::gave_up(self.fabric, connection, loss, now));
            }
            let under_way = connection.under_way(self.fabric.scenario.transport.mtu);
            under_way.check(&self.fabric.topology, now)?;
            self.line_up_sender(id);
        }
        self.arm_timer(id);
        Ok(())
    }
}
