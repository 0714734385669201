//! The order in which a stage makes its passes: one forward, one backward, as in Megatron-LM.

/// One micro-batch through one of a stage's runs of layers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Turn {
    pub(super) is_forward: bool,
    pub(super) chunk: u32,
    pub(super) micro_batch: u32,
}

/// With several `chunks` per stage, `stages` divides `micro_batches`.
pub(super) fn turns(
    stage: u32,
    stages: u32,
    chunks: u32,
    micro_batches: u32,
) -> impl Iterator<Item = Turn> {
    let (total, later) = (micro_batches * chunks, stages - stage - 1);
    let warm_up = if chunks == 1 {
        later
    } else {
        2 * later + (chunks - 1) * stages
    }
    .min(total);
    let turn = move |is_forward: bool, index: u32| {
        let chunk = index / stages % chunks;
        let micro_batch = index / (stages * chunks) * stages + index % stages;
        Turn {
            is_forward,
            chunk: if is_forward {
                chunk
            } else {
                chunks - 1 - chunk
            },
            micro_batch,
        }
    };
    (0..total + warm_up).flat_map(move |index| {
        let backward = index.checked_sub(warm_up).map(|index| turn(false, index));
        (index < total)
            .then(|| turn(true, index))
            .into_iter()
            .chain(backward)
    })
}

/// Layers for each of `chunks`. The first and last, which hold the embedding and the head, are the first to get fewer.
pub(super) fn even_layers(layers: u32, chunks: u32) -> Vec<u32> {
    let extra = layers % chunks;
    let first_full = u32::from(extra + 1 < chunks);
    (0..chunks)
        .map(|chunk| layers / chunks + u32::from((first_full..first_full + extra).contains(&chunk)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spell(turns: impl Iterator<Item = Turn>) -> String {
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
        assert_eq!(spell(turns(0, 3, 1, 4)), "F0F1F2b0F3b1b2b3");
        assert_eq!(spell(turns(2, 3, 1, 2)), "F0b0F1b1");
        assert_eq!(spell(turns(1, 2, 2, 2)), "F0F1G0c0G1c1b0b1");
    }

    #[test]
    fn the_ends_get_fewer_layers() {
        assert_eq!(even_layers(14, 4), [3, 4, 4, 3]);
        assert_eq!(even_layers(15, 4), [4, 4, 4, 3]);
        assert_eq!(even_layers(2, 4), [0, 1, 1, 0]);
    }
}
