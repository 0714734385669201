//! One time step, and the comparisons that the solution makes millions of times.

use crate::units::{Duration, Instant};

#[derive(Debug, Clone, Copy)]
pub(super) struct Step {
    /// Steps that follow each other without a gap have consecutive numbers.
    pub(super) number: u32,
    pub(super) start_s: f64,
    pub(super) end_s: f64,
    /// One over its length.
    pub(super) per_s: f64,
    /// Whether the step is far longer than the queueing delays, so that their order does not
    /// matter.
    pub(super) is_coarse: bool,
}

impl Step {
    pub(super) fn new(number: u32, start_s: f64, end_s: f64, is_coarse: bool) -> Self {
        Self {
            number,
            start_s,
            end_s,
            per_s: 1.0 / (end_s - start_s),
            is_coarse,
        }
    }

    #[inline]
    pub(super) fn length_s(self) -> f64 {
        self.end_s - self.start_s
    }

    /// The value at `time_s` of something that goes evenly from `start` to `end` during the step.
    #[inline]
    pub(super) fn between(self, start: f64, end: f64, time_s: f64) -> f64 {
        end + (start - end) * (self.end_s - time_s) * self.per_s
    }
}

pub(super) fn instant(time_s: f64) -> Instant {
    if time_s == f64::INFINITY {
        return Instant::NEVER;
    }
    Instant::START + Duration::from_seconds(time_s)
}

/// This is one instruction, where `f64::max` must also look for NaN.
#[inline(always)]
pub(super) fn later(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// The like for `f64::min`. If `a` is NaN, the result is `b`.
#[inline(always)]
pub(super) fn sooner(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}
