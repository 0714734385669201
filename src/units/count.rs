//! Large counts, such as parameters and tokens.

use super::{exact_spelling, largest_unit, significant, spelled, split_number};
use std::{fmt, str::FromStr};

/// A count from 1 up, written `4096`, `7B` or `15T`.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct Count(pub(crate) f64);

const UNITS: [(&str, f64); 4] = [("T", 1e12), ("B", 1e9), ("M", 1e6), ("", 1.0)];
const LIMIT: f64 = 1e18;

impl Count {
    pub(crate) fn spelling(&self) -> String {
        exact_spelling(self.0, &UNITS)
    }
}

impl FromStr for Count {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (value, unit) = split_number(text)?;
        let scale = match unit.to_lowercase().as_str() {
            "" if value.fract() != 0.0 => {
                return Err(format!(
                    "`{text}` is not whole; add a unit, such as {value}B"
                ));
            }
            "" => 1.0,
            "k" | "thousand" => 1e3,
            "m" | "million" => 1e6,
            "b" | "g" | "billion" => 1e9,
            "t" | "trillion" => 1e12,
            _ => {
                return Err(format!(
                    "`{unit}` is not a unit of a count; use k, M, B or T, as in 7B"
                ));
            }
        };
        let count = (value * scale).round();
        if !(1.0..=LIMIT).contains(&count) {
            return Err(format!("`{text}` is out of range; use 1 to 1e18"));
        }
        Ok(Self(count))
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (unit, scale) = largest_unit(&UNITS, |scale| self.0 >= scale);
        f.pad(&format!(
            "{}{unit}",
            significant(self.0 / scale, super::DIGITS)
        ))
    }
}

spelled!(Count, "a count such as 4096 or \"7B\"");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_and_writes_counts() {
        for (text, count) in [
            ("7B", 7e9),
            ("15.6 t", 15.6e12),
            ("4096", 4096.0),
            ("7e9", 7e9),
            ("124M", 124e6),
        ] {
            assert_eq!(text.parse(), Ok(Count(count)));
            assert_eq!(Count(count).spelling().parse(), Ok(Count(count)));
        }
        assert!(
            ["0", "7GB", "1.5", "-1", "1e30"]
                .iter()
                .all(|text| text.parse::<Count>().is_err())
        );
        assert_eq!(Count(70_553_706_496.0).to_string(), "70.55B");
    }
}
