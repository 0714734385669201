//! Impairments that start and end: links that go down, flap or degrade, and the routes round them.

use crate::engine::chunk::ChunkNetwork;
use crate::engine::chunk::connection::Connection;
use crate::engine::chunk::event::Event;
use crate::engine::chunk::port::PortId;
use crate::engine::chunk::route::Route;
use crate::engine::messages::{ConnectionId, Network};
use crate::units::Instant;

/// A packet is expected to wait behind no more than this many windows.
const WINDOWS_BEFORE_CHANGE: u64 = 4;

impl ChunkNetwork<'_> {
    /// Routing knows from the start of what is down from the start.
    pub(crate) fn schedule_faults(&mut self) {
        let impairments = &self.fabric.scenario.impairments;
        if impairments.iter().any(|impairment| impairment.down) {
            self.router.avoid_links_down_at(Instant::START);
        }
        self.schedule_next_change();
    }

    fn schedule_next_change(&mut self) {
        let next = self.fabric.scenario.next_change(self.now());
        self.next_change = next.unwrap_or(Instant::NEVER);
        if let Some(at) = next {
            self.queue.push(at, Event::Change);
        }
    }

    /// Whether what the connection sends now may still be under way when one of its links changes.
    #[inline]
    pub(crate) fn is_near_change(&self, connection: &Connection) -> bool {
        if !connection.routes.meets_changes {
            return false;
        }
        let in_queues = connection.sender.window_time() * WINDOWS_BEFORE_CHANGE;
        self.next_change <= self.now() + connection.routes.main().round_trip() + in_queues
    }

    pub(crate) fn change_conditions(&mut self) {
        let now = self.now();
        let scenario = self.fabric.scenario;
        // A flap that goes on for ever must not keep a stuck run alive.
        let awaits_end_of_stall =
            || self.ports.stalls().next().is_some() && !self.is_stalled_for_good();
        let may_move = !self.queue.is_empty() || awaits_end_of_stall();

        let changes = |port: &PortId| self.ports.changes(self.ports.link(*port));
        let ports: Vec<PortId> = self.ports.ids().filter(changes).collect();
        let affected = self.connections_through(&ports);
        for &id in &affected {
            self.break_up_wholes(id);
            self.release_ports(id);
        }
        for &port in &ports {
            self.ports.set_condition(port, now);
        }
        for &id in &affected {
            self.retime(id);
        }
        for &port in &ports {
            self.review_hindrance(port);
        }
        if scenario.link_goes_down_or_up_at(now) {
            self.queue.push(
                now + scenario.fabric.reroute_after,
                Event::Reroute { as_of: now },
            );
        }
        if may_move {
            self.schedule_next_change();
        }
    }

    /// `ports` are sorted.
    fn connections_through(&self, ports: &[PortId]) -> Vec<ConnectionId> {
        let mut found = Vec::new();
        for (id, connection) in self.connections.iter() {
            let mut hops = connection.routes.all().iter().flat_map(Route::hops);
            if hops.any(|hop| ports.binary_search(&self.hops[hop].port).is_ok()) {
                found.push(id);
            }
        }
        found
    }

    /// Routing learns which links were down a while ago, and connections take the paths it finds.
    pub(crate) fn reroute(&mut self, as_of: Instant) {
        self.router.avoid_links_down_at(as_of);
        for id in self.connections.ids() {
            self.move_to_new_routes(id);
        }
    }

    /// A connection for which no path is left keeps its routes.
    fn move_to_new_routes(&mut self, id: ConnectionId) {
        let connection = &self.connections[id];
        let Some((from, to)) = connection.ends.nics else {
            return;
        };
        let paths = self.router.paths(from, to, connection.routing_hash);
        if connection
            .routes
            .follows(&paths, self.fabric, &self.hops, &self.ports)
        {
            return;
        }
        self.break_up_wholes(id);
        self.release_ports(id);
        let connection = &mut self.connections[id];
        connection.routes.take_paths(
            &paths,
            connection.ends,
            connection.loss_key,
            &mut self.hops,
            &mut self.ports,
            self.queue.now(),
        );
        self.retime(id);
    }
}
