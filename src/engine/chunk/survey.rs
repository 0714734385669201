//! The links that a connection would take, and what tells them apart, without opening one.

use super::Network;
use crate::error::Result;
use crate::event::{Key, Purpose};
use crate::fabric::Fabric;
use crate::scenario::Impairment;
use crate::topology::{Ends, LinkId};
use crate::units::Duration;
use smallvec::SmallVec;

/// Links with the share of the packets on each. Under spraying each is the first of its pool.
pub(crate) type Crossings = SmallVec<[(LinkId, f64); 12]>;

impl Network<'_> {
    /// What ECMP hashes for a connection.
    pub(super) fn routing_hash(&self, identity: Key) -> Key {
        self.key.purpose(Purpose::Routing).with(identity.0)
    }

    pub(crate) fn crossings(&mut self, ends: Ends, identity: Key) -> Result<Crossings> {
        let (fabric, mut links) = (self.fabric, Crossings::new());
        let (exit, entry) = ends.nics.unwrap_or((ends.to, ends.to));
        for (from, to) in [(ends.from, exit), (entry, ends.to)] {
            let inside = self
                .inside(from, to)
                .ok_or_else(|| fabric.topology.no_route(ends))?;
            links.extend(inside.into_iter().map(|link| (link, 1.0)));
        }
        if ends.nics.is_some() {
            let paths = self.router.paths(exit, entry, self.routing_hash(identity));
            if paths.is_empty() {
                return Err(fabric.topology.no_route(ends));
            }
            for path in paths {
                links.extend(
                    path.links
                        .iter()
                        .map(|&link| (fabric.port_of(link).0, path.share)),
                );
            }
        }
        Ok(links)
    }
}

impl Fabric<'_> {
    /// How long a packet takes over an idle link, with the mean jitter.
    pub(crate) fn usual_crossing(&self, link: LinkId) -> Duration {
        let added = |impairment: &Impairment| {
            impairment
                .jitter()
                .map_or(Duration::ZERO, |jitter| jitter.mean())
        };
        let packet =
            Duration::from_picos(self.limits.mtu as f64 * self.rate(link).picos_per_byte());
        self.topology.graph[link].latency
            + packet
            + self
                .impairments(link)
                .map(|(_, impairment)| added(impairment))
                .sum()
    }

    /// The same for links that treat a packet alike.
    pub(crate) fn likeness(&self, link: LinkId) -> Key {
        let nominal = &self.topology.graph[link];
        let impairments = self.impairments(link).map(|(index, _)| index);
        impairments.fold(Key(nominal.rate.0.to_bits() ^ nominal.latency.0), Key::with)
    }
}
