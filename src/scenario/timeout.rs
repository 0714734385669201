//! The value of a retransmission timeout.

use super::forms::reread;
use crate::units::Duration;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::borrow::Cow;
use toml::Value;

/// InfiniBand's timeout is 4.096 µs times a power of two.
const VERBS_UNIT: Duration = Duration(4_096_000);
const VERBS_EXPONENTS: std::ops::RangeInclusive<u32> = 1..=31;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Timeout {
    /// The timeout follows from the route, and runs out only after a real loss.
    Auto,
    /// The default of `library.version`. `Scenario::apply_env` replaces it with a fixed time.
    Nccl,
    /// The sender has no timer, so a loss that no NAK reports hangs the job.
    Never,
    Fixed(Duration),
}

const KEYWORDS: [(&str, Timeout); 3] = [
    ("auto", Timeout::Auto),
    ("nccl", Timeout::Nccl),
    ("none", Timeout::Never),
];

impl Timeout {
    /// The timeout that a value of `NCCL_IB_TIMEOUT` stands for.
    pub(super) fn of_exponent(exponent: u32) -> Self {
        if VERBS_EXPONENTS.contains(&exponent) {
            Self::Fixed(VERBS_UNIT * (1u64 << exponent))
        } else {
            Self::Never
        }
    }

    pub(crate) fn fixed(self) -> Option<Duration> {
        match self {
            Self::Fixed(duration) => Some(duration),
            Self::Auto | Self::Nccl | Self::Never => None,
        }
    }
}

impl<'de> Deserialize<'de> for Timeout {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let text = value.as_str().unwrap_or_default().trim();
        let mut keywords = KEYWORDS.into_iter();
        match keywords.find(|(word, _)| text.eq_ignore_ascii_case(word)) {
            Some((_, timeout)) => Ok(timeout),
            None => reread(value).map(Self::Fixed),
        }
    }
}

impl Serialize for Timeout {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match KEYWORDS.iter().find(|(_, timeout)| timeout == self) {
            Some((word, _)) => serializer.serialize_str(word),
            None => self.fixed().serialize(serializer),
        }
    }
}

impl JsonSchema for Timeout {
    fn schema_name() -> Cow<'static, str> {
        "Timeout".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let words = KEYWORDS.map(|(word, _)| word);
        let duration = generator.subschema_for::<Duration>();
        schemars::json_schema!({ "anyOf": [{ "enum": words }, duration] })
    }
}
