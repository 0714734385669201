//! The room at the far end of one port's link, under PFC or credits.

use crate::engine::holdups::PauseLog;
use crate::fabric::Thresholds;

#[derive(Debug, Clone)]
pub(super) struct Buffer {
    pub(super) limits: Thresholds,
    /// Whether flow control is by credits rather than by PFC.
    uses_credits: bool,
    /// The bytes at the far end. Under credits, also those on the wire and not yet credited back.
    held: f64,
    /// Whether the far end has asked for a pause, which may not have arrived yet.
    is_pausing: bool,
    pub(super) pause_log: PauseLog,
}

impl Buffer {
    pub(super) fn new(limits: Thresholds, uses_credits: bool) -> Self {
        Self {
            limits,
            uses_credits,
            held: 0.0,
            is_pausing: false,
            pause_log: PauseLog::default(),
        }
    }

    pub(super) fn is_pausing(&self) -> bool {
        self.is_pausing
    }

    /// Takes in bytes at the far end. Returns whether the sender must now be paused.
    pub(super) fn hold(&mut self, bytes: f64) -> bool {
        self.held += bytes;
        let is_full = if self.uses_credits {
            self.held >= self.limits.buffer
        } else {
            self.held > self.limits.pause
        };
        let must_pause = is_full && !self.is_pausing;
        if must_pause {
            self.is_pausing = true;
        }
        must_pause
    }

    /// Lets go of bytes at the far end. Returns whether the sender may now resume.
    pub(super) fn release(&mut self, bytes: f64) -> bool {
        self.held -= bytes;
        let resumes = self.is_pausing && self.would_resume_at(self.held);
        if resumes {
            self.is_pausing = false;
        }
        resumes
    }

    pub(super) fn would_resume_at(&self, held: f64) -> bool {
        if self.uses_credits {
            held < self.limits.buffer
        } else {
            held <= self.limits.resume
        }
    }

    /// Whether the credits cannot cover the link's round trip, so that it never reaches its rate.
    pub(super) fn lacks_credits(&self) -> bool {
        self.uses_credits && self.limits.buffer < self.limits.in_flight
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Thresholds = Thresholds {
        headroom: 0.0,
        packet: 0.0,
        buffer: 100.0,
        pause: 60.0,
        resume: 40.0,
        in_flight: 30.0,
        mark_from: 10.0,
        mark_all: 50.0,
    };

    #[test]
    fn pfc_pauses_once_above_its_threshold_and_resumes_at_the_lower_one() {
        let mut buffer = Buffer::new(LIMITS, false);
        assert_eq!(
            [60.0, 1.0, 9.0].map(|bytes| buffer.hold(bytes)),
            [false, true, false]
        );
        assert_eq!(
            [29.0, 1.0, 5.0].map(|bytes| buffer.release(bytes)),
            [false, true, false]
        );
    }
}
