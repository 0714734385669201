//! Trains crossing ports, and the arbiters that share a port round robin.

use super::Network;
use super::event::{Event, Record, Train};
use super::port::TRANSIT;
use super::route::{Hop, Then};
use crate::units::Duration;

impl Network<'_> {
    #[inline]
    pub(super) fn reach_port(&mut self, train: Train) {
        let hop = self.hops.hot[train.hop as usize];
        let port = &self.ports.hot[hop.port as usize];
        if port.holds_queue {
            return self.wait_in_transit(hop.port, train);
        }
        if port.drains_nic {
            self.wait_in_nic(hop, &train);
        }
        self.forward(hop, self.now(), train);
    }

    /// Sends a train over its hop and on to whatever follows.
    #[inline(always)]
    pub(super) fn forward(&mut self, mut hop: Hop, mut head: Duration, mut train: Train) {
        loop {
            if self.ports.hot[hop.port as usize].is_down {
                return self.lose_on_dead_link(head, train);
            }
            head = self.cross(hop, head, &mut train);
            if train.record == Record::LosingFlight && !self.survives_hop(head, &mut train) {
                return;
            }
            train.hop += 1;
            match hop.then {
                Then::NextHop => return self.queue.push(head, Event::Train(train)),
                Then::NextHopAtOnce => {}
                Then::ReceiverAndOn if train.record == Record::Message => {
                    _ = self.acknowledge(head, &train)
                }
                Then::Receiver | Then::ReceiverAndOn => return self.reach_receiver(head, &train),
                Then::Gpu => {
                    return self.store(
                        train.owner,
                        train.payload(self.limits.mtu),
                        train.packets.into(),
                        train.tail,
                    );
                }
            }
            hop = self.hops.hot[train.hop as usize];
        }
    }

    /// Hands a train that has crossed a hop by other means to its next one.
    pub(super) fn send_on(&mut self, head: Duration, train: Train) {
        let hop = self.hops.hot[train.hop as usize];
        if self.ports.hot[hop.port as usize].is_booked_ahead {
            self.forward(hop, head, train);
        } else {
            self.queue.push(head, Event::Train(train));
        }
    }

    #[cold]
    fn lose_on_dead_link(&mut self, head: Duration, mut train: Train) {
        self.traffic.counters.link_losses += u64::from(train.packets);
        self.cut_short(head, 0, &mut train);
    }

    /// Occupies the hop's port, and returns when the head reaches the far end.
    #[inline(always)]
    pub(super) fn cross(&mut self, hop: Hop, head: Duration, train: &mut Train) -> Duration {
        let port = &mut self.ports.hot[hop.port as usize];
        let mut free = port.free;
        let head = port.pass(&mut free, head, train);
        port.free = free;
        port.bytes += port.wire_bytes(train);
        self.traffic.counters.packet_hops += u64::from(train.packets);
        if !hop.has_jitter {
            return head;
        }
        let is_tracked = train.record != Record::Message;
        self.draw_jitter(
            train.hop,
            if is_tracked {
                self.flights[train.owner].key
            } else {
                self.messages[train.owner].key
            },
        );
        self.hops.states[train.hop as usize].delay(head, train)
    }

    fn wait_in_transit(&mut self, port: u32, mut train: Train) {
        if self.fabric.has_buffers && !self.admit(port as usize, &mut train) {
            return;
        }
        let id = self.ports.arbiter(port);
        let arbiter = &mut self.ports.arbiters[id as usize];
        arbiter.transit_bytes += self.ports.hot[port as usize].wire_bytes(&train);
        arbiter.transit.push_back(train);
        if arbiter.transit.len() == 1 {
            self.request_turn(id, TRANSIT);
        }
    }

    pub(super) fn request_turn(&mut self, id: u32, turn: u32) {
        let arbiter = &mut self.ports.arbiters[id as usize];
        if arbiter.turns.is_empty() && arbiter.busy_until < self.queue.now() {
            (arbiter.quantum, arbiter.transit_deficit) = (0, 0);
        }
        if arbiter.is_scheduled {
            return arbiter.turns.push_back(turn);
        }
        if arbiter.turns.is_empty()
            && arbiter.busy_until <= self.queue.now()
            && !arbiter.is_paused
            && !arbiter.is_stalled
        {
            arbiter.is_scheduled = true;
            self.give_turn(id, turn);
        } else {
            arbiter.turns.push_back(turn);
        }
        self.serve(id);
    }

    #[inline]
    fn give_turn(&mut self, id: u32, turn: u32) {
        if turn == TRANSIT {
            self.serve_transit(id)
        } else {
            self.take_turn(turn, id)
        }
    }

    /// Gives out turns while the port is idle.
    pub(super) fn serve(&mut self, id: u32) {
        let now = self.now();
        loop {
            let arbiter = &mut self.ports.arbiters[id as usize];
            arbiter.is_scheduled =
                !arbiter.turns.is_empty() && !arbiter.is_paused && !arbiter.is_stalled;
            if !arbiter.is_scheduled {
                return;
            }
            if arbiter.busy_until > now {
                return self
                    .queue
                    .push(arbiter.busy_until, Event::Serve { arbiter: id });
            }
            let Some(turn) = arbiter.turns.pop_front() else {
                return;
            };
            self.give_turn(id, turn);
        }
    }

    fn serve_transit(&mut self, id: u32) {
        let now = self.now();
        let arbiter = &mut self.ports.arbiters[id as usize];
        let Some(mut train) = arbiter.transit.pop_front() else {
            return;
        };
        arbiter.quantum = arbiter.quantum.max(train.packets);
        if !arbiter.transit.is_empty() {
            arbiter.transit_deficit =
                arbiter.requeue(TRANSIT, train.packets, arbiter.transit_deficit);
        }
        let port = &self.ports.hot[arbiter.port as usize];
        arbiter.busy_until =
            now + Duration::from_picos(port.wire_bytes(&train) as f64 * port.per_byte);
        arbiter.transit_bytes -= port.wire_bytes(&train);
        let hop = self.hops.hot[train.hop as usize];
        if self.fabric.has_buffers {
            self.leave_queue(hop.port as usize, &mut train);
            self.spend_credits(hop, &train);
        }
        self.forward(hop, now, train);
    }
}
