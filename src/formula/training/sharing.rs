//! A stage's groups send at the same time, so those on the same NICs or PCIe links divide their rate.

use crate::collective::{Call, Layout};
use crate::error::Result;
use crate::fabric::Fabric;
use crate::formula::overheads::{self, Capacity};
use crate::scenario::Parallelism;
use crate::topology::{LinkId, Topology};
use crate::units::Rate;
use rustc_hash::FxHashMap;

/// Groups that make the same call at once. The first of those that are spread over most scale-up
/// domains sets the pace.
pub(super) struct SharedCall {
    pub(super) widest: Vec<u32>,
    layout: Layout,
    left: Capacity,
}

impl SharedCall {
    pub(super) fn new(fabric: &Fabric<'_>, groups: &[Vec<u32>], kind: Parallelism) -> Result<Self> {
        debug_assert!(!groups.is_empty());
        let topology = &fabric.topology;
        let widest = groups
            .iter()
            .rev()
            .max_by_key(|gpus| spread(topology, gpus));
        let widest = widest.cloned().unwrap_or_default();
        let layout = Layout::new(fabric.scenario, topology, widest.clone())?;
        Ok(Self {
            left: Capacity {
                inner_share: inner_share(fabric, &layout, groups, kind),
                outer_rate: outer_rate(topology, &layout, groups, kind)?,
            },
            layout,
            widest,
        })
    }

    /// The same messages between stages, while the `pairs` all send too.
    pub(super) fn among(mut self, topology: &Topology, pairs: &[Vec<u32>]) -> Result<Self> {
        self.left.outer_rate = outer_rate(topology, &self.layout, pairs, Parallelism::Pp)?;
        Ok(self)
    }

    pub(super) fn time_s(&self, fabric: &Fabric<'_>, call: Call) -> Result<f64> {
        overheads::time_s(fabric, &self.layout, call, self.left)
    }
}

/// How many scale-up domains a group passes through, in its order.
pub(super) fn spread(topology: &Topology, gpus: &[u32]) -> usize {
    gpus.chunk_by(|&a, &b| topology.domain_of(a) == topology.domain_of(b))
        .count()
}

/// The rate between nodes that is left for `layout`, which is one of `groups`. Its last GPU stands
/// for all.
fn outer_rate(
    topology: &Topology,
    layout: &Layout,
    groups: &[Vec<u32>],
    kind: Parallelism,
) -> Result<Rate> {
    let [_, .., last] = layout.ranks[..] else {
        return Ok(layout.outer_rate);
    };
    if layout.islands.len() == 1 {
        return Ok(layout.outer_rate);
    }
    let nics = topology.own_nics(last)?;
    let shares_a_nic = |&gpu: &u32| {
        topology.node_of(gpu) == topology.node_of(last)
            && topology
                .own_nics(gpu)
                .is_ok_and(|own| own.iter().any(|nic| nics.contains(nic)))
    };
    let crosses_fabric = |gpus: &[u32]| {
        gpus.iter()
            .any(|&gpu| topology.domain_of(gpu) != topology.domain_of(gpus[0]))
    };
    // In a pair of pipeline neighbours, the first GPU only receives.
    let first_sender = if kind == Parallelism::Pp { 1 } else { 0 };
    let sharers = groups
        .iter()
        .filter(|gpus| gpus[first_sender..].iter().any(shares_a_nic) && crosses_fabric(gpus))
        .count();
    let gates = &layout.island(layout.members() - 1).gates;
    let whole: f64 = gates.iter().map(|gate| topology.nic_rate(gate.nic).0).sum();
    Ok(Rate(layout.outer_rate.0.min(whole / sharers as f64)))
}

/// The share of its rate within a node that is left for `layout`. Without scale-up links, the groups
/// meet on the PCIe switches' uplinks and between the sockets.
fn inner_share(
    fabric: &Fabric<'_>,
    layout: &Layout,
    groups: &[Vec<u32>],
    kind: Parallelism,
) -> f64 {
    let topology = &fabric.topology;
    let Some(&last) = layout.ranks.last().filter(|_| !layout.is_scale_up()) else {
        return 1.0;
    };
    // Each link of a group's paths in that node, with the share of a GPU's bytes that takes the path.
    let paths = |gpus: &[u32]| {
        let is_here = |gpu: &&u32| topology.node_of(**gpu) == topology.node_of(last);
        let local = Vec::from_iter(gpus.iter().filter(is_here).map(|&gpu| topology.gpu(gpu)));
        // Experts send to every peer, and all others to the next in a ring.
        let peers = if kind == Parallelism::Ep {
            local.len().saturating_sub(1)
        } else {
            1
        };
        let mut links = Vec::new();
        for (place, &from) in local.iter().enumerate() {
            let targets = local.iter().cycle().skip(place + 1).take(peers);
            let path = targets
                .filter_map(|&to| topology.inner_path(from, to))
                .flatten();
            links.extend(path.map(|link| (link, 1.0 / peers as f64)));
        }
        links
    };
    let mut loads: FxHashMap<LinkId, f64> = FxHashMap::default();
    for (link, share) in groups.iter().flat_map(|gpus| paths(gpus)) {
        *loads.entry(link).or_default() += share;
    }
    let alone = layout.inner_rate.0 * layout.inner_efficiency(&fabric.scenario.tuning);
    let share = |(link, _)| fabric.healthy_rate(link).0 / loads[&link] / alone;
    paths(&layout.ranks)
        .into_iter()
        .map(share)
        .fold(1.0, f64::min)
}
