//! Trains on their way from port to port, and the places where they lose packets.

use crate::engine::chunk::ChunkNetwork;
use crate::engine::chunk::connection::FlightId;
use crate::engine::chunk::event::Event;
use crate::engine::chunk::port::{ArbiterId, Contender, Grant, Next};
use crate::engine::chunk::route::{Hop, Then};
use crate::engine::chunk::train::{Owner, Train};
use crate::engine::messages::Network;
use crate::units::Instant;

impl ChunkNetwork<'_> {
    /// The head of a train has reached the port of its next hop.
    #[inline]
    pub(crate) fn reach_port(&mut self, train: Train) {
        let hop = self.hops[train.hop];
        let port = &self.ports[hop.port];
        if port.holds_queue {
            self.join_queue(hop, train);
            return;
        }
        if hop.drains_nic {
            self.ports.wait_in_nic(
                self.hops.crossing_of_nic(train.hop),
                &train,
                &mut self.queue,
            );
        }
        self.forward(hop, self.now(), train);
    }

    /// Sends a train over its hop, and on to whatever follows.
    #[inline(always)]
    pub(super) fn forward(&mut self, mut hop: Hop, mut head: Instant, mut train: Train) {
        loop {
            if self.ports[hop.port].is_down {
                self.traffic.counters.link_losses += u64::from(train.packets);
                self.evidence.note_outage_loss(head);
                self.lose_train(head, &mut train);
                return;
            }
            head = self.cross(hop, head, &mut train);
            if train.has_loss_ahead() && !self.survives_hop(hop, head, &mut train) {
                return;
            }
            train.hop = train.hop.next();
            match (hop.then, train.owner) {
                (Then::Nic, Owner::Fetch(message)) => {
                    let fetched = Event::Fetched {
                        connection: self.messages[message].connection,
                        packets: train.packets,
                        tail: train.tail,
                    };
                    return self.queue.push(head, fetched);
                }
                (Then::NextHop | Then::Nic, _) => {
                    return self.queue.push(head, Event::Train(train));
                }
                (Then::NextHopAtOnce, _) => {}
                (Then::ReceiverAndOn, Owner::Message(message)) => {
                    self.acknowledge_safe_train(message, head, &train);
                }
                (Then::Receiver | Then::ReceiverAndOn, _) => {
                    return self.reach_receiver(head, &train);
                }
                (Then::Gpu, _) => return self.store_train(&train),
            }
            hop = self.hops[train.hop];
        }
    }

    /// Hands a train that has crossed a hop by other means to its next one.
    pub(crate) fn send_on(&mut self, head: Instant, train: Train) {
        let hop = self.hops[train.hop];
        if self.ports[hop.port].is_reserved_ahead {
            self.forward(hop, head, train);
        } else {
            self.queue.push(head, Event::Train(train));
        }
    }

    /// Occupies the hop's port, and returns when the head reaches the far end.
    #[inline(always)]
    pub(super) fn cross(&mut self, hop: Hop, head: Instant, train: &mut Train) -> Instant {
        let head = self.ports[hop.port].send(head, train);
        self.traffic.counters.packet_hops += u64::from(train.packets);
        if !hop.has_jitter {
            return head;
        }
        let message_key = match train.owner {
            Owner::Message(message) | Owner::Fetch(message) => self.messages[message].key,
            _ => self.flights[train.flight()].key,
        };
        let state = &mut self.hops.states[train.hop];
        state.draw_jitter(self.fabric, message_key, self.queue.now());
        state.delay(head, train)
    }

    /// Queues a train at a port that holds a real queue.
    fn join_queue(&mut self, hop: Hop, train: Train) {
        if self.ports[hop.port].is_down && self.can_go_round(hop, &train) {
            self.go_round(hop, train);
            return;
        }
        if self.ports[hop.port].has_buffer {
            let crossing = self.hops.crossing(train.hop);
            self.ports.enter_buffer(crossing, &train, &mut self.queue);
        }
        if let Some(arbiter) = self.ports.push_transit(hop.port, train) {
            self.request_turn(arbiter, Contender::Transit);
        }
    }

    /// Under spraying, a switch that knows of a dead link picks another for the packets that come.
    #[cold]
    fn can_go_round(&self, hop: Hop, train: &Train) -> bool {
        let routing = self.fabric.scenario.fabric.routing;
        let flight = &self.flights[train.flight()];
        let route = &self.connections[flight.connection].routes[flight.route];
        routing.sprays() && hop.then == Then::NextHop && !route.is_in_use()
    }

    /// The dead link's latency stands in for that of the other way.
    #[cold]
    fn go_round(&mut self, hop: Hop, mut train: Train) {
        let port = &self.ports[hop.port];
        let crossing_time = port.packet_time_on_link() + port.latency;
        let head = self.now() + crossing_time;
        train.tail += crossing_time;
        self.traffic.counters.packet_hops += u64::from(train.packets);
        if port.has_buffer {
            self.ports
                .pass_credits_on(self.hops.crossing(train.hop), &train, &mut self.queue);
        }
        if train.has_loss_ahead() && !self.survives_hop(hop, head, &mut train) {
            return;
        }
        train.hop = train.hop.next();
        self.send_on(head, train);
    }

    /// Sends the train at the front of a port's queue.
    fn leave_queue(&mut self, arbiter: ArbiterId) {
        let now = self.now();
        let Some(train) = self.ports.pop_transit(arbiter, now) else {
            return;
        };
        let hop = self.hops[train.hop];
        if self.ports[hop.port].has_buffer {
            self.ports
                .leave_buffer(self.hops.crossing(train.hop), &train, &mut self.queue);
            self.ports.spend_credits(hop, &train, &mut self.queue);
        }
        self.forward(hop, now, train);
    }

    pub(super) fn request_turn(&mut self, arbiter: ArbiterId, turn: Contender) {
        match self.ports.arbiters[arbiter].request(turn, self.queue.now()) {
            Grant::Now => {
                self.give_turn(arbiter, turn);
                self.serve(arbiter);
            }
            Grant::AfterServing => self.serve(arbiter),
            Grant::Later => {}
        }
    }

    /// Gives out turns while the port is idle.
    pub(crate) fn serve(&mut self, arbiter: ArbiterId) {
        loop {
            match self.ports.arbiters[arbiter].next(self.queue.now()) {
                Next::Give(turn) => self.give_turn(arbiter, turn),
                Next::WaitUntil(at) => return self.queue.push(at, Event::Serve(arbiter)),
                Next::Rest => return,
            }
        }
    }

    #[inline]
    fn give_turn(&mut self, arbiter: ArbiterId, turn: Contender) {
        match turn {
            Contender::Connection(connection) => self.take_turn(connection, arbiter),
            Contender::Fetcher(connection) => self.take_fetch_turn(connection, arbiter),
            Contender::Transit => self.leave_queue(arbiter),
        }
    }

    /// A dead link takes all packets of a train.
    #[cold]
    fn lose_train(&mut self, head: Instant, train: &mut Train) {
        train.lose_all(head, self.mtu);
        // The receiver is never told, but must not wait for the flight before later ones.
        self.note_arrival(head, train);
        self.receive_in_order(self.flights[train.flight()].connection);
    }

    /// Returns whether anything is left of a train with a loss ahead, now that it has crossed `hop`.
    #[cold]
    fn survives_hop(&mut self, hop: Hop, head: Instant, train: &mut Train) -> bool {
        let flight = &self.flights[train.flight()];
        let connection = flight.connection;
        if flight.lost_at == Some(train.hop) {
            self.ports
                .refund_credits(hop, train.last_payload, &mut self.queue);
        }
        self.lose_packet_if_due(head, train);
        if train.packets == 0 {
            self.receive_in_order(connection);
        }
        train.packets > 0
    }

    /// Takes the last packet off a train, if the hop that it has just crossed loses that.
    pub(crate) fn lose_packet_if_due(&mut self, head: Instant, train: &mut Train) {
        let flight = train.flight();
        if self.flights[flight].lost_at == Some(train.hop) {
            train.drop_last_packet(head, self.mtu);
            self.lose_on_link(flight);
            if train.packets == 0 {
                self.note_arrival(head, train);
            }
        }
    }

    /// Counts the loss and starts the timer, in case no later packet shows the gap.
    pub(crate) fn lose_on_link(&mut self, flight: FlightId) {
        self.traffic.counters.link_losses += 1;
        self.connections[self.flights[flight].connection].arm_timer(&mut self.queue);
    }
}
