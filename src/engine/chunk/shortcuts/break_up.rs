//! Turns whole messages into the chunks that would be under way, when a port stops being theirs.

use crate::engine::chunk::ChunkNetwork;
use crate::engine::chunk::connection::{Flight, FlightId, WholePassage};
use crate::engine::chunk::route::Drawn;
use crate::engine::messages::{ConnectionId, Network};
use crate::units::{Duration, Instant};

impl ChunkNetwork<'_> {
    /// Lets a connection with whole messages under way go on in chunks. Returns whether it can
    /// now. If not, it will be woken.
    pub(crate) fn switch_to_chunks(&mut self, id: ConnectionId) -> bool {
        let connection = &mut self.connections[id];
        let paced_until = connection.sender.pacer.free_at;
        if paced_until > self.queue.now() {
            // Breaking up now would take back what has not left, only to send it whole again.
            connection.wake_at(paced_until, &mut self.queue);
            return false;
        }
        self.break_up_wholes(id);
        true
    }

    /// Puts the packets of the connection's whole messages where they would be by now, and takes
    /// back those that have not left.
    pub(crate) fn break_up_wholes(&mut self, id: ConnectionId) {
        let now = self.now();
        let connection = &mut self.connections[id];
        if connection.wholes_under_way == 0 {
            return;
        }
        for hop in connection.routes.main().hops() {
            self.hops.states[hop].forget_trains();
        }
        connection.sender.pacer.free_at = now;

        let mut old_flights = std::mem::take(&mut connection.flights);
        let mut unfinished = Vec::new();
        while let Some(flight_id) = old_flights.unlink_oldest(&mut self.flights) {
            let flight = &self.flights[flight_id];
            if flight.is_whole_and_under_way() && flight.tail <= now {
                self.count_passage(flight_id);
            }
            if !self.flights[flight_id].is_whole_and_under_way() {
                self.connections[id]
                    .flights
                    .push(flight_id, &mut self.flights);
                continue;
            }
            let whole = self.flights.remove(flight_id);
            self.connections[id].wholes_under_way -= 1;
            let arrived = self.replace_arrived_part(&whole);
            let left = self.replace_part_under_way(&whole, arrived);
            if left < whole.packets {
                unfinished.push((whole, left));
            }
        }
        for (whole, left) in unfinished.iter().rev() {
            self.take_back(whole, *left);
        }

        let connection = &self.connections[id];
        let arbiter = self
            .ports
            .arbiter(self.hops[connection.routes.main().wire].port);
        let arbiter = &mut self.ports.arbiters[arbiter];
        arbiter.busy_until = arbiter.busy_until.max(connection.sender.pacer.free_at);
        self.receive_in_order(id);
        self.connections[id].wake_at(now, &mut self.queue);
    }

    /// When the packet at that place in a flight starts to leave, counted from the first.
    fn offset_of(&self, whole: &Flight, place: u32) -> Duration {
        Duration::from_picos(f64::from(place) * self.packet_time_of(whole))
    }

    /// Whole messages go at the line rate, even if a NAK has slowed the sender since.
    fn packet_time_of(&self, whole: &Flight) -> f64 {
        let pacer = &self.connections[whole.connection].sender.pacer;
        pacer.line_time.max(1e-9)
    }

    /// Makes one arrived flight of the packets that have reached the receiver. Returns how many.
    fn replace_arrived_part(&mut self, whole: &Flight) -> u32 {
        let now = self.now();
        let route = &self.connections[whole.connection].routes[whole.route];
        let jitter = route.draw_jitter(self.fabric, &mut self.hops, whole.key, now);
        let first_arrival = whole.left_at + route.one_way() + jitter;
        let by_now = now.saturating_since(first_arrival).picos() / self.packet_time_of(whole);
        // The last packet may be a lost one, so it always travels as a chunk.
        let arrived = (by_now as u32).min(whole.packets - 1);
        if arrived == 0 {
            return 0;
        }
        let tail = first_arrival + self.offset_of(whole, arrived - 1);
        let id = self.flights.insert(Flight {
            head: tail,
            tail,
            // Most of its acknowledgements are back already.
            acked_at: now,
            whole: Some(WholePassage {
                event_at: now,
                stored_at: now,
            }),
            ..whole.part(0..arrived, self.mtu)
        });
        let connection = &mut self.connections[whole.connection];
        connection.flights.push(id, &mut self.flights);
        connection.wholes_under_way += 1;
        self.count_passage(id);
        arrived
    }

    /// Makes chunks of the packets from `place` on that have left. Returns the end of those.
    fn replace_part_under_way(&mut self, whole: &Flight, mut place: u32) -> u32 {
        let now = self.now();
        let usual = self
            .messages
            .get(whole.message)
            .map_or(1, |message| message.chunk);
        let chunk = self.chunk_packets(whole.connection, usual) as u32;
        // Taking back a packet that shows a gap, or a flight's only one, would change what the
        // sender has been told to expect. So that counts as gone from its very start.
        let first_stays = whole.follows_loss || whole.packets == 1;
        while place < whole.packets {
            let left_at = whole.left_at + self.offset_of(whole, place);
            let has_left = left_at < now || (left_at == now && place == 0 && first_stays);
            if !has_left {
                break;
            }
            let end = whole.packets.min(place.saturating_add(chunk));
            let id = self.flights.insert(Flight {
                left_at,
                whole: None,
                ..whole.part(place..end, self.mtu)
            });
            self.connections[whole.connection]
                .flights
                .push(id, &mut self.flights);
            self.place_chunk(id);
            place = end;
        }
        place
    }

    /// Moves a chunk that left in the past over the hops that its head has crossed by now.
    fn place_chunk(&mut self, id: FlightId) {
        let now = self.now();
        let flight = &self.flights[id];
        let connection = &mut self.connections[flight.connection];
        let (mut train, has_left_at) = connection.train_of(id, flight);
        let pacer = &mut connection.sender.pacer;
        pacer.free_at = pacer.free_at.max(has_left_at);
        connection.chunks_under_way += 1;
        connection.sent_chunk_last = true;
        let wire = connection.routes[flight.route].wire;
        let receiver = connection.routes[flight.route].store;
        let mut head = flight.left_at;
        while head < now || train.hop <= wire {
            let hop = self.hops[train.hop];
            let port = &mut self.ports[hop.port];
            let mut busy_until = Instant::START;
            head = port.pass(&mut busy_until, head, &mut train);
            if busy_until > now {
                // Only the part that is still to be sent takes time from others.
                let still_to_send = (busy_until - now).min(port.busy_time(&train));
                port.free_at = busy_until.max(port.free_at + still_to_send);
            }
            port.bytes += port.wire_bytes(&train);
            self.traffic.counters.packet_hops += u64::from(train.packets);
            if hop.has_jitter {
                head = self.hops.states[train.hop].delay(head, &mut train);
            }
            self.lose_packet_if_due(head, &mut train);
            if train.packets == 0 {
                return;
            }
            train.hop = train.hop.next();
            if train.hop == receiver {
                self.note_arrival(head, &train);
                return;
            }
        }
        if self.fabric.has_buffers {
            self.ports
                .spend_credits(self.hops[train.hop.previous()], &train, &mut self.queue);
        }
        self.send_on(head, train);
    }

    /// Undoes the sending of a whole flight's packets from place `kept` on.
    fn take_back(&mut self, whole: &Flight, kept: u32) {
        let connection = &mut self.connections[whole.connection];
        let resent = connection.sender.take_back(whole, kept, &self.messages);
        self.traffic.counters.resent_packets -= resent;
        self.resends.take_back(whole.connection, resent);
        if connection.can_lose() {
            connection.routes[whole.route].losses.take_back(Drawn {
                packets: (whole.packets - kept).into(),
                lost_at: whole.lost_at,
            });
        }
    }
}
