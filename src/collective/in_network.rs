//! Reduction in switches: NVLS in a node's scale-up switch, and SHARP in the fabric's.

use super::layout::Island;
use super::schedule::{Actor, Cut, Need, Pieces, Span, Stream, Switch};
use super::tree::{self, Edge, Waits, add_tree};
use super::{Call, Choice, Lane, Layout, Merge, Schedule};
use crate::error::{Error, Result};
use crate::scenario::{Algorithm, Op};
use crate::topology::{DeviceId, Topology};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

pub(super) fn build(
    schedule: &mut Schedule,
    topology: &Topology,
    layout: &Layout,
    call: Call,
    choice: Choice,
) -> Result<()> {
    let buffer = Span::whole(call.size);
    let hub = |island: &Island| {
        let switch = island.switch.filter(|_| choice.reduces_in_hubs)?;
        Some(schedule.add_switch(Switch {
            device: switch,
            beside: Some(island.members[0]),
        }))
    };
    let hubs: Vec<Option<Actor>> = layout.islands.iter().map(hub).collect();
    // What a member contributes to an all-gather, and gets from a reduce-scatter, is its part of each slice.
    let cut = |member: u32, is_share: bool| {
        if is_share {
            Cut {
                span: buffer,
                part: member,
                parts: layout.members(),
            }
        } else {
            Cut::all(buffer)
        }
    };
    let spokes = || {
        layout
            .islands
            .iter()
            .zip(&hubs)
            .filter_map(|(island, hub)| Some((island, (*hub)?)))
    };
    let spokes = || {
        spokes().flat_map(|(island, hub)| island.members.iter().map(move |&member| (member, hub)))
    };

    let mut inputs = Waits::default();
    for (member, hub) in spokes() {
        let is_gather = call.op == Op::AllGather;
        let pieces = Pieces::Slices {
            to: hub,
            cut: cut(member, is_gather),
            merge: if is_gather { Merge::Copy } else { Merge::Add },
        };
        let stream = schedule.add_pipelined(
            Stream::new(member, Lane::Direct, choice.slices, pieces),
            choice,
        );
        inputs
            .entry(hub)
            .or_default()
            .push(Need::follows(stream, 0));
    }

    let mut results = if layout.islands.len() == 1 {
        inputs.clone()
    } else {
        Waits::default()
    };
    let trees = if choice.algorithm == Algorithm::NvlsTree {
        2
    } else {
        1
    };
    let parts = if layout.islands.len() == 1 && hubs[0].is_some() {
        0
    } else {
        choice.channels * trees
    };
    for (channel, tree) in (0..parts).map(|part| (part / trees, part % trees)) {
        let heads: Vec<Actor> = layout
            .islands
            .iter()
            .zip(&hubs)
            .map(|(island, hub)| hub.unwrap_or(island.entry(channel)))
            .collect();
        let mut edges = match choice.algorithm {
            _ if heads.len() == 1 => Vec::new(),
            Algorithm::NvlsTree => tree::between(&heads, tree),
            _ => aggregation_tree(schedule, topology, layout, &heads, channel)?,
        };
        let chained = layout
            .islands
            .iter()
            .zip(&hubs)
            .filter(|(_, hub)| hub.is_none());
        edges.extend(chained.flat_map(|(island, _)| tree::chain(island, channel)));
        let (lane, cut) = (
            Lane::of_tree(channel, tree),
            Cut {
                span: buffer,
                part: channel * trees + tree,
                parts,
            },
        );
        for (actor, waits) in add_tree(schedule, &edges, lane, cut, choice, &inputs) {
            results.entry(actor).or_default().extend(waits);
        }
    }

    for (member, hub) in spokes() {
        let pieces = Pieces::Slices {
            to: member,
            cut: cut(member, call.op == Op::ReduceScatter),
            merge: Merge::Copy,
        };
        schedule.add_pipelined(
            Stream::new(hub, Lane::Direct, choice.slices, pieces)
                .needing(results[&hub].iter().copied()),
            choice,
        );
    }
    Ok(())
}

/// The tree under the lowest switch that has all of a channel's NICs below it.
fn aggregation_tree(
    schedule: &mut Schedule,
    topology: &Topology,
    layout: &Layout,
    heads: &[Actor],
    channel: u32,
) -> Result<Vec<Edge>> {
    let graph = &topology.graph;
    let nics: Vec<DeviceId> = layout
        .islands
        .iter()
        .map(|island| island.gate(channel).nic)
        .collect();
    let is_above = |upper: DeviceId, lower: DeviceId| {
        graph[upper].node.is_none() && graph[upper].kind > graph[lower].kind
    };
    let mut root = nics[0];
    let parents = loop {
        let above: Vec<DeviceId> = graph
            .neighbors(root)
            .filter(|&next| is_above(next, root))
            .collect();
        root = *above.get(channel as usize % above.len().max(1)).ok_or_else(|| {
            Error::setting(
                "algorithm",
                "reduction in the network needs a switch above all ranks; use a fat-tree or rails",
            )
        })?;
        let (mut parents, mut frontier) = (FxHashMap::default(), VecDeque::from([root]));
        while let Some(upper) = frontier.pop_front() {
            let below = graph.neighbors(upper).filter(|&next| is_above(upper, next));
            for lower in below {
                parents.entry(lower).or_insert_with(|| {
                    frontier.push_back(lower);
                    upper
                });
            }
        }
        if nics.iter().all(|nic| parents.contains_key(nic)) {
            break parents;
        }
    };

    let (mut actors, mut edges) = (FxHashMap::default(), Vec::new());
    for (mut device, mut actor) in nics.into_iter().zip(heads.iter().copied()) {
        while let Some(&upper) = parents.get(&device) {
            let is_known = actors.contains_key(&upper);
            let parent = *actors.entry(upper).or_insert_with(|| {
                schedule.add_switch(Switch {
                    device: upper,
                    beside: None,
                })
            });
            edges.push((actor, parent));
            if is_known {
                break;
            }
            (device, actor) = (upper, parent);
        }
    }
    Ok(edges)
}
