//! A transformer's matrices and parameters, whole or as one of `tp` GPUs holds them.

use crate::scenario::{Family, Latent, Transformer};

/// Weights and activations have 16 bits.
pub(super) const ELEMENT_BYTES: f64 = 2.0;

/// A token takes two FLOPs for each weight on the way forward, and four on the way back.
pub(super) const FLOPS_PER_WEIGHT: f64 = 6.0;
/// The Llama family rounds its MLP's width up to a multiple of this.
const LLAMA_WIDTH_MULTIPLE: u32 = 256;

/// A count of parameters. Routed experts are counted apart, because other GPUs share them.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Parameters {
    pub(super) dense: f64,
    pub(super) experts: f64,
}

impl Parameters {
    pub(super) fn dense(dense: f64) -> Self {
        Self {
            dense,
            experts: 0.0,
        }
    }

    pub(super) fn parts(self) -> [f64; 2] {
        [self.dense, self.experts]
    }

    pub(super) fn total(self) -> f64 {
        self.dense + self.experts
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Matrix {
    pub(super) inputs: f64,
    pub(super) outputs: f64,
}

impl Matrix {
    pub(super) fn new(inputs: f64, outputs: f64) -> Self {
        Self { inputs, outputs }
    }

    pub(super) fn weights(&self) -> f64 {
        self.inputs * self.outputs
    }
}

/// The attention or the MLP of a layer.
#[derive(Debug, Clone)]
pub(super) struct Block {
    /// The matrices that fan out from the hidden size.
    pub(super) opening: Vec<Matrix>,
    /// The matrix that leads back to it.
    pub(super) closing: Matrix,
}

impl Block {
    pub(super) fn matrices(&self) -> impl Iterator<Item = &Matrix> {
        self.opening.iter().chain([&self.closing])
    }

    pub(super) fn weights(&self) -> f64 {
        self.matrices().map(Matrix::weights).sum()
    }
}

/// A model's sizes on one of `tp` GPUs. With a `tp` of 1 they are the whole model's.
#[derive(Debug, Clone, Copy)]
pub(super) struct Shape<'a> {
    pub(super) model: &'a Transformer,
    pub(super) sequence: f64,
    pub(super) tp: f64,
    /// The GPUs that split each routed expert.
    pub(super) expert_tp: f64,
    pub(super) mtp_layers: u32,
}

impl Shape<'_> {
    pub(super) fn is_gpt(&self) -> bool {
        self.model.family == Family::Gpt
    }

    pub(super) fn hidden(&self) -> f64 {
        self.model.hidden.into()
    }

    pub(super) fn heads(&self) -> f64 {
        f64::from(self.model.heads) / self.tp
    }

    pub(super) fn value_size(&self) -> f64 {
        self.model
            .head_size
            .unwrap_or(self.model.hidden / self.model.heads)
            .into()
    }

    pub(super) fn key_size(&self) -> f64 {
        let rotary_size = self.model.latent.map_or(0, |latent| latent.rotary_size);
        self.plain_key_size() + f64::from(rotary_size)
    }

    /// A head's key, without the rotary part that latent attention adds.
    fn plain_key_size(&self) -> f64 {
        self.model.key_size.map_or(self.value_size(), f64::from)
    }

    /// The elements of a token's keys and values. GPUs that outnumber the key-value heads hold
    /// copies.
    pub(super) fn kv_width(&self) -> f64 {
        let kv_heads = (f64::from(self.model.kv_heads()) / self.tp).max(1.0);
        kv_heads * (self.key_size() + self.value_size())
    }

    pub(super) fn blocks(&self) -> f64 {
        self.model.blocks().into()
    }

    /// The mean number of experts that compute for a token.
    pub(super) fn top_k(&self) -> f64 {
        let picks = f64::from(self.model.top_k.unwrap_or(0));
        picks * self.experts() / self.router().outputs.max(1.0)
    }

    pub(super) fn router(&self) -> Matrix {
        let identity_experts = f64::from(self.model.identity_experts.unwrap_or(0));
        Matrix::new(self.hidden(), self.experts() + identity_experts)
    }

    pub(super) fn experts(&self) -> f64 {
        self.model.experts.unwrap_or(0).into()
    }

    pub(super) fn attention(&self) -> Block {
        let hidden = self.hidden();
        let queries = self.heads() * self.key_size();
        let opening = match self.model.latent {
            None => vec![Matrix::new(hidden, queries + self.kv_width())],
            Some(latent) => {
                let kv_rank = f64::from(latent.kv_rank);
                let query_rank = latent.query_rank.map(f64::from);
                let head_width = self.plain_key_size() + self.value_size();
                let mut opening = Vec::from_iter(query_rank.map(|rank| Matrix::new(hidden, rank)));
                opening.extend([
                    Matrix::new(hidden, kv_rank + f64::from(latent.rotary_size)),
                    Matrix::new(query_rank.unwrap_or(hidden), queries),
                    Matrix::new(kv_rank, self.heads() * head_width),
                ]);
                opening
            }
        };
        Block {
            opening,
            closing: Matrix::new(self.heads() * self.value_size(), hidden),
        }
    }

    /// Attention's opening matrices: those down to a low rank, and those up to the heads.
    pub(super) fn split_opening<'b>(&self, attention: &'b Block) -> (&'b [Matrix], &'b [Matrix]) {
        let down = |latent: Latent| 1 + usize::from(latent.query_rank.is_some());
        attention
            .opening
            .split_at(self.model.latent.map_or(0, down))
    }

    /// The matrix that joins a hidden state with the next token's embedding, for multi-token
    /// prediction.
    pub(super) fn mtp_projection(&self) -> Matrix {
        Matrix::new(2.0 * self.hidden(), self.hidden() / self.tp)
    }

    /// The parameters of a multi-token prediction module's projection matrix, the norms of its two
    /// inputs, and the norm before the output head.
    pub(super) fn mtp_parameters(&self) -> f64 {
        self.mtp_projection().weights() + 3.0 * self.norm_parameters()
    }

    /// One of `parts` of an MLP.
    fn mlp(&self, width: u32, parts: f64) -> Block {
        let width = f64::from(width) / parts;
        let is_gated = self.model.gated.unwrap_or(!self.is_gpt());
        // A gated MLP opens with two matrices, which are multiplied as one.
        let opened = if is_gated { 2.0 * width } else { width };
        Block {
            opening: vec![Matrix::new(self.hidden(), opened)],
            closing: Matrix::new(width, self.hidden()),
        }
    }

    fn mlp_width(&self) -> u32 {
        let hidden = self.model.hidden;
        match self.model.mlp_width {
            Some(width) => width,
            None if self.is_gpt() => 4 * hidden,
            None => (8 * hidden / 3).next_multiple_of(LLAMA_WIDTH_MULTIPLE),
        }
    }

    /// The MLP that every token passes: a dense layer's, or the shared experts, which may have no
    /// width.
    pub(super) fn dense_mlp(&self, has_experts: bool) -> Block {
        if has_experts {
            self.mlp(self.model.shared_width.unwrap_or(0), self.tp)
        } else {
            self.mlp(self.mlp_width(), self.tp)
        }
    }

    pub(super) fn expert(&self) -> Block {
        self.mlp(
            self.model.expert_width.unwrap_or(self.mlp_width()),
            self.expert_tp,
        )
    }

    pub(super) fn head(&self) -> Matrix {
        Matrix {
            inputs: self.hidden(),
            outputs: f64::from(self.model.vocab) / self.tp,
        }
    }

    pub(super) fn is_tied(&self) -> bool {
        self.model.tied_embeddings.unwrap_or(self.is_gpt())
    }

    /// A block's weights, and in the GPT family its biases.
    fn block_parameters(&self, block: &Block) -> f64 {
        let weights = block.weights();
        if self.is_gpt() && weights > 0.0 {
            let biases: f64 = block.matrices().map(|matrix| matrix.outputs).sum();
            weights + biases
        } else {
            weights
        }
    }

    /// A layer norm has a scale and a bias, and an RMS norm only a scale.
    pub(super) fn norm_parameters(&self) -> f64 {
        if self.is_gpt() {
            2.0 * self.hidden()
        } else {
            self.hidden()
        }
    }

    pub(super) fn embedding_parameters(&self) -> f64 {
        let positions = match self.model.positions {
            Some(positions) => f64::from(positions),
            None if self.is_gpt() => self.sequence,
            None => 0.0,
        };
        self.head().weights() + positions * self.hidden()
    }

    /// A layer's parameters, with all of its routed experts.
    pub(super) fn layer_parameters(&self, has_experts: bool) -> Parameters {
        let experts = if has_experts { self.experts() } else { 0.0 };
        let attention = self.block_parameters(&self.attention());
        let mlp = self.block_parameters(&self.dense_mlp(has_experts));
        let norms = 2.0 * self.norm_parameters();
        let latent_norms = match self.model.latent {
            Some(latent) => f64::from(latent.kv_rank + latent.query_rank.unwrap_or(0)),
            None => 0.0,
        };
        let router = f64::from(has_experts) * self.router().weights();
        Parameters {
            dense: self.blocks() * (attention + mlp + norms + latent_norms) + router,
            experts: experts * self.block_parameters(&self.expert()),
        }
    }

    pub(super) fn parameters(&self) -> f64 {
        let layers: f64 = (0..self.model.layers + self.mtp_layers)
            .flat_map(|layer| self.layer_parameters(self.model.has_experts(layer)).parts())
            .sum();
        let head = if self.is_tied() {
            0.0
        } else {
            self.head().weights()
        };
        let mtp = f64::from(self.mtp_layers) * self.mtp_parameters();
        self.embedding_parameters() + layers + self.norm_parameters() + head + mtp
    }

    /// Twice the keys that a mean query sees, which without a window is the sequence.
    pub(super) fn attention_span(&self, layer: u32) -> f64 {
        let window = self.model.window_of(layer).map_or(self.sequence, f64::from);
        let window = window.min(self.sequence);
        window * (2.0 - window / self.sequence)
    }

    /// The FLOPs of causal attention's two products, for one token in the forward pass.
    pub(super) fn attention_flops(&self, layer: u32) -> f64 {
        self.attention_span(layer) * self.heads() * (self.key_size() + self.value_size())
    }

    /// The FLOPs of both passes without recomputation, as Megatron-LM counts them.
    pub(super) fn flops_per_token(&self) -> f64 {
        let layers: f64 = (0..self.model.layers + self.mtp_layers)
            .map(|layer| self.layer_flops(layer))
            .sum();
        let head = self.head().weights();
        let mtp = f64::from(self.mtp_layers) * (self.mtp_projection().weights() + head);
        layers + FLOPS_PER_WEIGHT * (head + mtp)
    }

    fn layer_flops(&self, layer: u32) -> f64 {
        let has_experts = self.model.has_experts(layer);
        let per_block = self.attention().weights() + self.dense_mlp(has_experts).weights();
        let mut weights = self.blocks() * per_block;
        if has_experts {
            weights += self.top_k() * self.expert().weights();
        }
        // Attention too takes twice as much on the way back.
        FLOPS_PER_WEIGHT * weights + 3.0 * self.blocks() * self.attention_flops(layer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transformer::builtin;

    const SEQUENCE: f64 = 2048.0;

    fn whole(model: &Transformer) -> Shape<'_> {
        Shape {
            model,
            sequence: SEQUENCE,
            tp: 1.0,
            expert_tp: 1.0,
            mtp_layers: 0,
        }
    }

    #[test]
    fn built_in_models_have_their_published_sizes() {
        let counts = [
            ("GPT-3", 174_604_259_328.0),
            ("llama-3-8B", 8_030_261_248.0),
            ("llama3-70b", 70_553_706_496.0),
            ("Llama 3.1 405B", 405_853_388_800.0),
            ("mixtral", 46_702_792_704.0),
            // Without its 14,848 router biases, which no gradient trains.
            ("deepseek-v3", 671_026_404_352.0),
        ];
        for (name, count) in counts {
            let model = builtin::find(name).unwrap();
            assert_eq!(whole(&model).parameters(), count, "{name}");
        }
        assert_eq!(builtin::find("llama3"), None);
    }

    #[test]
    fn flops_follow_the_closed_form() {
        let model = builtin::find("gpt3").unwrap();
        let layers = 96.0;
        let hidden = 12_288.0;
        let want =
            layers * (72.0 * hidden * hidden + 6.0 * SEQUENCE * hidden) + 6.0 * hidden * 50_257.0;
        assert_eq!(whole(&model).flops_per_token(), want);
    }
}
