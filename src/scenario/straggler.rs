//! The `straggler` table.

use super::{IdleKeys, Indices, Scenario, Workload, WorkloadKind, within};
use crate::error::{Error, Result};
use crate::units::{Duration, Share};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_SLOWDOWN: f64 = 1e6;

/// Ranks that hold the others up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Straggler {
    /// GPUs, counted node by node over the whole cluster; all unless set.
    pub(crate) ranks: Option<Indices>,
    /// How late they start.
    pub(crate) delay: Duration,
    /// Their compute takes this many times as long.
    pub(crate) slowdown: f64,
    /// The standard deviation of their compute time over its mean, drawn per GPU and step.
    pub(crate) noise: Share,
}

impl Default for Straggler {
    fn default() -> Self {
        Self {
            ranks: None,
            delay: Duration::ZERO,
            slowdown: 1.0,
            noise: Share(0.0),
        }
    }
}

impl Straggler {
    pub(crate) fn changes_compute(&self) -> bool {
        self.slowdown > 1.0 || self.noise.0 > 0.0
    }

    pub(super) fn check(&self, gpus: u32) -> Result<()> {
        if self.slowdown < 1.0 {
            return Err(Error::setting(
                "slowdown",
                "multiplies the compute time; write 1.2 for 20% longer",
            ));
        }
        within("slowdown", self.slowdown, 1.0..=MAX_SLOWDOWN)?;
        if let Some(ranks) = &self.ranks {
            ranks.check("ranks", gpus)?;
        }
        Ok(())
    }

    pub(super) fn idle_keys(table: &str, scenario: &Scenario, idle: &mut IdleKeys) {
        let mut kinds = scenario.workloads.iter().map(Workload::kind);
        let computes =
            kinds.any(|kind| matches!(kind, WorkloadKind::Training | WorkloadKind::Trace));
        if !computes {
            idle.add(
                table,
                &["slowdown", "noise"],
                "no workload computes; `delay` makes a rank late",
            );
        }
    }
}
