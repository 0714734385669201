//! One partition's ports, with the room in their queues, their buffers and their switches' pools.

use super::pool::{Pool, PoolId};
use super::reservations::{Reservations, Shape};
use super::wire::Remainder;
use super::{Admission, Buffer, Conditions, Frame, Port, PortId, Queues};
use crate::engine::packet::header::Packet;
use crate::engine::packet::partitioning::{PartitionId, Partitioning};
use crate::engine::packet::priorities::Priority;
use crate::event::{Key, Purpose};
use crate::fabric::{Fabric, Thresholds};
use crate::scenario::FlowControl;
use crate::topology::{DeviceKind, Topology};
use crate::units::{Duration, Instant};
use rustc_hash::FxHashMap;
use std::ops::{Index, IndexMut};
use std::sync::Arc;
use typed_index_collections::TiVec;

/// Few fabrics have more kinds of link than this.
const MOST_THRESHOLDS_COMPARED: usize = 8;

pub(crate) struct Ports<'a> {
    fabric: &'a Fabric<'a>,
    ports: TiVec<PortId, Port>,
    /// The switches' shared buffers, if they have any.
    pools: TiVec<PoolId, Pool>,
}

impl<'a> Ports<'a> {
    pub(crate) fn new(
        fabric: &'a Fabric<'a>,
        partitioning: &Partitioning,
        partition: PartitionId,
        priorities: usize,
        has_plain_fabric_ports: bool,
    ) -> Self {
        let topology = &fabric.topology;
        let ports = partitioning.links[partition].iter().map(|&link| {
            let (device, far_end) = topology.ends(link);
            let is_fabric = topology.graph[link].kind.is_fabric();
            let peer = partitioning.of_device(far_end);
            let mut impairments = fabric
                .impairments(link)
                .chain(fabric.impairments(Topology::reverse(link)));
            let is_steady = !impairments.any(|(_, impairment)| {
                impairment.is_timed() || impairment.down || impairment.stalled
            });
            let may_reserve = match topology.graph[device].kind {
                DeviceKind::Gpu => false,
                _ if !is_fabric => true,
                // Within one partition, a long queue of reserved packets would be as many events.
                DeviceKind::Switch { .. } => {
                    has_plain_fabric_ports && !partitioning.switches_sum && peer != partition
                }
                _ => false,
            };
            Port {
                free_at: Instant::START,
                remainder: Remainder::default(),
                latest_shape: Shape::default(),
                unremarkable_wait: Duration::ZERO,
                sent_bytes: 0,
                conditions: Conditions::at(fabric, link, Instant::START),
                buffer: None,
                peer,
                peer_port: partitioning.port_of(Topology::reverse(link)),
                dequeue_at: Instant::NEVER,
                device,
                link,
                is_fabric,
                is_plain_fifo: is_steady && may_reserve,
                peak_reserved: 0,
                reservations: Reservations::default(),
                is_listed_as_busy: false,
                queues: Queues::new(if is_fabric { priorities } else { 1 }),
            }
        });
        Self {
            fabric,
            ports: ports.collect(),
            pools: TiVec::new(),
        }
    }

    /// Gives each fabric port its buffers. `recent` holds thresholds that other ports have.
    pub(crate) fn add_buffers(
        &mut self,
        classes: usize,
        run: Key,
        recent: &mut Vec<Arc<Thresholds>>,
    ) {
        let mut share = |thresholds: Thresholds| {
            let mut latest = recent.iter().rev().take(MOST_THRESHOLDS_COMPARED);
            latest
                .find(|known| ***known == thresholds)
                .cloned()
                .unwrap_or_else(|| {
                    let new = Arc::new(thresholds);
                    recent.push(Arc::clone(&new));
                    new
                })
        };
        let fabric = self.fabric;
        let settings = &fabric.scenario.fabric;
        let mut pools = FxHashMap::default();
        for port in self.ports.iter_mut().filter(|port| port.is_fabric) {
            let key = run.purpose(Purpose::Marking).with(port.link.index() as u64);
            let thresholds = [port.link, Topology::reverse(port.link)]
                .map(|link| share(fabric.thresholds(link)));
            let mut buffer = Buffer::new(&fabric.scenario.transport, thresholds, classes, key);
            if let Some(size) = settings.shared_buffer
                && fabric.topology.graph[port.device].node.is_none()
            {
                buffer.pool = Some(*pools.entry(port.device).or_insert_with(|| {
                    self.pools
                        .push_and_get_key(Pool::new(size.0, settings.alpha))
                }));
            }
            buffer.egress_counts.pauses = u64::from(port.is_stalled());
            port.buffer = Some(buffer);
        }
    }

    /// A port, with its link's conditions brought up to date.
    #[inline]
    pub(crate) fn at(&mut self, id: PortId, now: Instant) -> &mut Port {
        let port = &mut self.ports[id];
        if now >= port.conditions.valid_until {
            update_conditions(self.fabric, port, now);
        }
        port
    }

    /// A connection begins at a port, which may be that of a scale-up switch that sums.
    pub(crate) fn expect_sources(&mut self, id: PortId) {
        self[id].is_plain_fifo = false;
    }

    pub(crate) fn len(&self) -> usize {
        self.ports.len()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Port> {
        self.ports.iter()
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Port> {
        self.ports.iter_mut()
    }

    /// Whether an egress queue has room for so many bytes more.
    #[inline(always)]
    pub(crate) fn has_room(&self, id: PortId, priority: Priority, bytes: u32) -> bool {
        let port = &self[id];
        let Some(buffer) = &port.buffer else {
            return true;
        };
        let held = port.queues.bytes_at(priority);
        let bytes = u64::from(bytes);
        let pool = buffer.pool_of_queue(priority);
        buffer.allows(priority, held + bytes)
            && pool.is_none_or(|pool| self.pools[pool].has_room(held, bytes))
    }

    #[inline(always)]
    pub(crate) fn enqueue(&mut self, id: PortId, priority: Priority, packet: &Packet) {
        self[id].queues.enqueue(priority, packet);
        if let Some(pool) = self.pool_of_queue(id, priority) {
            pool.take(packet.bytes.into());
        }
    }

    /// Takes the oldest packet of a queue.
    #[inline(always)]
    pub(crate) fn dequeue(&mut self, id: PortId, priority: Priority) -> Option<Packet> {
        let packet = self[id].queues.pop_oldest(priority)?;
        if let Some(pool) = self.pool_of_queue(id, priority) {
            pool.give_back(packet.bytes.into());
        }
        Some(packet)
    }

    /// Picks the packet to trim or drop when a queue is full: the newcomer, or by the toss of a coin the
    /// newest in the queue, whose place the newcomer then takes. Always picking the newcomer would
    /// lock out senders that keep arriving at the wrong moment.
    pub(crate) fn pick_victim(
        &mut self,
        id: PortId,
        priority: Priority,
        newcomer: Packet,
    ) -> Packet {
        let port = &mut self[id];
        if !port.buffer.as_mut().is_some_and(Buffer::toss_coin) {
            return newcomer;
        }
        let Some(newest) = port.queues.take_newest(priority) else {
            return newcomer;
        };
        if let Some(pool) = self.pool_of_queue(id, priority) {
            pool.give_back(newest.bytes.into());
        }
        // A short packet leaves no room for a full one.
        let [kept, victim] = if newcomer.bytes <= newest.bytes {
            [newcomer, newest]
        } else {
            [newest, newcomer]
        };
        self.enqueue(id, priority, &kept);
        victim
    }

    #[inline]
    fn pool_of_queue(&mut self, id: PortId, priority: Priority) -> Option<&mut Pool> {
        if self.pools.is_empty() {
            return None;
        }
        let pool = self[id].buffer.as_ref()?.pool_of_queue(priority)?;
        Some(&mut self.pools[pool])
    }

    /// Under PFC, whether so many more bytes would make an ingress buffer pause or drop.
    #[inline]
    pub(crate) fn would_fill(&self, id: PortId, class: Priority, bytes: u32) -> bool {
        self[id].buffer.as_ref().is_some_and(|buffer| {
            let ingress = &buffer.classes[class.index()].ingress;
            ingress.would_fill(bytes, &buffer.ingress_thresholds)
        })
    }

    /// Under PFC, counts a packet against the ingress buffer of the port that received it.
    #[inline]
    pub(crate) fn admit(&mut self, id: PortId, class: Priority, bytes: u32) -> Admission {
        let Some(buffer) = self.ports[id].buffer.as_mut() else {
            return Admission::Kept;
        };
        let pool = buffer.pool.map(|pool| &mut self.pools[pool]);
        let ingress = &mut buffer.classes[class.index()].ingress;
        let admission = ingress.admit(bytes, &buffer.ingress_thresholds, pool);
        match admission {
            Admission::Kept => {}
            Admission::Pause => buffer.ingress_counts.pauses += 1,
            Admission::Dropped => buffer.ingress_counts.drops += 1,
        }
        admission
    }

    /// Under PFC, a packet will have left an ingress buffer at some time. Returns whether anything
    /// can happen at that time. If not, the next admission releases the packet.
    #[inline(always)]
    pub(crate) fn note_leaving(
        &mut self,
        id: PortId,
        class: Priority,
        bytes: u32,
        [next_look, at]: [Instant; 2],
    ) -> bool {
        let Some(buffer) = self[id].buffer.as_mut() else {
            return false;
        };
        let ingress = &mut buffer.classes[class.index()].ingress;
        let needs_event = ingress.is_pausing() || buffer.pool.is_some();
        if at <= next_look && !needs_event {
            ingress.release(bytes, &buffer.ingress_thresholds, None);
        } else {
            ingress.note_leaving(at, bytes);
        }
        needs_event
    }

    /// When the packets that are being sent on will have left an ingress buffer.
    pub(crate) fn leaving_times(
        &self,
        id: PortId,
        class: Priority,
    ) -> impl Iterator<Item = Instant> {
        let buffer = self[id].buffer.iter();
        buffer.flat_map(move |buffer| buffer.classes[class.index()].ingress.leaving_times())
    }

    /// Releases what has left an ingress buffer by `now`. Returns whether a resume frame goes back.
    #[inline(always)]
    pub(crate) fn release_due(&mut self, id: PortId, class: Priority, now: Instant) -> bool {
        let Some(buffer) = self.ports[id].buffer.as_mut() else {
            return false;
        };
        let pool = buffer.pool.map(|pool| &mut self.pools[pool]);
        let ingress = &mut buffer.classes[class.index()].ingress;
        ingress.release_due(now, &buffer.ingress_thresholds, pool)
    }

    /// Under credits, the port has sent a packet that will reach the far end.
    #[inline]
    pub(crate) fn spend_credit(&mut self, id: PortId, class: Priority, bytes: u32, now: Instant) {
        let port = &mut self[id];
        if let Some(buffer) = port.buffer.as_mut() {
            debug_assert_eq!(buffer.flow_control, FlowControl::Credit);
            let gate = &mut buffer.classes[class.index()].gate;
            gate.spend_credit(bytes);
            let is_closed = gate.is_closed(&buffer.thresholds);
            if is_closed {
                buffer.egress_counts.pauses += 1;
                buffer.pause_logs[class.index()].set(true, now);
            }
            port.queues.set_stopped(class, is_closed);
        }
    }

    #[inline]
    pub(crate) fn take_frame(&mut self, id: PortId, class: Priority, frame: Frame, now: Instant) {
        let port = &mut self[id];
        if let Some(buffer) = port.buffer.as_mut() {
            let gate = &mut buffer.classes[class.index()].gate;
            let was_closed = gate.is_closed(&buffer.thresholds);
            gate.take_frame(frame);
            let is_closed = gate.is_closed(&buffer.thresholds);
            if is_closed != was_closed {
                buffer.pause_logs[class.index()].set(is_closed, now);
            }
            port.queues.set_stopped(class, is_closed);
        }
    }
}

#[cold]
fn update_conditions(fabric: &Fabric<'_>, port: &mut Port, now: Instant) {
    let was_stalled = port.is_stalled();
    port.conditions = Conditions::at(fabric, port.link, now);
    let begins_stall = port.is_stalled() && !was_stalled;
    if let Some(buffer) = &mut port.buffer {
        buffer.egress_counts.pauses += u64::from(begins_stall);
    }
}

impl Index<PortId> for Ports<'_> {
    type Output = Port;

    #[inline]
    fn index(&self, id: PortId) -> &Port {
        &self.ports[id]
    }
}

impl IndexMut<PortId> for Ports<'_> {
    #[inline]
    fn index_mut(&mut self, id: PortId) -> &mut Port {
        &mut self.ports[id]
    }
}
