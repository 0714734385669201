//! A connection's way from GPU to GPU, as a run of hops in one flat array.

use super::Network;
use super::event::Train;
use super::transport::Losses;
use crate::event::Key;
use crate::fabric::Fabric;
use crate::topology::LinkId;
use crate::units::Duration;
use std::ops::Range;

const SEVERAL: u16 = u16::MAX;

/// What follows a hop.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Then {
    #[default]
    NextHop,
    /// The next hop, with no event in between.
    NextHopAtOnce,
    /// The receiver, which acknowledges.
    Receiver,
    /// The receiver, and then the next hop with no event in between.
    ReceiverAndOn,
    /// The GPU, after the receiver.
    Gpu,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Hop {
    pub(super) port: u32,
    pub(super) then: Then,
    pub(super) has_jitter: bool,
    /// The impairment that gives it jitter, or `SEVERAL` if there are more or it comes and goes.
    jitter_source: u16,
}

/// What one connection remembers of a hop.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct HopState {
    /// Stands in for the port's `free` while the connection sends whole messages.
    pub(super) free: Duration,
    /// When its last train reached the far end. A wire keeps order, so jitter holds later trains behind it.
    pub(super) last_tail: Duration,
    pub(super) connection: u32,
    /// Its place in the port's `users`, and the load that it claimed there.
    pub(super) user_slot: u32,
    pub(super) load: u32,
    /// Its place on the path, which keys the jitter.
    pub(super) number: u32,
    /// The jitter drawn last, and for which message.
    jitter: Duration,
    drawn_for: Key,
}

impl HopState {
    /// Adds the drawn jitter to a train, and keeps it behind the one before. Returns its head.
    #[inline]
    pub(super) fn delay(&mut self, head: Duration, train: &mut Train) -> Duration {
        let head = (head + self.jitter).max(self.last_tail);
        train.tail = (train.tail + self.jitter).max(head);
        self.last_tail = train.tail;
        head
    }
}

#[derive(Default)]
pub(super) struct Hops {
    pub(super) hot: Vec<Hop>,
    pub(super) states: Vec<HopState>,
    /// The starts of released runs, by length.
    released: Vec<Vec<u32>>,
}

impl Hops {
    fn allocate(&mut self, count: usize) -> u32 {
        self.released
            .get_mut(count)
            .and_then(Vec::pop)
            .unwrap_or_else(|| {
                let first = self.hot.len();
                self.hot.resize(first + count, Hop::default());
                self.states.resize(first + count, HopState::default());
                first as u32
            })
    }

    pub(super) fn release(&mut self, hops: Range<u32>) {
        self.released
            .resize(self.released.len().max(hops.len() + 1), Vec::new());
        self.released[hops.len()].push(hops.start);
    }
}

/// Hops `first..wire` fetch from the sending GPU, `wire..host` run from sender to receiver, and `host..end` store to
/// the receiving GPU. Within a node all hops are of the middle kind.
#[derive(Debug, Clone, Default)]
#[repr(C)]
pub(super) struct Route {
    pub(super) first: u32,
    pub(super) wire: u32,
    pub(super) host: u32,
    pub(super) end: u32,
    /// Of the connection's packets.
    pub(super) share: f64,
    /// Packets that it is owed when several routes take turns.
    pub(super) credit: f64,
    /// Picoseconds per packet up to and with the first wire hop.
    pub(super) source_time: f64,
    /// How long a packet takes to reach the first wire hop, and from there the receiver, without queues or jitter.
    pub(super) lead: Duration,
    pub(super) forward: Duration,
    /// The way back for acknowledgements, less `lead`: fetching from the GPU is no part of the round trip.
    pub(super) back: Duration,
    pub(super) has_jitter: bool,
    pub(super) losses: Losses,
    /// Whole messages are counted here, and added to the ports at the end.
    pub(super) unbooked: Unbooked,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Unbooked {
    pub(super) packets: u64,
    pub(super) payload: u64,
    /// Payload that the receiver kept.
    pub(super) stored: u64,
}

/// The links of a route, in its three parts.
pub(super) struct Legs<'a> {
    pub(super) fetch: &'a [LinkId],
    pub(super) wire: &'a [LinkId],
    pub(super) store: &'a [LinkId],
}

impl Network<'_> {
    /// `legs.wire` is not empty.
    pub(super) fn lay_route(
        &mut self,
        connection: u32,
        legs: &Legs<'_>,
        share: f64,
        key: Key,
    ) -> Route {
        let fabric: &Fabric<'_> = self.fabric;
        let first = self
            .hops
            .allocate(legs.fetch.len() + legs.wire.len() + legs.store.len());
        let wire = first + legs.fetch.len() as u32;
        let host = wire + legs.wire.len() as u32;
        let end = host + legs.store.len() as u32;
        let mut losses = Losses::default();
        for (hop, &link) in (first..).zip(legs.fetch.iter().chain(legs.wire).chain(legs.store)) {
            let known_ports = self.ports.hot.len();
            let port = self.ports.open(fabric, link, self.now());
            if port as usize == known_ports
                && (fabric.has_buffers || self.ports.hot[port as usize].is_down)
            {
                self.review_hindrance(port);
            }
            let mut sources = fabric
                .impairments(link)
                .filter(|(_, impairment)| impairment.jitter().is_some());
            let (first_source, has_more) = (sources.next(), sources.next().is_some());
            let sole_source =
                first_source.filter(|(_, impairment)| !has_more && !impairment.is_timed());
            let jitter_source = sole_source.map_or(SEVERAL, |(index, _)| index as u16);
            let then = if hop + 1 == host {
                Then::Receiver
            } else if hop + 1 == end {
                Then::Gpu
            } else {
                Then::NextHop
            };
            // Counted from the first wire hop, so that the fabric's luck does not depend on the inside of the node.
            let number = hop.wrapping_sub(wire);
            self.hops.hot[hop as usize] = Hop {
                port,
                then,
                has_jitter: first_source.is_some(),
                jitter_source,
            };
            self.hops.states[hop as usize] = HopState {
                connection,
                number,
                ..HopState::default()
            };
            for source in fabric
                .impairments(link)
                .filter(|(_, impairment)| impairment.loss.0 > 0.0)
            {
                losses.add(hop, source, key.with(number).with(source.0));
            }
        }
        let has_jitter = self.hops.hot[first as usize..end as usize]
            .iter()
            .any(|hop| hop.has_jitter);
        Route {
            first,
            wire,
            host,
            end,
            share,
            credit: key.fraction(),
            has_jitter,
            losses,
            ..Route::default()
        }
    }

    /// Works out a route's times from its ports' present condition.
    pub(super) fn time_route(&mut self, connection: u32, index: usize) {
        let (fabric, now, route) = (
            self.fabric,
            self.now(),
            &mut self.connections[connection].routes[index],
        );
        (route.source_time, route.lead, route.forward, route.back) =
            (0.0, Duration::ZERO, Duration::ZERO, Duration::ZERO);
        for hop in route.first..route.host {
            let index = self.hops.hot[hop as usize].port as usize;
            let (port, link) = (&self.ports.hot[index], self.ports.uses[index].link);
            let crossing = port.latency
                + Duration::from_picos(port.packet_time() * f64::from(fabric.port_of(link).1));
            if hop <= route.wire {
                route.source_time = route.source_time.max(port.packet_time());
            }
            if hop < route.wire {
                route.lead += crossing;
            } else {
                route.forward += crossing;
                route.back += fabric.latency(crate::topology::Topology::reverse(link), now);
            }
        }
        route.back = route.back - route.lead;
        route.losses.follow_clock(&fabric.scenario.impairments, now);
    }

    /// Makes the hop's jitter that of `message`, and returns it.
    #[inline(always)]
    pub(super) fn draw_jitter(&mut self, hop: u32, message: Key) -> Duration {
        let (
            Hop {
                port,
                jitter_source,
                ..
            },
            state,
        ) = (
            self.hops.hot[hop as usize],
            &mut self.hops.states[hop as usize],
        );
        if std::mem::replace(&mut state.drawn_for, message) != message {
            let number = u64::from(state.number);
            let fabric = self.fabric;
            state.jitter = match jitter_source {
                SEVERAL => self
                    .fabric
                    .impairments(self.ports.uses[port as usize].link)
                    .filter(|(_, impairment)| impairment.is_active(self.queue.now()))
                    .map(|(index, _)| fabric.draw_delay(index, number, message))
                    .sum(),
                source => fabric.draw_delay(source.into(), number, message),
            };
        }
        state.jitter
    }

    /// Draws a message's jitter on every hop of a route, and returns the sum.
    #[inline]
    pub(super) fn draw_route_jitter(
        &mut self,
        connection: u32,
        route: usize,
        message: Key,
    ) -> Duration {
        let route = &self.connections[connection].routes[route];
        let mut sum = Duration::ZERO;
        for hop in if route.has_jitter {
            route.first..route.end
        } else {
            0..0
        } {
            if self.hops.hot[hop as usize].has_jitter {
                sum += self.draw_jitter(hop, message);
            }
        }
        sum
    }
}
