//! Turns serde's errors into ones that say what to change.

use crate::error::{Error, closest};
use crate::scenario::Scenario;
use serde_path_to_error::Segment;

const TOP_LEVEL_KEYS: [&str; 5] = ["include", "seed", "repeats", "description", "format"];

pub(crate) fn explain(error: &serde_path_to_error::Error<toml::de::Error>) -> Error {
    let part_of_key = |segment: &Segment| match segment {
        Segment::Seq { index } => index.to_string(),
        other => other.to_string(),
    };
    let parts: Vec<String> = error.path().iter().map(part_of_key).collect();
    Error::setting(parts.join("."), reword(error.inner().message()))
}

fn reword(message: &str) -> String {
    if let Some(rest) = message.strip_prefix("unknown field `") {
        let (unknown, expected) = rest.split_once("`, ").unwrap_or((rest, ""));
        // The known keys stand between backticks.
        let known: Vec<&str> = expected.split('`').skip(1).step_by(2).collect();
        return format!("unknown key `{unknown}`; {}", advice(unknown, &known));
    }
    if let Some((found, expected)) = message.rsplit_once(", expected ") {
        // What was found follows a label such as `invalid type: `.
        let found = found.split_once(": ").map_or(found, |(_, value)| value);
        return format!("got {found}; write {}", in_plain_words(expected));
    }
    message.replace("missing field", "lacks the key")
}

fn in_plain_words(rust_type: &str) -> &str {
    match rust_type {
        "u32" => "a whole number from 0 to 4294967295",
        "u64" => "a whole number, zero or more",
        "f64" => "a number",
        "a boolean" => "true or false",
        "a sequence" => "a list in square brackets",
        _ if rust_type.starts_with("struct ") => "a table of keys",
        _ => rust_type,
    }
}

/// What to do about an unknown key in a table that takes the `known` ones.
fn advice(unknown: &str, known: &[&str]) -> String {
    if TOP_LEVEL_KEYS.contains(&unknown) {
        return "it belongs at the top of the file, above the first [table]".to_owned();
    }
    if let Some(advice) = super::aliases::advice(unknown, known) {
        return advice;
    }
    let elsewhere = keys_named(unknown);
    if !elsewhere.is_empty() {
        return format!("did you mean {}?", elsewhere.join(" or "));
    }
    match closest(unknown, known.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("the keys here are {}", known.join(", ")),
    }
}

/// Every `table.key` whose key is `name`, for one that was put in the wrong table.
fn keys_named(name: &str) -> Vec<String> {
    let schema = schemars::schema_for!(Scenario).to_value();
    let tables = schema["properties"]
        .as_object()
        .into_iter()
        .flat_map(|properties| properties.keys());
    let has_key = |table: &&String| {
        let definitions = schema["$defs"].as_object().into_iter().flatten();
        definitions
            .filter(|(title, _)| title.eq_ignore_ascii_case(table))
            .any(|(_, definition)| definition["properties"].get(name).is_some())
    };
    tables
        .filter(has_key)
        .map(|table| format!("`{table}.{name}`"))
        .collect()
}
