//! Trains at the receiving NIC, their way on to the GPU, and the delivery of messages.

use crate::engine::chunk::ChunkNetwork;
use crate::engine::chunk::connection::{FlightId, MessageId, Stage};
use crate::engine::chunk::event::Event;
use crate::engine::chunk::train::{Owner, Train};
use crate::engine::messages::{ConnectionId, Network, Report};
use crate::engine::traffic::self_check_failed;
use crate::units::Instant;
use std::ops::Range;

impl ChunkNetwork<'_> {
    /// The head of a train reaches the receiver.
    #[inline]
    pub(super) fn reach_receiver(&mut self, head: Instant, train: &Train) {
        let id = match train.owner {
            Owner::Message(message) => self.messages[message].connection,
            _ => self.flights[train.flight()].connection,
        };
        let Owner::Message(message) = train.owner else {
            self.note_arrival(head, train);
            self.receive_in_order(id);
            return;
        };
        let is_at_gpu = self.acknowledge_safe_train(message, head, train);
        if is_at_gpu {
            self.store_train(train);
        } else {
            self.queue.push(head, Event::Train(*train));
        }
    }

    /// Acknowledges a train that nothing could lose. Returns whether the receiver is the GPU itself.
    #[inline]
    pub(super) fn acknowledge_safe_train(
        &mut self,
        message: MessageId,
        head: Instant,
        train: &Train,
    ) -> bool {
        let connection = &mut self.connections[self.messages[message].connection];
        let routes = connection.routes.all();
        let taken = routes.iter().find(|route| route.store == train.hop);
        let route = taken.unwrap_or(&routes[0]);
        let is_at_gpu = route.ends_at_receiver();
        let acked_at = connection.ack_time(route, head, train);
        connection.chunks_under_way -= 1;
        connection.receiver.received_at = connection.receiver.received_at.max(train.tail);
        let silence = connection.sender.expect_ack(acked_at, train.packets);
        if silence.is_some_and(|silence| silence > connection.timeout)
            && connection.ends.nics.is_some()
        {
            self.evidence.note_late_ack();
        }
        let may_overtake = connection.routes.is_spread() && connection.sender.is_window_full();
        if std::mem::take(&mut connection.sender.awaits_ack) || may_overtake {
            connection.wake_at(acked_at, &mut self.queue);
        }
        is_at_gpu
    }

    /// Notes in its flight what is left of a chunk at the end of its way, which may be nothing.
    #[inline]
    pub(crate) fn note_arrival(&mut self, head: Instant, train: &Train) {
        let flight = &mut self.flights[train.flight()];
        let connection = &mut self.connections[flight.connection];
        debug_assert_eq!(flight.stage, Stage::UnderWay);
        connection.chunks_under_way -= 1;
        flight.stage = Stage::Arrived;
        flight.arrived = train.packets;
        flight.head = head;
        flight.tail = train.tail;
        flight.acked_at = connection.ack_time(&connection.routes[flight.route], head, train);
    }

    /// Gives the receiver the flights that have arrived, as far as none before them is missing.
    pub(crate) fn receive_in_order(&mut self, id: ConnectionId) {
        let now = self.now();
        while let Some(flight_id) = self.connections[id].flights.receive_next(&mut self.flights) {
            let connection = &mut self.connections[id];
            let flight = &mut self.flights[flight_id];
            let return_time = connection.routes[flight.route].return_time;
            let reception = connection.receiver.receive(flight, return_time, now);
            if let Some(at) = reception.nak_at {
                self.queue.push(at, Event::Nak(id));
            }
            if connection.receiver.has_gap() {
                // The timer runs in case no later packet shows the gap.
                connection.arm_timer(&mut self.queue);
            }
            if !reception.kept.is_empty() {
                self.pass_to_gpu(flight_id, reception.kept);
            }
        }
        let connection = &mut self.connections[id];
        if connection.sender.awaits_ack
            && let Some(acked_at) = connection.oldest_flight_ack(&self.flights)
        {
            connection.sender.awaits_ack = false;
            connection.wake_at(acked_at, &mut self.queue);
        }
    }

    /// Sends on the packets of a flight that the receiver has kept.
    #[inline]
    fn pass_to_gpu(&mut self, id: FlightId, kept: Range<u32>) {
        let flight = &self.flights[id];
        let route = &mut self.connections[flight.connection].routes[flight.route];
        let packets = kept.len() as u32;
        let bytes = flight.payload_of(kept, self.mtu);
        if let Some(whole) = flight.whole {
            // The transfer to the GPU was timed when the train left.
            let hops = route.store.until(route.end).len() as u64;
            route.uncounted.stored += bytes;
            self.traffic.counters.packet_hops += u64::from(packets) * hops;
            self.store(flight.message, packets, bytes, whole.stored_at);
        } else if route.ends_at_receiver() {
            self.store(flight.message, packets, bytes, flight.tail);
        } else {
            let head = flight.head.max(self.queue.now());
            let train = Train {
                tail: flight.tail.max(head),
                hop: route.store,
                packets,
                last_payload: (bytes - u64::from(packets - 1) * self.mtu) as u16,
                owner: Owner::Message(flight.message),
            };
            self.send_on(head, train);
        }
    }

    /// A train that the receiver has kept reaches the GPU.
    #[inline]
    pub(super) fn store_train(&mut self, train: &Train) {
        let Owner::Message(message) = train.owner else {
            unreachable!("a flight ends at the receiver");
        };
        self.store(message, train.packets, train.payload(self.mtu), train.tail);
    }

    /// Notes that part of a message reaches the GPU at some time, and delivers what is complete.
    #[inline]
    fn store(&mut self, id: MessageId, packets: u32, bytes: u64, at: Instant) {
        self.traffic.deliver(bytes);
        let message = &mut self.messages[id];
        message.store(packets, bytes, at);
        if message.is_complete() {
            let connection = message.connection;
            self.deliver_in_order(connection);
        }
    }

    fn deliver_in_order(&mut self, id: ConnectionId) {
        let now = self.now();
        let connection = &mut self.connections[id];
        let mut sizes_are_right = true;
        while let Some((message_id, message)) = connection.messages.pop_complete(&mut self.messages)
        {
            sizes_are_right &= message.missing_bytes == 0;
            connection.sender.stop_sending(message_id, &message);
            if connection.is_idle() {
                connection.tally.end_busy_period(message.stored_at);
            }
            let receiver = &mut connection.receiver;
            receiver.delivered_at = receiver.delivered_at.max(message.stored_at + message.delay);
            let delivery = Report::Delivered(message.transfer);
            if receiver.delivered_at > now {
                self.queue
                    .push(receiver.delivered_at, Event::Report(delivery));
            } else {
                self.reports.push_back(delivery);
            }
        }
        if connection.is_idle() && connection.contended_hops > 0 {
            self.queue
                .push(connection.receiver.received_at.max(now), Event::Idle(id));
        }
        if !sizes_are_right {
            self.fail(self_check_failed(
                "a message arrived with a different size than was sent",
            ));
        }
    }
}
