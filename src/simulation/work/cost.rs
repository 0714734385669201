//! What a phase's messages cost in events and packet hops.
//!
//! This is a coarse model of the engines. Its factors were fitted to their counters, and a test
//! holds it to them.

use super::Work;
use super::census::{Census, Messages};
use super::connection::{Connection, Crossing};
use super::loads::Loads;
use crate::collective::StreamShape;
use crate::fabric::Fabric;
use crate::scenario::{CongestionControl, Recovery, WorkloadKind};
use crate::topology::LinkKind;

/// Rounding must not make a port that is exactly full count as contended.
const FULL_LOAD: f64 = 1.001;

/// A contended message, a window and a buffer's lowest threshold are cut into this many chunks.
const CHUNKS_PER_MESSAGE: f64 = 64.0;
const CHUNKS_PER_WINDOW: f64 = 16.0;
const CHUNKS_PER_THRESHOLD: f64 = 32.0;
/// A sender with many peers needs only this many chunks in each window.
const CHUNKS_PER_SHARED_WINDOW: f64 = 2.0;
/// A message that takes several routes is cut this much finer.
const FINER_IF_SPREAD: f64 = 8.0;

/// A chunk costs an event at its sender and on most hops.
const EVENTS_PER_CHUNK: f64 = 1.0;
const EVENTS_PER_HOP: f64 = 0.8;
/// Where all connections are known from the start, only ports that can have a queue cost any.
const EVENTS_PER_CONTENDED_HOP: f64 = 1.0;
/// With buffers, a hop also serves a queue and gives its room back.
const EVENTS_PER_BUFFERED_HOP: f64 = 1.2;
/// A loss ends a train, and brings a NAK, a resend and smaller trains until it is repaired.
const EVENTS_PER_LOSS: f64 = 8.0;

pub(super) struct Costs<'a> {
    fabric: &'a Fabric<'a>,
    mtu: f64,
    window_bytes: f64,
    may_send_whole: bool,
    skips_quiet_hops: bool,
    /// Whether the window may be less than a round trip's worth.
    has_tight_window: bool,
    /// The longest chunk that the buffers allow.
    beside_buffers_bytes: f64,
    /// Whether connections that a sample leaves out are likely to crowd the uplinks.
    has_crowded_uplinks: bool,
    /// The packets that are sent again for each that is lost.
    resends_per_loss: f64,
}

impl<'a> Costs<'a> {
    pub(super) fn new(fabric: &'a Fabric<'a>) -> Self {
        let scenario = fabric.scenario;
        let mtu = scenario.transport.mtu.0 as f64;
        let tiers = &scenario.fabric;
        let is_oversubscribed = tiers.oversubscription(0) * tiers.oversubscription(1) > 1.0;
        let sprays = tiers.routing.sprays();
        let nic_rate = scenario.node.nic_bandwidth.map_or(0.0, |rate| rate.0);
        let packets_in_flight = fabric.limits.round_trip.seconds() * nic_rate / mtu;
        let is_one_operation = match &scenario.workloads[..] {
            [only] => matches!(only.kind(), WorkloadKind::Collective | WorkloadKind::Flows),
            _ => false,
        };
        Self {
            fabric,
            mtu,
            window_bytes: fabric.limits.window.0 as f64,
            may_send_whole: !scenario.engine.steers_chunks()
                && scenario.transport.queue_pair_cache.is_none(),
            skips_quiet_hops: is_one_operation && fabric.is_steady() && !scenario.can_lose(),
            has_tight_window: (fabric.limits.window.0 as f64) < packets_in_flight * mtu,
            beside_buffers_bytes: chunk_beside_buffers(fabric),
            has_crowded_uplinks: is_oversubscribed || !sprays || !tiers.has_tiers(),
            resends_per_loss: match scenario.transport.recovery {
                Recovery::GoBackN => packets_in_flight.max(1.0),
                Recovery::Selective => 1.0,
            },
        }
    }

    /// The work of a phase, beside other workloads that load the ports with `others`.
    pub(super) fn of_phase(&self, phase: &Census, others: &Loads) -> Work {
        let own = Loads::of(phase);
        let is_contended = |crossing: &&Crossing| {
            let port = crossing.port;
            let kind = self.fabric.topology.graph[port].kind;
            let is_uplink = matches!(kind, LinkKind::Uplink { .. });
            own.on(port) + others.on(port) > FULL_LOAD
                || (is_uplink && phase.is_sample && self.has_crowded_uplinks)
        };
        let contended_hops_of = |connection: &Connection| {
            let contended = connection.crossings.iter().filter(is_contended);
            contended.map(|crossing| crossing.share).sum()
        };
        let contended_hops: Vec<f64> = phase.connections.iter().map(contended_hops_of).collect();
        let is_left_to_chance = phase
            .connections
            .iter()
            .any(|connection| connection.has_jitter);
        let is_reused = phase.may_be_reused && !is_left_to_chance;

        let mut work = Work::default();
        for messages in &phase.messages {
            let connection = &phase.connections[messages.connection];
            let packets = self.packets(messages.bytes as f64);
            let count = messages.count * phase.scale;
            let simulated_calls = if is_reused { 1.0 } else { messages.calls };
            let events = self.events(messages, connection, contended_hops[messages.connection]);
            work.chunk_events += count * simulated_calls * events;
            let sent_packets = packets * self.sendings(connection, packets);
            work.packet_hops += count * messages.calls * sent_packets * hops(connection).max(1.0);
        }
        let copies = phase.connections.iter().map(|connection| connection.copies);
        work.connections = copies.sum::<f64>() * phase.scale;
        work.open_connections = work.connections;
        work
    }

    fn packets(&self, bytes: f64) -> f64 {
        (bytes / self.mtu).ceil().max(1.0)
    }

    /// How often the mean packet of a message is sent. A job that loses nearly all soon fails.
    fn sendings(&self, connection: &Connection, packets: f64) -> f64 {
        1.0 + connection.loss.min(1.0) * self.resends_per_loss.min(packets)
    }

    /// The events of one message.
    fn events(&self, messages: &Messages, connection: &Connection, contended_hops: f64) -> f64 {
        let packets = self.packets(messages.bytes as f64);
        let losses = packets * connection.loss.min(1.0);
        let is_held_by_window = self.has_tight_window && connection.is_outer;
        let goes_whole = self.may_send_whole
            && contended_hops == 0.0
            && !connection.is_spread
            && !is_held_by_window;
        if goes_whole || connection.crossings.is_empty() {
            return 1.0 + losses * EVENTS_PER_LOSS;
        }
        let per_chunk = if self.skips_quiet_hops {
            EVENTS_PER_CHUNK + EVENTS_PER_CONTENDED_HOP * contended_hops
        } else if self.fabric.has_buffers && connection.is_outer {
            EVENTS_PER_CHUNK + EVENTS_PER_BUFFERED_HOP * hops(connection)
        } else {
            EVENTS_PER_CHUNK + EVENTS_PER_HOP * hops(connection)
        };
        let chunk_packets = (self.chunk_bytes(messages, connection) / self.mtu).floor();
        let chunks = (packets / chunk_packets.max(1.0)).ceil();
        let trains = chunks * self.sendings(connection, packets) + losses * EVENTS_PER_LOSS;
        1.0 + trains * per_chunk
    }

    fn chunk_bytes(&self, messages: &Messages, connection: &Connection) -> f64 {
        if let Some(chunk) = self.fabric.scenario.engine.chunk.fixed() {
            return self.window_bytes.min(chunk.0 as f64);
        }
        let mut of_message = messages.bytes as f64 * messages_as_one(messages.shape);
        of_message /= CHUNKS_PER_MESSAGE;
        if connection.is_spread {
            of_message /= FINER_IF_SPREAD;
        }
        let per_window = match messages.shape {
            StreamShape::FanOut { peers } if !connection.is_spread => {
                let share = CHUNKS_PER_MESSAGE / f64::from(peers);
                share.clamp(CHUNKS_PER_SHARED_WINDOW, CHUNKS_PER_WINDOW)
            }
            _ => CHUNKS_PER_WINDOW,
        };
        of_message
            .min(self.window_bytes * f64::from(messages.bundled) / per_window)
            .min(self.beside_buffers_bytes)
    }
}

/// The links that the mean packet crosses.
fn hops(connection: &Connection) -> f64 {
    let crossings = connection.crossings.iter();
    crossings.map(|crossing| crossing.share).sum()
}

/// How many of a stream's messages are cut into chunks as if they were one.
fn messages_as_one(shape: StreamShape) -> f64 {
    match shape {
        StreamShape::Single => 1.0,
        StreamShape::Ring { slices } => f64::from(slices),
        StreamShape::Pipeline { slices, depth } => {
            (4.0 * f64::from(slices) / f64::from(depth.max(1))).clamp(1.0, 64.0)
        }
        StreamShape::FanOut { peers } => f64::from(peers / 16).clamp(1.0, 16.0),
    }
}

fn chunk_beside_buffers(fabric: &Fabric<'_>) -> f64 {
    let scenario = fabric.scenario;
    if !fabric.has_buffers {
        return f64::INFINITY;
    }
    if fabric.buffers_drop {
        return scenario.transport.mtu.0 as f64;
    }
    let mut bytes = f64::INFINITY;
    for link in fabric.distinct_links() {
        let thresholds = fabric.thresholds(link);
        let lowest = thresholds.buffer.min(thresholds.pause);
        bytes = bytes.min(lowest.min(thresholds.mark_from) / CHUNKS_PER_THRESHOLD);
    }
    if scenario.transport.congestion_control != CongestionControl::None {
        let nic_rate = scenario.node.nic_bandwidth.map_or(0.0, |rate| rate.0);
        bytes = bytes.min(scenario.transport.dcqcn.alpha_period.seconds() * nic_rate);
    }
    bytes
}
