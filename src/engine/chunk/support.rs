//! What the chunk level can do, and where it may be further from the packet level than it promises.

use crate::engine::{Traffic, packet_only};
use crate::fabric::Fabric;
use crate::scenario::{
    CongestionControl, FabricKind, FlowControl, Impairment, Recovery, Routing, Scenario, Transport,
};
use crate::topology::LinkId;
use crate::units::{Duration, Instant};

/// One packet more or less ahead of a job is then worth about 3% of its time.
const FEWEST_PACKET_TIMES: f64 = 32.0;
/// A slight overload builds up a long queue only during a transfer of this many windows.
const WINDOWS_FOR_A_QUEUE: u64 = 4;
const ADVICE: &str = "check it with --level packet";

/// Why the chunk level cannot run the scenario at all, if it cannot.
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
        recovery: Recovery::Selective | Recovery::GoBackN,
        flow_control: FlowControl::None | FlowControl::Pfc | FlowControl::Credit,
        congestion_control:
            CongestionControl::None
            | CongestionControl::Dcqcn
            | CongestionControl::Nscc
            | CongestionControl::Rccc,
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
        queue_pair_cache: _,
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
    packet_only::refusal(scenario)
}

/// Whether the scenario has settings under which a run often ends with a caveat.
pub(crate) fn is_at_risk(fabric: &Fabric<'_>) -> bool {
    let has_controller = fabric.scenario.transport.congestion_control != CongestionControl::None;
    fabric.buffers_drop
        || has_controller
        || fabric.has_sudden_outages()
        || shares_sprayed_torus(fabric)
}

/// Senders that leave by several cables can together outrun the turn that passing traffic gets.
fn shares_sprayed_torus(fabric: &Fabric<'_>) -> bool {
    let scenario = fabric.scenario;
    let is_sprayed = scenario.fabric.routing.sprays();
    scenario.fabric.kind == FabricKind::Torus && is_sprayed && scenario.workloads.len() > 1
}

/// What a run has seen that bears on its caveats, beside its counters.
#[derive(Clone, Copy, Default)]
pub(super) struct Evidence {
    /// When a dead link or a stalled NIC last dropped packets.
    last_outage_loss: Option<Instant>,
    largest_transfer: u64,
    /// Whether a queue held packets up for longer than their timeout, and they were not resent.
    has_late_acks: bool,
}

impl Evidence {
    pub(super) fn note_outage_loss(&mut self, at: Instant) {
        self.last_outage_loss = self.last_outage_loss.max(Some(at));
    }

    #[inline]
    pub(super) fn note_transfer(&mut self, bytes: u64) {
        self.largest_transfer = self.largest_transfer.max(bytes);
    }

    pub(super) fn note_late_ack(&mut self) {
        self.has_late_acks = true;
    }

    /// Whether an outage may have begun or ended in the middle of a train.
    ///
    /// One that holds from the start, and for long after its last victim, takes whole windows.
    fn has_cut_trains(self, scenario: &Scenario) -> bool {
        let Some(at) = self.last_outage_loss else {
            return false;
        };
        let well_after = at + (at - Instant::START);
        let first_change = scenario.next_change(Instant::START);
        let reroute_after = scenario.fabric.reroute_after;
        let reroutes =
            reroute_after > Duration::ZERO && Instant::START + reroute_after < well_after;
        reroutes || first_change.is_some_and(|change| change < well_after)
    }
}

/// What happened in a run that trains of packets do not get right.
pub(super) fn caveats_after(
    fabric: &Fabric<'_>,
    traffic: &Traffic,
    evidence: Evidence,
) -> Vec<String> {
    let counters = &traffic.counters;
    let mut caveats = Vec::new();
    if counters.buffer_drops > 0 {
        caveats.push(format!(
            "buffers overflowed, and which packets they drop decides the time; the chunk level \
             may be far off, so {ADVICE}"
        ));
    } else if fabric.buffers_drop && counters.pauses > 0 {
        caveats.push(format!(
            "PFC pauses with too little headroom, and so on single packets; the chunk level may \
             be off, so {ADVICE}"
        ));
    }
    if counters.pauses == 0 && may_lack_credits(fabric, traffic) {
        caveats.push(format!(
            "a link has too few credits for its length, and short messages may use them up; the \
             chunk level may be off by a round trip, so {ADVICE}"
        ));
    }
    if evidence.has_cut_trains(fabric.scenario) && counters.timeouts > 0 {
        caveats.push(format!(
            "an outage ended in timeouts, which hang on the very packets that it caught; the \
             chunk level may be off by a timeout, so {ADVICE}"
        ));
    }
    if evidence.has_late_acks && fabric.scenario.transport.timeout.fixed().is_some() {
        caveats.push(format!(
            "queues outlast transport.timeout, so a NIC would resend what is only late; the chunk \
             level leaves that out, so {ADVICE}"
        ));
    }
    if counters.ecn_marks > 0 {
        caveats.push(format!(
            "DCQCN slowed senders down, and it reacts to single packets; the chunk level may be \
             far off, so {ADVICE}"
        ));
    }
    let can_queue = evidence.largest_transfer / WINDOWS_FOR_A_QUEUE > fabric.limits.window.0;
    if shares_sprayed_torus(fabric) && traffic.largest_chunk > 0 && can_queue {
        caveats.push(format!(
            "workloads share a sprayed torus, where the order of single packets decides whether \
             a queue builds up at a NIC; the chunk level may be far off, so {ADVICE}"
        ));
    }
    caveats
}

/// Whether a link that cannot fill its round trip has carried more than its credits.
fn may_lack_credits(fabric: &Fabric<'_>, traffic: &Traffic) -> bool {
    let is_short = |link: LinkId| {
        let thresholds = fabric.thresholds(link);
        thresholds.buffer < thresholds.in_flight.min(traffic.link_bytes[link.index()])
    };
    fabric.scenario.transport.flow_control == FlowControl::Credit
        && fabric.topology.fabric_links().any(is_short)
}

/// Warns of a job that shared ports, and was so short that the order of single packets shows.
pub(crate) fn caveat_on_job(
    fabric: &Fabric<'_>,
    traffic: &Traffic,
    time: Duration,
) -> Option<String> {
    if traffic.largest_chunk == 0 {
        return None;
    }
    let packet_bytes = traffic.largest_chunk.min(fabric.scenario.transport.mtu.0);
    let links = fabric.topology.graph.edge_indices();
    let used = links.filter(|link| traffic.link_bytes[link.index()] > 0.0);
    let slowest = used
        .map(|link| fabric.rate(link).0)
        .fold(f64::INFINITY, f64::min);
    let packets = time.seconds() * slowest / packet_bytes as f64;
    if packets >= FEWEST_PACKET_TIMES {
        return None;
    }
    Some(format!(
        "a workload lasts for fewer than {FEWEST_PACKET_TIMES} packets, so their order on shared \
         links shows; the chunk level may be off, so {ADVICE}"
    ))
}
