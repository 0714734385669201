//! Whole messages, on connections that have their ports to themselves.
//!
//! Nothing can delay such a train, so its passage is worked out when it leaves, and costs one
//! event. If another connection then needs one of its ports, `break_up` turns it into chunks.

use crate::engine::chunk::ChunkNetwork;
use crate::engine::chunk::connection::{FlightId, Run, Stage, WholePassage};
use crate::engine::chunk::event::Event;
use crate::engine::chunk::size::MOST_PACKETS;
use crate::engine::chunk::train::Train;
use crate::engine::messages::{ConnectionId, Network};

impl ChunkNetwork<'_> {
    /// Whether nothing but its jitter can hold the message up: no queue, no window and no timer.
    ///
    /// If so, that jitter has been drawn.
    #[inline]
    pub(crate) fn may_send_whole(&mut self, id: ConnectionId, run: &Run) -> bool {
        let now = self.now();
        let connection = &self.connections[id];
        let has_ports_to_itself =
            connection.contended_hops == 0 && connection.chunks_under_way == 0;
        if !self.shortcuts.whole_messages
            || !has_ports_to_itself
            || connection.routes.is_spread()
            || connection.fetcher.is_some()
            || self.is_near_change(connection)
            || !connection.sender.pacer.is_at_line_rate()
        {
            return false;
        }
        let route = connection.routes.main();
        let has_queue = |hop| self.ports[self.hops[hop].port].free_at > now + route.one_way();
        if route.hops().any(has_queue) {
            return false;
        }
        let key = self.messages[run.message].key;
        let round_trip =
            route.round_trip() + route.draw_jitter(self.fabric, &mut self.hops, key, now);
        let could_time_out = connection.can_lose() && round_trip >= connection.timeout;
        round_trip < connection.sender.window_time() && !could_time_out
    }

    /// Returns whether it sent anything. If not, the connection will be woken.
    pub(crate) fn send_whole(&mut self, id: ConnectionId, run: &Run) -> bool {
        let now = self.now();
        let connection = &mut self.connections[id];
        let start = connection.sender.pacer.free_at.max(now);
        connection.routes.next = connection.routes.main;
        if connection.can_lose() && start > now {
            // A NAK may change what goes next, so nothing is sent ahead of its time.
            connection.wake_at(start, &mut self.queue);
            return false;
        }
        let most = if connection.has_unreported_loss() {
            connection.window_room(1, &self.flights, &self.messages, &mut self.queue)
        } else {
            MOST_PACKETS
        };
        if most == 0 {
            return false;
        }
        let (flight, train) = self.start_flight(id, run, start, most);
        self.traffic.sent_whole_messages = true;
        self.time_passage(flight, train);
        true
    }

    /// Works out when a flight that has just been made reaches the receiver and the GPU.
    fn time_passage(&mut self, id: FlightId, mut train: Train) {
        let flight = &mut self.flights[id];
        let connection = &mut self.connections[flight.connection];
        connection.wholes_under_way += 1;
        let route = &connection.routes[flight.route];
        if std::mem::take(&mut connection.sent_chunk_last) {
            for (hop, state) in self.hops.run_mut(route.fetch, route.end) {
                state.free_at = self.ports[hop.port].free_at;
            }
        }
        let mut head = flight.left_at;
        let mut gap = connection.sender.pacer.time_for(1.0);
        let mut stored_at = head;
        for (hop_id, (hop, state)) in route.hops().zip(self.hops.run_mut(route.fetch, route.end)) {
            head = self.ports[hop.port].pass_whole(&mut state.free_at, head, &mut train, &mut gap);
            if hop.has_jitter {
                head = state.delay(head, &mut train);
            }
            if flight.lost_at == Some(hop_id) {
                train.drop_last_packet(head, self.mtu);
            }
            if hop_id < route.store {
                flight.head = head;
                flight.tail = train.tail;
            }
            stored_at = train.tail;
            if train.packets == 0 {
                break;
            }
        }
        flight.acked_at = flight.tail + route.return_time;
        // A receiver that may have to ask for a resend must see the train in time for that.
        let event_at = if flight.follows_loss {
            flight.head
        } else if connection.can_lose() {
            flight.tail
        } else {
            stored_at + self.messages[flight.message].delay
        };
        flight.whole = Some(WholePassage {
            event_at,
            stored_at,
        });
        self.queue.push(event_at, Event::WholeArrives(id));
    }

    pub(crate) fn land_whole(&mut self, id: FlightId) {
        let now = self.now();
        let Some(flight) = self.flights.get(id) else {
            return;
        };
        let is_due = flight.whole.is_some_and(|whole| whole.event_at == now);
        if !is_due || flight.stage != Stage::UnderWay {
            return;
        }
        let connection_id = flight.connection;
        self.count_passage(id);
        self.receive_in_order(connection_id);

        // Whole messages ignore the window, so where nothing is lost the acknowledgement need not
        // be waited for. The next message can then use the record while it is still in the cache.
        let connection = &mut self.connections[connection_id];
        if !connection.can_lose()
            && connection.flights.oldest() == Some(id)
            && let Some(flight) = connection.flights.pop_received(&mut self.flights, |_| true)
        {
            connection.sender.acknowledge(&flight);
        }
    }

    /// Counts a whole flight on its route, and marks it as arrived.
    pub(super) fn count_passage(&mut self, id: FlightId) {
        let flight = &mut self.flights[id];
        debug_assert!(flight.is_whole_and_under_way());
        let connection = &mut self.connections[flight.connection];
        connection.wholes_under_way -= 1;
        flight.stage = Stage::Arrived;
        flight.arrived = flight.good_packets();
        let route = &mut connection.routes[flight.route];
        route.uncounted.packets += u64::from(flight.arrived);
        route.uncounted.payload += flight.payload_of(0..flight.arrived, self.mtu);
        let hops = route.fetch.until(route.store).len() as u64;
        self.traffic.counters.packet_hops += u64::from(flight.arrived) * hops;
        let Some(lost_at) = flight.lost_at else {
            return;
        };
        for hop in route.fetch.until(lost_at.next()) {
            let port = &mut self.ports[self.hops[hop].port];
            port.bytes += u64::from(flight.last_payload) + u64::from(port.header);
            self.traffic.counters.packet_hops += 1;
        }
        self.lose_on_link(id);
    }
}
