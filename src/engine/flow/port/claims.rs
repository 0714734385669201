//! Tells which ports the live transfers can overload, without looking at any step.

use super::PortId;
use typed_index_collections::TiVec;

#[derive(Clone, Copy, Default)]
struct Claim {
    /// The most that the live transfers can bring in a second.
    peak_rate: f64,
    /// Up to this rate the port holds nobody back.
    safe_rate: f64,
    carried_bytes: f64,
    /// About what those bring that were live before the present step.
    usual_rate: f32,
    users: u32,
}

/// A port is never overloaded if all its traffic also crosses one other port that is no faster.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Guard {
    Unknown,
    Port(PortId),
    None,
}

pub(crate) struct Claims {
    claims: TiVec<PortId, Claim>,
    guards: TiVec<PortId, Guard>,
    may_overload: TiVec<PortId, bool>,
    overloads: u64,
    /// How many live transfers have each port among their bottlenecks, plus one if it is listed.
    followers: TiVec<PortId, u32>,
    followed: Vec<PortId>,
}

impl Default for Claims {
    fn default() -> Self {
        Self {
            claims: TiVec::new(),
            guards: TiVec::new(),
            may_overload: TiVec::new(),
            overloads: 1,
            followers: TiVec::new(),
            followed: Vec::new(),
        }
    }
}

impl Claims {
    pub(super) fn add_port(&mut self, safe_rate: f64) {
        self.claims.push(Claim {
            safe_rate,
            ..Claim::default()
        });
        self.guards.push(Guard::Unknown);
        self.may_overload.push(false);
        self.followers.push(0);
    }

    #[inline]
    pub(super) fn guard(&self, id: PortId) -> Guard {
        self.guards[id]
    }

    pub(super) fn set_limits(&mut self, id: PortId, guard: Guard, safe_rate: f64) {
        self.guards[id] = guard;
        self.claims[id].safe_rate = match guard {
            Guard::Port(_) => f64::INFINITY,
            Guard::Unknown | Guard::None => safe_rate,
        };
        self.review(id);
    }

    #[inline]
    pub(crate) fn carry(&mut self, id: PortId, bytes: f64) {
        self.claims[id].carried_bytes += bytes;
    }

    pub(crate) fn carried_bytes(&self, id: PortId) -> f64 {
        self.claims[id].carried_bytes
    }

    pub(super) fn usual_rate(&self, id: PortId) -> f32 {
        self.claims[id].usual_rate
    }

    /// A transfer that sends at most at this rate goes live.
    #[inline]
    pub(crate) fn claim(&mut self, id: PortId, peak_rate: f64) {
        let claim = &mut self.claims[id];
        claim.users += 1;
        claim.peak_rate += peak_rate;
        self.review(id);
    }

    #[inline]
    pub(crate) fn announce(&mut self, id: PortId, usual_rate: f64) {
        self.claims[id].usual_rate += usual_rate as f32;
    }

    #[inline]
    pub(crate) fn release(&mut self, id: PortId, peak_rate: f64, usual_rate: f64) {
        let claim = &mut self.claims[id];
        claim.users -= 1;
        claim.peak_rate -= peak_rate;
        claim.usual_rate -= usual_rate as f32;
        if claim.users == 0 {
            // Rounding leaves nothing behind.
            claim.peak_rate = 0.0;
            claim.usual_rate = 0.0;
        }
        self.review(id);
    }

    #[inline]
    fn review(&mut self, id: PortId) {
        let may_overload = self.claims[id].peak_rate > self.claims[id].safe_rate;
        let could_overload = std::mem::replace(&mut self.may_overload[id], may_overload);
        self.overloads += u64::from(may_overload && !could_overload);
    }

    #[inline]
    pub(crate) fn may_overload(&self, id: PortId) -> bool {
        self.may_overload[id]
    }

    /// This rises whenever a port comes to be one that may overload, and is never zero.
    pub(crate) fn overloads(&self) -> u64 {
        self.overloads
    }

    /// A live transfer has the port among its bottlenecks.
    #[inline]
    pub(crate) fn follow(&mut self, id: PortId) {
        if self.followers[id] == 0 {
            self.followers[id] = 1;
            self.followed.push(id);
        }
        self.followers[id] += 1;
    }

    #[inline]
    pub(crate) fn unfollow(&mut self, id: PortId) {
        self.followers[id] -= 1;
    }

    /// The bottlenecks of all live transfers, in the order of their places in memory.
    pub(super) fn followed(&mut self) -> &[PortId] {
        self.followed.retain(|&id| {
            let followers = &mut self.followers[id];
            *followers -= u32::from(*followers == 1);
            *followers > 0
        });
        self.followed.sort();
        &self.followed
    }
}
