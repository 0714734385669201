//! Tracks which ports could have a queue, and so which connections must send chunks.
//!
//! A connection claims its ports when it has something to send. On quiet ports the claim outlasts
//! the traffic, until somebody else needs the room, so a steady ring does no bookkeeping at all.

use crate::engine::chunk::ChunkNetwork;
use crate::engine::chunk::port::{Claim, FULL_LOAD, PortId};
use crate::engine::chunk::route::HopId;
use crate::engine::messages::{ConnectionId, Network};
use smallvec::SmallVec;

impl ChunkNetwork<'_> {
    /// What a connection could send into a port with `share` of its packets.
    pub(crate) fn load_on(&self, port: PortId, id: ConnectionId, share: f64) -> u32 {
        let line_time = self.connections[id].sender.pacer.line_time.max(1e-9);
        (share * self.ports[port].packet_time() / line_time * FULL_LOAD as f64) as u32
    }

    /// The hops of the routes in use, each with its route's share.
    fn hops_in_use(&self, id: ConnectionId) -> SmallVec<[(HopId, f64); 12]> {
        let routes = self.connections[id].routes.in_use();
        routes
            .flat_map(|route| route.hops().map(|hop| (hop, route.share)))
            .collect()
    }

    fn users_of(&self, port: PortId) -> SmallVec<[ConnectionId; 8]> {
        let claims = self.ports.loads[port].claims();
        claims.iter().map(|claim| claim.connection).collect()
    }

    pub(super) fn claim_ports(&mut self, id: ConnectionId) {
        debug_assert!(!self.connections[id].has_claim);
        self.connections[id].has_claim = true;
        let sender = self.connections[id].paced_at();
        for (hop, share) in self.hops_in_use(id) {
            let port = self.hops[hop].port;
            let is_fetch = self.connections[id].routes.is_fetch(hop);
            let claim = Claim {
                connection: id,
                hop,
                load: self.load_on(port, id, share),
                is_fetch,
            };
            let load = &mut self.ports.loads[port];
            self.hops.states[hop].claim_place = load.add(claim, sender);
            if load.is_contended() {
                self.connections[id].contended_hops += 1;
            } else if load.is_overloaded() {
                self.evict_idle_users(port);
                self.review_contention(port);
            }
        }
    }

    fn evict_idle_users(&mut self, port: PortId) {
        for user in self.users_of(port) {
            self.release_ports_if_idle(user);
        }
    }

    pub(crate) fn release_ports_if_idle(&mut self, id: ConnectionId) {
        if self
            .connections
            .get(id)
            .is_some_and(|connection| connection.is_idle())
        {
            self.release_ports(id);
        }
    }

    pub(super) fn release_ports(&mut self, id: ConnectionId) {
        if !std::mem::take(&mut self.connections[id].has_claim) {
            return;
        }
        for (hop, _) in self.hops_in_use(id) {
            let port = self.hops[hop].port;
            let place = self.hops.states[hop].claim_place;
            if let Some(moved) = self.ports.loads[port].remove(place) {
                self.hops.states[moved].claim_place = place;
            }
            self.review_contention(port);
        }
        self.connections[id].contended_hops = 0;
    }

    /// Tells a port's users if it has become contended, or has ceased to be.
    fn review_contention(&mut self, port: PortId) {
        if !self.ports.loads[port].review() {
            return;
        }
        let is_contended = self.ports.loads[port].is_contended();
        for user in self.users_of(port) {
            if is_contended {
                self.connections[user].contended_hops += 1;
                self.break_up_wholes(user);
            } else {
                self.connections[user].contended_hops -= 1;
            }
        }
    }

    /// A port that is paused, stalled or down counts as contended. One that is free again serves
    /// its queue.
    pub(crate) fn review_hindrance(&mut self, port: PortId) {
        let arbiter = self.ports.review_hindrance(port, self.now());
        let needs_serving = self.ports.arbiters[arbiter].needs_serving();
        self.review_contention(port);
        if needs_serving {
            self.serve(arbiter);
        }
    }
}
