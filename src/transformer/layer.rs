//! What one GPU computes and exchanges for one micro-batch in a layer, in the embedding and in the
//! output head.

use super::compute::Gpu;
use super::pass::{Pass, Passes};
use super::shape::{Block, ELEMENT_BYTES, Matrix, Shape};
use super::{Exchange, Team};
use crate::scenario::{Op, Recompute, Training};

/// Memory-bound work moves about this many times as many bytes backward as forward.
const BACKWARD_TRAFFIC: f64 = 1.5;
/// Flash attention computes the scores again in its backward pass: five products against two.
const FLASH_BACKWARD: f64 = 2.5;
/// For each attention score, a softmax and a dropout each read and write 16 bits, and the dropout
/// writes its mask.
const SCORE_TRAFFIC_BYTES: f64 = 9.0;
/// On the way back, both read the 16 bits that the forward pass kept, beside the gradient.
const SCORE_BACKWARD_TRAFFIC_BYTES: f64 = SCORE_TRAFFIC_BYTES + 2.0;
/// Each logit is widened to 32 bits, and read and written twice more for the loss.
const LOGIT_TRAFFIC_BYTES: f64 = 22.0;
/// Between two blocks a norm reads and writes each token, and the residual sum reads two and
/// writes one.
const NORM_AND_RESIDUAL_TRAFFIC: f64 = 5.0;
/// A dropout's mask has half the bytes of a token.
const DROPOUT_MASK_TRAFFIC: f64 = 0.5;

/// The work of a pass as a multiple of the forward one's.
#[derive(Clone, Copy)]
struct PassCost {
    products: f64,
    traffic: f64,
}

impl PassCost {
    const FORWARD: Self = Self {
        products: 1.0,
        traffic: 1.0,
    };
    /// Each product has a gradient for its input and one for its weights.
    const BACKWARD: Self = Self {
        products: 2.0,
        traffic: BACKWARD_TRAFFIC,
    };
}

/// A model's layers as one GPU runs them.
pub(super) struct Layers<'a> {
    pub(super) training: &'a Training,
    pub(super) shape: Shape<'a>,
    pub(super) gpu: Gpu,
}

impl Layers<'_> {
    /// The tokens of a micro-batch that one GPU of a context group has.
    pub(super) fn tokens(&self) -> f64 {
        f64::from(self.training.micro_batch) * self.shape.sequence / f64::from(self.training.cp)
    }

    /// The tokens that a GPU holds between two blocks.
    pub(super) fn own_tokens(&self) -> f64 {
        if self.training.sequence_parallel {
            self.tokens() / self.shape.tp
        } else {
            self.tokens()
        }
    }

    pub(super) fn token_bytes(&self) -> f64 {
        self.shape.hidden() * ELEMENT_BYTES
    }

    pub(super) fn is_flash(&self) -> bool {
        self.training
            .flash_attention
            .unwrap_or(!self.shape.is_gpt())
    }

    /// The number of attention scores in one layer.
    pub(super) fn scores(&self) -> f64 {
        self.shape.heads() * self.tokens() * self.shape.sequence
    }

    pub(super) fn embedding(&self) -> Passes {
        let lookup_s = self.gpu.memory(2.0 * self.tokens() * self.token_bytes());
        let mut passes = Passes::default();
        passes.forward.compute(lookup_s);
        self.leave_forward(&mut passes.forward);
        self.enter_block(&mut passes.backward);
        passes.backward.compute(BACKWARD_TRAFFIC * lookup_s);
        passes
    }

    pub(super) fn head(&self) -> Passes {
        let head = self.shape.head();
        let product_s = self.products_s([&head], self.tokens());
        let loss_s = self
            .gpu
            .memory(LOGIT_TRAFFIC_BYTES * self.tokens() * head.outputs);
        let mut passes = Passes::default();
        self.enter_block(&mut passes.forward);
        passes.forward.compute(product_s + loss_s);
        passes.backward.compute(loss_s / 2.0);
        self.leave_backward(&mut passes.backward, product_s);
        passes
    }

    pub(super) fn layer(&self, has_experts: bool) -> Passes {
        let mut passes = Passes::default();
        self.attention_forward(&mut passes.forward);
        self.mlp_forward(&mut passes.forward, has_experts);
        if self.training.recompute == Recompute::Full {
            passes.backward = passes.forward.clone();
        }
        self.mlp_backward(&mut passes.backward, has_experts);
        self.attention_backward(&mut passes.backward);
        passes
    }

    fn attention_forward(&self, pass: &mut Pass) {
        let attention = self.shape.attention();
        let tokens = self.tokens();
        self.enter_block(pass);
        pass.compute(self.products_s(&attention.opening, tokens));
        self.attend(pass, Op::AllGather, self.attention_s());
        pass.compute(self.products_s([&attention.closing], tokens));
        self.leave_forward(pass);
        pass.compute(self.between_blocks_s());
    }

    fn mlp_forward(&self, pass: &mut Pass, has_experts: bool) {
        let mlp = self.shape.dense_mlp(has_experts);
        let tokens = self.tokens();
        self.enter_block(pass);
        pass.compute(self.products_s(mlp.matrices(), tokens) + self.activation_s(&mlp, tokens));
        if has_experts {
            self.run_experts(pass, PassCost::FORWARD);
        }
        self.leave_forward(pass);
        pass.compute(self.between_blocks_s());
    }

    fn mlp_backward(&self, pass: &mut Pass, has_experts: bool) {
        let mlp = self.shape.dense_mlp(has_experts);
        let tokens = self.tokens();
        let cost = PassCost::BACKWARD;
        pass.compute(cost.traffic * self.between_blocks_s());
        self.enter_block(pass);
        if has_experts {
            self.run_experts(pass, cost);
        }
        let closing_s = cost.products * self.products_s([&mlp.closing], tokens);
        pass.compute(closing_s + cost.traffic * self.activation_s(&mlp, tokens));
        self.leave_backward(pass, self.products_s(&mlp.opening, tokens));
    }

    fn attention_backward(&self, pass: &mut Pass) {
        let attention = self.shape.attention();
        let tokens = self.tokens();
        let cost = PassCost::BACKWARD;
        pass.compute(cost.traffic * self.between_blocks_s());
        self.enter_block(pass);
        pass.compute(cost.products * self.products_s([&attention.closing], tokens));
        let mut attention_s = self.attention_backward_s();
        if self.training.recompute == Recompute::Selective {
            attention_s += self.attention_s();
        }
        self.attend(pass, Op::AllGather, attention_s / 2.0);
        self.attend(pass, Op::ReduceScatter, attention_s / 2.0);
        self.leave_backward(pass, self.products_s(&attention.opening, tokens));
    }

    /// The time to multiply `tokens` by each of the matrices.
    fn products_s<'m>(&self, matrices: impl IntoIterator<Item = &'m Matrix>, tokens: f64) -> f64 {
        matrices
            .into_iter()
            .map(|matrix| self.gpu.product(tokens, matrix.inputs, matrix.outputs))
            .sum()
    }

    /// The time of the norm, the residual sum and any dropout between two blocks.
    fn between_blocks_s(&self) -> f64 {
        let mut traffic = NORM_AND_RESIDUAL_TRAFFIC;
        if self.shape.is_gpt() {
            traffic += DROPOUT_MASK_TRAFFIC;
        }
        self.gpu
            .memory(self.own_tokens() * self.token_bytes() * traffic)
    }

    /// The time of an MLP's activation function, which reads its input and writes its output.
    fn activation_s(&self, mlp: &Block, tokens: f64) -> f64 {
        let width = mlp.opening[0].outputs + mlp.closing.inputs;
        self.gpu.memory(tokens * ELEMENT_BYTES * width)
    }

    /// Without flash attention, the two products cover all scores and not only the causal half.
    fn score_products_s(&self) -> f64 {
        let shape = self.shape;
        let batch = f64::from(self.training.micro_batch);
        let queries = self.tokens() / batch;
        let keys_s = self.gpu.product(queries, shape.key_size(), shape.sequence);
        let values_s = self
            .gpu
            .product(queries, shape.value_size(), shape.sequence);
        batch * shape.heads() * (keys_s + values_s)
    }

    fn flash_attention_s(&self) -> f64 {
        self.gpu
            .flash_attention(self.tokens() * self.shape.attention_flops())
    }

    /// Rotating or rearranging the queries, keys and values reads and writes them.
    fn rearranging_s(&self) -> f64 {
        let width = self.shape.heads() * self.shape.key_size() + self.shape.kv_width();
        self.gpu.memory(2.0 * self.tokens() * width * ELEMENT_BYTES)
    }

    /// The time of attention itself, between its block's opening and closing products.
    fn attention_s(&self) -> f64 {
        let scores_s = if self.is_flash() {
            self.flash_attention_s()
        } else {
            self.score_products_s() + self.gpu.memory(SCORE_TRAFFIC_BYTES * self.scores())
        };
        self.rearranging_s() + scores_s
    }

    fn attention_backward_s(&self) -> f64 {
        let scores_s = if self.is_flash() {
            FLASH_BACKWARD * self.flash_attention_s()
        } else {
            let traffic_s = self
                .gpu
                .memory(SCORE_BACKWARD_TRAFFIC_BYTES * self.scores());
            PassCost::BACKWARD.products * self.score_products_s() + traffic_s
        };
        self.rearranging_s() + scores_s
    }

    /// Keys and values go round the context group. With overlap, only the attention to the last
    /// of them has to wait.
    fn attend(&self, pass: &mut Pass, op: Op, seconds: f64) {
        let cp = f64::from(self.training.cp);
        let overlapped_s = if self.training.overlap {
            seconds * (cp - 1.0) / cp
        } else {
            0.0
        };
        if cp > 1.0 {
            let bytes = cp * self.tokens() * self.shape.kv_width() * ELEMENT_BYTES;
            pass.call(Exchange::new(Team::Context, op, bytes), overlapped_s);
        }
        pass.compute(seconds - overlapped_s);
    }

    /// Tokens are sorted by expert, go to their experts, pass them, and come back.
    fn run_experts(&self, pass: &mut Pass, cost: PassCost) {
        let shape = self.shape;
        let bytes = self.own_tokens() * shape.top_k() * self.token_bytes();
        let router_s = self
            .gpu
            .product(self.own_tokens(), shape.hidden(), shape.experts());
        let sorting_s = cost.traffic * self.gpu.memory(2.0 * bytes);
        pass.compute(cost.products * router_s + sorting_s);
        self.exchange_tokens(pass, bytes, Op::Reduce);

        let expert = shape.expert();
        let routed_tokens = self.tokens() * shape.top_k();
        let own_experts = shape.experts() / f64::from(self.training.ep);
        let products_s =
            own_experts * self.products_s(expert.matrices(), routed_tokens / own_experts);
        let activation_s = self.activation_s(&expert, routed_tokens);
        pass.compute_experts(cost.products * products_s + cost.traffic * activation_s);

        self.exchange_tokens(pass, bytes, Op::Broadcast);
        pass.compute(sorting_s);
    }

    /// An all-to-all carries what every GPU gets alike. What the busiest gets beyond that travels
    /// on its own, by `surplus_op`.
    fn exchange_tokens(&self, pass: &mut Pass, bytes: f64, surplus_op: Op) {
        let ep = f64::from(self.training.ep);
        let [busiest, others] = self.training.expert_loads();
        if ep > 1.0 {
            pass.call(
                Exchange::new(Team::Expert, Op::AllToAll, bytes * others),
                0.0,
            );
        }
        if busiest > others {
            let surplus = bytes * (busiest - others) / ep;
            pass.call(Exchange::new(Team::Expert, surplus_op, surplus), 0.0);
        }
    }

    /// A tensor-parallel collective, and a product that does not need its result. With overlap
    /// the two run side by side.
    fn tensor_call(&self, pass: &mut Pass, op: Op, product_s: f64) {
        if self.training.tp == 1 {
            pass.compute(product_s);
            return;
        }
        let overlapped_s = if self.training.overlap {
            product_s
        } else {
            0.0
        };
        let bytes = self.tokens() * self.token_bytes();
        pass.call(Exchange::new(Team::Tensor, op, bytes), overlapped_s);
        pass.compute(product_s - overlapped_s);
    }

    /// Under sequence parallelism a block starts by gathering the tokens, in either direction.
    fn enter_block(&self, pass: &mut Pass) {
        if self.training.sequence_parallel {
            self.tensor_call(pass, Op::AllGather, 0.0);
        }
    }

    /// The collective that sums a block's partial results.
    fn reduction(&self) -> Op {
        if self.training.sequence_parallel {
            Op::ReduceScatter
        } else {
            Op::AllReduce
        }
    }

    fn leave_forward(&self, pass: &mut Pass) {
        self.tensor_call(pass, self.reduction(), 0.0);
    }

    /// A block ends with two products of `product_s` each. As in Megatron-LM, the input is gathered
    /// again beside the product for its gradient, and that gradient is summed beside the product
    /// for the weights' gradient.
    fn leave_backward(&self, pass: &mut Pass, product_s: f64) {
        if self.training.sequence_parallel {
            self.tensor_call(pass, Op::AllGather, product_s);
        } else {
            pass.compute(product_s);
        }
        self.tensor_call(pass, self.reduction(), product_s);
    }
}
