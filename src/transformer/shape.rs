//! A transformer's matrices and parameters, whole or as one of `tp` GPUs holds them.

use crate::scenario::{Family, Transformer};

/// Weights and activations have 16 bits.
pub(super) const ELEMENT_BYTES: f64 = 2.0;

#[derive(Debug, Clone, Copy)]
pub(super) struct Matrix {
    pub(super) inputs: f64,
    pub(super) outputs: f64,
}

impl Matrix {
    pub(super) fn weights(&self) -> f64 {
        self.inputs * self.outputs
    }
}

/// The matrices that fan out from the hidden size, and the one that leads back to it.
#[derive(Debug, Clone)]
pub(super) struct Block {
    pub(super) opening: Vec<Matrix>,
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

#[derive(Debug, Clone, Copy)]
pub(super) struct Shape<'a> {
    pub(super) model: &'a Transformer,
    pub(super) sequence: f64,
    pub(super) tp: f64,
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
        self.value_size()
            + self
                .model
                .latent
                .map_or(0.0, |latent| latent.rotary_size.into())
    }

    /// A token's keys and values. GPUs that outnumber the key-value heads hold copies.
    pub(super) fn kv_width(&self) -> f64 {
        (f64::from(self.model.kv_heads()) / self.tp).max(1.0)
            * (self.key_size() + self.value_size())
    }

    pub(super) fn top_k(&self) -> f64 {
        self.model.top_k.unwrap_or(0).into()
    }

    pub(super) fn experts(&self) -> f64 {
        self.model.experts.unwrap_or(0).into()
    }

    pub(super) fn has_experts(&self, layer: u32) -> bool {
        self.model.experts.is_some() && layer >= self.model.dense_layers.unwrap_or(0)
    }

    pub(super) fn attention(&self) -> Block {
        let (hidden, queries, matrix) = (
            self.hidden(),
            self.heads() * self.key_size(),
            |inputs, outputs| Matrix { inputs, outputs },
        );
        let opening = match self.model.latent {
            None => vec![matrix(hidden, queries + self.kv_width())],
            Some(latent) => {
                let kv_rank = f64::from(latent.kv_rank);
                let mut opening = match latent.query_rank.map(f64::from) {
                    Some(rank) => vec![matrix(hidden, rank), matrix(rank, queries)],
                    None => vec![matrix(hidden, queries)],
                };
                opening.push(matrix(hidden, kv_rank + f64::from(latent.rotary_size)));
                opening.push(matrix(kv_rank, 2.0 * self.heads() * self.value_size()));
                opening
            }
        };
        Block {
            opening,
            closing: matrix(self.heads() * self.value_size(), hidden),
        }
    }

    fn mlp(&self, width: u32) -> Block {
        let (width, gates) = (
            f64::from(width) / self.tp,
            if self.is_gpt() { 1.0 } else { 2.0 },
        );
        Block {
            opening: vec![Matrix {
                inputs: self.hidden(),
                outputs: gates * width,
            }],
            closing: Matrix {
                inputs: width,
                outputs: self.hidden(),
            },
        }
    }

    fn mlp_width(&self) -> u32 {
        let hidden = self.model.hidden;
        self.model.mlp_width.unwrap_or(if self.is_gpt() {
            4 * hidden
        } else {
            (8 * hidden / 3).next_multiple_of(256)
        })
    }

    /// What every token passes: a dense layer's MLP, or the shared experts, which may have no width.
    pub(super) fn dense_mlp(&self, has_experts: bool) -> Block {
        self.mlp(if has_experts {
            self.model.shared_width.unwrap_or(0)
        } else {
            self.mlp_width()
        })
    }

    pub(super) fn expert(&self) -> Block {
        self.mlp(self.model.expert_width.unwrap_or(self.mlp_width()))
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

    fn with_biases(&self, block: &Block) -> f64 {
        let has_biases = self.is_gpt() && block.weights() > 0.0;
        block.weights()
            + if has_biases {
                block.matrices().map(|matrix| matrix.outputs).sum()
            } else {
                0.0
            }
    }

    pub(super) fn norm_parameters(&self) -> f64 {
        self.hidden() * if self.is_gpt() { 2.0 } else { 1.0 }
    }

    pub(super) fn embedding_parameters(&self) -> f64 {
        let positions = self
            .model
            .positions
            .map_or(if self.is_gpt() { self.sequence } else { 0.0 }, f64::from);
        self.head().weights() + positions * self.hidden()
    }

    /// A layer's parameters outside the routed experts, and in all of those.
    pub(super) fn layer_parameters(&self, has_experts: bool) -> [f64; 2] {
        let latent_norms = self
            .model
            .latent
            .map_or(0, |latent| latent.kv_rank + latent.query_rank.unwrap_or(0));
        let experts = if has_experts { self.experts() } else { 0.0 };
        let blocks =
            self.with_biases(&self.attention()) + self.with_biases(&self.dense_mlp(has_experts));
        let dense = blocks
            + 2.0 * self.norm_parameters()
            + f64::from(latent_norms)
            + experts * self.hidden();
        [dense, experts * self.with_biases(&self.expert())]
    }

    pub(super) fn parameters(&self) -> f64 {
        let layers: f64 = (0..self.model.layers)
            .flat_map(|layer| self.layer_parameters(self.has_experts(layer)))
            .sum();
        let head = if self.is_tied() {
            0.0
        } else {
            self.head().weights()
        };
        self.embedding_parameters() + layers + self.norm_parameters() + head
    }

    /// Of causal attention's two products, for one token in the forward pass.
    pub(super) fn attention_flops(&self) -> f64 {
        self.sequence * self.heads() * (self.key_size() + self.value_size())
    }

    /// Forward and backward, without recomputation, as Megatron-LM counts them.
    pub(super) fn flops_per_token(&self) -> f64 {
        let layer = |layer| {
            let has_experts = self.has_experts(layer);
            let routed = if has_experts {
                self.top_k() * self.expert().weights()
            } else {
                0.0
            };
            6.0 * (self.attention().weights() + self.dense_mlp(has_experts).weights() + routed)
                + 3.0 * self.attention_flops()
        };
        (0..self.model.layers).map(layer).sum::<f64>() + 6.0 * self.head().weights()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transformer::builtin;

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
            assert_eq!(
                Shape {
                    model: &model,
                    sequence: 2048.0,
                    tp: 1.0
                }
                .parameters(),
                count,
                "{name}"
            );
        }
        assert_eq!(builtin::find("llama3"), None);
    }

    #[test]
    fn flops_follow_the_closed_form() {
        let model = builtin::find("gpt3").unwrap();
        let (layers, hidden, sequence) = (96.0, 12_288.0, 2048.0);
        let want =
            layers * (72.0 * hidden * hidden + 6.0 * sequence * hidden) + 6.0 * hidden * 50_257.0;
        assert_eq!(
            Shape {
                model: &model,
                sequence,
                tp: 1.0
            }
            .flops_per_token(),
            want
        );
    }
}
