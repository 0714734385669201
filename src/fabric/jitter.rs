//! Drawing delays from a jitter distribution.

use crate::event::Key;
use crate::scenario::Jitter;
use crate::units::Duration;
use rand::RngExt;
use rand_distr::{Exp1, StandardNormal};
use statrs::distribution::{ContinuousCDF, Normal};

/// A delay is rare if only one draw in this many exceeds it.
pub(super) const RARE_ONCE_IN: f64 = 1000.0;

/// A distribution with its parameters worked out, in picoseconds.
#[derive(Debug, Clone)]
pub(crate) enum Delays {
    Exponential { mean: f64 },
    Uniform { min: f64, width: f64 },
    Normal { mean: f64, stddev: f64 },
    Lognormal { mu: f64, sigma: f64 },
    Pareto { least: f64, shape: f64 },
    Empirical(Vec<Duration>),
}

impl Delays {
    pub(crate) fn new(jitter: &Jitter) -> Self {
        match *jitter {
            Jitter::Exponential { mean } => Self::Exponential { mean: mean.picos() },
            Jitter::Uniform { min, max } => Self::Uniform {
                min: min.picos(),
                width: max.saturating_sub(min).picos(),
            },
            Jitter::Normal { mean, stddev } => Self::Normal {
                mean: mean.picos(),
                stddev: stddev.picos(),
            },
            Jitter::Lognormal { mean, stddev } => {
                let variance = (stddev.picos() / mean.picos()).powi(2).ln_1p();
                Self::Lognormal {
                    mu: mean.picos().ln() - variance / 2.0,
                    sigma: variance.sqrt(),
                }
            }
            Jitter::Pareto { mean, shape } => Self::Pareto {
                least: mean.picos() * (shape - 1.0) / shape,
                shape,
            },
            Jitter::Empirical { ref samples, .. } => Self::Empirical(samples.clone()),
        }
    }

    /// Only the exponential case is inlined, which keeps the callers small.
    #[inline(always)]
    pub(crate) fn draw(&self, key: Key) -> Duration {
        match *self {
            Self::Exponential { mean } => {
                Duration::from_picos(mean * key.random().sample::<f64, _>(Exp1))
            }
            _ => self.draw_any(key),
        }
    }

    fn draw_any(&self, key: Key) -> Duration {
        let exponential = || key.random().sample::<f64, _>(Exp1);
        let normal = || key.random().sample::<f64, _>(StandardNormal);
        Duration::from_picos(match *self {
            Self::Exponential { mean } => mean * exponential(),
            Self::Uniform { min, width } => min + width * key.fraction(),
            Self::Normal { mean, stddev } => mean + stddev * normal(),
            Self::Lognormal { mu, sigma } => (mu + sigma * normal()).exp(),
            Self::Pareto { least, shape } => least * (exponential() / shape).exp(),
            Self::Empirical(ref samples) => return samples[key.below(samples.len())],
        })
    }

    /// The delay that one draw in a thousand exceeds.
    pub(crate) fn rare(&self) -> Duration {
        self.exceeded_once_in(RARE_ONCE_IN)
    }

    /// The delay that one in so many draws exceeds, or the longest if there is a bound.
    pub(super) fn exceeded_once_in(&self, draws: f64) -> Duration {
        let exponential = draws.ln();
        let normal = -Normal::standard().inverse_cdf(1.0 / draws);
        Duration::from_picos(match *self {
            Self::Exponential { mean } => mean * exponential,
            Self::Uniform { min, width } => min + width,
            Self::Normal { mean, stddev } => mean + stddev * normal,
            Self::Lognormal { mu, sigma } => (mu + sigma * normal).exp(),
            Self::Pareto { least, shape } => least * (exponential / shape).exp(),
            Self::Empirical(ref samples) => {
                return samples.iter().copied().max().unwrap_or_default();
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_distribution_has_its_mean_spread_and_tail() {
        let us = Duration::from_micros;
        // A Pareto distribution's deviation is mean / sqrt(shape (shape - 2)).
        for (jitter, stddev) in [
            (Jitter::Exponential { mean: us(10) }, 10.0),
            (
                Jitter::Uniform {
                    min: us(4),
                    max: us(16),
                },
                12f64.sqrt(),
            ),
            (
                Jitter::Normal {
                    mean: us(10),
                    stddev: us(2),
                },
                2.0,
            ),
            (
                Jitter::Lognormal {
                    mean: us(10),
                    stddev: us(5),
                },
                5.0,
            ),
            (
                Jitter::Pareto {
                    mean: us(10),
                    shape: 6.0,
                },
                10.0 / 24f64.sqrt(),
            ),
            (
                Jitter::Empirical {
                    file: None,
                    samples: vec![us(7), us(13)],
                },
                3.0,
            ),
        ] {
            let delays = Delays::new(&jitter);
            let draws: Vec<f64> = (0..200_000u32)
                .map(|i| delays.draw(Key(1).with(i)).picos() / 1e6)
                .collect();
            let mean = draws.iter().sum::<f64>() / 2e5;
            let spread = (draws.iter().map(|draw| (draw - mean).powi(2)).sum::<f64>() / 2e5).sqrt();
            assert!((mean - 10.0).abs() < 0.1, "{jitter:?}: {mean}");
            assert!((spread / stddev - 1.0).abs() < 0.03, "{jitter:?}: {spread}");
            let rare = delays.rare().picos() / 1e6;
            let rare_draws = draws.iter().filter(|&&draw| draw > rare).count();
            assert!(rare_draws < 260, "{jitter:?}");
        }
    }
}
