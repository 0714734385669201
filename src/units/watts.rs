//! Electrical power.

use super::{exact_spelling, rounded_spelling, spelled, split_number};
use std::{fmt, str::FromStr};

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct Watts(pub(crate) f64);

const UNITS: [(&str, f64); 3] = [("MW", 1e6), ("kW", 1e3), ("W", 1.0)];
const MOST: f64 = 1e9;

impl Watts {
    pub(crate) fn spelling(&self) -> String {
        exact_spelling(self.0, &UNITS)
    }
}

impl FromStr for Watts {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (value, unit) = split_number(text)?;
        let scale = match unit {
            "W" | "w" => 1.0,
            "kW" | "KW" | "kw" => 1e3,
            "MW" => 1e6,
            "" if value == 0.0 => 0.0,
            _ => {
                return Err(format!(
                    "`{text}` needs a unit; write such as \"25W\" or \"1.5kW\""
                ));
            }
        };
        if value * scale > MOST {
            return Err(format!("`{text}` is past the limit of {}", Self(MOST)));
        }
        Ok(Self(value * scale))
    }
}

impl fmt::Display for Watts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&rounded_spelling(self.0, &UNITS))
    }
}

spelled!(Watts, "a power such as \"25W\"");
