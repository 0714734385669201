//! NCCL's environment variables, as `library.env` takes them.
//!
//! Their meanings and ranges are those of the NCCL user guide, "Environment Variables".

use super::{Algorithm, Auto, IdleKeys, LibraryModel, Op, Protocol, Scenario, find_keyword};
use crate::error::{Error, Result, closest};
use crate::units::Duration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;

/// InfiniBand's timeout is this times a power of two.
const TIMEOUT_UNIT: Duration = Duration(4_096_000);

const TIMEOUT: &str = "NCCL_IB_TIMEOUT";
const RETRIES: &str = "NCCL_IB_RETRY_CNT";
const QUEUE_PAIRS: &str = "NCCL_IB_QPS_PER_CONNECTION";
const ALGORITHMS: &str = "NCCL_ALGO";
const PROTOCOLS: &str = "NCCL_PROTO";
const NVLS: &str = "NCCL_NVLS_ENABLE";
const NO_PXN: &str = "NCCL_PXN_DISABLE";
const FEWEST_CHANNELS: &str = "NCCL_MIN_NCHANNELS";
const MOST_CHANNELS: &str = "NCCL_MAX_NCHANNELS";
const KNOWN: [&str; 9] = [
    TIMEOUT,
    RETRIES,
    QUEUE_PAIRS,
    ALGORITHMS,
    PROTOCOLS,
    NVLS,
    NO_PXN,
    FEWEST_CHANNELS,
    MOST_CHANNELS,
];

/// Both lists are in NCCL's order.
const ALGORITHM_NAMES: [(&str, Algorithm); 7] = [
    ("Tree", Algorithm::Tree),
    ("Ring", Algorithm::Ring),
    ("CollnetDirect", Algorithm::Sharp),
    ("CollnetChain", Algorithm::Sharp),
    ("NVLS", Algorithm::Nvls),
    ("NVLSTree", Algorithm::NvlsTree),
    ("PAT", Algorithm::Pat),
];
const PROTOCOL_NAMES: [(&str, Protocol); 3] = [
    ("LL", Protocol::Ll),
    ("LL128", Protocol::Ll128),
    ("Simple", Protocol::Simple),
];

/// A variable's value, with or without quotes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a whole number, or text in quotes")]
pub(crate) enum EnvValue {
    Number(i64),
    Text(String),
}

impl EnvValue {
    fn text(&self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Text(text) => text.trim().to_owned(),
        }
    }

    fn number(&self, range: RangeInclusive<u32>) -> Result<u32, String> {
        let text = self.text();
        let number = text.parse().ok().filter(|number| range.contains(number));
        let (least, most) = range.into_inner();
        number.ok_or_else(|| format!("`{text}` is not a whole number from {least} to {most}"))
    }
}

/// One list in `NCCL_ALGO` or `NCCL_PROTO`, such as `allreduce:^tree`.
#[derive(Debug, Clone, PartialEq)]
struct Rule<T> {
    /// It holds for all collectives unless it names one.
    op: Option<Op>,
    excludes: bool,
    items: Vec<T>,
}

/// The algorithms or protocols among which NCCL may choose.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Allowed<T>(Vec<Rule<T>>);

impl<T> Default for Allowed<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Copy + PartialEq> Allowed<T> {
    fn parse(text: &str, names: &[(&str, T)]) -> Result<Self, String> {
        let words: Vec<&str> = names.iter().map(|&(word, _)| word).collect();
        let mut rules = Vec::new();
        for entry in text.split(';') {
            let (op, list) = match entry.split_once(':') {
                Some((op, list)) => (Some(op.parse()?), list.trim()),
                None => (None, entry.trim()),
            };
            let mut items = Vec::new();
            for word in list.trim_start_matches('^').split(',') {
                items.push(names[find_keyword(word, &words)?].1);
            }
            let excludes = list.starts_with('^');
            rules.push(Rule {
                op,
                excludes,
                items,
            });
        }
        Ok(Self(rules))
    }

    pub(crate) fn only(item: T) -> Self {
        Self(vec![Rule {
            op: None,
            excludes: false,
            items: vec![item],
        }])
    }

    /// Those of `usual` that are allowed, and those of `on_request` that are named.
    ///
    /// If that leaves none, as `NCCL_ALGO=Tree` does for an all-gather, the usual ones stay.
    pub(crate) fn among(&self, op: Op, usual: Vec<T>, on_request: &[T]) -> Vec<T> {
        let mut rules = self.0.iter().rev();
        let Some(rule) = rules.find(|rule| rule.op.is_none_or(|named| named == op)) else {
            return usual;
        };
        let mut allowed = usual.clone();
        if !rule.excludes {
            allowed.extend(on_request.iter().filter(|item| !usual.contains(item)));
        }
        allowed.retain(|item| rule.items.contains(item) != rule.excludes);
        if allowed.is_empty() { usual } else { allowed }
    }
}

/// The algorithm and the protocol that a word of NCCL's stands for, as its debug lines print them.
pub(crate) fn algorithm_named(word: &str) -> Option<Algorithm> {
    named(word, &ALGORITHM_NAMES)
}

pub(crate) fn protocol_named(word: &str) -> Option<Protocol> {
    named(word, &PROTOCOL_NAMES)
}

/// Older releases print the place in the list.
fn named<T: Copy>(word: &str, names: &[(&str, T)]) -> Option<T> {
    let words: Vec<&str> = names.iter().map(|&(word, _)| word).collect();
    let place = word.parse().ok().or(find_keyword(word, &words).ok())?;
    names.get(place).map(|&(_, item)| item)
}

/// What the variables restrict, beyond the keys that they set.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Restrictions {
    pub(crate) algorithms: Allowed<Algorithm>,
    pub(crate) protocols: Allowed<Protocol>,
    fewest_channels: u32,
    most_channels: Option<u32>,
}

impl Restrictions {
    /// The simulated channels in place of the `usual` ones.
    ///
    /// NCCL takes each NIC once before it takes any twice. A simulated channel stands for two.
    pub(crate) fn channels(&self, usual: u32) -> u32 {
        let raised = usual.max(self.fewest_channels.div_ceil(2));
        raised.min(self.most_channels.unwrap_or(raised))
    }

    /// The channels that NCCL itself runs in place of the `usual` ones.
    pub(crate) fn running_channels(&self, usual: u32) -> u32 {
        let raised = usual.max(self.fewest_channels);
        raised.min(self.most_channels.unwrap_or(raised))
    }
}

/// Gives a key a variable's value. Returns the key's name if it had another.
fn overrule<T: PartialEq>(name: &'static str, key: &mut T, value: T) -> Option<&'static str> {
    let differs = *key != value;
    *key = value;
    differs.then_some(name)
}

impl Scenario {
    /// Lets the variables set the keys that they stand for. Returns the keys that they changed,
    /// each with its variable.
    pub(crate) fn apply_env(&mut self) -> Result<Vec<(&'static str, String)>> {
        let mut changed = Vec::new();
        for (name, value) in self.library.env.clone() {
            let key = self.apply_variable(&name, &value);
            let key =
                key.map_err(|message| Error::setting(format!("library.env.{name}"), message))?;
            changed.extend(key.map(|key| (key, name)));
        }
        Ok(changed)
    }

    pub(crate) fn apply_variable(
        &mut self,
        name: &str,
        value: &EnvValue,
    ) -> Result<Option<&'static str>, String> {
        let transport = &mut self.transport;
        let library = &mut self.library;
        let restrictions = &mut library.restrictions;
        match name {
            TIMEOUT => {
                let timeout = TIMEOUT_UNIT * (1u64 << value.number(1..=31)?);
                return Ok(match &mut transport.max_timeout {
                    Some(ceiling) => overrule("transport.max_timeout", ceiling, timeout),
                    None => overrule(
                        "transport.timeout",
                        &mut transport.timeout,
                        Auto::Fixed(timeout),
                    ),
                });
            }
            RETRIES => {
                return Ok(overrule(
                    "transport.retries",
                    &mut transport.retries,
                    value.number(0..=7)?,
                ));
            }
            QUEUE_PAIRS => {
                let count = value.number(1..=128)?;
                return Ok(overrule(
                    "transport.queue_pairs",
                    &mut transport.queue_pairs,
                    count,
                ));
            }
            NVLS => {
                return Ok(overrule(
                    "library.nvls",
                    &mut library.nvls,
                    value.number(0..=2)? > 0,
                ));
            }
            NO_PXN => {
                return Ok(overrule(
                    "library.pxn",
                    &mut library.pxn,
                    value.number(0..=1)? == 0,
                ));
            }
            ALGORITHMS => {
                restrictions.algorithms = Allowed::parse(&value.text(), &ALGORITHM_NAMES)?
            }
            PROTOCOLS => restrictions.protocols = Allowed::parse(&value.text(), &PROTOCOL_NAMES)?,
            FEWEST_CHANNELS => restrictions.fewest_channels = value.number(0..=1024)?,
            MOST_CHANNELS => restrictions.most_channels = Some(value.number(1..=1024)?),
            _ => {}
        }
        Ok(None)
    }

    /// Whether a variable has set the first timeout, so that it is the user's choice.
    pub(crate) fn env_sets_timeout(&self) -> bool {
        self.library.env.contains_key(TIMEOUT) && self.transport.max_timeout.is_none()
    }

    pub(super) fn idle_variables(&self, idle: &mut IdleKeys) {
        let library = &self.library;
        for name in library
            .env
            .keys()
            .filter(|name| !KNOWN.contains(&name.as_str()))
        {
            let reason = match closest(name, KNOWN) {
                Some(meant) => format!("it is not modelled, though {meant} is"),
                None => "it is not modelled".to_owned(),
            };
            idle.add("library.env", &[name], &reason);
        }
        if library.model == LibraryModel::Textbook {
            idle.add(
                "library.env",
                &[ALGORITHMS, PROTOCOLS],
                "library.model is textbook",
            );
        }
        if library.protocol != Protocol::Auto {
            idle.add("library.env", &[PROTOCOLS], "library.protocol is set");
        }
        if library.channels.is_some() {
            idle.add(
                "library.env",
                &[FEWEST_CHANNELS, MOST_CHANNELS],
                "library.channels is set",
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Algorithm::{NvlsTree, Ring, Sharp, Tree};

    #[test]
    fn lists_include_exclude_and_name_collectives() {
        let allowed = |text, op| {
            let allowed = Allowed::parse(text, &ALGORITHM_NAMES).unwrap();
            allowed.among(op, vec![Ring, Tree, NvlsTree], &[Sharp])
        };
        assert_eq!(allowed("ring, TREE", Op::AllReduce), [Ring, Tree]);
        assert_eq!(allowed("^Tree", Op::AllReduce), [Ring, NvlsTree]);
        assert_eq!(allowed("CollnetDirect", Op::AllReduce), [Sharp]);
        assert_eq!(allowed("ring;allreduce:tree", Op::AllReduce), [Tree]);
        assert_eq!(allowed("ring;allreduce:tree", Op::AllGather), [Ring]);
        assert_eq!(allowed("PAT", Op::AllReduce), [Ring, Tree, NvlsTree]);
        assert!(
            Allowed::parse("Rign", &ALGORITHM_NAMES)
                .unwrap_err()
                .contains("`Ring`")
        );
    }
}
