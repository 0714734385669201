//! The packet level: every packet and acknowledgement on every link, with no shortcuts.
//!
//! It is the referee of the other levels, and shares with them only the fabric and the keys of the
//! random draws.
//!
//! # Partitions and windows
//!
//! Nothing crosses a cable in less than the cable's latency. So for that long, each switch and each
//! host can run on its own, with its state in the processor's cache, and on any thread.
//! [`partitioning`] finds these partitions and the length of a window. A packet travels by value,
//! from one [`partition`] into the [`inboxes`] of the next. [`main_loop`] takes the windows in turn,
//! and keeps the workload's events in order between them.
//!
//! Within a partition, a packet is fetched from its GPU and sent, is stored and forwarded at each
//! port, and is acknowledged and written to the other GPU. The state belongs to small types: a
//! [`link`]'s ports and buffers, a [`connection`]'s two ends, its [`congestion`] controller, and
//! the [`routing`] tables.
//!
//! # A lost packet
//!
//! A link draws its losses as each packet crosses it, and a full buffer or a dead link drops one
//! too. The next packet to arrive lies behind a gap, so the `Receiver` answers with a NAK. On that
//! the `Sender` marks the gap for resending, or under go-back-N all from the gap on. If no later
//! packet shows the gap, the `RetransmissionTimer` runs out. To tell a real loss from reordering or
//! delay, both ends get a `Notice` of each drop.
//!
//! With trimming, a full buffer passes the packet's header on, and the receiver reports that at once.
//! Ultra Ethernet has no NAK for a gap, but a timer for each packet.

mod cluster;
mod congestion;
mod connection;
mod diagnosis;
mod directory;
mod header;
mod inboxes;
mod lifecycle;
mod link;
mod main_loop;
mod partition;
mod partitioning;
mod priorities;
mod queue_pair_cache;
mod reports;
mod routing;
mod threads;
mod totals;

use super::messages::{ConnectionId, Network, Outgoing, Report, Request, Timer};
use super::{Traffic, keys};
use crate::collective::StreamShape;
use crate::error::Result;
use crate::event::{Arena, Key};
use crate::fabric::Fabric;
use crate::scenario::FlowControl;
use crate::topology::LinkId;
use crate::units::{Bytes, Duration, Instant};
use cluster::Cluster;
use directory::JitteredMessage;
use lifecycle::Connections;
use link::Conditions;
use partition::Shared;
use partitioning::Partitioning;
use priorities::Priorities;
use reports::{Pending, Reports, Watches};
use routing::ListedPaths;

pub(super) struct PacketNetwork<'a> {
    /// The time of the latest report. Partitions are up to a window away from it.
    now: Instant,
    cluster: Cluster<'a>,
    connections: Connections,
    reports: Reports,
    watches: Watches,
    has_jitter: bool,
    sample_interval: Option<Duration>,
    /// This field and the next are measured in events.
    next_tick: u64,
    next_cycle_search: u64,
}

impl<'a> PacketNetwork<'a> {
    pub(super) fn new(fabric: &'a Fabric<'a>, key: Key) -> Self {
        let transport = &fabric.scenario.transport;
        let has_buffers = fabric.has_buffers || transport.is_ultra_ethernet();
        let cluster = Cluster::new(Shared {
            fabric,
            key,
            has_buffers,
            flow_control: if has_buffers {
                transport.flow_control
            } else {
                FlowControl::None
            },
            priorities: Priorities::new(fabric.scenario),
            partitioning: Partitioning::new(fabric),
            paths: ListedPaths::new(),
            directory: Arena::default(),
        });
        Self {
            now: Instant::START,
            watches: Watches::new(cluster.partitions.len()),
            cluster,
            connections: Connections::default(),
            reports: Reports::default(),
            has_jitter: fabric.delays.iter().any(Option::is_some),
            sample_interval: None,
            next_tick: 1,
            next_cycle_search: 0,
        }
    }

    fn report_at(&mut self, at: Instant, report: Report) {
        let connection = None;
        self.reports.push(at, None, Pending { report, connection });
    }

    /// The links whose traffic waits for a NIC that will never drain.
    fn links_stalled_for_good(&self) -> impl Iterator<Item = LinkId> {
        let fabric = self.cluster.shared.fabric;
        fabric.topology.fabric_links().filter(move |&link| {
            self.cluster.port_of(link).queues.has_work()
                && Conditions::at(fabric, link, self.now).is_stalled_for_good
        })
    }
}

impl Network for PacketNetwork<'_> {
    fn now(&self) -> Instant {
        self.now
    }

    fn set_timer(&mut self, at: Instant, timer: Timer) {
        self.report_at(at, Report::Timer(timer));
    }

    fn connect(&mut self, request: Request) -> Result<ConnectionId> {
        self.connections.open(&mut self.cluster, request)
    }

    fn close(&mut self, connection: ConnectionId) {
        self.connections
            .close(&mut self.cluster, connection, self.now);
    }

    fn send(&mut self, id: ConnectionId, message: Outgoing) {
        let now = self.now;
        let cluster = &mut self.cluster;
        cluster.collected.traffic.submit(message.bytes);
        let connection = &mut self.connections.all[id];
        let Some(placement) = connection.placement else {
            cluster.collected.traffic.deliver(message.bytes);
            connection.last_delivery = connection.last_delivery.max(now + message.delay);
            let at = connection.last_delivery;
            self.report_at(at, Report::Delivered(message.transfer));
            return;
        };
        let count = message.packets(cluster.shared.fabric.scenario.transport.mtu.0);
        let window = cluster.windows().length();
        let reassemblies = &mut cluster.partitions[placement.to].reassemblies;
        let packets = reassemblies.expect(placement.reassembly, now, &message, count, window);
        if self.has_jitter {
            let jitter_key = keys::jitter_key(cluster.shared.key, message.key);
            let messages = &mut cluster.shared.directory[id].messages;
            messages.push_back(JitteredMessage {
                packets,
                jitter_key,
            });
        }
        cluster.partitions[placement.from].submit(now, placement.origin, message);
        cluster.wake(placement.from);
        // No packet of the message reaches another partition in this window.
        self.watch(placement.from, now);
    }

    fn advance(&mut self) -> Result<Option<Report>> {
        self.next_report()
    }

    fn loss_of(&self, connection: ConnectionId) -> f64 {
        self.connections.all[connection].path_loss
    }

    fn awaited_timeout(&mut self, connection: ConnectionId) -> Option<Instant> {
        let nics = self.cluster.shared.directory[connection].nics?;
        let sender = &self.cluster.partitions[nics.sender.partition].senders[nics.sender.id];
        let is_silent = lifecycle::packets_under_way(&self.cluster, &nics) == 0;
        sender.awaited_timeout().filter(|_| is_silent)
    }

    fn take_resends(&mut self, connection: ConnectionId) -> u64 {
        let Some(nics) = self.cluster.shared.directory[connection].nics else {
            return 0;
        };
        let sender = &mut self.cluster.partitions[nics.sender.partition].senders[nics.sender.id];
        std::mem::take(&mut sender.unreported_resends)
    }

    fn delivered_bytes(&self) -> u64 {
        self.cluster.collected.traffic.delivered_bytes
    }

    fn sample_queues(&mut self, every: Duration) {
        self.sample_interval = Some(every);
        for partition in &mut self.cluster.partitions {
            partition.start_sampling(self.now, every);
        }
    }

    fn is_stalled_for_good(&self) -> bool {
        let shared = &self.cluster.shared;
        shared.fabric.has_outages()
            && shared.flow_control != FlowControl::None
            && self.links_stalled_for_good().next().is_some()
    }

    fn waits(&self) -> Vec<String> {
        let topology = &self.cluster.shared.fabric.topology;
        let names = self
            .links_stalled_for_good()
            .map(|link| topology.link_name(link));
        names
            .map(|name| format!("{name} is paused by a NIC that does not drain its receive buffer"))
            .collect()
    }

    fn finish(mut self, is_cut_short: bool) -> Result<Traffic> {
        self.catch_up()?;
        if let Some(every) = self.sample_interval {
            self.cluster
                .collected
                .traffic
                .check_samples(self.now, every)?;
            self.cluster.sample_before(self.now);
            self.cluster
                .collected
                .traffic
                .check_samples(self.now, every)?;
        }
        for id in self.connections.all.ids() {
            self.connections.free(&mut self.cluster, id);
        }
        let mut traffic = totals::add_up(&mut self.cluster, self.now)?;
        traffic.queue_pairs_per_nic = self.connections.queue_pairs.most();
        traffic.check_bytes(is_cut_short)?;
        Ok(traffic)
    }

    fn largest_unit(&self, _: StreamShape, _: bool) -> Bytes {
        self.cluster.shared.fabric.scenario.transport.mtu
    }
}
