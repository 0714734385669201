//! What a forward pass leaves for the backward one, counted as in Korthikanti et al. 2022 (arXiv 2205.05198).

use super::layer::Layers;
use super::shape::{Block, ELEMENT_BYTES};
use crate::scenario::Recompute;

/// Of one micro-batch in one run of layers, in bytes.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Activations {
    /// From the forward pass to the backward one.
    pub(super) kept: f64,
    /// While one layer is computed again.
    pub(super) passing: f64,
}

impl Activations {
    pub(super) fn add_layer(&mut self, layers: &Layers<'_>, has_experts: bool) {
        let (shape, input) = (layers.shape, layers.own_tokens() * layers.token_bytes());
        let width = |block: Block| {
            block
                .opening
                .iter()
                .map(|matrix| matrix.outputs)
                .sum::<f64>()
                + block.closing.inputs
        };
        let routed = if has_experts {
            shape.top_k() * layers.workload.expert_loads()[0]
        } else {
            0.0
        };
        let inside = width(shape.attention())
            + width(shape.dense_mlp(has_experts))
            + routed * width(shape.expert());
        // The inputs of two norms and two blocks, the dropout masks, and each routed token's way in and out.
        let between = if shape.is_gpt() { 5.0 } else { 4.0 } + 2.0 * routed;
        let but_scores = between * input + layers.tokens() * inside * ELEMENT_BYTES;
        let scores = if layers.is_flash() {
            0.0
        } else {
            5.0 * layers.scores()
        };
        let (kept, passing) = match layers.workload.recompute {
            Recompute::None => (but_scores + scores, 0.0),
            Recompute::Selective => (but_scores, scores),
            Recompute::Full => (input, but_scores + scores),
        };
        *self = Self {
            kept: self.kept + kept,
            passing: self.passing.max(passing),
        };
    }

    /// The logits have 32 bits.
    pub(super) fn add_head(&mut self, layers: &Layers<'_>) {
        self.kept += 4.0 * layers.tokens() * layers.shape.head().outputs;
    }
}
