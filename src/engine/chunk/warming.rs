//! Reads what the next events will need, in one sweep, so that their cache misses overlap instead of queueing up.
//!
//! It changes nothing. On ten thousand hosts, waiting for memory would otherwise be most of a run.

use super::event::{Event, Record};
use super::port::Ports;
use super::route::{Hops, Then};
use super::transport::{Connection, Message};
use crate::event::Arena;
use crate::units::Duration;
use smallvec::SmallVec;

/// Fewer connections than this stay in the cache anyway.
const LEAST_CONNECTIONS: usize = 2048;

pub(super) struct Warmer<'a> {
    pub(super) ports: &'a Ports,
    pub(super) hops: &'a Hops,
    pub(super) connections: &'a Arena<Connection>,
    pub(super) messages: &'a Arena<Message>,
}

type Ids = SmallVec<[u32; 256]>;

impl Warmer<'_> {
    /// Each pass follows one more pointer, and branches only on what earlier passes have read.
    #[inline(never)]
    pub(super) fn warm(&self, events: &[(Duration, Event)]) {
        if self.connections.len() < LEAST_CONNECTIONS {
            return;
        }
        let (mut hops, mut arriving, mut senders, mut arbiters) =
            (Ids::new(), Ids::new(), Ids::new(), Ids::new());
        let mut sum = 0u64;
        for (_, event) in events {
            match *event {
                Event::Train(train) => sum ^= u64::from(self.hops.hot[train.hop as usize].port),
                Event::Wake { connection } => senders.push(connection),
                Event::Serve { arbiter } => arbiters.push(arbiter),
                _ => {}
            }
        }
        for (_, event) in events {
            if let Event::Train(train) = event {
                let last = self.hops_at_once(train.hop, &mut hops);
                arriving.extend(
                    (last != Then::NextHop && train.record == Record::Message)
                        .then_some(train.owner),
                );
            }
        }
        senders.extend(
            arbiters
                .iter()
                .filter_map(|&id| self.ports.arbiters[id as usize].turns.front().copied()),
        );
        let senders = || senders.iter().filter_map(|&id| self.connections.get(id));
        sum ^= senders().fold(0, |sum, connection| sum ^ connection.touch());
        arriving.iter_mut().for_each(|id| {
            *id = self
                .messages
                .get(*id)
                .map_or(0, |message| message.connection)
        });
        let receivers = || arriving.iter().filter_map(|&id| self.connections.get(id));
        sum ^= receivers().fold(0, |sum, connection| sum ^ connection.touch());
        sum ^= senders().chain(receivers()).fold(0, |sum, connection| {
            sum ^ connection.touch_acknowledgements(self.messages)
        });
        let wires = || {
            senders()
                .filter_map(|connection| connection.routes.first())
                .map(|route| route.wire)
        };
        sum ^= wires().fold(0, |sum, hop| {
            sum ^ u64::from(self.hops.hot[hop as usize].port)
        });
        wires().for_each(|hop| _ = self.hops_at_once(hop, &mut hops));
        let port_of = |hop: u32| &self.ports.hot[self.hops.hot[hop as usize].port as usize];
        sum ^= hops.iter().fold(0, |sum, &hop| sum ^ port_of(hop).free.0);
        let arbiters =
            wires().filter_map(|hop| self.ports.arbiters.get(port_of(hop).arbiter as usize));
        sum ^= arbiters.fold(0, |sum, arbiter| sum ^ arbiter.busy_until.0);
        std::hint::black_box(sum);
    }

    /// Lists the hops that a train crosses in one event, and returns what follows the last.
    #[inline]
    fn hops_at_once(&self, first: u32, hops: &mut Ids) -> Then {
        let mut hop = first;
        loop {
            hops.push(hop);
            match self.hops.hot[hop as usize].then {
                Then::NextHopAtOnce | Then::ReceiverAndOn => hop += 1,
                then => return then,
            }
        }
    }
}
