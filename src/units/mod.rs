//! Typed time, size and rate, and their spellings.

mod count;
mod distance;
mod flops;
mod instant;
mod number;
mod rate;
mod size;
mod time;
mod watts;

pub(crate) use count::Count;
pub(crate) use distance::Distance;
pub(crate) use flops::Flops;
pub(crate) use instant::Instant;
pub(crate) use number::{Ratio, Share, significant};
pub(crate) use rate::Rate;
pub(crate) use size::Bytes;
pub(crate) use time::Duration;
pub(crate) use watts::Watts;

use serde::de;
use std::{fmt, marker::PhantomData, str::FromStr};

/// The significant digits that are shown of a quantity, and of a share.
const DIGITS: i32 = 4;
const SHARE_DIGITS: i32 = 3;

/// The units and digits in which reports show quantities, for the web page to do the same. Each
/// unit comes with its size in seconds, bytes or bytes per second.
#[cfg(feature = "cli")]
pub(crate) fn display_table() -> serde_json::Value {
    serde_json::json!({
        "digits": DIGITS,
        "share_digits": SHARE_DIGITS,
        "time": time::UNITS.map(|(name, picos)| (name, picos / 1e12)),
        "long_time": time::LONG_UNITS,
        "long_from_s": time::LONG_S,
        "size": size::DECIMAL,
        "rate": rate::SHOWN_UNITS,
    })
}

/// Splits `"1.5e3 GB"` into 1500 and `"GB"`. Negative and non-finite numbers are refused.
fn split_number(text: &str) -> Result<(f64, &str), String> {
    let text = text.trim();
    if text.contains(',') {
        return Err(format!(
            "`{text}` has a comma, which could mark thousands or decimals; write 1024 or 1.5"
        ));
    }
    let numeric_length = text
        .find(|letter: char| !(letter.is_ascii_digit() || "._eE+-".contains(letter)))
        .unwrap_or(text.len());
    // A last `e` starts the unit, not an exponent.
    let digits = text[..numeric_length].trim_end_matches(['e', 'E']);
    let unit = text[digits.len()..].trim();
    match digits.replace('_', "").parse::<f64>() {
        Ok(value) if value < 0.0 => Err(format!("`{text}` is negative; use zero or more")),
        // `abs` turns -0 into 0.
        Ok(value) if value.is_finite() => Ok((value.abs(), unit)),
        _ => Err(format!("`{text}` does not start with a finite number")),
    }
}

/// The first of `units` whose scale `fits`, or else the last. Units run from large to small.
fn largest_unit<'a>(units: &[(&'a str, f64)], fits: impl Fn(f64) -> bool) -> (&'a str, f64) {
    let smallest = &units[units.len() - 1];
    *units
        .iter()
        .find(|(_, scale)| fits(*scale))
        .unwrap_or(smallest)
}

/// Writes `value` in the largest unit in which it is short and reads back exactly.
fn exact_spelling(value: f64, units: &[(&str, f64)]) -> String {
    const MAX_LENGTH: usize = 8;
    let (name, scale) = largest_unit(units, |scale| {
        let scaled = value / scale;
        scaled >= 1.0 && scaled * scale == value && scaled.to_string().len() <= MAX_LENGTH
    });
    format!("{}{name}", value / scale)
}

/// Writes `value` to four significant digits in the largest unit that it reaches.
fn rounded_spelling(value: f64, units: &[(&str, f64)]) -> String {
    let (name, scale) = largest_unit(units, |scale| value.abs() >= scale);
    format!("{} {name}", significant(value / scale, DIGITS))
}

/// Reads a quantity from a string or a bare number. The text says what is expected, for errors.
pub(crate) struct Spelled<T>(pub(crate) &'static str, pub(crate) PhantomData<T>);

impl<T: FromStr<Err = String>> de::Visitor<'_> for Spelled<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<T, E> {
        self.visit_str(&format!("{value:?}"))
    }
}

/// Gives a type that has `FromStr` and `fn spelling(&self) -> String` its place in scenario files.
macro_rules! spelled {
    ($type:ty, $expecting:literal) => {
        $crate::units::spelled!($type, stringify!($type), $expecting);
    };
    ($type:ty, $schema_name:expr, $expecting:literal) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(
                deserializer: D,
            ) -> std::result::Result<Self, D::Error> {
                let visitor = $crate::units::Spelled($expecting, std::marker::PhantomData);
                deserializer.deserialize_any(visitor)
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(
                &self,
                serializer: S,
            ) -> std::result::Result<S::Ok, S::Error> {
                serializer.serialize_str(&self.spelling())
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                $schema_name.into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": ["string", "number"], "description": $expecting })
            }
        }
    };
}
pub(crate) use spelled;

#[cfg(test)]
mod tests;
