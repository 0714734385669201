//! Drives DCQCN from a connection's packets.

use super::{Acknowledgement, Controller};
use crate::engine::dcqcn::Dcqcn;
use crate::units::{Bytes, Instant, Rate};

/// DCQCN limits only the rate, and leaves the connection its window.
pub(super) struct PacedWindow {
    pub(super) dcqcn: Dcqcn,
    pub(super) window: Bytes,
}

impl Controller for PacedWindow {
    fn next_timer(&self) -> Instant {
        self.dcqcn.next_timer()
    }

    fn run_timers(&mut self, now: Instant) {
        self.dcqcn.run_timers(now);
    }

    fn on_send(&mut self, _: Instant, bytes: u32) {
        self.dcqcn.count_sent(bytes);
    }

    fn on_feedback(&mut self, now: Instant, ack: &Acknowledgement) {
        if ack.is_marked {
            self.dcqcn.take_mark(now);
        }
    }

    fn window(&self) -> Bytes {
        self.window
    }

    fn rate(&self) -> Option<Rate> {
        self.dcqcn.rate()
    }
}
