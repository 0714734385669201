//! Rates of arithmetic.

use super::{exact_spelling, rounded_spelling, size::split_prefix, spelled, split_number};
use std::{fmt, str::FromStr};

/// Floating-point operations per second.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct Flops(pub(crate) f64);

const UNITS: [(&str, f64); 3] = [("TFLOP/s", 1e12), ("GFLOP/s", 1e9), ("FLOP/s", 1.0)];

impl Flops {
    pub(crate) fn spelling(&self) -> String {
        exact_spelling(self.0, &UNITS)
    }
}

impl FromStr for Flops {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (value, unit) = split_number(text)?;
        let (scale, base) = split_prefix(unit);
        let is_flops = ["flop/s", "flops", "flops/s"].contains(&base.to_lowercase().as_str());
        let rate = value * scale;
        if !is_flops || rate < 1.0 {
            return Err(format!(
                "`{text}` needs a unit and a size above zero; write a rate such as \"312 TFLOP/s\""
            ));
        }
        Ok(Self(rate))
    }
}

impl fmt::Display for Flops {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&rounded_spelling(self.0, &UNITS))
    }
}

spelled!(Flops, "a rate such as \"312 TFLOP/s\"");
