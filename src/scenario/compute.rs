//! The `tuning.compute` table.

use super::library::check_efficiency;
use crate::error::Result;
use crate::units::Share;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Constants of the compute model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ComputeTuning {
    /// The share of `node.gpu_flops` that the arithmetic of matrix products reaches.
    pub(crate) matrix_efficiency: Share,
    /// The share of `node.gpu_flops` that flash attention reaches.
    pub(crate) attention_efficiency: Share,
    /// The share of `node.gpu_memory_bandwidth` that memory-bound work reaches.
    pub(crate) memory_efficiency: Share,
}

impl Default for ComputeTuning {
    fn default() -> Self {
        Self {
            matrix_efficiency: Share::WHOLE,
            attention_efficiency: Share::WHOLE,
            memory_efficiency: Share::WHOLE,
        }
    }
}

impl ComputeTuning {
    pub(super) fn check(&self) -> Result<()> {
        check_efficiency("matrix_efficiency", self.matrix_efficiency)?;
        check_efficiency("attention_efficiency", self.attention_efficiency)?;
        check_efficiency("memory_efficiency", self.memory_efficiency)
    }
}
