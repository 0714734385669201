//! Which kinds of link each kind of parallelism sends its bytes over, on rings or directly.

use super::StageGroups;
use crate::collective::{Lane, Layout, ring_order};
use crate::error::Result;
use crate::event::Key;
use crate::fabric::{Fabric, Router};
use crate::scenario::Parallelism;
use crate::topology::{Ends, LinkId, LinkKind, Topology};
use crate::transformer::{Direction, PerKind, Program, Team};
use std::collections::{BTreeMap, BTreeSet};

/// About this many of a stage's groups, and of a group's direct senders, are looked at.
const SAMPLES: usize = 32;

type PerLinkKind = BTreeMap<LinkKind, f64>;

/// For each kind of parallelism, the share of its bytes that crosses each kind of link.
pub(super) fn shares(
    fabric: &Fabric<'_>,
    program: &Program,
    groups: &StageGroups,
) -> Result<PerKind<Vec<(LinkKind, f64)>>> {
    let mut traffic = Traffic {
        fabric,
        router: Router::new(fabric),
        crossing: PerKind::default(),
        sent: PerKind::default(),
    };
    for (number, stage) in program.stages.iter().enumerate() {
        for team in Team::ALL {
            let members = program.grid.size(team);
            let bytes = program
                .exchanges
                .iter()
                .zip(&stage.calls)
                .filter(|(exchange, _)| exchange.team == team)
                .map(|(exchange, &calls)| exchange.sent_bytes(members) * calls as f64)
                .sum();
            traffic.add(team.kind(), groups.of_team(number, team), bytes)?;
        }
        for direction in Direction::BOTH {
            // All messages have one size, so their count gives the same shares as their bytes.
            let messages = stage.sends[direction as usize] as f64;
            traffic.add(Parallelism::Pp, groups.pairs(number, direction), messages)?;
        }
    }
    Ok(PerKind::from_fn(|kind| {
        traffic.crossing[kind]
            .iter()
            .map(|(&tier, bytes)| (tier, bytes / traffic.sent[kind]))
            .collect()
    }))
}

/// Running totals of the bytes that are sent, and of those that cross each kind of link.
struct Traffic<'a> {
    fabric: &'a Fabric<'a>,
    router: Router<'a>,
    crossing: PerKind<PerLinkKind>,
    sent: PerKind<f64>,
}

impl Traffic<'_> {
    /// Counts `bytes` as sent within a mean one of `groups`.
    fn add(&mut self, kind: Parallelism, groups: &[Vec<u32>], bytes: f64) -> Result<()> {
        if groups.is_empty() || bytes <= 0.0 {
            return Ok(());
        }
        let fabric = self.fabric;
        let sampled = sample_groups(&fabric.topology, groups);
        for gpus in &sampled {
            let layout = Layout::new(fabric.scenario, &fabric.topology, gpus.to_vec())?;
            for (tier, share) in self.group_shares(&layout, kind) {
                *self.crossing[kind].entry(tier).or_default() +=
                    bytes * share / sampled.len() as f64;
            }
        }
        self.sent[kind] += bytes;
        Ok(())
    }

    /// The share of one group's connections that crosses each kind of link.
    fn group_shares(&mut self, layout: &Layout, kind: Parallelism) -> PerLinkKind {
        let lane = match kind {
            Parallelism::Pp | Parallelism::Ep => Lane::DIRECT,
            _ => Lane::of_channel(0),
        };
        let connections = connections(layout, kind);
        let share = 1.0 / connections.len() as f64;
        let mut shares = PerLinkKind::new();
        for (from, to) in connections {
            let way = layout.way(&self.fabric.topology, from, to, lane);
            let mut tiers = BTreeSet::new();
            if let Some(relay) = way.relay {
                tiers.extend(self.crossed(relay));
            }
            tiers.extend(self.crossed(way.main));
            for tier in tiers {
                *shares.entry(tier).or_default() += share;
            }
        }
        shares
    }

    /// The kinds of link on a connection's first path. The way from a GPU to its NIC is left out.
    fn crossed(&mut self, ends: Ends) -> Vec<LinkKind> {
        let topology = &self.fabric.topology;
        let kind = |link: LinkId| topology.graph[link].kind;
        let kinds = match ends.nics {
            None => {
                let links = topology.inner_path(ends.from, ends.to);
                links.map(|links| links.map(kind).collect())
            }
            Some((exit, entry)) => {
                let paths = self.router.paths(exit, entry, Key::default());
                let first = paths.into_iter().next();
                first.map(|path| path.links.into_iter().map(kind).collect())
            }
        };
        kinds.unwrap_or_default()
    }
}

/// Pairs of a sending and a receiving member that stand for a group's traffic.
fn connections(layout: &Layout, kind: Parallelism) -> Vec<(u32, u32)> {
    let members = layout.members();
    match kind {
        // A pair of pipeline neighbours lists its receiver first.
        Parallelism::Pp => vec![(1, 0)],
        Parallelism::Ep => {
            let to_others =
                |from| sample(1..members).map(move |offset| (from, (from + offset) % members));
            sample(0..members).flat_map(to_others).collect()
        }
        _ => {
            let ring = ring_order(layout, 0, false);
            let successors = ring.iter().copied().cycle().skip(1);
            ring.iter().copied().zip(successors).collect()
        }
    }
}

/// Nodes are alike, so if no group leaves its node, those of the first node stand for all.
fn sample_groups<'g>(topology: &Topology, groups: &'g [Vec<u32>]) -> Vec<&'g Vec<u32>> {
    let first_node = |gpus: &[u32]| topology.node_of(gpus[0]);
    let stays_in_node = |gpus: &Vec<u32>| {
        gpus.iter()
            .all(|&gpu| topology.node_of(gpu) == first_node(gpus))
    };
    let candidates = if groups.iter().all(stays_in_node) {
        let node = first_node(&groups[0]);
        groups
            .iter()
            .take_while(|gpus| first_node(gpus) == node)
            .count()
    } else {
        groups.len()
    };
    sample(groups[..candidates].iter()).collect()
}

/// Takes about `SAMPLES` items. The stride is odd, so that it does not fall in step with the rails.
fn sample<T>(all: impl ExactSizeIterator<Item = T>) -> impl Iterator<Item = T> {
    let stride = (all.len() / SAMPLES) | 1;
    all.step_by(stride)
}
