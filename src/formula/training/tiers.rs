//! Which kinds of link each kind of parallelism sends its bytes over, on rings or directly.

use super::StageGroups;
use crate::collective::{Lane, Layout, ring_order};
use crate::error::Result;
use crate::event::Key;
use crate::fabric::{Fabric, Router};
use crate::scenario::Parallelism;
use crate::topology::{Ends, LinkId, LinkKind};
use crate::transformer::{Direction, PerKind, Program, Team};
use std::collections::{BTreeMap, BTreeSet};

/// Of a stage's groups, and of a group's direct senders, about this many are looked at.
const SAMPLES: usize = 32;

type Shares = BTreeMap<LinkKind, f64>;

pub(super) fn shares(
    fabric: &Fabric<'_>,
    program: &Program,
    groups: &StageGroups,
) -> Result<PerKind<Vec<(LinkKind, f64)>>> {
    let (mut router, mut crossing, mut sent) = (
        Router::new(fabric),
        PerKind::<Shares>::default(),
        PerKind::<f64>::default(),
    );
    let mut add = |kind: Parallelism, groups: Option<&Vec<Vec<u32>>>, bytes: f64| -> Result<()> {
        let Some(groups) = groups.filter(|_| bytes > 0.0) else {
            return Ok(());
        };
        // Nodes are alike, so of groups that never leave theirs the first node's will do.
        let node_of = |gpu: &u32| fabric.topology.node_of(*gpu);
        let in_nodes = groups
            .iter()
            .all(|gpus| gpus.iter().all(|gpu| node_of(gpu) == node_of(&gpus[0])));
        let in_first_node = groups
            .iter()
            .take_while(|gpus| node_of(&gpus[0]) == node_of(&groups[0][0]))
            .count();
        let sampled: Vec<&Vec<u32>> =
            sample(
                groups
                    .iter()
                    .take(if in_nodes { in_first_node } else { usize::MAX }),
            )
            .collect();
        for gpus in &sampled {
            let layout = Layout::new(fabric.scenario, &fabric.topology, gpus.to_vec())?;
            for (tier, share) in group_shares(fabric, &mut router, &layout, kind) {
                *crossing[kind].entry(tier).or_default() += bytes * share / sampled.len() as f64;
            }
        }
        sent[kind] += bytes;
        Ok(())
    };
    for (number, stage) in program.stages.iter().enumerate() {
        for team in Team::ALL {
            let own = program
                .exchanges
                .iter()
                .zip(&stage.calls)
                .filter(|(exchange, _)| exchange.team == team);
            let bytes = own.map(|(exchange, &calls)| {
                exchange.sent_bytes(program.grid.size(team)) * calls as f64
            });
            add(team.kind(), groups.teams.get(&(number, team)), bytes.sum())?;
        }
        for direction in Direction::BOTH {
            add(
                Parallelism::Pp,
                groups.pipes.get(&(number, direction)),
                stage.sends[direction as usize] as f64,
            )?;
        }
    }
    Ok(PerKind::from_fn(|kind| {
        crossing[kind]
            .iter()
            .map(|(&tier, bytes)| (tier, bytes / sent[kind]))
            .collect()
    }))
}

/// An odd stride does not fall in step with the rails.
fn sample<T>(all: impl ExactSizeIterator<Item = T>) -> impl Iterator<Item = T> {
    let stride = (all.len() / SAMPLES) | 1;
    all.step_by(stride)
}

fn group_shares(
    fabric: &Fabric<'_>,
    router: &mut Router<'_>,
    layout: &Layout,
    kind: Parallelism,
) -> Shares {
    let members = layout.members();
    let (lane, pairs): (Lane, Vec<(u32, u32)>) = match kind {
        Parallelism::Pp => (Lane::Direct, vec![(1, 0)]),
        Parallelism::Ep => {
            let to_others =
                |from| sample(1..members).map(move |offset| (from, (from + offset) % members));
            (
                Lane::Direct,
                sample(0..members).flat_map(to_others).collect(),
            )
        }
        _ => {
            let order = ring_order(layout, 0);
            (
                Lane::Channel(0),
                order
                    .iter()
                    .copied()
                    .zip(order.iter().copied().cycle().skip(1))
                    .collect(),
            )
        }
    };
    let (mut shares, share) = (Shares::new(), 1.0 / pairs.len() as f64);
    for &(from, to) in &pairs {
        let way = layout.way(&fabric.topology, from, to, lane);
        let tiers: BTreeSet<_> = way
            .relay
            .into_iter()
            .chain([way.main])
            .flat_map(|e| crossed(fabric, router, e))
            .collect();
        tiers
            .into_iter()
            .for_each(|tier| *shares.entry(tier).or_default() += share);
    }
    shares
}

/// The way from a GPU to its NIC is left out.
fn crossed(fabric: &Fabric<'_>, router: &mut Router<'_>, ends: Ends) -> Vec<LinkKind> {
    let kind = |link: LinkId| fabric.topology.graph[link].kind;
    match ends.nics {
        None => fabric
            .topology
            .inner_path(ends.from, ends.to)
            .into_iter()
            .flatten()
            .map(kind)
            .collect(),
        Some((from, to)) => router
            .paths(from, to, Key::default())
            .into_iter()
            .take(1)
            .flat_map(|path| path.links)
            .map(kind)
            .collect(),
    }
}
