//! The `impairment` table.

use super::{IdleKeys, Jitter, within};
use crate::error::{Error, Result};
use crate::units::{Duration, Instant, Share};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// At this rate no packet gets through.
const MOST_BIT_ERRORS: f64 = 0.01;

/// A fault or degradation on a set of links.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Impairment {
    /// The links to impair: `fabric`, `ingress`, `uplinks`, `pcie`, `scale-up`, a device such as `node3/nic*`, a cable `a--b`, or one direction `a->b`.
    pub(crate) on: String,
    /// The packet loss rate of each link.
    pub(crate) loss: Share,
    /// The bit error rate after forward error correction. A packet with a bit error is lost.
    pub(crate) bit_error_rate: f64,
    /// The mean length of a loss burst, in consecutive packets.
    pub(crate) burst: Option<f64>,
    /// A random extra delay, drawn once per message and link.
    pub(crate) jitter: Option<Jitter>,
    /// A fixed delay that is added to each link's latency.
    pub(crate) latency: Duration,
    /// The fraction of its normal rate at which each link runs.
    pub(crate) bandwidth_share: Share,
    /// Whether the cable is down in both directions. Routing detects the failure.
    pub(crate) down: bool,
    /// Whether the NICs on these links stop receiving. A stalled NIC pauses its link under flow control, and otherwise drops packets.
    pub(crate) stalled: bool,
    /// When the impairment begins, measured from the start of the run.
    pub(crate) start: Duration,
    /// When the impairment ends, measured from the start of the run.
    pub(crate) end: Option<Duration>,
    /// How long the impairment lasts. An alternative to `end`.
    pub(crate) duration: Option<Duration>,
    /// The period with which the interval from `start` to `end` repeats, as on a flapping link.
    pub(crate) every: Option<Duration>,
    /// The size of a full packet in bits. `Scenario::complete` sets this field.
    #[serde(skip)]
    pub(crate) packet_bits: f64,
}

impl Default for Impairment {
    fn default() -> Self {
        Self {
            on: "fabric".to_owned(),
            loss: Share(0.0),
            bit_error_rate: 0.0,
            burst: None,
            jitter: None,
            latency: Duration::ZERO,
            bandwidth_share: Share::WHOLE,
            down: false,
            stalled: false,
            start: Duration::ZERO,
            end: None,
            duration: None,
            every: None,
            packet_bits: 0.0,
        }
    }
}

impl Impairment {
    /// The share of packets that each link loses, to `loss` or to bit errors.
    ///
    /// A short packet counts as a full one.
    #[inline]
    pub(crate) fn packet_loss(&self) -> f64 {
        if self.bit_error_rate == 0.0 {
            return self.loss.0;
        }
        let damaged = -(self.packet_bits * (-self.bit_error_rate).ln_1p()).exp_m1();
        self.loss.0 + damaged * (1.0 - self.loss.0)
    }

    /// When the impairment first ends, by `end` or by `duration`.
    pub(crate) fn end(&self) -> Option<Duration> {
        self.end
            .or(self.duration.map(|duration| self.start + duration))
    }

    pub(crate) fn is_random(&self) -> bool {
        self.packet_loss() > 0.0 || self.jitter().is_some()
    }

    pub(crate) fn remove_loss(&mut self) {
        self.loss = Share(0.0);
        self.bit_error_rate = 0.0;
    }

    /// The jitter, unless it is always zero.
    pub(crate) fn jitter(&self) -> Option<&Jitter> {
        self.jitter
            .as_ref()
            .filter(|jitter| jitter.mean() > Duration::ZERO)
    }

    pub(crate) fn is_harmless(&self) -> bool {
        self.packet_loss() == 0.0
            && self.jitter().is_none()
            && self.latency == Duration::ZERO
            && self.bandwidth_share.0 == 1.0
            && !self.down
            && !self.stalled
    }

    pub(crate) fn is_timed(&self) -> bool {
        self.start > Duration::ZERO || self.end().is_some()
    }

    /// How far into its present period `now` is, or `None` before it has started.
    fn phase(&self, now: Instant) -> Option<Duration> {
        let since_start = now.elapsed().0.checked_sub(self.start.0)?;
        match self.every {
            Some(period) => Some(Duration(since_start % period.0)),
            None => Some(Duration(since_start)),
        }
    }

    pub(crate) fn is_active(&self, now: Instant) -> bool {
        let Some(phase) = self.phase(now) else {
            return false;
        };
        self.end().is_none_or(|end| phase < end - self.start)
    }

    /// The first time after `now` at which it begins or ends.
    pub(crate) fn next_change(&self, now: Instant) -> Option<Instant> {
        if self.is_harmless() || self.duration == Some(Duration::ZERO) {
            return None;
        }
        let Some(phase) = self.phase(now) else {
            return Some(Instant::START + self.start);
        };
        match self.end() {
            Some(end) if self.is_active(now) => Some(now + (end - self.start - phase)),
            _ => self.every.map(|period| now + (period - phase)),
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        within("bit_error_rate", self.bit_error_rate, 0.0..=MOST_BIT_ERRORS)?;
        if self.end.is_some() && self.duration.is_some() {
            return Err(Error::setting(
                "duration",
                "`duration` and `end` both set when the impairment ends; keep only one of them",
            ));
        }
        if self.end.is_some_and(|end| end <= self.start) {
            return Err(Error::setting(
                "end",
                "is not after `start`; both count from the start of the run",
            ));
        }
        if self.every.is_some_and(|every| {
            self.end().is_none_or(|end| every <= end - self.start)
                || every < Duration::from_micros(1)
        }) {
            return Err(Error::setting(
                "every",
                "the period needs an `end` or a `duration`, and must be longer than the \
                 impairment and at least 1us",
            ));
        }
        within("bandwidth_share", self.bandwidth_share.0, 1e-6..=1.0)?;
        let Some(burst) = self.burst else {
            return Ok(());
        };
        within("burst", burst, 1.0..=1e6)?;
        if self.packet_loss() < 1.0 && self.packet_loss() > burst / (burst + 1.0) {
            return Err(Error::setting(
                "burst",
                format!(
                    "a mean burst length of {burst} is too short to give a loss rate of {}; raise \
                     `burst`",
                    Share(self.packet_loss())
                ),
            ));
        }
        Ok(())
    }

    pub(super) fn idle_keys(&self, table: &str, idle: &mut IdleKeys) {
        if self.packet_loss() == 0.0 {
            idle.add(table, &["burst"], "the impairment has no loss");
        }
        if self.is_harmless() {
            idle.add(
                table,
                &["on", "start", "end", "duration", "every"],
                "the impairment does not change any link",
            );
        }
    }
}

impl super::Scenario {
    /// The first time after `now`, and within the limit, at which an impairment begins or ends.
    pub(crate) fn next_change(&self, now: Instant) -> Option<Instant> {
        let impairments = self.impairments.iter();
        let first = impairments
            .filter_map(|impairment| impairment.next_change(now))
            .min();
        first.filter(|&at| at <= Instant::LIMIT)
    }

    pub(crate) fn link_goes_down_or_up_at(&self, now: Instant) -> bool {
        let just_before = now.saturating_sub(Duration(1));
        let mut outages = self.impairments.iter().filter(|impairment| impairment.down);
        outages.any(|outage| outage.next_change(just_before) == Some(now))
    }

    /// Whether the settings leave any way to lose a packet.
    pub(crate) fn can_lose(&self) -> bool {
        let has_flow_control = self.transport.flow_control != super::FlowControl::None;
        let loses = |impairment: &Impairment| {
            impairment.packet_loss() > 0.0
                || impairment.down
                || (impairment.stalled && !has_flow_control)
        };
        self.impairments.iter().any(loses)
            || ((self.fabric.has_finite_buffers() || self.transport.is_ultra_ethernet())
                && self.transport.flow_control != super::FlowControl::Credit)
    }
}
