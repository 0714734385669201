//! Rings, one per channel, and the chains that broadcast and reduce make of them.

use super::layout::Island;
use super::schedule::{Cut, Need, Pieces, RingBlocks, Span, Stream, StreamShape};
use super::{Call, Choice, Lane, Layout, Merge, Schedule};
use crate::scenario::Op;
use std::rc::Rc;

pub(super) fn build(schedule: &mut Schedule, layout: &Layout, call: Call, choice: Choice) {
    let buffer = Span::whole(call.size);
    for channel in 0..choice.channels {
        let (mut order, first) = (order(layout, channel), schedule.streams.len());
        let lane = Lane::Channel(channel);
        if matches!(call.op, Op::Broadcast | Op::Reduce) {
            let root = order.iter().position(|&member| member == 0).unwrap_or(0);
            order.rotate_left(root + usize::from(call.op == Op::Reduce));
            let merge = if call.op == Op::Reduce {
                Merge::Add
            } else {
                Merge::Copy
            };
            let (cut, mut before) = (
                Cut {
                    span: buffer,
                    part: channel,
                    parts: choice.channels,
                },
                None,
            );
            for pair in order.windows(2) {
                let stream = Stream::new(
                    pair[0],
                    lane,
                    choice.slices,
                    Pieces::Slices {
                        to: pair[1],
                        cut,
                        merge,
                    },
                );
                before = Some(Need::follows(
                    schedule.add_pipelined(stream.needing(before), choice),
                    0,
                ));
            }
        } else {
            let block = |&member: &u32| {
                buffer
                    .part(member, layout.members())
                    .part(channel, choice.channels)
            };
            add_ring(
                schedule,
                &order,
                lane,
                call.op,
                order.iter().map(block).collect(),
                choice,
            );
        }
        for stream in schedule.streams[first..]
            .iter_mut()
            .filter(|_| alternates(layout))
        {
            let entered = stream
                .fixed_receiver()
                .map_or(0, |to| layout.island_index(to));
            stream.lane = Lane::Channel(channel ^ (entered % 2));
        }
    }
}

/// Without PXN a ring cannot leave an island by the NIC that it came in by. As in NCCL, pairs of channels then swap
/// NICs at every island, which keeps each hop on a rail.
fn alternates(layout: &Layout) -> bool {
    let has_pairs = |island: &Island| {
        island
            .gates
            .chunks(2)
            .all(|pair| matches!(pair, [a, b] if a.member != b.member))
            && island.cycles.is_scale_up
    };
    !layout.pxn && layout.islands.len() > 1 && layout.islands.iter().all(has_pairs)
}

/// A channel enters each island at its gate, and visits every member there.
pub(crate) fn order(layout: &Layout, channel: u32) -> Vec<u32> {
    let (alternates, islands) = (alternates(layout), layout.islands.len() as u32);
    let visit = |(index, island): (u32, &Island)| {
        let gate_at =
            |index: u32| island.entry(channel ^ (index % islands % 2 * u32::from(alternates)));
        let (entry, exit) = (gate_at(index), gate_at(index + 1));
        let mut order = island.order_from(channel, entry);
        order.sort_by_key(|&member| member == exit && exit != entry);
        order
    };
    (0..).zip(&layout.islands).flat_map(visit).collect()
}

/// The member at position `i` ends a reduce-scatter with `blocks[i]`, and starts an all-gather with it.
pub(super) fn add_ring(
    schedule: &mut Schedule,
    order: &[u32],
    lane: Lane,
    op: Op,
    blocks: Vec<Span>,
    choice: Choice,
) {
    let (members, first) = (order.len() as u32, schedule.next_stream());
    let adding_steps = if op == Op::AllGather { 0 } else { members - 1 };
    let steps = if op == Op::AllReduce {
        2 * (members - 1)
    } else {
        members - 1
    };
    let (slices, loops) = (
        choice.slices,
        choice.loops.min(u32::MAX / steps / choice.slices),
    );
    let ring = Rc::new(RingBlocks {
        blocks,
        steps,
        adding_steps,
        loops,
        slices,
    });
    for (position, &from) in (0..).zip(order) {
        let before = (position + members - 1) % members;
        let first_block = if op == Op::AllGather {
            position
        } else {
            before
        };
        let pieces = Pieces::Ring {
            to: order[((position + 1) % members) as usize],
            first_block,
            ring: Rc::clone(&ring),
        };
        let stream = Stream::new(from, lane, loops * steps * slices, pieces)
            .needing([Need::follows(first + before, slices)]);
        schedule.add(Stream {
            shape: StreamShape::Ring { slices },
            ..stream
        });
    }
    schedule.step_messages = slices;
}
