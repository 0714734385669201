//! The packet level: every packet and acknowledgement on every link, with no shortcuts.
//!
//! It is the referee of the other levels, and shares with them only the fabric and the keys of the
//! random draws. A packet is fetched from its GPU and sent ([`sending`]), is stored and forwarded
//! at each port ([`switching`]), and is acknowledged and written to the other GPU ([`receiving`]).
//! Those three files pass packets between the parts that own the state: a [`link`] for each
//! direction of a cable, a [`connection`] for each pair of ends, and the [`routing`] tables.
//!
//! # A lost packet
//!
//! A link draws its losses as each packet crosses it (`Wires::draw_loss`), and a full buffer or a
//! dead link drops one too. The next packet to arrive lies behind a gap, so the `Receiver` answers
//! with a NAK, which travels back as an event. On that the `Sender` marks the gap for resending, or
//! under go-back-N all from it on (`Sender::take_nak`). If no later packet shows the gap, the
//! `RetransmissionTimer` runs out (`check_timer`).
//!
//! With trimming, a full buffer passes the packet's header on, and the receiver reports that at once.
//! Ultra Ethernet has no NAK for a gap, but a timer for each packet.

mod books;
mod congestion;
mod connection;
mod crediting;
mod diagnosis;
mod entropy;
mod header;
mod link;
mod path_chooser;
mod prefetch;
mod priorities;
mod receiving;
mod routing;
mod sending;
mod switching;

use super::Traffic;
use super::messages::{ConnectionId, Network, Outgoing, Report, Request, Resends, Timer};
use super::queue_pair_cache::QueuePairCache;
use super::traffic::{check_clock, self_check_failed};
use crate::collective::StreamShape;
use crate::error::Result;
use crate::event::{Arena, EventQueue, Key, id_type};
use crate::fabric::Fabric;
use crate::scenario::FlowControl;
use crate::topology::LinkId;
use crate::units::{Bytes, Duration, Instant};
use books::Books;
use congestion::{GranterId, Granters};
use connection::Connection;
use header::{PacketId, Packets};
use link::{Frame, Links, Source};
use priorities::{Priorities, Priority};
use routing::Tables;

/// Some milliseconds of work, after which the caller may report progress or cancel.
const EVENTS_PER_TICK: u64 = 1 << 17;
/// A search for a pause cycle reads every paused queue, so it is rarer than a tick.
const EVENTS_PER_CYCLE_SEARCH: u64 = EVENTS_PER_TICK * 32;

id_type! {
    struct TaskId;
}

/// Each kind holds one id, so that an event fits in two registers and the queue stays small.
#[derive(Debug, Clone, Copy)]
enum Event {
    /// The last byte of a packet has reached the far end of its link.
    Arrival(PacketId),
    /// A port is free to start its next packet.
    Turn(LinkId),
    /// Feedback that has no size has reached the sender.
    Feedback(PacketId),
    Loss(PacketId),
    /// A retransmission timer may have run out.
    TimerCheck(ConnectionId),
    Task(TaskId),
}

/// An event that has more to say than one id.
#[derive(Debug, Clone, Copy)]
enum Task {
    /// A sender that was paced or paused may send again.
    LineUp {
        link: LinkId,
        source: Source,
    },
    /// A packet that came in by this link has left the buffer at its far end.
    Release {
        link: LinkId,
        class: Priority,
        bytes: u32,
    },
    /// A frame of flow control has reached the link's port.
    Frame {
        link: LinkId,
        class: Priority,
        frame: Frame,
    },
    /// A receiver may deal out its next credit.
    Grant(GranterId),
    Report(Report),
}

pub(super) struct PacketNetwork<'a> {
    fabric: &'a Fabric<'a>,
    /// Addresses all random draws of the run.
    key: Key,
    has_flow_control: bool,
    events: EventQueue<Event>,
    tasks: Arena<TaskId, Task>,
    packets: Packets,
    priorities: Priorities,
    links: Links<'a>,
    tables: Tables<'a>,
    connections: Arena<ConnectionId, Connection>,
    granters: Granters,
    cache: QueuePairCache<'a>,
    books: Books<'a>,
    next_tick: u64,
}

impl<'a> PacketNetwork<'a> {
    pub(super) fn new(fabric: &'a Fabric<'a>, key: Key) -> Self {
        let transport = &fabric.scenario.transport;
        let has_buffers = fabric.has_buffers || transport.is_ultra_ethernet();
        let priorities = Priorities::new(fabric.scenario);
        Self {
            fabric,
            key,
            has_flow_control: has_buffers && transport.flow_control != FlowControl::None,
            events: EventQueue::new(),
            tasks: Arena::default(),
            packets: Packets::default(),
            links: Links::new(fabric, priorities.classes, key),
            priorities,
            granters: Granters::default(),
            tables: Tables::new(fabric, key),
            connections: Arena::default(),
            cache: QueuePairCache::new(fabric),
            books: Books::new(fabric),
            next_tick: EVENTS_PER_TICK,
        }
    }

    #[inline]
    fn schedule(&mut self, at: Instant, task: Task) {
        self.events.push(at, Event::Task(self.tasks.insert(task)));
    }

    /// A closed connection stays until its last acknowledgement and its last duplicate have ended.
    #[inline]
    fn free_if_over(&mut self, id: ConnectionId) {
        if self.connections[id].is_over() {
            self.books.note_ended(self.connections.remove(id));
        }
    }

    fn check_for_pause_cycle(&self) -> Result<()> {
        if !self.has_flow_control {
            return Ok(());
        }
        for class in (0..self.priorities.classes as u8).map(Priority) {
            diagnosis::check_for_pause_cycle(
                self.fabric,
                &self.links,
                &self.packets,
                class,
                self.now(),
            )?;
        }
        Ok(())
    }

    /// The links whose traffic waits for a NIC that will never drain.
    fn links_stalled_for_good(&self) -> impl Iterator<Item = LinkId> {
        self.fabric.topology.fabric_links().filter(|&link| {
            self.links[link].port.has_work() && self.links.is_stalled_for_good(link, self.now())
        })
    }
}

impl Network for PacketNetwork<'_> {
    fn now(&self) -> Instant {
        self.events.now()
    }

    fn set_timer(&mut self, at: Instant, timer: Timer) {
        self.schedule(at, Task::Report(Report::Timer(timer)));
    }

    fn connect(&mut self, request: Request) -> Result<ConnectionId> {
        let Request { ends, name, .. } = request;
        self.tables.update(self.now());
        let mut connection = Connection::open(self.fabric, &mut self.tables, request, self.key)?;
        if ends.nics.is_some() {
            connection.class = self.priorities.of_job(name.job);
            connection.account = self.granters.open(self.fabric, &connection.route, self.key);
        }
        self.books.note_opened(name, &connection);
        Ok(self.connections.insert(connection))
    }

    fn close(&mut self, connection: ConnectionId) {
        self.connections[connection].is_closed = true;
        self.free_if_over(connection);
    }

    fn send(&mut self, connection: ConnectionId, message: Outgoing) {
        self.submit(connection, message);
    }

    fn advance(&mut self) -> Result<Option<Report>> {
        while self.books.traffic.counters.events < self.next_tick {
            let preview = |events: &[_]| {
                prefetch::prefetch(events, &self.packets, &self.links, &self.connections)
            };
            let Some(event) = self.events.pop_previewing(preview) else {
                self.check_for_pause_cycle()?;
                return Ok(None);
            };
            let now = self.now();
            check_clock(now)?;
            self.books.traffic.counters.events += 1;
            self.books.sample_until(now, &self.links)?;
            self.tables.update(now);
            match event {
                Event::Arrival(packet) => self.arrive(packet)?,
                Event::Turn(link) => self.take_turn(link),
                Event::Feedback(packet) => self.take_feedback(packet),
                Event::Loss(packet) => self.note_loss(packet),
                Event::TimerCheck(connection) => self.check_timer(connection)?,
                Event::Task(task) => match self.tasks.remove(task) {
                    Task::LineUp { link, source } => self.line_up(link, source),
                    Task::Release { link, class, bytes } => self.release(link, class, bytes),
                    Task::Frame { link, class, frame } => self.take_frame(link, class, frame),
                    Task::Grant(granter) => self.grant(granter),
                    Task::Report(report) => return Ok(Some(report)),
                },
            }
        }
        if self.next_tick.is_multiple_of(EVENTS_PER_CYCLE_SEARCH) {
            self.check_for_pause_cycle()?;
        }
        self.next_tick += EVENTS_PER_TICK;
        Ok(Some(Report::Tick))
    }

    fn loss_of(&self, connection: ConnectionId) -> f64 {
        self.connections[connection].path_loss
    }

    fn awaited_timeout(&mut self, connection: ConnectionId) -> Option<Instant> {
        self.connections[connection].awaited_timeout()
    }

    fn resends(&mut self) -> &mut Resends {
        &mut self.books.resends
    }

    fn delivered_bytes(&self) -> u64 {
        self.books.traffic.delivered_bytes
    }

    fn sample_queues(&mut self, every: Duration) {
        self.books.start_sampling(self.now(), every);
    }

    fn is_stalled_for_good(&self) -> bool {
        self.fabric.has_outages()
            && self.has_flow_control
            && self.links_stalled_for_good().next().is_some()
    }

    fn waits(&self) -> Vec<String> {
        let names = self
            .links_stalled_for_good()
            .map(|link| self.fabric.topology.link_name(link));
        names
            .map(|name| format!("{name} is paused by a NIC that does not drain"))
            .collect()
    }

    fn finish(mut self, is_cut_short: bool) -> Result<Traffic> {
        if self.events.went_back() {
            return Err(self_check_failed("an event was scheduled in the past"));
        }
        for id in self.connections.ids() {
            self.books.note_ended(self.connections.remove(id));
        }
        self.books.close(&self.links, is_cut_short)
    }

    fn largest_unit(&self, _: StreamShape, _: bool) -> Bytes {
        self.fabric.scenario.transport.mtu
    }
}
