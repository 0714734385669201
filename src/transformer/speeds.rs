//! How much longer than normal each GPU takes to compute.

use crate::event::Key;
use crate::scenario::{NoisePeriod, NoiseScope, Scenario};
use rand_distr::{Distribution, StandardNormal};

/// Keeps the draws of replicas apart from those of GPUs, none of which has this number.
const REPLICAS_KEY: u32 = u32::MAX;

/// What all the stragglers that name a GPU do to it together.
#[derive(Clone, Copy)]
struct Slowdown {
    mean: f64,
    /// The variance of the factor's logarithm, by `NoisePeriod` and then by `NoiseScope`.
    log_variances: [[f64; 2]; 2],
}

struct Rank {
    slowdown: Slowdown,
    /// The random key for each `NoiseScope`. The first is the GPU's key and not the rank's, so that
    /// its draws do not depend on the layout.
    keys: [Key; 2],
}

impl Rank {
    /// A log-normal factor with a mean of 1. `address` tells the draws of one key apart.
    fn noise(&self, period: NoisePeriod, address: impl Fn(Key) -> Key) -> f64 {
        let variances = self.slowdown.log_variances[period as usize];
        let noisy = variances.into_iter().zip(self.keys);
        noisy
            .filter(|&(variance, _)| variance > 0.0)
            .map(|(variance, key)| {
                let normal: f64 = StandardNormal.sample(&mut address(key).random());
                (normal * variance.sqrt() - variance / 2.0).exp()
            })
            .product()
    }
}

/// The compute speeds of a job's ranks.
pub(crate) struct Speeds {
    ranks: Vec<Rank>,
}

impl Speeds {
    /// `gpus` are the cluster's, in the job's order. `replica_of` is given a rank of the job.
    pub(crate) fn new(
        scenario: &Scenario,
        gpus: &[u32],
        key: Key,
        replica_of: impl Fn(u32) -> u32,
    ) -> Self {
        let normal = Slowdown {
            mean: 1.0,
            log_variances: [[0.0; 2]; 2],
        };
        let mut by_gpu = vec![normal; scenario.gpus() as usize];
        for straggler in &scenario.stragglers {
            if !straggler.changes_compute() {
                continue;
            }
            for gpu in straggler.gpus(scenario) {
                let slowdown = &mut by_gpu[gpu as usize];
                slowdown.mean *= straggler.slowdown;
                let by_scope = &mut slowdown.log_variances[straggler.noise_per as usize];
                by_scope[straggler.noise_scope as usize] += straggler.noise.0.powi(2).ln_1p();
            }
        }
        let ranks = (0..).zip(gpus).map(|(rank, &gpu)| Rank {
            slowdown: by_gpu[gpu as usize],
            keys: NoiseScope::BOTH.map(|scope| match scope {
                NoiseScope::Gpu => key.with(gpu),
                NoiseScope::Replica => key.with(REPLICAS_KEY).with(replica_of(rank)),
            }),
        });
        Self {
            ranks: ranks.collect(),
        }
    }

    /// What a rank's compute times are multiplied by in one step. It is log-normal, with the
    /// slowdown as its mean.
    pub(crate) fn factor(&self, rank: usize, step: u32) -> f64 {
        let rank = &self.ranks[rank];
        rank.slowdown.mean * rank.noise(NoisePeriod::Step, |key| key.with(step))
    }

    /// The factor on a rank's compute time while it works on one micro-batch, forward or backward.
    pub(crate) fn factor_in_pass(&self, rank: usize, step: u32, pass: u32) -> f64 {
        let noise = self.ranks[rank].noise(NoisePeriod::Pass, |key| key.with(step).with(pass));
        self.factor(rank, step) * noise
    }
}
