//! What the flow level can do, and where it may be further from the chunk level than it promises.

use crate::engine::{JobId, Plan, packet_only};
use crate::fabric::Fabric;
use crate::scenario::Algorithm;
use crate::scenario::{
    CongestionControl, FlowControl, Impairment, Recovery, Routing, Scenario, Transport, Workload,
};
use std::collections::BTreeSet;

/// In a smaller window, one short packet more or less is worth over 6%.
const FEWEST_WINDOW_PACKETS: u64 = 16;
const ADVICE: &str = "check it with --level chunk, if need be on a smaller cluster";

/// Why the flow level cannot run the scenario at all, if it cannot.
///
/// Every key and keyword that it knows is named here, so a new one does not compile until it is
/// either listed or refused.
pub(crate) fn refusal(fabric: &Fabric<'_>) -> Option<String> {
    let scenario = fabric.scenario;
    let Transport {
        ack_size: _,
        entropies: _,
        path_choice: _,
        trimming: _,
        queue_pair_cache,
        recovery: Recovery::Selective | Recovery::GoBackN,
        flow_control: flow_control @ (FlowControl::None | FlowControl::Pfc | FlowControl::Credit),
        congestion_control:
            controller @ (CongestionControl::None
            | CongestionControl::Dcqcn
            | CongestionControl::Nscc
            | CongestionControl::Rccc),
        mtu: _,
        header: _,
        nic_latency: _,
        timeout: _,
        max_timeout: _,
        retries: _,
        recovery_delay: _,
        slow_restart: _,
        slow_restart_share: _,
        slow_restart_time: _,
        queue_pair_window: _,
        window: _,
        queue_pairs: _,
        queue_pair_miss: _,
        pfc: _,
        dcqcn: _,
    } = scenario.transport;
    let (Routing::Spray | Routing::Ecmp | Routing::Static | Routing::Adaptive | Routing::Entropy) =
        scenario.fabric.routing;
    for impairment in &scenario.impairments {
        let Impairment {
            on: _,
            loss: _,
            bit_error_rate: _,
            burst: _,
            jitter: _,
            latency: _,
            bandwidth_share: _,
            down: _,
            stalled: _,
            start: _,
            end: _,
            duration: _,
            every: _,
            packet_bits: _,
        } = impairment;
    }
    let is_unguarded = flow_control == FlowControl::None && controller == CongestionControl::None;
    let reason = if let Some(reason) = packet_only::refusal(scenario) {
        return Some(reason);
    } else if controller == CongestionControl::Dcqcn
        && scenario.transport.dcqcn.increase_bytes.is_some()
    {
        "DCQCN's byte counter, `transport.dcqcn.increase_bytes`, needs the packet level"
    } else if queue_pair_cache.is_some() {
        "the misses of transport.queue_pair_cache need the packet level"
    } else if scenario.fabric.buffer.is_some() && is_unguarded {
        "buffers that drop what does not fit need the packet level"
    } else {
        return None;
    };
    Some(reason.to_owned())
}

/// Whether the scenario has settings under which a run often ends with a caveat.
pub(crate) fn is_at_risk(fabric: &Fabric<'_>) -> bool {
    fabric.has_buffers
        || fabric.has_outages()
        || fabric.topology.nics_forward
        || has_small_window(fabric)
        || restarts_slowly(fabric)
        || experts_may_collide(fabric.scenario)
}

pub(super) fn experts_may_collide(scenario: &Scenario) -> bool {
    let fabric = &scenario.fabric;
    let is_blocking = fabric.oversubscription(0) > 1.0 || fabric.routing == Routing::Ecmp;
    let mut jobs = scenario.workloads.iter().filter_map(Workload::training);
    is_blocking && jobs.any(|training| training.ep > scenario.node.gpus)
}

fn restarts_slowly(fabric: &Fabric<'_>) -> bool {
    fabric.scenario.transport.slow_restart && fabric.scenario.can_lose()
}

fn has_small_window(fabric: &Fabric<'_>) -> bool {
    let transport = &fabric.scenario.transport;
    let window = transport.fixed_window();
    window.is_some_and(|window| window.0 < FEWEST_WINDOW_PACKETS * transport.mtu.0)
}

/// Something in a run that shares of links do not get right.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Doubt {
    Buffers,
    SmallWindow,
    SlowRestart,
    BarrierInPipeline,
    UsersSchedule,
    Outage,
    /// A resend would wait in a queue for longer than the timeout.
    QueueOutlastsTimeout,
    /// Go-back-N sent much again into queues that it shared with other work.
    ResendsInSharedQueues,
    SharedNode,
    ContendedForwarding,
    /// Other work slowed an all-to-all of a training step.
    CollidingExperts,
    /// A plain flow waited at two or more ports, beside others.
    FlowInSeveralQueues,
    QueuesAskedFor,
}

impl Doubt {
    fn reason(self) -> &'static str {
        match self {
            Self::Buffers => {
                "the flow level takes PFC, credits and DCQCN as ideal sharing, with no pauses, \
                 drops or deadlocks"
            }
            Self::SmallWindow => "the window holds so few packets that the flow level may be off",
            Self::SlowRestart => {
                "the flow level ends each slow restart with its collective, though it may last \
                 into the next"
            }
            Self::BarrierInPipeline => {
                "the flow level gives every step between a pipeline's barriers its slowest hop"
            }
            Self::UsersSchedule => {
                "the flow level guesses which of a schedule's steps share a link at the same time"
            }
            Self::Outage => {
                "an outage caught traffic, and the flow level may be off by a timeout for each"
            }
            Self::QueueOutlastsTimeout => {
                "lost packets are sent again into queues that outlast the timeout, so the job may \
                 be far slower than the flow level says, or fail"
            }
            Self::ResendsInSharedQueues => {
                "go-back-N resends into queues that collectives or flows share, where loss may \
                 cost twice what the flow level says"
            }
            Self::SharedNode => {
                "workloads share the links of a node, where the flow level may be far off for the \
                 smaller one"
            }
            Self::ContendedForwarding => {
                "transfers compete at NICs that forward, whose queues the flow level leaves out"
            }
            Self::CollidingExperts => {
                "exchanges between experts collide, and their groups drift apart more slowly at \
                 the flow level, so the step may come out 10 to 20% too long"
            }
            Self::FlowInSeveralQueues => {
                "flows cross several full links, where the flow level gets the last to finish \
                 right but may be 30% off for each of the others"
            }
            Self::QueuesAskedFor => "the flow level keeps no queues, so none were sampled",
        }
    }
}

/// The doubts that a run has raised.
#[derive(Debug, Default)]
pub(super) struct Doubts {
    raised: BTreeSet<Doubt>,
    /// For each node, the job that first used it.
    tenants: Vec<Option<JobId>>,
}

impl Doubts {
    pub(super) fn new(fabric: &Fabric<'_>) -> Self {
        let mut doubts = Self::default();
        if has_small_window(fabric) {
            doubts.raise(Doubt::SmallWindow);
        }
        if restarts_slowly(fabric) {
            doubts.raise(Doubt::SlowRestart);
        }
        doubts
    }

    pub(super) fn note_plan(&mut self, fabric: &Fabric<'_>, plan: &Plan) {
        self.note_gpus(fabric, plan.job, &plan.layout.ranks);
        if plan.call.barrier && plan.choice.is_pipelined(plan.call.op) {
            self.raise(Doubt::BarrierInPipeline);
        }
        if plan.choice.algorithm == Algorithm::Schedule {
            self.raise(Doubt::UsersSchedule);
        }
    }

    pub(super) fn raise(&mut self, doubt: Doubt) {
        self.raised.insert(doubt);
    }

    pub(super) fn has(&self, doubt: Doubt) -> bool {
        self.raised.contains(&doubt)
    }

    /// Notes that a job sends from these GPUs, or to them.
    pub(super) fn note_gpus(&mut self, fabric: &Fabric<'_>, job: JobId, gpus: &[u32]) {
        self.tenants.resize(fabric.topology.nodes as usize, None);
        for &gpu in gpus {
            let node = fabric.topology.node_of(gpu);
            if *self.tenants[node as usize].get_or_insert(job) != job {
                self.raise(Doubt::SharedNode);
            }
        }
    }

    pub(super) fn caveats(&self) -> Vec<String> {
        let sentence = |doubt: &Doubt| format!("{}; {ADVICE}", doubt.reason());
        self.raised.iter().map(sentence).collect()
    }
}
