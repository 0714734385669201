//! What happens where a packet ends: it is answered, stored and delivered, or it is lost.

use super::connection::{Loss, Reception, WayBack};
use super::header::{
    Cargo, Data, Feedback, FeedbackKind, Leg, Packet, PacketId, Psn, Transmission,
};
use super::routing::{Direction, Place};
use super::{Event, PacketNetwork, Task};
use crate::engine::messages::{ConnectionId, Outgoing, Report};
use crate::engine::traffic::self_check_failed;
use crate::error::Result;

impl PacketNetwork<'_> {
    /// A packet has crossed the last link of its leg.
    pub(super) fn end_leg(&mut self, id: PacketId) -> Result<()> {
        let Packet {
            connection,
            bytes,
            link,
            ..
        } = self.packets[id];
        match self.packets[id].leg {
            Leg::Fetch { psn } => {
                self.packets.remove(id);
                if let Some(fetcher) = &mut self.connections[connection].fetcher {
                    fetcher.arrive(psn);
                }
                self.line_up_sender(connection);
            }
            Leg::Data(data) => {
                let packet = self.packets.remove(id);
                self.receive(&packet, data)?;
            }
            Leg::Store { psn, .. } => {
                self.packets.remove(id);
                self.store(connection, psn, bytes)?;
            }
            Leg::Feedback(_) => {
                self.release(link, self.connections[connection].class, bytes);
                self.take_feedback(id);
            }
        }
        Ok(())
    }

    #[inline]
    fn receive(&mut self, packet: &Packet, data: Data) -> Result<()> {
        let id = packet.connection;
        let connection = &mut self.connections[id];
        connection.way_back = WayBack {
            path: packet.path,
            came_by: packet.link,
            latency: data.return_latency,
        };
        let class = connection.class;
        let granted = self.note_request(id, &data);
        match data.cargo {
            Cargo::Payload => self.receive_payload(packet, data)?,
            Cargo::Trimmed { at_last_hop } => {
                self.answer(
                    id,
                    FeedbackKind::Trim { at_last_hop },
                    data.sent,
                    data.is_marked,
                );
            }
            Cargo::Request => {
                self.release(packet.link, class, packet.bytes);
                self.answer(id, FeedbackKind::Credit { granted }, data.sent, false);
            }
        }
        self.connections[id].packets_under_way -= 1;
        self.free_if_over(id);
        Ok(())
    }

    #[inline]
    fn receive_payload(&mut self, packet: &Packet, data: Data) -> Result<()> {
        let id = packet.connection;
        let connection = &mut self.connections[id];
        let class = connection.class;
        let reception = connection.receiver.receive(data.sent);
        let to_gpu = connection.store_links.first().copied();
        if reception == Reception::Discarded {
            connection.note_unanswered(data.sent);
            self.arm_timer(id);
            if data.is_marked {
                self.answer(id, FeedbackKind::CongestionNotice, data.sent, true);
            }
        } else if let Some(kind) = connection.acknowledgement(&data, packet.bytes, reception) {
            self.answer(id, kind, data.sent, data.is_marked);
        }
        self.send_naks(id);

        match (reception, to_gpu) {
            (Reception::Accepted, Some(link)) => {
                let leg = Leg::Store {
                    psn: data.sent.psn,
                    wire_hops: packet.hop,
                    entered_by: packet.link,
                };
                let payload = self.packets.insert(Packet {
                    bytes: data.payload.into(),
                    link,
                    hop: 0,
                    leg,
                    ..*packet
                });
                self.forward(link, payload);
            }
            (Reception::Accepted, None) => {
                self.release(packet.link, class, packet.bytes);
                self.store(id, data.sent.psn, data.payload.into())?;
            }
            (Reception::Duplicate | Reception::Discarded, _) => {
                self.release(packet.link, class, packet.bytes)
            }
        }
        Ok(())
    }

    fn send_naks(&mut self, id: ConnectionId) {
        while let Some(dropped) = self.connections[id].receiver.next_nak() {
            self.answer(id, FeedbackKind::Nak, dropped, false);
        }
    }

    /// Sends feedback to the sender. If it has no size, it only takes the latency of the way back.
    pub(super) fn answer(
        &mut self,
        id: ConnectionId,
        kind: FeedbackKind,
        about: Transmission,
        is_marked: bool,
    ) {
        let now = self.events.now();
        let connection = &mut self.connections[id];
        connection.packets_under_way += 1;
        let feedback = Feedback {
            kind,
            about,
            cumulative: connection.receiver.cumulative(),
            is_marked,
        };
        let bytes = self.fabric.scenario.transport.ack_size.0 as u32;
        let WayBack {
            path,
            came_by,
            latency,
        } = connection.way_back;
        let mut first_link = None;
        if bytes > 0 && connection.ends.nics.is_some() {
            let start = Place::start(Direction::ToSender, path);
            first_link = connection
                .route
                .next_link(&mut self.tables, &self.links, now, start);
        }
        let packet = self.packets.insert(Packet {
            connection: id,
            bytes,
            link: came_by,
            hop: 0,
            path,
            leg: Leg::Feedback(feedback),
        });
        match first_link {
            Some(link) => self.forward(link, packet),
            None => self.events.push(now + latency, Event::Feedback(packet)),
        }
    }

    /// A packet's payload has reached its GPU.
    fn store(&mut self, id: ConnectionId, psn: Psn, payload: u32) -> Result<()> {
        self.books.traffic.deliver(payload.into());
        self.connections[id].messages.store(psn, payload);
        while let Some(message) = self.connections[id].messages.pop_complete() {
            if message.stored_bytes != message.outgoing.bytes {
                return Err(self_check_failed(format!(
                    "a message of {} bytes arrived with {}",
                    message.outgoing.bytes, message.stored_bytes
                )));
            }
            self.connections[id]
                .tally
                .end_busy_period(self.events.now());
            self.deliver(id, &message.outgoing);
        }
        Ok(())
    }

    pub(super) fn deliver(&mut self, id: ConnectionId, message: &Outgoing) {
        let connection = &mut self.connections[id];
        let at = connection
            .last_delivery
            .max(self.events.now() + message.delay);
        connection.last_delivery = at;
        self.schedule(at, Task::Report(Report::Delivered(message.transfer)));
    }

    /// A link or a buffer has lost a packet.
    #[cold]
    pub(super) fn lose(&mut self, packet: PacketId, loss: Loss) {
        self.connections[self.packets[packet].connection].last_loss = Some(loss);
        // The packet's sender may be in the middle of its turn, so the rest has an event of its own.
        self.events.push(self.events.now(), Event::Loss(packet));
    }

    pub(super) fn note_loss(&mut self, packet: PacketId) {
        let packet = self.packets.remove(packet);
        let id = packet.connection;
        let connection = &mut self.connections[id];
        match packet.leg {
            Leg::Data(Data {
                cargo: Cargo::Request,
                ..
            })
            | Leg::Feedback(Feedback {
                kind: FeedbackKind::Credit { .. },
                ..
            }) => {}
            Leg::Data(data) => connection.note_dropped(data.sent),
            Leg::Feedback(feedback) => connection.note_unanswered(feedback.about),
            Leg::Fetch { .. } | Leg::Store { .. } => {
                unreachable!("links inside a node are lossless")
            }
        }
        // A later packet may have overtaken it, and so have shown the gap already.
        self.send_naks(id);
        self.arm_timer(id);
        self.connections[id].packets_under_way -= 1;
        self.free_if_over(id);
    }
}
