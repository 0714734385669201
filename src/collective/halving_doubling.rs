//! Recursive halving, then recursive doubling: the bytes of a ring in a logarithmic number of
//! steps.
//!
//! Beyond a power of two, pairs of members fold into one first, and unfold at the end. The
//! members that are left to exchange data are called peers.

use super::schedule::{Need, Stream};
use super::span::Span;
use super::{Call, Layout, Merge, Schedule};
use crate::scenario::Op;

/// Which members exchange data, and where their shares lie in the buffer.
struct Peers {
    op: Op,
    buffer: Span,
    /// All members, island by island.
    order: Vec<u32>,
    rounds: u32,
    count: u32,
    /// The first so many peers each stand for a folded pair of members.
    pairs: u32,
    /// For each slot in the buffer, how many members' shares come before it.
    shares_before: Vec<u32>,
}

impl Peers {
    fn new(layout: &Layout, call: Call) -> Self {
        let rounds = layout.members().ilog2();
        let count = 1 << rounds;
        let mut peers = Self {
            op: call.op,
            buffer: Span::whole(call.size),
            order: layout.island_order(),
            rounds,
            count,
            pairs: layout.members() - count,
            shares_before: vec![0],
        };
        let mut shares = 0;
        for slot in 0..count {
            // Reversing bits is its own inverse.
            let peer = peers.slot(slot);
            shares += if peer < peers.pairs { 2 } else { 1 };
            peers.shares_before.push(shares);
        }
        peers
    }

    fn members(&self) -> u32 {
        self.order.len() as u32
    }

    fn member(&self, peer: u32) -> u32 {
        self.order[(peer + peer.min(self.pairs)) as usize]
    }

    /// The other member of a peer's pair.
    fn folded_member(&self, peer: u32) -> u32 {
        debug_assert!(peer < self.pairs);
        self.order[2 * peer as usize + 1]
    }

    /// The largest exchange is with the nearest peer, so shares lie in the buffer in the order of
    /// reversed bits.
    fn slot(&self, peer: u32) -> u32 {
        peer.reverse_bits() >> (32 - self.rounds)
    }

    /// The part of the buffer that a peer is left with after a round of halving.
    fn held_after(&self, peer: u32, round: u32) -> Span {
        let slots = self.count >> (round + 1);
        let start = self.slot(peer) / slots * slots;
        let end = start + slots;
        if self.op == Op::AllReduce {
            return self.buffer.parts(start..end, self.count);
        }
        let shares = self.shares_before[start as usize]..self.shares_before[end as usize];
        self.buffer.parts(shares, self.members())
    }

    /// The share of the other member of a peer's pair.
    fn folded_share(&self, peer: u32) -> Span {
        let own_share = self.shares_before[self.slot(peer) as usize];
        self.buffer.part(own_share + 1, self.members())
    }
}

pub(super) fn build(schedule: &mut Schedule, layout: &Layout, call: Call) {
    let peers = Peers::new(layout, call);
    // For each peer, a wait for every message that has been sent to it so far.
    let mut received: Vec<Vec<Need>> = vec![Vec::new(); peers.count as usize];

    for peer in 0..peers.pairs {
        let from = peers.folded_member(peer);
        let to = peers.member(peer);
        let fold = if call.op == Op::AllGather {
            Stream::once(from, to, peers.folded_share(peer), Merge::Copy)
        } else {
            Stream::once(from, to, peers.buffer, Merge::Add)
        };
        received[peer as usize].push(Need::after(schedule.add(fold), 1));
    }
    if call.op != Op::AllGather {
        for round in 0..peers.rounds {
            add_round(schedule, &peers, round, Merge::Add, &mut received);
        }
    }
    if call.op != Op::ReduceScatter {
        for round in (0..peers.rounds).rev() {
            add_round(schedule, &peers, round, Merge::Copy, &mut received);
        }
    }
    for peer in 0..peers.pairs {
        let span = if call.op == Op::ReduceScatter {
            peers.folded_share(peer)
        } else {
            peers.buffer
        };
        let unfold = Stream::once(
            peers.member(peer),
            peers.folded_member(peer),
            span,
            Merge::Copy,
        );
        schedule.add(unfold.needing(received[peer as usize].iter().copied()));
    }
}

/// Adds an exchange between every peer and its partner. Halving adds, and doubling copies.
fn add_round(
    schedule: &mut Schedule,
    peers: &Peers,
    round: u32,
    merge: Merge,
    received: &mut [Vec<Need>],
) {
    let first_stream = schedule.next_stream();
    let partner_of = |peer: u32| peer ^ (1 << round);
    for peer in 0..peers.count {
        let partner = partner_of(peer);
        let span = match merge {
            Merge::Add => peers.held_after(partner, round),
            Merge::Copy => peers.held_after(peer, round),
        };
        let mut stream = Stream::once(peers.member(peer), peers.member(partner), span, merge);
        // An exchange starts when both sides have finished the one before.
        for side in [peer, partner] {
            if let Some(&last) = received[side as usize].last() {
                stream.needs.push(last);
            }
        }
        schedule.add(stream);
    }
    for peer in 0..peers.count {
        received[peer as usize].push(Need::after(first_stream + partner_of(peer), 1));
    }
}
