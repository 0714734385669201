//! What a NIC itself pays for a loss: it stands still on a NAK, and restarts slowly.

use crate::scenario::{SlowRestart, Transport};
use crate::units::{Duration, Instant, Rate};

pub(super) struct Restart {
    delay: Duration,
    slow_restart: Option<SlowRestart>,
    line_rate: Rate,
    /// When the sender goes on after its latest loss.
    resumes_at: Option<Instant>,
}

impl Restart {
    /// There is none for a NIC that recovers at no cost.
    pub(super) fn new(transport: &Transport, line_rate: Rate) -> Option<Box<Self>> {
        if transport.recovery_delay == Duration::ZERO && !transport.slow_restart {
            return None;
        }
        Some(Box::new(Self {
            delay: transport.recovery_delay,
            slow_restart: transport.slow_restart(),
            line_rate,
            resumes_at: None,
        }))
    }

    /// Returns when the sender may go on.
    pub(super) fn take_nak(&mut self, now: Instant) -> Instant {
        *self.resumes_at.insert(now + self.delay)
    }

    pub(super) fn time_out(&mut self, now: Instant) {
        self.resumes_at = Some(now);
    }

    pub(super) fn resumes_at(&self) -> Instant {
        self.resumes_at.unwrap_or(Instant::START)
    }

    /// The rate that a slow restart allows, while one lasts.
    pub(super) fn rate(&self, now: Instant) -> Option<Rate> {
        let share = self
            .slow_restart?
            .share_after(now.saturating_since(self.resumes_at?));
        (share < 1.0).then_some(Rate(share * self.line_rate.0))
    }
}
