//! What happens under PFC and credits when a packet enters or leaves an ingress buffer.

use super::{Context, Event, Partition};
use crate::engine::messages::ConnectionId;
use crate::engine::packet::connection::Loss;
use crate::engine::packet::header::{Body, Packet};
use crate::engine::packet::link::{Admission, Frame, PortId};
use crate::engine::packet::priorities::Priority;
use crate::scenario::FlowControl;
use crate::topology::Topology;
use crate::units::Instant;

/// What an ingress buffer holds of one packet.
#[derive(Debug, Clone, Copy)]
pub(super) struct Held {
    ingress: Option<PortId>,
    pub(super) connection: ConnectionId,
    pub(super) bytes: u32,
}

impl From<&Packet> for Held {
    #[inline(always)]
    fn from(packet: &Packet) -> Self {
        Self {
            ingress: packet.ingress,
            connection: packet.connection,
            bytes: packet.bytes,
        }
    }
}

impl<'a> Partition<'a> {
    /// Under PFC, counts a packet against its ingress buffer. Returns whether the packet fits.
    #[inline]
    pub(super) fn admit(&mut self, cx: &mut Context<'_, 'a>, packet: &Packet) -> bool {
        let Some(port) = packet.ingress else {
            return true;
        };
        let class = cx.shared.class_of(packet.connection);
        self.release_class(cx, port, class);
        match self.ports.admit(port, class, packet.bytes) {
            Admission::Kept => true,
            Admission::Pause => {
                self.send_frame(cx, port, class, Frame::Pause, self.now);
                self.pausing_ingresses += 1;
                // From now on any packet that leaves may bring the resume.
                for at in self.ports.leaving_times(port, class) {
                    self.agenda.push(at, Event::Release(port));
                }
                true
            }
            Admission::Dropped => {
                let link = Topology::reverse(self.ports[port].link);
                self.lose(cx, packet, Loss::FullBuffer(link), self.now);
                false
            }
        }
    }

    /// A port has sent a packet that will reach the far end.
    #[inline(always)]
    pub(super) fn spend_credit(&mut self, cx: &Context<'_, 'a>, port: PortId, held: Held) {
        if cx.shared.flow_control == FlowControl::Credit {
            self.ports.spend_credit(
                port,
                cx.shared.class_of(held.connection),
                held.bytes,
                self.now,
            );
        }
    }

    /// A packet leaves its ingress buffer at some time, if it is in one.
    #[inline(always)]
    pub(super) fn release(&mut self, cx: &mut Context<'_, 'a>, held: Held, at: Instant) {
        if cx.shared.flow_control != FlowControl::None
            && let Some(port) = held.ingress
        {
            self.release_at(cx, port, held, at);
        }
    }

    #[inline(always)]
    fn release_at(&mut self, cx: &mut Context<'_, 'a>, port: PortId, held: Held, at: Instant) {
        let class = cx.shared.class_of(held.connection);
        let bytes = held.bytes;
        if cx.shared.flow_control == FlowControl::Credit {
            self.send_frame(cx, port, class, Frame::Credit { bytes }, at);
            return;
        }
        // Nothing looks at the buffer before this time.
        let next_look = self.port_by_port_until.unwrap_or(self.now);
        if self.ports.note_leaving(port, class, bytes, [next_look, at]) {
            self.agenda.push(at, Event::Release(port));
        }
    }

    pub(super) fn release_due(&mut self, cx: &mut Context<'_, 'a>, port: PortId) {
        for class in (0..cx.shared.priorities.classes as u8).map(Priority) {
            self.release_class(cx, port, class);
        }
    }

    #[inline(always)]
    fn release_class(&mut self, cx: &mut Context<'_, 'a>, port: PortId, class: Priority) {
        if self.ports.release_due(port, class, self.now) {
            self.pausing_ingresses -= 1;
            self.send_frame(cx, port, class, Frame::Resume, self.now);
        }
    }

    /// A frame takes the latency of its port's link, and no bandwidth.
    #[inline(never)]
    fn send_frame(
        &mut self,
        cx: &mut Context<'_, 'a>,
        id: PortId,
        class: Priority,
        frame: Frame,
        start: Instant,
    ) {
        let port = self.ports.at(id, self.now);
        let packet = Packet {
            ingress: Some(port.peer_port),
            body: Body::Frame { class, frame },
            ..Packet::BLANK
        };
        let peer = port.peer;
        let arrival = start + port.conditions.latency;
        self.post(cx, peer, arrival, packet);
    }

    pub(super) fn take_frame(&mut self, packet: &Packet, class: Priority, frame: Frame) {
        if let Some(port) = packet.ingress {
            self.ports.take_frame(port, class, frame, self.now);
            self.schedule_dequeue(port);
        }
    }
}
