//! A recorded program, as loading leaves it for a `trace` workload.

use super::{Algorithm, Op, Workload};
use crate::error::{Error, Result};
use crate::units::Duration;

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
    /// As in the file.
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
    /// As nccl-tests means it.
    pub(crate) size: u64,
    pub(crate) algorithm: Algorithm,
    pub(crate) is_send: bool,
}

/// Every transfer has all its ends, and every node comes after those that it waits for.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Trace {
    pub(crate) ranks: Vec<Vec<TraceNode>>,
    pub(crate) groups: Vec<Vec<u32>>,
    pub(crate) transfers: Vec<TraceTransfer>,
    /// What the files hold that the replay leaves out.
    pub(crate) warnings: Vec<String>,
}

impl Workload {
    pub(crate) fn loaded_trace(&self) -> Result<&Trace> {
        let missing = || {
            Error::setting(
                "kind",
                "a trace needs `path`, the prefix of its PREFIX.RANK.et files",
            )
        };
        self.trace.as_deref().ok_or_else(missing)
    }

    pub(super) fn check_trace(&self, gpus: u32) -> Result<()> {
        let (ranks, path) = (
            self.loaded_trace()?.ranks.len() as u32,
            self.path.as_deref().unwrap_or_default(),
        );
        let message = match ranks.cmp(&gpus) {
            std::cmp::Ordering::Equal => return Ok(()),
            std::cmp::Ordering::Less => format!(
                "rank {ranks} is missing: the workload has {gpus} GPUs, and there is no {path}.{ranks}.et; \
                 add the files, or set workload.gpus = {ranks}"
            ),
            std::cmp::Ordering::Greater => {
                format!(
                    "the trace has {ranks} ranks, and the workload only {gpus} GPUs; raise fabric.nodes"
                )
            }
        };
        Err(Error::setting("path", message))
    }
}
