//! The `cost` and `power` tables.

use super::forms::reread;
use super::within;
use crate::error::Result;
use crate::units::Watts;
use schemars::JsonSchema;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize};

const MAX_PRICE: f64 = 1e15;
const DEFAULT_YEARS: f64 = 4.0;
const MAX_YEARS: f64 = 100.0;

/// Prices, in any one currency.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Cost {
    /// The price of one GPU for one hour.
    pub(crate) gpu_hour: Option<f64>,
    /// The price of one fabric switch.
    pub(crate) switch: Option<f64>,
    pub(crate) nic: Option<f64>,
    /// The price of one fabric cable at the NIC's full rate, including its optics; or a list with one price per tier, from the NICs up.
    pub(crate) cable: Option<ByTier<f64>>,
    /// The price of one kilowatt-hour of electricity for the network.
    pub(crate) kilowatt_hour: Option<f64>,
    /// The number of years over which `design` adds up the cost of power and of wasted GPU time. Default: 4.
    pub(crate) years: Option<f64>,
}

/// The prices of one network preset's parts. They override the prices in `cost`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PartPrices {
    pub(crate) switch: Option<f64>,
    pub(crate) nic: Option<f64>,
    pub(crate) cable: Option<ByTier<f64>>,
}

/// The power consumption of the network's parts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Power {
    /// The power of one fabric switch, excluding its optics.
    pub(crate) switch: Option<Watts>,
    pub(crate) nic: Option<Watts>,
    /// The power of the optics at both ends of a cable at the NIC's full rate; or a list with one value per tier, from the NICs up.
    pub(crate) cable: Option<ByTier<Watts>>,
    pub(crate) gpu: Option<Watts>,
}

/// One value for all cables, or a list with one value per tier.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum ByTier<T> {
    All(T),
    /// One value per tier, from the NICs up. The list must not be empty, and its last value also applies to any higher tiers.
    Each(Vec<T>),
}

impl<T: Copy> ByTier<T> {
    pub(crate) fn figures(&self) -> &[T] {
        match self {
            Self::All(figure) => std::slice::from_ref(figure),
            Self::Each(figures) => figures,
        }
    }

    pub(crate) fn at(&self, tier: usize) -> T {
        let figures = self.figures();
        figures[tier.min(figures.len() - 1)]
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for ByTier<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(deserializer)? {
            toml::Value::Array(list) if list.is_empty() => Err(de::Error::custom(
                "the list is empty; give a value for each tier, from the NICs up",
            )),
            list @ toml::Value::Array(_) => reread(list).map(Self::Each),
            figure => reread(figure).map(Self::All),
        }
    }
}

impl Cost {
    pub(crate) fn years(&self) -> f64 {
        self.years.unwrap_or(DEFAULT_YEARS)
    }

    pub(super) fn check(&self) -> Result<()> {
        within("years", self.years(), 0.0..=MAX_YEARS)?;
        let prices = [
            ("kilowatt_hour", self.kilowatt_hour),
            ("gpu_hour", self.gpu_hour),
            ("switch", self.switch),
            ("nic", self.nic),
        ];
        for (key, price) in prices {
            within(key, price.unwrap_or(0.0), 0.0..=MAX_PRICE)?;
        }
        for &price in self.cable.iter().flat_map(ByTier::figures) {
            within("cable", price, 0.0..=MAX_PRICE)?;
        }
        Ok(())
    }
}
