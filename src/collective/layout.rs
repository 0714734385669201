//! Where a collective's members sit, and through which NICs they talk.

use super::schedule::{Actor, Switch};
use super::{Lane, Schedule, cycles};
use crate::error::Result;
use crate::scenario::{FabricKind, Scenario};
use crate::topology::{DeviceId, Ends, Topology};
use crate::units::Rate;
use rustc_hash::FxHashMap;
use std::rc::Rc;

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
    /// Channel `c` uses gate `c`, counted round. All islands have equally many.
    pub(crate) gates: Vec<Gate>,
    pub(crate) cycles: Rc<cycles::Cycles>,
    /// The scale-up switch that all its members share, if there are several and they do.
    pub(crate) switch: Option<DeviceId>,
}

impl Island {
    pub(crate) fn gate(&self, channel: u32) -> Gate {
        self.gates[channel as usize % self.gates.len()]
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

/// Members are counted in the order of `ranks`.
#[derive(Debug)]
pub(crate) struct Layout {
    pub(crate) ranks: Vec<u32>,
    pub(crate) islands: Vec<Island>,
    pub(crate) channels: u32,
    pub(crate) pxn: bool,
    /// By the data sheet, in the slowest island: from each GPU to the next, and out through the channels' NICs.
    pub(crate) inner_rate: Rate,
    pub(crate) outer_rate: Rate,
    island_of: Vec<u32>,
    own_nics: Vec<Vec<DeviceId>>,
    /// Whether direct sends move to the receiver's rail before they leave the node.
    keeps_rails: bool,
}

/// The connections that a message takes: one, after a relay through another GPU if it needs one.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Way {
    pub(crate) relay: Option<Ends>,
    pub(crate) main: Ends,
}

impl Layout {
    pub(crate) fn new(scenario: &Scenario, topology: &Topology, ranks: Vec<u32>) -> Result<Self> {
        let (mut by_domain, mut groups, mut island_of) =
            (FxHashMap::default(), Vec::<Vec<u32>>::new(), Vec::new());
        for (member, &rank) in (0..).zip(&ranks) {
            let island = *by_domain
                .entry(topology.domain_of(rank))
                .or_insert(groups.len());
            groups.resize(groups.len().max(island + 1), Vec::new());
            groups[island].push(member);
            island_of.push(island as u32);
        }
        let needs_nics = groups.len() > 1;
        let own_nics = ranks.iter().map(|&rank| {
            if needs_nics {
                topology.own_nics(rank)
            } else {
                Ok(Vec::new())
            }
        });
        let own_nics: Vec<Vec<DeviceId>> = own_nics.collect::<Result<_>>()?;

        let mut cycles_by_shape = FxHashMap::default();
        let island = |members: Vec<u32>| {
            let mut gates: Vec<Gate> = Vec::new();
            for &member in &members {
                let unseen = own_nics[member as usize]
                    .iter()
                    .filter(|&&nic| gates.iter().all(|gate| gate.nic != nic));
                gates.extend(unseen.map(|&nic| Gate { nic, member }).collect::<Vec<_>>());
            }
            gates.sort_by_key(|gate| gate.nic);
            let gpus: Vec<u32> = members
                .iter()
                .map(|&member| ranks[member as usize])
                .collect();
            let first = gpus[0] - gpus[0] % topology.gpus_per_node;
            let shape: Vec<u32> = gpus.iter().map(|rank| rank.wrapping_sub(first)).collect();
            let cycles = cycles_by_shape
                .entry(shape)
                .or_insert_with(|| Rc::new(cycles::find(topology, &gpus)));
            let switch = topology.scale_up_switch(gpus[0]).filter(|&switch| {
                gpus.len() > 1
                    && gpus
                        .iter()
                        .all(|&rank| topology.scale_up_switch(rank) == Some(switch))
            });
            Island {
                members,
                gates,
                cycles: Rc::clone(cycles),
                switch,
            }
        };
        let mut islands: Vec<Island> = groups.into_iter().map(island).collect();
        even_out_gates(topology, &mut islands);
        let natural = if needs_nics {
            islands[0].gates.len()
        } else {
            islands[0].cycles.orders.len()
        };
        let (channels, pxn) = (
            scenario.library.channels.unwrap_or(natural as u32),
            scenario.library.pxn,
        );
        let keeps_rails = (pxn || topology.nics_forward)
            && needs_nics
            && !matches!(
                scenario.fabric.kind,
                FabricKind::FatTree | FabricKind::Switch | FabricKind::Dragonfly
            );
        let outward = |island: &Island| {
            let gates = &island.gates[..island.gates.len().min(channels as usize)];
            let through_gpu = |gates: &[Gate]| {
                let pcie = topology
                    .inner_rate(topology.gpu(ranks[gates[0].member as usize]), gates[0].nic);
                gates
                    .iter()
                    .map(|gate| topology.nic_rate(gate.nic).0)
                    .sum::<f64>()
                    .min(pcie.0)
            };
            // Channels carry equal shares, so the slowest sets the pace.
            let per_gate = gates
                .chunk_by(|a, b| a.member == b.member)
                .map(|gates| through_gpu(gates) / gates.len() as f64);
            per_gate.fold(f64::INFINITY, f64::min) * gates.len().max(1) as f64
        };
        let slowest = |rate: &dyn Fn(&Island) -> f64| {
            Rate(islands.iter().map(rate).fold(f64::INFINITY, f64::min))
        };
        let (inner_rate, outer_rate) = (slowest(&|island| island.cycles.rate.0), slowest(&outward));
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
        })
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
    pub(super) fn is_scale_up(&self) -> bool {
        self.islands
            .iter()
            .all(|island| island.members.len() == 1 || island.cycles.is_scale_up)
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

    /// The way between two actors of a schedule. A scale-up switch talks to other islands through the channel's gate.
    pub(crate) fn actors_way(
        &self,
        topology: &Topology,
        schedule: &Schedule,
        [from, to]: [Actor; 2],
        lane: Lane,
    ) -> Way {
        let (source, target) = (schedule.switch(from), schedule.switch(to));
        if source.is_none() && target.is_none() {
            return self.way(topology, from, to, lane);
        }
        // An end's device, and where it meets the fabric.
        let end = |actor: Actor, switch: Option<Switch>| match (lane, switch) {
            (Lane::Direct, None) => (self.gpu(topology, actor), None),
            (Lane::Direct, Some(switch)) => (switch.device, None),
            (
                _,
                Some(Switch {
                    device,
                    beside: None,
                }),
            ) => (device, Some(device)),
            (Lane::Channel(channel) | Lane::SecondTree(channel), _) => {
                let gate = self
                    .island(switch.and_then(|switch| switch.beside).unwrap_or(actor))
                    .gate(channel);
                (self.gpu(topology, gate.member), Some(gate.nic))
            }
        };
        let ((from, exit), (to, entry)) = (end(from, source), end(to, target));
        Way {
            relay: None,
            main: Ends {
                from,
                to,
                nics: exit.zip(entry),
            },
        }
    }

    pub(crate) fn way(&self, topology: &Topology, from: u32, to: u32, lane: Lane) -> Way {
        let (source, target) = (self.gpu(topology, from), self.gpu(topology, to));
        if self.are_neighbours(from, to) {
            return Way {
                relay: None,
                main: Ends {
                    from: source,
                    to: target,
                    nics: None,
                },
            };
        }
        let (exit, entry) = match lane {
            Lane::Channel(channel) | Lane::SecondTree(channel) => (
                self.island(from).gate(channel),
                self.island(to).gate(channel).nic,
            ),
            Lane::Direct => {
                let own = |member: u32| {
                    let nics = &self.own_nics[member as usize];
                    nics[(from + to) as usize % nics.len()]
                };
                let gates = self.island(from).gates.iter().filter(|_| self.keeps_rails);
                let on_rail =
                    gates.filter(|gate| topology.rail_of(gate.nic) == topology.rail_of(own(to)));
                let is_reachable = |gate: &&Gate| {
                    topology.nics_forward
                        || self.owns(from, **gate)
                        || self.can_relay(topology, from, **gate)
                };
                let best = on_rail
                    .filter(is_reachable)
                    .min_by_key(|gate| gate.nic.index().abs_diff(own(from).index()));
                (
                    best.copied().unwrap_or(Gate {
                        nic: own(from),
                        member: from,
                    }),
                    own(to),
                )
            }
        };
        let is_relayed = !self.owns(from, exit) && self.can_relay(topology, from, exit);
        let sender = if is_relayed {
            self.gpu(topology, exit.member)
        } else {
            source
        };
        let relay = is_relayed.then_some(Ends {
            from: source,
            to: sender,
            nics: None,
        });
        Way {
            relay,
            main: Ends {
                from: sender,
                to: target,
                nics: Some((exit.nic, entry)),
            },
        }
    }

    fn owns(&self, member: u32, gate: Gate) -> bool {
        self.own_nics[member as usize].contains(&gate.nic)
    }

    pub(super) fn can_relay(&self, topology: &Topology, member: u32, gate: Gate) -> bool {
        self.pxn
            && topology
                .has_scale_up_path(self.gpu(topology, member), self.gpu(topology, gate.member))
    }
}

/// A channel needs a NIC in every island, so all keep as many gates as the poorest has: on the same rails if possible.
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
