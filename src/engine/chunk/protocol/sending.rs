//! When a connection sends, and how much.

use crate::engine::chunk::ChunkNetwork;
use crate::engine::chunk::connection::{Flight, FlightId, MessageId, Run, Stage};
use crate::engine::chunk::port::{ArbiterId, Contender, PortId};
use crate::engine::chunk::route::Drawn;
use crate::engine::chunk::size::{ChunkSizes, MOST_PACKETS};
use crate::engine::chunk::train::{Owner, Train};
use crate::engine::messages::{ConnectionId, Network};
use crate::scenario::Recovery;
use crate::units::{Duration, Instant};

impl ChunkNetwork<'_> {
    pub(crate) fn wake(&mut self, id: ConnectionId) {
        let now = self.now();
        if let Some(connection) = self.connections.get_mut(id)
            && connection.sender.wakes_at == now
        {
            connection.sender.wakes_at = Instant::NEVER;
            self.try_to_send(id);
        }
    }

    /// Sends what may be sent whole, or else asks for a turn at the port.
    pub(super) fn try_to_send(&mut self, id: ConnectionId) {
        let now = self.now();
        self.try_to_fetch(id);
        loop {
            let connection = &mut self.connections[id];
            if connection.sender.awaits_turn {
                return;
            }
            let Some(run) = connection.next_run(&self.messages) else {
                return;
            };
            if let Some(until) = connection.sender.stands_still_until(now) {
                return connection.wake_at(until, &mut self.queue);
            }
            connection.take_acks(&mut self.flights, now);
            connection.sender.follow_restart(now);
            self.add_pause(id, run.message);
            if self.may_send_whole(id, &run) {
                if !self.send_whole(id, &run) {
                    return;
                }
            } else if self.connections[id].wholes_under_way > 0 {
                if !self.switch_to_chunks(id) {
                    return;
                }
            } else if self.needs_fetcher(id) {
                self.add_fetcher(id);
                self.try_to_fetch(id);
            } else {
                if let Some(arbiter) = self.get_in_line(id) {
                    self.request_turn(arbiter, Contender::Connection(id));
                }
                return;
            }
        }
    }

    /// Time that the connection has already stood idle counts towards a message's pause.
    #[inline]
    fn add_pause(&mut self, id: ConnectionId, message: MessageId) {
        let message = &mut self.messages[message];
        if std::mem::take(&mut message.awaits_pause) {
            self.connections[id].sender.pacer.free_at += message.pause;
        }
    }

    /// Chooses the next route, and returns the arbiter at which the connection now awaits a turn.
    ///
    /// Returns `None` if it must first wait for its pace or its window. It is then woken later.
    fn get_in_line(&mut self, id: ConnectionId) -> Option<ArbiterId> {
        let now = self.now();
        let connection = &mut self.connections[id];
        if connection.window_room(1, &self.flights, &self.messages, &mut self.queue) == 0 {
            return None;
        }
        connection.routes.choose_next(&self.hops, &self.ports, now);
        let arbiter = self
            .ports
            .arbiter(self.hops[connection.routes.next().wire].port);
        let paced_until = connection.sender.pacer.free_at;
        if paced_until > now.max(self.ports.arbiters[arbiter].busy_until) {
            connection.wake_at(paced_until, &mut self.queue);
            return None;
        }
        connection.sender.awaits_turn = true;
        Some(arbiter)
    }

    /// Sends one chunk, now that the arbiter's port is idle.
    pub(super) fn take_turn(&mut self, id: ConnectionId, arbiter: ArbiterId) {
        self.connections[id].sender.awaits_turn = false;
        let Some(train) = self.cut_chunk(id) else {
            return;
        };
        let busy_until = self.launch_chunk(id, train);
        self.ports.arbiters[arbiter].occupy(busy_until, train.packets);

        self.try_to_fetch(id);
        let needs_fetcher = self.needs_fetcher(id);
        let connection = &mut self.connections[id];
        let deficit = std::mem::take(&mut connection.sender.deficit);
        if connection.sender.awaits_turn {
            return;
        }
        if needs_fetcher {
            // That cannot be changed in the middle of a turn.
            connection.wake_at(busy_until, &mut self.queue);
            return;
        }
        let Some(next) = connection.next_run(&self.messages) else {
            return;
        };
        self.add_pause(id, next.message);
        let turn = Contender::Connection(id);
        match self.get_in_line(id) {
            Some(same) if same == arbiter => {
                let turns = self.connections[id].bundled;
                let deficit =
                    self.ports.arbiters[arbiter].requeue(turn, train.packets, deficit, turns);
                self.connections[id].sender.deficit = deficit;
            }
            Some(other) => self.request_turn(other, turn),
            None => {}
        }
    }

    /// Makes a train of the next packets, unless the connection cannot send after all.
    #[inline]
    fn cut_chunk(&mut self, id: ConnectionId) -> Option<Train> {
        let now = self.now();
        let connection = &mut self.connections[id];
        connection.take_acks(&mut self.flights, now);
        let run = connection.next_run(&self.messages)?;
        if let Some(until) = connection.sender.stands_still_until(now) {
            connection.wake_at(until, &mut self.queue);
            return None;
        }
        if !connection.routes.next().is_in_use() {
            // The connection was rerouted while it waited.
            connection.wake_at(now, &mut self.queue);
            return None;
        }
        connection.sender.follow_restart(now);
        let chunk = self.chunk_packets(id, self.messages[run.message].chunk);
        let connection = &mut self.connections[id];
        // What is sent after a loss is wasted up to the window's very end, so that is filled too.
        let needed = if connection.has_unreported_loss() {
            1
        } else {
            chunk.min(run.packets())
        };
        let most = chunk.min(connection.window_room(
            needed,
            &self.flights,
            &self.messages,
            &mut self.queue,
        ));
        if most == 0 {
            return None;
        }
        if !connection.can_lose() {
            return Some(self.start_safe_train(id, &run, most));
        }
        let (_, train) = self.start_flight(id, &run, now, most);
        Some(train)
    }

    /// The packets in the connection's next chunk, if its message alone would have `usual`.
    #[inline]
    pub(crate) fn chunk_packets(&self, id: ConnectionId, usual: u32) -> u64 {
        let now = self.now();
        let connection = &self.connections[id];
        let pacer = &connection.sender.pacer;
        if self.is_near_change(connection) {
            return self.sizes.near_change();
        }
        let mut chunk = self.sizes.at_pace(usual.into(), pacer);
        chunk = self.sizes.near_workload_starts(chunk, pacer.line_time, now);
        if chunk > 1
            && self
                .sizes
                .may_hold_up_short_messages(chunk as f64 * pacer.line_time)
        {
            for hop in connection.routes.next().hops() {
                let port = self.hops[hop].port;
                if let Some(short) = self.ports.loads[port].short_message() {
                    chunk = ChunkSizes::beside(
                        chunk,
                        short,
                        &self.ports[port],
                        self.ports.loads[port].claims().len(),
                        now,
                    );
                }
            }
        }
        if !connection.can_lose() || !self.has_fixed_timeout() {
            return chunk;
        }
        let round_at = |port: PortId| {
            self.ports.loads[port].claims().len() as f64 * self.ports[port].packet_time()
        };
        let rounds = connection
            .routes
            .next()
            .wire_hops()
            .map(|hop| round_at(self.hops[hop].port));
        ChunkSizes::within_timeout(chunk, connection.timeout, rounds.fold(1.0, f64::max))
    }

    /// Fetches a chunk from the GPU and puts it on the wire. Returns when the port is free again.
    #[inline]
    fn launch_chunk(&mut self, id: ConnectionId, mut train: Train) -> Instant {
        let now = self.now();
        self.traffic.largest_chunk = self.traffic.largest_chunk.max(train.payload(self.mtu));
        let connection = &mut self.connections[id];
        connection.chunks_under_way += 1;
        connection.sent_chunk_last = true;
        let route = connection.routes.next();
        let pacer = &connection.sender.pacer;
        let mut busy_until = pacer.free_at;
        if route.source_time != pacer.packet_time {
            // A slowed sender leaves gaps, in which the port is free for others.
            let paced = (pacer.free_at - now).picos();
            busy_until = now + Duration::from_picos(paced * route.source_time / pacer.packet_time);
        }
        if let Some(fetcher) = &connection.fetcher {
            train.tail = train
                .tail
                .max(fetcher.ready_at(connection.sender.packets_sent()));
        }
        let wire = route.wire;

        let mut head = now;
        while train.hop < wire {
            head = self.cross(self.hops[train.hop], head, &mut train);
            train.hop = train.hop.next();
        }
        let hop = self.hops[wire];
        if self.fabric.has_buffers {
            self.ports.spend_credits(hop, &train, &mut self.queue);
        }
        self.forward(hop, head, train);
        busy_until
    }

    /// A chunk that nothing can lose needs no record of its own.
    #[inline]
    fn start_safe_train(&mut self, id: ConnectionId, run: &Run, most: u64) -> Train {
        let now = self.now();
        let connection = &mut self.connections[id];
        let message = &self.messages[run.message];
        let packets = most.min(run.packets());
        let end = run.psns.start + packets;
        connection.sender.note_departure(now);
        connection.sender.send(run.psns.start..end, message);
        connection.routes.charge(packets, message.chunk);
        let last_payload = message.payload_before(end, self.mtu);
        let departure = connection
            .sender
            .pacer
            .departure(now, packets as u32, last_payload);
        connection.sender.pacer.free_at = departure.end;
        Train {
            tail: departure.tail,
            hop: connection.routes.next().start,
            packets: packets as u32,
            last_payload,
            owner: Owner::Message(run.message),
        }
    }

    /// Sends up to `most` packets of `run` as a flight, which ends at a loss or where a NAK is due.
    #[inline]
    pub(crate) fn start_flight(
        &mut self,
        id: ConnectionId,
        run: &Run,
        left_at: Instant,
        most: u64,
    ) -> (FlightId, Train) {
        let most = most
            .min(run.packets())
            .min(self.packets_before_nak(id, run.message, left_at));
        let connection = &mut self.connections[id];
        let message = &self.messages[run.message];
        let route = connection.routes.next;
        let mut drawn = Drawn {
            packets: most,
            lost_at: None,
        };
        let mut follows_loss = false;
        let mut is_discarded = false;
        let is_only_flight = connection.sender.in_flight() == 0;
        if let Some(recovery) = &mut connection.sender.recovery {
            drawn = connection.routes[route].losses.draw(most);
            let forecast = &mut recovery.forecast;
            follows_loss = forecast.follows_loss();
            is_discarded = recovery.kind == Recovery::GoBackN && forecast.has_unreported_loss();
            forecast.note_sent(drawn.lost_at.is_some());
            if is_only_flight {
                recovery.timer.restart(left_at);
            }
        }
        let end = run.psns.start + drawn.packets;
        let resent = connection.sender.send(run.psns.start..end, message);
        self.traffic.counters.resent_packets += resent;
        self.resends.add(id, resent);
        connection.routes.charge(drawn.packets, message.chunk);
        let flight = self.flights.insert(Flight {
            connection: id,
            next: None,
            message: run.message,
            key: message.key,
            first_psn: run.psns.start,
            packets: drawn.packets as u32,
            arrived: 0,
            last_payload: message.payload_before(end, self.mtu),
            route,
            stage: Stage::UnderWay,
            follows_loss,
            is_discarded,
            lost_at: drawn.lost_at,
            left_at,
            head: Instant::START,
            tail: Instant::START,
            acked_at: Instant::START,
            whole: None,
        });
        connection.flights.push(flight, &mut self.flights);
        let (train, has_left_at) = connection.train_of(flight, &self.flights[flight]);
        connection.sender.pacer.free_at = has_left_at;
        // A fixed timeout runs from now. The automatic one is armed only by a loss.
        if self.has_fixed_timeout() {
            self.connections[id].arm_timer(&mut self.queue);
        }
        (flight, train)
    }

    /// A train's length is fixed when it leaves, so it must end where a NAK could come.
    #[inline]
    fn packets_before_nak(&mut self, id: ConnectionId, message: MessageId, start: Instant) -> u64 {
        let now = self.now();
        let connection = &mut self.connections[id];
        let Some(recovery) = &mut connection.sender.recovery else {
            return MOST_PACKETS;
        };
        let message = &self.messages[message];
        if recovery.forecast.next_earns_nak(recovery.kind) {
            let route = connection.routes.next();
            let jitter = route.draw_jitter(self.fabric, &mut self.hops, message.key, now);
            recovery
                .forecast
                .expect_nak(start + route.round_trip() + jitter);
        }
        match recovery.forecast.next_nak(start) {
            Some(due) => {
                let packets = (due - start).picos() / connection.sender.pacer.packet_time;
                (packets.ceil() as u64).max(1)
            }
            None if connection.has_unreported_loss() => ChunkSizes::after_loss(message.chunk),
            None => MOST_PACKETS,
        }
    }
}
