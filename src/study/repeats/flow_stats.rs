//! Percentiles of flows' completion times and slowdowns.

use crate::scenario::Metric;
use crate::workload::FlowOutcome;
use serde::Serialize;
use statrs::statistics::{Data, Distribution, OrderStatistics};
use std::collections::BTreeMap;

/// Flows up to this size are taken together, and larger ones by powers of ten.
const SMALLEST_CLASS: u64 = 10_000;

/// A slowdown is a flow's completion time over what it would take alone on a healthy fabric.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub(crate) struct FlowStats {
    pub(crate) count: f64,
    pub(crate) mean_s: f64,
    pub(crate) p50_s: f64,
    pub(crate) p99_s: f64,
    pub(crate) p999_s: f64,
    pub(crate) slowdown_p50: f64,
    pub(crate) slowdown_p99: f64,
}

impl FlowStats {
    /// There is at least one flow.
    pub(super) fn of<'a>(flows: impl IntoIterator<Item = &'a FlowOutcome>) -> Self {
        let both = |flow: &FlowOutcome| (flow.completion_s(), flow.slowdown());
        let (times, slowdowns): (Vec<f64>, Vec<f64>) = flows.into_iter().map(both).unzip();
        let mut times = Data::new(times);
        let mut slowdowns = Data::new(slowdowns);
        Self {
            count: times.len() as f64,
            mean_s: times.mean().unwrap_or_default(),
            p50_s: times.quantile(0.5),
            p99_s: times.quantile(0.99),
            p999_s: times.quantile(0.999),
            slowdown_p50: slowdowns.quantile(0.5),
            slowdown_p99: slowdowns.quantile(0.99),
        }
    }

    /// The run's time is no figure of its flows.
    pub(super) fn get(&self, metric: Metric) -> Option<f64> {
        Some(match metric {
            Metric::Time => return None,
            Metric::Mean => self.mean_s,
            Metric::P50 => self.p50_s,
            Metric::P99 => self.p99_s,
            Metric::P999 => self.p999_s,
            Metric::SlowdownP50 => self.slowdown_p50,
            Metric::SlowdownP99 => self.slowdown_p99,
        })
    }

    fn combine(self, other: Self, with: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            count: with(self.count, other.count),
            mean_s: with(self.mean_s, other.mean_s),
            p50_s: with(self.p50_s, other.p50_s),
            p99_s: with(self.p99_s, other.p99_s),
            p999_s: with(self.p999_s, other.p999_s),
            slowdown_p50: with(self.slowdown_p50, other.slowdown_p50),
            slowdown_p99: with(self.slowdown_p99, other.slowdown_p99),
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct Mean {
    runs: f64,
    stats: FlowStats,
}

impl Mean {
    fn add(&mut self, stats: FlowStats) {
        self.runs += 1.0;
        self.stats = self
            .stats
            .combine(stats, |mean, next| mean + (next - mean) / self.runs);
    }
}

/// The figures of one workload, each as its mean over the repeats.
#[derive(Debug, Clone, Default)]
pub(crate) struct FlowFigures {
    all: Mean,
    by_size: BTreeMap<u64, Mean>,
}

impl FlowFigures {
    pub(super) fn add(&mut self, flows: &[FlowOutcome]) {
        self.all.add(FlowStats::of(flows));
        let mut classes: BTreeMap<u64, Vec<&FlowOutcome>> = BTreeMap::new();
        for flow in flows {
            let limit = 10u64.pow((flow.bytes.max(SMALLEST_CLASS) - 1).ilog10() + 1);
            classes.entry(limit).or_default().push(flow);
        }
        for (limit, own) in classes {
            self.by_size
                .entry(limit)
                .or_default()
                .add(FlowStats::of(own));
        }
    }

    pub(crate) fn all(&self) -> FlowStats {
        self.all.stats
    }

    /// Each class of sizes that has flows, by its largest size.
    pub(crate) fn by_size(&self) -> impl ExactSizeIterator<Item = (u64, FlowStats)> {
        self.by_size
            .iter()
            .map(|(&limit, mean)| (limit, mean.stats))
    }
}
