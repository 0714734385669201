//! Spares the passes of a background workload while all others wait out a timeout.
//!
//! A timeout of seconds would otherwise cost thousands of passes, which nothing else feels.

use crate::units::{Duration, Instant};

/// Fewer passes than this are simply run.
const FEWEST_SKIPPED: u64 = 32;
/// This many are left before the timeout, so that the queues are full again by then.
const WARM_UP_PASSES: u64 = 4;
/// A stall must have stood for this long, by when the last software delay before it has passed.
const SETTLING: Duration = Duration::from_micros(200);

/// What one background workload has seen of the others' stall.
#[derive(Default)]
pub(super) struct StallWatch {
    /// When the stall was first seen, and when it ends.
    stall: Option<(Instant, Instant)>,
    pub(super) skipped_passes: u64,
}

impl StallWatch {
    /// How many passes of that length to skip from now, if the others stand still `until` some time.
    pub(super) fn passes_to_skip(
        &mut self,
        now: Instant,
        until: Option<Instant>,
        pass: Duration,
    ) -> u64 {
        if until != self.stall.map(|(_, end)| end) {
            self.stall = until.map(|end| (now, end));
        }
        let Some((seen_at, end)) = self.stall else {
            return 0;
        };
        let passes = (end.saturating_since(now).0 / pass.0.max(1)).saturating_sub(WARM_UP_PASSES);
        if now - seen_at < SETTLING || passes < FEWEST_SKIPPED {
            return 0;
        }
        self.skipped_passes += passes;
        passes
    }
}
