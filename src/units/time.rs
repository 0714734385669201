//! Simulated time.

use super::{exact_spelling, rounded_spelling, spelled, split_number};
use std::{fmt, iter::Sum, ops, str::FromStr};

/// A length of simulated time, in whole picoseconds. Sums and products saturate, and never wrap.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Duration(pub(crate) u64);

pub(super) const UNITS: [(&str, f64); 5] = [
    ("s", 1e12),
    ("ms", 1e9),
    ("us", 1e6),
    ("ns", 1e3),
    ("ps", 1.0),
];

/// From this many seconds, a time is shown in the longer units, which are given in seconds.
pub(super) const LONG_S: f64 = 600.0;
pub(super) const LONG_UNITS: [(&str, f64); 3] = [("days", 86_400.0), ("h", 3600.0), ("min", 60.0)];

impl Duration {
    pub(crate) const ZERO: Self = Self(0);
    /// The longest simulated time: 100 days, of the 213 that 64 bits hold.
    pub(crate) const LIMIT: Self = Self(100 * 86_400 * 1_000_000_000_000);

    pub(crate) const fn from_micros(micros: u64) -> Self {
        Self(micros * 1_000_000)
    }

    #[inline]
    pub(crate) fn from_picos(picos: f64) -> Self {
        // The signed conversion is one instruction, and its 106 days are past the limit.
        Self(((picos + 0.5) as i64).max(0) as u64)
    }

    pub(crate) fn from_seconds(seconds: f64) -> Self {
        Self::from_picos(seconds * 1e12)
    }

    #[inline]
    pub(crate) fn picos(self) -> f64 {
        self.0.min(i64::MAX as u64) as i64 as f64
    }

    pub(crate) fn seconds(self) -> f64 {
        self.0 as f64 / 1e12
    }

    /// What is left after `other`, or zero if that is longer.
    #[inline]
    pub(crate) fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// Any number of seconds in a fitting unit, for display.
    pub(crate) fn readable(seconds: f64) -> String {
        match seconds.abs() {
            0.0 => "0 s".to_owned(),
            ..LONG_S => rounded_spelling(seconds * 1e12, &UNITS),
            _ => rounded_spelling(seconds, &LONG_UNITS),
        }
    }

    /// Reads a duration of any length.
    pub(crate) fn parse_seconds(text: &str) -> Result<f64, String> {
        parse_picos(text).map(|picos| picos / 1e12)
    }

    pub(crate) fn spelling(&self) -> String {
        if self.0 == 0 {
            "0s".to_owned()
        } else {
            exact_spelling(self.picos(), &UNITS)
        }
    }
}

fn parse_picos(text: &str) -> Result<f64, String> {
    let (value, unit) = split_number(text)?;
    let plain_unit = unit.replace(['µ', 'μ'], "u").to_lowercase();
    let scale = match plain_unit.as_str() {
        "" if value == 0.0 => 0.0,
        "" => {
            return Err(format!(
                "`{text}` needs a unit; write a time such as {text}us, {text}ms or {text}s"
            ));
        }
        "ps" => 1.0,
        "ns" | "nsec" => 1e3,
        "us" | "usec" => 1e6,
        "ms" | "msec" => 1e9,
        "s" | "sec" | "second" | "seconds" => 1e12,
        "min" | "minute" | "minutes" => 60e12,
        "h" | "hour" | "hours" => 3600e12,
        "d" | "day" | "days" => 86_400e12,
        "y" | "year" | "years" => 365.0 * 86_400e12,
        _ => {
            return Err(format!(
                "`{unit}` is not a unit of time; use ns, us, ms, s, min, h or d"
            ));
        }
    };
    Ok(value * scale)
}

impl FromStr for Duration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match Self::from_picos(parse_picos(text)?) {
            time if time > Self::LIMIT => Err(format!(
                "`{text}` is past the limit of 100 days of simulated time"
            )),
            time => Ok(time),
        }
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&Self::readable(self.seconds()))
    }
}

spelled!(Duration, "Time", "a time such as \"20us\"");

impl ops::Add for Duration {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl ops::AddAssign for Duration {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl ops::Sub for Duration {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        debug_assert!(other <= self, "{other:?} is longer than {self:?}");
        self.saturating_sub(other)
    }
}

impl ops::Mul<u64> for Duration {
    type Output = Self;

    #[inline]
    fn mul(self, factor: u64) -> Self {
        Self(self.0.saturating_mul(factor))
    }
}

impl Sum for Duration {
    fn sum<I: Iterator<Item = Self>>(times: I) -> Self {
        times.fold(Self::ZERO, ops::Add::add)
    }
}
