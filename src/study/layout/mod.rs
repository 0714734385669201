//! Searches the parallel layouts of a training workload for the fastest that fits in memory.
//!
//! The closed form ranks the layouts, and the best few are simulated on the scenario's fabric.

mod keys;
mod ranking;
mod space;
mod trials;

pub(crate) use keys::FixedKeys;
pub(crate) use trials::{Candidate, Found};

use super::Progress;
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::load::Draft;
use crate::scenario::{Collective, Scenario, Training, Work};
use crate::transformer::Memory;
use crate::units::Share;
use ranking::{Ranked, Ranker};
use space::Space;

/// The closed form keeps the best layouts of this many sets of degrees.
const MOST_RANKED: usize = 16;

/// A checked scenario whose layout is to be chosen.
pub(crate) struct Search {
    /// Its layout need not be valid.
    pub(crate) scenario: Scenario,
    /// The index of the first workload that trains.
    pub(crate) job: usize,
    pub(crate) given: Training,
    pub(crate) fixed: FixedKeys,
    /// The share of a GPU's memory that is left free.
    pub(crate) margin: Share,
    pub(crate) gpu_bytes: f64,
    pub(crate) warnings: Vec<String>,
}

/// What the closed form found.
pub(crate) struct Shortlist {
    ranked: Vec<Ranked>,
    /// The layout that needs least memory.
    pub(crate) leanest: (Training, Memory),
    pub(crate) searched: usize,
}

fn with_layout(scenario: &Scenario, job: usize, layout: &Training) -> Scenario {
    let mut changed = scenario.clone();
    changed.workloads[job].work = Work::Training(Box::new(layout.clone()));
    changed
}

impl Search {
    /// `freed` are the keys to search although the scenario sets them.
    pub(crate) fn new(draft: &Draft, freed: &[String], margin: Share) -> Result<Self> {
        let mut warnings = Vec::new();
        let mut scenario = draft.unchecked(&mut warnings)?;
        let mut workloads = scenario.workloads.iter().enumerate();
        let first = workloads.find_map(|(job, own)| Some((job, own.training()?.clone())));
        let Some((job, given)) = first else {
            let message = "`layout` needs a workload with kind = \"training\" and a `model`";
            return Err(Error::input(message).at(draft.name()));
        };
        let refuse = |key: &str, message: &str| Err(Error::setting(key, message));
        if given.transformer().is_none() {
            let message =
                "`layout` divides a model's layers; give a `model`, such as \"llama3-70b\"";
            return refuse(&format!("workload.{job}.parameters"), message);
        }
        if given.compute_time.is_some() {
            let message = "a measured compute time holds for one layout only; remove this key, and use `calibrate --step-time`";
            return refuse(&format!("workload.{job}.compute_time"), message);
        }
        let Some(gpu_memory) = scenario.node.gpu_memory else {
            let message = "is not set, and `layout` needs it; write a size such as \"80GB\"";
            return refuse("node.gpu_memory", message);
        };
        // The layout is checked later, so a collective on the same GPUs stands in for it here.
        scenario.workloads[job].work = Work::Collective(Collective::default());
        draft.check(&scenario)?;
        Ok(Self {
            scenario: with_layout(&scenario, job, &given),
            fixed: FixedKeys::of(draft, job, freed)?,
            job,
            given,
            margin,
            gpu_bytes: gpu_memory.0 as f64,
            warnings,
        })
    }

    pub(crate) fn gpus(&self) -> u32 {
        self.scenario.workloads[self.job].rank_count(&self.scenario)
    }

    pub(crate) fn usable_bytes(&self) -> f64 {
        self.gpu_bytes * (1.0 - self.margin.0)
    }

    /// Ranks the layouts as if the NICs had `nic_share` of their rate.
    pub(crate) fn shortlist(&self, nic_share: f64, progress: Progress<'_>) -> Result<Shortlist> {
        let in_workload = |error: Error| error.under(&format!("workload.{}", self.job));
        let model = self.given.transformer().expect("`new` has found a model");
        model
            .check()
            .map_err(|error| in_workload(error.under("model")))?;
        let space = Space {
            scenario: &self.scenario,
            given: &self.given,
            model,
            gpus: self.gpus(),
            fixed: &self.fixed,
        };
        let degrees = space.degrees().map_err(in_workload)?;
        let mut valid = with_layout(
            &self.scenario,
            self.job,
            degrees.first().unwrap_or(&self.given),
        );
        valid.check()?;
        valid.tuning.nic_efficiency.0 *= nic_share;
        let ranker = Ranker {
            space: &space,
            fabric: &Fabric::new(&valid)?,
            job: self.job,
            usable_bytes: self.usable_bytes(),
        };
        let ranking = ranker.rank(&degrees, MOST_RANKED, progress);
        let ranking = ranking.map_err(in_workload)?;
        Ok(Shortlist {
            ranked: ranking.best,
            leanest: ranking.leanest,
            searched: ranking.bounded,
        })
    }
}
