//! Quantities without a dimension.

use super::{spelled, split_number};
use std::{fmt, str::FromStr};

/// A fraction from 0 to 1, written `0.1%` or `1e-3`.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd)]
pub(crate) struct Share(pub(crate) f64);

impl Share {
    pub(crate) const WHOLE: Self = Self(1.0);

    pub(crate) fn spelling(&self) -> String {
        let percent = format!("{}%", significant(self.0 * 100.0, 12));
        if percent.parse() == Ok(*self) {
            percent
        } else {
            self.0.to_string()
        }
    }
}

impl FromStr for Share {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let share = match split_number(text)? {
            (value, "") => value,
            (value, "%") => value / 100.0,
            _ => return Err(format!("`{text}` is not a share; write 0.1% or 1e-3")),
        };
        if share > 1.0 {
            return Err(format!(
                "`{text}` is over 100%; write a percentage such as 0.1%, or a fraction up to 1"
            ));
        }
        Ok(Self(share))
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!(
            "{}%",
            significant(self.0 * 100.0, super::SHARE_DIGITS)
        ))
    }
}

spelled!(Share, "a share such as \"0.1%\" or 1e-3");

/// A positive ratio, written `2` or `2:1`.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct Ratio(pub(crate) f64);

impl Ratio {
    pub(crate) fn spelling(&self) -> String {
        format!("{}:1", self.0)
    }
}

impl FromStr for Ratio {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (above, below) = text.split_once(':').unwrap_or((text, "1"));
        let (above, above_unit) = split_number(above)?;
        let (below, below_unit) = split_number(below)?;
        let ratio = above / below;
        let has_unit = !above_unit.is_empty() || !below_unit.is_empty();
        if has_unit || !(1e-2..=1e6).contains(&ratio) {
            return Err(format!(
                "`{text}` is not a ratio from 0.01 to 1000000; write 2 or 2:1"
            ));
        }
        Ok(Self(ratio))
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}:1", significant(self.0, 3)))
    }
}

spelled!(Ratio, "a ratio such as 2 or \"2:1\"");

/// `value` to `digits` significant digits, without an exponent or trailing zeros after the point.
pub(crate) fn significant(value: f64, digits: i32) -> String {
    if value == 0.0 || !value.is_finite() {
        return value.abs().to_string();
    }
    let exponent = value.abs().log10().floor() as i32;
    let decimals = (digits - 1 - exponent).max(0) as usize;
    let text = format!("{value:.decimals$}");
    if decimals == 0 {
        text
    } else {
        text.trim_end_matches('0').trim_end_matches('.').to_owned()
    }
}
