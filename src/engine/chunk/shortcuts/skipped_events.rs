//! What can be skipped, with no error, once it is known that no more connections will open.
//!
//! A port that one port alone feeds, and that is no slower, gets its trains in order and never has
//! a queue. It needs no event. A connection whose ports could carry all their connections at once
//! is never held up. Its messages need no records, as nothing will break them into chunks.

use crate::engine::chunk::ChunkNetwork;
use crate::engine::chunk::event::Event;
use crate::engine::chunk::port::{FULL_LOAD, PortId};
use crate::engine::chunk::route::{HopId, Route, Then};
use crate::engine::chunk::size::MOST_PACKETS;
use crate::engine::chunk::train::{Owner, Train};
use crate::engine::keys;
use crate::engine::messages::{ConnectionId, Network, Outgoing, Report};
use crate::scenario::Routing;
use typed_index_collections::TiVec;

/// Where the trains that reach a port come from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Feed {
    #[default]
    Unused,
    OnlyFrom(PortId),
    /// From several ports, or from senders.
    Mixed,
}

/// How all connections together use a port.
#[derive(Clone, Copy, Default)]
struct Usage {
    hops: u32,
    load: u64,
    feed: Feed,
}

impl ChunkNetwork<'_> {
    pub(crate) fn find_events_to_skip(&mut self) {
        let usage = self.usage_of_ports();
        // Adaptive routing reads the ports' queues, which must then not be reserved ahead.
        let may_reserve_ahead = self.fabric.scenario.fabric.routing != Routing::Adaptive;
        for id in self.connections.ids() {
            let routes = self.connections[id].routes.all();
            let mut hops = routes.iter().flat_map(Route::hops);
            let has_room = hops.all(|hop| usage[self.hops[hop].port].load <= FULL_LOAD);
            let is_never_contended = has_room && self.shortcuts.whole_messages && routes.len() == 1;
            for route in routes.iter().filter(|_| may_reserve_ahead) {
                for hop in route.fetch.until(route.end.previous()) {
                    if self.next_port_never_queues(hop, &usage) {
                        self.ports[self.hops[hop.next()].port].is_reserved_ahead = true;
                        self.hops[hop].then = match self.hops[hop].then {
                            Then::Receiver => Then::ReceiverAndOn,
                            _ => Then::NextHopAtOnce,
                        };
                    }
                }
            }
            self.connections[id].is_never_contended = is_never_contended;
        }
    }

    fn usage_of_ports(&self) -> TiVec<PortId, Usage> {
        let mut ports: TiVec<PortId, Usage> = self.ports.ids().map(|_| Usage::default()).collect();
        for (id, connection) in self.connections.iter() {
            for route in connection.routes.all() {
                for hop in route.hops() {
                    let port = self.hops[hop].port;
                    let feed = if hop > route.wire {
                        Feed::OnlyFrom(self.hops[hop.previous()].port)
                    } else {
                        Feed::Mixed
                    };
                    let usage = &mut ports[port];
                    let is_as_before = usage.feed == Feed::Unused || usage.feed == feed;
                    usage.feed = if is_as_before { feed } else { Feed::Mixed };
                    usage.load += u64::from(self.load_on(port, id, route.share));
                    usage.hops += 1;
                }
            }
        }
        ports
    }

    fn next_port_never_queues(&self, id: HopId, usage: &TiVec<PortId, Usage>) -> bool {
        let hop = self.hops[id];
        let next = self.hops[id.next()].port;
        // Jitter reorders connections, and so does breaking up their whole messages one by one.
        let may_reorder = usage[next].hops > 1 && (hop.has_jitter || self.shortcuts.whole_messages);
        let keeps_up = self.ports[next].packet_time() <= self.ports[hop.port].packet_time();
        usage[next].feed == Feed::OnlyFrom(hop.port) && keeps_up && !may_reorder
    }

    /// Works out a message's delivery at once, if its connection is never contended and its window
    /// cannot hold it up. Returns whether it did.
    #[inline]
    pub(crate) fn deliver_without_events(&mut self, id: ConnectionId, outgoing: &Outgoing) -> bool {
        let now = self.now();
        let connection = &mut self.connections[id];
        if !connection.is_never_contended || !connection.is_idle() {
            return false;
        }
        let route = &mut connection.routes.all_mut()[0];
        let key = keys::jitter_key(self.key, outgoing.key);
        let jitter = route.draw_jitter(self.fabric, &mut self.hops, key, now);
        let packets = outgoing.packets(self.mtu);
        if route.round_trip() + jitter >= connection.sender.window_time() || packets > MOST_PACKETS
        {
            return false;
        }

        let pacer = &mut connection.sender.pacer;
        let last_payload = outgoing.last_payload(self.mtu);
        let mut head = now.max(pacer.free_at + outgoing.pause);
        let departure = pacer.departure(head, packets as u32, last_payload);
        pacer.free_at = departure.end;
        let mut train = Train {
            tail: departure.tail,
            hop: route.fetch,
            packets: packets as u32,
            last_payload,
            owner: Owner::Nobody,
        };
        let mut gap = pacer.time_for(1.0);
        for (hop, state) in self.hops.run_mut(route.fetch, route.end) {
            head = self.ports[hop.port].pass_whole(&mut state.free_at, head, &mut train, &mut gap);
            if hop.has_jitter {
                head = state.delay(head, &mut train);
            }
        }

        route.uncounted.packets += packets;
        route.uncounted.payload += outgoing.bytes;
        route.uncounted.stored += outgoing.bytes;
        self.traffic.counters.packet_hops += packets * route.hops().len() as u64;
        self.traffic.deliver(outgoing.bytes);
        self.traffic.sent_whole_messages = true;
        connection.sender.skip(packets);
        connection.tally.begin_busy_period(now);
        connection.tally.end_busy_period(train.tail);
        let receiver = &mut connection.receiver;
        receiver.delivered_at = receiver.delivered_at.max(train.tail + outgoing.delay);
        let delivery = Event::Report(Report::Delivered(outgoing.transfer));
        self.queue.push(receiver.delivered_at, delivery);
        true
    }
}
