//! Moves messages over the cluster as trains of packets: ports, routes, impairments, recovery, buffers and
//! congestion control.

mod audit;
mod buffers;
mod congestion;
mod contention;
mod counters;
mod deadlock;
mod event;
mod express;
mod faults;
mod forwarding;
mod observation;
mod port;
mod route;
mod sealed;
mod survey;
mod transport;
mod warming;

use crate::fabric::{Fabric, Limits, Router};
pub(crate) use counters::{Counters, Traffic};
pub(crate) use observation::Observation;
pub(crate) use survey::Crossings;
pub(crate) use transport::{ConnectionId, Outgoing};

use crate::error::{Error, Result};
use crate::event::{Arena, EventQueue, Key};
use crate::units::Duration;
use counters::QueuePairs;
use event::Event;
use port::Ports;
use route::Hops;
use std::collections::VecDeque;
use transport::{Connection, Flight, Message};
use warming::Warmer;

/// How many events pass between two `Notice::Tick`s.
const EVENTS_PER_TICK: u64 = 1 << 17;

/// What the network tells the workload. Tags are the workload's own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Notice {
    Delivered(u64),
    Timer(u64),
    /// Nothing happened, but some work was done: a moment to report progress.
    Tick,
}

/// The state of one run. Its behaviour is spread over this module's files, a concern each.
pub(crate) struct Network<'a> {
    pub(crate) fabric: &'a Fabric<'a>,
    limits: Limits,
    key: Key,
    queue: EventQueue<Event>,
    router: Router<'a>,
    ports: Ports,
    hops: Hops,
    connections: Arena<Connection>,
    messages: Arena<Message>,
    flights: Arena<Flight>,
    notices: VecDeque<Notice>,
    traffic: Traffic,
    failure: Option<Error>,
    queue_pairs: QueuePairs,
}

impl<'a> Network<'a> {
    /// `key` addresses every random draw of the run.
    pub(crate) fn new(fabric: &'a Fabric<'a>, key: Key) -> Self {
        let mut network = Self {
            fabric,
            limits: fabric.limits,
            key,
            queue: EventQueue::new(),
            router: Router::new(fabric),
            ports: Ports::new(fabric),
            hops: Hops::default(),
            connections: Arena::default(),
            messages: Arena::default(),
            flights: Arena::default(),
            notices: VecDeque::new(),
            traffic: Traffic::default(),
            failure: None,
            queue_pairs: QueuePairs::default(),
        };
        network.schedule_faults();
        network
    }

    #[inline]
    pub(crate) fn now(&self) -> Duration {
        self.queue.now()
    }

    pub(crate) fn set_timer(&mut self, at: Duration, tag: u64) {
        self.queue.push(at, Event::Notice(Notice::Timer(tag)));
    }

    /// Runs until there is something to tell. `None` means that nothing can move any more.
    pub(crate) fn advance(&mut self) -> Result<Option<Notice>> {
        loop {
            if let Some(notice) = self.notices.pop_front() {
                return self.check_health().map(|()| Some(notice));
            }
            let Self {
                queue,
                ports,
                hops,
                connections,
                messages,
                ..
            } = self;
            let Some(event) = queue.pop_previewing(|events| {
                Warmer {
                    ports,
                    hops,
                    connections,
                    messages,
                }
                .warm(events)
            }) else {
                return self
                    .pause_cycle()
                    .map_or(self.check_health(), Err)
                    .map(|()| None);
            };
            self.traffic.counters.events += 1;
            if self.traffic.counters.events.is_multiple_of(EVENTS_PER_TICK) {
                self.tick();
            }
            match event {
                Event::Train(train) => self.reach_port(train),
                Event::Serve { arbiter } => self.serve(arbiter),
                Event::Wake { connection } => self.wake(connection),
                Event::Idle { connection } => self.release_if_idle(connection),
                Event::Express { flight } => self.land_express(flight),
                Event::Nak { connection } => self.take_nak(connection),
                Event::Timeout { connection } => self.check_timeout(connection),
                Event::Congestion { connection } => self.take_congestion_notice(connection),
                Event::Pause { port, is_paused } => self.take_pause(port, is_paused),
                Event::Release { port, bytes } => self.release(port as usize, bytes as f64),
                Event::Change => self.change_conditions(),
                Event::Reroute { as_of } => self.reroute(as_of),
                Event::Sample { every } => self.sample_queues(every),
                Event::Notice(notice) => self.notices.push_back(notice),
            }
        }
    }

    /// Other traffic may go on for ever beside a deadlock, so one is looked for now and then.
    #[cold]
    fn tick(&mut self) {
        self.notices.push_back(Notice::Tick);
        let counters = self.traffic.counters;
        if counters.pauses > 0 && counters.events.is_multiple_of(32 * EVENTS_PER_TICK) {
            self.failure = self.failure.take().or_else(|| self.pause_cycle());
        }
    }

    fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
        self.notices.push_front(Notice::Tick);
    }

    #[inline]
    fn check_health(&mut self) -> Result<()> {
        if self.now() > Duration::LIMIT {
            return Err(Error::input(
                "the run passes the limit of 100 days of simulated time; use less data or faster links",
            ));
        }
        self.failure.take().map_or(Ok(()), Err)
    }
}
