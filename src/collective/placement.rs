//! Which GPUs each job gets.

use crate::error::{Error, Result};
use crate::event::{Key, Purpose};
use crate::scenario::{Placement, Scenario};
use rand::seq::SliceRandom;

/// For each workload, its ranks in order. Random placement shuffles whole nodes, as a scheduler would.
pub(crate) fn place(scenario: &Scenario, key: Key) -> Result<Vec<Vec<u32>>> {
    let per_node = scenario.node.gpus;
    let named = |workload: &crate::scenario::Workload| match (&workload.ranks, &workload.nodes) {
        (Some(ranks), _) => Some(ranks.0.clone()),
        (_, Some(nodes)) => Some(
            nodes
                .0
                .iter()
                .flat_map(|node| node * per_node..(node + 1) * per_node)
                .collect(),
        ),
        _ => None,
    };
    let mut is_taken = vec![false; scenario.gpus() as usize];
    scenario
        .workloads
        .iter()
        .filter_map(named)
        .flatten()
        .for_each(|rank| is_taken[rank as usize] = true);

    let mut placed = Vec::new();
    for (index, workload) in (0u32..).zip(&scenario.workloads) {
        let is_free = |rank: &u32| workload.gpus.is_none() || !is_taken[*rank as usize];
        let mut ranks =
            named(workload).unwrap_or_else(|| (0..scenario.gpus()).filter(is_free).collect());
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
            ranks
                .iter()
                .for_each(|&rank| is_taken[rank as usize] = true);
        }
        placed.push(ranks);
    }
    Ok(placed)
}
