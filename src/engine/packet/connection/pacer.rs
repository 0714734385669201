//! Keeps a connection's packets as far apart as its rate limits and its library's pauses demand.

use crate::units::{Duration, Instant, Rate};

#[derive(Default)]
pub(super) struct Pacer {
    paced_until: Instant,
    /// When the latest packet had left.
    last_departure: Option<Instant>,
}

impl Pacer {
    /// The earliest start of a packet before which the connection stands idle for `pause`.
    #[inline]
    pub(super) fn not_before(&self, pause: Duration) -> Instant {
        match self.last_departure {
            Some(departure) if pause > Duration::ZERO => self.paced_until.max(departure + pause),
            _ => self.paced_until,
        }
    }

    /// A packet has started now, under a rate limit.
    #[inline]
    pub(super) fn pace(&mut self, now: Instant, bytes: u32, rate: Rate) {
        self.hold_until(now + Duration::from_picos(f64::from(bytes) * rate.picos_per_byte()));
    }

    #[inline]
    pub(super) fn hold_until(&mut self, at: Instant) {
        self.paced_until = self.paced_until.max(at);
    }

    #[inline]
    pub(super) fn note_departure(&mut self, at: Instant) {
        self.last_departure = self.last_departure.max(Some(at));
    }
}
