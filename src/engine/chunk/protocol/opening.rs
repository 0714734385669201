//! Opening and closing connections, and handing them messages.

use crate::engine::chunk::ChunkNetwork;
use crate::engine::chunk::connection::{Connection, Message, Pacer, Sender};
use crate::engine::chunk::event::Event;
use crate::engine::chunk::route::{Route, Routes, Segments};
use crate::engine::chunk::size::Conditions;
use crate::engine::keys;
use crate::engine::messages::{ConnectionId, Network, Outgoing, Report, Request};
use crate::error::Result;
use crate::event::Key;
use crate::fabric::Allowance;
use crate::units::{Duration, Instant};

impl ChunkNetwork<'_> {
    pub(crate) fn open_connection(&mut self, request: Request) -> Result<ConnectionId> {
        let Request {
            ends,
            name,
            opening,
            allowance,
        } = request;
        let transport = &self.fabric.scenario.transport;
        let header = if ends.nics.is_some() {
            transport.header.0
        } else {
            0
        };
        let pacer = Pacer::new(self.mtu as u32, header as u32);
        let sender = Sender::new(pacer);
        let id = self.connections.next_id();
        let routing_hash = name.routing_hash(self.key);
        let loss_key = name.loss_key(self.key, opening);
        self.connections
            .insert(Connection::new(id, ends, sender, routing_hash, loss_key));
        if self.lay_first_routes(id, allowance).is_none() {
            return Err(self.fabric.topology.no_route(ends));
        }
        self.retime(id);
        if let Some(nics) = ends.nics {
            self.equip_for_fabric(id);
            self.queue_pairs
                .add(name, nics.into(), transport.queue_pairs * allowance.bundled);
        }
        Ok(id)
    }

    /// Returns `None` if the cluster as built has no route.
    fn lay_first_routes(&mut self, id: ConnectionId, allowance: Allowance) -> Option<()> {
        let now = self.now();
        let connection = &mut self.connections[id];
        let ends = connection.ends;
        let hops = &mut self.hops;
        let ports = &mut self.ports;
        let Some((from, to)) = ends.nics else {
            connection.set_limits(self.fabric.connection_limits(ends, &[], allowance));
            let wire = self.fabric.inner_links(ends.from, ends.to)?;
            if !wire.is_empty() {
                let segments = Segments {
                    fetch: &[],
                    wire: &wire,
                    store: &[],
                };
                let route = Route::lay(&segments, Key::default(), self.fabric, hops, ports, now);
                connection.routes = Routes::only(route);
            }
            return Some(());
        };
        let mut paths = self.router.paths(from, to, connection.routing_hash);
        if paths.is_empty() {
            // Where every path is down, the connection tries the usual one and times out.
            paths = self
                .router
                .paths_as_built(from, to, connection.routing_hash);
        }
        if paths.is_empty() {
            return None;
        }
        let limits = self.fabric.connection_limits(ends, &paths, allowance);
        connection.set_limits(limits);
        self.traffic.limits.add(limits);
        connection
            .routes
            .take_paths(&paths, ends, connection.loss_key, hops, ports, now)?;
        connection.routes.start_turns(connection.routing_hash);
        Some(())
    }

    /// Gives a connection between NICs its loss recovery.
    fn equip_for_fabric(&mut self, id: ConnectionId) {
        let fabric = self.fabric;
        let transport = &fabric.scenario.transport;
        let connection = &mut self.connections[id];
        let loss = connection.routes.loss();
        self.traffic.worst_path_loss = self.traffic.worst_path_loss.max(loss);
        // After a reroute any connection may find itself on any link.
        if loss > 0.0 || fabric.has_outages() {
            connection
                .sender
                .prepare_for_loss(transport, connection.timeout);
            connection.receiver.prepare_for_loss(transport.recovery);
        }
    }

    /// Takes up the ports' present condition.
    pub(super) fn retime(&mut self, id: ConnectionId) {
        let now = self.now();
        let connection = &mut self.connections[id];
        debug_assert!(!connection.has_claim && connection.wholes_under_way == 0);
        let line_time = connection.routes.retime(
            connection.ends,
            connection.fetcher.is_some(),
            &self.hops,
            &self.ports,
            now,
        );
        connection.sender.pacer.set_port_time(line_time);
        if !connection.is_idle() {
            self.claim_ports(id);
            self.connections[id].wake_at(now, &mut self.queue);
        }
    }

    /// Frees a connection, unless needless resends of it are still under way.
    pub(crate) fn close_connection(&mut self, id: ConnectionId) {
        let connection = &self.connections[id];
        let is_quiet = connection.flights.is_all_received() && !connection.sender.awaits_turn;
        if !connection.is_idle() || !is_quiet {
            return;
        }
        self.release_ports(id);
        self.flush_counters(id);
        let mut connection = self.connections.remove(id);
        while let Some(flight) = connection.flights.unlink_oldest(&mut self.flights) {
            self.flights.remove(flight);
        }
        for route in connection.routes.all() {
            self.hops.vacate(route.fetch, route.end);
        }
    }

    /// Adds what the connection has counted to the run's counters.
    pub(crate) fn flush_counters(&mut self, id: ConnectionId) {
        let connection = &mut self.connections[id];
        for route in connection.routes.all_mut() {
            route.flush_counters(&self.hops, &mut self.ports);
        }
        if self.traffic.wants_observations()
            && let Some(observation) = connection.observation(&self.hops, &self.ports)
        {
            self.traffic.observations.push(observation);
        }
    }

    /// Queues a message behind the connection's others, and sends what may go now.
    pub(crate) fn enqueue(&mut self, id: ConnectionId, outgoing: Outgoing) {
        let now = self.now();
        let connection = &mut self.connections[id];
        let routes = connection.routes.all().len();
        if routes == 0 {
            // The way costs nothing, so only the software takes time.
            self.traffic.deliver(outgoing.bytes);
            let receiver = &mut connection.receiver;
            receiver.delivered_at = receiver.delivered_at.max(now + outgoing.delay);
            let delivery = Event::Report(Report::Delivered(outgoing.transfer));
            self.queue.push(receiver.delivered_at, delivery);
            return;
        }
        let conditions = Conditions {
            spread_over: connection.routes.is_spread().then_some(routes),
            window_packets: connection.sender.window_packets(),
        };
        let packets = outgoing.packets(self.mtu);
        let chunk = self
            .sizes
            .of_message(outgoing.transfer_bytes, outgoing.shape, conditions);
        let message_id = self.messages.next_id();
        self.messages.insert(Message {
            connection: id,
            next: None,
            psns: connection.sender.accept(message_id, packets),
            chunk,
            last_payload: outgoing.last_payload(self.mtu),
            awaits_pause: outgoing.pause > Duration::ZERO,
            missing_packets: packets,
            missing_bytes: outgoing.bytes,
            stored_at: Instant::START,
            key: keys::jitter_key(self.key, outgoing.key),
            delay: outgoing.delay,
            pause: outgoing.pause,
            transfer: outgoing.transfer,
        });
        if connection.is_idle() {
            connection.tally.begin_busy_period(now);
        }
        connection.messages.push(message_id, &mut self.messages);
        let has_claim = connection.has_claim;
        self.protect_if_short(id, &outgoing, chunk);
        if !has_claim {
            self.claim_ports(id);
        }
        self.try_to_send(id);
    }

    /// Tells a short message's ports of it, so that other connections' chunks shrink there.
    #[inline]
    fn protect_if_short(&mut self, id: ConnectionId, message: &Outgoing, chunk: u32) {
        let now = self.now();
        let connection = &self.connections[id];
        if connection.routes.has_several_exits {
            self.sizes.note_turn_of_one_chunk(chunk);
        }
        let line_time = connection.sender.pacer.line_time;
        let latency = connection.routes.main().one_way() + message.delay;
        let Some(short) = self
            .sizes
            .note_message(message, chunk, line_time, latency, now)
        else {
            return;
        };
        for hop in connection.routes.in_use().flat_map(Route::hops) {
            let port = self.hops[hop].port;
            let packet_time = self.ports[port].packet_time();
            self.ports.loads[port].note_short_message(short, packet_time);
        }
    }
}
