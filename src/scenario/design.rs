//! The `design` table: what the command `design` searches.

use super::{FabricKind, OneOrMany, Routing};
use crate::error::{Error, Result};
use crate::units::Ratio;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Lists that replace the usual ones. Only `design` reads them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Design {
    /// Of fat-tree, rail and rail-only; all three unless set.
    #[serde(skip_serializing_if = "OneOrMany::is_empty")]
    pub(crate) kind: OneOrMany<FabricKind>,
    /// At the leaves; 1, 2, 3 and 7 unless set.
    #[serde(skip_serializing_if = "OneOrMany::is_empty")]
    pub(crate) oversubscription: OneOrMany<Ratio>,
    /// At the spines of three tiers; 1 and 3 unless set.
    #[serde(skip_serializing_if = "OneOrMany::is_empty")]
    pub(crate) spine_oversubscription: OneOrMany<Ratio>,
    /// Unless set, the scenario's and, with fabric.switch_capacity, 1, 2, 4 and 8 where they save a tier.
    #[serde(skip_serializing_if = "OneOrMany::is_empty")]
    pub(crate) planes: OneOrMany<u32>,
    /// Unless set, the scenario's, spray and ecmp.
    #[serde(skip_serializing_if = "OneOrMany::is_empty")]
    pub(crate) routing: OneOrMany<Routing>,
}

impl Design {
    pub(crate) const KINDS: [FabricKind; 3] =
        [FabricKind::FatTree, FabricKind::Rail, FabricKind::RailOnly];

    pub(super) fn check(&self) -> Result<()> {
        match self.kind.0.iter().find(|kind| !Self::KINDS.contains(kind)) {
            Some(kind) => Err(Error::setting(
                "kind",
                format!(
                    "a {kind} is not searched; use fat-tree, rail or rail-only, or else `sweep`"
                ),
            )),
            None => Ok(()),
        }
    }
}
