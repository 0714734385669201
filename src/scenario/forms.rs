//! Shapes that several keys share: keywords, `auto`, one-or-many, and sets of indices.

use crate::error::{Error, Result, closest};
use schemars::JsonSchema;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::{borrow::Cow, fmt, ops::RangeInclusive};
use toml::Value;

/// The index of the keyword that `text` spells, whatever its letter case and word separators.
pub(crate) fn find_keyword(text: &str, keywords: &[&str]) -> Result<usize, String> {
    // Decoding replaces the no-break space of Windows-1252.
    let separators = ['-', '_', ' ', char::REPLACEMENT_CHARACTER];
    let letters = |word: &str| word.to_lowercase().replace(separators, "");
    keywords
        .iter()
        .position(|keyword| letters(keyword) == letters(text))
        .ok_or_else(|| {
            let hint = closest(text, keywords.iter().copied())
                .map(|word| format!("did you mean `{word}`? "));
            format!(
                "unknown value `{text}`; {}The choices are {}",
                hint.unwrap_or_default(),
                keywords.join(", ")
            )
        })
}

/// Declares an enum that scenario files spell as keywords. The first variant is the default.
macro_rules! keywords {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, schemars::JsonSchema)]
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
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
                deserializer.deserialize_any($crate::units::Spelled("a keyword in quotes", std::marker::PhantomData))
            }
        }
    };
}
pub(crate) use keywords;

pub(crate) fn within<T: PartialOrd + fmt::Display>(
    key: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(Error::setting(
        key,
        format!(
            "{value} is out of range; use {} to {}",
            range.start(),
            range.end()
        ),
    ))
}

/// Reads a value whose shape has been looked at first, keeping the inner type's own error message.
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
        schemars::json_schema!({ "anyOf": [generator.subschema_for::<T>(), generator.subschema_for::<Vec<T>>()] })
    }
}

/// Distinct ranks or nodes in the order written: `3`, `[0, 8]` or `"0-31,40"`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Indices(pub(crate) Vec<u32>);

impl Indices {
    fn extend(&mut self, text: &str) -> Result<(), String> {
        for part in text.split(',') {
            let (low, high) = part.split_once('-').unwrap_or((part, part));
            match (low.trim().parse::<u32>(), high.trim().parse::<u32>()) {
                (Ok(low), Ok(high)) if low <= high => {
                    if (high - low) as usize + self.0.len() > super::cluster::MAX_GPUS as usize {
                        return Err(format!(
                            "`{part}` is past the limit of {} GPUs",
                            super::cluster::MAX_GPUS
                        ));
                    }
                    self.0.extend(low..=high);
                }
                _ => {
                    return Err(format!(
                        "`{part}` is not an index or a rising range; write [0, 8] or \"0-31,40\""
                    ));
                }
            }
        }
        Ok(())
    }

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

impl<'de> Deserialize<'de> for Indices {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut indices = Self(Vec::new());
        for item in OneOrMany::<Value>::deserialize(deserializer)?.0 {
            let text = item
                .as_str()
                .map_or_else(|| item.to_string(), str::to_owned);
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
        schemars::json_schema!({ "type": ["integer", "string", "array"], "items": { "type": ["integer", "string"] } })
    }
}
