//! A workload of one collective.

use super::{Job, JobOutcome, Runtime, Setting, Topic};
use crate::collective::{Call, Choice};
use crate::engine::{OperationId, PlanId, Signal};
use crate::error::Result;
use crate::scenario::Collective;
use crate::units::Instant;

pub(super) struct CollectiveJob<'a> {
    setting: Setting<'a>,
    call: Call,
    /// This field and the next are known once the job has started.
    operation: Option<OperationId>,
    choice: Option<Choice>,
    finishes: Vec<Instant>,
    unfinished: usize,
}

impl<'a> CollectiveJob<'a> {
    pub(super) fn new(setting: Setting<'a>, collective: &Collective) -> Self {
        let members = setting.ranks.len();
        Self {
            setting,
            call: Call::of(collective),
            operation: None,
            choice: None,
            finishes: vec![Instant::START; members],
            unfinished: members,
        }
    }

    fn plan(&self, runtime: &mut Runtime<'_>) -> Result<PlanId> {
        let group = runtime.group(self.setting.job, self.setting.ranks.clone())?;
        let plan = runtime.plan(group, self.call)?;
        if self.setting.is_alone() {
            runtime.engine.promise_no_other_plans();
        }
        Ok(plan)
    }
}

impl Job for CollectiveJob<'_> {
    fn start(&mut self, runtime: &mut Runtime<'_>) -> Result<()> {
        let job = self.setting.job;
        let plan = self.plan(runtime)?;
        self.choice = Some(runtime.choice(plan));
        self.operation = Some(runtime.launch(job, plan, self.setting.key, Topic::Collective)?);
        for (member, &start) in (0..).zip(&self.setting.starts) {
            let trail = runtime.trail_to_start(&self.setting, member as usize);
            runtime.set_timer(job, start, Topic::Member(member), trail);
        }
        Ok(())
    }

    fn react(&mut self, runtime: &mut Runtime<'_>, topic: Topic, signal: Signal) -> Result<()> {
        match (topic, signal, self.operation) {
            (Topic::Member(member), Signal::Timer, Some(operation)) => {
                runtime.enter(operation, member)?;
            }
            (Topic::Collective, Signal::Finished { member }, _) => {
                self.finishes[member as usize] = runtime.now();
                self.unfinished -= 1;
            }
            _ => unreachable!("a collective does not wait for {signal:?} about {topic:?}"),
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.unfinished == 0
    }

    fn progress(&self, runtime: &Runtime<'_>) -> f64 {
        match self.operation {
            _ if self.is_done() => 1.0,
            Some(operation) => runtime.engine.progress_of(operation),
            None => 0.0,
        }
    }

    fn outcome(&mut self) -> JobOutcome {
        JobOutcome {
            rank_finishes: std::mem::take(&mut self.finishes),
            choice: self.choice,
            ..JobOutcome::default()
        }
    }
}
