//! All ports of a run. Each is made when a route first needs it.

use super::arbiter::Arbiter;
use super::buffer::Buffer;
use super::load::PortLoad;
use super::{ArbiterId, Port};
use crate::engine::chunk::train::Train;
use crate::engine::traffic::{QueueSample, Traffic, self_check_failed};
use crate::error::Result;
use crate::event::id_type;
use crate::fabric::Fabric;
use crate::scenario::FlowControl;
use crate::topology::LinkId;
use crate::units::{Duration, Instant};
use std::ops::{Index, IndexMut};
use typed_index_collections::TiVec;

id_type! {
    pub(crate) struct PortId;
}

/// What every train needs is kept apart from the rest, so that it stays in the cache.
pub(crate) struct Ports<'a> {
    pub(super) fabric: &'a Fabric<'a>,
    pub(super) flow_control: FlowControl,
    ports: TiVec<PortId, Port>,
    /// A pool goes by its first link.
    links: TiVec<PortId, LinkId>,
    pub(crate) loads: TiVec<PortId, PortLoad>,
    /// Empty if buffers are unbounded.
    pub(super) buffers: TiVec<PortId, Buffer>,
    pub(crate) arbiters: TiVec<ArbiterId, Arbiter>,
    by_link: Vec<Option<PortId>>,
    pub(super) pauses: u64,
}

impl Index<PortId> for Ports<'_> {
    type Output = Port;

    #[inline(always)]
    fn index(&self, id: PortId) -> &Port {
        &self.ports[id]
    }
}

impl IndexMut<PortId> for Ports<'_> {
    #[inline(always)]
    fn index_mut(&mut self, id: PortId) -> &mut Port {
        &mut self.ports[id]
    }
}

impl<'a> Ports<'a> {
    pub(crate) fn new(fabric: &'a Fabric<'a>) -> Self {
        Self {
            fabric,
            flow_control: fabric.scenario.transport.flow_control,
            ports: TiVec::new(),
            links: TiVec::new(),
            loads: TiVec::new(),
            buffers: TiVec::new(),
            arbiters: TiVec::new(),
            by_link: vec![None; fabric.topology.graph.edge_count()],
            pauses: 0,
        }
    }

    #[inline]
    pub(crate) fn fabric(&self) -> &'a Fabric<'a> {
        self.fabric
    }

    pub(crate) fn ids(&self) -> impl ExactSizeIterator<Item = PortId> + use<> {
        (0..self.ports.len()).map(PortId::from)
    }

    #[inline]
    pub(crate) fn link(&self, port: PortId) -> LinkId {
        self.links[port]
    }

    pub(crate) fn name(&self, port: PortId) -> String {
        self.fabric.topology.link_name(self.link(port))
    }

    /// How many links the port stands for.
    pub(crate) fn pooled_links(&self, port: PortId) -> f64 {
        let (_, links) = self.fabric.port_of(self.link(port));
        links.into()
    }

    /// The port that serves `link`.
    pub(crate) fn open(&mut self, link: LinkId, now: Instant) -> PortId {
        let (link, pooled_links) = self.fabric.port_of(link);
        if let Some(id) = self.by_link[link.index()] {
            return id;
        }
        let id = self.ports.push_and_get_key(self.port_for(link));
        self.by_link[link.index()] = Some(id);
        self.links.push(link);
        self.loads.push(PortLoad::default());
        if self.fabric.has_buffers {
            let limits = self.fabric.thresholds(link).times(pooled_links.into());
            let uses_credits = self.flow_control == FlowControl::Credit;
            self.buffers.push(Buffer::new(limits, uses_credits));
        }
        self.set_condition(id, now);
        if self.fabric.has_buffers || self[id].is_down {
            self.review_hindrance(id, now);
            self.loads[id].review();
        }
        id
    }

    fn port_for(&self, link: LinkId) -> Port {
        let fabric = self.fabric;
        let topology = &fabric.topology;
        let transport = &fabric.scenario.transport;
        let mtu = transport.mtu.0 as u32;
        if !topology.graph[link].kind.is_fabric() {
            return Port::new(mtu, 0);
        }
        let mut port = Port::new(mtu, transport.header.0 as u32);
        port.has_buffer = fabric.has_buffers;
        // A queue must not be timed at a rate that changes before it drains.
        port.holds_queue = topology.nics_forward || fabric.has_buffers || self.changes(link);
        port
    }

    /// Whether an impairment of the link starts or ends during the run.
    pub(crate) fn changes(&self, link: LinkId) -> bool {
        let mut impairments = self.fabric.impairments(link);
        impairments.any(|(_, impairment)| impairment.is_timed())
    }

    /// Applies the impairments that are active now.
    pub(crate) fn set_condition(&mut self, id: PortId, now: Instant) {
        let fabric = self.fabric;
        let link = self.link(id);
        let (_, pooled_links) = fabric.port_of(link);
        // Without flow control, a NIC that does not drain drops all that comes.
        let drops_all = self.flow_control == FlowControl::None && fabric.is_stalled(link, now);
        let port = &mut self[id];
        port.set_speed(
            fabric.rate_at(link, now),
            pooled_links,
            fabric.latency(link, now),
        );
        port.is_down = fabric.is_down(link, now) || drops_all;
    }

    /// Notes whether the port is paused, stalled, down or short of credits. Returns its arbiter.
    pub(crate) fn review_hindrance(&mut self, port: PortId, now: Instant) -> ArbiterId {
        let id = self.arbiter(port);
        let is_stalled =
            self.flow_control != FlowControl::None && self.fabric.is_stalled(self.link(port), now);
        let arbiter = &mut self.arbiters[id];
        if is_stalled && !arbiter.is_stalled {
            self.pauses += 1;
        }
        arbiter.is_stalled = is_stalled;
        let is_stopped = arbiter.is_stopped();
        let lacks_credits =
            self[port].has_buffer && self.buffers.get(port).is_some_and(Buffer::lacks_credits);
        self.loads[port].is_hindered = is_stopped || lacks_credits || self[port].is_down;
        id
    }

    /// The port's arbiter, which is made if it has none yet.
    #[inline]
    pub(crate) fn arbiter(&mut self, port: PortId) -> ArbiterId {
        let arbiters = &mut self.arbiters;
        let make = || arbiters.push_and_get_key(Arbiter::new(port));
        *self.ports[port].arbiter.get_or_insert_with(make)
    }

    #[inline]
    pub(crate) fn existing_arbiter(&self, port: PortId) -> Option<&Arbiter> {
        self[port].arbiter.map(|id| &self.arbiters[id])
    }

    /// Queues a passing train. Returns the arbiter, if a turn must now be requested from it.
    #[inline]
    pub(crate) fn push_transit(&mut self, port: PortId, train: Train) -> Option<ArbiterId> {
        let id = self.arbiter(port);
        let is_first = self.arbiters[id].push_transit(&self.ports[port], train);
        is_first.then_some(id)
    }

    /// Takes the passing train whose turn it is.
    #[inline]
    pub(crate) fn pop_transit(&mut self, id: ArbiterId, now: Instant) -> Option<Train> {
        let arbiter = &mut self.arbiters[id];
        arbiter.pop_transit(&self.ports[arbiter.port], now)
    }

    /// The bytes of the trains that wait at the port's arbiter.
    #[inline]
    pub(crate) fn queued_bytes(&self, port: PortId) -> f64 {
        let bytes = self
            .existing_arbiter(port)
            .map_or(0, Arbiter::transit_bytes);
        // The signed conversion is one instruction.
        bytes as i64 as f64
    }

    /// How long a train that came now would wait.
    pub(crate) fn wait(&self, port: PortId, now: Instant) -> Duration {
        let senders = self.existing_arbiter(port).map_or(0, Arbiter::senders);
        let for_senders = senders as f64 * self[port].packet_time();
        let for_trains = self.queued_bytes(port) * self[port].per_byte;
        let for_queue = Duration::from_picos(for_senders + for_trains);
        self[port].free_at.saturating_since(now) + for_queue
    }

    pub(crate) fn has_paused(&self) -> bool {
        self.pauses > 0
    }

    /// Notes every port that has a queue or is paused.
    pub(crate) fn sample(&self, now: Instant, samples: &mut Vec<QueueSample>) {
        for (id, port) in self.ports.iter_enumerated() {
            if !self.loads[id].is_contended() || port.is_reserved_ahead {
                continue;
            }
            let being_sent = port.free_at.saturating_since(now).picos() / port.per_byte;
            let bytes = being_sent + self.queued_bytes(id);
            let is_paused = self.existing_arbiter(id).is_some_and(Arbiter::is_stopped);
            if bytes >= 1.0 || is_paused {
                samples.push(QueueSample {
                    time: now,
                    link: self.link(id),
                    bytes: bytes / self.pooled_links(id),
                    is_paused,
                });
            }
        }
    }

    /// Adds what the ports counted to the run's counters.
    pub(crate) fn report(&self, traffic: &mut Traffic, end: Instant) {
        traffic.counters.pauses = self.pauses;
        for (id, buffer) in self.buffers.iter_enumerated() {
            if let Some(log) = buffer.pause_log.closed(end) {
                traffic.pause_logs.insert(self.link(id), log);
            }
        }
        let bytes_on = |link| {
            let (first_link, links) = self.fabric.port_of(link);
            let port = self.by_link[first_link.index()];
            port.map_or(0.0, |port| self[port].bytes as f64 / f64::from(links))
        };
        traffic.link_bytes = self
            .fabric
            .topology
            .graph
            .edge_indices()
            .map(bytes_on)
            .collect();
    }

    /// Checks that no port carried more than its rate allows.
    pub(crate) fn check_rates(&self, now: Instant) -> Result<()> {
        const TOLERANCE: f64 = 1e-3;
        const SLACK: Duration = Duration(1000);
        for (id, port) in self.ports.iter_enumerated() {
            // Each packet's time is rounded to a picosecond.
            let rounding = 0.5 / port.packet_time().max(1.0);
            let per_byte = self.fabric.rate(self.link(id)).picos_per_byte() / self.pooled_links(id);
            let needed = port.bytes as f64 * per_byte * (1.0 - rounding - TOLERANCE);
            let needed = Duration::from_picos(needed);
            if needed > now.max(port.free_at).elapsed() + SLACK {
                let link = self.name(id);
                return Err(self_check_failed(format!(
                    "{link} carried {needed} of traffic in {now}"
                )));
            }
        }
        Ok(())
    }
}
