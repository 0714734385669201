//! Congestion control. Each controller is one file, and one arm of [`controller`].

mod dcqcn;
mod granter;
mod nscc;
mod rccc;

pub(super) use granter::{Account, GranterId, Granters};

use crate::engine::dcqcn::Dcqcn;
use crate::fabric::{ConnectionLimits, Fabric};
use crate::scenario::CongestionControl;
use crate::units::{Bytes, Duration, Instant, Rate};

/// What one piece of feedback has told a sender. Bytes are those of payload.
#[derive(Debug, Clone, Copy)]
pub(super) struct Acknowledgement {
    /// Whether the ACK reports a trimmed packet.
    pub(super) is_trim: bool,
    /// If it is a credit, the bytes that the sender may send, counted from the start.
    pub(super) granted: Option<u64>,
    /// Whether a port marked the packet that it answers (ECN).
    pub(super) is_marked: bool,
    /// The bytes that are newly acknowledged, or reported as trimmed.
    pub(super) bytes: u64,
    /// The round-trip time of the acknowledged packet, unless that packet was retransmitted or
    /// already acknowledged.
    pub(super) round_trip: Option<Duration>,
    /// What is still in flight after it.
    pub(super) in_flight: u64,
}

/// Hears what happens to one connection, and says how much and how fast it may send.
pub(super) trait Controller: Send {
    /// When the controller's next timer is due.
    fn next_timer(&self) -> Instant {
        Instant::NEVER
    }

    /// Runs the timers that are due by `now`. It is called before any other method at that time.
    fn run_timers(&mut self, _now: Instant) {}

    /// A packet of so many bytes on the wire has left.
    fn on_send(&mut self, _now: Instant, _bytes: u32) {}

    fn on_feedback(&mut self, _now: Instant, _ack: &Acknowledgement) {}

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

/// A connection's controller, if it has one. Its answers are kept, since they are asked for far more
/// often than they change.
pub(super) struct Control {
    window: Bytes,
    next_timer: Instant,
    controller: Option<Box<dyn Controller>>,
}

impl Control {
    pub(super) fn new(fabric: &Fabric<'_>, limits: ConnectionLimits, line_rate: Rate) -> Self {
        let mut control = Self {
            window: limits.window,
            next_timer: Instant::NEVER,
            controller: controller(fabric, limits, line_rate),
        };
        control.tell(|_| {});
        control
    }

    /// Tells the controller of something.
    #[inline]
    pub(super) fn tell(&mut self, event: impl FnOnce(&mut dyn Controller)) {
        if let Some(controller) = self.controller.as_deref_mut() {
            event(controller);
            self.window = controller.window();
            self.next_timer = controller.next_timer();
        }
    }

    #[inline]
    pub(super) fn run_timers(&mut self, now: Instant) {
        if now >= self.next_timer {
            self.tell(|controller| controller.run_timers(now));
        }
    }

    #[inline]
    pub(super) fn window(&self) -> Bytes {
        self.window
    }

    #[inline]
    pub(super) fn rate(&self) -> Option<Rate> {
        self.controller.as_ref()?.rate()
    }

    #[inline]
    pub(super) fn credit(&mut self) -> Option<&mut rccc::Rccc> {
        self.controller.as_mut()?.credit()
    }
}

/// The controller of a connection that crosses the fabric. `limits` are those that it would
/// have without any.
fn controller(
    fabric: &Fabric<'_>,
    limits: ConnectionLimits,
    line_rate: Rate,
) -> Option<Box<dyn Controller>> {
    let transport = &fabric.scenario.transport;
    let constants = &fabric.ultra_ethernet;
    let window = limits.window;
    let cap = if limits.is_window_fixed {
        window
    } else {
        Bytes::LIMIT
    };
    Some(match transport.congestion_control {
        CongestionControl::None => return None,
        CongestionControl::Dcqcn => Box::new(dcqcn::PacedWindow {
            dcqcn: Dcqcn::new(&transport.dcqcn, line_rate),
            window,
        }),
        CongestionControl::Nscc => {
            Box::new(nscc::Nscc::new(constants, transport.mtu, line_rate, cap))
        }
        CongestionControl::Rccc => Box::new(rccc::Rccc::new(constants, line_rate, cap)),
    })
}
