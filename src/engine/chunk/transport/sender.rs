//! When a connection sends, and how much.

use super::Stage;
use super::recovery::Run;
use crate::engine::chunk::Network;
use crate::engine::chunk::event::Event;
use crate::fabric::MOST_PACKETS;
use crate::units::Duration;

impl Network<'_> {
    /// Sends what may be sent whole, or else asks for a turn at the port.
    pub(super) fn pump(&mut self, id: u32) {
        while !self.connections[id].awaits_turn {
            let Some(run) = self.next_run(id) else { return };
            self.take_acknowledgements(id);
            self.add_pause(id, run.message);
            self.follow_controller(id);
            if self.may_send_whole(id, &run) {
                if !self.send_whole(id, &run) {
                    return;
                }
            } else if self.connections[id].express_flights > 0 {
                // Breaking would take back what has not left, only to send it whole again.
                let paced_until = self.connections[id].paced_until;
                if paced_until > self.now() {
                    return self.wake_at(id, paced_until);
                }
                self.break_express(id);
            } else {
                return self
                    .await_turn(id)
                    .map_or((), |arbiter| self.request_turn(arbiter, id));
            }
        }
    }

    pub(in crate::engine::chunk) fn wake(&mut self, id: u32) {
        let now = self.now();
        if let Some(connection) = self
            .connections
            .get_mut(id)
            .filter(|connection| connection.wakes_at == now)
        {
            connection.wakes_at = Duration::NEVER;
            self.pump(id);
        }
    }

    pub(in crate::engine::chunk) fn wake_at(&mut self, id: u32, at: Duration) {
        let (at, connection) = (at.max(self.now()), &mut self.connections[id]);
        if at < connection.wakes_at {
            connection.wakes_at = at;
            self.queue.push(at, Event::Wake { connection: id });
        }
    }

    /// Time that the connection has already stood idle counts towards a message's pause.
    #[inline]
    fn add_pause(&mut self, id: u32, message: u32) {
        if std::mem::take(&mut self.messages[message].awaits_pause) {
            self.connections[id].paced_until += self.messages[message].pause;
        }
    }

    /// The packets that are next in line: resends first.
    #[inline]
    fn next_run(&self, id: u32) -> Option<Run> {
        let connection = &self.connections[id];
        connection
            .repair
            .as_ref()
            .and_then(|repair| repair.resends.front().cloned())
            .or_else(|| {
                let message = self.messages.get(connection.sending_message)?;
                Some(Run {
                    message: connection.sending_message,
                    packets: connection.next_sequence..message.packets.end,
                })
            })
    }

    /// Whether nothing but its jitter, which this draws, can hold the message up: no queue, no window and no timer.
    #[inline]
    fn may_send_whole(&mut self, id: u32, run: &Run) -> bool {
        let connection = &self.connections[id];
        let index = usize::from(connection.main_route);
        let route = &connection.routes[index];
        if !self.limits.whole_messages
            || connection.contended_hops > 0
            || connection.chunk_flights > 0
            || connection.is_spread
            || connection.packet_time != connection.line_time
        {
            return false;
        }
        let port_free = |hop: u32| self.ports.hot[self.hops.hot[hop as usize].port as usize].free;
        if connection.sent_chunks
            && (route.first..route.end)
                .any(|hop| port_free(hop) > self.now() + route.lead + route.forward)
        {
            return false;
        }
        let (unloaded, can_lose) = (route.lead + route.forward + route.back, connection.can_lose);
        let window_time = self.limits.window_time(connection.packet_time);
        let round_trip =
            unloaded + self.draw_route_jitter(id, index, self.messages[run.message].key);
        round_trip < window_time && (!can_lose || round_trip < self.limits.timeout)
    }

    /// Returns whether it sent anything; if not, the connection will be woken.
    fn send_whole(&mut self, id: u32, run: &Run) -> bool {
        let (now, connection) = (self.now(), &mut self.connections[id]);
        let (start, mut most) = (connection.paced_until.max(now), MOST_PACKETS);
        connection.next_route = connection.main_route;
        if let Some(repair) = &connection.repair {
            // A NAK may change what goes next, so nothing is sent ahead of its time.
            if start > now {
                self.wake_at(id, start);
                return false;
            }
            if repair.is_mending() {
                most = self.window_room(id, 1);
            }
        }
        if most > 0 {
            let (flight, train) = self.make_flight(id, run, start, most, Stage::Express);
            self.traffic.sent_whole_messages = true;
            self.launch_express(flight, train);
        }
        most > 0
    }

    /// Chooses the next route, and returns its arbiter, unless the connection must wait for its pace or window.
    fn await_turn(&mut self, id: u32) -> Option<u32> {
        if self.window_room(id, 1) == 0 {
            return None;
        }
        let (route, connection) = (self.choose_route(id), &mut self.connections[id]);
        connection.next_route = route;
        let wire = connection.routes[usize::from(connection.next_route)].wire;
        let arbiter = self.ports.arbiter(self.hops.hot[wire as usize].port);
        let paced_until = connection.paced_until;
        if paced_until
            > self
                .queue
                .now()
                .max(self.ports.arbiters[arbiter as usize].busy_until)
        {
            self.wake_at(id, paced_until);
            return None;
        }
        connection.awaits_turn = true;
        Some(arbiter)
    }

    /// Sends one chunk, now that the arbiter's port is idle.
    pub(in crate::engine::chunk) fn take_turn(&mut self, id: u32, arbiter: u32) {
        self.connections[id].awaits_turn = false;
        self.take_acknowledgements(id);
        let Some(run) = self.next_run(id) else { return };
        let connection = &self.connections[id];
        if connection.routes[usize::from(connection.next_route)].share == 0.0 {
            // It was rerouted while it waited.
            return self.wake_at(id, self.now());
        }
        // What is sent after a loss is wasted up to the window's very end, so the last gap in the window is filled too.
        let is_mending = connection
            .repair
            .as_ref()
            .is_some_and(|repair| repair.is_mending());
        self.follow_controller(id);
        let chunk = self.chunk_packets(id, &run);
        let chunk = chunk.min(self.window_room(
            id,
            if is_mending {
                1
            } else {
                chunk.min(run.packets.end - run.packets.start)
            },
        ));
        if chunk == 0 {
            return;
        }
        let now = self.now();
        let mut train = match self.connections[id].repair {
            Some(_) => self.make_flight(id, &run, now, chunk, Stage::Flying).1,
            None => self.make_safe_train(id, &run, chunk),
        };
        self.traffic.largest_chunk = self
            .traffic
            .largest_chunk
            .max(train.payload(self.limits.mtu));
        let connection = &mut self.connections[id];
        connection.chunk_flights += 1;
        connection.sent_chunks = true;
        let route = &connection.routes[usize::from(connection.next_route)];
        let (wire, lead, can_lose, mut head) = (route.wire, route.lead, connection.can_lose, now);
        let mut busy_until = connection.paced_until;
        if route.source_time != connection.packet_time {
            busy_until = now
                + Duration::from_picos(
                    (busy_until - now).picos() * route.source_time / connection.packet_time,
                );
        }
        while train.hop < wire {
            head = self.cross(self.hops.hot[train.hop as usize], head, &mut train);
            train.hop += 1;
        }
        let hop = self.hops.hot[wire as usize];
        if self.fabric.has_buffers {
            self.spend_credits(hop, &train);
        }
        busy_until += self.cache_misses(hop.port, train.packets);
        self.forward(hop, head, train);
        if can_lose || self.fabric.has_buffers {
            // Data that queues on the host side must not count as sent, or a rewind would repeat it and a pause miss it.
            busy_until = busy_until.max(self.ports.hot[hop.port as usize].free - lead);
        }
        let served = &mut self.ports.arbiters[arbiter as usize];
        (served.busy_until, served.quantum) = (busy_until, served.quantum.max(train.packets));
        let deficit = std::mem::take(&mut self.connections[id].deficit);
        if let Some(next) = self
            .next_run(id)
            .filter(|_| !self.connections[id].awaits_turn)
        {
            self.add_pause(id, next.message);
            match self.await_turn(id) {
                Some(next) if next == arbiter => {
                    self.connections[id].deficit =
                        self.ports.arbiters[arbiter as usize].requeue(id, train.packets, deficit);
                }
                Some(next) => self.request_turn(next, id),
                None => {}
            }
        }
    }

    /// With more busy queue pairs than a NIC keeps on chip, each packet misses with the share that does not fit.
    #[inline]
    fn cache_misses(&self, port: u32, packets: u32) -> Duration {
        let (transport, usage) = (
            &self.fabric.scenario.transport,
            &self.ports.uses[port as usize],
        );
        let is_nic = |_: &u32| self.fabric.topology.graph[usage.link].kind.is_fabric();
        let Some(cached) = transport.queue_pair_cache.filter(is_nic) else {
            return Duration::ZERO;
        };
        let connections: rustc_hash::FxHashSet<u32> = usage
            .users
            .iter()
            .map(|&hop| self.hops.states[hop as usize].connection)
            .collect();
        let missing =
            1.0 - f64::from(cached) / (connections.len() as f64 * f64::from(transport.queue_pairs));
        Duration::from_picos(missing * f64::from(packets) * transport.queue_pair_miss.picos())
    }

    fn chunk_packets(&self, id: u32, run: &Run) -> u64 {
        let (connection, mut chunk) = (
            &self.connections[id],
            u64::from(self.messages[run.message].chunk),
        );
        if connection.packet_time > connection.line_time
            && self.fabric.scenario.engine.chunk.fixed().is_none()
        {
            // A slowed connection's chunks last no longer than a fast one's.
            chunk = ((chunk as f64 * connection.line_time / connection.packet_time) as u64).max(1);
        }
        if !connection.can_lose || self.fabric.scenario.transport.timeout.fixed().is_none() {
            return chunk;
        }
        // One round of everybody's chunks at the busiest port must not look like silence to the timer.
        let route = &connection.routes[usize::from(connection.next_route)];
        let round = |hop: u32| {
            let port = self.hops.hot[hop as usize].port as usize;
            self.ports.uses[port].users.len() as f64 * self.ports.hot[port].packet_time()
        };
        let longest_round = (route.wire..route.host).map(round).fold(1.0, f64::max);
        chunk
            .min((self.limits.timeout.picos() / 16.0 / longest_round) as u64)
            .max(1)
    }

    /// The packets that fit in the window, if `needed` do. Otherwise 0, and the connection is woken when more may.
    #[inline]
    fn window_room(&mut self, id: u32, needed: u64) -> u64 {
        let connection = &self.connections[id];
        let mut unacknowledged = connection.unacknowledged;
        if unacknowledged + needed > self.limits.window_packets {
            unacknowledged -= self.partly_acknowledged(id).min(unacknowledged);
        }
        let room = self.limits.window_packets.saturating_sub(unacknowledged);
        if room >= needed {
            return room;
        }
        let received = self
            .flights
            .get(connection.oldest_flight)
            .filter(|flight| flight.stage == Stage::Received);
        let next_ack = connection.acknowledgements.front().map(|(at, _)| *at);
        match received
            .map(|flight| flight.acked_at)
            .into_iter()
            .chain(next_ack)
            .min()
        {
            Some(at) => self.wake_at(id, at),
            None => self.connections[id].awaits_window = true,
        }
        0
    }
}
