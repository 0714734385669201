//! What an operator could read from each connection's counters and routes. It holds nothing of the impairments.

use super::Network;
use crate::topology::{Ends, LinkId};
use crate::units::{Duration, Rate};
use smallvec::SmallVec;

/// Beyond this many connections, later ones are not kept.
const MOST_OBSERVATIONS: usize = 1 << 18;

/// One connection between NICs.
#[derive(Debug, Clone)]
pub(crate) struct Observation {
    /// The fabric links that it took, with the share of its packets on each. Under spraying each stands for its pool.
    pub(crate) links: SmallVec<[(LinkId, f32); 6]>,
    pub(crate) tally: Tally,
    /// What the healthy PCIe links at its ends deliver.
    pub(crate) host_rate: Rate,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Tally {
    pub(crate) packets: u64,
    /// The times that it was given a message while idle.
    pub(crate) busy_periods: u64,
    /// NAKs and timeouts.
    pub(crate) recoveries: u64,
    /// How long it had something to deliver, and the time up to which that is counted.
    pub(crate) busy: Duration,
    busy_since: Duration,
}

impl Tally {
    #[inline]
    pub(super) fn begin_busy_period(&mut self, now: Duration) {
        self.busy_periods += u64::from(now >= self.busy_since);
        self.busy_since = self.busy_since.max(now);
    }

    #[inline]
    pub(super) fn end_busy_period(&mut self, at: Duration) {
        self.busy += at - self.busy_since;
        self.busy_since = self.busy_since.max(at);
    }
}

impl Network<'_> {
    pub(super) fn observe(&mut self, id: u32) {
        let connection = &self.connections[id];
        if connection.ends.nics.is_none()
            || connection.tally.busy_periods == 0
            || self.traffic.observations.len() >= MOST_OBSERVATIONS
        {
            return;
        }
        let (topology, Ends { from, to, nics }) = (&self.fabric.topology, connection.ends);
        let inside = nics.into_iter().flat_map(|(exit, entry)| {
            [
                topology.inner_path(from, exit),
                topology.inner_path(entry, to),
            ]
        });
        let host_rate = Rate(
            inside
                .flatten()
                .flatten()
                .map(|link| self.fabric.healthy_rate(link).0)
                .fold(f64::INFINITY, f64::min),
        );
        // A route that was left after a fault was taken too, for a share that nobody counted.
        let share = |share: f64| {
            if share > 0.0 {
                share as f32
            } else {
                1.0 / connection.routes.len() as f32
            }
        };
        let hops = connection
            .routes
            .iter()
            .flat_map(|route| (route.wire..route.host).map(move |hop| (hop, share(route.share))));
        let links = hops
            .map(|(hop, share)| {
                (
                    self.ports.uses[self.hops.hot[hop as usize].port as usize].link,
                    share,
                )
            })
            .collect();
        self.traffic.observations.push(Observation {
            links,
            host_rate,
            tally: Tally {
                packets: connection.fresh_sequence,
                ..connection.tally
            },
        });
    }
}
