//! What a result rests on.

use super::words::counted;
use crate::collective::Choice;
use crate::scenario::{
    Algorithm, CongestionControl, FlowControl, Impairment, Level, Op, Placement, Routing, Scenario,
    Timeout,
};
use crate::study::repeats::Summary;
use crate::units::{Bytes, Duration, Rate, Share};

/// The most impairments that a summary lists.
const MOST_IMPAIRMENTS: usize = 4;
/// A busbw within this factor of the links' rate is not counted as above it.
const WIRE_RATE_MARGIN: f64 = 1.001;

/// The settings that most shape the result, a line each.
pub(crate) fn assumptions(summary: &Summary<'_>) -> Vec<String> {
    let scenario = summary.fabric.scenario;
    let mut lines = Vec::new();
    if let Some(choice) = summary.first.jobs[0].choice {
        lines.push(algorithm_phrase(scenario, choice));
        if let Some(remark) = beyond_wire_rate(scenario, choice, summary.bandwidths().busbw) {
            lines.push(remark);
        }
    }
    if summary.fabric.topology.diameter > 0 && scenario.fabric.nodes > 1 {
        lines.push(routing_phrase(summary));
        lines.push(buffer_phrase(summary));
    }
    lines.extend(impairment_phrases(scenario));
    if let Some(tuning) = tuning_phrase(scenario) {
        lines.push(tuning);
    }
    lines.push(engine_phrase(summary));
    lines
}

fn algorithm_phrase(scenario: &Scenario, choice: Choice) -> String {
    let mut phrase = format!(
        "{} on {}",
        choice.algorithm,
        counted(choice.library_channels(), "channel")
    );
    let collective = scenario.workloads[0].collective();
    if collective.is_some_and(|collective| collective.barrier) {
        phrase += ", with a barrier after each step";
    }
    match choice.protocol {
        Some(protocol) => format!("{phrase}; NCCL's {protocol} protocol"),
        None => format!("{phrase}; the textbook library, with no software time"),
    }
}

fn routing_phrase(summary: &Summary<'_>) -> String {
    let scenario = summary.fabric.scenario;
    let placement = match scenario.workloads[0].placement {
        Placement::Packed => String::new(),
        other => format!("{other} placement, "),
    };
    let routing = &scenario.fabric.routing;
    let window = summary.limits().window;
    let mtu = scenario.transport.mtu.0;
    let header = scenario.transport.header.0;
    let paths = match routing {
        Routing::Entropy => format!(
            " ({} by {})",
            scenario.transport.entropies, scenario.transport.path_choice
        ),
        _ => String::new(),
    };
    let window = if scenario.transport.is_ultra_ethernet() {
        String::new()
    } else {
        format!(", window {window}")
    };
    format!("{placement}{routing} routing{paths}{window}, packets of {mtu} + {header} B")
}

fn buffer_phrase(summary: &Summary<'_>) -> String {
    let scenario = summary.fabric.scenario;
    let transport = &scenario.transport;
    let mut phrase = match (scenario.fabric.shared_buffer, scenario.fabric.buffer) {
        (Some(pool), _) => format!(
            "{pool} shared in each switch, alpha {}",
            scenario.fabric.alpha
        ),
        (None, Some(buffer)) => format!("buffers of {buffer}"),
        (None, None) if transport.is_ultra_ethernet() => {
            "buffers sized from the fabric's round trip".to_owned()
        }
        (None, None) => "unbounded buffers".to_owned(),
    };
    if transport.trims() {
        phrase += ", trimming";
    }
    if transport.flow_control != FlowControl::None {
        phrase += &format!(", {}", transport.flow_control);
    }
    if transport.congestion_control != CongestionControl::None {
        phrase += &format!(", {}", transport.congestion_control);
    }
    let queue_pairs = counted(summary.first.traffic.queue_pairs_per_nic, "queue pair");
    format!("{phrase}; up to {queue_pairs} on a NIC")
}

/// How finely the traffic was simulated, and how many events that took.
fn engine_phrase(summary: &Summary<'_>) -> String {
    let level = summary.fabric.level;
    let traffic = &summary.first.traffic;
    let chunk = Bytes(traffic.largest_chunk);
    let unit = match level {
        Level::Packet => "every packet on every link".to_owned(),
        Level::Flow => "whole collectives and flows, as a fluid in queues".to_owned(),
        Level::Chunk if !traffic.sent_whole_messages => format!("chunks of up to {chunk}"),
        Level::Chunk if chunk.0 == 0 => "whole messages, since no link was contended".to_owned(),
        Level::Chunk => format!("chunks of up to {chunk} on contended links, else whole messages"),
    };
    let events = counted(summary.counters.events.round(), "event");
    format!("{level} level: {unit}; {events}")
}

/// Why a busbw is higher than the links could carry, if it is.
pub(crate) fn beyond_wire_rate(scenario: &Scenario, choice: Choice, busbw: f64) -> Option<String> {
    let (rate, links) = wire_rate(scenario)?;
    let reason = match choice.algorithm {
        Algorithm::Direct => "part of the data stays in the node",
        Algorithm::Nvls | Algorithm::Sharp => {
            "switches do the reduction, so each GPU sends its buffer about once"
        }
        _ => "this algorithm reduces within nodes first, and sends less between nodes",
    };
    if busbw > WIRE_RATE_MARGIN * rate.0 {
        Some(format!(
            "busbw is above the {rate} of {links}: it counts a flat ring's bytes, but\n{reason}"
        ))
    } else {
        None
    }
}

/// The rate that a reader would expect to limit the first workload, and the links that have it.
fn wire_rate(scenario: &Scenario) -> Option<(Rate, &'static str)> {
    let node = &scenario.node;
    let workload = &scenario.workloads[0];
    let domain_nodes = scenario.fabric.scale_up_nodes.largest();
    if workload.rank_count(scenario) <= node.gpus * domain_nodes {
        return Some((node.scale_up_bandwidth?, "a GPU's scale-up links"));
    }
    let nic_rate = node.nic_bandwidth?.0;
    if workload.op() == Op::AllToAll {
        let per_gpu = nic_rate * f64::from(node.nics()) / f64::from(node.gpus);
        return Some((Rate(per_gpu), "a GPU's NIC"));
    }
    let nics = f64::from(node.nics() * domain_nodes);
    Some((Rate(nic_rate * nics), "a node's NICs"))
}

/// The loss on the worst path, and how the transport recovers from it.
pub(crate) fn recovery_phrase(scenario: &Scenario, path_loss: f64, timeout: Duration) -> String {
    let transport = &scenario.transport;
    let chosen = if transport.timeout == Timeout::Auto {
        " (automatic)"
    } else {
        ""
    };
    let mut phrase = String::new();
    if path_loss > 0.0 {
        phrase += &format!("up to {} end to end; ", Share(path_loss));
    }
    if transport.timeout == Timeout::Never {
        return format!("{phrase}{} recovery, no timeout", transport.recovery);
    }
    phrase += &format!("{} recovery, timeout {timeout}{chosen}", transport.recovery);
    if let Some(ceiling) = transport
        .timeout_ceiling()
        .filter(|&ceiling| ceiling > timeout)
    {
        phrase += &format!(" doubling to {ceiling}");
    }
    if transport.recovery_delay > Duration::ZERO {
        phrase += &format!(", {} for each NAK", transport.recovery_delay);
    }
    if transport.slow_restart {
        phrase += ", slow restart";
    }
    phrase
}

pub(crate) fn impairment_phrases(scenario: &Scenario) -> impl Iterator<Item = String> {
    let mut phrases: Vec<String> = scenario
        .impairments
        .iter()
        .filter(|impairment| !impairment.is_harmless())
        .map(impairment_phrase)
        .collect();
    if phrases.len() > MOST_IMPAIRMENTS {
        let left_out = counted((phrases.len() - MOST_IMPAIRMENTS) as u32, "more impairment");
        phrases.truncate(MOST_IMPAIRMENTS);
        phrases.push(format!("and {left_out}"));
    }
    phrases.into_iter()
}

fn impairment_phrase(impairment: &Impairment) -> String {
    let mut effects = Vec::new();
    if impairment.packet_loss() > 0.0 {
        let mut phrase = format!("{} loss", Share(impairment.packet_loss()));
        if impairment.bit_error_rate > 0.0 {
            phrase += &format!(" at a bit error rate of {:.2e}", impairment.bit_error_rate);
        }
        if let Some(burst) = impairment.burst {
            phrase += &format!(" in bursts of {burst}");
        }
        effects.push(phrase);
    }
    if let Some(jitter) = impairment.jitter() {
        effects.push(format!(
            "{} jitter of mean {}",
            jitter.distribution(),
            jitter.mean()
        ));
    }
    if impairment.latency > Duration::ZERO {
        effects.push(format!("{} more latency", impairment.latency));
    }
    if impairment.bandwidth_share.0 < 1.0 {
        effects.push(format!("{} of the rate", impairment.bandwidth_share));
    }
    if impairment.down {
        effects.push("down".to_owned());
    }
    if impairment.stalled {
        effects.push("the NIC does not drain its receive buffer".to_owned());
    }
    if impairment.is_timed() {
        effects.push(match impairment.end() {
            Some(end) => format!("from {} to {end}", impairment.start),
            None => format!("from {}", impairment.start),
        });
    }
    if let Some(every) = impairment.every {
        effects.push(format!("every {every}"));
    }
    format!(
        "on each link of `{}`: {}",
        impairment.on,
        effects.join(", ")
    )
}

/// The fitted efficiencies of links, if any is below 100%.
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
    if fitted.is_empty() {
        return None;
    }
    let fitted = fitted.join(", ");
    Some(format!(
        "links deliver, of their data-sheet rate: {fitted} (from [tuning])"
    ))
}
