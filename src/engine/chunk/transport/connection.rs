//! Opening and closing connections, and handing them messages.

use super::recovery::Repair;
use super::{Flight, Message};
use crate::engine::chunk::congestion::{self, Controller};
use crate::engine::chunk::event::{Event, Record, Train};
use crate::engine::chunk::observation::Tally;
use crate::engine::chunk::route::Route;
use crate::engine::chunk::{Network, Notice};
use crate::error::Result;
use crate::event::{Arena, Key, NONE, Purpose};
use crate::scenario::Routing;
use crate::topology::Ends;
use crate::units::{Duration, Rate};
use smallvec::SmallVec;
use std::collections::VecDeque;

pub(crate) type ConnectionId = u32;

/// A message to send.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Outgoing {
    pub(crate) bytes: u64,
    /// The amount of data on whose scale its timing matters: its size, or more for one slice of a long pipeline.
    pub(crate) grain: u64,
    /// How many connections its sender feeds at once, which then share each round of chunks.
    pub(crate) crowd: u32,
    /// Software time between its last byte and its delivery.
    pub(crate) delay: Duration,
    /// How long the connection stands idle before it.
    pub(crate) pause: Duration,
    /// Addresses its jitter.
    pub(crate) key: Key,
    /// Comes back in `Notice::Delivered`.
    pub(crate) tag: u64,
}

/// The fields are in the order in which a chunk needs them: at the receiver, at the sender, and hardly ever.
#[repr(C, align(64))]
pub(in crate::engine::chunk) struct Connection {
    /// For trains without a flight: when their acknowledgements are back, and of how many packets.
    pub(super) acknowledgements: VecDeque<(Duration, u32)>,
    /// When the latest flight that the receiver dealt with was whole there.
    pub(super) received_at: Duration,
    /// When a `Wake` event is due, if one is.
    pub(super) wakes_at: Duration,
    /// Picoseconds between full packets at its present rate and at its top one.
    pub(in crate::engine::chunk) packet_time: f64,
    pub(in crate::engine::chunk) line_time: f64,
    /// Flights on their way to the receiver, by kind. There are never both.
    pub(in crate::engine::chunk) chunk_flights: u32,
    pub(in crate::engine::chunk) express_flights: u32,
    /// Whether it waits for an acknowledgement whose time is not known yet.
    pub(super) awaits_window: bool,
    /// Whether it is in an arbiter's round, and for which route.
    pub(super) awaits_turn: bool,
    pub(super) next_route: u16,
    /// A route in use, and whether there are others.
    pub(in crate::engine::chunk) main_route: u16,
    pub(super) is_spread: bool,
    pub(in crate::engine::chunk) can_lose: bool,
    /// Packets that count against the window.
    pub(in crate::engine::chunk) unacknowledged: u64,
    pub(in crate::engine::chunk) paced_until: Duration,
    pub(super) next_sequence: u64,
    /// Packets below this have been sent before.
    pub(in crate::engine::chunk) fresh_sequence: u64,
    /// None if nothing can lose a packet.
    pub(super) repair: Option<Box<Repair>>,
    pub(in crate::engine::chunk) controller: Option<Box<dyn Controller>>,
    /// The message that holds packet `next_sequence`.
    pub(super) sending_message: u32,
    pub(in crate::engine::chunk) oldest_flight: u32,
    pub(in crate::engine::chunk) contended_hops: u32,
    /// Packets left of its turn.
    pub(super) deficit: i32,
    /// Of a packet.
    pub(super) header: u32,
    /// Whether it sent chunks last, which may still be queued at the last port.
    pub(in crate::engine::chunk) sent_chunks: bool,
    /// Whether its ports can never be contended.
    pub(in crate::engine::chunk) is_unopposed: bool,
    pub(in crate::engine::chunk) has_claim: bool,
    /// Empty if the way between the ends costs nothing.
    pub(in crate::engine::chunk) routes: SmallVec<[Route; 1]>,

    /// Undelivered messages.
    pub(super) oldest_message: u32,
    pub(super) newest_message: u32,
    pub(super) end_sequence: u64,
    pub(in crate::engine::chunk) delivered_at: Duration,
    pub(in crate::engine::chunk) tally: Tally,
    pub(in crate::engine::chunk) newest_flight: u32,
    pub(in crate::engine::chunk) next_to_receive: u32,
    pub(in crate::engine::chunk) ends: Ends,
    /// What ECMP hashes, and what addresses its losses.
    pub(super) hash: Key,
    pub(super) luck: Key,
}

impl Connection {
    pub(in crate::engine::chunk) fn is_idle(&self) -> bool {
        self.oldest_message == NONE
    }

    /// Reads fields from all over the record, to bring it into the cache.
    #[inline]
    pub(in crate::engine::chunk) fn touch(&self) -> u64 {
        let route = self
            .routes
            .first()
            .map_or(0, |route| route.back.0 ^ u64::from(route.first));
        route
            ^ self.acknowledgements.len() as u64
            ^ self.line_time.to_bits()
            ^ self.next_sequence
            ^ self.deficit as u64
    }

    /// Likewise for what it points to.
    #[inline]
    pub(in crate::engine::chunk) fn touch_acknowledgements(
        &self,
        messages: &Arena<Message>,
    ) -> u64 {
        let ends = [self.acknowledgements.front(), self.acknowledgements.back()]
            .map(|ack| ack.map_or(0, |(at, _)| at.0));
        ends[0]
            ^ ends[1]
            ^ messages
                .get(self.sending_message)
                .map_or(0, |message| message.packets.end)
    }

    /// The train of a flight as it leaves, and the time until which that keeps the connection busy.
    #[inline]
    pub(in crate::engine::chunk) fn depart(
        &self,
        id: u32,
        flight: &Flight,
        mtu: u64,
    ) -> (Train, Duration) {
        let record = if flight.lost_hop == NONE {
            Record::Flight
        } else {
            Record::LosingFlight
        };
        let (tail, until) = self.leaving_times(flight.start, flight.packets, flight.last, mtu);
        let hop = self.routes[usize::from(flight.route)].first;
        (
            Train {
                tail,
                hop,
                owner: id,
                packets: flight.packets,
                last: flight.last,
                record,
                is_marked: false,
            },
            until,
        )
    }

    /// Counts packets that were sent and acknowledged without a record.
    #[inline]
    pub(in crate::engine::chunk) fn skip_packets(&mut self, packets: u64) {
        self.end_sequence += packets;
        (self.next_sequence, self.fresh_sequence) = (self.end_sequence, self.end_sequence);
    }

    /// Charges packets to the window and to the route whose turn it is.
    #[inline]
    pub(super) fn count_sent(&mut self, packets: u64, chunk: u32) {
        self.unacknowledged += packets;
        if self.is_spread {
            let turns = packets as f64 / f64::from(chunk);
            self.routes
                .iter_mut()
                .for_each(|route| route.credit += route.share * turns);
            self.routes[usize::from(self.next_route)].credit -= turns;
        }
    }

    /// When the last packet of a train starts to leave, and when it has left.
    #[inline]
    pub(in crate::engine::chunk) fn leaving_times(
        &self,
        start: Duration,
        packets: u32,
        last: u16,
        mtu: u64,
    ) -> (Duration, Duration) {
        let but_last = f64::from(packets - 1);
        let is_full = u64::from(last) == mtu;
        let last = if is_full {
            1.0
        } else {
            f64::from(u32::from(last) + self.header) / f64::from(mtu as u32 + self.header)
        };
        (
            start + Duration::from_picos(but_last * self.packet_time),
            start + Duration::from_picos((but_last + last) * self.packet_time),
        )
    }

    /// When the sender hears of a train that has reached the receiver.
    ///
    /// Its packets are acknowledged one by one, and the train that takes their room leaves packet by packet too.
    #[inline]
    pub(super) fn acknowledged_at(&self, route: &Route, head: Duration, train: &Train) -> Duration {
        let length =
            Duration::from_picos(f64::from(train.packets.saturating_sub(1)) * self.packet_time);
        head.max(train.tail - length) + route.back
    }
}

impl Network<'_> {
    /// `identity` addresses the ECMP hash and, with `occasion`, the losses.
    pub(crate) fn connect(
        &mut self,
        ends: Ends,
        identity: Key,
        occasion: u64,
    ) -> Result<ConnectionId> {
        let header = if ends.nics.is_some() {
            self.fabric.scenario.transport.header.0 as u32
        } else {
            0
        };
        let hash = self.routing_hash(identity);
        let id = self.connections.insert(Connection {
            ends,
            routes: SmallVec::new(),
            main_route: 0,
            is_spread: false,
            hash,
            luck: hash.with(occasion),
            controller: None,
            tally: Tally::default(),
            line_time: 0.0,
            packet_time: 0.0,
            header,
            paced_until: Duration::ZERO,
            wakes_at: Duration::NEVER,
            awaits_turn: false,
            next_route: 0,
            deficit: 0,
            awaits_window: false,
            can_lose: false,
            is_unopposed: false,
            has_claim: false,
            contended_hops: 0,
            oldest_message: NONE,
            newest_message: NONE,
            sending_message: NONE,
            next_sequence: 0,
            end_sequence: 0,
            fresh_sequence: 0,
            delivered_at: Duration::ZERO,
            oldest_flight: NONE,
            newest_flight: NONE,
            next_to_receive: NONE,
            express_flights: 0,
            chunk_flights: 0,
            sent_chunks: false,
            unacknowledged: 0,
            acknowledgements: VecDeque::new(),
            received_at: Duration::ZERO,
            repair: None,
        });
        self.lay_first_routes(id)
            .ok_or_else(|| self.fabric.topology.no_route(ends))?;
        self.refresh_connection(id);
        let Some(nics) = ends.nics else { return Ok(id) };

        let (scenario, connection) = (self.fabric.scenario, &mut self.connections[id]);
        let loss: f64 = connection
            .routes
            .iter()
            .map(|route| route.share * route.losses.end_to_end())
            .sum();
        self.traffic.worst_path_loss = self.traffic.worst_path_loss.max(loss);
        // After a reroute any connection may find itself on any link.
        let has_outages = scenario
            .impairments
            .iter()
            .any(|impairment| impairment.down || impairment.stalled);
        connection.can_lose = loss > 0.0 || self.fabric.buffers_drop || has_outages;
        connection.repair = connection
            .can_lose
            .then(|| Box::new(Repair::new(scenario.transport.recovery)));
        let line_rate =
            Rate((self.limits.mtu + u64::from(header)) as f64 * 1e12 / connection.line_time);
        connection.controller = congestion::controller(&scenario.transport, line_rate);
        let queue_pairs = self
            .queue_pairs
            .add(identity, nics, scenario.transport.queue_pairs);
        self.traffic.queue_pairs_per_nic = self.traffic.queue_pairs_per_nic.max(queue_pairs);
        Ok(id)
    }

    /// Frees a connection that will not be used again, unless stray resends of it are still under way.
    pub(crate) fn close(&mut self, id: ConnectionId) {
        let connection = &self.connections[id];
        if !connection.is_idle() || connection.next_to_receive != NONE || connection.awaits_turn {
            return;
        }
        self.release_ports(id);
        self.book_routes(id);
        self.observe(id);
        let connection = self.connections.remove(id);
        let mut flight = connection.oldest_flight;
        while flight != NONE {
            flight = self.flights.remove(flight).next;
        }
        connection
            .routes
            .iter()
            .for_each(|route| self.hops.release(route.first..route.end));
    }

    /// Messages of one connection are delivered in the order sent.
    #[inline]
    pub(crate) fn send(&mut self, id: ConnectionId, outgoing: Outgoing) {
        self.traffic.submitted_bytes = self.traffic.submitted_bytes.wrapping_add(outgoing.bytes);
        let connection = &self.connections[id];
        if !(connection.is_unopposed && connection.is_idle() && self.send_unopposed(id, &outgoing))
        {
            self.enqueue(id, outgoing);
        }
    }

    fn enqueue(
        &mut self,
        id: ConnectionId,
        Outgoing {
            bytes,
            grain,
            crowd,
            delay,
            pause,
            key,
            tag,
        }: Outgoing,
    ) {
        let (connection, mtu) = (&mut self.connections[id], self.limits.mtu);
        if connection.routes.is_empty() {
            self.traffic.delivered_bytes = self.traffic.delivered_bytes.wrapping_add(bytes);
            connection.delivered_at = connection.delivered_at.max(self.queue.now() + delay);
            return self.queue.push(
                connection.delivered_at,
                Event::Notice(Notice::Delivered(tag)),
            );
        }
        let packets = bytes.div_ceil(mtu).max(1);
        // Uneven routes need finer chunks to get their shares right. Where those routes leave by different ports, a
        // connection cannot keep its turn, so all chunks must be equally fine.
        let is_sprayed = matches!(
            self.fabric.scenario.fabric.routing,
            Routing::Spray | Routing::Adaptive
        );
        let finer = match (
            is_sprayed && self.fabric.topology.nics_forward,
            connection.is_spread,
        ) {
            (true, _) => 8,
            (false, true) => 4 * connection.routes.len().min(4) as u64,
            (false, false) => 1,
        };
        let message = self.messages.insert(Message {
            connection: id,
            next: NONE,
            packets: connection.end_sequence..connection.end_sequence + packets,
            last: (bytes - (packets - 1) * mtu) as u16,
            chunk: self.limits.chunk_packets(
                grain / finer,
                if finer == 1 && !connection.can_lose {
                    crowd
                } else {
                    1
                },
            ) as u32,
            awaits_pause: pause > Duration::ZERO,
            missing_packets: packets,
            missing_bytes: bytes,
            stored: Duration::ZERO,
            delay,
            pause,
            key: self.key.purpose(Purpose::Message).with(key.0),
            tag,
        });
        connection.end_sequence += packets;

        match connection.oldest_message {
            NONE => {
                connection.oldest_message = message;
                connection.tally.begin_busy_period(self.queue.now());
            }
            _ => self.messages[connection.newest_message].next = message,
        }
        connection.newest_message = message;
        if connection.sending_message == NONE {
            connection.sending_message = message;
        }
        if !connection.has_claim {
            self.claim_ports(id);
        }
        self.pump(id);
    }

    /// For each connection with undelivered messages, who waits for whom.
    pub(crate) fn stuck_connections(&self) -> impl Iterator<Item = String> {
        let name = |device| self.fabric.topology.name(device);
        self.stalled_links().chain(
            self.connections
                .iter()
                .filter(|(_, connection)| !connection.is_idle())
                .map(move |(_, connection)| {
                    let bytes = self.messages[connection.oldest_message].missing_bytes;
                    format!(
                        "{} waits for {bytes} bytes from {}",
                        name(connection.ends.to),
                        name(connection.ends.from)
                    )
                }),
        )
    }
}
