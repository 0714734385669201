//! The receiving NIC and GPU, and acknowledgements on their way back.
//!
//! Flights are dealt with in the order sent, so reordering on the way never looks like a loss. An acknowledgement is
//! no event: the sender reads the ones that are back whenever it needs to know.

use super::Stage;
use crate::engine::chunk::audit::self_check_failed;
use crate::engine::chunk::event::{Event, Record, Train};
use crate::engine::chunk::{Network, Notice};
use crate::event::NONE;
use crate::units::Duration;
use std::ops::Range;

impl Network<'_> {
    #[inline]
    pub(in crate::engine::chunk) fn reach_receiver(&mut self, head: Duration, train: &Train) {
        let is_tracked = train.record != Record::Message;
        if train.is_marked {
            self.notify_sender(
                if is_tracked {
                    self.flights[train.owner].connection
                } else {
                    self.messages[train.owner].connection
                },
                head,
            );
        }
        if is_tracked {
            self.mark_arrived(head, train);
            return self.receive_in_order(self.flights[train.owner].connection);
        }
        if self.acknowledge(head, train) {
            self.store(
                train.owner,
                train.payload(self.limits.mtu),
                train.packets.into(),
                train.tail,
            );
        } else {
            self.queue.push(head, Event::Train(*train));
        }
    }

    /// For a train that nothing could lose. Returns whether the receiver is the GPU itself.
    #[inline]
    pub(in crate::engine::chunk) fn acknowledge(&mut self, head: Duration, train: &Train) -> bool {
        let id = self.messages[train.owner].connection;
        let connection = &mut self.connections[id];
        let route = connection
            .routes
            .iter()
            .find(|route| route.host == train.hop)
            .unwrap_or(&connection.routes[0]);
        let (acked_at, is_at_gpu) = (
            connection.acknowledged_at(route, head, train),
            route.host == route.end,
        );
        connection
            .acknowledgements
            .push_back((acked_at, train.packets));
        connection.chunk_flights -= 1;
        connection.received_at = connection.received_at.max(train.tail);
        if std::mem::take(&mut connection.awaits_window) {
            self.wake_at(id, acked_at);
        }
        is_at_gpu
    }

    /// Notes what is left of a chunk, which may be nothing.
    #[inline]
    pub(in crate::engine::chunk) fn mark_arrived(&mut self, head: Duration, train: &Train) {
        let flight = &mut self.flights[train.owner];
        let connection = &mut self.connections[flight.connection];
        connection.chunk_flights -= 1;
        (flight.stage, flight.arrived, flight.head, flight.tail) =
            (Stage::Arrived, train.packets, head, train.tail);
        flight.acked_at =
            connection.acknowledged_at(&connection.routes[usize::from(flight.route)], head, train);
    }

    pub(in crate::engine::chunk) fn receive_in_order(&mut self, id: u32) {
        loop {
            let connection = &mut self.connections[id];
            let current = connection.next_to_receive;
            let is_here = |flight: &&mut super::Flight| {
                matches!(flight.stage, Stage::Arrived | Stage::Landed)
            };
            let Some(flight) = self.flights.get_mut(current).filter(is_here) else {
                break;
            };
            let was_whole = std::mem::replace(&mut flight.stage, Stage::Received) == Stage::Landed;
            connection.next_to_receive = flight.next;
            let shown_at = flight.head.max(connection.received_at);
            if flight.arrived > 0 {
                connection.received_at = connection.received_at.max(flight.tail);
            }
            let kept = match &mut connection.repair {
                None => 0..flight.arrived,
                Some(repair) => {
                    let nak_at = (shown_at + connection.routes[usize::from(flight.route)].back)
                        .max(self.queue.now());
                    let (kept, sends_nak) = repair.receive(flight, nak_at);
                    if let Some(at) = sends_nak {
                        self.queue.push(at, Event::Nak { connection: id });
                    }
                    kept
                }
            };
            // Something may be lost that no later packet will show.
            if connection
                .repair
                .as_ref()
                .is_some_and(|repair| repair.has_gap())
            {
                self.arm_timer(id);
            }
            if !kept.is_empty() {
                self.pass_to_gpu(current, kept, was_whole);
            }
        }
        let connection = &mut self.connections[id];
        if let Some(flight) = self
            .flights
            .get(connection.oldest_flight)
            .filter(|_| connection.awaits_window)
            && flight.stage == Stage::Received
        {
            connection.awaits_window = false;
            self.wake_at(id, flight.acked_at);
        }
    }

    #[inline]
    fn pass_to_gpu(&mut self, id: u32, kept: Range<u32>, was_whole: bool) {
        let (flight, mtu) = (&self.flights[id], self.limits.mtu);
        let route = &mut self.connections[flight.connection].routes[usize::from(flight.route)];
        let (bytes, packets) = (flight.payload_of(kept.clone(), mtu), kept.len() as u32);
        if was_whole {
            route.unbooked.stored += bytes;
            self.traffic.counters.packet_hops +=
                u64::from(packets) * u64::from(route.end - route.host);
            self.store(flight.message, bytes, packets.into(), flight.stored);
        } else if route.host == route.end {
            self.store(flight.message, bytes, packets.into(), flight.tail);
        } else {
            let head = flight.head.max(self.queue.now());
            let (tail, last) = (
                flight.tail.max(head),
                (bytes - u64::from(packets - 1) * mtu) as u16,
            );
            let train = Train {
                tail,
                hop: route.host,
                owner: flight.message,
                packets,
                last,
                record: Record::Message,
                is_marked: false,
            };
            self.send_on(head, train);
        }
    }

    /// Notes that part of a message reaches the GPU `at` some time, and delivers what is then complete.
    #[inline]
    pub(in crate::engine::chunk) fn store(
        &mut self,
        id: u32,
        bytes: u64,
        packets: u64,
        at: Duration,
    ) {
        self.traffic.delivered_bytes = self.traffic.delivered_bytes.wrapping_add(bytes);
        let message = &mut self.messages[id];
        message.missing_packets = message.missing_packets.wrapping_sub(packets);
        message.missing_bytes = message.missing_bytes.wrapping_sub(bytes);
        message.stored = message.stored.max(at);
        if message.missing_packets == 0 {
            let connection = message.connection;
            self.deliver_in_order(connection);
        }
    }

    fn deliver_in_order(&mut self, id: u32) {
        let (now, connection) = (self.now(), &mut self.connections[id]);
        let mut stray_bytes = 0;
        while self
            .messages
            .get(connection.oldest_message)
            .is_some_and(|message| message.missing_packets == 0)
        {
            let message = self.messages.remove(connection.oldest_message);
            stray_bytes |= message.missing_bytes;
            // After a needless timeout the sender may be repeating this very message.
            if connection.sending_message == connection.oldest_message {
                (connection.sending_message, connection.next_sequence) =
                    (message.next, message.packets.end);
            }
            connection.oldest_message = message.next;
            connection.delivered_at = connection.delivered_at.max(message.stored + message.delay);
            if message.next == NONE {
                connection.tally.end_busy_period(message.stored);
            }
            if connection.delivered_at > now {
                self.queue.push(
                    connection.delivered_at,
                    Event::Notice(Notice::Delivered(message.tag)),
                );
            } else {
                self.notices.push_back(Notice::Delivered(message.tag));
            }
        }
        if connection.is_idle() && connection.contended_hops > 0 {
            self.queue.push(
                connection.received_at.max(now),
                Event::Idle { connection: id },
            );
        }
        if stray_bytes != 0 {
            self.fail(self_check_failed(
                "a message arrived with another size than was sent",
            ));
        }
    }

    /// Reads the acknowledgements that are back by now.
    #[inline]
    pub(super) fn take_acknowledgements(&mut self, id: u32) {
        let (now, connection) = (self.now(), &mut self.connections[id]);
        while let Some(&(_, packets)) = connection
            .acknowledgements
            .front()
            .filter(|(at, _)| *at <= now)
        {
            connection.unacknowledged -= u64::from(packets);
            connection.acknowledgements.pop_front();
        }
        let is_back =
            |flight: &super::Flight| flight.stage == Stage::Received && flight.acked_at <= now;
        while connection.oldest_flight != NONE && is_back(&self.flights[connection.oldest_flight]) {
            let flight = self.flights.remove(connection.oldest_flight);
            connection.oldest_flight = flight.next;
            connection.unacknowledged = match &mut connection.repair {
                None => connection.unacknowledged - u64::from(flight.arrived),
                Some(repair) => {
                    repair.acknowledge(&flight, connection.unacknowledged, connection.next_sequence)
                }
            };
        }
    }

    /// How many packets of the oldest flight are acknowledged, if it was sent whole and is still being so.
    pub(super) fn partly_acknowledged(&self, id: u32) -> u64 {
        let connection = &self.connections[id];
        let Some(flight) = self.flights.get(connection.oldest_flight) else {
            return 0;
        };
        let first_ack = flight.head + connection.routes[usize::from(flight.route)].back;
        if flight.lands_at == Duration::ZERO || flight.is_futile || self.now() < first_ack {
            return 0;
        }
        let good = u64::from(flight.packets) - u64::from(flight.lost_hop != NONE);
        good.min(1 + ((self.now() - first_ack).picos() / connection.packet_time) as u64)
    }
}
