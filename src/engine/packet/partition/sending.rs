//! What happens at a sending NIC: fetching, sending, feedback and timeouts.

use super::{Context, Event, Partition, Timeout};
use crate::engine::messages::{ConnectionId, Outgoing};
use crate::engine::packet::connection::{NextPacket, SenderId};
use crate::engine::packet::header::{Body, Data, Feedback, Notice, Packet, Psn};
use crate::engine::packet::link::{PortId, Source};
use crate::engine::packet::priorities::Priority;
use crate::engine::packet::routing::{Choice, Cursor, PathStart};
use crate::scenario::Recovery;

/// A sender's next packet, and the way that it will leave.
#[derive(Clone, Copy)]
struct Start {
    packet: NextPacket,
    port: PortId,
    path: PathStart,
    class: Priority,
}

impl<'a> Partition<'a> {
    pub(super) fn submit_to_nic(
        &mut self,
        cx: &mut Context<'_, 'a>,
        id: SenderId,
        message: &Outgoing,
    ) {
        let sender = &mut self.senders[id];
        if !sender.is_busy() {
            self.cache.add_busy(sender.ends);
            sender.wake(self.now);
        }
        sender.submit(message);
        self.line_up_fetcher(cx, id);
        self.line_up_sender(cx, id);
    }

    #[inline(never)]
    fn line_up_fetcher(&mut self, cx: &Context<'_, 'a>, id: SenderId) {
        let sender = &mut self.senders[id];
        if let Some(port) = sender.line_up_fetcher(self.now, &cx.shared.paths, &mut self.ports) {
            self.line_up(port, Priority::LOWEST, Source::Fetcher(id), self.now);
        }
    }

    /// Fetches data when the arbiter of the GPU's port selects this fetcher.
    pub(super) fn fetch(&mut self, cx: &mut Context<'_, 'a>, port: PortId, id: SenderId) {
        let sender = &mut self.senders[id];
        let connection = sender.connection;
        let Some((fetcher, psn, payload)) = sender.fetch() else {
            return;
        };
        let body = Body::Fetch { sender: id, psn };
        let packet = Packet {
            hop: -fetcher.links,
            ..Packet::new(connection, payload.into(), fetcher.path, body)
        };
        self.transmit_in_node(cx, port, &packet, self.now);
        self.line_up_fetcher(cx, id);
    }

    /// A packet has come from the GPU to the NIC.
    #[inline]
    pub(super) fn take_fetched(&mut self, cx: &mut Context<'_, 'a>, id: SenderId, psn: Psn) {
        if let Some(fetcher) = &mut self.senders[id].fetcher {
            fetcher.arrive(psn);
        }
        self.send_or_line_up(cx, id);
    }

    /// Puts a sender that has a packet to send in line at the port for that packet.
    #[inline(never)]
    fn line_up_sender(&mut self, cx: &mut Context<'_, 'a>, id: SenderId) {
        if let Some(start) = self.next_start(cx, id) {
            self.wait_for_turn(id, start);
        }
    }

    /// Like `line_up_sender`, but a sender that would be alone in line sends at once.
    #[inline(never)]
    fn send_or_line_up(&mut self, cx: &mut Context<'_, 'a>, id: SenderId) {
        let Some(start) = self.next_start(cx, id) else {
            return;
        };
        let port = self.ports.at(start.port, self.now);
        let is_alone = port.dequeue_at > self.now && port.is_idle(self.now, start.class);
        if is_alone && start.packet.not_before <= self.now {
            self.send(cx, start.port, id, start.path, start.packet);
        } else {
            self.wait_for_turn(id, start);
        }
    }

    /// `None` if the sender is in line already, or may send nothing.
    #[inline(always)]
    fn next_start(&mut self, cx: &mut Context<'_, 'a>, id: SenderId) -> Option<Start> {
        let sender = &mut self.senders[id];
        if sender.is_waiting_to_send {
            return None;
        }
        let Some(packet) = sender.next_packet(self.now) else {
            if sender.must_ask_for_credit() {
                self.ask_for_credit(cx, id);
            }
            return None;
        };
        let class = cx.shared.class_of(sender.connection);
        let (port, path) = self.choose_first_port(cx, id);
        Some(Start {
            packet,
            port,
            path,
            class,
        })
    }

    #[inline(always)]
    fn wait_for_turn(&mut self, id: SenderId, start: Start) {
        self.senders[id].is_waiting_to_send = true;
        self.line_up(
            start.port,
            start.class,
            Source::Sender(id, start.path),
            start.packet.not_before,
        );
    }

    /// Picks the path of a sender's next packet.
    #[inline(always)]
    pub(super) fn choose_first_port(
        &mut self,
        cx: &Context<'_, 'a>,
        id: SenderId,
    ) -> (PortId, PathStart) {
        let sender = &mut self.senders[id];
        let start = sender.paths.next();
        if start.cursor != Cursor::HOP_BY_HOP {
            let port = cx.shared.paths.forward(start.cursor);
            return (port.expect("a path between NICs has a link"), start);
        }
        let connection = sender.connection;
        let entry = &cx.shared.directory[connection];
        let choice = Choice {
            at: entry.nics().sender.address.device,
            to: entry.nics().receiver.address,
            hash: entry.hash,
            connection,
            entropy: start.path,
            hop: 0,
            is_feedback: false,
        };
        (
            self.next_hops.choose(cx, &self.ports, self.now, choice),
            start,
        )
    }

    /// Sends data when the port's arbiter selects this sender.
    #[inline(always)]
    pub(super) fn send_data(
        &mut self,
        cx: &mut Context<'_, 'a>,
        port: PortId,
        id: SenderId,
        path: PathStart,
    ) {
        let now = self.now;
        let sender = &mut self.senders[id];
        sender.is_waiting_to_send = false;
        // While the sender waited, an acknowledgement may have made its resend needless.
        match sender.next_packet(now) {
            Some(next) if next.not_before <= now => self.send(cx, port, id, path, next),
            _ => self.line_up_sender(cx, id),
        }
    }

    #[inline(never)]
    fn send(
        &mut self,
        cx: &mut Context<'_, 'a>,
        port: PortId,
        id: SenderId,
        path: PathStart,
        next: NextPacket,
    ) {
        let now = self.now;
        let sender = &mut self.senders[id];
        let (data, bytes) = sender.send(now, next, path.path, &self.ports[port].queues);
        let connection = sender.connection;
        let start = now + self.cache.delay_per_packet(sender.ends);
        if next.is_resend {
            cx.outbox.counters.resent_packets += 1;
            if cx.shared.fabric.scenario.transport.recovery == Recovery::GoBackN {
                sender.under_way += 1;
                self.notify(cx, connection, Notice::Resent(data.sent), now);
            }
        }
        let left = self.transmit(cx, port, &data_packet(connection, path, data, bytes), start);
        let sender = &mut self.senders[id];
        sender.note_departure(left);
        if let Some(at) = sender.arm_timer(now) {
            self.agenda.push(at, Event::TimerCheck(id));
        }
        if sender.fetcher.is_some() {
            self.line_up_fetcher(cx, id);
        }
        if let Some(start) = self.next_start(cx, id) {
            self.wait_for_turn(id, start);
        }
    }

    /// Feedback has reached the sender.
    #[inline(never)]
    pub(super) fn take_feedback(
        &mut self,
        cx: &mut Context<'_, 'a>,
        packet: &Packet,
        feedback: &Feedback,
    ) {
        let id = cx.shared.directory[packet.connection].nics().sender.id;
        let sender = &mut self.senders[id];
        sender.under_way -= 1;
        let was_busy = sender.is_busy();
        sender.take_feedback(self.now, feedback, packet.path);
        if was_busy && !sender.is_busy() {
            self.cache.remove_busy(sender.ends);
        }
        // New feedback ends a back-off, so the timer may now be due earlier.
        if let Some(at) = sender.arm_timer(self.now) {
            self.agenda.push(at, Event::TimerCheck(id));
        }
        if !sender.is_waiting_to_send {
            self.send_or_line_up(cx, id);
        }
    }

    #[inline]
    pub(super) fn arm_timer(&mut self, id: SenderId) {
        if let Some(at) = self.senders[id].arm_timer(self.now) {
            self.agenda.push(at, Event::TimerCheck(id));
        }
    }

    pub(super) fn check_timer(&mut self, cx: &mut Context<'_, 'a>, id: SenderId) {
        let now = self.now;
        let Some(sender) = self.senders.get_mut(id) else {
            return;
        };
        if sender.check_timer(now) {
            let has_lost = sender.has_lost();
            let since = now.saturating_sub(sender.timer.length());
            cx.outbox.counters.timeouts += u64::from(sender.time_out(now));
            let has_used_up_retries = sender.timer.has_used_up_retries();
            cx.outbox.timeouts.push(Timeout {
                connection: sender.connection,
                since,
                at: now,
                has_lost,
                has_used_up_retries,
            });
            if has_used_up_retries {
                return;
            }
            self.line_up_sender(cx, id);
        }
        self.arm_timer(id);
    }
}

#[inline]
pub(super) fn data_packet(
    connection: ConnectionId,
    path: PathStart,
    data: Data,
    bytes: u32,
) -> Packet {
    Packet {
        path: path.path,
        ..Packet::new(connection, bytes, path.cursor, Body::Data(data))
    }
}
