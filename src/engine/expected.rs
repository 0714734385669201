//! The losses and timeouts that a run had to expect, whatever it drew.

use crate::scenario::{Recovery, Transport};

/// Mean counts over all possible draws, from random loss on links.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Expected {
    pub(crate) losses: f64,
    pub(crate) timeouts: f64,
}

impl Expected {
    /// Counts a message on a path with that loss. No other may follow it if it `is_last`.
    ///
    /// A timeout needs a loss that no later packet shows. That is the last packet's, or under
    /// go-back-N that of the first packet to be sent again.
    pub(super) fn add_message(
        &mut self,
        transport: &Transport,
        bytes: u64,
        loss: f64,
        is_last: bool,
    ) {
        let losses = bytes.div_ceil(transport.mtu.0).max(1) as f64 * loss;
        self.losses += losses;
        if transport.recovery == Recovery::GoBackN {
            self.timeouts += losses * loss;
        }
        if is_last {
            self.timeouts += loss;
        }
    }
}
