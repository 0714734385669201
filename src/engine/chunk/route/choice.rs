//! The routes of one connection, and which of them its next chunk takes.

use super::loss::Losses;
use super::{HopId, Hops, Route, Segments};
use crate::engine::chunk::port::{PortId, Ports};
use crate::event::Key;
use crate::fabric::{Fabric, Paths};
use crate::scenario::Routing;
use crate::topology::{Ends, LinkId};
use crate::units::Instant;
use smallvec::SmallVec;
use std::cmp::Ordering;
use std::ops::{Index, IndexMut};

/// A route's place among those of its connection.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct RouteIndex(u16);

/// There are none if the way between the ends costs nothing.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Routes {
    /// A route that is in use. Unless the connection is spread, it is the only one.
    pub(crate) main: RouteIndex,
    /// The route of the next chunk.
    pub(crate) next: RouteIndex,
    is_spread: bool,
    /// Whether the routes in use leave by different ports.
    pub(crate) has_several_exits: bool,
    /// Whether an impairment on any of them begins or ends during the run.
    pub(crate) meets_changes: bool,
    /// A route that is left after a fault stays, for the trains that are still on it.
    list: SmallVec<[Route; 1]>,
}

impl Index<RouteIndex> for Routes {
    type Output = Route;

    #[inline]
    fn index(&self, index: RouteIndex) -> &Route {
        &self.list[usize::from(index.0)]
    }
}

impl IndexMut<RouteIndex> for Routes {
    #[inline]
    fn index_mut(&mut self, index: RouteIndex) -> &mut Route {
        &mut self.list[usize::from(index.0)]
    }
}

impl Routes {
    /// The one route of a connection within a node.
    pub(crate) fn only(route: Route) -> Self {
        let mut routes = Self::default();
        routes.list.push(Route {
            share: 1.0,
            ..route
        });
        routes
    }

    #[inline]
    pub(crate) fn all(&self) -> &[Route] {
        &self.list
    }

    #[inline]
    pub(crate) fn all_mut(&mut self) -> &mut [Route] {
        &mut self.list
    }

    pub(crate) fn in_use(&self) -> impl Iterator<Item = &Route> {
        self.list.iter().filter(|route| route.is_in_use())
    }

    #[inline]
    pub(crate) fn main(&self) -> &Route {
        &self[self.main]
    }

    #[inline]
    pub(crate) fn next(&self) -> &Route {
        &self[self.next]
    }

    /// Whether a hop leads from the sending GPU to its NIC.
    pub(crate) fn is_fetch(&self, hop: HopId) -> bool {
        let mut routes = self.list.iter();
        routes.any(|route| (route.fetch..route.wire).contains(&hop))
    }

    /// Whether several routes are in use.
    #[inline]
    pub(crate) fn is_spread(&self) -> bool {
        self.is_spread
    }

    /// The share of the connection's packets that its links lose.
    pub(crate) fn loss(&self) -> f64 {
        let losses = self
            .list
            .iter()
            .map(|route| route.share * route.losses.end_to_end());
        losses.sum()
    }

    /// The route, in use or not, whose wire hops are these links.
    fn find(
        &self,
        links: &[LinkId],
        fabric: &Fabric<'_>,
        hops: &Hops,
        ports: &Ports<'_>,
    ) -> Option<usize> {
        let wanted = || links.iter().map(|&link| fabric.port_of(link).0);
        self.list.iter().position(|route| {
            let taken = route.wire_hops().map(|hop| ports.link(hops[hop].port));
            taken.eq(wanted())
        })
    }

    /// Whether each of these paths has its share already.
    pub(crate) fn follows(
        &self,
        paths: &Paths,
        fabric: &Fabric<'_>,
        hops: &Hops,
        ports: &Ports<'_>,
    ) -> bool {
        paths.iter().all(|path| {
            let index = self.find(&path.links, fabric, hops, ports);
            index.is_some_and(|index| self.list[index].share == path.share)
        })
    }

    /// Gives these paths between the NICs their shares, and all other routes none.
    ///
    /// Returns `None` if a GPU cannot reach its NIC.
    pub(crate) fn take_paths(
        &mut self,
        paths: &Paths,
        ends: Ends,
        loss_key: Key,
        hops: &mut Hops,
        ports: &mut Ports<'_>,
        now: Instant,
    ) -> Option<()> {
        let fabric = ports.fabric();
        let (exit, entry) = ends.nics?;
        let fetch = fabric.inner_links(ends.from, exit)?;
        let store = fabric.inner_links(entry, ends.to)?;
        for route in &mut self.list {
            route.share = 0.0;
        }
        for path in paths {
            let known = self.find(&path.links, fabric, hops, ports);
            let index = known.unwrap_or(self.list.len());
            if known.is_none() {
                let segments = Segments {
                    fetch: &fetch,
                    wire: &path.links,
                    store: &store,
                };
                let key = loss_key.with(index as u64);
                let mut route = Route::lay(&segments, key, fabric, hops, ports, now);
                if fabric.spares(ends.nics) {
                    route.losses = Losses::default();
                }
                self.list.push(route);
            }
            self.list[index].share += path.share;
            self.main = RouteIndex(index as u16);
        }
        self.is_spread = self.main().share < 1.0 - 1e-9;
        Some(())
    }

    /// Lets the routes take their turns in order, from the one that the hash picks. Connections
    /// that share the planes then fall into step, as they do packet by packet.
    pub(crate) fn start_turns(&mut self, hash: Key) {
        let count = self.list.len();
        let first = hash.below(count);
        for (index, route) in self.list.iter_mut().enumerate() {
            let place = (index + count - first) % count;
            route.credit = -(place as f64) / count as f64;
        }
    }

    /// Takes up the ports' present condition. Returns the picoseconds per packet at which the GPU
    /// and its NIC can then feed the routes in use.
    pub(crate) fn retime(
        &mut self,
        ends: Ends,
        has_fetcher: bool,
        hops: &Hops,
        ports: &Ports<'_>,
        now: Instant,
    ) -> f64 {
        let fabric = ports.fabric();
        for route in &mut self.list {
            route.start = if has_fetcher { route.wire } else { route.fetch };
            route.retime(fabric, hops, ports, now);
            self.meets_changes |= route
                .hops()
                .any(|hop| ports.changes(ports.link(hops[hop].port)));
        }
        if self.list.is_empty() {
            return 0.0;
        }
        let main = self.main();
        if fabric.topology.graph[ends.from].node.is_none() {
            // A switch that sums sends over one cable of its pool.
            return main.source_time * ports.pooled_links(hops[main.wire].port);
        }
        if !self.is_spread {
            return main.source_time;
        }
        let mut exits: Vec<PortId> = self.in_use().map(|route| hops[route.wire].port).collect();
        exits.sort_unstable();
        exits.dedup();
        let rates = exits.iter().map(|&port| 1.0 / ports[port].packet_time());
        let rate = if fabric.topology.nics_forward {
            // A NIC with a cable to each neighbour still sends its own traffic at the rate of one.
            rates.fold(0.0, f64::max)
        } else {
            rates.sum()
        };
        let fetching = main
            .start
            .until(main.wire)
            .map(|hop| ports[hops[hop].port].packet_time());
        let line_time = fetching.fold(1.0 / rate, f64::max);
        self.has_several_exits = exits.len() > 1;
        line_time
    }

    /// Makes `next` the route that is owed the most. Under adaptive routing a shorter wait at the
    /// port where two routes part counts first, since a switch sees only its own queues.
    #[inline]
    pub(crate) fn choose_next(&mut self, hops: &Hops, ports: &Ports<'_>, now: Instant) {
        self.next = self.main;
        if !self.is_spread {
            return;
        }
        let is_adaptive = ports.fabric().scenario.fabric.routing == Routing::Adaptive;
        let preference = |one: &Route, other: &Route| {
            let mut by_wait = Ordering::Equal;
            if is_adaptive && let Some([port, other_port]) = one.parts_from(other, hops) {
                by_wait = ports.wait(port, now).cmp(&ports.wait(other_port, now));
            }
            by_wait.then(other.credit.total_cmp(&one.credit))
        };
        let in_use = (0..).zip(&self.list).filter(|(_, route)| route.is_in_use());
        if let Some((index, _)) = in_use.min_by(|(_, one), (_, other)| preference(one, other)) {
            self.next = RouteIndex(index);
        }
        if is_adaptive {
            // A switch does not make up later for the turns that a busy port has missed.
            for route in &mut self.list {
                route.credit = route.credit.clamp(-1.0, 1.0);
            }
        }
    }

    /// Charges packets to the route whose turn it is. `chunk` packets are one turn.
    #[inline]
    pub(crate) fn charge(&mut self, packets: u64, chunk: u32) {
        if !self.is_spread {
            return;
        }
        let turns = packets as f64 / f64::from(chunk);
        for route in &mut self.list {
            route.credit += route.share * turns;
        }
        let next = self.next;
        self[next].credit -= turns;
    }
}
