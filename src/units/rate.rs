//! Data rates.

use super::size::split_prefix;
use super::{exact_spelling, rounded_spelling, spelled, split_number};
use std::{fmt, str::FromStr};

/// A rate in bytes per second.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct Rate(pub(crate) f64);

const IN_BITS: [(&str, f64); 4] = [("Gbps", 1e9), ("Mbps", 1e6), ("kbps", 1e3), ("bps", 1.0)];

impl Rate {
    /// The rate of a link that the scenario does not limit.
    pub(crate) const UNLIMITED: Self = Self(f64::INFINITY);

    pub(crate) fn is_limited(self) -> bool {
        self.0.is_finite()
    }

    pub(crate) fn picos_per_byte(self) -> f64 {
        1e12 / self.0
    }

    /// Writes the rate for display in bits per second, as network links are quoted.
    pub(crate) fn in_bits(self) -> String {
        rounded_spelling(
            self.0 * 8.0,
            &[("Tb/s", 1e12), ("Gb/s", 1e9), ("Mb/s", 1e6), ("b/s", 1.0)],
        )
    }

    pub(crate) fn spelling(&self) -> String {
        exact_spelling(self.0 * 8.0, &IN_BITS)
    }
}

/// The raw rate of sixteen lanes: 8, 16 and 32 GT/s at 128b/130b, then 64 GT/s in flits of 242
/// useful bytes in 256. It is rounded to 0.01 GB/s.
fn pcie_x16(generation: &str) -> Option<Rate> {
    let gigabytes = match generation.trim() {
        "3" => 16.0 * 128.0 / 130.0,
        "4" => 32.0 * 128.0 / 130.0,
        "5" => 64.0 * 128.0 / 130.0,
        "6" => 128.0 * 242.0 / 256.0,
        _ => return None,
    };
    Some(Rate((gigabytes * 100.0f64).round() * 1e7))
}

/// The bytes per second in a unit without its prefix: 1 for `B/s`, and 1/8 for `bps`.
fn bytes_per_second(unit: &str) -> Option<f64> {
    let (_, base) = split_prefix(unit);
    let amount = ["ps", "/s", "/sec"]
        .iter()
        .find_map(|per_second| base.strip_suffix(per_second))?
        .trim();
    // Whoever writes `gb/s` is not minding case, so the `b` tells nothing.
    let minds_case = !unit.starts_with(['m', 'g', 't', 'p']);
    let word = amount.to_lowercase();
    if (amount == "b" && minds_case) || word == "bit" || word == "bits" {
        Some(0.125)
    } else if amount == "B" || word == "byte" || word == "bytes" {
        Some(1.0)
    } else {
        None
    }
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(generation) = text.trim().to_lowercase().strip_prefix("gen") {
            return pcie_x16(generation)
                .ok_or_else(|| format!("`{text}` is not a PCIe generation; use gen3 to gen6"));
        }
        let (value, unit) = split_number(text)?;
        if unit.is_empty() && value > 0.0 {
            return Err(format!(
                "`{text}` needs a unit; write a rate such as {text}Gbps or {text}GB/s"
            ));
        }
        let (scale, _) = split_prefix(unit);
        let bytes_per_unit = match bytes_per_second(unit) {
            Some(bytes) => bytes,
            // Zero is out of range in any unit.
            None if value == 0.0 => 0.0,
            None => {
                return Err(format!(
                    "`{text}` does not say bits or bytes per second; write 400Gbps or 50GB/s"
                ));
            }
        };
        let rate = value * scale * bytes_per_unit;
        if !(1.0..=1e18).contains(&rate) {
            return Err(format!(
                "`{text}` is out of range; a rate is from 1 B/s to 1000 PB/s"
            ));
        }
        Ok(Self(rate))
    }
}

pub(super) const SHOWN_UNITS: [(&str, f64); 4] =
    [("GB/s", 1e9), ("MB/s", 1e6), ("kB/s", 1e3), ("B/s", 1.0)];

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0.0 => f.pad("0 GB/s"),
            f64::INFINITY => f.pad("unlimited"),
            rate => f.pad(&rounded_spelling(rate, &SHOWN_UNITS)),
        }
    }
}

spelled!(Rate, "a rate such as \"400Gbps\" or \"50GB/s\"");
