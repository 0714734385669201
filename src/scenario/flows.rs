//! The settings of a `flows` workload.

use super::workload::DEFAULT_SIZE;
use super::{IdleKeys, keywords, within};
use crate::error::{Error, Result};
use crate::units::{Bytes, Duration};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

keywords! { Pattern { Permutation = "permutation", Incast = "incast", Shift = "shift" } }

/// One transfer between two of the workload's ranks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Flow {
    pub(crate) from: u32,
    pub(crate) to: u32,
    /// The workload's `size` unless set.
    pub(crate) size: Option<Bytes>,
    /// After the workload's start.
    #[serde(default)]
    pub(crate) start: Duration,
}

/// Plain transfers between ranks, either listed or made by a pattern.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Flows {
    /// The size of each flow that has none of its own.
    pub(crate) size: Bytes,
    pub(crate) flows: Vec<Flow>,
    /// Makes the flows when none are listed.
    pub(crate) pattern: Option<Pattern>,
    /// How many ranks ahead the `shift` pattern sends; 1 unless set.
    pub(crate) stride: Option<u32>,
}

impl Default for Flows {
    fn default() -> Self {
        Self {
            size: DEFAULT_SIZE,
            flows: Vec::new(),
            pattern: None,
            stride: None,
        }
    }
}

impl Flows {
    /// Whether the seed decides who sends to whom.
    pub(super) fn is_random(&self) -> bool {
        self.flows.is_empty() && self.pattern.unwrap_or_default() == Pattern::Permutation
    }

    pub(super) fn check(&self, ranks: u32) -> Result<()> {
        if self.pattern.is_some() && !self.flows.is_empty() {
            return Err(Error::setting(
                "pattern",
                "give `flows` or `pattern`, not both",
            ));
        }
        if self.flows.is_empty() && ranks < 2 {
            return Err(Error::setting(
                "kind",
                "a pattern of flows needs two ranks or more; raise fabric.nodes",
            ));
        }
        if self.pattern == Some(Pattern::Shift) && self.stride.unwrap_or(1).is_multiple_of(ranks) {
            return Err(Error::setting(
                "stride",
                format!("every rank would send to itself; use 1 to {}", ranks - 1),
            ));
        }
        for (index, flow) in self.flows.iter().enumerate() {
            within(&format!("flows.{index}.from"), flow.from, 0..=ranks - 1)?;
            within(&format!("flows.{index}.to"), flow.to, 0..=ranks - 1)?;
            if flow.from == flow.to {
                return Err(Error::setting(
                    format!("flows.{index}.to"),
                    "is the sender; name another rank",
                ));
            }
        }
        Ok(())
    }

    pub(super) fn idle_keys(&self, table: &str, idle: &mut IdleKeys) {
        if self.pattern != Some(Pattern::Shift) {
            idle.add(table, &["stride"], "the pattern is not shift");
        }
        if !self.flows.is_empty() && self.flows.iter().all(|flow| flow.size.is_some()) {
            idle.add(table, &["size"], "every flow has its own size");
        }
    }
}
