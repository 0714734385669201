//! The settings as plain typed data. Doc comments on fields become the descriptions in the JSON
//! Schema.

mod cluster;
mod collective;
mod compute;
mod congestion;
mod cost;
mod design;
mod domains;
mod engine;
mod figure;
mod flows;
mod forms;
mod idle;
mod impairment;
mod jitter;
mod library;
mod metric;
mod nccl_env;
mod nccl_version;
mod program;
mod reliability;
mod sizes;
mod slow_restart;
mod straggler;
mod timeout;
mod trace;
mod training;
mod transformer;
mod transport;
mod workload;

pub(crate) use cluster::{Fabric, FabricKind, MAX_PORTS, Network, Node, Routing, ScaleUp};
pub(crate) use collective::{Algorithm, Collective, LibraryModel, Op, Protocol};
pub(crate) use compute::ComputeTuning;
pub(crate) use congestion::{Dcqcn, Pfc};
pub(crate) use cost::{Cost, Power};
pub(crate) use design::Design;
pub(crate) use domains::DomainSizes;
pub(crate) use engine::{Chooser, Engine, Level};
pub(crate) use flows::{Flow, Flows, Pattern};
pub(crate) use forms::{Auto, Indices, OneOrMany, find_keyword, keywords, within};
pub(crate) use impairment::Impairment;
pub(crate) use jitter::Jitter;
pub(crate) use library::{Cpu, Generation, Launch, Library, Tuning};
pub(crate) use metric::Metric;
pub(crate) use nccl_env::{Allowed, EnvValue, algorithm_named, algorithm_word, protocol_named};
pub(crate) use nccl_version::NcclVersion;
pub(crate) use program::{Program, ProgramSend};
pub(crate) use reliability::{LongTime, Reliability};
pub(crate) use sizes::Sizes;
pub(crate) use slow_restart::SlowRestart;
pub(crate) use straggler::{NoisePeriod, NoiseScope, Straggler};
pub(crate) use timeout::Timeout;
pub(crate) use trace::{Task, Trace, TraceNode, TraceReplay, TraceTransfer};
pub(crate) use training::{
    ContextExchange, Dispatch, Module, Parallelism, Pipeline, Precision, Recompute, Stack, Training,
};
pub(crate) use transformer::{Family, Latent, Model, Transformer};
pub(crate) use transport::{CongestionControl, FlowControl, PathChoice, Recovery, Transport};
pub(crate) use workload::{JobOrder, Placement, Work, Workload, WorkloadKind};

use crate::error::{Error, Result};
use crate::units::{Bytes, Rate, Share};
use idle::IdleKeys;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The version of the scenario format that this release writes. It reads this one and all before
/// it.
const FORMAT: u32 = 1;
/// The maximum number of paths of one connection.
const MAX_PATHS: u64 = 4096;
const MAX_REPEATS: u32 = 1_000_000;
const LEAST_WITHIN: f64 = 1e-6;
/// The limit on the impairments, on the stragglers and on the workloads.
const MAX_LIST_ITEMS: usize = 10_000;

/// A cluster, its impairments, and the workloads that it runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Scenario {
    /// The version of the scenario format.
    pub(crate) format: u32,
    /// A one-line description of the scenario.
    pub(crate) description: Option<String>,
    /// The random seed. The same seed gives the same results.
    pub(crate) seed: u64,
    /// The number of times to run the simulation, with new random draws each time.
    pub(crate) repeats: u32,
    /// The target precision: repeat until the 95% confidence interval is within this fraction of the mean, up to 10,000 repeats.
    pub(crate) within: Option<Share>,
    pub(crate) metric: Metric,
    pub(crate) node: Node,
    pub(crate) fabric: Fabric,
    pub(crate) transport: Transport,
    pub(crate) library: Library,
    pub(crate) cost: Cost,
    pub(crate) power: Power,
    pub(crate) design: Option<Design>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) figure: Option<figure::Figure>,
    pub(crate) reliability: Option<Reliability>,
    pub(crate) engine: Engine,
    pub(crate) tuning: Tuning,
    #[serde(rename = "impairment", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "OneOrMany<Impairment>")]
    pub(crate) impairments: Vec<Impairment>,
    #[serde(rename = "straggler", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "OneOrMany<Straggler>")]
    pub(crate) stragglers: Vec<Straggler>,
    /// The jobs to run. The list must not be empty.
    #[serde(rename = "workload")]
    #[schemars(with = "OneOrMany<workload::WorkloadTable>")]
    pub(crate) workloads: Vec<Workload>,
    /// The indices of the workloads that a study skips. Skipped workloads keep their GPUs, and the other workloads keep their random draws.
    #[serde(skip)]
    pub(crate) left_out: Vec<usize>,
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            format: FORMAT,
            description: None,
            seed: 1,
            repeats: 1,
            within: None,
            metric: Metric::Time,
            node: Node::default(),
            fabric: Fabric::default(),
            transport: Transport::default(),
            library: Library::default(),
            cost: Cost::default(),
            power: Power::default(),
            design: None,
            figure: None,
            reliability: None,
            engine: Engine::default(),
            tuning: Tuning::default(),
            impairments: Vec::new(),
            stragglers: Vec::new(),
            workloads: vec![Workload::default()],
            left_out: Vec::new(),
        }
    }
}

impl Scenario {
    pub(crate) fn gpus(&self) -> u32 {
        self.fabric.nodes * self.node.gpus
    }

    /// The GPUs of the largest scale-up domain.
    pub(crate) fn domain_gpus(&self) -> u32 {
        self.node.gpus * self.fabric.scale_up_nodes.largest()
    }

    /// A NIC's rate in one plane.
    pub(crate) fn lane_rate(&self) -> Rate {
        let whole = self.node.nic_bandwidth.unwrap_or(Rate::UNLIMITED);
        Rate(whole.0 / f64::from(self.fabric.planes))
    }

    /// The rate of the cables that go up from a tier. Tier 0 is the leaves.
    pub(crate) fn uplink_rate(&self, tier: u8) -> Rate {
        let given = self.fabric.uplink_bandwidth.0.get(usize::from(tier));
        given.copied().unwrap_or(self.lane_rate())
    }

    /// The steps that the first workload is measured over. One that does not train has one.
    pub(crate) fn first_steps(&self) -> u32 {
        let training = self.workloads[0].training();
        training.map_or(1, |training| training.measured_steps(self))
    }

    /// Works out what follows from several keys together. It comes before `check`.
    pub(crate) fn complete(&mut self) {
        let packet_bits = 8.0 * (self.transport.mtu.0 as f64 + self.transport.header.0 as f64);
        for impairment in &mut self.impairments {
            impairment.packet_bits = packet_bits;
        }
    }

    /// Whether another seed could give another result.
    pub(crate) fn is_random(&self) -> bool {
        let impairments_draw = self.impairments.iter().any(Impairment::is_random);
        let routes_are_hashed = matches!(self.fabric.routing, Routing::Ecmp | Routing::Entropy)
            && (self.fabric.kind != FabricKind::Switch || self.fabric.sites > 1);
        let marks_are_drawn = self.transport.congestion_control != CongestionControl::None;
        impairments_draw
            || routes_are_hashed
            || marks_are_drawn
            || self.transport.trims()
            || self.has_noisy_gpus()
            || self.workloads.iter().any(Workload::is_random)
    }

    /// Whether any GPU's compute time is drawn anew in each step.
    fn has_noisy_gpus(&self) -> bool {
        self.stragglers
            .iter()
            .any(|straggler| straggler.noise.0 > 0.0)
    }

    /// Refuses values that are out of range or contradict each other.
    pub(crate) fn check(&self) -> Result<()> {
        if self.format != FORMAT {
            let message = format!(
                "this release of fabricsim reads scenario format {FORMAT}, not {}; install a \
                 newer one",
                self.format
            );
            return Err(Error::setting("format", message));
        }
        within("repeats", self.repeats, 1..=MAX_REPEATS)?;
        if let Some(share) = self.within {
            within("within", share.0, LEAST_WITHIN..=1.0)?;
        }
        in_table("node", self.node.check())?;
        in_table("fabric", self.fabric.check(&self.node))?;
        in_table("transport", self.transport.check())?;
        in_table("library", self.library.check())?;
        in_table("cost", self.cost.check())?;
        if let Some(reliability) = &self.reliability {
            in_table("reliability", reliability.check())?;
        }
        if let Some(design) = &self.design {
            in_table("design", design.check())?;
        }
        in_table("tuning", self.tuning.check())?;
        self.check_room_for_a_packet()?;
        self.check_switches()?;
        self.check_foreground_workload()?;
        if self.metric != Metric::Time && self.measured_flows().is_none() {
            let message = "this metric is a statistic of flow completion times, but no foreground workload \
                 has flows; use `time`";
            return Err(Error::setting("metric", message));
        }
        check_each("impairment", &self.impairments, Impairment::check)?;
        check_each("straggler", &self.stragglers, |straggler| {
            straggler.check(self.gpus())
        })?;
        check_each("workload", &self.workloads, |workload| workload.check(self))?;
        JobOrder::check(&self.workloads)
    }

    fn check_room_for_a_packet(&self) -> Result<()> {
        let mtu = self.transport.mtu;
        if self.engine.chunk.fixed().is_some_and(|chunk| chunk < mtu) {
            let message = format!("a chunk holds at least one packet; use {} or more", mtu.0);
            return Err(Error::setting("engine.chunk", message));
        }
        let packet = Bytes(mtu.0 + self.transport.header.0);
        for (key, buffer) in [
            ("fabric.buffer", self.fabric.buffer),
            ("fabric.site_buffer", self.fabric.site_buffer),
        ] {
            if buffer.is_some_and(|buffer| buffer < packet) {
                let message = format!("must hold a packet; use {packet} or more");
                return Err(Error::setting(key, message));
            }
        }
        Ok(())
    }

    fn check_switches(&self) -> Result<()> {
        let fabric = &self.fabric;
        let paths = u64::from(fabric.planes) * u64::from(self.transport.entropies);
        if fabric.routing == Routing::Entropy && paths > MAX_PATHS {
            let message = format!(
                "entropies × planes exceeds the limit of {MAX_PATHS} paths; use fewer \
                     entropies or planes"
            );
            return Err(Error::setting("transport.entropies", message));
        }
        let Some(pool) = fabric.shared_buffer else {
            return Ok(());
        };
        if self.transport.flow_control == FlowControl::Credit {
            let message = "credit-based flow control needs a buffer per port; use fabric.buffer, or \
                 flow_control = \"pfc\"";
            return Err(Error::setting("fabric.shared_buffer", message));
        }
        let packet = (self.transport.mtu.0 + self.transport.header.0) as f64;
        let least = Bytes((packet / fabric.alpha.min(1.0)).ceil() as u64);
        if pool < least {
            let message =
                format!("is too small for a queue to hold one packet; use {least} or more");
            return Err(Error::setting("fabric.shared_buffer", message));
        }
        Ok(())
    }

    /// The first workload of plain flows that is not in the background, which `metric` is of.
    pub(crate) fn measured_flows(&self) -> Option<usize> {
        let is_measured =
            |workload: &Workload| workload.kind() == WorkloadKind::Flows && !workload.background;
        self.workloads.iter().position(is_measured)
    }

    /// Whether any collective may use SHARP, as NVLS between nodes does too. Both need a request.
    pub(crate) fn may_reduce_in_fabric(&self) -> bool {
        let sharp = [Algorithm::Sharp, Algorithm::Nvls];
        let allowed = &self.library.restrictions.algorithms;
        let asks_for_it = |workload: &Workload| match &workload.work {
            Work::Collective(collective) => sharp.contains(&collective.algorithm),
            _ => false,
        };
        !allowed.among(Op::AllReduce, Vec::new(), &sharp).is_empty()
            || self.workloads.iter().any(asks_for_it)
    }

    /// The share of the mean that `within` lets the interval reach, if more repeats can narrow it.
    pub(crate) fn interval_target(&self) -> Option<f64> {
        self.within
            .filter(|_| self.is_random())
            .map(|share| share.0)
    }

    /// The repeats that are run before `within` can ask for more.
    pub(crate) fn first_repeats(&self) -> u32 {
        /// A smaller sample may look tight by chance.
        const FEWEST_FOR_AN_INTERVAL: u32 = 20;
        match self.interval_target() {
            Some(_) => self.repeats.max(FEWEST_FOR_AN_INTERVAL),
            None => self.repeats,
        }
    }

    /// Whether workloads differ in their traffic class.
    pub(crate) fn has_classes(&self) -> bool {
        let first = self.workloads[0].class;
        self.workloads
            .iter()
            .any(|workload| workload.class != first)
    }

    /// A run ends with its last foreground workload, so it needs one.
    fn check_foreground_workload(&self) -> Result<()> {
        if self.workloads.is_empty() {
            return Err(Error::setting(
                "workload",
                "the list is empty; give a workload or leave the key out",
            ));
        }
        if self.workloads.iter().all(|workload| workload.background) {
            return Err(Error::setting(
                "workload.0.background",
                "all workloads are in the background, so the run would never end; keep one in the \
                 foreground",
            ));
        }
        Ok(())
    }
}

/// Puts a table's name before the key that its check complains of.
fn in_table(table: &str, checked: Result<()>) -> Result<()> {
    checked.map_err(|error| error.under(table))
}

fn check_each<T>(table: &str, items: &[T], check: impl Fn(&T) -> Result<()>) -> Result<()> {
    within(table, items.len(), 0..=MAX_LIST_ITEMS)?;
    for (index, item) in items.iter().enumerate() {
        in_table(&format!("{table}.{index}"), check(item))?;
    }
    Ok(())
}
