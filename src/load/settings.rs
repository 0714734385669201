//! A tree of TOML values into which more are merged, and that knows where each came from.

use super::document::Origin;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use toml::{Table, Value};

/// Tables of which a scenario may have one or several. They are always held as arrays.
pub(crate) const LISTS: [&str; 3] = ["impairment", "straggler", "workload"];

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Settings {
    pub(super) table: Table,
    /// The origin of each dotted key, such as `impairment.0.loss`.
    pub(super) origins: BTreeMap<String, Origin>,
}

impl Settings {
    /// Merges `value` in at the key made of `parts`. `origin_of` is asked about paths below the
    /// value, such as `.jitter.mean`, and about the empty path for the value itself.
    pub(super) fn merge(
        &mut self,
        parts: &[&str],
        value: Value,
        origin_of: &dyn Fn(&str) -> Origin,
    ) -> Result<(), String> {
        let path = parts.join(".");
        let top = parts[0];
        self.record_origins(&path, "", &value, origin_of);
        // A table above the value keeps the origin of its first key.
        let tables_above = path.match_indices('.').skip(1).map(|(end, _)| &path[..end]);
        for table in tables_above.chain([top]) {
            self.origins
                .entry(table.to_owned())
                .or_insert_with(|| origin_of(""));
        }

        let empty = if LISTS.contains(&top) {
            Value::Array(Vec::new())
        } else {
            empty_table()
        };
        let mut slot = self.table.entry(top).or_insert(empty);
        for part in &parts[1..] {
            slot = child(slot, part)?;
        }
        merge_value(slot, value);
        Ok(())
    }

    /// Where `key` was set, or else the nearest table above it, short of the top-level one.
    pub(super) fn nearest_origin(&self, mut key: &str) -> Option<&Origin> {
        while !self.origins.contains_key(key) {
            let (table, _) = key.rsplit_once('.')?;
            if !table.contains('.') {
                return None;
            }
            key = table;
        }
        self.origins.get(key)
    }

    /// Records the origin of `value`, which stands at `path` and then `below`, and of all its keys.
    fn record_origins(
        &mut self,
        path: &str,
        below: &str,
        value: &Value,
        origin_of: &dyn Fn(&str) -> Origin,
    ) {
        let key = format!("{path}{below}");
        if let Value::Table(table) = value {
            for (name, value) in table {
                self.record_origins(path, &format!("{below}.{name}"), value, origin_of);
            }
        } else {
            // Whatever stood here is replaced, so what was known of its parts no longer holds.
            self.forget_origins_below(&key);
        }
        if let Value::Array(items) = value {
            for (index, item) in items.iter().enumerate() {
                if item.is_table() {
                    self.record_origins(path, &format!("{below}.{index}"), item, origin_of);
                }
            }
        }
        self.origins.insert(key, origin_of(below));
    }

    fn forget_origins_below(&mut self, key: &str) {
        // `/` is the character after `.`, so this range holds every key that starts with `key.`.
        let below = format!("{key}.")..format!("{key}/");
        let stale: Vec<String> = self
            .origins
            .range(below)
            .map(|(key, _)| key.clone())
            .collect();
        for key in stale {
            self.origins.remove(&key);
        }
    }
}

fn empty_table() -> Value {
    Value::Table(Table::new())
}

/// The entry `part` of a table or list. It is added if missing, though a list grows by only one.
fn child<'a>(parent: &'a mut Value, part: &str) -> Result<&'a mut Value, String> {
    match parent {
        Value::Table(table) => Ok(table.entry(part).or_insert_with(empty_table)),
        Value::Array(items) => {
            let next = items.len();
            let index = match part.parse::<usize>() {
                Ok(index) if index <= next => index,
                _ => {
                    return Err(format!(
                        "`{part}` is no entry of that list; use 0 to {next}"
                    ));
                }
            };
            if index == next {
                items.push(empty_table());
            }
            Ok(&mut items[index])
        }
        scalar => {
            *scalar = empty_table();
            child(scalar, part)
        }
    }
}

/// Tables merge key by key, and anything else is replaced.
fn merge_value(slot: &mut Value, value: Value) {
    match (slot, value) {
        (Value::Table(old), Value::Table(new)) => {
            for (key, value) in new {
                if let Some(slot) = old.get_mut(&key) {
                    merge_value(slot, value);
                } else {
                    old.insert(key, value);
                }
            }
        }
        (slot, value) => *slot = value,
    }
}
