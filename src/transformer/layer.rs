//! What one GPU computes and exchanges for one micro-batch in a layer, in the embedding and in the
//! output head.

use super::compute::Gpu;
use super::pass::{Pass, Passes};
use super::shape::{Block, ELEMENT_BYTES, Matrix, Shape};
use super::work::Work;
use super::{Grid, Phase};
use crate::scenario::{Training, Transformer};

/// Memory-bound work moves about this many times as many bytes backward as forward.
pub(super) const BACKWARD_TRAFFIC: f64 = 1.5;
/// Each logit is widened to 32 bits, and read and written twice more for the loss.
const LOGIT_TRAFFIC_BYTES: f64 = 22.0;
/// Between two blocks a norm reads and writes each token, and the residual sum reads two and
/// writes one.
const NORM_AND_RESIDUAL_TRAFFIC: f64 = 5.0;
/// A dropout's mask has half the bytes of a token.
const DROPOUT_MASK_TRAFFIC: f64 = 0.5;

/// A model's layers as one GPU runs them.
pub(super) struct Layers<'a> {
    pub(super) training: &'a Training,
    pub(super) grid: &'a Grid,
    pub(super) shape: Shape<'a>,
    pub(super) gpu: Gpu,
}

impl<'a> Layers<'a> {
    pub(super) fn new(
        training: &'a Training,
        model: &'a Transformer,
        grid: &'a Grid,
        gpu: Gpu,
    ) -> Self {
        let shape = Shape {
            model,
            sequence: training.sequence.unwrap_or(1).into(),
            tp: training.tp.into(),
            expert_tp: training.expert_tp().into(),
            mtp_layers: training.mtp_layers,
        };
        Self {
            training,
            grid,
            shape,
            gpu,
        }
    }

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

    /// The same layers with products and gathers at 16 bits.
    fn at_16_bits(&self) -> Self {
        Self {
            gpu: self.gpu.at_16_bits(),
            ..*self
        }
    }

    pub(super) fn embedding(&self) -> Passes {
        let lookup = self.gpu.memory(2.0 * self.tokens() * self.token_bytes());
        let mut passes = Passes::default();
        passes.forward.compute(lookup);
        self.leave_forward(&mut passes.forward, Work::default());
        self.at_16_bits()
            .enter_block(&mut passes.backward, Work::default());
        passes.backward.compute(lookup * BACKWARD_TRAFFIC);
        passes
    }

    pub(super) fn head(&self) -> Passes {
        let head = self.shape.head();
        let loss = self
            .gpu
            .memory(LOGIT_TRAFFIC_BYTES * self.tokens() * head.outputs);
        self.at_16_bits().split_product(head, loss)
    }

    /// What a module for multi-token prediction does before its layer.
    pub(super) fn mtp_projection(&self) -> Passes {
        self.split_product(self.shape.mtp_projection(), self.between_blocks())
    }

    /// A product whose columns the tensor ranks divide, and some work on its result.
    fn split_product(&self, matrix: Matrix, on_result: Work) -> Passes {
        let products = self.gpu.products([&matrix], self.tokens());
        let mut passes = Passes::default();
        self.enter_block(&mut passes.forward, products.forward);
        passes.forward.compute(on_result);
        passes.backward.compute(on_result * 0.5);
        self.leave_backward(&mut passes.backward, products);
        passes
    }

    pub(super) fn layer(&self, layer: u32) -> Passes {
        let model = self.shape.model;
        let has_experts = model.has_experts(layer);
        let mut forward = Pass::default();
        for block in 0..model.blocks() {
            self.attention_forward(&mut forward, layer);
            if has_experts && block == 0 {
                self.run_experts(&mut forward, Phase::Forward);
            }
            self.common_mlp_forward(&mut forward, has_experts);
            forward.compute(self.between_blocks());
        }
        let mut backward = self.recomputation(layer, &forward);
        for block in (0..model.blocks()).rev() {
            backward.compute(self.between_blocks() * BACKWARD_TRAFFIC);
            if has_experts && block == 0 {
                self.run_experts(&mut backward, Phase::Backward);
            }
            self.common_mlp_backward(&mut backward, has_experts);
            self.attention_backward(&mut backward, layer);
        }

        let per_block_s = forward.seconds() / self.shape.blocks();
        let slowdown = self.gpu.launch_slowdown(per_block_s, has_experts);
        Passes {
            forward: forward.map(|work| work * slowdown),
            backward: backward.map(|work| work * slowdown),
        }
    }

    fn attention_forward(&self, pass: &mut Pass, layer: u32) {
        let block = self.shape.attention();
        self.enter_block(pass, self.pipelined(&block.opening).forward);
        self.attend_forward(pass, layer);
        self.leave_forward(pass, self.pipelined([&block.closing]).forward);
        pass.compute(self.between_blocks());
    }

    fn attention_backward(&self, pass: &mut Pass, layer: u32) {
        let block = self.shape.attention();
        let opening = self.gpu.products(&block.opening, self.tokens());
        let closing = self.gpu.products([&block.closing], self.tokens());
        pass.compute(self.between_blocks() * BACKWARD_TRAFFIC);
        self.enter_block(pass, self.pipelined([&block.closing]).input_gradient);
        pass.compute(closing.weight_gradient);
        self.attend_backward(pass, layer);
        self.leave_backward(pass, opening);
    }

    /// The MLP that all tokens pass, if the layer has one or its tensor ranks must sum the experts'
    /// results anyway.
    fn common_mlp(&self, has_experts: bool) -> Option<Block> {
        let block = self.shape.dense_mlp(has_experts);
        let is_needed = block.weights() > 0.0 || !self.training.sequence_parallel;
        Some(block).filter(|_| is_needed)
    }

    pub(super) fn common_mlp_forward(&self, pass: &mut Pass, has_experts: bool) {
        if let Some(block) = self.common_mlp(has_experts) {
            self.enter_block(pass, self.pipelined(&block.opening).forward);
            pass.compute(self.activation(&block, self.tokens()));
            self.leave_forward(pass, self.pipelined([&block.closing]).forward);
        }
    }

    fn common_mlp_backward(&self, pass: &mut Pass, has_experts: bool) {
        if let Some(block) = self.common_mlp(has_experts) {
            let opening = self.gpu.products(&block.opening, self.tokens());
            let closing = self.gpu.products([&block.closing], self.tokens());
            self.enter_block(pass, self.pipelined([&block.closing]).input_gradient);
            pass.compute(closing.weight_gradient);
            pass.compute(self.activation(&block, self.tokens()) * BACKWARD_TRAFFIC);
            self.leave_backward(pass, opening);
        }
    }

    /// The norm, the residual sum and any dropout between two blocks.
    pub(super) fn between_blocks(&self) -> Work {
        let mut traffic = NORM_AND_RESIDUAL_TRAFFIC;
        if self.shape.is_gpt() {
            traffic += DROPOUT_MASK_TRAFFIC;
        }
        self.gpu
            .memory(self.own_tokens() * self.token_bytes() * traffic)
    }

    /// An MLP's activation function, which reads its input and writes its output.
    pub(super) fn activation(&self, mlp: &Block, tokens: f64) -> Work {
        let width = mlp.opening[0].outputs + mlp.closing.inputs;
        self.gpu.memory(tokens * ELEMENT_BYTES * width)
    }
}
