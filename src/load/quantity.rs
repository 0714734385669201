//! The values of a swept key as numbers in base units. The key's type, from the schema, decides how they are read.

use crate::scenario::Scenario;
use crate::units::{Bytes, Count, Duration, Flops, Rate, Ratio, Share};
use serde_json::Value as Schema;
use toml::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Measure {
    Number,
    Time,
    Size,
    Rate,
    Share,
}

/// One value of something that is swept.
#[derive(Debug, Clone)]
pub(crate) struct Level {
    /// As it was written.
    pub(crate) text: String,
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
pub(super) struct Levels {
    /// The names of the types that the key may hold.
    types: Vec<String>,
}

impl Levels {
    pub(super) fn of_key(key: &str) -> Self {
        let root = schemars::schema_for!(Scenario).to_value();
        let (mut shapes, mut types) = (vec![&root], Vec::new());
        for part in key
            .split('.')
            .map(str::trim)
            .filter(|part| part.parse::<usize>().is_err())
        {
            let fields: Vec<&Schema> = shapes
                .drain(..)
                .filter_map(|shape| shape["properties"].get(part))
                .collect();
            types.clear();
            fields
                .into_iter()
                .for_each(|field| unfold(&root, field, &mut shapes, &mut types));
        }
        Self { types }
    }

    pub(super) fn read(&self, value: &Value) -> Level {
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned);
        let number = value
            .as_float()
            .or(value.as_integer().map(|whole| whole as f64));
        let typed = self
            .types
            .iter()
            .find_map(|name| parse(name, &number.map_or(text.clone(), |n| n.to_string())));
        // A float cannot hold every seed.
        let plain = number
            .filter(|number| value.is_float() || number.abs() < 9e15)
            .map(|number| (number, Measure::Number));
        Level {
            text,
            quantity: typed.or(plain),
        }
    }
}

/// Collects all that `shape` may stand for, through references, choices and lists.
fn unfold<'a>(
    root: &'a Schema,
    shape: &'a Schema,
    shapes: &mut Vec<&'a Schema>,
    types: &mut Vec<String>,
) {
    shapes.push(shape);
    let name = shape["$ref"]
        .as_str()
        .and_then(|path| path.strip_prefix("#/$defs/"));
    types.extend(name.map(str::to_owned));
    let choices = shape["anyOf"].as_array().into_iter().flatten();
    for inner in choices
        .chain(shape.get("items"))
        .chain(name.map(|name| &root["$defs"][name]))
    {
        unfold(root, inner, shapes, types);
    }
}

fn parse(type_name: &str, text: &str) -> Option<(f64, Measure)> {
    Some(match type_name {
        "Time" => (text.parse::<Duration>().ok()?.seconds(), Measure::Time),
        "Bytes" => (text.parse::<Bytes>().ok()?.0 as f64, Measure::Size),
        "Rate" => (text.parse::<Rate>().ok()?.0, Measure::Rate),
        "Share" => (text.parse::<Share>().ok()?.0, Measure::Share),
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
            Levels::of_key(key)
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
        assert_eq!(
            (
                number("transport.timeout", "1ms"),
                number("transport.timeout", "auto")
            ),
            (Some(1e-3), None)
        );
    }
}
