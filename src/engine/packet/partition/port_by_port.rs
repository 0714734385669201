//! Runs a switch through a window one port at a time, without any events.
//!
//! A switch's ports mostly do not affect each other. So the window's packets are routed first, and
//! then each port takes its own packets in time order, and sends what it can in between. The result
//! is that of the event loop, which these cases still need: shared buffers, adaptive routing,
//! impaired ports with queues, new routing tables, and a PFC buffer that may fill within the window.

use super::arrivals::Sorter;
use super::flow_control::Held;
use super::{Context, Event, Outbox, Partition};
use crate::engine::packet::header::{Body, Packet};
use crate::engine::packet::link::{Port, PortId};
use crate::engine::packet::partition::Shared;
use crate::engine::packet::partitioning::{PartitionId, Windows};
use crate::engine::packet::priorities::Priority;
use crate::scenario::{FlowControl, Routing};
use crate::units::Instant;

/// Whether a port can run through any window on its own, as far as its settings decide that.
pub(super) fn is_independent(shared: &Shared<'_>, partition: PartitionId, port: &Port) -> bool {
    let fabric = shared.fabric;
    let settings = &fabric.scenario.fabric;
    let only_forwards =
        fabric.topology.graph[port.device].node.is_none() && !shared.partitioning.switches_sum;
    let is_sound = port.conditions.valid_until == Instant::NEVER && !port.conditions.is_impaired;
    // A sprayed connection draws its losses on all of a switch's ports from one sequence.
    let shares_losses = port.conditions.is_lossy && settings.routing.sprays();
    let has_simple_pfc = shared.flow_control != FlowControl::Pfc || shared.priorities.classes == 1;
    only_forwards
        && port.peer != partition
        && (is_sound || (port.is_plain_fifo && !shares_losses))
        && has_simple_pfc
        && settings.shared_buffer.is_none()
        && settings.routing != Routing::Adaptive
}

impl<'a> Partition<'a> {
    /// Decides how to run the current window, which ends at `end`, and sorts its packets for that.
    pub(super) fn load_arrivals(&mut self, cx: &mut Context<'_, 'a>, start: Instant, end: Instant) {
        let mut sorter = cx.outbox.sorter.take().unwrap_or_default();
        let by_port = self.has_independent_ports
            && cx.tables.valid_until() >= end
            && (cx.shared.flow_control != FlowControl::Pfc
                || self.admit_all(cx, &mut sorter, start));
        let blocks = cx.inboxes.blocks(self.id);
        if by_port {
            self.drop_events();
            self.port_by_port_until = Some(end);
            let ports = self.ports.len();
            self.arrivals =
                sorter.sort_by_port(start, ports, blocks, |packet| self.port_for(cx, packet));
        } else {
            self.restore_events();
            self.port_by_port_until = None;
            self.arrivals = sorter.sort_by_time(start, end - start, blocks);
        }
        cx.outbox.sorter = Some(sorter);
    }

    /// Under PFC, counts all of the window's packets against their ingress buffers at once, unless
    /// that could fill one. Returns whether it has.
    fn admit_all(&mut self, cx: &Context<'_, 'a>, sorter: &mut Sorter, start: Instant) -> bool {
        if self.pausing_ingresses > 0 {
            return false;
        }
        let sums = sorter.bytes_by_ingress(self.ports.len(), cx.inboxes.blocks(self.id));
        let fits = sums.iter().all(|&(port, bytes)| {
            self.ports.release_due(port, Priority::LOWEST, start);
            !self.ports.would_fill(port, Priority::LOWEST, bytes)
        });
        if fits {
            for &(port, bytes) in sums {
                self.ports.admit(port, Priority::LOWEST, bytes);
            }
        }
        fits
    }

    /// The port that a packet leaves by, or that a frame is for.
    #[inline(always)]
    fn port_for(&mut self, cx: &Context<'_, 'a>, packet: &Packet) -> PortId {
        let port = match packet.body {
            Body::Frame { .. } => packet.ingress,
            _ => self.route(cx, packet),
        };
        port.expect("no path ends at a switch that only forwards")
    }

    pub(super) fn run_port_by_port(&mut self, cx: &mut Context<'_, 'a>, until: Instant) {
        let mut arrivals = std::mem::take(&mut self.arrivals);
        let pool = cx.inboxes.pool(self.id);
        let mut latest = self.now;
        // One pass over all the ports also overlaps their cache misses.
        let are_plain = arrivals
            .ports()
            .fold(true, |all, id| all & self.ports[id].is_plain_and_sound());
        for (id, due) in arrivals.take_by_port(until) {
            cx.outbox.counters.events += due.len() as u64;
            let packets = due.map(|(at, index)| (at, &pool[index]));
            let port = &mut self.ports[id];
            if are_plain || port.is_plain_and_sound() {
                pass_through(port, packets, cx.outbox, cx.shared.partitioning.windows);
            } else {
                for (at, packet) in packets {
                    self.arrive_at_port(cx, id, at, packet);
                }
                latest = latest.max(self.now);
                self.catch_up(cx, id, until);
            }
        }
        self.arrivals = arrivals;
        self.now = latest;

        let mut busy = std::mem::take(&mut self.busy_ports);
        busy.retain(|&id| {
            self.catch_up(cx, id, until);
            let port = &mut self.ports[id];
            port.is_listed_as_busy = port.dequeue_at != Instant::NEVER;
            port.is_listed_as_busy
        });
        self.busy_ports = busy;
    }

    #[inline(always)]
    fn arrive_at_port(
        &mut self,
        cx: &mut Context<'_, 'a>,
        id: PortId,
        at: Instant,
        packet: &Packet,
    ) {
        self.now = at;
        self.catch_up(cx, id, at);
        match packet.body {
            Body::Frame { class, frame } => self.take_frame(packet, class, frame),
            _ => self.forward(cx, id, packet),
        }
    }

    /// Has a port send the queued packets that start before `until`.
    #[inline(always)]
    fn catch_up(&mut self, cx: &mut Context<'_, 'a>, id: PortId, until: Instant) {
        if self.ports[id].dequeue_at < until {
            self.drain(cx, id, until);
        }
    }

    #[inline(never)]
    fn drain(&mut self, cx: &mut Context<'_, 'a>, id: PortId, until: Instant) {
        loop {
            let port = &mut self.ports[id];
            let start = port.dequeue_at.max(port.free_at());
            let Some(priority) = port.queues.highest_ready().filter(|_| start < until) else {
                port.dequeue_at = port.next_start(start);
                return;
            };
            let is_marked = port.draw_mark(priority);
            let held = Held::from(port.queues.oldest(priority));
            let left = port.transmit(start, held.bytes);
            let packet = port.queues.oldest(priority);
            let copy = cx
                .outbox
                .post_sent(&cx.shared.partitioning.windows, port, packet);
            if is_marked && let Body::Data(data) = &mut copy.body {
                data.is_marked = true;
                cx.outbox.counters.ecn_marks += 1;
            }
            port.queues.pop_oldest(priority);
            if cx.shared.flow_control != FlowControl::None {
                self.spend_credit(cx, id, held);
                self.release(cx, held, left);
            }
        }
    }

    /// When the first of the ports that have no event starts its next packet.
    pub(super) fn next_start_of_busy_port(&self) -> Instant {
        let starts = self.busy_ports.iter().map(|&id| self.ports[id].dequeue_at);
        starts.min().unwrap_or(Instant::NEVER)
    }

    fn restore_events(&mut self) {
        for id in self.busy_ports.drain(..) {
            let port = &mut self.ports[id];
            port.is_listed_as_busy = false;
            self.agenda.push(port.dequeue_at, Event::Dequeue(id));
        }
    }

    /// No buffer is pausing, so the events of releases are not needed either.
    fn drop_events(&mut self) {
        while let Some(event) = self.agenda.pop() {
            if let Event::Dequeue(id) = event {
                self.list_as_busy(id);
            }
        }
    }

    #[inline]
    pub(super) fn list_as_busy(&mut self, id: PortId) {
        if !std::mem::replace(&mut self.ports[id].is_listed_as_busy, true) {
            self.busy_ports.push(id);
        }
    }
}

/// The commonest work of all, in a function of its own so that the port stays in registers.
#[inline(never)]
fn pass_through<'p>(
    port: &mut Port,
    packets: impl Iterator<Item = (Instant, &'p Packet)>,
    outbox: &mut Outbox,
    windows: Windows,
) {
    for (at, packet) in packets {
        let start = port.reserve(at, packet);
        outbox.send(&windows, port, packet, start);
    }
}
