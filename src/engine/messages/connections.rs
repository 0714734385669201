//! The connections that collectives send on. A group keeps its own from call to call.

use super::{ConnectionId, Network};
use crate::collective::{Lane, Way};
use crate::engine::{ConnectionName, GroupId, Plan};
use crate::error::Result;
use crate::event::Key;
use crate::topology::{Ends, Topology};
use rustc_hash::FxHashMap;
use typed_index_collections::TiVec;

/// The connections that one message takes.
#[derive(Clone, Copy)]
pub(super) struct Legs {
    /// Leads to the neighbouring GPU that sends the message on, if the sender lacks the NIC.
    pub(super) relay: Option<ConnectionId>,
    pub(super) main: ConnectionId,
    /// Whether the main connection crosses the fabric.
    pub(super) is_outer: bool,
    /// Whether the main connection was opened for this message alone.
    pub(super) is_temporary: bool,
}

/// Within a node all channels share one connection per pair of GPUs, so there is no lane.
type Slot = (Ends, Option<Lane>);

pub(super) struct GroupConnections<'a> {
    topology: &'a Topology,
    groups: TiVec<GroupId, FxHashMap<Slot, ConnectionId>>,
}

impl<'a> GroupConnections<'a> {
    pub(super) fn new(topology: &'a Topology) -> Self {
        Self {
            topology,
            groups: TiVec::new(),
        }
    }

    /// The lasting connections along a way, which are opened if the group has none yet.
    pub(super) fn lasting(
        &mut self,
        network: &mut impl Network,
        plan: &Plan,
        way: Way,
        lane: Lane,
    ) -> Result<Legs> {
        Ok(Legs {
            relay: self.relay(network, plan, way, lane)?,
            main: self.find_or_open(network, plan, way.main, lane)?,
            is_outer: way.main.nics.is_some(),
            is_temporary: false,
        })
    }

    /// The connections for one message of a stream that goes to everyone.
    ///
    /// One between nodes lasts for that message only, so that memory does not grow with the
    /// square of the ranks.
    pub(super) fn for_one_message(
        &mut self,
        network: &mut impl Network,
        plan: &Plan,
        way: Way,
        message: Key,
    ) -> Result<Legs> {
        if way.main.nics.is_none() {
            return self.lasting(network, plan, way, Lane::Direct);
        }
        let name = self.name(plan, way.main, Lane::Direct);
        Ok(Legs {
            relay: self.relay(network, plan, way, Lane::Direct)?,
            main: network.connect(way.main, name, message)?,
            is_outer: true,
            is_temporary: true,
        })
    }

    fn relay(
        &mut self,
        network: &mut impl Network,
        plan: &Plan,
        way: Way,
        lane: Lane,
    ) -> Result<Option<ConnectionId>> {
        match way.relay {
            Some(ends) => Ok(Some(self.find_or_open(network, plan, ends, lane)?)),
            None => Ok(None),
        }
    }

    fn find_or_open(
        &mut self,
        network: &mut impl Network,
        plan: &Plan,
        ends: Ends,
        lane: Lane,
    ) -> Result<ConnectionId> {
        while self.groups.get(plan.group).is_none() {
            self.groups.push(FxHashMap::default());
        }
        let slot = (ends, ends.nics.map(|_| lane));
        if let Some(&connection) = self.groups[plan.group].get(&slot) {
            return Ok(connection);
        }
        let connection = network.connect(ends, self.name(plan, ends, lane), Key::default())?;
        self.groups[plan.group].insert(slot, connection);
        Ok(connection)
    }

    fn name(&self, plan: &Plan, ends: Ends, lane: Lane) -> ConnectionName {
        ConnectionName::in_collective(self.topology, plan.job, &plan.layout, ends, lane)
    }
}
