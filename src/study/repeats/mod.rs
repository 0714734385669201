//! Runs all repeats of one scenario in parallel, and takes their means.

mod means;
mod summary;

pub(crate) use summary::{Bandwidths, Repeat, Summary};

use super::level::at_level;
use super::reliability::{self, Healthy, LongRun};
use super::statistics::TimeStats;
use super::{Parts, Progress, unless_cancelled};
use crate::error::{Error, ErrorKind, Result};
use crate::fabric::Fabric;
use crate::formula;
use crate::scenario::Scenario;
use crate::simulation::{self, Compiled, MOST_WORKLOADS_RUN_ALONE, Recording, Run};
use means::Sums;
use rayon::prelude::*;

/// Repeats are summed in order, in batches of this size, so that neither memory nor rounding
/// depends on the number of threads.
const BATCH_SIZE: usize = 32;

/// Simulates every repeat. If none finishes, the error is that of the first.
///
/// `recording` applies to the first repeat that finishes.
pub(crate) fn simulate<'a>(
    scenario: &'a Scenario,
    recording: Recording,
    progress: Progress<'_>,
) -> Result<Summary<'a>> {
    simulate_compiled(simulation::compile(scenario)?, recording, progress)
}

/// The same, for a caller that has compiled the scenario in order to learn its work.
pub(crate) fn simulate_compiled<'a>(
    compiled: Compiled<'a>,
    recording: Recording,
    progress: Progress<'_>,
) -> Result<Summary<'a>> {
    let fabric = compiled.fabric;
    let scenario = fabric.scenario;
    let estimates = formula::estimate(&fabric)?;
    let runner = Runner {
        fabric: &fabric,
        parts: Parts::new(progress, scenario.repeats as usize),
    };
    let Outcomes {
        repeats,
        first,
        sums,
    } = runner.run_all(recording)?;
    let means = sums.into_means();
    let time = statistics(&repeats, |repeat| repeat.time_s);
    let pace = statistics(&repeats, |repeat| repeat.pace_s);
    let alone_times_s = runner.alone_times_s(&repeats, &means.job_times_s)?;
    let long_run = runner.long_run(&first, pace.mean_s)?;

    let caveats = means.caveats;
    let mut warnings = fabric.topology.warnings.clone();
    warnings.extend_from_slice(&caveats);
    if let Some(warning) = failure_warning(&repeats) {
        warnings.push(warning);
    }
    for job in &first.jobs {
        warnings.extend_from_slice(&job.warnings);
    }
    warnings.extend(formula::training_warnings(
        scenario,
        &estimates,
        &means.timings,
    ));

    Ok(Summary {
        fabric,
        repeats,
        first,
        time,
        pace,
        counters: means.counters,
        link_bytes: means.link_bytes,
        job_times_s: means.job_times_s,
        alone_times_s,
        long_run,
        estimates,
        timings: means.timings,
        flow_finishes_s: means.flow_finishes_s,
        caveats,
        warnings,
    })
}

/// Makes the simulations of one scenario, and reports their progress.
struct Runner<'a> {
    fabric: &'a Fabric<'a>,
    /// Each repeat is one part.
    parts: Parts<'a>,
}

/// What the repeats gave, when at least one of them finished.
struct Outcomes {
    repeats: Vec<Result<Repeat>>,
    /// The first repeat that finished, with what was to be recorded.
    first: Run,
    sums: Sums,
}

impl Runner<'_> {
    fn run(&self, repeat: u32, recording: Recording) -> Result<Run> {
        let report = |share| self.parts.report(repeat as usize, share);
        let outcome = unless_cancelled(simulation::run(self.fabric, repeat, recording, &report))?;
        report(1.0)?;
        outcome
    }

    /// Runs these repeats at once. Only repeat 0 is recorded. The outer error is a cancellation.
    fn run_batch(&self, batch: &[u32], recording: Recording) -> Result<Vec<Result<Run>>> {
        let run = |&repeat: &u32| match repeat {
            0 => self.run(repeat, recording),
            _ => self.run(repeat, Recording::default()),
        };
        batch.par_iter().map(run).map(unless_cancelled).collect()
    }

    fn run_all(&self, recording: Recording) -> Result<Outcomes> {
        let numbers: Vec<u32> = (0..self.fabric.scenario.repeats).collect();
        let mut repeats = Vec::new();
        let mut sums = Sums::default();
        let mut recorded = None;
        for batch in numbers.chunks(BATCH_SIZE) {
            for (&repeat, outcome) in batch.iter().zip(self.run_batch(batch, recording)?) {
                match outcome {
                    Ok(run) => {
                        repeats.push(Ok(Repeat::of(&run)));
                        sums.add(&run);
                        if repeat == 0 {
                            recorded = Some(run);
                        }
                    }
                    Err(error) if error.kind() == ErrorKind::JobFailed => repeats.push(Err(error)),
                    Err(error) => return Err(error),
                }
            }
        }

        let Some(first_finished) = repeats.iter().position(Result::is_ok) else {
            return Err(match first_failure(&repeats) {
                Some(error) => error.clone(),
                None => Error::setting("repeats", "must be at least 1"),
            });
        };
        let first = match recorded {
            Some(run) => run,
            // Repeat 0 failed, so another one has to be run again to be recorded.
            None => self.run(first_finished as u32, recording)?,
        };
        Ok(Outcomes {
            repeats,
            first,
            sums,
        })
    }

    /// The mean time of each workload with the fabric to itself.
    fn alone_times_s(
        &self,
        repeats: &[Result<Repeat>],
        job_times_s: &[f64],
    ) -> Result<Vec<Option<f64>>> {
        match job_times_s.len() {
            1 => Ok(vec![Some(job_times_s[0])]),
            jobs @ 2..=MOST_WORKLOADS_RUN_ALONE => (0..jobs as u32)
                .map(|job| self.alone_time_s(job, repeats))
                .collect(),
            jobs => Ok(vec![None; jobs]),
        }
    }

    /// The mean is over the repeats that finished. It is `None` if the job fails alone.
    fn alone_time_s(&self, job: u32, repeats: &[Result<Repeat>]) -> Result<Option<f64>> {
        let time_alone = |repeat: usize| {
            // A short run ends without reporting any progress, so it is cancelled here.
            self.parts.poll()?;
            simulation::time_alone(self.fabric, repeat as u32, job, &|_| self.parts.poll())
        };
        let times: Result<Vec<_>> = (0..repeats.len())
            .into_par_iter()
            .filter(|&repeat| repeats[repeat].is_ok())
            .map(time_alone)
            .collect();
        let Ok(times) = unless_cancelled(times)? else {
            return Ok(None);
        };
        let total_s: f64 = times.iter().map(|time| time.seconds()).sum();
        Ok(Some(total_s / times.len() as f64))
    }

    /// The goodput under failures, if the scenario asks for it.
    fn long_run(&self, first: &Run, pace_s: f64) -> Result<Option<LongRun>> {
        let Some(settings) = &self.fabric.scenario.reliability else {
            return Ok(None);
        };
        let pace_of = |other: &Scenario| {
            let other = at_level(other.clone(), self.fabric.level);
            let summary = simulate(&other, Recording::default(), &|_| self.parts.poll())?;
            Ok(summary.pace.mean_s)
        };
        let healthy = Healthy {
            fabric: self.fabric,
            ranks: &first.jobs[0].ranks,
            pace_s,
            timeout: summary::limits_of(self.fabric, first).timeout,
            pace_of: &pace_of,
        };
        reliability::long_run(&healthy, settings).map(Some)
    }
}

/// The statistics of one time over the repeats that finished.
fn statistics(repeats: &[Result<Repeat>], time_s: fn(&Repeat) -> f64) -> TimeStats {
    let times: Vec<f64> = repeats.iter().flatten().map(time_s).collect();
    TimeStats::of(&times)
}

pub(super) fn first_failure(repeats: &[Result<Repeat>]) -> Option<&Error> {
    repeats.iter().find_map(|repeat| repeat.as_ref().err())
}

fn failure_warning(repeats: &[Result<Repeat>]) -> Option<String> {
    let error = first_failure(repeats)?;
    let failed = repeats.iter().filter(|repeat| repeat.is_err()).count();
    Some(format!(
        "{failed} of {} repeats failed, and the means leave them out; the first: {error}",
        repeats.len()
    ))
}
