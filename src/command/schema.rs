//! `schema`: a JSON Schema of scenario files, for editors.

use crate::scenario::Scenario;
use serde_json::{Value, json};

pub(crate) struct Request;

impl Request {
    /// The schema of the typed settings, and of the keys that loading deals with before typing.
    pub(crate) fn execute(self) -> Value {
        let mut schema = schemars::schema_for!(Scenario).to_value();
        let keys = &mut schema["properties"];
        keys["include"] = json!({
            "type": ["string", "array"],
            "items": { "type": "string" },
            "description": "Built-in names, or paths relative to this file.",
        });
        keys["sweep"] = json!({
            "type": "object",
            "description": "Dotted keys, each with the values to sweep over.",
        });
        keys["variant"] = json!({
            "type": "array",
            "items": { "type": "object" },
            "description": "Named sets of changes, crossed with the sweep.",
        });
        schema
    }
}
