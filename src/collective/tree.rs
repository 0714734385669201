//! Pipelined trees: slices are summed on the way up, and the result is copied on the way down.

use super::layout::Island;
use super::schedule::{Actor, Cut, Need, Pieces, Span, Stream};
use super::{Call, Choice, Lane, Layout, Merge, Schedule};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A child and its parent.
pub(super) type Edge = (Actor, Actor);
/// What each actor must wait for before it has a slice.
pub(super) type Waits = FxHashMap<Actor, SmallVec<[Need; 3]>>;

/// The parent of `node` in one of NCCL's two binary trees. Every node is a leaf in one of them, or nearly.
pub(super) fn parent(tree: u32, node: u32, nodes: u32) -> Option<u32> {
    // A node's lowest set bit is its height, and node 0 is the root.
    let in_first = |node: u32| {
        let bit = 1 << node.trailing_zeros().min(31);
        (node > 0).then(|| {
            Some((node ^ bit) | (bit << 1))
                .filter(|&up| up < nodes)
                .unwrap_or(node ^ bit)
        })
    };
    match (tree, nodes % 2) {
        (0, _) => in_first(node),
        (_, 0) => in_first(nodes - 1 - node).map(|up| nodes - 1 - up),
        _ => in_first((node + nodes - 1) % nodes).map(|up| (up + 1) % nodes),
    }
}

/// How many buffers the busiest node sends into the two trees, and the most edges from a leaf to a root.
pub(super) fn load_and_depth(nodes: u32) -> (f64, u32) {
    let mut edges = vec![0u32; nodes as usize];
    for (node, up) in (0..2).flat_map(|tree| {
        (0..nodes).filter_map(move |node| Some((node, parent(tree, node, nodes)?)))
    }) {
        edges[node as usize] += 1;
        edges[up as usize] += 1;
    }
    let depth =
        |node| std::iter::successors(Some(node), |&node| parent(0, node, nodes)).count() as u32 - 1;
    (
        f64::from(edges.into_iter().max().unwrap_or(0)) / 2.0,
        (0..nodes).map(depth).max().unwrap_or(0),
    )
}

/// A chain in each island, and two trees between the islands' gates, on each channel.
pub(super) fn build(schedule: &mut Schedule, layout: &Layout, call: Call, choice: Choice) {
    let trees = if layout.islands.len() > 1 { 2 } else { 1 };
    for (channel, tree) in
        (0..choice.channels).flat_map(|channel| (0..trees).map(move |tree| (channel, tree)))
    {
        let heads: Vec<Actor> = layout
            .islands
            .iter()
            .map(|island| island.entry(channel))
            .collect();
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
        add_tree(
            schedule,
            &edges,
            Lane::of_tree(channel, tree),
            cut,
            choice,
            &Waits::default(),
        );
    }
}

/// Towards the channel's gate.
pub(super) fn chain(island: &Island, channel: u32) -> Vec<Edge> {
    island
        .order_from(channel, island.entry(channel))
        .windows(2)
        .map(|pair| (pair[1], pair[0]))
        .collect()
}

pub(super) fn between(heads: &[Actor], tree: u32) -> Vec<Edge> {
    let up = |(node, &head): (u32, &Actor)| {
        Some((
            head,
            heads[parent(tree, node, heads.len() as u32)? as usize],
        ))
    };
    (0..).zip(heads).filter_map(up).collect()
}

/// Adds a stream up and a stream down each edge. `inputs` is what some actors wait for to have a slice of their own;
/// returns what those wait for to have a slice of the result.
pub(super) fn add_tree(
    schedule: &mut Schedule,
    edges: &[Edge],
    lane: Lane,
    cut: Cut,
    choice: Choice,
    inputs: &Waits,
) -> Waits {
    let first = schedule.next_stream();
    // By actor, the streams that come up to it and the one that comes down.
    let mut ends = vec![(SmallVec::<[u32; 3]>::new(), None); schedule.actors() as usize];
    for (up, &(child, parent)) in (first..).step_by(2).zip(edges) {
        ends[parent as usize].0.push(up);
        ends[child as usize].1 = Some(up + 1);
    }
    let waits = |actor: Actor, merge: Merge| -> SmallVec<[Need; 3]> {
        match &ends[actor as usize] {
            (_, Some(down)) if merge == Merge::Copy => {
                [Need::follows(*down, 0)].into_iter().collect()
            }
            (ups, _) => {
                let own = inputs.get(&actor).into_iter().flatten().copied();
                own.chain(ups.iter().map(|&up| Need::follows(up, 0)))
                    .collect()
            }
        }
    };
    for &(child, parent) in edges {
        for (from, to, merge) in [(child, parent, Merge::Add), (parent, child, Merge::Copy)] {
            let stream = Stream::new(from, lane, choice.slices, Pieces::Slices { to, cut, merge });
            schedule.add_pipelined(stream.needing(waits(from, merge)), choice);
        }
    }
    inputs
        .keys()
        .map(|&actor| (actor, waits(actor, Merge::Copy)))
        .collect()
}
