//! The `design` table: what the command `design` searches.

use super::cluster::MAX_PORTS;
use super::cost::{Cost, PartPrices};
use super::{FabricKind, Network, OneOrMany, Routing, within};
use crate::error::{Error, Result};
use crate::units::Ratio;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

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
    /// NICs on a leaf. Unless set, the scenario's, and the sizes that need the fewest leaves.
    #[serde(skip_serializing_if = "OneOrMany::is_empty")]
    pub(crate) leaf_downlinks: OneOrMany<u32>,
    /// Network presets, such as `["roce-dcqcn", "ultra-ethernet"]`; the scenario's unless set.
    #[serde(skip_serializing_if = "OneOrMany::is_empty")]
    pub(crate) network: OneOrMany<Network>,
    /// The prices of some of those networks, such as `{ infiniband = { switch = 30000 } }`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) cost: BTreeMap<Network, PartPrices>,
}

impl Design {
    pub(crate) const KINDS: [FabricKind; 3] =
        [FabricKind::FatTree, FabricKind::Rail, FabricKind::RailOnly];

    pub(super) fn check(&self) -> Result<()> {
        for &downlinks in &self.leaf_downlinks.0 {
            within("leaf_downlinks", downlinks, 1..=MAX_PORTS)?;
        }
        for (network, prices) in &self.cost {
            let key = format!("cost.{network}");
            if !self.network.0.contains(network) {
                let message = format!("{network} is not searched; add it to design.network");
                return Err(Error::setting(key, message));
            }
            let cost = Cost {
                switch: prices.switch,
                nic: prices.nic,
                cable: prices.cable.clone(),
                ..Cost::default()
            };
            cost.check().map_err(|error| error.under(&key))?;
        }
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
