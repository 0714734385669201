//! What the simulator, unlike a real sender, knows of the losses ahead.
//!
//! A train's length is fixed when it leaves, while a real sender could change course at any
//! packet. So a train must end where a NAK is due. The forecast also says which flights the
//! receiver will discard, so that the automatic timer runs for them. It never starts a resend.

use crate::scenario::Recovery;
use crate::units::Instant;
use std::collections::VecDeque;

#[derive(Debug, Default)]
pub(crate) struct LossForecast {
    /// The packets that were sent to be lost, for which the sender has had no NAK or timeout yet.
    unreported: u64,
    /// Whether the latest packet sent is one of those.
    last_is_lost: bool,
    /// When NAKs should reach the sender, if no queue holds them up.
    naks_due: VecDeque<Instant>,
}

impl LossForecast {
    #[inline]
    pub(crate) fn has_unreported_loss(&self) -> bool {
        self.unreported > 0
    }

    /// Whether the next packet comes straight after a lost one.
    #[inline]
    pub(crate) fn follows_loss(&self) -> bool {
        self.last_is_lost
    }

    /// Whether the next packet will earn a NAK. Under go-back-N only the first gap does.
    #[inline]
    pub(crate) fn next_earns_nak(&self, recovery: Recovery) -> bool {
        self.last_is_lost && (recovery == Recovery::Selective || self.naks_due.is_empty())
    }

    pub(crate) fn expect_nak(&mut self, at: Instant) {
        self.naks_due.push_back(at);
    }

    /// When the next NAK after `now` is due.
    #[inline]
    pub(crate) fn next_nak(&mut self, now: Instant) -> Option<Instant> {
        self.naks_due.retain(|&due| due > now);
        self.naks_due.front().copied()
    }

    #[inline]
    pub(crate) fn note_sent(&mut self, ends_in_loss: bool) {
        self.unreported += u64::from(ends_in_loss);
        self.last_is_lost = ends_in_loss;
    }

    /// The sender has learnt of that many lost packets.
    pub(super) fn note_reported(&mut self, packets: u64) {
        self.unreported = self.unreported.saturating_sub(packets);
    }

    /// After a timeout has reported every loss, no gap is left for the next packet to show.
    pub(super) fn note_timeout(&mut self) {
        self.last_is_lost &= self.has_unreported_loss();
    }

    /// The latest lost packet did not leave after all.
    pub(super) fn take_back_loss(&mut self) {
        self.note_reported(1);
        self.last_is_lost = false;
    }

    pub(super) fn clear(&mut self) {
        self.unreported = 0;
        self.last_is_lost = false;
        self.naks_due.clear();
    }
}
