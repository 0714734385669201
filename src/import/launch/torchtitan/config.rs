//! The keys of a torchtitan configuration, which remember whether they have been read.

use crate::error::{Error, Result};
use crate::import::Source;
use serde::de::DeserializeOwned;
use std::cell::RefCell;
use toml::{Table, Value};

pub(super) struct Config<'a> {
    source: &'a Source,
    /// Each value with its dotted key.
    entries: Vec<(String, Value)>,
    read: RefCell<Vec<String>>,
}

fn flatten(prefix: &str, table: Table, entries: &mut Vec<(String, Value)>) {
    for (name, value) in table {
        match value {
            Value::Table(inner) => flatten(&format!("{prefix}{name}."), inner, entries),
            value => entries.push((format!("{prefix}{name}"), value)),
        }
    }
}

impl<'a> Config<'a> {
    pub(super) fn parse(source: &'a Source) -> Result<Self> {
        let table = source.text.parse().map_err(|error: toml::de::Error| {
            let before = source.text.get(..error.span().map_or(0, |span| span.start));
            let line = 1 + before.unwrap_or_default().matches('\n').count();
            source.fault(line, format!("is not valid TOML: {}", error.message()))
        })?;
        let mut entries = Vec::new();
        flatten("", table, &mut entries);
        Ok(Self {
            source,
            entries,
            read: RefCell::default(),
        })
    }

    pub(super) fn fault(&self, key: &str, message: impl std::fmt::Display) -> Error {
        let name = key.rsplit('.').next().unwrap_or(key);
        let sets_key = |(_, text): &(usize, &str)| {
            text.split('=').next().is_some_and(|own| own.trim() == name)
        };
        let line = self
            .source
            .lines()
            .find(sets_key)
            .map_or(1, |(line, _)| line);
        self.source.fault(line, format!("{key} {message}"))
    }

    /// The value of the first of these keys that is set.
    pub(super) fn get<T: DeserializeOwned>(&self, keys: &[impl AsRef<str>]) -> Result<Option<T>> {
        let mut read = self.read.borrow_mut();
        read.extend(keys.iter().map(|key| key.as_ref().to_owned()));
        let entry = |key: &str| self.entries.iter().find(|(own, _)| own == key);
        let Some((key, value)) = keys.iter().find_map(|key| entry(key.as_ref())) else {
            return Ok(None);
        };
        let typed = value.clone().try_into().map(Some);
        typed.map_err(|_| {
            self.fault(
                key,
                format!("is {value}, which has the wrong type or size; correct it"),
            )
        })
    }

    /// A key of `[parallelism]`, which older releases have in `[training]` or `[experimental]`.
    pub(super) fn parallelism<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let tables = ["parallelism", "training", "experimental"];
        self.get(&tables.map(|table| format!("{table}.{name}")))
    }

    /// The keys that have not been read, without those that are switched off or empty.
    pub(super) fn unread(&self) -> Vec<&str> {
        let read = self.read.borrow();
        let is_on = |value: &Value| !["false", "\"\"", "[]"].contains(&value.to_string().as_str());
        let entries = self.entries.iter();
        let unread = entries.filter(|(key, value)| !read.contains(key) && is_on(value));
        unread.map(|(key, _)| key.as_str()).collect()
    }
}
