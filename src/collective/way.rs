//! Which GPUs and NICs a message passes on its way from one actor to another.

use super::layout::Gate;
use super::{Actor, Lane, Layout, Schedule};
use crate::topology::{DeviceId, Ends, Topology};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// NCCL's chunk for sends between nodes. A relay starts to pass a message on once it has this much.
pub(crate) const RELAY_BYTES: u64 = 128 << 10;

/// The connections that a message takes: one, after a relay through another GPU if it needs one.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Way {
    pub(crate) relay: Option<Ends>,
    pub(crate) main: Ends,
}

/// One end of a connection.
struct End {
    device: DeviceId,
    /// Where the connection meets the fabric, if it does: at a NIC, or at a switch that sums.
    fabric_device: Option<DeviceId>,
}

impl Layout {
    /// The way between two actors of a schedule.
    pub(crate) fn actors_way(
        &self,
        topology: &Topology,
        schedule: &Schedule,
        [from, to]: [Actor; 2],
        lane: Lane,
    ) -> Way {
        if schedule.switch(from).is_none() && schedule.switch(to).is_none() {
            return self.way(topology, from, to, lane);
        }
        let source = self.end(topology, schedule, from, lane);
        let target = self.end(topology, schedule, to, lane);
        let main = Ends {
            from: source.device,
            to: target.device,
            nics: source.fabric_device.zip(target.fabric_device),
        };
        Way { relay: None, main }
    }

    /// An actor's end of a connection to or from a switch. A scale-up switch talks to other islands
    /// through the channel's gate.
    fn end(&self, topology: &Topology, schedule: &Schedule, actor: Actor, lane: Lane) -> End {
        let switch = schedule.switch(actor);
        let Some(channel) = lane.channel() else {
            let device = match switch {
                Some(switch) => switch.device,
                None => self.gpu(topology, actor),
            };
            return End {
                device,
                fabric_device: None,
            };
        };
        if let Some(switch) = switch
            && switch.beside.is_none()
        {
            return End {
                device: switch.device,
                fabric_device: Some(switch.device),
            };
        }
        let member = switch.and_then(|switch| switch.beside).unwrap_or(actor);
        let gate = self.island(member).gate(channel);
        End {
            device: self.gpu(topology, gate.member),
            fabric_device: Some(gate.nic),
        }
    }

    /// The way between two members.
    pub(crate) fn way(&self, topology: &Topology, from: u32, to: u32, lane: Lane) -> Way {
        let source = self.gpu(topology, from);
        let mut main = Ends {
            from: source,
            to: self.gpu(topology, to),
            nics: None,
        };
        if self.are_neighbours(from, to) {
            return Way { relay: None, main };
        }
        let exit = match self.island(from).gate_of(lane) {
            Some(gate) => gate,
            None => self.direct_exit(topology, from, to, lane),
        };
        let entry = match self.island(to).gate_of(lane) {
            Some(gate) => gate.nic,
            None => self.own_nic(to, from, lane),
        };
        main.nics = Some((exit.nic, entry));
        let mut relay = None;
        if !self.owns(topology, from, exit) && self.can_relay(topology, from, exit) {
            main.from = self.gpu(topology, exit.member);
            relay = Some(Ends {
                from: source,
                to: main.from,
                nics: None,
            });
        }
        Way { relay, main }
    }

    /// A number for each member. A sender reaches all members of one number, outside its own island,
    /// by the same exit and on the same rail.
    pub(crate) fn receiver_kinds(&self, topology: &Topology) -> Vec<u32> {
        let nic_counts: BTreeSet<usize> = self.own_nics.iter().map(|nics| nics.len()).collect();
        let mut kinds = FxHashMap::default();
        let mut kind_of = |member: usize| {
            let nics = self.own_nics[member].iter();
            let rails: Vec<u32> = nics.map(|&nic| topology.rail_of(nic)).collect();
            let turns = nic_counts.iter().map(|&count| member % count.max(1));
            let next = kinds.len() as u32;
            *kinds
                .entry((rails, turns.collect::<Vec<_>>()))
                .or_insert(next)
        };
        (0..self.own_nics.len()).map(&mut kind_of).collect()
    }

    /// Which of its own NICs a member uses with a peer. The copies of a send take them in turn.
    fn own_nic(&self, member: u32, peer: u32, lane: Lane) -> DeviceId {
        let nics = &self.own_nics[member as usize];
        nics[(member + peer + lane.copy()) as usize % nics.len()]
    }

    /// A direct send leaves by the nearest gate on the receiver's rail if it can, and otherwise by
    /// the sender's own NIC.
    fn direct_exit(&self, topology: &Topology, from: u32, to: u32, lane: Lane) -> Gate {
        let nic = self.own_nic(from, to, lane);
        let mut gates = self.island(from).gates.iter().copied();
        let own = gates.find(|gate| gate.nic == nic);
        let own = own.unwrap_or(Gate { nic, member: from });
        if !self.keeps_rails {
            return own;
        }
        let rail = topology.rail_of(self.own_nic(to, from, lane));
        let is_reachable = |gate: Gate| {
            topology.nics_forward
                || self.owns(topology, from, gate)
                || self.can_relay(topology, from, gate)
        };
        let gates = self.island(from).gates.iter().copied();
        gates
            .filter(|&gate| topology.rail_of(gate.nic) == rail && is_reachable(gate))
            .min_by_key(|gate| gate.nic.index().abs_diff(own.nic.index()))
            .unwrap_or(own)
    }

    /// Whether a member sends to the gate's NIC itself. One that is farther from it than the
    /// gate's member would rather have that relay.
    fn owns(&self, topology: &Topology, member: u32, gate: Gate) -> bool {
        let is_near = |member: u32| topology.is_near(self.ranks[member as usize], gate.nic);
        self.own_nics[member as usize].contains(&gate.nic)
            && (member == gate.member || is_near(member) || !is_near(gate.member))
    }

    fn can_relay(&self, topology: &Topology, member: u32, gate: Gate) -> bool {
        self.pxn
            && topology
                .has_scale_up_path(self.gpu(topology, member), self.gpu(topology, gate.member))
    }
}
