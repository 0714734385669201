//! The `straggler` table.

use super::{IdleKeys, Indices, Scenario, Workload, WorkloadKind, keywords, within};
use crate::error::{Error, Result};
use crate::units::{Duration, Share};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_SLOWDOWN: f64 = 1e6;

keywords! {
    /// How often a straggler's noise is drawn: for each step, or for each micro-batch.
    NoisePeriod { Step = "step", Pass = "pass" }
}

keywords! {
    /// Which GPUs share one draw of a straggler's noise: each GPU has its own, or all GPUs of a data-parallel replica share one.
    NoiseScope { Gpu = "gpu", Replica = "replica" }
}

impl NoiseScope {
    pub(crate) const BOTH: [Self; 2] = [Self::Gpu, Self::Replica];
}

/// Slow or late ranks, which delay the other ranks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Straggler {
    /// The straggling GPUs, numbered node by node over the whole cluster. Default: all GPUs.
    pub(crate) ranks: Option<Indices>,
    /// The delay before these GPUs start.
    pub(crate) delay: Duration,
    /// The factor by which the compute time of these GPUs is multiplied.
    pub(crate) slowdown: f64,
    /// The random variation of these GPUs' compute time: its standard deviation divided by its mean.
    pub(crate) noise: Share,
    pub(crate) noise_per: NoisePeriod,
    pub(crate) noise_scope: NoiseScope,
}

impl Default for Straggler {
    fn default() -> Self {
        Self {
            ranks: None,
            delay: Duration::ZERO,
            slowdown: 1.0,
            noise: Share(0.0),
            noise_per: NoisePeriod::Step,
            noise_scope: NoiseScope::Gpu,
        }
    }
}

impl Straggler {
    pub(crate) fn changes_compute(&self) -> bool {
        self.slowdown > 1.0 || self.noise.0 > 0.0
    }

    /// The cluster's GPUs that it applies to.
    pub(crate) fn gpus(&self, scenario: &Scenario) -> Vec<u32> {
        match &self.ranks {
            Some(ranks) => ranks.0.clone(),
            None => (0..scenario.gpus()).collect(),
        }
    }

    pub(super) fn check(&self, gpus: u32) -> Result<()> {
        if self.slowdown < 1.0 {
            return Err(Error::setting(
                "slowdown",
                "is a factor on the compute time; write 1.2 for 20% longer",
            ));
        }
        within("slowdown", self.slowdown, 1.0..=MAX_SLOWDOWN)?;
        if let Some(ranks) = &self.ranks {
            ranks.check("ranks", gpus)?;
        }
        Ok(())
    }

    pub(super) fn idle_keys(&self, table: &str, scenario: &Scenario, idle: &mut IdleKeys) {
        if self.noise.0 == 0.0 {
            idle.add(
                table,
                &["noise_per", "noise_scope"],
                "the straggler has no noise",
            );
        }
        let mut kinds = scenario.workloads.iter().map(Workload::kind);
        let computes =
            kinds.any(|kind| matches!(kind, WorkloadKind::Training | WorkloadKind::Trace));
        if !computes {
            idle.add(
                table,
                &["slowdown", "noise"],
                "no workload has compute time; use `delay` to make a rank start late",
            );
        }
    }
}

impl Scenario {
    /// Whether any GPU's compute time is drawn anew for each micro-batch.
    pub(crate) fn has_noisy_passes(&self) -> bool {
        let mut noisy = self.stragglers.iter().filter(|one| one.noise.0 > 0.0);
        noisy.any(|straggler| straggler.noise_per == NoisePeriod::Pass)
    }
}
