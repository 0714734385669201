//! A connection's way from GPU to GPU, boiled down to its ports and a few figures.

use super::port::{LoadSum, PortId, Ports};
use crate::engine::{ConnectionName, WidestLimits};
use crate::error::Result;
use crate::event::Key;
use crate::fabric::{Allowance, Fabric, Paths, Router};
use crate::scenario::{FlowControl, Routing};
use crate::topology::{Ends, LinkId};
use crate::units::{Duration, Instant};
use smallvec::SmallVec;

/// Where on a route a port lies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    /// Within the sender's node, or on a route that never leaves it.
    Inside,
    /// The sending NIC, where connections take turns.
    Nic,
    /// A switch, where packets queue in the order that they came.
    Switch,
    /// Behind the receiving NIC, which passes on nothing twice.
    Store,
}

impl Place {
    pub(super) fn is_fabric(self) -> bool {
        matches!(self, Self::Nic | Self::Switch)
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Hop {
    pub(super) port: PortId,
    /// The share of the connection's packets that cross it.
    pub(super) share: f32,
    pub(super) place: Place,
    /// How many fabric links come before it on its path. In the sender's node it is zero, and in the
    /// receiver's it is more than any.
    pub(super) depth: u16,
}

/// A delay that each message draws.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct JitterSource {
    /// Hops count from the first fabric link, as at the other levels.
    pub(super) hop: u32,
    pub(super) impairment: u32,
}

/// A link that lets nothing through at present.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Obstacle {
    Down(LinkId),
    /// The link loses every packet, or leads to a stalled NIC that drops them.
    Dropping(LinkId),
    /// The link leads to a stalled NIC under flow control, so nothing is lost and no sender times
    /// out.
    Paused(LinkId),
}

/// A connection that cannot send at present.
#[derive(Debug, Clone, Copy)]
pub(super) struct Blockage {
    pub(super) ends: Ends,
    pub(super) obstacle: Obstacle,
    /// The blocked connection's first timeout.
    pub(super) timeout: Duration,
    /// The share of its messages that the sender can send into the gap. Until then a NAK may still
    /// save the timeout.
    pub(super) window_share: f64,
}

/// What the impairments on a route do at present, beyond changing rates and latencies.
#[derive(Debug, Clone, Default)]
pub(super) struct Faults {
    /// The share of packets that are lost.
    pub(super) loss: f64,
    /// The share of packets with which a run of losses begins.
    pub(super) onset: f64,
    pub(super) jitter: SmallVec<[JitterSource; 6]>,
    pub(super) mean_jitter_s: f64,
    pub(super) obstacle: Option<Obstacle>,
}

#[derive(Debug, Clone)]
pub(super) struct Route {
    pub(super) ends: Ends,
    /// The hops of one path stand together. A port that several paths cross has a hop in each.
    pub(super) hops: SmallVec<[Hop; 10]>,
    /// The seconds per byte at its slowest port outside the fabric, and in the fabric.
    pub(super) host_byte_s: f64,
    pub(super) fabric_byte_s: f64,
    /// The seconds per byte at the NIC's own ports.
    pub(super) nic_byte_s: f64,
    /// The maximum send rate of the route's NIC, if it has one.
    pub(super) line_rate: f64,
    /// The latency of the route's longest path.
    pub(super) latency_s: f64,
    /// The seconds per byte of the first packet, which every hop stores before it forwards it.
    pub(super) forwarding_byte_s: f64,
    /// The round-trip time from the sender's NIC until the ACK is back, without queues.
    pub(super) round_trip_s: f64,
    pub(super) window_bytes: f64,
    /// The least seconds per byte of payload that the library allows.
    pub(super) library_byte_s: f64,
    /// The number of real connections in this bundle.
    pub(super) bundled: u32,
    pub(super) timeout: Duration,
    pub(super) faults: Option<Box<Faults>>,
}

impl Route {
    pub(super) fn mean_jitter_s(&self) -> f64 {
        let faults = self.faults.as_ref();
        faults.map_or(0.0, |faults| faults.mean_jitter_s)
    }

    pub(super) fn is_outer(&self) -> bool {
        self.ends.nics.is_some()
    }
}

/// The times of a run of links.
#[derive(Clone, Copy, Default)]
struct Stretch {
    latency_s: f64,
    return_latency_s: f64,
    byte_s: f64,
}

/// Finds routes under the present conditions.
pub(super) struct Routes<'a> {
    fabric: &'a Fabric<'a>,
    router: Router<'a>,
    key: Key,
    pub(super) ports: Ports<'a>,
    pub(super) limits: WidestLimits,
    /// Scratch space for the shares of a route's fabric ports.
    shares: LoadSum,
}

impl<'a> Routes<'a> {
    /// Routing knows from the start of what is down from the start.
    pub(super) fn new(fabric: &'a Fabric<'a>, key: Key) -> Self {
        let mut router = Router::new(fabric);
        if fabric.has_outages() {
            router.avoid_links_down_at(Instant::START);
        }
        Self {
            fabric,
            router,
            key,
            ports: Ports::new(fabric),
            limits: WidestLimits::default(),
            shares: LoadSum::default(),
        }
    }

    pub(super) fn avoid_links_down_at(&mut self, time: Instant) {
        self.router.avoid_links_down_at(time);
    }

    /// Finds the route between `ends`. Returns an error if the cluster as built has none.
    pub(super) fn find(
        &mut self,
        ends: Ends,
        name: ConnectionName,
        allowance: Allowance,
    ) -> Result<Route> {
        let route = self.try_to_find(ends, name, allowance);
        route.ok_or_else(|| self.fabric.topology.no_route(ends))
    }

    fn try_to_find(
        &mut self,
        ends: Ends,
        name: ConnectionName,
        allowance: Allowance,
    ) -> Option<Route> {
        let fabric = self.fabric;
        let transport = &fabric.scenario.transport;
        let mut route = Route {
            ends,
            hops: SmallVec::new(),
            host_byte_s: 0.0,
            line_rate: f64::INFINITY,
            fabric_byte_s: 0.0,
            nic_byte_s: 0.0,
            latency_s: 0.0,
            forwarding_byte_s: 0.0,
            round_trip_s: 0.0,
            window_bytes: 0.0,
            library_byte_s: 0.0,
            bundled: allowance.bundled,
            timeout: Duration::ZERO,
            faults: None,
        };
        let mut paths = SmallVec::new();
        let mut wire = Stretch::default();
        if let Some((exit, entry)) = ends.nics {
            route.line_rate = fabric.line_rate(exit, entry).0;
            let hash = name.routing_hash(self.key);
            paths = self.router.paths(exit, entry, hash);
            if paths.is_empty() {
                // Where every path is down, the connection tries the usual one and times out.
                paths = self.router.paths_as_built(exit, entry, hash);
            }
            if paths.is_empty() {
                return None;
            }
            if fabric.scenario.fabric.routing == Routing::Adaptive {
                self.spare_slow_links(&mut paths);
            }
            let fetch = fabric.inner_links(ends.from, exit)?;
            let first_hop = 0u32.wrapping_sub(fetch.len() as u32);
            let before = self.follow(&mut route, &fetch, Place::Inside, first_hop, 1.0);
            for path in &paths {
                let stretch = self.follow(&mut route, &path.links, Place::Nic, 0, path.share);
                if stretch.latency_s >= wire.latency_s {
                    wire = stretch;
                }
            }
            let store = fabric.inner_links(entry, ends.to)?;
            let first_hop = paths[0].links.len() as u32;
            let after = self.follow(&mut route, &store, Place::Store, first_hop, 1.0);
            route.latency_s = before.latency_s + after.latency_s + transport.nic_latency.seconds();
            route.forwarding_byte_s = before.byte_s + after.byte_s;
        } else {
            let links = fabric.inner_links(ends.from, ends.to)?;
            wire = self.follow(&mut route, &links, Place::Inside, 0, 1.0);
        }
        self.find_slowest_ports(&mut route);
        self.note_guards(&route);
        route.latency_s += wire.latency_s;
        route.forwarding_byte_s += wire.byte_s;
        route.round_trip_s =
            wire.latency_s + wire.return_latency_s + wire.byte_s * transport.mtu.0 as f64;
        let limits = fabric.connection_limits(ends, &paths, allowance);
        if route.is_outer() {
            self.limits.add(limits);
        }
        route.library_byte_s = 1.0 / limits.rate.0;
        route.window_bytes = (limits.window.0 / transport.mtu.0 * transport.mtu.0) as f64;
        if let Some((exit, entry)) = ends.nics
            && transport.is_ultra_ethernet()
        {
            // Ultra Ethernet keeps about one bandwidth-delay product in flight.
            let rate = fabric.line_rate(exit, entry);
            let product = fabric
                .ultra_ethernet
                .product(rate)
                .max(route.round_trip_s * rate.0);
            route.window_bytes = route.window_bytes.min(product * f64::from(route.bundled));
        }
        route.timeout = limits.timeout;
        Some(route)
    }

    fn find_slowest_ports(&mut self, route: &mut Route) {
        for hop in &route.hops {
            if hop.place.is_fabric() {
                self.shares.add(hop.port, hop.share.into());
                let byte_s = self.shares.time_s(hop.port, &self.ports);
                route.fabric_byte_s = route.fabric_byte_s.max(byte_s);
                if hop.place == Place::Nic {
                    route.nic_byte_s = route.nic_byte_s.max(byte_s);
                }
            } else {
                route.host_byte_s = route.host_byte_s.max(self.ports.link(hop.port).byte_s);
            }
        }
        self.shares.clear();
    }

    /// Tells each port which other port carries all that this route brings it.
    fn note_guards(&mut self, route: &Route) {
        let mut exits = route
            .hops
            .iter()
            .filter(|hop| hop.place == Place::Nic)
            .map(|hop| hop.port);
        let exit = exits
            .next()
            .filter(|&first| exits.all(|port| port == first));
        let ends_path = |pair: &&[Hop]| pair[0].place.is_fabric() && pair[1].place != Place::Switch;
        let mut entries = route
            .hops
            .windows(2)
            .filter(ends_path)
            .map(|pair| pair[0].port);
        let entry = entries
            .next()
            .filter(|&first| entries.all(|port| port == first));
        let mut before = None;
        for hop in &route.hops {
            match hop.place {
                Place::Inside => self.ports.note_guard(hop.port, exit),
                Place::Store => self.ports.note_guard(hop.port, entry),
                Place::Switch => self.ports.note_guard(hop.port, before),
                Place::Nic => self.ports.note_guard(hop.port, None),
            }
            before = Some(hop.port);
        }
    }

    /// Adaptive routing gives each path a share that follows what is left of its rate.
    fn spare_slow_links(&self, paths: &mut Paths) {
        let fabric = self.fabric;
        let left_of = |&link: &LinkId| {
            let rate = fabric.rate_at(link, self.ports.as_of).0;
            (rate / fabric.healthy_rate(link).0).min(1.0)
        };
        for path in paths.iter_mut() {
            path.share *= path.links.iter().map(left_of).product::<f64>();
        }
        let total: f64 = paths.iter().map(|path| path.share).sum();
        for path in paths {
            path.share /= total;
        }
    }

    /// Adds links that carry a share of the route's packets. `place` is that of the first.
    #[inline]
    fn follow(
        &mut self,
        route: &mut Route,
        links: &[LinkId],
        mut place: Place,
        first_hop: u32,
        share: f64,
    ) -> Stretch {
        let mut stretch = Stretch::default();
        let mut surviving = share;
        for (index, &link) in (0..).zip(links) {
            let id = self.ports.open(link);
            let port = self.ports.link(id);
            stretch.latency_s += port.latency_s;
            stretch.return_latency_s += port.return_latency_s;
            stretch.byte_s += port.link_byte_s;
            if port.is_impaired {
                let faults = route.faults.get_or_insert_default();
                let hop = first_hop.wrapping_add(index);
                self.note_faults(faults, link, hop, &mut surviving);
            }
            route.hops.push(Hop {
                port: id,
                share: share as f32,
                place,
                depth: match place {
                    Place::Inside => 0,
                    Place::Nic | Place::Switch => index as u16,
                    Place::Store => u16::MAX - 1,
                },
            });
            if place == Place::Nic {
                place = Place::Switch;
            }
        }
        stretch
    }

    /// `surviving` is the share of the route's packets that reach the link, and then that pass it.
    fn note_faults(&self, faults: &mut Faults, link: LinkId, hop: u32, surviving: &mut f64) {
        let now = self.ports.as_of;
        for (index, impairment) in self.fabric.impairments(link) {
            if !impairment.is_active(now) {
                continue;
            }
            let source = JitterSource {
                hop,
                impairment: index,
            };
            if let Some(jitter) = impairment.jitter()
                && !faults.jitter.contains(&source)
            {
                faults.jitter.push(source);
                faults.mean_jitter_s += jitter.mean().seconds();
            }
            if impairment.down {
                faults.obstacle = Some(Obstacle::Down(link));
            } else if impairment.stalled && self.fabric.is_stalled(link, now) {
                faults.obstacle = Some(match self.fabric.scenario.transport.flow_control {
                    FlowControl::None => Obstacle::Dropping(link),
                    _ => Obstacle::Paused(link),
                });
            }
            let lost = *surviving * impairment.packet_loss();
            *surviving -= lost;
            faults.loss += lost;
            faults.onset += lost / impairment.burst.unwrap_or(1.0);
            if faults.loss >= 1.0 - f64::EPSILON {
                faults.obstacle.get_or_insert(Obstacle::Dropping(link));
            }
        }
    }
}
