//! The time steps: when one begins, when it is cut short, and how it is solved.
//!
//! A step is solved when it starts, so that deliveries within it are known in time. A transfer that
//! begins within it is fitted in later, beside the loads that the ports already have.

use super::lengths::{Lengths, Resolution};
use super::step::{Step, instant, later};
use super::transfer::{Activity, Scratch};
use super::{Event, FlowEngine, TransferId};
use crate::engine::messages::HELD_UP;
use crate::error::Result;
use crate::fabric::Fabric;
use crate::units::{Duration, Instant};

pub(super) struct Stepper {
    step: Option<Step>,
    /// The number of the last step that was committed.
    steps: u32,
    /// When the present step ends and the next begins, if that is due.
    next_step_at: Option<Instant>,
    live: Vec<TransferId>,
    late: Vec<TransferId>,
    lengths: Lengths,
    resolution: Resolution,
    /// When a port last served anything.
    served_s: f64,
    scratch: Scratch,
}

impl Stepper {
    pub(super) fn new(fabric: &Fabric<'_>) -> Self {
        let lengths = Lengths::new(fabric);
        Self {
            step: None,
            steps: 1,
            next_step_at: None,
            live: Vec::new(),
            late: Vec::new(),
            resolution: lengths.resolution(),
            lengths,
            served_s: 0.0,
            scratch: Scratch::new(fabric),
        }
    }
}

impl FlowEngine<'_> {
    /// A transfer's state has changed: a gate has opened, a hold has ended, or its route has
    /// changed.
    pub(super) fn wake(&mut self, id: TransferId) {
        let now = self.queue.now();
        let now_s = now.seconds();
        let Some(transfer) = self.transfers.get_mut(id).filter(|one| !one.is_done()) else {
            return;
        };
        if !std::mem::replace(&mut transfer.has_begun, true) {
            self.accounts.traffic.submit(transfer.phase.totals.payload);
            if let Some(throttles) = &mut self.throttles {
                transfer.take_throttles(throttles, now);
            }
        }
        transfer.woke_s = now_s;
        transfer.time_stalls(now_s);
        let hold_ends_s = transfer.holds.next_end_s(now_s);
        if hold_ends_s.is_finite() {
            self.wake_at(id, hold_ends_s);
        }
        self.block_streams(id);

        let transfer = &mut self.transfers[id];
        let stepper = &mut self.stepper;
        let earlier = std::mem::replace(&mut transfer.activity, Activity::Late);
        if earlier == Activity::Resting {
            stepper.live.push(id);
            transfer.claim_ports(&mut self.compiler.routes.ports);
        }
        if earlier != Activity::Late {
            stepper.late.push(id);
        }
        let Some(step) = stepper.step.filter(|_| stepper.next_step_at != Some(now)) else {
            return self.schedule_next_step(now);
        };
        if earlier != Activity::Late {
            let ports = &mut self.compiler.routes.ports;
            transfer.choose_bottlenecks(step.number, step.start_s, ports, &mut stepper.scratch);
            if stepper.lengths.cuts_short(transfer, now_s, step.end_s) {
                return self.schedule_next_step(now);
            }
        }
        let soonest_s = now_s + transfer.phase.totals.soonest_s;
        if soonest_s < step.end_s && transfer.may_reach_milestone() && transfer.due_at.is_none() {
            let soonest = instant(soonest_s).max(now);
            transfer.due_at = Some(soonest);
            self.schedule(soonest, Event::CatchUp);
        }
    }

    fn schedule_next_step(&mut self, at: Instant) {
        if self.stepper.next_step_at.replace(at) != Some(at) {
            self.schedule(at, Event::NextStep);
        }
    }

    /// Ends the present step and begins the next, if that is due now.
    pub(super) fn next_step(&mut self) -> Result<()> {
        if self.stepper.next_step_at == Some(self.queue.now()) {
            self.close_step()?;
            self.stepper.next_step_at = None;
            self.open_step();
        }
        Ok(())
    }

    /// Ends the present step now, so that the fabric or a transfer's routes can change.
    pub(super) fn end_step(&mut self) -> Result<()> {
        self.close_step()?;
        self.schedule_next_step(self.queue.now());
        Ok(())
    }

    /// Fits in the late transfers that may be about to end. The rest wait for the end of the step.
    pub(super) fn catch_up(&mut self) {
        let now = self.queue.now();
        let is_due = |id: &mut TransferId| self.transfers[*id].due_at.is_some_and(|at| at <= now);
        let due: Vec<TransferId> = self.stepper.late.extract_if(.., is_due).collect();
        if let Some(step) = self.stepper.step {
            self.solve(step, &due, false);
        }
    }

    fn open_step(&mut self) {
        let now = self.queue.now();
        let now_s = now.seconds();
        let stepper = &mut self.stepper;
        if stepper.live.is_empty() {
            // The ports forget their queues.
            stepper.steps = stepper.steps.wrapping_add(1);
            return;
        }
        stepper.lengths.clear();
        let ports = &mut self.compiler.routes.ports;
        let number = stepper.steps.wrapping_add(1);
        let mut quiet_from_s = 0.0;
        for &id in &stepper.live {
            let transfer = &mut self.transfers[id];
            transfer.choose_bottlenecks(number, now_s, ports, &mut stepper.scratch);
            stepper.lengths.add(transfer, now_s);
            let changed_s = later(stepper.served_s, transfer.stirred_s());
            quiet_from_s = later(quiet_from_s, changed_s + transfer.memory_s());
        }
        if now_s > quiet_from_s {
            // Pauses or timeouts have stopped everything, until some state changes.
            for id in stepper.live.clone() {
                let tail_s = self.transfers[id].next_tail_s();
                if tail_s.is_finite() {
                    self.wake_at(id, tail_s);
                }
            }
            return;
        }
        stepper.resolution = stepper.lengths.resolution();
        let end = now + Duration::from_seconds(stepper.lengths.choose(now_s));
        let step = Step::new(number, now_s, end.seconds(), stepper.resolution.is_coarse);
        stepper.step = Some(step);
        self.schedule_next_step(end);
        self.solve_step(step, true);
    }

    pub(super) fn close_step(&mut self) -> Result<()> {
        let now_s = self.queue.now().seconds();
        let Some(step) = self.stepper.step.take() else {
            return Ok(());
        };
        if now_s <= step.start_s {
            return Ok(());
        }
        let is_cut = now_s < step.end_s;
        let step = Step::new(step.number, step.start_s, now_s, step.is_coarse);
        self.solve_step(step, is_cut);
        self.stepper.steps = step.number;

        let ports = &mut self.compiler.routes.ports;
        self.stepper.lengths.note_queues(ports.gauge(step));
        self.accounts.sample(self.fabric, ports, step)?;
        if let Some(throttles) = &mut self.throttles {
            throttles.read_queues(self.fabric, ports);
        }
        if ports.commit(step) {
            self.stepper.served_s = now_s;
        }
        let mut live = std::mem::take(&mut self.stepper.live);
        let mut done = Vec::new();
        let mut gave_up = None;
        live.retain(|&id| {
            let transfer = &mut self.transfers[id];
            if let Some(throttles) = &mut self.throttles {
                transfer.feed_throttles(self.fabric, throttles, step);
            }
            if let Some(backoff) = self.fixed_backoff {
                let recovery = self.fabric.scenario.transport.recovery;
                let silent = transfer.time_out_early(backoff, recovery, step);
                gave_up = gave_up.or(silent.zip(Some(backoff)));
            }
            if !transfer.commit(step) {
                transfer.announce_rates(ports);
                return true;
            }
            transfer.activity = Activity::Resting;
            transfer.release_ports(ports);
            done.extend(transfer.is_done().then_some(id));
            false
        });
        self.stepper.live = live;
        if let Some((ends, backoff)) = gave_up {
            return Err(self.gave_up(ends, backoff, HELD_UP));
        }
        done.into_iter().try_for_each(|id| self.retire_if_over(id))
    }

    /// Solves the step for all live transfers, or else for those whose state has changed.
    fn solve_step(&mut self, step: Step, is_whole: bool) {
        let late = std::mem::take(&mut self.stepper.late);
        let live = std::mem::take(&mut self.stepper.live);
        self.solve(step, if is_whole { &live } else { &late }, is_whole);
        self.stepper.live = live;
    }

    fn solve(&mut self, step: Step, ids: &[TransferId], is_whole: bool) {
        let stepper = &mut self.stepper;
        if ids.is_empty() {
            return;
        }
        let ports = &mut self.compiler.routes.ports;
        ports.begin_solution();
        for &id in ids {
            self.transfers[id].involve(step, ports, is_whole, &mut stepper.scratch);
        }
        if is_whole {
            ports.involve_bottlenecks(step);
        }
        for sweep in 0..stepper.resolution.sweeps {
            for &id in ids {
                let transfer = &mut self.transfers[id];
                if sweep == 0 || transfer.has_changed_bottleneck(ports) {
                    transfer.sweep(step, ports, &mut stepper.scratch, sweep == 0);
                    self.work += transfer.streams_left();
                }
            }
            if !ports.adjust(step, stepper.resolution.tolerance) {
                break;
            }
        }
        for &id in ids {
            self.transfers[id].activity = Activity::Live;
            self.transfers[id].due_at = None;
            if self.transfers[id].follow_tails(step, &self.compiler.routes.ports) {
                self.time_milestones(id);
            }
        }
    }
}
