//! The retransmission timer.

use crate::fabric::Backoff;
use crate::units::Instant;

/// Restarting the timer is only a note of the time. Its one event looks at that note, and moves
/// on if the timer has been restarted meanwhile.
#[derive(Debug)]
pub(crate) struct RetransmissionTimer {
    pub(crate) backoff: Backoff,
    started_at: Instant,
    /// When the timer's event is due, if one is scheduled.
    event_at: Option<Instant>,
    timeouts_in_a_row: u32,
}

impl RetransmissionTimer {
    pub(crate) fn new(backoff: Backoff) -> Self {
        Self {
            backoff,
            started_at: Instant::START,
            event_at: None,
            timeouts_in_a_row: 0,
        }
    }

    /// Returns when an event must be queued, unless one that comes in time is queued already.
    ///
    /// An acknowledgement that is yet to be read may have ended a back-off, so it is not counted on.
    #[inline]
    pub(crate) fn arm(&mut self, now: Instant) -> Option<Instant> {
        self.arm_for((self.started_at + self.backoff.first).max(now))
    }

    /// The same, once all acknowledgements so far have been read.
    pub(crate) fn arm_again(&mut self, now: Instant) -> Option<Instant> {
        self.arm_for(self.deadline().max(now))
    }

    #[inline]
    fn arm_for(&mut self, at: Instant) -> Option<Instant> {
        if self.event_at.is_some_and(|queued| queued <= at) {
            return None;
        }
        self.event_at = Some(at);
        self.event_at
    }

    pub(crate) fn started_at(&self) -> Instant {
        self.started_at
    }

    pub(crate) fn deadline(&self) -> Instant {
        self.started_at + self.backoff.after(self.timeouts_in_a_row)
    }

    /// Returns whether the event that has come up is the one that it expects.
    pub(crate) fn take_event(&mut self, now: Instant) -> bool {
        self.event_at.take_if(|at| *at == now).is_some()
    }

    #[inline]
    pub(crate) fn restart(&mut self, at: Instant) {
        self.started_at = self.started_at.max(at);
    }

    /// The sender has had an acknowledgement or a NAK.
    #[inline]
    pub(crate) fn hear_receiver(&mut self, at: Instant) {
        self.restart(at);
        self.timeouts_in_a_row = 0;
    }

    pub(crate) fn has_run_out(&self, now: Instant) -> bool {
        self.deadline() <= now
    }

    /// Counts a timeout and starts again. Returns how many there have been in a row.
    pub(crate) fn time_out(&mut self, now: Instant) -> u32 {
        debug_assert!(self.has_run_out(now));
        self.restart(now);
        self.timeouts_in_a_row += 1;
        self.timeouts_in_a_row
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::{Timeout, Transport};
    use crate::units::Duration;

    fn timer(ceiling: u64) -> RetransmissionTimer {
        let transport = Transport {
            max_timeout: Some(Timeout::Fixed(Duration(ceiling))),
            ..Transport::default()
        };
        RetransmissionTimer::new(Backoff::new(&transport, Duration(100)))
    }

    #[test]
    fn hearing_from_the_receiver_ends_a_back_off() {
        let mut timer = timer(1000);
        timer.time_out(Instant(100));
        timer.time_out(Instant(300));
        assert_eq!(timer.arm_again(Instant(300)), Some(Instant(700)));
        timer.hear_receiver(Instant(310));
        assert_eq!(timer.arm(Instant(320)), Some(Instant(410)));
    }

    #[test]
    fn hearing_from_the_receiver_postpones_it_without_a_second_event() {
        let mut timer = timer(100);
        assert_eq!(timer.arm(Instant(10)), Some(Instant(100)));
        timer.hear_receiver(Instant(60));
        assert_eq!(timer.arm(Instant(60)), None);
        assert!(!timer.take_event(Instant(99)));
        assert!(timer.take_event(Instant(100)) && !timer.has_run_out(Instant(100)));
        assert_eq!(timer.arm(Instant(100)), Some(Instant(160)));
    }

    #[test]
    fn timeouts_count_until_the_receiver_is_heard() {
        let mut timer = timer(100);
        assert_eq!(timer.time_out(Instant(100)), 1);
        assert_eq!(timer.time_out(Instant(200)), 2);
        timer.hear_receiver(Instant(250));
        assert_eq!(timer.time_out(Instant(350)), 1);
    }
}
