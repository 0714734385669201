//! Finite buffers at work: PFC pauses and credits.
//!
//! With either on, fabric ports hold real queues. Flow control counts a train against the
//! link by which it came in until it leaves the switch. Head-of-line blocking, pause storms and
//! deadlocks follow from that by themselves.

use super::{PortId, Ports};
use crate::engine::chunk::event::{Event, Queue};
use crate::engine::chunk::route::{Crossing, Hop, Then};
use crate::engine::chunk::train::Train;
use crate::scenario::FlowControl;
use crate::units::Duration;

impl Ports<'_> {
    /// A train enters a switch's buffer.
    pub(crate) fn enter_buffer(&mut self, at: Crossing, train: &Train, queue: &mut Queue) {
        if self.flow_control == FlowControl::Pfc {
            self.hold(at.ingress, self[at.egress].wire_bytes(train), queue);
        }
    }

    /// A train starts to leave a switch. Its room is free once its first packet has left.
    pub(crate) fn leave_buffer(&mut self, at: Crossing, train: &Train, queue: &mut Queue) {
        let bytes = self[at.egress].wire_bytes(train);
        if self.flow_control != FlowControl::None {
            let port = at.ingress;
            let on_one_link = self[at.egress].packet_time_on_link();
            let mut released = queue.now() + on_one_link;
            if self.flow_control == FlowControl::Credit {
                released += self[port].latency;
            }
            queue.push(released, Event::Release { port, bytes });
        }
    }

    /// Under credits, the sender pays for the room at the next switch as it sends.
    pub(crate) fn spend_credits(&mut self, hop: Hop, train: &Train, queue: &mut Queue) {
        let port = &self[hop.port];
        let leads_to_switch = hop.then == Then::NextHop && port.has_buffer;
        if self.flow_control == FlowControl::Credit && leads_to_switch && !port.is_down {
            self.hold(hop.port, port.wire_bytes(train), queue);
        }
    }

    /// A train passes a switch without entering its buffer, so its credits move to the next link.
    pub(crate) fn pass_credits_on(&mut self, at: Crossing, train: &Train, queue: &mut Queue) {
        if self.flow_control == FlowControl::Credit {
            let bytes = self[at.egress].wire_bytes(train);
            self.release(at.ingress, bytes, queue);
            self.hold(at.egress, bytes, queue);
        }
    }

    /// Gives back the credits of a packet that the wire has lost.
    pub(crate) fn refund_credits(&self, hop: Hop, payload: u16, queue: &mut Queue) {
        let uses_credits = self.fabric.has_buffers && self.flow_control == FlowControl::Credit;
        if uses_credits && hop.then == Then::NextHop {
            let port = hop.port;
            let bytes = u64::from(payload) + u64::from(self[port].header);
            queue.push(queue.now(), Event::Release { port, bytes });
        }
    }

    /// Data that waits on its way to the GPU stays in the NIC's buffer.
    pub(crate) fn wait_in_nic(&mut self, at: Crossing, train: &Train, queue: &mut Queue) {
        let pcie = &self[at.egress];
        if pcie.free_at > queue.now() + Duration::from_picos(pcie.packet_time()) {
            let port = at.ingress;
            let bytes = pcie.wire_bytes(train);
            queue.push(pcie.free_at, Event::Release { port, bytes });
            self.hold(port, bytes, queue);
        }
    }

    fn hold(&mut self, port: PortId, bytes: u64, queue: &mut Queue) {
        if self.buffers[port].hold(bytes as f64) {
            self.pauses += 1;
            self.signal(port, true, queue);
        }
    }

    /// Room comes free at the far end of the port's link.
    pub(crate) fn release(&mut self, port: PortId, bytes: u64, queue: &mut Queue) {
        if self.buffers[port].release(bytes as f64) {
            self.signal(port, false, queue);
        }
    }

    /// A pause frame takes the link's latency. A sender that is out of credits knows so at once.
    fn signal(&mut self, port: PortId, is_paused: bool, queue: &mut Queue) {
        let mut arrival = queue.now();
        self.buffers[port].pause_log.set(is_paused, arrival);
        if self.flow_control == FlowControl::Credit {
            let arbiter = self.arbiter(port);
            self.arbiters[arbiter].is_paused |= is_paused;
        } else {
            arrival += self[port].latency;
        }
        queue.push(arrival, Event::Pause { port, is_paused });
    }

    /// A pause or a resume reaches the port.
    pub(crate) fn take_pause(&mut self, port: PortId, is_paused: bool) {
        let arbiter = self.arbiter(port);
        self.arbiters[arbiter].is_paused = match self.flow_control {
            FlowControl::Credit => self.buffers[port].is_pausing(),
            FlowControl::Pfc | FlowControl::None => is_paused,
        };
    }
}
