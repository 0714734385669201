//! A connection's ways from GPU to GPU.

mod choice;
mod hops;
mod loss;

pub(super) use choice::{RouteIndex, Routes};
pub(super) use hops::{Crossing, Hop, HopId, Hops, Then};
pub(super) use loss::Drawn;

use super::port::{PortId, Ports};
use crate::event::Key;
use crate::fabric::Fabric;
use crate::scenario::FlowControl;
use crate::topology::{DeviceKind, LinkId, Topology};
use crate::units::{Duration, Instant};
use hops::HopState;
use loss::Losses;

/// The links of a route, in three segments. A route within a node has only the middle segment.
pub(crate) struct Segments<'a> {
    /// From the sending GPU to its NIC.
    pub(super) fetch: &'a [LinkId],
    /// From the sender to the receiver. This is never empty.
    pub(super) wire: &'a [LinkId],
    /// From the receiving NIC to its GPU.
    pub(super) store: &'a [LinkId],
}

/// One way from GPU to GPU, as a run of hops.
#[derive(Debug, Clone)]
#[repr(C)]
pub(crate) struct Route {
    /// The first hop of each of the three segments, and the end of the last.
    pub(super) fetch: HopId,
    pub(super) wire: HopId,
    pub(super) store: HopId,
    pub(super) end: HopId,
    /// Where the sender's trains start: at `wire` if a fetcher does the fetching, else at `fetch`.
    pub(super) start: HopId,
    /// The route's share of the connection's packets. A route that was abandoned after a fault has
    /// none.
    pub(super) share: f64,
    /// The chunks that this route is owed when several routes are served round robin.
    credit: f64,
    /// The picoseconds per packet at the slowest port up to and with the first wire hop.
    pub(super) source_time: f64,
    /// How long a packet takes from the GPU to the first wire hop, without queues or jitter.
    pub(super) fetch_time: Duration,
    /// How long a packet takes from the first wire hop to the receiver.
    pub(super) wire_time: Duration,
    /// How long an acknowledgement takes back, less `fetch_time`. Packets count as sent when they
    /// leave the GPU, though fetching is no part of the round trip.
    pub(super) return_time: Duration,
    has_jitter: bool,
    pub(super) losses: Losses,
    pub(super) uncounted: Uncounted,
}

/// Traffic sent as whole messages, which is added to the ports' counters when the connection
/// closes.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Uncounted {
    pub(super) packets: u64,
    pub(super) payload: u64,
    /// The payload that the receiver kept, and so stored in its GPU.
    pub(super) stored: u64,
}

impl Route {
    /// Opens the ports along some links. The route has no share and no times yet.
    pub(super) fn lay(
        segments: &Segments<'_>,
        loss_key: Key,
        fabric: &Fabric<'_>,
        hops: &mut Hops,
        ports: &mut Ports<'_>,
        now: Instant,
    ) -> Self {
        debug_assert!(!segments.wire.is_empty());
        let fetch =
            hops.find_room(segments.fetch.len() + segments.wire.len() + segments.store.len());
        let wire = fetch.plus(segments.fetch.len());
        let store = wire.plus(segments.wire.len());
        let end = store.plus(segments.store.len());
        let mut route = Self {
            fetch,
            wire,
            store,
            end,
            start: fetch,
            share: 0.0,
            credit: 0.0,
            source_time: 0.0,
            fetch_time: Duration::ZERO,
            wire_time: Duration::ZERO,
            return_time: Duration::ZERO,
            has_jitter: false,
            losses: Losses::default(),
            uncounted: Uncounted::default(),
        };
        let has_flow_control = fabric.scenario.transport.flow_control != FlowControl::None;
        let is_lossless = fabric.has_buffers && has_flow_control;
        let links = segments
            .fetch
            .iter()
            .chain(segments.wire)
            .chain(segments.store);
        for (id, &link) in route.hops().zip(links) {
            // Hops are numbered from the first wire hop, so that the fabric's draws do not depend
            // on the inside of the node.
            let number = usize::from(id).wrapping_sub(wire.into()) as u32;
            let (state, has_jitter) = HopState::new(fabric, link, number);
            let then = match id.next() {
                next if next == wire => Then::Nic,
                next if next == store => Then::Receiver,
                next if next == end => Then::Gpu,
                _ => Then::NextHop,
            };
            let hop = Hop {
                port: ports.open(link, now),
                then,
                has_jitter,
                drains_nic: id >= store && is_lossless,
            };
            hops.set(id, hop, state);
            route.has_jitter |= has_jitter;
            for (index, impairment) in fabric.impairments(link) {
                if impairment.packet_loss() > 0.0 {
                    route
                        .losses
                        .add(id, index, impairment, loss_key.with(number).with(index));
                }
            }
        }
        // A switch that sums takes turns with the traffic that passes through it.
        let first_port = hops[wire].port;
        let (sender, _) = fabric.topology.ends(segments.wire[0]);
        let kind = fabric.topology.graph[sender].kind;
        if matches!(kind, DeviceKind::Switch { .. } | DeviceKind::ScaleUpSwitch) {
            ports[first_port].holds_queue = true;
        }
        route
    }

    /// Works out its times from its ports' present condition.
    fn retime(&mut self, fabric: &Fabric<'_>, hops: &Hops, ports: &Ports<'_>, now: Instant) {
        self.source_time = 0.0;
        self.fetch_time = Duration::ZERO;
        self.wire_time = Duration::ZERO;
        let mut way_back = Duration::ZERO;
        for hop in self.start.until(self.store) {
            let id = hops[hop].port;
            let port = &ports[id];
            let on_one_link = port.packet_time_on_link();
            if hop <= self.wire {
                self.source_time = self.source_time.max(port.packet_time());
            }
            if hop < self.wire {
                self.fetch_time += port.latency + on_one_link;
            } else {
                self.wire_time += port.latency + on_one_link;
                way_back += fabric.latency(Topology::reverse(ports.link(id)), now);
            }
        }
        self.return_time = way_back.saturating_sub(self.fetch_time);
        self.losses.follow_clock(&fabric.scenario.impairments, now);
    }

    #[inline]
    pub(super) fn hops(&self) -> impl ExactSizeIterator<Item = HopId> + Clone + use<> {
        self.fetch.until(self.end)
    }

    #[inline]
    pub(super) fn wire_hops(&self) -> impl ExactSizeIterator<Item = HopId> + Clone + use<> {
        self.wire.until(self.store)
    }

    /// The first ports at which this route and another route of the connection differ.
    fn parts_from(&self, other: &Self, hops: &Hops) -> Option<[PortId; 2]> {
        let pairs = self.wire_hops().zip(other.wire_hops());
        pairs
            .map(|(one, other)| [hops[one].port, hops[other].port])
            .find(|[one, other]| one != other)
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.share > 0.0
    }

    /// Whether the receiver is the GPU itself, with no hops behind it.
    #[inline]
    pub(super) fn ends_at_receiver(&self) -> bool {
        self.store == self.end
    }

    /// The latency from the GPU to the receiver, without queues or jitter.
    #[inline]
    pub(super) fn one_way(&self) -> Duration {
        self.fetch_time + self.wire_time
    }

    /// Until a packet's acknowledgement is back, without queues or jitter.
    #[inline]
    pub(super) fn round_trip(&self) -> Duration {
        self.one_way() + self.return_time
    }

    /// Draws a message's jitter on every hop, and returns the sum.
    #[inline]
    pub(super) fn draw_jitter(
        &self,
        fabric: &Fabric<'_>,
        hops: &mut Hops,
        message: Key,
        now: Instant,
    ) -> Duration {
        let mut sum = Duration::ZERO;
        if self.has_jitter {
            for (hop, state) in hops.run_mut(self.fetch, self.end) {
                if hop.has_jitter {
                    sum += state.draw_jitter(fabric, message, now);
                }
            }
        }
        sum
    }

    /// Adds the traffic that was sent as whole messages to the ports' counters.
    pub(super) fn flush_counters(&mut self, hops: &Hops, ports: &mut Ports<'_>) {
        let uncounted = std::mem::take(&mut self.uncounted);
        for hop in self.hops() {
            let port = &mut ports[hops[hop].port];
            port.bytes += if hop < self.store {
                uncounted.payload + uncounted.packets * u64::from(port.header)
            } else {
                uncounted.stored
            };
        }
    }
}
