//! How NCCL cuts a call into chunks, which are what one channel moves at a time (`enqueue.cc`).

use super::tables::{GB_PER_S, GenerationTable, ProtocolTable, SLOTS};
use super::{Communicator, Method, releases};
use crate::collective::{Call, Choice};
use crate::scenario::{Algorithm, Cpu, Generation, Protocol};

const KIB: f64 = 1024.0;
pub(super) const NVLS_CHUNK: f64 = 128.0 * KIB;
/// This keeps counts of slices and loops within 32 bits.
const MOST_PIECES: f64 = 1e9;
/// A Simple ring's chunk fills this many slots, and goes in two slices (`include/collectives.h`).
const SLOTS_PER_RING_CHUNK: f64 = 4.0;

/// Some rounds, in each of which every channel moves one chunk.
#[derive(Debug, Clone, Copy)]
pub(super) struct Rounds {
    pub(super) count: u32,
    pub(super) chunk_bytes: f64,
}

/// How NVLS runs on a communicator (`transport/nvls.cc`).
pub(super) struct Nvls {
    pub(super) channels: u32,
    chunk_bytes: f64,
    tree_chunk_bytes: f64,
}

impl Communicator<'_> {
    /// A connection's buffer, with the protocol's flags.
    pub(super) fn buffer_bytes(self, protocol: Protocol) -> f64 {
        match self.scenario().library.restrictions.buffer {
            Some(bytes) if protocol == Protocol::Simple => bytes.into(),
            _ => ProtocolTable::of(protocol).buffer_bytes,
        }
    }

    /// The payload of one of a buffer's slots.
    pub(super) fn slot_bytes(self, protocol: Protocol) -> f64 {
        self.buffer_bytes(protocol) / f64::from(SLOTS) * ProtocolTable::of(protocol).payload_share
    }

    pub(super) fn nvls(self) -> Nvls {
        let generation = self.tuning().generation;
        let restrictions = &self.scenario().library.restrictions;
        let mut channels =
            GenerationTable::of(generation).nvls_channels[usize::from(self.nodes() > 1)];
        let mut tuned_chunk = None;
        if generation == Some(Generation::Blackwell)
            && self.nodes() > 1
            && self.is_at_least(releases::TUNED_NVLS_TREE)
            && let Some((tuned_channels, chunk_kib)) = self.tuned_nvls_tree()
        {
            channels = tuned_channels;
            tuned_chunk = Some(chunk_kib * KIB);
        }
        let usual_chunk = tuned_chunk.map_or(NVLS_CHUNK, |chunk| chunk.max(NVLS_CHUNK));
        let chunk_bytes = restrictions.nvls_chunk.map_or(usual_chunk, f64::from);
        let usual_tree_chunk = if self.nodes() >= 4 {
            64.0 * KIB
        } else {
            chunk_bytes
        };
        let tree_chunk = restrictions.nvls_tree_chunk.map(f64::from).or(tuned_chunk);
        Nvls {
            channels,
            chunk_bytes,
            tree_chunk_bytes: tree_chunk.unwrap_or(usual_tree_chunk).min(chunk_bytes),
        }
    }

    /// The channels of Blackwell's NVLS tree and its chunk in KiB, by the NICs and the GPUs of a
    /// node. Slow NICs have no such rule.
    fn tuned_nvls_tree(self) -> Option<(u32, f64)> {
        let nic_rate = self.layout.outer_rate.0 / f64::from(self.layout.used_nics()) / GB_PER_S;
        let is_fast = nic_rate >= 96.0;
        // On a Grace host the NIC is behind the CPU.
        let is_near = self.tuning().cpu == Cpu::X86;
        Some(match (self.nodes(), self.layout.smallest_island()) {
            _ if nic_rate < 48.0 => return None,
            (2, ..=4) => (32, 256.0),
            (2, 16..) => (32, 64.0),
            (2, ..=8) if is_near && !is_fast => (32, 64.0),
            (2, _) => (32, 128.0),
            (_, ..=8) if is_fast => (24, 256.0),
            (_, ..32) if is_fast => (32, 128.0),
            _ if is_fast => (32, 64.0),
            _ if is_near => (24, 64.0),
            _ => (24, 128.0),
        })
    }
}

/// Halves a chunk down to `least` while the bytes of one channel make fewer than `rounds` of them.
fn shrink(chunk: &mut f64, channel_bytes: f64, rounds: f64, least: f64) {
    while *chunk > least && channel_bytes / *chunk < rounds {
        *chunk /= 2.0;
    }
}

fn rounds_of(channel_bytes: f64, largest_chunk: f64) -> Rounds {
    let count = (channel_bytes / largest_chunk).ceil();
    let count = count.clamp(1.0, MOST_PIECES);
    Rounds {
        count: count as u32,
        chunk_bytes: channel_bytes / count,
    }
}

/// How often a ring runs all its steps.
pub(super) fn of_ring(communicator: Communicator<'_>, call: Call, method: Method) -> Rounds {
    let mut chunk = communicator.slot_bytes(method.protocol);
    if method.protocol == Protocol::Simple {
        chunk *= SLOTS_PER_RING_CHUNK;
    }
    let block = call.size as f64 / communicator.ranks();
    rounds_of(
        block / f64::from(communicator.active_channels(call, method)),
        chunk,
    )
}

/// The slices of a tree or a chain.
pub(super) fn of_pipeline(
    communicator: Communicator<'_>,
    call: Call,
    method: Method,
    choice: Choice,
) -> Rounds {
    if choice.reduces_in_hubs {
        return of_nvls(communicator, call, method);
    }
    let bytes = call.size as f64 / f64::from(communicator.active_channels(call, method));
    let mut chunk = communicator.slot_bytes(method.protocol);
    let is_tree = method.algorithm == Algorithm::Tree;
    let keeps_whole_slots =
        is_tree && communicator.nodes() > 1 && communicator.is_at_least(releases::FULL_TREE_CHUNKS);
    if is_tree && method.protocol == Protocol::Ll128 {
        let width = communicator.ranks_per_node();
        let steps = 1.0 + f64::from(communicator.nodes().ilog2()) + 0.1 * width;
        shrink(&mut chunk, bytes, 64.0 * steps / width, 128.0 * KIB);
        shrink(&mut chunk, bytes, 16.0 * steps / width, 32.0 * KIB);
    } else if !keeps_whole_slots {
        // Older trees did this. A chain passes data on as it comes, which is much the same.
        let depth = f64::from(choice.depth);
        shrink(&mut chunk, bytes, 4.0 * depth, 128.0 * KIB);
        shrink(&mut chunk, bytes, 2.0 * depth, 64.0 * KIB);
        shrink(&mut chunk, bytes, depth, 32.0 * KIB);
    }
    rounds_of(bytes, chunk)
}

fn of_nvls(communicator: Communicator<'_>, call: Call, method: Method) -> Rounds {
    let nvls = communicator.nvls();
    let bytes = call.size as f64 / f64::from(nvls.channels * communicator.nvls_heads());
    let mut chunk = nvls.chunk_bytes;
    if method.algorithm == Algorithm::NvlsTree {
        chunk = nvls.tree_chunk_bytes;
        shrink(&mut chunk, bytes, 32.0, 256.0 * KIB);
        shrink(&mut chunk, bytes, 16.0, 128.0 * KIB);
        shrink(&mut chunk, bytes, 4.0, 64.0 * KIB);
        shrink(&mut chunk, bytes, 1.0, 32.0 * KIB);
    } else {
        shrink(&mut chunk, bytes, 64.0, 64.0 * KIB);
        shrink(&mut chunk, bytes, 8.0, 32.0 * KIB);
        shrink(&mut chunk, bytes, 2.0, 16.0 * KIB);
    }
    rounds_of(bytes, chunk)
}
