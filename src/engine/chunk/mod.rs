//! The chunk level: messages move as trains of packets, with an event per train and port.
//!
//! The parts own their state and can be tested alone:
//!
//! - `port` times trains, shares a link among its users, and runs buffers and flow control.
//! - `route` holds a connection's hops, with their jitter and their losses.
//! - `connection` has the sender, the receiver and the retransmission timer.
//! - `size` decides how long a chunk is.
//!
//! `protocol` passes trains between those parts, and tells what becomes of a lost packet.
//! `shortcuts` skips events where nothing can hold a message up.

mod connection;
mod event;
mod port;
mod protocol;
mod route;
mod shortcuts;
mod size;
mod support;
mod train;

pub(crate) use shortcuts::Shortcuts;
pub(super) use support::{caveat_on_job, refusal};
pub(crate) use support::{handover, risk};

use super::messages::{ConnectionId, Network, Outgoing, Report, Request, Resends, Timer};
use super::traffic::{QueuePairs, Traffic, check_clock, self_check_failed};
use crate::collective::StreamShape;
use crate::error::{Error, Result};
use crate::event::Key;
use crate::fabric::{Fabric, Router};
use crate::units::{Bytes, Duration, Instant};
use connection::{Connections, Flights, Messages};
use event::{Event, Queue};
use port::Ports;
use route::Hops;
use shortcuts::Prefetcher;
use size::{ChunkSizes, MOST_PACKETS};
use std::collections::VecDeque;

/// This many events pass between two `Report::Tick`s.
pub(crate) const EVENTS_PER_TICK: u64 = 1 << 17;
/// Other traffic may go on for ever beside a deadlock, so one is looked for this often.
const EVENTS_PER_DEADLOCK_CHECK: u64 = 32 * EVENTS_PER_TICK;

/// The state of one run.
pub(super) struct ChunkNetwork<'a> {
    fabric: &'a Fabric<'a>,
    /// Addresses every random draw of the run.
    key: Key,
    mtu: u64,
    sizes: ChunkSizes,
    shortcuts: Shortcuts,
    queue: Queue,
    router: Router<'a>,
    ports: Ports<'a>,
    hops: Hops,
    connections: Connections,
    messages: Messages,
    flights: Flights,
    /// What is to be told before the next event.
    reports: VecDeque<Report>,
    failure: Option<Error>,
    traffic: Traffic,
    resends: Resends,
    queue_pairs: QueuePairs,
    /// When an impairment next begins or ends.
    next_change: Instant,
    evidence: support::Evidence,
}

impl<'a> ChunkNetwork<'a> {
    pub(super) fn new(fabric: &'a Fabric<'a>, key: Key) -> Self {
        let mut network = Self {
            fabric,
            key,
            mtu: fabric.scenario.transport.mtu.0,
            sizes: ChunkSizes::new(fabric),
            shortcuts: Shortcuts::allowed(fabric),
            queue: Queue::new(),
            router: Router::new(fabric),
            ports: Ports::new(fabric),
            hops: Hops::default(),
            connections: Connections::default(),
            messages: Messages::default(),
            flights: Flights::default(),
            reports: VecDeque::new(),
            failure: None,
            traffic: Traffic::default(),
            resends: Resends::default(),
            queue_pairs: QueuePairs::default(),
            next_change: Instant::NEVER,
            evidence: support::Evidence::default(),
        };
        network.schedule_faults();
        network
    }

    #[inline(always)]
    fn handle(&mut self, event: Event) {
        match event {
            Event::Train(train) => self.reach_port(train),
            Event::Fetched {
                connection,
                packets,
                tail,
            } => self.take_fetched(connection, packets, tail),
            Event::Serve(arbiter) => self.serve(arbiter),
            Event::Wake(connection) => self.wake(connection),
            Event::Idle(connection) => self.release_ports_if_idle(connection),
            Event::WholeArrives(flight) => self.land_whole(flight),
            Event::Nak(connection) => self.take_naks(connection),
            Event::Timeout(connection) => self.check_timer(connection),
            Event::Pause { port, is_paused } => {
                self.ports.take_pause(port, is_paused);
                self.review_hindrance(port);
            }
            Event::Release { port, bytes } => self.ports.release(port, bytes, &mut self.queue),
            Event::Change => self.change_conditions(),
            Event::Reroute { as_of } => self.reroute(as_of),
            Event::Sample { every } => self.take_samples(every),
            Event::Report(report) => self.reports.push_back(report),
        }
    }

    #[cold]
    fn tick(&mut self) {
        self.reports.push_back(Report::Tick);
        let is_due = self
            .traffic
            .counters
            .events
            .is_multiple_of(EVENTS_PER_DEADLOCK_CHECK);
        if is_due && self.ports.has_paused() && self.failure.is_none() {
            self.failure = self.deadlock();
        }
    }

    fn take_samples(&mut self, every: Duration) {
        // Looking at a run does not count as work, so that the counters stay the same.
        self.traffic.counters.events -= 1;
        self.ports.sample(self.now(), &mut self.traffic.queues);
        if let Err(error) = self.traffic.check_samples(self.now(), every) {
            self.fail(error);
        } else if !self.queue.is_empty() {
            self.sample_queues(every);
        }
    }

    fn deadlock(&self) -> Option<Error> {
        self.ports.pause_cycle(&self.hops, self.now())
    }

    /// Ends the run with this error, before the next event.
    fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
        self.reports.push_front(Report::Tick);
    }

    #[inline]
    fn check_health(&mut self) -> Result<()> {
        check_clock(self.now())?;
        self.failure.take().map_or(Ok(()), Err)
    }
}

impl Network for ChunkNetwork<'_> {
    #[inline]
    fn now(&self) -> Instant {
        self.queue.now()
    }

    fn set_timer(&mut self, at: Instant, timer: Timer) {
        self.queue.push(at, Event::Report(Report::Timer(timer)));
    }

    fn connect(&mut self, request: Request) -> Result<ConnectionId> {
        self.open_connection(request)
    }

    fn close(&mut self, connection: ConnectionId) {
        self.close_connection(connection);
    }

    #[inline]
    fn send(&mut self, connection: ConnectionId, message: Outgoing) {
        self.traffic.submit(message.bytes);
        if !self.deliver_without_events(connection, &message) {
            self.enqueue(connection, message);
        }
    }

    fn advance(&mut self) -> Result<Option<Report>> {
        loop {
            if let Some(report) = self.reports.pop_front() {
                self.check_health()?;
                return Ok(Some(report));
            }
            let prefetcher = Prefetcher {
                ports: &self.ports,
                hops: &self.hops,
                connections: &self.connections,
                messages: &self.messages,
            };
            let Some(event) = self.queue.pop_previewing(|events| prefetcher.read(events)) else {
                if let Some(deadlock) = self.deadlock() {
                    return Err(deadlock);
                }
                self.check_health()?;
                return Ok(None);
            };
            self.traffic.counters.events += 1;
            if self.traffic.counters.events.is_multiple_of(EVENTS_PER_TICK) {
                self.tick();
            }
            self.handle(event);
        }
    }

    fn loss_of(&self, connection: ConnectionId) -> f64 {
        self.connections[connection].routes.loss()
    }

    fn awaited_timeout(&mut self, connection: ConnectionId) -> Option<Instant> {
        self.timeout_of_silent(connection)
    }

    fn take_resends(&mut self, connection: ConnectionId) -> u64 {
        self.resends.take(connection)
    }

    fn delivered_bytes(&self) -> u64 {
        self.traffic.delivered_bytes
    }

    fn sample_queues(&mut self, every: Duration) {
        self.queue.push(self.now() + every, Event::Sample { every });
    }

    fn is_stalled_for_good(&self) -> bool {
        self.ports.is_stalled_for_good()
    }

    fn waits(&self) -> Vec<String> {
        let topology = &self.fabric.topology;
        let mut waits: Vec<String> = self.ports.stalls().collect();
        for (_, connection) in self.connections.iter() {
            if let Some(oldest) = connection.messages.oldest() {
                let bytes = self.messages[oldest].missing_bytes;
                let receiver = topology.name(connection.ends.to);
                let sender = topology.name(connection.ends.from);
                waits.push(format!("{receiver} waits for {bytes} bytes from {sender}"));
            }
        }
        waits
    }

    fn finish(mut self, is_cut_short: bool) -> Result<Traffic> {
        // Only the part of a whole message that has left by now is to be counted.
        for id in self.connections.ids() {
            self.break_up_wholes(id);
        }
        for id in self.connections.ids() {
            self.flush_counters(id);
        }
        self.check_health()?;
        if self.queue.went_back() {
            return Err(self_check_failed("an event was scheduled in the past"));
        }
        self.traffic.check_bytes(is_cut_short)?;
        self.ports.check_rates(self.now())?;
        self.ports.report(&mut self.traffic, self.queue.now());
        self.traffic.queue_pairs_per_nic = self.queue_pairs.most();
        self.traffic.caveats = support::caveats_after(self.fabric, &self.traffic, self.evidence);
        Ok(self.traffic)
    }

    fn largest_unit(&self, shape: StreamShape, is_contended: bool) -> Bytes {
        let shares_nic = size::sends_at_once(shape) > 1;
        if self.shortcuts.whole_messages && !is_contended && !shares_nic {
            Bytes(self.mtu * MOST_PACKETS)
        } else {
            Bytes(self.mtu * self.sizes.largest(shape, self.fabric.limits.window))
        }
    }

    fn gains_from_knowing_connections(&self) -> bool {
        self.shortcuts.skipped_events
    }

    fn promise_no_other_connections(&mut self) {
        if self.shortcuts.skipped_events {
            self.find_events_to_skip();
        }
    }

    fn is_never_contended(&self, id: ConnectionId) -> bool {
        let connection = &self.connections[id];
        connection.is_never_contended || connection.routes.all().is_empty()
    }
}
