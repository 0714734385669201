//! A workload of training steps: every rank follows its stage's actions.
//!
//! A rank has a clock of its own, which runs ahead of the network's through compute and through collectives of known
//! time. Only a transfer that is simulated costs events.

mod judge;
mod ledger;
mod meetings;
mod pipes;
mod reuse;
mod teams;
mod topic;

pub(crate) use ledger::{Activity, TrainingOutcome};

use super::rehearsal::Reused;
use super::{Job, JobOutcome, Runtime, Setting, Signal};
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::scenario::{Parallelism, Training};
use crate::transformer::{Action, Direction, Program, Speeds, Team};
use crate::units::Duration;
use ledger::Ledger;
use meetings::{Meetings, Release};
use pipes::Pipes;
use std::collections::VecDeque;
use topic::Topic;

/// Of all ranks over all steps; this many take the better part of an hour.
const MOST_ACTIONS: f64 = 1e11;
/// Apart from the keys of messages and teams.
const NOISE: u32 = 7;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Awaited {
    #[default]
    Nothing,
    Call,
    Queue,
    Delivery,
    Message(Direction),
}

#[derive(Debug, Clone, Default)]
struct Rank {
    stage: u32,
    step: u32,
    /// Its next action in the step.
    next: u32,
    clock: Duration,
    awaited: Awaited,
    /// What compute times are multiplied by in this step, and those of experts besides.
    factor: f64,
    expert_load: f64,
    /// By direction: messages that have arrived and wait to be used.
    inbox: [u32; 2],
    /// Of its own messages.
    undelivered: u32,
    queue: Queue,
}

/// A rank's data-parallel collectives.
#[derive(Debug, Clone, Default)]
struct Queue {
    /// Each exchange, with when and in which step it was queued. The first is under way.
    unfinished: VecDeque<(u32, Duration, u32)>,
    /// When those ended that the rank has not awaited yet.
    ends: VecDeque<Duration>,
    free_at: Duration,
}

pub(super) struct TrainingJob<'a> {
    setting: Setting<'a>,
    program: Program,
    speeds: Speeds,
    ranks: Vec<Rank>,
    meetings: Meetings,
    pipes: Pipes,
    ledger: Ledger,
    reused: Reused,
    unfinished: usize,
}

impl<'a> TrainingJob<'a> {
    pub(super) fn new(
        setting: Setting<'a>,
        training: &Training,
        fabric: &Fabric<'_>,
    ) -> Result<Self> {
        let count = setting.ranks.len() as u32;
        let program = Program::new(setting.scenario, training, count)?;
        let actions =
            program.actions(0, 0).len() as f64 * f64::from(count) * f64::from(program.steps);
        if actions > MOST_ACTIONS {
            let message = "the GPUs would pass the limit of 100 billion operations; simulate fewer or shorter steps";
            return Err(Error::setting("steps", message));
        }
        let teams = teams::form_teams(&program, &setting.ranks);
        let (known_times, reused) = reuse::rehearse(fabric, &setting, training, &program, &teams)?;
        let meetings = Meetings::new(&setting, &program, teams, known_times);
        let speeds = Speeds::new(setting.scenario, &setting.ranks, setting.key.with(NOISE));
        let rank = |rank: u32| Rank {
            stage: program.grid.stage(rank),
            clock: setting.starts[rank as usize],
            factor: speeds.factor(rank as usize, 0),
            expert_load: training.expert_loads()
                [usize::from(meetings.member(rank, Team::Expert) > 0)],
            ..Rank::default()
        };
        let ranks: Vec<Rank> = (0..count).map(rank).collect();
        let slowest = (0..count).rev().max_by(|&a, &b| {
            ranks[a as usize]
                .factor
                .total_cmp(&ranks[b as usize].factor)
        });
        let ledger = Ledger::new(&program, &setting.ranks, slowest.unwrap_or(0));
        Ok(Self {
            unfinished: ranks.len(),
            pipes: Pipes::new(&program),
            setting,
            program,
            speeds,
            ranks,
            meetings,
            ledger,
            reused,
        })
    }

    /// Takes a rank through its actions until it has to wait.
    fn advance(&mut self, runtime: &mut Runtime<'_>, number: u32) {
        let (rank, job) = (&mut self.ranks[number as usize], self.setting.job);
        rank.awaited = Awaited::Nothing;
        while rank.awaited == Awaited::Nothing {
            if rank.step == self.program.steps {
                // Stale gradients may still be under way.
                if !rank.queue.unfinished.is_empty() {
                    rank.awaited = Awaited::Queue;
                    return;
                }
                rank.clock = rank.clock.max(rank.queue.free_at);
                return runtime.set_timer(job, rank.clock, Topic::End.tag());
            }
            let Some(&action) = self
                .program
                .actions(rank.stage, rank.step)
                .get(rank.next as usize)
            else {
                self.ledger.end_step(number, rank.step, rank.clock);
                (rank.step, rank.next) = (rank.step + 1, 0);
                rank.factor = self.speeds.factor(number as usize, rank.step);
                continue;
            };
            match action {
                Action::Compute {
                    time,
                    phase,
                    in_experts,
                } => {
                    let time = scaled(
                        time,
                        if in_experts {
                            rank.factor * rank.expert_load
                        } else {
                            rank.factor
                        },
                    );
                    self.ledger.compute(number, phase, rank.clock, time);
                    rank.clock += time;
                }
                Action::Call {
                    exchange,
                    beside,
                    phase,
                } => {
                    self.meetings.arrive(runtime, number, exchange, rank.clock);
                    let time = scaled(beside, rank.factor);
                    self.ledger.compute(number, phase, rank.clock, time);
                    (rank.clock, rank.awaited) = (rank.clock + time, Awaited::Call);
                }
                Action::Start { exchange } => {
                    rank.queue
                        .unfinished
                        .push_back((exchange, rank.clock, rank.step));
                    if rank.queue.unfinished.len() == 1 {
                        self.meetings.arrive(
                            runtime,
                            number,
                            exchange,
                            rank.clock.max(rank.queue.free_at),
                        );
                    }
                }
                Action::Await { leaving } => {
                    while rank.queue.unfinished.len() + rank.queue.ends.len() > leaving as usize {
                        let Some(end) = rank.queue.ends.pop_front() else {
                            rank.awaited = Awaited::Queue;
                            return;
                        };
                        self.ledger.wait(number, Parallelism::Dp, rank.clock, end);
                        rank.clock = rank.clock.max(end);
                    }
                }
                Action::Send { direction, waits } => {
                    runtime.set_timer(
                        job,
                        rank.clock,
                        Topic::Message {
                            sender: number,
                            direction,
                        }
                        .tag(),
                    );
                    rank.undelivered += 1;
                    if waits {
                        rank.awaited = Awaited::Delivery;
                    }
                }
                Action::Receive(direction) if rank.inbox[direction as usize] == 0 => {
                    rank.awaited = Awaited::Message(direction);
                    return;
                }
                Action::Receive(direction) => rank.inbox[direction as usize] -= 1,
            }
            rank.next += 1;
        }
    }

    /// Lets a rank go on at `at`, or at its own clock if that is later.
    fn resume(&mut self, runtime: &mut Runtime<'_>, number: u32, kind: Parallelism, at: Duration) {
        let rank = &mut self.ranks[number as usize];
        self.ledger.wait(number, kind, rank.clock, at);
        rank.clock = rank.clock.max(at);
        self.advance(runtime, number);
    }

    fn take_releases(&mut self, runtime: &mut Runtime<'_>) {
        while let Some(Release {
            rank: number,
            team,
            at,
        }) = self.meetings.releases.pop()
        {
            if team.kind() != Parallelism::Dp {
                self.resume(runtime, number, team.kind(), at);
                continue;
            }
            let Rank { queue, awaited, .. } = &mut self.ranks[number as usize];
            queue
                .unfinished
                .pop_front()
                .into_iter()
                .for_each(|(.., step)| self.ledger.prolong_step(step, at));
            queue.ends.push_back(at);
            queue.free_at = at;
            if let Some(&(exchange, queued, _)) = queue.unfinished.front() {
                self.meetings
                    .arrive(runtime, number, exchange, queued.max(at));
            }
            if *awaited == Awaited::Queue {
                self.advance(runtime, number);
            }
        }
    }
}

#[inline]
fn scaled(time: Duration, factor: f64) -> Duration {
    if factor == 1.0 {
        time
    } else {
        Duration::from_picos(time.picos() * factor)
    }
}

impl Job for TrainingJob<'_> {
    fn start(&mut self, runtime: &mut Runtime<'_>) -> Result<()> {
        for rank in 0..self.ranks.len() as u32 {
            self.advance(runtime, rank);
            self.take_releases(runtime);
        }
        Ok(())
    }

    fn react(&mut self, runtime: &mut Runtime<'_>, signal: Signal) -> Result<()> {
        let (tag, finished) = match signal {
            Signal::Timer { tag } => (tag, None),
            Signal::Finished { tag, member } => (tag, Some(member)),
            Signal::Arrived { .. } => return Ok(()),
        };
        let now = runtime.now();
        match (Topic::of(tag), finished) {
            (Topic::Turn { receiver }, _) => {
                self.pipes
                    .send(runtime, &self.setting, &self.program, receiver)?
            }
            (Topic::End, _) => self.unfinished -= 1,
            (Topic::Call { exchange, number }, None) => {
                self.meetings.enter(runtime, number, exchange)?
            }
            (Topic::Call { exchange, number }, Some(member)) => {
                self.meetings.finish(exchange, number, member, now)
            }
            (Topic::Message { sender, direction }, None) => {
                let receiver = self.program.neighbour(sender, direction);
                self.pipes.offer(receiver, direction);
                self.pipes
                    .send(runtime, &self.setting, &self.program, receiver)?;
            }
            (Topic::Message { sender, .. }, Some(pipes::SENDER)) => {
                let rank = &mut self.ranks[sender as usize];
                rank.undelivered -= 1;
                if rank.undelivered == 0 && rank.awaited == Awaited::Delivery {
                    self.resume(runtime, sender, Parallelism::Pp, now);
                }
            }
            (Topic::Message { sender, direction }, Some(_)) => {
                let receiver = self.program.neighbour(sender, direction);
                self.pipes.arrive(receiver, direction);
                self.pipes
                    .send(runtime, &self.setting, &self.program, receiver)?;
                self.ranks[receiver as usize].inbox[direction as usize] += 1;
                if self.ranks[receiver as usize].awaited == Awaited::Message(direction) {
                    self.resume(runtime, receiver, Parallelism::Pp, now);
                }
            }
        }
        self.take_releases(runtime);
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.unfinished == 0
    }

    fn progress(&self, _: &Runtime<'_>) -> f64 {
        let Rank {
            stage, step, next, ..
        } = self.ranks[0];
        let in_step = f64::from(next) / self.program.actions(stage, step).len() as f64;
        ((f64::from(step) + in_step) / f64::from(self.program.steps)).min(1.0)
    }

    fn waiting(&self) -> Vec<String> {
        let wait = |(gpu, rank): (&u32, &Rank)| {
            let what = match rank.awaited {
                Awaited::Nothing => return None,
                Awaited::Call => "a collective inside a layer",
                Awaited::Queue => "a data-parallel collective",
                Awaited::Delivery => "its message to the next stage to arrive",
                Awaited::Message(Direction::Onward) => "activations",
                Awaited::Message(Direction::Back) => "the gradients of its activations",
            };
            Some(format!(
                "rank {gpu}, of stage {}, waits in step {} for {what}",
                rank.stage, rank.step
            ))
        };
        self.setting
            .ranks
            .iter()
            .zip(&self.ranks)
            .filter_map(wait)
            .collect()
    }

    fn outcome(&mut self) -> JobOutcome {
        JobOutcome {
            rank_finishes: self.ranks.iter().map(|rank| rank.clock).collect(),
            training: Some(
                self.ledger
                    .close(&self.program, self.setting.workload.start),
            ),
            reused: std::mem::take(&mut self.reused),
            ..JobOutcome::default()
        }
    }
}
