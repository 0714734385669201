//! Which nodes share a scale-up switch.

use super::forms::reread;
use super::within;
use crate::error::{Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

const MAX_DOMAIN_NODES: u32 = 1024;

/// The number of nodes in each scale-up domain.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum DomainSizes {
    All(u32),
    /// The size of each domain, in the order of the nodes.
    Each(Vec<u32>),
}

impl DomainSizes {
    fn listed(&self) -> &[u32] {
        match self {
            Self::All(size) => std::slice::from_ref(size),
            Self::Each(sizes) => sizes,
        }
    }

    pub(crate) fn largest(&self) -> u32 {
        self.listed().iter().copied().max().unwrap_or(1)
    }

    /// For each of so many nodes, the number of its domain.
    pub(crate) fn of_nodes(&self, nodes: u32) -> Vec<u32> {
        let domains = (0..).zip(self.listed().iter().cycle());
        let members =
            domains.flat_map(|(domain, &size)| std::iter::repeat_n(domain, size as usize));
        members.take(nodes as usize).collect()
    }

    pub(super) fn check(&self, key: &str, nodes: u32) -> Result<()> {
        for &size in self.listed() {
            within(key, size, 1..=MAX_DOMAIN_NODES)?;
        }
        let listed: u64 = self.listed().iter().copied().map(u64::from).sum();
        if matches!(self, Self::Each(_)) && listed < nodes.into() {
            let message = format!(
                "the listed domains hold {listed} nodes, and fabric.nodes is {nodes}; list every \
                 domain, or give one size for all"
            );
            return Err(Error::setting(key, message));
        }
        Ok(())
    }
}

impl<'de> Deserialize<'de> for DomainSizes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(deserializer)? {
            list @ toml::Value::Array(_) => reread(list).map(Self::Each),
            size => reread(size).map(Self::All),
        }
    }
}
