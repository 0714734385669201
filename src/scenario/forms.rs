//! Shapes that several keys share: keywords, `auto`, one-or-many, and sets of indices.

use super::cluster::MAX_GPUS;
use crate::error::{Error, Result, closest};
use schemars::JsonSchema;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::{borrow::Cow, fmt, ops::RangeInclusive};
use toml::Value;

/// The index of the keyword that `text` spells, whatever its letter case and word separators.
pub(crate) fn find_keyword(text: &str, keywords: &[&str]) -> Result<usize, String> {
    let letters = |word: &str| word.to_lowercase().replace(['-', '_', ' '], "");
    let wanted = letters(text);
    if let Some(index) = keywords.iter().position(|word| letters(word) == wanted) {
        return Ok(index);
    }
    let hint = match closest(text, keywords.iter().copied()) {
        Some(word) => format!("did you mean `{word}`? "),
        None => String::new(),
    };
    let choices = keywords.join(", ");
    Err(format!(
        "unknown value `{text}`; {hint}The choices are {choices}"
    ))
}

/// Declares an enum that scenario files spell as keywords. The first variant is the default.
macro_rules! keywords {
    (
        $(#[$meta:meta])*
        $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal),+ $(,)? }
    ) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(serde::Serialize, schemars::JsonSchema)]
        pub(crate) enum $name {
            $($(#[$doc])* #[serde(rename = $word)] $variant),+
        }

        impl $name {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),+];
            pub(crate) const WORDS: &[&str] = &[$($word),+];
        }

        impl Default for $name {
            fn default() -> Self {
                Self::ALL[0]
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(Self::WORDS[*self as usize])
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> std::result::Result<Self, String> {
                $crate::scenario::find_keyword(text, Self::WORDS).map(|index| Self::ALL[index])
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D>(deserializer: D) -> std::result::Result<Self, D::Error>
            where
                D: serde::Deserializer<'de>,
            {
                let expected = "a keyword in quotes";
                let visitor = $crate::units::Spelled(expected, std::marker::PhantomData);
                deserializer.deserialize_any(visitor)
            }
        }
    };
}
pub(crate) use keywords;

/// Refuses a value of `key` that is outside `range`.
pub(crate) fn within<T: PartialOrd + fmt::Display>(
    key: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(Error::out_of_range(
        key,
        format!(
            "{value} is out of range; use {} to {}",
            range.start(),
            range.end()
        ),
    ))
}

/// Deserializes a value that was first read as plain TOML, and keeps the error message of `T`.
pub(super) fn reread<T: DeserializeOwned, E: de::Error>(value: Value) -> Result<T, E> {
    T::deserialize(value).map_err(|error| E::custom(error.message()))
}

/// A value that the simulator chooses unless it is given.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Auto<T> {
    #[default]
    Auto,
    Fixed(T),
}

impl<T: Copy> Auto<T> {
    pub(crate) fn fixed(self) -> Option<T> {
        match self {
            Self::Auto => None,
            Self::Fixed(value) => Some(value),
        }
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Auto<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(word) if word.trim().eq_ignore_ascii_case("auto") => Ok(Self::Auto),
            value => reread(value).map(Self::Fixed),
        }
    }
}

impl<T: Serialize> Serialize for Auto<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Auto => serializer.serialize_str("auto"),
            Self::Fixed(value) => value.serialize(serializer),
        }
    }
}

impl<T: JsonSchema> JsonSchema for Auto<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("AutoOr{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "anyOf": [{ "const": "auto" }, generator.subschema_for::<T>()] })
    }
}

/// A list that may be written as its only item.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct OneOrMany<T>(pub(crate) Vec<T>);

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> OneOrMany<T> {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            list @ Value::Array(_) => reread(list).map(Self),
            item => reread(item).map(|item| Self(vec![item])),
        }
    }
}

impl<T: JsonSchema> JsonSchema for OneOrMany<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("OneOrMany{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let one = generator.subschema_for::<T>();
        let many = generator.subschema_for::<Vec<T>>();
        schemars::json_schema!({ "anyOf": [one, many] })
    }
}

/// Distinct ranks or nodes in the order written: `3`, `[0, 8]` or `"0-31,40"`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Indices(pub(crate) Vec<u32>);

impl Indices {
    /// Appends the indices of a text such as `0-31,40`.
    fn extend(&mut self, text: &str) -> Result<(), String> {
        for part in text.split(',') {
            let Some(range) = parse_range(part) else {
                return Err(format!(
                    "`{part}` is not an index or a rising range; write [0, 8] or \"0-31,40\""
                ));
            };
            if (range.end() - range.start()) as usize + self.0.len() > MAX_GPUS as usize {
                return Err(format!("`{part}` is past the limit of {MAX_GPUS} GPUs"));
            }
            self.0.extend(range);
        }
        Ok(())
    }

    /// Refuses an empty list, a repeated index, and one that is not below `count`.
    pub(super) fn check(&self, key: &str, count: u32) -> Result<()> {
        let mut sorted = self.0.clone();
        sorted.sort_unstable();
        if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(Error::setting(
                key,
                format!("{} is listed twice; list each once", pair[0]),
            ));
        }
        match sorted.last() {
            Some(&highest) => within(key, highest, 0..=count - 1),
            None => Err(Error::setting(
                key,
                "the list is empty; name at least one, or leave the key out",
            )),
        }
    }
}

/// Reads `3` or `0-31`.
fn parse_range(text: &str) -> Option<RangeInclusive<u32>> {
    let (low, high) = text.split_once('-').unwrap_or((text, text));
    let low: u32 = low.trim().parse().ok()?;
    let high: u32 = high.trim().parse().ok()?;
    if low <= high { Some(low..=high) } else { None }
}

impl<'de> Deserialize<'de> for Indices {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut indices = Self(Vec::new());
        for item in OneOrMany::<Value>::deserialize(deserializer)?.0 {
            let text = match item {
                Value::String(text) => text,
                other => other.to_string(),
            };
            indices.extend(&text).map_err(de::Error::custom)?;
        }
        Ok(indices)
    }
}

impl JsonSchema for Indices {
    fn schema_name() -> Cow<'static, str> {
        "Indices".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "type": ["integer", "string", "array"],
            "items": { "type": ["integer", "string"] }
        })
    }
}
