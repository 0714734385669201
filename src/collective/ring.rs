//! Rings, one per channel, and the chains that broadcast and reduce make of them.

use super::schedule::{Need, Pieces, RingBlocks, Stream, StreamShape};
use super::span::{Cut, Span};
use super::{Call, Choice, Lane, Layout, Merge, Schedule};
use crate::scenario::Op;
use std::rc::Rc;

/// One ring, and the data that it works on.
pub(super) struct Ring {
    pub(super) op: Op,
    pub(super) lane: Lane,
    /// Each of these members sends to the next, and the last to the first.
    pub(super) order: Vec<u32>,
    /// The member at position `i` ends a reduce-scatter with `blocks[i]`, and starts an all-gather
    /// with it.
    pub(super) blocks: Vec<Span>,
}

pub(super) fn build(schedule: &mut Schedule, layout: &Layout, call: Call, choice: Choice) {
    let buffer = Span::whole(call.size);
    for channel in 0..choice.channels {
        let order = order(layout, channel, choice.alternates);
        let first_stream = schedule.streams.len();
        if matches!(call.op, Op::Broadcast | Op::Reduce) {
            add_chain(schedule, order, channel, call, choice);
        } else {
            let block = |&member: &u32| {
                buffer
                    .part(member, layout.members())
                    .part(channel, choice.channels)
            };
            let blocks = order.iter().map(block).collect();
            let ring = Ring {
                op: call.op,
                lane: Lane::of_channel(channel),
                order,
                blocks,
            };
            add_ring(schedule, ring, choice);
        }
        if choice.alternates {
            for stream in &mut schedule.streams[first_stream..] {
                let entered = stream
                    .fixed_receiver()
                    .map_or(0, |to| layout.island_index(to));
                stream.lane = alternating_lane(channel, entered as usize);
            }
        }
    }
}

/// Opens a ring into a pipeline, which starts at the root to broadcast and ends there to reduce.
fn add_chain(
    schedule: &mut Schedule,
    mut order: Vec<u32>,
    channel: u32,
    call: Call,
    choice: Choice,
) {
    let root = order.iter().position(|&member| member == 0).unwrap_or(0);
    let is_reduce = call.op == Op::Reduce;
    order.rotate_left(if is_reduce { root + 1 } else { root });
    let merge = if is_reduce { Merge::Add } else { Merge::Copy };
    let cut = Cut {
        span: Span::whole(call.size),
        part: channel,
        parts: choice.channels,
    };
    let mut input = None;
    for pair in order.windows(2) {
        let pieces = Pieces::Slices {
            to: pair[1],
            cut,
            merge,
        };
        let stream = Stream::new(pair[0], Lane::of_channel(channel), choice.slices, pieces);
        let id = schedule.add_pipelined(stream.needing(input), choice);
        input = Some(Need::follows(id, 0));
    }
}

/// The lane by which an alternating ring enters an island. Odd islands take the NIC before the
/// ring's own, so that the ring leaves every island from its last member and stays on a rail.
fn alternating_lane(channel: u32, island: usize) -> Lane {
    match island % 2 {
        0 => Lane::of_channel(channel),
        _ => Lane::alternated(channel),
    }
}

/// The members in a channel's order. It enters each island at its gate, and visits every member
/// there.
pub(crate) fn order(layout: &Layout, channel: u32, alternates: bool) -> Vec<u32> {
    let mut order = Vec::with_capacity(layout.ranks.len());
    for (index, island) in layout.islands.iter().enumerate() {
        let next = (index + 1) % layout.islands.len();
        let member_at = |entered: usize| match island.gate_of(alternating_lane(channel, entered)) {
            Some(gate) if alternates => gate.member,
            _ => island.entry(channel),
        };
        let entry = member_at(index);
        let exit = member_at(next);
        let mut members = island.order_from(channel, entry);
        if alternates && index % 2 == 1 {
            members[1..].reverse();
        }
        if exit != entry {
            // The sort is stable, so it only moves the exit to the end.
            members.sort_by_key(|&member| member == exit);
        }
        order.extend(members);
    }
    order
}

/// Adds a stream for each member of a ring.
pub(super) fn add_ring(schedule: &mut Schedule, ring: Ring, choice: Choice) {
    let Ring {
        op,
        lane,
        order,
        blocks,
    } = ring;
    debug_assert_eq!(order.len(), blocks.len());
    let members = order.len() as u32;
    let first_stream = schedule.next_stream();
    let adding_steps = if op == Op::AllGather { 0 } else { members - 1 };
    let steps = if op == Op::AllReduce {
        2 * (members - 1)
    } else {
        members - 1
    };
    let slices = choice.slices;
    // A stream's count of messages must fit in 32 bits.
    let loops = choice.loops.min(u32::MAX / steps / slices);
    let blocks = Rc::new(RingBlocks {
        blocks,
        steps,
        adding_steps,
        loops,
        slices,
    });
    for (position, &from) in (0..).zip(&order) {
        let previous = (position + members - 1) % members;
        let next = (position + 1) % members;
        let pieces = Pieces::Ring {
            to: order[next as usize],
            first_block: if op == Op::AllGather {
                position
            } else {
                previous
            },
            ring: Rc::clone(&blocks),
        };
        let mut stream = Stream::new(from, lane, loops * steps * slices, pieces);
        stream.shape = StreamShape::Ring { slices };
        stream
            .needs
            .push(Need::follows(first_stream + previous, slices));
        schedule.add(stream);
    }
    schedule.step_messages = slices;
}
