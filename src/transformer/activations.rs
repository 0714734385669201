//! What a forward pass leaves for the backward one, counted as in Korthikanti et al. 2022 (arXiv
//! 2205.05198).

use super::layer::Layers;
use super::shape::{Block, ELEMENT_BYTES};
use crate::scenario::Recompute;

/// A layer keeps the inputs of its two norms and its two blocks.
const KEPT_INPUTS: f64 = 4.0;
/// Its two dropout masks, at a byte an element, together weigh as much as one more input.
const DROPOUT_MASKS: f64 = 1.0;
/// For each attention score, the outputs of the softmax and the dropout, and the dropout's mask.
const BYTES_PER_SCORE: f64 = 5.0;
/// The logits have 32 bits.
const BYTES_PER_LOGIT: f64 = 4.0;

/// The activations of one micro-batch in one model chunk, in bytes.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Activations {
    /// What is held from the forward pass to the backward one.
    pub(super) kept: f64,
    /// What is held only while one layer is computed again.
    pub(super) recomputed: f64,
}

impl Activations {
    pub(super) fn add_layer(&mut self, layers: &Layers<'_>, layer: u32) {
        let shape = layers.shape;
        let has_experts = shape.model.has_experts(layer);
        let input = layers.own_tokens() * layers.token_bytes();
        let masks = if shape.is_gpt() { DROPOUT_MASKS } else { 0.0 };
        let width = inner_width(&shape.attention()) + inner_width(&shape.dense_mlp(has_experts));
        let mut without_scores =
            (KEPT_INPUTS + masks) * input + layers.tokens() * width * ELEMENT_BYTES;
        if has_experts {
            // A routed token is kept on its way into an expert, and inside it.
            let [busiest_load, _] = layers.training.expert_loads();
            let width = shape.hidden() + inner_width(&shape.expert());
            without_scores += layers.routed_tokens() * busiest_load * width * ELEMENT_BYTES;
        }
        let scores = if layers.is_flash() {
            0.0
        } else {
            BYTES_PER_SCORE * layers.scores()
        };
        match layers.training.recompute_in(layer) {
            Recompute::None => self.kept += without_scores + scores,
            Recompute::Selective => {
                self.kept += without_scores;
                self.recomputed = self.recomputed.max(scores);
            }
            Recompute::Full => {
                self.kept += input;
                self.recomputed = self.recomputed.max(without_scores + scores);
            }
        }
    }

    pub(super) fn add_head(&mut self, layers: &Layers<'_>) {
        self.kept += BYTES_PER_LOGIT * layers.tokens() * layers.shape.head().outputs;
    }
}

/// The elements that a token leaves inside a block.
fn inner_width(block: &Block) -> f64 {
    let opened: f64 = block.opening.iter().map(|matrix| matrix.outputs).sum();
    opened + block.closing.inputs
}
