//! All repeats of one scenario, in parallel, and their means.

use super::reliability::{Healthy, LongRun, long_run};
use super::statistics::TimeStats;
use super::{Parts, Progress, unless_cancelled};
use crate::engine::Counters;
use crate::error::{Error, ErrorKind, Result};
use crate::fabric::Fabric;
use crate::formula::{self, Estimate};
use crate::scenario::{Scenario, Work};
use crate::simulation::{self, Recording, Run};
use crate::transformer::Timing;
use rayon::prelude::*;

/// Repeats are summed in batches, in order, so that neither memory nor rounding depends on the thread count.
const BATCH: usize = 32;
const MOST_RUN_ALONE: usize = 64;

/// The short result of one repeat.
#[derive(Debug, Clone)]
pub(crate) struct Repeat {
    pub(crate) time_s: f64,
    /// What studies compare: the first workload's step time if it trains, and else `time_s`.
    pub(crate) pace_s: f64,
    pub(crate) counters: Counters,
}

/// Numbers are means over the repeats that finished.
pub(crate) struct Summary<'a> {
    pub(crate) fabric: Fabric<'a>,
    /// By repeat number; an error is a failed job.
    pub(crate) repeats: Vec<Result<Repeat>>,
    /// The first repeat that finished, whole and with what was recorded.
    pub(crate) first: Run,
    pub(crate) time: TimeStats,
    /// Of the repeats' `pace_s`.
    pub(crate) pace: TimeStats,
    pub(crate) counters: Counters<f64>,
    /// By link.
    pub(crate) link_bytes: Vec<f64>,
    /// By workload.
    pub(crate) job_times_s: Vec<f64>,
    /// Each with the fabric to itself; none if one failed so, or if there are too many to try.
    pub(crate) alone_times_s: Vec<Option<f64>>,
    pub(crate) long_run: Option<LongRun>,
    pub(crate) estimates: Vec<Estimate>,
    /// By workload, of those that train.
    pub(crate) timings: Vec<Option<Timing>>,
    /// By workload and flow.
    pub(crate) flow_finishes_s: Vec<Vec<f64>>,
    pub(crate) warnings: Vec<String>,
}

#[derive(Default)]
struct Sums {
    first: Option<Run>,
    counters: Counters<f64>,
    link_bytes: Vec<f64>,
    job_times_s: Vec<f64>,
    timings: Vec<Option<Timing>>,
    flow_finishes_s: Vec<Vec<f64>>,
}

fn add_each(sums: &mut Vec<f64>, values: impl ExactSizeIterator<Item = f64>) {
    sums.resize(sums.len().max(values.len()), 0.0);
    sums.iter_mut()
        .zip(values)
        .for_each(|(sum, value)| *sum += value);
}

impl Sums {
    fn add(&mut self, run: Run) -> Repeat {
        self.counters = self
            .counters
            .combine(run.traffic.counters, |sum, count| sum + count as f64);
        add_each(&mut self.link_bytes, run.traffic.link_bytes.iter().copied());
        add_each(
            &mut self.job_times_s,
            run.jobs.iter().map(|job| job.time.seconds()),
        );
        self.flow_finishes_s.resize(run.jobs.len(), Vec::new());
        for (sums, job) in self.flow_finishes_s.iter_mut().zip(&run.jobs) {
            add_each(sums, job.flows.iter().map(|flow| flow.finish.seconds()));
        }
        let timing = |job: usize| {
            run.jobs[job]
                .training
                .as_ref()
                .map(|training| training.timing)
        };
        self.timings.resize(run.jobs.len(), None);
        for (job, sum) in self.timings.iter_mut().enumerate() {
            *sum = timing(job).map(|timing| timing.combine(sum.unwrap_or_default(), |a, b| a + b));
        }
        let time_s = run.time.seconds();
        let repeat = Repeat {
            time_s,
            pace_s: timing(0).map_or(time_s, |timing| timing.step_s),
            counters: run.traffic.counters,
        };
        self.first.get_or_insert(run);
        repeat
    }
}

/// Fails with the first repeat's error if no repeat finishes. `recording` applies to the first that does.
pub(crate) fn simulate<'a>(
    scenario: &'a Scenario,
    recording: Recording,
    progress: Progress<'_>,
) -> Result<Summary<'a>> {
    let fabric = Fabric::new(scenario)?;
    let estimates = formula::estimate(&fabric)?;
    let parts = Parts::new(progress, scenario.repeats as usize);
    let run = |repeat: u32, recording: Recording| {
        let run = simulation::run(&fabric, repeat, recording, &|share| {
            parts.report(repeat as usize, share)
        });
        let run = unless_cancelled(run)?;
        parts.report(repeat as usize, 1.0)?;
        Ok(run)
    };
    let (mut sums, mut repeats) = (Sums::default(), Vec::new());
    for batch in (0..scenario.repeats).collect::<Vec<u32>>().chunks(BATCH) {
        let runs = batch.par_iter().map(|&repeat| {
            run(
                repeat,
                if repeat == 0 {
                    recording
                } else {
                    Recording::default()
                },
            )
        });
        for result in runs.collect::<Result<Vec<_>>>()? {
            match result {
                Err(error) if error.kind() == ErrorKind::Input => return Err(error),
                result => repeats.push(result.map(|run| sums.add(run))),
            }
        }
    }

    let times: Vec<f64> = repeats
        .iter()
        .flatten()
        .map(|repeat| repeat.time_s)
        .collect();
    let failure = repeats.iter().find_map(|repeat| repeat.as_ref().err());
    let Some(mut first) = sums.first else {
        return Err(failure
            .cloned()
            .unwrap_or_else(|| Error::setting("repeats", "must be at least 1")));
    };
    if let Some(repeat @ 1..) = repeats.iter().position(Result::is_ok) {
        first = run(repeat as u32, recording)??;
    }
    let mut warnings = fabric.topology.warnings.clone();
    warnings.extend(failure.map(|error| {
        let failed = repeats.len() - times.len();
        format!(
            "{failed} of {} repeats failed, and the means leave them out; the first: {error}",
            repeats.len()
        )
    }));
    let count = times.len() as f64;
    let mean = |sums: Vec<f64>| -> Vec<f64> { sums.into_iter().map(|sum| sum / count).collect() };
    let timings: Vec<_> = sums
        .timings
        .iter()
        .map(|sum| sum.map(|sum| sum.combine(sum, |sum, _| sum / count)))
        .collect();
    warnings.extend(
        first
            .jobs
            .iter()
            .flat_map(|job| job.warnings.iter().cloned()),
    );
    warnings.extend(formula::training_warnings(scenario, &estimates, &timings));
    let job_times_s = mean(sums.job_times_s);
    let alone = |job: usize| match scenario.workloads.len() {
        1 => Ok(Some(job_times_s[0])),
        2..=MOST_RUN_ALONE => {
            let finished = repeats
                .par_iter()
                .enumerate()
                .filter(|(_, repeat)| repeat.is_ok());
            let times: Result<Vec<_>> = finished
                .map(|(repeat, _)| {
                    parts.poll()?;
                    simulation::time_alone(&fabric, repeat as u32, job as u32, &|_| parts.poll())
                })
                .collect();
            let times = unless_cancelled(times)?.ok();
            Ok(
                times
                    .map(|times| times.into_iter().map(|time| time.seconds()).sum::<f64>() / count),
            )
        }
        _ => Ok(None),
    };
    let mut summary = Summary {
        alone_times_s: (0..job_times_s.len()).map(alone).collect::<Result<_>>()?,
        long_run: None,
        time: TimeStats::of(&times),
        pace: TimeStats::of(
            &repeats
                .iter()
                .flatten()
                .map(|repeat| repeat.pace_s)
                .collect::<Vec<_>>(),
        ),
        timings,
        counters: sums.counters.combine(sums.counters, |sum, _| sum / count),
        link_bytes: mean(sums.link_bytes),
        job_times_s,
        flow_finishes_s: sums.flow_finishes_s.into_iter().map(mean).collect(),
        fabric,
        repeats,
        first,
        estimates,
        warnings,
    };
    let healthy = Healthy {
        fabric: &summary.fabric,
        ranks: &summary.first.jobs[0].ranks,
        pace_s: summary.pace.mean_s,
        pace_of: &|other| {
            Ok(simulate(other, Recording::default(), &|_| parts.poll())?
                .pace
                .mean_s)
        },
    };
    summary.long_run = scenario
        .reliability
        .as_ref()
        .map(|settings| long_run(&healthy, settings))
        .transpose()?;
    Ok(summary)
}

/// nccl-tests' two bandwidths, in bytes per second.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Bandwidths {
    pub(crate) algbw: f64,
    pub(crate) busbw: f64,
}

impl Bandwidths {
    /// Of the first workload, if it took `time_s`. For flows both are the mean flow's size over that time.
    /// Training and traces have no one size, and get zero.
    pub(crate) fn of(scenario: &Scenario, time_s: f64) -> Self {
        let workload = &scenario.workloads[0];
        let (size, factor) = match &workload.work {
            Work::Collective(collective) => (
                collective.size.0 as f64,
                collective.op.bus_factor(workload.rank_count(scenario)),
            ),
            Work::Training(_) | Work::Trace(_) => (0.0, 1.0),
            Work::Flows(flows) if flows.flows.is_empty() => (flows.size.0 as f64, 1.0),
            Work::Flows(flows) => {
                let sizes = flows
                    .flows
                    .iter()
                    .map(|flow| flow.size.unwrap_or(flows.size).0 as f64);
                (sizes.sum::<f64>() / flows.flows.len() as f64, 1.0)
            }
        };
        let algbw = if time_s > 0.0 { size / time_s } else { 0.0 };
        Self {
            algbw,
            busbw: algbw * factor,
        }
    }
}

impl Summary<'_> {
    pub(crate) fn bandwidths(&self) -> Bandwidths {
        Bandwidths::of(self.fabric.scenario, self.job_times_s[0])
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
    pub(crate) fn utilization(&self, link: crate::topology::LinkId) -> f64 {
        let busy_s = self.link_bytes[link.index()] / self.fabric.rate(link).0;
        if busy_s > 0.0 {
            (busy_s / self.time.mean_s).min(1.0)
        } else {
            0.0
        }
    }
}
