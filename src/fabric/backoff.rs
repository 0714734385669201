//! How a connection's timeout grows, and when its sender gives up.

use crate::scenario::{Timeout, Transport};
use crate::units::Duration;
use std::fmt;

/// The timeout doubles with each one in a row, up to a ceiling. Only those at the ceiling count
/// against the retries.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Backoff {
    pub(crate) first: Duration,
    pub(crate) ceiling: Duration,
    retries: u32,
    /// Whether the sender has no timer. The first timeout then only shows that the job hangs.
    hangs: bool,
}

impl Backoff {
    pub(crate) fn new(transport: &Transport, first: Duration) -> Self {
        let hangs = transport.timeout == Timeout::Never;
        let ceiling = transport.timeout_ceiling().filter(|_| !hangs);
        Self {
            first,
            ceiling: first.max(ceiling.unwrap_or(first)),
            retries: if hangs { 1 } else { transport.retries.max(1) },
            hangs,
        }
    }

    /// The timeout that follows so many in a row.
    #[inline]
    pub(crate) fn after(self, earlier: u32) -> Duration {
        if earlier == 0 {
            return self.first;
        }
        let doubled = u128::from(self.first.0) << earlier.min(u64::BITS);
        Duration(doubled.min(self.ceiling.0.into()) as u64)
    }

    /// How many timeouts in a row end the job.
    pub(crate) fn most_in_a_row(self) -> u32 {
        let below_ceiling = (0..).take_while(|&earlier| self.after(earlier) < self.ceiling);
        below_ceiling.count() as u32 + self.retries
    }

    /// How long so many timeouts in a row take.
    pub(crate) fn total(self, in_a_row: u32) -> Duration {
        let growing = in_a_row.min(u64::BITS);
        let total: Duration = (0..growing).map(|earlier| self.after(earlier)).sum();
        total + self.ceiling * u64::from(in_a_row - growing)
    }
}

/// Names the timeouts that end a job, such as `7 timeouts of 1 ms in a row`.
impl fmt::Display for Backoff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.hangs {
            return write!(
                f,
                "{} without an ACK, and with no retransmission timeout",
                self.first
            );
        }
        write!(f, "{} timeouts of {}", self.most_in_a_row(), self.first)?;
        if self.ceiling > self.first {
            write!(f, " to {}", self.ceiling)?;
        }
        f.write_str(" in a row")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_timeouts_at_the_ceiling_use_up_retries() {
        let transport = Transport {
            max_timeout: Some(Timeout::Fixed(Duration(50))),
            retries: 2,
            ..Transport::default()
        };
        let backoff = Backoff::new(&transport, Duration(10));
        assert_eq!(
            [0, 1, 2, 3, 999].map(|earlier| backoff.after(earlier).0),
            [10, 20, 40, 50, 50]
        );
        assert_eq!(backoff.most_in_a_row(), 5);
        assert_eq!(backoff.total(5), Duration(170));
        assert_eq!(backoff.total(100), Duration(70 + 97 * 50));
        // A first timeout above the ceiling is the user's own, and stands.
        assert_eq!(
            Backoff::new(&transport, Duration(80)).total(2),
            Duration(160)
        );
    }
}
