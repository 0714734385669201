//! One run: a compiled scenario and a repeat number in, an outcome out.

use crate::collective::place;
use crate::engine::Traffic;
use crate::error::{Error, Result};
use crate::event::Key;
use crate::fabric::Fabric;
use crate::scenario::{Scenario, Workload};
use crate::units::Duration;
use crate::workload::{self, Job, JobOutcome, MessageRecord, Runtime, Setting, Step};
use rustc_hash::FxHashMap;

/// What to keep beyond the totals.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Recording {
    pub(crate) messages: bool,
    /// Sample the queues at this interval.
    pub(crate) queues: Option<Duration>,
}

#[derive(Debug, Clone)]
pub(crate) struct Run {
    /// When the last foreground workload ended.
    pub(crate) time: Duration,
    pub(crate) jobs: Vec<JobOutcome>,
    pub(crate) traffic: Traffic,
    /// In the order sent; empty unless recorded.
    pub(crate) messages: Vec<MessageRecord>,
    /// By GPU, how long collectives waited for it alone.
    pub(crate) lateness: FxHashMap<u32, Duration>,
}

/// `on_progress` is now and then given the share of the work that is done. An error from it stops
/// the run and is returned.
pub(crate) fn run(
    fabric: &Fabric<'_>,
    repeat: u32,
    recording: Recording,
    on_progress: &dyn Fn(f64) -> Result<()>,
) -> Result<Run> {
    let mut simulation = Simulation::start(fabric, repeat, None, recording)?;
    simulation.run_to_end(on_progress)?;
    simulation.finish()
}

/// The time of one workload with the fabric to itself, on the same GPUs and with the same luck.
pub(crate) fn time_alone(
    fabric: &Fabric<'_>,
    repeat: u32,
    job: u32,
    on_progress: &dyn Fn(f64) -> Result<()>,
) -> Result<Duration> {
    let mut simulation = Simulation::start(fabric, repeat, Some(job), Recording::default())?;
    simulation.run_to_end(on_progress)?;
    Ok(simulation.runtime.now() - fabric.scenario.workloads[job as usize].start)
}

/// One workload in a run. A background job goes through many passes, and any other through one.
struct Slot<'a> {
    ranks: Vec<u32>,
    job: Option<Box<dyn Job + 'a>>,
    is_background: bool,
    passes: u32,
    /// Of the first pass, and when the latest one ended.
    outcome: JobOutcome,
    ended: Duration,
}

struct Simulation<'a> {
    fabric: &'a Fabric<'a>,
    key: Key,
    runtime: Runtime<'a>,
    slots: Vec<Slot<'a>>,
    /// Foreground jobs that have not ended.
    running: usize,
}

impl<'a> Simulation<'a> {
    fn start(
        fabric: &'a Fabric<'a>,
        repeat: u32,
        only: Option<u32>,
        recording: Recording,
    ) -> Result<Self> {
        let (scenario, key) = (
            fabric.scenario,
            Key::of_repeat(fabric.scenario.seed, repeat),
        );
        let slot = |(ranks, workload): (Vec<u32>, &Workload)| Slot {
            ranks,
            job: None,
            is_background: workload.background && only.is_none(),
            passes: 0,
            outcome: JobOutcome::default(),
            ended: workload.start,
        };
        let slots = place(scenario, key)?
            .into_iter()
            .zip(&scenario.workloads)
            .map(slot)
            .collect();
        let mut this = Self {
            fabric,
            key,
            runtime: Runtime::new(fabric, key),
            slots,
            running: 0,
        };
        this.runtime.records = recording.messages.then(Vec::new);
        let delays = start_delays(scenario);
        for (job, workload) in (0u32..)
            .zip(&scenario.workloads)
            .filter(|(job, _)| only.is_none_or(|only| only == *job))
        {
            this.running += usize::from(!this.slots[job as usize].is_background);
            this.start_pass(job, |rank| workload.start + delays[rank as usize])?;
        }
        recording
            .queues
            .into_iter()
            .for_each(|every| this.runtime.network.sample_every(every));
        Ok(this)
    }

    fn start_pass(&mut self, job: u32, start_of: impl Fn(u32) -> Duration) -> Result<()> {
        let (scenario, slot) = (self.fabric.scenario, &mut self.slots[job as usize]);
        let (workload, ranks) = (&scenario.workloads[job as usize], slot.ranks.clone());
        let (starts, key) = (
            ranks.iter().copied().map(start_of).collect(),
            self.key.with(u64::from(slot.passes) << 32 | u64::from(job)),
        );
        let setting = Setting {
            scenario,
            workload,
            job,
            ranks,
            starts,
            key,
            run_key: self.key,
        };
        let started = workload::job(setting, self.fabric)
            .and_then(|made| slot.job.insert(made).start(&mut self.runtime));
        started.map_err(|error| error.under(&format!("workload.{job}")))?;
        self.end_pass_if_done(job)
    }

    fn end_pass_if_done(&mut self, job: u32) -> Result<()> {
        let (now, slot) = (self.runtime.now(), &mut self.slots[job as usize]);
        let Some(mut done) = slot.job.take_if(|job| job.is_done()) else {
            return Ok(());
        };
        if slot.passes == 0 {
            slot.outcome = done.outcome();
        }
        slot.passes += 1;
        let took_time = now > std::mem::replace(&mut slot.ended, now);
        if !slot.is_background {
            self.running -= 1;
        } else if took_time && !self.runtime.network.is_stalled_for_good() {
            self.runtime.recycle_groups(job);
            return self.start_pass(job, |_| now);
        }
        Ok(())
    }

    fn run_to_end(&mut self, on_progress: &dyn Fn(f64) -> Result<()>) -> Result<()> {
        while self.running > 0 {
            match self.runtime.advance()? {
                Step::Signal { job, signal } => {
                    let Some(running) = &mut self.slots[job as usize].job else {
                        continue;
                    };
                    running
                        .react(&mut self.runtime, signal)
                        .map_err(|error| error.under(&format!("workload.{job}")))?;
                    self.end_pass_if_done(job)?;
                }
                Step::Tick => on_progress(
                    self.foreground()
                        .map(|job| job.progress(&self.runtime))
                        .fold(1.0, f64::min),
                )?,
                Step::Stuck => {
                    return Err(stuck(
                        &self.runtime,
                        self.foreground().flat_map(|job| job.waiting()),
                    ));
                }
            }
        }
        Ok(())
    }

    fn foreground(&self) -> impl Iterator<Item = &(dyn Job + 'a)> {
        self.slots
            .iter()
            .filter(|slot| !slot.is_background)
            .filter_map(|slot| slot.job.as_deref())
    }

    /// A background job's time is that of its mean pass.
    fn finish(mut self) -> Result<Run> {
        let (time, is_cut_short) = (
            self.runtime.now(),
            self.slots.iter().any(|slot| slot.job.is_some()),
        );
        let mut traffic = self.runtime.network.finish(is_cut_short)?;
        let mut jobs = Vec::new();
        for (index, (slot, workload)) in self
            .slots
            .into_iter()
            .zip(&self.fabric.scenario.workloads)
            .enumerate()
        {
            let (mut outcome, end) = (
                slot.outcome,
                if slot.passes == 0 { time } else { slot.ended },
            );
            if slot.passes == 0 {
                outcome.rank_finishes = vec![time; slot.ranks.len()];
                outcome.warnings.push(format!(
                    "background workload {index} did not finish once, so its time is only how long it ran"
                ));
            }
            outcome.reused.add_to(&mut traffic);
            jobs.push(JobOutcome {
                time: Duration((end - workload.start).0 / u64::from(slot.passes.max(1))),
                ranks: slot.ranks,
                ..outcome
            });
        }
        let mut messages = self.runtime.records.take().unwrap_or_default();
        messages.retain(|message| !is_cut_short || message.delivered > message.sent);
        Ok(Run {
            time,
            jobs,
            messages,
            traffic,
            lateness: self.runtime.lateness,
        })
    }
}

/// By GPU of the cluster.
fn start_delays(scenario: &Scenario) -> Vec<Duration> {
    let mut delays = vec![Duration::ZERO; scenario.gpus() as usize];
    for straggler in &scenario.stragglers {
        match &straggler.ranks {
            Some(ranks) => ranks
                .0
                .iter()
                .for_each(|&rank| delays[rank as usize] += straggler.delay),
            None => delays
                .iter_mut()
                .for_each(|delay| *delay += straggler.delay),
        }
    }
    delays
}

fn stuck(runtime: &Runtime<'_>, waiting: impl Iterator<Item = String>) -> Error {
    const SHOWN: usize = 8;
    let mut waits: Vec<String> = runtime.network.stuck_connections().chain(waiting).collect();
    let more = waits.len().saturating_sub(SHOWN);
    waits.truncate(SHOWN);
    waits.extend((more > 0).then(|| format!("and {more} more")));
    Error::job_failed(format!(
        "deadlock at {}: work is left and nothing can move\n  {}",
        runtime.now(),
        waits.join("\n  ")
    ))
}
