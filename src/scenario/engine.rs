//! The `engine` table.

use super::{Auto, IdleKeys, keywords};
use crate::units::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

keywords! {
    /// The level of detail: simulate every packet, chunks (trains of packets), or whole collectives as fluid flows.
    Level { Packet = "packet", Chunk = "chunk", Flow = "flow" }
}

/// How finely to simulate. These keys trade speed against detail, and do not describe the cluster.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Engine {
    /// The simulation level. `auto` picks the packet level if it is fast or the chunk level is unreliable; otherwise the chunk level, or the flow level for large jobs.
    pub(crate) level: Auto<Level>,
    /// The maximum size of a chunk, which is the data that the chunk level moves in one event.
    pub(crate) chunk: Auto<Bytes>,
    /// Whether the chunk and flow levels may skip work that cannot change the result.
    pub(crate) shortcuts: bool,
    #[serde(skip)]
    pub(crate) chosen_by: Chooser,
}

/// Who has set `Engine::level`.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Chooser {
    #[default]
    User,
    /// A study, which runs all its scenarios at one level.
    Study,
    /// An explanation, whose runs take the flow level if chunks would need more than so many events.
    Explanation { most_chunk_events: f64 },
}

impl Default for Engine {
    fn default() -> Self {
        Self {
            level: Auto::Auto,
            chunk: Auto::Auto,
            shortcuts: true,
            chosen_by: Chooser::User,
        }
    }
}

impl Engine {
    /// The level that the user has asked for, by name or by steering the chunk level.
    pub(crate) fn requested_level(&self) -> Option<Level> {
        match self.level {
            Auto::Fixed(level) => Some(level),
            Auto::Auto if self.steers_chunks() => Some(Level::Chunk),
            Auto::Auto => None,
        }
    }

    pub(crate) fn steers_chunks(&self) -> bool {
        self.chunk != Auto::Auto || !self.shortcuts
    }

    pub(super) fn idle_keys(&self, idle: &mut IdleKeys) {
        match self.level.fixed() {
            Some(Level::Packet) => {
                idle.add("engine", &["chunk", "shortcuts"], "engine.level is packet");
            }
            Some(Level::Flow) => idle.add("engine", &["chunk"], "engine.level is flow"),
            Some(Level::Chunk) | None => {}
        }
    }
}
