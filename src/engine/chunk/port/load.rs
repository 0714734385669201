//! Whether a port could have a queue: its users could send more into it than it carries.

use crate::engine::chunk::route::HopId;
use crate::engine::messages::ConnectionId;
use smallvec::SmallVec;

/// The load of a port that is exactly full.
pub(crate) const FULL_LOAD: u64 = 1 << 20;

/// One hop of a busy connection through a port.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Claim {
    pub(crate) connection: ConnectionId,
    pub(crate) hop: HopId,
    /// What the connection could send into the port, where `FULL_LOAD` is the port's rate.
    pub(crate) load: u32,
}

#[derive(Default)]
pub(crate) struct PortLoad {
    claims: SmallVec<[Claim; 2]>,
    total: u64,
    is_contended: bool,
    /// Whether it is paused, stalled or down, which counts as contended whatever the load.
    pub(super) is_hindered: bool,
}

impl PortLoad {
    pub(crate) fn claims(&self) -> &[Claim] {
        &self.claims
    }

    /// As of the last `review`.
    pub(crate) fn is_contended(&self) -> bool {
        self.is_contended
    }

    pub(crate) fn is_overloaded(&self) -> bool {
        self.total > FULL_LOAD
    }

    /// Returns the claim's place in the list.
    pub(crate) fn add(&mut self, claim: Claim) -> u32 {
        self.total += u64::from(claim.load);
        self.claims.push(claim);
        self.claims.len() as u32 - 1
    }

    /// Removes the claim at a place, and returns the hop whose claim has moved there.
    pub(crate) fn remove(&mut self, place: u32) -> Option<HopId> {
        let claim = self.claims.swap_remove(place as usize);
        self.total -= u64::from(claim.load);
        self.claims.get(place as usize).map(|moved| moved.hop)
    }

    /// Brings `is_contended` up to date. Returns whether it has changed.
    pub(crate) fn review(&mut self) -> bool {
        let was_contended = self.is_contended;
        self.is_contended = self.is_overloaded() || self.is_hindered;
        self.is_contended != was_contended
    }
}
