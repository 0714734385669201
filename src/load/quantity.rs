//! The values of a swept key as numbers in base units. The key's type, from the schema, decides
//! how they are read.

use crate::scenario::Scenario;
use crate::units::{Bytes, Count, Distance, Duration, Flops, Rate, Ratio, Share};
use serde_json::Value as Schema;
use std::sync::LazyLock;
use toml::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Measure {
    Number,
    Time,
    Size,
    Rate,
    Share,
    Distance,
}

/// One value of something that is swept.
#[derive(Debug, Clone)]
pub(crate) struct Level {
    /// The value as it was written.
    pub(crate) text: String,
    /// The value in base units, if it is a number.
    pub(crate) quantity: Option<(f64, Measure)>,
}

impl Level {
    pub(super) fn named(text: String) -> Self {
        Self {
            text,
            quantity: None,
        }
    }
}

/// Reads the values of one key.
pub(crate) struct LevelReader {
    /// The names of the types that the key may hold.
    types: Vec<String>,
    /// Whether a scenario has such a key at all.
    pub(crate) is_known_key: bool,
}

impl LevelReader {
    /// Follows the key through the schema, part by part.
    pub(crate) fn of_key(key: &str) -> Self {
        static ROOT: LazyLock<Schema> =
            LazyLock::new(|| schemars::schema_for!(Scenario).to_value());
        let root = &*ROOT;
        let is_index = |part: &str| part.parse::<usize>().is_ok();
        let mut shapes = vec![root];
        for part in key.split('.').map(str::trim).filter(|part| !is_index(part)) {
            shapes = shapes
                .into_iter()
                .filter_map(|shape| shape["properties"].get(part))
                .flat_map(|field| alternatives(root, field))
                .collect();
        }
        let is_known_key = !shapes.is_empty();
        let types = shapes
            .into_iter()
            .filter_map(type_name)
            .map(str::to_owned)
            .collect();
        Self {
            types,
            is_known_key,
        }
    }

    pub(crate) fn read(&self, value: &Value) -> Level {
        // A float cannot hold every whole number above this, and a seed may be one.
        const MAX_EXACT: f64 = 9e15;
        let text = match value {
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        let number = value
            .as_float()
            .or(value.as_integer().map(|whole| whole as f64));
        let spelling = number.map_or(text.clone(), |number| number.to_string());
        let typed = self.types.iter().find_map(|name| parse(name, &spelling));
        let plain = number
            .filter(|number| value.is_float() || number.abs() < MAX_EXACT)
            .map(|number| (number, Measure::Number));
        Level {
            text,
            quantity: typed.or(plain),
        }
    }
}

/// The name of the type that `shape` refers to, if it is a reference.
fn type_name(shape: &Schema) -> Option<&str> {
    shape["$ref"].as_str()?.strip_prefix("#/$defs/")
}

/// `shape` and all that it may stand for, through choices, lists and references.
fn alternatives<'a>(root: &'a Schema, shape: &'a Schema) -> Vec<&'a Schema> {
    let mut shapes = vec![shape];
    for choice in shape["anyOf"].as_array().into_iter().flatten() {
        shapes.extend(alternatives(root, choice));
    }
    if let Some(item) = shape.get("items") {
        shapes.extend(alternatives(root, item));
    }
    if let Some(name) = type_name(shape) {
        shapes.extend(alternatives(root, &root["$defs"][name]));
    }
    shapes
}

fn parse(type_name: &str, text: &str) -> Option<(f64, Measure)> {
    Some(match type_name {
        "Time" => (text.parse::<Duration>().ok()?.seconds(), Measure::Time),
        "Bytes" => (text.parse::<Bytes>().ok()?.0 as f64, Measure::Size),
        "Rate" => (text.parse::<Rate>().ok()?.0, Measure::Rate),
        "Share" => (text.parse::<Share>().ok()?.0, Measure::Share),
        "Distance" => (text.parse::<Distance>().ok()?.0, Measure::Distance),
        "Ratio" => (text.parse::<Ratio>().ok()?.0, Measure::Number),
        "Count" => (text.parse::<Count>().ok()?.0, Measure::Number),
        "Flops" => (text.parse::<Flops>().ok()?.0, Measure::Number),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_decides_what_a_spelling_means() {
        let number = |key, text: &str| {
            LevelReader::of_key(key)
                .read(&text.into())
                .quantity
                .map(|(number, _)| number)
        };
        assert_eq!(number("workload.size", "1G"), Some(1073741824.0));
        assert_eq!(number("workload.1.name", "1G"), None);
        assert_eq!(number("node.pcie_bandwidth", "400Gbps"), Some(50e9));
        assert_eq!(number("impairment.jitter", "2us"), Some(2e-6));
        assert_eq!(number("impairment.0.jitter.mean", "2us"), Some(2e-6));
        assert_eq!(number("fabric.oversubscription", "3:2"), Some(1.5));
        assert_eq!(number("transport.timeout", "1ms"), Some(1e-3));
        assert_eq!(number("transport.timeout", "auto"), None);
    }
}
