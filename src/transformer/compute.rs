//! How long a GPU takes over matrix products and over memory-bound work, in seconds.

use super::shape::ELEMENT_BYTES;
use crate::scenario::Scenario;

/// Stands in for a peak rate that the scenario does not give. Only proportions matter then, since
/// a measured time sets the scale.
const NOMINAL_FLOPS: f64 = 1e15;

/// The rates that a GPU reaches, in FLOP/s and bytes per second.
#[derive(Debug, Clone, Copy)]
pub(super) struct Gpu {
    matrix_flops: f64,
    attention_flops: f64,
    memory_rate: f64,
}

impl Gpu {
    pub(super) fn of(scenario: &Scenario) -> Self {
        let node = &scenario.node;
        let tuning = &scenario.tuning.compute;
        let peak = node.gpu_flops.map_or(NOMINAL_FLOPS, |flops| flops.0);
        let peak_memory_rate = node
            .gpu_memory_bandwidth
            .map_or(f64::INFINITY, |rate| rate.0);
        Self {
            matrix_flops: peak * tuning.matrix_efficiency.0,
            attention_flops: peak * tuning.attention_efficiency.0,
            memory_rate: peak_memory_rate * tuning.memory_efficiency.0,
        }
    }

    /// The time of arithmetic on matrices so large that moving them does not count.
    pub(super) fn flops(&self, flops: f64) -> f64 {
        flops / self.matrix_flops
    }

    /// The time to multiply an m × k matrix by a k × n one. Moving the three matrices weighs more
    /// the smaller they are.
    pub(super) fn product(&self, m: f64, k: f64, n: f64) -> f64 {
        if m * k * n == 0.0 {
            0.0
        } else {
            self.flops(2.0 * m * k * n) + self.memory(ELEMENT_BYTES * (m * k + k * n + m * n))
        }
    }

    pub(super) fn flash_attention(&self, flops: f64) -> f64 {
        flops / self.attention_flops
    }

    /// The time to read or write `bytes`.
    pub(super) fn memory(&self, bytes: f64) -> f64 {
        bytes / self.memory_rate
    }
}
