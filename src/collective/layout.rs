//! Where a collective's members sit, and through which NICs they talk.

use super::Lane;
use super::cycles::{self, Cycles};
use crate::error::Result;
use crate::scenario::{LibraryModel, Program, Scenario, Tuning, Work, Workload};
use crate::topology::{DeviceId, OwnNics, Topology};
use crate::units::Rate;
use rustc_hash::FxHashMap;
use std::rc::Rc;
use std::sync::Arc;

/// A NIC, and the member nearest to it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Gate {
    pub(crate) nic: DeviceId,
    pub(crate) member: u32,
}

/// Members that reach each other without the fabric.
#[derive(Debug)]
pub(crate) struct Island {
    pub(crate) members: Vec<u32>,
    /// Channel `c` uses gate `c`, modulo their number. All islands have equally many.
    pub(crate) gates: Vec<Gate>,
    pub(crate) cycles: Rc<Cycles>,
    /// The scale-up switch that all its members share, if there are several and they do.
    pub(crate) switch: Option<DeviceId>,
}

impl Island {
    pub(crate) fn gate(&self, channel: u32) -> Gate {
        self.gates[channel as usize % self.gates.len()]
    }

    /// The gate that a lane takes. A direct send has none, and nor has an island that is alone.
    pub(super) fn gate_of(&self, lane: Lane) -> Option<Gate> {
        if self.gates.is_empty() {
            return None;
        }
        Some(self.gates[lane.gate(self.gates.len())?])
    }

    /// The member at which a channel comes in.
    pub(crate) fn entry(&self, channel: u32) -> u32 {
        if self.gates.is_empty() {
            self.members[0]
        } else {
            self.gate(channel).member
        }
    }

    /// The members in a channel's order, starting with `first`.
    pub(crate) fn order_from(&self, channel: u32, first: u32) -> Vec<u32> {
        let cycle = &self.cycles.orders[channel as usize % self.cycles.orders.len()];
        let mut order: Vec<u32> = cycle
            .iter()
            .map(|&position| self.members[position as usize])
            .collect();
        let start = order
            .iter()
            .position(|&member| member == first)
            .unwrap_or(0);
        order.rotate_left(start);
        order
    }
}

/// A collective's members, which are numbered in the order of `ranks`, grouped into islands.
#[derive(Debug)]
pub(crate) struct Layout {
    pub(crate) ranks: Vec<u32>,
    pub(crate) islands: Vec<Island>,
    /// The different rings that fill all the NICs. The library may use fewer.
    pub(crate) channels: u32,
    pub(crate) pxn: bool,
    /// The data sheet's rate from each GPU to the next, in the slowest island.
    pub(crate) inner_rate: Rate,
    /// The data sheet's rate out through the channels' NICs, in the slowest island.
    pub(crate) outer_rate: Rate,
    island_of: Vec<u32>,
    /// Each member's NICs. The lists are empty if there is only one island.
    pub(super) own_nics: Vec<OwnNics>,
    /// Whether direct sends move to the receiver's rail before they leave the node.
    pub(super) keeps_rails: bool,
    /// The algorithm that a user has written for these members.
    program: Option<Arc<Program>>,
}

impl Layout {
    pub(crate) fn new(scenario: &Scenario, topology: &Topology, ranks: Vec<u32>) -> Result<Self> {
        let groups = group_by_domain(topology, &ranks);
        let mut island_of = vec![0; ranks.len()];
        for (island, members) in (0..).zip(&groups) {
            for &member in members {
                island_of[member as usize] = island;
            }
        }
        let needs_nics = groups.len() > 1;
        let own_nics: Vec<OwnNics> = if needs_nics {
            ranks
                .iter()
                .map(|&rank| topology.own_nics(rank))
                .collect::<Result<_>>()?
        } else {
            vec![OwnNics::new(); ranks.len()]
        };
        let islands = build_islands(topology, &ranks, groups, &own_nics);

        let library = &scenario.library;
        let mut channels = usual_channels(scenario, topology, &ranks, &islands[0]) as u32;
        if library.model == LibraryModel::Textbook {
            channels = library.restrictions.channels(channels);
        }
        let channels = library.channels.unwrap_or(channels);
        let pxn = library.pxn;
        // Where NICs forward, no switch joins the rails, so a send cannot leave its own.
        let keeps_rails = (pxn || topology.nics_forward) && needs_nics;
        let inner_rate = slowest(islands.iter().map(|island| island.cycles.rate.0));
        let outer_rate = slowest(islands.iter().map(|island| {
            let used = island.gates.len().min(channels as usize);
            outward_rate(topology, &ranks, &island.gates[..used])
        }));
        Ok(Self {
            ranks,
            islands,
            channels,
            pxn,
            inner_rate,
            outer_rate,
            island_of,
            own_nics,
            keeps_rails,
            program: None,
        })
    }

    /// Gives the members the program of their workload, if that has one.
    pub(crate) fn running(mut self, workload: &Workload) -> Self {
        if let Work::Collective(collective) = &workload.work {
            self.program.clone_from(&collective.program);
        }
        self
    }

    pub(super) fn program(&self) -> &Program {
        self.program
            .as_deref()
            .expect("a call by `schedule` comes with its program")
    }

    /// Like `outer_rate`, for a call in which everyone sends to everyone. That uses all the
    /// members' NICs, whatever the channels are. The rate is that which the largest island would
    /// need in order to take as long as the slowest does.
    pub(crate) fn direct_outer_rate(&self, topology: &Topology) -> Rate {
        if self.islands.len() == 1 {
            return self.outer_rate;
        }
        let outer_pairs = |width: usize| (width * (self.ranks.len() - width)) as f64;
        let largest = outer_pairs(self.largest_island() as usize);
        slowest(self.islands.iter().map(|island| {
            let gates = gates_of(topology, &self.ranks, &island.members, &self.own_nics);
            outward_rate(topology, &self.ranks, &gates)
                * (largest / outer_pairs(island.members.len()))
        }))
    }

    /// The NICs of each island that the channels take. With one island this is one.
    pub(super) fn used_nics(&self) -> u32 {
        (self.islands[0].gates.len() as u32).clamp(1, self.channels)
    }

    pub(crate) fn has_several_nics_per_member(&self) -> bool {
        self.own_nics.iter().any(|nics| nics.len() > 1)
    }

    /// Whether a ring can leave each island by another member's NIC than it came in by.
    pub(super) fn can_alternate(&self) -> bool {
        let has_neighbours = |island: &Island| {
            let mut gates = island.gates.iter().zip(island.gates.iter().cycle().skip(1));
            island.cycles.is_scale_up && gates.all(|(gate, next)| gate.member != next.member)
        };
        self.islands.len() > 1 && self.islands.iter().all(has_neighbours)
    }

    pub(super) fn largest_island(&self) -> u32 {
        self.islands
            .iter()
            .map(|island| island.members.len() as u32)
            .max()
            .unwrap_or(0)
    }

    pub(super) fn smallest_island(&self) -> u32 {
        self.islands
            .iter()
            .map(|island| island.members.len() as u32)
            .min()
            .unwrap_or(0)
    }

    /// The members, island by island.
    pub(super) fn island_order(&self) -> Vec<u32> {
        self.islands
            .iter()
            .flat_map(|island| island.members.iter().copied())
            .collect()
    }

    pub(super) fn island_index(&self, member: u32) -> u32 {
        self.island_of[member as usize]
    }

    /// Whether nothing within an island crosses PCIe.
    pub(crate) fn is_scale_up(&self) -> bool {
        self.islands
            .iter()
            .all(|island| island.members.len() == 1 || island.cycles.is_scale_up)
    }

    /// The share of `inner_rate` that the links deliver. PCIe loses some of its rate, and the link
    /// between two sockets has its delivered rate as its setting.
    pub(crate) fn inner_efficiency(&self, tuning: &Tuning) -> f64 {
        if self.is_scale_up() {
            return tuning.scale_up_efficiency.0;
        }
        let pcie_rate = slowest(self.islands.iter().map(|island| island.cycles.pcie_rate.0));
        (pcie_rate.0 * tuning.pcie_efficiency.0 / self.inner_rate.0).min(1.0)
    }

    /// Whether every island of several members has a switch that could sum for them.
    pub(super) fn has_hubs(&self) -> bool {
        self.islands
            .iter()
            .all(|island| island.members.len() == 1 || island.switch.is_some())
    }

    /// Whether NCCL would let those switches sum.
    pub(super) fn has_nvls(&self, scenario: &Scenario) -> bool {
        scenario.library.nvls
            && scenario.tuning.nvls_efficiency.is_some()
            && self.largest_island() > 2
            && self.has_hubs()
    }

    pub(super) fn relays_direct_sends(&self) -> bool {
        self.keeps_rails && self.pxn && self.is_scale_up() && self.islands[0].gates.len() > 1
    }

    pub(crate) fn members(&self) -> u32 {
        self.ranks.len() as u32
    }

    pub(crate) fn island(&self, member: u32) -> &Island {
        &self.islands[self.island_of[member as usize] as usize]
    }

    pub(crate) fn are_neighbours(&self, a: u32, b: u32) -> bool {
        self.island_of[a as usize] == self.island_of[b as usize]
    }

    pub(crate) fn gpu(&self, topology: &Topology, member: u32) -> DeviceId {
        topology.gpu(self.ranks[member as usize])
    }
}

/// One for each NIC, or with no NICs for each of the island's cycles.
///
/// Over a mesh those may load some links more than others. If that would hold the NICs back, each
/// NIC gets a channel on every cycle.
fn usual_channels(
    scenario: &Scenario,
    topology: &Topology,
    ranks: &[u32],
    island: &Island,
) -> usize {
    let nics = island.gates.len();
    let cycles = island.cycles.orders.len();
    if nics == 0 {
        return cycles;
    }
    let cycle_rate = island.cycles.rate.0 * scenario.tuning.scale_up_efficiency.0 / cycles as f64;
    let uneven_rate = nics as f64 * cycle_rate / nics.div_ceil(cycles) as f64;
    if uneven_rate >= outward_rate(topology, ranks, &island.gates) {
        return nics;
    }
    let mut multiples = (1..=cycles).map(|times| times * nics);
    multiples
        .find(|channels| channels % cycles == 0)
        .unwrap_or(nics)
}

/// The members in each scale-up domain, with the domains in the order of their first members.
fn group_by_domain(topology: &Topology, ranks: &[u32]) -> Vec<Vec<u32>> {
    let mut group_of_domain = FxHashMap::default();
    let mut groups: Vec<Vec<u32>> = Vec::new();
    for (member, &rank) in (0..).zip(ranks) {
        let group = *group_of_domain
            .entry(topology.domain_of(rank))
            .or_insert(groups.len());
        if group == groups.len() {
            groups.push(Vec::new());
        }
        groups[group].push(member);
    }
    groups
}

fn build_islands(
    topology: &Topology,
    ranks: &[u32],
    groups: Vec<Vec<u32>>,
    own_nics: &[OwnNics],
) -> Vec<Island> {
    // Islands whose GPUs sit in the same places share one search for cycles.
    let mut cycles_by_shape = FxHashMap::default();
    let mut islands = Vec::with_capacity(groups.len());
    for members in groups {
        let gpus: Vec<u32> = members
            .iter()
            .map(|&member| ranks[member as usize])
            .collect();
        let node_start = gpus[0] - gpus[0] % topology.gpus_per_node;
        let shape: Vec<u32> = gpus
            .iter()
            .map(|rank| rank.wrapping_sub(node_start))
            .collect();
        let cycles = cycles_by_shape
            .entry(shape)
            .or_insert_with(|| Rc::new(cycles::find(topology, &gpus)));
        islands.push(Island {
            gates: gates_of(topology, ranks, &members, own_nics),
            members,
            cycles: Rc::clone(cycles),
            switch: shared_switch(topology, &gpus),
        });
    }
    even_out_gates(topology, &mut islands);
    islands
}

/// A gate for each of the members' NICs, at the first member that owns it and is near it.
fn gates_of(
    topology: &Topology,
    ranks: &[u32],
    members: &[u32],
    own_nics: &[OwnNics],
) -> Vec<Gate> {
    let is_near = |gate: Gate| topology.is_near(ranks[gate.member as usize], gate.nic);
    let mut gates: Vec<Gate> = Vec::new();
    for &member in members {
        for &nic in &own_nics[member as usize] {
            let gate = Gate { nic, member };
            match gates.iter_mut().find(|known| known.nic == nic) {
                None => gates.push(gate),
                Some(known) if !is_near(*known) && is_near(gate) => *known = gate,
                Some(_) => {}
            }
        }
    }
    gates.sort_by_key(|gate| gate.nic);
    gates
}

fn shared_switch(topology: &Topology, ranks: &[u32]) -> Option<DeviceId> {
    let switch = topology.scale_up_switch(ranks[0]);
    let is_shared = ranks.len() > 1
        && ranks
            .iter()
            .all(|&rank| topology.scale_up_switch(rank) == switch);
    if is_shared { switch } else { None }
}

/// What an island can send through these gates, if each carries an equal share.
fn outward_rate(topology: &Topology, ranks: &[u32], used: &[Gate]) -> f64 {
    // The gates of one GPU share its PCIe link.
    let rate_per_gate = |gates: &[Gate]| {
        let gpu = topology.gpu(ranks[gates[0].member as usize]);
        let pcie = topology.inner_rate(gpu, gates[0].nic);
        let nics: f64 = gates.iter().map(|gate| topology.nic_rate(gate.nic).0).sum();
        nics.min(pcie.0) / gates.len() as f64
    };
    // The slowest sets the pace.
    let pace = slowest(
        used.chunk_by(|a, b| a.member == b.member)
            .map(rate_per_gate),
    );
    pace.0 * used.len().max(1) as f64
}

fn slowest(rates: impl Iterator<Item = f64>) -> Rate {
    Rate(rates.fold(f64::INFINITY, f64::min))
}

/// A channel needs a NIC in every island, so all keep as many gates as the poorest has: on the same
/// rails if possible.
fn even_out_gates(topology: &Topology, islands: &mut [Island]) {
    let Some(poorest) = islands.iter().min_by_key(|island| island.gates.len()) else {
        return;
    };
    let rails: Vec<u32> = poorest
        .gates
        .iter()
        .map(|gate| topology.rail_of(gate.nic))
        .collect();
    for island in islands
        .iter_mut()
        .filter(|island| island.gates.len() > rails.len())
    {
        island
            .gates
            .sort_by_key(|gate| !rails.contains(&topology.rail_of(gate.nic)));
        island.gates.truncate(rails.len());
        island.gates.sort_by_key(|gate| gate.nic);
    }
}
