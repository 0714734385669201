//! The ports in use: the link that each stands for, and which of them the present step involves.

use super::claims::{Claims, Guard};
use super::gauge::{Gauge, Reading};
use super::{Load, Port, Response, Service};
use crate::engine::flow::step::{Step, later, sooner};
use crate::event::id_type;
use crate::fabric::Fabric;
use crate::scenario::FlowControl;
use crate::topology::{DeviceKind, LinkId, Topology};
use crate::units::Instant;
use smallvec::SmallVec;
use std::ops::{Index, IndexMut};
use typed_index_collections::TiVec;

id_type! {
    /// The sending end of a link or of a pool of like links, or the queue of a connection.
    pub(crate) struct PortId;
}

id_type! {
    struct ConnectionId;
}

/// Stands for the rate of a link that has no limit, so that all arithmetic stays finite.
const BOUNDLESS_RATE: f64 = 1e24;

/// A port's link under the present conditions.
pub(crate) struct Link {
    /// A pool goes by its first link. The queue of a connection has none.
    pub(crate) id: Option<LinkId>,
    /// Seconds per byte, over all links of the pool.
    pub(crate) byte_s: f64,
    /// Seconds per byte on one of those links.
    pub(crate) link_byte_s: f64,
    pub(crate) latency_s: f64,
    pub(crate) return_latency_s: f64,
    pub(crate) is_impaired: bool,
}

impl Link {
    fn new(fabric: &Fabric<'_>, id: LinkId, now: Instant) -> Self {
        let link_byte_s = 1.0 / fabric.rate_at(id, now).0.min(BOUNDLESS_RATE);
        Self {
            id: Some(id),
            byte_s: link_byte_s / f64::from(fabric.port_of(id).1),
            link_byte_s,
            latency_s: fabric.latency(id, now).seconds(),
            return_latency_s: fabric.latency(Topology::reverse(id), now).seconds(),
            is_impaired: fabric.impairments(id).next().is_some(),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Visits {
    /// The last step and the last solution that involved the port. Both counts may wrap round.
    step: u32,
    solution: u32,
    /// The bytes that stand in for transfers which have not told the port of their load.
    guessed_bytes: f32,
    /// The connection whose queue this port represents, if any.
    connection: Option<ConnectionId>,
    /// Whether the port's delay has changed since its users last read it.
    has_changed: bool,
}

/// The queue in which the streams of one connection within a node wait for the ports on its route.
struct Connection {
    most_rate: f64,
    route: SmallVec<[PortId; 4]>,
    /// The connection's load as the ports in `route` know it in the present step.
    posted: Load,
}

impl Connection {
    /// Tells the ports of the route what leaves the queue.
    fn post(&mut self, queue: PortId, step: Step, ports: &mut TiVec<PortId, Port>) {
        let bytes = ports[queue].departed(step);
        let load = Load {
            bytes,
            response: Response {
                pressure: (bytes * bytes * step.per_s) as f32,
                ..Response::default()
            },
            ..Load::default()
        };
        for &port in &self.route {
            ports[port].load.replace(&self.posted, &load);
        }
        self.posted = load;
    }
}

pub(crate) struct Ports<'a> {
    fabric: &'a Fabric<'a>,
    ports: TiVec<PortId, Port>,
    links: TiVec<PortId, Link>,
    pub(crate) claims: Claims,
    pub(crate) gauges: TiVec<PortId, Gauge>,
    connections: TiVec<ConnectionId, Connection>,
    by_link: Vec<Option<PortId>>,
    /// When an impairment last began or ended.
    pub(crate) as_of: Instant,
    in_step: Vec<PortId>,
    in_solution: Vec<PortId>,
    connections_in_solution: Vec<(PortId, ConnectionId)>,
    solution: u32,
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

impl<'a> Ports<'a> {
    pub(crate) fn new(fabric: &'a Fabric<'a>) -> Self {
        Self {
            fabric,
            ports: TiVec::new(),
            links: TiVec::new(),
            claims: Claims::default(),
            gauges: TiVec::new(),
            connections: TiVec::new(),
            by_link: vec![None; fabric.topology.graph.edge_count()],
            as_of: Instant::START,
            in_step: Vec::new(),
            in_solution: Vec::new(),
            connections_in_solution: Vec::new(),
            solution: 0,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.ports.len()
    }

    #[inline]
    pub(crate) fn link(&self, id: PortId) -> &Link {
        &self.links[id]
    }

    /// Notes a route through a port, and another port that carries all that the route brings it.
    #[inline]
    pub(crate) fn note_guard(&mut self, id: PortId, guard: Option<PortId>) {
        let known = self.claims.guard(id);
        if known == Guard::None || Some(known) == guard.map(Guard::Port) {
            return;
        }
        let link = &self.links[id];
        let guards =
            |guard: &Link| !guard.is_impaired && !link.is_impaired && guard.byte_s >= link.byte_s;
        let guard = guard.filter(|&guard| known == Guard::Unknown && guards(&self.links[guard]));
        let safe_rate = self.ports[id].safe_rate();
        let guard = guard.filter(|_| safe_rate > 0.0);
        self.claims
            .set_limits(id, guard.map_or(Guard::None, Guard::Port), safe_rate);
    }

    /// The wait at a port at the start of a step.
    pub(crate) fn start_wait_s(&self, id: PortId, step: u32) -> f64 {
        let port = &self.ports[id];
        port.start_wait_s * f64::from(step.wrapping_sub(port.visits.step) <= 1)
    }

    /// The port that serves a link, if anything has used it.
    pub(crate) fn of_link(&self, link: LinkId) -> Option<PortId> {
        self.by_link[self.fabric.port_of(link).0.index()]
    }

    /// The port that serves a link.
    #[inline]
    pub(crate) fn open(&mut self, link: LinkId) -> PortId {
        match self.by_link[link.index()] {
            Some(id) => id,
            None => self.open_new(link),
        }
    }

    fn open_new(&mut self, link: LinkId) -> PortId {
        let (first, _) = self.fabric.port_of(link);
        let id = self.by_link[first.index()].unwrap_or_else(|| {
            let link = Link::new(self.fabric, first, self.as_of);
            self.add(self.port_for(first, &link), link)
        });
        self.by_link[first.index()] = Some(id);
        self.by_link[link.index()] = Some(id);
        id
    }

    fn add(&mut self, port: Port, link: Link) -> PortId {
        self.claims.add_port(port.safe_rate());
        self.gauges.push(Gauge::default());
        self.links.push(link);
        self.ports.push_and_get_key(port)
    }

    fn port_for(&self, id: LinkId, link: &Link) -> Port {
        let fabric = self.fabric;
        let topology = &fabric.topology;
        let is_fabric = topology.graph[id].kind.is_fabric();
        let sender = topology.graph[topology.ends(id).0].kind;
        let forwards = matches!(sender, DeviceKind::Switch { .. }) || topology.nics_forward;
        let service = if is_fabric && forwards {
            Service::InOrder
        } else {
            Service::InTurns
        };
        let port = Port::new(service, self.capacity(id, link));
        if !is_fabric || !fabric.has_buffers {
            return port;
        }
        let thresholds = fabric.thresholds(id).times(fabric.port_of(id).1.into());
        match fabric.scenario.transport.flow_control {
            FlowControl::None => port,
            FlowControl::Pfc => port.with_flow_control(thresholds.pause, 0.0),
            FlowControl::Credit => {
                port.with_flow_control(thresholds.buffer, link.latency_s + link.return_latency_s)
            }
        }
    }

    /// Under flow control, a stalled NIC stops the link that leads to it.
    fn capacity(&self, id: LinkId, link: &Link) -> f64 {
        let has_flow_control = self.fabric.scenario.transport.flow_control != FlowControl::None;
        if link.is_impaired && has_flow_control && self.fabric.is_stalled(id, self.as_of) {
            return 0.0;
        }
        1.0 / link.byte_s
    }

    /// Adds the queue of a connection within a node, which is served at its share of these ports.
    pub(crate) fn open_connection(&mut self, byte_s: f64, route: SmallVec<[PortId; 4]>) -> PortId {
        let most_rate = sooner(1.0 / byte_s, BOUNDLESS_RATE);
        let link = Link {
            id: None,
            byte_s,
            link_byte_s: byte_s,
            latency_s: 0.0,
            return_latency_s: 0.0,
            is_impaired: false,
        };
        let id = self.add(Port::new(Service::InOrder, most_rate), link);
        self.ports[id].visits.connection = Some(self.connections.next_key());
        self.connections.push(Connection {
            most_rate,
            route,
            posted: Load::default(),
        });
        id
    }

    /// Takes up the impairments that are active now.
    pub(crate) fn follow_clock(&mut self, now: Instant) {
        self.as_of = now;
        for port in self.links.keys() {
            if let Some(id) = self.links[port].id.filter(|_| self.links[port].is_impaired) {
                let link = Link::new(self.fabric, id, now);
                let capacity = self.capacity(id, &link);
                self.ports[port].set_capacity(capacity);
                self.links[port] = link;
                self.claims
                    .set_limits(port, Guard::None, self.ports[port].safe_rate());
            }
        }
    }

    /// Begins to solve the step for some of its transfers.
    pub(crate) fn begin_solution(&mut self) {
        self.solution = self.solution.wrapping_add(1);
        self.in_solution.clear();
        self.connections_in_solution.clear();
    }

    /// Involves the bottlenecks of all live transfers.
    pub(crate) fn involve_bottlenecks(&mut self, step: Step) {
        for id in self.claims.followed().to_vec() {
            self.involve(id, step, true);
        }
    }

    /// Involves a port in the solution, which `is_whole` if all live transfers take part.
    #[inline]
    pub(crate) fn involve(&mut self, id: PortId, step: Step, is_whole: bool) {
        let visits = &mut self.ports[id].visits;
        if visits.solution == self.solution {
            return;
        }
        visits.solution = self.solution;
        match visits.connection {
            Some(connection) => self.involve_connection(id, connection, step, is_whole),
            None => self.in_solution.push(id),
        }
        let port = &mut self.ports[id];
        if port.visits.step != step.number {
            if port.visits.step.wrapping_add(1) != step.number {
                port.reset();
                self.gauges[id].bytes = 0.0;
            }
            port.visits.step = step.number;
            port.visits.guessed_bytes = 0.0;
            self.in_step.push(id);
            if !is_whole {
                // A late transfer has made it a bottleneck, so its other users have not told it.
                port.visits.guessed_bytes = self.claims.usual_rate(id) * step.length_s() as f32;
                port.load.bytes += f64::from(port.visits.guessed_bytes);
            }
        } else if is_whole {
            port.load.bytes -= f64::from(std::mem::take(&mut port.visits.guessed_bytes));
        } else {
            return;
        }
        port.guess(step);
    }

    fn involve_connection(
        &mut self,
        id: PortId,
        connection: ConnectionId,
        step: Step,
        is_whole: bool,
    ) {
        self.connections_in_solution.push((id, connection));
        if self.ports[id].visits.step != step.number {
            self.connections[connection].posted = Load::default();
        }
        for port in self.connections[connection].route.clone() {
            self.involve(port, step, is_whole);
        }
    }

    /// Adjusts the ports of the solution to their loads. Returns whether any has changed by more
    /// than `tolerance`.
    pub(crate) fn adjust(&mut self, step: Step, tolerance: f64) -> bool {
        let mut has_any_changed = false;
        for &(id, connection) in &self.connections_in_solution {
            self.connections[connection].post(id, step, &mut self.ports);
        }
        for &id in &self.in_solution {
            let has_changed = self.ports[id].adjust(step) > tolerance;
            self.ports[id].visits.has_changed = has_changed;
            has_any_changed |= has_changed;
        }
        for &(id, connection) in &self.connections_in_solution {
            let connection = &mut self.connections[connection];
            let route = connection.route.iter();
            let turn_s = route
                .clone()
                .map(|&port| self.ports[port].delay.turn_s)
                .fold(0.0, later);
            let mut has_changed = route
                .clone()
                .any(|&port| self.ports[port].visits.has_changed);
            let queue = &mut self.ports[id];
            queue.set_capacity(sooner(connection.most_rate, 1.0 / turn_s));
            queue.delay.turn_s = turn_s;
            has_changed |= queue.adjust(step) > tolerance;
            connection.post(id, step, &mut self.ports);
            self.ports[id].visits.has_changed = has_changed;
            has_any_changed |= has_changed;
        }
        has_any_changed
    }

    #[inline]
    pub(crate) fn has_changed(&self, id: PortId) -> bool {
        self.ports[id].visits.has_changed
    }

    pub(crate) fn in_step(&self) -> &[PortId] {
        &self.in_step
    }

    /// Reads the queues at the end of the step.
    pub(crate) fn gauge(&mut self, step: Step) -> Reading {
        let mut reading = Reading::NO_QUEUES;
        for &id in &self.in_step {
            let port = &self.ports[id];
            if port.delay.wait_s == 0.0 && port.start_wait_s == 0.0 && port.buffer.is_infinite() {
                continue;
            }
            self.gauges[id].read(port, step, &mut reading);
        }
        reading
    }

    /// Ends the step. Returns whether any port has served anything in it.
    pub(crate) fn commit(&mut self, step: Step) -> bool {
        let mut has_served = false;
        for id in self.in_step.drain(..) {
            let port = &mut self.ports[id];
            has_served |= port.departed(step) >= 1.0;
            port.commit(step);
        }
        has_served
    }
}
