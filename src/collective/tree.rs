//! Pipelined trees: slices are summed on the way up, and the result is copied on the way down.

use super::layout::Island;
use super::schedule::{Actor, Need, Pieces, Stream};
use super::span::{Cut, Span};
use super::{Call, Choice, Lane, Layout, Merge, Schedule};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

#[derive(Debug, Clone, Copy)]
pub(super) struct Edge {
    pub(super) child: Actor,
    pub(super) parent: Actor,
}

/// What each actor must wait for before it has a slice.
pub(super) type Waits = FxHashMap<Actor, SmallVec<[Need; 3]>>;

/// The parent of `node` in one of NCCL's two binary trees. Every node is a leaf in one of them, or
/// nearly.
pub(crate) fn parent(tree: u32, node: u32, nodes: u32) -> Option<u32> {
    if tree == 0 {
        parent_in_first_tree(node, nodes)
    } else if nodes.is_multiple_of(2) {
        let mirrored = nodes - 1 - node;
        parent_in_first_tree(mirrored, nodes).map(|up| nodes - 1 - up)
    } else {
        let shifted = (node + nodes - 1) % nodes;
        parent_in_first_tree(shifted, nodes).map(|up| (up + 1) % nodes)
    }
}

/// A node's lowest set bit is its height, and node 0 is the root.
fn parent_in_first_tree(node: u32, nodes: u32) -> Option<u32> {
    if node == 0 {
        return None;
    }
    let bit = 1 << node.trailing_zeros();
    let without_bit = node ^ bit;
    let in_full_tree = without_bit | (bit << 1);
    Some(if in_full_tree < nodes {
        in_full_tree
    } else {
        without_bit
    })
}

/// How many buffers the busiest node sends into the two trees, each of which carries half of one.
pub(super) fn busiest_load(nodes: u32) -> f64 {
    let mut edges = vec![0u32; nodes as usize];
    for tree in 0..2 {
        for node in 0..nodes {
            if let Some(up) = parent(tree, node, nodes) {
                edges[node as usize] += 1;
                edges[up as usize] += 1;
            }
        }
    }
    f64::from(edges.into_iter().max().unwrap_or(0)) / 2.0
}

/// The most edges from a leaf to a root.
pub(super) fn depth(nodes: u32) -> u32 {
    let up = |&node: &u32| parent_in_first_tree(node, nodes);
    let ancestors = |node: u32| std::iter::successors(up(&node), up).count() as u32;
    (0..nodes).map(ancestors).max().unwrap_or(0)
}

/// Adds a chain in each island, and two trees between the islands' gates, on each channel.
pub(super) fn build(schedule: &mut Schedule, layout: &Layout, call: Call, choice: Choice) {
    let trees = choice.trees;
    for channel in 0..choice.channels {
        let heads: Vec<Actor> = layout
            .islands
            .iter()
            .map(|island| island.entry(channel))
            .collect();
        for tree in 0..trees {
            let mut edges: Vec<Edge> = layout
                .islands
                .iter()
                .flat_map(|island| chain(island, channel))
                .collect();
            edges.extend(between(&heads, tree));
            let cut = Cut {
                span: Span::whole(call.size),
                part: channel * trees + tree,
                parts: choice.channels * trees,
            };
            let lane = Lane::of_tree(channel, tree);
            add_tree(schedule, &edges, lane, cut, choice, &Waits::default());
        }
    }
}

/// The edges that chain an island's members, with the channel's gate at the top.
pub(super) fn chain(island: &Island, channel: u32) -> Vec<Edge> {
    let order = island.order_from(channel, island.entry(channel));
    order
        .windows(2)
        .map(|pair| Edge {
            child: pair[1],
            parent: pair[0],
        })
        .collect()
}

/// The edges of one of the two binary trees over the islands' heads.
pub(super) fn between(heads: &[Actor], tree: u32) -> Vec<Edge> {
    let mut edges = Vec::new();
    for (node, &child) in (0..).zip(heads) {
        if let Some(up) = parent(tree, node, heads.len() as u32) {
            edges.push(Edge {
                child,
                parent: heads[up as usize],
            });
        }
    }
    edges
}

/// The streams of a tree that arrive at one actor.
#[derive(Clone, Default)]
struct Incoming {
    from_children: SmallVec<[u32; 3]>,
    from_parent: Option<u32>,
}

/// Adds a stream up and a stream down each edge. `inputs` is what some actors wait for to have a
/// slice of their own. Returns what those actors wait for to have a slice of the result.
pub(super) fn add_tree(
    schedule: &mut Schedule,
    edges: &[Edge],
    lane: Lane,
    cut: Cut,
    choice: Choice,
    inputs: &Waits,
) -> Waits {
    let mut incoming = vec![Incoming::default(); schedule.actors() as usize];
    for (up, edge) in (schedule.next_stream()..).step_by(2).zip(edges) {
        let down = up + 1;
        incoming[edge.parent as usize].from_children.push(up);
        incoming[edge.child as usize].from_parent = Some(down);
    }
    let waits_for_sum = |actor: Actor| {
        let mut waits = inputs.get(&actor).cloned().unwrap_or_default();
        for &up in &incoming[actor as usize].from_children {
            waits.push(Need::follows(up, 0));
        }
        waits
    };
    let waits_for_result = |actor: Actor| match incoming[actor as usize].from_parent {
        Some(down) => smallvec![Need::follows(down, 0)],
        // The root's sum is the result.
        None => waits_for_sum(actor),
    };
    let stream = |from: Actor, to: Actor, merge: Merge| {
        Stream::new(from, lane, choice.slices, Pieces::Slices { to, cut, merge })
    };
    for &Edge { child, parent } in edges {
        let up = stream(child, parent, Merge::Add).needing(waits_for_sum(child));
        schedule.add_pipelined(up, choice);
        let down = stream(parent, child, Merge::Copy).needing(waits_for_result(parent));
        schedule.add_pipelined(down, choice);
    }
    inputs
        .keys()
        .map(|&actor| (actor, waits_for_result(actor)))
        .collect()
}
