//! Turns serde's complaints into ones that say what to change.

use crate::error::{Error, closest};
use crate::scenario::Scenario;
use serde_path_to_error::Segment;

pub(super) fn explain(error: &serde_path_to_error::Error<toml::de::Error>) -> Error {
    let parts = error.path().iter().map(|segment| match segment {
        Segment::Seq { index } => index.to_string(),
        other => other.to_string(),
    });
    let (key, message) = (parts.collect::<Vec<_>>().join("."), error.inner().message());
    if let Some(rest) = message.strip_prefix("unknown field `") {
        let (unknown, known) = rest.split_once("`, ").unwrap_or((rest, ""));
        let known: Vec<&str> = known.split('`').skip(1).step_by(2).collect();
        return Error::setting(
            key,
            format!("unknown key `{unknown}`; {}", advice(unknown, &known)),
        );
    }
    let plain = [
        ("u32", "a whole number from 0 to 4294967295"),
        ("u64", "a whole number, zero or more"),
        ("f64", "a number"),
        ("a boolean", "true or false"),
        ("a sequence", "a list in square brackets"),
    ];
    match message.rsplit_once(", expected ") {
        Some((got, expected)) => {
            let expected = plain
                .iter()
                .find(|(name, _)| *name == expected)
                .map_or(expected, |(_, words)| words);
            let expected = if expected.starts_with("struct ") {
                "a table of keys"
            } else {
                expected
            };
            Error::setting(
                key,
                format!(
                    "got {}; write {expected}",
                    got.split_once(": ").map_or(got, |(_, got)| got)
                ),
            )
        }
        None => Error::setting(key, message.replace("missing field", "lacks the key")),
    }
}

fn advice(unknown: &str, known: &[&str]) -> String {
    if ["include", "seed", "repeats", "description", "format"].contains(&unknown) {
        return "it belongs at the top of the file, above the first [table]".to_owned();
    }
    let homes = tables_with(unknown);
    match closest(unknown, known.iter().copied()) {
        Some(meant) if homes.is_empty() => format!("did you mean `{meant}`?"),

        None if homes.is_empty() => format!("the keys here are {}", known.join(", ")),
        _ => format!("did you mean {}?", homes.join(" or ")),
    }
}

/// Every `table.key` whose key is `name`, for one that was put in the wrong table.
fn tables_with(name: &str) -> Vec<String> {
    let schema = schemars::schema_for!(Scenario).to_value();
    let tables = schema["properties"]
        .as_object()
        .into_iter()
        .flat_map(|properties| properties.keys());
    let has_key = |table: &&String| {
        let definitions = schema["$defs"].as_object().into_iter().flatten();
        definitions
            .filter(|(title, _)| title.eq_ignore_ascii_case(table))
            .any(|(_, d)| d["properties"].get(name).is_some())
    };
    tables
        .filter(has_key)
        .map(|table| format!("`{table}.{name}`"))
        .collect()
}
