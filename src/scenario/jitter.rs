//! Distributions of delay.

use super::{forms::reread, keywords};
use crate::units::Duration;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use toml::Value;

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
    },
}

impl Jitter {
    /// Zero only if every draw is. A normal distribution's ignores the cut at zero, unless that is all there is.
    pub(crate) fn mean(&self) -> Duration {
        match self {
            Self::Exponential { mean }
            | Self::Lognormal { mean, .. }
            | Self::Pareto { mean, .. } => *mean,
            Self::Normal { mean, stddev } => {
                (*mean).max(Duration::from_picos(stddev.picos() * 0.3989))
            }
            Self::Uniform { min, max } => Duration((min.0 + max.0).div_ceil(2)),
            Self::Empirical { samples } => Duration(
                samples
                    .iter()
                    .copied()
                    .sum::<Duration>()
                    .0
                    .div_ceil(samples.len() as u64),
            ),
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

/// A distribution and its parameters.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct JitterTable {
    distribution: Distribution,
    mean: Option<Duration>,
    stddev: Option<Duration>,
    min: Option<Duration>,
    max: Option<Duration>,
    /// The tail index of a Pareto distribution, above 1. Lower is heavier.
    shape: Option<f64>,
    /// Measured delays, each equally likely.
    samples: Option<Vec<Duration>>,
}

impl JitterTable {
    fn build(self) -> Result<Jitter, String> {
        use Distribution::*;
        let Self {
            distribution,
            mean,
            stddev,
            min,
            max,
            shape,
            samples,
        } = self;
        Ok(
            match (distribution, mean, stddev, min, max, shape, samples) {
                (Exponential, Some(mean), None, None, None, None, None) => {
                    Jitter::Exponential { mean }
                }
                (Uniform, Some(mean), None, None, None, None, None) => Jitter::Uniform {
                    min: Duration::ZERO,
                    max: mean * 2,
                },
                (Uniform, None, None, min, Some(max), None, None) if min <= Some(max) => {
                    Jitter::Uniform {
                        min: min.unwrap_or_default(),
                        max,
                    }
                }
                (Normal, Some(mean), Some(stddev), None, None, None, None) => {
                    Jitter::Normal { mean, stddev }
                }
                (Lognormal, Some(mean), Some(stddev), None, None, None, None) => {
                    Jitter::Lognormal { mean, stddev }
                }
                (Pareto, Some(mean), None, None, None, Some(shape), None)
                    if shape > 1.0 && shape.is_finite() =>
                {
                    Jitter::Pareto { mean, shape }
                }
                (Empirical, None, None, None, None, None, Some(samples)) if !samples.is_empty() => {
                    Jitter::Empirical { samples }
                }
                _ => {
                    let keys = match distribution {
                        Exponential => "`mean`",
                        Uniform => "`max` with an optional lower `min`, or else `mean`",
                        Normal | Lognormal => "`mean` and `stddev`",
                        Pareto => "`mean` and a `shape` above 1",
                        Empirical => "`samples`, a list of times",
                    };
                    return Err(format!(
                        "{distribution} jitter takes {keys}, and no other key"
                    ));
                }
            },
        )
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
        schemars::json_schema!({ "anyOf": [generator.subschema_for::<Duration>(), generator.subschema_for::<JitterTable>()] })
    }
}
