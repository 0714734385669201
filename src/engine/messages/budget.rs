//! Refuses, before it starts, work that would take hours or exhaust memory.

use crate::engine::Plan;
use crate::error::{Error, Result};
use crate::scenario::Algorithm;
use crate::units::Bytes;

const MOST_CHUNKS: f64 = 1e10;
/// The memory of a running stream with its connection and messages, as measured on trees.
const RUNNING_STREAM_BYTES: f64 = 2000.0;

/// Counts the chunks that some messages will take at the least.
#[derive(Default)]
pub(super) struct ChunkCount(f64);

impl ChunkCount {
    pub(super) fn add(&mut self, messages: u32, bytes: u64, largest_chunk: Bytes) {
        let chunks = bytes.div_ceil(largest_chunk.0).max(1);
        self.0 += f64::from(messages) * chunks as f64;
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.0 <= MOST_CHUNKS {
            return Ok(());
        }
        let message = format!(
            "this takes {:.1e} chunks or more, past the limit of {MOST_CHUNKS:.0e} (hours); \
             use a smaller size or fewer ranks, leave [engine] at its defaults, or use `estimate`",
            self.0
        );
        Err(Error::setting("size", message))
    }
}

pub(super) fn check_memory(plan: &Plan) -> Result<()> {
    let mut streams_at_once = plan.schedule.streams.len() as f64;
    if matches!(
        plan.choice.algorithm,
        Algorithm::HalvingDoubling | Algorithm::Pat
    ) {
        // Its streams run one after another.
        streams_at_once *= 0.5;
    }
    crate::engine::check_memory(
        streams_at_once * RUNNING_STREAM_BYTES,
        "use fewer ranks, or --level flow",
    )
}
