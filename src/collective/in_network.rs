//! Reduction in switches: NVLS in a node's scale-up switch, and SHARP in the fabric's.

use super::schedule::{Actor, Need, Pieces, Stream, Switch};
use super::span::{Cut, Span};
use super::tree::{self, Edge, Waits, add_tree};
use super::{Call, Choice, Lane, Layout, Merge, Schedule};
use crate::error::{Error, Result};
use crate::scenario::{Algorithm, Op};
use crate::topology::{DeviceId, Topology};
use rustc_hash::FxHashMap;
use std::collections::{VecDeque, hash_map::Entry};

pub(super) fn build(
    schedule: &mut Schedule,
    topology: &Topology,
    layout: &Layout,
    call: Call,
    choice: Choice,
) -> Result<()> {
    let buffer = Span::whole(call.size);
    let hubs = add_hubs(schedule, layout, choice);
    // A member contributes only its part of each slice to an all-gather, and gets only that part
    // from a reduce-scatter.
    let share_of = |member: u32| Cut {
        span: buffer,
        part: member,
        parts: layout.members(),
    };

    let mut inputs = Waits::default();
    for (member, hub) in members_with_hubs(layout, &hubs) {
        let pieces = if call.op == Op::AllGather {
            Pieces::Slices {
                to: hub,
                cut: share_of(member),
                merge: Merge::Copy,
            }
        } else {
            Pieces::Slices {
                to: hub,
                cut: Cut::all(buffer),
                merge: Merge::Add,
            }
        };
        let stream = Stream::new(member, Lane::DIRECT, choice.slices, pieces);
        let id = schedule.add_pipelined(stream, choice);
        inputs.entry(hub).or_default().push(Need::follows(id, 0));
    }

    let has_one_hub_for_all = matches!(hubs[..], [Some(_)]);
    let results = if has_one_hub_for_all {
        inputs
    } else {
        add_trees(schedule, topology, layout, &hubs, buffer, choice, &inputs)?
    };

    for (member, hub) in members_with_hubs(layout, &hubs) {
        let cut = if call.op == Op::ReduceScatter {
            share_of(member)
        } else {
            Cut::all(buffer)
        };
        let pieces = Pieces::Slices {
            to: member,
            cut,
            merge: Merge::Copy,
        };
        let stream = Stream::new(hub, Lane::DIRECT, choice.slices, pieces);
        schedule.add_pipelined(stream.needing(results[&hub].iter().copied()), choice);
    }
    Ok(())
}

/// Makes an actor of each scale-up switch that sums. Returns each island's, if it has one.
fn add_hubs(schedule: &mut Schedule, layout: &Layout, choice: Choice) -> Vec<Option<Actor>> {
    let mut hubs = vec![None; layout.islands.len()];
    for (island, hub) in layout.islands.iter().zip(&mut hubs) {
        if choice.reduces_in_hubs
            && let Some(device) = island.switch
        {
            let beside = Some(island.members[0]);
            *hub = Some(schedule.add_switch(Switch { device, beside }));
        }
    }
    hubs
}

/// Each member whose island has a hub, with that hub.
fn members_with_hubs(
    layout: &Layout,
    hubs: &[Option<Actor>],
) -> impl Iterator<Item = (u32, Actor)> {
    let islands = layout.islands.iter().zip(hubs);
    islands
        .filter_map(|(island, &hub)| Some((island, hub?)))
        .flat_map(|(island, hub)| island.members.iter().map(move |&member| (member, hub)))
}

/// Adds every channel's trees, which join the hubs and a chain in each island that has none.
/// Returns what each hub waits for to have a slice of the result.
fn add_trees(
    schedule: &mut Schedule,
    topology: &Topology,
    layout: &Layout,
    hubs: &[Option<Actor>],
    buffer: Span,
    choice: Choice,
    inputs: &Waits,
) -> Result<Waits> {
    let trees = choice.trees;
    let islands = || layout.islands.iter().zip(hubs);
    let mut results = Waits::default();
    for channel in 0..choice.channels {
        let heads: Vec<Actor> = islands()
            .map(|(island, hub)| hub.unwrap_or(island.entry(channel)))
            .collect();
        for tree in 0..trees {
            let mut edges = if heads.len() == 1 {
                Vec::new()
            } else if choice.algorithm == Algorithm::NvlsTree {
                tree::between(&heads, tree)
            } else {
                aggregation_tree(schedule, topology, layout, &heads, channel)?
            };
            for (island, hub) in islands() {
                if hub.is_none() {
                    edges.extend(tree::chain(island, channel));
                }
            }
            let lane = Lane::of_tree(channel, tree);
            let cut = Cut {
                span: buffer,
                part: channel * trees + tree,
                parts: choice.channels * trees,
            };
            for (hub, waits) in add_tree(schedule, &edges, lane, cut, choice, inputs) {
                results.entry(hub).or_default().extend(waits);
            }
        }
    }
    Ok(results)
}

/// SHARP's tree for a channel, whose switches become actors of the schedule.
fn aggregation_tree(
    schedule: &mut Schedule,
    topology: &Topology,
    layout: &Layout,
    heads: &[Actor],
    channel: u32,
) -> Result<Vec<Edge>> {
    let nics: Vec<DeviceId> = layout
        .islands
        .iter()
        .map(|island| island.gate(channel).nic)
        .collect();
    let parents = switch_tree(topology, &nics, channel)?;
    let mut actors = FxHashMap::default();
    let mut edges = Vec::new();
    for (mut device, mut child) in nics.into_iter().zip(heads.iter().copied()) {
        // Each head climbs until it meets a switch that is in the tree already.
        while let Some(&upper) = parents.get(&device) {
            if let Some(&parent) = actors.get(&upper) {
                edges.push(Edge { child, parent });
                break;
            }
            let parent = schedule.add_switch(Switch {
                device: upper,
                beside: None,
            });
            actors.insert(upper, parent);
            edges.push(Edge { child, parent });
            device = upper;
            child = parent;
        }
    }
    Ok(edges)
}

/// Finds the lowest switch that has all the NICs below it. Returns each lower device's parent.
fn switch_tree(
    topology: &Topology,
    nics: &[DeviceId],
    channel: u32,
) -> Result<FxHashMap<DeviceId, DeviceId>> {
    let graph = &topology.graph;
    let is_above = |upper: DeviceId, lower: DeviceId| {
        graph[upper].node.is_none() && graph[upper].kind > graph[lower].kind
    };
    let mut root = nics[0];
    loop {
        let above: Vec<DeviceId> = graph
            .neighbors(root)
            .filter(|&next| is_above(next, root))
            .collect();
        if above.is_empty() {
            return Err(Error::setting(
                "algorithm",
                "in-network reduction needs a switch above all ranks; use a fat-tree or rail \
                 fabric",
            ));
        }
        root = above[channel as usize % above.len()];
        let mut parents = FxHashMap::default();
        let mut frontier = VecDeque::from([root]);
        while let Some(upper) = frontier.pop_front() {
            for lower in graph.neighbors(upper).filter(|&next| is_above(upper, next)) {
                if let Entry::Vacant(entry) = parents.entry(lower) {
                    entry.insert(upper);
                    frontier.push_back(lower);
                }
            }
        }
        if nics.iter().all(|nic| parents.contains_key(nic)) {
            return Ok(parents);
        }
    }
}
