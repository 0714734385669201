//! The `design` table: what the command `design` searches.

use super::cluster::MAX_PORTS;
use super::cost::{Cost, PartPrices};
use super::{FabricKind, Network, OneOrMany, Routing, within};
use crate::error::{Error, Result};
use crate::units::Ratio;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The search space of the `design` command. Each list replaces the default candidates for its key.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Design {
    /// The topologies to search, out of fat-tree, rail and rail-only. Default: all three.
    #[serde(skip_serializing_if = "OneOrMany::is_empty")]
    pub(crate) kind: OneOrMany<FabricKind>,
    /// The leaf oversubscription ratios to search. Default: 1, 2, 3 and 7.
    #[serde(skip_serializing_if = "OneOrMany::is_empty")]
    pub(crate) oversubscription: OneOrMany<Ratio>,
    /// The spine oversubscription ratios to search in three-tier fabrics. Default: 1 and 3.
    #[serde(skip_serializing_if = "OneOrMany::is_empty")]
    pub(crate) spine_oversubscription: OneOrMany<Ratio>,
    /// The plane counts to search. Default: the scenario's count and, if `fabric.switch_capacity` is set, 1, 2, 4 and 8 where they save a tier.
    #[serde(skip_serializing_if = "OneOrMany::is_empty")]
    pub(crate) planes: OneOrMany<u32>,
    /// The routing modes to search. Default: the scenario's mode, spray and ecmp.
    #[serde(skip_serializing_if = "OneOrMany::is_empty")]
    pub(crate) routing: OneOrMany<Routing>,
    /// The numbers of NICs per leaf to search. Default: the scenario's number, and the numbers that need the fewest leaves.
    #[serde(skip_serializing_if = "OneOrMany::is_empty")]
    pub(crate) leaf_downlinks: OneOrMany<u32>,
    /// The network presets to search, such as `["roce-dcqcn", "ultra-ethernet"]`. Default: the scenario's network.
    #[serde(skip_serializing_if = "OneOrMany::is_empty")]
    pub(crate) network: OneOrMany<Network>,
    /// Part prices for individual network presets, such as `{ infiniband = { switch = 30000 } }`.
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
                let message = format!(
                    "{network} is not among the networks to search; add it to design.network"
                );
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
                    "`design` cannot search a {kind}; use fat-tree, rail or rail-only, or use \
                     `sweep` instead"
                ),
            )),
            None => Ok(()),
        }
    }
}
