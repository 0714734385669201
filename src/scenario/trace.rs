//! A recorded program, as loading leaves it for a `trace` workload.

use super::{Algorithm, Op};
use crate::error::{Error, Result};
use crate::units::Duration;
use std::cmp::Ordering;
use std::sync::Arc;

/// What one node of a rank's graph does. Ranks are the workload's own.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Task {
    /// Takes no time, and only passes dependencies on.
    Nothing,
    /// Occupies the GPU, or else the host.
    Compute { time: Duration, on_host: bool },
    /// One end of the transfer with this index.
    Join { transfer: u32, member: u32 },
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct TraceNode {
    /// The node's id in its file.
    pub(crate) id: u64,
    pub(crate) task: Task,
    /// Indices of the same rank's nodes that wait for this one.
    pub(crate) dependents: Vec<u32>,
}

/// A collective, or a send with its receive: a direct reduce in a group of the receiver and the sender.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct TraceTransfer {
    pub(crate) group: u32,
    pub(crate) op: Op,
    /// The size in bytes, as nccl-tests means it.
    pub(crate) size: u64,
    pub(crate) algorithm: Algorithm,
    pub(crate) is_send: bool,
}

/// A checked trace: every transfer has all its ends, and every node comes after those that it waits for.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Trace {
    /// The nodes of each rank.
    pub(crate) ranks: Vec<Vec<TraceNode>>,
    /// The ranks of each group.
    pub(crate) groups: Vec<Vec<u32>>,
    pub(crate) transfers: Vec<TraceTransfer>,
    /// What the files hold that the replay leaves out.
    pub(crate) warnings: Vec<String>,
}

impl Trace {
    /// Whether GPUs compute after collectives, and yet never wait for one.
    pub(crate) fn ignores_collectives(&self) -> bool {
        let mut computes_later = false;
        for nodes in &self.ranks {
            let mut waits = vec![false; nodes.len()];
            let mut has_called = false;
            for (index, node) in nodes.iter().enumerate() {
                match node.task {
                    Task::Compute { .. } if waits[index] => return false,
                    Task::Compute { on_host, .. } => computes_later |= has_called && !on_host,
                    Task::Join { transfer, .. } if !self.transfers[transfer as usize].is_send => {
                        has_called = true;
                        waits[index] = true;
                    }
                    Task::Join { .. } | Task::Nothing => {}
                }
                for &dependent in &node.dependents {
                    waits[dependent as usize] |= waits[index];
                }
            }
        }
        computes_later
    }
}

/// The settings of a `trace` workload.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct TraceReplay {
    /// The folder, the common prefix or any one file of a trace with a file for each rank: PyTorch
    /// profiler traces (`.json`) or Chakra traces (`PREFIX.RANK.et`), plain or `.gz`.
    pub(crate) path: Option<String>,
    /// What those files hold, once they have been read.
    pub(crate) trace: Option<Arc<Trace>>,
}

impl TraceReplay {
    pub(crate) fn loaded_trace(&self) -> Result<&Trace> {
        let message =
            "a trace needs `path`, the folder or prefix of its PyTorch profiler or Chakra files";
        self.trace
            .as_deref()
            .ok_or_else(|| Error::setting("kind", message))
    }

    pub(super) fn check(&self, gpus: u32) -> Result<()> {
        let ranks = self.loaded_trace()?.ranks.len() as u32;
        let path = self.path.as_deref().unwrap_or_default();
        let message = match ranks.cmp(&gpus) {
            Ordering::Equal => return Ok(()),
            Ordering::Less => format!(
                "rank {ranks} is missing: the workload has {gpus} GPUs, and {path} has no \
                 file for that rank; add the files, or set workload.gpus = {ranks}"
            ),
            Ordering::Greater => format!(
                "the trace has {ranks} ranks, and the workload only {gpus} GPUs; raise fabric.nodes"
            ),
        };
        Err(Error::setting("path", message))
    }
}
