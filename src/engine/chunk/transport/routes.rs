//! Which routes a connection has, and which one its next chunk takes.

use crate::engine::chunk::Network;
use crate::engine::chunk::route::{Legs, Route};
use crate::event::Key;
use crate::fabric::Paths;
use crate::scenario::Routing;
use crate::topology::{DeviceId, LinkId};
use crate::units::Duration;
use smallvec::SmallVec;

impl Network<'_> {
    pub(in crate::engine::chunk) fn inside(
        &self,
        from: DeviceId,
        to: DeviceId,
    ) -> Option<SmallVec<[LinkId; 4]>> {
        Some(
            self.fabric
                .topology
                .inner_path(from, to)?
                .filter(|&link| !self.fabric.is_free(link))
                .collect(),
        )
    }

    /// Gives a new connection its routes, if the cluster as built has any.
    pub(super) fn lay_first_routes(&mut self, id: u32) -> Option<()> {
        let (ends, hash) = (self.connections[id].ends, self.connections[id].hash);
        if let Some((from, to)) = ends.nics {
            // Where every path is down, the connection tries the usual one and times out.
            let paths = Some(self.router.paths(from, to, hash)).filter(|paths| !paths.is_empty());
            let paths = paths.or_else(|| {
                Some(self.router.paths_as_built(from, to, hash)).filter(|paths| !paths.is_empty())
            })?;
            return self.take_paths(id, &paths);
        }
        let wire = self.inside(ends.from, ends.to)?;
        if !wire.is_empty() {
            let route = self.lay_route(
                id,
                &Legs {
                    fetch: &[],
                    wire: &wire,
                    store: &[],
                },
                1.0,
                Key::default(),
            );
            self.connections[id].routes.push(route);
        }
        Some(())
    }

    /// The route, in use or not, whose wire hops are this path's.
    fn route_along(&self, id: u32, links: &[LinkId]) -> Option<usize> {
        let link_of = |hop: u32| self.ports.uses[self.hops.hot[hop as usize].port as usize].link;
        let is_along = |route: &Route| {
            (route.wire..route.host)
                .map(link_of)
                .eq(links.iter().map(|&link| self.fabric.port_of(link).0))
        };
        self.connections[id].routes.iter().position(is_along)
    }

    /// Old routes stay, with no share, for the trains that are still on them.
    fn take_paths(&mut self, id: u32, paths: &Paths) -> Option<()> {
        let ends = self.connections[id].ends;
        let (fetch, store) = (
            self.inside(ends.from, ends.nics?.0)?,
            self.inside(ends.nics?.1, ends.to)?,
        );
        self.connections[id]
            .routes
            .iter_mut()
            .for_each(|route| route.share = 0.0);
        for path in paths {
            let index = self.route_along(id, &path.links).unwrap_or_else(|| {
                let (index, legs) = (
                    self.connections[id].routes.len(),
                    Legs {
                        fetch: &fetch,
                        wire: &path.links,
                        store: &store,
                    },
                );
                let route =
                    self.lay_route(id, &legs, 0.0, self.connections[id].luck.with(index as u64));
                self.connections[id].routes.push(route);
                index
            });
            let connection = &mut self.connections[id];
            connection.routes[index].share += path.share;
            connection.main_route = index as u16;
        }
        let connection = &mut self.connections[id];
        connection.is_spread =
            connection.routes[usize::from(connection.main_route)].share < 1.0 - 1e-9;
        Some(())
    }

    pub(in crate::engine::chunk) fn move_to_new_routes(&mut self, id: u32) {
        let Some((from, to)) = self.connections[id].ends.nics else {
            return;
        };
        let paths = self.router.paths(from, to, self.connections[id].hash);
        let routes = &self.connections[id].routes;
        let is_in_use = |links: &[LinkId], share: f64| {
            self.route_along(id, links)
                .is_some_and(|index| routes[index].share == share)
        };
        if paths.iter().all(|path| is_in_use(&path.links, path.share)) {
            return;
        }
        self.break_express(id);
        self.release_ports(id);
        self.take_paths(id, &paths);
        self.refresh_connection(id);
    }

    /// Takes up the ports' present condition. The connection holds no claim and has no whole message under way.
    pub(in crate::engine::chunk) fn refresh_connection(&mut self, id: u32) {
        for index in 0..self.connections[id].routes.len() {
            self.time_route(id, index);
        }
        let line_time = self.line_time(id);
        let connection = &mut self.connections[id];
        (connection.line_time, connection.packet_time) = (line_time, line_time);
        if !connection.is_idle() {
            self.claim_ports(id);
            self.wake_at(id, self.now());
        }
    }

    /// The picoseconds per packet at which the GPU and NIC can feed the routes in use.
    fn line_time(&self, id: u32) -> f64 {
        let (connection, topology) = (&self.connections[id], &self.fabric.topology);
        let Some(main) = connection.routes.get(usize::from(connection.main_route)) else {
            return 0.0;
        };
        let port_of = |hop: u32| self.hops.hot[hop as usize].port as usize;
        if topology.graph[connection.ends.from].node.is_none() {
            // A switch that sums sends over one cable of its pool.
            return main.source_time
                * f64::from(
                    self.fabric
                        .port_of(self.ports.uses[port_of(main.wire)].link)
                        .1,
                );
        }
        if !connection.is_spread {
            return main.source_time;
        }
        let mut exits: Vec<usize> = connection
            .routes
            .iter()
            .filter(|route| route.share > 0.0)
            .map(|route| port_of(route.wire))
            .collect();
        exits.sort_unstable();
        exits.dedup();
        let rates = exits
            .iter()
            .map(|&port| 1.0 / self.ports.hot[port].packet_time());
        // A NIC with a cable to each neighbour still sends its own traffic at the rate of one.
        let rate = if topology.nics_forward {
            rates.fold(0.0, f64::max)
        } else {
            rates.sum()
        };
        (main.first..main.wire)
            .map(|hop| self.ports.hot[port_of(hop)].packet_time())
            .fold(1.0 / rate, f64::max)
    }

    /// The route that is owed the most; under adaptive routing, of those with the shortest wait.
    #[inline]
    pub(super) fn choose_route(&self, id: u32) -> u16 {
        let connection = &self.connections[id];
        if !connection.is_spread {
            return connection.main_route;
        }
        let is_adaptive = self.fabric.scenario.fabric.routing == Routing::Adaptive;
        let wait = |hop: u32| {
            let index = self.hops.hot[hop as usize].port as usize;
            let port = &self.ports.hot[index];
            (port.free - self.now())
                + Duration::from_picos(self.ports.queued_bytes(index) * port.per_byte)
        };
        let wait = |route: &Route| {
            if is_adaptive {
                (route.wire..route.host).map(wait).sum()
            } else {
                Duration::ZERO
            }
        };
        let in_use = connection
            .routes
            .iter()
            .enumerate()
            .filter(|(_, route)| route.share > 0.0);
        let best = in_use
            .map(|(index, route)| (wait(route), -route.credit, index))
            .min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        best.map_or(connection.main_route, |(_, _, index)| index as u16)
    }
}
