//! Shortest paths between NICs, found on demand.

use super::{Fabric, pools::Pools};
use crate::event::Key;
use crate::scenario::Routing;
use crate::topology::{DeviceId, LinkId};
use crate::units::{Duration, Instant};
use petgraph::visit::EdgeRef;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use std::{collections::VecDeque, rc::Rc};

/// Where spraying has more ways than this, each connection gets an even sample of them.
const MOST_PATHS: usize = 32;
const MOST_CACHED_DISTANCES: usize = 1 << 24;
const UNREACHED: u32 = u32::MAX;

#[derive(Debug, Clone)]
pub(crate) struct Path {
    /// Under spraying, each stands for its pool.
    pub(crate) links: SmallVec<[LinkId; 8]>,
    /// Of the connection's traffic.
    pub(crate) share: f64,
}

pub(crate) type Paths = SmallVec<[Path; 1]>;

pub(crate) struct Router<'a> {
    fabric: &'a Fabric<'a>,
    /// For each class that a NIC hangs from, every class's distance to it.
    distances: FxHashMap<u32, Rc<[u32]>>,
    /// By pool; empty if none is.
    is_down: Rc<[bool]>,
}

/// The way to one NIC.
struct Bearing<'a> {
    pools: &'a Pools,
    target: u32,
    is_down: Rc<[bool]>,
    /// By class, to the nearest class with a link into the target.
    distances: Rc<[u32]>,
}

impl Bearing<'_> {
    /// The pools that begin a shortest path from `class`.
    fn next_pools(&self, class: u32) -> SmallVec<[u32; 4]> {
        let (pools, classes) = (&self.pools.pools, &self.pools.classes);
        let is_up = |pool: &u32| self.is_down.get(*pool as usize) != Some(&true);
        let last = classes[self.target as usize]
            .entries
            .iter()
            .copied()
            .filter(is_up);
        let last: SmallVec<_> = last
            .filter(|&pool| pools[pool as usize].from == class)
            .collect();
        if !last.is_empty() {
            return last;
        }
        let exits = classes[class as usize].exits.iter().copied().filter(is_up);
        let distance = |pool: u32| {
            self.distances
                .get(pools[pool as usize].to as usize)
                .copied()
                .unwrap_or(UNREACHED)
        };
        let least = exits
            .clone()
            .map(distance)
            .min()
            .filter(|&least| least != UNREACHED);
        exits
            .filter(|&pool| Some(distance(pool)) == least)
            .collect()
    }
}

impl<'a> Router<'a> {
    pub(crate) fn new(fabric: &'a Fabric<'a>) -> Self {
        Self {
            fabric,
            distances: FxHashMap::default(),
            is_down: Rc::new([]),
        }
    }

    pub(crate) fn avoid_links_down_at(&mut self, time: Instant) {
        self.is_down = self
            .fabric
            .pools
            .pools
            .iter()
            .map(|pool| self.fabric.is_down(pool.first_link, time))
            .collect();
        self.distances.clear();
    }

    pub(crate) fn paths_as_built(&self, from: DeviceId, to: DeviceId, key: Key) -> Paths {
        Self::new(self.fabric).paths(from, to, key)
    }

    /// The paths that a connection spreads over; none if the NICs are not joined. `key` is what ECMP hashes.
    pub(crate) fn paths(&mut self, from: DeviceId, to: DeviceId, key: Key) -> Paths {
        let (pools, graph) = (&self.fabric.pools, &self.fabric.topology.graph);
        // A switch that sums talks only to its neighbours.
        if graph[from].node.is_none() || graph[to].node.is_none() {
            return graph
                .find_edge(from, to)
                .map(|link| Path {
                    links: smallvec![link],
                    share: 1.0,
                })
                .into_iter()
                .collect();
        }
        let (Some(source), Some(target)) = (pools.class_of(from), pools.class_of(to)) else {
            return Paths::new();
        };
        let bearing = Bearing {
            pools,
            target,
            is_down: Rc::clone(&self.is_down),
            distances: self.distances_to(target, source),
        };
        if bearing.next_pools(source).is_empty() {
            return Paths::new();
        }
        let (routing, planes) = (
            self.fabric.scenario.fabric.routing,
            self.fabric.scenario.fabric.planes as usize,
        );
        if matches!(routing, Routing::Spray | Routing::Adaptive) {
            return spray(&bearing, source, key);
        }
        // Every plane and queue pair carries its share, each by a path of its own.
        let path = |index: usize| match routing {
            Routing::Static => self.static_path(&bearing, from, pools.address(to), index),
            _ => self.walk(&bearing, from, |hop, ways| match hop {
                0 if planes > 1 => index % ways,
                _ => key.with(index as u64).with(hop as u64).below(ways),
            }),
        };
        let count = planes
            * if routing == Routing::Ecmp {
                self.fabric.scenario.transport.queue_pairs as usize
            } else {
                1
            };
        (0..count)
            .map(|index| Path {
                share: 1.0 / count as f64,
                ..path(index)
            })
            .collect()
    }

    /// The latency between two NICs as built, without impairments.
    pub(crate) fn nominal_latency(&mut self, from: DeviceId, to: DeviceId) -> Option<Duration> {
        let paths = self.paths(from, to, Key::default());
        Some(
            paths
                .first()?
                .links
                .iter()
                .map(|&link| self.fabric.topology.graph[link].latency)
                .sum(),
        )
    }

    fn distances_to(&mut self, target: u32, source: u32) -> Rc<[u32]> {
        let Pools { pools, classes, .. } = &self.fabric.pools;
        let is_down = Rc::clone(&self.is_down);
        let sources = |class: u32| {
            let entries = classes[class as usize]
                .entries
                .iter()
                .filter(|&&pool| is_down.get(pool as usize) != Some(&true));
            entries.map(|&pool| pools[pool as usize].from)
        };
        let feeders = sources(target);
        if feeders.clone().any(|class| class == source) {
            return Rc::new([]);
        }
        let mut frontier: VecDeque<u32> = feeders
            .filter(|&class| classes[class as usize].forwards)
            .collect();
        let anchor = if frontier.len() == 1 && !classes[target as usize].forwards {
            frontier[0]
        } else {
            target
        };
        if self.distances.len() * self.fabric.pools.forwarders > MOST_CACHED_DISTANCES {
            self.distances.clear();
        }
        let search = || {
            let mut distances = vec![UNREACHED; self.fabric.pools.forwarders];
            frontier
                .iter()
                .for_each(|&class| distances[class as usize] = 0);
            while let Some(class) = frontier.pop_front() {
                for from in sources(class) {
                    if distances[from as usize] == UNREACHED {
                        distances[from as usize] = distances[class as usize] + 1;
                        frontier.push_back(from);
                    }
                }
            }
            distances.into()
        };
        Rc::clone(self.distances.entry(anchor).or_insert_with(search))
    }

    /// Follows real links. `choose` is given the hop's number and how many ways lead on.
    fn walk(
        &self,
        bearing: &Bearing<'_>,
        mut at: DeviceId,
        mut choose: impl FnMut(usize, usize) -> usize,
    ) -> Path {
        let (graph, pools) = (&self.fabric.topology.graph, bearing.pools);
        let mut links = SmallVec::new();
        while let Some(class) = pools.class_of(at).filter(|&class| class != bearing.target) {
            let next = bearing.next_pools(class);
            let mut ways: SmallVec<[LinkId; 64]> = match next[..] {
                [only] if pools.pools[only as usize].links == 1 => {
                    smallvec![pools.pools[only as usize].first_link]
                }
                _ => {
                    let exits = graph
                        .edges(at)
                        .filter(|edge| edge.weight().kind.is_fabric())
                        .map(|edge| edge.id());
                    exits
                        .filter(|&link| next.contains(&pools.id_of(link)))
                        .collect()
                }
            };
            ways.reverse();
            let link = ways[choose(links.len(), ways.len())];
            links.push(link);
            at = self.fabric.topology.ends(link).1;
        }
        Path { links, share: 1.0 }
    }

    /// Destination-mod-k: each tier on the way up uses the next digit of the address, and the way down mirrors it.
    fn static_path(
        &self,
        bearing: &Bearing<'_>,
        from: DeviceId,
        address: u32,
        plane: usize,
    ) -> Path {
        let hops = self.walk(bearing, from, |_, _| 0).links.len();
        let mut digits = vec![address as usize];
        self.walk(bearing, from, |hop, ways| {
            if hop == 0 && self.fabric.scenario.fabric.planes > 1 {
                digits.push(digits[0]);
                return plane % ways;
            }
            digits.push(digits[hop] / ways);
            digits[hop.min(hops - 1 - hop)] % ways
        })
    }
}

/// Every path through the pools, with the share that even spraying gives it.
fn spray(bearing: &Bearing<'_>, source: u32, key: Key) -> Paths {
    let pools = &bearing.pools.pools;
    let mut done = Paths::new();
    // Each partial path holds an interval of the traffic, so that too many can be thinned to evenly spaced points.
    let mut partial: SmallVec<[_; 2]> = smallvec![(
        source,
        0.0,
        Path {
            links: SmallVec::new(),
            share: 1.0
        }
    )];
    let points_below = |edge: f64| (edge * MOST_PATHS as f64 - key.fraction()).ceil();
    let mut is_thinned = false;
    while let Some((class, mut start, path)) = partial.pop() {
        let points = points_below(start + path.share) - points_below(start);
        if is_thinned && points == 0.0 {
            continue;
        }
        if class == bearing.target {
            done.push(Path {
                share: if is_thinned {
                    points / MOST_PATHS as f64
                } else {
                    path.share
                },
                ..path
            });
            if done.len() > MOST_PATHS && !is_thinned {
                (is_thinned, done) = (true, Paths::new());
                partial = smallvec![(
                    source,
                    0.0,
                    Path {
                        links: SmallVec::new(),
                        share: 1.0
                    }
                )];
            }
            continue;
        }
        let mut next = bearing.next_pools(class);
        let links: u32 = next.iter().map(|&pool| pools[pool as usize].links).sum();
        let turn = key.with(class).below(next.len());
        next.rotate_left(turn);
        for pool in next.into_iter().map(|pool| &pools[pool as usize]) {
            let mut longer = Path {
                share: path.share * f64::from(pool.links) / f64::from(links),
                ..path.clone()
            };
            longer.links.push(pool.first_link);
            let end = start + longer.share;
            partial.push((pool.to, start, longer));
            start = end;
        }
    }
    done
}
