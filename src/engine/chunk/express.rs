//! Whole messages on connections that have their ports to themselves.
//!
//! Nothing can delay such a train, so its whole passage is worked out when it leaves, and costs one event. If another
//! connection then crowds one of its ports, the train is broken into the chunks that would be under way by now.

use super::Network;
use super::event::{Event, Record, Train};
use super::transport::{Flight, Stage};
use crate::event::NONE;
use crate::units::Duration;

impl Network<'_> {
    /// Works out the passage of a flight that has just been made, with the jitter just drawn.
    pub(super) fn launch_express(&mut self, id: u32, mut train: Train) {
        let flight = &self.flights[id];
        let (lost_hop, follows_loss, mut head) =
            (flight.lost_hop, flight.follows_loss, flight.start);
        let connection = &mut self.connections[flight.connection];
        connection.express_flights += 1;
        let route = &connection.routes[usize::from(flight.route)];
        let (first, host, end, back, can_lose) = (
            route.first,
            route.host,
            route.end,
            route.back,
            connection.can_lose,
        );
        if std::mem::take(&mut connection.sent_chunks) {
            for hop in first as usize..end as usize {
                self.hops.states[hop].free = self.ports.hot[self.hops.hot[hop].port as usize].free;
            }
        }
        let (mut received, mut stored, mut gap) = (
            (head, head),
            head,
            Duration::from_picos(connection.packet_time),
        );
        for hop in first..end {
            let Some(port) = (train.packets > 0)
                .then(|| &self.ports.hot[self.hops.hot[hop as usize].port as usize])
            else {
                break;
            };
            head = port.pass_whole(
                &mut self.hops.states[hop as usize].free,
                head,
                &mut train,
                &mut gap,
            );
            if self.hops.hot[hop as usize].has_jitter {
                head = self.hops.states[hop as usize].delay(head, &mut train);
            }
            if hop == lost_hop {
                self.drop_last_packet(head, &mut train);
            }
            if hop < host {
                received = (head, train.tail);
            }
            stored = train.tail;
        }
        let delay = self.messages[self.flights[id].message].delay;
        let flight = &mut self.flights[id];
        (flight.head, flight.tail, flight.stored) = (received.0, received.1, stored);
        flight.acked_at = flight.tail + back;
        // A receiver that may have to ask for a resend must see the train in time for that.
        flight.lands_at = match (follows_loss, can_lose) {
            (true, _) => flight.head,
            (false, true) => flight.tail,
            (false, false) => stored + delay,
        };
        self.queue
            .push(flight.lands_at, Event::Express { flight: id });
    }

    pub(super) fn land_express(&mut self, id: u32) {
        let now = self.now();
        if self
            .flights
            .get(id)
            .is_some_and(|flight| flight.stage == Stage::Express && flight.lands_at == now)
        {
            self.book_express(id);
            let connection = self.flights[id].connection;
            self.receive_in_order(connection);
            self.retire_if_safe(connection, id);
        }
    }

    /// Whole messages ignore the window, so where nothing is lost their acknowledgements need not be waited for.
    /// Freeing the record now lets the next message use it while it is still in the cache.
    #[inline]
    fn retire_if_safe(&mut self, connection: u32, id: u32) {
        let connection = &mut self.connections[connection];
        if !connection.can_lose
            && connection.oldest_flight == id
            && self.flights[id].stage == Stage::Received
        {
            let flight = self.flights.remove(id);
            connection.oldest_flight = flight.next;
            connection.unacknowledged -= u64::from(flight.arrived);
        }
    }

    /// Counts a flight's passage, and marks it as arrived.
    fn book_express(&mut self, id: u32) {
        let (flight, mtu) = (&mut self.flights[id], self.limits.mtu);
        let connection = &mut self.connections[flight.connection];
        connection.express_flights -= 1;
        let route = &mut connection.routes[usize::from(flight.route)];
        flight.stage = Stage::Landed;
        flight.arrived = flight.packets - u32::from(flight.lost_hop != NONE);
        route.unbooked.packets += u64::from(flight.arrived);
        route.unbooked.payload += flight.payload_of(0..flight.arrived, mtu);
        self.traffic.counters.packet_hops +=
            u64::from(flight.arrived) * u64::from(route.host - route.first);
        if flight.lost_hop != NONE {
            for hop in &self.hops.hot[route.first as usize..=flight.lost_hop as usize] {
                let port = &mut self.ports.hot[hop.port as usize];
                port.bytes += u64::from(flight.last) + u64::from(port.header);
                self.traffic.counters.packet_hops += 1;
            }
            self.count_link_loss(id);
        }
    }

    /// Turns the connection's whole messages into chunks where they would be now, and takes back what has not left.
    pub(super) fn break_express(&mut self, id: u32) {
        if self.connections[id].express_flights == 0 {
            return;
        }
        let connection = &mut self.connections[id];
        let route = &connection.routes[usize::from(connection.main_route)];
        for state in &mut self.hops.states[route.first as usize..route.end as usize] {
            (state.free, state.last_tail) = (Duration::ZERO, Duration::ZERO);
        }
        connection.paced_until = self.queue.now();
        let mut next = std::mem::replace(&mut connection.oldest_flight, NONE);
        (connection.newest_flight, connection.next_to_receive) = (NONE, NONE);
        let mut unsent = Vec::new();
        while next != NONE {
            let current = next;
            next = std::mem::replace(&mut self.flights[current].next, NONE);
            if self.flights[current].stage == Stage::Express
                && self.flights[current].tail <= self.now()
            {
                self.book_express(current);
            }
            if self.flights[current].stage == Stage::Express {
                let whole = self.flights.remove(current);
                self.connections[id].express_flights -= 1;
                let sent = self.split(&whole);
                unsent.extend((sent < whole.packets).then_some((whole, sent)));
            } else {
                self.append_flight(current);
            }
        }
        for (whole, sent) in unsent.iter().rev() {
            self.take_back(whole, *sent);
        }
        let connection = &self.connections[id];
        let route = &connection.routes[usize::from(connection.main_route)];
        let arbiter = self.ports.arbiter(self.hops.hot[route.wire as usize].port) as usize;
        self.ports.arbiters[arbiter].busy_until = self.ports.arbiters[arbiter]
            .busy_until
            .max(connection.paced_until);
        self.receive_in_order(id);
        self.wake_at(id, self.now());
    }

    /// Replaces the part of a flight that has left by one landed flight and some chunks. Returns its packets.
    fn split(&mut self, whole: &Flight) -> u32 {
        let jitter = self.draw_route_jitter(whole.connection, whole.route.into(), whole.key);
        let (now, connection) = (self.now(), &self.connections[whole.connection]);
        let (packet_time, route) = (
            connection.packet_time.max(1e-9),
            &connection.routes[usize::from(whole.route)],
        );
        let chunk = self
            .messages
            .get(whole.message)
            .map_or(1, |message| message.chunk);
        let one_way = route.lead + route.forward + jitter;
        let packets_by = |time: Duration| {
            ((time - whole.start).picos() / packet_time).min(f64::from(whole.packets)) as u32
        };

        // The last packet may be a lost one, so it always travels as a chunk.
        let mut sent = packets_by(now - one_way).min(whole.packets - 1);
        if sent > 0 {
            let tail =
                whole.start + one_way + Duration::from_picos(f64::from(sent - 1) * packet_time);
            let landed = Flight {
                head: tail,
                tail,
                stored: now,
                ..whole.part(0..sent, self.limits.mtu)
            };
            let id = self.flights.insert(landed);
            self.append_flight(id);
            self.connections[whole.connection].express_flights += 1;
            self.book_express(id);
            // Most of its acknowledgements are back already.
            self.flights[id].acked_at = now;
        }
        let start_of =
            |packet: u32| whole.start + Duration::from_picos(f64::from(packet) * packet_time);
        while sent < whole.packets
            && (start_of(sent) < now
                || (sent == 0 && whole.start <= now && (whole.follows_loss || whole.packets == 1)))
        {
            let end = whole.packets.min(sent.saturating_add(chunk));
            let part = Flight {
                stage: Stage::Flying,
                start: start_of(sent),
                lands_at: Duration::ZERO,
                ..whole.part(sent..end, self.limits.mtu)
            };
            let id = self.flights.insert(part);
            self.append_flight(id);
            self.place_chunk(id);
            sent = end;
        }
        sent
    }

    /// Moves a chunk that left in the past over the hops that its head has crossed by now.
    fn place_chunk(&mut self, id: u32) {
        let (now, flight) = (self.now(), &self.flights[id]);
        let connection = &mut self.connections[flight.connection];
        let (mut train, leaves_until) = connection.depart(id, flight, self.limits.mtu);
        connection.paced_until = connection.paced_until.max(leaves_until);
        connection.chunk_flights += 1;
        connection.sent_chunks = true;
        let route = &connection.routes[usize::from(flight.route)];
        let (wire, host, mut head) = (route.wire, route.host, flight.start);
        while head < now || train.hop <= wire {
            let port = &mut self.ports.hot[self.hops.hot[train.hop as usize].port as usize];
            let mut busy_until = Duration::ZERO;
            head = port.pass(&mut busy_until, head, &mut train);
            if busy_until > now {
                port.free = busy_until.max(
                    port.free
                        + (busy_until - now).min(Duration::from_picos(
                            port.wire_bytes(&train) as f64 * port.per_byte,
                        )),
                );
            }
            port.bytes += port.wire_bytes(&train);
            self.traffic.counters.packet_hops += u64::from(train.packets);
            if self.hops.hot[train.hop as usize].has_jitter {
                head = self.hops.states[train.hop as usize].delay(head, &mut train);
            }
            if train.record == Record::LosingFlight && !self.lose_if_due(head, &mut train) {
                return;
            }
            train.hop += 1;
            if train.hop == host {
                return self.mark_arrived(head, &train);
            }
        }
        if self.fabric.has_buffers {
            self.spend_credits(self.hops.hot[train.hop as usize - 1], &train);
        }
        self.send_on(head, train);
    }
}
