//! Reduce-scatter in each island, all-reduce between the islands on every rail, then all-gather in each island.
//!
//! Members beyond the smallest island's count hand their data to a neighbour first, and get the result from it.

use super::ring::add_ring;
use super::schedule::{Need, Span, Stream};
use super::{Call, Choice, Lane, Layout, Merge, Schedule};
use crate::scenario::Op;

pub(super) fn build(schedule: &mut Schedule, layout: &Layout, call: Call, choice: Choice) {
    let (width, buffer) = (layout.smallest_island(), Span::whole(call.size));
    let mut received: Vec<Vec<Need>> = vec![Vec::new(); layout.ranks.len()];
    let extras = || {
        let islands = layout
            .islands
            .iter()
            .map(|island| island.members.split_at(width as usize));
        islands
            .flat_map(|(active, extra)| extra.iter().copied().zip(active.iter().copied().cycle()))
    };
    for (extra, host) in extras() {
        received[host as usize].push(Need::after(
            schedule.add(Stream::once(extra, host, buffer, Merge::Add)),
            1,
        ));
    }

    let inside = |op: Op| {
        layout.islands.iter().flat_map(move |island| {
            let orders = if island.members.len() == width as usize {
                &island.cycles.orders[..]
            } else {
                &[]
            };
            let count = orders.len().max(1) as u32;
            (0..count).map(move |index| {
                let positions = orders
                    .get(index as usize)
                    .cloned()
                    .unwrap_or_else(|| (0..width).collect());
                let order = positions
                    .iter()
                    .map(|&position| island.members[position as usize])
                    .collect();
                (
                    op,
                    Lane::Direct,
                    order,
                    positions
                        .iter()
                        .map(|&p| buffer.part(p, width).part(index, count))
                        .collect(),
                )
            })
        })
    };
    // A GPU with several NICs spreads its share over them.
    let (islands, lanes) = (
        layout.islands.len() as u32,
        (choice.channels / width).max(1),
    );
    let across = (0..width * lanes).map(|ring| {
        let (position, span) = (
            ring / lanes,
            buffer.part(ring / lanes, width).part(ring % lanes, lanes),
        );
        let order: Vec<u32> = layout
            .islands
            .iter()
            .map(|island| island.members[position as usize])
            .collect();
        let lane = Lane::Channel(ring * choice.channels / (width * lanes));
        (
            Op::AllReduce,
            lane,
            order,
            (0..islands)
                .map(|island| span.part(island, islands))
                .collect::<Vec<_>>(),
        )
    });
    for phase in [
        inside(Op::ReduceScatter).collect(),
        across.collect(),
        inside(Op::AllGather).collect::<Vec<_>>(),
    ] {
        let before = received.clone();
        for (op, lane, order, blocks) in phase
            .into_iter()
            .filter(|(_, _, order, _)| Vec::len(order) > 1)
        {
            let first = schedule.next_stream();
            add_ring(schedule, &order, lane, op, blocks, choice);
            for id in first..schedule.next_stream() {
                let stream = &mut schedule.streams[id as usize];
                stream
                    .needs
                    .extend(before[stream.from as usize].iter().copied());
                received[order[(id - first + 1) as usize % order.len()] as usize]
                    .push(Need::after(id, stream.count));
            }
        }
    }
    for (extra, host) in extras() {
        schedule.add(
            Stream::once(host, extra, buffer, Merge::Copy).needing(received[host as usize].clone()),
        );
    }
}
