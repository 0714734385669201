//! What a GPU holds.

use super::chunks::Chunk;
use super::pipeline::Turn;

use super::shape::ELEMENT_BYTES;
use super::{Grid, Team};
use crate::scenario::Training;
use serde::Serialize;

/// Adam's two moments and the master weight, at 32 bits each.
const OPTIMIZER_BYTES: f64 = 12.0;

/// In bytes, on one GPU.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub(crate) struct Memory {
    pub(crate) weights: f64,
    pub(crate) gradients: f64,
    pub(crate) optimizer: f64,
    /// At their peak; zero where the model is only a count of parameters.
    pub(crate) activations: f64,
}

impl Memory {
    pub(super) fn of_stage(
        workload: &Training,
        grid: &Grid,
        chunks: &[&Chunk],
        turns: impl Iterator<Item = Turn>,
    ) -> Self {
        let whole: f64 = chunks.iter().flat_map(|chunk| chunk.parameters).sum();
        let held = |sharded_from: u32| {
            if workload.zero >= sharded_from {
                shard(grid, chunks)
            } else {
                whole
            }
        };
        // Under ZeRO-3 the layer at work and the next are whole.
        let layer = |chunk: &&Chunk| {
            Some(chunk.parameters.iter().sum::<f64>() / f64::from(chunk.layers?.max(1)))
        };
        let gathered = 2.0 * chunks.iter().filter_map(layer).fold(0.0, f64::max);
        let (mut kept, mut activations) = (0.0, 0.0f64);
        for turn in turns {
            let chunk = chunks[turn.chunk as usize].activations;
            kept += if turn.is_forward {
                chunk.kept
            } else {
                -chunk.kept
            };
            activations = activations.max(kept + chunk.passing);
        }
        Self {
            weights: ELEMENT_BYTES * (held(3) + gathered).min(whole),
            gradients: held(2) * ELEMENT_BYTES.max(f64::from(workload.gradient_bits) / 8.0),
            optimizer: held(1) * OPTIMIZER_BYTES,
            activations,
        }
    }

    pub(crate) fn total(&self) -> f64 {
        self.weights + self.gradients + self.optimizer + self.activations
    }

    /// What an update moves: it reads and writes the optimizer's state, reads and clears a gradient, writes a weight.
    pub(super) fn update_traffic(&self) -> f64 {
        self.optimizer / OPTIMIZER_BYTES * (2.0 * OPTIMIZER_BYTES + 3.0 * ELEMENT_BYTES)
    }
}

/// A GPU's share of a stage's parameters, when its replicas divide them.
fn shard(grid: &Grid, chunks: &[&Chunk]) -> f64 {
    let [dense, experts] =
        [Team::Replicas, Team::ExpertReplicas].map(|team| f64::from(grid.size(team)));
    chunks
        .iter()
        .map(|chunk| chunk.parameters[0] / dense + chunk.parameters[1] / experts)
        .sum()
}
