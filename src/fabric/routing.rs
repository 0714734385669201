//! Shortest paths between NICs, found on demand.

use super::Fabric;
use super::branches::Classes;
use super::exits::Exits;
use super::pools::{ClassId, PoolId, Pools};
use crate::event::Key;
use crate::scenario::Routing;
use crate::topology::{DeviceId, LinkId};
use crate::units::{Duration, Instant};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use std::{collections::VecDeque, num::NonZeroU32, sync::Arc};
use typed_index_collections::TiVec;

/// Where spraying has more paths than this, each connection gets an even sample of them.
const MOST_PATHS: usize = 32;
const MOST_CACHED_DISTANCES: usize = 1 << 24;

#[derive(Debug, Clone)]
pub(crate) struct Path {
    /// Under spraying, each link stands for its pool.
    pub(crate) links: SmallVec<[LinkId; 8]>,
    /// The share of the connection's traffic that takes this path.
    pub(crate) share: f64,
}

pub(crate) type Paths = SmallVec<[Path; 1]>;

/// The hops from each forwarding class to one NIC, or `None` where no path leads there.
type Distances = TiVec<ClassId, Option<NonZeroU32>>;

/// The pools that routes must avoid.
#[derive(Default)]
struct DownPools {
    /// This is empty if none is down.
    is_down: TiVec<PoolId, bool>,
}

impl DownPools {
    fn is_up(&self, pool: PoolId) -> bool {
        self.is_down.get(pool) != Some(&true)
    }
}

/// Finds the paths of connections, and caches its searches.
pub(crate) struct Router<'a> {
    fabric: &'a Fabric<'a>,
    /// NICs that hang from one class share the entry of that class. Others have their own.
    distances: FxHashMap<ClassId, Arc<Distances>>,
    down: DownPools,
}

/// The shortest paths to one NIC.
struct Destination<'a> {
    pools: &'a Pools,
    down: &'a DownPools,
    class: ClassId,
    guide: Guide,
}

/// What shows a route the way to its last link.
enum Guide {
    /// The source has a link straight to the NIC.
    Neighbour,
    /// There is only this way.
    Tree(Classes),
    Distances(Arc<Distances>),
}

impl Destination<'_> {
    /// The pools that begin a shortest path from a class.
    fn next_pools(&self, from: ClassId) -> SmallVec<[PoolId; 4]> {
        let Pools { pools, classes, .. } = self.pools;
        let is_up = |&pool: &PoolId| self.down.is_up(pool);
        let entries = classes[self.class].entries.iter().copied().filter(is_up);
        let last_hops: SmallVec<_> = entries.filter(|&pool| pools[pool].from == from).collect();
        if !last_hops.is_empty() {
            return last_hops;
        }
        match &self.guide {
            Guide::Neighbour => SmallVec::new(),
            Guide::Tree(way) => self.next_in_tree(from, way),
            Guide::Distances(distances) => self.next_by_distance(from, distances),
        }
    }

    fn next_in_tree(&self, from: ClassId, way: &[ClassId]) -> SmallVec<[PoolId; 4]> {
        let Pools { pools, classes, .. } = self.pools;
        let exits = &classes[from].exits;
        let Some(place) = way.iter().position(|&class| class == from) else {
            // All links of the source lead to the first class.
            return SmallVec::from_slice(exits);
        };
        let to = way[place + 1];
        // Both lists hold these pools in the same order, and the upper class's may be very long.
        let entries = &classes[to].entries;
        let shorter = if exits.len() < entries.len() {
            exits
        } else {
            entries
        };
        let joins = |&pool: &PoolId| pools[pool].from == from && pools[pool].to == to;
        shorter.iter().copied().filter(joins).collect()
    }

    fn next_by_distance(&self, from: ClassId, distances: &Distances) -> SmallVec<[PoolId; 4]> {
        let Pools { pools, classes, .. } = self.pools;
        let is_up = |&pool: &PoolId| self.down.is_up(pool);
        let distance_after = |pool: PoolId| distances[pools[pool].to];
        let exits = classes[from].exits.iter().copied().filter(is_up);
        let Some(least) = exits.clone().filter_map(distance_after).min() else {
            return SmallVec::new();
        };
        exits
            .filter(|&pool| distance_after(pool) == Some(least))
            .collect()
    }
}

impl<'a> Router<'a> {
    pub(crate) fn new(fabric: &'a Fabric<'a>) -> Self {
        Self {
            fabric,
            distances: FxHashMap::default(),
            down: DownPools::default(),
        }
    }

    pub(crate) fn avoid_links_down_at(&mut self, time: Instant) {
        let pools = self.fabric.pools.pools.iter();
        self.down.is_down = pools
            .map(|pool| self.fabric.is_down(pool.first_link, time))
            .collect();
        if !self.down.is_down.contains(&true) {
            self.down.is_down.clear();
        }
        self.distances.clear();
    }

    /// The paths that a connection would take if no link were down.
    pub(crate) fn paths_as_built(&self, from: DeviceId, to: DeviceId, key: Key) -> Paths {
        Self::new(self.fabric).paths(from, to, key)
    }

    /// The paths that a connection spreads over, or none if the NICs are not joined. `key` is what
    /// ECMP hashes.
    pub(crate) fn paths(&mut self, from: DeviceId, to: DeviceId, key: Key) -> Paths {
        let fabric = self.fabric;
        let pools = &fabric.pools;
        let graph = &fabric.topology.graph;
        // A switch that sums talks only to its neighbours.
        if graph[from].node.is_none() || graph[to].node.is_none() {
            let Some(link) = graph.find_edge(from, to) else {
                return Paths::new();
            };
            let links = smallvec![link];
            return smallvec![Path { links, share: 1.0 }];
        }
        let Some(source) = pools.class_of(from) else {
            return Paths::new();
        };
        let Some(target) = pools.class_of(to) else {
            return Paths::new();
        };
        let guide = self.guide(source, target);
        let destination = self.destination(target, guide);
        if destination.next_pools(source).is_empty() {
            return Paths::new();
        }
        let mut planes = fabric.scenario.fabric.planes as usize;
        if planes > 1 && !self.down.is_down.is_empty() {
            planes = planes.min(self.ways_on(&destination, from, source).len());
        }
        // Without spraying, every live plane and queue pair carries its share by a path of its own.
        match fabric.scenario.fabric.routing {
            Routing::Spray | Routing::Adaptive | Routing::Entropy => {
                spray(&destination, source, key)
            }
            Routing::Static => equal_paths(planes, |plane| {
                self.static_path(&destination, from, pools.address(to), plane)
            }),
            Routing::Ecmp => {
                let queue_pairs = fabric.scenario.transport.queue_pairs as usize;
                equal_paths(planes * queue_pairs, |index| {
                    self.hashed_path(&destination, from, key, index)
                })
            }
        }
    }

    /// Whether two connections between these NICs can take different paths.
    pub(crate) fn hashes_connections(&mut self, from: DeviceId, to: DeviceId) -> bool {
        let fabric = self.fabric;
        let pools = &fabric.pools;
        let graph = &fabric.topology.graph;
        let joins_nics = graph[from].node.is_some() && graph[to].node.is_some();
        if fabric.scenario.fabric.routing != Routing::Ecmp || !joins_nics {
            return false;
        }
        let (Some(source), Some(target)) = (pools.class_of(from), pools.class_of(to)) else {
            return false;
        };
        let guide = self.guide(source, target);
        let destination = self.destination(target, guide);
        if destination.next_pools(source).is_empty() {
            return false;
        }
        let has_planes = fabric.scenario.fabric.planes > 1;
        let mut has_choice = false;
        self.walk(&destination, from, |hop, ways| {
            has_choice |= ways > 1 && !(hop == 0 && has_planes);
            0
        });
        has_choice
    }

    /// The links that begin a shortest path from a switch or NIC to another NIC, if there is one.
    pub(crate) fn next_links(&mut self, at: DeviceId, to: DeviceId) -> Vec<LinkId> {
        let pools = &self.fabric.pools;
        let (Some(source), Some(target)) = (pools.class_of(at), pools.class_of(to)) else {
            return Vec::new();
        };
        let guide = self.guide(source, target);
        let destination = self.destination(target, guide);
        self.ways_on(&destination, at, source).into_vec()
    }

    /// The latency of a shortest path between two NICs as built, without impairments.
    pub(crate) fn nominal_latency(&mut self, from: DeviceId, to: DeviceId) -> Option<Duration> {
        let fabric = self.fabric;
        let pools = &fabric.pools;
        let mut class = pools.class_of(from)?;
        let target = pools.class_of(to)?;
        let guide = self.guide(class, target);
        let destination = self.destination(target, guide);
        let mut latency = Duration::ZERO;
        while class != target {
            let pool = &pools.pools[*destination.next_pools(class).first()?];
            latency += fabric.topology.graph[pool.first_link].latency;
            class = pool.to;
        }
        Some(latency)
    }

    fn destination(&self, class: ClassId, guide: Guide) -> Destination<'_> {
        Destination {
            pools: &self.fabric.pools,
            down: &self.down,
            class,
            guide,
        }
    }

    fn guide(&mut self, source: ClassId, target: ClassId) -> Guide {
        let fabric = self.fabric;
        if self.down.is_down.is_empty()
            && let Some(way) = fabric.branches.way(&fabric.pools, source, target)
        {
            return Guide::Tree(way);
        }
        match self.distances_to(target, source) {
            Some(distances) => Guide::Distances(distances),
            None => Guide::Neighbour,
        }
    }

    /// Searches breadth first, backwards from the target, unless the source is its neighbour.
    fn distances_to(&mut self, target: ClassId, source: ClassId) -> Option<Arc<Distances>> {
        let Pools { pools, classes, .. } = &self.fabric.pools;
        let forwarding_classes = self.fabric.pools.forwarding_classes;
        let down = &self.down;
        let predecessors = |class: ClassId| {
            let entries = classes[class].entries.iter();
            entries
                .filter(|&&pool| down.is_up(pool))
                .map(|&pool| pools[pool].from)
        };
        if predecessors(target).any(|class| class == source) {
            return None;
        }
        let mut frontier: VecDeque<ClassId> = predecessors(target)
            .filter(|&class| classes[class].forwards)
            .collect();
        let hangs_from_one_class = frontier.len() == 1 && !classes[target].forwards;
        let cache_key = if hangs_from_one_class {
            frontier[0]
        } else {
            target
        };
        if self.distances.len() * forwarding_classes > MOST_CACHED_DISTANCES {
            self.distances.clear();
        }
        let search = || {
            let mut distances: Distances = vec![None; forwarding_classes].into();
            for &class in &frontier {
                distances[class] = Some(NonZeroU32::MIN);
            }
            while let Some(class) = frontier.pop_front() {
                let one_further = distances[class].map(|hops| hops.saturating_add(1));
                for from in predecessors(class) {
                    if distances[from].is_none() {
                        distances[from] = one_further;
                        frontier.push_back(from);
                    }
                }
            }
            Arc::new(distances)
        };
        let distances = self.distances.entry(cache_key).or_insert_with(search);
        Some(Arc::clone(distances))
    }

    /// The real links that begin a shortest path from a device of that class.
    fn ways_on(
        &self,
        destination: &Destination<'_>,
        at: DeviceId,
        class: ClassId,
    ) -> SmallVec<[LinkId; 64]> {
        let pools = destination.pools;
        let next = destination.next_pools(class);
        if let [only] = next[..]
            && pools.pools[only].link_count == 1
        {
            return smallvec![pools.pools[only].first_link];
        }
        let fabric = self.fabric;
        let exits = fabric
            .exits
            .get_or_init(|| Exits::new(&fabric.topology, pools));
        let mut ways = SmallVec::new();
        for &pool in &next {
            ways.extend(exits.of(at, pool).iter().map(|&(_, link)| link));
        }
        if next.len() > 1 {
            ways.sort_unstable();
        }
        ways
    }

    /// Follows real links. `choose` is given the hop's number and how many ways lead on.
    fn walk(
        &self,
        destination: &Destination<'_>,
        mut at: DeviceId,
        mut choose: impl FnMut(usize, usize) -> usize,
    ) -> Path {
        let topology = &self.fabric.topology;
        let pools = destination.pools;
        let mut links = SmallVec::new();
        while let Some(class) = pools.class_of(at)
            && class != destination.class
        {
            let ways = self.ways_on(destination, at, class);
            let link = ways[choose(links.len(), ways.len())];
            links.push(link);
            at = topology.ends(link).1;
        }
        Path { links, share: 1.0 }
    }

    /// ECMP: a connection's paths take the planes in turn, and a hash picks every other hop.
    fn hashed_path(
        &self,
        destination: &Destination<'_>,
        from: DeviceId,
        key: Key,
        index: usize,
    ) -> Path {
        let has_planes = self.fabric.scenario.fabric.planes > 1;
        self.walk(destination, from, |hop, ways| {
            if hop == 0 && has_planes {
                index % ways
            } else {
                key.with(index as u64).with(hop as u64).below(ways)
            }
        })
    }

    /// Destination-mod-k: each tier on the way up uses the next digit of the address, and the way
    /// down mirrors it.
    fn static_path(
        &self,
        destination: &Destination<'_>,
        from: DeviceId,
        address: u32,
        plane: usize,
    ) -> Path {
        let has_planes = self.fabric.scenario.fabric.planes > 1;
        let hops = self.walk(destination, from, |_, _| 0).links.len();
        // For each hop, the digits that the hops before it have not used.
        let mut digits = vec![address as usize];
        let mut choices = Vec::new();
        self.walk(destination, from, |hop, ways| {
            if hop == 0 && has_planes {
                digits.push(digits[0]);
                choices.push(digits[0]);
                return plane % ways;
            }
            digits.push(digits[hop] / ways);
            choices.push(digits[hop] % ways);
            let mirrored_hop = hops - 1 - hop;
            choices[hop.min(mirrored_hop)] % ways
        })
    }
}

/// Makes `count` paths that share the traffic equally.
fn equal_paths(count: usize, path: impl Fn(usize) -> Path) -> Paths {
    let share = 1.0 / count as f64;
    (0..count)
        .map(|index| Path {
            share,
            ..path(index)
        })
        .collect()
}

/// The beginning of a sprayed path. With all traffic laid out from 0 to 1, it carries the interval
/// of length `path.share` from `start`.
struct PartialPath {
    path: Path,
    reached: ClassId,
    start: f64,
}

impl PartialPath {
    fn at(source: ClassId) -> Self {
        Self {
            path: Path {
                links: SmallVec::new(),
                share: 1.0,
            },
            reached: source,
            start: 0.0,
        }
    }
}

/// Every path through the pools, with the share that even spraying gives it.
///
/// If there are too many, the search starts again with `MOST_PATHS` evenly spaced points in the
/// traffic, and keeps only the paths whose intervals hold a point.
fn spray(destination: &Destination<'_>, source: ClassId, key: Key) -> Paths {
    let pools = &destination.pools.pools;
    let points_below = |edge: f64| (edge * MOST_PATHS as f64 - key.fraction()).ceil();
    let mut complete = Paths::new();
    let mut pending: SmallVec<[PartialPath; 2]> = smallvec![PartialPath::at(source)];
    let mut is_sampling = false;
    while let Some(partial) = pending.pop() {
        let PartialPath {
            mut path,
            reached,
            mut start,
        } = partial;
        let points = points_below(start + path.share) - points_below(start);
        if is_sampling && points == 0.0 {
            continue;
        }
        if reached == destination.class {
            if is_sampling {
                path.share = points / MOST_PATHS as f64;
            }
            complete.push(path);
            if complete.len() > MOST_PATHS && !is_sampling {
                is_sampling = true;
                complete = Paths::new();
                pending = smallvec![PartialPath::at(source)];
            }
            continue;
        }
        let mut next = destination.next_pools(reached);
        let link_count: u32 = next.iter().map(|&pool| pools[pool].link_count).sum();
        let rotation = key.with(usize::from(reached) as u64).below(next.len());
        next.rotate_left(rotation);
        for (place, &id) in next.iter().enumerate() {
            let pool = &pools[id];
            let share = path.share * f64::from(pool.link_count) / f64::from(link_count);
            // Copying at every hop would take time in the square of a long path's length.
            let mut links = if place + 1 == next.len() {
                std::mem::take(&mut path.links)
            } else {
                path.links.clone()
            };
            links.push(pool.first_link);
            pending.push(PartialPath {
                path: Path { links, share },
                reached: pool.to,
                start,
            });
            start += share;
        }
    }
    complete
}
