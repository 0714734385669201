//! Which link a packet takes next.

use super::entropy::{Entropies, Fate};
use super::link::Links;
use super::path_chooser::{PathChooser, RoundRobin};
use crate::event::{Key, Purpose};
use crate::fabric::{Fabric, Paths, Router};
use crate::scenario;
use crate::topology::{DeviceId, LinkId, Topology};
use crate::units::{Duration, Instant};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use std::rc::Rc;

/// The cache of next links is emptied at this size, which is some hundreds of megabytes.
const MOST_CACHED_CHOICES: usize = 1 << 22;

pub(super) type PathLinks = SmallVec<[LinkId; 8]>;

/// The fabric's routing tables, which learn of faults `fabric.reroute_after` late.
pub(super) struct Tables<'a> {
    fabric: &'a Fabric<'a>,
    run: Key,
    current: Router<'a>,
    /// Where `current` knows no way, packets keep to the one that there was.
    as_built: Router<'a>,
    /// Rises whenever the tables change.
    version: u64,
    valid_until: Instant,
    /// By the device that a packet is at, and the one that it is for.
    next_links: FxHashMap<(DeviceId, DeviceId), Rc<[LinkId]>>,
    /// The turn at which each switch starts its next new connection.
    first_turns: FxHashMap<DeviceId, u32>,
}

impl<'a> Tables<'a> {
    pub(super) fn new(fabric: &'a Fabric<'a>, run: Key) -> Self {
        let goes_down = fabric
            .scenario
            .impairments
            .iter()
            .any(|impairment| impairment.down);
        Self {
            fabric,
            run,
            current: Router::new(fabric),
            as_built: Router::new(fabric),
            version: 0,
            valid_until: if goes_down {
                Instant::START
            } else {
                Instant::NEVER
            },
            next_links: FxHashMap::default(),
            first_turns: FxHashMap::default(),
        }
    }

    #[inline]
    pub(super) fn update(&mut self, now: Instant) {
        if now < self.valid_until {
            return;
        }
        let scenario = self.fabric.scenario;
        let known_at = now.saturating_sub(scenario.fabric.reroute_after);
        self.current.avoid_links_down_at(known_at);
        self.next_links.clear();
        self.version += 1;
        let outages = scenario
            .impairments
            .iter()
            .filter(|impairment| impairment.down);
        let next_change = outages
            .filter_map(|outage| outage.next_change(known_at))
            .min();
        self.valid_until = next_change.unwrap_or(Instant::NEVER) + scenario.fabric.reroute_after;
    }

    /// The paths of a connection that opens now. There are none if the fabric never joins its ends.
    pub(super) fn paths(&mut self, from: DeviceId, to: DeviceId, hash: Key) -> Paths {
        let paths = self.current.paths(from, to, hash);
        if paths.is_empty() {
            return self.as_built.paths(from, to, hash);
        }
        paths
    }

    fn fork(&mut self, at: DeviceId, to: DeviceId) -> Fork {
        if self.next_links.len() >= MOST_CACHED_CHOICES {
            self.next_links.clear();
        }
        let links = self.next_links.entry((at, to)).or_insert_with(|| {
            let mut links = self.current.next_links(at, to);
            if links.is_empty() {
                links = self.as_built.next_links(at, to);
            }
            links.into()
        });
        let mut turn = 0;
        if links.len() > 1 {
            let key = self
                .run
                .purpose(Purpose::Routing)
                .with(self.fabric.topology.identity(at));
            let first_turn = self.first_turns.entry(at).or_insert(key.0 as u32);
            *first_turn = first_turn.wrapping_add(1);
            turn = *first_turn as usize % links.len();
        }
        Fork {
            links: Rc::clone(links),
            turn,
        }
    }
}

/// The links that lead on from one switch, for one connection.
///
/// Each connection has a turn of its own, since with one turn for the switch, connections that
/// arrive in step would each keep to one link.
struct Fork {
    links: Rc<[LinkId]>,
    turn: usize,
}

impl Fork {
    fn deal(&mut self) -> LinkId {
        let link = self.links[self.turn];
        self.turn = (self.turn + 1) % self.links.len();
        link
    }

    /// Among links with equal backlogs, takes the next in turn.
    fn least(&mut self, backlog: impl Fn(LinkId) -> Duration) -> LinkId {
        let in_turn = (self.turn..self.links.len()).chain(0..self.turn);
        let best = in_turn.min_by_key(|&index| backlog(self.links[index]));
        self.turn = best.unwrap_or(self.turn);
        self.deal()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    ToReceiver,
    ToSender,
}

/// The way between one connection's sender and its receiver.
pub(super) struct Route {
    pub(super) sender: DeviceId,
    pub(super) receiver: DeviceId,
    /// What ECMP hashes. `None` inside a node, where routes never change.
    hash: Option<Key>,
    /// The version of the tables that it follows.
    version: u64,
    choice: Choice,
}

enum Choice {
    /// The sender picks one of some whole paths.
    Sender {
        /// Old paths stay, since packets may still be on them.
        distinct: SmallVec<[PathLinks; 1]>,
        /// For each queue pair and plane, an index into `distinct`.
        in_use: SmallVec<[u16; 4]>,
        chooser: Box<dyn PathChooser>,
    },
    /// The sender picks an entropy, and the switches hash that.
    Entropy(Box<HashedPaths>),
    /// Every switch picks among the links that begin a shortest path.
    Switch(FxHashMap<(DeviceId, DeviceId), Fork>),
}

/// The paths of one connection's entropies. Each is found when it is first used.
struct HashedPaths {
    entropies: Entropies,
    /// Old paths stay, since packets may still be on them.
    paths: Vec<(u16, PathLinks)>,
    /// For each entropy, an index into `paths`.
    in_use: Vec<Option<u16>>,
}

impl HashedPaths {
    #[cold]
    fn find(
        &mut self,
        tables: &mut Tables<'_>,
        ends: [DeviceId; 2],
        hash: Key,
        entropy: u16,
    ) -> u16 {
        let number = self.entropies.path_number(entropy);
        let path = tables.current.entropy_path(ends, hash, number);
        let path = path.or_else(|| tables.as_built.entropy_path(ends, hash, number));
        let entry = (entropy, path.expect("a connection's ends are joined").links);
        // An entropy is only looked up twice if the tables have changed.
        let known = (tables.version > 0)
            .then(|| self.paths.iter().position(|known| *known == entry))
            .flatten();
        let index = known.unwrap_or_else(|| {
            self.paths.push(entry);
            self.paths.len() - 1
        });
        *self.in_use[usize::from(entropy)].insert(index as u16)
    }
}

impl Route {
    pub(super) fn in_node(sender: DeviceId, receiver: DeviceId, links: &[LinkId]) -> Self {
        Self {
            sender,
            receiver,
            hash: None,
            version: 0,
            choice: Choice::Sender {
                distinct: smallvec![links.into()],
                in_use: smallvec![0],
                chooser: Box::new(RoundRobin::new(Key::default(), 1)),
            },
        }
    }

    pub(super) fn over_fabric(
        tables: &Tables<'_>,
        [sender, receiver]: [DeviceId; 2],
        hash: Key,
        paths: &Paths,
    ) -> Self {
        let graph = &tables.fabric.topology.graph;
        let scenario = tables.fabric.scenario;
        let routing = scenario.fabric.routing;
        // A switch that sums has one link to each device that it talks to.
        let joins_nics = graph[sender].node.is_some() && graph[receiver].node.is_some();
        let choice = if routing == scenario::Routing::Entropy && joins_nics {
            let planes = scenario.fabric.planes;
            Choice::Entropy(Box::new(HashedPaths {
                entropies: Entropies::new(
                    &scenario.transport,
                    planes,
                    hash.purpose(Purpose::Pattern),
                ),
                paths: Vec::new(),
                in_use: vec![None; (planes * scenario.transport.entropies) as usize],
            }))
        } else if routing.sprays() && joins_nics {
            Choice::Switch(FxHashMap::default())
        } else {
            Choice::Sender {
                distinct: SmallVec::new(),
                in_use: SmallVec::new(),
                chooser: Box::new(RoundRobin::new(hash, paths.len())),
            }
        };
        let mut route = Self {
            sender,
            receiver,
            hash: Some(hash),
            // A route with entropies looks at which planes are up when it is first used.
            version: if matches!(choice, Choice::Entropy(_)) {
                0
            } else {
                tables.version
            },
            choice,
        };
        route.take_paths(paths);
        route
    }

    fn take_paths(&mut self, paths: &Paths) {
        let Choice::Sender {
            distinct, in_use, ..
        } = &mut self.choice
        else {
            return;
        };
        in_use.clear();
        for path in paths {
            let known = distinct.iter().position(|links| *links == path.links);
            in_use.push(known.unwrap_or(distinct.len()) as u16);
            if known.is_none() {
                distinct.push(path.links.clone());
            }
        }
    }

    /// Most runs have no outage, and then this need not load the route's own version.
    #[inline]
    fn is_outdated(&self, tables: &Tables<'_>) -> bool {
        tables.version > 0 && self.version != tables.version
    }

    #[cold]
    fn reroute(&mut self, tables: &mut Tables<'_>) {
        self.version = tables.version;
        if let Choice::Switch(forks) = &mut self.choice {
            forks.clear();
        } else if let Choice::Entropy(hashed) = &mut self.choice {
            hashed.in_use.fill(None);
            let exits = tables.fork(self.sender, self.receiver).links.len();
            hashed.entropies.keep_to_planes(exits);
        } else if let Some(hash) = self.hash {
            let paths = tables.current.paths(self.sender, self.receiver, hash);
            if !paths.is_empty() {
                self.take_paths(&paths);
            }
        }
    }

    /// The path of the sender's next packet.
    #[inline]
    pub(super) fn next_path(&mut self, tables: &mut Tables<'_>) -> u16 {
        if self.is_outdated(tables) {
            self.reroute(tables);
        }
        match &mut self.choice {
            Choice::Sender {
                in_use, chooser, ..
            } => in_use[chooser.next_path(in_use.len())],
            Choice::Entropy(hashed) => {
                let entropy = hashed.entropies.next();
                let ends = [self.sender, self.receiver];
                let hash = self.hash.unwrap_or_default();
                hashed.in_use[usize::from(entropy)]
                    .unwrap_or_else(|| hashed.find(tables, ends, hash, entropy))
            }
            Choice::Switch(_) => 0,
        }
    }

    /// The sender has learnt what became of a packet on this path.
    #[inline]
    pub(super) fn hear(&mut self, now: Instant, path: u16, fate: Fate) {
        if let Choice::Entropy(hashed) = &mut self.choice {
            let (entropy, _) = hashed.paths[usize::from(path)];
            hashed.entropies.hear(now, entropy, fate);
        }
    }

    /// The links of a path, if the sender chooses them.
    #[inline]
    pub(super) fn links(&self, path: u16) -> Option<&PathLinks> {
        match &self.choice {
            Choice::Sender { distinct, .. } => Some(&distinct[usize::from(path)]),
            Choice::Entropy(hashed) => Some(&hashed.paths[usize::from(path)].1),
            Choice::Switch(_) => None,
        }
    }

    /// The link by which a packet goes on, or `None` if it has reached the end.
    #[inline]
    pub(super) fn next_link(
        &mut self,
        tables: &mut Tables<'_>,
        links: &Links<'_>,
        now: Instant,
        place: Place,
    ) -> Option<LinkId> {
        if self.is_outdated(tables) {
            self.reroute(tables);
        }
        let forks = match &mut self.choice {
            Choice::Sender { distinct, .. } => {
                return place.on(&distinct[usize::from(place.path)]);
            }
            Choice::Entropy(hashed) => return place.on(&hashed.paths[usize::from(place.path)].1),
            Choice::Switch(forks) => forks,
        };
        let [start, end] = match place.direction {
            Direction::ToReceiver => [self.sender, self.receiver],
            Direction::ToSender => [self.receiver, self.sender],
        };
        let fabric = tables.fabric;
        let at = place
            .came_by
            .map_or(start, |link| fabric.topology.ends(link).1);
        if at == end {
            return None;
        }
        let fork = forks
            .entry((at, end))
            .or_insert_with(|| tables.fork(at, end));
        if fabric.scenario.fabric.routing == scenario::Routing::Spray {
            return Some(fork.deal());
        }
        let packet_bytes = fabric.scenario.transport.mtu.0;
        Some(fork.least(|link| links[link].backlog(now, packet_bytes)))
    }
}

/// How far along a route a packet is.
#[derive(Debug, Clone, Copy)]
pub(super) struct Place {
    pub(super) direction: Direction,
    pub(super) path: u16,
    pub(super) hop: u16,
    pub(super) came_by: Option<LinkId>,
}

impl Place {
    #[inline]
    pub(super) fn start(direction: Direction, path: u16) -> Self {
        Self {
            direction,
            path,
            hop: 0,
            came_by: None,
        }
    }

    #[inline]
    pub(super) fn on(self, path: &[LinkId]) -> Option<LinkId> {
        let hop = usize::from(self.hop);
        match self.direction {
            Direction::ToReceiver => path.get(hop).copied(),
            Direction::ToSender => path
                .iter()
                .rev()
                .nth(hop)
                .map(|&link| Topology::reverse(link)),
        }
    }
}
