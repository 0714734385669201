//! Which connections cross which links, as far as an operator can tell the links apart.

use crate::engine::Observation;
use crate::fabric::Fabric;
use crate::scenario::FabricKind;
use crate::topology::{DeviceId, DeviceKind, LinkId, LinkKind};
use std::collections::BTreeMap;

/// A link, or a group of parallel links that cannot be told apart.
pub(super) struct Crossing {
    pub(super) name: String,
    /// The connections that cross it, as ascending indices into the observations.
    pub(super) connections: Vec<usize>,
}

/// Lists everything that the observed connections cross, in the order of the names.
pub(super) fn crossings(fabric: &Fabric<'_>, observations: &[&Observation]) -> Vec<Crossing> {
    // Grouping by link first saves spelling a link's name once for every connection.
    let mut by_link: BTreeMap<LinkId, Vec<usize>> = BTreeMap::new();
    for (connection, observation) in observations.iter().enumerate() {
        for &(link, _) in &observation.links {
            by_link.entry(link).or_default().push(connection);
        }
    }
    let mut by_name: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for (link, connections) in by_link {
        let name = visible_name(fabric, link);
        by_name.entry(name).or_default().extend(connections);
    }
    let mut crossings = Vec::new();
    for (name, mut connections) in by_name {
        connections.sort_unstable();
        connections.dedup();
        crossings.push(Crossing { name, connections });
    }
    crossings
}

/// Spraying hides which of several parallel links a packet took, so those links share a name, such
/// as `leaf2->spine*`.
fn visible_name(fabric: &Fabric<'_>, link: LinkId) -> String {
    let settings = &fabric.scenario.fabric;
    let topology = &fabric.topology;
    let is_sprayed =
        settings.routing.sprays() && settings.has_tiers() && settings.kind != FabricKind::Dragonfly;
    if !is_sprayed || topology.graph[link].kind == LinkKind::Access {
        return topology.link_name(link);
    }
    let name = |device: DeviceId| {
        let name = topology.name(device);
        match topology.graph[device].kind {
            DeviceKind::Switch { tier: 1.. } => {
                format!("{}*", name.trim_end_matches(|c: char| c.is_ascii_digit()))
            }
            _ => name,
        }
    };
    let (from, to) = topology.ends(link);
    format!("{}->{}", name(from), name(to))
}
