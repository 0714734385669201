//! The collectives and their algorithms.

use super::keywords;
use super::workload::DEFAULT_SIZE;
use crate::units::Bytes;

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
    }
}

impl Algorithm {
    pub(crate) fn does(self, op: Op) -> bool {
        match self {
            Self::Auto | Self::Direct => true,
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
    /// `textbook` has no software cost; `nccl` adds protocols, slices, latency and NCCL's choice of algorithm.
    LibraryModel { Textbook = "textbook", Nccl = "nccl" }
}

keywords! { Protocol { Auto = "auto", Ll = "LL", Ll128 = "LL128", Simple = "Simple" } }

/// The settings of a `collective` workload, which makes one call.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Collective {
    pub(crate) op: Op,
    /// The size as nccl-tests means it.
    pub(crate) size: Bytes,
    pub(crate) algorithm: Algorithm,
    /// Whether every step waits for the whole of the step before.
    pub(crate) barrier: bool,
}

impl Default for Collective {
    fn default() -> Self {
        Self {
            op: Op::AllReduce,
            size: DEFAULT_SIZE,
            algorithm: Algorithm::Auto,
            barrier: false,
        }
    }
}
