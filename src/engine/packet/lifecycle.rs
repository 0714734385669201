//! Opens connections in their partitions, moves them to new paths, and frees them.

use super::cluster::Cluster;
use super::connection::{ArrivalRate, Fetcher, InnerConnection, ReassemblyId, Receiver, Sender};
use super::directory::{End, Entry, Nics};
use super::link::Conditions;
use super::partition::{Origin, Shared};
use super::partitioning::{PartitionId, Side};
use super::priorities::Priority;
use super::routing::{Address, Cursor, ListedPath, PathChooser, PathStart};
use crate::engine::messages::{ConnectionId, Request};
use crate::engine::traffic::{Observation, QueuePairs, Tally, self_check_failed};
use crate::error::Result;
use crate::event::Arena;
use crate::fabric::{Fabric, Paths};
use crate::topology::{DeviceId, Ends, LinkId};
use crate::units::{Duration, Instant};
use petgraph::Direction;
use petgraph::visit::EdgeRef;
use smallvec::SmallVec;
use std::collections::VecDeque;

/// Keeps a bound on arrivals below the truth, whatever the rounding of packet times.
const BOUND_MARGIN: f64 = 0.999;
/// Closed connections are checked once their list has this length, or twice its last.
const FIRST_SWEEP: usize = 64;

/// Where a connection's messages enter and leave the partitions.
#[derive(Debug, Clone, Copy)]
pub(super) struct Placement {
    pub(super) from: PartitionId,
    pub(super) origin: Origin,
    pub(super) to: PartitionId,
    pub(super) reassembly: ReassemblyId,
}

/// What only the main loop knows of a connection.
pub(super) struct Connection {
    pub(super) ends: Ends,
    /// `None` if no link lies between the ends.
    pub(super) placement: Option<Placement>,
    /// Without links, messages are still delivered in order, so the next is no earlier than this.
    pub(super) last_delivery: Instant,
    /// The share of packets that the worst path loses.
    pub(super) path_loss: f64,
    /// The paths, indexed by `Packet::path`. An old path stays, since packets may still be on it.
    fabric_paths: SmallVec<[ListedPath; 1]>,
    node_paths: SmallVec<[ListedPath; 2]>,
    /// `None` inside a node.
    observation: Option<Box<Observation>>,
}

impl Connection {
    /// Lists a path inside a node, unless the path has no links.
    fn list_in_node(&mut self, shared: &mut Shared<'_>, links: &[LinkId]) -> Option<Cursor> {
        if links.is_empty() {
            return None;
        }
        let path = shared.paths.add(&shared.partitioning, links);
        self.node_paths.push(path);
        Some(path.start)
    }

    /// Lists those of the paths that are new, and returns the start of each.
    fn list_in_fabric(
        &mut self,
        shared: &mut Shared<'_>,
        paths: &Paths,
    ) -> SmallVec<[PathStart; 2]> {
        let mut starts = SmallVec::new();
        for path in paths {
            let ports = path
                .links
                .iter()
                .map(|&link| shared.partitioning.port_of(link));
            let is_same = |known: &ListedPath| shared.paths.ports(known.start).eq(ports.clone());
            let index = self
                .fabric_paths
                .iter()
                .position(is_same)
                .unwrap_or_else(|| {
                    let listed = shared.paths.add(&shared.partitioning, &path.links);
                    self.fabric_paths.push(listed);
                    self.fabric_paths.len() - 1
                });
            starts.push(PathStart {
                path: index as u16,
                cursor: self.fabric_paths[index].start,
            });
        }
        starts
    }
}

#[derive(Default)]
pub(super) struct Connections {
    /// Each connection has the id of its entry in the directory.
    pub(super) all: Arena<ConnectionId, Connection>,
    opened: u64,
    /// A closed connection stays until its last acknowledgement and its last duplicate have ended.
    closed: Vec<ConnectionId>,
    sweep_at: usize,
    pub(super) queue_pairs: QueuePairs,
}

impl Connections {
    pub(super) fn open(
        &mut self,
        cluster: &mut Cluster<'_>,
        request: Request,
    ) -> Result<ConnectionId> {
        let id = self.all.next_id();
        let run = cluster.shared.key;
        let mut entry = Entry {
            number: self.opened,
            class: Priority::LOWEST,
            nics: None,
            hash: request.name.routing_hash(run),
            loss_key: request.name.loss_key(run, request.opening),
            messages: VecDeque::new(),
        };
        let mut connection = Connection {
            ends: request.ends,
            placement: None,
            last_delivery: Instant::START,
            path_loss: 0.0,
            fabric_paths: SmallVec::new(),
            node_paths: SmallVec::new(),
            observation: None,
        };
        match request.ends.nics {
            None => open_in_node(cluster, id, &mut connection, request)?,
            Some(nics) => {
                let nics = <[DeviceId; 2]>::from(nics);
                open_between_nics(cluster, id, &mut connection, &mut entry, request, nics)?;
                let count = cluster.shared.fabric.scenario.transport.queue_pairs;
                self.queue_pairs.add(request.name, nics, count);
            }
        }
        self.opened += 1;
        cluster.shared.directory.insert(entry);
        Ok(self.all.insert(connection))
    }

    pub(super) fn close(&mut self, cluster: &mut Cluster<'_>, id: ConnectionId, now: Instant) {
        if let Some(Nics { receiver, .. }) = cluster.shared.directory[id].nics {
            cluster.partitions[receiver.partition].receivers[receiver.id].closed_at = now;
        }
        self.closed.push(id);
    }

    /// Frees the closed connections that nothing refers to. No partition is within a window.
    pub(super) fn sweep(&mut self, cluster: &mut Cluster<'_>) {
        if self.closed.len() < self.sweep_at.max(FIRST_SWEEP) {
            return;
        }
        for id in std::mem::take(&mut self.closed) {
            if is_over(cluster, id) {
                self.free(cluster, id);
            } else {
                self.closed.push(id);
            }
        }
        self.sweep_at = 2 * self.closed.len();
    }

    pub(super) fn free(&mut self, cluster: &mut Cluster<'_>, id: ConnectionId) {
        let connection = self.all.remove(id);
        let entry = cluster.shared.directory.remove(id);
        for path in connection
            .fabric_paths
            .into_iter()
            .chain(connection.node_paths)
        {
            cluster.shared.paths.remove(path);
        }
        let Some(placement) = connection.placement else {
            return;
        };
        let mut tally = cluster.partitions[placement.to]
            .reassemblies
            .close(placement.reassembly);
        let source = &mut cluster.partitions[placement.from];
        match placement.origin {
            Origin::Inner(inner) => drop(source.inner_connections.remove(inner)),
            Origin::Nic(sender) => {
                let sender = source.senders.remove(sender);
                tally.packets = sender.packets_sent();
                tally.recoveries = sender.recoveries;
                let receivers = &mut cluster.partitions[placement.to].receivers;
                receivers.remove(entry.nics().receiver.id);
            }
        }
        let traffic = &mut cluster.collected.traffic;
        if let Some(observation) = connection.observation
            && tally.packets > 0
            && traffic.wants_observations()
        {
            traffic.observations.push(Observation {
                tally,
                ..*observation
            });
        }
    }

    /// The hosts' routing tables have changed, so each sender takes the paths that now work.
    pub(super) fn reroute(&mut self, cluster: &mut Cluster<'_>) {
        for id in self.all.ids() {
            reroute(cluster, id, &mut self.all[id]);
        }
    }
}

/// The data, feedback and notices between a connection's NICs.
pub(super) fn packets_under_way(cluster: &Cluster<'_>, nics: &Nics) -> u64 {
    let sender = &cluster.partitions[nics.sender.partition].senders[nics.sender.id];
    let receiver = &cluster.partitions[nics.receiver.partition].receivers[nics.receiver.id];
    (sender.under_way + receiver.under_way) as u64
}

/// Whether nothing will refer to a closed connection again, but for a check of its timer.
fn is_over(cluster: &Cluster<'_>, id: ConnectionId) -> bool {
    let Some(nics) = &cluster.shared.directory[id].nics else {
        return true;
    };
    let sender = &cluster.partitions[nics.sender.partition].senders[nics.sender.id];
    packets_under_way(cluster, nics) == 0 && !sender.is_waiting_to_send && !sender.is_busy()
}

fn reroute(cluster: &mut Cluster<'_>, id: ConnectionId, connection: &mut Connection) {
    let entry = &cluster.shared.directory[id];
    let Some(Nics { sender, receiver }) = entry.nics else {
        return;
    };
    let tables = &cluster.tables[Side::Hosts as usize];
    match &mut cluster.partitions[sender.partition].senders[sender.id].paths {
        PathChooser::Switches => {}
        PathChooser::Entropy(entropies) => {
            entropies.keep_to_planes(
                tables
                    .next_links(sender.address.device, receiver.address.device)
                    .len(),
            );
        }
        PathChooser::RoundRobin { paths, .. } => {
            let working =
                tables.working_paths([sender.address.device, receiver.address.device], entry.hash);
            if !working.is_empty() {
                *paths = connection.list_in_fabric(&mut cluster.shared, &working);
            }
        }
    }
}

fn inner_links(
    fabric: &Fabric<'_>,
    ends: Ends,
    [from, to]: [DeviceId; 2],
) -> Result<SmallVec<[LinkId; 4]>> {
    let links = fabric.inner_links(from, to);
    links.ok_or_else(|| fabric.topology.no_route(ends))
}

fn open_in_node(
    cluster: &mut Cluster<'_>,
    id: ConnectionId,
    connection: &mut Connection,
    request: Request,
) -> Result<()> {
    let fabric = cluster.shared.fabric;
    let ends = request.ends;
    let links = inner_links(fabric, ends, [ends.from, ends.to])?;
    let Some(path) = connection.list_in_node(&mut cluster.shared, &links) else {
        return Ok(());
    };
    let home = cluster.shared.partitioning.of_device(ends.from);
    let partition = &mut cluster.partitions[home];
    partition
        .ports
        .expect_sources(cluster.shared.partitioning.port_of(links[0]));
    let reassembly = (partition.reassemblies).open(id, arrival_rate(fabric, &links, ends.to));
    let limits = fabric.connection_limits(ends, &[], request.allowance);
    let inner = InnerConnection::new(id, path, reassembly, limits, fabric.scenario.transport.mtu);
    connection.placement = Some(Placement {
        from: home,
        origin: Origin::Inner(partition.inner_connections.insert(inner)),
        to: home,
        reassembly,
    });
    Ok(())
}

fn open_between_nics(
    cluster: &mut Cluster<'_>,
    id: ConnectionId,
    connection: &mut Connection,
    entry: &mut Entry,
    request: Request,
    nics @ [exit, entrance]: [DeviceId; 2],
) -> Result<()> {
    let shared = &mut cluster.shared;
    let fabric = shared.fabric;
    let ends = request.ends;
    let tables = &cluster.tables[Side::Hosts as usize];
    let paths = tables.paths(nics, entry.hash);
    if paths.is_empty() {
        return Err(fabric.topology.no_route(ends));
    }
    let fetch_links = inner_links(fabric, ends, [ends.from, exit])?;
    let store_links = inner_links(fabric, ends, [entrance, ends.to])?;
    let [from, to] = nics.map(|device| shared.partitioning.of_device(device));
    if [from, to].map(|end| shared.partitioning.windows.side_of(end)) != [Side::Hosts; 2] {
        return Err(self_check_failed(
            "a connection ends at a switch that only forwards",
        ));
    }

    // A switch that sums has one link to each device that it talks to.
    let joins_nics = nics
        .iter()
        .all(|&device| fabric.topology.graph[device].node.is_some());
    let chooser = PathChooser::hop_by_hop(fabric.scenario, entry.hash).filter(|_| joins_nics);
    let chooser = chooser.unwrap_or_else(|| {
        PathChooser::round_robin(connection.list_in_fabric(shared, &paths), entry.hash)
    });
    let limits = fabric.connection_limits(ends, &paths, request.allowance);
    let line_rate = fabric.line_rate(exit, entrance);
    let mut sender = Sender::new(fabric, id, ends, limits, line_rate, chooser);
    if let PathChooser::Entropy(entropies) = &mut sender.paths
        && tables.version() > 0
    {
        entropies.keep_to_planes(tables.next_links(exit, entrance).len());
    }
    sender.fetcher = (connection.list_in_node(shared, &fetch_links))
        .map(|path| Fetcher::new(fabric, &fetch_links, path, line_rate, limits.window));
    if let Some(&first) = fetch_links.first() {
        cluster.partitions[from]
            .ports
            .expect_sources(shared.partitioning.port_of(first));
    }
    let sender = cluster.partitions[from].senders.insert(sender);

    let target = &mut cluster.partitions[to];
    let reassembly = (target.reassemblies).open(id, arrival_rate(fabric, &store_links, entrance));
    let receiver = target.receivers.insert(Receiver::new(
        &fabric.scenario.transport,
        id,
        reassembly,
        connection.list_in_node(shared, &store_links),
        target.granters.open(fabric, nics, shared.key),
    ));

    entry.class = shared.priorities.of_job(request.name.job);
    entry.nics = Some(Nics {
        sender: End {
            address: Address::of(fabric, exit),
            partition: from,
            id: sender,
        },
        receiver: End {
            address: Address::of(fabric, entrance),
            partition: to,
            id: receiver,
        },
    });
    connection.placement = Some(Placement {
        from,
        origin: Origin::Nic(sender),
        to,
        reassembly,
    });
    connection.path_loss = worst_loss(fabric, &paths);
    connection.observation = Some(Box::new(observation(fabric, ends, &paths)));
    let traffic = &mut cluster.collected.traffic;
    traffic.limits.add(limits);
    traffic.worst_path_loss = traffic.worst_path_loss.max(connection.path_loss);
    Ok(())
}

/// How fast packets can come over the last of some links in a node. If there are none, the packets
/// come over the fabric links into `receiver`.
fn arrival_rate(fabric: &Fabric<'_>, node_links: &[LinkId], receiver: DeviceId) -> ArrivalRate {
    let mut bytes_per_s = 0.0;
    // The last packet of a message may be short.
    let mut burst = 1;
    if let Some(&last) = node_links.last() {
        bytes_per_s = fabric.rate(last).0;
    } else {
        let edges = fabric
            .topology
            .graph
            .edges_directed(receiver, Direction::Incoming);
        for edge in edges.filter(|edge| edge.weight().kind.is_fabric()) {
            bytes_per_s += fabric.rate(edge.id()).0;
            burst += 1;
            if Conditions::at(fabric, edge.id(), Instant::START).has_varying_delay {
                // Packets that were held up arrive all at once.
                bytes_per_s = f64::INFINITY;
            }
        }
    }
    let packet_s = fabric.scenario.transport.mtu.0 as f64 / bytes_per_s;
    ArrivalRate {
        packet_time: Duration::from_seconds(BOUND_MARGIN * packet_s).saturating_sub(Duration(1)),
        burst,
    }
}

fn worst_loss(fabric: &Fabric<'_>, paths: &Paths) -> f64 {
    let mut worst = 0.0f64;
    for path in paths {
        let impairments = path.links.iter().flat_map(|&link| fabric.impairments(link));
        let kept: f64 = impairments
            .map(|(_, impairment)| 1.0 - impairment.packet_loss())
            .product();
        worst = worst.max(1.0 - kept);
    }
    worst
}

fn observation(fabric: &Fabric<'_>, ends: Ends, paths: &Paths) -> Observation {
    let mut observation = Observation::new(fabric, ends, Tally::default());
    for path in paths {
        for &link in &path.links {
            let (pool, _) = fabric.port_of(link);
            match observation
                .links
                .iter_mut()
                .find(|(known, _)| *known == pool)
            {
                Some((_, share)) => *share += path.share as f32,
                None => observation.links.push((pool, path.share as f32)),
            }
        }
    }
    observation
}
