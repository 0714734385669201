//! Which GPUs each job gets.

use crate::error::{Error, Result};
use crate::event::{Key, Purpose};
use crate::scenario::{JobOrder, Placement, Scenario, Workload};
use crate::transformer::Grid;
use rand::seq::SliceRandom;

/// For each workload, its ranks in order.
pub(crate) fn place(scenario: &Scenario, key: Key) -> Result<Vec<Vec<u32>>> {
    let per_node = scenario.node.gpus;
    let order = JobOrder::of(&scenario.workloads);
    // The GPUs that each workload keeps from the workloads that may run beside it.
    let mut kept: Vec<Vec<u32>> = (scenario.workloads.iter())
        .map(|workload| named_ranks(workload, per_node).unwrap_or_default())
        .collect();

    let mut placed = Vec::new();
    for (index, workload) in (0u32..).zip(&scenario.workloads) {
        let mut ranks = named_ranks(workload, per_node).unwrap_or_else(|| {
            // A job that asks for no number of GPUs runs on all of them, beside the other jobs.
            let rivals = (0..kept.len()).filter(|&other| {
                workload.gpus.is_some() && order.may_overlap(index as usize, other)
            });
            free_gpus(scenario, rivals.map(|other| &kept[other][..]))
        });
        let draw = key.purpose(Purpose::Placement).with(index);
        ranks = match workload.placement {
            Placement::Packed => ranks,
            Placement::Random => shuffled(&ranks, per_node, draw),
            Placement::Fragmented => {
                shuffled(&ranks, per_node.saturating_mul(workload.fragment), draw)
            }
            Placement::Aligned => aligned(scenario, workload, &ranks)
                .map_err(|error| error.under(&format!("workload.{index}")))?,
        };
        if let Some(count) = workload.gpus {
            if ranks.len() < count as usize {
                let message = format!(
                    "only {} GPUs are still free; ask for fewer, or add nodes",
                    ranks.len()
                );
                return Err(Error::setting(format!("workload.{index}.gpus"), message));
            }
            ranks.truncate(count as usize);
            kept[index as usize].clone_from(&ranks);
        }
        placed.push(ranks);
    }
    Ok(placed)
}

fn free_gpus<'a>(scenario: &Scenario, taken: impl Iterator<Item = &'a [u32]>) -> Vec<u32> {
    let mut is_free = vec![true; scenario.gpus() as usize];
    for &gpu in taken.flatten() {
        is_free[gpu as usize] = false;
    }
    (0..scenario.gpus())
        .filter(|&gpu| is_free[gpu as usize])
        .collect()
}

/// Shuffles whole nodes or runs of them, as a scheduler would.
fn shuffled(ranks: &[u32], run_gpus: u32, draw: Key) -> Vec<u32> {
    let mut runs: Vec<&[u32]> = ranks
        .chunk_by(|a, b| a / run_gpus == b / run_gpus)
        .collect();
    runs.shuffle(&mut draw.random());
    runs.concat()
}

/// Takes from each scale-up domain as many whole blocks as it has free.
fn aligned(scenario: &Scenario, workload: &Workload, free: &[u32]) -> Result<Vec<u32>> {
    let domain = scenario.domain_gpus();
    let wanted = workload.rank_count(scenario);
    let block = match workload.training() {
        _ if wanted <= domain => wanted,
        Some(training) => Grid::new(training, wanted, domain).block_within(domain),
        None => 1,
    } as usize;
    let whole_blocks = |gpus: &'_ [u32]| gpus[..gpus.len() / block * block].to_vec();
    let node_domains = scenario.fabric.node_domains();
    let domain_of = |gpu: &u32| node_domains[(gpu / scenario.node.gpus) as usize];
    let domains = free.chunk_by(|a, b| domain_of(a) == domain_of(b));
    let ranks: Vec<u32> = domains.flat_map(whole_blocks).collect();
    if ranks.len() < wanted as usize {
        let message = format!(
            "the scale-up domains have only {} GPUs free in whole blocks of {block}, and the job \
             has {wanted}; set `gpus` to no more, or add nodes",
            ranks.len()
        );
        return Err(Error::setting("placement", message));
    }
    Ok(ranks)
}

/// The ranks that a workload asks for, by their own numbers or by their nodes'.
fn named_ranks(workload: &Workload, per_node: u32) -> Option<Vec<u32>> {
    if let Some(ranks) = &workload.ranks {
        return Some(ranks.0.clone());
    }
    let nodes = workload.nodes.as_ref()?;
    let ranks_of = |node: &u32| node * per_node..(node + 1) * per_node;
    Some(nodes.0.iter().flat_map(ranks_of).collect())
}
