//! The retransmission timer.

use crate::units::{Duration, Instant};

/// Restarting the timer is only a note of the time. Its one event looks at that note, and moves
/// on if the timer has been restarted meanwhile.
#[derive(Debug)]
pub(crate) struct RetransmissionTimer {
    timeout: Duration,
    started_at: Instant,
    /// When its event is due, if it has one.
    event_at: Option<Instant>,
    timeouts_in_a_row: u32,
}

impl RetransmissionTimer {
    pub(crate) fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            started_at: Instant::START,
            event_at: None,
            timeouts_in_a_row: 0,
        }
    }

    /// Returns when an event must be queued, unless one is queued already.
    pub(crate) fn arm(&mut self, now: Instant) -> Option<Instant> {
        if self.event_at.is_some() {
            return None;
        }
        self.event_at = Some((self.started_at + self.timeout).max(now));
        self.event_at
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
        self.started_at + self.timeout <= now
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

    #[test]
    fn hearing_from_the_receiver_postpones_it_without_a_second_event() {
        let mut timer = RetransmissionTimer::new(Duration(100));
        assert_eq!(timer.arm(Instant(10)), Some(Instant(100)));
        timer.hear_receiver(Instant(60));
        assert_eq!(timer.arm(Instant(60)), None);
        assert!(!timer.take_event(Instant(99)));
        assert!(timer.take_event(Instant(100)) && !timer.has_run_out(Instant(100)));
        assert_eq!(timer.arm(Instant(100)), Some(Instant(160)));
    }

    #[test]
    fn timeouts_count_until_the_receiver_is_heard() {
        let mut timer = RetransmissionTimer::new(Duration(100));
        assert_eq!(timer.time_out(Instant(100)), 1);
        assert_eq!(timer.time_out(Instant(200)), 2);
        timer.hear_receiver(Instant(250));
        assert_eq!(timer.time_out(Instant(350)), 1);
    }
}
