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

/// Why the packet level does the chunk level's work in this scenario, if it does.
///
/// In each of these cases single packets decide the result, so chunks would be wrong or no faster.
pub(crate) fn handover(fabric: &Fabric<'_>) -> Option<&'static str> {
    let scenario = fabric.scenario;
    let transport = &scenario.transport;
    let nics_forward = fabric.topology.nics_forward;
    let is_early = |timeout| timeout < fabric.limits.round_trip && !transport.is_ultra_ethernet();
    Some(
        if transport.congestion_control == CongestionControl::Dcqcn {
            "DCQCN reacts to individual packets"
        } else if fabric.buffers_drop {
            "buffers can drop individual packets"
        } else if transport.queue_pair_cache.is_some() {
            "queue-pair cache misses affect individual packets"
        } else if transport.timeout.fixed().is_some_and(is_early) {
            "transport.timeout is shorter than the longest round trip"
        } else if nics_forward && scenario.workloads.len() > 1 {
            "several workloads share a ring or torus"
        } else if nics_forward && fabric.has_buffers {
            "flow control is used in a ring or torus"
        } else {
            return None;
        },
    )
}

/// Why chunks are now and then over 5% off in such a scenario, even without a caveat, if they are.
pub(crate) fn risk(fabric: &Fabric<'_>) -> Option<&'static str> {
    if fabric.has_sudden_outages() {
        Some("the result depends on which packets an outage drops")
    } else if fabric.scenario.workloads.len() > 1 {
        Some("the order of individual packets can decide how workloads share a link")
    } else if fabric.scenario.fabric.kind == FabricKind::Torus {
        Some("a torus spreads individual packets over paths that cross")
    } else {
        None
    }
}

/// What a run has seen that bears on its caveats, beside its counters.
#[derive(Clone, Copy, Default)]
pub(super) struct Evidence {
    /// When a dead link or a stalled NIC last dropped packets.
    last_outage_loss: Option<Instant>,
    /// Whether a queue held packets up for longer than their timeout, and they were not resent.
    has_late_acks: bool,
}

impl Evidence {
    pub(super) fn note_outage_loss(&mut self, at: Instant) {
        self.last_outage_loss = self.last_outage_loss.max(Some(at));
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
    if counters.pauses == 0 && may_lack_credits(fabric, traffic) {
        caveats.push(format!(
            "a link has too few credits for its latency, and short messages may use them up; the \
             chunk level may be off by a round trip, so {ADVICE}"
        ));
    }
    if evidence.has_cut_trains(fabric.scenario) && counters.timeouts > 0 {
        caveats.push(format!(
            "an outage caused timeouts, which depend on exactly which packets were dropped; the \
             chunk level may be off by a timeout, so {ADVICE}"
        ));
    }
    if evidence.has_late_acks && fabric.scenario.transport.timeout.fixed().is_some() {
        caveats.push(format!(
            "queueing delay exceeds transport.timeout, so a real NIC would retransmit packets \
             that are only late; the chunk level does not model that, so {ADVICE}"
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
        "a workload lasts for fewer than {FEWEST_PACKET_TIMES} packets, so the packet order on \
         shared links affects its time; the chunk level may be off, so {ADVICE}"
    ))
}
