//! A connection's way from GPU to GPU, boiled down to its ports and a few figures.

use super::ports::{PortId, Ports};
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
    /// It loses every packet, or leads to a stalled NIC that does.
    Dropping(LinkId),
    /// It leads to a stalled NIC under flow control, so nothing is lost and nobody times out.
    Paused(LinkId),
}

/// What the impairments on a route do at present, beyond changing rates and latencies.
#[derive(Debug, Clone, Default)]
pub(super) struct Hazards {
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
    pub(super) hops: SmallVec<[Hop; 10]>,
    /// The latency of its longest path.
    pub(super) latency_s: f64,
    /// The seconds per byte of the first packet, which every hop stores before it forwards it.
    pub(super) forwarding_byte_s: f64,
    /// From the sender's NIC until the acknowledgement is back, without queues.
    pub(super) round_trip_s: f64,
    pub(super) window_bytes: f64,
    /// The least seconds per byte of payload that the library allows.
    pub(super) library_byte_s: f64,
    /// The real connections that it stands for.
    pub(super) bundled: u32,
    pub(super) timeout: Duration,
    pub(super) hazards: Option<Box<Hazards>>,
}

impl Route {
    pub(super) fn loss(&self) -> f64 {
        self.hazards.as_ref().map_or(0.0, |hazards| hazards.loss)
    }

    /// The window of each real connection.
    pub(super) fn real_window_bytes(&self) -> f64 {
        self.window_bytes / f64::from(self.bundled)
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
        }
    }

    pub(super) fn avoid_links_down_at(&mut self, time: Instant) {
        self.router.avoid_links_down_at(time);
    }

    /// It is an error if the cluster as built has no route.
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
            latency_s: 0.0,
            forwarding_byte_s: 0.0,
            round_trip_s: 0.0,
            window_bytes: 0.0,
            library_byte_s: 0.0,
            bundled: allowance.bundled,
            timeout: Duration::ZERO,
            hazards: None,
        };
        let mut paths = SmallVec::new();
        let mut wire = Stretch::default();
        if let Some((exit, entry)) = ends.nics {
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
        route.timeout = limits.timeout;
        Some(route)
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
            let port = &self.ports[id];
            stretch.latency_s += port.latency_s;
            stretch.return_latency_s += port.return_latency_s;
            stretch.byte_s += port.link_byte_s;
            if port.is_impaired {
                let hazards = route.hazards.get_or_insert_default();
                let hop = first_hop.wrapping_add(index);
                self.note_hazards(hazards, link, hop, &mut surviving);
            }
            let mut known = route.hops.iter_mut();
            if share < 1.0
                && let Some(hop) = known.find(|hop| hop.port == id)
            {
                hop.share += share as f32;
            } else {
                route.hops.push(Hop {
                    port: id,
                    share: share as f32,
                    place,
                });
            }
            if place == Place::Nic {
                place = Place::Switch;
            }
        }
        stretch
    }

    /// `surviving` is the share of the route's packets that reach the link, and then that pass it.
    fn note_hazards(&self, hazards: &mut Hazards, link: LinkId, hop: u32, surviving: &mut f64) {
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
                && !hazards.jitter.contains(&source)
            {
                hazards.jitter.push(source);
                hazards.mean_jitter_s += jitter.mean().seconds();
            }
            if impairment.down {
                hazards.obstacle = Some(Obstacle::Down(link));
            } else if impairment.stalled && self.fabric.is_stalled(link, now) {
                hazards.obstacle = Some(match self.fabric.scenario.transport.flow_control {
                    FlowControl::None => Obstacle::Dropping(link),
                    _ => Obstacle::Paused(link),
                });
            }
            let lost = *surviving * impairment.packet_loss();
            *surviving -= lost;
            hazards.loss += lost;
            hazards.onset += lost / impairment.burst.unwrap_or(1.0);
            if hazards.loss >= 1.0 - f64::EPSILON {
                hazards.obstacle.get_or_insert(Obstacle::Dropping(link));
            }
        }
    }
}
