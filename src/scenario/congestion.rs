//! The `transport.pfc` and `transport.dcqcn` tables.

use super::within;
use crate::error::{Error, Result};
use crate::units::{Bytes, Duration, Rate, Share};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The shortest period of DCQCN's timers, 10 ns.
const MIN_PERIOD: Duration = Duration(10_000);
const MAX_FAST_RECOVERY_STEPS: u32 = 1000;

/// Priority flow control (PFC) thresholds, per ingress port.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Pfc {
    /// The XOFF threshold: the buffer occupancy above which the sender is paused. Default: the buffer size minus the headroom.
    pub(crate) pause: Option<Bytes>,
    /// The XON threshold: the buffer occupancy at which the sender resumes. Default: two packets below `pause`.
    pub(crate) resume: Option<Bytes>,
    /// The buffer space above `pause` that absorbs data already in flight. Default: 3 × link rate × link latency, plus two packets.
    pub(crate) headroom: Option<Bytes>,
}

impl Pfc {
    pub(super) fn check(&self) -> Result<()> {
        if self.pause.is_some() && self.headroom.is_some() {
            return Err(Error::setting(
                "headroom",
                "the headroom is the buffer space above `pause`, so each determines the other; \
                 give only one of `pause` and `headroom`",
            ));
        }
        if let Some(pause) = self.pause
            && self.resume.is_some_and(|resume| resume > pause)
        {
            return Err(Error::setting("resume", "is above `pause`; lower it"));
        }
        Ok(())
    }
}

/// DCQCN congestion control. The defaults are those of the HPCC simulator. Default thresholds and rate increases scale with the link rate.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Dcqcn {
    /// The queue depth at which ECN marking starts. Default: 400 kB at 100 Gb/s, or less if needed to stay below the PFC pause threshold.
    pub(crate) kmin: Option<Bytes>,
    /// The queue depth above which every packet is ECN-marked. Default: four times `kmin`.
    pub(crate) kmax: Option<Bytes>,
    /// The ECN marking probability just below `kmax`.
    pub(crate) pmax: Share,
    /// DCQCN's g: the weight of the latest period in alpha, the sender's estimate of congestion.
    pub(crate) gain: Share,
    /// The time between two updates of alpha, the sender's estimate of congestion.
    pub(crate) alpha_period: Duration,
    /// The minimum time between two rate decreases.
    pub(crate) decrease_period: Duration,
    /// The time between two timer-driven rate increases.
    pub(crate) increase_period: Duration,
    /// The byte counter: the rate also increases whenever the sender has sent this many bytes since the last decrease or byte-counter increase.
    pub(crate) increase_bytes: Option<Bytes>,
    /// The number of fast recovery steps: increases that only move the rate back towards its value before the last decrease.
    pub(crate) fast_recovery_steps: u32,
    /// The first increase of the target rate after fast recovery. Default: 20 Mb/s at 100 Gb/s.
    pub(crate) additive_increase: Option<Rate>,
    /// Each increase of the target rate after the additive increase. Default: 200 Mb/s at 100 Gb/s.
    pub(crate) hyper_increase: Option<Rate>,
    /// The rate below which a sender is never slowed.
    pub(crate) min_rate: Rate,
}

impl Default for Dcqcn {
    fn default() -> Self {
        Self {
            kmin: None,
            kmax: None,
            pmax: Share(0.2),
            gain: Share(1.0 / 256.0),
            alpha_period: Duration::from_micros(1),
            decrease_period: Duration::from_micros(4),
            increase_period: Duration::from_micros(300),
            increase_bytes: None,
            fast_recovery_steps: 1,
            additive_increase: None,
            hyper_increase: None,
            min_rate: Rate(1e9 / 8.0),
        }
    }
}

impl Dcqcn {
    pub(super) fn check(&self) -> Result<()> {
        for (key, period) in [
            ("alpha_period", self.alpha_period),
            ("increase_period", self.increase_period),
        ] {
            if period < MIN_PERIOD {
                return Err(Error::setting(key, "is too short; use 10ns or more"));
            }
        }
        if let Some(kmax) = self.kmax
            && self.kmin.is_some_and(|kmin| kmin > kmax)
        {
            return Err(Error::setting("kmin", "is above `kmax`; lower it"));
        }
        within(
            "fast_recovery_steps",
            self.fast_recovery_steps,
            0..=MAX_FAST_RECOVERY_STEPS,
        )
    }
}
