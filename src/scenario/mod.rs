//! The settings as plain typed data. Doc comments on fields become the descriptions in the JSON Schema.

mod cluster;
mod collective;
mod compute;
mod congestion;
mod cost;
mod flows;
mod forms;
mod impairment;
mod jitter;
mod library;
mod reliability;
mod straggler;
mod trace;
mod training;
mod transformer;
mod transport;
mod workload;

pub(crate) use cluster::{Fabric, FabricKind, Node, Routing, ScaleUp};
pub(crate) use collective::{Algorithm, Collective, LibraryModel, Op, Protocol};
pub(crate) use compute::ComputeTuning;
pub(crate) use congestion::{Dcqcn, Pfc};
pub(crate) use cost::Cost;
pub(crate) use flows::{Flow, Flows, Pattern};
pub(crate) use forms::{Auto, Indices, OneOrMany, find_keyword, keywords, within};
pub(crate) use impairment::Impairment;
pub(crate) use jitter::Jitter;
pub(crate) use library::{Library, Tuning};
pub(crate) use reliability::{LongTime, Reliability};
pub(crate) use straggler::Straggler;
pub(crate) use trace::{Task, Trace, TraceNode, TraceReplay, TraceTransfer};
pub(crate) use training::{Parallelism, Recompute, Training};
pub(crate) use transformer::{Family, Latent, Model, Transformer};
pub(crate) use transport::{CongestionControl, Engine, FlowControl, Recovery, Transport};
pub(crate) use workload::{Placement, Work, Workload, WorkloadKind};

use crate::error::{Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The version of the scenario format that this release writes. It reads this one and all before it.
const FORMAT: u32 = 1;

/// A cluster, what is wrong with it, and the work that it runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Scenario {
    /// The version of the scenario format.
    pub(crate) format: u32,
    /// What the scenario is, in a line.
    pub(crate) description: Option<String>,
    /// Fixes every random draw.
    pub(crate) seed: u64,
    /// How many times to run, with new draws each time.
    pub(crate) repeats: u32,
    pub(crate) node: Node,
    pub(crate) fabric: Fabric,
    pub(crate) transport: Transport,
    pub(crate) library: Library,
    pub(crate) cost: Cost,
    pub(crate) reliability: Option<Reliability>,
    pub(crate) engine: Engine,
    pub(crate) tuning: Tuning,
    #[serde(rename = "impairment", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "OneOrMany<Impairment>")]
    pub(crate) impairments: Vec<Impairment>,
    #[serde(rename = "straggler", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "OneOrMany<Straggler>")]
    pub(crate) stragglers: Vec<Straggler>,
    /// Never empty.
    #[serde(rename = "workload")]
    #[schemars(with = "OneOrMany<workload::WorkloadTable>")]
    pub(crate) workloads: Vec<Workload>,
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            format: FORMAT,
            description: None,
            seed: 1,
            repeats: 1,
            node: Node::default(),
            fabric: Fabric::default(),
            transport: Transport::default(),
            library: Library::default(),
            cost: Cost::default(),
            reliability: None,
            engine: Engine::default(),
            tuning: Tuning::default(),
            impairments: Vec::new(),
            stragglers: Vec::new(),
            workloads: vec![Workload::default()],
        }
    }
}

impl Scenario {
    pub(crate) fn gpus(&self) -> u32 {
        self.fabric.nodes * self.node.gpus
    }

    /// Whether another seed could give another result.
    pub(crate) fn is_random(&self) -> bool {
        let is_drawn = |workload: &Workload| {
            workload.placement == Placement::Random
                || matches!(&workload.work, Work::Flows(flows) if flows.is_random())
        };
        self.impairments
            .iter()
            .any(|impairment| impairment.loss.0 > 0.0 || impairment.jitter().is_some())
            || (self.fabric.routing == Routing::Ecmp && self.fabric.kind != FabricKind::Switch)
            || self
                .stragglers
                .iter()
                .any(|straggler| straggler.noise.0 > 0.0)
            || self.transport.congestion_control != CongestionControl::None
            || self.workloads.iter().any(is_drawn)
    }

    /// Refuses values that are out of range or contradict each other.
    pub(crate) fn check(&self) -> Result<()> {
        if self.format != FORMAT {
            let message = format!(
                "this release reads format {FORMAT}, not {}; install a newer one",
                self.format
            );
            return Err(Error::setting("format", message));
        }
        within("repeats", self.repeats, 1..=1_000_000)?;
        self.node.check().map_err(|error| error.under("node"))?;
        self.fabric
            .check(&self.node)
            .map_err(|error| error.under("fabric"))?;
        self.transport
            .check()
            .map_err(|error| error.under("transport"))?;
        self.library
            .check()
            .map_err(|error| error.under("library"))?;
        self.cost.check().map_err(|error| error.under("cost"))?;
        self.reliability
            .iter()
            .try_for_each(Reliability::check)
            .map_err(|error| error.under("reliability"))?;
        self.tuning.check().map_err(|error| error.under("tuning"))?;
        if self
            .engine
            .chunk
            .fixed()
            .is_some_and(|chunk| chunk < self.transport.mtu)
        {
            let message = format!(
                "a chunk holds at least one packet; use {} or more",
                self.transport.mtu.0
            );
            return Err(Error::setting("engine.chunk", message));
        }
        let packet = crate::units::Bytes(self.transport.mtu.0 + self.transport.header.0);
        if self.fabric.buffer.is_some_and(|buffer| buffer < packet) {
            return Err(Error::setting(
                "fabric.buffer",
                format!("must hold a packet; use {packet} or more"),
            ));
        }
        if self.workloads.is_empty() {
            return Err(Error::setting(
                "workload",
                "the list is empty; give a workload or leave the key out",
            ));
        }
        if self.workloads.iter().all(|workload| workload.background) {
            return Err(Error::setting(
                "workload.0.background",
                "every workload would repeat for ever; keep one in the foreground",
            ));
        }
        check_each("impairment", &self.impairments, Impairment::check)?;
        check_each("straggler", &self.stragglers, |straggler| {
            straggler.check(self.gpus())
        })?;
        check_each("workload", &self.workloads, |workload| workload.check(self))
    }

    /// Keys that cannot affect this scenario whatever their value, each with the reason.
    pub(crate) fn idle_keys(&self) -> Vec<(String, String)> {
        let mut idle = IdleKeys::default();
        self.node.idle_keys(&mut idle);
        self.fabric.idle_keys(&mut idle);
        self.transport.idle_keys(&self.fabric, &mut idle);
        if !self.impairments.iter().any(|impairment| impairment.down) {
            idle.add("fabric", &["reroute_after"], "no link goes down");
        }
        if !self.can_lose() {
            idle.add(
                "transport",
                &["recovery", "timeout", "retries"],
                "nothing can lose a packet",
            );
        }
        if self.library.model == LibraryModel::Textbook {
            let reason = "library.model is textbook";
            idle.add("library", &["protocol"], reason);
            idle.add(
                "tuning",
                &[
                    "gather_efficiency",
                    "send_efficiency",
                    "ll_bandwidth",
                    "tree_slice_cost",
                ],
                reason,
            );
            idle.add(
                "tuning",
                &[
                    "launch_latency",
                    "start_latency",
                    "hop_latency",
                    "network_latency",
                ],
                reason,
            );
        }
        for (index, impairment) in self.impairments.iter().enumerate() {
            impairment.idle_keys(&format!("impairment.{index}"), &mut idle);
        }
        for (index, workload) in self.workloads.iter().enumerate() {
            workload.idle_keys(&format!("workload.{index}"), &mut idle);
        }
        (0..self.stragglers.len())
            .for_each(|index| Straggler::idle_keys(&format!("straggler.{index}"), self, &mut idle));
        idle.0
    }
}

fn check_each<T>(table: &str, items: &[T], check: impl Fn(&T) -> Result<()>) -> Result<()> {
    within(table, items.len(), 0..=10_000)?;
    items
        .iter()
        .enumerate()
        .try_for_each(|(i, item)| check(item).map_err(|error| error.under(&format!("{table}.{i}"))))
}

#[derive(Default)]
struct IdleKeys(Vec<(String, String)>);

impl IdleKeys {
    fn add(&mut self, table: &str, keys: &[&str], reason: &str) {
        self.0.extend(
            keys.iter()
                .map(|key| (format!("{table}.{key}"), reason.to_owned())),
        );
    }
}
