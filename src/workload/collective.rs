//! A workload of one collective.

use super::operation::OperationId;
use super::sampling::Sampled;
use super::{Job, JobOutcome, Runtime, Setting, Signal};
use crate::collective::{Call, Choice};
use crate::error::Result;
use crate::scenario::Collective;
use crate::units::Duration;

pub(super) struct CollectiveJob<'a> {
    setting: Setting<'a>,
    call: Call,
    operation: OperationId,
    choice: Option<Choice>,
    sampled: Option<Sampled>,
    finishes: Vec<Duration>,
    unfinished: usize,
}

impl<'a> CollectiveJob<'a> {
    pub(super) fn new(setting: Setting<'a>, collective: &Collective) -> Self {
        let members = setting.ranks.len();
        Self {
            setting,
            call: Call::of(collective),
            operation: 0,
            choice: None,
            sampled: None,
            finishes: vec![Duration::ZERO; members],
            unfinished: members,
        }
    }
}

impl Job for CollectiveJob<'_> {
    fn start(&mut self, runtime: &mut Runtime<'_>) -> Result<()> {
        let Setting { job, key, .. } = self.setting;
        let group = runtime.group(job, self.setting.ranks.clone())?;
        let plan;
        if self.setting.is_alone() {
            (plan, self.sampled) = runtime.plan_alone(group, self.call, &self.setting.starts)?;
            runtime.seal_for(&[plan]);
        } else {
            plan = runtime.plan(group, self.call)?;
        }
        self.choice = Some(runtime.choice(plan));
        self.operation = runtime.launch(plan, key, 0);
        for (member, &start) in (0..).zip(&self.setting.starts) {
            runtime.set_timer(job, start, member);
        }
        Ok(())
    }

    fn react(&mut self, runtime: &mut Runtime<'_>, signal: Signal) -> Result<()> {
        match signal {
            Signal::Timer { tag } => runtime.enter(self.operation, tag as u32)?,
            Signal::Finished { member, .. } => {
                self.finishes[member as usize] = runtime.now();
                self.unfinished -= 1;
            }
            Signal::Arrived { .. } => {}
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.unfinished == 0
    }

    fn progress(&self, runtime: &Runtime<'_>) -> f64 {
        if self.is_done() {
            1.0
        } else {
            runtime.progress_of(self.operation)
        }
    }

    fn outcome(&mut self) -> JobOutcome {
        let (mut rank_finishes, sampled) = (
            std::mem::take(&mut self.finishes),
            self.sampled.take().unwrap_or_default(),
        );
        for (member, &stand_in) in sampled.stand_ins.iter().enumerate() {
            rank_finishes[member] = rank_finishes[member].max(rank_finishes[stand_in as usize]);
        }
        JobOutcome {
            rank_finishes,
            choice: self.choice,
            reused: sampled.reused,
            ..JobOutcome::default()
        }
    }
}
