//! Recursive halving, then recursive doubling: the bytes of a ring in a logarithmic number of steps.
//!
//! Beyond a power of two, pairs of members fold into one first, and unfold at the end.

use super::schedule::{Need, Span, Stream};
use super::{Call, Layout, Merge, Schedule};
use crate::scenario::Op;
use std::ops::Range;

pub(super) fn build(schedule: &mut Schedule, layout: &Layout, call: Call) {
    let (members, buffer) = (layout.members(), Span::whole(call.size));
    let (rounds, order) = (members.ilog2(), layout.island_order());
    let (players, pairs) = (1 << rounds, members - (1 << rounds));
    let member = |player: u32| order[(player + player.min(pairs)) as usize];
    let folded = |player: u32| (player < pairs).then(|| order[2 * player as usize + 1]);
    // The largest exchange is with the nearest player, so shares lie in the buffer in the order of reversed bits.
    let slot = |player: u32| player.reverse_bits() >> (32 - rounds);
    let mut first_shares = vec![0];
    for player in (0..players).map(slot) {
        first_shares.push(first_shares[first_shares.len() - 1] + 1 + u32::from(player < pairs));
    }
    let shares = |slots: Range<u32>| match call.op {
        Op::AllReduce => buffer.parts(slots, players),
        _ => buffer.parts(
            first_shares[slots.start as usize]..first_shares[slots.end as usize],
            members,
        ),
    };
    let held_after = |player: u32, round: u32| {
        let width = players >> (round + 1);
        shares(slot(player) / width * width..(slot(player) / width + 1) * width)
    };
    let folded_share = |player: u32| buffer.part(first_shares[slot(player) as usize] + 1, members);
    let mut received: Vec<Vec<Need>> = vec![Vec::new(); players as usize];

    for (player, from) in (0..pairs).filter_map(|player| Some((player, folded(player)?))) {
        let (span, merge) = if call.op == Op::AllGather {
            (folded_share(player), Merge::Copy)
        } else {
            (buffer, Merge::Add)
        };
        received[player as usize].push(Need::after(
            schedule.add(Stream::once(from, member(player), span, merge)),
            1,
        ));
    }
    let halving = (0..rounds)
        .filter(|_| call.op != Op::AllGather)
        .map(|round| (round, Merge::Add));
    let doubling = (0..rounds)
        .rev()
        .filter(|_| call.op != Op::ReduceScatter)
        .map(|round| (round, Merge::Copy));
    for (round, merge) in halving.chain(doubling) {
        let first = schedule.next_stream();
        for player in 0..players {
            let partner = player ^ (1 << round);
            let span = held_after(if merge == Merge::Add { partner } else { player }, round);
            // An exchange starts when both sides have finished the one before.
            let ready = [player, partner].map(|side| received[side as usize].last().copied());
            schedule.add(
                Stream::once(member(player), member(partner), span, merge)
                    .needing(ready.into_iter().flatten()),
            );
        }
        (0..players).for_each(|player| {
            received[player as usize].push(Need::after(first + (player ^ (1 << round)), 1))
        });
    }
    for (player, to) in (0..pairs).filter_map(|player| Some((player, folded(player)?))) {
        let span = if call.op == Op::ReduceScatter {
            folded_share(player)
        } else {
            buffer
        };
        schedule.add(
            Stream::once(member(player), to, span, Merge::Copy)
                .needing(received[player as usize].clone()),
        );
    }
}
