//! What the backward pass of a layer computes again before it starts.

use super::Phase;
use super::layer::Layers;
use super::pass::Pass;
use crate::scenario::{Module, Recompute};

/// Each of a block's two norms reads and writes every token.
const NORM_TRAFFIC: f64 = 4.0;

impl Layers<'_> {
    /// The modules that `selective` computes again in this layer. A module that the layer lacks is
    /// left out, and so is one that lies within another.
    pub(super) fn recomputed_modules(&self, layer: u32) -> impl Iterator<Item = Module> {
        let model = self.shape.model;
        let has_experts = model.has_experts(layer);
        let is_selective = self.training.recompute_in(layer) == Recompute::Selective;
        let is_listed = |module| self.training.recompute_modules.contains(&module);
        let applies = move |&module: &Module| match module {
            _ if !is_selective || !is_listed(module) => false,
            Module::CoreAttention | Module::Norms => true,
            Module::LatentProjections => model.latent.is_some(),
            Module::Mlp => !has_experts,
            Module::Experts => has_experts,
            Module::ExpertActivation | Module::SharedExperts => {
                has_experts && !is_listed(Module::Experts)
            }
        };
        Module::ALL.iter().copied().filter(applies)
    }

    /// `forward` is the layer's own forward pass.
    pub(super) fn recomputation(&self, layer: u32, forward: &Pass) -> Pass {
        let mut pass = Pass::default();
        match self.training.recompute_in(layer) {
            Recompute::None => {}
            Recompute::Selective => {
                for module in self.recomputed_modules(layer) {
                    self.recompute_module(&mut pass, layer, module);
                }
            }
            Recompute::Operations => self.recompute_operations(&mut pass, layer),
            Recompute::Full => pass.append(forward),
        }
        pass
    }

    fn recompute_module(&self, pass: &mut Pass, layer: u32, module: Module) {
        let shape = self.shape;
        let has_experts = shape.model.has_experts(layer);
        if module == Module::Experts {
            self.run_experts(pass, Phase::Forward);
        }
        if module == Module::ExpertActivation {
            pass.compute(self.expert_activation().in_experts());
        }
        for _ in 0..shape.model.blocks() {
            match module {
                Module::CoreAttention => pass.compute(self.attention(layer)),
                Module::Norms => {
                    let bytes = NORM_TRAFFIC * self.own_tokens() * self.token_bytes();
                    pass.compute(self.gpu.memory(bytes));
                }
                Module::LatentProjections => {
                    let attention = shape.attention();
                    let (_, up) = shape.split_opening(&attention);
                    pass.compute(self.gpu.products(up, self.tokens()).forward + self.rearranging());
                }
                Module::Mlp | Module::SharedExperts | Module::Experts => {
                    self.common_mlp_forward(pass, has_experts);
                }
                Module::ExpertActivation => {}
            }
        }
    }

    /// torchtitan's policy keeps the results of attention, of reduce-scatters and all-to-alls, and of
    /// every second plain product. So the tokens are gathered again for both blocks, and attention's
    /// last product, half of the MLP's first and the experts' grouped products run again.
    fn recompute_operations(&self, pass: &mut Pass, layer: u32) {
        let shape = self.shape;
        let has_experts = shape.model.has_experts(layer);
        let closing = self
            .gpu
            .products([&shape.attention().closing], self.tokens());
        let mlp = shape.dense_mlp(has_experts);
        for _ in 0..shape.model.blocks() {
            self.enter_block(pass, self.rearranging());
            pass.compute(closing.forward + self.between_blocks() * 2.0);
            self.enter_block(pass, self.pipelined(&mlp.opening).forward * 0.5);
            pass.compute(self.activation(&mlp, self.tokens()));
        }
        if has_experts {
            pass.compute(self.expert_work(Phase::Forward));
        }
    }
}
