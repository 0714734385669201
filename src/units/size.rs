//! Amounts of data.

use super::{rounded_spelling, spelled, split_number};
use std::{fmt, str::FromStr};

/// A size in bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Bytes(pub(crate) u64);

const BINARY: [(&str, u64); 4] = [
    ("TiB", 1 << 40),
    ("GiB", 1 << 30),
    ("MiB", 1 << 20),
    ("KiB", 1 << 10),
];
pub(super) const DECIMAL: [(&str, f64); 6] = [
    ("PB", 1e15),
    ("TB", 1e12),
    ("GB", 1e9),
    ("MB", 1e6),
    ("kB", 1e3),
    ("B", 1.0),
];

impl Bytes {
    pub(crate) const LIMIT: Self = Self(1 << 50);

    /// Any number of bytes in a fitting decimal unit, for display.
    pub(crate) fn readable(bytes: f64) -> String {
        rounded_spelling(bytes, &DECIMAL)
    }

    /// The shortest way to write the size as a whole number of some unit.
    fn whole_units(self) -> (u64, &'static str) {
        let units = BINARY
            .into_iter()
            .chain(DECIMAL.map(|(name, scale)| (name, scale as u64)));
        let whole = units.filter(|(_, scale)| self.0 >= *scale && self.0.is_multiple_of(*scale));
        whole
            .map(|(name, scale)| (self.0 / scale, name))
            .min()
            .unwrap_or((0, "B"))
    }

    pub(crate) fn spelling(&self) -> String {
        let (count, unit) = self.whole_units();
        format!("{count}{unit}")
    }
}

/// Splits `GiB` into 2^30 and `B`, and `Gbit` into 10^9 and `bit`.
pub(super) fn split_prefix(unit: &str) -> (f64, &str) {
    let letter = unit.chars().next();
    let Some(index) = letter.and_then(|letter| "KMGTP".find(letter.to_ascii_uppercase())) else {
        return (1.0, unit);
    };
    let power = index as i32 + 1;
    let rest = &unit[1..];
    if let Some(base) = rest.strip_prefix(['i', 'I']) {
        (1024f64.powi(power), base)
    } else if rest.is_empty() {
        // A prefix alone is binary, as in nccl-tests.
        (1024f64.powi(power), rest)
    } else {
        (1000f64.powi(power), rest)
    }
}

impl FromStr for Bytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (value, unit) = split_number(text)?;
        let (scale, base) = split_prefix(unit);
        if base == "b" {
            return Err(format!(
                "`{text}` could be bits or bytes; write sizes in bytes, such as 14GB or 1GiB"
            ));
        }
        if !["", "b", "byte", "bytes"].contains(&base.to_lowercase().as_str()) {
            return Err(format!(
                "`{unit}` is not a unit of size; use B, kB, MB, GB, TB, or KiB, MiB, GiB, TiB"
            ));
        }
        if scale == 1.0 && value.fract() != 0.0 {
            return Err(format!(
                "`{text}` is not a whole number of bytes; add a unit, such as {value}GiB"
            ));
        }
        let bytes = (value * scale).round();
        if bytes > Self::LIMIT.0 as f64 {
            return Err(format!("`{text}` is past the size limit of 1 PiB"));
        }
        Ok(Self(bytes as u64))
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.whole_units() {
            (count @ ..10_000, unit) => f.pad(&format!("{count} {unit}")),
            _ => f.pad(&Self::readable(self.0 as f64)),
        }
    }
}

spelled!(Bytes, "a size such as \"1GiB\" or \"14GB\"");
