//! How a sender learns of a loss: by a NAK, or else by its retransmission timer.

use crate::engine::TimeoutWait;
use crate::engine::chunk::ChunkNetwork;
use crate::engine::chunk::event::Event;
use crate::engine::messages::{ConnectionId, HELD_UP, Network, UnderWay};
use crate::error::Error;
use crate::fabric::Backoff;
use crate::scenario::Recovery;
use crate::units::{Instant, Share};

impl ChunkNetwork<'_> {
    /// Whether the scenario or a preset fixes the timeout. Only then can it fire without a loss.
    #[inline]
    pub(super) fn has_fixed_timeout(&self) -> bool {
        self.fabric.scenario.transport.timeout.fixed().is_some()
    }

    /// Gives the sender the NAKs that have reached it.
    pub(crate) fn take_naks(&mut self, id: ConnectionId) {
        let now = self.now();
        let Some(connection) = self.connections.get_mut(id) else {
            return;
        };
        while let Some(nak) = connection.receiver.pop_nak(now) {
            connection.tally.recoveries += 1;
            connection
                .sender
                .take_nak(nak, now, connection.messages.oldest(), &self.messages);
        }
        self.try_to_send(id);
    }

    /// The timer's event has come up. It has run out unless the sender has heard something since.
    pub(crate) fn check_timer(&mut self, id: ConnectionId) {
        let now = self.now();
        let is_automatic = !self.has_fixed_timeout();
        let Some(connection) = self.connections.get_mut(id) else {
            return;
        };
        let recovery = connection.sender.recovery.as_mut();
        if !recovery.is_some_and(|recovery| recovery.timer.take_event(now)) {
            return;
        }
        connection.take_acks(&mut self.flights, now);
        if connection.sender.in_flight() == 0 {
            return;
        }
        let is_hearing_acks = connection.partly_acknowledged(&self.flights, now) > 0;
        // An automatic timeout is never too short, so it waits for a loss that nothing else shows.
        let has_lost = connection.needs_timeout(&self.flights);
        let would_be_needless = is_automatic && !has_lost;
        let Some(recovery) = &mut connection.sender.recovery else {
            return;
        };
        let timer = &mut recovery.timer;
        let is_postponed = would_be_needless && timer.has_run_out(now);
        if is_hearing_acks || is_postponed {
            timer.restart(now);
        }
        if is_postponed && connection.chunks_under_way > 0 {
            // The chunks may be paused for good. If they do arrive, the receiver arms the timer.
            return;
        }
        if timer.has_run_out(now) {
            if let Some(nics) = connection.ends.nics.filter(|_| has_lost) {
                let time = timer.started_at()..now;
                self.traffic.note_timeout_wait(TimeoutWait { nics, time });
            }
            let has_used_up_retries = recovery.time_out(now);
            self.traffic.counters.timeouts += 1;
            connection.tally.recoveries += 1;
            // A whole message is one flight, whatever the window.
            let flights = connection.flights.iter(&self.flights);
            let chunks = flights.filter(|flight| flight.whole.is_none());
            let under_way = UnderWay {
                ends: connection.ends,
                packets: chunks.map(|chunk| u64::from(chunk.packets)).sum(),
                window_packets: connection.sender.window_packets(),
            };
            if let Err(collapse) = under_way.check(&self.fabric.topology, now) {
                return self.fail(collapse);
            }
            if has_used_up_retries {
                self.fail(self.deadlock().unwrap_or_else(|| self.retries_used_up(id)));
                return;
            }
            self.resend_after_timeout(id);
        }
        if let Some(recovery) = &mut self.connections[id].sender.recovery
            && let Some(at) = recovery.timer.arm_again(now)
        {
            self.queue.push(at, Event::Timeout(id));
        }
    }

    /// When a connection's timer runs out, if nothing else can move it.
    pub(crate) fn timeout_of_silent(&mut self, id: ConnectionId) -> Option<Instant> {
        let now = self.now();
        let connection = &mut self.connections[id];
        let is_moving = connection.chunks_under_way + connection.wholes_under_way > 0
            || connection.sender.awaits_turn
            || connection.sender.wakes_at != Instant::NEVER;
        if is_moving || !connection.can_lose() {
            return None;
        }
        connection.take_acks(&mut self.flights, now);
        let deadline = connection.sender.recovery.as_ref()?.timer.deadline();
        connection.needs_timeout(&self.flights).then_some(deadline)
    }

    fn resend_after_timeout(&mut self, id: ConnectionId) {
        let connection = &mut self.connections[id];
        for route in connection.routes.all_mut() {
            route.losses.end_bursts();
        }
        match self.fabric.scenario.transport.recovery {
            Recovery::GoBackN => {
                connection
                    .sender
                    .go_back(connection.messages.oldest(), &self.messages);
            }
            Recovery::Selective => {
                let lost = connection.receiver.take_unnoticed_gaps();
                if lost.is_empty() {
                    // A needless timeout probes with one packet, which is not worth simulating.
                    self.traffic.counters.resent_packets += 1;
                    self.resends.add(id, 1);
                }
                connection.sender.resend_after_timeout(lost);
            }
        }
        self.try_to_send(id);
    }

    fn retries_used_up(&self, id: ConnectionId) -> Error {
        let topology = &self.fabric.topology;
        let ends = self.connections[id].ends;
        let (from, to) = ends.nics.unwrap_or((ends.from, ends.to));
        Error::job_failed(format!(
            "at {}, {} gave up sending to {} after {}, so {} will never finish: {}",
            self.now(),
            topology.name(from),
            topology.name(to),
            Backoff::new(
                &self.fabric.scenario.transport,
                self.connections[id].timeout
            ),
            topology.name(ends.to),
            self.likely_cause_of_timeouts(id),
        ))
    }

    fn likely_cause_of_timeouts(&self, id: ConnectionId) -> String {
        let route = self.connections[id].routes.next();
        let ports = || route.wire_hops().map(|hop| self.hops[hop].port);
        if let Some(port) = ports().find(|&port| self.ports[port].is_down) {
            let link = self.ports.name(port);
            return format!("{link} is down, and routing has found no alternative path");
        }
        if let Some(stall) = self.ports.stalls().next() {
            return stall;
        }
        // What is still under way has only been held up, whatever else was lost.
        if self.connections[id].chunks_under_way > 0 {
            return HELD_UP.to_owned();
        }
        let loss = Share(route.losses.end_to_end());
        if loss.0 == 0.0 {
            return "queueing or outages on the path last longer than the retransmission timeouts; \
                 raise transport.timeout or transport.retries"
                .to_owned();
        }
        format!(
            "the path loses {loss} of its packets; reduce the loss, or raise transport.retries or \
             transport.timeout"
        )
    }
}
