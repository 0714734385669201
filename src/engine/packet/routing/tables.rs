//! The fabric's routing tables, which learn of faults `fabric.reroute_after` late.

use crate::event::Key;
use crate::fabric::{Fabric, Paths, Router};
use crate::topology::{DeviceId, LinkId};
use crate::units::Instant;
use std::sync::{Mutex, MutexGuard, PoisonError};

struct Routers<'a> {
    current: Router<'a>,
    /// Where `current` knows no way, packets keep to the way that there was.
    as_built: Router<'a>,
}

pub(crate) struct Tables<'a> {
    fabric: &'a Fabric<'a>,
    /// The routers cache their searches, and partitions on any thread ask them.
    routers: Mutex<Routers<'a>>,
    /// Rises whenever the tables change.
    version: u64,
    valid_until: Instant,
}

impl<'a> Tables<'a> {
    pub(crate) fn new(fabric: &'a Fabric<'a>) -> Self {
        let mut impairments = fabric.scenario.impairments.iter();
        let mut tables = Self {
            fabric,
            routers: Mutex::new(Routers {
                current: Router::new(fabric),
                as_built: Router::new(fabric),
            }),
            version: 0,
            valid_until: Instant::NEVER,
        };
        if impairments.any(|impairment| impairment.down) {
            tables.update(Instant::START);
        }
        tables
    }

    #[inline]
    pub(crate) fn version(&self) -> u64 {
        self.version
    }

    pub(crate) fn valid_until(&self) -> Instant {
        self.valid_until
    }

    fn routers(&self) -> MutexGuard<'_, Routers<'a>> {
        self.routers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn update(&mut self, now: Instant) {
        let scenario = self.fabric.scenario;
        let known_at = now.saturating_sub(scenario.fabric.reroute_after);
        self.routers().current.avoid_links_down_at(known_at);
        self.version += 1;
        let impairments = scenario.impairments.iter();
        let outages = impairments.filter(|impairment| impairment.down);
        let changes = outages.filter_map(|outage| outage.next_change(known_at));
        self.valid_until = changes.min().unwrap_or(Instant::NEVER) + scenario.fabric.reroute_after;
    }

    /// The paths that avoid the links known to be down. There may be none.
    pub(crate) fn working_paths(&self, [from, to]: [DeviceId; 2], hash: Key) -> Paths {
        self.routers().current.paths(from, to, hash)
    }

    /// The paths of a connection that opens now. There are none if the fabric never joins its ends.
    pub(crate) fn paths(&self, [from, to]: [DeviceId; 2], hash: Key) -> Paths {
        let paths = self.working_paths([from, to], hash);
        if paths.is_empty() {
            return self.routers().as_built.paths(from, to, hash);
        }
        paths
    }

    /// The links that begin a shortest path.
    pub(crate) fn next_links(&self, at: DeviceId, to: DeviceId) -> Vec<LinkId> {
        let mut routers = self.routers();
        let links = routers.current.next_links(at, to);
        if links.is_empty() {
            return routers.as_built.next_links(at, to);
        }
        links
    }
}
