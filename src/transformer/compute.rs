//! How long a GPU takes over matrix products and over memory-bound work.

use super::Phase;
use super::shape::{ELEMENT_BYTES, Matrix};
use super::work::Work;
use crate::scenario::{Precision, Scenario, Stack, Training};

/// Stands in for a peak rate that the scenario does not give. Only proportions matter then, since
/// a measured time sets the scale.
const NOMINAL_FLOPS: f64 = 1e15;

/// The three products of a linear layer, for one micro-batch.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Products {
    pub(super) forward: Work,
    pub(super) input_gradient: Work,
    pub(super) weight_gradient: Work,
}

impl Products {
    pub(super) fn in_phase(self, phase: Phase) -> Work {
        match phase {
            Phase::Forward => self.forward,
            _ => self.input_gradient + self.weight_gradient,
        }
    }
}

/// The rates that a GPU sustains, in FLOP/s and bytes per second.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Gpu {
    /// The FLOP/s of matrix multiplications at 16 bits.
    matrix_flops: f64,
    /// A product takes as long as if its result had this many more elements.
    matrix_ramp: f64,
    attention_flops: f64,
    /// Flash attention takes as long as if each sequence had this many more tokens.
    attention_ramp: f64,
    memory_rate: f64,
    grouped_share: f64,
    /// How many times as fast products are in the job's precision, and the size of their elements.
    speedup: f64,
    element_bytes: f64,
    gradient_bytes: f64,
    layer_latency_s: f64,
    expert_latency_s: f64,
    dispatch_latency_s: f64,
    /// Whether the software avoids kernels that only add up gradients or reorder tokens.
    is_fused: bool,
    /// The share of the GPU that a collective takes from the compute beside it.
    pub(super) overlap_cost: f64,
}

impl Gpu {
    pub(crate) fn new(scenario: &Scenario, training: &Training) -> Self {
        let node = &scenario.node;
        let tuning = &scenario.tuning.compute;
        let peak = node.gpu_flops.map_or(NOMINAL_FLOPS, |flops| flops.0);
        let peak_memory_rate = node
            .gpu_memory_bandwidth
            .map_or(f64::INFINITY, |rate| rate.0);
        let (speedup, element_bytes) = match training.precision {
            Precision::Bf16 => (1.0, ELEMENT_BYTES),
            Precision::Fp8 => (tuning.fp8_speedup, 1.0),
            Precision::Fp4 => (tuning.fp4_speedup, 0.5),
        };
        let mut gpu = Self {
            matrix_flops: peak * tuning.matrix_efficiency.0,
            matrix_ramp: tuning.matrix_ramp,
            attention_flops: peak * tuning.attention_efficiency.0,
            attention_ramp: tuning.attention_ramp,
            memory_rate: peak_memory_rate * tuning.memory_efficiency.0,
            grouped_share: tuning.grouped_efficiency.0,
            speedup,
            element_bytes,
            gradient_bytes: ELEMENT_BYTES.max(f64::from(training.gradient_bits) / 8.0),
            layer_latency_s: tuning.layer_latency.seconds(),
            expert_latency_s: tuning.expert_latency.seconds(),
            dispatch_latency_s: tuning.dispatch_latency.seconds(),
            is_fused: training.stack == Stack::Tuned || !tuning.has_two_stacks(),
            overlap_cost: tuning.overlap_cost.0,
        };
        if training.stack == Stack::Typical {
            gpu.matrix_flops *= tuning.typical_matrix.0;
            gpu.overlap_cost = 1.0 - (1.0 - gpu.overlap_cost) * tuning.typical_overlap.0;
            gpu.memory_rate *= tuning.typical_memory.0;
            gpu.attention_flops *= tuning.typical_attention.0;
            // The ramp stands for a fixed time for each token, which a slower kernel shares.
            gpu.attention_ramp *= tuning.typical_attention.0;
        }
        gpu
    }

    /// The same GPU with products at 16 bits, which the output head and attention keep.
    pub(super) fn at_16_bits(mut self) -> Self {
        self.speedup = 1.0;
        self.element_bytes = ELEMENT_BYTES;
        self
    }

    /// The same GPU when one kernel multiplies by the matrices of so many experts. With only one it
    /// is a plain product.
    pub(super) fn grouped(mut self, experts: f64) -> Self {
        if experts > 1.0 {
            self.matrix_flops *= self.grouped_share;
        }
        self.batched(experts)
    }

    /// The same GPU when one kernel makes so many like products, which share its last wave of tiles.
    pub(super) fn batched(mut self, products: f64) -> Self {
        self.matrix_ramp /= products;
        self
    }

    /// The size of an element of a product's input.
    pub(super) fn element_bytes(&self) -> f64 {
        self.element_bytes
    }

    pub(super) fn dispatch_stall(&self) -> Work {
        Work::of(self.dispatch_latency_s)
    }

    /// The seconds of a kernel. Its arithmetic and its traffic overlap, but not fully where they
    /// take about as long.
    pub(crate) fn kernel_s(&self, flops: f64, bytes: f64) -> f64 {
        let arithmetic_s = flops / (self.matrix_flops * self.speedup);
        arithmetic_s.hypot(bytes / self.memory_rate)
    }

    /// The seconds to multiply an m × k matrix by a k × n one, when each element of the result
    /// takes `result_bytes` of traffic.
    fn product_s(&self, [m, k, n]: [f64; 3], result_bytes: f64) -> f64 {
        if m * k * n == 0.0 {
            return 0.0;
        }
        let bytes = self.element_bytes * (m * k + k * n) + result_bytes * m * n;
        self.kernel_s(2.0 * k * (m * n + self.matrix_ramp), bytes)
    }

    pub(super) fn product(&self, m: f64, k: f64, n: f64) -> Work {
        Work::of(self.product_s([m, k, n], ELEMENT_BYTES))
    }

    /// Passes `tokens` through each of the matrices.
    pub(super) fn products<'m>(
        &self,
        matrices: impl IntoIterator<Item = &'m Matrix>,
        tokens: f64,
    ) -> Products {
        let mut sum = Products::default();
        for &Matrix { inputs, outputs } in matrices {
            if inputs * outputs == 0.0 {
                continue;
            }
            let forward = self.cast(tokens * inputs) + self.product(tokens, inputs, outputs);
            let back = self.cast(tokens * outputs) + self.product(tokens, outputs, inputs);
            let weights_s = self.weight_gradient_s([inputs, tokens, outputs]);
            sum.forward = sum.forward + forward;
            sum.input_gradient = sum.input_gradient + back;
            sum.weight_gradient = sum.weight_gradient + Work::on_weights(weights_s);
        }
        sum
    }

    /// The step's sum of the weights' gradients is read, added to and written. Unless the product does
    /// that itself, it writes 16 bits for a second kernel, which reads and clears them.
    fn weight_gradient_s(&self, sizes @ [inputs, _, outputs]: [f64; 3]) -> f64 {
        let sum_bytes = 2.0 * self.gradient_bytes;
        if self.is_fused {
            return self.product_s(sizes, sum_bytes);
        }
        let accumulation = self.memory(inputs * outputs * (2.0 * ELEMENT_BYTES + sum_bytes));
        self.product_s(sizes, ELEMENT_BYTES) + accumulation.seconds()
    }

    /// Below 16 bits a product's input is read, and written both as it is and transposed.
    fn cast(&self, elements: f64) -> Work {
        if self.element_bytes == ELEMENT_BYTES {
            return Work::default();
        }
        self.memory(elements * (ELEMENT_BYTES + 2.0 * self.element_bytes))
    }

    /// `span` is the number of keys that one call of the kernel has for a query.
    pub(super) fn flash_attention(&self, flops: f64, span: f64) -> Work {
        Work::of(flops / self.attention_flops * (1.0 + self.attention_ramp / span))
    }

    /// A collective divides a tensor along its first dimension. PyTorch's own models have the batch
    /// there, and so copy the whole tensor to gather or scatter the sequence.
    pub(super) fn reordering(&self, bytes: f64) -> Work {
        self.memory(2.0 * bytes * f64::from(!self.is_fused))
    }

    /// Reading or writing `bytes`.
    pub(super) fn memory(&self, bytes: f64) -> Work {
        Work::of(bytes / self.memory_rate)
    }

    /// How many times as long a layer takes, because the host must launch its kernels. The GPU
    /// alone would take `forward_s` over its forward pass.
    pub(super) fn launch_slowdown(&self, forward_s: f64, has_experts: bool) -> f64 {
        let host_s = if has_experts {
            self.expert_latency_s
        } else {
            self.layer_latency_s
        };
        (host_s / forward_s.max(f64::MIN_POSITIVE)).hypot(1.0)
    }
}
