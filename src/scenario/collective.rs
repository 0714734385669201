//! The collectives and their algorithms.

use super::Program;
use super::keywords;
use super::workload::DEFAULT_SIZE;
use crate::error::{Error, Result};
use crate::units::Bytes;
use std::sync::Arc;

keywords! {
    Op {
        AllReduce = "all-reduce",
        AllGather = "all-gather",
        ReduceScatter = "reduce-scatter",
        Broadcast = "broadcast",
        Reduce = "reduce",
        AllToAll = "all-to-all",
        SendRecv = "send-recv",
    }
}

impl Op {
    /// What nccl-tests multiplies algbw by to get busbw.
    pub(crate) fn bus_factor(self, ranks: u32) -> f64 {
        let others = f64::from(ranks - 1) / f64::from(ranks);
        match self {
            Self::AllReduce => 2.0 * others,
            Self::AllGather | Self::ReduceScatter | Self::AllToAll => others,
            Self::Broadcast | Self::Reduce | Self::SendRecv => 1.0,
        }
    }
}

keywords! {
    Algorithm {
        Auto = "auto",
        Ring = "ring",
        Tree = "tree",
        HalvingDoubling = "halving-doubling",
        Hierarchical = "hierarchical",
        Direct = "direct",
        Nvls = "nvls",
        NvlsTree = "nvls-tree",
        Sharp = "sharp",
        Pat = "pat",
        /// The algorithm in the MSCCL XML file that `schedule` names.
        Schedule = "schedule",
    }
}

impl Algorithm {
    /// Whether the algorithm is built in and implements the op.
    pub(crate) fn does(self, op: Op) -> bool {
        match self {
            Self::Auto | Self::Direct => true,
            Self::Schedule => false,
            Self::Ring => !matches!(op, Op::AllToAll | Op::SendRecv),
            Self::HalvingDoubling | Self::Nvls => {
                matches!(op, Op::AllReduce | Op::AllGather | Op::ReduceScatter)
            }
            Self::Pat => matches!(op, Op::AllGather | Op::ReduceScatter),
            Self::Tree | Self::Hierarchical | Self::NvlsTree | Self::Sharp => op == Op::AllReduce,
        }
    }
}

keywords! {
    /// The model of the collective library. `textbook` has no software overhead; `nccl` adds NCCL's protocols, slicing, latency and choice of algorithm.
    LibraryModel { Textbook = "textbook", Nccl = "nccl" }
}

keywords! { Protocol { Auto = "auto", Ll = "LL", Ll128 = "LL128", Simple = "Simple" } }

/// The settings of a `collective` workload, which makes one call.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Collective {
    pub(crate) op: Op,
    /// The size of the collective, as nccl-tests defines it.
    pub(crate) size: Bytes,
    pub(crate) algorithm: Algorithm,
    /// Whether each step of the algorithm waits until all ranks have finished the previous step.
    pub(crate) barrier: bool,
    /// The path of an MSCCL XML file that defines the algorithm.
    pub(crate) schedule: Option<String>,
    pub(crate) program: Option<Arc<Program>>,
}

impl Collective {
    pub(super) fn check(&self, ranks: u32) -> Result<()> {
        let refuse = |key: &str, message: String| Err(Error::setting(key, message));
        let Some(program) = &self.program else {
            if self.algorithm == Algorithm::Schedule {
                return refuse(
                    "algorithm",
                    "needs `schedule`, the path of an MSCCL XML file".into(),
                );
            }
            return Ok(());
        };
        if !matches!(self.algorithm, Algorithm::Auto | Algorithm::Schedule) || self.barrier {
            return refuse(
                "schedule",
                "a schedule already fixes the algorithm and the order of its steps; remove \
                 `algorithm` and `barrier`"
                    .into(),
            );
        }
        if program.op != self.op {
            return refuse(
                "schedule",
                format!(
                    "the schedule file implements {0}; set op = \"{0}\"",
                    program.op
                ),
            );
        }
        if program.ranks != ranks {
            let wanted = program.ranks;
            return refuse(
                "schedule",
                format!(
                    "the schedule file is for {wanted} GPUs, but the workload has {ranks}; run \
                     the workload on {wanted} GPUs"
                ),
            );
        }
        Ok(())
    }
}

impl Default for Collective {
    fn default() -> Self {
        Self {
            op: Op::AllReduce,
            size: DEFAULT_SIZE,
            algorithm: Algorithm::Auto,
            barrier: false,
            schedule: None,
            program: None,
        }
    }
}
