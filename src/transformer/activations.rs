//! What a forward pass leaves for the backward one, counted as in Korthikanti et al. 2022 (arXiv
//! 2205.05198). Below 16 bits, the input of a matrix product is kept only in the narrow format.

use super::layer::Layers;
use super::shape::{Block, ELEMENT_BYTES, Matrix};
use crate::scenario::{Module, Recompute};

/// A block of attention and an MLP has two norms, and in the GPT family two dropouts.
const NORMS_PER_BLOCK: f64 = 2.0;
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
    /// Combines these activations with those of the next layer.
    pub(super) fn and(self, next: Self) -> Self {
        Self {
            kept: self.kept + next.kept,
            recomputed: self.recomputed.max(next.recomputed),
        }
    }
}

/// The bytes inside an MLP.
#[derive(Clone, Copy, Default)]
struct MlpTensors {
    /// The output of the opening product.
    opened: f64,
    /// The output of the activation function.
    activated: f64,
}

impl MlpTensors {
    fn total(self) -> f64 {
        self.opened + self.activated
    }
}

/// The bytes that one layer leaves if nothing is computed again.
struct LayerTensors {
    norm_inputs: f64,
    norm_outputs: f64,
    dropout_masks: f64,
    /// The low-rank projections of latent attention.
    latents: f64,
    queries_keys_values: f64,
    scores: f64,
    attended: f64,
    /// The dense MLP, or the shared experts.
    mlp: MlpTensors,
    /// The copies of tokens on their way into the experts.
    routed: f64,
    experts: MlpTensors,
}

impl LayerTensors {
    fn total(&self) -> f64 {
        let around = self.norm_inputs + self.norm_outputs + self.dropout_masks;
        let attention = self.latents + self.queries_keys_values + self.scores + self.attended;
        around + attention + self.mlp.total() + self.routed + self.experts.total()
    }
}

impl Layers<'_> {
    pub(super) fn layer_activations(&self, layer: u32) -> Activations {
        let tensors = self.tensors(layer);
        let total = tensors.total();
        let kept = match self.training.recompute_in(layer) {
            Recompute::None => total,
            Recompute::Selective => {
                let modules = self.recomputed_modules(layer);
                total
                    - modules
                        .map(|module| freed_by(module, &tensors))
                        .sum::<f64>()
            }
            Recompute::Operations => self.kept_by_operations(&tensors),
            Recompute::Full => self.own_tokens() * self.token_bytes(),
        };
        let recomputed = match self.training.recompute_in(layer) {
            Recompute::Full => total,
            _ => (total - kept).max(0.0),
        };
        Activations { kept, recomputed }
    }

    pub(super) fn head_activations(&self) -> Activations {
        Activations {
            kept: BYTES_PER_LOGIT * self.tokens() * self.shape.head().outputs,
            recomputed: 0.0,
        }
    }

    /// The results of attention, of the exchanges, and of every second product.
    fn kept_by_operations(&self, tensors: &LayerTensors) -> f64 {
        let attention = tensors.latents + tensors.queries_keys_values + tensors.attended;
        let exchanged = 2.0 * tensors.routed * ELEMENT_BYTES / self.gpu.element_bytes();
        tensors.norm_inputs + attention + tensors.mlp.opened / 2.0 + exchanged
    }

    fn tensors(&self, layer: u32) -> LayerTensors {
        let shape = self.shape;
        let has_experts = shape.model.has_experts(layer);
        let narrow_bytes = self.gpu.element_bytes();
        let inside = |mlp: &Block, tokens: f64| MlpTensors {
            opened: tokens * mlp.opening[0].outputs * ELEMENT_BYTES,
            activated: tokens * mlp.closing.inputs * narrow_bytes,
        };
        let between_blocks = shape.blocks() * NORMS_PER_BLOCK * self.own_tokens() * shape.hidden();
        let tokens = shape.blocks() * self.tokens();
        let attention = shape.attention();
        let opened_bytes = |matrices: &[Matrix]| {
            tokens * ELEMENT_BYTES * matrices.iter().map(|matrix| matrix.outputs).sum::<f64>()
        };
        let (down, up) = shape.split_opening(&attention);
        let [busiest_load, _] = self.training.expert_loads();
        let routed_tokens = f64::from(has_experts) * self.routed_tokens() * busiest_load;
        LayerTensors {
            norm_inputs: between_blocks * ELEMENT_BYTES,
            norm_outputs: between_blocks * narrow_bytes,
            dropout_masks: between_blocks * f64::from(shape.is_gpt()),
            latents: opened_bytes(down),
            queries_keys_values: opened_bytes(up),
            scores: f64::from(!self.is_flash()) * shape.blocks() * BYTES_PER_SCORE * self.scores(),
            attended: tokens * attention.closing.inputs * ELEMENT_BYTES,
            mlp: inside(&shape.dense_mlp(has_experts), tokens),
            routed: routed_tokens * shape.hidden() * narrow_bytes,
            experts: inside(&shape.expert(), routed_tokens),
        }
    }
}

fn freed_by(module: Module, tensors: &LayerTensors) -> f64 {
    match module {
        Module::CoreAttention => tensors.scores,
        Module::Norms => tensors.norm_outputs,
        Module::LatentProjections => tensors.queries_keys_values,
        Module::Mlp | Module::SharedExperts => tensors.mlp.total(),
        Module::ExpertActivation => tensors.experts.activated,
        Module::Experts => tensors.mlp.total() + tensors.routed + tensors.experts.total(),
    }
}
