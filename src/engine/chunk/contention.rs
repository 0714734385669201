//! Tracks which ports could have a queue: those into which the busy connections could send more than they carry.
//!
//! A connection claims its ports when it has something to send. On quiet ports the claim outlasts the traffic, until
//! somebody else needs the room, so a steady ring does no bookkeeping at all.

use super::Network;
use smallvec::SmallVec;

/// The load of a port that is exactly full.
pub(super) const FULL: u64 = 1 << 20;

impl Network<'_> {
    fn live_hops(&self, connection: u32) -> SmallVec<[(u32, f64); 12]> {
        let routes = self.connections[connection]
            .routes
            .iter()
            .filter(|route| route.share > 0.0);
        routes
            .flat_map(|route| (route.first..route.end).map(|hop| (hop, route.share)))
            .collect()
    }

    /// What a connection could send into a hop's port, with `share` of its packets.
    pub(super) fn load_on(&self, id: u32, hop: u32, share: f64) -> u32 {
        let port = &self.ports.hot[self.hops.hot[hop as usize].port as usize];
        (share * port.packet_time() / self.connections[id].line_time.max(1e-9) * FULL as f64) as u32
    }

    pub(super) fn claim_ports(&mut self, id: u32) {
        self.connections[id].has_claim = true;
        for (hop, share) in self.live_hops(id) {
            let port = self.hops.hot[hop as usize].port as usize;
            let load = self.load_on(id, hop, share);
            let (state, usage) = (
                &mut self.hops.states[hop as usize],
                &mut self.ports.uses[port],
            );
            state.load = load;
            state.user_slot = usage.users.len() as u32;
            usage.users.push(hop);
            usage.load += u64::from(state.load);
            if usage.is_contended {
                self.connections[id].contended_hops += 1;
            } else if usage.load > FULL {
                self.make_room(port);
            }
        }
    }

    fn users(&self, port: usize) -> SmallVec<[u32; 8]> {
        self.ports.uses[port]
            .users
            .iter()
            .map(|&hop| self.hops.states[hop as usize].connection)
            .collect()
    }

    fn make_room(&mut self, port: usize) {
        for user in self.users(port) {
            if self.connections[user].is_idle() {
                self.release_ports(user);
            }
        }
        self.review_contention(port);
    }

    pub(super) fn set_hindered(&mut self, port: usize, is_hindered: bool) {
        self.ports.uses[port].is_hindered = is_hindered;
        self.review_contention(port);
    }

    /// Tells a port's users if it has become contended, or has ceased to be.
    fn review_contention(&mut self, port: usize) {
        let usage = &mut self.ports.uses[port];
        let is_contended = usage.load > FULL || usage.is_hindered;
        if std::mem::replace(&mut usage.is_contended, is_contended) == is_contended {
            return;
        }
        for user in self.users(port) {
            if is_contended {
                self.connections[user].contended_hops += 1;
                self.break_express(user);
            } else {
                self.connections[user].contended_hops -= 1;
            }
        }
    }

    /// Lets the others know that a connection on a contended port has finished.
    pub(super) fn release_if_idle(&mut self, id: u32) {
        if self
            .connections
            .get(id)
            .is_some_and(|connection| connection.is_idle())
        {
            self.release_ports(id);
        }
    }

    pub(super) fn release_ports(&mut self, id: u32) {
        if !std::mem::take(&mut self.connections[id].has_claim) {
            return;
        }
        for (hop, _) in self.live_hops(id) {
            let (port, state) = (
                self.hops.hot[hop as usize].port as usize,
                self.hops.states[hop as usize],
            );
            let usage = &mut self.ports.uses[port];
            usage.users.swap_remove(state.user_slot as usize);
            if let Some(&moved) = usage.users.get(state.user_slot as usize) {
                self.hops.states[moved as usize].user_slot = state.user_slot;
            }
            usage.load -= u64::from(state.load);
            self.review_contention(port);
        }
        self.connections[id].contended_hops = 0;
    }
}
