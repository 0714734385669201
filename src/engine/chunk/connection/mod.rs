//! A reliable connection: its sender, its receiver, and what is on the way between them.

mod fetcher;
mod flight;
mod forecast;
mod message;
mod pacer;
mod receiver;
mod sender;
mod short_packets;
mod timer;

pub(super) use fetcher::Fetcher;
pub(super) use flight::{Flight, FlightId, FlightList, Flights, Stage, WholePassage};
pub(super) use message::{Message, MessageId, MessageList, Messages, Psn, Run};
pub(super) use pacer::Pacer;
pub(super) use receiver::{Nak, Receiver};
pub(super) use sender::Sender;

use super::event::{Event, Queue};
use super::port::Ports;
use super::route::{Hops, Route, Routes};
use super::train::{Owner, Train};
use crate::engine::messages::ConnectionId;
use crate::engine::traffic::{Observation, Tally};
use crate::event::{Arena, Key};
use crate::fabric::ConnectionLimits;
use crate::topology::{DeviceId, Ends};
use crate::units::{Duration, Instant};

pub(crate) type Connections = Arena<ConnectionId, Connection>;

/// The fields that every chunk needs come first.
#[repr(C, align(64))]
pub(crate) struct Connection {
    pub(super) id: ConnectionId,
    /// The trains on their way to the receiver, by kind. There are never both.
    pub(super) chunks_under_way: u32,
    pub(super) wholes_under_way: u32,
    /// How many of its hops are through ports that could have a queue.
    pub(super) contended_hops: u32,
    /// Whether the connection is counted among the users of its ports.
    pub(super) has_claim: bool,
    /// Whether the connection's ports are known never to be contended.
    pub(super) is_never_contended: bool,
    /// Whether the latest train was a chunk, which may still be queued at the last port.
    pub(super) sent_chunk_last: bool,
    pub(super) messages: MessageList,
    pub(super) flights: FlightList,
    pub(super) receiver: Receiver,
    pub(super) sender: Sender,
    /// There is one only where the host's links can hold the connection up.
    pub(super) fetcher: Option<Box<Fetcher>>,
    pub(super) routes: Routes,
    pub(super) timeout: Duration,
    /// The number of real connections in this bundle. Each has its own round-robin share of the
    /// NIC.
    pub(super) bundled: u32,
    pub(super) tally: Tally,
    pub(super) ends: Ends,
    /// What ECMP hashes.
    pub(super) routing_hash: Key,
    /// Addresses its losses.
    pub(super) loss_key: Key,
}

impl Connection {
    /// A connection without routes, that cannot lose packets.
    pub(super) fn new(
        id: ConnectionId,
        ends: Ends,
        sender: Sender,
        routing_hash: Key,
        loss_key: Key,
    ) -> Self {
        Self {
            id,
            chunks_under_way: 0,
            wholes_under_way: 0,
            contended_hops: 0,
            has_claim: false,
            is_never_contended: false,
            sent_chunk_last: false,
            messages: MessageList::default(),
            flights: FlightList::default(),
            receiver: Receiver::default(),
            sender,
            fetcher: None,
            routes: Routes::default(),
            timeout: Duration::ZERO,
            bundled: 1,
            tally: Tally::default(),
            ends,
            routing_hash,
            loss_key,
        }
    }

    pub(super) fn set_limits(&mut self, limits: ConnectionLimits) {
        self.sender.set_window(limits.window);
        self.sender.pacer.limit_to(limits.rate);
        self.timeout = limits.timeout;
        self.bundled = limits.bundled;
    }

    /// The device at whose port it takes turns to read from its GPU.
    pub(super) fn paced_at(&self) -> DeviceId {
        match self.ends.nics {
            Some((exit, _)) if self.fetcher.is_none() => exit,
            _ => self.ends.from,
        }
    }

    /// Whether all its messages have been delivered.
    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.messages.oldest().is_none()
    }

    #[inline]
    pub(super) fn can_lose(&self) -> bool {
        self.sender.recovery.is_some()
    }

    /// Whether a packet is lost, or on its way to be, that the sender has yet to learn of.
    #[inline]
    pub(super) fn has_unreported_loss(&self) -> bool {
        self.sender.recovery.as_ref().is_some_and(|recovery| {
            recovery.forecast.has_unreported_loss() || self.receiver.has_unreported_loss()
        })
    }

    /// The packets that are next in line, as far as they have reached the NIC.
    #[inline]
    pub(super) fn next_run(&self, messages: &Messages) -> Option<Run> {
        let mut run = self.sender.next_run(messages)?;
        if let Some(fetcher) = &self.fetcher {
            run.psns.end = run.psns.end.min(fetcher.arrived());
        }
        if run.psns.is_empty() {
            return None;
        }
        Some(run)
    }

    /// Has the sender woken at that time, unless it will be earlier anyway.
    pub(super) fn wake_at(&mut self, at: Instant, queue: &mut Queue) {
        let at = at.max(queue.now());
        if at < self.sender.wakes_at {
            self.sender.wakes_at = at;
            queue.push(at, Event::Wake(self.id));
        }
    }

    /// Makes sure that the retransmission timer has an event.
    pub(super) fn arm_timer(&mut self, queue: &mut Queue) {
        if let Some(recovery) = &mut self.sender.recovery
            && let Some(at) = recovery.timer.arm(queue.now())
        {
            queue.push(at, Event::Timeout(self.id));
        }
    }

    /// The train of a flight as it leaves, and when it has left.
    #[inline]
    pub(super) fn train_of(&self, id: FlightId, flight: &Flight) -> (Train, Instant) {
        let pacer = &self.sender.pacer;
        let departure = pacer.departure(flight.left_at, flight.packets, flight.last_payload);
        let train = Train {
            tail: departure.tail,
            hop: self.routes[flight.route].start,
            packets: flight.packets,
            last_payload: flight.last_payload,
            owner: match flight.lost_at {
                Some(_) => Owner::FlightWithLoss(id),
                None => Owner::Flight(id),
            },
        };
        (train, departure.end)
    }

    /// When the sender hears of a train that has reached the receiver.
    ///
    /// Its packets are acknowledged one by one, and the train that takes their room leaves packet
    /// by packet too. So this is when that train could start without ever overrunning the window.
    #[inline]
    pub(super) fn ack_time(&self, route: &Route, head: Instant, train: &Train) -> Instant {
        let length = self
            .sender
            .pacer
            .time_for(train.packets.saturating_sub(1).into());
        head.max(train.tail.saturating_sub(length)) + route.return_time
    }

    /// Reads the acknowledgements that are back by now. They are no events of their own.
    #[inline]
    pub(super) fn take_acks(&mut self, flights: &mut Flights, now: Instant) {
        self.sender.take_acks(now);
        let is_back = |flight: &Flight| flight.acked_at <= now;
        while let Some(flight) = self.flights.pop_received(flights, is_back) {
            self.sender.acknowledge(&flight);
        }
    }

    /// If the oldest flight was sent whole, how many of its packets are acknowledged by now.
    pub(super) fn partly_acknowledged(&self, flights: &Flights, now: Instant) -> u64 {
        let Some(flight) = self.flights.oldest().map(|id| &flights[id]) else {
            return 0;
        };
        let first_ack = flight.head + self.routes[flight.route].return_time;
        if flight.whole.is_none() || flight.is_discarded || now < first_ack {
            return 0;
        }
        let since_first = ((now - first_ack).picos() / self.sender.pacer.packet_time) as u64;
        since_first
            .saturating_add(1)
            .min(flight.good_packets().into())
    }

    /// The packets that fit in the window, if `needed` do.
    ///
    /// Otherwise this is zero, and the sender will be woken by the next acknowledgement.
    #[inline]
    pub(super) fn window_room(
        &mut self,
        needed: u64,
        flights: &Flights,
        messages: &Messages,
        queue: &mut Queue,
    ) -> u64 {
        let window = self.sender.window_packets();
        let mut in_flight = self.sender.in_flight();
        if in_flight + needed > window {
            in_flight = in_flight.saturating_sub(self.partly_acknowledged(flights, queue.now()));
            let unused = self.sender.unused_packets(in_flight, needed, messages);
            in_flight = in_flight.saturating_sub(unused);
        }
        let room = window.saturating_sub(in_flight);
        if room >= needed {
            return room;
        }
        let known_acks = [self.oldest_flight_ack(flights), self.sender.next_ack()];
        match known_acks.into_iter().flatten().min() {
            Some(at) => self.wake_at(at, queue),
            None => self.sender.awaits_ack = true,
        }
        0
    }

    /// When the sender hears of its oldest flight, if the receiver has dealt with that.
    #[inline]
    pub(super) fn oldest_flight_ack(&self, flights: &Flights) -> Option<Instant> {
        let flight = &flights[self.flights.oldest()?];
        (flight.stage == Stage::Received).then_some(flight.acked_at)
    }

    /// Whether a packet is lost and no answer of any use is on its way.
    pub(super) fn needs_timeout(&self, flights: &Flights) -> bool {
        let earns_no_answer = |flight: &Flight| {
            flight.is_discarded || (flight.stage == Stage::Received && flight.arrived == 0)
        };
        self.flights.iter(flights).all(earns_no_answer)
            && self.receiver.has_gap()
            && !self.receiver.has_nak_under_way()
    }

    /// What an operator could see of it, if it runs between NICs and was used.
    pub(super) fn observation(&self, hops: &Hops, ports: &Ports<'_>) -> Option<Observation> {
        if self.ends.nics.is_none() || self.tally.busy_periods == 0 {
            return None;
        }
        let routes = self.routes.all();
        let mut tally = self.tally;
        tally.packets = self.sender.packets_sent();
        let mut observation = Observation::new(ports.fabric(), self.ends, tally);
        for route in routes {
            // A route that was left after a fault was taken too, for a share that nobody counted.
            let share = if route.is_in_use() {
                route.share as f32
            } else {
                1.0 / routes.len() as f32
            };
            let links = route
                .wire_hops()
                .map(|hop| (ports.link(hops[hop].port), share));
            observation.links.extend(links);
        }
        Some(observation)
    }
}
