//! Which NIC of the scenario's node each of a host's adapters is.

use super::fabric::{Cable, End, Fabric, Host};
use super::node::Node;
use super::{Notes, commonest};
use crate::import::some_of;

/// The fabric's cables with each adapter replaced by its NIC's index, and without those of adapters that have none.
pub(super) fn assign(fabric: &Fabric, node: Option<&Node>, notes: &mut Notes) -> Vec<Cable> {
    let layouts = usual_layouts(&fabric.hosts);
    let in_order = |host: &Host| {
        // A host that lacks an adapter keeps the others on their rails.
        let places = layouts
            .iter()
            .find_map(|layout| places_by_name(host, layout));
        places.unwrap_or_else(|| (0..host.adapters.len()).map(Some).collect())
    };
    let mut rails: Vec<Vec<Option<usize>>> = fabric.hosts.iter().map(in_order).collect();
    if let Some(node) = node {
        let (names, near): (Vec<String>, _) = (
            node.nics.iter().map(|nic| nic.name.clone()).collect(),
            node.compute_nics(),
        );
        let usual = layouts.first().map_or(1, |layout| layout.len());
        let usable = if usual > near.len() {
            (0..names.len()).collect()
        } else {
            near
        };
        let spread = |place: usize| usable.get(place * usable.len().max(usual) / usual).copied();
        let mut unmatched = Vec::new();
        for (host, rails) in fabric.hosts.iter().zip(&mut rails) {
            let by_name: Vec<_> = host
                .adapters
                .iter()
                .map(|name| names.iter().position(|own| own == name))
                .collect();
            if by_name.iter().flatten().count() >= host.adapters.len().min(usable.len()).max(1) {
                *rails = by_name;
            } else if host.adapters.len() != names.len() || !host.adapters.concat().is_empty() {
                rails
                    .iter_mut()
                    .for_each(|rail| *rail = rail.and_then(spread));
                unmatched.push(&host.name);
            }
        }
        if !unmatched.is_empty() {
            let hosts = some_of(unmatched);
            notes.push(format!("assumed: adapters match the node's NICs in order, as their names differ, on {hosts}"));
        }
        let surplus = fabric
            .hosts
            .iter()
            .zip(&rails)
            .filter(|(_, rails)| rails.contains(&None));
        let surplus = some_of(surplus.map(|(host, _)| &host.name));
        if !surplus.is_empty() {
            notes.push(format!(
                "left out the adapters that the node file lacks, on {surplus}"
            ));
        }
    }
    let on_rail = |end: End| match end {
        End::Nic { host, adapter } => Some(End::Nic {
            host,
            adapter: rails[host][adapter]?,
        }),
        switch => Some(switch),
    };
    let moved = |cable: &Cable| {
        Some(Cable {
            ends: [on_rail(cable.ends[0])?, on_rail(cable.ends[1])?],
            ..*cable
        })
    };
    fabric.cables.iter().filter_map(moved).collect()
}

/// The distinct lists of adapter names on hosts that have the usual number.
fn usual_layouts(hosts: &[Host]) -> Vec<&[String]> {
    const MOST_LAYOUTS: usize = 16;
    let usual = usual_count(hosts.iter().map(|host| host.adapters.len()));
    let mut layouts: Vec<&[String]> = Vec::new();
    for host in hosts.iter().filter(|host| host.adapters.len() == usual) {
        if layouts.len() < MOST_LAYOUTS && !layouts.contains(&&host.adapters[..]) {
            layouts.push(&host.adapters);
        }
    }
    layouts
}

/// The number of NICs per host that accounts for the most NICs.
pub(super) fn usual_count(counts: impl Iterator<Item = usize>) -> usize {
    commonest(counts.flat_map(|count| std::iter::repeat_n(count, count))).unwrap_or(1)
}

fn places_by_name(host: &Host, layout: &[String]) -> Option<Vec<Option<usize>>> {
    let place = |name: &String| {
        layout
            .iter()
            .position(|known| known == name && !name.is_empty())
            .map(Some)
    };
    host.adapters.iter().map(place).collect()
}
