//! Folds the fabric's symmetry: switches that nothing tells apart form a class, and like links between two classes
//! form a pool.
//!
//! Classes are found by colour refinement, with every NIC a colour of its own. All switches of a class are equally far
//! from any NIC, so routes are searched on the small graph of classes. Spraying loads a pool's links evenly, so a pool
//! acts as one port. A link with an impairment of its own splits its switches' classes, and so stands apart.

use crate::event::Key;
use crate::topology::{DeviceId, DeviceKind, LinkId, Topology};
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) struct Pool {
    pub(super) first_link: LinkId,
    pub(super) links: u32,
    pub(super) from: u32,
    pub(super) to: u32,
}

#[derive(Default)]
pub(super) struct Class {
    pub(super) forwards: bool,
    /// Pools to classes that forward.
    pub(super) exits: Vec<u32>,
    /// All pools that end here from classes that forward or, at a NIC, from anywhere.
    pub(super) entries: Vec<u32>,
}

pub(super) struct Pools {
    pub(super) pools: Vec<Pool>,
    pub(super) classes: Vec<Class>,
    /// The classes that forward come first, and there are this many.
    pub(super) forwarders: usize,
    /// By device; `u32::MAX` inside nodes.
    class_of: Vec<u32>,
    /// By link, from `first_fabric_link` on.
    pool_of: Vec<u32>,
    first_fabric_link: usize,
    /// By device: a NIC's position when they are counted switch by switch, which static routes divide up.
    addresses: Vec<u32>,
}

impl Pools {
    pub(super) fn new(topology: &Topology, conditions: &[u32]) -> Self {
        let one_way = |link: LinkId| {
            let nominal = &topology.graph[link];
            Key(nominal.rate.0.to_bits())
                .with(nominal.latency.0)
                .with(conditions[link.index()])
        };
        let likeness: Vec<Key> = topology
            .fabric_links()
            .map(|link| one_way(link).with(one_way(Topology::reverse(link)).0))
            .collect();
        let colours = refine_colours(topology, &likeness);

        let mut this = Self {
            pools: Vec::new(),
            classes: Vec::new(),
            forwarders: 0,
            class_of: vec![u32::MAX; colours.len()],
            pool_of: Vec::with_capacity(likeness.len()),
            first_fabric_link: topology.graph.edge_count() - likeness.len(),
            addresses: vec![0; colours.len()],
        };
        let is_nic = |device: DeviceId| topology.graph[device].kind == DeviceKind::Nic;
        let mut class_ids = FxHashMap::default();
        for forwards in [true, false] {
            let devices = topology.fabric_links().map(|link| topology.ends(link).0);
            for device in
                devices.filter(|&device| forwards == (topology.nics_forward || !is_nic(device)))
            {
                this.class_of[device.index()] =
                    *class_ids.entry(colours[device.index()]).or_insert_with(|| {
                        this.classes.push(Class {
                            forwards,
                            ..Class::default()
                        });
                        this.forwarders += usize::from(forwards);
                        this.classes.len() as u32 - 1
                    });
            }
        }
        let (mut pool_ids, mut nic_cables) = (FxHashMap::default(), Vec::new());
        for (link, likeness) in topology.fabric_links().zip(&likeness) {
            let (source, target) = topology.ends(link);
            let (from, to) = (this.class_of[source.index()], this.class_of[target.index()]);
            let pool = *pool_ids
                .entry((from, to, likeness.0))
                .or_insert_with(|| this.add_pool(link, from, to));
            this.pools[pool as usize].links += 1;
            this.pool_of.push(pool);
            nic_cables.extend(is_nic(target).then_some((source, target)));
        }
        nic_cables.sort_unstable();
        for (address, (_, nic)) in nic_cables.into_iter().enumerate().rev() {
            this.addresses[nic.index()] = address as u32;
        }
        this
    }

    fn add_pool(&mut self, first_link: LinkId, from: u32, to: u32) -> u32 {
        let id = self.pools.len() as u32;
        self.pools.push(Pool {
            first_link,
            links: 0,
            from,
            to,
        });
        let [leaves_forwarder, enters_forwarder] =
            [from, to].map(|class| self.classes[class as usize].forwards);
        if enters_forwarder {
            self.classes[from as usize].exits.push(id);
        }
        if leaves_forwarder || !enters_forwarder {
            self.classes[to as usize].entries.push(id);
        }
        id
    }

    pub(super) fn id_of(&self, link: LinkId) -> u32 {
        self.pool_of[link.index() - self.first_fabric_link]
    }

    pub(super) fn of(&self, link: LinkId) -> &Pool {
        &self.pools[self.id_of(link) as usize]
    }

    pub(super) fn class_of(&self, device: DeviceId) -> Option<u32> {
        Some(self.class_of[device.index()]).filter(|&class| class != u32::MAX)
    }

    pub(super) fn address(&self, nic: DeviceId) -> u32 {
        self.addresses[nic.index()]
    }
}

/// Recolours each switch by its links and their far ends, until that tells no more switches apart.
fn refine_colours(topology: &Topology, likeness: &[Key]) -> Vec<u64> {
    let graph = &topology.graph;
    let is_switch = |device: &DeviceId| graph[*device].node.is_none();
    let switches: Vec<DeviceId> = graph.node_indices().filter(is_switch).collect();
    let mut colours: Vec<u64> = graph
        .node_indices()
        .map(|d| {
            if is_switch(&d) {
                0
            } else {
                d.index() as u64 + 1
            }
        })
        .collect();
    let mut distinct = 0;
    loop {
        let mut surroundings = vec![0u64; colours.len()];
        for (link, likeness) in topology.fabric_links().zip(likeness) {
            let (from, to) = topology.ends(link);
            surroundings[from.index()] =
                surroundings[from.index()].wrapping_add(likeness.with(colours[to.index()]).0);
        }
        for switch in &switches {
            colours[switch.index()] = Key(colours[switch.index()])
                .with(surroundings[switch.index()])
                .0;
        }
        let count = switches
            .iter()
            .map(|switch| colours[switch.index()])
            .collect::<FxHashSet<u64>>()
            .len();
        if count == distinct {
            return colours;
        }
        distinct = count;
    }
}
