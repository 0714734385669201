//! Puts one rank's nodes in an order in which they can run.

use super::wire::Node;
use crate::error::{Error, Result};
use rustc_hash::FxHashMap;
use std::{cmp::Reverse, collections::BinaryHeap};

const SHOWN_IN_CYCLE: usize = 8;

/// Each node with the places of those that wait for it. The file's order is kept where the dependencies allow.
pub(super) fn sort(nodes: Vec<Node>) -> Result<Vec<(Node, Vec<u32>)>> {
    let dependencies = resolve(&nodes)?;
    let mut dependents = vec![Vec::new(); nodes.len()];
    for (node, before) in (0u32..).zip(&dependencies) {
        before
            .iter()
            .for_each(|&earlier| dependents[earlier as usize].push(node));
    }
    let mut missing: Vec<usize> = dependencies.iter().map(Vec::len).collect();
    let mut ready: BinaryHeap<_> = (0..nodes.len())
        .filter(|&node| missing[node] == 0)
        .map(Reverse)
        .collect();
    let (mut places, mut placed) = (vec![0; nodes.len()], 0);
    while let Some(Reverse(node)) = ready.pop() {
        (places[node], placed) = (placed, placed + 1);
        for &next in &dependents[node] {
            missing[next as usize] -= 1;
            ready.extend((missing[next as usize] == 0).then_some(Reverse(next as usize)));
        }
    }
    if let Some(stuck) = missing.iter().position(|&count| count > 0) {
        return Err(cycle(&nodes, &dependencies, &missing, stuck));
    }
    dependents
        .iter_mut()
        .flatten()
        .for_each(|node| *node = places[*node as usize]);
    let mut sorted: Vec<_> = places
        .into_iter()
        .zip(nodes.into_iter().zip(dependents))
        .collect();
    sorted.sort_unstable_by_key(|(place, _)| *place);
    Ok(sorted.into_iter().map(|(_, entry)| entry).collect())
}

/// In a captured trace a control dependency names the caller, which may be absent, or may end after what it calls. So
/// they count only in files where all of them resolve.
fn resolve(nodes: &[Node]) -> Result<Vec<Vec<u32>>> {
    let mut by_id = FxHashMap::default();
    if let Some((_, twice)) = (0u32..)
        .zip(nodes)
        .find(|(index, node)| by_id.insert(node.id, *index).is_some())
    {
        return Err(Error::input(format!(
            "two nodes have the id {}; give each its own",
            twice.id
        )));
    }
    let heeds_control = nodes
        .iter()
        .flat_map(|node| &node.control_dependencies)
        .all(|id| by_id.contains_key(id));
    let of_node = |node: &Node| {
        let control = node
            .control_dependencies
            .iter()
            .filter(|&&id| heeds_control && id != node.id);
        let absent = |id| {
            Error::input(format!(
                "node {} depends on node {id}, which is not in the file",
                node.id
            ))
        };
        node.data_dependencies
            .iter()
            .chain(control)
            .map(|id| by_id.get(id).copied().ok_or_else(|| absent(id)))
            .collect()
    };
    nodes.iter().map(of_node).collect()
}

/// A stuck node waits for another stuck one, so following them must come round.
fn cycle(nodes: &[Node], dependencies: &[Vec<u32>], missing: &[usize], mut node: usize) -> Error {
    let (mut path, mut seen_at) = (Vec::new(), FxHashMap::default());
    while *seen_at.entry(node).or_insert(path.len()) == path.len() {
        path.push(nodes[node].id.to_string());
        node = dependencies[node]
            .iter()
            .map(|&next| next as usize)
            .find(|&next| missing[next] > 0)
            .unwrap_or(node);
    }
    let mut ids = path.split_off(seen_at[&node]);
    if ids.len() > SHOWN_IN_CYCLE {
        ids.splice(SHOWN_IN_CYCLE.., ["...".to_owned()]);
    }
    let (ids, first) = (ids.join(" -> "), nodes[node].id);
    Error::input(format!(
        "has a dependency cycle, in which each node waits for the next: {ids} -> {first}; break it"
    ))
}
