//! Splits a schedule into parts, each a set of streams that can only move together.
//!
//! Streams that wait for each other message by message, as in a ring or a tree, are one part. So
//! are the streams of an all-to-all. A stream that waits for the end of another is in a later part.

use crate::collective::{Schedule, Stream};
use crate::event::id_type;
use petgraph::unionfind::UnionFind;
use smallvec::SmallVec;
use typed_index_collections::TiVec;

id_type! {
    /// A part, by its place in its plan.
    pub(super) struct PartId;
}

#[derive(Debug, Default)]
pub(super) struct Part {
    /// A stream comes after those whose message of the same number it waits for.
    pub(super) streams: SmallVec<[u32; 2]>,
    /// The members that send or receive in it.
    pub(super) members: SmallVec<[u32; 2]>,
    /// The parts that wait for its end.
    pub(super) followers: SmallVec<[PartId; 2]>,
    /// How many members and earlier parts it waits for.
    pub(super) inputs: u32,
    /// The longest chain of parts before it. Parts of one phase run at about the same time.
    pub(super) phase: u32,
}

pub(super) struct Parts {
    pub(super) list: TiVec<PartId, Part>,
    /// For each member, the parts in which it sends.
    pub(super) sent_by: Vec<SmallVec<[PartId; 2]>>,
    /// For each member, the number of parts in which it sends or receives.
    pub(super) counts: Vec<u32>,
}

impl Parts {
    /// If the schedule `keeps_in_step`, all streams of one phase move together.
    pub(super) fn of(schedule: &Schedule, keeps_in_step: bool) -> Self {
        let mut sets = join_streams(schedule);
        let parts = Self::from_sets(schedule, &sets);
        if !keeps_in_step {
            return parts;
        }
        let mut by_phase: Vec<&Part> = parts.list.iter().collect();
        by_phase.sort_by_key(|part| part.phase);
        for pair in by_phase.windows(2) {
            if pair[0].phase == pair[1].phase {
                sets.union(pair[0].streams[0], pair[1].streams[0]);
            }
        }
        Self::from_sets(schedule, &sets)
    }

    fn from_sets(schedule: &Schedule, sets: &UnionFind<u32>) -> Self {
        let members = schedule.members as usize;
        let mut parts = Self {
            list: TiVec::new(),
            sent_by: vec![SmallVec::new(); members],
            counts: vec![0; members],
        };
        let mut part_of_set: Vec<Option<PartId>> = vec![None; schedule.streams.len()];
        let mut part_of = Vec::with_capacity(schedule.streams.len());
        for stream in 0..schedule.streams.len() as u32 {
            let part = part_of_set[sets.find(stream) as usize]
                .get_or_insert_with(|| parts.list.push_and_get_key(Part::default()));
            part_of.push(*part);
        }
        for stream in order_by_inputs(schedule) {
            parts.list[part_of[stream as usize]].streams.push(stream);
        }
        let mut latest_part = vec![None; members];
        for id in parts.list.keys() {
            parts.find_members(schedule, id, &mut latest_part);
            parts.find_inputs(schedule, id, &part_of);
        }
        parts
    }

    /// `latest_part` is the last part in which each member was found.
    fn find_members(
        &mut self,
        schedule: &Schedule,
        id: PartId,
        latest_part: &mut [Option<PartId>],
    ) {
        let part = &mut self.list[id];
        let mut add = |actor: u32| {
            if actor < schedule.members && latest_part[actor as usize].replace(id) != Some(id) {
                part.members.push(actor);
                self.counts[actor as usize] += 1;
            }
        };
        if schedule.streams[part.streams[0] as usize]
            .fixed_receiver()
            .is_none()
        {
            (0..schedule.members).for_each(&mut add);
        }
        for stream in part
            .streams
            .iter()
            .map(|&id| &schedule.streams[id as usize])
        {
            add(stream.from);
            add(stream.fixed_receiver().unwrap_or(stream.from));
            if let Some(sent) = self.sent_by.get_mut(stream.from as usize)
                && sent.last() != Some(&id)
            {
                sent.push(id);
                part.inputs += 1;
            }
        }
    }

    fn find_inputs(&mut self, schedule: &Schedule, id: PartId, part_of: &[PartId]) {
        for index in 0..self.list[id].streams.len() {
            let stream = &schedule.streams[self.list[id].streams[index] as usize];
            for need in stream.needs.iter().filter(|need| need.lag().is_none()) {
                // Only the first part of a schedule fills inboxes.
                let input = *part_of.get(need.counter as usize).unwrap_or(&part_of[0]);
                debug_assert!(input < id, "a part waits only for earlier ones");
                if self.list[input].followers.last() != Some(&id) {
                    self.list[input].followers.push(id);
                    self.list[id].inputs += 1;
                    self.list[id].phase = self.list[id].phase.max(self.list[input].phase + 1);
                }
            }
        }
    }
}

fn join_streams(schedule: &Schedule) -> UnionFind<u32> {
    let mut sets = UnionFind::new(schedule.streams.len());
    for (id, stream) in (0..).zip(&schedule.streams) {
        for need in stream.needs.iter().filter(|need| need.lag().is_some()) {
            sets.union(id, need.counter);
        }
        // Each round of sends to everyone begins with the first member's first copy.
        if stream.fixed_receiver().is_none() {
            let first_copy = id % (schedule.streams.len() as u32 / schedule.copies);
            sets.union(id, first_copy - stream.from);
        }
    }
    sets
}

/// The streams whose message of the same number a stream waits for.
fn direct_inputs(stream: &Stream) -> impl Iterator<Item = u32> {
    let needs = stream.needs.iter().filter(|need| need.lag() == Some(0));
    needs.map(|need| need.counter)
}

/// All streams, each after its direct inputs.
fn order_by_inputs(schedule: &Schedule) -> Vec<u32> {
    let count = schedule.streams.len();
    let mut order = Vec::with_capacity(count);
    let mut is_placed = vec![false; count];
    let mut stack = Vec::new();
    for first in 0..count as u32 {
        stack.push(first);
        while let Some(&id) = stack.last() {
            let height = stack.len();
            let inputs = direct_inputs(&schedule.streams[id as usize]);
            stack.extend(inputs.filter(|&input| !is_placed[input as usize]));
            if stack.len() == height {
                stack.pop();
                if !std::mem::replace(&mut is_placed[id as usize], true) {
                    order.push(id);
                }
            }
        }
    }
    order
}
