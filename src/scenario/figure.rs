//! The `figure` table: how `sweep` draws its points.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How `sweep` draws its points. No simulation reads this table.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Figure {
    /// The swept key on the x axis, or `gpus` for the cluster's GPUs. Unless set, the quantity with the most values.
    pub(crate) x: Option<String>,
    /// Values of swept keys or of `variant`, such as `{ fabric.oversubscription = 1 }`. Each point's time is set against that of the point which has these values and is otherwise the same, in place of the formula.
    #[serde(skip_serializing_if = "toml::Table::is_empty")]
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub(crate) baseline: toml::Table,
}
