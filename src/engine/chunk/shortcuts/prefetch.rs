//! Reads what the next events will need in one sweep, so that their cache misses overlap.
//!
//! It changes nothing. On ten thousand hosts, waiting for memory would otherwise be most of a run.

use crate::engine::chunk::connection::{Connection, Connections, MessageId, Messages};
use crate::engine::chunk::event::Event;
use crate::engine::chunk::port::{ArbiterId, Contender, Ports};
use crate::engine::chunk::route::{HopId, Hops, Then};
use crate::engine::chunk::train::Owner;
use crate::engine::messages::ConnectionId;
use crate::units::Instant;
use smallvec::SmallVec;

/// Fewer connections than this stay in the cache anyway.
const LEAST_CONNECTIONS: usize = 2048;

type List<T> = SmallVec<[T; 256]>;

pub(crate) struct Prefetcher<'a> {
    pub(crate) ports: &'a Ports<'a>,
    pub(crate) hops: &'a Hops,
    pub(crate) connections: &'a Connections,
    pub(crate) messages: &'a Messages,
}

impl Prefetcher<'_> {
    /// Each loop follows one more pointer, and branches only on what earlier loops have read. The
    /// values are folded into a sum only so that the compiler keeps the reads.
    #[inline(never)]
    pub(crate) fn read(&self, events: &[(Instant, Event)]) {
        if self.connections.len() < LEAST_CONNECTIONS {
            return;
        }
        let mut sum = 0;
        let mut senders: List<ConnectionId> = List::new();
        let mut arbiters: List<ArbiterId> = List::new();
        for (_, event) in events {
            match *event {
                Event::Train(train) => sum ^= self.read_hop(train.hop),
                Event::Wake(connection) => senders.push(connection),
                Event::Serve(arbiter) => arbiters.push(arbiter),
                _ => {}
            }
        }
        let mut hops: List<HopId> = List::new();
        let mut arriving: List<MessageId> = List::new();
        for (_, event) in events {
            if let Event::Train(train) = event
                && self.list_hops_of_event(train.hop, &mut hops) != Then::NextHop
                && let Owner::Message(message) = train.owner
            {
                arriving.push(message);
            }
        }
        for &arbiter in &arbiters {
            if let Some(Contender::Connection(id)) = self.ports.arbiters[arbiter].first_in_line() {
                senders.push(id);
            }
        }
        let senders = || senders.iter().filter_map(|&id| self.connections.get(id));
        for sender in senders() {
            sum ^= read_connection(sender);
        }
        let arriving = arriving.iter().filter_map(|&id| self.messages.get(id));
        let receivers: List<ConnectionId> = arriving.map(|message| message.connection).collect();
        let receivers = || receivers.iter().filter_map(|&id| self.connections.get(id));
        for receiver in receivers() {
            sum ^= read_connection(receiver);
        }
        for connection in senders().chain(receivers()) {
            sum ^= connection.sender.prefetch_targets(self.messages);
        }
        let routes = || senders().filter_map(|sender| sender.routes.all().first());
        for route in routes() {
            sum ^= self.read_hop(route.wire);
        }
        for route in routes() {
            self.list_hops_of_event(route.wire, &mut hops);
        }
        for &hop in &hops {
            sum ^= self.ports[self.hops[hop].port].free_at.0;
        }
        for route in routes() {
            let arbiter = self.ports.existing_arbiter(self.hops[route.wire].port);
            sum ^= arbiter.map_or(0, |arbiter| arbiter.busy_until.0);
        }
        std::hint::black_box(sum);
    }

    #[inline]
    fn read_hop(&self, hop: HopId) -> u64 {
        usize::from(self.hops[hop].port) as u64
    }

    /// Lists the hops that a train crosses in one event, and returns what follows the last.
    #[inline]
    fn list_hops_of_event(&self, mut hop: HopId, list: &mut List<HopId>) -> Then {
        loop {
            list.push(hop);
            match self.hops[hop].then {
                Then::NextHopAtOnce | Then::ReceiverAndOn => hop = hop.next(),
                then => return then,
            }
        }
    }
}

/// Reads a field from each of the cache lines that a chunk needs.
#[inline]
fn read_connection(connection: &Connection) -> u64 {
    let sender = &connection.sender;
    let route = connection.routes.all().first();
    let route = route.map_or(0, |route| {
        route.return_time.0 ^ usize::from(route.fetch) as u64
    });
    u64::from(connection.chunks_under_way)
        ^ sender.pacer.line_time.to_bits()
        ^ sender.in_flight()
        ^ u64::from(sender.recovery.is_some())
        ^ route
}
