//! What a result rests on.

use super::words::counted;
use crate::collective::Choice;
use crate::scenario::{
    Algorithm, Auto, CongestionControl, FlowControl, Impairment, Op, Placement, Scenario,
};
use crate::study::repeats::Summary;
use crate::units::{Bytes, Duration, Rate, Share};

/// The settings that most shape the result, a line each.
pub(crate) fn assumptions(summary: &Summary<'_>) -> Vec<String> {
    let (scenario, traffic) = (summary.fabric.scenario, &summary.first.traffic);
    let mut lines = Vec::new();
    if let Some(choice) = summary.first.jobs[0].choice {
        let barrier = if scenario.workloads[0]
            .collective()
            .is_some_and(|collective| collective.barrier)
        {
            ", with a barrier after each step"
        } else {
            ""
        };
        let library = choice.protocol.map_or(
            "the textbook library, with no software time".to_owned(),
            |protocol| format!("NCCL's {protocol} protocol"),
        );
        lines.push(format!(
            "{} on {}{barrier}; {library}",
            choice.algorithm,
            counted(choice.channels, "channel")
        ));
        lines.extend(beyond_wire_rate(
            scenario,
            choice,
            summary.bandwidths().busbw,
        ));
    }
    if summary.fabric.topology.diameter > 0 && scenario.fabric.nodes > 1 {
        let (transport, window) = (&scenario.transport, summary.fabric.limits.window);
        let placement = if scenario.workloads[0].placement == Placement::Random {
            "random placement, "
        } else {
            ""
        };
        let packets = format!("packets of {} + {} B", transport.mtu.0, transport.header.0);
        lines.push(format!(
            "{placement}{} routing, window {window}, {packets}",
            scenario.fabric.routing
        ));
        let buffers = scenario
            .fabric
            .buffer
            .map_or("unbounded buffers".to_owned(), |buffer| {
                format!("buffers of {buffer}")
            });
        let flow_control = (transport.flow_control != FlowControl::None)
            .then(|| format!(", {}", transport.flow_control));
        let congestion_control = (transport.congestion_control != CongestionControl::None)
            .then(|| format!(", {}", transport.congestion_control));
        let controls: String = [flow_control, congestion_control]
            .into_iter()
            .flatten()
            .collect();
        lines.push(format!(
            "{buffers}{controls}; up to {} on a NIC",
            counted(traffic.queue_pairs_per_nic, "queue pair")
        ));
    }
    lines.extend(impairment_phrases(scenario));
    lines.extend(tuning_phrase(scenario));
    let chunks = match (traffic.sent_whole_messages, traffic.largest_chunk) {
        (true, 0) => "whole messages, since no link was contended".to_owned(),
        (true, chunk) => format!(
            "chunks of up to {} on contended links, else whole messages",
            Bytes(chunk)
        ),
        (false, chunk) => format!("chunks of up to {}", Bytes(chunk)),
    };
    let merged = if summary.first.jobs[0]
        .choice
        .is_some_and(|choice| choice.is_merged)
    {
        "; slices merged"
    } else {
        ""
    };
    lines.extend(summary.first.jobs[0].reused.islands.map(|[kept, all]| {
        let islands = if scenario.fabric.scale_up_nodes > 1 {
            "scale-up domain"
        } else {
            "node"
        };
        format!(
            "{kept} of {} were simulated, and stand for those like them",
            counted(all, islands)
        )
    }));
    lines.push(format!(
        "{chunks}{merged}; {}",
        counted(summary.counters.events.round(), "event")
    ));
    lines
}

/// Why a busbw is higher than the links could carry, if it is.
pub(crate) fn beyond_wire_rate(scenario: &Scenario, choice: Choice, busbw: f64) -> Option<String> {
    let node = &scenario.node;
    let is_spread =
        scenario.workloads[0].rank_count(scenario) > node.gpus * scenario.fabric.scale_up_nodes;
    let nics = f64::from(node.nics() * scenario.fabric.scale_up_nodes);
    let (rate, links) = match (is_spread, scenario.workloads[0].op()) {
        (false, _) => (node.scale_up_bandwidth?, "a GPU's scale-up links"),
        (true, Op::AllToAll) => (
            Rate(node.nic_bandwidth?.0 * f64::from(node.nics()) / f64::from(node.gpus)),
            "a GPU's NIC",
        ),
        (true, _) => (Rate(node.nic_bandwidth?.0 * nics), "a node's NICs"),
    };
    let reason = match choice.algorithm {
        Algorithm::Direct => "part of the data stays in the node",
        Algorithm::Nvls | Algorithm::Sharp => {
            "switches do the summing, so each GPU sends its buffer about once"
        }
        _ => "this algorithm sums within nodes first, and sends less between them",
    };
    (busbw > 1.001 * rate.0).then(|| {
        format!(
            "busbw is above the {rate} of {links}: it counts a flat ring's bytes, but\n{reason}"
        )
    })
}

pub(crate) fn recovery_phrase(scenario: &Scenario, path_loss: f64, timeout: Duration) -> String {
    let transport = &scenario.transport;
    let chosen = if transport.timeout == Auto::Auto {
        " (automatic)"
    } else {
        ""
    };
    format!(
        "up to {} end to end; {} recovery, timeout {timeout}{chosen}",
        Share(path_loss),
        transport.recovery
    )
}

pub(crate) fn impairment_phrases(scenario: &Scenario) -> impl Iterator<Item = String> {
    scenario
        .impairments
        .iter()
        .filter(|impairment| !impairment.is_harmless())
        .take(4)
        .map(impairment_phrase)
}

fn impairment_phrase(impairment: &Impairment) -> String {
    let bursts = impairment
        .burst
        .map(|burst| format!(" in bursts of {burst}"))
        .unwrap_or_default();
    let effects = [
        (impairment.loss.0 > 0.0).then(|| format!("{} loss{bursts}", impairment.loss)),
        impairment
            .jitter()
            .map(|jitter| format!("{} jitter of mean {}", jitter.distribution(), jitter.mean())),
        (impairment.latency > Duration::ZERO)
            .then(|| format!("{} more latency", impairment.latency)),
        (impairment.bandwidth_share.0 < 1.0)
            .then(|| format!("{} of the rate", impairment.bandwidth_share)),
        impairment.down.then(|| "down".to_owned()),
        impairment
            .stalled
            .then(|| "the NIC does not drain".to_owned()),
        impairment.is_timed().then(|| {
            format!("from {}", impairment.start)
                + &impairment
                    .end
                    .map(|end| format!(" to {end}"))
                    .unwrap_or_default()
        }),
        impairment.every.map(|every| format!("every {every}")),
    ];
    format!(
        "on each link of `{}`: {}",
        impairment.on,
        effects.into_iter().flatten().collect::<Vec<_>>().join(", ")
    )
}

fn tuning_phrase(scenario: &Scenario) -> Option<String> {
    let tuning = &scenario.tuning;
    let shares = [
        ("scale-up", tuning.scale_up_efficiency),
        ("PCIe", tuning.pcie_efficiency),
        ("fabric", tuning.nic_efficiency),
    ];
    let fitted: Vec<String> = shares
        .iter()
        .filter(|(_, share)| share.0 < 1.0)
        .map(|(name, share)| format!("{name} {share}"))
        .collect();
    (!fitted.is_empty()).then(|| {
        format!(
            "links deliver, of their data-sheet rate: {} (from [tuning])",
            fitted.join(", ")
        )
    })
}
