//! How far one run of a collective has come: who has entered, and who has finished.

use super::TransferId;
use super::plan::Compiled;
use crate::engine::{PlanId, Token};
use crate::units::Instant;
use smallvec::SmallVec;
use std::rc::Rc;

#[derive(Clone, Copy)]
struct MemberState {
    /// When the member's software is ready to send, once the member has entered the operation.
    start: Option<Instant>,
    milestones_left: u32,
}

pub(super) struct Operation {
    pub(super) plan: PlanId,
    pub(super) compiled: Rc<Compiled>,
    pub(super) token: Token,
    /// The transfer of each phase. A phase has none once all its milestones are reached.
    pub(super) transfers: SmallVec<[Option<TransferId>; 1]>,
    members: SmallVec<[MemberState; 2]>,
    unfinished_members: u32,
}

impl Operation {
    pub(super) fn new(plan: PlanId, compiled: Rc<Compiled>, token: Token) -> Self {
        let members = compiled.awaited.iter().map(|&milestones_left| MemberState {
            start: None,
            milestones_left,
        });
        Self {
            plan,
            token,
            transfers: SmallVec::new(),
            members: members.collect(),
            unfinished_members: compiled.awaited.len() as u32,
            compiled,
        }
    }

    /// Returns whether the member has nothing to wait for but its own start.
    pub(super) fn enter(&mut self, member: u32, start: Instant) -> bool {
        let state = &mut self.members[member as usize];
        debug_assert!(state.start.is_none(), "a member enters once");
        state.start = Some(start);
        state.milestones_left == 0
    }

    /// One of a member's milestones is reached. If that leaves only its start, returns that.
    pub(super) fn deliver_to(&mut self, member: u32) -> Option<Instant> {
        let state = &mut self.members[member as usize];
        state.milestones_left -= 1;
        if state.milestones_left > 0 {
            return None;
        }
        state.start
    }

    /// Counts a member as finished, and returns whether it was the last.
    pub(super) fn finish_member(&mut self) -> bool {
        self.unfinished_members -= 1;
        self.unfinished_members == 0
    }
}
