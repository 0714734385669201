//! The `workload.sizes` key: a distribution of flows' sizes.

use super::forms::reread;
use crate::units::{Bytes, Share};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

/// The search cluster of Alizadeh et al., SIGCOMM 2010, as the HPCC simulator tabulates it.
#[rustfmt::skip]
const WEB_SEARCH: [(u64, f64); 12] = [
    (0, 0.0), (10_000, 0.15), (20_000, 0.2), (30_000, 0.3), (50_000, 0.4), (80_000, 0.53),
    (200_000, 0.6), (1_000_000, 0.7), (2_000_000, 0.8), (5_000_000, 0.9), (10_000_000, 0.97),
    (30_000_000, 1.0),
];

/// A distribution of flow sizes. A name or path is replaced by its curve when the scenario is loaded.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum Sizes {
    /// `web-search`, or the path of a file that has a cumulative distribution in two columns.
    Named(String),
    /// A list of equally likely sizes.
    Samples(Vec<Bytes>),
    /// A cumulative distribution: pairs of a size and the fraction of flows that are no larger. Values between the points are interpolated linearly.
    Curve(Vec<(Bytes, Share)>),
}

impl Sizes {
    pub(crate) fn built_in(name: &str) -> Option<Self> {
        let curve = WEB_SEARCH.map(|(size, share)| (Bytes(size), Share(share)));
        (name == "web-search").then(|| Self::Curve(curve.to_vec()))
    }

    pub(crate) fn check(&self) -> Result<(), &'static str> {
        match self {
            Self::Samples(sizes) if sizes.is_empty() => Err("the list is empty; give some sizes"),
            Self::Curve(points) => {
                let rises = points.is_sorted_by(|one, next| one.0 <= next.0 && one.1.0 <= next.1.0);
                if rises && points.last().is_some_and(|last| last.1 == Share::WHOLE) {
                    return Ok(());
                }
                Err(
                    "the sizes and their cumulative shares must both increase, and the last share \
                     must be 100%",
                )
            }
            Self::Named(_) | Self::Samples(_) => Ok(()),
        }
    }

    pub(crate) fn mean(&self) -> f64 {
        match self {
            Self::Named(_) => 0.0,
            Self::Samples(sizes) => {
                sizes.iter().map(|size| size.0 as f64).sum::<f64>() / sizes.len() as f64
            }
            Self::Curve(points) => {
                let mut before = (points[0].0, Share(0.0));
                let mut mean = 0.0;
                for &(size, share) in points {
                    mean += (share.0 - before.1.0) * (size.0 + before.0.0) as f64 / 2.0;
                    before = (size, share);
                }
                mean
            }
        }
    }

    /// The size that this share of the flows stays below. The share is under 1.
    pub(crate) fn quantile(&self, share: f64) -> Bytes {
        match self {
            Self::Named(_) => unreachable!("loading has replaced the name"),
            Self::Samples(sizes) => sizes[(share * sizes.len() as f64) as usize],
            Self::Curve(points) => {
                let place = points.partition_point(|point| point.1.0 <= share);
                let (high, high_share) = points[place];
                let Some(&(low, low_share)) = points[..place].last() else {
                    return high;
                };
                let along = (share - low_share.0) / (high_share.0 - low_share.0);
                Bytes(low.0 + (along * (high.0 - low.0) as f64).ceil() as u64)
            }
        }
    }
}

impl<'de> Deserialize<'de> for Sizes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(deserializer)? {
            toml::Value::String(name) => Ok(Self::Named(name)),
            list if list.get(0).is_some_and(toml::Value::is_array) => reread(list).map(Self::Curve),
            list => reread(list).map(Self::Samples),
        }
    }
}
