//! Which chunks a stage holds, and the order in which it makes its passes.

use super::{Direction, Phase, dual_pipe};
use crate::scenario::{Pipeline, Training};
use std::collections::VecDeque;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Forward,
    Backward,
    /// The half of a backward pass that the stage before waits for.
    Inputs,
    /// The other half, which gives the weights' gradients.
    Weights,
}

impl Part {
    pub(super) fn phase(self) -> Phase {
        match self {
            Self::Forward => Phase::Forward,
            Self::Backward | Self::Inputs | Self::Weights => Phase::Backward,
        }
    }
}

/// One pass of one micro-batch through one of a stage's model chunks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Slot {
    pub(super) part: Part,
    pub(super) chunk: u32,
    /// Counted among those that pass this chunk.
    pub(super) micro_batch: u32,
    /// Whether the pass overlaps another micro-batch's pass, to hide the experts' exchanges.
    pub(super) is_paired: bool,
    /// Whether the pass's result is sent only with that of the next slot, since the two run as one.
    pub(super) joins_next: bool,
}

/// Where one of a stage's chunks stands in the model.
#[derive(Debug, Clone, Copy)]
pub(super) struct Seat {
    /// The chunk's number in the model's order.
    pub(super) chunk: u32,
    /// The direction in which the chunk's activations travel.
    pub(super) direction: Direction,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Schedule {
    kind: Pipeline,
    stages: u32,
    virtual_stages: u32,
    micro_batches: u32,
    pairs_passes: bool,
}

impl Schedule {
    pub(super) fn new(training: &Training, micro_batches: u32) -> Self {
        Self {
            kind: match training.pp {
                1 => Pipeline::OneForwardOneBackward,
                _ => training.pipeline,
            },
            stages: training.pp,
            virtual_stages: training.virtual_stages,
            micro_batches,
            pairs_passes: training.ep_overlap && training.ep > 1,
        }
    }

    /// The chunks of the whole model.
    pub(super) fn chunks(self) -> u32 {
        self.stages * self.virtual_stages
    }

    /// The micro-batches that pass each of a stage's chunks in one step.
    pub(super) fn passes(self) -> u32 {
        match self.kind {
            Pipeline::Dual => self.micro_batches / 2,
            _ => self.micro_batches,
        }
    }

    pub(super) fn seats(self, stage: u32) -> Vec<Seat> {
        if self.kind == Pipeline::Dual {
            return dual_pipe::seats(stage, self.stages).to_vec();
        }
        let seat = |round: u32| Seat {
            chunk: round * self.stages + stage,
            direction: Direction::Onward,
        };
        (0..self.virtual_stages).map(seat).collect()
    }

    /// A stage's passes in one step.
    pub(super) fn slots(self, stage: u32) -> Vec<Slot> {
        match self.kind {
            Pipeline::OneForwardOneBackward => self.alternating(stage),
            Pipeline::ZeroBubble => put_off_weights(&self.alternating(stage), stage as usize),
            Pipeline::Dual => {
                dual_pipe::slots(stage, self.stages, self.passes(), self.pairs_passes)
            }
        }
    }

    /// Megatron-LM's schedule. A stage warms up with forward passes alone, then alternates, and
    /// ends with the backward passes that are left.
    fn alternating(self, stage: u32) -> Vec<Slot> {
        let stages = self.stages;
        let chunks = self.virtual_stages;
        debug_assert!(chunks == 1 || self.micro_batches.is_multiple_of(stages));
        let passes_each_way = self.micro_batches * chunks;
        let later_stages = stages - stage - 1;
        let full_warm_up = if chunks == 1 {
            later_stages
        } else {
            2 * later_stages + (chunks - 1) * stages
        };
        // One more makes sure that the two passes of a pair do not depend on each other.
        let warm_up = (full_warm_up + u32::from(self.pairs_passes)).min(passes_each_way);
        // Micro-batches go in rounds of `stages`, and a round passes all chunks before the next.
        let forward = |index: u32| Slot {
            part: Part::Forward,
            chunk: index / stages % chunks,
            micro_batch: index / (stages * chunks) * stages + index % stages,
            is_paired: false,
            joins_next: false,
        };
        let backward = |index: u32| {
            let slot = forward(index);
            Slot {
                part: Part::Backward,
                chunk: chunks - 1 - slot.chunk,
                ..slot
            }
        };
        let is_paired = self.pairs_passes;
        let warming_up = (0..warm_up).map(forward);
        let steady = (warm_up..passes_each_way)
            .flat_map(|index| [forward(index), backward(index - warm_up)])
            .map(|slot| Slot { is_paired, ..slot });
        let cooling_down = (passes_each_way - warm_up..passes_each_way).map(backward);
        warming_up.chain(steady).chain(cooling_down).collect()
    }
}

/// Splits each backward pass, and puts its second half off by `delay` such passes. With the stage's
/// number as the delay this is ZB-H1 of Qi et al. 2023 (arXiv 2401.10241).
fn put_off_weights(slots: &[Slot], delay: usize) -> Vec<Slot> {
    let mut split = Vec::new();
    let mut owed = VecDeque::new();
    for &slot in slots {
        if slot.part == Part::Forward {
            split.push(slot);
            continue;
        }
        let half = |part| Slot { part, ..slot };
        split.push(half(Part::Inputs));
        owed.push_back(half(Part::Weights));
        if owed.len() > delay {
            split.extend(owed.pop_front());
        }
    }
    split.extend(owed);
    split
}

/// How many layers each of `chunks` gets. The first and last, which hold the embedding and the
/// head, are the first to get fewer.
pub(super) fn even_layers(layers: u32, chunks: u32) -> Vec<u32> {
    let extra = layers % chunks;
    let first_larger = if extra + 1 < chunks { 1 } else { 0 };
    let larger = first_larger..first_larger + extra;
    (0..chunks)
        .map(|chunk| layers / chunks + u32::from(larger.contains(&chunk)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slots(
        kind: Pipeline,
        stage: u32,
        [stages, virtual_stages, micro_batches]: [u32; 3],
    ) -> Vec<Slot> {
        let schedule = Schedule {
            kind,
            stages,
            virtual_stages,
            micro_batches,
            pairs_passes: false,
        };
        schedule.slots(stage)
    }

    /// `F` and `G` are forward passes through chunks 0 and 1, and `b` and `c` backward ones. `i`
    /// and `w` are the halves of a backward pass.
    fn notation(kind: Pipeline, stage: u32, sizes: [u32; 3]) -> String {
        let letter = |slot: &Slot| match slot.part {
            Part::Forward => ["F", "G"][slot.chunk as usize],
            Part::Backward => ["b", "c"][slot.chunk as usize],
            Part::Inputs => "i",
            Part::Weights => "w",
        };
        let word = |slot: &Slot| format!("{}{}", letter(slot), slot.micro_batch);
        slots(kind, stage, sizes).iter().map(word).collect()
    }

    #[test]
    fn stages_warm_up_and_then_alternate() {
        let kind = Pipeline::OneForwardOneBackward;
        assert_eq!(notation(kind, 0, [3, 1, 4]), "F0F1F2b0F3b1b2b3");
        assert_eq!(notation(kind, 2, [3, 1, 2]), "F0b0F1b1");
        assert_eq!(notation(kind, 1, [2, 2, 2]), "F0F1G0c0G1c1b0b1");
    }

    #[test]
    fn later_stages_put_their_weights_off_for_longer() {
        let kind = Pipeline::ZeroBubble;
        assert_eq!(notation(kind, 0, [2, 1, 3]), "F0F1i0w0F2i1w1i2w2");
        assert_eq!(notation(kind, 1, [2, 1, 3]), "F0i0F1i1w0F2i2w1w2");
    }

    #[test]
    fn dualpipe_takes_every_micro_batch_through_both_halves_in_order() {
        for stages in [2, 4, 6, 8] {
            let passes = stages + 2;
            for (stage, chunk) in (0..stages).flat_map(|stage| [(stage, 0), (stage, 1)]) {
                let mut own = slots(Pipeline::Dual, stage, [stages, 1, 2 * passes]);
                own.retain(|slot| slot.chunk == chunk);
                for parts in [
                    [Part::Forward, Part::Forward],
                    [Part::Backward, Part::Inputs],
                    [Part::Backward, Part::Weights],
                ] {
                    let done = own.iter().filter(|slot| parts.contains(&slot.part));
                    assert!(done.map(|slot| slot.micro_batch).eq(0..passes));
                }
            }
        }
    }

    #[test]
    fn the_ends_get_fewer_layers() {
        assert_eq!(even_layers(14, 4), [3, 4, 4, 3]);
        assert_eq!(even_layers(15, 4), [4, 4, 4, 3]);
        assert_eq!(even_layers(2, 4), [0, 1, 1, 0]);
    }
}
