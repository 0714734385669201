//! Which GPUs each job gets.

use crate::error::{Error, Result};
use crate::event::{Key, Purpose};
use crate::scenario::{Placement, Scenario, Workload};
use rand::seq::SliceRandom;

/// For each workload, its ranks in order. Random placement shuffles whole nodes, as a scheduler
/// would.
pub(crate) fn place(scenario: &Scenario, key: Key) -> Result<Vec<Vec<u32>>> {
    let per_node = scenario.node.gpus;
    let mut is_taken = vec![false; scenario.gpus() as usize];
    for workload in &scenario.workloads {
        for rank in named_ranks(workload, per_node).unwrap_or_default() {
            is_taken[rank as usize] = true;
        }
    }

    let mut placed = Vec::new();
    for (index, workload) in (0u32..).zip(&scenario.workloads) {
        // A job that asks for no number of GPUs runs on all of them, beside the other jobs.
        let is_free = |rank: &u32| workload.gpus.is_none() || !is_taken[*rank as usize];
        let mut ranks = named_ranks(workload, per_node)
            .unwrap_or_else(|| (0..scenario.gpus()).filter(is_free).collect());
        if workload.placement == Placement::Random {
            let mut nodes: Vec<&[u32]> = ranks
                .chunk_by(|a, b| a / per_node == b / per_node)
                .collect();
            nodes.shuffle(&mut key.purpose(Purpose::Placement).with(index).random());
            ranks = nodes.concat();
        }
        if let Some(count) = workload.gpus {
            if ranks.len() < count as usize {
                let message = format!(
                    "only {} GPUs are still free; ask for fewer, or add nodes",
                    ranks.len()
                );
                return Err(Error::setting(format!("workload.{index}.gpus"), message));
            }
            ranks.truncate(count as usize);
            for &rank in &ranks {
                is_taken[rank as usize] = true;
            }
        }
        placed.push(ranks);
    }
    Ok(placed)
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
