//! Changes keys in a scenario's text for the page's controls, and keeps its comments and order.

use super::request::{self, Refusal};
use super::values::Values;
use super::{Shared, json_response};
use crate::call::Failure;
use crate::error::{Error, Result};
use crate::load::LISTS;
use crate::load::json::Json;
use axum::body::Bytes;
use axum::extract::{State, rejection::BytesRejection};
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;
use serde_json::json;
use std::collections::BTreeMap;
use std::sync::Arc;
use toml::Value;
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, TomlError};

const MOST_KEY_PARTS: usize = 8;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Body {
    scenario: String,
    /// Dotted keys with their new values, in order. Null removes a key.
    changes: Vec<(String, Json)>,
    /// The keys of the page's sliders, each with its unit.
    #[serde(default)]
    units: BTreeMap<String, String>,
}

/// Answers with the new text, and with the values that the page's controls show.
pub(super) async fn handle(
    State(shared): State<Arc<Shared>>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response, Refusal> {
    let body: Body = request::parse(body)?;
    // Reading the included files must not hold up other requests.
    let answer = tokio::task::spawn_blocking(move || {
        let scenario = edit(&body.scenario, body.changes)?;
        let values = Values::of(&scenario, &shared.bounds, &body.units);
        Ok::<_, Error>(json!({ "scenario": scenario, "values": values }))
    });
    let answer = answer
        .await
        .map_err(|panic| Failure::Panic(panic.to_string()))??;
    Ok(json_response(StatusCode::OK, answer.to_string()))
}

fn edit(text: &str, changes: Vec<(String, Json)>) -> Result<String> {
    let mut document: DocumentMut = text
        .parse()
        .map_err(|_| Error::input("the controls work only while the scenario is valid TOML"))?;
    for (key, Json(value)) in changes {
        let mut parts: Vec<&str> = key.split('.').collect();
        if LISTS.contains(&parts[0]) && parts.len() > 1 {
            let list = document.get(parts[0]).and_then(Item::as_array);
            if value.is_none() && list.is_some_and(toml_edit::Array::is_empty) {
                continue;
            }
            choose_entry(&mut document, &mut parts);
        }
        let new = value
            .map(item)
            .transpose()
            .map_err(|error| Error::setting(&key, error.message()))?;
        if parts.len() > MOST_KEY_PARTS || put(document.as_item_mut(), &parts, new).is_none() {
            let message = "cannot be set as the scenario is written; change it in the text";
            return Err(Error::setting(key, message));
        }
    }
    Ok(document.to_string())
}

/// Makes a key fit its list, which the text may have as one table or as an array of them.
fn choose_entry(document: &mut DocumentMut, parts: &mut Vec<&str>) {
    let list = &mut document[parts[0]];
    if list.as_array().is_some_and(toml_edit::Array::is_empty) {
        // An empty list hides the entries of an included file. It takes new ones like any other.
        *list = Item::ArrayOfTables(ArrayOfTables::new());
    }
    let is_indexed = parts[1].parse::<usize>().is_ok();
    if !is_indexed {
        if list.is_array() || list.is_array_of_tables() {
            parts.insert(1, "0");
        }
        return;
    }
    let entries = match std::mem::take(list).into_table() {
        Ok(mut only) => {
            // An entry of a list needs a header of its own, or it would not be written.
            only.set_dotted(false);
            only.set_implicit(false);
            ArrayOfTables::from_iter([only])
        }
        Err(Item::None) => ArrayOfTables::new(),
        Err(other) => {
            *list = other;
            return;
        }
    };
    *list = Item::ArrayOfTables(entries);
}

/// Sets or removes what `parts` name below `parent`. It fails where a value stands in the way.
fn put(parent: &mut Item, parts: &[&str], new: Option<Item>) -> Option<()> {
    let (&part, rest) = parts.split_first()?;
    if let Ok(index) = part.parse::<usize>() {
        return put_in_list(parent, index, rest, new);
    }
    let table = parent.as_table_like_mut()?;
    match (rest, new) {
        ([], None) => drop(table.remove(part)),
        ([], Some(mut new)) => {
            // A comment after a value belongs to that value.
            let old = table.get(part).and_then(Item::as_value);
            if let (Some(old), Some(new)) = (old, new.as_value_mut()) {
                *new.decor_mut() = old.decor().clone();
            }
            match table.get_mut(part) {
                Some(slot) if slot.is_value() && new.is_value() => *slot = new,
                _ => drop(table.insert(part, new)),
            }
        }
        (_, None) if !table.contains_key(part) => {}
        (_, new) => {
            if !table.contains_key(part) {
                table.insert(part, Item::Table(Table::new()));
            }
            let child = table.get_mut(part)?;
            put(child, rest, new)?;
            if child.as_table_like().is_some_and(|child| child.is_empty()) {
                table.remove(part);
            }
        }
    }
    Some(())
}

/// The index one past the end adds an entry.
fn put_in_list(list: &mut Item, index: usize, rest: &[&str], new: Option<Item>) -> Option<()> {
    *list = std::mem::take(list)
        .into_array_of_tables()
        .map_or_else(|same| same, Item::ArrayOfTables);
    let entries = list.as_array_of_tables_mut()?;
    if rest.is_empty() && new.is_none() {
        entries.get(index)?;
        entries.remove(index);
        return Some(());
    }
    if index == entries.len() {
        entries.push(Table::new());
    }
    put(list.get_mut(index)?, rest, new)
}

/// It fails for a value that is nested more deeply than TOML's parser allows.
fn item(value: Value) -> Result<Item, TomlError> {
    let item = Item::Value(value.to_string().parse()?);
    Ok(item
        .into_array_of_tables()
        .map_or_else(|same| same, Item::ArrayOfTables))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &str, changes: &str) -> String {
        edit(text, serde_json::from_str(changes).unwrap()).unwrap()
    }

    #[test]
    fn comments_and_order_stay() {
        let text = "# Ours\n[fabric]\n# Racks\nnodes = 8 # for now\nkind = 'ring'\n";
        let changed = edited(text, r#"[["fabric.nodes", 16]]"#);
        assert_eq!(changed, text.replace('8', "16"));
    }

    #[test]
    fn a_key_is_found_in_every_spelling_of_its_table() {
        for text in [
            "",
            "impairment = []",
            "impairment.loss = 0",
            "impairment = { loss = 0 }",
            "impairment = [{ loss = 0 }]",
            "[impairment]\nloss = 0",
            "[[impairment]]\nloss = 0",
        ] {
            let changes = r#"[["impairment.loss", "1%"], ["impairment.1.down", true]]"#;
            let wanted = "impairment = [{ loss = '1%' }, { down = true }]";
            let changed = edited(text, changes);
            assert_eq!(changed.parse::<toml::Table>(), wanted.parse(), "{changed}");
            let emptied = edited(
                &changed,
                r#"[["impairment.1", null], ["impairment.0", null]]"#,
            );
            assert_eq!(emptied.trim(), "");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded(2000))]
        #[test]
        fn any_changes_leave_valid_toml_or_are_refused(
            text in r"(a = 1\n)?(workload = (3|\[\]|\[1\]|\{ a = 1 \}|\[\{ a.b = 1 \}\])\n)?(\[\[?impairment(\.a)?\]\]?\n)?",
            changes in proptest::collection::vec(
                (r"(a|workload|impairment|0|)(\.(a|b|0|1|)){0,3}", r#"null|1|"a"|\[\]|\{\}|\[\{"a":\{\}\}\]"#),
                0..5,
            ),
        ) {
            let parsed = |(key, json): (String, String)| (key, serde_json::from_str(&json).unwrap());
            if let Ok(changed) = edit(&text, changes.into_iter().map(parsed).collect()) {
                proptest::prop_assert!(changed.parse::<toml::Table>().is_ok(), "{changed}");
            }
        }
    }

    #[test]
    fn a_value_in_the_way_is_named() {
        let changes = serde_json::from_str(r#"[["fabric.nodes", 2]]"#).unwrap();
        let error = edit("fabric = 3", changes).unwrap_err();
        assert_eq!(error.key(), Some("fabric.nodes"));
    }
}
