//! The settings of a `flows` workload.

use super::workload::DEFAULT_SIZE;
use super::{IdleKeys, Sizes, keywords, within};
use crate::error::{Error, Result};
use crate::units::{Bytes, Duration, Share};
use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

keywords! { Pattern { Permutation = "permutation", Incast = "incast", Shift = "shift", Poisson = "poisson" } }

/// One transfer between two of the workload's ranks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Flow {
    /// The sending rank.
    pub(crate) from: u32,
    /// The receiving rank.
    pub(crate) to: u32,
    /// The size of this flow. Default: the workload's `size`.
    pub(crate) size: Option<Bytes>,
    /// The start time of this flow, relative to the workload's start.
    #[serde(default)]
    pub(crate) start: Duration,
    /// The flows that must finish before this flow starts, as indices into the list, counted from 0.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) after: Vec<u32>,
}

impl Flow {
    pub(crate) fn between(from: u32, to: u32) -> Self {
        Self {
            from,
            to,
            size: None,
            start: Duration::ZERO,
            after: Vec::new(),
        }
    }

    /// For each flow of a list, those that wait for it.
    pub(crate) fn followers(flows: &[Self]) -> Vec<Vec<u32>> {
        let mut followers = vec![Vec::new(); flows.len()];
        for (number, flow) in (0..).zip(flows) {
            for &earlier in &flow.after {
                followers[earlier as usize].push(number);
            }
        }
        followers
    }
}

/// Plain transfers between ranks, either listed or made by a pattern.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Flows {
    /// The size of each flow that has none of its own.
    pub(crate) size: Bytes,
    pub(crate) flows: Vec<Flow>,
    /// Makes the flows when none are listed.
    pub(crate) pattern: Option<Pattern>,
    /// How many ranks ahead the `shift` pattern sends; 1 unless set.
    pub(crate) stride: Option<u32>,
    /// The `poisson` pattern's share of each NIC's rate, and for how long flows arrive.
    pub(crate) load: Option<Share>,
    pub(crate) duration: Option<Duration>,
    /// The distribution of flow sizes in the `poisson` pattern. It replaces `size`.
    pub(crate) sizes: Option<Sizes>,
}

impl Default for Flows {
    fn default() -> Self {
        Self {
            size: DEFAULT_SIZE,
            flows: Vec::new(),
            pattern: None,
            stride: None,
            load: None,
            duration: None,
            sizes: None,
        }
    }
}

impl Flows {
    /// Whether the seed decides who sends to whom.
    pub(super) fn is_random(&self) -> bool {
        let pattern = self.pattern.unwrap_or_default();
        self.flows.is_empty() && matches!(pattern, Pattern::Permutation | Pattern::Poisson)
    }

    pub(crate) fn is_poisson(&self) -> bool {
        self.pattern == Some(Pattern::Poisson)
    }

    /// The distribution of sizes, if the pattern draws from one.
    pub(crate) fn drawn_sizes(&self) -> Option<&Sizes> {
        self.sizes.as_ref().filter(|_| self.is_poisson())
    }

    pub(crate) fn mean_bytes(&self) -> f64 {
        if self.flows.is_empty() {
            return self.drawn_sizes().map_or(self.size.0 as f64, Sizes::mean);
        }
        let sizes = self
            .flows
            .iter()
            .map(|flow| flow.size.unwrap_or(self.size).0 as f64);
        sizes.sum::<f64>() / self.flows.len() as f64
    }

    pub(super) fn check(&self, ranks: u32) -> Result<()> {
        if self.pattern.is_some() && !self.flows.is_empty() {
            return Err(Error::setting(
                "pattern",
                "give `flows` or `pattern`, not both",
            ));
        }
        if self.flows.is_empty() && ranks < 2 {
            return Err(Error::setting(
                "kind",
                "a pattern of flows needs two ranks or more; raise fabric.nodes",
            ));
        }
        if self.pattern == Some(Pattern::Shift) && self.stride.unwrap_or(1).is_multiple_of(ranks) {
            return Err(Error::setting(
                "stride",
                format!("every rank would send to itself; use 1 to {}", ranks - 1),
            ));
        }
        for (index, flow) in self.flows.iter().enumerate() {
            within(&format!("flows.{index}.from"), flow.from, 0..=ranks - 1)?;
            within(&format!("flows.{index}.to"), flow.to, 0..=ranks - 1)?;
            if flow.from == flow.to {
                return Err(Error::setting(
                    format!("flows.{index}.to"),
                    "is the same rank as the sender; name another rank",
                ));
            }
            for &earlier in &flow.after {
                within(
                    &format!("flows.{index}.after"),
                    earlier as usize,
                    0..=self.flows.len() - 1,
                )?;
            }
        }
        self.check_poisson()?;
        self.refuse_cycles()
    }

    fn check_poisson(&self) -> Result<()> {
        if !self.is_poisson() {
            return Ok(());
        }
        let (Some(load), Some(duration)) = (self.load, self.duration) else {
            let message = "the poisson pattern needs `load`, such as \"50%\", and `duration`, such as \
                 \"10ms\"";
            return Err(Error::setting("pattern", message));
        };
        if let Some(sizes) = &self.sizes {
            sizes
                .check()
                .map_err(|message| Error::setting("sizes", message))?;
        }
        let size_key = if self.sizes.is_some() {
            "sizes"
        } else {
            "size"
        };
        let amounts = [
            ("load", load.0),
            ("duration", duration.seconds()),
            (size_key, self.mean_bytes()),
        ];
        match amounts.into_iter().find(|(_, amount)| *amount <= 0.0) {
            Some((key, _)) => Err(Error::setting(key, "must be above zero")),
            None => Ok(()),
        }
    }

    fn refuse_cycles(&self) -> Result<()> {
        let mut waits = DiGraphMap::<u32, ()>::new();
        for (number, flow) in (0..).zip(&self.flows) {
            waits.extend(flow.after.iter().map(|&earlier| (earlier, number)));
        }
        let is_cycle =
            |flows: &Vec<u32>| flows.len() > 1 || waits.contains_edge(flows[0], flows[0]);
        let Some(first) = kosaraju_scc(&waits)
            .into_iter()
            .filter(is_cycle)
            .flatten()
            .min()
        else {
            return Ok(());
        };
        let message = "creates a dependency cycle, so none of the flows in the cycle can start; remove one \
             dependency";
        Err(Error::setting(format!("flows.{first}.after"), message))
    }

    pub(super) fn idle_keys(&self, table: &str, idle: &mut IdleKeys) {
        if self.pattern != Some(Pattern::Shift) {
            idle.add(table, &["stride"], "the pattern is not shift");
        }
        if !self.is_poisson() {
            idle.add(
                table,
                &["load", "duration", "sizes"],
                "the pattern is not poisson",
            );
        } else if self.sizes.is_some() {
            idle.add(table, &["size"], "sizes is set");
        }
        if !self.flows.is_empty() && self.flows.iter().all(|flow| flow.size.is_some()) {
            idle.add(table, &["size"], "every flow has its own size");
        }
    }
}
