//! What one GPU computes and exchanges for one micro-batch in a layer, in the embedding and in the output head.

use super::compute::Gpu;
use super::pass::Pass;
use super::shape::{Block, ELEMENT_BYTES, Matrix, Shape};
use super::{Exchange, Team};
use crate::scenario::{Op, Recompute, Training};

/// Memory-bound work moves about this many times as many bytes backward as forward.
const BACKWARD_TRAFFIC: f64 = 1.5;
/// Flash attention computes the scores again in its backward pass: five products against two.
const FLASH_BACKWARD: f64 = 2.5;
/// Per attention score: a softmax and a dropout each read and write 16 bits, and the dropout writes its mask.
const SCORE_TRAFFIC_BYTES: f64 = 9.0;
/// Per logit: widened to 32 bits, and read and written twice more for the loss.
const LOGIT_TRAFFIC_BYTES: f64 = 22.0;

pub(super) struct Layers<'a> {
    pub(super) workload: &'a Training,
    pub(super) shape: Shape<'a>,
    pub(super) gpu: Gpu,
}

impl Layers<'_> {
    /// Of a micro-batch, on one GPU of a context group.
    pub(super) fn tokens(&self) -> f64 {
        f64::from(self.workload.micro_batch) * self.shape.sequence / f64::from(self.workload.cp)
    }

    /// The tokens that a GPU holds between two blocks.
    pub(super) fn own_tokens(&self) -> f64 {
        self.tokens()
            / if self.workload.sequence_parallel {
                self.shape.tp
            } else {
                1.0
            }
    }

    pub(super) fn token_bytes(&self) -> f64 {
        self.shape.hidden() * ELEMENT_BYTES
    }

    pub(super) fn is_flash(&self) -> bool {
        self.workload
            .flash_attention
            .unwrap_or(!self.shape.is_gpt())
    }

    pub(super) fn scores(&self) -> f64 {
        self.shape.heads() * self.tokens() * self.shape.sequence
    }

    pub(super) fn embedding(&self) -> [Pass; 2] {
        let [mut forward, mut backward] = Pass::both();
        let lookup = self.gpu.memory(2.0 * self.tokens() * self.token_bytes());
        forward.compute(lookup);
        self.leave_forward(&mut forward);
        self.enter_block(&mut backward);
        backward.compute(BACKWARD_TRAFFIC * lookup);
        [forward, backward]
    }

    pub(super) fn head(&self) -> [Pass; 2] {
        let ([mut forward, mut backward], head) = (Pass::both(), self.shape.head());
        let (product, loss) = (
            self.products([&head], self.tokens()),
            self.gpu
                .memory(LOGIT_TRAFFIC_BYTES * self.tokens() * head.outputs),
        );
        self.enter_block(&mut forward);
        forward.compute(product + loss);
        backward.compute(loss / 2.0);
        self.leave_backward(&mut backward, product);
        [forward, backward]
    }

    pub(super) fn layer(&self, has_experts: bool) -> [Pass; 2] {
        let [mut forward, mut backward] = Pass::both();
        self.forward(&mut forward, has_experts);
        if self.workload.recompute == Recompute::Full {
            self.forward(&mut backward, has_experts);
        }
        self.backward(&mut backward, has_experts);
        [forward, backward]
    }

    fn forward(&self, pass: &mut Pass, has_experts: bool) {
        let (attention, mlp, tokens) = (
            self.shape.attention(),
            self.shape.dense_mlp(has_experts),
            self.tokens(),
        );
        self.enter_block(pass);
        pass.compute(self.products(&attention.opening, tokens));
        self.attend(pass, Op::AllGather, self.attention_time());
        pass.compute(self.products([&attention.closing], tokens));
        self.leave_forward(pass);
        pass.compute(self.between_blocks());

        self.enter_block(pass);
        pass.compute(self.products(mlp.matrices(), tokens) + self.activation(&mlp, tokens));
        if has_experts {
            self.route(pass, 1.0, 1.0);
        }
        self.leave_forward(pass);
        pass.compute(self.between_blocks());
    }

    fn backward(&self, pass: &mut Pass, has_experts: bool) {
        let (attention, mlp, tokens) = (
            self.shape.attention(),
            self.shape.dense_mlp(has_experts),
            self.tokens(),
        );
        pass.compute(BACKWARD_TRAFFIC * self.between_blocks());
        self.enter_block(pass);
        if has_experts {
            self.route(pass, 2.0, BACKWARD_TRAFFIC);
        }
        pass.compute(
            2.0 * self.products([&mlp.closing], tokens)
                + BACKWARD_TRAFFIC * self.activation(&mlp, tokens),
        );
        self.leave_backward(pass, self.products(&mlp.opening, tokens));

        pass.compute(BACKWARD_TRAFFIC * self.between_blocks());
        self.enter_block(pass);
        pass.compute(2.0 * self.products([&attention.closing], tokens));
        let again = if self.workload.recompute == Recompute::Selective {
            self.attention_time()
        } else {
            0.0
        };
        let time = again + self.attention_backward_time();
        self.attend(pass, Op::AllGather, time / 2.0);
        self.attend(pass, Op::ReduceScatter, time / 2.0);
        self.leave_backward(pass, self.products(&attention.opening, tokens));
    }

    fn products<'m>(&self, matrices: impl IntoIterator<Item = &'m Matrix>, tokens: f64) -> f64 {
        matrices
            .into_iter()
            .map(|matrix| self.gpu.product(tokens, matrix.inputs, matrix.outputs))
            .sum()
    }

    /// A norm reads and writes each token, and the residual sum reads two and writes one; dropout adds its mask.
    fn between_blocks(&self) -> f64 {
        self.gpu.memory(
            self.own_tokens() * self.token_bytes() * if self.shape.is_gpt() { 5.5 } else { 5.0 },
        )
    }

    fn activation(&self, mlp: &Block, tokens: f64) -> f64 {
        self.gpu
            .memory(tokens * ELEMENT_BYTES * (mlp.opening[0].outputs + mlp.closing.inputs))
    }

    /// Without flash attention: the two products, over all scores and not only the causal half.
    fn score_products(&self) -> f64 {
        let (shape, batch) = (self.shape, f64::from(self.workload.micro_batch));
        let product = |size| {
            self.gpu
                .product(self.tokens() / batch, size, shape.sequence)
        };
        batch * shape.heads() * (product(shape.key_size()) + product(shape.value_size()))
    }

    /// Rotating or rearranging the queries, keys and values reads and writes them.
    fn rearranging(&self) -> f64 {
        let width = self.shape.heads() * self.shape.key_size() + self.shape.kv_width();
        self.gpu.memory(2.0 * self.tokens() * width * ELEMENT_BYTES)
    }

    fn attention_time(&self) -> f64 {
        self.rearranging()
            + match self.is_flash() {
                true => self
                    .gpu
                    .flash_attention(self.tokens() * self.shape.attention_flops()),
                false => {
                    self.score_products() + self.gpu.memory(SCORE_TRAFFIC_BYTES * self.scores())
                }
            }
    }

    fn attention_backward_time(&self) -> f64 {
        self.rearranging()
            + match self.is_flash() {
                true => {
                    FLASH_BACKWARD
                        * self
                            .gpu
                            .flash_attention(self.tokens() * self.shape.attention_flops())
                }
                // Both read the 16 bits that the forward pass kept, beside the gradient.
                false => {
                    2.0 * self.score_products()
                        + self.gpu.memory((SCORE_TRAFFIC_BYTES + 2.0) * self.scores())
                }
            }
    }

    /// Keys and values go round the context group. With overlap, only the last block's attention has to wait.
    fn attend(&self, pass: &mut Pass, op: Op, seconds: f64) {
        let cp = f64::from(self.workload.cp);
        let beside = if self.workload.overlap {
            seconds * (cp - 1.0) / cp
        } else {
            0.0
        };
        if cp > 1.0 {
            let bytes = cp * self.tokens() * self.shape.kv_width() * ELEMENT_BYTES;
            pass.call(Exchange::new(Team::Context, op, bytes), beside);
        }
        pass.compute(seconds - beside);
    }

    /// Tokens go to their experts and back. What the busiest GPU gets beyond the others travels on its own.
    fn route(&self, pass: &mut Pass, products: f64, traffic: f64) {
        let (shape, ep, expert) = (self.shape, f64::from(self.workload.ep), self.shape.expert());
        let (routed, held) = (self.tokens() * shape.top_k(), shape.experts() / ep);
        let bytes = self.own_tokens() * shape.top_k() * self.token_bytes();
        let [busiest, others] = self.workload.expert_loads();
        let exchange = |pass: &mut Pass, uneven: Op| {
            if ep > 1.0 {
                pass.call(
                    Exchange::new(Team::Expert, Op::AllToAll, bytes * others),
                    0.0,
                );
            }
            if busiest > others {
                pass.call(
                    Exchange::new(Team::Expert, uneven, bytes * (busiest - others) / ep),
                    0.0,
                );
            }
        };
        let router = self
            .gpu
            .product(self.own_tokens(), shape.hidden(), shape.experts());
        let sorting = traffic * self.gpu.memory(2.0 * bytes);
        pass.compute(products * router + sorting);
        exchange(pass, Op::Reduce);
        let matrices = held * self.products(expert.matrices(), routed / held);
        pass.compute_experts(products * matrices + traffic * self.activation(&expert, routed));
        exchange(pass, Op::Broadcast);
        pass.compute(sorting);
    }

    /// `product` does not need the call's result, so with overlap it runs beside it.
    fn tensor_call(&self, pass: &mut Pass, op: Op, product: f64) {
        let beside = if self.workload.overlap && self.workload.tp > 1 {
            product
        } else {
            0.0
        };
        if self.workload.tp > 1 {
            pass.call(
                Exchange::new(Team::Tensor, op, self.tokens() * self.token_bytes()),
                beside,
            );
        }
        pass.compute(product - beside);
    }

    /// Under sequence parallelism a block starts by gathering the tokens, in either direction.
    fn enter_block(&self, pass: &mut Pass) {
        if self.workload.sequence_parallel {
            self.tensor_call(pass, Op::AllGather, 0.0);
        }
    }

    fn summing(&self) -> Op {
        if self.workload.sequence_parallel {
            Op::ReduceScatter
        } else {
            Op::AllReduce
        }
    }

    fn leave_forward(&self, pass: &mut Pass) {
        self.tensor_call(pass, self.summing(), 0.0);
    }

    /// As in Megatron-LM, the input is gathered again with the product for its gradient, which is then summed with the
    /// product for the weights' gradient.
    fn leave_backward(&self, pass: &mut Pass, product: f64) {
        match self.workload.sequence_parallel {
            true => self.tensor_call(pass, Op::AllGather, product),
            false => pass.compute(product),
        }
        self.tensor_call(pass, self.summing(), product);
    }
}
