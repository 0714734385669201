//! One port's finite buffers: its own queue, and the room at the far end of its link.

use crate::event::{Key, Purpose};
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
    pub(super) pauses: u64,
    pub(super) drops: u64,
    /// Addresses the next draw of ECN marks.
    marking: Key,
}

impl Buffer {
    pub(super) fn new(limits: Thresholds, uses_credits: bool, marking: Key) -> Self {
        Self {
            limits,
            uses_credits,
            held: 0.0,
            is_pausing: false,
            pauses: 0,
            drops: 0,
            marking,
        }
    }

    pub(super) fn held(&self) -> f64 {
        self.held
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
            self.pauses += 1;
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

    /// Draws how many of `packets` get an ECN mark as they leave `queued` bytes behind them.
    pub(super) fn draw_marks(&mut self, packets: u32, queued: f64, pmax: f64, run: Key) -> u64 {
        let from = self.limits.mark_from;
        let all = self.limits.mark_all;
        if queued <= from {
            return 0;
        }
        let chance = if queued >= all {
            1.0
        } else {
            pmax * (queued - from) / (all - from)
        };
        self.marking = self.marking.purpose(Purpose::Marking);
        let is_marked = |packet: &u32| run.with(self.marking.with(*packet).0).fraction() < chance;
        (0..packets).filter(is_marked).count() as u64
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
        let mut buffer = Buffer::new(LIMITS, false, Key(1));
        assert_eq!(
            [60.0, 1.0, 9.0].map(|bytes| buffer.hold(bytes)),
            [false, true, false]
        );
        assert_eq!(
            [29.0, 1.0, 5.0].map(|bytes| buffer.release(bytes)),
            [false, true, false]
        );
        assert_eq!(buffer.pauses, 1);
    }

    #[test]
    fn marks_rise_with_the_queue() {
        let mut buffer = Buffer::new(LIMITS, false, Key(1));
        let marks = [10.0, 30.0, 50.0].map(|queued| buffer.draw_marks(10_000, queued, 0.2, Key(2)));
        assert_eq!([marks[0], marks[2]], [0, 10_000]);
        // Halfway up, the chance is half of 20%.
        assert!((900..1100).contains(&marks[1]), "{marks:?}");
    }
}
