//! Points in simulated time.

use super::Duration;
use std::{fmt, ops};

/// A point on a run's clock, in whole picoseconds from the start of the run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Instant(pub(crate) u64);

impl Instant {
    /// The start of the run.
    pub(crate) const START: Self = Self(0);
    /// Later than anything that happens.
    pub(crate) const NEVER: Self = Self(u64::MAX);
    /// No run goes on past this.
    pub(crate) const LIMIT: Self = Self(Duration::LIMIT.0);

    /// The time since the start of the run.
    #[inline]
    pub(crate) fn elapsed(self) -> Duration {
        Duration(self.0)
    }

    /// The seconds since the start of the run.
    pub(crate) fn seconds(self) -> f64 {
        self.elapsed().seconds()
    }

    /// The time since `earlier`, or zero if that is in fact later.
    #[inline]
    pub(crate) fn saturating_since(self, earlier: Self) -> Duration {
        Duration(self.0.saturating_sub(earlier.0))
    }

    /// The instant that is `duration` earlier, or the start of the run.
    #[inline]
    pub(crate) fn saturating_sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(duration.0))
    }
}

impl ops::Add<Duration> for Instant {
    type Output = Self;

    /// The sum saturates at `NEVER`, so the clock never wraps round.
    #[inline]
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.0))
    }
}

impl ops::AddAssign<Duration> for Instant {
    #[inline]
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

impl ops::Sub for Instant {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        debug_assert!(earlier <= self, "{earlier:?} is after {self:?}");
        self.saturating_since(earlier)
    }
}

impl fmt::Display for Instant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.elapsed().fmt(f)
    }
}
