//! Keeps the books on what ranks compute and wait for.

use crate::scenario::Parallelism;
use crate::transformer::{PerKind, Phase, Program, Timing};
use crate::units::Duration;

/// A timeline shows this many ranks, and this many spans of each.
const SHOWN_RANKS: u32 = 16;
const MOST_SPANS: usize = 1500;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Activity {
    /// With the tensor, context and expert collectives inside the pass.
    Work(Phase),
    Wait(Parallelism),
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Span {
    pub(crate) activity: Activity,
    pub(crate) start: Duration,
    pub(crate) end: Duration,
}

#[derive(Debug, Clone)]
pub(crate) struct Lane {
    /// Of the cluster.
    pub(crate) gpu: u32,
    pub(crate) stage: u32,
    /// The first ones, if there are very many.
    pub(crate) spans: Vec<Span>,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct StepRecord {
    /// When its last rank ended it, from the start of the run.
    pub(crate) end: Duration,
    /// Of the rank that computed longest in it.
    pub(crate) compute: Duration,
}

/// What a training job did in one run.
#[derive(Debug, Clone, Default)]
pub(crate) struct TrainingOutcome {
    pub(crate) timing: Timing,
    /// With those of the warm-up.
    pub(crate) steps: Vec<StepRecord>,
    pub(crate) timeline: Vec<Lane>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Account {
    compute: Duration,
    compute_before_step: Duration,
    exposed: PerKind<Duration>,
    lane: Option<u8>,
}

pub(super) struct Ledger {
    accounts: Vec<Account>,
    warm_up_steps: u32,
    outcome: TrainingOutcome,
}

impl Ledger {
    /// The timeline has `slowest`, and ranks spread evenly over the stages or, without a pipeline, over the job.
    pub(super) fn new(program: &Program, gpus: &[u32], slowest: u32) -> Self {
        let (grid, stages) = (&program.grid, program.stages.len() as u32);
        let spread =
            |count: u32| (0..SHOWN_RANKS).map(move |index| index * (count - 1) / (SHOWN_RANKS - 1));
        let mut shown: Vec<u32> = match stages {
            1 => spread(grid.ranks).collect(),
            _ => spread(stages)
                .map(|stage| grid.in_stage(0, stage))
                .collect(),
        };
        shown.push(slowest);
        shown.sort_unstable();
        shown.dedup();
        let mut accounts = vec![Account::default(); gpus.len()];
        (0..)
            .zip(&shown)
            .for_each(|(lane, &rank)| accounts[rank as usize].lane = Some(lane));
        let lane = |&rank: &u32| Lane {
            gpu: gpus[rank as usize],
            stage: grid.stage(rank),
            spans: Vec::new(),
        };
        let steps = vec![StepRecord::default(); program.steps as usize];
        let outcome = TrainingOutcome {
            steps,
            timeline: shown.iter().map(lane).collect(),
            ..Default::default()
        };
        Self {
            accounts,
            warm_up_steps: program.warm_up_steps,
            outcome,
        }
    }

    #[inline]
    pub(super) fn compute(&mut self, rank: u32, phase: Phase, start: Duration, time: Duration) {
        self.accounts[rank as usize].compute += time;
        self.draw(rank, Activity::Work(phase), start, start + time);
    }

    /// Nothing is booked if `end` is not after `start`.
    #[inline]
    pub(super) fn wait(&mut self, rank: u32, kind: Parallelism, start: Duration, end: Duration) {
        self.accounts[rank as usize].exposed[kind] += end - start;
        if matches!(kind, Parallelism::Dp | Parallelism::Pp) {
            self.draw(rank, Activity::Wait(kind), start, end);
        }
    }

    #[inline]
    fn draw(&mut self, rank: u32, activity: Activity, start: Duration, end: Duration) {
        let Some(lane) = self.accounts[rank as usize].lane.filter(|_| end > start) else {
            return;
        };
        let spans = &mut self.outcome.timeline[usize::from(lane)].spans;
        let has_room = spans.len() < MOST_SPANS;
        match spans.last_mut() {
            _ if !has_room => {}
            Some(last) if last.activity == activity => last.end = end,
            _ => spans.push(Span {
                activity,
                start,
                end,
            }),
        }
    }

    pub(super) fn end_step(&mut self, rank: u32, step: u32, at: Duration) {
        let (account, record) = (
            &mut self.accounts[rank as usize],
            &mut self.outcome.steps[step as usize],
        );
        record.end = record.end.max(at);
        record.compute = record
            .compute
            .max(account.compute - account.compute_before_step);
        account.compute_before_step = account.compute;
        if step + 1 == self.warm_up_steps {
            *account = Account {
                lane: account.lane,
                ..Account::default()
            };
        }
    }

    /// A step lasts until its gradients are summed, so that stale ones piling up cannot pass for speed.
    pub(super) fn prolong_step(&mut self, step: u32, until: Duration) {
        let record = &mut self.outcome.steps[step as usize];
        record.end = record.end.max(until);
    }

    /// `start` is the workload's.
    pub(super) fn close(&mut self, program: &Program, start: Duration) -> TrainingOutcome {
        let (mut outcome, steps) = (
            std::mem::take(&mut self.outcome),
            f64::from(program.measured_steps()),
        );
        for step in 1..outcome.steps.len() {
            outcome.steps[step].end = outcome.steps[step].end.max(outcome.steps[step - 1].end);
        }
        let start = self
            .warm_up_steps
            .checked_sub(1)
            .map_or(start, |last| outcome.steps[last as usize].end);
        let end = outcome.steps.last().map_or(start, |step| step.end);
        let busiest = self
            .accounts
            .iter()
            .max_by_key(|account| account.compute)
            .copied()
            .unwrap_or_default();
        let mean_s = |time: Duration| time.seconds() / steps;
        let exposed_s = PerKind(busiest.exposed.0.map(mean_s));
        outcome.timing = Timing::new(
            mean_s(end - start),
            mean_s(busiest.compute),
            exposed_s,
            program.stages.len(),
        );
        outcome
    }
}
