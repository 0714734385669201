//! The result of all repeats of a scenario, and the figures that follow from it.

use super::spread::Spread;
use super::{FlowFigures, FlowStats};
use crate::engine::WidestLimits;
use crate::engine::{Counters, Expected};
use crate::error::Result;
use crate::fabric::Fabric;
use crate::formula::{self, Estimate};
use crate::scenario::{Metric, Scenario, Work};
use crate::simulation::Run;
use crate::study::reliability::LongRun;
use crate::study::statistics::TimeStats;
use crate::study::suspects::{Suspect, suspects};
use crate::topology::LinkId;
use crate::transformer::Timing;
use crate::units::Duration;
use std::sync::OnceLock;

/// The short result of one repeat.
#[derive(Debug, Clone)]
pub(crate) struct Repeat {
    pub(crate) time_s: f64,
    /// What studies compare: the first workload's step time if it trains, and else `time_s`.
    pub(crate) pace_s: f64,
    /// The first workload's own time.
    pub(super) first_workload_s: f64,
    /// The scenario's `metric`, which as a rule is `pace_s`.
    pub(crate) metric: f64,
    pub(crate) counters: Counters,
    pub(super) expected: Expected,
    /// The longest first timeout of any connection.
    pub(super) timeout: Duration,
}

impl Repeat {
    pub(super) fn of(scenario: &Scenario, run: &Run) -> Self {
        let time_s = run.time.seconds();
        let pace_s = match &run.jobs[0].training {
            Some(training) => training.timing.step_s,
            None => time_s,
        };
        let flows = scenario
            .measured_flows()
            .filter(|_| scenario.metric != Metric::Time);
        let of_flows =
            flows.and_then(|job| FlowStats::of(&run.jobs[job].flows).get(scenario.metric));
        Self {
            time_s,
            pace_s,
            first_workload_s: run.jobs[0].time.seconds(),
            metric: of_flows.unwrap_or(pace_s),
            counters: run.traffic.counters,
            expected: run.traffic.expected,
            timeout: run.traffic.limits.timeout,
        }
    }
}

/// The result of a scenario. Its numbers are means over the repeats that finished.
pub(crate) struct Summary<'a> {
    pub(crate) fabric: Fabric<'a>,
    /// Every repeat, in order. An error is a job that failed.
    pub(crate) repeats: Vec<Result<Repeat>>,
    /// The first repeat that finished, in full and with what was recorded.
    pub(crate) first: Run,
    /// The statistics of the repeats' `time_s`.
    pub(crate) time: TimeStats,
    /// The statistics of the repeats' `pace_s`.
    pub(crate) pace: TimeStats,
    pub(crate) counters: Counters<f64>,
    /// The bytes that each link carried.
    pub(crate) link_bytes: Vec<f64>,
    /// When each workload started.
    pub(crate) job_starts_s: Vec<f64>,
    /// The time of each workload.
    pub(crate) job_times_s: Vec<f64>,
    /// The time of each workload with the fabric to itself. It is `None` if the workload fails
    /// alone, or if there are too many workloads to try.
    pub(crate) alone_times_s: Vec<Option<f64>>,
    /// The goodput under failures, if the scenario has a `[reliability]` table.
    pub(crate) long_run: Option<LongRun>,
    /// The closed-form estimate of each workload.
    pub(crate) estimates: Vec<Estimate>,
    /// The step timing of each workload, or `None` for one that does not train.
    pub(crate) timings: Vec<Option<Timing>>,
    /// For each workload, when each of its flows finished.
    pub(crate) flow_finishes_s: Vec<Vec<f64>>,
    /// The figures of each workload of plain flows that is not in the background.
    pub(crate) flow_figures: Vec<Option<FlowFigures>>,
    /// How long each link was paused, or out of credit.
    pub(crate) paused_s: Vec<f64>,
    /// The longest queue of each link, if the level has queues of packets.
    pub(crate) peak_queue_bytes: Vec<f64>,
    /// Why the level may be further from the truth than it promises. These are warnings too.
    pub(crate) caveats: Vec<String>,
    pub(crate) warnings: Vec<String>,
    pub(super) suspects: OnceLock<Vec<Suspect>>,
}

impl Summary<'_> {
    /// The statistics of the repeats' `metric`.
    pub(crate) fn metric(&self) -> TimeStats {
        if self.fabric.scenario.metric == Metric::Time {
            return self.pace;
        }
        let values: Vec<f64> = self
            .repeats
            .iter()
            .flatten()
            .map(|repeat| repeat.metric)
            .collect();
        TimeStats::of(&values)
    }

    /// They are worked out when first asked for, since that may take another run.
    pub(crate) fn suspects(&self) -> &[Suspect] {
        self.suspects
            .get_or_init(|| suspects(&self.fabric, &self.first, self.first_repeat()))
    }

    /// The number of the repeat that `first` is.
    pub(crate) fn first_repeat(&self) -> u32 {
        self.repeats.iter().position(Result::is_ok).unwrap_or(0) as u32
    }

    /// The statistics of the first workload's own time, or of its step time if it trains.
    pub(crate) fn first_workload(&self) -> TimeStats {
        if self.timings[0].is_some() || self.job_times_s.len() == 1 {
            return self.pace;
        }
        Spread::of_first_workload(&self.fabric, &self.repeats)
    }

    /// Whether a job in the background was still in its first pass when the run ended.
    pub(crate) fn is_cut_short(&self, job: usize) -> bool {
        let workload = &self.fabric.scenario.workloads[job];
        let running_s = self.time.mean_s - self.job_starts_s[job];
        workload.background && self.job_times_s[job] >= running_s * (1.0 - 1e-9)
    }

    pub(crate) fn bandwidths(&self) -> Bandwidths {
        Bandwidths::of(self.fabric.scenario, self.job_times_s[0])
    }

    /// The largest window and the longest timeout of any connection between NICs. If none left its
    /// node, they are those of the fabric's longest path.
    pub(crate) fn limits(&self) -> WidestLimits {
        limits_of(&self.fabric, &self.first)
    }

    /// When the last workload would end by the closed forms.
    pub(crate) fn analytic_time_s(&self) -> f64 {
        formula::end_s(self.fabric.scenario, &self.estimates)
    }

    /// What the closed forms give for `pace`.
    pub(crate) fn analytic_pace_s(&self) -> f64 {
        self.estimates[0]
            .step_s()
            .unwrap_or_else(|| self.analytic_time_s())
    }

    /// The share of the run for which a link was busy.
    pub(crate) fn utilization(&self, link: LinkId) -> f64 {
        let busy_s = self.link_bytes[link.index()] / self.fabric.rate(link).0;
        if busy_s > 0.0 {
            (busy_s / self.time.mean_s).min(1.0)
        } else {
            0.0
        }
    }
}

pub(super) fn limits_of(fabric: &Fabric<'_>, run: &Run) -> WidestLimits {
    if run.traffic.limits == WidestLimits::default() {
        WidestLimits {
            window: fabric.limits.window,
            timeout: fabric.limits.timeout,
            is_limited_by_queue_pairs: false,
        }
    } else {
        run.traffic.limits
    }
}

/// The two bandwidths that nccl-tests reports, in bytes per second.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Bandwidths {
    pub(crate) algbw: f64,
    pub(crate) busbw: f64,
}

impl Bandwidths {
    /// The bandwidths of the first workload, if it took `time_s`. For flows, both are the mean
    /// flow's size over that time. Training and traces have no single size, and get zero.
    pub(crate) fn of(scenario: &Scenario, time_s: f64) -> Self {
        let workload = &scenario.workloads[0];
        let algbw = if time_s > 0.0 {
            mean_size(&workload.work) / time_s
        } else {
            0.0
        };
        let bus_factor = match &workload.work {
            Work::Collective(collective) => collective.op.bus_factor(workload.rank_count(scenario)),
            Work::Flows(_) | Work::Training(_) | Work::Trace(_) => 1.0,
        };
        Self {
            algbw,
            busbw: algbw * bus_factor,
        }
    }
}

/// The bytes of a collective, or of the mean flow.
fn mean_size(work: &Work) -> f64 {
    match work {
        Work::Collective(collective) => collective.size.0 as f64,
        Work::Training(_) | Work::Trace(_) => 0.0,
        Work::Flows(flows) => flows.mean_bytes(),
    }
}
