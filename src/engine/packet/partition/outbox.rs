//! What partitions have made for others, until the main loop collects it.

use super::arrivals::Sorter;
use crate::engine::Counters;
use crate::engine::messages::ConnectionId;
use crate::engine::packet::connection::Delivery;
use crate::engine::packet::header::{Body, Packet};
use crate::engine::packet::inboxes::{Destination, Mail};
use crate::engine::packet::link::Port;
use crate::engine::packet::partitioning::{PartitionId, Windows};
use crate::engine::traffic::QueueSample;
use crate::units::Instant;

/// A retransmission timer that has run out. Only the main loop sees both ends of the connection,
/// and so can tell what is still under way.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Timeout {
    pub(crate) connection: ConnectionId,
    /// When the timer was last started, and when it expired.
    pub(crate) since: Instant,
    pub(crate) at: Instant,
    /// Whether any packet was really lost.
    pub(crate) has_lost: bool,
    pub(crate) has_used_up_retries: bool,
}

/// An outbox is aligned so that two threads never write to one cache line.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Outbox {
    pub(in crate::engine::packet) mail: Mail,
    /// The partition of the latest run, and the start of that run's window.
    latest_partition: Option<PartitionId>,
    latest_window_start: Instant,
    pub(crate) wake_ups: Vec<Destination>,
    pub(crate) deliveries: Vec<(PartitionId, Delivery)>,
    pub(crate) timeouts: Vec<Timeout>,
    pub(crate) samples: Vec<QueueSample>,
    pub(crate) counters: Counters,
    pub(crate) delivered_bytes: u64,
    pub(super) sorter: Option<Box<Sorter>>,
}

impl Outbox {
    /// Has a packet reach another partition, and returns the copy that will arrive.
    ///
    /// Callers change that copy. Changing a field and then copying the packet would stall the
    /// processor until all its earlier stores had ended.
    #[inline(always)]
    pub(super) fn post(
        &mut self,
        windows: &Windows,
        partition: PartitionId,
        at: Instant,
        packet: &Packet,
    ) -> &mut Packet {
        let mut offset = at.0.wrapping_sub(self.latest_window_start.0);
        if offset >= windows.length().0 || self.latest_partition != Some(partition) {
            offset = self.start_run(windows, partition, at);
        }
        let index = self.mail.packets.len();
        // Unlike `push`, this makes room before it reads the packet, and so copies only once.
        self.mail
            .packets
            .extend_from_slice(std::slice::from_ref(packet));
        let copy = &mut self.mail.packets[index];
        copy.arrival_offset = offset as u32;
        copy
    }

    /// Returns the picoseconds from the start of the run's window to `at`.
    #[inline]
    fn start_run(&mut self, windows: &Windows, partition: PartitionId, at: Instant) -> u64 {
        let (window, offset) = windows.locate(windows.side_of(partition), at);
        self.mail
            .runs
            .push((Destination { partition, window }, self.mail.packets.len()));
        self.latest_partition = Some(partition);
        self.latest_window_start = Instant(at.0 - offset);
        offset
    }

    /// The mail has been filed.
    pub(crate) fn clear_mail(&mut self) {
        self.mail.runs.clear();
        self.mail.packets.clear();
        self.latest_partition = None;
    }

    /// Posts the packet that a port has just put on a sound link.
    #[inline(always)]
    pub(super) fn post_sent(
        &mut self,
        windows: &Windows,
        port: &Port,
        packet: &Packet,
    ) -> &mut Packet {
        self.counters.packet_hops += u64::from(matches!(packet.body, Body::Data(_)));
        let copy = self.post(
            windows,
            port.peer,
            port.free_at() + port.conditions.latency,
            packet,
        );
        port.stamp(packet, copy);
        copy
    }

    /// Sends a packet from `start` on a sound link to another partition.
    #[inline(always)]
    pub(super) fn send(
        &mut self,
        windows: &Windows,
        port: &mut Port,
        packet: &Packet,
        start: Instant,
    ) {
        port.transmit(start, packet.bytes);
        self.post_sent(windows, port, packet);
    }
}
