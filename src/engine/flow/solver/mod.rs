//! Shares ports among activities by weighted max-min fairness.
//!
//! Every activity has a level, and its rate is that level times its weight. A full port holds its
//! users to one level, and an activity takes the lowest that its ports and its own cap allow. After
//! a change only the ports that are overfull, or that hold users back with room to spare, are
//! filled again. So the work follows the reach of the change, and not the size of the cluster.

use super::ActivityId;
use super::ports::PortId;
use smallvec::SmallVec;
use std::collections::VecDeque;
use std::rc::Rc;
use typed_index_collections::TiVec;

/// A port that is within this share of its capacity counts as exactly full.
const TOLERANCE: f64 = 1e-3;
/// A port that is used to this share is taken to have a queue.
const FULL_SHARE: f64 = 0.98;
/// The tolerance doubles after this many fillings for each port, so that solving always ends.
const FILLINGS_PER_PORT: usize = 256;

/// The bytes that the whole of an activity puts on one port.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Load {
    pub(super) port: PortId,
    pub(super) bytes: f64,
}

/// What an activity asks for. Rates are in whole activities per second.
#[derive(Debug, Clone, Default)]
pub(super) struct Demand {
    /// Each port is listed once.
    pub(super) loads: Rc<[Load]>,
    pub(super) weight: f64,
    /// The rate that it cannot pass even on free ports. It is finite.
    pub(super) cap: f64,
}

#[derive(Clone, Default)]
struct User {
    demand: Demand,
    level: f64,
    /// Where it stands in the list of each of its ports.
    places: SmallVec<[u32; 12]>,
    is_changed: bool,
}

/// One user of a port.
#[derive(Clone, Copy)]
struct Claim {
    user: ActivityId,
    /// Which of the user's loads this is.
    load: u32,
    /// The bytes per second that it takes for each unit of its level.
    weight: f64,
}

struct Port {
    capacity: f64,
    used: f64,
    /// The level to which it holds its users. It is infinite if the port holds nobody back.
    level: f64,
    is_queued: bool,
    claims: Vec<Claim>,
}

impl Port {
    #[inline]
    fn is_settled(&self, tolerance: f64) -> bool {
        let is_overfull = self.used > self.capacity * (1.0 + tolerance);
        let has_room = self.used < self.capacity * (1.0 - tolerance);
        !(is_overfull || has_room && self.level.is_finite())
    }

    #[inline]
    fn queue_if_unsettled(&mut self, id: PortId, queue: &mut VecDeque<PortId>) {
        if !self.is_queued && !self.is_settled(TOLERANCE) {
            self.is_queued = true;
            queue.push_back(id);
        }
    }
}

/// A claim, with the level that its user could have if this port did not exist.
#[derive(Clone, Copy)]
struct Bid {
    claim: Claim,
    limit: f64,
}

#[derive(Default)]
pub(super) struct Solver {
    ports: TiVec<PortId, Port>,
    users: TiVec<ActivityId, User>,
    unsettled: VecDeque<PortId>,
    changed: Vec<ActivityId>,
    /// Kept between fillings for its memory.
    bids: Vec<Bid>,
}

impl Solver {
    pub(super) fn port_count(&self) -> usize {
        self.ports.len()
    }

    /// Adds the next port. Its capacity is in bytes per second.
    pub(super) fn add_port(&mut self, capacity: f64) -> PortId {
        self.ports.push_and_get_key(Port {
            capacity,
            used: 0.0,
            level: f64::INFINITY,
            is_queued: false,
            claims: Vec::new(),
        })
    }

    pub(super) fn set_capacity(&mut self, id: PortId, capacity: f64) {
        self.ports[id].capacity = capacity;
        self.ports[id].queue_if_unsettled(id, &mut self.unsettled);
    }

    pub(super) fn add(&mut self, id: ActivityId, demand: Demand) {
        let levels = demand.loads.iter().map(|load| self.ports[load.port].level);
        let level = levels.fold(demand.cap / demand.weight, f64::min);
        let mut places = SmallVec::with_capacity(demand.loads.len());
        for (index, load) in (0..).zip(demand.loads.iter()) {
            let port = &mut self.ports[load.port];
            let weight = load.bytes * demand.weight;
            places.push(port.claims.len() as u32);
            port.claims.push(Claim {
                user: id,
                load: index,
                weight,
            });
            port.used += weight * level;
            port.queue_if_unsettled(load.port, &mut self.unsettled);
        }
        if self.users.get(id).is_none() {
            self.users.resize(usize::from(id) + 1, User::default());
        }
        self.users[id] = User {
            demand,
            level,
            places,
            is_changed: true,
        };
        self.changed.push(id);
    }

    pub(super) fn remove(&mut self, id: ActivityId) {
        let user = &mut self.users[id];
        user.is_changed = false;
        let level = user.level;
        let loads = Rc::clone(&user.demand.loads);
        let places = std::mem::take(&mut user.places);
        for (load, &place) in loads.iter().zip(&places) {
            let port = &mut self.ports[load.port];
            port.used -= port.claims.swap_remove(place as usize).weight * level;
            if let Some(moved) = port.claims.get(place as usize) {
                self.users[moved.user].places[moved.load as usize] = place;
            }
            if port.claims.is_empty() {
                port.used = 0.0;
                port.level = f64::INFINITY;
            }
            port.queue_if_unsettled(load.port, &mut self.unsettled);
        }
    }

    pub(super) fn cap_of(&self, id: ActivityId) -> f64 {
        self.users[id].demand.cap
    }

    pub(super) fn is_full(&self, id: PortId) -> bool {
        let port = &self.ports[id];
        port.used >= port.capacity * FULL_SHARE
    }

    /// The activities on a port, each with its bytes per second there for each unit of its level.
    pub(super) fn users_of(&self, id: PortId) -> impl Iterator<Item = (ActivityId, f64)> {
        let claims = self.ports[id].claims.iter();
        claims.map(|claim| (claim.user, claim.weight))
    }

    pub(super) fn has_work(&self) -> bool {
        !self.unsettled.is_empty() || !self.changed.is_empty()
    }

    /// Shares the ports anew, and returns how many it filled.
    pub(super) fn solve(&mut self) -> usize {
        let mut tolerance = TOLERANCE;
        let mut fillings = 0;
        while let Some(id) = self.unsettled.pop_front() {
            self.ports[id].is_queued = false;
            if self.ports[id].is_settled(tolerance) {
                continue;
            }
            self.fill(id);
            fillings += 1;
            if fillings % (FILLINGS_PER_PORT * self.ports.len()) == 0 {
                tolerance *= 2.0;
            }
        }
        fillings
    }

    /// Takes one activity whose rate is new, with that rate.
    pub(super) fn pop_change(&mut self) -> Option<(ActivityId, f64)> {
        loop {
            let id = self.changed.pop()?;
            let user = &mut self.users[id];
            if std::mem::take(&mut user.is_changed) {
                return Some((id, user.level * user.demand.weight));
            }
        }
    }

    fn fill(&mut self, id: PortId) {
        let old_level = std::mem::replace(&mut self.ports[id].level, f64::INFINITY);
        let mut bids = std::mem::take(&mut self.bids);
        bids.clear();
        for &claim in &self.ports[id].claims {
            let user = &self.users[claim.user];
            let mut limit = user.level;
            if limit >= old_level {
                let demand = &user.demand;
                let levels = demand.loads.iter().map(|load| self.ports[load.port].level);
                limit = levels.fold(demand.cap / demand.weight, f64::min);
            }
            bids.push(Bid { claim, limit });
        }
        let level = water_level(self.ports[id].capacity, &mut bids);
        self.ports[id].level = level;
        // The port is settled by what follows, so it must not be queued on the way.
        self.ports[id].is_queued = true;
        let mut used = 0.0;
        for bid in &bids {
            self.set_level(bid.claim.user, bid.limit.min(level));
            used += bid.claim.weight * bid.limit.min(level);
        }
        self.ports[id].used = used;
        self.ports[id].is_queued = false;
        self.bids = bids;
    }

    fn set_level(&mut self, id: ActivityId, level: f64) {
        let user = &mut self.users[id];
        if level == user.level {
            return;
        }
        let added_rate = (level - user.level) * user.demand.weight;
        user.level = level;
        if !std::mem::replace(&mut user.is_changed, true) {
            self.changed.push(id);
        }
        for load in user.demand.loads.iter() {
            let port = &mut self.ports[load.port];
            port.used += load.bytes * added_rate;
            port.queue_if_unsettled(load.port, &mut self.unsettled);
        }
    }
}

/// The level at which the bids take the whole capacity, or infinity if they all fit.
fn water_level(capacity: f64, bids: &mut [Bid]) -> f64 {
    bids.sort_unstable_by(|a, b| a.limit.total_cmp(&b.limit));
    let mut left = capacity;
    let mut weight: f64 = bids.iter().map(|bid| bid.claim.weight).sum();
    for bid in bids {
        // Rounding must not leave the rest with less weight than this one has.
        weight = weight.max(bid.claim.weight);
        if bid.limit * weight > left {
            return left / weight;
        }
        left -= bid.limit * bid.claim.weight;
        weight -= bid.claim.weight;
    }
    f64::INFINITY
}

#[cfg(test)]
mod tests;
