//! The collectives of tensor parallelism around a block, as Megatron-LM makes them.

use super::compute::Products;
use super::layer::Layers;
use super::pass::Pass;
use super::shape::Matrix;
use super::work::Work;
use super::{Exchange, Team};
use crate::scenario::Op;

impl Layers<'_> {
    /// A tensor collective and a product, of which the share `overlapped` runs beside it.
    fn tensor_call(&self, pass: &mut Pass, op: Op, product: Work, overlapped: f64) {
        if self.training.tp == 1 {
            pass.compute(product);
            return;
        }
        // Transformer Engine casts a product's input before it is gathered. Sums keep 16 bits.
        let bytes = match op {
            Op::AllGather => self.tokens() * self.shape.hidden() * self.gpu.element_bytes(),
            _ => self.tokens() * self.token_bytes(),
        };
        if self.training.sequence_parallel && self.training.micro_batch > 1 {
            pass.compute(self.gpu.reordering(bytes));
        }
        pass.call_beside(Exchange::new(Team::Tensor, op, bytes), product * overlapped);
        pass.compute(product * (1.0 - overlapped));
    }

    /// Under `tp_overlap` a product goes in a part for each rank, and all parts but one run beside
    /// the collective that feeds or follows it.
    fn pipelined_share(&self) -> f64 {
        if self.training.tp_overlap {
            1.0 - 1.0 / self.shape.tp
        } else {
            0.0
        }
    }

    /// The products that feed or follow a collective. In parts they are less efficient, since each
    /// part reads all the weights.
    pub(super) fn pipelined<'m>(&self, matrices: impl IntoIterator<Item = &'m Matrix>) -> Products {
        let parts = if self.training.tp_overlap {
            self.shape.tp
        } else {
            1.0
        };
        let each = self.gpu.products(matrices, self.tokens() / parts);
        Products {
            forward: each.forward * parts,
            input_gradient: each.input_gradient * parts,
            weight_gradient: each.weight_gradient * parts,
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

    /// A block's first product, in either direction. Under sequence parallelism the tokens are
    /// gathered for it.
    pub(super) fn enter_block(&self, pass: &mut Pass, product: Work) {
        if self.training.sequence_parallel {
            self.tensor_call(pass, Op::AllGather, product, self.pipelined_share());
        } else {
            pass.compute(product);
        }
    }

    /// A block's last product on the way forward, whose results are summed.
    pub(super) fn leave_forward(&self, pass: &mut Pass, product: Work) {
        let overlapped = self.pipelined_share();
        pass.compute(product * (1.0 - overlapped));
        self.tensor_call(pass, self.reduction(), product * overlapped, 1.0);
    }

    /// A block's last two products on the way back. The input is gathered again beside the product
    /// for its gradient, and that gradient is summed beside the product for the weights' gradient.
    pub(super) fn leave_backward(&self, pass: &mut Pass, products: Products) {
        let overlapped = f64::from(self.training.overlap || self.training.tp_overlap);
        if self.training.sequence_parallel {
            self.tensor_call(pass, Op::AllGather, products.input_gradient, overlapped);
        } else {
            pass.compute(products.input_gradient);
        }
        self.tensor_call(pass, self.reduction(), products.weight_gradient, overlapped);
    }
}
