//! The `tuning.compute` table.

use super::library::check_efficiency;
use super::within;
use crate::error::Result;
use crate::units::{Duration, Share};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_RAMP: f64 = 1e6;
const MAX_MATRIX_RAMP: f64 = 1e9;
const MAX_SPEEDUP: f64 = 16.0;

/// Constants of the GPU compute model. They describe the `tuned` software stack, except for the `typical_*` keys.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ComputeTuning {
    /// The fraction of `node.gpu_flops` that matrix multiplications sustain.
    pub(crate) matrix_efficiency: Share,
    /// The fixed overhead of a matrix multiplication, as a number of extra result elements. It models the last wave of tiles, which leaves part of the GPU idle.
    pub(crate) matrix_ramp: f64,
    /// The fraction of `node.gpu_flops` that flash attention reaches on long sequences.
    pub(crate) attention_efficiency: Share,
    /// The sequence length, in tokens, at which flash attention reaches half of `attention_efficiency`.
    pub(crate) attention_ramp: f64,
    /// The fraction of `node.gpu_memory_bandwidth` that memory-bound kernels reach.
    pub(crate) memory_efficiency: Share,
    /// The throughput of the experts' grouped matrix multiplications, as a fraction of that of ordinary ones.
    pub(crate) grouped_efficiency: Share,
    /// The speedup of a large matrix multiplication in FP8 over 16-bit arithmetic.
    pub(crate) fp8_speedup: f64,
    /// The speedup of a large matrix multiplication in FP4 over 16-bit arithmetic.
    pub(crate) fp4_speedup: f64,
    /// The fraction of the GPU that an overlapped collective takes from concurrent compute.
    pub(crate) overlap_cost: Share,
    /// The host's time to launch the kernels of one layer's forward pass. It matters only when the GPU finishes the layer in less time.
    pub(crate) layer_latency: Duration,
    /// The host's time to launch the forward pass of a mixture-of-experts layer.
    pub(crate) expert_latency: Duration,
    /// How long the GPU idles at each exchange of `all-to-all` expert dispatch, while the host reads the token counts.
    pub(crate) dispatch_latency: Duration,
    /// The factor by which the `typical` stack multiplies `matrix_efficiency`.
    pub(crate) typical_matrix: Share,
    /// The factor by which the `typical` stack multiplies `attention_efficiency`.
    pub(crate) typical_attention: Share,
    /// The factor by which the `typical` stack multiplies `memory_efficiency`, because that stack fuses fewer kernels.
    pub(crate) typical_memory: Share,
    /// The factor by which the `typical` stack multiplies the time that overlap saves.
    pub(crate) typical_overlap: Share,
}

impl Default for ComputeTuning {
    fn default() -> Self {
        Self {
            matrix_efficiency: Share::WHOLE,
            matrix_ramp: 0.0,
            attention_efficiency: Share::WHOLE,
            attention_ramp: 0.0,
            memory_efficiency: Share::WHOLE,
            grouped_efficiency: Share::WHOLE,
            fp8_speedup: 2.0,
            fp4_speedup: 4.0,
            overlap_cost: Share(0.0),
            layer_latency: Duration::ZERO,
            expert_latency: Duration::ZERO,
            dispatch_latency: Duration::ZERO,
            typical_matrix: Share::WHOLE,
            typical_attention: Share::WHOLE,
            typical_memory: Share::WHOLE,
            typical_overlap: Share::WHOLE,
        }
    }
}

impl ComputeTuning {
    pub(crate) fn has_two_stacks(&self) -> bool {
        let shares = [
            self.typical_matrix,
            self.typical_attention,
            self.typical_memory,
            self.typical_overlap,
        ];
        shares != [Share::WHOLE; 4]
    }

    pub(super) fn check(&self) -> Result<()> {
        check_efficiency("matrix_efficiency", self.matrix_efficiency)?;
        check_efficiency("attention_efficiency", self.attention_efficiency)?;
        check_efficiency("memory_efficiency", self.memory_efficiency)?;
        check_efficiency("grouped_efficiency", self.grouped_efficiency)?;
        check_efficiency("typical_matrix", self.typical_matrix)?;
        check_efficiency("typical_attention", self.typical_attention)?;
        check_efficiency("typical_memory", self.typical_memory)?;
        check_efficiency("typical_overlap", self.typical_overlap)?;
        within("matrix_ramp", self.matrix_ramp, 0.0..=MAX_MATRIX_RAMP)?;
        within("attention_ramp", self.attention_ramp, 0.0..=MAX_RAMP)?;
        within("fp8_speedup", self.fp8_speedup, 1.0..=MAX_SPEEDUP)?;
        within("fp4_speedup", self.fp4_speedup, 1.0..=MAX_SPEEDUP)
    }
}
