//! How far one run of a collective has come: who has entered, and which parts may begin.

use super::cost::Shares;
use super::parts::{PartId, Parts};
use crate::collective::Layout;
use crate::engine::{PlanId, Token};
use crate::event::Key;
use crate::units::Instant;
use smallvec::SmallVec;

#[derive(Clone, Copy)]
struct PartState {
    /// The members and earlier parts that it still waits for.
    inputs_left: u32,
    /// When the latest of the others was there.
    ready_at: Instant,
}

#[derive(Clone, Copy)]
struct MemberState {
    /// When its software is ready to send, once it has entered.
    start: Option<Instant>,
    parts_left: u32,
}

pub(super) struct Operation {
    pub(super) plan: PlanId,
    pub(super) key: Key,
    pub(super) token: Token,
    parts: SmallVec<[PartState; 1]>,
    members: SmallVec<[MemberState; 2]>,
    unfinished_members: u32,
    pub(super) delivered_parts: u32,
}

impl Operation {
    pub(super) fn new(plan: PlanId, parts: &Parts, key: Key, token: Token) -> Self {
        let part_states = parts.list.iter().map(|part| PartState {
            inputs_left: part.inputs,
            ready_at: Instant::START,
        });
        let member_states = parts.counts.iter().map(|&parts_left| MemberState {
            start: None,
            parts_left,
        });
        Self {
            plan,
            key,
            token,
            parts: part_states.collect(),
            members: member_states.collect(),
            unfinished_members: parts.counts.len() as u32,
            delivered_parts: 0,
        }
    }

    /// Returns whether the member has nothing to wait for but its own start.
    pub(super) fn enter(&mut self, member: u32, start: Instant) -> bool {
        let state = &mut self.members[member as usize];
        debug_assert!(state.start.is_none(), "a member enters once");
        state.start = Some(start);
        state.parts_left == 0
    }

    /// One of a part's inputs is there at `at`. If it was the last, returns when the part begins.
    pub(super) fn supply(&mut self, part: PartId, at: Instant) -> Option<Instant> {
        let state = &mut self.parts[usize::from(part)];
        state.inputs_left -= 1;
        state.ready_at = state.ready_at.max(at);
        if state.inputs_left > 0 {
            return None;
        }
        Some(state.ready_at)
    }

    /// One of a member's parts is delivered. If that leaves only its start, returns that.
    pub(super) fn deliver_to(&mut self, member: u32) -> Option<Instant> {
        let state = &mut self.members[member as usize];
        state.parts_left -= 1;
        if state.parts_left > 0 {
            return None;
        }
        state.start
    }

    /// Counts a member as finished, and returns whether it was the last.
    pub(super) fn finish_member(&mut self) -> bool {
        self.unfinished_members -= 1;
        self.unfinished_members == 0
    }

    /// The share of an all-to-all that is left when its last member starts, which is `now`.
    ///
    /// Those who came earlier have been sending meanwhile, at the pace of `sending_s` for all.
    pub(super) fn left_after_head_start(
        &self,
        layout: &Layout,
        shares: Shares,
        sending_s: f64,
        now: Instant,
    ) -> f64 {
        let head_start = |member: u32| {
            let start = self.members[member as usize].start.unwrap_or(now);
            now.saturating_since(start).seconds() / sending_s
        };
        let members = 0..layout.members();
        if members.clone().all(|member| head_start(member) == 0.0) {
            return 1.0;
        }
        let mut left = shares
            .member
            .max(left_of(members.map(head_start).collect(), 1.0));
        for island in &layout.islands {
            let head_starts = island.members.iter().map(|&member| head_start(member));
            left = left.max(left_of(head_starts.collect(), shares.island));
        }
        left.min(1.0)
    }
}

/// What is left of `work` that senders share evenly, and send through one bottleneck.
///
/// The latest `k` of them have had no more time than the earliest of those.
fn left_of(mut head_starts: SmallVec<[f64; 8]>, work: f64) -> f64 {
    head_starts.sort_unstable_by(f64::total_cmp);
    let each = work / head_starts.len() as f64;
    let lefts = (1u32..)
        .zip(head_starts)
        .map(|(k, head_start)| f64::from(k) * each - head_start);
    lefts.fold(0.0, f64::max)
}
