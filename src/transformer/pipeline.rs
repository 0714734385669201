//! The order in which a stage makes its passes: one forward, one backward, as in Megatron-LM.

/// One pass of one micro-batch through one of a stage's model chunks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Turn {
    pub(super) is_forward: bool,
    pub(super) chunk: u32,
    pub(super) micro_batch: u32,
}

/// A stage's passes in one step. It warms up with forward passes alone, then alternates, and ends
/// with the backward passes that are left.
pub(super) fn turns(
    stage: u32,
    stages: u32,
    chunks: u32,
    micro_batches: u32,
) -> impl Iterator<Item = Turn> {
    debug_assert!(chunks == 1 || micro_batches.is_multiple_of(stages));
    let passes_each_way = micro_batches * chunks;
    let later_stages = stages - stage - 1;
    let full_warm_up = if chunks == 1 {
        later_stages
    } else {
        2 * later_stages + (chunks - 1) * stages
    };
    let warm_up = full_warm_up.min(passes_each_way);
    // Micro-batches go in rounds of `stages`, and a round passes all chunks before the next starts.
    let forward = move |index: u32| Turn {
        is_forward: true,
        chunk: index / stages % chunks,
        micro_batch: index / (stages * chunks) * stages + index % stages,
    };
    let backward = move |index: u32| {
        let turn = forward(index);
        Turn {
            is_forward: false,
            chunk: chunks - 1 - turn.chunk,
            ..turn
        }
    };
    let warming_up = (0..warm_up).map(forward);
    let steady = (warm_up..passes_each_way)
        .flat_map(move |index| [forward(index), backward(index - warm_up)]);
    let cooling_down = (passes_each_way - warm_up..passes_each_way).map(backward);
    warming_up.chain(steady).chain(cooling_down)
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

    /// `F` and `G` are forward passes through chunks 0 and 1, and `b` and `c` backward ones.
    fn notation(turns: impl Iterator<Item = Turn>) -> String {
        let letters = |turn: Turn| {
            if turn.is_forward {
                ["F", "G"]
            } else {
                ["b", "c"]
            }
        };
        turns
            .map(|turn| format!("{}{}", letters(turn)[turn.chunk as usize], turn.micro_batch))
            .collect()
    }

    #[test]
    fn stages_warm_up_and_then_alternate() {
        assert_eq!(notation(turns(0, 3, 1, 4)), "F0F1F2b0F3b1b2b3");
        assert_eq!(notation(turns(2, 3, 1, 2)), "F0b0F1b1");
        assert_eq!(notation(turns(1, 2, 2, 2)), "F0F1G0c0G1c1b0b1");
    }

    #[test]
    fn the_ends_get_fewer_layers() {
        assert_eq!(even_layers(14, 4), [3, 4, 4, 3]);
        assert_eq!(even_layers(15, 4), [4, 4, 4, 3]);
        assert_eq!(even_layers(2, 4), [0, 1, 1, 0]);
    }
}
