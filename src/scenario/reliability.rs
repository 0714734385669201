//! The `reliability` table.

use super::within;
use crate::error::{Error, Result};
use crate::units::{Duration, spelled};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const DAY_S: f64 = 86_400.0;
/// About 30 million years.
const MAX_TIME_S: f64 = 1e15;
const MAX_SPARE_NODES: u32 = 4096;

/// A duration in seconds that may be far longer than any simulated time.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd)]
pub(crate) struct LongTime(pub(crate) f64);

impl LongTime {
    /// Writes the time in the largest unit that it is a whole number of.
    fn spelling(&self) -> String {
        let seconds = self.0;
        for (unit, unit_s) in [("d", DAY_S), ("h", 3600.0), ("min", 60.0)] {
            if seconds > 0.0 && seconds % unit_s == 0.0 {
                return format!("{}{unit}", seconds / unit_s);
            }
        }
        format!("{seconds}s")
    }
}

impl std::str::FromStr for LongTime {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let seconds = Duration::parse_seconds(text)?;
        if seconds > MAX_TIME_S {
            return Err(format!("`{text}` is past the limit of 30 million years"));
        }
        Ok(Self(seconds))
    }
}

spelled!(LongTime, "a time such as \"30d\" or \"50000h\"");

/// Failures over a long run of the first workload.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Reliability {
    /// The mean time between failures (MTBF) of one node.
    pub(crate) node_mtbf: Option<LongTime>,
    /// The mean time between failures (MTBF) of one fabric cable.
    pub(crate) link_mtbf: Option<LongTime>,
    /// The work time between two checkpoints. Default: the optimum by Young's formula.
    pub(crate) checkpoint_every: Option<LongTime>,
    /// The time to write one checkpoint.
    pub(crate) checkpoint_time: LongTime,
    /// The time to restart the job after a failure.
    pub(crate) restart_time: LongTime,
    /// The time to repair a failed node. If not set, a job without a spare node restarts on the same node.
    pub(crate) repair_time: Option<LongTime>,
    /// The number of spare nodes, which are added at the end of the cluster.
    pub(crate) spare_nodes: u32,
    /// The length of the long run.
    pub(crate) duration: LongTime,
}

impl Default for Reliability {
    fn default() -> Self {
        Self {
            node_mtbf: None,
            link_mtbf: None,
            checkpoint_every: None,
            checkpoint_time: LongTime(0.0),
            restart_time: LongTime(0.0),
            repair_time: None,
            spare_nodes: 0,
            duration: LongTime(30.0 * DAY_S),
        }
    }
}

impl Reliability {
    pub(super) fn check(&self) -> Result<()> {
        let times = [
            ("node_mtbf", self.node_mtbf),
            ("link_mtbf", self.link_mtbf),
            ("checkpoint_every", self.checkpoint_every),
            ("duration", Some(self.duration)),
        ];
        for (key, time) in times {
            if time == Some(LongTime(0.0)) {
                return Err(Error::setting(key, "must be above zero"));
            }
        }
        within("spare_nodes", self.spare_nodes, 0..=MAX_SPARE_NODES)
    }
}
