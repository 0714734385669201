//! A length of fibre.

use super::{Duration, exact_spelling, rounded_spelling, spelled, split_number};
use std::{fmt, str::FromStr};

/// In metres.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd)]
pub(crate) struct Distance(pub(crate) f64);

const UNITS: [(&str, f64); 2] = [("km", 1e3), ("m", 1.0)];
/// Light in glass has two thirds of its speed in a vacuum.
const SECONDS_PER_METRE: f64 = 5e-9;

impl Distance {
    /// Once round the Earth.
    pub(crate) const LIMIT: Self = Self(4e7);

    /// The time that light takes one way.
    pub(crate) fn latency(self) -> Duration {
        Duration::from_seconds(self.0 * SECONDS_PER_METRE)
    }

    pub(crate) fn spelling(&self) -> String {
        exact_spelling(self.0, &UNITS)
    }
}

impl FromStr for Distance {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (value, unit) = split_number(text)?;
        let scale = match unit {
            "m" => 1.0,
            "km" | "Km" | "KM" => 1e3,
            "" if value == 0.0 => 0.0,
            _ => {
                return Err(format!(
                    "`{text}` needs the unit m or km, as in \"500m\" or \"100km\""
                ));
            }
        };
        if value * scale > Self::LIMIT.0 {
            return Err(format!("`{text}` is past the limit of {}", Self::LIMIT));
        }
        Ok(Self(value * scale))
    }
}

impl fmt::Display for Distance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&rounded_spelling(self.0, &UNITS))
    }
}

spelled!(Distance, "a distance such as \"100km\"");
