//! DualPipe, the schedule of DeepSeek-V3 (arXiv 2412.19437; deepseek-ai/DualPipe).
//!
//! Half of the micro-batches enter at each end of the pipeline. So a stage holds two chunks, which
//! are also those of the stage that mirrors it: first the one nearer the model's start.

use super::Direction;
use super::pipeline::{Part, Seat, Slot};
use std::collections::VecDeque;

const EARLY: usize = 0;
const LATE: usize = 1;

/// How many stages lie between this one and the nearer end.
fn depth(stage: u32, stages: u32) -> u32 {
    stage.min(stages - 1 - stage)
}

pub(super) fn seats(stage: u32, stages: u32) -> [Seat; 2] {
    let depth = depth(stage, stages);
    let inward = if stage == depth {
        Direction::Onward
    } else {
        Direction::Back
    };
    let early = Seat {
        chunk: depth,
        direction: inward,
    };
    let late = Seat {
        chunk: stages - 1 - depth,
        direction: inward.opposite(),
    };
    [early, late]
}

/// `passes` micro-batches enter at each end.
pub(super) fn slots(stage: u32, stages: u32, passes: u32, pairs_passes: bool) -> Vec<Slot> {
    let outer = depth(stage, stages) + 1;
    let inner = stages / 2 - outer;
    let mut list = List {
        pairs_passes,
        ..List::default()
    };
    for _ in 0..2 * inner {
        list.forward(EARLY);
    }
    for _ in 0..outer {
        list.forward(EARLY);
        list.forward(LATE);
    }
    for _ in 0..inner {
        list.inputs(LATE);
        list.weights();
        list.forward(LATE);
    }
    for round in 0..passes + outer - stages {
        if round == 0 && inner == 0 {
            // The middle stages send their first result at once, which shortens the bubble.
            list.forward(EARLY);
            list.backward(LATE);
        } else {
            list.pair(EARLY, LATE);
        }
        list.pair(LATE, EARLY);
    }
    for _ in 0..inner {
        list.backward(LATE);
        list.pair(LATE, EARLY);
    }
    // The second half of these put their weights off.
    for index in 0..2 * outer {
        let chunk = [LATE, EARLY][index as usize % 2];
        if index < outer {
            list.backward(chunk);
        } else {
            list.inputs(chunk);
        }
    }
    for _ in 0..inner {
        list.weights();
        list.inputs(EARLY);
    }
    list.slots.extend(list.owed);
    list.slots
}

#[derive(Default)]
struct List {
    slots: Vec<Slot>,
    pairs_passes: bool,
    /// How many passes each chunk has begun in each direction.
    forwards: [u32; 2],
    backwards: [u32; 2],
    /// The weights' halves that were put off, oldest first.
    owed: VecDeque<Slot>,
}

impl List {
    fn add(&mut self, part: Part, chunk: usize) -> &mut Slot {
        let count = match part {
            Part::Forward => &mut self.forwards[chunk],
            _ => &mut self.backwards[chunk],
        };
        let place = self.slots.len();
        self.slots.push(Slot {
            part,
            chunk: chunk as u32,
            micro_batch: *count,
            is_paired: false,
            joins_next: false,
        });
        *count += 1;
        &mut self.slots[place]
    }

    fn forward(&mut self, chunk: usize) {
        self.add(Part::Forward, chunk);
    }

    fn backward(&mut self, chunk: usize) {
        self.add(Part::Backward, chunk);
    }

    fn pair(&mut self, forward: usize, backward: usize) {
        let is_paired = self.pairs_passes;
        let first = self.add(Part::Forward, forward);
        first.is_paired = is_paired;
        first.joins_next = true;
        self.add(Part::Backward, backward).is_paired = is_paired;
    }

    fn inputs(&mut self, chunk: usize) {
        let mut rest = *self.add(Part::Inputs, chunk);
        rest.part = Part::Weights;
        self.owed.push_back(rest);
    }

    fn weights(&mut self) {
        self.slots.extend(self.owed.pop_front());
    }
}
