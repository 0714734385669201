//! One switch or one host: its state, and the loop that runs it for a while on its own.
//!
//! The loop merges the packets that other partitions have sent ([`arrivals`]) with the partition's
//! own events ([`agenda`]). The other files hold what happens then. Whatever leaves the partition
//! goes to an [`Outbox`], so partitions can run on different threads.

mod agenda;
mod arrivals;
mod crediting;
mod flow_control;
mod in_node;
mod notices;
mod outbox;
mod port_by_port;
mod receiving;
mod sampling;
mod sending;
mod switching;

pub(super) use outbox::{Outbox, Timeout};

use super::congestion::Granters;
use super::connection::{
    InnerConnection, InnerId, Reassemblies, Receiver, ReceiverId, Sender, SenderId,
};
use super::directory::Directory;
use super::header::{Body, Packet};
use super::inboxes::{Destination, Inboxes};
use super::link::{ImpairedLinks, PortId, Ports};
use super::partitioning::{PartitionId, Partitioning};
use super::priorities::{Priorities, Priority};
use super::queue_pair_cache::QueuePairCache;
use super::routing::{ListedPaths, NextHops, Tables};
use crate::engine::messages::{ConnectionId, Outgoing};
use crate::event::{Arena, Key};
use crate::fabric::{Fabric, Thresholds};
use crate::scenario::FlowControl;
use crate::units::{Duration, Instant};
use agenda::{Agenda, Event};
use arrivals::Arrivals;
use sampling::Sampler;
use std::collections::VecDeque;
use std::sync::Arc;

/// What all partitions read, and none writes.
pub(super) struct Shared<'a> {
    pub(super) fabric: &'a Fabric<'a>,
    /// Addresses all random draws of the run.
    pub(super) key: Key,
    pub(super) has_buffers: bool,
    /// `FlowControl::None` if there are no buffers to control.
    pub(super) flow_control: FlowControl,
    pub(super) priorities: Priorities,
    pub(super) partitioning: Partitioning,
    pub(super) paths: ListedPaths,
    pub(super) directory: Directory,
}

impl Shared<'_> {
    /// With one class this need not load the directory.
    #[inline]
    fn class_of(&self, connection: ConnectionId) -> Priority {
        if self.priorities.classes == 1 {
            return Priority::LOWEST;
        }
        self.directory[connection].class
    }
}

/// What a partition has at hand while it runs.
pub(super) struct Context<'r, 'a> {
    pub(super) shared: &'r Shared<'a>,
    pub(super) tables: &'r Tables<'a>,
    pub(super) inboxes: &'r Inboxes,
    pub(super) outbox: &'r mut Outbox,
    /// The partition stops before this time. A delivery brings the time forward to just after itself.
    pub(super) until: Instant,
}

/// The sending end that a message is handed to.
#[derive(Debug, Clone, Copy)]
pub(super) enum Origin {
    Nic(SenderId),
    Inner(InnerId),
}

/// The fields that most events touch come first, since a partition is seldom in the cache when its
/// window begins.
#[repr(C, align(64))]
pub(super) struct Partition<'a> {
    id: PartitionId,
    /// Whether the partition is a switch that can run port by port.
    has_independent_ports: bool,
    /// If it does so in the current window, that window's end.
    port_by_port_until: Option<Instant>,
    /// The time of the latest event.
    now: Instant,
    /// The window whose arrivals are loaded, if any is.
    loaded_window: Option<u64>,
    /// The latest window that the partition has asked to be woken in.
    wake_window: u64,
    sampler: Sampler,
    arrivals: Arrivals,
    /// While the switch runs without events, the ports that may have a packet to send.
    busy_ports: Vec<PortId>,
    agenda: Agenda,
    pub(super) ports: Ports<'a>,
    pub(super) senders: Arena<SenderId, Sender>,
    pub(super) receivers: Arena<ReceiverId, Receiver>,
    pub(super) reassemblies: Reassemblies,
    cache: QueuePairCache<'a>,
    pub(super) inner_connections: Arena<InnerId, InnerConnection>,
    /// The ingress buffers whose last PFC frame was a pause.
    pausing_ingresses: u32,
    submissions: VecDeque<(Instant, Origin, Outgoing)>,
    pub(super) granters: Granters,
    next_hops: NextHops,
    impaired_links: ImpairedLinks<'a>,
}

impl<'a> Partition<'a> {
    pub(super) fn new(
        shared: &Shared<'a>,
        id: PartitionId,
        thresholds: &mut Vec<Arc<Thresholds>>,
    ) -> Self {
        let fabric = shared.fabric;
        let is_plain = !shared.has_buffers && shared.priorities.count() == 1;
        let priorities = shared.priorities.count();
        let mut ports = Ports::new(fabric, &shared.partitioning, id, priorities, is_plain);
        if shared.has_buffers {
            ports.add_buffers(shared.priorities.classes, shared.key, thresholds);
        }
        let is_independent = |port| port_by_port::is_independent(shared, id, port);
        let has_independent_ports = ports.iter().all(is_independent);
        Self {
            has_independent_ports,
            port_by_port_until: None,
            busy_ports: Vec::new(),
            pausing_ingresses: 0,
            id,
            now: Instant::START,
            arrivals: Arrivals::default(),
            agenda: Agenda::default(),
            ports,
            senders: Arena::default(),
            receivers: Arena::default(),
            inner_connections: Arena::default(),
            reassemblies: Reassemblies::default(),
            submissions: VecDeque::new(),
            granters: Granters::default(),
            cache: QueuePairCache::new(fabric),
            next_hops: NextHops::default(),
            impaired_links: ImpairedLinks::new(fabric),
            sampler: Sampler::default(),
            loaded_window: None,
            wake_window: 0,
        }
    }

    pub(super) fn now(&self) -> Instant {
        self.now
    }

    /// Sorts the packets that arrive in the current window, unless that is done.
    pub(super) fn load(&mut self, cx: &mut Context<'_, 'a>, window_start: Instant) {
        let window = cx.inboxes.current();
        if self.loaded_window.replace(window) != Some(window) {
            let end = window_start + cx.shared.partitioning.windows.length();
            self.load_arrivals(cx, window_start, end);
        }
    }

    /// Gives back the window's buffers, and asks to be woken for the partition's next event.
    pub(super) fn end_window(&mut self, cx: &mut Context<'_, 'a>) {
        cx.outbox
            .sorter
            .get_or_insert_default()
            .recycle(std::mem::take(&mut self.arrivals));
        let next = self.next_time();
        if next == Instant::NEVER {
            return;
        }
        let windows = &cx.shared.partitioning.windows;
        let (window, _) = windows.locate(windows.side_of(self.id), next);
        if self.loaded_window >= Some(self.wake_window) || window < self.wake_window {
            self.wake_window = window;
            let partition = self.id;
            cx.outbox.wake_ups.push(Destination { partition, window });
        }
    }

    /// The time of the next loaded arrival or own event.
    #[inline]
    pub(super) fn next_time(&self) -> Instant {
        let own = self.agenda.next_time().min(self.next_start_of_busy_port());
        own.min(self.arrivals.next_time())
    }

    /// The workload hands over a message at a time that the partition has not passed.
    pub(super) fn submit(&mut self, at: Instant, origin: Origin, message: Outgoing) {
        debug_assert!(at >= self.now);
        if self.submissions.back().is_none_or(|last| last.0 < at) {
            self.agenda.push(at, Event::Submission);
        }
        self.submissions.push_back((at, origin, message));
    }

    /// Runs until `Context::until`, and stops on the way for each sample of the queues.
    pub(super) fn run(&mut self, cx: &mut Context<'_, 'a>) {
        loop {
            let pause_at = self.sampler.next + Duration(1);
            if self.port_by_port_until.is_some() {
                self.run_port_by_port(cx, pause_at.min(cx.until));
            } else {
                self.run_events(cx, pause_at);
            }
            if pause_at >= cx.until {
                return;
            }
            self.sample_before(cx, self.next_time().min(cx.until));
        }
    }

    /// At equal times, packets from other partitions come before the partition's own events.
    fn run_events(&mut self, cx: &mut Context<'_, 'a>, pause_at: Instant) {
        let mut events = 0;
        let pool = cx.inboxes.pool(self.id);
        loop {
            let until = pause_at.min(cx.until);
            let event_at = self.agenda.next_time();
            if let Some((at, index)) = self.arrivals.peek()
                && at <= event_at
            {
                if at >= until {
                    break;
                }
                self.arrivals.advance();
                self.now = at;
                self.arrive(cx, &pool[index]);
            } else if event_at < until
                && let Some(event) = self.agenda.pop()
            {
                debug_assert!(event_at >= self.now, "an event was scheduled in the past");
                self.now = event_at;
                self.handle(cx, event);
            } else {
                break;
            }
            events += 1;
        }
        cx.outbox.counters.events += events;
    }

    #[inline(always)]
    fn handle(&mut self, cx: &mut Context<'_, 'a>, event: Event) {
        match event {
            Event::Arrival(id) => {
                let packet = self.agenda.take_packet(id);
                self.arrive(cx, &packet);
            }
            Event::Dequeue(port) => self.dequeue(cx, port),
            Event::Release(port) => self.release_due(cx, port),
            Event::TimerCheck(sender) => self.check_timer(cx, sender),
            Event::Grant(granter) => self.grant(cx, granter),
            Event::Submission => self.take_submissions(cx),
        }
    }

    #[inline(always)]
    fn arrive(&mut self, cx: &mut Context<'_, 'a>, packet: &Packet) {
        match &packet.body {
            Body::Data(_) | Body::Feedback(_) => self.arrive_over_fabric(cx, packet),
            Body::Inner { .. } | Body::Fetch { .. } | Body::Store { .. } => {
                self.arrive_in_node(cx, packet);
            }
            Body::DirectFeedback(feedback) => self.take_feedback(cx, packet, feedback),
            Body::Frame { class, frame } => self.take_frame(packet, *class, *frame),
            Body::Notice(notice) => self.take_notice(cx, packet.connection, notice),
        }
    }

    fn take_submissions(&mut self, cx: &mut Context<'_, 'a>) {
        while let Some(&(at, origin, message)) = self.submissions.front()
            && at <= self.now
        {
            self.submissions.pop_front();
            match origin {
                Origin::Nic(sender) => self.submit_to_nic(cx, sender, &message),
                Origin::Inner(connection) => self.submit_in_node(cx, connection, &message),
            }
        }
    }

    /// Has a packet reach a partition at some time. For another partition, that time is no nearer
    /// than the lookahead.
    #[inline(always)]
    fn post(&mut self, cx: &mut Context<'_, 'a>, to: PartitionId, at: Instant, packet: Packet) {
        if to == self.id {
            self.agenda.push_arrival(at, &packet);
        } else {
            cx.outbox
                .post(&cx.shared.partitioning.windows, to, at, &packet);
        }
    }
}
