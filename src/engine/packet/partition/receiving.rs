//! What happens at a receiving NIC: a packet is answered, and passed on to the GPU.

use super::{Context, Partition};
use crate::engine::packet::connection::{ReceiverId, Reception, WayBack};
use crate::engine::packet::header::{Body, Content, Data, Feedback, FeedbackKind, Notice, Packet};
use crate::engine::packet::link::PortId;
use crate::units::Instant;

impl<'a> Partition<'a> {
    /// A packet has crossed the last link between its NICs.
    #[inline(always)]
    pub(super) fn receive(&mut self, cx: &mut Context<'_, 'a>, packet: &Packet, data: &Data) {
        let id = cx.shared.directory[packet.connection].nics().receiver.id;
        let receiver = &mut self.receivers[id];
        receiver.under_way -= 1;
        receiver.way_back = WayBack {
            path: packet.path,
            cursor: packet.cursor,
            latency: data.return_latency,
            timeouts: data.timeouts,
        };
        if receiver.account.is_some() {
            if receiver.closed_at < self.now {
                // The sender has not heard of its last packets, and needs credit to resend them.
                receiver.closed_at = Instant::NEVER;
            }
            self.note_request(id, data);
        }
        if data.content == Content::Payload {
            self.receive_payload(cx, id, packet, data);
        } else {
            self.receive_header(cx, id, packet, data);
        }
    }

    #[inline(never)]
    fn receive_header(
        &mut self,
        cx: &mut Context<'_, 'a>,
        id: ReceiverId,
        packet: &Packet,
        data: &Data,
    ) {
        let receiver = &self.receivers[id];
        let trim = |kind| Feedback {
            is_marked: data.is_marked,
            ..receiver.feedback(kind, data.sent)
        };
        let feedback = match data.content {
            Content::Trimmed => trim(FeedbackKind::Trim),
            Content::TrimmedAtLastHop => trim(FeedbackKind::TrimAtLastHop),
            Content::Request | Content::Payload => receiver.credit(data.sent),
        };
        self.release(cx, packet.into(), self.now);
        self.answer(cx, id, feedback);
    }

    #[inline(always)]
    fn receive_payload(
        &mut self,
        cx: &mut Context<'_, 'a>,
        id: ReceiverId,
        packet: &Packet,
        data: &Data,
    ) {
        let receiver = &mut self.receivers[id];
        let (reception, feedback) = receiver.receive(data, packet.bytes);
        let reassembly = receiver.reassembly;
        let store_path = receiver.store_path;
        let has_drops = receiver.has_unseen_drops();
        let sent = data.sent;
        if reception == Reception::Discarded {
            self.notify_sender(cx, id, Notice::Unanswered { sent, loss: None });
        }
        if let Some(feedback) = feedback {
            if feedback.kind == FeedbackKind::SelectiveAck {
                while let Some(selection) = self.receivers[id].next_selection() {
                    self.notify_sender(cx, id, Notice::Selected(selection));
                }
            }
            self.answer(cx, id, feedback);
        }
        if has_drops {
            self.send_naks(cx, id);
        }

        let psn = sent.psn;
        if reception == Reception::Accepted
            && let Some(cursor) = store_path
            && let Some(port) = cx.shared.paths.forward(cursor)
        {
            let payload = Packet {
                bytes: data.payload.into(),
                cursor,
                body: Body::Store { reassembly, psn },
                ..*packet
            };
            self.start_store(cx, port, &payload);
            return;
        }
        self.release(cx, packet.into(), self.now);
        if reception == Reception::Accepted {
            self.store(cx, reassembly, self.now, psn, data.payload.into());
        }
    }

    #[inline(never)]
    fn start_store(&mut self, cx: &mut Context<'_, 'a>, port: PortId, payload: &Packet) {
        self.forward_in_node(cx, port, payload);
    }

    #[inline(never)]
    pub(super) fn send_naks(&mut self, cx: &mut Context<'_, 'a>, id: ReceiverId) {
        while let Some(nak) = self.receivers[id].next_nak() {
            self.answer(cx, id, nak);
        }
    }

    /// Sends feedback to the sender. Feedback without a size only takes the latency of the way back.
    #[inline(always)]
    pub(super) fn answer(&mut self, cx: &mut Context<'_, 'a>, id: ReceiverId, feedback: Feedback) {
        let receiver = &mut self.receivers[id];
        receiver.under_way += 1;
        let connection = receiver.connection;
        let way_back = receiver.way_back;
        let bytes = cx.shared.fabric.scenario.transport.ack_size.0 as u32;
        let packet = |body| Packet {
            path: way_back.path,
            ..Packet::new(connection, bytes, way_back.cursor, body)
        };
        if bytes == 0 {
            let sender = cx.shared.directory[connection].nics().sender;
            let arrival = self.now + way_back.latency;
            self.post(
                cx,
                sender.partition,
                arrival,
                packet(Body::DirectFeedback(feedback)),
            );
        } else {
            self.send_feedback(cx, packet(Body::Feedback(feedback)));
        }
    }

    #[inline(never)]
    fn send_feedback(&mut self, cx: &mut Context<'_, 'a>, packet: Packet) {
        let port = self.route(cx, &packet);
        self.forward(cx, port.expect("a path between NICs has a link"), &packet);
    }
}
