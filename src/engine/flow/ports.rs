//! The ports in use: what each can carry at present, and what it has carried.

use super::solver::Load;
use crate::event::id_type;
use crate::fabric::Fabric;
use crate::topology::{DeviceKind, LinkId, Topology};
use crate::units::Instant;
use std::ops::Index;
use std::rc::Rc;
use typed_index_collections::TiVec;

id_type! {
    /// The sending end of a link, or of a pool of like links.
    pub(super) struct PortId;
}

/// Stands for the rate of a link that has no limit, so that all arithmetic stays finite.
const BOUNDLESS_RATE: f64 = 1e24;

pub(super) struct Port {
    /// A pool goes by its first link.
    pub(super) link: LinkId,
    /// Seconds per byte, over all links of the pool.
    pub(super) byte_s: f64,
    /// Seconds per byte on one of those links.
    pub(super) link_byte_s: f64,
    pub(super) latency_s: f64,
    pub(super) return_latency_s: f64,
    pub(super) is_impaired: bool,
    /// Whether packets queue here in the order that they came. At a NIC connections take turns.
    pub(super) is_switch: bool,
    carried_bytes: f64,
}

impl Port {
    fn new(fabric: &Fabric<'_>, link: LinkId, now: Instant) -> Self {
        let topology = &fabric.topology;
        let (sender, _) = topology.ends(link);
        let link_byte_s = 1.0 / fabric.rate_at(link, now).0.min(BOUNDLESS_RATE);
        Self {
            link,
            byte_s: link_byte_s / f64::from(fabric.port_of(link).1),
            link_byte_s,
            latency_s: fabric.latency(link, now).seconds(),
            return_latency_s: fabric.latency(Topology::reverse(link), now).seconds(),
            is_impaired: fabric.impairments(link).next().is_some(),
            is_switch: matches!(topology.graph[sender].kind, DeviceKind::Switch { .. }),
            carried_bytes: 0.0,
        }
    }

    pub(super) fn capacity(&self) -> f64 {
        1.0 / self.byte_s
    }
}

pub(super) struct Ports<'a> {
    fabric: &'a Fabric<'a>,
    ports: TiVec<PortId, Port>,
    by_link: Vec<Option<PortId>>,
    /// When an impairment last began or ended.
    pub(super) as_of: Instant,
}

impl Index<PortId> for Ports<'_> {
    type Output = Port;

    #[inline]
    fn index(&self, id: PortId) -> &Port {
        &self.ports[id]
    }
}

impl<'a> Ports<'a> {
    pub(super) fn new(fabric: &'a Fabric<'a>) -> Self {
        Self {
            fabric,
            ports: TiVec::new(),
            by_link: vec![None; fabric.topology.graph.edge_count()],
            as_of: Instant::START,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.ports.len()
    }

    /// The link that stands for each port.
    pub(super) fn links(&self) -> impl Iterator<Item = LinkId> {
        self.ports.iter().map(|port| port.link)
    }

    /// The port that serves a link.
    #[inline]
    pub(super) fn open(&mut self, link: LinkId) -> PortId {
        match self.by_link[link.index()] {
            Some(id) => id,
            None => self.open_new(link),
        }
    }

    fn open_new(&mut self, link: LinkId) -> PortId {
        let (first, _) = self.fabric.port_of(link);
        let id = *self.by_link[first.index()].get_or_insert_with(|| {
            self.ports
                .push_and_get_key(Port::new(self.fabric, first, self.as_of))
        });
        self.by_link[link.index()] = Some(id);
        id
    }

    /// Takes up the impairments that are active now, and returns the ports that have any.
    pub(super) fn follow_clock(&mut self, now: Instant) -> Vec<PortId> {
        self.as_of = now;
        let mut impaired = Vec::new();
        for (id, port) in self.ports.iter_mut_enumerated() {
            if port.is_impaired {
                *port = Port {
                    carried_bytes: port.carried_bytes,
                    ..Port::new(self.fabric, port.link, now)
                };
                impaired.push(id);
            }
        }
        impaired
    }

    /// Counts a share of some loads as carried.
    pub(super) fn carry(&mut self, loads: &[Load], share: f64) {
        for load in loads {
            self.ports[load.port].carried_bytes += load.bytes * share;
        }
    }

    /// The bytes that each link of the cluster has carried.
    pub(super) fn link_bytes(&self) -> Vec<f64> {
        let bytes_on = |link| {
            let (first, links) = self.fabric.port_of(link);
            let port = self.by_link[first.index()];
            port.map_or(0.0, |port| self[port].carried_bytes / f64::from(links))
        };
        self.fabric
            .topology
            .graph
            .edge_indices()
            .map(bytes_on)
            .collect()
    }
}

/// Adds up bytes by port. Emptying it costs only as much as filling it did.
#[derive(Default)]
pub(super) struct LoadSum {
    bytes: TiVec<PortId, f64>,
    used: Vec<PortId>,
}

impl LoadSum {
    #[inline]
    pub(super) fn add(&mut self, port: PortId, bytes: f64) {
        if self.bytes.get(port).is_none() {
            self.bytes.resize(2 * usize::from(port) + 1, 0.0);
        }
        if self.bytes[port] == 0.0 && bytes > 0.0 {
            self.used.push(port);
        }
        self.bytes[port] += bytes;
    }

    #[inline]
    pub(super) fn on(&self, port: PortId) -> f64 {
        self.bytes.get(port).copied().unwrap_or(0.0)
    }

    /// How long the busiest port needs.
    pub(super) fn longest_s(&self, ports: &Ports<'_>) -> f64 {
        let times = self
            .used
            .iter()
            .map(|&port| self.bytes[port] * ports[port].byte_s);
        times.fold(0.0, f64::max)
    }

    pub(super) fn clear(&mut self) {
        for port in self.used.drain(..) {
            self.bytes[port] = 0.0;
        }
    }

    pub(super) fn loads(&self) -> Rc<[Load]> {
        let load = |&port: &PortId| Load {
            port,
            bytes: self.bytes[port],
        };
        self.used.iter().map(load).collect()
    }

    pub(super) fn take(&mut self) -> Rc<[Load]> {
        let loads = self.loads();
        self.clear();
        loads
    }
}
