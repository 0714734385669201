//! `fabric.network`, which puts one network preset in the place of another.
//!
//! Including a second preset would not do that: whatever only the first sets, such as a buffer size
//! or PFC, would stay.

use super::Draft;
use super::settings::Settings;
use crate::error::Result;
use crate::scenario::Network;
use toml::{Table, Value};

impl Settings {
    /// The built-in scenario that has set a key, if one has.
    pub(super) fn preset_of(&self, key: &str) -> Option<&str> {
        let source = &self.origins.get(key)?.source;
        source.is_builtin.then_some(&source.name)
    }

    /// The network preset that the settings rest on.
    pub(super) fn network(&self) -> Option<Network> {
        let included = self.origins.keys().filter_map(|key| self.network_of(key));
        self.asked_network().or(included.max())
    }

    /// The table of the settings, with the network that `fabric.network` asks for.
    pub(super) fn table_with_network(&self) -> Result<Table> {
        let mut table = self.table.clone();
        if let Some(network) = self.asked_network() {
            self.remove_network_keys(&mut table, "");
            add_missing(&mut table, Draft::of_network(network)?.into_table());
        }
        Ok(table)
    }

    /// A value that names no network is left for the scenario's own check to report.
    fn asked_network(&self) -> Option<Network> {
        let name = self.table.get("fabric")?.get("network")?;
        name.as_str()?.parse().ok()
    }

    fn network_of(&self, key: &str) -> Option<Network> {
        self.preset_of(key)?.parse().ok()
    }

    fn remove_network_keys(&self, table: &mut Table, prefix: &str) {
        table.retain(|name, value| {
            let key = format!("{prefix}{name}");
            match value {
                Value::Table(inner) => self.remove_network_keys(inner, &format!("{key}.")),
                _ => return self.network_of(&key).is_none(),
            }
            true
        });
    }
}

/// Adds the keys of `preset` that `table` lacks.
fn add_missing(table: &mut Table, preset: Table) {
    for (name, value) in preset {
        match (table.get_mut(&name), value) {
            (Some(Value::Table(inner)), Value::Table(more)) => add_missing(inner, more),
            (Some(_), _) => {}
            (None, value) => drop(table.insert(name, value)),
        }
    }
}
