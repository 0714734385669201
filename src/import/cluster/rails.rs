//! Matches each host's adapters to the NICs of the scenario's node.

use super::fabric::{Cable, End, Fabric, Host};
use super::node::Node;
use super::{Notes, commonest};
use crate::import::some_of;

/// For each adapter of one host, the index of its NIC, if the node has one for it.
type Rails = Vec<Option<usize>>;

/// The fabric's cables, with each adapter's index replaced by its NIC's. Cables of adapters that
/// have no NIC are left out.
pub(super) fn assign(fabric: &Fabric, node: Option<&Node>, notes: &mut Notes) -> Vec<Cable> {
    let layouts = usual_layouts(&fabric.hosts);
    let mut rails: Vec<Rails> = fabric
        .hosts
        .iter()
        .map(|host| rails_in_order(host, &layouts))
        .collect();
    if let Some(node) = node {
        let usual_adapters = layouts.first().map_or(1, |layout| layout.len());
        match_to_node(&fabric.hosts, node, usual_adapters, &mut rails, notes);
        note_surplus_adapters(&fabric.hosts, &rails, notes);
    }
    let on_rail = |end: End| match end {
        End::Nic { host, adapter } => Some(End::Nic {
            host,
            adapter: rails[host][adapter]?,
        }),
        End::Switch(_) => Some(end),
    };
    let on_rails = |cable: &Cable| {
        let ends = [on_rail(cable.ends[0])?, on_rail(cable.ends[1])?];
        Some(Cable { ends, ..*cable })
    };
    fabric.cables.iter().filter_map(on_rails).collect()
}

/// Numbers a host's adapters as a usual host does, so that one which lacks an adapter keeps the
/// others on their rails.
fn rails_in_order(host: &Host, layouts: &[&[String]]) -> Rails {
    layouts
        .iter()
        .find_map(|layout| rails_in_layout(host, layout))
        .unwrap_or_else(|| (0..host.adapters.len()).map(Some).collect())
}

/// The place of each of the host's adapters in `layout`, if all of them are named there.
fn rails_in_layout(host: &Host, layout: &[String]) -> Option<Rails> {
    let mut rails = Rails::new();
    for name in &host.adapters {
        if name.is_empty() {
            return None;
        }
        let place = layout.iter().position(|known| known == name)?;
        rails.push(Some(place));
    }
    Some(rails)
}

/// Matches by name where enough names agree. Otherwise it spreads the adapters evenly over the
/// node's NICs.
fn match_to_node(
    hosts: &[Host],
    node: &Node,
    usual_adapters: usize,
    rails: &mut [Rails],
    notes: &mut Notes,
) {
    let mut usable = node.compute_nics();
    if usual_adapters > usable.len() {
        usable = (0..node.nics.len()).collect();
    }
    let spread = |place: usize| {
        let index = place * usable.len().max(usual_adapters) / usual_adapters;
        usable.get(index).copied()
    };
    let mut unmatched = Vec::new();
    for (host, rails) in hosts.iter().zip(rails) {
        let by_name: Rails = host
            .adapters
            .iter()
            .map(|name| node.nics.iter().position(|nic| nic.name == *name))
            .collect();
        let matches_needed = host.adapters.len().min(usable.len()).max(1);
        let has_names = host.adapters.iter().any(|name| !name.is_empty());
        if by_name.iter().flatten().count() >= matches_needed {
            *rails = by_name;
        } else if host.adapters.len() != node.nics.len() || has_names {
            for rail in rails {
                *rail = rail.and_then(spread);
            }
            unmatched.push(&host.name);
        }
    }
    if !unmatched.is_empty() {
        let hosts = some_of(unmatched);
        notes.push(format!(
            "assumed: adapters match the node's NICs in order, as their names differ, on {hosts}"
        ));
    }
}

fn note_surplus_adapters(hosts: &[Host], rails: &[Rails], notes: &mut Notes) {
    let with_surplus = hosts
        .iter()
        .zip(rails)
        .filter(|(_, rails)| rails.contains(&None))
        .map(|(host, _)| &host.name);
    let names = some_of(with_surplus);
    if !names.is_empty() {
        notes.push(format!(
            "left out the adapters that the node file lacks, on {names}"
        ));
    }
}

/// The distinct lists of adapter names on hosts that have the usual number.
fn usual_layouts(hosts: &[Host]) -> Vec<&[String]> {
    const MAX_LAYOUTS: usize = 16;
    let usual = usual_count(hosts.iter().map(|host| host.adapters.len()));
    let mut layouts: Vec<&[String]> = Vec::new();
    for host in hosts.iter().filter(|host| host.adapters.len() == usual) {
        let layout = host.adapters.as_slice();
        if layouts.len() < MAX_LAYOUTS && !layouts.contains(&layout) {
            layouts.push(layout);
        }
    }
    layouts
}

/// The number of NICs per host that accounts for the most NICs.
pub(super) fn usual_count(counts: impl Iterator<Item = usize>) -> usize {
    let one_per_nic = counts.flat_map(|count| std::iter::repeat_n(count, count));
    commonest(one_per_nic).unwrap_or(1)
}
