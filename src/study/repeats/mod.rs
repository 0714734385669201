//! Runs all repeats of one scenario in parallel, and takes their means.

mod flow_stats;
mod means;
mod rounds;
mod spread;
mod summary;

pub(crate) use flow_stats::{FlowFigures, FlowStats};
pub(crate) use summary::{Bandwidths, Repeat, Summary};

use super::level::at_level_of;
use super::reliability::{self, Healthy, LongRun};
use super::{Parts, Progress, unless_cancelled};
use crate::error::{Error, ErrorKind, Result};
use crate::fabric::Fabric;
use crate::formula::{self, Estimate};
use crate::scenario::Scenario;
use crate::simulation::{self, Compiled, MOST_WORKLOADS_RUN_ALONE, Recording, Run};
use means::Sums;
use rayon::prelude::*;
use spread::Spread;
use std::ops::Range;

/// Repeats are summed in order, in batches of this size, so that neither memory nor rounding
/// depends on the number of threads.
const BATCH_SIZE: usize = 32;
/// The true mean lies below the least of this many times in under one sample of sixty.
const REPEATS_FOR_A_FLOOR: usize = 6;

/// Simulates every repeat. If none finishes, the error is that of the first.
///
/// `recording` applies to the first repeat that finishes.
pub(crate) fn simulate<'a>(
    scenario: &'a Scenario,
    recording: Recording,
    progress: Progress<'_>,
) -> Result<Summary<'a>> {
    with_alone_times(simulate_recorded(scenario, recording, progress)?, progress)
}

/// The same as `simulate_together`, with at least so many repeats.
pub(super) fn simulate_at_least<'a>(
    scenario: &'a Scenario,
    repeats: u32,
    progress: Progress<'_>,
) -> Result<Summary<'a>> {
    summarise(scenario, repeats, Recording::default(), progress)
}

/// The same as `simulate` for a study that shows no workload's time alone, which saves those runs.
pub(super) fn simulate_together<'a>(
    scenario: &'a Scenario,
    progress: Progress<'_>,
) -> Result<Summary<'a>> {
    simulate_recorded(scenario, Recording::default(), progress)
}

/// The same, with a recording of the first repeat that finishes.
pub(crate) fn simulate_recorded<'a>(
    scenario: &'a Scenario,
    recording: Recording,
    progress: Progress<'_>,
) -> Result<Summary<'a>> {
    summarise(scenario, scenario.first_repeats(), recording, progress)
}

fn with_alone_times<'a>(mut summary: Summary<'a>, progress: Progress<'_>) -> Result<Summary<'a>> {
    let runner = Runner {
        fabric: &summary.fabric,
        progress,
    };
    let finished = (0..)
        .zip(&summary.repeats)
        .filter(|(_, repeat)| repeat.is_ok());
    let numbers: Vec<u32> = finished.map(|(number, _)| number).collect();
    summary.alone_times_s = match summary.job_times_s[..] {
        [only_s] => vec![Some(only_s)],
        _ => runner.alone_times_s(&numbers)?,
    };
    Ok(summary)
}

/// The mean time of each workload with the fabric to itself, without a run of all together.
pub(super) fn times_alone_s(
    scenario: &Scenario,
    progress: Progress<'_>,
) -> Result<Vec<Option<f64>>> {
    let fabric = simulation::compile(scenario, &|_| progress(0.0))?.fabric;
    let runner = Runner {
        fabric: &fabric,
        progress: &|_| progress(0.0),
    };
    runner.alone_times_s(&Vec::from_iter(0..scenario.repeats))
}

/// `first_count` is the number of repeats, unless `within` asks for more.
fn summarise<'a>(
    scenario: &'a Scenario,
    first_count: u32,
    recording: Recording,
    progress: Progress<'_>,
) -> Result<Summary<'a>> {
    let Compiled { fabric, first_run } = simulation::compile(scenario, &|share| {
        progress(share / f64::from(first_count.max(1)))
    })?;
    let first_run = first_run.filter(|_| recording == Recording::default());
    let estimates = formula::estimate(&fabric)?;
    let runner = Runner {
        fabric: &fabric,
        progress,
    };
    let Outcomes {
        repeats,
        first,
        sums,
    } = runner.run_all(first_count, recording, first_run)?;
    let means = sums.into_means();
    let Spread { mut time, mut pace } = Spread::of(&fabric, &repeats);
    let [time_floor_s, pace_floor_s] = runner.floors_s(&repeats, &estimates)?;
    time.raise_to(time_floor_s);
    pace.raise_to(pace_floor_s);
    let alone_times_s = vec![None; means.job_times_s.len()];
    let long_run = runner.long_run(&first, pace.mean_s)?;

    let caveats = means.caveats;
    let mut warnings = fabric.topology.warnings.clone();
    warnings.extend_from_slice(&caveats);
    if let Some(warning) = failure_warning(&repeats) {
        warnings.push(warning);
    }
    warnings.extend(rounds::warning(scenario, repeats.len(), &pace));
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
        job_starts_s: means.job_starts_s,
        job_times_s: means.job_times_s,
        alone_times_s,
        long_run,
        estimates,
        timings: means.timings,
        flow_finishes_s: means.flow_finishes_s,
        flow_figures: means.flow_figures,
        paused_s: means.paused_s,
        peak_queue_bytes: means.peak_queue_bytes,
        caveats,
        warnings,
        suspects: Default::default(),
    })
}

/// Makes the simulations of one scenario, and reports their progress.
struct Runner<'a> {
    fabric: &'a Fabric<'a>,
    progress: Progress<'a>,
}

/// What the repeats gave, when at least one of them finished.
struct Outcomes {
    repeats: Vec<Result<Repeat>>,
    /// The first repeat that finished, with what was to be recorded.
    first: Run,
    sums: Sums,
}

/// The repeats so far, and the whole of repeat 0 if it finished.
#[derive(Default)]
struct Tally {
    repeats: Vec<Result<Repeat>>,
    recorded: Option<Run>,
    sums: Sums,
}

impl Tally {
    /// Takes the next repeat. Any error but a failed job ends the work.
    fn add(&mut self, fabric: &Fabric<'_>, outcome: Result<Run>) -> Result<()> {
        match outcome {
            Ok(run) => {
                self.repeats.push(Ok(Repeat::of(fabric.scenario, &run)));
                self.sums.add(fabric, &run);
                if self.repeats.len() == 1 {
                    self.recorded = Some(run);
                }
            }
            Err(error) if error.kind() == ErrorKind::JobFailed => self.repeats.push(Err(error)),
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

impl Runner<'_> {
    /// Reports that all repeats are done, so that the work after them can be cancelled too.
    fn poll(&self) -> Result<()> {
        (self.progress)(1.0)
    }

    /// Runs these repeats. Only repeat 0 is recorded.
    fn run_round(
        &self,
        numbers: Range<u32>,
        recording: Recording,
        tally: &mut Tally,
        progress: Progress<'_>,
    ) -> Result<()> {
        // Repeat 0 may have been run while the level was chosen.
        let done = if numbers.start == 1 {
            1.0 / f64::from(numbers.end)
        } else {
            0.0
        };
        let report_rest = |share: f64| progress(done + (1.0 - done) * share);
        let parts = Parts::new(&report_rest, numbers.len());
        let run = |&repeat: &u32| {
            let report = |share| parts.report((repeat - numbers.start) as usize, share);
            let recording = if repeat == 0 {
                recording
            } else {
                Recording::default()
            };
            let outcome =
                unless_cancelled(simulation::run(self.fabric, repeat, recording, &report))?;
            report(1.0)?;
            Ok(outcome)
        };
        for batch in numbers.clone().collect::<Vec<_>>().chunks(BATCH_SIZE) {
            let outcomes: Vec<Result<Run>> = batch.par_iter().map(run).collect::<Result<_>>()?;
            for outcome in outcomes {
                tally.add(self.fabric, outcome)?;
            }
        }
        Ok(())
    }

    /// `first_run` is repeat 0, if that has been run already.
    fn run_all(
        &self,
        first_count: u32,
        recording: Recording,
        first_run: Option<Result<Run>>,
    ) -> Result<Outcomes> {
        let scenario = self.fabric.scenario;
        let mut tally = Tally::default();
        if let Some(outcome) = first_run {
            tally.add(self.fabric, outcome)?;
        }
        let mut round = tally.repeats.len() as u32..first_count;
        // Under `within` the number of rounds is unknown, so each takes half of what is left.
        let round_share = if scenario.interval_target().is_some() {
            0.5
        } else {
            1.0
        };
        let mut left = 1.0;
        loop {
            let report = |share: f64| (self.progress)(1.0 - left + left * round_share * share);
            self.run_round(round.clone(), recording, &mut tally, &report)?;
            left *= 1.0 - round_share;
            if left == 0.0 || tally.repeats.iter().all(Result::is_err) {
                break;
            }
            let pace = Spread::of(self.fabric, &tally.repeats).pace;
            match rounds::next_count(scenario, round.end, &pace) {
                Some(count) => round = round.end..count,
                None => break,
            }
        }

        let Tally {
            repeats,
            recorded,
            sums,
        } = tally;
        let Some(first_finished) = repeats.iter().position(Result::is_ok) else {
            return Err(match first_failure(&repeats) {
                Some(error) => error.clone(),
                None => Error::setting("repeats", "must be at least 1"),
            });
        };
        let first = match recorded {
            Some(run) => run,
            // Repeat 0 failed, so another one has to be run again to be recorded.
            None => simulation::run(self.fabric, first_finished as u32, recording, &|_| {
                self.poll()
            })?,
        };
        Ok(Outcomes {
            repeats,
            first,
            sums,
        })
    }

    /// What the mean time and the mean pace cannot lie below, if not the least that was drawn.
    ///
    /// A few draws may all have been unlucky. Then the same run without chance is the floor, or the
    /// closed form where placement or routes are drawn too.
    fn floors_s(&self, repeats: &[Result<Repeat>], estimates: &[Estimate]) -> Result<[f64; 2]> {
        let finished = repeats.iter().flatten().count();
        let scenario = self.fabric.scenario;
        if finished == 1 || finished >= REPEATS_FOR_A_FLOOR || !scenario.is_random() {
            return Ok([f64::INFINITY; 2]);
        }
        let mut calm = at_level_of(scenario.clone(), self.fabric);
        for impairment in &mut calm.impairments {
            impairment.remove_loss();
            impairment.jitter = None;
        }
        let formula_s = formula::end_s(scenario, estimates);
        let by_formula_s = [formula_s, estimates[0].step_s().unwrap_or(formula_s)];
        if calm.is_random() {
            return Ok(by_formula_s);
        }
        let run = simulation::run(&Fabric::new(&calm)?, 0, Recording::default(), &|_| {
            self.poll()
        });
        let repeat = unless_cancelled(run)?.map(|run| Repeat::of(&calm, &run));
        Ok(repeat.map_or(by_formula_s, |repeat| [repeat.time_s, repeat.pace_s]))
    }

    /// The mean time of each workload with the fabric to itself, over the repeats with these numbers.
    fn alone_times_s(&self, repeats: &[u32]) -> Result<Vec<Option<f64>>> {
        match self.fabric.scenario.workloads.len() {
            jobs @ ..=MOST_WORKLOADS_RUN_ALONE => (0..jobs as u32)
                .into_par_iter()
                .map(|job| self.alone_time_s(job, repeats))
                .collect(),
            jobs => Ok(vec![None; jobs]),
        }
    }

    /// It is `None` if the job fails alone.
    fn alone_time_s(&self, job: u32, repeats: &[u32]) -> Result<Option<f64>> {
        let time_alone = |&repeat: &u32| {
            // A short run ends without reporting any progress, so it is cancelled here.
            self.poll()?;
            simulation::time_alone(self.fabric, repeat, job, &|| self.poll())
        };
        let times: Result<Vec<_>> = repeats.par_iter().map(time_alone).collect();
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
            let other = at_level_of(other.clone(), self.fabric);
            let summary = simulate_together(&other, &|_| self.poll())?;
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
