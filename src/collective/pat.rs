//! Parallel aggregated trees: all-gather and reduce-scatter in as many rounds as the members take
//! doublings.
//!
//! An all-gather sends farthest first, so the most data goes to the nearest member. A
//! reduce-scatter is the same backwards.

use super::schedule::{Need, Pieces, Stream, StreamShape};
use super::span::{Cut, Span};
use super::{Call, Choice, Lane, Merge, Schedule};
use crate::scenario::Op;

pub(super) fn build(schedule: &mut Schedule, call: Call, choice: Choice) {
    let members = schedule.members;
    let gathers = call.op == Op::AllGather;
    let rounds = members.next_power_of_two().ilog2();
    let mut distances: Vec<u32> = (0..rounds).map(|round| 1 << round).collect();
    if gathers {
        distances.reverse();
    }
    for channel in 0..choice.channels {
        let cut = Cut {
            span: Span::whole(call.size),
            part: channel,
            parts: choice.channels,
        };
        // For each member, the latest stream that it has received and the latest that it has sent.
        let mut earlier: Vec<Vec<Need>> = vec![Vec::new(); members as usize];
        for &distance in &distances {
            let count = (members - distance).div_ceil(2 * distance);
            let mut latest = vec![Vec::new(); members as usize];
            for from in 0..members {
                let (to, first_block, merge) = if gathers {
                    ((from + distance) % members, from, Merge::Copy)
                } else {
                    let to = (from + members - distance) % members;
                    (to, to, Merge::Add)
                };
                let pieces = Pieces::Blocks {
                    to,
                    cut,
                    first_block,
                    stride: 2 * distance,
                    merge,
                };
                let mut stream = Stream::new(from, Lane::of_channel(channel), count, pieces);
                stream.shape = StreamShape::Pipeline {
                    slices: count,
                    depth: 1,
                };
                let id = schedule.add(stream.needing(earlier[from as usize].iter().copied()));
                latest[from as usize].push(Need::after(id, count));
                latest[to as usize].push(Need::after(id, count));
            }
            earlier = latest;
        }
    }
    schedule.step_messages = members;
}
