//! NCCL's environment variables, as `library.env` takes them.
//!
//! Their meanings and ranges are those of the NCCL user guide, "Environment Variables".

use super::{Algorithm, IdleKeys, LibraryModel, Op, Protocol, Scenario, Timeout, find_keyword};
use crate::error::{Error, Result, closest};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;

/// NCCL reads sizes as 32-bit numbers, and each of a buffer's eight slots must hold some data.
const SIZES: RangeInclusive<u32> = 4096..=i32::MAX as u32;

const TIMEOUT: &str = "NCCL_IB_TIMEOUT";
const RETRIES: &str = "NCCL_IB_RETRY_CNT";
const QUEUE_PAIRS: &str = "NCCL_IB_QPS_PER_CONNECTION";
const ALGORITHMS: &str = "NCCL_ALGO";
const PROTOCOLS: &str = "NCCL_PROTO";
const NVLS: &str = "NCCL_NVLS_ENABLE";
const NO_PXN: &str = "NCCL_PXN_DISABLE";
const FEWEST_CHANNELS: &str = "NCCL_MIN_NCHANNELS";
const MOST_CHANNELS: &str = "NCCL_MAX_NCHANNELS";
const BUFFER: &str = "NCCL_BUFFSIZE";
const SEND_CHUNK: &str = "NCCL_P2P_NET_CHUNKSIZE";
const NVLS_CHUNK: &str = "NCCL_NVLS_CHUNKSIZE";
const NVLS_TREE_CHUNK: &str = "NCCL_NVLSTREE_MAX_CHUNKSIZE";
const KNOWN: [&str; 13] = [
    BUFFER,
    SEND_CHUNK,
    NVLS_CHUNK,
    NVLS_TREE_CHUNK,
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

impl Op {
    /// The name that `NCCL_ALGO` and `NCCL_PROTO` know it by.
    pub(crate) fn nccl_name(self) -> String {
        self.to_string().replace('-', "")
    }
}

/// The value of an environment variable, with or without quotes.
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
    /// The collective that the rule applies to, or `None` for all collectives.
    op: Option<Op>,
    excludes: bool,
    /// Whether the usual items stay if the list leaves none.
    is_preference: bool,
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
        for entry in text.split(';').filter(|entry| !entry.trim().is_empty()) {
            let (op, list) = match entry.split_once(':') {
                Some((op, list)) => (Some(op.parse()?), list.trim()),
                None => (None, entry.trim()),
            };
            let mut items = Vec::new();
            let listed = list.trim_start_matches('^').split(',');
            for word in listed.filter(|word| !word.trim().is_empty()) {
                items.push(names[find_keyword(word, &words)?].1);
            }
            let excludes = list.starts_with('^');
            rules.push(Rule {
                op,
                excludes,
                is_preference: false,
                items,
            });
        }
        Ok(Self(rules))
    }

    /// Allows only this item, wherever it is possible.
    pub(crate) fn only(item: T) -> Self {
        Self(vec![Rule {
            op: None,
            excludes: false,
            is_preference: true,
            items: vec![item],
        }])
    }

    /// The items of `usual` that are allowed, and the items of `on_request` that are named.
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
        if allowed.is_empty() && rule.is_preference {
            usual
        } else {
            allowed
        }
    }
}

/// The algorithm and the protocol that a word of NCCL's stands for, as its debug lines print them.
pub(crate) fn algorithm_named(word: &str) -> Option<Algorithm> {
    named(word, &ALGORITHM_NAMES)
}

/// The word by which `NCCL_ALGO` names one of NCCL's algorithms.
pub(crate) fn algorithm_word(algorithm: Algorithm) -> &'static str {
    let mut names = ALGORITHM_NAMES.into_iter();
    names
        .find(|&(_, named)| named == algorithm)
        .map_or("", |(word, _)| word)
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
    /// The sizes that variables have set, in bytes.
    pub(crate) buffer: Option<u32>,
    pub(crate) send_chunk: Option<u32>,
    pub(crate) nvls_chunk: Option<u32>,
    pub(crate) nvls_tree_chunk: Option<u32>,
}

impl Restrictions {
    /// What `NCCL_MAX_NCHANNELS` leaves of so many channels.
    pub(crate) fn kept_channels(&self, usual: u32) -> u32 {
        usual.min(self.most_channels.unwrap_or(usual))
    }

    /// The channels that run in place of the `usual` ones. NCCL drops those above the maximum, and
    /// then copies the rest up to the minimum (`graph/connect.cc`).
    pub(crate) fn channels(&self, usual: u32) -> u32 {
        self.kept_channels(usual).max(self.fewest_channels)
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
        let default = Timeout::of_exponent(self.library.release().timeout_exponent());
        let transport = &mut self.transport;
        for timeout in [&mut transport.timeout]
            .into_iter()
            .chain(&mut transport.max_timeout)
        {
            if *timeout == Timeout::Nccl {
                *timeout = default;
            }
        }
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
                let timeout = Timeout::of_exponent(value.number(0..=u32::MAX)?);
                if timeout != Timeout::Never && transport.timeout_ceiling().is_some() {
                    let ceiling = &mut transport.max_timeout;
                    return Ok(overrule("transport.max_timeout", ceiling, Some(timeout)));
                }
                return Ok(overrule(
                    "transport.timeout",
                    &mut transport.timeout,
                    timeout,
                ));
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
            BUFFER => restrictions.buffer = Some(value.number(SIZES)?),
            SEND_CHUNK => restrictions.send_chunk = Some(value.number(SIZES)?),
            NVLS_CHUNK => restrictions.nvls_chunk = Some(value.number(SIZES)?),
            NVLS_TREE_CHUNK => restrictions.nvls_tree_chunk = Some(value.number(SIZES)?),
            _ => {}
        }
        Ok(None)
    }

    /// Whether a variable has set the first timeout, so that it is the user's choice.
    pub(crate) fn env_sets_timeout(&self) -> bool {
        let transport = &self.transport;
        self.library.env.contains_key(TIMEOUT)
            && (transport.timeout_ceiling().is_none() || transport.timeout == Timeout::Never)
    }

    pub(super) fn idle_variables(&self, idle: &mut IdleKeys) {
        let library = &self.library;
        for name in library
            .env
            .keys()
            .filter(|name| !KNOWN.contains(&name.as_str()))
        {
            let reason = match closest(name, KNOWN) {
                Some(meant) => format!("this variable is not modelled, though {meant} is"),
                None => "this variable is not modelled".to_owned(),
            };
            idle.add("library.env", &[name], &reason);
        }
        if library.model == LibraryModel::Textbook {
            idle.add(
                "library.env",
                &[
                    ALGORITHMS,
                    PROTOCOLS,
                    BUFFER,
                    SEND_CHUNK,
                    NVLS_CHUNK,
                    NVLS_TREE_CHUNK,
                ],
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
        assert_eq!(allowed("PAT", Op::AllReduce), []);
        assert_eq!(allowed("Ring,,Tree,;", Op::AllReduce), [Ring, Tree]);
        assert_eq!(allowed("", Op::AllReduce), [Ring, Tree, NvlsTree]);
        assert!(
            Allowed::parse("Rign", &ALGORITHM_NAMES)
                .unwrap_err()
                .contains("`Ring`")
        );
    }
}
