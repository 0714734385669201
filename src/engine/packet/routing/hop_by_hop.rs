//! How one partition's devices pick among the ports that begin a shortest path.

use crate::engine::messages::ConnectionId;
use crate::engine::packet::directory::PerConnection;
use crate::engine::packet::link::{PortId, Ports};
use crate::engine::packet::partition::{Context, Shared};
use crate::event::{Key, Purpose};
use crate::fabric::Fabric;
use crate::scenario::Routing;
use crate::topology::DeviceId;
use crate::units::Instant;
use petgraph::visit::EdgeRef;
use rustc_hash::FxHashMap;

/// A NIC, or a switch that sums, as routing sees it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Address {
    pub(crate) device: DeviceId,
    /// The one switch that the NIC hangs from, or else `device`. Other switches route by this alone.
    leaf: DeviceId,
}

impl Address {
    pub(crate) fn of(fabric: &Fabric<'_>, device: DeviceId) -> Self {
        let graph = &fabric.topology.graph;
        let mut cables = graph
            .edges(device)
            .filter(|edge| edge.weight().kind.is_fabric());
        // While a NIC's own cable is down, the routes to it differ from those to its neighbours.
        let leaf = match (cables.next(), cables.next()) {
            (Some(only), None) if !fabric.has_outages() && graph[only.target()].node.is_none() => {
                only.target()
            }
            _ => device,
        };
        Self { device, leaf }
    }
}

/// Where a packet is, and which NIC or leaf it is for.
type Heading = (DeviceId, DeviceId);

/// What a device sees of a packet when it picks the port.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Choice {
    pub(crate) at: DeviceId,
    pub(crate) to: Address,
    pub(crate) connection: ConnectionId,
    pub(crate) hash: Key,
    pub(crate) entropy: u16,
    pub(crate) hop: i16,
    pub(crate) is_feedback: bool,
}

/// A run of `NextHops::ports`.
#[derive(Debug, Clone, Copy)]
struct Group {
    start: u32,
    len: u32,
}

#[derive(Default)]
pub(crate) struct NextHops {
    /// The version of the tables that `groups` follows.
    version: u64,
    groups: FxHashMap<Heading, Group>,
    /// Most destinations share a few groups, and each group is stored once.
    distinct: FxHashMap<Vec<PortId>, Group>,
    ports: Vec<PortId>,
    /// Each connection has a turn of its own, since with one turn for the switch, connections that
    /// arrive in step would each keep to one link.
    turns: PerConnection<Heading, u32>,
    /// The turn at which each switch starts its next new connection.
    first_turns: FxHashMap<DeviceId, u32>,
}

impl NextHops {
    #[inline(always)]
    fn group(&mut self, cx: &Context<'_, '_>, at: DeviceId, to: Address) -> Group {
        let heading = (at, if at == to.leaf { to.device } else { to.leaf });
        match self.groups.get(&heading) {
            Some(&group) if self.version == cx.tables.version() => group,
            _ => self.find_group(cx, heading, to.device),
        }
    }

    #[cold]
    fn find_group(&mut self, cx: &Context<'_, '_>, heading: Heading, to: DeviceId) -> Group {
        let Context { shared, tables, .. } = *cx;
        if self.version != tables.version() {
            self.version = tables.version();
            self.groups.clear();
            self.turns.clear();
        }
        let links = tables.next_links(heading.0, to).into_iter();
        let ports = links.map(|link| shared.partitioning.port_of(link));
        let entry = self.distinct.entry(ports.collect());
        let group = *entry.or_insert_with_key(|ports| {
            let start = self.ports.len() as u32;
            self.ports.extend(ports);
            let len = ports.len() as u32;
            Group { start, len }
        });
        self.groups.insert(heading, group);
        group
    }

    #[inline(always)]
    pub(crate) fn choose(
        &mut self,
        cx: &Context<'_, '_>,
        ports: &Ports<'_>,
        now: Instant,
        packet: Choice,
    ) -> PortId {
        let group = self.group(cx, packet.at, packet.to);
        let settings = &cx.shared.fabric.scenario.fabric;
        let index = if group.len == 1 {
            0
        } else if settings.routing == Routing::Entropy {
            hash_entropy(packet, settings.planes, group.len)
        } else {
            self.take_turn(cx.shared, ports, now, group, packet)
        };
        self.ports[(group.start + index) as usize]
    }

    /// Under spraying and adaptive routing, returns the index of a port in its group.
    #[inline(never)]
    fn take_turn(
        &mut self,
        shared: &Shared<'_>,
        ports: &Ports<'_>,
        now: Instant,
        Group { start, len }: Group,
        packet: Choice,
    ) -> u32 {
        let group = &self.ports[start as usize..][..len as usize];
        let scenario = shared.fabric.scenario;
        let heading = (packet.at, packet.to.device);
        let first_turn = || {
            let identity = shared.fabric.topology.identity(packet.at);
            let key = shared.key.purpose(Purpose::Routing).with(identity);
            let turn = self.first_turns.entry(packet.at).or_insert(key.0 as u32);
            *turn = turn.wrapping_add(1);
            *turn % len
        };
        let turn = (self.turns).entry(&shared.directory, packet.connection, heading, first_turn);
        let mut choice = *turn;
        if scenario.fabric.routing == Routing::Adaptive {
            // Among ports with equal backlogs, this takes the next in turn.
            let packet_bytes = scenario.transport.mtu.0;
            let backlog = |&index: &u32| ports[group[index as usize]].backlog(now, packet_bytes);
            let in_turn = (choice..len).chain(0..choice);
            choice = in_turn.min_by_key(backlog).unwrap_or(choice);
        }
        *turn = if choice + 1 == len { 0 } else { choice + 1 };
        choice
    }
}

/// An entropy names its plane, and every later hop hashes it. Feedback repeats the entropy of the
/// packet that it answers.
#[inline(always)]
fn hash_entropy(packet: Choice, planes: u32, ways: u32) -> u32 {
    if packet.hop == 0 && planes > 1 {
        return u32::from(packet.entropy) % planes % ways;
    }
    let hop = u32::from(packet.hop as u16) << 1 | u32::from(packet.is_feedback);
    packet
        .hash
        .with_pair(packet.entropy.into(), hop)
        .below(ways as usize) as u32
}
