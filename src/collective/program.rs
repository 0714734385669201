//! The streams and the load of an algorithm that a user has written.

use super::schedule::{Need, Stream, StreamShape};
use super::span::Span;
use super::{Call, Layout, Load, Merge, Schedule};
use crate::scenario::Program;

/// MSCCL runs the whole program on one tile of each chunk after another, so its steps overlap. A
/// tile is about half of a channel's buffer.
const TILE_BYTES: u64 = 2 << 20;
/// More tiles than this change the time by under 2% for each step of the longest chain.
const MOST_TILES: u64 = 64;

pub(super) fn build(schedule: &mut Schedule, program: &Program, call: Call) {
    let chunk_bytes = call.size as f64 / f64::from(program.chunks);
    let slices = (chunk_bytes as u64)
        .div_ceil(TILE_BYTES)
        .clamp(1, MOST_TILES) as u32;
    let depth = program.depth();
    for send in &program.sends {
        let span = Span::whole((chunk_bytes * f64::from(send.chunks)).ceil() as u64);
        let stream = Stream {
            count: slices,
            shape: StreamShape::Pipeline { slices, depth },
            ..Stream::once(send.from, send.to, span, Merge::Copy)
        };
        schedule.add(stream.needing(send.after.iter().map(|&earlier| Need::follows(earlier, 0))));
    }
}

pub(super) fn load(layout: &Layout, program: &Program) -> Load {
    // Each list has what a member sends, and then what it receives.
    let mut inner = vec![[0.0; 2]; program.ranks as usize];
    let mut outer = inner.clone();
    for send in &program.sends {
        let is_inner = std::ptr::eq(layout.island(send.from), layout.island(send.to));
        let bytes = if is_inner { &mut inner } else { &mut outer };
        let share = f64::from(send.chunks) / f64::from(program.chunks);
        bytes[send.from as usize][0] += share;
        bytes[send.to as usize][1] += share;
    }
    let busiest = |bytes: Vec<[f64; 2]>| bytes.into_iter().flatten().fold(0.0, f64::max);
    let depth = f64::from(program.depth());
    let outer_hops = depth * f64::from(layout.islands.len() > 1);
    Load {
        inner_bytes: busiest(inner),
        // A member sends through its own NIC, whatever the others do with theirs.
        outer_bytes: busiest(outer) * f64::from(layout.largest_island()),
        inner_hops: depth - outer_hops,
        outer_hops,
        is_serial: false,
    }
}
