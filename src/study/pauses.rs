//! Follows pauses back to where they start. Pauses spread against the traffic, so the search goes
//! with it, from a paused link to the most paused link that leaves its far end.

use crate::engine::Traffic;
use crate::fabric::Fabric;
use crate::topology::{DeviceId, DeviceKind, LinkId, Topology};
use crate::units::{Duration, Instant};
use petgraph::Direction;
use petgraph::visit::EdgeRef;
use std::cmp::Reverse;
use std::ops::Range;

/// A link passes pauses on if it is paused for this share of the time of the link before it.
const LEAST_SHARE: f64 = 0.25;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// A NIC that does not drain as fast as its link.
    Nic(DeviceId),
    /// A link that is not paused itself, and is given more than it can carry.
    Overloaded(LinkId),
}

impl Origin {
    pub(crate) fn name(self, topology: &Topology) -> String {
        match self {
            Self::Nic(nic) => topology.name(nic),
            Self::Overloaded(link) => topology.link_name(link),
        }
    }
}

/// Of some links, the one that was paused longest within some time, unless none was.
pub(crate) fn longest(
    fabric: &Fabric<'_>,
    traffic: &Traffic,
    links: impl Iterator<Item = LinkId>,
    time: &Range<Instant>,
) -> Option<(LinkId, Duration)> {
    let paused = links.map(|link| (link, traffic.paused(fabric, link, time)));
    let longest = paused.max_by_key(|&(link, paused)| (paused, Reverse(link)));
    longest.filter(|&(_, paused)| paused > Duration::ZERO)
}

/// Where the pauses of a link start, within some time.
pub(crate) fn origin(
    fabric: &Fabric<'_>,
    traffic: &Traffic,
    mut link: LinkId,
    time: &Range<Instant>,
) -> Origin {
    let topology = &fabric.topology;
    let mut passed = vec![topology.ends(link).0];
    loop {
        let (_, device) = topology.ends(link);
        let is_nic = topology.graph[device].kind == DeviceKind::Nic;
        if is_nic && !topology.nics_forward {
            return Origin::Nic(device);
        }
        passed.push(device);
        let edges = topology.graph.edges(device);
        let onward =
            edges.filter(|edge| edge.weight().kind.is_fabric() && !passed.contains(&edge.target()));
        let onward = onward.map(|edge| edge.id());
        let least_s = LEAST_SHARE * traffic.paused(fabric, link, time).seconds();
        match longest(fabric, traffic, onward.clone(), time) {
            Some((next, paused)) if paused.seconds() >= least_s => link = next,
            _ if is_nic && pauses_every_link(fabric, traffic, device, time, least_s) => {
                return Origin::Nic(device);
            }
            _ => {
                let busy_s = |link: LinkId| traffic.link_bytes[link.index()] / fabric.rate(link).0;
                let busiest = onward.max_by(|&one, &other| busy_s(one).total_cmp(&busy_s(other)));
                return Origin::Overloaded(busiest.unwrap_or(link));
            }
        }
    }
}

/// Whether a NIC that forwards has paused every link into it. An overloaded link behind the NIC
/// does not pause the neighbour that it leads to.
fn pauses_every_link(
    fabric: &Fabric<'_>,
    traffic: &Traffic,
    nic: DeviceId,
    time: &Range<Instant>,
    least_s: f64,
) -> bool {
    let edges = fabric
        .topology
        .graph
        .edges_directed(nic, Direction::Incoming);
    let links = edges
        .filter(|edge| edge.weight().kind.is_fabric())
        .map(|edge| edge.id());
    let mut used = links.filter(|link| traffic.link_bytes[link.index()] > 0.0);
    used.all(|link| traffic.paused(fabric, link, time).seconds() >= least_s)
}
