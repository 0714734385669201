//! When traffic stood still: the pauses of ports, and the waits for retransmission timeouts.

use super::Traffic;
use crate::fabric::Fabric;
use crate::scenario::{FlowControl, Level};
use crate::topology::{DeviceId, LinkId};
use crate::units::{Duration, Instant};
use std::ops::Range;

/// A run keeps this many waits for timeouts, which are its first.
const MOST_TIMEOUT_WAITS: usize = 1 << 18;
/// Pauses are summed over periods of this share of the time so far. So a port's log grows only with
/// the logarithm of the run's length.
const PERIODS_PER_ELAPSED: u64 = 256;

/// The time for which a sender waited until its retransmission timer ran out.
#[derive(Debug, Clone)]
pub(crate) struct TimeoutWait {
    /// The sending and the receiving NIC.
    pub(crate) nics: (DeviceId, DeviceId),
    pub(crate) time: Range<Instant>,
}

/// A period in which a port was paused for some of the time.
#[derive(Debug, Clone)]
struct Period {
    time: Range<Instant>,
    paused: Duration,
}

/// When one port was paused, or out of credit.
#[derive(Debug, Clone, Default)]
pub(crate) struct PauseLog {
    periods: Vec<Period>,
    paused_since: Option<Instant>,
}

impl PauseLog {
    /// Notes the port's state from `now` on.
    #[inline]
    pub(super) fn set(&mut self, is_paused: bool, now: Instant) {
        if is_paused {
            self.paused_since.get_or_insert(now);
        } else if let Some(since) = self.paused_since.take() {
            self.add(since..now, 1.0);
        }
    }

    /// Notes that the port was paused for a share of some time.
    pub(super) fn add(&mut self, time: Range<Instant>, share: f64) {
        let paused = Duration::from_picos(time.end.saturating_since(time.start).picos() * share);
        if paused == Duration::ZERO {
            return;
        }
        let longest = Duration(time.end.0 / PERIODS_PER_ELAPSED);
        match self.periods.last_mut() {
            Some(last) if last.time.end <= time.start && time.end - last.time.start <= longest => {
                last.time.end = time.end;
                last.paused += paused;
            }
            _ => self.periods.push(Period { time, paused }),
        }
    }

    /// The log of a run that has ended, unless the port was never paused.
    pub(super) fn closed(&self, end: Instant) -> Option<Self> {
        let mut log = self.clone();
        log.set(false, end);
        (!log.periods.is_empty()).then_some(log)
    }

    /// How long the port was paused within some time.
    pub(crate) fn within(&self, time: &Range<Instant>) -> Duration {
        let part = |period: &Period| {
            let start = period.time.start.max(time.start);
            let overlap = period.time.end.min(time.end).saturating_since(start);
            let length = period.time.end - period.time.start;
            Duration::from_picos(period.paused.picos() * overlap.picos() / length.picos())
        };
        let paused: Duration = self.periods.iter().map(part).sum();
        paused.min(time.end.saturating_since(time.start))
    }
}

impl Traffic {
    pub(super) fn note_timeout_wait(&mut self, wait: TimeoutWait) {
        if self.timeout_waits.len() < MOST_TIMEOUT_WAITS {
            self.timeout_waits.push(wait);
        }
    }

    /// How long a link's port was paused within some time.
    pub(crate) fn paused(
        &self,
        fabric: &Fabric<'_>,
        link: LinkId,
        time: &Range<Instant>,
    ) -> Duration {
        let log = self.pause_logs.get(&logged_link(fabric, link));
        log.map_or(Duration::ZERO, |log| log.within(time))
    }

    pub(crate) fn was_paused(&self, fabric: &Fabric<'_>, link: LinkId) -> bool {
        self.pause_logs.contains_key(&logged_link(fabric, link))
    }

    /// Adds the times for which stalled NICs paused the links that lead to them, in a run that has
    /// ended.
    pub(crate) fn log_stalls(&mut self, fabric: &Fabric<'_>, end: Instant) {
        if !fabric.has_outages() || fabric.scenario.transport.flow_control == FlowControl::None {
            return;
        }
        for link in fabric.topology.fabric_links() {
            if logged_link(fabric, link) != link || self.link_bytes[link.index()] == 0.0 {
                continue;
            }
            for stall in fabric.periods(link, end, Fabric::is_stalled) {
                self.pause_logs.entry(link).or_default().add(stall, 1.0);
            }
        }
    }
}

/// The coarser levels keep one log for a pool of links.
fn logged_link(fabric: &Fabric<'_>, link: LinkId) -> LinkId {
    match fabric.level {
        Level::Packet => link,
        Level::Chunk | Level::Flow => fabric.port_of(link).0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_pauses_keep_their_sum_and_their_place_in_a_short_log() {
        let mut log = PauseLog::default();
        // The port is paused for 300 ps of every 1,000, in the second of three milliseconds.
        for start in (1_000_000_000..2_000_000_000).step_by(1000) {
            log.set(true, Instant(start));
            log.set(false, Instant(start + 300));
        }
        assert!(log.periods.len() < 200, "{}", log.periods.len());
        let within = |start, end| log.within(&(Instant(start)..Instant(end))).0;
        assert_eq!(within(0, 3_000_000_000), 300_000_000);
        assert_eq!(within(0, 1_000_000_000), 0);
        assert!(within(1_500_000_000, 3_000_000_000).abs_diff(150_000_000) < 1000);
    }
}
