//! One end of a cable: the port that sends on it, its buffers, and its conditions under faults.

mod buffer;
mod conditions;
mod flow_control;
mod impairments;
mod pool;
mod queues;
mod reservations;
mod table;
mod wire;

pub(super) use buffer::{Buffer, BufferCounts};
pub(super) use conditions::{Conditions, Outage};
pub(super) use flow_control::{Admission, Frame};
pub(super) use impairments::ImpairedLinks;
pub(super) use queues::{Next, Queues, Source};
pub(super) use table::Ports;
pub(super) use wire::ByteTime;

use super::header::{Body, Content, Packet};
use super::partitioning::PartitionId;
use super::priorities::Priority;
use crate::event::id_type;
use crate::topology::{DeviceId, LinkId};
use crate::units::{Duration, Instant};
use reservations::{Reservations, Shape, Waiting};
use wire::Remainder;

id_type! {
    /// A port within its partition.
    pub(super) struct PortId;
}

/// The fields that every packet touches come first.
#[repr(C, align(64))]
pub(super) struct Port {
    free_at: Instant,
    remainder: Remainder,
    sent_bytes: u64,
    pub(super) conditions: Conditions,
    /// The partition at the cable's far end, and the port there.
    pub(super) peer: PartitionId,
    pub(super) peer_port: PortId,
    /// Whether each packet starts at max(now, `free_at`), whatever happens meanwhile. That holds
    /// with one priority, and no buffer limit, timed impairment or connection that begins here.
    pub(super) is_plain_fifo: bool,
    pub(super) is_fabric: bool,
    /// Whether a switch that runs without events has the port in its list.
    pub(super) is_listed_as_busy: bool,
    pub(super) device: DeviceId,
    /// When the port's pending `Dequeue` event is due. Events at other times are outdated.
    pub(super) dequeue_at: Instant,
    /// The shape of the latest reserved packet, and the longest wait at which one more of that
    /// shape sets no new peak.
    latest_shape: Shape,
    unremarkable_wait: Duration,
    pub(super) queues: Queues,
    /// `None` inside a node, and where queues are unbounded and unwatched.
    pub(super) buffer: Option<Buffer>,
    reservations: Reservations,
    /// The most bytes that have waited while the port was a plain FIFO.
    peak_reserved: u64,
    /// The link that the port sends on.
    pub(super) link: LinkId,
}

impl Port {
    /// Puts bytes on the link from `start`, and returns when the last byte has left.
    #[inline]
    pub(super) fn transmit(&mut self, start: Instant, bytes: u32) -> Instant {
        debug_assert!(start >= self.free_at, "a port sends one packet at a time");
        self.sent_bytes += u64::from(bytes);
        self.free_at = start
            + self
                .conditions
                .byte_time
                .carrying(bytes, &mut self.remainder);
        self.free_at
    }

    /// Records in the copy of a packet that it crosses this fabric link. It only writes to the copy,
    /// which may not be in the cache yet.
    #[inline(always)]
    pub(super) fn stamp(&self, packet: &Packet, copy: &mut Packet) {
        copy.ingress = Some(self.peer_port);
        copy.hop = packet.hop.wrapping_add(1);
        if let Body::Data(data) = &packet.body
            && let Body::Data(copied) = &mut copy.body
        {
            copied.return_latency = { data.return_latency } + self.conditions.return_latency;
            copy.cursor = packet.cursor.next();
        } else {
            copy.cursor = packet.cursor.previous();
        }
    }

    /// Whether to give an ECN mark to the oldest packet of a queue, which is about to leave.
    #[inline(always)]
    pub(super) fn draw_mark(&mut self, priority: Priority) -> bool {
        let Some(buffer) = self.buffer.as_mut() else {
            return false;
        };
        let packet = self.queues.oldest(priority);
        let behind = self.queues.bytes_at(priority) - u64::from(packet.bytes);
        buffer.may_mark(behind)
            && matches!(&packet.body, Body::Data(data) if data.content == Content::Payload && !data.is_marked)
            && buffer.draw_mark(behind)
    }

    #[inline(always)]
    pub(super) fn is_plain_and_sound(&self) -> bool {
        self.is_plain_fifo & !self.conditions.is_impaired
    }

    /// A plain FIFO port takes a packet. Returns when to transmit the packet.
    #[inline(always)]
    pub(super) fn reserve(&mut self, now: Instant, packet: &Packet) -> Instant {
        let shape = Shape {
            bytes: packet.bytes,
            is_fetch: packet.is_fetch(),
        };
        let start = self.free_at.max(now);
        if shape != self.latest_shape || start - now > self.unremarkable_wait {
            self.note_reservation(now, shape);
        }
        start
    }

    #[inline(never)]
    fn note_reservation(&mut self, now: Instant, shape: Shape) {
        if self.free_at <= now {
            self.reservations
                .add(self.sent_bytes, shape, self.sent_bytes);
            self.latest_shape = shape;
            self.unremarkable_wait = Duration::ZERO;
            return;
        }
        let on_wire = self.position_on_wire(now);
        self.reservations.add(self.sent_bytes, shape, on_wire);
        let bytes = u64::from(shape.bytes);
        let waiting = self.reservations.waiting(on_wire, self.sent_bytes + bytes);
        self.peak_reserved = self.peak_reserved.max(waiting.bytes);
        // The leaving packet does not count, and among equal packets its size is known.
        let room = if self.reservations.is_one_run() {
            self.peak_reserved - self.peak_reserved % bytes.max(1)
        } else {
            self.peak_reserved.saturating_sub(bytes)
        };
        self.latest_shape = shape;
        self.unremarkable_wait =
            Duration::from_picos(room as f64 * self.conditions.byte_time.picos());
    }

    /// The byte that is leaving. A packet that starts within the rounding of a picosecond has started.
    fn position_on_wire(&self, now: Instant) -> u64 {
        let ahead = self.free_at.saturating_since(now).picos() - 1.5;
        if ahead <= 0.0 {
            return self.sent_bytes;
        }
        let unsent = (ahead / self.conditions.byte_time.picos()) as u64;
        self.sent_bytes.saturating_sub(unsent.saturating_add(1))
    }

    /// The bytes that are reserved and have not started by `now`.
    pub(super) fn reserved(&mut self, now: Instant) -> Waiting {
        if !self.is_plain_fifo || self.free_at <= now {
            return Waiting::default();
        }
        self.reservations
            .waiting(self.position_on_wire(now), self.sent_bytes)
    }

    /// All that waits behind the packet which is leaving.
    #[inline]
    pub(super) fn waiting(&mut self, now: Instant) -> Waiting {
        if self.is_plain_fifo {
            return self.reserved(now);
        }
        Waiting {
            bytes: self.queues.bytes(),
            fetched_bytes: self.queues.fetched_bytes(),
        }
    }

    pub(super) fn peak_bytes(&self) -> u64 {
        self.peak_reserved.max(self.queues.peak_bytes())
    }

    #[inline]
    pub(super) fn free_at(&self) -> Instant {
        self.free_at
    }

    /// The bytes sent, including packets that are scheduled to leave later.
    pub(super) fn sent_bytes(&self) -> u64 {
        self.sent_bytes
    }

    #[inline]
    pub(super) fn is_stalled(&self) -> bool {
        self.conditions.outage == Some(Outage::NicPauses)
    }

    pub(super) fn is_paused(&self) -> bool {
        self.queues.has_stopped_queue() || self.is_stalled()
    }

    /// Whether a packet that comes now leaves at once.
    #[inline]
    pub(super) fn is_idle(&self, now: Instant, priority: Priority) -> bool {
        self.free_at <= now
            && !self.queues.can_send()
            && !self.queues.is_stopped(priority)
            && !self.is_stalled()
    }

    /// When the port can next start a packet that waits, if any waits.
    #[inline]
    pub(super) fn next_start(&self, now: Instant) -> Instant {
        let has_work_at = if self.queues.can_send() {
            now
        } else {
            self.queues.next_paced().max(now)
        };
        let start = has_work_at.max(self.free_at);
        if !self.is_stalled() {
            start
        } else if self.conditions.is_stalled_for_good {
            Instant::NEVER
        } else {
            start.max(self.conditions.valid_until)
        }
    }

    /// How long a packet that came now would wait.
    pub(super) fn backlog(&self, now: Instant, packet_bytes: u64) -> Duration {
        let sources = self.queues.waiting_sources() as u64;
        let bytes = self.queues.bytes() + sources * packet_bytes;
        let queued = Duration::from_picos(bytes as f64 * self.conditions.byte_time.picos());
        self.free_at.saturating_since(now) + queued
    }
}
