//! What the flow level can do, and where it may be further from the chunk level than it promises.

use super::plan::Compiled;
use crate::engine::{JobId, Plan, packet_only};
use crate::fabric::Fabric;
use crate::scenario::{
    Algorithm, CongestionControl, FlowControl, Impairment, JobOrder, Recovery, Routing, Scenario,
    Transport, Workload,
};
use std::collections::BTreeSet;

/// In a smaller window, one short packet more or less is worth over 6%.
const FEWEST_WINDOW_PACKETS: u64 = 16;
const ADVICE: &str = "check it with a finer --level, on a smaller cluster if necessary";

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
        "transport.queue_pair_cache needs the packet level"
    } else if scenario.fabric.buffer.is_some() && is_unguarded {
        "finite buffers without flow control or congestion control drop packets, and so need the \
         packet level"
    } else {
        return None;
    };
    Some(reason.to_owned())
}

/// Whether the scenario has settings under which a run often ends with a caveat.
pub(crate) fn is_at_risk(fabric: &Fabric<'_>) -> bool {
    let scenario = fabric.scenario;
    fabric.has_sudden_outages()
        || scenario.transport.congestion_control == CongestionControl::Dcqcn
        || has_contended_forwarding(fabric)
        || has_small_window(fabric)
        || restarts_slowly(fabric)
        || experts_may_collide(scenario)
}

fn has_contended_forwarding(fabric: &Fabric<'_>) -> bool {
    fabric.topology.nics_forward && (fabric.scenario.workloads.len() > 1 || fabric.has_buffers)
}

fn experts_may_collide(scenario: &Scenario) -> bool {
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

/// A way in which the flow level is known to be wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Caveat {
    SmallWindow,
    SlowRestart,
    BarrierInPipeline,
    UsersSchedule,
    Outage,
    NeedlessTimeouts,
    SharedNode,
    ContendedForwarding,
    LumpUnderFlowControl,
}

impl Caveat {
    fn reason(self) -> &'static str {
        match self {
            Self::SmallWindow => {
                "the transport window holds so few packets that the flow level may be inaccurate"
            }
            Self::SlowRestart => {
                "the flow level ends a slow restart when its collective ends, though a real slow \
                 restart may continue into the next collective"
            }
            Self::BarrierInPipeline => {
                "in a pipelined collective with barriers, the flow level gives every step the \
                 time of the slowest hop"
            }
            Self::UsersSchedule => {
                "the flow level runs a schedule's steps concurrently on their connection, though \
                 they really run one after another"
            }
            Self::Outage => {
                "an outage interrupted traffic, and the flow level may be off by one timeout per \
                 outage"
            }
            Self::NeedlessTimeouts => {
                "the round-trip time exceeds transport.timeout, which causes spurious \
                 retransmissions, and the flow level may misjudge their cost by a wide margin"
            }
            Self::SharedNode => {
                "workloads share the links of a node, so the flow level may be far off for the \
                 smaller workload"
            }
            Self::ContendedForwarding => {
                "the flow level puts a forwarding NIC's own traffic and its transit traffic in \
                 one queue, whereas a real NIC serves them round robin"
            }
            Self::LumpUnderFlowControl => {
                "the flow level does not model pauses or ECN marks in an all-to-all this large"
            }
        }
    }
}

/// The caveats that a run has raised.
#[derive(Debug, Default)]
pub(super) struct Caveats {
    raised: BTreeSet<Caveat>,
    /// For each node, the job that last used it.
    tenants: Vec<Option<JobId>>,
    order: JobOrder,
}

impl Caveats {
    pub(super) fn new(fabric: &Fabric<'_>) -> Self {
        let known_ahead = [
            has_small_window(fabric).then_some(Caveat::SmallWindow),
            restarts_slowly(fabric).then_some(Caveat::SlowRestart),
            has_contended_forwarding(fabric).then_some(Caveat::ContendedForwarding),
        ];
        Self {
            raised: known_ahead.into_iter().flatten().collect(),
            tenants: vec![None; fabric.topology.nodes as usize],
            order: JobOrder::of(&fabric.scenario.workloads),
        }
    }

    pub(super) fn note_plan(&mut self, fabric: &Fabric<'_>, plan: &Plan, compiled: &Compiled) {
        self.note_gpus(fabric, plan.job, &plan.layout.ranks);
        if plan.call.barrier && plan.choice.is_pipelined(plan.call.op) {
            self.raise(Caveat::BarrierInPipeline);
        }
        if plan.choice.algorithm == Algorithm::Schedule {
            self.raise(Caveat::UsersSchedule);
        }
        let mut phases = compiled.phases.iter();
        if fabric.has_buffers && phases.any(|phase| phase.totals.lumps_switches) {
            self.raise(Caveat::LumpUnderFlowControl);
        }
    }

    /// Notes that a job sends from these GPUs, or to them.
    pub(super) fn note_gpus(&mut self, fabric: &Fabric<'_>, job: JobId, gpus: &[u32]) {
        for &gpu in gpus {
            let node = fabric.topology.node_of(gpu);
            let last = self.tenants[node as usize].replace(job).unwrap_or(job);
            if last != job && self.order.may_overlap(last.into(), job.into()) {
                self.raise(Caveat::SharedNode);
            }
        }
    }

    pub(super) fn raise(&mut self, caveat: Caveat) {
        self.raised.insert(caveat);
    }

    pub(super) fn sentences(&self) -> Vec<String> {
        let sentence = |caveat: &Caveat| format!("{}; {ADVICE}", caveat.reason());
        self.raised.iter().map(sentence).collect()
    }
}
