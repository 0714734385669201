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

/// Constants of the compute model. They are those of the `tuned` stack, unless they say `typical`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ComputeTuning {
    /// The share of `node.gpu_flops` that the arithmetic of matrix products sustains.
    pub(crate) matrix_efficiency: Share,
    /// A product takes as long as if its result had this many more elements, because its last wave of tiles leaves some of the GPU idle.
    pub(crate) matrix_ramp: f64,
    /// The share of `node.gpu_flops` that flash attention reaches on long sequences.
    pub(crate) attention_efficiency: Share,
    /// The tokens of a sequence on which flash attention reaches half of that.
    pub(crate) attention_ramp: f64,
    /// The share of `node.gpu_memory_bandwidth` that memory-bound work reaches.
    pub(crate) memory_efficiency: Share,
    /// What the experts' grouped products leave of the rate of plain ones.
    pub(crate) grouped_efficiency: Share,
    /// How many times as fast as at 16 bits a large product is at 8.
    pub(crate) fp8_speedup: f64,
    /// The same at 4 bits.
    pub(crate) fp4_speedup: f64,
    /// The share of the GPU that a collective takes from the compute beside it.
    pub(crate) overlap_cost: Share,
    /// The host's time to launch a layer's forward pass, which shows where the GPU is quicker.
    pub(crate) layer_latency: Duration,
    /// The same for a layer with experts.
    pub(crate) expert_latency: Duration,
    /// How long the GPU idles at each exchange of `all-to-all` dispatch, while the host reads the counts of tokens.
    pub(crate) dispatch_latency: Duration,
    /// What the `typical` stack leaves of `matrix_efficiency`.
    pub(crate) typical_matrix: Share,
    /// What it leaves of `attention_efficiency`.
    pub(crate) typical_attention: Share,
    /// What it leaves of `memory_efficiency`, since it fuses fewer kernels.
    pub(crate) typical_memory: Share,
    /// What it leaves of the time that overlap saves.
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
