//! Reduce-scatter in each island, all-reduce between the islands on every rail, then all-gather in
//! each island.
//!
//! Members beyond the smallest island's count hand their data to a neighbour first, and get the
//! result from it.

use super::ring::{Ring, add_ring};
use super::schedule::{Need, Stream};
use super::span::Span;
use super::{Call, Choice, Lane, Layout, Merge, Schedule};
use crate::scenario::Op;

pub(super) fn build(schedule: &mut Schedule, layout: &Layout, call: Call, choice: Choice) {
    let buffer = Span::whole(call.size);
    // For each member, a wait for every stream that has been sent to it so far.
    let mut received: Vec<Vec<Need>> = vec![Vec::new(); layout.ranks.len()];
    for (extra, neighbour) in extra_members(layout) {
        let stream = schedule.add(Stream::once(extra, neighbour, buffer, Merge::Add));
        received[neighbour as usize].push(Need::after(stream, 1));
    }
    let phases = [
        rings_within_islands(layout, Op::ReduceScatter, buffer),
        rings_between_islands(layout, choice.channels, buffer),
        rings_within_islands(layout, Op::AllGather, buffer),
    ];
    for rings in phases {
        add_phase(schedule, rings, choice, &mut received);
    }
    for (extra, neighbour) in extra_members(layout) {
        let result = Stream::once(neighbour, extra, buffer, Merge::Copy);
        schedule.add(result.needing(received[neighbour as usize].iter().copied()));
    }
}

/// Each member beyond the smallest island's count, with the neighbour that acts for it.
fn extra_members(layout: &Layout) -> impl Iterator<Item = (u32, u32)> {
    let width = layout.smallest_island() as usize;
    layout.islands.iter().flat_map(move |island| {
        let (active, extra) = island.members.split_at(width);
        extra.iter().copied().zip(active.iter().copied().cycle())
    })
}

fn rings_within_islands(layout: &Layout, op: Op, buffer: Span) -> Vec<Ring> {
    let width = layout.smallest_island();
    // An island's own cycles visit all its members, so one with extra members cannot use them.
    let rank_order: [Vec<u32>; 1] = [(0..width).collect()];
    let mut rings = Vec::new();
    for island in &layout.islands {
        let cycles = if island.members.len() == width as usize {
            &island.cycles.orders[..]
        } else {
            &rank_order[..]
        };
        for (index, positions) in (0..).zip(cycles) {
            let member = |&position: &u32| island.members[position as usize];
            let block = |&position: &u32| {
                buffer
                    .part(position, width)
                    .part(index, cycles.len() as u32)
            };
            rings.push(Ring {
                op,
                lane: Lane::DIRECT,
                order: positions.iter().map(member).collect(),
                blocks: positions.iter().map(block).collect(),
            });
        }
    }
    rings
}

fn rings_between_islands(layout: &Layout, channels: u32, buffer: Span) -> Vec<Ring> {
    let width = layout.smallest_island();
    let islands = layout.islands.len() as u32;
    // A GPU with several NICs spreads its share over them.
    let rings_per_gpu = (channels / width).max(1);
    let count = width * rings_per_gpu;
    let ring = |index: u32| {
        let position = index / rings_per_gpu;
        let span = buffer
            .part(position, width)
            .part(index % rings_per_gpu, rings_per_gpu);
        let members = layout
            .islands
            .iter()
            .map(|island| island.members[position as usize]);
        Ring {
            op: Op::AllReduce,
            lane: Lane::of_channel(index * channels / count),
            order: members.collect(),
            blocks: (0..islands)
                .map(|island| span.part(island, islands))
                .collect(),
        }
    };
    (0..count).map(ring).collect()
}

/// Adds rings whose members first wait for all that earlier phases sent them.
fn add_phase(
    schedule: &mut Schedule,
    rings: Vec<Ring>,
    choice: Choice,
    received: &mut [Vec<Need>],
) {
    let received_before = received.to_vec();
    for ring in rings {
        if ring.order.len() <= 1 {
            continue;
        }
        let first_stream = schedule.next_stream();
        add_ring(schedule, ring, choice);
        for id in first_stream..schedule.next_stream() {
            let stream = &mut schedule.streams[id as usize];
            stream
                .needs
                .extend_from_slice(&received_before[stream.from as usize]);
            let to = stream
                .fixed_receiver()
                .expect("a ring's stream has one receiver");
            received[to as usize].push(Need::after(id, stream.count));
        }
    }
}
