//! The `metric` key.

use super::keywords;

keywords! {
    /// The metric that `compare` and `sweep` use: the run's time, or a statistic of the flow completion times.
    Metric {
        Time = "time",
        Mean = "mean",
        P50 = "p50",
        P99 = "p99",
        P999 = "p999",
        SlowdownP50 = "slowdown-p50",
        SlowdownP99 = "slowdown-p99",
    }
}

impl Metric {
    /// What reports call it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Time => "time",
            Self::Mean => "mean completion time",
            Self::P50 => "median completion time",
            Self::P99 => "p99 completion time",
            Self::P999 => "p99.9 completion time",
            Self::SlowdownP50 => "median slowdown",
            Self::SlowdownP99 => "p99 slowdown",
        }
    }

    pub(crate) fn is_slowdown(self) -> bool {
        matches!(self, Self::SlowdownP50 | Self::SlowdownP99)
    }
}
