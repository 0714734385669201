//! Folds the fabric's symmetry: switches that nothing tells apart form a class, and like links
//! between two classes form a pool.
//!
//! Classes are found by colour refinement, with every NIC a colour of its own. All switches of a
//! class are equally far from any NIC, so routes are searched on the small graph of classes.
//! Spraying loads a pool's links evenly, so a pool acts as one port. A link with an impairment of
//! its own splits its switches' classes, and so stands apart.

use super::impairments::LinkImpairments;
use crate::event::{Key, id_type};
use crate::topology::{DeviceId, DeviceKind, LinkId, Topology};
use rustc_hash::{FxHashMap, FxHashSet};
use typed_index_collections::TiVec;

id_type! {
    pub(super) struct PoolId;
}

id_type! {
    pub(super) struct ClassId;
}

/// The links from one class to another that have the same rate, latency and impairments.
pub(super) struct Pool {
    /// The link that stands for the pool.
    pub(super) first_link: LinkId,
    pub(super) link_count: u32,
    pub(super) from: ClassId,
    pub(super) to: ClassId,
}

/// One NIC, or switches that nothing tells apart.
pub(super) struct Class {
    /// Whether the devices of this class forward traffic. Switches do, and in some fabrics NICs do
    /// too.
    pub(super) forwards: bool,
    /// The pools that lead from here to classes that forward.
    pub(super) exits: Vec<PoolId>,
    /// The pools that end here. If this class forwards, only those from others that do.
    pub(super) entries: Vec<PoolId>,
}

/// The graph of classes and pools.
pub(super) struct Pools {
    pub(super) pools: TiVec<PoolId, Pool>,
    pub(super) classes: TiVec<ClassId, Class>,
    /// The classes that forward come first, and there are this many.
    pub(super) forwarding_classes: usize,
    /// A device that has no fabric link has no class.
    class_of_device: Vec<Option<ClassId>>,
    /// Each fabric link's pool, starting with `first_fabric_link`.
    pool_of_link: Vec<PoolId>,
    first_fabric_link: usize,
    address_of_device: Vec<u32>,
}

impl Pools {
    pub(super) fn new(topology: &Topology, impairments: &LinkImpairments) -> Self {
        let signatures = link_signatures(topology, impairments);
        let mut this = Self {
            pools: TiVec::new(),
            classes: TiVec::new(),
            forwarding_classes: 0,
            class_of_device: vec![None; topology.graph.node_count()],
            pool_of_link: Vec::with_capacity(signatures.len()),
            first_fabric_link: topology.graph.edge_count() - signatures.len(),
            address_of_device: nic_addresses(topology),
        };
        this.add_classes(topology, &refine_colours(topology, &signatures));
        this.add_pools(topology, &signatures);
        this
    }

    /// Makes a class for each colour.
    fn add_classes(&mut self, topology: &Topology, colours: &[u64]) {
        let mut class_of_colour = FxHashMap::default();
        for forwards in [true, false] {
            for link in topology.fabric_links() {
                let (device, _) = topology.ends(link);
                let device_forwards = topology.nics_forward || !is_nic(topology, device);
                if device_forwards != forwards {
                    continue;
                }
                let class = *class_of_colour
                    .entry(colours[device.index()])
                    .or_insert_with(|| self.add_class(forwards));
                self.class_of_device[device.index()] = Some(class);
            }
        }
    }

    fn add_class(&mut self, forwards: bool) -> ClassId {
        if forwards {
            debug_assert_eq!(self.forwarding_classes, self.classes.len());
            self.forwarding_classes += 1;
        }
        self.classes.push_and_get_key(Class {
            forwards,
            exits: Vec::new(),
            entries: Vec::new(),
        })
    }

    /// Puts every fabric link into a pool.
    fn add_pools(&mut self, topology: &Topology, signatures: &[Key]) {
        let mut known = FxHashMap::default();
        for (link, signature) in topology.fabric_links().zip(signatures) {
            let (source, target) = topology.ends(link);
            let from = self.class_of(source).expect("a link's source has a class");
            let to = self.class_of(target).expect("every link has a reverse");
            let pool = *known
                .entry((from, to, signature.0))
                .or_insert_with(|| self.add_pool(link, from, to));
            self.pools[pool].link_count += 1;
            self.pool_of_link.push(pool);
        }
    }

    fn add_pool(&mut self, first_link: LinkId, from: ClassId, to: ClassId) -> PoolId {
        let id = self.pools.push_and_get_key(Pool {
            first_link,
            link_count: 0,
            from,
            to,
        });
        if self.classes[to].forwards {
            self.classes[from].exits.push(id);
        }
        if self.classes[from].forwards || !self.classes[to].forwards {
            self.classes[to].entries.push(id);
        }
        id
    }

    pub(super) fn id_of(&self, link: LinkId) -> PoolId {
        self.pool_of_link[link.index() - self.first_fabric_link]
    }

    pub(super) fn of(&self, link: LinkId) -> &Pool {
        &self.pools[self.id_of(link)]
    }

    pub(super) fn class_of(&self, device: DeviceId) -> Option<ClassId> {
        self.class_of_device[device.index()]
    }

    /// A NIC's position when NICs are counted switch by switch. Static routes are chosen by it.
    pub(super) fn address(&self, nic: DeviceId) -> u32 {
        self.address_of_device[nic.index()]
    }
}

fn is_nic(topology: &Topology, device: DeviceId) -> bool {
    topology.graph[device].kind == DeviceKind::Nic
}

/// For each fabric link, a hash of the rate, latency and impairments of both its directions.
fn link_signatures(topology: &Topology, impairments: &LinkImpairments) -> Vec<Key> {
    let one_way = |link: LinkId| {
        let nominal = &topology.graph[link];
        Key(nominal.rate.0.to_bits())
            .with(nominal.latency.0)
            .with(usize::from(impairments.set_of(link)) as u64)
    };
    topology
        .fabric_links()
        .map(|link| one_way(link).with(one_way(Topology::reverse(link)).0))
        .collect()
}

/// Each NIC's address, indexed by device.
fn nic_addresses(topology: &Topology) -> Vec<u32> {
    let mut cables: Vec<(DeviceId, DeviceId)> = topology
        .fabric_links()
        .map(|link| topology.ends(link))
        .filter(|&(_, target)| is_nic(topology, target))
        .collect();
    cables.sort_unstable();
    let mut addresses = vec![0; topology.graph.node_count()];
    // Going backwards leaves a NIC that has several cables with the position of its first.
    for (address, (_, nic)) in cables.into_iter().enumerate().rev() {
        addresses[nic.index()] = address as u32;
    }
    addresses
}

/// Recolours each switch by its links and their far ends, until that tells no more switches apart.
/// Returns each device's colour.
fn refine_colours(topology: &Topology, signatures: &[Key]) -> Vec<u64> {
    let graph = &topology.graph;
    let mut switches = Vec::new();
    let mut colours = vec![0; graph.node_count()];
    for device in graph.node_indices() {
        if graph[device].node.is_none() {
            switches.push(device.index());
        } else {
            colours[device.index()] = device.index() as u64 + 1;
        }
    }
    let mut previous_count = 0;
    loop {
        // A sum of hashes does not depend on the order of the links.
        let mut surroundings = vec![0u64; colours.len()];
        for (link, signature) in topology.fabric_links().zip(signatures) {
            let (from, to) = topology.ends(link);
            let sum = &mut surroundings[from.index()];
            *sum = sum.wrapping_add(signature.with(colours[to.index()]).0);
        }
        for &switch in &switches {
            colours[switch] = Key(colours[switch]).with(surroundings[switch]).0;
        }
        let distinct: FxHashSet<u64> = switches.iter().map(|&switch| colours[switch]).collect();
        if distinct.len() == previous_count {
            return colours;
        }
        previous_count = distinct.len();
    }
}
