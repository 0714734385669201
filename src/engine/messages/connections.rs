//! The connections that collectives send on. A group keeps its own from call to call.

use super::{ConnectionId, Network, Request};
use crate::collective::{Lane, Way};
use crate::engine::{ConnectionName, GroupId, Plan};
use crate::error::Result;
use crate::event::Key;
use crate::fabric::Allowance;
use crate::topology::{Ends, Topology};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use typed_index_collections::TiVec;

/// The connections that one message takes.
#[derive(Clone, Copy)]
pub(super) struct MessagePath {
    /// Leads to the neighbouring GPU that sends the message on, if the sender lacks the NIC.
    pub(super) relay: Option<ConnectionId>,
    pub(super) main: ConnectionId,
    /// Whether the main connection crosses the fabric.
    pub(super) is_outer: bool,
    /// Whether the main connection lasts only while it has messages.
    pub(super) is_temporary: bool,
    /// Whether a temporary connection was opened for this message.
    pub(super) is_new: bool,
}

/// Calls that NCCL gives other buffers or rates get a simulated connection of their own, with the
/// same name and so the same route.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Slot {
    ends: Ends,
    lane: Lane,
    allowance: Allowance,
}

/// A connection that is closed once all its messages are delivered.
struct Temporary {
    group: GroupId,
    slot: Slot,
    messages: u32,
}

pub(super) struct GroupConnections<'a> {
    topology: &'a Topology,
    groups: TiVec<GroupId, FxHashMap<Slot, ConnectionId>>,
    temporaries: FxHashMap<ConnectionId, Temporary>,
}

impl<'a> GroupConnections<'a> {
    pub(super) fn new(topology: &'a Topology) -> Self {
        Self {
            topology,
            groups: TiVec::new(),
            temporaries: FxHashMap::default(),
        }
    }

    /// The lasting connections along a way, which are opened if the group has none yet.
    pub(super) fn lasting(
        &mut self,
        network: &mut impl Network,
        plan: &Plan,
        way: Way,
        lane: Lane,
    ) -> Result<MessagePath> {
        let slot = slot_of(plan, way.main, lane, 1);
        let relay = self.relay(network, plan, way, lane)?;
        let main = self.find_or_open(network, plan, slot, Key::default())?;
        if let Some(temporary) = self.temporaries.get_mut(&main) {
            // An all-to-all has opened it. A message that is never delivered now keeps it open.
            temporary.messages += 1;
        }
        Ok(MessagePath {
            relay,
            main,
            is_outer: way.main.nics.is_some(),
            is_temporary: false,
            is_new: false,
        })
    }

    /// The connections for one message of a stream that goes to everyone. `senders` members send on
    /// the main one, as those that relay through one GPU do in NCCL.
    ///
    /// A connection between nodes lasts only while it has messages, so that memory does not grow
    /// with the square of the ranks. `release` must follow the message's delivery.
    pub(super) fn for_one_message(
        &mut self,
        network: &mut impl Network,
        plan: &Plan,
        way: Way,
        lane: Lane,
        senders: u32,
        message: Key,
    ) -> Result<MessagePath> {
        if way.main.nics.is_none() {
            return self.lasting(network, plan, way, lane);
        }
        let slot = slot_of(plan, way.main, lane, senders);
        let relay = self.relay(network, plan, way, lane)?;
        let open = self.groups.get(plan.group).and_then(|open| open.get(&slot));
        let is_new = open.is_none();
        let main = self.find_or_open(network, plan, slot, message)?;
        if is_new {
            let group = plan.group;
            self.temporaries.insert(
                main,
                Temporary {
                    group,
                    slot,
                    messages: 0,
                },
            );
        }
        let temporary = self.temporaries.get_mut(&main);
        let path = MessagePath {
            relay,
            main,
            is_outer: true,
            is_temporary: temporary.is_some(),
            is_new,
        };
        if let Some(temporary) = temporary {
            temporary.messages += 1;
        }
        Ok(path)
    }

    /// A message has been delivered on a temporary connection.
    pub(super) fn release(&mut self, network: &mut impl Network, connection: ConnectionId) {
        let Entry::Occupied(mut entry) = self.temporaries.entry(connection) else {
            unreachable!("a temporary connection stays until its last message is delivered");
        };
        entry.get_mut().messages -= 1;
        if entry.get().messages == 0 {
            let Temporary { group, slot, .. } = entry.remove();
            self.groups[group].remove(&slot);
            network.close(connection);
        }
    }

    fn relay(
        &mut self,
        network: &mut impl Network,
        plan: &Plan,
        way: Way,
        lane: Lane,
    ) -> Result<Option<ConnectionId>> {
        let slot = way.relay.map(|ends| slot_of(plan, ends, lane, 1));
        slot.map(|slot| self.find_or_open(network, plan, slot, Key::default()))
            .transpose()
    }

    fn find_or_open(
        &mut self,
        network: &mut impl Network,
        plan: &Plan,
        slot: Slot,
        opening: Key,
    ) -> Result<ConnectionId> {
        while self.groups.get(plan.group).is_none() {
            self.groups.push(FxHashMap::default());
        }
        if let Some(&connection) = self.groups[plan.group].get(&slot) {
            return Ok(connection);
        }
        let Slot {
            ends,
            lane,
            allowance,
        } = slot;
        let name = ConnectionName::in_collective(self.topology, plan.job, &plan.layout, ends, lane);
        let connection = network.connect(Request {
            ends,
            name,
            opening: allowance
                .buffer_bytes
                .map_or(opening, |bytes| opening.with(bytes)),
            allowance,
        })?;
        self.groups[plan.group].insert(slot, connection);
        Ok(connection)
    }
}

fn slot_of(plan: &Plan, ends: Ends, lane: Lane, senders: u32) -> Slot {
    let is_outer = ends.nics.is_some();
    Slot {
        ends,
        lane: lane.of_connection(is_outer),
        allowance: plan.allowance(is_outer, senders),
    }
}
