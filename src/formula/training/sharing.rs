//! A stage's groups send at the same time, so those on the same NICs divide their rate.

use crate::collective::Layout;
use crate::error::Result;
use crate::scenario::Parallelism;
use crate::topology::Topology;
use crate::units::Rate;

/// The rate between nodes that is left for `layout`, which is one of `groups`. Its last GPU stands
/// for all.
pub(super) fn outer_rate(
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
