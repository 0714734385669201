//! Congestion control. Each controller is one file, and one arm of [`controller`].

mod dcqcn;
mod granter;
mod nscc;
mod rccc;

pub(super) use granter::{Account, GranterId, Granters};

use super::header::FeedbackKind;
use crate::fabric::{ConnectionLimits, Fabric};
use crate::scenario::CongestionControl;
use crate::units::{Bytes, Duration, Instant, Rate};

/// What one piece of feedback has told a sender. Bytes are those of payload.
#[derive(Debug, Clone, Copy)]
pub(super) struct News {
    pub(super) kind: FeedbackKind,
    /// Whether a port marked the packet that it answers (ECN).
    pub(super) is_marked: bool,
    /// What it newly acknowledges, or reports as trimmed.
    pub(super) bytes: u64,
    /// That of the packet that it answers, unless that was sent again or acknowledged since.
    pub(super) round_trip: Option<Duration>,
    /// What is still in flight after it.
    pub(super) in_flight: u64,
}

/// Hears what happens to one connection, and says how much and how fast it may send.
pub(super) trait Controller {
    /// Runs the timers that are due by `now`. It is called before any other method at that time.
    fn run_timers(&mut self, _now: Instant) {}

    /// A packet of so many bytes on the wire has left.
    fn on_send(&mut self, _now: Instant, _bytes: u32) {}

    fn on_feedback(&mut self, _now: Instant, _news: &News) {}

    /// A NAK or a timeout has told of a loss.
    fn on_loss(&mut self, _now: Instant) {}

    /// Under Ultra Ethernet's timer, so much payload has timed out. A request for credit has none.
    fn on_expiry(&mut self, _bytes: u64) {}

    /// The most payload that may be in flight.
    fn window(&self) -> Bytes;

    /// The rate to pace packets at, with their headers, if it is below the line rate.
    fn rate(&self) -> Option<Rate> {
        None
    }

    /// The sender's side of receiver credits, if the controller has those.
    fn credit(&mut self) -> Option<&mut rccc::Rccc> {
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

/// The controller of a connection that crosses the fabric. `limits` are those that it would
/// have without any.
pub(super) fn controller(
    fabric: &Fabric<'_>,
    limits: ConnectionLimits,
    line_rate: Rate,
) -> Box<dyn Controller> {
    let transport = &fabric.scenario.transport;
    let constants = &fabric.ultra_ethernet;
    let window = limits.window;
    let cap = if limits.is_window_fixed {
        window
    } else {
        Bytes::LIMIT
    };
    match transport.congestion_control {
        CongestionControl::None => Box::new(FixedWindow(window)),
        CongestionControl::Dcqcn => {
            Box::new(dcqcn::Dcqcn::new(&transport.dcqcn, window, line_rate))
        }
        CongestionControl::Nscc => {
            Box::new(nscc::Nscc::new(constants, transport.mtu, line_rate, cap))
        }
        CongestionControl::Rccc => Box::new(rccc::Rccc::new(constants, line_rate, cap)),
    }
}
