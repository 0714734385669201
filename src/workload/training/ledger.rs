//! Accounts for the time that ranks spend computing and waiting.

use super::rank::Rank;
use crate::scenario::Parallelism;
use crate::transformer::{PerKind, Phase, Program, Timing};
use crate::units::{Duration, Instant};

/// A timeline shows this many ranks, and this many spans of each.
const SHOWN_RANKS: u32 = 16;
const MOST_SPANS: usize = 1500;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Activity {
    /// Work in a pass, including the tensor, context and expert collectives inside the pass.
    Work(Phase),
    Wait(Parallelism),
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Span {
    pub(crate) activity: Activity,
    pub(crate) start: Instant,
    pub(crate) end: Instant,
}

/// One rank's row in the timeline.
#[derive(Debug, Clone)]
pub(crate) struct Lane {
    /// The rank's GPU, counted over the whole cluster.
    pub(crate) gpu: u32,
    pub(crate) stage: u32,
    /// If there are very many, only the first are kept.
    pub(crate) spans: Vec<Span>,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct StepRecord {
    /// When the last rank ended the step.
    pub(crate) end: Instant,
    /// The longest that any rank computed in it.
    pub(crate) compute: Duration,
}

/// What a training job did in one run.
#[derive(Debug, Clone, Default)]
pub(crate) struct TrainingOutcome {
    pub(crate) timing: Timing,
    /// All steps, including those of the warm-up.
    pub(crate) steps: Vec<StepRecord>,
    pub(crate) timeline: Vec<Lane>,
    /// How long each rank computed in the measured steps.
    pub(crate) compute: Vec<RankCompute>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct RankCompute {
    pub(crate) role: Role,
    pub(crate) time: Duration,
}

/// Ranks with the same role do the same work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Role {
    pub(crate) stage: u32,
    has_busiest_experts: bool,
}

/// One rank's totals. They start again when the warm-up ends.
#[derive(Debug, Clone, Copy, Default)]
struct Account {
    compute: Duration,
    compute_before_step: Duration,
    /// The time that the rank waited for each kind of communication.
    exposed: PerKind<Duration>,
    /// The waits for replicas along the chain of dependencies that leads to its clock's time, and
    /// what those were when it last sent a message.
    for_replicas: Duration,
    for_replicas_at_send: Duration,
    /// The rank's lane in the timeline, if it is shown.
    lane: Option<u8>,
}

pub(super) struct Ledger {
    accounts: Vec<Account>,
    warm_up_steps: u32,
    outcome: TrainingOutcome,
}

impl Ledger {
    pub(super) fn new(program: &Program, gpus: &[u32], slowest_rank: u32) -> Self {
        let mut accounts = vec![Account::default(); gpus.len()];
        let mut timeline = Vec::new();
        for (lane, rank) in (0..).zip(shown_ranks(program, slowest_rank)) {
            accounts[rank as usize].lane = Some(lane);
            timeline.push(Lane {
                gpu: gpus[rank as usize],
                stage: program.grid.stage(rank),
                spans: Vec::new(),
            });
        }
        let outcome = TrainingOutcome {
            timing: Timing::default(),
            steps: vec![StepRecord::default(); program.steps as usize],
            timeline,
            compute: Vec::new(),
        };
        Self {
            accounts,
            warm_up_steps: program.warm_up_steps,
            outcome,
        }
    }

    #[inline]
    pub(super) fn compute(&mut self, rank: u32, phase: Phase, start: Instant, time: Duration) {
        self.accounts[rank as usize].compute += time;
        self.add_span(rank, Activity::Work(phase), start, start + time);
    }

    /// Nothing is recorded if `end` is not after `start`.
    #[inline]
    pub(super) fn wait(&mut self, rank: u32, kind: Parallelism, start: Instant, end: Instant) {
        let account = &mut self.accounts[rank as usize];
        account.exposed[kind] += end.saturating_since(start);
        if kind == Parallelism::Dp {
            account.for_replicas += end.saturating_since(start);
        }
        if matches!(kind, Parallelism::Dp | Parallelism::Pp) {
            self.add_span(rank, Activity::Wait(kind), start, end);
        }
    }

    pub(super) fn note_send(&mut self, rank: u32) {
        let account = &mut self.accounts[rank as usize];
        account.for_replicas_at_send = account.for_replicas;
    }

    /// A rank has had to wait for a message, so its chain of dependencies is now the sender's.
    pub(super) fn follow_sender(&mut self, rank: u32, sender: u32) {
        self.accounts[rank as usize].for_replicas =
            self.accounts[sender as usize].for_replicas_at_send;
    }

    #[inline]
    fn add_span(&mut self, rank: u32, activity: Activity, start: Instant, end: Instant) {
        let Some(lane) = self.accounts[rank as usize].lane else {
            return;
        };
        let spans = &mut self.outcome.timeline[usize::from(lane)].spans;
        if end <= start || spans.len() >= MOST_SPANS {
            return;
        }
        match spans.last_mut() {
            Some(last) if last.activity == activity => last.end = end,
            _ => spans.push(Span {
                activity,
                start,
                end,
            }),
        }
    }

    pub(super) fn end_step(&mut self, rank: u32, step: u32, at: Instant) {
        let account = &mut self.accounts[rank as usize];
        let record = &mut self.outcome.steps[step as usize];
        record.end = record.end.max(at);
        record.compute = record
            .compute
            .max(account.compute - account.compute_before_step);
        account.compute_before_step = account.compute;
        if step + 1 == self.warm_up_steps {
            *account = Account {
                lane: account.lane,
                for_replicas_at_send: account.for_replicas_at_send,
                ..Account::default()
            };
        }
    }

    /// A step lasts until its gradients are summed, so that a backlog of stale ones cannot pass
    /// for speed.
    pub(super) fn prolong_step(&mut self, step: u32, until: Instant) {
        let record = &mut self.outcome.steps[step as usize];
        record.end = record.end.max(until);
    }

    pub(super) fn close(
        &mut self,
        program: &Program,
        ranks: &[Rank],
        workload_start: Instant,
    ) -> TrainingOutcome {
        let mut outcome = std::mem::take(&mut self.outcome);
        // No step ends before the one before it.
        let mut latest_end = Instant::START;
        for step in &mut outcome.steps {
            latest_end = latest_end.max(step.end);
            step.end = latest_end;
        }
        let start = match self.warm_up_steps {
            0 => workload_start,
            steps => outcome.steps[steps as usize - 1].end,
        };
        let end = outcome.steps.last().map_or(start, |step| step.end);

        let busiest = self.accounts.iter().max_by_key(|account| account.compute);
        let busiest = busiest.copied().unwrap_or_default();
        let per_step_s = |time: Duration| time.seconds() / f64::from(program.measured_steps());
        let accounts = ranks.iter().zip(&self.accounts);
        let last = accounts.clone().max_by_key(|(rank, _)| rank.clock);
        let for_replicas = last.map_or(Duration::ZERO, |(_, account)| account.for_replicas);
        outcome.timing = Timing::new(
            per_step_s(end - start),
            per_step_s(busiest.compute),
            PerKind(busiest.exposed.0.map(per_step_s)),
            per_step_s(for_replicas),
            program.stages.len(),
        );
        let most_load = ranks
            .iter()
            .map(|rank| rank.expert_load)
            .fold(0.0, f64::max);
        if ranks.iter().any(|rank| rank.slowdown != 1.0) || program.has_noisy_passes {
            let healthy_s = program.healthy_compute_s(most_load);
            outcome.timing.stragglers_s = (outcome.timing.compute_s - healthy_s).max(0.0);
        }
        let compute = accounts.map(|(rank, account)| RankCompute {
            role: Role {
                stage: rank.stage,
                has_busiest_experts: rank.expert_load == most_load,
            },
            time: account.compute,
        });
        outcome.compute = compute.collect();
        outcome
    }
}

/// The slowest rank, and ranks spread evenly over the stages or, without a pipeline, over the job.
fn shown_ranks(program: &Program, slowest: u32) -> Vec<u32> {
    let spread_over =
        |count: u32| (0..SHOWN_RANKS).map(move |index| index * (count - 1) / (SHOWN_RANKS - 1));
    let mut shown: Vec<u32> = match program.stages.len() as u32 {
        1 => spread_over(program.grid.ranks).collect(),
        stages => spread_over(stages)
            .map(|stage| program.grid.in_stage(0, stage))
            .collect(),
    };
    shown.push(slowest);
    shown.sort_unstable();
    shown.dedup();
    shown
}
