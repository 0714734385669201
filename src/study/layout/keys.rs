//! The keys that make a layout, and which of them a search may change.

use crate::error::{Error, Result};
use crate::load::Draft;
use crate::scenario::Training;
use toml::{Table, Value};

/// Each key that is searched, with the keys that `--free` frees together with it.
const SEARCHED: [(&str, &[&str]); 18] = [
    ("tp", &["expert_tp", "sequence_parallel", "tp_overlap"]),
    ("pp", &["virtual_stages", "stage_layers"]),
    ("cp", &["cp_exchange"]),
    ("ep", &["expert_tp"]),
    ("expert_tp", &[]),
    ("virtual_stages", &["stage_layers"]),
    ("stage_layers", &[]),
    ("micro_batch", &[]),
    ("zero", &["shard_group"]),
    ("shard_group", &[]),
    ("recompute", &["recompute_modules", "recompute_share"]),
    ("recompute_modules", &[]),
    ("recompute_share", &[]),
    ("sequence_parallel", &[]),
    ("overlap", &["pp_overlap"]),
    ("tp_overlap", &[]),
    ("pp_overlap", &[]),
    ("cp_exchange", &[]),
];
/// These are part of an answer even where they have their defaults.
const ALWAYS_SHOWN: [&str; 3] = ["tp", "pp", "micro_batch"];

/// The searched keys that keep the scenario's values.
#[derive(Debug, Clone)]
pub(crate) struct FixedKeys(pub(crate) Vec<&'static str>);

impl FixedKeys {
    /// `freed` are the keys to search although the scenario sets them, or `all`.
    pub(super) fn of(draft: &Draft, job: usize, freed: &[String]) -> Result<Self> {
        let names = SEARCHED.map(|(key, _)| key);
        let is_set = |key: &&str| draft.is_set(&format!("workload.{job}.{key}"));
        let mut fixed: Vec<&str> = names.into_iter().filter(is_set).collect();
        for name in freed {
            let name = name.trim().trim_start_matches("workload.");
            match SEARCHED.iter().find(|(key, _)| *key == name) {
                Some((key, with_it)) => fixed.retain(|own| own != key && !with_it.contains(own)),
                None if name == "all" => fixed.clear(),
                None => {
                    let known = names.join(", ");
                    let message = format!("cannot free `{name}`; write all, or some of {known}");
                    return Err(Error::input(message));
                }
            }
        }
        Ok(Self(fixed))
    }

    pub(super) fn has(&self, key: &str) -> bool {
        debug_assert!(SEARCHED.iter().any(|(known, _)| *known == key));
        self.0.contains(&key)
    }

    /// The `given` value alone if the key is fixed, and else the `searched` ones.
    pub(super) fn or<T>(
        &self,
        key: &str,
        given: T,
        searched: impl IntoIterator<Item = T>,
    ) -> Vec<T> {
        match self.has(key) {
            true => vec![given],
            false => searched.into_iter().collect(),
        }
    }
}

/// The keys that turn the `given` workload into `layout`, and the others that are not at their
/// defaults.
pub(super) fn settings(given: &Training, layout: &Training) -> Table {
    let [usual, given, own] = [&Training::default(), given, layout].map(Training::to_table);
    let setting = |(key, _): (&str, _)| -> Option<(String, Value)> {
        // An empty `stage_layers` is absent from a table, and must still replace a given one.
        let cleared = Value::Array(Vec::new());
        let is_cleared = key == "stage_layers" && given.contains_key(key);
        let value = own.get(key).or(is_cleared.then_some(&cleared))?;
        let differs = |other: &Table| other.get(key) != Some(value);
        let is_shown = ALWAYS_SHOWN.contains(&key) || differs(&usual) || differs(&given);
        is_shown.then(|| (key.to_owned(), value.clone()))
    };
    SEARCHED.into_iter().filter_map(setting).collect()
}
