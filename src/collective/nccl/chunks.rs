//! How NCCL cuts a call into chunks, which are what one channel moves at a time (`enqueue.cc`).

use super::tables::ProtocolTable;
use super::{Communicator, Method};
use crate::collective::{Call, Choice};
use crate::scenario::{Algorithm, NcclVersion, Protocol};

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
    let mut chunk = ProtocolTable::of(method.protocol).slot_bytes;
    if method.protocol == Protocol::Simple {
        chunk *= SLOTS_PER_RING_CHUNK;
    }
    let block = call.size as f64 / communicator.ranks();
    rounds_of(block / communicator.active_channels(call, method), chunk)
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
    let bytes = call.size as f64 / communicator.active_channels(call, method);
    let mut chunk = ProtocolTable::of(method.protocol).slot_bytes;
    let is_tree = method.algorithm == Algorithm::Tree;
    let keeps_whole_slots = is_tree
        && communicator.nodes() > 1
        && communicator.is_at_least(NcclVersion::FULL_TREE_CHUNKS);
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
    let bytes = call.size as f64 / (communicator.nvls_channels() * communicator.nvls_heads());
    let mut chunk = NVLS_CHUNK;
    if method.algorithm == Algorithm::NvlsTree {
        if communicator.nodes() >= 4 {
            chunk = 64.0 * KIB;
        }
        shrink(&mut chunk, bytes, 4.0, 64.0 * KIB);
        shrink(&mut chunk, bytes, 1.0, 32.0 * KIB);
    } else {
        shrink(&mut chunk, bytes, 64.0, 64.0 * KIB);
        shrink(&mut chunk, bytes, 8.0, 32.0 * KIB);
        shrink(&mut chunk, bytes, 2.0, 16.0 * KIB);
    }
    rounds_of(bytes, chunk)
}
