//! A workload of training steps, in which every rank follows the actions of its stage.
//!
//! A rank has a clock of its own, which runs ahead of the engine's through compute and through
//! reused collectives. Only a transfer that is simulated costs events.

mod collectives;
mod interference;
mod ledger;
mod pipeline;
mod rank;
mod reuse;
mod strand;
mod teams;
mod topic;

pub(crate) use ledger::{Activity, TrainingOutcome};
pub(crate) use topic::Topic;

use super::reused::Reused;
use super::{Job, JobOutcome, Runtime, Setting};
use crate::engine::Signal;
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::scenario::{Parallelism, Training};
use crate::transformer::{Action, Message, Program, Speeds, Team};
use crate::units::{Duration, Instant};
use collectives::{Collectives, Completion};
use ledger::Ledger;
use pipeline::Pipeline;
use rank::{Awaited, Interval, QueuedCall, Rank};
use strand::Strand;

/// The limit on the actions of all ranks over all steps. So many take the better part of an hour.
const MOST_ACTIONS: f64 = 1e11;
/// Keeps the draws of compute noise apart from those of the pipeline and the teams.
const NOISE_KEY: u32 = u32::MAX;

pub(super) struct TrainingJob<'a> {
    setting: Setting<'a>,
    program: Program,
    speeds: Speeds,
    ranks: Vec<Rank>,
    collectives: Collectives,
    pipeline: Pipeline,
    ledger: Ledger,
    reused: Reused,
    unfinished_ranks: usize,
}

impl<'a> TrainingJob<'a> {
    pub(super) fn new(
        setting: Setting<'a>,
        training: &Training,
        fabric: &Fabric<'_>,
    ) -> Result<Self> {
        let count = setting.ranks.len() as u32;
        let program = Program::new(setting.scenario, training, count)?;
        check_actions(&program, count)?;
        let teams = teams::form_teams(&program, &setting.ranks);
        let reuse = reuse::find(fabric, &setting, training, &program, &teams)?;
        let collectives = Collectives::new(&setting, &program, teams, reuse.times);
        let speeds = Speeds::new(
            setting.scenario,
            &setting.ranks,
            setting.key.with(NOISE_KEY),
            |rank| program.grid.replica(rank),
        );

        let [first_expert_load, other_expert_load] = training.expert_loads();
        let new_rank = |number: u32| Rank {
            stage: program.grid.stage(number),
            clock: setting.starts[number as usize],
            slowdown: speeds.factor(number as usize, 0),
            expert_load: match collectives.member(number, Team::Expert) {
                0 => first_expert_load,
                _ => other_expert_load,
            },
            ..Rank::default()
        };
        let ranks: Vec<Rank> = (0..count).map(new_rank).collect();
        Ok(Self {
            unfinished_ranks: ranks.len(),
            ledger: Ledger::new(&program, &setting.ranks, slowest(&ranks)),
            pipeline: Pipeline::new(&program),
            reused: reuse.traffic,
            setting,
            program,
            speeds,
            ranks,
            collectives,
        })
    }

    /// Takes a rank through its actions until it has to wait.
    fn advance(&mut self, runtime: &mut Runtime<'_>, number: u32) {
        self.ranks[number as usize].awaited = None;
        loop {
            let rank = &mut self.ranks[number as usize];
            if rank.awaited.is_some() {
                return;
            }
            if rank.step == self.program.steps {
                return self.end_rank(runtime, number);
            }
            let actions = self.program.actions(rank.stage, rank.step);
            if let Some(&action) = actions.get(rank.next_action as usize) {
                self.act(runtime, number, action);
            } else {
                self.ledger.end_step(number, rank.step, rank.clock);
                rank.step += 1;
                rank.next_action = 0;
                rank.slowdown = self.speeds.factor(number as usize, rank.step);
            }
        }
    }

    /// Carries out a rank's next action. One that cannot be done yet stays the next.
    #[inline]
    fn act(&mut self, runtime: &mut Runtime<'_>, number: u32, action: Action) {
        let rank = &mut self.ranks[number as usize];
        match action {
            Action::Compute(compute) => {
                let time = scaled(
                    compute.time,
                    rank.slowdown * compute.factor(rank.expert_load),
                );
                self.ledger.compute(number, compute.phase, rank.clock, time);
                rank.clock += time;
            }
            Action::Pass(pass) => {
                rank.slowdown = match pass {
                    Some(pass) => self.speeds.factor_in_pass(number as usize, rank.step, pass),
                    None => self.speeds.factor(number as usize, rank.step),
                };
            }
            Action::Fork { exchange } => {
                self.collectives
                    .arrive(runtime, number, exchange, rank.clock, &rank.strand);
                rank.open_calls += 1;
            }
            Action::Call { exchange, beside } => {
                self.collectives
                    .arrive(runtime, number, exchange, rank.clock, &rank.strand);
                rank.open_calls += 1;
                rank.call.start = rank.clock;
                let time = scaled(beside.time, rank.slowdown * beside.factor(rank.expert_load));
                self.ledger.compute(number, beside.phase, rank.clock, time);
                rank.clock += time;
                rank.awaited = Some(Awaited::Call);
            }
            Action::Start { exchange } => {
                rank.queue.unfinished.push_back(QueuedCall {
                    exchange,
                    queued_at: rank.clock,
                    step: rank.step,
                    strand: rank.strand.clone(),
                });
                if rank.queue.unfinished.len() == 1 {
                    self.begin_queued_call(runtime, number);
                }
            }
            Action::Await { leaving } => {
                while rank.queue.outstanding() > leaving as usize {
                    let Some((call, strand)) = rank.queue.finished.pop_front() else {
                        rank.awaited = Some(Awaited::Queue);
                        return;
                    };
                    if call.end > rank.clock {
                        rank.strand = strand;
                    }
                    let end = rank.free_after(call, self.program.overlap_cost);
                    self.ledger.wait(number, Parallelism::Dp, rank.clock, end);
                    rank.clock = end;
                }
            }
            Action::Send { message, waits } => {
                let topic = Topic::MessageReady {
                    sender: number,
                    message,
                };
                let trail = self.collectives.trail(&rank.strand, rank.clock);
                runtime.set_timer(self.setting.job, rank.clock, topic.into(), trail);
                self.ledger.note_send(number);
                rank.undelivered += 1;
                if waits {
                    rank.awaited = Some(Awaited::Delivery);
                }
            }
            Action::Receive(message) => {
                if rank.inbox[message.kind()] == 0 {
                    rank.awaited = Some(Awaited::Message(message));
                    return;
                }
                rank.inbox[message.kind()] -= 1;
            }
        }
        self.ranks[number as usize].next_action += 1;
    }

    /// After its last step, a rank still waits for stale gradients that are under way.
    fn end_rank(&mut self, runtime: &mut Runtime<'_>, number: u32) {
        let rank = &mut self.ranks[number as usize];
        if rank.queue.unfinished.is_empty() {
            if rank.queue.free_at > rank.clock {
                rank.clock = rank.queue.free_at;
                rank.strand.follow(&rank.queue.strand);
            }
            let trail = self.collectives.trail(&rank.strand, rank.clock);
            runtime.set_timer(self.setting.job, rank.clock, Topic::RankEnds.into(), trail);
        } else {
            rank.awaited = Some(Awaited::Queue);
        }
    }

    /// Lets a rank go on at `at`, or at its own clock if that is later.
    fn resume(&mut self, runtime: &mut Runtime<'_>, number: u32, kind: Parallelism, at: Instant) {
        let rank = &mut self.ranks[number as usize];
        self.ledger.wait(number, kind, rank.clock, at);
        rank.clock = rank.clock.max(at);
        self.advance(runtime, number);
    }

    /// Lets a rank go on that has waited for a message of the pipeline to arrive.
    fn resume_after_message(&mut self, runtime: &mut Runtime<'_>, number: u32) {
        let rank = &mut self.ranks[number as usize];
        if runtime.now() > rank.clock {
            rank.strand = Strand::new(runtime.cause.clone(), self.setting.ranks[number as usize]);
        }
        self.resume(runtime, number, Parallelism::Pp, runtime.now());
    }

    fn handle_completions(&mut self, runtime: &mut Runtime<'_>) {
        while let Some(completion) = self.collectives.pop_completion() {
            match completion.team.kind() {
                Parallelism::Dp => self.complete_queued_call(runtime, completion),
                _ => self.complete_call(runtime, completion),
            }
        }
    }

    /// Ends a collective inside a layer. The rank goes on once its call has no other.
    fn complete_call(&mut self, runtime: &mut Runtime<'_>, completion: Completion) {
        let rank = &mut self.ranks[completion.rank as usize];
        if rank.strand.is_recording() && completion.at > rank.clock.max(rank.call.end) {
            rank.strand.follow(self.collectives.strand_of(completion));
        }
        rank.call.end = rank.call.end.max(completion.at);
        rank.open_calls -= 1;
        if rank.open_calls == 0 {
            let at = rank.free_after(rank.call, self.program.overlap_cost);
            self.resume(runtime, completion.rank, completion.team.kind(), at);
        }
    }

    /// Ends the first call in a rank's queue, and starts the next.
    fn complete_queued_call(&mut self, runtime: &mut Runtime<'_>, completion: Completion) {
        let Completion {
            rank: number, at, ..
        } = completion;
        let rank = &mut self.ranks[number as usize];
        let queue = &mut rank.queue;
        queue.strand.follow(self.collectives.strand_of(completion));
        if let Some(call) = queue.unfinished.pop_front() {
            self.ledger.prolong_step(call.step, at);
            let start = call.queued_at.max(queue.free_at);
            queue
                .finished
                .push_back((Interval { start, end: at }, queue.strand.clone()));
        }
        queue.free_at = at;
        let is_awaited = rank.awaited == Some(Awaited::Queue);
        self.begin_queued_call(runtime, number);
        if is_awaited {
            self.advance(runtime, number);
        }
    }

    fn begin_queued_call(&mut self, runtime: &mut Runtime<'_>, number: u32) {
        if let Some((exchange, at, strand)) = self.ranks[number as usize].queue.next_call() {
            self.collectives
                .arrive(runtime, number, exchange, at, strand);
        }
    }

    fn send_held_messages(&mut self, runtime: &mut Runtime<'_>, receiver: u32) -> Result<()> {
        self.pipeline
            .send(runtime, &self.setting, &self.program, receiver)
    }

    /// Tells a sender that one of its messages has arrived.
    fn confirm_delivery(&mut self, runtime: &mut Runtime<'_>, sender: u32) {
        let rank = &mut self.ranks[sender as usize];
        rank.undelivered -= 1;
        if rank.undelivered == 0 && rank.awaited == Some(Awaited::Delivery) {
            self.resume_after_message(runtime, sender);
        }
    }

    fn receive(
        &mut self,
        runtime: &mut Runtime<'_>,
        receiver: u32,
        message: Message,
    ) -> Result<()> {
        self.pipeline.note_arrival(receiver, message.direction);
        self.send_held_messages(runtime, receiver)?;
        let rank = &mut self.ranks[receiver as usize];
        rank.inbox[message.kind()] += 1;
        if rank.awaited == Some(Awaited::Message(message)) {
            if runtime.now() > rank.clock {
                let sender = self
                    .program
                    .neighbour(receiver, message.direction.opposite());
                self.ledger.follow_sender(receiver, sender);
            }
            self.resume_after_message(runtime, receiver);
        }
        Ok(())
    }
}

impl Job for TrainingJob<'_> {
    fn start(&mut self, runtime: &mut Runtime<'_>) -> Result<()> {
        for (number, rank) in self.ranks.iter_mut().enumerate() {
            let trail = runtime.trail_to_start(&self.setting, number);
            rank.strand = Strand::new(trail, self.setting.ranks[number]);
        }
        for rank in 0..self.ranks.len() as u32 {
            self.advance(runtime, rank);
            self.handle_completions(runtime);
        }
        Ok(())
    }

    fn react(
        &mut self,
        runtime: &mut Runtime<'_>,
        topic: super::Topic,
        signal: Signal,
    ) -> Result<()> {
        let super::Topic::Training(topic) = topic else {
            unreachable!("training does not wait for {topic:?}");
        };
        match (topic, signal) {
            (Topic::RankCalls { rank, exchange }, Signal::Timer) => {
                self.collectives.enter(runtime, rank, exchange)?;
            }
            (Topic::Collective { exchange, group }, Signal::Finished { member }) => {
                self.collectives.finish(runtime, exchange, group, member);
            }
            (Topic::MessageReady { sender, message }, Signal::Timer) => {
                let receiver = self.program.neighbour(sender, message.direction);
                self.pipeline.offer(receiver, message);
                self.send_held_messages(runtime, receiver)?;
            }
            (Topic::Message { sender, message }, Signal::Finished { member }) => {
                if member == pipeline::SENDER {
                    self.confirm_delivery(runtime, sender);
                } else {
                    self.receive(
                        runtime,
                        self.program.neighbour(sender, message.direction),
                        message,
                    )?;
                }
            }
            (Topic::HoldEnds { receiver }, Signal::Timer) => {
                self.send_held_messages(runtime, receiver)?;
            }
            (Topic::RankEnds, Signal::Timer) => self.unfinished_ranks -= 1,
            _ => unreachable!("training does not wait for {signal:?} about {topic:?}"),
        }
        self.handle_completions(runtime);
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.unfinished_ranks == 0
    }

    fn progress(&self, _: &Runtime<'_>) -> f64 {
        let rank = &self.ranks[0];
        let actions = self.program.actions(rank.stage, rank.step).len();
        let steps = f64::from(rank.step) + f64::from(rank.next_action) / actions as f64;
        (steps / f64::from(self.program.steps)).min(1.0)
    }

    fn waiting(&self) -> Vec<String> {
        let mut waits = Vec::new();
        for (gpu, rank) in self.setting.ranks.iter().zip(&self.ranks) {
            if let Some(awaited) = rank.awaited {
                waits.push(format!(
                    "rank {gpu}, of stage {}, waits in step {} for {}",
                    rank.stage,
                    rank.step,
                    awaited.description()
                ));
            }
        }
        waits
    }

    fn outcome(&mut self) -> JobOutcome {
        let start = self.setting.start;
        JobOutcome {
            rank_finishes: self.ranks.iter().map(|rank| rank.clock).collect(),
            training: Some(self.ledger.close(&self.program, &self.ranks, start)),
            reused: std::mem::take(&mut self.reused),
            ..JobOutcome::default()
        }
    }
}

fn check_actions(program: &Program, ranks: u32) -> Result<()> {
    let actions = program.actions(0, 0).len() as f64 * f64::from(ranks) * f64::from(program.steps);
    if actions > MOST_ACTIONS {
        let message = "the GPUs would pass the limit of 100 billion operations; \
                       simulate fewer or shorter steps";
        return Err(Error::setting("steps", message));
    }
    Ok(())
}

/// The first of the ranks that compute most slowly.
fn slowest(ranks: &[Rank]) -> u32 {
    // Of equal elements, `max_by` returns the last.
    let numbered = ranks.iter().enumerate().rev();
    let slowest = numbered.max_by(|(_, a), (_, b)| a.slowdown.total_cmp(&b.slowdown));
    slowest.map_or(0, |(number, _)| number as u32)
}

#[inline]
fn scaled(time: Duration, factor: f64) -> Duration {
    if factor == 1.0 {
        time
    } else {
        Duration::from_picos(time.picos() * factor)
    }
}
