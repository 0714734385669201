//! The `figure` table: how `sweep` draws its points.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How `sweep` plots its results. This table does not affect the simulation.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Figure {
    /// The swept key on the x axis, or `gpus` for the cluster's GPU count. Default: the swept quantity with the most values.
    pub(crate) x: Option<String>,
    /// The baseline, as values of swept keys or of `variant`, such as `{ fabric.oversubscription = 1 }`. Each point's time is compared with the point that has these values and is otherwise the same, instead of with the formula.
    #[serde(skip_serializing_if = "toml::Table::is_empty")]
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub(crate) baseline: toml::Table,
}
