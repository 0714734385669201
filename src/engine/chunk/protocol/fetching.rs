//! Reading from the GPU as a stage of its own.
//!
//! Usually the host's links have room to spare, and a chunk crosses them when it gets its turn at
//! the NIC. Where they are slower than the wire or shared with other senders, or where the NIC also
//! forwards, a connection gets a `Fetcher`. That takes turns at the GPU's port, and the sender
//! sends what has reached the NIC.

use crate::engine::chunk::ChunkNetwork;
use crate::engine::chunk::connection::{Fetcher, MessageId};
use crate::engine::chunk::port::{Arbiter, ArbiterId, Contender};
use crate::engine::chunk::train::{Owner, Train};
use crate::engine::messages::{ConnectionId, Network};
use crate::units::Instant;

impl ChunkNetwork<'_> {
    /// Whether the host's links can hold up the chunks of a connection that has no fetcher yet.
    #[inline]
    pub(super) fn needs_fetcher(&self, id: ConnectionId) -> bool {
        let connection = &self.connections[id];
        let route = connection.routes.main();
        if self.fabric.topology.nics_forward && route.start != route.wire {
            // A chunk that is read after its turn would make passing traffic wait for that too.
            return true;
        }
        route.start.until(route.wire).any(|hop| {
            let port = self.hops[hop].port;
            let sets_pace = self.ports[port].packet_time() >= connection.sender.pacer.line_time;
            sets_pace || (connection.contended_hops > 0 && self.ports.loads[port].is_fought_over())
        })
    }

    /// The connection has no whole message under way.
    #[cold]
    pub(super) fn add_fetcher(&mut self, id: ConnectionId) {
        self.release_ports(id);
        let connection = &mut self.connections[id];
        let route = connection.routes.main();
        let wire_time = self.ports[self.hops[route.wire].port].packet_time();
        let covering = (route.fetch_time.picos() / wire_time).ceil() as u64;
        let fetcher = Fetcher::new(connection.sender.packets_sent(), covering);
        connection.fetcher = Some(Box::new(fetcher));
        self.retime(id);
    }

    /// If the connection's fetcher should read on, returns the message that it reads from next.
    fn next_to_fetch(&self, id: ConnectionId) -> Option<MessageId> {
        let connection = &self.connections[id];
        let fetcher = connection.fetcher.as_ref()?;
        let sender = &connection.sender;
        let mut next = sender.message()?;
        while self.messages[next].psns.end <= fetcher.requested() {
            next = self.messages[next].next?;
        }
        let chunk = self.chunk_packets(id, self.messages[next].chunk);
        // With less than a turn's worth ahead it would lose its share to longer chunks.
        let gpu_port = self.hops[connection.routes.main().fetch].port;
        let turn = self.ports.existing_arbiter(gpu_port);
        let chunk = chunk.max(turn.map_or(0, Arbiter::quantum));
        let longest_lead = if self.fetches_meet_other_traffic(id) {
            sender.window_packets()
        } else {
            0
        };
        let wants_more = fetcher.wants_more(sender.packets_sent(), chunk, longest_lead);
        wants_more.then_some(next)
    }

    /// Reading further ahead helps only then. A queue of fetches it would only lengthen.
    fn fetches_meet_other_traffic(&self, id: ConnectionId) -> bool {
        let route = self.connections[id].routes.main();
        let mut hops = route.fetch.next().until(route.wire);
        hops.any(|hop| self.ports.loads[self.hops[hop].port].carries_more_than_fetches())
    }

    /// If the fetcher should read on, notes that it awaits a turn, and returns at which arbiter.
    fn get_fetcher_in_line(&mut self, id: ConnectionId) -> Option<ArbiterId> {
        if self.connections[id].fetcher.as_ref()?.awaits_turn {
            return None;
        }
        self.next_to_fetch(id)?;
        let connection = &mut self.connections[id];
        connection.fetcher.as_mut()?.awaits_turn = true;
        Some(
            self.ports
                .arbiter(self.hops[connection.routes.main().fetch].port),
        )
    }

    #[inline]
    pub(super) fn try_to_fetch(&mut self, id: ConnectionId) {
        if let Some(arbiter) = self.get_fetcher_in_line(id) {
            self.request_turn(arbiter, Contender::Fetcher(id));
        }
    }

    /// Reads one chunk, now that the GPU's port is idle.
    pub(super) fn take_fetch_turn(&mut self, id: ConnectionId, arbiter: ArbiterId) {
        let now = self.now();
        let next = self.next_to_fetch(id);
        let chunk = next.map_or(0, |message| {
            self.chunk_packets(id, self.messages[message].chunk)
        });
        let connection = &mut self.connections[id];
        let Some(fetcher) = &mut connection.fetcher else {
            return;
        };
        fetcher.awaits_turn = false;
        let deficit = std::mem::take(&mut fetcher.deficit);
        let Some(message_id) = next else {
            return;
        };
        let message = &self.messages[message_id];
        let packets = chunk.min(message.psns.end - fetcher.requested());
        fetcher.request(packets);
        let train = Train {
            tail: now,
            hop: connection.routes.main().fetch,
            packets: packets as u32,
            last_payload: message.payload_before(fetcher.requested(), self.mtu),
            owner: Owner::Fetch(message_id),
        };
        let hop = self.hops[train.hop];
        self.forward(hop, now, train);
        let busy_until = self.ports[hop.port].free_at;
        self.ports.arbiters[arbiter].occupy(busy_until, train.packets);
        let turns = self.connections[id].bundled;
        if self.get_fetcher_in_line(id).is_some()
            && let Some(fetcher) = &mut self.connections[id].fetcher
        {
            let turn = Contender::Fetcher(id);
            fetcher.deficit =
                self.ports.arbiters[arbiter].requeue(turn, train.packets, deficit, turns);
        }
    }

    /// The head of a fetched chunk reaches the NIC.
    pub(crate) fn take_fetched(&mut self, id: ConnectionId, packets: u32, tail: Instant) {
        if let Some(fetcher) = &mut self.connections[id].fetcher {
            fetcher.arrive(packets, tail);
        }
        self.try_to_send(id);
    }
}
