//! What the page's controls show of a scenario.

use crate::load::quantity::LevelReader;
use crate::load::{Bounds, Draft};
use serde::Serialize;
use serde_json::json;
use std::collections::BTreeMap;
use toml::{Table, Value};

#[derive(Serialize)]
pub(super) struct Values {
    /// The keys of the text itself.
    written: Table,
    /// The keys of the files that the text includes.
    included: Table,
    merged: Table,
    /// The value of each slider's key in the slider's unit, however the text spells the value.
    amounts: BTreeMap<String, f64>,
}

impl Values {
    /// `units` has the unit of each slider by its key. A mistake in the text leaves values out, and
    /// is reported by the command that follows.
    pub(super) fn of(text: &str, bounds: &Bounds, units: &BTreeMap<String, String>) -> Self {
        let load = |text: &str| {
            let draft = Draft::within(Some(bounds.clone()), "scenario", text);
            draft.ok().map(Draft::into_table)
        };
        let written = text.parse::<Table>().unwrap_or_default();
        let include = written.get("include");
        let included = include.and_then(|names| load(&json!({ "include": names }).to_string()));
        let merged = load(text).unwrap_or_else(|| written.clone());
        let amount = |(key, unit): (&String, &String)| {
            let value = look_up(&merged, key)?;
            let reader = LevelReader::of_key(key);
            let in_base_units = |value: &Value| Some(reader.read(value).quantity?.0);
            let scale = match unit.as_str() {
                "" => 1.0,
                unit => in_base_units(&format!("1{unit}").into())?,
            };
            Some((key.clone(), in_base_units(value)? / scale))
        };
        Self {
            amounts: units.iter().filter_map(amount).collect(),
            included: included.unwrap_or_default(),
            written,
            merged,
        }
    }
}

/// The value of a dotted key. Of a list of tables, the first is meant.
fn look_up<'a>(table: &'a Table, key: &str) -> Option<&'a Value> {
    let mut parts = key.split('.');
    let top = table.get(parts.next()?)?;
    parts.try_fold(top, |value, part| value.get(0).unwrap_or(value).get(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_is_in_the_unit_of_its_slider() {
        let text = "node.nic_bandwidth = '50GB/s'
            impairment = [{ loss = 1e-3, jitter = '20us' }]
            workload = { parameters = '350M', size = '2GiB' }
            fabric.oversubscription = '3:2'";
        let wanted = [
            ("node.nic_bandwidth", "Gbps", 400.0),
            ("impairment.loss", "%", 0.1),
            ("impairment.jitter", "ms", 0.02),
            ("workload.parameters", "B", 0.35),
            ("workload.size", "MiB", 2048.0),
            ("fabric.oversubscription", "", 1.5),
        ];
        let units = wanted.map(|(key, unit, _)| (key.to_owned(), unit.to_owned()));
        let bounds = Bounds {
            folder: ".".into(),
            most_gpus: 1,
        };
        let amounts = Values::of(text, &bounds, &units.into()).amounts;
        for (key, _, amount) in wanted {
            assert!((amounts[key] / amount - 1.0).abs() < 1e-12, "{key}");
        }
    }
}
