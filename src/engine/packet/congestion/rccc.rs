//! RCCC, Ultra Ethernet's receiver credits, as ultraethernet/uet-htsim@40ccb05 implements them.
//!
//! This is the sender's side, and `granter` the receiver's. Bytes are those on the wire.

use super::{Acknowledgement, Controller};
use crate::fabric::UltraEthernet;
use crate::units::{Bytes, Instant, Rate};

/// Requests and grants are multiples of this.
const QUANTUM: u64 = 256;

pub(crate) struct Rccc {
    cap: Bytes,
    packet_bytes: i64,
    most_credit: i64,
    /// A packet goes while any is left, so it may fall below zero.
    credit: i64,
    /// Until it first hears from the receiver, a sender has credit that nobody gave it.
    is_speculating: bool,
    /// This field and the next count from the connection's start.
    granted: u64,
    requested: u64,
}

impl Rccc {
    pub(super) fn new(constants: &UltraEthernet, line_rate: Rate, cap: Bytes) -> Self {
        let most_credit = constants.largest_window(line_rate) as i64;
        Self {
            cap,
            packet_bytes: constants.packet_bytes as i64,
            most_credit,
            credit: most_credit,
            is_speculating: true,
            granted: 0,
            requested: 0,
        }
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.credit <= 0
    }

    /// Whether the receiver owes it credit that it has asked for.
    pub(crate) fn awaits_grant(&self) -> bool {
        self.requested > self.granted
    }

    /// What to ask for with so many packets still to send. The NIC's other senders will take their
    /// turns too, so it asks only for its share.
    pub(crate) fn request(&mut self, packets: u64, other_senders: usize) -> u64 {
        let backlog = (packets as i64).saturating_mul(self.packet_bytes);
        let mut wanted = backlog.min(self.most_credit) - self.credit;
        if self.is_speculating && packets > 0 {
            wanted = wanted.max(self.packet_bytes);
        }
        let share = (wanted.max(0) as u64).div_ceil(other_senders.max(1) as u64);
        let request = self.granted + share.next_multiple_of(QUANTUM);
        self.requested = self.requested.max(request);
        request
    }
}

impl Controller for Rccc {
    fn on_send(&mut self, _: Instant, bytes: u32) {
        self.credit -= i64::from(bytes);
    }

    fn on_feedback(&mut self, _: Instant, ack: &Acknowledgement) {
        if std::mem::take(&mut self.is_speculating) {
            self.credit = self.credit.min(0);
        }
        if let Some(granted) = ack.granted
            && granted > self.granted
        {
            self.credit = (self.credit + (granted - self.granted) as i64).min(self.most_credit);
            self.granted = granted;
        }
    }

    /// The packet that carried its request may be what was lost.
    fn on_expiry(&mut self, _: u64) {
        self.requested = self.granted;
    }

    fn window(&self) -> Bytes {
        self.cap
    }

    fn credit(&mut self) -> Option<&mut Self> {
        Some(self)
    }
}
