//! The time of a flow that is alone on a healthy fabric, which its slowdown is measured against.

use crate::engine::Flow;
use crate::error::Result;
use crate::event::Key;
use crate::fabric::{Fabric, Router};
use crate::topology::{Ends, LinkId};
use rustc_hash::FxHashMap;

/// What a way adds up to. Rates are in seconds for each byte.
#[derive(Clone, Copy, Default)]
struct Way {
    latency_s: f64,
    /// Every link stores and forwards the first packet.
    all_links: f64,
    /// The rest follows at the pace of the slowest.
    slowest_link: f64,
}

pub(super) struct IdealTimes<'a> {
    fabric: &'a Fabric<'a>,
    router: Router<'a>,
    ways: FxHashMap<Ends, Way>,
}

impl<'a> IdealTimes<'a> {
    pub(super) fn new(fabric: &'a Fabric<'a>) -> Self {
        Self {
            fabric,
            router: Router::new(fabric),
            ways: FxHashMap::default(),
        }
    }

    pub(super) fn of(&mut self, flow: &Flow) -> Result<f64> {
        let ends = self
            .fabric
            .topology
            .flow_ends([flow.from, flow.to], flow.number)?;
        let way = match self.ways.get(&ends) {
            Some(&way) => way,
            None => {
                let way = self.find(ends);
                *self.ways.entry(ends).or_insert(way)
            }
        };
        let first = flow.bytes.min(self.fabric.scenario.transport.mtu.0);
        Ok(way.latency_s
            + first as f64 * way.all_links
            + (flow.bytes - first) as f64 * way.slowest_link)
    }

    fn find(&mut self, ends: Ends) -> Way {
        let fabric = self.fabric;
        let scenario = fabric.scenario;
        let mut way = Way::default();
        let mut add = |link: LinkId, byte_s: f64, lanes: f64| {
            way.latency_s += fabric.topology.graph[link].latency.seconds();
            way.all_links += byte_s;
            way.slowest_link = way.slowest_link.max(byte_s / lanes);
        };
        let inner = match ends.nics {
            None => vec![(ends.from, ends.to)],
            Some((exit, entry)) => vec![(ends.from, exit), (entry, ends.to)],
        };
        for (from, to) in inner {
            for link in fabric.inner_links(from, to).unwrap_or_default() {
                add(link, 1.0 / fabric.healthy_rate(link).0, 1.0);
            }
        }
        let Some((exit, entry)) = ends.nics else {
            return way;
        };
        let transport = &scenario.transport;
        let with_headers = 1.0 + transport.header.0 as f64 / transport.mtu.0 as f64;
        let paths = self.router.paths(exit, entry, Key::default());
        for &link in paths.iter().take(1).flat_map(|path| &path.links) {
            let rate = fabric.topology.graph[link].rate.0 * scenario.tuning.nic_efficiency.0;
            let (_, side_by_side) = fabric.port_of(link);
            add(
                link,
                with_headers / rate,
                side_by_side.max(scenario.fabric.planes).into(),
            );
        }
        let at_nic = with_headers / fabric.line_rate(exit, entry).0;
        way.slowest_link = way.slowest_link.max(at_nic);
        way
    }
}
