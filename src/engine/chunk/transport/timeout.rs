//! The retransmission timer. Restarting it is only a note of the time; its one event looks at that note and moves on.

use super::Stage;
use crate::engine::chunk::{Network, event::Event};
use crate::error::Error;
use crate::event::NONE;

impl Network<'_> {
    pub(super) fn arm_timer(&mut self, id: u32) {
        let Some(repair) = self.connections[id]
            .repair
            .as_mut()
            .filter(|repair| repair.timer_at.is_none())
        else {
            return;
        };
        let at = (repair.heard_at + self.limits.timeout).max(self.queue.now());
        repair.timer_at = Some(at);
        self.queue.push(at, Event::Timeout { connection: id });
    }

    pub(in crate::engine::chunk) fn check_timeout(&mut self, id: u32) {
        let now = self.now();
        let repair = self
            .connections
            .get_mut(id)
            .and_then(|connection| connection.repair.as_mut());
        if repair
            .and_then(|repair| repair.timer_at.take_if(|at| *at == now))
            .is_none()
        {
            return;
        }
        self.take_acknowledgements(id);
        let is_streaming = self.partly_acknowledged(id) > 0;
        let is_overdue = self.is_loss_overdue(id);
        let connection = &mut self.connections[id];
        let Some(repair) = connection
            .repair
            .as_mut()
            .filter(|_| connection.unacknowledged > 0)
        else {
            return;
        };
        // An automatic timeout is one that is never too short, so it waits for a loss that nothing else will mend.
        let is_automatic =
            !connection.can_lose || self.fabric.scenario.transport.timeout.fixed().is_none();
        let is_early = is_automatic && !is_overdue && repair.heard_at + self.limits.timeout <= now;
        if is_streaming || is_early {
            repair.heard_at = now;
        }
        if is_early && connection.chunk_flights > 0 {
            // The chunks may be paused for good. If they do arrive, the receiver starts the timer again.
            return;
        }
        if repair.heard_at + self.limits.timeout <= now {
            repair.heard_at = now;
            repair.timeouts_in_a_row += 1;
            self.traffic.counters.timeouts += 1;
            connection.tally.recoveries += 1;
            if repair.timeouts_in_a_row >= self.fabric.scenario.transport.retries {
                return self.fail(
                    self.pause_cycle()
                        .unwrap_or_else(|| self.retries_used_up(id)),
                );
            }
            connection
                .routes
                .iter_mut()
                .for_each(|route| route.losses.end_bursts());
            self.resend_unacknowledged(id);
            self.pump(id);
        }
        self.arm_timer(id);
    }

    /// Whether a packet is lost and no answer of any use is on its way.
    fn is_loss_overdue(&self, id: u32) -> bool {
        let connection = &self.connections[id];
        let mut next = connection.oldest_flight;
        while next != NONE {
            let flight = &self.flights[next];
            let is_gone = flight.stage == Stage::Received && flight.arrived == 0;
            if !flight.is_futile && !is_gone {
                return false;
            }
            next = flight.next;
        }
        connection
            .repair
            .as_ref()
            .is_some_and(|repair| repair.has_gap() && !repair.has_nak_under_way())
    }

    fn retries_used_up(&self, id: u32) -> Error {
        let (connection, topology) = (&self.connections[id], &self.fabric.topology);
        let (from, to) = connection
            .ends
            .nics
            .unwrap_or((connection.ends.from, connection.ends.to));
        let route = &connection.routes[usize::from(connection.next_route)];
        let ports =
            || (route.wire..route.host).map(|hop| self.hops.hot[hop as usize].port as usize);
        let link_where = |is_so: &dyn Fn(usize) -> bool| {
            ports()
                .find(|&port| is_so(port))
                .map(|port| topology.link_name(self.ports.uses[port].link))
        };
        let cause = if let Some(link) = link_where(&|port| self.ports.hot[port].is_down) {
            format!("{link} is down, and routing has found no way round it")
        } else if let Some(stall) = self.stalled_links().next() {
            stall
        } else if let Some(link) = link_where(&|port| {
            self.ports
                .buffers
                .get(port)
                .is_some_and(|buffer| buffer.drops > 0)
        }) {
            format!(
                "the buffer of {link} overflows; turn on flow control, or raise transport.retries"
            )
        } else if route.losses.end_to_end() == 0.0
            && self.limits.timeout >= route.forward + route.back
        {
            "queues or outages on the path outlast the timeouts; raise transport.timeout or transport.retries"
                .to_owned()
        } else if self.limits.timeout < route.forward + route.back {
            format!(
                "the round trip is {}; raise transport.timeout",
                route.forward + route.back
            )
        } else {
            let loss = crate::units::Share(route.losses.end_to_end());
            format!(
                "the path loses {loss} of its packets; mend it, or raise transport.retries or transport.timeout"
            )
        };
        Error::job_failed(format!(
            "at {}, {} gave up sending to {} after {} timeouts of {} in a row, so {} waits for good: {cause}",
            self.now(),
            topology.name(from),
            topology.name(to),
            self.fabric.scenario.transport.retries.max(1),
            self.limits.timeout,
            topology.name(connection.ends.to),
        ))
    }
}
