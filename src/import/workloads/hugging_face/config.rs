//! The keys of a `config.json`, with a record of those that were read.

use crate::error::{Error, Result};
use crate::import::source::pattern;
use serde_json::{Map, Value};
use std::cell::RefCell;
use std::collections::BTreeSet;

pub(super) const DESCRIBE_IT: &str =
    "describe the nearest model as a table: { family, layers, hidden, heads, vocab }";
/// Where a model of several parts keeps its language model.
const NESTS: [&str; 4] = [
    "thinker_config",
    "text_config",
    "llm_config",
    "language_config",
];
/// Tables whose keys count as the model's own.
const SECTIONS: [&str; 2] = ["attn_config", "ffn_config"];

pub(super) struct Config {
    pub(super) model_type: String,
    keys: Map<String, Value>,
    read: RefCell<BTreeSet<&'static str>>,
}

impl Config {
    pub(super) fn new(mut document: &Value) -> Result<Self> {
        let mut outer_tying = None;
        for nest in NESTS {
            if let Some(inner) = document.get(nest).filter(|inner| inner.is_object()) {
                outer_tying = document.get("tie_word_embeddings").or(outer_tying);
                document = inner;
            }
        }
        let Some(mut keys) = document.as_object().cloned() else {
            return Err(Error::input(
                "holds no JSON object; give the model's config.json",
            ));
        };
        let Some(model_type) = document["model_type"].as_str() else {
            return Err(Error::input(
                "has no `model_type`; give the model's config.json",
            ));
        };
        for section in SECTIONS {
            keys.extend(document[section].as_object().cloned().unwrap_or_default());
        }
        if let Some(tying) = outer_tying {
            keys.entry("tie_word_embeddings").or_insert(tying.clone());
        }
        Ok(Self {
            model_type: model_type.to_lowercase(),
            keys,
            read: RefCell::default(),
        })
    }

    /// Adds a key that the file leaves out.
    pub(super) fn assume(&mut self, key: &str, value: u32) {
        self.keys.entry(key).or_insert(value.into());
    }

    pub(super) fn is_among(&self, model_types: &[&str]) -> bool {
        model_types.contains(&self.model_type.as_str())
    }

    /// The first of these spellings that is there and not null, with its value.
    pub(super) fn entry(&self, keys: &[&'static str]) -> Option<(&'static str, &Value)> {
        self.read.borrow_mut().extend(keys);
        keys.iter().find_map(|&key| {
            let value = self.keys.get(key).filter(|value| !value.is_null())?;
            Some((key, value))
        })
    }

    /// A whole number. A list of one for each layer will do if they are all alike.
    pub(super) fn find(&self, keys: &[&'static str]) -> Result<Option<u32>> {
        let Some((key, mut value)) = self.entry(keys) else {
            return Ok(None);
        };
        if let Some([first, rest @ ..]) = value.as_array().map(Vec::as_slice) {
            if rest.iter().any(|other| other != first) {
                let message = format!("`{key}` differs from layer to layer; {DESCRIBE_IT}");
                return Err(Error::input(message));
            }
            value = first;
        }
        whole(key, value).map(Some)
    }

    /// Like `find`, for a value that the file must have.
    pub(super) fn need(&self, keys: &[&'static str]) -> Result<u32> {
        let key = keys[0];
        self.find(keys)?
            .ok_or_else(|| Error::input(format!("`{key}` is missing; add it, or {DESCRIBE_IT}")))
    }

    pub(super) fn flag(&self, key: &'static str) -> Option<bool> {
        self.entry(&[key])?.1.as_bool()
    }

    pub(super) fn text(&self, keys: &[&'static str]) -> Option<&str> {
        self.entry(keys)?.1.as_str()
    }

    /// A list of whole numbers, or a text of them with commas.
    pub(super) fn numbers(&self, keys: &[&'static str]) -> Result<Option<Vec<u32>>> {
        let (key, list) = match self.entry(keys) {
            Some((key, Value::Array(list))) => (key, list.clone()),
            Some((key, Value::String(text))) => {
                let number = |part: &str| part.trim().parse().unwrap_or_else(|_| part.into());
                (key, text.split(',').map(number).collect())
            }
            _ => return Ok(None),
        };
        let numbers = list.iter().map(|value| whole(key, value));
        numbers.collect::<Result<_>>().map(Some)
    }

    /// A list that has a word for each layer.
    pub(super) fn words(&self, keys: &[&'static str]) -> Vec<&str> {
        let list = self.entry(keys).and_then(|(_, value)| value.as_array());
        let word = |value| Value::as_str(value).unwrap_or_default();
        list.into_iter().flatten().map(word).collect()
    }

    /// The first key whose name starts with one of these, and whose value switches something on.
    pub(super) fn key_starting_with(&self, starts: &[&str]) -> Option<&str> {
        let mut keys = self.keys_in_use();
        keys.find(|key| starts.iter().any(|start| key.starts_with(start)))
    }

    fn keys_in_use(&self) -> impl Iterator<Item = &str> {
        let is_in_use = |value: &Value| match value {
            Value::Null => false,
            Value::Bool(flag) => *flag,
            Value::Number(number) => number.as_f64().is_some_and(|number| number >= 1.0),
            Value::String(text) => !text.is_empty(),
            Value::Array(list) => !list.is_empty(),
            Value::Object(_) => true,
        };
        let used = self.keys.iter().filter(move |(_, value)| is_in_use(value));
        used.map(|(key, _)| key.as_str())
    }

    /// The keys that were not read, and whose names suggest that they bear on the model's size.
    pub(super) fn unread_sizes(&self) -> Vec<&str> {
        let size = pattern!(
            r"expert|moe|intermediate|ffn|mlp|hidden_size|_(dim|rank|heads|width)$|per_layer|n(um)?_\w*layers|output_gate|gated|mult$"
        );
        let harmless = pattern!(
            r"_id$|scal|factor|coef|loss|eps|bias|act|rope|rotary|norm|group|rout|sco|drop|limit|parallel|pad|fp32|impl|fus|_fn$|softcap|strategy|sink"
        );
        // Linear and sparse attention have warnings of their own.
        let is_named = |key: &str| key.starts_with("linear_") || key.starts_with("index");
        let read = self.read.borrow();
        self.keys_in_use()
            .filter(|key| !is_named(key))
            .filter(|key| !read.contains(key) && size.is_match(key) && !harmless.is_match(key))
            .collect()
    }
}

fn whole(key: &str, value: &Value) -> Result<u32> {
    let is_u32 =
        |number: f64| number.fract() == 0.0 && (0.0..=f64::from(u32::MAX)).contains(&number);
    match value.as_f64() {
        Some(number) if is_u32(number) => Ok(number as u32),
        _ => Err(Error::input(format!(
            "`{key}` is {value}; write a whole number"
        ))),
    }
}
