//! Results as text and JSON.

pub(crate) mod assumptions;
pub(crate) mod bench;
pub(crate) mod clusters;
pub(crate) mod estimate;
pub(crate) mod figure;
pub(crate) mod html;
pub(crate) mod links;
pub(crate) mod run;
pub(crate) mod run_text;
pub(crate) mod show;
pub(crate) mod studies;
pub(crate) mod training;
pub(crate) mod words;

use serde::Serialize;

/// The version of every JSON document's keys.
const SCHEMA: u32 = 1;

/// A command's JSON: `schema`, the body's keys, and `warnings`.
pub(crate) fn json(body: &impl Serialize, warnings: &[String]) -> String {
    #[derive(Serialize)]
    struct Document<'a, T> {
        schema: u32,
        #[serde(flatten)]
        body: &'a T,
        warnings: &'a [String],
    }
    let text = serde_json::to_string_pretty(&Document {
        schema: SCHEMA,
        body,
        warnings,
    });
    text.expect("reports are structs with string keys") + "\n"
}
