//! What can be skipped, with no error, once it is known that no more connections will open.
//!
//! A port that one port alone feeds, and that is no slower, gets its trains in order and never has a queue: it needs
//! no event. A connection whose ports could carry all their connections at once is never held up: its messages need
//! no records, as nobody will break them into chunks.

use super::contention::FULL;
use super::event::{Event, Record, Train};
use super::route::Then;
use super::{ConnectionId, Network, Notice, Outgoing};
use crate::event::{NONE, Purpose};
use crate::fabric::MOST_PACKETS;
use crate::scenario::{Impairment, Routing};
use crate::units::Duration;

/// How a port is used by all connections together.
#[derive(Clone, Copy, Default)]
struct Census {
    hops: u32,
    load: u64,
    /// The port before it on every route, or `NONE` if there are several or routes start there.
    feeder: Option<u32>,
}

impl Network<'_> {
    /// Whether the ports behave the same throughout, and lose nothing.
    pub(crate) fn can_seal(&self) -> bool {
        let scenario = self.fabric.scenario;
        self.fabric.is_steady()
            && !scenario.can_lose()
            && !scenario.impairments.iter().any(Impairment::is_timed)
    }

    /// Call this before anything is sent, and only if no connection is opened after it.
    pub(crate) fn seal(&mut self) {
        if !self.can_seal() {
            return;
        }
        let ports = self.take_census();
        for id in self.connections.ids() {
            let connection = &mut self.connections[id];
            let hops = || {
                connection
                    .routes
                    .iter()
                    .flat_map(|route| route.first as usize..route.end as usize)
            };
            let has_room = hops().all(|hop| ports[self.hops.hot[hop].port as usize].load <= FULL);
            // Adaptive routing reads the ports' queues, which must then not be booked ahead.
            for hop in hops().filter(|_| self.fabric.scenario.fabric.routing != Routing::Adaptive) {
                let (this, next) = (
                    self.hops.hot[hop],
                    self.hops
                        .hot
                        .get(hop + 1)
                        .map_or(0, |next| next.port as usize),
                );
                // Jitter reorders connections, and so does breaking their whole messages one after another.
                let keeps_order =
                    ports[next].hops == 1 || !(this.has_jitter || self.limits.whole_messages);
                let keeps_up = self.ports.hot[next].packet_time()
                    <= self.ports.hot[this.port as usize].packet_time();
                let is_last = connection
                    .routes
                    .iter()
                    .any(|route| route.end as usize == hop + 1);
                if !is_last && ports[next].feeder == Some(this.port) && keeps_order && keeps_up {
                    self.ports.hot[next].is_booked_ahead = true;
                    self.hops.hot[hop].then = if this.then == Then::Receiver {
                        Then::ReceiverAndOn
                    } else {
                        Then::NextHopAtOnce
                    };
                }
            }
            connection.is_unopposed =
                has_room && self.limits.whole_messages && connection.routes.len() == 1;
        }
    }

    pub(crate) fn is_unopposed(&self, id: ConnectionId) -> bool {
        self.connections[id].is_unopposed || self.connections[id].routes.is_empty()
    }

    fn take_census(&self) -> Vec<Census> {
        let mut ports = vec![Census::default(); self.ports.hot.len()];
        for (id, connection) in self.connections.iter() {
            for route in &connection.routes {
                for hop in route.first..route.end {
                    let port = &mut ports[self.hops.hot[hop as usize].port as usize];
                    let feeder = if hop > route.wire {
                        self.hops.hot[hop as usize - 1].port
                    } else {
                        NONE
                    };
                    port.feeder = Some(if port.feeder.is_none_or(|known| known == feeder) {
                        feeder
                    } else {
                        NONE
                    });
                    port.load += u64::from(self.load_on(id, hop, route.share));
                    port.hops += 1;
                }
            }
        }
        ports
    }

    /// Works out a message's delivery at once. Returns false, with nothing sent, if its window could hold it up.
    #[inline]
    pub(super) fn send_unopposed(&mut self, id: u32, outgoing: &Outgoing) -> bool {
        let (now, mtu) = (self.now(), self.limits.mtu);
        let packets = outgoing.bytes.div_ceil(mtu).max(1);
        let jitter = self.draw_route_jitter(
            id,
            0,
            self.key.purpose(Purpose::Message).with(outgoing.key.0),
        );
        let connection = &mut self.connections[id];
        let route = &connection.routes[0];
        let (first, end, round_trip) = (
            route.first,
            route.end,
            route.lead + route.forward + route.back + jitter,
        );
        if round_trip >= self.limits.window_time(connection.packet_time) || packets > MOST_PACKETS {
            return false;
        }
        let (last, packets) = (
            (outgoing.bytes - (packets - 1) * mtu) as u16,
            packets as u32,
        );
        let mut head = now.max(connection.paced_until + outgoing.pause);
        let tail;
        (tail, connection.paced_until) = connection.leaving_times(head, packets, last, mtu);
        let mut train = Train {
            tail,
            hop: first,
            owner: NONE,
            packets,
            last,
            record: Record::Message,
            is_marked: false,
        };
        let (hops, mut gap) = (
            first as usize..end as usize,
            Duration::from_picos(connection.packet_time),
        );
        for (hop, state) in self.hops.hot[hops.clone()]
            .iter()
            .zip(&mut self.hops.states[hops])
        {
            head = self.ports.hot[hop.port as usize].pass_whole(
                &mut state.free,
                head,
                &mut train,
                &mut gap,
            );
            if hop.has_jitter {
                head = state.delay(head, &mut train);
            }
        }

        let unbooked = &mut connection.routes[0].unbooked;
        unbooked.packets += u64::from(packets);
        unbooked.payload += outgoing.bytes;
        unbooked.stored += outgoing.bytes;
        connection.skip_packets(packets.into());
        connection.tally.begin_busy_period(now);
        connection.tally.end_busy_period(train.tail);
        connection.delivered_at = connection.delivered_at.max(train.tail + outgoing.delay);
        self.traffic.counters.packet_hops += u64::from(packets) * u64::from(end - first);
        self.traffic.delivered_bytes = self.traffic.delivered_bytes.wrapping_add(outgoing.bytes);
        self.traffic.sent_whole_messages = true;
        self.queue.push(
            connection.delivered_at,
            Event::Notice(Notice::Delivered(outgoing.tag)),
        );
        true
    }
}
