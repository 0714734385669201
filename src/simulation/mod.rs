//! One run: a compiled scenario and a repeat number go in, and an outcome comes out.

mod level;
mod stall;
mod trial;
mod work;

pub(crate) use level::{Compiled, Needs, compile};
pub(crate) use work::{MOST_WORKLOADS_RUN_ALONE, least_time_s};

use crate::collective::place;
use crate::engine::{self, JobId, MessageRecord, Signal, Traffic};
use crate::error::{Error, Result};
use crate::event::Key;
use crate::fabric::Fabric;
use crate::scenario::{JobOrder, Scenario, Workload};
use crate::units::{Duration, Instant};
use crate::workload::{self, Job, JobOutcome, Runtime, Setting, Step, Stretch, Topic};
use rustc_hash::FxHashMap;
use stall::StallWatch;
use std::cell::Cell;
use typed_index_collections::TiVec;

/// The message about a deadlock lists this many waits.
const SHOWN_WAITS: usize = 8;

/// What to keep beyond the totals.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Recording {
    pub(crate) messages: bool,
    /// The chain of dependencies that ends the run.
    pub(crate) trail: bool,
    /// Sample the queues at this interval.
    pub(crate) queues: Option<Duration>,
}

#[derive(Debug, Clone)]
pub(crate) struct Run {
    /// The time until the last foreground workload ended.
    pub(crate) time: Duration,
    pub(crate) jobs: Vec<JobOutcome>,
    pub(crate) traffic: Traffic,
    /// The messages in the order sent, if they were recorded.
    pub(crate) messages: Vec<MessageRecord>,
    /// For each GPU, how long collectives waited for it alone.
    pub(crate) lateness: FxHashMap<u32, Duration>,
    /// The chain of dependencies that ends the run, if it was recorded.
    pub(crate) trail: Vec<Stretch>,
    /// The foreground workload that ended last.
    pub(crate) last_job: JobId,
}

/// `on_progress` is now and then given the share of the work that is done. An error from it stops
/// the run and is returned.
pub(crate) fn run(
    fabric: &Fabric<'_>,
    repeat: u32,
    recording: Recording,
    on_progress: &dyn Fn(f64) -> Result<()>,
) -> Result<Run> {
    let done = Cell::new(0.0);
    let poll = || on_progress(done.get());
    let mut simulation = Simulation::start(fabric, repeat, None, recording, &poll)?;
    simulation.run_to_end(&|share| {
        done.set(share);
        poll()
    })?;
    simulation.finish()
}

/// The time of one workload with the fabric to itself, on the same GPUs and with the same draws.
pub(crate) fn time_alone(
    fabric: &Fabric<'_>,
    repeat: u32,
    job: u32,
    poll: &dyn Fn() -> Result<()>,
) -> Result<Duration> {
    let job = JobId::from(job as usize);
    let mut simulation = Simulation::start(fabric, repeat, Some(job), Recording::default(), poll)?;
    simulation.run_to_end(&|_| poll())?;
    let start = simulation.slots[job].start;
    Ok(simulation.runtime.now().saturating_since(start))
}

/// One workload in a run. A background workload makes many passes, and any other makes one.
struct Slot<'a> {
    workload: &'a Workload,
    ranks: Vec<u32>,
    /// When the workload starts. While it waits for other workloads, this is its earliest start.
    start: Instant,
    /// How many workloads must still end before it starts.
    awaited: usize,
    /// The workloads that wait for this one.
    followers: Vec<JobId>,
    /// The pass that is under way.
    job: Option<Box<dyn Job + 'a>>,
    is_background: bool,
    finished_passes: u32,
    first_outcome: JobOutcome,
    /// When the latest pass ended. Before any has, this is the workload's start.
    latest_end: Instant,
    stall_watch: StallWatch,
}

impl Slot<'_> {
    fn mean_pass(&self) -> Duration {
        let passes = u64::from(self.finished_passes) + self.stall_watch.skipped_passes;
        Duration(self.latest_end.saturating_since(self.start).0 / passes.max(1))
    }

    /// The time of a background workload is that of its mean pass.
    fn into_outcome(self, job: JobId, run_end: Instant) -> JobOutcome {
        let start = if self.awaited > 0 {
            run_end
        } else {
            self.start
        };
        let mean_pass = self.mean_pass();
        let mut outcome = self.first_outcome;
        if self.finished_passes == 0 {
            outcome.time = run_end.saturating_since(start);
            outcome.rank_finishes = vec![run_end; self.ranks.len()];
            outcome.warnings.push(format!(
                "background workload {} did not finish once, so its reported time is only how \
                 long it ran",
                job.number()
            ));
        } else {
            outcome.time = mean_pass;
        }
        if self.stall_watch.skipped_passes > 0 {
            outcome.warnings.push(format!(
                "background workload {} was not simulated while all other workloads waited for a \
                 timeout, so the counters omit its traffic in that time",
                job.number()
            ));
        }
        outcome.start = start;
        outcome.ranks = self.ranks;
        outcome
    }
}

struct Simulation<'a> {
    fabric: &'a Fabric<'a>,
    key: Key,
    runtime: Runtime<'a>,
    slots: TiVec<JobId, Slot<'a>>,
    /// The number of foreground jobs that have not ended.
    running: usize,
    last_job: JobId,
    /// For each GPU of the cluster, how much later than its workload it starts.
    delays: Vec<Duration>,
}

impl<'a> Simulation<'a> {
    /// Starts all workloads, or `only` one, which then runs in the foreground.
    fn start(
        fabric: &'a Fabric<'a>,
        repeat: u32,
        only: Option<JobId>,
        recording: Recording,
        poll: &'a dyn Fn() -> Result<()>,
    ) -> Result<Self> {
        let scenario = fabric.scenario;
        let key = Key::of_repeat(scenario.seed, repeat);
        let slots = place(scenario, key)?
            .into_iter()
            .zip(&scenario.workloads)
            .map(|(ranks, workload)| Slot {
                workload,
                ranks,
                start: Instant::START + workload.start,
                awaited: 0,
                followers: Vec::new(),
                job: None,
                is_background: workload.background && only.is_none(),
                finished_passes: 0,
                first_outcome: JobOutcome::default(),
                latest_end: Instant::START + workload.start,
                stall_watch: StallWatch::default(),
            })
            .collect();
        let mut simulation = Self {
            fabric,
            key,
            runtime: Runtime::new(fabric, engine::start(fabric, key, recording.messages, poll)),
            slots,
            running: 0,
            last_job: JobId::from(0),
            delays: start_delays(scenario),
        };
        if recording.trail {
            simulation.runtime.record_trails();
        }

        let takes_part = |&job: &usize| {
            only.is_none_or(|only| usize::from(only) == job) && !scenario.left_out.contains(&job)
        };
        let order = JobOrder::of(&scenario.workloads);
        let mut ready = Vec::new();
        for index in (0..scenario.workloads.len()).filter(takes_part) {
            let job = JobId::from(index);
            for earlier in order.predecessors(index).iter().copied().filter(takes_part) {
                simulation.slots[JobId::from(earlier)].followers.push(job);
                simulation.slots[job].awaited += 1;
            }
            simulation.running += usize::from(!simulation.slots[job].is_background);
            ready.extend((simulation.slots[job].awaited == 0).then_some(job));
        }
        for job in ready {
            simulation.start_job(job)?;
        }
        if let Some(every) = recording.queues {
            simulation.runtime.engine.sample_queues(every);
        }
        Ok(simulation)
    }

    /// Starts a workload now, or at its own `start` if that is later.
    fn start_job(&mut self, job: JobId) -> Result<()> {
        let slot = &mut self.slots[job];
        slot.start = slot.start.max(self.runtime.now());
        slot.latest_end = slot.start;
        let start_of = |&gpu: &u32| slot.start + self.delays[gpu as usize];
        let starts = slot.ranks.iter().map(start_of).collect();
        self.start_pass(job, starts)
    }

    /// Starts the workloads that waited only for this one, which has ended.
    fn start_followers(&mut self, job: JobId) -> Result<()> {
        for follower in std::mem::take(&mut self.slots[job].followers) {
            self.slots[follower].awaited -= 1;
            if self.slots[follower].awaited == 0 {
                self.runtime.release(follower);
                self.start_job(follower)?;
            }
        }
        Ok(())
    }

    fn start_pass(&mut self, job: JobId, starts: Vec<Instant>) -> Result<()> {
        let slot = &mut self.slots[job];
        let setting = Setting {
            scenario: self.fabric.scenario,
            workload: slot.workload,
            job,
            ranks: slot.ranks.clone(),
            start: slot.start,
            starts,
            key: self.key.with_pair(slot.finished_passes, job.number()),
            run_key: self.key,
        };
        let mut pass =
            workload::job(setting, self.fabric).map_err(|error| in_workload(error, job))?;
        pass.start(&mut self.runtime)
            .map_err(|error| in_workload(error, job))?;
        slot.job = Some(pass);
        self.end_pass_if_done(job)
    }

    fn end_pass_if_done(&mut self, job: JobId) -> Result<()> {
        let slot = &mut self.slots[job];
        let Some(mut pass) = slot.job.take_if(|pass| pass.is_done()) else {
            return Ok(());
        };
        if slot.finished_passes == 0 {
            slot.first_outcome = pass.outcome();
        }
        slot.finished_passes += 1;
        let now = self.runtime.now();
        let took_time = now > slot.latest_end;
        slot.latest_end = now;

        if !slot.is_background {
            self.running -= 1;
            self.last_job = job;
            self.start_followers(job)?;
        } else if took_time && !self.runtime.engine.is_stalled_for_good() {
            // Without those two conditions the passes could go on for ever.
            let starts = vec![self.skip_idle_passes(job); self.slots[job].ranks.len()];
            self.runtime.recycle_groups(job);
            self.start_pass(job, starts)?;
        }
        Ok(())
    }

    /// Returns when a background workload's next simulated pass starts.
    fn skip_idle_passes(&mut self, job: JobId) -> Instant {
        let now = self.runtime.now();
        if !self.fabric.scenario.can_lose() {
            return now;
        }
        let until = self
            .runtime
            .stalled_until(&|other| !self.slots[other].is_background);
        let slot = &mut self.slots[job];
        let pass = slot.mean_pass();
        slot.latest_end = now + pass * slot.stall_watch.passes_to_skip(now, until, pass);
        slot.latest_end
    }

    fn run_to_end(&mut self, on_progress: &dyn Fn(f64) -> Result<()>) -> Result<()> {
        while self.running > 0 {
            match self.runtime.advance()? {
                Step::Signal { job, topic, signal } => self.tell(job, topic, signal)?,
                Step::Tick => on_progress(self.progress())?,
                Step::Stuck => return Err(self.deadlock()),
            }
        }
        Ok(())
    }

    fn tell(&mut self, job: JobId, topic: Topic, signal: Signal) -> Result<()> {
        let Some(pass) = &mut self.slots[job].job else {
            return Ok(());
        };
        pass.react(&mut self.runtime, topic, signal)
            .map_err(|error| in_workload(error, job))?;
        self.end_pass_if_done(job)
    }

    fn foreground(&self) -> impl Iterator<Item = &(dyn Job + 'a)> {
        self.slots
            .iter()
            .filter(|slot| !slot.is_background)
            .filter_map(|slot| slot.job.as_deref())
    }

    /// The progress of the foreground job that is furthest behind. Where jobs follow each other, it
    /// is the mean of all.
    fn progress(&self) -> f64 {
        let shares = self.foreground().map(|job| job.progress(&self.runtime));
        let slots = || self.slots.iter().filter(|slot| !slot.is_background);
        if slots().all(|slot| slot.workload.after.is_empty()) {
            return shares.fold(1.0, f64::min);
        }
        let ended = slots().filter(|slot| slot.finished_passes > 0).count();
        (ended as f64 + shares.sum::<f64>()) / slots().count() as f64
    }

    fn deadlock(&self) -> Error {
        let mut waits = self.runtime.engine.waits();
        waits.extend(self.foreground().flat_map(|job| job.waiting()));
        if waits.len() > SHOWN_WAITS {
            let more = waits.len() - SHOWN_WAITS;
            waits.truncate(SHOWN_WAITS);
            waits.push(format!("and {more} more"));
        }
        Error::job_failed(format!(
            "deadlock at {}: work remains, but nothing can make progress\n  {}",
            self.runtime.now(),
            waits.join("\n  ")
        ))
    }

    fn finish(self) -> Result<Run> {
        let end = self.runtime.now();
        let is_cut_short = self.slots.iter().any(|slot| slot.job.is_some());
        let mut traffic = self.runtime.engine.finish(is_cut_short)?;
        traffic.log_stalls(self.fabric, end);
        let mut jobs = Vec::new();
        let mut shortest = end.elapsed();
        for (job, slot) in self.slots.into_iter_enumerated() {
            let is_background = slot.is_background;
            let mut outcome = slot.into_outcome(job, end);
            if !is_background && !self.fabric.scenario.left_out.contains(&job.into()) {
                shortest = shortest.min(outcome.time);
            }
            outcome.reused.add_to(&mut traffic);
            jobs.push(outcome);
        }
        engine::add_caveats(self.fabric, &mut traffic, shortest);
        Ok(Run {
            time: end.elapsed(),
            jobs,
            messages: std::mem::take(&mut traffic.messages),
            traffic,
            lateness: self.runtime.lateness,
            trail: self.runtime.cause.stretches(),
            last_job: self.last_job,
        })
    }
}

/// Completes the key of a job's error, which is relative to the workload's table.
fn in_workload(error: Error, job: JobId) -> Error {
    error.under(&format!("workload.{}", job.number()))
}

/// For each GPU of the cluster, how much later than its workload it starts.
fn start_delays(scenario: &Scenario) -> Vec<Duration> {
    let mut delays = vec![Duration::ZERO; scenario.gpus() as usize];
    for straggler in &scenario.stragglers {
        for gpu in straggler.gpus(scenario) {
            delays[gpu as usize] += straggler.delay;
        }
    }
    delays
}
