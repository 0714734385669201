//! How much longer than normal each GPU takes to compute.

use crate::event::Key;
use crate::scenario::Scenario;
use rand_distr::{Distribution, StandardNormal};

/// What all the stragglers that name a GPU do to it together.
#[derive(Clone, Copy)]
struct Slowdown {
    mean: f64,
    /// The variance of the factor's logarithm.
    log_variance: f64,
}

struct Rank {
    slowdown: Slowdown,
    /// The key is the GPU's and not the rank's, so that its draws do not depend on the layout.
    key: Key,
}

/// The compute speeds of a job's ranks.
pub(crate) struct Speeds {
    ranks: Vec<Rank>,
}

impl Speeds {
    /// `gpus` are the cluster's, in the job's order.
    pub(crate) fn new(scenario: &Scenario, gpus: &[u32], key: Key) -> Self {
        let normal = Slowdown {
            mean: 1.0,
            log_variance: 0.0,
        };
        let mut by_gpu = vec![normal; scenario.gpus() as usize];
        for straggler in &scenario.stragglers {
            if !straggler.changes_compute() {
                continue;
            }
            let affected = match &straggler.ranks {
                Some(ranks) => ranks.0.clone(),
                None => (0..scenario.gpus()).collect(),
            };
            for gpu in affected {
                let slowdown = &mut by_gpu[gpu as usize];
                slowdown.mean *= straggler.slowdown;
                slowdown.log_variance += straggler.noise.0.powi(2).ln_1p();
            }
        }
        let ranks = gpus.iter().map(|&gpu| Rank {
            slowdown: by_gpu[gpu as usize],
            key: key.with(gpu),
        });
        Self {
            ranks: ranks.collect(),
        }
    }

    /// What a rank's compute times are multiplied by in one step. It is log-normal, with the
    /// slowdown as its mean.
    pub(crate) fn factor(&self, rank: usize, step: u32) -> f64 {
        let rank = &self.ranks[rank];
        let Slowdown { mean, log_variance } = rank.slowdown;
        if log_variance == 0.0 {
            return mean;
        }
        let normal: f64 = StandardNormal.sample(&mut rank.key.with(step).random());
        mean * (normal * log_variance.sqrt() - log_variance / 2.0).exp()
    }
}
