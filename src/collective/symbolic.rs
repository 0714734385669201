//! Runs schedules on symbolic data, in random orders, and checks that every rank ends with exactly
//! the right terms.

use super::{Call, Layout, Merge, Schedule, bundled_schedule, choose};
use crate::event::Key;
use crate::fabric::Fabric;
use crate::scenario::{Algorithm, Op, Scenario};
use proptest::prelude::*;
use std::collections::VecDeque;

/// For each byte of a buffer, the members whose inputs it is the sum of. A term that is added
/// twice appears twice.
type Buffer = Vec<Vec<u32>>;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Delivery {
    from: u32,
    to: u32,
    start: u64,
    len: u64,
}

/// Returns each member's buffer, and every delivery.
fn execute(schedule: &Schedule, size: u64, mut key: Key) -> (Vec<Buffer>, Vec<Delivery>) {
    let input = |actor: u32| {
        let terms = if actor < schedule.members {
            vec![actor]
        } else {
            Vec::new()
        };
        vec![terms; size as usize]
    };
    let mut buffers: Vec<Buffer> = (0..schedule.actors()).map(input).collect();
    let mut counters = vec![0; schedule.counters()];
    let mut sent = vec![0; schedule.streams.len()];
    let mut under_way = vec![VecDeque::new(); sent.len()];
    let mut deliveries = Vec::new();
    loop {
        for (id, stream) in schedule.streams.iter().enumerate() {
            let is_ready = |message: u32| {
                stream
                    .needs
                    .iter()
                    .all(|need| need.is_met(message, &counters))
            };
            while sent[id] < stream.count && is_ready(sent[id]) {
                let piece = schedule.piece(stream, sent[id]);
                let range = piece.span.start as usize..(piece.span.start + piece.span.len) as usize;
                under_way[id].push_back((piece, buffers[stream.from as usize][range].to_vec()));
                sent[id] += 1;
            }
        }
        let busy: Vec<usize> = (0..sent.len())
            .filter(|&id| !under_way[id].is_empty())
            .collect();
        key = key.with(1u32);
        let Some(&id) = busy.get(key.below(busy.len())) else {
            break;
        };
        let (piece, data) = under_way[id].pop_front().unwrap();
        let stream = &schedule.streams[id];
        assert_ne!(stream.from, piece.to);
        let target = &mut buffers[piece.to as usize][piece.span.start as usize..];
        for (held, terms) in target.iter_mut().zip(data) {
            match piece.merge {
                Merge::Add => held.extend(terms),
                Merge::Copy => *held = terms,
            }
            held.sort_unstable();
        }
        counters[id] += 1;
        if let Some(inbox) = stream.inbox {
            counters[(inbox + piece.to) as usize] += 1;
        }
        deliveries.push(Delivery {
            from: stream.from,
            to: piece.to,
            start: piece.span.start,
            len: piece.span.len,
        });
    }
    for (stream, sent) in schedule.streams.iter().zip(sent) {
        assert_eq!(sent, stream.count, "the schedule is stuck");
    }
    buffers.truncate(schedule.members as usize);
    (buffers, deliveries)
}

fn check(schedule: &Schedule, Call { op, size, .. }: Call, slices: u32, key: Key) {
    let members = schedule.members;
    let (buffers, mut deliveries) = execute(schedule, size, key);
    let everyone: Vec<u32> = (0..members).collect();
    let count = |member: u32, terms: &[u32]| {
        buffers[member as usize]
            .iter()
            .filter(|held| *held == terms)
            .count() as u64
    };
    // Each slice may round a member's share down by a byte.
    let least_share = (size / u64::from(members)).saturating_sub(slices.into());
    deliveries.sort_unstable();
    match op {
        Op::AllReduce => assert!(
            everyone
                .iter()
                .all(|&member| count(member, &everyone) == size)
        ),
        Op::Reduce => assert_eq!(count(0, &everyone), size),
        Op::Broadcast => assert!(everyone.iter().all(|&member| count(member, &[0]) == size)),
        Op::ReduceScatter => {
            assert!(
                (0..size as usize)
                    .all(|byte| buffers.iter().any(|buffer| buffer[byte] == everyone))
            );
            assert!(
                everyone
                    .iter()
                    .all(|&member| count(member, &everyone) >= least_share)
            );
        }
        Op::AllGather => {
            assert!(
                buffers.iter().all(|buffer| *buffer == buffers[0])
                    && buffers[0].iter().all(|terms| terms.len() == 1)
            );
            assert!(
                everyone
                    .iter()
                    .all(|&member| count(0, &[member]) >= least_share)
            );
        }
        Op::SendRecv => {
            let mut expected = Vec::new();
            for from in 0..members {
                let to = (from + 1) % members;
                if to != from {
                    expected.push(Delivery {
                        from,
                        to,
                        start: 0,
                        len: size,
                    });
                }
            }
            assert_eq!(deliveries, expected);
        }
        Op::AllToAll => {
            let start_of = |to: u32| {
                u64::from(to) * (size / u64::from(members))
                    + u64::from(to).min(size % u64::from(members))
            };
            let mut expected = Vec::new();
            for from in 0..members {
                for to in (0..members).filter(|&to| to != from) {
                    let start = start_of(to);
                    let len = start_of(to + 1) - start;
                    expected.push(Delivery {
                        from,
                        to,
                        start,
                        len,
                    });
                }
            }
            assert_eq!(deliveries, expected);
        }
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded(60))]

    #[test]
    fn every_algorithm_gives_every_rank_the_right_terms(
        (nodes, gpus, nics) in (1..8u32, 1..6u32, 1..5u32),
        scale_up in prop::sample::select(vec!["switch", "switch", "mesh", "none"]),
        copies in 1..4u32,
        (pxn, absent, seed) in any::<(bool, u64, u64)>(),
        (size, slices, loops) in (prop_oneof![Just(0), 1..400u64], 1..4u32, 1..3u32),
    ) {
        let scenario: Scenario = toml::from_str(&format!(
            "[node]
            gpus = {gpus}
            nics = {nics}
            nic_bandwidth = '1GB/s'
            scale_up = '{scale_up}'
            scale_up_bandwidth = '9GB/s'
            [fabric]
            kind = 'fat-tree'
            nodes = {nodes}
            leaf_downlinks = 3
            pod_leaves = 2
            [library]
            pxn = {pxn}"
        )).unwrap();
        let fabric = Fabric::new(&scenario).unwrap();
        let is_present =
            |rank: &u32| *rank == 0 || seed % 2 == 0 || !(absent >> rank).is_multiple_of(4);
        let mut ranks: Vec<u32> = (0..nodes * gpus).filter(is_present).collect();
        if seed % 3 == 0 {
            ranks.sort_by_key(|&rank| Key(seed).with(rank).0);
        }
        let layout = Layout::new(&scenario, &fabric.topology, ranks).unwrap();
        let slots = if pxn { Some(1) } else { None };
        for &op in Op::ALL.iter() {
            // A user's schedule is proved when its file is read.
            for &algorithm in Algorithm::ALL.iter().filter(|&&one| one != Algorithm::Schedule) {
                let call = Call { op, size, algorithm, barrier: false };
                let Ok(choice) = choose(&fabric, &layout, call) else {
                    let needs_hubs = matches!(algorithm, Algorithm::Nvls | Algorithm::NvlsTree);
                    prop_assert!(!algorithm.does(op) || needs_hubs || algorithm == Algorithm::Pat);
                    continue;
                };
                let slices = if op == Op::SendRecv { 1 } else { slices };
                let choice = super::Choice { slices, loops, slots, ..choice };
                let mut schedule = bundled_schedule(&fabric.topology, &layout, call, choice).unwrap();
                // The checks of these two expect one delivery for each pair of ranks.
                if !matches!(op, Op::SendRecv | Op::AllToAll) {
                    schedule.unbundle(copies, size);
                }
                check(&schedule, call, slices, Key(seed));
            }
        }
    }
}
