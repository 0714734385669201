//! What a GPU holds.

use super::chunks::ModelChunk;
use super::pipeline::{Part, Slot};
use super::shape::ELEMENT_BYTES;
use super::{Grid, Team};
use crate::scenario::Training;
use serde::Serialize;

/// Adam's two moments and the master weight, at 32 bits each.
const OPTIMIZER_BYTES: f64 = 12.0;

// The ZeRO stage from which the replicas divide each kind of state among themselves.
const SHARDS_OPTIMIZER: u32 = 1;
pub(super) const SHARDS_GRADIENTS: u32 = 2;
pub(super) const SHARDS_WEIGHTS: u32 = 3;

/// What one GPU holds, in bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub(crate) struct Memory {
    pub(crate) weights: f64,
    pub(crate) gradients: f64,
    pub(crate) optimizer: f64,
    /// The peak over a step. It is zero where the model is only a count of parameters.
    pub(crate) activations: f64,
}

impl Memory {
    pub(super) fn of_stage(
        training: &Training,
        grid: &Grid,
        chunks: &[&ModelChunk],
        slots: &[Slot],
    ) -> Self {
        let whole: f64 = chunks
            .iter()
            .flat_map(|chunk| chunk.parameters.parts())
            .sum();
        let held = |sharded_from: u32| {
            if training.zero >= sharded_from {
                shard(grid, chunks)
            } else {
                whole
            }
        };
        // Sharded weights and gradients are whole for the layer at work, and for one in transit.
        let gathered = 2.0 * largest_layer(chunks);
        let gradient_bytes = ELEMENT_BYTES.max(f64::from(training.gradient_bits) / 8.0);
        Self {
            weights: ELEMENT_BYTES * (held(SHARDS_WEIGHTS) + gathered).min(whole),
            gradients: gradient_bytes * (held(SHARDS_GRADIENTS) + gathered).min(whole),
            optimizer: held(SHARDS_OPTIMIZER) * OPTIMIZER_BYTES,
            activations: peak_activations(chunks, slots),
        }
    }

    /// The memory of the stage that needs most.
    pub(crate) fn fullest(stages: impl Iterator<Item = Self>) -> Self {
        let fullest = stages.max_by(|a, b| a.total().total_cmp(&b.total()));
        fullest.unwrap_or_default()
    }

    pub(crate) fn total(&self) -> f64 {
        self.weights + self.gradients + self.optimizer + self.activations
    }

    /// The bytes that an update moves. For each parameter it reads and writes the optimizer's
    /// state, reads and clears the gradient, and writes the weight.
    pub(super) fn update_traffic(&self) -> f64 {
        self.optimizer / OPTIMIZER_BYTES * (2.0 * OPTIMIZER_BYTES + 3.0 * ELEMENT_BYTES)
    }
}

/// A GPU's share of a stage's parameters, when its replicas divide them.
fn shard(grid: &Grid, chunks: &[&ModelChunk]) -> f64 {
    let replicas = f64::from(grid.size(Team::Replicas));
    let expert_replicas = f64::from(grid.size(Team::ExpertReplicas));
    chunks
        .iter()
        .map(|chunk| chunk.parameters.dense / replicas + chunk.parameters.experts / expert_replicas)
        .sum()
}

/// The parameters of a mean layer, in the chunk where that is largest.
fn largest_layer(chunks: &[&ModelChunk]) -> f64 {
    chunks
        .iter()
        .filter_map(|chunk| Some(chunk.parameters.total() / f64::from(chunk.layers?.max(1))))
        .fold(0.0, f64::max)
}

/// A forward pass leaves activations, and the matching backward pass frees them.
fn peak_activations(chunks: &[&ModelChunk], slots: &[Slot]) -> f64 {
    let mut kept = 0.0;
    let mut peak = 0.0f64;
    for slot in slots {
        let activations = chunks[slot.chunk as usize].activations;
        match slot.part {
            Part::Forward => kept += activations.kept,
            Part::Inputs => {}
            Part::Backward | Part::Weights => kept -= activations.kept,
        }
        peak = peak.max(kept + activations.recomputed);
    }
    peak
}
