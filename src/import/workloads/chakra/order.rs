//! Puts one rank's nodes in an order in which they can run.

use super::wire::Node;
use crate::error::{Error, Result};
use rustc_hash::FxHashMap;
use std::{cmp::Reverse, collections::BinaryHeap};

const SHOWN_IN_CYCLE: usize = 8;

pub(super) struct SortedNode {
    pub(super) node: Node,
    /// The places, in the sorted list, of the nodes that wait for this one.
    pub(super) dependents: Vec<u32>,
}

/// Sorts topologically. Where the dependencies allow, nodes keep the order of their recorded starts,
/// and then that of the file.
pub(super) fn sort(nodes: Vec<Node>) -> Result<Vec<SortedNode>> {
    let dependencies = resolve_dependencies(&nodes)?;
    let mut dependents = vec![Vec::new(); nodes.len()];
    for (node, before) in (0u32..).zip(&dependencies) {
        for &earlier in before {
            dependents[earlier as usize].push(node);
        }
    }

    let mut unmet: Vec<usize> = dependencies.iter().map(Vec::len).collect();
    let turn_of = |node: usize| Reverse((nodes[node].start_micros, node));
    let mut ready: BinaryHeap<_> = (0..nodes.len())
        .filter(|&node| unmet[node] == 0)
        .map(turn_of)
        .collect();
    let mut places = vec![0; nodes.len()];
    let mut next_place = 0;
    while let Some(Reverse((_, node))) = ready.pop() {
        places[node] = next_place;
        next_place += 1;
        for &dependent in &dependents[node] {
            let dependent = dependent as usize;
            unmet[dependent] -= 1;
            if unmet[dependent] == 0 {
                ready.push(turn_of(dependent));
            }
        }
    }
    if let Some(stuck) = unmet.iter().position(|&count| count > 0) {
        return Err(cycle_error(&nodes, &dependencies, &unmet, stuck));
    }

    for dependent in dependents.iter_mut().flatten() {
        *dependent = places[*dependent as usize];
    }
    let entries = nodes
        .into_iter()
        .zip(dependents)
        .map(|(node, dependents)| SortedNode { node, dependents });
    let mut sorted: Vec<_> = places.into_iter().zip(entries).collect();
    sorted.sort_unstable_by_key(|(place, _)| *place);
    let mut sorted: Vec<SortedNode> = sorted.into_iter().map(|(_, entry)| entry).collect();
    chain_streams(&mut sorted);
    Ok(sorted)
}

/// A stream runs its kernels one after another, which a captured trace does not spell out.
fn chain_streams(sorted: &mut [SortedNode]) {
    let mut latest = FxHashMap::default();
    for place in 0..sorted.len() {
        if let Some(stream) = sorted[place].node.stream()
            && let Some(before) = latest.insert(stream, place)
        {
            sorted[before].dependents.push(place as u32);
        }
    }
}

/// For each node, the indices of those that it waits for.
///
/// In a captured trace a control dependency names the caller, which may be absent, or may end after
/// what it calls. So control dependencies count only in files where all of them resolve.
fn resolve_dependencies(nodes: &[Node]) -> Result<Vec<Vec<u32>>> {
    let mut by_id = FxHashMap::default();
    for (index, node) in (0u32..).zip(nodes) {
        if by_id.insert(node.id, index).is_some() {
            return Err(Error::input(format!(
                "two nodes have the id {}; give each its own",
                node.id
            )));
        }
    }
    let uses_control = nodes
        .iter()
        .flat_map(|node| &node.control_dependencies)
        .all(|id| by_id.contains_key(id));
    let of_node = |node: &Node| {
        let control = if uses_control {
            node.control_dependencies.as_slice()
        } else {
            &[]
        };
        let control = control.iter().filter(|&&id| id != node.id);
        let index_of = |id| match by_id.get(id) {
            Some(&index) => Ok(index),
            None => Err(Error::input(format!(
                "node {} depends on node {id}, which is not in the file",
                node.id
            ))),
        };
        node.data_dependencies
            .iter()
            .chain(control)
            .map(index_of)
            .collect()
    };
    nodes.iter().map(of_node).collect()
}

/// Each stuck node waits for another stuck one, so following them from `node` must close a cycle.
fn cycle_error(
    nodes: &[Node],
    dependencies: &[Vec<u32>],
    unmet: &[usize],
    mut node: usize,
) -> Error {
    let mut path = Vec::new();
    let mut seen_at = FxHashMap::default();
    while *seen_at.entry(node).or_insert(path.len()) == path.len() {
        path.push(nodes[node].id.to_string());
        node = dependencies[node]
            .iter()
            .map(|&next| next as usize)
            .find(|&next| unmet[next] > 0)
            .unwrap_or(node);
    }
    let mut ids = path.split_off(seen_at[&node]);
    if ids.len() > SHOWN_IN_CYCLE {
        ids.truncate(SHOWN_IN_CYCLE);
        ids.push("...".to_owned());
    }
    let ids = ids.join(" -> ");
    let first = nodes[node].id;
    Error::input(format!(
        "has a dependency cycle, in which each node waits for the next: {ids} -> {first}; break it"
    ))
}
