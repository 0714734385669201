//! The engines, which move a workload's data over the fabric, and the seam that hides them.
//!
//! A workload sees only [`Engine`]. It hands over whole collectives and flows, and hears when they
//! end. An engine that moves single messages implements the smaller [`messages::Network`], and
//! [`messages::MessageEngine`] makes an `Engine` of it.

mod chunk;
mod dcqcn;
mod expected;
mod flow;
mod holdups;
mod keys;
mod memory;
mod messages;
mod packet;
mod packet_only;
mod traffic;

pub(crate) use chunk::{
    EVENTS_PER_TICK as CHUNK_EVENTS_PER_TICK, Shortcuts, handover, risk as chunk_risk,
};
pub(crate) use expected::Expected;
pub(crate) use flow::{Analyser, Breakdown, Times, busiest};
pub(crate) use holdups::TimeoutWait;
pub(crate) use keys::ConnectionName;
pub(crate) use memory::check_memory;
pub(crate) use traffic::{Counters, MessageRecord, Observation, Traffic, WidestLimits};

use crate::collective::{Call, Choice, Layout, Schedule};
use crate::error::Result;
use crate::event::{Key, id_type};
use crate::fabric::{Allowance, Fabric};
use crate::scenario::Level;
use crate::units::{Duration, Instant};
use messages::MessageEngine;
use std::rc::Rc;

id_type! {
    /// A workload, by its place in the scenario.
    pub(crate) struct JobId;
}
id_type! {
    /// Ranks that call collectives together, like an NCCL communicator.
    pub(crate) struct GroupId;
}
id_type! {
    /// A collective that is ready to run, any number of times.
    pub(crate) struct PlanId;
}
id_type! {
    /// One run of a plan. The id is free again once the last member has finished.
    pub(crate) struct OperationId;
}
id_type! {
    /// The workload's own id for a timer, an operation or a flow. The engine only hands it back.
    pub(crate) struct Token;
}

impl JobId {
    /// The number that keys the job's random draws.
    pub(crate) fn number(self) -> u32 {
        usize::from(self) as u32
    }
}

/// A collective call, as the whole streams of messages that carry it out.
pub(crate) struct Plan {
    pub(crate) job: JobId,
    /// Plans of one group share its connections.
    pub(crate) group: GroupId,
    pub(crate) layout: Rc<Layout>,
    pub(crate) call: Call,
    pub(crate) choice: Choice,
    pub(crate) schedule: Schedule,
}

impl Plan {
    /// What the library allows one of the plan's connections, which so many members send on.
    #[inline]
    fn allowance(&self, is_outer: bool, senders: u32) -> Allowance {
        self.choice.allowance(&self.schedule, is_outer, senders)
    }
}

/// One plain transfer, on a connection of its own and with no library in between.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Flow {
    pub(crate) job: JobId,
    /// The flow's index among the job's flows.
    pub(crate) number: u32,
    /// The sending and the receiving GPU, counted over the whole cluster.
    pub(crate) from: u32,
    pub(crate) to: u32,
    pub(crate) bytes: u64,
    /// Addresses the random draws of the job's present pass.
    pub(crate) key: Key,
}

/// Why `Engine::advance` returned.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Notice {
    /// Something that a job waits for has happened.
    Signal(Token, Signal),
    /// Some work was done, with nothing to tell. It is a moment to report progress.
    Tick,
    /// Nothing can move any more.
    Stuck,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Signal {
    /// A timer has run out.
    Timer,
    /// A member has entered an operation, and all that it sends and receives is delivered.
    Finished { member: u32 },
    /// The last byte of a flow has reached its GPU.
    Arrived,
}

/// One run's clock and network, at some level of detail.
pub(crate) trait Engine {
    fn now(&self) -> Instant;

    /// `Signal::Timer` follows at `at`, which is not in the past.
    fn set_timer(&mut self, at: Instant, token: Token);

    /// Makes a collective ready to run, or refuses one that is too much work.
    fn prepare(&mut self, plan: Plan) -> Result<PlanId>;

    /// Promises that the plans so far are all that will run. Nothing has been sent yet.
    fn promise_no_other_plans(&mut self);

    /// Starts one run of a plan, which no member has entered yet. `key` addresses its jitter.
    fn launch(&mut self, plan: PlanId, key: Key, token: Token) -> Result<OperationId>;

    /// A member joins an operation, once. `Signal::Finished` follows for it.
    fn enter(&mut self, operation: OperationId, member: u32) -> Result<()>;

    /// Announces a job's flows, or refuses them if they are too much work.
    ///
    /// `is_all_traffic` promises that they start together, and that nothing else will run.
    fn prepare_flows(&mut self, flows: &[Flow], is_all_traffic: bool) -> Result<()>;

    /// Starts a flow that was announced. `Signal::Arrived` follows.
    fn start_flow(&mut self, flow: Flow, token: Token) -> Result<()>;

    /// Runs until there is something to tell.
    fn advance(&mut self) -> Result<Notice>;

    /// The share of an operation that is done, from 0 to 1.
    fn progress_of(&self, operation: OperationId) -> f64;

    /// The payload that has reached its GPU so far.
    fn delivered_bytes(&self) -> u64;

    /// From now on, notes the depth of every queue at this interval.
    fn sample_queues(&mut self, every: Duration);

    /// Whether traffic waits for a NIC that will never drain again.
    fn is_stalled_for_good(&self) -> bool;

    /// When the first timeout comes, if all that these jobs have sent can only move after one.
    fn timeout_awaited_by(&mut self, is_chosen: &dyn Fn(JobId) -> bool) -> Option<Instant>;

    /// Who waits for what, in sentences. It is asked when nothing can move.
    fn waits(&self) -> Vec<String>;

    /// Finalizes the counters and checks them. A run that is cut short may have traffic in flight.
    fn finish(self: Box<Self>, is_cut_short: bool) -> Result<Traffic>;
}

/// An engine for one run, at the fabric's level. `key` addresses all its random draws.
///
/// Set-up that takes long calls `poll` now and then, and ends with its error.
pub(crate) fn start<'a>(
    fabric: &'a Fabric<'a>,
    key: Key,
    records_messages: bool,
    poll: &'a dyn Fn() -> Result<()>,
) -> Box<dyn Engine + 'a> {
    match fabric.level {
        Level::Packet => {
            let network = packet::PacketNetwork::new(fabric, key);
            Box::new(MessageEngine::new(fabric, network, records_messages))
        }
        Level::Flow => Box::new(flow::FlowEngine::new(fabric, key, records_messages, poll)),
        Level::Chunk => {
            let network = chunk::ChunkNetwork::new(fabric, key);
            Box::new(MessageEngine::new(fabric, network, records_messages))
        }
    }
}

/// Why a level cannot run the scenario, if it cannot.
pub(crate) fn refusal(level: Level, fabric: &Fabric<'_>) -> Option<String> {
    match level {
        Level::Packet => None,
        Level::Chunk => chunk::refusal(fabric),
        Level::Flow => flow::refusal(fabric),
    }
}

/// Whether a run at that level may well be further off than the level promises.
pub(crate) fn is_unreliable(level: Level, fabric: &Fabric<'_>) -> bool {
    match level {
        Level::Packet => false,
        _ if fabric.stands_in_for_packets() => true,
        _ if packet_only::has_random_arrivals(fabric.scenario) => true,
        Level::Chunk => chunk_risk(fabric).is_some(),
        Level::Flow => flow::is_at_risk(fabric),
    }
}

/// Adds the caveats that only the whole run shows. `shortest` is the time of its shortest workload.
pub(crate) fn add_caveats(fabric: &Fabric<'_>, traffic: &mut Traffic, shortest: Duration) {
    if fabric.level != Level::Packet {
        traffic.caveats.extend(packet_only::caveats(fabric));
    }
    if fabric.level == Level::Chunk {
        let caveat = chunk::caveat_on_job(fabric, traffic, shortest);
        traffic.caveats.extend(caveat);
    }
    if fabric.level == Level::Flow && fabric.hides_slow_link_from_switches(&traffic.link_bytes) {
        let caveat = "at the flow level, adaptive routing sees whole paths, so it avoids a slow link that \
             a real switch could not detect from its own queues; --level chunk gives each switch \
             only its local view";
        traffic.caveats.push(caveat.to_owned());
    }
}
