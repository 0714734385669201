//! The buffer that a switch's ports share, with dynamic thresholds (Choudhury and Hahne, 1998).

use crate::event::id_type;

id_type! {
    pub(super) struct PoolId;
}

pub(super) struct Pool {
    size: u64,
    alpha: f64,
    used: u64,
}

impl Pool {
    pub(super) fn new(size: u64, alpha: f64) -> Self {
        Self {
            size,
            alpha,
            used: 0,
        }
    }

    /// The most that one queue may hold now. It falls as the pool fills.
    pub(super) fn threshold(&self) -> f64 {
        self.alpha * self.size.saturating_sub(self.used) as f64
    }

    /// Whether a queue that holds `held` may take a packet: it may while it is below the threshold.
    pub(super) fn has_room(&self, held: u64, bytes: u64) -> bool {
        (held as f64) < self.threshold() && self.used + bytes <= self.size
    }

    pub(super) fn take(&mut self, bytes: u64) {
        self.used += bytes;
    }

    pub(super) fn give_back(&mut self, bytes: u64) {
        self.used -= bytes;
    }
}
