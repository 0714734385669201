//! The `cost` table.

use super::within;
use crate::error::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_PRICE: f64 = 1e15;

/// Prices, in any one currency.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Cost {
    /// Of one GPU for an hour.
    pub(crate) gpu_hour: Option<f64>,
    /// Of one fabric switch.
    pub(crate) switch: Option<f64>,
    pub(crate) nic: Option<f64>,
    /// Of one fabric cable, with its optics.
    pub(crate) cable: Option<f64>,
}

impl Cost {
    pub(super) fn check(&self) -> Result<()> {
        let prices = [
            ("gpu_hour", self.gpu_hour),
            ("switch", self.switch),
            ("nic", self.nic),
            ("cable", self.cable),
        ];
        for (key, price) in prices {
            within(key, price.unwrap_or(0.0), 0.0..=MAX_PRICE)?;
        }
        Ok(())
    }
}
