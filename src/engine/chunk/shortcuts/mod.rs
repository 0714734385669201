//! Ways to the same result with fewer events, and the one list of when each is allowed.

mod break_up;
mod prefetch;
mod skipped_events;
mod whole_messages;

pub(super) use prefetch::Prefetcher;

use crate::fabric::Fabric;
use crate::scenario::{Impairment, Level};

/// The shortcuts that a scenario allows. Each then looks at the traffic before it acts.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Shortcuts {
    /// A message whose ports cannot have a queue travels as one train.
    pub(super) whole_messages: bool,
    /// Once all connections are known, a port that never has a queue gets no events.
    pub(super) skipped_events: bool,
    /// A training step's equal collectives are simulated once, where a group's links are its own.
    pub(crate) reused_collectives: bool,
}

impl Shortcuts {
    pub(crate) fn allowed(fabric: &Fabric<'_>) -> Self {
        let scenario = fabric.scenario;
        let are_wanted = scenario.engine.shortcuts && fabric.level != Level::Packet;
        let has_fixed_chunk = scenario.engine.chunk.fixed().is_some();
        let links_change = scenario.impairments.iter().any(Impairment::is_timed);
        Self {
            whole_messages: are_wanted && !has_fixed_chunk,
            // This one changes no time at all, so it cannot be turned off.
            skipped_events: fabric.is_steady() && !scenario.can_lose() && !links_change,
            reused_collectives: are_wanted,
        }
    }
}
