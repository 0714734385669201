//! Sorts a schedule's streams into phases, and into groups within each phase.
//!
//! Streams that wait for each other message by message, as in a ring or a tree, are one group. A
//! stream that waits for the end of another is in a later phase.

use crate::collective::{Schedule, Stream};
use petgraph::unionfind::UnionFind;

/// The streams of one phase, by their numbers in the schedule.
#[derive(Default)]
pub(super) struct Sorted {
    /// The streams that wait for no message of the phase.
    pub(super) singles: Vec<u32>,
    /// In each group, a stream comes after those whose message of the same number it waits for.
    pub(super) groups: Vec<Vec<u32>>,
}

pub(super) fn sort(schedule: &Schedule) -> Vec<Sorted> {
    let count = schedule.streams.len();
    let mut sets = UnionFind::new(count);
    let mut is_coupled = vec![false; count];
    for (id, stream) in (0..).zip(&schedule.streams) {
        for need in stream.needs.iter().filter(|need| need.lag().is_some()) {
            sets.union(id, need.counter);
            is_coupled[id as usize] = true;
            is_coupled[need.counter as usize] = true;
        }
    }
    let set_of = sets.into_labeling();
    // A stream waits only for the ends of groups that come wholly before it.
    let mut phase_of_set = vec![0; count];
    for (stream, &set) in schedule.streams.iter().zip(&set_of) {
        for need in stream.needs.iter().filter(|need| need.lag().is_none()) {
            // Only the first phase fills inboxes, whose counters come after those of the streams.
            let input = set_of.get(need.counter as usize);
            let earlier = input.map_or(0, |&input| phase_of_set[input as usize]);
            phase_of_set[set as usize] = usize::max(phase_of_set[set as usize], earlier + 1);
        }
    }
    let mut phases: Vec<Sorted> = Vec::new();
    let mut group_of_set = vec![None; count];
    for id in order_by_inputs(schedule) {
        let set = set_of[id as usize] as usize;
        phases.resize_with(phases.len().max(phase_of_set[set] + 1), Sorted::default);
        let Sorted { singles, groups } = &mut phases[phase_of_set[set]];
        if !is_coupled[id as usize] {
            singles.push(id);
            continue;
        }
        let group = *group_of_set[set].get_or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() as u32 - 1
        });
        groups[group as usize].push(id);
    }
    phases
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
