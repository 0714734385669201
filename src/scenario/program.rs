//! A collective's algorithm as a user has written it, as loading leaves it for `workload.schedule`.

use super::Op;

/// One message. It comes after all those that it waits for.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ProgramSend {
    pub(crate) from: u32,
    pub(crate) to: u32,
    /// The size of the send, in the program's chunks.
    pub(crate) chunks: u32,
    /// The messages that must have reached its sender.
    pub(crate) after: Vec<u32>,
    /// The messages in the longest chain that ends with it.
    pub(crate) depth: u32,
}

/// A schedule that has been run on symbolic data, and gives the right result.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Program {
    pub(crate) op: Op,
    pub(crate) ranks: u32,
    /// How many chunks the collective's size is cut into.
    pub(crate) chunks: u32,
    pub(crate) sends: Vec<ProgramSend>,
}

impl Program {
    pub(crate) fn depth(&self) -> u32 {
        self.sends.iter().map(|send| send.depth).max().unwrap_or(0)
    }
}
