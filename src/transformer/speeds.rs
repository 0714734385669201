//! How slow each GPU computes.

use crate::event::Key;
use crate::scenario::Scenario;
use rand_distr::{Distribution, StandardNormal};

/// By rank of a job.
pub(crate) struct Speeds {
    slowdowns: Vec<f64>,
    /// Of the logarithm of the factor.
    variances: Vec<f64>,
    /// The GPU's own, so that its luck does not depend on the layout.
    keys: Vec<Key>,
}

impl Speeds {
    /// `gpus` are the cluster's, in the job's order.
    pub(crate) fn new(scenario: &Scenario, gpus: &[u32], key: Key) -> Self {
        let mut cluster = vec![(1.0, 0.0); scenario.gpus() as usize];
        for straggler in scenario
            .stragglers
            .iter()
            .filter(|straggler| straggler.changes_compute())
        {
            for gpu in straggler
                .ranks
                .as_ref()
                .map_or_else(|| (0..scenario.gpus()).collect(), |ranks| ranks.0.clone())
            {
                let (slowdown, variance) = &mut cluster[gpu as usize];
                *slowdown *= straggler.slowdown;
                *variance += straggler.noise.0.powi(2).ln_1p();
            }
        }
        let (slowdowns, variances) = gpus.iter().map(|&gpu| cluster[gpu as usize]).unzip();
        Self {
            slowdowns,
            variances,
            keys: gpus.iter().map(|&gpu| key.with(gpu)).collect(),
        }
    }

    /// What a rank's compute times are multiplied by in one step: log-normal, with the slowdown as its mean.
    pub(crate) fn factor(&self, rank: usize, step: u32) -> f64 {
        let variance = self.variances[rank];
        if variance == 0.0 {
            return self.slowdowns[rank];
        }
        let normal: f64 = StandardNormal.sample(&mut self.keys[rank].with(step).random());
        self.slowdowns[rank] * (normal * variance.sqrt() - variance / 2.0).exp()
    }
}
