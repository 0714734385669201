//! Congestion control. An algorithm is one file that implements `Controller`, a keyword and a line in `controller`.

mod dcqcn;

use super::{Network, event::Event};
use crate::scenario::{CongestionControl, Transport};
use crate::units::{Duration, Rate};

/// One connection's sending rate. Time is passed in, so an algorithm needs no events of its own.
pub(super) trait Controller {
    /// The receiver has seen a marked packet.
    fn on_congestion(&mut self, now: Duration);

    /// The share of its line rate at which the connection may send now, above 0 and at most 1.
    fn share(&mut self, now: Duration) -> f64;
}

pub(super) fn controller(transport: &Transport, line_rate: Rate) -> Option<Box<dyn Controller>> {
    match transport.congestion_control {
        CongestionControl::None => None,
        CongestionControl::Dcqcn => Some(Box::new(dcqcn::Dcqcn::new(&transport.dcqcn, line_rate))),
    }
}

impl Network<'_> {
    /// Sends a congestion notice back for a marked train whose head reaches the receiver at `head`.
    #[cold]
    pub(super) fn notify_sender(&mut self, id: u32, head: Duration) {
        let connection = &self.connections[id];
        let back = connection.routes[usize::from(connection.main_route)].back;
        self.queue.push(
            head.max(self.now()) + back,
            Event::Congestion { connection: id },
        );
    }

    pub(super) fn take_congestion_notice(&mut self, id: u32) {
        let now = self.now();
        if let Some(controller) = self
            .connections
            .get_mut(id)
            .and_then(|connection| connection.controller.as_mut())
        {
            controller.on_congestion(now);
        }
    }

    /// Sets the connection's pace to what its controller allows now.
    #[inline]
    pub(super) fn follow_controller(&mut self, id: u32) {
        let (now, connection) = (self.now(), &mut self.connections[id]);
        if let Some(controller) = &mut connection.controller {
            connection.packet_time = connection.line_time / controller.share(now);
        }
    }
}
