//! Congestion control. Each controller is one file, and one arm of [`controller`].

mod dcqcn;

use super::header::Feedback;
use crate::scenario::{CongestionControl, Transport};
use crate::units::{Bytes, Instant, Rate};

/// Hears what happens to one connection, and says how much and how fast it may send.
pub(super) trait Controller {
    /// Runs the timers that are due by `now`. It is called before any other method at that time.
    fn run_timers(&mut self, _now: Instant) {}

    fn on_send(&mut self, _now: Instant, _bytes: u32) {}

    /// Any feedback has come, which may carry a mark.
    fn on_feedback(&mut self, _now: Instant, _feedback: &Feedback) {}

    /// A NAK or a timeout has told of a loss.
    fn on_loss(&mut self, _now: Instant) {}

    /// The most payload that may be in flight.
    fn window(&self) -> Bytes;

    /// The rate to pace packets at, with their headers, if it is below the line rate.
    fn rate(&self) -> Option<Rate> {
        None
    }
}

/// No congestion control.
pub(super) struct FixedWindow(pub(super) Bytes);

impl Controller for FixedWindow {
    fn window(&self) -> Bytes {
        self.0
    }
}

/// The controller of a connection that crosses the fabric.
pub(super) fn controller(
    transport: &Transport,
    window: Bytes,
    line_rate: Rate,
) -> Box<dyn Controller> {
    match transport.congestion_control {
        CongestionControl::None => Box::new(FixedWindow(window)),
        CongestionControl::Dcqcn => {
            Box::new(dcqcn::Dcqcn::new(&transport.dcqcn, window, line_rate))
        }
    }
}
