//! The `transport.pfc` and `transport.dcqcn` tables.

use super::within;
use crate::error::{Error, Result};
use crate::units::{Bytes, Duration, Rate, Share};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The shortest period of DCQCN's timers, 10 ns.
const MIN_PERIOD: Duration = Duration(10_000);
const MAX_FAST_RECOVERY_STEPS: u32 = 1000;

/// Thresholds per ingress port.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Pfc {
    /// Pause the sender above this; the buffer less its headroom unless set.
    pub(crate) pause: Option<Bytes>,
    /// Resume it at this; two packets below `pause` unless set.
    pub(crate) resume: Option<Bytes>,
    /// Room above `pause` for what is on the wire; three times the link's rate times its latency unless set.
    pub(crate) headroom: Option<Bytes>,
}

impl Pfc {
    pub(super) fn check(&self) -> Result<()> {
        if self.pause.is_some() && self.headroom.is_some() {
            return Err(Error::setting(
                "headroom",
                "is what the buffer has above `pause`; give only one of them",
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

/// The defaults are those of the HPCC simulator's DCQCN. Unset sizes and steps scale with the link's rate.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Dcqcn {
    /// The queue at which marking starts: 400 kB at 100 Gb/s, or less to stay below a pause.
    pub(crate) kmin: Option<Bytes>,
    /// The queue above which every packet is marked: four times `kmin`.
    pub(crate) kmax: Option<Bytes>,
    /// The chance of a mark just below `kmax`.
    pub(crate) pmax: Share,
    /// The weight of the latest period in alpha, the estimate of congestion.
    pub(crate) gain: Share,
    pub(crate) alpha_period: Duration,
    /// The least time between two cuts of the rate.
    pub(crate) decrease_period: Duration,
    pub(crate) increase_period: Duration,
    /// The rate also rises each time that the sender has sent this much since the last cut or such rise.
    pub(crate) increase_bytes: Option<Bytes>,
    /// Increases that only return towards the rate before the last cut.
    pub(crate) fast_recovery_steps: u32,
    /// The first rise of the target after those: 20 Mb/s at 100 Gb/s.
    pub(crate) additive_increase: Option<Rate>,
    /// Every later rise: 200 Mb/s at 100 Gb/s.
    pub(crate) hyper_increase: Option<Rate>,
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
