//! Adds up what the streams of a plan put on each link, without simulating them.

use crate::collective::{Lane, Stream};
use crate::engine::{ConnectionName, Plan};
use crate::error::Result;
use crate::event::Key;
use crate::fabric::{Fabric, Router};
use crate::topology::{Ends, LinkId};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A link that a connection crosses. Under spraying it is the first of its pool.
#[derive(Clone, Copy)]
pub(super) struct Crossing {
    pub(super) link: LinkId,
    /// The share of the connection's packets that take it.
    pub(super) share: f64,
}

type Crossings = SmallVec<[Crossing; 12]>;

/// Where the messages of one stream go.
pub(super) struct Route {
    /// The links to the relay, if there is one, and then those of the main connection.
    pub(super) crossings: Crossings,
    pub(super) main: Ends,
}

/// What one stream sends over one connection.
#[derive(Clone, Copy, Default)]
struct Volume {
    payload: f64,
    packets: f64,
}

pub(super) struct LinkLoad<'a> {
    fabric: &'a Fabric<'a>,
    plan: &'a Plan,
    router: Router<'a>,
    run_key: Key,
    /// The bytes on each link. Those of a pool are all on its first link.
    bytes: Vec<f64>,
    packet_hops: f64,
    /// The volumes so far, by the stream's likeness and whether the connection leaves the island.
    volumes: FxHashMap<(u64, bool), Volume>,
}

impl<'a> LinkLoad<'a> {
    pub(super) fn new(fabric: &'a Fabric<'a>, plan: &'a Plan, run_key: Key) -> Self {
        Self {
            fabric,
            plan,
            router: Router::new(fabric),
            run_key,
            bytes: vec![0.0; fabric.topology.graph.edge_count()],
            packet_hops: 0.0,
            volumes: FxHashMap::default(),
        }
    }

    pub(super) fn add(&mut self, stream: &Stream) -> Result<Route> {
        self.count(stream, 1.0)
    }

    pub(super) fn remove(&mut self, stream: &Stream) -> Result<()> {
        self.count(stream, -1.0)?;
        Ok(())
    }

    pub(super) fn packet_hops(&self) -> f64 {
        self.packet_hops
    }

    /// The bytes on each link, with those of a pool spread evenly over its links.
    pub(super) fn link_bytes(&self) -> Vec<f64> {
        let links = self.fabric.topology.graph.edge_indices();
        links.map(|link| self.bytes_on(link)).collect()
    }

    /// The seconds that the busiest link needs for its bytes.
    pub(super) fn busiest_link_s(&self) -> f64 {
        let links = self.fabric.topology.graph.edge_indices();
        links
            .map(|link| self.bytes_on(link) / self.fabric.rate(link).0)
            .fold(0.0, f64::max)
    }

    fn bytes_on(&self, link: LinkId) -> f64 {
        let (first, links) = self.fabric.port_of(link);
        self.bytes[first.index()].max(0.0) / f64::from(links)
    }

    fn count(&mut self, stream: &Stream, sign: f64) -> Result<Route> {
        let topology = &self.fabric.topology;
        let fabric_header = self.fabric.scenario.transport.header.0 as f64;
        let schedule = &self.plan.schedule;
        let actors = [stream.from, schedule.piece(stream, 0).to];
        let way = self
            .plan
            .layout
            .actors_way(topology, schedule, actors, stream.lane);
        let mut crossings = Crossings::new();
        for ends in way.relay.into_iter().chain([way.main]) {
            let Volume { payload, packets } = self.volume(stream, ends.nics.is_some());
            for crossing in self.crossings(ends, stream.lane)? {
                let Crossing { link, share } = crossing;
                let header = if topology.graph[link].kind.is_fabric() {
                    fabric_header
                } else {
                    0.0
                };
                self.bytes[link.index()] += sign * share * (payload + packets * header);
                self.packet_hops += sign * share * packets;
                crossings.push(crossing);
            }
        }
        Ok(Route {
            crossings,
            main: way.main,
        })
    }

    fn volume(&mut self, stream: &Stream, is_outer: bool) -> Volume {
        let plan = self.plan;
        let mtu = self.fabric.scenario.transport.mtu.0;
        let add_up = || {
            let mut volume = Volume::default();
            for index in 0..stream.count {
                let payload = plan.schedule.piece(stream, index).span.len;
                let bytes = plan.choice.wire_bytes(payload, is_outer);
                volume.payload += bytes as f64;
                volume.packets += bytes.div_ceil(mtu).max(1) as f64;
            }
            volume
        };
        *self
            .volumes
            .entry((stream.likeness().0, is_outer))
            .or_insert_with(add_up)
    }

    /// The links that the engine would give a connection.
    fn crossings(&mut self, ends: Ends, lane: Lane) -> Result<Crossings> {
        let fabric = self.fabric;
        let topology = &fabric.topology;
        let mut crossings = Crossings::new();
        let (exit, entry) = ends.nics.unwrap_or((ends.to, ends.to));
        for (from, to) in [(ends.from, exit), (entry, ends.to)] {
            let links = fabric
                .inner_links(from, to)
                .ok_or_else(|| topology.no_route(ends))?;
            crossings.extend(links.into_iter().map(|link| Crossing { link, share: 1.0 }));
        }
        if ends.nics.is_none() {
            return Ok(crossings);
        }

        let name =
            ConnectionName::in_collective(topology, self.plan.job, &self.plan.layout, ends, lane);
        let paths = self
            .router
            .paths(exit, entry, name.routing_hash(self.run_key));
        if paths.is_empty() {
            return Err(topology.no_route(ends));
        }
        for path in paths {
            for &link in &path.links {
                let (first_of_pool, _) = fabric.port_of(link);
                crossings.push(Crossing {
                    link: first_of_pool,
                    share: path.share,
                });
            }
        }
        Ok(crossings)
    }
}
