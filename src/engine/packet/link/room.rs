//! Takes and gives back room in ports' queues, in their buffers and in their switches' pools.

use super::{Admission, Frame, Links, Turn};
use crate::engine::packet::header::{Packet, PacketId, Packets};
use crate::engine::packet::priorities::Priority;
use crate::scenario::FlowControl;
use crate::topology::LinkId;

impl Links<'_> {
    /// Whether an egress queue has room for so many bytes more.
    #[inline]
    pub(crate) fn has_room(&self, id: LinkId, priority: Priority, bytes: u32) -> bool {
        let link = &self[id];
        let Some(buffer) = &link.buffer else {
            return true;
        };
        let held = link.port.bytes_at(priority);
        let bytes = u64::from(bytes);
        let pool = buffer.pool_of_queue(priority);
        buffer.allows(priority, held + bytes)
            && pool.is_none_or(|pool| self.pools[pool].has_room(held, bytes))
    }

    #[inline]
    pub(crate) fn enqueue(
        &mut self,
        id: LinkId,
        priority: Priority,
        packet_id: PacketId,
        packet: &Packet,
    ) {
        self[id].port.enqueue(priority, packet_id, packet);
        if let Some(pool) = self.pool_of_queue(id, priority) {
            self.pools[pool].take(packet.bytes.into());
        }
    }

    #[inline]
    pub(crate) fn next_turn(&mut self, id: LinkId, packets: &Packets) -> Option<(Priority, Turn)> {
        let (priority, turn) = self[id].port.next_turn(packets)?;
        if let Turn::Queued(packet) = turn
            && let Some(pool) = self.pool_of_queue(id, priority)
        {
            self.pools[pool].give_back(packets[packet].bytes.into());
        }
        Some((priority, turn))
    }

    /// Picks the packet to trim or drop when a queue is full: the newcomer, or by the toss of a coin the
    /// newest in the queue, whose place the newcomer then takes. Always picking the newcomer would
    /// lock out senders that keep arriving at the wrong moment.
    pub(crate) fn pick_victim(
        &mut self,
        id: LinkId,
        priority: Priority,
        newcomer: PacketId,
        packets: &Packets,
    ) -> PacketId {
        let link = &mut self[id];
        if !link
            .buffer
            .as_mut()
            .is_some_and(|buffer| buffer.toss_coin())
        {
            return newcomer;
        }
        let Some(newest) = link.port.take_newest(priority, packets) else {
            return newcomer;
        };
        if let Some(pool) = self.pool_of_queue(id, priority) {
            self.pools[pool].give_back(packets[newest].bytes.into());
        }
        // A short packet leaves no room for a full one.
        let fits = packets[newcomer].bytes <= packets[newest].bytes;
        let [kept, victim] = if fits {
            [newcomer, newest]
        } else {
            [newest, newcomer]
        };
        self.enqueue(id, priority, kept, &packets[kept]);
        victim
    }

    #[inline]
    fn pool_of_queue(&self, id: LinkId, priority: Priority) -> Option<usize> {
        if self.pools.is_empty() {
            return None;
        }
        self[id].buffer.as_ref()?.pool_of_queue(priority)
    }

    /// Under flow control, counts a packet against the link that it came in by.
    pub(crate) fn admit(&mut self, id: LinkId, class: Priority, bytes: u32) -> Admission {
        let Some(buffer) = &mut self.links[id.index()].buffer else {
            return Admission::Kept;
        };
        let pool = buffer.pool.map(|pool| &mut self.pools[pool]);
        let admission = buffer.classes[class.index()].admit(bytes, &buffer.thresholds, pool);
        match admission {
            Admission::Kept => {}
            Admission::Pause => buffer.pauses += 1,
            Admission::Dropped => buffer.drops += 1,
        }
        admission
    }

    /// Under flow control, a packet has left the far end of the link that it came in by.
    pub(crate) fn release(&mut self, id: LinkId, class: Priority, bytes: u32) -> Option<Frame> {
        let buffer = self.links[id.index()].buffer.as_mut()?;
        let pool = buffer.pool.map(|pool| &mut self.pools[pool]);
        buffer.classes[class.index()].release(bytes, &buffer.thresholds, pool)
    }

    /// Under flow control, the port has sent a packet that will reach the far end.
    pub(crate) fn spend_credit(&mut self, id: LinkId, class: Priority, bytes: u32) {
        let link = &mut self[id];
        if let Some(buffer) = &mut link.buffer
            && buffer.flow_control == FlowControl::Credit
        {
            let ingress = &mut buffer.classes[class.index()];
            ingress.spend_credit(bytes);
            let is_stopped = ingress.stops_port(&buffer.thresholds);
            buffer.pauses += u64::from(is_stopped);
            link.port.set_stopped(class, is_stopped);
        }
    }

    pub(crate) fn take_frame(&mut self, id: LinkId, class: Priority, frame: Frame) {
        let link = &mut self[id];
        if let Some(buffer) = &mut link.buffer {
            let ingress = &mut buffer.classes[class.index()];
            ingress.take_frame(frame);
            link.port
                .set_stopped(class, ingress.stops_port(&buffer.thresholds));
        }
    }
}
