//! Distributions of delay.

use super::{forms::reread, keywords};
use crate::units::Duration;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use toml::Value;

/// The mean of a standard normal draw that counts as zero when it is negative: 1 / √(2π).
const CLIPPED_NORMAL_MEAN: f64 = 0.3989;

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "distribution", rename_all = "lowercase")]
pub(crate) enum Jitter {
    Exponential {
        mean: Duration,
    },
    Uniform {
        min: Duration,
        max: Duration,
    },
    /// Draws below zero count as zero.
    Normal {
        mean: Duration,
        stddev: Duration,
    },
    Lognormal {
        mean: Duration,
        stddev: Duration,
    },
    Pareto {
        mean: Duration,
        shape: f64,
    },
    Empirical {
        samples: Vec<Duration>,
        /// A file that loading is yet to read the samples from.
        #[serde(skip)]
        file: Option<String>,
    },
}

impl Jitter {
    /// The mean delay, which is zero only if every draw is. For a normal distribution it ignores
    /// the cut at zero, unless the cut alone would give more.
    pub(crate) fn mean(&self) -> Duration {
        match self {
            Self::Exponential { mean }
            | Self::Lognormal { mean, .. }
            | Self::Pareto { mean, .. } => *mean,
            Self::Normal { mean, stddev } => {
                (*mean).max(Duration::from_picos(stddev.picos() * CLIPPED_NORMAL_MEAN))
            }
            Self::Uniform { min, max } => Duration((min.0 + max.0).div_ceil(2)),
            Self::Empirical { samples, .. } => {
                let total: Duration = samples.iter().copied().sum();
                Duration(total.0.div_ceil(samples.len().max(1) as u64))
            }
        }
    }

    pub(crate) fn distribution(&self) -> Distribution {
        match self {
            Self::Exponential { .. } => Distribution::Exponential,
            Self::Uniform { .. } => Distribution::Uniform,
            Self::Normal { .. } => Distribution::Normal,
            Self::Lognormal { .. } => Distribution::Lognormal,
            Self::Pareto { .. } => Distribution::Pareto,
            Self::Empirical { .. } => Distribution::Empirical,
        }
    }
}

keywords! {
    Distribution {
        Exponential = "exponential",
        Uniform = "uniform",
        Normal = "normal",
        Lognormal = "lognormal",
        Pareto = "pareto",
        Empirical = "empirical",
    }
}

/// A delay distribution and its parameters.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct JitterTable {
    distribution: Distribution,
    mean: Option<Duration>,
    stddev: Option<Duration>,
    min: Option<Duration>,
    max: Option<Duration>,
    /// The tail index of a Pareto distribution, above 1. A lower index gives a heavier tail.
    shape: Option<f64>,
    /// Measured delays, each equally likely.
    samples: Option<Vec<Duration>>,
    /// The path of a file with the output of `ping` or `ib_write_lat`, or with a column of times. An alternative to `samples`.
    file: Option<String>,
}

impl JitterTable {
    fn build(mut self) -> Result<Jitter, String> {
        if let Some(jitter) = self.take_jitter()
            && self.has_no_parameters()
        {
            return Ok(jitter);
        }
        let keys = match self.distribution {
            Distribution::Exponential => "`mean`",
            Distribution::Uniform => "`max` with an optional lower `min`, or else `mean`",
            Distribution::Normal | Distribution::Lognormal => "`mean` and `stddev`",
            Distribution::Pareto => "`mean` and a `shape` above 1",
            Distribution::Empirical => "`samples`, a list of times, or else a `file` of them",
        };
        Err(format!(
            "{} jitter takes {keys}, and no other key",
            self.distribution
        ))
    }

    /// Takes the distribution's own parameters out of the table, if they are there and valid.
    fn take_jitter(&mut self) -> Option<Jitter> {
        let jitter = match self.distribution {
            Distribution::Exponential => Jitter::Exponential {
                mean: self.mean.take()?,
            },
            Distribution::Uniform if self.mean.is_some() => Jitter::Uniform {
                min: Duration::ZERO,
                max: self.mean.take()? * 2,
            },
            Distribution::Uniform => {
                let min = self.min.take().unwrap_or_default();
                let max = self.max.take_if(|max| min <= *max)?;
                Jitter::Uniform { min, max }
            }
            Distribution::Normal => Jitter::Normal {
                mean: self.mean.take()?,
                stddev: self.stddev.take()?,
            },
            Distribution::Lognormal => Jitter::Lognormal {
                mean: self.mean.take()?,
                stddev: self.stddev.take()?,
            },
            Distribution::Pareto => Jitter::Pareto {
                mean: self.mean.take()?,
                shape: self
                    .shape
                    .take_if(|shape| *shape > 1.0 && shape.is_finite())?,
            },
            Distribution::Empirical if self.file.is_some() => Jitter::Empirical {
                samples: Vec::new(),
                file: self.file.take(),
            },
            Distribution::Empirical => Jitter::Empirical {
                file: None,
                samples: self.samples.take_if(|samples| !samples.is_empty())?,
            },
        };
        Some(jitter)
    }

    fn has_no_parameters(&self) -> bool {
        let times = [self.mean, self.stddev, self.min, self.max];
        let has_delays = self.samples.is_some() || self.file.is_some();
        times.iter().all(Option::is_none) && self.shape.is_none() && !has_delays
    }
}

impl<'de> Deserialize<'de> for Jitter {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            table @ Value::Table(_) => reread::<JitterTable, _>(table)?
                .build()
                .map_err(de::Error::custom),
            mean => reread(mean).map(|mean| Self::Exponential { mean }),
        }
    }
}

impl JsonSchema for Jitter {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Jitter".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let mean = generator.subschema_for::<Duration>();
        let table = generator.subschema_for::<JitterTable>();
        schemars::json_schema!({ "anyOf": [mean, table] })
    }
}
