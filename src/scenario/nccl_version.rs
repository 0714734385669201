//! A release of NCCL.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::{fmt, str::FromStr};

/// A release of NCCL or RCCL, such as "2.27.3".
#[derive(Debug, Clone, Copy, PartialEq, Eq, JsonSchema)]
#[schemars(with = "String")]
pub(crate) struct NcclVersion {
    major: u32,
    minor: u32,
    patch: Option<u32>,
}

impl NcclVersion {
    /// The release that is assumed unless the scenario names one.
    pub(super) const LATEST: Self = Self::two(30, u32::MAX);

    /// The release 2.`minor`.`patch`.
    pub(crate) const fn two(minor: u32, patch: u32) -> Self {
        Self {
            major: 2,
            minor,
            patch: Some(patch),
        }
    }

    /// A release that is named without its patch number stands for the last of its series.
    pub(crate) fn is_at_least(self, other: Self) -> bool {
        let numbers = |of: Self| (of.major, of.minor, of.patch.unwrap_or(u32::MAX));
        numbers(self) >= numbers(other)
    }

    /// Whether `NCCL_ALGO` may name a collective, as in `allreduce:tree`.
    pub(crate) fn names_collectives(self) -> bool {
        self.is_at_least(Self::two(24, 0))
    }

    /// The default of `NCCL_IB_TIMEOUT` (`transport/net_ib.cc`).
    pub(super) fn timeout_exponent(self) -> u32 {
        if self.is_at_least(Self::two(23, 0)) {
            20
        } else if self.is_at_least(Self::two(14, 0)) {
            18
        } else {
            14
        }
    }

    /// Reads a number as `ncclGetVersion` gives it, such as 22703. Before 2.9 it had four digits.
    pub(crate) fn from_code(code: u32) -> Self {
        let per_major = if code < 10_000 { 1000 } else { 10_000 };
        Self {
            major: code / per_major,
            minor: code % per_major / 100,
            patch: Some(code % 100),
        }
    }
}

impl FromStr for NcclVersion {
    type Err = String;

    /// What follows the numbers, as in "2.27.3-1+cuda12.9", makes no difference.
    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.trim().trim_start_matches('v').split(['-', '+']).next();
        let numbers = numbers.unwrap_or_default().split('.').map(str::parse);
        let (major, minor, patch) = match numbers.collect::<Result<Vec<u32>, _>>().as_deref() {
            Ok(&[major @ (2..), minor]) => (major, minor, None),
            Ok(&[major @ (2..), minor, patch]) => (major, minor, Some(patch)),
            _ => {
                return Err(format!(
                    "`{text}` is not a release of NCCL, such as \"2.27.3\""
                ));
            }
        };
        Ok(Self {
            major,
            minor,
            patch,
        })
    }
}

impl fmt::Display for NcclVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)?;
        match self.patch {
            Some(patch) => write!(f, ".{patch}"),
            None => Ok(()),
        }
    }
}

impl Serialize for NcclVersion {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for NcclVersion {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) => text.parse().map_err(de::Error::custom),
            _ => Err(de::Error::custom(
                "write the release in quotes or with three parts, such as 2.20.5, since the \
                 number 2.20 is the same as 2.2",
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_are_read_as_logs_print_them_and_ordered_by_number() {
        let read = |text: &str| text.parse::<NcclVersion>();
        assert_eq!(read("2.27.3-1+cuda12.9"), Ok(NcclVersion::from_code(22703)));
        assert_eq!(read("2.8.4"), Ok(NcclVersion::from_code(2804)));
        let is_recent = |text| read(text).unwrap().is_at_least(NcclVersion::two(23, 4));
        assert_eq!(
            ["2.8", "2.23.3", "2.23.4", "2.23", "3.0"].map(is_recent),
            [false, false, true, true, true]
        );
        assert!(read("latest").is_err() && read("2").is_err() && read("1.3.4").is_err());
    }
}
