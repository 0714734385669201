//! How many packets go in a chunk. Every rule for that is here.
//!
//! A chunk takes a port whole, so its error is about its share of whatever it is measured against:
//! the message, the window, a buffer's threshold, or a shorter message that has to wait behind it.

use super::connection::Pacer;
use super::port::{Port, ShortMessage};
use crate::collective::StreamShape;
use crate::engine::messages::Outgoing;
use crate::fabric::Fabric;
use crate::units::{Bytes, Duration, Instant};

/// Keeps a train's packet count within 32 bits, and its bytes exact as a float.
pub(super) const MOST_PACKETS: u64 = 1 << 30;

/// Each of these three keeps one error to a few per cent at worst.
const CHUNKS_PER_MESSAGE: u64 = 64;
const CHUNKS_PER_WINDOW: u64 = 16;
const CHUNKS_PER_THRESHOLD: f64 = 32.0;
/// A chunk lasts no more than one part in this many of what it may hold up.
const CHUNKS_PER_WAITER: f64 = 32.0;
/// With more users than this, a port's queue outweighs the errors of their chunks.
const MOST_USERS_COUNTED: usize = 4;
/// A sender that feeds many connections needs only this many chunks in all their windows together.
const CHUNKS_PER_SENDER: u64 = 64;
/// One round of everybody's chunks at a port must not look like silence to a timer.
const ROUNDS_PER_TIMEOUT: f64 = 16.0;

/// The errors of a pipeline's stages mostly cancel, so this many slices per stage count as one
/// message. Measured against packets, that keeps their sum under 1%.
const SLICES_PER_STAGE: u32 = 4;
const MOST_SLICES_AS_ONE: u32 = 64;
/// With many peers the errors of single chunks average out. Measured against packets, counting one
/// more message as a whole for this many peers keeps their sum near 1%.
const PEERS_PER_MESSAGE: u32 = 16;
const MOST_PEERS_AS_ONE: u32 = 16;

/// Uneven routes need finer chunks to get their shares right, by this factor for each of them.
const FINER_PER_ROUTE: u64 = 4;
const MOST_ROUTES_COUNTED: usize = 4;
/// In a sprayed ring or torus a connection cannot keep its turn, since its routes leave by
/// different ports. All chunks are then equally fine.
const FINER_IN_SPRAYED_TORUS: u64 = 8;
/// All that follows an unrepaired loss may have to wait or go again.
const FINER_AFTER_LOSS: u64 = 4;

/// What the size of a connection's chunks depends on, beside the message.
#[derive(Clone, Copy)]
pub(crate) struct Conditions {
    /// The number of the connection's routes, if it spreads its packets over several.
    pub(super) spread_over: Option<usize>,
    pub(super) window_packets: u64,
}

pub(crate) struct ChunkSizes {
    mtu: u64,
    /// The user's `engine.chunk`, in packets.
    fixed: Option<u64>,
    /// The longest chunk that does not blur the buffers' thresholds.
    beside_buffers: u64,
    is_sprayed_torus: bool,
    /// When workloads start, in order. It is empty if there is only one.
    workload_starts: Vec<Instant>,
    /// The picoseconds of the longest chunk and of the shortest message so far. While they are
    /// not far apart, nothing needs to be looked up at the ports.
    longest_chunk: f64,
    shortest_message: f64,
    /// The shortest chunk of any connection whose routes leave by different ports.
    shortest_turn: u64,
}

impl ChunkSizes {
    pub(super) fn new(fabric: &Fabric<'_>) -> Self {
        let scenario = fabric.scenario;
        let mtu = scenario.transport.mtu.0;
        let fixed = scenario.engine.chunk.fixed();
        let fixed = fixed.map(|chunk| (chunk.0 / mtu).clamp(1, MOST_PACKETS));
        let mut workload_starts = Vec::new();
        if scenario.workloads.len() > 1 {
            let starts = scenario
                .workloads
                .iter()
                .map(|workload| Instant::START + workload.start);
            workload_starts.extend(starts);
            workload_starts.sort_unstable();
        }
        let is_sprayed = scenario.fabric.routing.sprays();
        Self {
            mtu,
            workload_starts,
            longest_chunk: 0.0,
            shortest_turn: MOST_PACKETS,
            shortest_message: f64::INFINITY,
            fixed,
            beside_buffers: fixed.unwrap_or_else(|| packets_beside_buffers(fabric)),
            is_sprayed_torus: is_sprayed && fabric.topology.nics_forward,
        }
    }

    /// The packets in each chunk of a message on a contended connection.
    pub(super) fn of_message(&self, bytes: u64, shape: StreamShape, on: Conditions) -> u32 {
        let finer = match on.spread_over {
            _ if self.is_sprayed_torus => FINER_IN_SPRAYED_TORUS,
            Some(routes) => FINER_PER_ROUTE * routes.min(MOST_ROUTES_COUNTED) as u64,
            None => 1,
        };
        let sharers = if finer == 1 {
            self.window_sharers(shape)
        } else {
            1
        };
        let bytes_as_one = bytes.saturating_mul(messages_as_one(shape).into());
        self.packets(bytes_as_one / finer, sharers, on.window_packets) as u32
    }

    /// The packets in a chunk of an endless message.
    pub(super) fn largest(&self, shape: StreamShape, window: Bytes) -> u64 {
        self.packets(u64::MAX, self.window_sharers(shape), window.0 / self.mtu)
    }

    /// A window of few chunks is seldom full. Among like connections that changes nothing, but
    /// beside another workload the bytes in flight decide a connection's share of a queue.
    fn window_sharers(&self, shape: StreamShape) -> u32 {
        if self.workload_starts.is_empty() {
            sends_at_once(shape)
        } else {
            1
        }
    }

    /// Takes note of a message that is sent in chunks of that many packets. Returns what its ports
    /// must remember of it, if it is short beside the chunks of some other message.
    ///
    /// `latency` is the time that it takes besides that on the wire.
    #[inline]
    pub(super) fn note_message(
        &mut self,
        message: &Outgoing,
        chunk: u32,
        line_time: f64,
        latency: Duration,
        now: Instant,
    ) -> Option<ShortMessage> {
        let bytes = message
            .transfer_bytes
            .saturating_mul(messages_as_one(message.shape).into());
        let short = ShortMessage {
            sent_at: now,
            packets: bytes.div_ceil(self.mtu) as f64,
            line_time,
            latency,
        };
        let length = short.packets * line_time + latency.picos();
        self.longest_chunk = self.longest_chunk.max(f64::from(chunk) * line_time);
        if length >= CHUNKS_PER_WAITER * self.longest_chunk {
            return None;
        }
        self.shortest_message = self.shortest_message.min(length);
        Some(short)
    }

    /// Whether a chunk that lasts that many picoseconds could be too long for some message.
    #[inline]
    pub(super) fn may_hold_up_short_messages(&self, chunk_picos: f64) -> bool {
        self.fixed.is_none() && CHUNKS_PER_WAITER * chunk_picos > self.shortest_message
    }

    /// Keeps a chunk small beside a message that has used the same port.
    ///
    /// It waits for a chunk of each of the port's `users`. The longer ago that was, the less a wait
    /// matters to whoever sends the next such message.
    pub(super) fn beside(
        chunk: u64,
        short: &ShortMessage,
        port: &Port,
        users: usize,
        now: Instant,
    ) -> u64 {
        let packet_time = port.packet_time();
        let chunks = CHUNKS_PER_WAITER * users.clamp(1, MOST_USERS_COUNTED) as f64;
        let most = short.picos_until(now, packet_time) / chunks / packet_time;
        chunk.min(most as u64).max(1)
    }

    /// Keeps chunks small around a workload's start, since its first messages are not known yet.
    #[inline]
    pub(super) fn near_workload_starts(&self, chunk: u64, line_time: f64, now: Instant) -> u64 {
        let starts = &self.workload_starts;
        if starts.is_empty() || self.fixed.is_some() {
            return chunk;
        }
        let started = starts.partition_point(|&start| start <= now);
        let since_last = starts[..started].last().map(|&start| now - start);
        let until_next = starts.get(started).map(|&start| start - now);
        let distance = since_last
            .into_iter()
            .chain(until_next)
            .min()
            .unwrap_or_default();
        chunk
            .min((distance.picos() / CHUNKS_PER_WAITER / line_time) as u64)
            .max(1)
    }

    /// Which packets a change to a link catches decides what is resent, so they go one by one.
    pub(super) fn near_change(&self) -> u64 {
        self.fixed.unwrap_or(1)
    }

    /// A connection whose routes leave by different ports gets one chunk for each turn, however
    /// short. So that it still gets its share, no other chunk may be longer than its own.
    pub(super) fn note_turn_of_one_chunk(&mut self, chunk: u32) {
        self.shortest_turn = self.shortest_turn.min(chunk.into());
    }

    /// A slowed connection's chunks last no longer than a fast one's.
    #[inline]
    pub(super) fn at_pace(&self, chunk: u64, pacer: &Pacer) -> u64 {
        let chunk = chunk.min(self.shortest_turn);
        if pacer.packet_time <= pacer.line_time || self.fixed.is_some() {
            return chunk;
        }
        ((chunk as f64 * pacer.line_time / pacer.packet_time) as u64).max(1)
    }

    /// `round_picos` is how long the busiest port on the way takes for one packet of each user.
    pub(super) fn within_timeout(chunk: u64, timeout: Duration, round_picos: f64) -> u64 {
        let most = timeout.picos() / ROUNDS_PER_TIMEOUT / round_picos;
        chunk.min(most as u64).max(1)
    }

    pub(super) fn after_loss(chunk: u32) -> u64 {
        (u64::from(chunk) / FINER_AFTER_LOSS).max(1)
    }

    fn packets(&self, bytes: u64, sharers: u32, window_packets: u64) -> u64 {
        if let Some(fixed) = self.fixed {
            return fixed.min(window_packets);
        }
        let per_window = (CHUNKS_PER_SENDER / u64::from(sharers)).clamp(2, CHUNKS_PER_WINDOW);
        (bytes / CHUNKS_PER_MESSAGE / self.mtu)
            .min(window_packets / per_window)
            .min(self.beside_buffers)
            .clamp(1, MOST_PACKETS)
    }
}

/// How many of a stream's messages count as one, because their errors overlap or cancel.
fn messages_as_one(shape: StreamShape) -> u32 {
    match shape {
        StreamShape::Single => 1,
        StreamShape::Ring { slices } => slices,
        StreamShape::Pipeline { slices, depth } => {
            (slices.saturating_mul(SLICES_PER_STAGE) / depth.max(1)).clamp(1, MOST_SLICES_AS_ONE)
        }
        StreamShape::FanOut { peers } => (peers / PEERS_PER_MESSAGE).clamp(1, MOST_PEERS_AS_ONE),
    }
}

/// How many connections the sender of such a stream feeds at once.
pub(super) fn sends_at_once(shape: StreamShape) -> u32 {
    match shape {
        StreamShape::FanOut { peers } => peers,
        _ => 1,
    }
}

fn packets_beside_buffers(fabric: &Fabric<'_>) -> u64 {
    if !fabric.has_buffers {
        return MOST_PACKETS;
    }
    let scenario = fabric.scenario;
    let lowest_threshold = fabric
        .distinct_links()
        .map(|link| fabric.thresholds(link))
        .map(|limits| limits.buffer.min(limits.pause))
        .fold(f64::INFINITY, f64::min);
    let bytes = lowest_threshold / CHUNKS_PER_THRESHOLD;
    ((bytes / scenario.transport.mtu.0 as f64) as u64).clamp(1, MOST_PACKETS)
}
