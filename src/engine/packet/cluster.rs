//! All partitions, and how one side of them runs through a window, on one thread or on many.
//!
//! Partitions share nothing that they write, and their outboxes are collected in the order of the
//! partitions. So the number of threads cannot change a result.

use super::connection::Delivery;
use super::inboxes::{Destination, Inboxes};
use super::link::Port;
use super::partition::{Context, Outbox, Partition, Shared, Timeout};
use super::partitioning::{PartitionId, Side, Windows};
use super::routing::Tables;
use super::threads::Threads;
use crate::engine::Traffic;
use crate::topology::LinkId;
use crate::units::Instant;
use typed_index_collections::TiVec;

/// With fewer events in a side's window, waking other threads costs more than it gains.
const FEWEST_PARALLEL_EVENTS: u64 = 400;
/// Each thread gets several groups of partitions, so that uneven groups even out.
const GROUPS_PER_THREAD: usize = 8;
/// One thread empties its outbox at this size, while the packets are still in its cache.
const OUTBOX_PACKETS: usize = 128;

/// What the partitions have reported to the main loop.
#[derive(Default)]
pub(super) struct Collected {
    pub(super) traffic: Traffic,
    pub(super) deliveries: Vec<(PartitionId, Delivery)>,
    pub(super) timeouts: Vec<Timeout>,
}

/// How far one side runs.
#[derive(Clone, Copy)]
struct Step {
    start: Instant,
    until: Instant,
    ends_window: bool,
}

pub(super) struct Cluster<'a> {
    pub(super) shared: Shared<'a>,
    pub(super) partitions: TiVec<PartitionId, Partition<'a>>,
    /// Each side has tables of its own, since the two sides are at different times.
    pub(super) tables: [Tables<'a>; 2],
    pub(super) inboxes: Inboxes,
    pub(super) collected: Collected,
    /// One for each group of partitions that runs at once.
    outboxes: Vec<Outbox>,
    active: Vec<PartitionId>,
    /// The events of each side's latest step.
    recent_events: [u64; 2],
    threads: Threads,
}

impl<'a> Cluster<'a> {
    pub(super) fn new(shared: Shared<'a>) -> Self {
        let ids = shared.partitioning.links.keys();
        let mut thresholds = Vec::new();
        let partitions: TiVec<_, _> = ids
            .map(|id| Partition::new(&shared, id, &mut thresholds))
            .collect();
        let threads = Threads::claim();
        Self {
            tables: [Tables::new(shared.fabric), Tables::new(shared.fabric)],
            inboxes: Inboxes::new(
                shared.partitioning.windows,
                partitions.len(),
                threads.available(),
            ),
            shared,
            partitions,
            collected: Collected::default(),
            outboxes: vec![Outbox::default()],
            active: Vec::new(),
            recent_events: [0; 2],
            threads,
        }
    }

    pub(super) fn windows(&self) -> &Windows {
        &self.shared.partitioning.windows
    }

    pub(super) fn window_start(&self, side: Side) -> Instant {
        self.windows().start(side, self.inboxes.current())
    }

    pub(super) fn window_end(&self, side: Side) -> Instant {
        self.windows().start(side, self.inboxes.current() + 1)
    }

    /// The port that sends on a link.
    pub(super) fn port_of(&self, link: LinkId) -> &Port {
        let partitioning = &self.shared.partitioning;
        let (device, _) = self.shared.fabric.topology.ends(link);
        &self.partitions[partitioning.of_device(device)].ports[partitioning.port_of(link)]
    }

    /// The hosts that have work in the current window, and that may deliver a message in it.
    pub(super) fn hosts_that_may_deliver(&mut self) -> Vec<PartitionId> {
        let end = self.window_end(Side::Hosts);
        self.inboxes.list_active(Side::Hosts, &mut self.active);
        let hosts = self.active.iter().copied();
        hosts
            .filter(|&host| self.partitions[host].reassemblies.bound() < end)
            .collect()
    }

    /// Has a partition run in the current window.
    pub(super) fn wake(&mut self, partition: PartitionId) {
        let window = self.inboxes.current();
        self.inboxes.wake(Destination { partition, window });
    }

    fn step(&self, side: Side, until: Instant) -> Step {
        Step {
            start: self.window_start(side),
            until,
            ends_window: until == self.window_end(side),
        }
    }

    /// Runs one host up to `until`, or just past its first delivery. The host stays in the window.
    pub(super) fn run_host(&mut self, id: PartitionId, until: Instant) {
        let step = Step {
            ends_window: false,
            ..self.step(Side::Hosts, until)
        };
        self.wake(id);
        self.run_here(Side::Hosts, id, step);
        self.collect(0);
    }

    /// Runs all of a side's partitions up to `until`, which is within the current window or its end.
    pub(super) fn run_side(&mut self, side: Side, until: Instant) {
        let step = self.step(side, until);
        let mut active = std::mem::take(&mut self.active);
        self.inboxes.list_active(side, &mut active);
        let events_before = self.collected.traffic.counters.events;
        let is_large = self.recent_events[side as usize] >= FEWEST_PARALLEL_EVENTS;
        let threads = if is_large {
            self.threads.available().min(active.len())
        } else {
            1
        };
        if threads > 1 {
            self.run_in_parallel(side, &active, step, threads);
        } else {
            for &id in &active {
                self.run_here(side, id, step);
                if self.outboxes[0].mail.packets.len() >= OUTBOX_PACKETS {
                    self.collect(0);
                }
            }
            self.collect(0);
        }
        self.recent_events[side as usize] = self.collected.traffic.counters.events - events_before;
        self.active = active;
    }

    fn run_here(&mut self, side: Side, id: PartitionId, step: Step) {
        let mut cx = Context {
            shared: &self.shared,
            tables: &self.tables[side as usize],
            inboxes: &self.inboxes,
            outbox: &mut self.outboxes[0],
            until: step.until,
        };
        run_partition(&mut self.partitions[id], &mut cx, step);
        if step.ends_window {
            self.inboxes.empty(id);
        }
    }

    fn run_in_parallel(&mut self, side: Side, active: &[PartitionId], step: Step, threads: usize) {
        let groups = GROUPS_PER_THREAD * threads;
        let group_size = active.len().div_ceil(groups);
        if self.outboxes.len() < groups {
            self.outboxes.resize_with(groups, Outbox::default);
        }
        let mut work = Vec::with_capacity(active.len());
        let mut partitions = self.partitions.iter_mut();
        let mut next = 0;
        for &id in active {
            work.extend(partitions.nth(usize::from(id) - next));
            next = usize::from(id) + 1;
        }
        let groups = work.chunks_mut(group_size).zip(&mut self.outboxes);
        self.threads.for_each(threads, groups, |(group, outbox)| {
            let mut cx = Context {
                shared: &self.shared,
                tables: &self.tables[side as usize],
                inboxes: &self.inboxes,
                outbox,
                until: step.until,
            };
            for partition in group {
                run_partition(partition, &mut cx, step);
            }
        });
        if step.ends_window {
            active.iter().for_each(|&id| self.inboxes.empty(id));
        }
        let mails: Vec<_> = self.outboxes.iter().map(|outbox| &outbox.mail).collect();
        self.inboxes
            .file_in_parallel(&mails, &self.threads, threads);
        for index in 0..self.outboxes.len() {
            self.outboxes[index].clear_mail();
            self.collect(index);
        }
    }

    /// Takes the queue samples that are due before `until` in all partitions.
    pub(super) fn sample_before(&mut self, until: Instant) {
        let mut cx = Context {
            shared: &self.shared,
            tables: &self.tables[0],
            inboxes: &self.inboxes,
            outbox: &mut self.outboxes[0],
            until,
        };
        for partition in &mut self.partitions {
            partition.sample_before(&mut cx, until);
        }
        self.collect(0);
    }

    fn collect(&mut self, outbox: usize) {
        let outbox = &mut self.outboxes[outbox];
        self.inboxes.file(&outbox.mail);
        outbox.clear_mail();
        for wake_up in outbox.wake_ups.drain(..) {
            self.inboxes.wake(wake_up);
        }
        let Collected {
            traffic,
            deliveries,
            timeouts,
        } = &mut self.collected;
        deliveries.append(&mut outbox.deliveries);
        timeouts.append(&mut outbox.timeouts);
        traffic.queues.append(&mut outbox.samples);
        traffic.deliver(std::mem::take(&mut outbox.delivered_bytes));
        let counters = std::mem::take(&mut outbox.counters);
        traffic.counters = traffic.counters.combine(counters, |sum, more| sum + more);
    }
}

fn run_partition<'a>(partition: &mut Partition<'a>, cx: &mut Context<'_, 'a>, step: Step) {
    cx.until = step.until;
    partition.load(cx, step.start);
    partition.run(cx);
    if step.ends_window {
        partition.end_window(cx);
    }
}
