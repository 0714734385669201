//! Results as text, JSON, CSV, SVG, HTML and Perfetto traces.

pub(crate) mod assumptions;
pub(crate) mod bench;
pub(crate) mod clusters;
pub(crate) mod critical_path;
pub(crate) mod design;
pub(crate) mod estimate;
pub(crate) mod fidelity;
pub(crate) mod figure;
pub(crate) mod flows;
pub(crate) mod html;
pub(crate) mod layout;
mod links;
pub(crate) mod run;
pub(crate) mod run_text;
mod sensitivity;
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
    let document = Document {
        schema: SCHEMA,
        body,
        warnings,
    };
    serde_json::to_string_pretty(&document).expect("reports are structs with string keys") + "\n"
}
