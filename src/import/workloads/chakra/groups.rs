//! The process groups that a captured trace lists in a node of metadata.

use super::wire::Node;
use crate::import::workloads::trace_builder::Members;
use serde::Deserialize;

#[derive(Deserialize)]
pub(super) struct ProcessGroup {
    pub(super) pg_name: String,
    /// The list is empty in the group of all ranks.
    #[serde(default)]
    ranks: Vec<u32>,
    #[serde(default)]
    group_size: u32,
}

impl ProcessGroup {
    /// The groups that a node lists, which for most nodes are none. PyTorch writes them as JSON, inside
    /// the text of the node's first input.
    pub(super) fn all_in(node: &Node) -> Vec<Self> {
        let read = || {
            let values = &node.inputs.as_ref()?.values;
            let start = values.windows(2).position(|pair| pair == b"[{")?;
            let mut json = serde_json::Deserializer::from_slice(&values[start..]);
            Vec::deserialize(&mut json).ok()
        };
        read().unwrap_or_default()
    }

    /// How many ranks the job must have had at least.
    pub(super) fn ranks_needed(&self) -> u32 {
        let listed = self.ranks.iter().map(|rank| rank.saturating_add(1)).max();
        listed.unwrap_or(self.group_size)
    }

    pub(super) fn members(self) -> Members {
        Members::of_list(self.ranks)
    }
}
